"""The coordinator's end of each node's durable stream, which waits for a new gRPC stream when one breaks in a run."""

import asyncio
import logging
import secrets
import time
from collections.abc import Mapping
from contextlib import aclosing

from fedanon.coordinator.relay import Relay
from fedanon.core.net.durable_stream import NAME_KEY, TAKEN_KEY, DurableStream, patience
from fedanon.core.net.frames import FrameStream, Garbled, Stream
from fedanon.protos.relay_pb2 import Frame, Signal

log = logging.getLogger("fedanon")

LOOK_SECONDS = 0.05


class DurableStreams:
    """At most one for each site."""

    def __init__(self, relay: Relay) -> None:
        self._relay = relay
        self._ends: dict[str, _End] = {}

    async def serve(self, site: str, stream: Stream, metadata: Mapping[str, str]) -> None:
        """Carry the durable stream that the node asks for or, if that one is gone, a new one."""
        end, taken = self._ends.get(site), metadata.get(TAKEN_KEY, "")
        is_count = taken.isdecimal() and len(taken) < 20
        if end and not end.is_over and end.durable.name == metadata.get(NAME_KEY) and is_count:
            log.info("%s's link has healed", site)
            await end.carry(stream, int(taken))
            return
        if end:
            end.close()
        end = self._ends[site] = _End(self._relay, site)
        await end.carry(stream, 0)

    async def close(self) -> None:
        for end in self._ends.values():
            end.close()
        await asyncio.gather(*(end.task for end in self._ends.values()), return_exceptions=True)


class _End:
    def __init__(self, relay: Relay, site: str) -> None:
        self._relay, self._site = relay, site
        self.durable = DurableStream(secrets.token_hex(16))
        self.is_over = False
        self._fault: BaseException | None = None
        self._expiry: asyncio.Task[None] | None = None
        self.task = asyncio.create_task(self._keep())

    async def carry(self, stream: Stream, taken_by_node: int) -> None:
        if self._expiry:
            self._expiry.cancel()
        try:
            await self.durable.carry(stream, taken_by_node)
        except Garbled:
            self.close()
            raise
        finally:
            if not self.is_over and not self.durable.is_carried:
                self._expiry = asyncio.create_task(self._expire())
        if self._fault:
            raise self._fault

    def close(self) -> None:
        self.is_over = True
        self.durable.let_go()
        self.task.cancel()

    async def _expire(self) -> None:
        """Outside a run nothing is lost with a durable stream, and the site should not seem to be connected."""
        deadline = time.monotonic() + patience(self._relay.timeout)
        while self._relay.is_running_with(self._site) and time.monotonic() < deadline and not self.is_over:
            await asyncio.sleep(LOOK_SECONDS)
        if not self.durable.is_carried:
            self.close()

    async def _keep(self) -> None:
        async with FrameStream(self.durable) as framed:
            framed.send(Frame(welcome=Signal()))
            self._relay.join(self._site, framed)
            listening, closing = asyncio.create_task(self._listen(framed)), asyncio.create_task(framed.wait_closed())
            try:
                await asyncio.wait([listening, closing], return_when=asyncio.FIRST_COMPLETED)
                self._fault = listening.exception() if listening.done() else None
            finally:
                listening.cancel()
                self.is_over = True
                self.durable.let_go()
                self._relay.part(self._site, framed)

    async def _listen(self, framed: FrameStream) -> None:
        async with aclosing(framed.frames()) as frames:
            async for frame in frames:
                if framed.closed:
                    return
                await self._relay.handle(self._site, frame)
