"""Members as real processes that run the real commands, and meet a planned fault at a chosen message."""

import asyncio
import hashlib
import multiprocessing
import os
import random
import resource
import signal
import socket
import sys
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import psutil

from fedanon._cli.main import main
from fedanon.core.errors import MemberError
from fedanon.core.protocol.context import Context
from fedanon.protos.message_pb2 import Message

# Each phase with the start of its steps' paths. The first that fits counts.
PHASES = {
    "key generation": ("admit statistics/make key",),
    "admission": ("ready", "admit"),
    "linking": ("view/link",),
    "view": ("view",),
    "statistics": ("statistics",),
    "signing": ("agree", "sign"),
}
HEADROOM = 2**30

# Members are forked from one process that has done the imports, or starting them would be most of the time.
_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload(
    [
        __name__,
        "fedanon.coordinator.server",
        "fedanon.party.node.serve",
        "fedanon.party.parts.statistics",
        "fedanon.core.parts.statistics.run",
        "opendp.prelude",
    ]
)


@dataclass(frozen=True)
class Fault:
    """At its `event`-th message of the phase, sent or received, the member is killed, or cut off, and so on."""

    member: str
    kind: str
    phase: str
    event: int


class Journal:
    """What one member did, in shared memory, so that it outlives a kill and needs no disk."""

    def __init__(self):
        self._events, self._sends = (_processes.RawArray("i", len(PHASES)) for _ in range(2))
        self.struck = _processes.RawValue("b")
        self.ciphertexts = _processes.RawArray("q", 8)

    def events(self, phase):
        return self._events[list(PHASES).index(phase)]

    def sends(self, phase):
        return self._sends[list(PHASES).index(phase)]

    def note(self, path, message):
        index, phase = next((i, phase) for i, (phase, starts) in enumerate(PHASES.items()) if path.startswith(starts))
        self._events[index] += 1
        self._sends[index] += message is not None
        if message is not None and path == "statistics/gather" and len(message.data) > 64:
            digest = int.from_bytes(hashlib.sha256(message.data).digest()[:7]) + 1
            self.ciphertexts[min(sum(map(bool, self.ciphertexts)), 7)] = digest
        return phase


class Cast:
    """The processes of a `tests.support.federation.Federation`."""

    def __init__(self, federation):
        self.federation, self.children = federation, {}
        self.journals = {name: Journal() for name in federation.homes}

    @contextmanager
    def playing(self, fault=None, names=None):
        try:
            for name in names or ("hub", *self.federation.sites):
                self.start(name, fault if fault and fault.member == name else None)
            yield self
        finally:
            for name in list(self.children):
                self.kill(name)

    def start(self, name, fault=None):
        arguments = self.federation.command_of(name), self.log_file(name), self.journals[name], fault
        self.children[name] = _processes.Process(target=_member, args=arguments, daemon=True)
        self.children[name].start()

    def kill(self, name):
        child = self.children.pop(name)
        child.kill()
        child.join()

    def log_file(self, name):
        return self.federation.folder / f"{name}.log"

    async def connected(self, sites=None):
        async with asyncio.timeout(90):
            while True:
                with suppress(MemberError):
                    overview = await self.federation.launcher().overview()
                    if set(overview.connected) >= set(self.federation.sites if sites is None else sites):
                        return
                await asyncio.sleep(0.15)


def _member(command, log, journal, fault):
    os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND), 2)
    if sys.platform == "linux":
        cap = psutil.Process().memory_info().data + HEADROOM
        resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
    send, receive = Context._send, Context._receive

    def due(ctx, message):
        phase = journal.note(ctx.path, message)
        if not fault or journal.struck.value or phase != fault.phase or journal.events(phase) < fault.event:
            return False
        if fault.kind == "garble" and message is None:
            return False
        journal.struck.value = True
        return True

    async def sending(ctx, to, message):
        if due(ctx, message):
            if fault.kind == "garble":
                return await _garble(ctx, to, message, random.Random(repr(fault)))
            STRIKES[fault.kind]()
        return await send(ctx, to, message)

    async def receiving(ctx, sender):
        message = await receive(ctx, sender)
        if due(ctx, None):
            STRIKES[fault.kind]()
        return message

    Context._send, Context._receive = sending, receiving
    sys.argv = ["fedanon", *command]
    main()


def _cut():
    for connection in psutil.Process().net_connections("tcp"):
        if connection.raddr:
            with suppress(OSError), socket.socket(fileno=os.dup(connection.fd)) as own:
                own.shutdown(socket.SHUT_RDWR)


STRIKES = {
    "kill": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "cut": _cut,
    "full disk": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)),
}


async def _garble(ctx, to, message, rng):
    """Send, properly sealed, something that the protocol does not allow here."""
    step, data = ctx.path, message.data
    choices = [
        Message(step=step, dtype="|O", shape=[len(data)], data=data),
        Message(step=step, dtype=message.dtype or "<u8", shape=[2**62, 2**62], data=data),
        Message(step=step, dtype=message.dtype, shape=message.shape, data=data + rng.randbytes(5 * 2**20)),
        Message(step=step, dtype=message.dtype, shape=message.shape, data=data[:-1] or b"[" * 99),
        Message(step=f"{step}/later", dtype=message.dtype, shape=message.shape, data=data),
    ]
    await ctx.run.transport.send(to, rng.choice([*(m.SerializeToString() for m in choices), rng.randbytes(99)]))
