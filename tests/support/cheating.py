"""A federation in which one member alters its messages, and every other goes on for as long as it can."""

import asyncio
import hashlib
import random
import secrets
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np
import pytest

from fedanon.core.protocol.context import Context, Run
from fedanon.core.protocol.seats import model_for
from fedanon.protos.message_pb2 import Message
from tests.support.world import World, _Member


def flip(data, random, seen):
    altered = bytearray(data)
    altered[random.randrange(len(data))] ^= 1 << random.randrange(8)
    return bytes(altered)


def offset(data, random, seen):
    return (np.frombuffer(data, np.uint8) + np.uint8(1)).tobytes()


def hold_back(data, random, seen):
    """Called only once nobody else can go on, with all that the cheater has seen by then."""
    return flip(data, type(random)(hashlib.sha256(seen).digest()), seen)


def tell_each_otherwise(data, random, seen):
    """Called for the message, and for what the cheater tells every other member in that round."""
    return flip(data, random, seen)


WAYS = [flip, offset, hold_back, tell_each_otherwise]


@dataclass
class Trace:
    """`sent` is by (sender, receiver, number on that link), and `errors` and `opened` are by member."""

    sent: dict = field(default_factory=dict)
    errors: dict = field(default_factory=dict)
    opened: dict = field(default_factory=dict)


def noting_openings(patch):
    """By member, the step and the bytes of all that is opened from now on, whichever log it goes to."""
    opened, honest = defaultdict(list), Context.open

    async def noting(ctx, reveal):
        values = await honest(ctx, reveal)
        opened[ctx.me].append((ctx.path, np.asarray(values).tobytes()))
        return values

    patch.setattr(Context, "open", noting)
    return opened


def trace(seating, protocol, target=None, way=flip):
    """The same run every time, but for the message that `target` names."""
    world, found = World(seating, seed=0), Trace()
    world.secret, world.queues = bytes(32), defaultdict(asyncio.Queue)
    streams = {name: random.Random(name) for name in seating.members}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(secrets, "token_bytes", lambda count: streams[asyncio.current_task().get_name()].randbytes(count))
        found.opened = noting_openings(patch)
        asyncio.run(_Traced(world, found, target, way).run(protocol))
    return found


class _Traced:
    def __init__(self, world, found, target, way):
        self.world, self.found, self.target, self.way = world, found, target, way
        self.counts, self.random, self.held, self.round = Counter(), random.Random(repr(target)), [], None

    async def run(self, protocol):
        seating, tasks = self.world.seating, {}
        runs = {
            name: Run(bytes(16), name, seating, model_for(seating), _Link(self, name), _Member(self.world, name))
            for name in seating.members
        }
        for name, run in runs.items():
            tasks[name] = asyncio.create_task(protocol(Context(run)), name=name)
        await self.until_stuck()
        if self.held:
            (first, *later), self.held, (cheater, to, _) = self.held, [], self.target
            seen = b"".join(message.data for link, message in self.found.sent.items() if link[1] == cheater)
            for message in (self.altered(first, seen), *later):
                self.world.queues[cheater, to].put_nowait(message.SerializeToString())
            await self.until_stuck()
        self.found.errors = {name: task.exception() for name, task in tasks.items() if task.done() and task.exception()}

    async def until_stuck(self):
        quiet = 0
        while quiet < 10:
            before = self.counts.total()
            await asyncio.sleep(0)
            quiet = quiet + 1 if self.counts.total() == before else 0

    def altered(self, message, seen=b""):
        copy = Message.FromString(message.SerializeToString())
        copy.data = self.way(message.data, self.random, seen) if message.data else b""
        return copy

    def send(self, sender, to, payload):
        message, link = Message.FromString(payload), (sender, to, self.counts[sender, to])
        self.counts[sender, to] += 1
        self.found.sent[link] = message
        if link == self.target:
            self.round = (sender, message.step, message.round)
        if self.way is hold_back and (link == self.target or (self.held and link[:2] == self.target[:2])):
            self.held.append(message)
            return
        is_same_round = self.way is tell_each_otherwise and self.round == (sender, message.step, message.round)
        if link == self.target or is_same_round:
            message = self.altered(message)
        self.world.queues[sender, to].put_nowait(message.SerializeToString())


@dataclass
class _Link:
    traced: _Traced
    name: str

    async def send(self, to, payload):
        self.traced.send(self.name, to, payload)

    async def receive(self, sender):
        return await self.traced.world.queues[sender, self.name].get()
