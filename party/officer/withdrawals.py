"""The stored views that hold persons who have withdrawn, and letting one finish all the same."""

from contextlib import suppress
from dataclasses import dataclass

from fedanon.core.errors import DataError, InputError
from fedanon.party.books.ledger import VIEW_DIGITS
from fedanon.party.books.patients import Patients
from fedanon.party.officer.books import Book, Books

PRICE_OF_FINISHING = (
    "The view is finished from the rows stored when it began, so those who have withdrawn since are published in it. "
    "Leaving only them out is not possible: part of the view may have been opened, and the difference would be their "
    "rows. The other way is to abandon the view. Whoever withdraws later needs a new decision."
)
PRICE_OF_REINSTATING = (
    "Those who are no longer on the list are then read and published like any other patient. Do this only if each of "
    "them has consented again, or was listed by mistake. If the list was cut short, have the steward restore it."
)


@dataclass(frozen=True)
class AffectedView:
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
class WithdrawnList:
    """One data set's list of withdrawn persons, without their ids."""

    path: str | None  # None if there is no list, or it is empty. A simulation does not know its sites' lists
    persons: int
    views: list[AffectedView]


class Withdrawals:
    def __init__(self, books: Books) -> None:
        self._books = books

    def of(self, book: Book) -> WithdrawnList:
        """The list as it is now, and the stored views that it bears on. Raises DataError if it cannot be read."""
        from fedanon.party.outputs.view.withdrawals import was_refused, withdrawn_in

        dataset, ledger, views = self._books.dataset(book.dataset), book.ledger, []
        withdrawn = dataset.withdrawn() if dataset else None
        entries, stored = {entry.proposal.id: entry for entry in ledger.entries()}, ledger.with_rows()
        for view in [*filter(stored.__contains__, entries), *sorted(stored - entries.keys())]:
            # A view that ended here may have stopped at another site, which only a refused run shows.
            entry, persons, waits = entries.get(view), None, was_refused(ledger, view)
            if withdrawn:
                found = withdrawn_in(ledger, view, withdrawn)
                is_stopped = entry is not None and entry.state == "started"
                persons, waits = found.persons, found.undecided and (waits or is_stopped)
            elif dataset or not waits:
                continue
            if persons != 0:
                views.append(AffectedView(view, entry.name if entry else "", persons, waits))
        return WithdrawnList(withdrawn.path, withdrawn.persons, views) if withdrawn else WithdrawnList(None, 0, views)

    def unlisted(self, book: Book) -> int:
        """How many stay withdrawn though the list has lost them."""
        if dataset := self._books.dataset(book.dataset):
            with suppress(DataError):  # then as it was last read
                dataset.withdrawn()
        return len(Patients(self._books.home.state, book.dataset).unlisted())

    def reinstate(self, book: Book, shown: int) -> None:
        """Take back the withdrawal of those, at PRICE_OF_REINSTATING, if they are still as many as were `shown`."""
        if not shown or self.unlisted(book) != shown:
            raise InputError("Nothing was changed: the list has changed since it was shown. Look again.")
        persons = Patients(self._books.home.state, book.dataset).reinstate()
        self._books.note("withdrawals taken back", dataset=book.dataset, persons=persons)

    def finish_unchanged(self, book: Book, view: AffectedView) -> None:
        """Let a view that waits be finished with those who have withdrawn, at PRICE_OF_FINISHING."""
        from fedanon.party.outputs.view.withdrawals import let_finish

        if not view.waits or view.id not in book.ledger.with_rows():
            raise InputError(f"View {view.code} does not wait for a decision at {self._books.site}.")
        dataset = self._books.dataset(book.dataset)
        let_finish(book.ledger, view.id, dataset.withdrawn() if dataset else None)
        self._books.note("finish despite withdrawal", dataset=book.dataset, name=view.name, view=view.code)
