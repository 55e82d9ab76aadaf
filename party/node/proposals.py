"""A node's side of a proposal: it keeps it for the officers, and tells the coordinator how it stands."""

import logging
from collections.abc import Mapping

from fedanon.core.errors import FedanonError, InputError
from fedanon.core.members.home import Member
from fedanon.core.net.frames import FrameStream
from fedanon.core.net.proposal import Proposed, read_proposal
from fedanon.core.net.request import ID_BYTES, Job
from fedanon.party.books.proposals import WAITING, ProposalStore
from fedanon.party.books.records import AuditLog, StateError
from fedanon.party.node.dataset import Dataset
from fedanon.party.node.mail import Mailer
from fedanon.party.node.reread import Served
from fedanon.party.node.terms import terms_from
from fedanon.protos.relay_pb2 import Frame

log = logging.getLogger("fedanon")


class ProposalWatch:
    """Serves one connection. The coordinator hands the proposal over again on the next."""

    def __init__(self, member: Member, datasets: Mapping[str, Dataset], framed: FrameStream, mailer: Mailer) -> None:
        self._member, self._datasets, self._framed, self._mailer = member, datasets, framed, mailer
        self._store = ProposalStore(member.home.state, member.name)
        self._proposed: Proposed | None = None
        self._told, self._has_rejected = "", False

    def receive(self, frame: Frame) -> None:
        try:
            proposed = read_proposal(self._member.roster, frame.proposal)
            if self._store.answer_to(proposed.id) is None:
                self._store.receive(proposed, self._releases_in(proposed))
                log.info("A proposal waits for an officer: see `fedanon approve`")
        except StateError:
            raise
        except FedanonError as error:
            self._reject(frame.run[:ID_BYTES], str(error))
        else:
            if not self._proposed or proposed.created >= self._proposed.created:
                self._proposed, self._told = proposed, ""
                self.answer()

    def answer(self) -> None:
        """Tell the coordinator if the officers have decided, once the node has read what they changed."""
        if not (proposed := self._proposed) or self._told not in ("", WAITING) or proposed.is_stale:
            return
        answer = self._store.answer_to(proposed.id) or WAITING
        if answer != self._told and not self._is_behind():
            self._told = answer
            self._framed.send(Frame(run=proposed.id, proposal_answer=answer))
        dataset = self._datasets.get(proposed.dataset)
        if answer == WAITING and dataset and dataset.mail:
            self._mailer.remind(dataset.mail, proposed)

    def may_yet_allow(self, job: Job) -> bool:
        """Whether a request that the policy refuses should wait for a change that is on its way."""
        proposed, asked = self._proposed, job.request
        if proposed and not proposed.is_stale and self._store.would_allow(proposed.id, asked.dataset, asked.release):
            return True
        return self._is_behind()  # asked second, since the files are written before the proposal is closed

    def _is_behind(self) -> bool:
        return isinstance(self._datasets, Served) and self._datasets.is_behind

    def _releases_in(self, proposed: Proposed) -> list[bytes]:
        """Their digests. Raises unless the proposal is for this site, and all of it can be read."""
        if self._member.name not in proposed.sites or proposed.dataset not in self._datasets:
            raise InputError(f"It is not for this site, or the site offers no data set named {proposed.dataset}.")
        (terms := terms_from(proposed.signed.terms)).dictionary()
        return [release.digest for release in terms.parsed_releases()]

    def _reject(self, proposal: bytes, reason: str) -> None:
        self._framed.send(Frame(run=proposal, proposal_answer=f"rejected: {reason}"))
        if not self._has_rejected:  # a flood of forgeries cannot fill the disk
            self._has_rejected = True
            log.warning("A proposal was rejected: %s", reason)
            AuditLog(self._member.home.state, self._member.name).note(
                "rejected", proposal=proposal.hex(), reason=reason
            )
