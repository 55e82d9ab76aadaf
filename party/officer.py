"""What a site's officer can see and decide, as data. It works on the site's folder alone, and prints nothing."""

import hashlib
import json
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from fedanon.core.errors import InputError, RefusedError
from fedanon.core.members.home import Home
from fedanon.core.net.request import Job
from fedanon.core.outputs import enters_ledger
from fedanon.core.storage.audit import require_head
from fedanon.core.storage.files import load_file
from fedanon.party.books.approvals import ApprovalStore
from fedanon.party.books.book import Book
from fedanon.party.books.ledger import Entry, Ledger
from fedanon.party.books.losses import accept_losses, require_whole
from fedanon.party.books.mixing import mixing_warnings

if TYPE_CHECKING:
    from fedanon.core.spec.release import Release
    from fedanon.party.node.dataset import Dataset
    from fedanon.party.outputs.base import Forecast
    from fedanon.party.outputs.view.exposure import Price
    from fedanon.party.tables.table import Table

# A launcher chooses both texts, so with fewer digits it could find two releases that have one code.
CODE_DIGITS = 40
VIEW_DIGITS = 12
PRICE_OF_DROPPING = (
    "Without its stored rows, a view that stopped can be finished only from an unchanged export. A first view "
    "without a layer can then be followed only from an unchanged export, and any other not at all. Its entry and the "
    "hashes of its persons' ids stay. Copies in backups are not erased."
)
PRICE_OF_ABANDONING = (
    "An abandoned view is never finished, and its stored rows are erased. Part of it may have been opened, so its "
    'persons still count as published, and persons = "new" leaves them out for good. The officer of every site '
    "that lists it as stopped must abandon it before the next view can run."
)
PRICE_OF_FINISHING = (
    "The view is finished from the rows stored when it began, so those who have withdrawn since are published in it. "
    "Leaving only them out is not possible: part of the view may have been opened, and the difference would be their "
    "rows. The other way is to abandon the view. Whoever withdraws later needs a new decision."
)
_UNKNOWN_CODE = (
    "No pending release has this code. `fedanon approve DIR` lists the codes while the node is connected. "
    "They differ from requests' ids."
)


@dataclass(frozen=True)
class Pending:
    """A request that waits. `hold` is an earlier refusal or failure that the officer should know of."""

    code: str
    job: Job
    officers: tuple[str, ...]  # who has approved it
    hold: str | None

    @property
    def approved_by(self) -> str | None:
        return " and ".join(self.officers) or None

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


@dataclass(frozen=True)
class View:
    """A view in the site's ledger. `code` is how an officer names it."""

    code: str
    entry: Entry
    has_rows: bool


@dataclass(frozen=True)
class Holding:
    """A view whose stored rows hold, or may hold, persons who have withdrawn."""

    id: str
    name: str  # of its release. Empty if the run stopped before this site entered the view
    persons: int | None  # None if that cannot be told, as for a release without [person]
    waits: bool  # it will not be finished until the officer lets it finish unchanged, or abandons it

    @property
    def code(self) -> str:
        """How an officer names it."""
        return self.id[:VIEW_DIGITS]


@dataclass(frozen=True)
class Withdrawals:
    """One data set's list of withdrawn persons, without their ids."""

    path: str | None  # None if there is no list, or it is empty. A simulation does not know its sites' lists
    persons: int
    views: list[Holding]


class Officer:
    """`name` goes into the audit log with each decision."""

    def __init__(self, home: Home, name: str) -> None:
        self._home, self.name, self.site = home, name, home.card().name
        self._approvals = ApprovalStore(home.state, self.site)

    def pending(self, code: str | None = None) -> list[Pending]:
        """The requests that wait, oldest first. With a code, those for that one release, and at least one."""
        found = []
        for job in self._approvals.pending(self._home.member().roster):
            if code is None or job.subject[:CODE_DIGITS] == code.lower():
                standing = self._approvals.standing(job)
                found.append(Pending(job.subject[:CODE_DIGITS], job, standing.officers, standing.hold))
        if code is not None and len({request.job.subject for request in found}) != 1:
            raise InputError(_UNKNOWN_CODE)
        return found

    def plan(self, request: Pending) -> dict[str, list[str]]:
        """What to read before deciding, as sentences by heading. They quote the launcher, so escape them."""
        from fedanon.party.node.brief import brief
        from fedanon.party.node.config import SiteSettings

        name, dataset = request.job.request.dataset, None
        if self._home.node_file.exists():
            settings = load_file(SiteSettings, self._home.node_file)
            dataset = settings.dataset(name, self._home.path) if name in settings.datasets else None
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
        return [check.text for check in self._approvals.failed_checks()]

    def approvals(self) -> list[Approval]:
        """The approvals that `revoke` can take back."""
        waiting = {request.job.subject for request in self.pending()}
        return [
            Approval(subject[:CODE_DIGITS], subject, release, officer)
            for subject, (release, officer) in self._approvals.granted().items()
            if subject not in waiting
        ]

    def forecast(self, job: Job) -> list["Forecast"]:
        """What this site's ledger and budget will say to a request. Finding nothing is no promise that it will run."""
        from fedanon.party.node.config import SiteSettings
        from fedanon.party.outputs.sides import forecast

        settings = load_file(SiteSettings, self._home.node_file) if self._home.node_file.exists() else None
        if settings is None or job.request.dataset not in settings.datasets:
            return []
        dataset = settings.dataset(job.request.dataset, self._home.path)
        book = Book.at(self._home, dataset.name, dataset.policy.budget_epsilon, dataset.policy.budget_delta)
        ledger = Ledger(self._home.state, dataset.name, dataset.source)
        return forecast(job.release, job.seating.sites, ledger, book.budget)

    def approvers_needed(self, request: Pending) -> int:
        """How many different officers must approve it, as the node file stands now."""
        return self._approvers(request.job.request.dataset)

    def _approvers(self, dataset: str) -> int:
        from fedanon.party.node.config import SiteSettings

        datasets = load_file(SiteSettings, self._home.node_file).datasets if self._home.node_file.exists() else {}
        own = datasets.get(dataset)
        return own.policy.approvers if own else 1

    def approve(self, code: str, seal: str | None = None) -> Job:
        """Let the waiting release with this code start, once. With a `seal`, only if its plan still reads the same."""
        request = self.pending(code)[0]
        if seal is not None and seal != request.seal(self.plan(request)):
            raise RefusedError(
                "Nothing was approved: the request, or how it stands with this site, has changed since it was shown. "
                "Read it again."
            )
        self._approvals.approve(request.job, self.name)
        return request.job

    def take_back(self, code: str, reason: str) -> None:
        """Remove every approval of a release, which goes on waiting if it did. A run that has started goes on."""
        if self.revoke(code, reason) is None:
            if not (request := self.pending(code)[0]).officers:
                raise InputError("Nobody has approved this release, so there is nothing to take back.")
            self._approvals.revoke(request.job.subject, self.name, reason)

    def decline(self, code: str, reason: str) -> Job:
        """Refuse every waiting request for this release. The launcher is told the reason."""
        requests = self.pending(code)
        refusal = RefusedError(f"{self.site}'s officer declined this release: {reason}")
        for request in requests:
            self._approvals.refuse(request.job, refusal, by=self.name)
        return requests[0].job

    def revoke(self, code: str, reason: str) -> Approval | None:
        """Take back one of `approvals`, or return None if none has this code. A run that has started goes on."""
        for approval in self.approvals():
            if approval.code == code.lower():
                self._approvals.revoke(approval.subject, self.name, reason)
                return approval
        return None

    def books(self) -> list[Book]:
        """One for each data set of the node file."""
        from fedanon.party.node.config import SiteSettings

        datasets = load_file(SiteSettings, self._home.node_file).datasets
        return [
            Book.at(self._home, name, dataset.policy.budget_epsilon, dataset.policy.budget_delta)
            for name, dataset in datasets.items()
        ]

    def override_price(self, book: Book, release: "Release | bytes") -> "Price":
        """What an override of this release, or of the one with this digest, could expose. It reads the site's rows."""
        from fedanon.party.outputs.view.exposure import price_of

        try:
            today = self._today(book, release)
        except InputError:  # an override must stay possible
            today = "they cannot be read. `fedanon check` says why."
        return price_of(book.ledger, today)

    def _today(self, book: Book, release: "Release | bytes") -> "tuple[Release, Table] | str":
        """The release with this site's table for its view, or else why there is none."""
        from fedanon.party.tables.read import read_site

        if (dataset := self._dataset(book)) is None:
            return "a simulation does not keep its sources."
        if isinstance(release, bytes):
            waiting = [request.job.release for request in self.pending() if request.job.release.digest == release]
            if not waiting:
                return "no waiting request has this hash. Give the release file for that."
            release = waiting[0]
        if not enters_ledger(release):
            return "this release has no view made by cuts, and so needs no override."
        return release, read_site(release, dataset.source, dataset.mapping).tables["view"]

    def override(self, book: Book, release: bytes, reason: str) -> None:
        """Allow one further view, of the release with this digest. The reason is published with it.

        Where two officers must approve, a waiting request for it loses its approvals. They were given while the ledger
        would refuse it, so one officer alone could otherwise turn them into a further view.
        """
        for request in self.pending() if self._approvers(book.dataset) > 1 else ():
            job = request.job
            if request.officers and (job.release.digest, job.request.dataset) == (release, book.dataset):
                self._approvals.revoke(job.subject, self.name, "an override changes what was approved")
        Ledger(self._home.state, book.dataset).override(release, reason)
        self._approvals.note("override", dataset=book.dataset, release=release.hex(), by=self.name, reason=reason)

    def withdraw_override(self, book: Book, release: bytes) -> bool:
        """Take back an unused override. Returns whether there was one."""
        if found := Ledger(self._home.state, book.dataset).withdraw(release):
            self._approvals.note("override withdrawn", dataset=book.dataset, release=release.hex(), by=self.name)
        return found

    def require_whole_books(self) -> None:
        """Raise RefusedError, with how to restore it, if the budget or the ledger of views has lost an entry."""
        require_whole(self._home.state)

    def accept_loss(self, reason: str) -> list[str]:
        """Go on without entries that no backup has. Returns the files that had lost some."""
        if not reason.strip():
            raise InputError("Accepting a loss needs a reason, for the audit log.")
        return accept_losses(
            self._home.state,
            lambda files: self._approvals.note("loss accepted", files=files, by=self.name, reason=reason),
        )

    def views(self, book: Book) -> list[View]:
        """The data set's views, oldest first."""
        stored = book.ledger.with_rows()
        return [View(one.proposal.id[:VIEW_DIGITS], one, one.proposal.id in stored) for one in book.ledger.entries()]

    def drop_rows(self, book: Book, view: View) -> None:
        """Erase a view's stored rows, at PRICE_OF_DROPPING."""
        book.ledger.drop_rows(view.entry.proposal.id)
        self._approvals.note("rows dropped", dataset=book.dataset, name=view.entry.name, view=view.code, by=self.name)

    def abandon(self, book: Book, view: View) -> None:
        """Give a stopped view up, at PRICE_OF_ABANDONING. A run that is under way goes on."""
        if not book.ledger.abandon(view.entry.proposal.id):
            raise InputError(f"View {view.code} is not a stopped one at {self.site}, so it cannot be abandoned.")
        self._approvals.note("view abandoned", dataset=book.dataset, name=view.entry.name, view=view.code, by=self.name)

    def withdrawals(self, book: Book) -> Withdrawals:
        """The list as it is now, and the stored views that it bears on. Raises DataError if it cannot be read."""
        from fedanon.party.outputs.view.withdrawals import was_refused, withdrawn_in

        dataset, ledger, views = self._dataset(book), book.ledger, []
        withdrawn = dataset.withdrawn() if dataset else None
        entries, stored = {entry.proposal.id: entry for entry in ledger.entries()}, ledger.with_rows()
        for view in [*filter(stored.__contains__, entries), *sorted(stored - entries.keys())]:
            # A view that ended here may have stopped at another site, which only a refused run shows.
            entry, persons, waits = entries.get(view), None, was_refused(ledger, view)
            if withdrawn:
                standing = withdrawn_in(ledger, view, withdrawn)
                is_stopped = entry is not None and entry.state == "started"
                persons, waits = standing.persons, standing.undecided and (waits or is_stopped)
            elif dataset or not waits:
                continue
            if persons != 0:
                views.append(Holding(view, entry.name if entry else "", persons, waits))
        return Withdrawals(withdrawn.path, withdrawn.persons, views) if withdrawn else Withdrawals(None, 0, views)

    def finish_unchanged(self, book: Book, view: Holding) -> None:
        """Let a view that waits be finished with those who have withdrawn, at PRICE_OF_FINISHING."""
        from fedanon.party.outputs.view.withdrawals import let_finish

        if not view.waits or view.id not in book.ledger.with_rows():
            raise InputError(f"View {view.code} does not wait for a decision at {self.site}.")
        dataset = self._dataset(book)
        let_finish(book.ledger, view.id, dataset.withdrawn() if dataset else None)
        self._approvals.note(
            "finish despite withdrawal", dataset=book.dataset, name=view.name, view=view.code, by=self.name
        )

    def _dataset(self, book: Book) -> "Dataset | None":
        """None in a simulation, which has no node file."""
        from fedanon.party.node.config import SiteSettings

        if not self._home.node_file.exists():
            return None
        return load_file(SiteSettings, self._home.node_file).dataset(book.dataset, self._home.path)

    def audit(self, head: str | None = None) -> list[dict[str, Any]]:
        """The audit log. Raises VerificationError if its chain is broken, or lacks a `head` noted earlier."""
        entries = self._approvals.entries()
        require_head(head, [entry["hash"] for entry in entries])
        return entries

    def check_audit(self, head: str | None = None) -> list[str]:
        """As `audit`, and quicker, since it returns only the entries' hashes."""
        require_head(head, hashes := self._approvals.chain())
        return hashes

    def latest_audit(self, count: int, skip: int = 0) -> tuple[list[dict[str, Any]], int]:
        """A stretch of the audit log, newest first and not checked, and how many entries the log has."""
        return self._approvals.latest_entries(count, skip)
