"""Offers each request to its nodes, and starts it when all are connected and have approved. One runs at a time."""

import asyncio
import logging
from functools import partial

from fedanon.coordinator.proposals import LatestProposal
from fedanon.coordinator.request_queue import Entry, RequestQueue
from fedanon.coordinator.running import Running
from fedanon.core.errors import Interrupted, MemberError
from fedanon.core.members.home import Member
from fedanon.core.net.frames import FrameStream, Garbled
from fedanon.core.net.outcome import DONE, REFUSED, error_of, outcome_of
from fedanon.core.net.request import ID_BYTES
from fedanon.core.net.version import PROTOCOL, mismatch, own_presence
from fedanon.core.protocol.checkpoint import Checkpoint
from fedanon.protos.relay_pb2 import Frame, Offer, Outcome, Presence

log = logging.getLogger("fedanon")

RELAYED = frozenset({"last_chunk", "chunk", "hello", "waiting"})


class Relay:
    def __init__(self, member: Member, timeout: float) -> None:
        self.member, self.timeout = member, timeout
        self.request_queue = RequestQueue(member)
        self.proposal = LatestProposal(member)
        self.nodes: dict[str, FrameStream] = {}
        self._presences = {member.name: own_presence()}
        self._running: Running | None = None
        self._closed = False
        self._advance()

    @property
    def presences(self) -> dict[str, Presence]:
        """What the connected members have told of themselves, and those that were turned away for their protocol."""
        connected = (*self.nodes, self.member.name)
        return {name: told for name, told in self._presences.items() if name in connected or told.protocol != PROTOCOL}

    def introduce(self, site: str, presence: Presence) -> None:
        """Note what a node says of itself, just before it joins or is turned away."""
        self._presences[site] = presence
        if presence.protocol != PROTOCOL:
            self._advance()

    def is_running_with(self, site: str) -> bool:
        return self._running is not None and site in self._running.present

    def join(self, site: str, framed: FrameStream) -> None:
        """A new stream replaces the old, whose end may have died without a word."""
        if old := self.nodes.get(site):
            self.part(site, old)
        self.nodes[site] = framed
        log.info("%s is connected", site)
        self.proposal.hand_to(site, framed)  # first, since a request may wait for it
        self._advance()

    def part(self, site: str, framed: FrameStream) -> None:
        framed.close()
        if self.nodes.get(site) is not framed:
            return
        del self.nodes[site]
        log.info("%s is no longer connected", site)
        for entry in self.request_queue.pending.values():
            entry.approved.discard(site)
            entry.offered.discard(site)
        if self._running:
            lost = Interrupted(f"{site} stopped or lost its connection during the run.")
            self._running.leave(site, outcome_of(lost))
        self._advance()

    async def handle(self, site: str, frame: Frame) -> None:
        """A frame from a node. One about a request that is over is no fault: it crossed the news on its way."""
        kind = frame.WhichOneof("kind")
        running = self._running if self._running and self._running.id == frame.run else None
        if kind in RELAYED:
            if running:
                await running.forward(site, frame)
            return
        if kind == "watch":
            self._tell_ending(site, frame.run)
            return
        if kind == "proposal_answer":
            self.proposal.hear(site, frame)
            return
        if kind not in ("answer", "progress", "finished"):
            raise Garbled("a frame that no node sends")
        entry = self.request_queue.pending.get(frame.run)
        if running and kind == "finished":
            running.leave(site, frame.finished)
        elif entry is None or site not in entry.job.nodes:
            return
        elif running:
            if kind == "progress":
                running.tell_progress(frame.progress)
        elif kind == "finished" and not frame.finished.interrupted:
            self.withdraw(entry, outcome_of(error_of(frame.finished)))
        elif kind == "answer":
            (entry.approved.add if frame.answer.approved else entry.approved.discard)(site)
            self._advance()

    def submit(self, launcher: str, run: bytes, offer: Offer) -> None:
        if (known := self.request_queue.state(run)) and known.launcher == launcher:
            return  # the launcher's link broke before it heard the answer
        entry = self.request_queue.add(launcher, run, offer)
        log.info("%s asks for %s as request %s", launcher, entry.job.release.name, run.hex())
        self._advance()

    def withdraw(self, entry: Entry, outcome: Outcome) -> None:
        if self._running and self._running.entry is entry:
            self._running.stop(outcome)
        else:
            self.request_queue.settle(entry, outcome)
            self._conclude(entry)

    async def close(self) -> None:
        self._closed = True
        if running := self._running:
            running.stop(outcome_of(Interrupted("The coordinator stopped during the run.")))
            for task in running.tasks:
                task.cancel()
            await asyncio.wait(running.tasks)

    def _conclude(self, entry: Entry) -> None:
        """Members keep their checkpoints until they hear this, since one of them may still need the others."""
        outcome = entry.state.outcome
        if outcome.code in (DONE, REFUSED) and not self._is_wanted(entry.job.subject):
            Checkpoint(self.member.home.state, entry.job.subject).discard()
        for site in entry.job.nodes:
            if framed := self.nodes.get(site):
                framed.send(Frame(run=entry.job.id, stop=outcome))

    def _tell_ending(self, site: str, run: bytes) -> None:
        """For a node that was away when a run of its own ended."""
        if run in self.request_queue.pending:
            return
        state = self.request_queue.state(run)
        unknown = outcome_of(MemberError("The coordinator no longer knows the request. Launch it again."))
        outcome = state.outcome if state and site in (*state.sites, *state.trustees) else unknown
        self.nodes[site].send(Frame(run=run[:ID_BYTES], stop=outcome))

    def _is_wanted(self, subject: str) -> bool:
        """Whether another request for the same release has begun, and so uses the same checkpoint."""
        begun = (entry for entry in self.request_queue.pending.values() if entry.state.running or entry.interruption)
        return any(entry.job.subject == subject for entry in begun)

    def _mismatch(self, entry: Entry) -> str | None:
        """While there is one, the request is offered to nobody, so no officer is asked for what cannot run."""
        members = entry.job.seating.members
        return mismatch({name: told for name, told in self.presences.items() if name in members})

    def _offer(self, entry: Entry) -> None:
        for site in entry.job.nodes:
            if site in self.nodes and site not in entry.offered:
                entry.offered.add(site)
                self.nodes[site].send(Frame(run=entry.job.id, offer=entry.offer))

    def _advance(self) -> None:
        for entry in [entry for entry in self.request_queue.pending.values() if not entry.state.running]:
            sites = entry.job.nodes
            if fault := self._mismatch(entry):
                entry.tell(f"waiting for an upgrade: {fault}")
                continue
            self._offer(entry)
            if absent := [site for site in sites if site not in self.nodes]:
                entry.tell(f"waiting for {', '.join(absent)} to connect")
            elif undecided := [site for site in sites if site not in entry.approved]:
                entry.tell(f"waiting for {', '.join(undecided)} to approve")
            elif self._running or self._closed:
                entry.tell("waiting for another release to finish")
            else:
                self._start(entry)

    def _start(self, entry: Entry) -> None:
        entry.state.running = True
        entry.tell("starting")
        settle, over = partial(self.request_queue.settle, entry), partial(self._over, entry)
        self._running = Running(self.member, entry, self.nodes, settle, over)
        self._running.start(self.timeout)

    def _over(self, entry: Entry, outcome: Outcome) -> None:
        self._running = None
        if outcome.interrupted:
            self.request_queue.pause(entry, outcome.reason)
        else:
            self.request_queue.settle(entry, outcome)
            self._conclude(entry)
        self._advance()
