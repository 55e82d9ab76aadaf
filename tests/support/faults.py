"""Members as real processes that run the real commands, and meet planned faults at chosen messages."""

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
from fedanon.core.outputs.view.log.record import ViewRecord
from fedanon.core.outputs.view.log.view_log import ViewLog
from fedanon.core.protocol.context import Context
from fedanon.core.release import make
from fedanon.protos.message_pb2 import Message

# Each phase with the start of its steps' paths. The first that fits counts.
PHASES = {
    "key generation": ("admit statistics/make key",),
    "admission": ("books", "ready", "admit", "resume", "view/log", "view/stored"),
    "resumption": (),  # admission and linking, once some member has been killed
    "linking": ("view/link",),
    "view": ("view",),
    "statistics": ("statistics",),
    "signing": ("agree", "sign"),
}
HEADROOM = 2**30
MOST_FAULTS = 64

# Members are forked from one process that has done the imports, or starting them would be most of the time.
_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload(
    [
        __name__,
        "fedanon.coordinator.server",
        "fedanon.party.node.serve",
        "fedanon.party.outputs.statistics",
        "fedanon.party.outputs.view.output",
        "fedanon.core.outputs.statistics.run",
        "opendp.prelude",
        "fedanon.core.outputs.view.run",
        "fedanon.core.outputs.view.report.view",
        "fedanon.core.outputs.statistics.report",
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
        self.struck = _processes.RawArray("b", MOST_FAULTS)  # by the place of a fault in the plan
        self.openings, self.facts = _processes.RawValue("i"), _processes.RawValue("i")  # how many it has logged
        self.went_back = _processes.RawValue("b")
        self.ciphertexts = _processes.RawArray("q", 8)

    def events(self, phase):
        return self._events[list(PHASES).index(phase)]

    def sends(self, phase):
        return self._sends[list(PHASES).index(phase)]

    def note(self, path, message, is_resumed):
        index, phase = next((i, phase) for i, (phase, starts) in enumerate(PHASES.items()) if path.startswith(starts))
        self._sends[index] += message is not None
        if is_resumed and phase in ("admission", "linking"):
            phase = "resumption"
        self._events[list(PHASES).index(phase)] += 1
        if message is not None and path == "statistics/gather" and len(message.data) > 64:
            digest = int.from_bytes(hashlib.sha256(message.data).digest()[:7]) + 1
            if digest not in self.ciphertexts:
                self.ciphertexts[min(sum(map(bool, self.ciphertexts)), 7)] = digest
        return phase


class Cast:
    """The processes of a `tests.support.federation.Federation`."""

    def __init__(self, federation):
        self.federation, self.children, self.faults = federation, {}, []
        self.journals = {name: Journal() for name in federation.homes}

    @contextmanager
    def playing(self, faults=(), names=None):
        self.faults = list(faults)
        try:
            for name in names or ("hub", *self.federation.sites):
                self.start(name)
            yield self
        finally:
            for name in list(self.children):
                self.kill(name)

    def start(self, name):
        arguments = self.federation.command_of(name), self.log_file(name), name, self.journals, self.faults
        self.children[name] = _processes.Process(target=_member, args=arguments, daemon=True)
        self.children[name].start()

    def kill(self, name):
        child = self.children.pop(name)
        child.kill()
        child.join()

    def restart(self, name):
        self.kill(name)
        self.start(name)

    def struck(self, *kinds):
        return _struck(self.journals, self.faults, *kinds)

    def log_file(self, name):
        return self.federation.folder / f"{name}.log"

    async def connected(self, sites=None):
        async with asyncio.timeout(max(90, self.federation.timeout)):
            while True:
                with suppress(MemberError):
                    overview = await self.federation.launcher().overview()
                    if set(overview.connected) >= set(self.federation.sites if sites is None else sites):
                        return
                await asyncio.sleep(0.15)


def _struck(journals, faults, *kinds):
    """The faults that have struck, of these kinds or of any."""
    struck = [fault for place, fault in enumerate(faults) if journals[fault.member].struck[place]]
    return [fault for fault in struck if fault.kind in kinds or not kinds]


def _watch_the_log(journal, journals):
    """Note if a run goes on from an earlier step than two members had logged."""
    resume, open_values, take_up, add = make.resume, Context.open, ViewRecord.take_up_log, ViewLog.add

    def shared(count):
        return sorted(getattr(other, count).value for other in journals.values())[-2]

    async def resuming(ctx, basis):
        before = shared("openings")
        await resume(ctx, basis)
        journal.went_back.value |= len(ctx.run.logged) < before

    async def opening(ctx, reveal):
        values = await open_values(ctx, reveal)
        journal.openings.value = max(journal.openings.value, len(ctx.run.openings))
        return values

    async def taking_up(record, ctx):
        before, log = shared("facts"), await take_up(record, ctx)
        journal.went_back.value |= len(log._facts) < before
        return log

    def adding(log, step, facts):
        add(log, step, facts)
        journal.facts.value = max(journal.facts.value, len(log._facts))

    make.resume, Context.open, ViewRecord.take_up_log, ViewLog.add = resuming, opening, taking_up, adding


def _member(command, log, name, journals, faults):
    journal = journals[name]
    _watch_the_log(journal, journals)
    os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND), 2)
    if sys.platform == "linux":
        cap = psutil.Process().memory_info().data + HEADROOM
        resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
    send, receive = Context._send, Context._receive

    own = [(place, fault) for place, fault in enumerate(faults) if fault.member == name]

    def due(ctx, message):
        phase = journal.note(ctx.path, message, bool(_struck(journals, faults, "kill", "kill all")))
        for place, fault in own:
            is_reached = phase == fault.phase and journal.events(phase) >= fault.event
            if is_reached and not journal.struck[place] and (message is not None or fault.kind != "garble"):
                journal.struck[place] = True
                return fault
        return None

    async def sending(ctx, to, message):
        if fault := due(ctx, message):
            if fault.kind == "garble":
                return await _garble(ctx, to, message, random.Random(repr(fault)))
            STRIKES[fault.kind]()
        return await send(ctx, to, message)

    async def receiving(ctx, sender):
        message = await receive(ctx, sender)
        if fault := due(ctx, None):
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
    "kill all": lambda: os.kill(os.getpid(), signal.SIGKILL),  # whoever watches the cast kills the others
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
