"""Reaching the coordinator. Members only ever dial out.

The proxy is chosen here, since gRPC's own rules dial directly wherever they do not understand a setting.
"""

import ipaddress
import os
import re
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import grpc

from fedanon.core.errors import InputError
from fedanon.core.members.home import Member
from fedanon.core.net import limits
from fedanon.core.net.version import PROTOCOL, package_version
from fedanon.core.text import printable
from fedanon.crypto.identity import TLS_NAME

# Not urlsplit, which refuses some passwords.
PROXY_URL = re.compile(r"http://[^/\s]+/?")
# gRPC applies `no_proxy` even to a proxy that it is given, unless its own variable is set. This one matches no host.
_NO_HOST = "none.invalid"
_VARIABLES = ("grpc_proxy", "https_proxy", "HTTPS_PROXY", "http_proxy")

# gRPC's own threads send and answer these pings, so a member that is busy computing is not taken for dead.
KEEPALIVE: list[tuple[str, Any]] = [
    ("grpc.keepalive_time_ms", 20_000),
    ("grpc.keepalive_timeout_ms", 30_000),
    ("grpc.http2.ping_timeout_ms", 30_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
]


@dataclass(frozen=True)
class Route:
    """`proxy` is an HTTP CONNECT proxy's URL, "" for none, or None to follow `https_proxy` and `no_proxy`."""

    address: str
    proxy: str | None = None

    @property
    def proxy_url(self) -> str:
        """The proxy that is used, or "" for none."""
        return _proxy_from_environment(self.address) if self.proxy is None else self.proxy


def open_channel(member: Member, route: Route) -> grpc.aio.Channel:
    """A channel that trusts the coordinator's certificate on the roster, and nothing else."""
    credentials = grpc.ssl_channel_credentials(
        root_certificates=member.roster.cards[member.roster.coordinator].certificate.encode(),
        private_key=member.identity.tls_key.encode(),
        certificate_chain=member.identity.certificate.encode(),
    )
    options = [
        *KEEPALIVE,
        ("grpc.ssl_target_name_override", TLS_NAME),
        # Callers back off and dial again themselves, so a new channel must not inherit a failed connection.
        ("grpc.use_local_subchannel_pool", 1),
        ("grpc.enable_retries", 0),
        ("grpc.service_config_disable_resolution", 1),
        *_proxy_options(route.proxy_url),
    ]
    return grpc.aio.secure_channel(f"dns:///{route.address}", credentials, options)


def greeting(member: Member) -> tuple[tuple[str, str], ...]:
    """Metadata that lets the coordinator turn a mismatch away with a reason."""
    return ("fedanon-wire", str(PROTOCOL)), ("fedanon-roster", member.roster.fingerprint)


def introduction() -> tuple[tuple[str, str], ...]:
    """Metadata for `status`. No run relies on it."""
    return ("fedanon-version", package_version()), ("fedanon-time", str(int(time.time())))


def turned_away(error: grpc.aio.AioRpcError) -> bool:
    """Whether the coordinator was reached, and refused this member."""
    return error.code() in (grpc.StatusCode.PERMISSION_DENIED, grpc.StatusCode.FAILED_PRECONDITION)


def explain(error: grpc.aio.AioRpcError, route: Route) -> str:
    """A failed call in an operator's words, with the next step."""
    # gRPC can quote the proxy's URL, which may hold a password.
    details = re.sub(r"//[^/\s]*@", "//", printable((error.details() or "no details")[: limits.TEXT])).rstrip(".")
    if turned_away(error):
        return f"The coordinator at {route.address} turned this member away. {details}."
    return (
        f"The coordinator at {route.address} cannot be reached ({details}). "
        "Check that it runs, and that both have accepted the same roster."
    )


def _proxy_from_environment(address: str) -> str:
    """The URL of the proxy that the environment sets for this HOST:PORT, or "" for none."""
    variable = next((name for name in _VARIABLES if name in os.environ), None)
    if variable is None or not (url := os.environ[variable].strip()) or _is_exempt(address):
        return ""
    if "://" not in url:
        url = f"http://{url}"
    if not PROXY_URL.fullmatch(url):
        raise InputError(
            f"The variable {variable} must be like http://proxy.example.org:3128. "
            'Correct it, or set `proxy` in the node file, where "" means none.'
        )
    return url


def _proxy_options(url: str) -> list[tuple[str, str | int]]:
    """Channel options that make gRPC use this proxy, or none, whatever the environment says."""
    if not url:
        return [("grpc.enable_http_proxy", 0)]
    if os.environ.get("no_grpc_proxy") != _NO_HOST:  # noqa: SIM112
        os.environ["no_grpc_proxy"] = _NO_HOST  # noqa: SIM112
    return [("grpc.http_proxy", url)]


def _is_exempt(address: str) -> bool:
    from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

    lists = (os.environ.get(name, _NO_HOST) for name in ("no_grpc_proxy", "no_proxy", "NO_PROXY"))
    exempt = next((hosts for hosts in lists if hosts != _NO_HOST), "")
    host = address.rpartition(":")[0].strip("[]")
    for entry in exempt.split(","):
        with suppress(ValueError):  # a name, and not an address in a network
            if ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip(), strict=False):
                return True
    return bool(proxy_bypass_environment(address, {"no": exempt}))
