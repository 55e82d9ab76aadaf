"""The requests that wait for an officer: what to read before deciding, and approving or declining them."""

import hashlib
import json
from dataclasses import dataclass
from typing import TYPE_CHECKING

from fedanon.core.errors import InputError, RefusedError
from fedanon.core.net.request import Job
from fedanon.core.outputs import enters_ledger, outputs_of
from fedanon.core.page.wording import counted
from fedanon.core.spec.release import Release
from fedanon.party.books.approvals import ApprovalStore
from fedanon.party.books.ledger import Ledger
from fedanon.party.books.runs import FailedChecks
from fedanon.party.officer.books import Book, Books

if TYPE_CHECKING:
    from fedanon.party.outputs.base import Forecast

# A launcher chooses both texts, so with fewer digits it could find two releases that have one code.
CODE_DIGITS = 40
_UNKNOWN_CODE = (
    "No pending release has this code. `fedanon approve DIR` lists the codes while the node is connected. "
    "They differ from requests' ids."
)
_WHY_NOT_MIX = (
    "ε does not bound what the two reveal when they are read together. The view fixes the counts, so the noisy release "
    "can help to tell who in a group has which value. Two persons' swapped values are hidden only at up to 4ε."
)


@dataclass(frozen=True)
class Pending:
    """A request that waits. `hold` is an earlier refusal or failure that the officer should know of."""

    code: str
    job: Job
    officers: tuple[str, ...]  # who has approved it
    needed: int  # how many must, as the node file stands now
    hold: str | None

    @property
    def approved_by(self) -> str | None:
        return " and ".join(self.officers) or None

    def needs_another(self, officer: str) -> bool:
        """Whether this officer's approval would not be enough."""
        return len({name.casefold() for name in (*self.officers, officer)}) < self.needed

    def seal(self, plan: dict[str, list[str]]) -> str:
        """Names this request together with the plan that an officer was shown of it."""
        return hashlib.sha256(json.dumps([self.job.subject, plan]).encode()).hexdigest()


@dataclass(frozen=True)
class Approval:
    """An approval for which no request waits: its release runs, or would start if asked for again."""

    code: str
    subject: str
    release: str
    approved_by: str


class Approvals:
    def __init__(self, books: Books) -> None:
        self._books, self._home, self._officer = books, books.home, books.officer
        self._store = ApprovalStore(books.home.state, books.site)

    def pending(self, code: str | None = None) -> list[Pending]:
        """The requests that wait, oldest first. With a code, those for that one release, and at least one."""
        found = []
        for job in self._store.pending(self._home.member().roster):
            if code is None or job.subject[:CODE_DIGITS] == code.lower():
                state = self._store.state_of(job)
                needed = self._books.approvers(job.request.dataset)
                found.append(Pending(job.subject[:CODE_DIGITS], job, state.officers, needed, state.hold))
        if code is not None and len({request.job.subject for request in found}) != 1:
            raise InputError(_UNKNOWN_CODE)
        return found

    def plan(self, request: Pending) -> dict[str, list[str]]:
        """What to read before deciding, as sentences by heading. They quote the launcher, so escape them."""
        from fedanon.party.node.brief import brief

        dataset = self._books.dataset(name := request.job.request.dataset)
        first, *rest = brief(request.job, self._home.member().roster, dataset, request.hold).items()
        # Only what was spent is read, so the budget's limits do not matter.
        warnings = mixing_warnings(Book.at(self._home, name, 0, 0), request.job.release)
        cautions = {
            "Take care: a member may have been broken into": self.failed_checks(),
            "Take care: this site's ledger and budget": [one.text for one in self.forecast(request.job)],
            "Take care: earlier releases of this data": warnings,
        }
        return dict([first, *(section for section in cautions.items() if section[1]), *rest])

    def failed_checks(self) -> list[str]:
        """In words, those that no finished release has followed. Meanwhile every release needs the officer."""
        return [check.text for check in FailedChecks(self._home.state, self._books.site).failed_checks()]

    def granted(self) -> list[Approval]:
        """The approvals that `revoke` can take back."""
        waiting = {request.job.subject for request in self.pending()}
        return [
            Approval(subject[:CODE_DIGITS], subject, release, officer)
            for subject, (release, officer) in self._store.granted().items()
            if subject not in waiting
        ]

    def forecast(self, job: Job) -> list["Forecast"]:
        """What this site's ledger and budget will say to a request. Finding nothing is no promise that it will run."""
        from fedanon.party.outputs.sides import forecast

        if (dataset := self._books.dataset(job.request.dataset)) is None:
            return []
        book = Book.at(self._home, dataset.name, dataset.policy.budget_epsilon, dataset.policy.budget_delta)
        ledger = Ledger(self._home.state, dataset.name, dataset.source)
        return forecast(job.release, job.seating.sites, ledger, book.budget)

    def approve(self, code: str, seal: str | None = None) -> None:
        """Let the waiting release with this code start, once. With a `seal`, only if its plan still reads the same."""
        request = self.pending(code)[0]
        if seal is not None and seal != request.seal(self.plan(request)):
            raise RefusedError(
                "Nothing was approved: the request, or how it stands with this site, has changed since it was shown. "
                "Read it again."
            )
        self._store.approve(request.job, self._officer)

    def take_back(self, code: str, reason: str) -> None:
        """Remove every approval of a release, which goes on waiting if it did. A run that has started goes on."""
        if self.revoke(code, reason) is None:
            if not (request := self.pending(code)[0]).officers:
                raise InputError("Nobody has approved this release, so there is nothing to take back.")
            self._store.revoke(request.job.subject, self._officer, reason)

    def void(self, dataset: str, release: bytes, reason: str) -> None:
        """Remove the approvals of every waiting request for the release with this digest."""
        for request in self.pending():
            job = request.job
            if request.officers and (job.release.digest, job.request.dataset) == (release, dataset):
                self._store.revoke(job.subject, self._officer, reason)

    def decline(self, code: str, reason: str) -> Job:
        """Refuse every waiting request for this release. The launcher is told the reason."""
        requests = self.pending(code)
        refusal = RefusedError(f"{self._books.site}'s officer declined this release: {reason}")
        for request in requests:
            self._store.refuse(request.job, refusal, by=self._officer)
        return requests[0].job

    def revoke(self, code: str, reason: str) -> Approval | None:
        """Take back one of `granted`, or return None if none has this code. A run that has started goes on."""
        for approval in self.granted():
            if approval.code == code.lower():
                self._store.revoke(approval.subject, self._officer, reason)
                return approval
        return None


def mixing_warnings(book: Book, release: Release) -> list[str]:
    """For the officer, if the data set's ledger or budget holds the other kind of release. It stays at the site."""
    # A view that was stopped counts, as the members may have seen all of it.
    views = [entry for entry in book.ledger.entries() if entry.state != "refused"]
    charges = [charge for charge in book.budget.charges() if charge.epsilon]
    warnings = []
    if any(output.demands.is_private for output in outputs_of(release)) and views:
        earlier = counted(len(views), "view", "views")
        warnings.append(
            f"This release is differentially private, but the data is in {earlier} with exact counts. {_WHY_NOT_MIX}"
        )
    if enters_ledger(release) and charges:
        spent = float(book.budget.spent()[0])
        warnings.append(
            f"This view has exact counts, and the data is in differentially private releases of ε = {spent:g} in all. "
            f"{_WHY_NOT_MIX}"
        )
    return warnings
