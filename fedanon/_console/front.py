"""Where a console may listen, and under which addresses a browser may reach it."""

import ipaddress
import re
from dataclasses import dataclass
from pathlib import Path

from fedanon.core.errors import InputError

_HOST = r"([a-z0-9_.-]+|\[[0-9a-f:.]+\])"
_LOOPBACK_NAMES = ("127.0.0.1", "localhost", "[::1]")


@dataclass(frozen=True)
class Front:
    """Port 0 takes any free one. `url` is what people type, where that is not the address that is listened on."""

    host: str
    port: int
    certificate: Path | None = None
    key: Path | None = None
    url: str | None = None

    @classmethod
    def checked(
        cls, listen: str, certificate: Path | None, key: Path | None, url: str | None, behind_proxy: bool
    ) -> "Front":
        """From the command's options. Passwords cross a network only under TLS."""
        address = re.fullmatch(rf"{_HOST}:([0-9]{{1,5}})", listen.lower())
        if not address or int(address[2]) >= 2**16:
            raise InputError("--listen must be a host and a port, such as 127.0.0.1:8470.")
        if (certificate is None) != (key is None):
            raise InputError("Give both --tls-certificate and --tls-key, or neither.")
        if url is not None and not re.fullmatch(rf"https://{_HOST}(:[0-9]{{1,5}})?/?", url.lower()):
            raise InputError("--url must be https:// and a host, without a path, such as https://fedanon.example.org.")
        is_protected = certificate is not None or behind_proxy
        if not is_protected and (url is not None or not _is_loopback(address[1])):
            raise InputError(
                "Beyond this machine, the console is served only under TLS. Give --tls-certificate and --tls-key, "
                "or --behind-proxy if a proxy in front of it does the TLS."
            )
        if url is None and (behind_proxy or address[1] in ("0.0.0.0", "[::]")):
            raise InputError("Give --url with the address that people type, such as https://fedanon.example.org.")
        return cls(address[1], int(address[2]), certificate, key, url and url.lower().rstrip("/").removesuffix(":443"))

    @property
    def is_secure(self) -> bool:
        """Whether browsers reach it over HTTPS."""
        return self.certificate is not None or self.url is not None

    @property
    def origins(self) -> list[str]:
        """Every address under which it answers, the usual one first."""
        if self.url:
            return [self.url]
        scheme, default = ("https", 443) if self.is_secure else ("http", 80)
        hosts = dict.fromkeys([self.host, *(_LOOPBACK_NAMES if _is_loopback(self.host) else ())])
        return [f"{scheme}://{host}" + f":{self.port}" * (self.port != default) for host in hosts]


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False
