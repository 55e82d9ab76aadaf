"""A whole federation in one event loop, with hooks to watch or alter its messages."""

import asyncio
import hashlib
import hmac
import secrets
from collections import defaultdict
from dataclasses import dataclass

from fedanon.core.protocol.context import Context, Run, Seating
from fedanon.core.protocol.seats import model_for
from fedanon.crypto.prg import derive
from fedanon.protos.message_pb2 import Message


def seating_of(sites, checked=False):
    """The usual seating for a number of sites, or for their names."""
    names = tuple(sorted(sites)) if not isinstance(sites, int) else tuple(chr(ord("a") + i) for i in range(sites))
    return Seating(names, (*names, "coordinator", "trustee")[: 4 if checked else 3], "coordinator")


# Every way to sit: the coordinator without a seat, a site without one, and members without data.
FOUR_SEATS = [
    seating_of(3, checked=True),
    seating_of(2, checked=True),
    seating_of(5, checked=True),
    Seating(("a", "b", "c"), ("trustee", "coordinator", "c", "other trustee"), "coordinator"),
]


@dataclass
class Sent:
    sender: str
    to: str
    step: str
    data: bytes
    dtype: str
    shape: tuple


class World:
    """`World(3).run(protocol)` awaits `protocol(ctx)` at every member, and returns the results by name."""

    def __init__(self, sites=3, *, seed=None, lasting=b"lasting", record=False, alter=None, checked=False):
        self.seating = sites if isinstance(sites, Seating) else seating_of(sites, checked)
        self.seed = secrets.randbits(64) if seed is None else seed
        self.lasting, self.record, self.alter = lasting, record, alter
        self.traffic, self.runs = [], {}

    def run(self, protocol, members=None):
        print(f"World seed: {self.seed}")  # pytest shows it on failure
        return asyncio.run(self._run(protocol, members or self.seating.members))

    async def _run(self, protocol, members):
        self.queues = defaultdict(asyncio.Queue)
        self.secret = hashlib.sha256(f"{self.seed} {len(self.runs) and self.secret}".encode()).digest()
        for name in members:
            member = _Member(self, name)
            self.runs[name] = Run(
                derive(self.secret, "id")[:16], name, self.seating, model_for(self.seating), member, member
            )
        tasks = {name: asyncio.ensure_future(protocol(Context(self.runs[name]))) for name in members}
        try:
            await asyncio.gather(*tasks.values())
        finally:
            for task in tasks.values():
                task.cancel()
            await asyncio.gather(*tasks.values(), return_exceptions=True)
        assert all(queue.empty() for queue in self.queues.values()), "a message was never read"
        return {name: task.result() for name, task in tasks.items()}


class _Member:
    def __init__(self, world, name):
        self.world, self.name = world, name

    async def send(self, to, payload):
        assert to != self.name, "a member sent a message to itself"
        if self.world.alter:
            payload = self.world.alter(self.name, to, payload)
        if self.world.record:
            m = Message.FromString(payload)
            self.world.traffic.append(Sent(self.name, to, m.step, m.data, m.dtype, tuple(m.shape)))
        self.world.queues[self.name, to].put_nowait(payload)

    async def receive(self, sender):
        return await self.world.queues[sender, self.name].get()

    def session(self, peer):
        return derive(self.world.secret, " ".join(sorted((self.name, peer))))

    def lasting(self, peer):
        return derive(self.world.lasting, " ".join(sorted((self.name, peer))))

    def sign(self, data):
        return derive(self.name.encode(), data)

    def signed_by(self, member, data, signature):
        return hmac.compare_digest(derive(member.encode(), data), signature)
