"""What a change of roster would do at this site in particular."""

from collections.abc import Iterator

from fedanon.core.members.changes import Change
from fedanon.party.officer.books import Books


def affected(books: Books, change: Change) -> Iterator[str]:
    """In words, by data set: its stopped views, its unfinished charges, and the sites that it must retire."""
    for book in books.all():
        here = f"At {book.site}, in {book.dataset},"
        for view in books.views(book):
            if view.entry.state == "started":
                ends = set(view.entry.proposal.sites) & set(change.leaving)
                fate = "could then only be abandoned" if ends else "can still be finished"
                yield f"{here} the view {view.code} of {view.entry.name} has stopped. It {fate}."
        for charge in book.budget.unfinished() if change.voids_stored_noise else ():
            left = float(book.budget.limit[0] - book.budget.spent()[0])
            yield f"{here} {charge.release} would cost ε = {charge.epsilon:g} again. The budget has {left:g} left."
        counted = [entry for entry in book.ledger.entries() if entry.state != "refused"]
        for site in change.leaving:
            if any(site in entry.absent_from([book.site]) for entry in counted):
                yield f"{here} the officer must retire {site}: `fedanon ledger DIR --retire {site} --reason TEXT`."
