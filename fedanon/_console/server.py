"""Serving a console, with Cheroot."""

import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from cheroot import wsgi
from cheroot.server import HTTPConnection
from cheroot.ssl.builtin import BuiltinSSLAdapter

from fedanon._console.app import make_app
from fedanon._console.context import Console
from fedanon._console.front import Front
from fedanon.core.errors import InputError
from fedanon.core.members.home import Home

THREADS = 32


class _Tls(BuiltinSSLAdapter):
    def wrap(self, sock: Any) -> tuple[ssl.SSLSocket, dict[str, str]]:
        """Cheroot would shake hands in the one thread that accepts, where a silent client holds up all others."""
        return self.context.wrap_socket(sock, server_side=True, do_handshake_on_connect=False), {
            "wsgi.url_scheme": "https"
        }


class _Connection(HTTPConnection):
    def communicate(self) -> bool:
        """Whether to keep it open. After the handshake it waits without a thread, as a browser's spare one does."""
        if not isinstance(self.socket, ssl.SSLSocket) or self.socket.version():
            return bool(super().communicate())  # type: ignore[no-untyped-call]
        try:
            self.socket.do_handshake()
        except OSError:
            return False
        return True


class _Server(wsgi.Server):
    ConnectionClass = _Connection
    keep_alive_conn_limit = 200

    def process_conn(self, conn: Any) -> None:
        """A new connection gets a thread only once it has something to say."""
        if conn.last_used is None:
            self.put_conn(conn)
        else:
            super().process_conn(conn)


@contextmanager
def serving(home: Home, front: Front, dictionary: Path | None = None) -> Iterator[str]:
    """Answer in the background until the block ends. Gives the address to open."""
    home.card()  # a folder that is no member's gets no state
    server = _Server((front.host.strip("[]"), front.port), None, THREADS, "fedanon", request_queue_size=64)
    server.max_request_header_size = 2**16
    if front.certificate:
        try:
            server.ssl_adapter = _Tls(str(front.certificate), str(front.key))
        except OSError as error:
            raise InputError(
                f"{front.certificate} and {front.key} cannot be used: {error.strerror}. Give a certificate and its key "
                "as PEM files."
            ) from None
    try:
        server.prepare()
    except OSError as error:
        raise InputError(
            f"Nothing can listen on {front.host}:{front.port}: {error}. Choose another --listen."
        ) from None
    try:
        front = replace(front, port=int(server.bind_addr[1]))
        server.wsgi_app = make_app(Console(home, front, dictionary))
        threading.Thread(target=server.serve, name="console", daemon=True).start()
        yield front.origins[0]
    finally:
        server.stop()
