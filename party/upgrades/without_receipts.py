"""Books without receipts: version 0.1 kept none, and they can be lost together with a book.

What the books must hold then follows from the releases that the audit log says were finished.
"""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from fedanon.core.errors import FedanonError
from fedanon.core.outputs import outputs_of
from fedanon.core.outputs.base import Demands
from fedanon.core.release.manifest import NAME, read_manifest

Takes = Callable[[Demands], bool]  # whether a book has an entry for such an output


def lacking_books(
    finished: Iterable[tuple[str, str, str]],
    copies: Path,
    entered: set[tuple[str, str, str]],
    books: Mapping[str, Takes],
) -> set[str]:
    """`finished` has releases by data set, name and folder in `copies`, and `entered` by book, data set and name."""
    lacking: set[str] = set()
    for dataset, name, folder in finished:
        entered_in = {book for book in books if (book, dataset, name) in entered}
        try:
            outputs = outputs_of(read_manifest((copies / folder / NAME).read_bytes()).release)
            needed = {book for book, takes in books.items() if any(takes(output.demands) for output in outputs)}
        except (OSError, FedanonError):  # the copy was moved or edited, but the release was in one book at least
            needed = entered_in or set(books)
        lacking |= needed - entered_in
    return lacking
