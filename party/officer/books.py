"""A site's data sets and their books, as its officer sees them: views, stored rows, and losses."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from fedanon.core.errors import InputError, RefusedError
from fedanon.core.members.home import Home
from fedanon.party.books.budget import Budget
from fedanon.party.books.fits import Fits
from fedanon.party.books.ledger import VIEW_DIGITS, Entry, Ledger
from fedanon.party.books.losses import accept_losses, require_whole
from fedanon.party.books.records import AuditLog

if TYPE_CHECKING:
    from fedanon.party.node.dataset import Dataset
    from fedanon.party.node.in_force import InForce
    from fedanon.party.node.policy import Policy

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
PRICE_OF_A_LOSS = (
    "Ask your steward first whether a backup has them. Otherwise this site forgets what was lost. The other sites that "
    "took part tell it of that when they next share a release, and it can then catch up. What none of them tells is "
    "spent or published without counting, so those patients could be published again."
)


@dataclass(frozen=True)
class Book:
    """The budget and the ledger of views of one data set."""

    site: str
    dataset: str
    budget: Budget
    ledger: Ledger

    @property
    def fits(self) -> Fits:
        return Fits(self.ledger.path.parent, self.dataset)

    @classmethod
    def at(cls, home: Home, dataset: str, epsilon: float, delta: float) -> "Book":
        """`epsilon` and `delta` are the budget's limits."""
        return cls(home.card().name, dataset, Budget(home.state, dataset, epsilon, delta), Ledger(home.state, dataset))


@dataclass(frozen=True)
class View:
    """A view in the site's ledger. `code` is how an officer names it."""

    code: str
    entry: Entry
    has_rows: bool


class Books:
    """Of the site with this folder, in the hands of one `officer`. Each question is asked of the policy in force."""

    def __init__(self, home: Home, officer: str) -> None:
        self.home, self.officer, self.site = home, officer, home.card().name
        self.audit = AuditLog(home.state, self.site)

    def note(self, decision: str, **facts: Any) -> None:
        """Enter it in the audit log, under the officer's name."""
        self.audit.note(decision, **facts, by=self.officer)

    def all(self) -> list[Book]:
        """One for each data set of the node file."""
        return [
            Book(self.site, name, dataset.policy.budget(self.home.state, name), Ledger(self.home.state, name))
            for name, dataset in self.in_force().settings.datasets.items()
        ]

    def dataset(self, name: str) -> "Dataset | None":
        """None if the node file lacks it, or in a simulation, which has no node file."""
        if not self.home.node_file.exists() or name not in (held := self.in_force()).settings.datasets:
            return None
        return held.dataset(name)

    def of(self, dataset: str) -> Book | None:
        return next((book for book in self.all() if book.dataset == dataset), None)

    def policy(self, dataset: str) -> "Policy | None":
        own = self.in_force().settings.datasets.get(dataset) if self.home.node_file.exists() else None
        return own.policy if own else None

    def approvers(self, dataset: str) -> int:
        """How many different officers must approve a release of it."""
        return policy.approvers if (policy := self.policy(dataset)) else 1

    def in_force(self) -> "InForce":
        from fedanon.party.node.in_force import in_force

        return in_force(self.home)

    def require_whole(self) -> None:
        """Raise RefusedError, with how to restore it, if the budget or the ledger of views has lost an entry."""
        require_whole(self.home.state)

    def loss(self) -> str:
        """What `require_whole` would say, or nothing."""
        try:
            self.require_whole()
        except RefusedError as error:
            return str(error)
        return ""

    def accept_loss(self, reason: str) -> list[str]:
        """Go on without entries that no backup has. Returns the files that had lost some."""
        if not reason.strip():
            raise InputError("Accepting a loss needs a reason, for the audit log.")
        return accept_losses(self.home.state, lambda files: self.note("loss accepted", files=files, reason=reason))

    def views(self, book: Book) -> list[View]:
        """The data set's views, oldest first."""
        stored = book.ledger.with_rows()
        return [View(one.proposal.id[:VIEW_DIGITS], one, one.proposal.id in stored) for one in book.ledger.entries()]

    def drop_rows(self, book: Book, view: View) -> None:
        """Erase a view's stored rows, at PRICE_OF_DROPPING."""
        book.ledger.drop_rows(view.entry.proposal.id)
        self.note("rows dropped", dataset=book.dataset, name=view.entry.name, view=view.code)

    def abandon(self, book: Book, view: View) -> None:
        """Give a stopped view up, at PRICE_OF_ABANDONING. A run that is under way goes on."""
        if not book.ledger.abandon(view.entry.proposal.id):
            raise InputError(f"View {view.code} is not a stopped one at {self.site}, so it cannot be abandoned.")
        self.note("view abandoned", dataset=book.dataset, name=view.entry.name, view=view.code)
