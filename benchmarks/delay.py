"""A TCP proxy on loopback that holds every byte back, like a long link between a node and the coordinator."""

import asyncio
import threading
from contextlib import suppress


class Link:
    """A proxy to `target`, at `address`. It lasts as long as this process.

    With `lifetime` it resets each connection after so many seconds, as some firewalls do.
    """

    def __init__(self, target: str, round_trip: float, lifetime: float | None = None) -> None:
        self._target, self._round_trip, self._lifetime = target.split(":"), round_trip, lifetime
        self.resets, self.is_down = 0, False
        self._open: set[tuple[asyncio.StreamWriter, asyncio.StreamWriter]] = set()
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        starting = asyncio.start_server(self._serve, "127.0.0.1", 0)
        self._server = asyncio.run_coroutine_threadsafe(starting, self._loop).result()
        self.address = f"127.0.0.1:{self._server.sockets[0].getsockname()[1]}"

    def reset(self) -> None:
        """Break every connection, and lose what is on its way."""
        self._loop.call_soon_threadsafe(lambda: [self._reset(ends) for ends in list(self._open)])

    def _reset(self, ends: tuple[asyncio.StreamWriter, asyncio.StreamWriter]) -> None:
        self.resets += ends in self._open
        for writer in ends:
            writer.transport.abort()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            if self.is_down:
                raise ConnectionRefusedError
            await asyncio.sleep(self._round_trip)  # TCP's own handshake
            far_reader, far_writer = await asyncio.open_connection(*self._target)
        except OSError:
            writer.transport.abort()
            return
        self._open.add(ends := (writer, far_writer))
        if self._lifetime:
            self._loop.call_later(self._lifetime, self._reset, ends)
        await asyncio.gather(self._carry(reader, far_writer), self._carry(far_reader, writer))
        self._open.remove(ends)

    async def _carry(self, source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
        with suppress(OSError):
            while data := await source.read(2**20):
                self._loop.call_later(self._round_trip / 2, lambda data=data: sink.is_closing() or sink.write(data))
        self._loop.call_later(self._round_trip / 2, sink.close)


def delayed(address: str, round_trip: float) -> str:
    """The address of a proxy to `address`."""
    return Link(address, round_trip).address
