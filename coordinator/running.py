"""The one run that is under way: passing its frames on, the coordinator's own seat, and noticing silence."""

import asyncio
import logging
from collections.abc import Callable, Mapping

from fedanon.coordinator.journal import Journal
from fedanon.coordinator.request_queue import Entry
from fedanon.core.errors import InputError, MemberError
from fedanon.core.members.home import Member
from fedanon.core.net import limits
from fedanon.core.net.failed_check import MOST_ACCOUNTS, FailedCheck, accounts_in
from fedanon.core.net.frames import FrameStream
from fedanon.core.net.outcome import DONE, REFUSED, error_of, outcome_of
from fedanon.core.net.sealed_links import SealedLinks
from fedanon.core.net.seat import take_seat
from fedanon.core.release.make import SIGNATURE_BYTES
from fedanon.core.text import printable
from fedanon.protos.relay_pb2 import Frame, Outcome, Signal

log = logging.getLogger("fedanon")

# A member that has not said that it is idle for this many ticks is busy, or stuck.
IDLE_TICKS = 3


class Running:
    """One attempt. `settle` hears of a failure that ends the request, and `over` of any outcome once all have left."""

    def __init__(
        self,
        member: Member,
        entry: Entry,
        nodes: Mapping[str, FrameStream],
        settle: Callable[[Outcome], None],
        over: Callable[[Outcome], None],
    ) -> None:
        self.entry, self.id, self._me = entry, entry.job.id, member.name
        self._nodes, self._settle, self._over = nodes, settle, over
        self.present = set(entry.job.seating.members)
        self._links = SealedLinks(member, entry.job, lambda frame: self.forward(self._me, frame))
        self._journal = Journal(member.home.state)
        self._failure: Outcome | None = None
        self._stopped = False
        self._rounds = self._ticks = self._last_traffic = 0
        self._last_idle: dict[str, int] = {}
        self._held_up: set[str] = set()

    def start(self, timeout: float) -> None:
        for site in self.entry.job.nodes:
            self._deliver(site, Frame(run=self.id, start=Signal()))
        self.tasks = asyncio.create_task(self._sit(timeout)), asyncio.create_task(self._keep_watch(timeout))

    async def forward(self, sender: str, frame: Frame) -> None:
        if sender not in self.present:
            return
        if frame.HasField("waiting"):
            self._last_idle[sender] = self._ticks
            self._deliver(sender, frame)
        elif (to := frame.member) in self.present and to != sender and not self._stopped:
            self._last_traffic, frame.member = self._ticks, sender
            self._deliver(to, frame)
            if framed := self._nodes.get(to):
                # Meanwhile the sender is not read, so its silence is the receiver's doing.
                self._held_up.add(sender)
                try:
                    await framed.drain()
                finally:
                    self._held_up.discard(sender)

    def tell_progress(self, text: str) -> None:
        self._last_traffic = self._ticks
        self.entry.tell(printable(text[: limits.TEXT]))

    def leave(self, member: str, outcome: Outcome) -> None:
        if member not in self.present:
            return
        self.present.remove(member)
        self._rounds = max(self._rounds, outcome.rounds)
        self.entry.state.bytes_sent[member] = outcome.bytes_sent
        if checks := accounts_in(outcome, request=self.id, sender=member):
            self._stop_for(checks[0])
        elif outcome.code == DONE:
            self.entry.state.receipts[member] = outcome.receipt[:SIGNATURE_BYTES]
        else:
            self.stop(outcome_of(error_of(outcome)), member)
        if not self.present:
            self.tasks[1].cancel()
            self._over(self._failure or Outcome(rounds=self._rounds))

    def stop(self, outcome: Outcome, member: str = "") -> None:
        """A member's refusal lets the others come to it themselves. Anything else stops everyone at once."""
        # Whatever would end the request outranks an interruption.
        if self._failure is None or (self._failure.interrupted and not outcome.interrupted):
            self._failure = outcome
        if not self._stopped:
            self._stopped = not (member and outcome.code == REFUSED)
            for name in self.present:
                self._deliver(name, Frame(run=self.id, member=member, stop=outcome))
        if self._stopped and not self._failure.interrupted:
            self._settle(self._failure)

    def _stop_for(self, check: FailedCheck) -> None:
        """A failed check outranks any other ending. The request's outcome gathers every member's account of it."""
        try:
            self._journal.hear(check)
        except InputError as error:  # the others must hear of it all the same
            log.error("%s", error)
        if self._failure is None or not self._failure.failed_checks:
            self._failure = check.outcome
        elif len(self._failure.failed_checks) < MOST_ACCOUNTS:
            self._failure.failed_checks.append(check.message)
        self.stop(check.outcome, check.noticed_by)

    def _deliver(self, to: str, frame: Frame) -> None:
        if to == self._me:
            self._links.deliver(frame)
        elif framed := self._nodes.get(to):
            framed.send(frame)

    async def _sit(self, timeout: float) -> None:
        ending = await take_seat(self._links, timeout, self._journal)
        if ending.folder:
            self.entry.state.folder = ending.folder.name
            try:
                self._journal.settle(self.entry.job.seating.sites)
            except InputError as error:  # it then reminds the sites once more
                log.error("%s", error)
        self.leave(self._me, ending.outcome)

    async def _keep_watch(self, timeout: float) -> None:
        while (self._ticks - self._last_traffic) * limits.TICK <= timeout:
            await asyncio.sleep(limits.TICK)
            self._ticks += 1
            for sender in self._held_up:
                await self.forward(sender, Frame(run=self.id, waiting=Signal()))
        idle = {name for name, tick in self._last_idle.items() if tick >= self._ticks - IDLE_TICKS}
        if silent := sorted(self.present - idle - {self._me}):
            cause = f"{' and '.join(silent)} sent nothing for {timeout:g} s. Check there, or raise `timeout`"
        else:
            cause = f"Every member waited for another for {timeout:g} s, so a message was lost"
        outcome = outcome_of(MemberError(f"{cause}. Then run it again."))
        self.stop(outcome)
        for site in silent:
            if framed := self._nodes.get(site):
                framed.close()
        # The next run must not wait for a node that may never confirm the stop.
        for site in self.present - {self._me}:
            self.leave(site, outcome)
