"""One line of a node: it answers offers as the policy and the officer say, and takes part in runs."""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from fedanon.core.errors import CheckFailed, FedanonError, InputError, Interrupted, MemberError, RefusedError
from fedanon.core.members.home import Member
from fedanon.core.net import limits
from fedanon.core.net.failed_check import accounts_in
from fedanon.core.net.frames import FrameStream
from fedanon.core.net.outcome import DONE, error_of, outcome_of
from fedanon.core.net.request import ID_BYTES, Job, is_stale, read_offer
from fedanon.core.net.sealed_links import SealedLinks
from fedanon.core.net.seat import Ending, for_others, take_seat
from fedanon.core.outputs import enters_ledger
from fedanon.core.release.make import SiteSides
from fedanon.party.books.approvals import ApprovalStore, RequestState
from fedanon.party.books.ledger import expect_delivery
from fedanon.party.books.records import AuditLog, StateError
from fedanon.party.books.runs import FailedChecks, RunStore
from fedanon.party.node.begun import discard_if_final, end_override, hold_if_exhausted, meet_override, note_delivery
from fedanon.party.node.dataset import Dataset
from fedanon.party.node.history import Comparison
from fedanon.party.node.mail import Mailer
from fedanon.party.node.presence import Teller
from fedanon.party.node.proposals import ProposalWatch
from fedanon.protos.relay_pb2 import Answer, Frame, Offer, Outcome, Signal

log = logging.getLogger("fedanon")

APPROVALS_SECONDS = 0.5
# A trustee without data has no policy and no officer. It takes part in whatever the sites approve.
SEAT_ONLY = "its seat"


@dataclass(frozen=True)
class Site:
    member: Member
    datasets: Mapping[str, Dataset]
    approvals: ApprovalStore
    timeout: float

    @property
    def audit(self) -> AuditLog:
        return AuditLog(self.member.home.state, self.member.name)

    @cached_property
    def teller(self) -> Teller:
        return Teller(self.member.home.state)

    @cached_property
    def mailer(self) -> Mailer:
        return Mailer(self.member.home.path, self.member.name, self.audit)

    @property
    def has_data(self) -> bool:
        return self.member.name in self.member.roster.sites


class Session:
    def __init__(self, site: Site, framed: FrameStream) -> None:
        self._site, self._framed, self._approvals, self._me = site, framed, site.approvals, site.member.name
        self._state = site.member.home.state
        self._runs, self._checks = RunStore(self._state, self._me), FailedChecks(self._state, self._me)
        self._offers: dict[bytes, Job] = {}
        self._answers: dict[bytes, bool] = {}
        self._judged_by: dict[bytes, Dataset | None] = {}
        self._proposals = ProposalWatch(site.member, site.datasets, framed, site.mailer)
        self._outside_policy: set[bytes] = set()  # the requests that wait for a change of it
        self._rejected = False
        self._links: SealedLinks | None = None
        self._run: asyncio.Task[None] | None = None
        self._poll = asyncio.create_task(self._watch_approvals())

    @property
    def is_in_run(self) -> bool:
        return self._links is not None

    def handle(self, frame: Frame) -> None:
        run = frame.run
        if frame.stop.failed_checks:
            self._hear_failed_checks(run, frame.stop)
        if self._links and run == self._links.job.id:
            self._links.deliver(frame)
            return
        try:
            if frame.HasField("welcome"):
                # The coordinator tells the end of those that ended while this node was away.
                for known in dict.fromkeys([*self._runs.begun(), *self._approvals.waiting()]):
                    self._framed.send(Frame(run=known, watch=Signal()))
            elif frame.HasField("offer"):
                self._consider(run, frame.offer)
            elif frame.HasField("proposal"):
                self._proposals.receive(frame)
            elif frame.HasField("start"):
                self._start(run)
            elif frame.HasField("stop") and not frame.member and not frame.stop.interrupted:
                self._hear_ending(run, frame.stop)
        except Exception as error:  # whatever a request does to this node, the next one must find it serving
            self._give_up(run, error)

    async def close(self) -> None:
        self._poll.cancel()
        if self._links:
            self._links.fail(Interrupted(f"{self._me} stopped or lost its connection during the run."))
        if self._run:
            await asyncio.wait([self._run])

    def break_off(self) -> None:
        """The node is shutting down, and must not wait for a long read of its data."""
        if self._run:
            self._run.cancel()

    def _hear_failed_checks(self, run: bytes, outcome: Outcome) -> None:
        """The coordinator's word is enough for this, since all that it can do is make the officer look."""
        checks = accounts_in(outcome, request=run)
        if self._links and run == self._links.job.id:
            self._links.fail(CheckFailed(checks[0].text, checks[0].members))
        try:
            if run in self._offers or self._runs.knows(run):
                for check in checks:
                    # A run that is under way was approved without this, and would later answer that it knew.
                    if self._checks.hear(check, relayed_by=self._site.member.roster.coordinator) and self._links:
                        self._links.fail(Interrupted(f"{self._me} had not heard of this: {check.text}"))
        except StateError as error:  # the member that noticed tells it again before the next run
            log.error("%s", error, extra={"private": True})

    def _hear_ending(self, run: bytes, outcome: Outcome) -> None:
        was_offered = run in self._offers
        self._drop(run)
        outcome = Outcome() if outcome.code == DONE else outcome_of(error_of(outcome))
        note_delivery(self._state, run, outcome.code)
        end_override(self._state, run)
        if begun := self._runs.conclude(run, outcome):
            discard_if_final(self._state, *begun)
        elif was_offered or run in self._approvals.waiting():
            self._approvals.withdraw(run, outcome)

    def _consider(self, run: bytes, offer: Offer) -> None:
        if run in self._offers:
            return
        if len(self._offers) >= limits.PENDING:
            raise RefusedError(f"{self._me} has {limits.PENDING} releases pending, which is the limit. Cancel one.")
        try:
            job = read_offer(self._site.member.roster, run, offer)
        except (InputError, MemberError) as error:
            raise type(error)(f"{self._me} cannot take the request. {error}") from None
        if self._approvals.state_of(job).over is None:
            meet_override(self._state, job)
            self._approvals.receive(job, offer)
            hold_if_exhausted(self._runs, self._state, job)
            log.info("%s asks for %s as request %s", job.request.launcher, job.release.name, run.hex())
            self._judge(job)
        self._offers[run] = job
        self._answer()

    def _judge(self, job: Job) -> None:
        """Apply the policy to a request that waits: once, and again whenever the node has reread it."""
        dataset = self._site.datasets.get(job.request.dataset)
        if job.id in self._judged_by and self._judged_by[job.id] is dataset:
            return
        self._outside_policy.discard(job.id)
        if self._approvals.state_of(job).over is None and (reasons := self._objections(job)):
            if dataset and self._proposals.may_yet_allow(job):
                self._outside_policy.add(job.id)
                self._judged_by.pop(job.id, None)
                return
            refusal = RefusedError(f"{self._me}'s policy refuses this release: {'; '.join(reasons)}.")
            self._approvals.refuse(job, refusal, by="policy")
        self._judged_by[job.id] = dataset

    def _objections(self, job: Job) -> list[str]:
        if not self._site.has_data:
            return []
        if self._me not in job.seating.sites:
            return ["it is not one of its sites"]
        dataset = self._site.datasets.get(job.request.dataset)
        if dataset is None:
            return [f"it offers no data set named {job.request.dataset}"]
        return dataset.objections(job)

    def _approver(self, job: Job, known: RequestState) -> str | None:
        if not self._site.has_data:
            return SEAT_ONLY
        if job.id in self._outside_policy:
            return None
        dataset = self._site.datasets[job.request.dataset]
        if len(known.officers) >= dataset.policy.approvers:
            return " and ".join(known.officers)
        if known.resumes not in (None, "policy"):
            return known.resumes
        if dataset.counts_at_once(job.release, self._state) and not (known.follows_failed_check or known.is_held):
            return "policy"
        # What the policy approved resumes in spite of a hold, but only if the policy now in force would approve it.
        is_held = known.hold is not None and not known.resumes
        return dataset.approver(held=is_held or known.follows_failed_check or dataset.needs_officer(job, self._state))

    def _answer(self) -> None:
        """Tell the coordinator, and the site's own pages, whatever has changed in the store of approvals."""
        by_policy = {}
        for run, job in list(self._offers.items()):
            self._judge(job)
            known = self._approvals.state_of(job)
            if known.over:
                self._end(run, known.over)
            elif is_stale(job.request):
                self._give_up(run, MemberError(f"The request waited for {limits.REQUEST_DAYS} days. Launch it again."))
            else:
                approver = self._approver(job, known)
                by_policy[run.hex()] = approver == "policy"
                self._answer_one(job, approver is not None)
        self._site.teller.tell(by_policy=by_policy)

    def _answer_one(self, job: Job, approved: bool) -> None:
        if approved != self._answers.get(job.id):
            self._answers[job.id] = approved
            self._framed.send(Frame(run=job.id, answer=Answer(approved=approved)))
            if not approved and not self._links:
                log.info("%s waits for an officer: see `fedanon approve`", job.release.name)
        if not approved and (mail := self._site.datasets[job.request.dataset].mail):
            self._site.mailer.remind(mail, job)

    async def _watch_approvals(self) -> None:
        while True:
            await asyncio.sleep(APPROVALS_SECONDS)
            try:
                self._answer()
                self._proposals.answer()
            except StateError as error:
                for run in list(self._offers):
                    self._give_up(run, error)

    def _start(self, run: bytes) -> None:
        # The coordinator's word that everyone has approved is worth nothing: the store is asked again.
        if job := self._offers.get(run):
            self._judge(job)
        known = job and self._approvals.state_of(job)
        if not job or not known or known.over or not (approver := self._approver(job, known)):
            raise MemberError(f"{self._me} was told to start a release that it has not approved. Run it again.")
        if self._links:
            raise MemberError(f"{self._me} is still leaving an earlier run. Run it again.")
        meet_override(self._state, job)
        self._runs.start(job, approver)
        self._drop(run)
        self._links = SealedLinks(self._site.member, job, self._emit)
        self._run = asyncio.create_task(self._take_part(self._links, self._site.datasets.get(job.request.dataset)))

    async def _take_part(self, links: SealedLinks, dataset: Dataset | None) -> None:
        job, site = links.job, self._site

        async def prepare() -> SiteSides:
            if dataset is None:
                return {}
            if enters_ledger(job.release):
                expect_delivery(self._state, job.id)
            return await dataset.prepare(job.release, self._state)

        ending = Ending(outcome_of(Interrupted(f"{self._me} was shut down during the run.")))
        try:
            history = Comparison(site.member, dataset.name, job.release, job.seating.sites) if dataset else None
            ending = await take_seat(links, site.timeout, self._checks, prepare, history)
        finally:
            self._links = None
            self._record(links, ending)
            self._end(job.id, ending.outcome)

    def _record(self, links: SealedLinks, ending: Ending) -> None:
        sent = {to: {"messages": links.messages_sent[to], "bytes": size} for to, size in links.bytes_sent.items()}
        if ending.folder:
            log.info("%s is done. This member's copy is in %s", links.job.release.name, ending.folder)
        try:
            self._runs.finish(links.job, ending.outcome, sent, ending.folder)
            if ending.outcome.code != DONE:
                discard_if_final(self._state, links.job.subject, ending.outcome.code)
                hold_if_exhausted(self._runs, self._state, links.job)
            # The coordinator starts the next run when it hears of this one's end, so changed answers go first.
            self._answer()
        except StateError as error:
            log.error("%s", error, extra={"private": True, "code": MemberError.exit_code})

    def _give_up(self, run: bytes, error: Exception) -> None:
        outcome = outcome_of(self._public(error))
        with suppress(StateError):
            if run in self._offers:
                self._approvals.withdraw(run, outcome)
            elif not self._rejected:
                # Once a connection is evidence enough, and a flood of forgeries cannot fill the disk.
                self._rejected = True
                self._site.audit.note("rejected", request=run[:ID_BYTES].hex(), reason=outcome.reason)
        self._end(run, outcome)

    async def _emit(self, frame: Frame) -> None:
        self._framed.send(frame)
        if not self._framed.full:
            return
        # If another node is what holds the relay up, the coordinator's own time-out should come first and name it.
        patience = 2 * self._site.timeout
        try:
            await asyncio.wait_for(self._framed.drain(), patience)
        except TimeoutError:
            if self._links:
                hub = self._links.job.seating.coordinator
                self._links.fail(MemberError(f"{hub} took no message for {patience:g} s. Check it, then run again."))

    def _end(self, run: bytes, outcome: Outcome) -> None:
        self._drop(run)
        if not outcome.interrupted:
            end_override(self._state, run)
        if outcome.code:
            how = "is interrupted" if outcome.interrupted else "ended"
            log.warning("request %s %s: %s", run[:ID_BYTES].hex(), how, outcome.reason)
        self._framed.send(Frame(run=run[:ID_BYTES], finished=outcome))

    def _drop(self, run: bytes) -> None:
        self._offers.pop(run, None)
        self._answers.pop(run, None)
        self._judged_by.pop(run, None)
        self._outside_policy.discard(run)
        self._site.mailer.forget(run)

    def _public(self, error: Exception) -> FedanonError:
        if isinstance(error, StateError):
            log.error("%s", error, extra={"private": True, "code": MemberError.exit_code})
            return MemberError(f"{self._me} cannot write its state. Its operator finds the reason in the node's log.")
        # No data has been read yet, so any other error of ours is about the request.
        return error if isinstance(error, FedanonError) else for_others(error, self._me)
