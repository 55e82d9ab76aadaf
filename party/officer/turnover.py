"""A view that waits because many of the site's earlier patients have left its export, and as many new ids have come."""

from dataclasses import replace

from fedanon.core.errors import InputError
from fedanon.party.books.patients import Patients, Turnover
from fedanon.party.officer.books import Book, Books

PRICE_OF_ACCEPTING = (
    "The new ids then count as other patients, and the next view publishes them. If they are earlier patients under "
    "new ids, those are in two views, which a reader can intersect. Ask the steward whether the ids have changed."
)


class Turnovers:
    def __init__(self, books: Books) -> None:
        self._books = books

    def waiting(self, dataset: str) -> Turnover | None:
        """As the latest run or dry run found it."""
        found = Patients(self._books.home.state, dataset).turnover()
        return None if found is None or found.is_accepted else found

    def accept(self, book: Book, shown: str) -> None:
        """At PRICE_OF_ACCEPTING, if it still reads as it was `shown`. It holds until the next view."""
        if (found := self.waiting(book.dataset)) is None or str(found) != shown:
            raise InputError("Nothing was changed: the export has changed since this was shown. Look again.")
        Patients(self._books.home.state, book.dataset).note_turnover(replace(found, is_accepted=True))
        self._books.note("turnover accepted", dataset=book.dataset, gone=found.gone, arrived=found.arrived)
