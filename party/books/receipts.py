"""A second file that names each entry of the budget and the ledger of views, so that their loss shows."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from fedanon.core.storage.database import Schema, transaction

_FORMAT_1 = (
    "CREATE TABLE seen (book TEXT NOT NULL, dataset TEXT NOT NULL, id TEXT NOT NULL, PRIMARY KEY (book, dataset, id))",
    # It has a row once the books were compared with what the site did before this file existed.
    "CREATE TABLE complete (since TEXT NOT NULL)",
)
_SCHEMA = Schema(migrations=[_FORMAT_1])


class Seen(NamedTuple):
    """One view or charge. `book` is the name of its file."""

    book: str
    dataset: str
    id: str


class Receipts:
    """An entry is written to its book first, so a kill between the two never looks like a loss."""

    def __init__(self, state: Path) -> None:
        self._path = Path(state) / "witness.sqlite"

    def note(self, entry: Seen) -> None:
        with transaction(self._path, _SCHEMA) as database:
            database.execute("INSERT OR IGNORE INTO seen VALUES (?, ?, ?)", entry)

    def read(self) -> tuple[set[Seen], bool]:
        """The entries, and whether they cover the site's whole past."""
        with transaction(self._path, _SCHEMA) as database:
            seen = {Seen(*row) for row in database.execute("SELECT * FROM seen")}
            return seen, database.execute("SELECT 1 FROM complete").fetchone() is not None

    def complete(self, held: Iterable[Seen], lost: Iterable[Seen] = ()) -> None:
        """Take what the books hold as the whole past, and stop missing the `lost` entries."""
        with transaction(self._path, _SCHEMA) as database:
            database.executemany("DELETE FROM seen WHERE book = ? AND dataset = ? AND id = ?", lost)
            database.executemany("INSERT OR IGNORE INTO seen VALUES (?, ?, ?)", held)
            database.execute("INSERT OR IGNORE INTO complete (rowid, since) VALUES (1, datetime('now'))")
