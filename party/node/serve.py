"""The node of a site, or of a trustee without data. It only dials out, and dials again for as long as it runs."""

import asyncio
import logging
import random
from collections.abc import Mapping
from contextlib import aclosing, suppress
from typing import Any

import grpc

from fedanon.core.errors import InputError
from fedanon.core.members.home import Member
from fedanon.core.net.dial import Route, explain, greeting, introduction, open_channel
from fedanon.core.net.durable_stream import NAME_KEY, TAKEN_KEY, DurableStream, patience
from fedanon.core.net.frames import FrameStream, Garbled, Stream, read_batch
from fedanon.core.net.status import dictionaries_told
from fedanon.party.books.approvals import ApprovalStore
from fedanon.party.books.ledger import start_ledger
from fedanon.party.books.records import StateError
from fedanon.party.node.dataset import Dataset
from fedanon.party.node.session import Session, Site
from fedanon.protos.relay_pb2_grpc import RelayStub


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


log = logging.getLogger("fedanon")

FIRST_DELAY, LONGEST_DELAY = 0.05, 30.0
# While a run waits for the link.
LONGEST_DELAY_IN_RUN = 1.0


class Node:
    def __init__(self, member: Member, route: Route, datasets: Mapping[str, Dataset], timeout: float) -> None:
        self.member, self.route = member, route
        self.site = Site(member, datasets, ApprovalStore(member.home.state, member.name), timeout)
        if datasets:
            with suppress(InputError):  # the first run says what is wrong with the disk
                start_ledger(member.home.state)
        self._delay = FIRST_DELAY
        self._connection: Connection | None = None
        self._dictionaries, self._redialling = self._dictionaries_in_force(), False

    def note_rereading(self) -> None:
        """The coordinator hears of dictionaries when a stream starts. So a change takes a new one, on the same line."""
        if (now := self._dictionaries_in_force()) != self._dictionaries:
            self._dictionaries = now
            if self._connection and self._connection.durable.is_carried:
                self._redialling = True
                self._connection.durable.let_go()

    def _dictionaries_in_force(self) -> tuple[str, str]:
        held = {name: dataset.dictionary for name, dataset in self.site.datasets.items()}
        return dictionaries_told({name: own.fingerprint if own else "" for name, own in held.items()})

    async def serve(self) -> None:
        """Stay connected until cancelled."""
        with self.site.teller.running():
            try:
                await self._dial_for_ever()
            finally:
                await self._disconnect()

    async def _dial_for_ever(self) -> None:
        while True:
            try:
                await self._connect()
                if not self._redialling:
                    log.warning("The coordinator hung up.")
                self._redialling = False
            except grpc.aio.AioRpcError as error:
                log.warning("%s", explain(error, self.route))
            except Garbled as fault:
                log.warning("The coordinator sent %s, so the node hung up.", fault)
                await self._disconnect()
            except StateError as error:
                log.error("%s", error, extra={"private": True, "code": error.exit_code})
                await self._disconnect()
            # Jitter keeps a whole federation from returning at the same instant.
            await asyncio.sleep(self._delay * random.uniform(0.5, 1))
            is_in_run = self._connection is not None and self._connection.is_in_run
            self._delay = min(2 * self._delay, LONGEST_DELAY_IN_RUN if is_in_run else LONGEST_DELAY)

    async def _connect(self) -> None:
        """Carry the line for as long as one stream lasts. The coordinator says whether it still has the old one."""
        if self._connection and self._connection.is_over:
            await self._disconnect()
        metadata = [*greeting(self.member), *introduction(), self._dictionaries]
        if earlier := self._connection:
            metadata += [(NAME_KEY, earlier.durable.name), (TAKEN_KEY, str(earlier.durable.let_go()))]
        async with open_channel(self.member, self.route) as channel:
            call: Any = RelayStub(channel).Connect(metadata=tuple(metadata))
            try:
                if (first := await read_batch(call)) is None:
                    return
                if not (
                    first.durable_stream.isascii()
                    and first.durable_stream.isalnum()
                    and len(first.durable_stream) <= 64
                ):
                    raise Garbled("no name for the line")
                self._delay = FIRST_DELAY
                if earlier and earlier.durable.name == first.durable_stream:
                    log.info("The link to the coordinator has healed.")
                else:
                    await self._disconnect()
                    log.info("%s is connected to %s", self.member.name, self.route.address)
                self._connection = self._connection or Connection(self.site, first.durable_stream)
                self.site.teller.tell(is_connected=True)
                await self._connection.carry(call, first.acknowledged)
            finally:
                call.cancel()
                self.site.teller.tell(is_connected=False)

    async def _disconnect(self) -> None:
        if connection := self._connection:
            self._connection = None
            await connection.close()
