"""Which proxy a member dials through. gRPC's own rules dial directly wherever they do not understand a setting."""

import ipaddress
import os
import re
from contextlib import suppress

from fedanon.core.errors import InputError

# Not urlsplit, which refuses some passwords.
URL = re.compile(r"http://[^/\s]+/?")
# gRPC applies `no_proxy` even to a proxy that it is given, unless its own variable is set. This one matches no host.
_NO_HOST = "none.invalid"
_VARIABLES = ("grpc_proxy", "https_proxy", "HTTPS_PROXY", "http_proxy")


def proxy_from_environment(address: str) -> str:
    """The URL of the proxy that the environment sets for this HOST:PORT, or "" for none."""
    variable = next((name for name in _VARIABLES if name in os.environ), None)
    if variable is None or not (url := os.environ[variable].strip()) or _is_exempt(address):
        return ""
    if "://" not in url:
        url = f"http://{url}"
    if not URL.fullmatch(url):
        raise InputError(
            f"The variable {variable} must be like http://proxy.example.org:3128. "
            'Correct it, or set `proxy` in the node file, where "" means none.'
        )
    return url


def proxy_options(url: str) -> list[tuple[str, str | int]]:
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
