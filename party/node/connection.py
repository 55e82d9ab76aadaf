"""A node's end of one durable stream, with the session that it serves. Both outlive a gRPC stream, for a while."""

import asyncio
from contextlib import aclosing

from fedanon.core.net.durable_stream import DurableStream, patience
from fedanon.core.net.frames import FrameStream, Stream
from fedanon.party.node.session import Session, Site


class Connection:
    def __init__(self, site: Site, name: str) -> None:
        self.durable, self._site = DurableStream(name), site
        self._session: Session | None = None
        self._fault: BaseException | None = None
        self._given_up = asyncio.Event()
        self._expiry: asyncio.TimerHandle | None = None
        self._task = asyncio.create_task(self._keep())

    @property
    def is_over(self) -> bool:
        return self._given_up.is_set()

    @property
    def is_in_run(self) -> bool:
        return self._session is not None and self._session.is_in_run

    async def carry(self, stream: Stream, taken_by_coordinator: int) -> None:
        """Returns when either stream ends. The durable one then waits a while for the next gRPC stream."""
        if self._expiry:
            self._expiry.cancel()
        try:
            if not self.is_over:
                await self.durable.carry(stream, taken_by_coordinator)
        finally:
            self._expiry = asyncio.get_running_loop().call_later(patience(self._site.timeout), self._given_up.set)
        if self._fault:
            raise self._fault

    async def close(self) -> None:
        """Returns once the node has left its run, if it was in one."""
        if self._expiry:
            self._expiry.cancel()
        self._given_up.set()
        try:
            if self._session and (task := asyncio.current_task()) and task.cancelling():
                self._session.break_off()
            await asyncio.wait([self._task])
        except asyncio.CancelledError:
            if self._session:
                self._session.break_off()
            raise

    async def _keep(self) -> None:
        async with FrameStream(self.durable) as framed:
            session = self._session = Session(self._site, framed)
            listening = asyncio.create_task(self._listen(session, framed))
            ends = [listening, asyncio.create_task(framed.wait_closed()), asyncio.create_task(self._given_up.wait())]
            try:
                await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
                self._fault = listening.exception() if listening.done() else None
            finally:
                for task in ends:
                    task.cancel()
                self._given_up.set()
                self.durable.let_go()
                framed.close()
                await session.close()

    async def _listen(self, session: Session, framed: FrameStream) -> None:
        async with aclosing(framed.frames()) as frames:
            async for frame in frames:
                session.handle(frame)
