"""The part of a node file that every member has, and the coordinator's own keys."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from fedanon.core.net import limits
from fedanon.core.net.dial import PROXY_URL, Route
from fedanon.core.spec.model import Strict


def check_address(address: str) -> str:
    # Not urlsplit, which lets spaces and quotes through, and `init` writes this into a node file.
    match = re.fullmatch(r"(?:[A-Za-z0-9_.-]+|\[[0-9A-Fa-f:.]+\]):([0-9]{1,5})", address)
    if not match or not 0 < int(match[1]) < 2**16:
        raise ValueError("must be a host and a port, such as coordinator.example.org:7443")
    return address


def _check_proxy(proxy: str) -> str:
    # gRPC would ignore any other kind, and dial directly.
    if proxy and not PROXY_URL.fullmatch(proxy):
        raise ValueError('must be like http://proxy.example.org:3128, or "" for none')
    return proxy


Address = Annotated[str, AfterValidator(check_address)]


class Settings(Strict):
    format: Literal[1, 2] = 2
    coordinator: Address
    proxy: Annotated[str, AfterValidator(_check_proxy)] | None = Field(default=None, repr=False)
    timeout: float = Field(default=limits.TIMEOUT, ge=5)

    @property
    def route(self) -> Route:
        return Route(self.coordinator, self.proxy)


class CoordinatorSettings(Settings):
    listen: Address
    health: Address | None = None
