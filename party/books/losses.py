"""Noticing that the budget, the ledger of views or the count of fits was deleted, emptied, or restored too far back."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path

from fedanon.core.errors import RefusedError
from fedanon.core.members.home import Home
from fedanon.party.books import budget, fits, ledger, records
from fedanon.party.books.history import History
from fedanon.party.books.receipts import Receipts, Seen
from fedanon.party.books.records import AuditLog
from fedanon.party.upgrades.without_receipts import Takes, lacking_books

_BOOKS = {ledger.FILE_NAME: "ledger of views", budget.FILE_NAME: "budget", fits.FILE_NAME: "count of fits"}
_TAKES: dict[str, Takes] = {
    ledger.FILE_NAME: attrgetter("in_ledger"),
    budget.FILE_NAME: attrgetter("is_private"),
    fits.FILE_NAME: attrgetter("fits"),
}


@dataclass(frozen=True)
class Losses:
    books: list[str]  # the names of the files that lack something
    held: set[Seen]
    lost: set[Seen]
    has_receipts: bool  # whether there is one already for all that is held


def require_whole(state: Path) -> None:
    """Raise RefusedError if a book in this state folder lacks an entry that it once had."""
    losses = _find(state)
    if losses.books:
        names = " and ".join(_BOOKS[book] for book in losses.books)
        files = " and ".join(f"state/{book}" for book in losses.books)
        raise RefusedError(
            f"{Home(state.parent).card().name} has lost entries of its {names}, and would forget what it has "
            f"released. Stop its node, and restore {files} in its folder from the latest backup. If there is none, "
            "its officer can go on without them: `fedanon ledger DIR --accept-loss --reason TEXT`."
        )
    if not losses.has_receipts:
        Receipts(state).complete(losses.held)


def accept_losses(state: Path, note: Callable[[list[str]], None]) -> list[str]:
    """Go on with what the books now hold. Returns the files that had lost something, and first has them noted."""
    losses = _find(state)
    if losses.books:
        note(losses.books)
        History(state).forget_marks()
    Receipts(state).complete(losses.held, losses.lost)
    return losses.books


def _find(state: Path) -> Losses:
    # The receipts are read first: an entry that a running node adds meanwhile is then held, and not missed.
    seen, is_complete = Receipts(state).read()
    finished = [] if is_complete else finished_releases(state)
    names = ledger.release_names(state) | budget.release_names(state) | fits.release_names(state)
    lost = seen - names.keys()
    books = {entry.book for entry in lost}
    entered = {(entry.book, entry.dataset, name) for entry, name in names.items()}
    books |= lacking_books(finished, Home(state.parent).releases, entered, _TAKES)
    return Losses(sorted(books), set(names), lost, is_complete and seen == names.keys())


def finished_releases(state: Path) -> list[tuple[str, str, str]]:
    """From the audit log: each one's data set, name and folder."""
    if not (state / records.FILE_NAME).exists():
        return []
    entries = AuditLog(state, "").entries()
    asked = {entry["request"]: entry for entry in entries if entry["event"] == "requested"}
    done = [(asked[entry["request"]], entry["folder"]) for entry in entries if entry["event"] == "done"]
    return [(request["dataset"], request["name"], folder) for request, folder in done]
