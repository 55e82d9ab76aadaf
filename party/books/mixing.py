"""Whether a request would put exact counts and differentially private ones of the same data side by side."""

from fedanon.core.outputs import enters_ledger, outputs_of
from fedanon.core.page.wording import counted
from fedanon.core.spec.release import Release
from fedanon.party.books.book import Book

_WHY = (
    "ε does not bound what the two reveal when they are read together. The view fixes the counts, so the noisy release "
    "can help to tell who in a group has which value. Two persons' swapped values are hidden only at up to 4ε."
)


def mixing_warnings(book: Book, release: Release) -> list[str]:
    """For the officer, if the data set's ledger or budget holds the other kind of release. It stays at the site."""
    # A view that was stopped counts, as the members may have seen all of it.
    views = [entry for entry in book.ledger.entries() if entry.state != "refused"]
    charges = [charge for charge in book.budget.charges() if charge.epsilon]
    warnings = []
    if any(output.demands.is_private for output in outputs_of(release)) and views:
        earlier = counted(len(views), "view", "views")
        warnings.append(
            f"This release is differentially private, but the data is in {earlier} with exact counts. {_WHY}"
        )
    if enters_ledger(release) and charges:
        spent = float(book.budget.spent()[0])
        warnings.append(
            f"This view has exact counts, and the data is in differentially private releases of ε = {spent:g} in all. "
            f"{_WHY}"
        )
    return warnings
