"""The requests that wait for an officer: what to read before deciding, and approving or declining them."""

import hashlib
import json
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from fedanon.core.errors import InputError, RefusedError
from fedanon.core.net.request import Job
from fedanon.core.outputs import enters_ledger, outputs_of
from fedanon.core.page.wording import counted
from fedanon.core.spec.release import Release
from fedanon.party.books.approvals import CHANGED, ApprovalStore, RequestState
from fedanon.party.books.ledger import Ledger
from fedanon.party.books.runs import FailedChecks
from fedanon.party.node.presence import Presence, presence
from fedanon.party.officer.books import Book, Books
from fedanon.party.officer.states import State, after_waiting, while_waiting

if TYPE_CHECKING:
    from fedanon.party.officer.brief import Brief
    from fedanon.party.outputs.base import Forecast

# A launcher chooses both texts, so with fewer digits it could find two releases that have one code.
CODE_DIGITS = 40
_UNKNOWN_CODE = (
    "No pending release has this code. `fedanon approve DIR` lists the codes while the node is connected. "
    "They differ from requests' ids."
)
_DOOMED = (
    "Even if you approve, this cannot go ahead: it conflicts with this hospital's rules or with what it released "
    "before. The exact terms say how."
)
_OVERRIDDEN = (
    "An officer has allowed this table although these patients are in an earlier one. Laid side by side, the two can "
    "single patients out."
)
_BROKEN_INTO = "A participant's computer may have been broken into. Ask your data steward before you approve anything."
_PROBING = "Trying again with small changes is a way to probe a site's data."
_LATELY = 10  # requests
_WHY_NOT_MIX = (
    "ε does not bound what the two reveal when they are read together. The view fixes the counts, so the noisy release "
    "can help to tell who in a group has which value. Two persons' swapped values are hidden only at up to 4ε."
)


@dataclass(frozen=True)
class Pending:
    """A request that waits."""

    code: str
    job: Job
    known: RequestState
    needed: int  # how many officers must approve it
    state: State

    @property
    def officers(self) -> tuple[str, ...]:
        """Who has approved it."""
        return self.known.officers

    def is_approved_by(self, officer: str) -> bool:
        return officer.casefold() in map(str.casefold, self.officers)


@dataclass(frozen=True)
class Past:
    """A request that no longer waits, with the audit log's entries about it."""

    code: str
    name: str
    launcher: str
    state: State
    entries: list[dict[str, Any]]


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
        jobs, node = self._store.pending(self._home.member().roster), self.node()
        found = [self._pending(job, node) for job in jobs if code is None or job.subject[:CODE_DIGITS] == code.lower()]
        if code is not None and len({request.job.subject for request in found}) != 1:
            raise InputError(_UNKNOWN_CODE)
        return found

    def _pending(self, job: Job, node: Presence | None) -> Pending:
        known, policy = self._store.state_of(job), self._books.policy(job.request.dataset)
        unjudged = None if policy and policy.approve == "automatic" else False
        by_policy = node.by_policy.get(job.id.hex(), unjudged) if node else unjudged
        officers, needed = known.officers, policy.approvers if policy else 1
        if known.resumes not in (None, "policy") and len(officers) < needed:
            state = while_waiting((known.resumes,), 1, False, node)
        else:
            state = while_waiting(officers, needed, by_policy, node)
        return Pending(job.subject[:CODE_DIGITS], job, known, needed, state)

    def node(self) -> Presence | None:
        """What the site's node says of itself, or None if it is stopped."""
        return presence(self._home.state)

    def past(self, count: int, code: str = "") -> list[Past]:
        """For each release that no longer waits, its latest request. Newest first, and only those with this code."""
        log, node = self._books.audit, self.node()
        waiting = {job.subject for job in self._store.pending(self._home.member().roster)}
        latest: dict[str, dict[str, Any]] = {}
        for asked in reversed(log.requests()):
            if asked["subject"] not in waiting and code in ("", asked["subject"][:CODE_DIGITS]):
                latest.setdefault(asked["subject"][:CODE_DIGITS], asked)
        stories = [
            (own, asked, log.of_request(asked["request"], asked["number"]))
            for own, asked in list(latest.items())[:count]
        ]
        return [Past(own, one["name"], one["launcher"], after_waiting(all_, node), all_) for own, one, all_ in stories]

    def seal(self, request: Pending, shown: object) -> str:
        """Names a request together with what was shown of it, and the officer to whom."""
        return hashlib.sha256(json.dumps([request.job.subject, self._officer, str(shown)]).encode()).hexdigest()

    def brief(self, request: Pending) -> "Brief":
        """What to read before deciding."""
        from fedanon.party.officer.brief import Brief, summary_at_site

        job, alarms, risks = request.job, [], list[str]()
        dataset = self._books.dataset(job.request.dataset)
        book = self._books.of(dataset.name) if dataset else None
        forecasts = self.forecast(job)
        risks += [one.in_short for one in forecasts if one.in_short]
        if not dataset or dataset.objections(job) or any(one.refuses for one in forecasts):
            alarms.append(_DOOMED)
        if book and job.release.digest.hex() in book.ledger.overrides():
            alarms.append(_OVERRIDDEN)
        if self.failed_checks():
            alarms.append(_BROKEN_INTO)
        if earlier := self.resembled(request):
            risks.append(f"It resembles “{earlier}”, which did not go through. Repeated tries can reveal more.")
        if book and mixing_warnings(book, job.release):
            risks.append("Read together with earlier results on these patients, it reveals more than alone.")
        return Brief(alarms, summary_at_site(job, dataset, book.budget if book else None, risks), self.plan(request))

    def plan(self, request: Pending) -> dict[str, list[str]]:
        """The exact terms, as sentences by heading."""
        from fedanon.party.node.brief import brief
        from fedanon.party.outputs.sides import room_after

        dataset = self._books.dataset(name := request.job.request.dataset)
        first, *rest = brief(request.job, self._home.member().roster, dataset, self._earlier(request)).items()
        # Only what was spent is read, so the budget's limits do not matter.
        warnings = mixing_warnings(Book.at(self._home, name, 0, 0), request.job.release)
        book = self._books.of(name) if dataset else None
        cautions = {
            "Take care: a member may have been broken into": self.failed_checks(),
            "Take care: this site's ledger and budget": [one.text for one in self.forecast(request.job)],
            "Take care: earlier releases of this data": warnings,
            "This site's budget": room_after(request.job.release, book.budget) if book else [],
        }
        return dict([first, *(section for section in cautions.items() if section[1]), *rest])

    def _earlier(self, request: Pending) -> list[str]:
        """What an earlier refusal or failure at this site has to do with this request."""
        if not (hold := request.known.hold):
            return []
        if name := self.resembled(request):
            return [f"Take care: it is much like {name}, which did not go through. {_PROBING}"]
        return [f"Before this, {hold}. So this site's policy approves nothing by itself until an officer has."]

    def resembled(self, request: Pending) -> str | None:
        """The name of a lately refused or failed request that has this one's name, or its outputs and columns."""
        release = request.job.release
        for asked in self._books.audit.requests()[: -_LATELY - 1 : -1] if request.known.hold else ():
            columns = set(asked.get("columns", ())) ^ release.columns.keys()
            is_alike = asked.get("outputs") == sorted(release.tables) and len(columns) <= 1
            if asked["request"] != request.job.id.hex() and (is_alike or asked["name"] == release.name):
                ending = after_waiting(self._books.audit.of_request(asked["request"], asked["number"]), None)
                if ending.stage in ("declined", "refused", "failed"):
                    return str(asked["name"])
        return None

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
        ledger = Ledger(self._home.state, dataset.name, dataset.source)
        budget = dataset.policy.budget(self._home.state, dataset.name)
        return forecast(job.release, job.seating.sites, ledger, budget, dict(dataset.policy))

    def approve(self, code: str, seal: str | None = None) -> None:
        """Let the waiting release with this code start, once. With a `seal`, only if its brief still reads the same."""
        request = self.pending(code)[0]
        if seal is not None and seal != self.seal(request, self.brief(request)):
            raise RefusedError(CHANGED)
        self._store.approve(request.job, self._officer, request.known)

    def take_back(self, code: str, reason: str) -> None:
        """Remove every approval of a release, which goes on waiting if it did. A run that has started goes on."""
        if self.revoke(code, reason) is None:
            if not (request := self.pending(code)[0]).officers and request.known.resumes in (None, "policy"):
                raise InputError("Nobody has approved this release, so there is nothing to take back.")
            self._store.revoke(request.job.subject, self._officer, reason)

    def void(self, dataset: str, release: bytes | None, reason: str) -> None:
        """Remove every approval of the release with this digest or, with None, of any view of the data set.

        That includes one which has outlived its request, since it would serve the next.
        """
        asked = {entry["subject"]: entry for entry in self._books.audit.requests()}
        for subject in self._store.granted().keys() & asked.keys():
            about = asked[subject]
            is_meant = "view" in about["outputs"] if release is None else about["release"] == release.hex()
            if is_meant and about["dataset"] == dataset:
                self._store.revoke(subject, self._officer, reason)

    def decline(self, code: str, reason: str) -> Job:
        """Refuse every waiting request for this release. The launcher is told the reason."""
        requests = self.pending(code)
        refusal = RefusedError(f"{self._books.site}'s officer declined this release: {reason}")
        self._store.decline([request.job for request in requests], refusal, self._officer)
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
    charges = [charge for charge in book.budget.charges() if charge.epsilon and not charge.is_for_draws]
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
