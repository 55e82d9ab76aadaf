"""Letting a further view past the ledger, and what that could expose."""

from typing import TYPE_CHECKING

from fedanon.core.errors import InputError
from fedanon.core.net.request import Job
from fedanon.core.outputs import outputs_of
from fedanon.core.spec.release import Release
from fedanon.party.books.ledger import Ledger, checked_reason
from fedanon.party.books.overrides import tie
from fedanon.party.officer.approvals import Approvals
from fedanon.party.officer.books import Book, Books

if TYPE_CHECKING:
    from fedanon.party.outputs.view.exposure import Price
    from fedanon.party.tables.table import Table


class Overrides:
    def __init__(self, books: Books, approvals: Approvals) -> None:
        self._books, self._approvals = books, approvals

    def price(self, book: Book, release: Release | bytes) -> "Price":
        """What an override of this release, or of the one with this digest, could expose. It reads the site's rows."""
        from fedanon.party.outputs.view.exposure import price_of

        try:
            today = self._today(book, release)
        except InputError:  # an override must stay possible
            today = "they cannot be read. `fedanon check` says why."
        dataset = self._books.dataset(book.dataset)
        waiting = self._waiting(book, release if isinstance(release, bytes) else release.digest)
        ledger = Ledger(self._books.home.state, book.dataset, dataset.source if dataset else "")
        return price_of(ledger, today, waiting[0].seating.sites if waiting else None)

    def can_help(self, job: Job) -> bool:
        """Whether an override at this site would change what becomes of a request, as far as that can be foreseen."""
        foreseen = self._approvals.forecast(job)
        return any(one.override_helps for one in foreseen) and all(
            one.override_helps for one in foreseen if one.refuses
        )

    def _waiting(self, book: Book, release: bytes) -> list[Job]:
        """The requests for the release with this digest."""
        jobs = [request.job for request in self._approvals.pending()] if self._books.home.roster_file.exists() else []
        return [job for job in jobs if (job.release.digest, job.request.dataset) == (release, book.dataset)]

    def _today(self, book: Book, release: Release | bytes) -> "tuple[Release, Table] | str":
        """The release with this site's table for its view, or else why there is none."""
        from fedanon.party.tables.read import read_site

        if (dataset := self._books.dataset(book.dataset)) is None:
            return "a simulation does not keep its sources."
        if isinstance(release, bytes):
            if not (waiting := self._waiting(book, release)):
                return "no waiting request has this hash. Give the release file for that."
            release = waiting[0].release
        if not (entered := [output.table for output in outputs_of(release) if output.demands.in_ledger]):
            return "this release has no view made by cuts, and so needs no override."
        return release, read_site(release, dataset.source, dataset.mapping).tables[entered[0]]

    def grant(self, book: Book, release: bytes, reason: str) -> None:
        """Allow one further view, of the release with this digest. The reason is published with it.

        It ends with the request that waits for that release or, if none does, with the next.
        Where two officers must approve, the release loses its approvals. They were given while the ledger
        would refuse it, so one officer alone could otherwise turn them into a further view.
        """
        checked_reason(reason)
        if self._books.approvers(book.dataset) > 1:
            self._approvals.void(book.dataset, release, "an override changes what was approved")
        tie(self._books.home.state, book.dataset, release, [job.id for job in self._waiting(book, release)])
        Ledger(self._books.home.state, book.dataset).override(release, reason)
        self._books.note("override", dataset=book.dataset, release=release.hex(), reason=reason)

    def take_back(self, book: Book, release: bytes) -> bool:
        """Take back an unused override. Returns whether there was one."""
        if found := Ledger(self._books.home.state, book.dataset).withdraw(release):
            self._books.note("override withdrawn", dataset=book.dataset, release=release.hex())
        return found
