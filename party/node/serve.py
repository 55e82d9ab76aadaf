"""A site's node. It only dials out, and dials again for as long as it runs."""

import asyncio
import logging
import random
from collections.abc import Mapping
from contextlib import aclosing
from typing import Any

import grpc

from fedanon.core.members.home import Member
from fedanon.core.net.dial import Route, explain, greeting, introduction, open_channel
from fedanon.core.net.pipe import Garbled, Pipe
from fedanon.party.books.desk import Desk, DeskError
from fedanon.party.node.dataset import Dataset
from fedanon.party.node.session import Session, Site
from fedanon.protos.relay_pb2_grpc import RelayStub

log = logging.getLogger("fedanon")

FIRST_DELAY, LONGEST_DELAY = 0.2, 30.0


class Node:
    def __init__(self, member: Member, route: Route, datasets: Mapping[str, Dataset], timeout: float) -> None:
        self.member, self.route = member, route
        self.site = Site(member, datasets, Desk(member.home.state, member.name), timeout)
        self.site.desk.forget_pending()
        self._delay = FIRST_DELAY

    async def serve(self) -> None:
        """Stay connected until cancelled."""
        while True:
            try:
                await self._connect()
                log.warning("The coordinator hung up.")
            except grpc.aio.AioRpcError as error:
                log.warning("%s", explain(error, self.route))
            except Garbled as fault:
                log.warning("The coordinator sent %s, so the node hung up.", fault)
            except DeskError as error:
                log.error("%s", error, extra={"private": True, "code": error.exit_code})
            # Jitter keeps a whole federation from returning at the same instant.
            await asyncio.sleep(self._delay * random.uniform(0.5, 1))
            self._delay = min(2 * self._delay, LONGEST_DELAY)

    async def _connect(self) -> None:
        async with open_channel(self.member, self.route) as channel:
            call: Any = RelayStub(channel).Connect(metadata=(*greeting(self.member), *introduction()))
            async with Pipe(call) as pipe, aclosing(pipe.frames()) as frames:
                session = Session(self.site, pipe)
                try:
                    async for frame in frames:
                        if frame.HasField("welcome"):
                            self._delay = FIRST_DELAY
                            self.site.desk.forget_pending()
                            log.info("%s is connected to %s", self.member.name, self.route.address)
                        else:
                            session.handle(frame)
                finally:
                    pipe.close()
                    call.cancel()
                    await session.close()
