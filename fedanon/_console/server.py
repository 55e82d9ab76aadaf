"""Serving a console, with Cheroot."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from cheroot import wsgi
from cheroot.ssl.builtin import BuiltinSSLAdapter

from fedanon._console.app import make_app
from fedanon._console.context import Console
from fedanon._console.front import Front
from fedanon.core.errors import InputError
from fedanon.core.members.home import Home


@contextmanager
def serving(home: Home, front: Front, dictionary: Path | None = None) -> Iterator[str]:
    """Answer in the background until the block ends. Gives the address to open."""
    home.card()  # a folder that is no member's gets no state
    server = wsgi.Server((front.host.strip("[]"), front.port), None, server_name="fedanon", request_queue_size=64)
    server.max_request_header_size = 2**16
    if front.certificate:
        try:
            server.ssl_adapter = BuiltinSSLAdapter(str(front.certificate), str(front.key))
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
