"""Going on for good without a site that took part in earlier views."""

from fedanon.core.errors import InputError
from fedanon.core.page.wording import counted
from fedanon.core.spec.model import quoted
from fedanon.party.books.ledger import Entry
from fedanon.party.officer.approvals import Approvals
from fedanon.party.officer.books import Book, Books


class Retiring:
    """A retirement covers the views that the ledger has now. A site that comes back takes part like any other."""

    def __init__(self, books: Books, approvals: Approvals) -> None:
        self._books, self._approvals = books, approvals

    def candidates(self, book: Book) -> list[str]:
        """The other sites without which no further view of this data set can be made."""
        return sorted({site for entry in _counted(book) for site in entry.absent_from([book.site])})

    def awaited(self) -> list[tuple[Book, str]]:
        """Each data set's absent sites. Nothing runs without a readable node file, but requests can be declined."""
        try:
            books = self._books.all()
        except InputError:
            return []
        return [(book, site) for book in books for site in self.absent(book)]

    def absent(self, book: Book) -> list[str]:
        """Those of the candidates that are no longer on the roster."""
        sites = self._books.home.member().roster.sites
        return [site for site in self.candidates(book) if site not in sites]

    def retired(self, book: Book) -> list[str]:
        return sorted({site for entry in _counted(book) for site in entry.retired} - set(self.candidates(book)))

    def price(self, book: Book, site: str) -> list[str]:
        """What retiring the site gives up, in words."""
        views = self._views_with(book, site)
        sentences = [
            f"{site} took part in {counted(len(views), 'view')} of this data. Later views and follow-ups can go on "
            "without it, once the officer of every site that shared one with it has retired it.",
            f"Only {site} knows whom it alone published. If such a patient comes to another site, or into a cohort "
            "there, they are taken for new and published a second time, and the two views can be intersected. "
            "Patients whom the remaining sites had in the cohort of an earlier view are still recognised.",
            f"In a follow-up, patients whom only {site} held count as having left: they keep what was published, and "
            "are missing in added columns. That hints at how many of each group were its patients, and groups get "
            f"larger. Added columns are not protected against what {site} itself knows.",
        ]
        stopped = ", ".join(entry.name for entry in views if entry.state == "started")
        return sentences + [f"{stopped} has stopped, and without {site} it can only be abandoned."] * bool(stopped)

    def retire(self, book: Book, site: str, reason: str) -> None:
        """Where two officers must approve, views lose their approvals, as they do after an override."""
        views = self._views_with(book, site)
        if not reason.strip():
            raise InputError("Retiring a site needs a reason, for the audit log.")
        if self._books.approvers(book.dataset) > 1:
            self._approvals.void(book.dataset, None, "a retirement changes what was approved")
        self._books.note("site retired", dataset=book.dataset, name=site, reason=reason)
        for entry in views:
            book.ledger.amend(entry.proposal.id, retired=(*entry.retired, site))

    def _views_with(self, book: Book, site: str) -> list[Entry]:
        if site not in (candidates := self.candidates(book)):
            known = f"Choose from {', '.join(candidates)}." if candidates else "No site can be."
            raise InputError(f"{quoted(site)} cannot be retired at {book.site}: no view there needs it. {known}")
        return [entry for entry in _counted(book) if site in entry.absent_from([book.site])]


def _counted(book: Book) -> list[Entry]:
    """A view that an earlier version stopped must stay as it is, so that that version can finish it."""
    entries = [entry for entry in book.ledger.entries() if entry.state != "refused"]
    return [entry for entry in entries if not (entry.state == "started" and entry.proposal.older_id)]
