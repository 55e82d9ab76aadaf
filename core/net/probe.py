"""The way to the coordinator, one step at a time. gRPC reports a fault of any step as the same failed call."""

import base64
import http.client
import socket
import ssl
from urllib.parse import unquote

from fedanon.core.errors import MemberError
from fedanon.core.members.roster import Roster
from fedanon.core.text import printable
from fedanon.crypto.identity import TLS_NAME

SECONDS = 10


def proxy_address(url: str) -> str:
    """A proxy's HOST:PORT, without its user and password. Where the URL has no port, gRPC dials 443."""
    place = url.removeprefix("http://").rstrip("/").rpartition("@")[2]
    return place if place.rpartition(":")[2].isdigit() else f"{place}:443"


def connect(address: str) -> socket.socket:
    """A connection to HOST:PORT. Raises MemberError with the cause."""
    host, _, port = address.rpartition(":")
    try:
        return socket.create_connection((host.strip("[]"), int(port)), SECONDS)
    except (socket.gaierror, UnicodeError):
        raise MemberError(f"The name {host} is not known here. Check its spelling, or set a `proxy`.") from None
    except ConnectionRefusedError:
        raise MemberError(f"Nothing listens at {address}. Check the port, and that the coordinator runs.") from None
    except OSError as error:
        raise MemberError(
            f"{address} does not answer ({error.strerror or error}). "
            "Ask for the firewall to allow this outgoing connection, or set a `proxy`."
        ) from None


def tunnel(url: str, address: str) -> socket.socket:
    """A connection to HOST:PORT through the proxy at `url`. Raises MemberError with the cause."""
    place, headers = proxy_address(url), {}
    if user := url.removeprefix("http://").rpartition("@")[0]:
        headers["Proxy-Authorization"] = f"Basic {base64.b64encode(unquote(user).encode()).decode()}"
    host, _, port = address.rpartition(":")
    try:
        proxy = http.client.HTTPConnection(place, timeout=SECONDS)
        proxy.set_tunnel(host, int(port), headers)
        proxy.connect()
    except (OSError, http.client.HTTPException, UnicodeError, OverflowError) as error:
        advice = "Check its address, that it allows CONNECT to this host and port, and that the coordinator runs"
        if "failed: 407" in str(error):
            advice = "Give its user and password in `proxy`, as http://user:password@HOST:PORT"
        cause = printable(str(error)[:200])
        raise MemberError(f"The proxy at {place} does not lead to {address} ({cause}). {advice}.") from None
    connection: socket.socket = proxy.sock
    return connection


def check_certificate(connection: socket.socket, roster: Roster) -> None:
    """Raise MemberError unless the other end shows the coordinator's certificate. Nothing is sent to it."""
    # It is compared byte for byte below, which says more than a failed verification would.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_alpn_protocols(["h2"])
    try:
        with context.wrap_socket(connection, server_hostname=TLS_NAME) as secured:
            shown = secured.getpeercert(binary_form=True)
    except OSError:
        raise MemberError(
            "What answers there does not complete a TLS handshake. Check the port, and ask if a firewall filters it."
        ) from None
    if shown != ssl.PEM_cert_to_DER_cert(roster.cards[roster.coordinator].certificate):
        raise MemberError(
            f"What answers there does not show {roster.coordinator}'s certificate. If a firewall inspects TLS, ask for "
            f"this address to be exempt. If {roster.coordinator} has new keys, accept the new roster."
        )
