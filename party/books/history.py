"""What a site knows of its runs beyond its own books: with whom it made each, and what the other sites have told it.

For every run a site draws a random *mark*, which the others keep. A mark that comes back and is not known here shows
that this site's folder was put back to an earlier day.
"""

import json
import secrets
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from fedanon.core.storage.database import Schema, transaction
from fedanon.party.books.receipts import Seen

FILE_NAME = "history.sqlite"

_FORMAT_1 = (
    "CREATE TABLE marks (mark TEXT PRIMARY KEY)",
    # `marks` has one for each of the run's sites. `folder` names the signed copy, once there is one.
    """CREATE TABLE runs (
        number INTEGER PRIMARY KEY, dataset TEXT NOT NULL, release TEXT NOT NULL, marks TEXT NOT NULL, folder TEXT)""",
    # A view or a charge, with its signed copy. A charge has the `run` in which it was made, if that is known.
    """CREATE TABLE booked (
        book TEXT NOT NULL, dataset TEXT NOT NULL, id TEXT NOT NULL, run INTEGER, folder TEXT,
        PRIMARY KEY (book, dataset, id))""",
    "CREATE TABLE releases (digest TEXT PRIMARY KEY, canonical BLOB NOT NULL)",
    "CREATE TABLE missed (item BLOB NOT NULL)",
    "CREATE TABLE heard (dataset TEXT NOT NULL, site TEXT NOT NULL, views TEXT NOT NULL, PRIMARY KEY (dataset, site))",
    "CREATE TABLE objected (dataset TEXT NOT NULL, release TEXT NOT NULL, PRIMARY KEY (dataset, release))",
    # The requests to which each override is tied.
    """CREATE TABLE overridden (
        dataset TEXT NOT NULL, release TEXT NOT NULL, requests TEXT NOT NULL, since REAL NOT NULL,
        PRIMARY KEY (dataset, release))""",
)
SCHEMA = Schema(migrations=[_FORMAT_1])


@dataclass(frozen=True)
class JointRun:
    """One attempt at a release, which got past the comparison of the books."""

    dataset: str
    release: str  # its digest, in hexadecimal
    marks: dict[str, str]  # by site
    folder: str | None = None


@dataclass(frozen=True)
class Booked:
    run: JointRun | None
    folder: str | None


class History:
    """Of all the site's data sets."""

    def __init__(self, state: Path) -> None:
        self._path = Path(state) / FILE_NAME

    def new_mark(self, charges: Iterable[Seen]) -> str:
        """A run starts, and its mark is on disk before anyone hears it. `charges` are all that the budget has."""
        mark = secrets.token_hex(16)
        with self._transaction() as db:
            _attribute(db, charges)
            db.execute("INSERT INTO marks VALUES (?)", (mark,))
        return mark

    def marks(self) -> set[str]:
        with self._transaction() as db:
            return {mark for (mark,) in db.execute("SELECT mark FROM marks")}

    def forget_marks(self) -> None:
        """The books have lost entries, or may have, so whatever they lack is to be learned from the other sites."""
        if not self._path.exists():
            return
        with self._transaction() as db:
            db.execute("DELETE FROM marks WHERE 1")

    def begin(self, run: JointRun, canonical: bytes | None, heard: Mapping[str, Mapping[str, int | None]]) -> None:
        """`canonical` is the release, if it has a view. `heard` has each other site's views, with their sizes."""
        with self._transaction() as db:
            db.execute("DELETE FROM missed WHERE 1")
            _add_run(db, run, canonical)
            told = [(run.dataset, site, json.dumps(views)) for site, views in heard.items()]
            db.executemany("REPLACE INTO heard VALUES (?, ?, ?)", told)

    def finish(self, folder: str, charges: Iterable[Seen], view: Seen | None) -> None:
        """The latest run has its signed copy. That also stands for what its earlier attempts were charged."""
        with self._transaction() as db:
            _attribute(db, charges)
            latest = "SELECT number, dataset, release FROM runs ORDER BY number DESC LIMIT 1"
            number, *release = db.execute(latest).fetchone()
            db.execute("UPDATE runs SET folder = ? WHERE number = ?", (folder, number))
            attempts = "SELECT number FROM runs WHERE dataset = ? AND release = ?"
            db.execute(f"UPDATE booked SET folder = ? WHERE folder IS NULL AND run IN ({attempts})", (folder, *release))
            if view:
                db.execute("REPLACE INTO booked VALUES (?, ?, ?, NULL, ?)", (*view, folder))

    def adopt(self, item: Seen, run: JointRun, canonical: bytes | None, charges: Iterable[Seen]) -> None:
        """Note a view or a charge that this site had lost, so that it can tell others of it in turn."""
        with self._transaction() as db:
            _attribute(db, charges)
            db.execute("REPLACE INTO booked VALUES (?, ?, ?, ?, ?)", (*item, _add_run(db, run, canonical), run.folder))

    def runs(self) -> list[JointRun]:
        """Oldest first."""
        with self._transaction() as db:
            return list(_runs(db).values())

    def booked(self) -> dict[Seen, Booked]:
        with self._transaction() as db:
            runs, rows = _runs(db), db.execute("SELECT * FROM booked")
            return {Seen(*item): Booked(runs.get(run), folder) for *item, run, folder in rows}

    def release(self, digest: str) -> bytes | None:
        """The canonical form of a release with a view, if a run of it began here."""
        with self._transaction() as db:
            found = db.execute("SELECT canonical FROM releases WHERE digest = ?", (digest,)).fetchone()
        return bytes(found[0]) if found else None

    def views_heard_of(self, dataset: str) -> dict[str, int | None]:
        """The other sites' views as they last told them, by id: how many persons each has, if that is known."""
        with self._transaction() as db:
            told = [
                json.loads(views) for (views,) in db.execute("SELECT views FROM heard WHERE dataset = ?", (dataset,))
            ]
        views: dict[str, int | None] = {view: None for own in told for view in own}
        for view, size in (pair for own in told for pair in own.items() if pair[1] is not None):
            views[view] = max(views[view] or 0, size)
        return views

    def missed(self) -> Sequence[bytes]:
        """What the other sites handed over when this one was last found to be behind."""
        with self._transaction() as db:
            return [bytes(item) for (item,) in db.execute("SELECT item FROM missed ORDER BY rowid")]

    def is_behind(self) -> bool:
        if not self._path.exists():
            return False
        with self._transaction() as db:
            return db.execute("SELECT 1 FROM missed").fetchone() is not None

    def keep_missed(self, items: Iterable[bytes]) -> None:
        """In place of what was kept before."""
        with self._transaction() as db:
            db.execute("DELETE FROM missed WHERE 1")
            db.executemany("INSERT INTO missed VALUES (?)", [(item,) for item in items])

    def note_objection(self, dataset: str, release: str) -> None:
        """The ledger has refused this release, for a reason that an override would lift."""
        with self._transaction() as db:
            db.execute("REPLACE INTO objected VALUES (?, ?)", (dataset, release))

    def has_objected(self, dataset: str, release: str) -> bool:
        with self._transaction() as db:
            query = "SELECT 1 FROM objected WHERE dataset = ? AND release = ?"
            return db.execute(query, (dataset, release)).fetchone() is not None

    def _transaction(self) -> AbstractContextManager[sqlite3.Connection]:
        return transaction(self._path, SCHEMA)


def _attribute(db: sqlite3.Connection, charges: Iterable[Seen]) -> None:
    """A site takes part in one run at a time, so a charge that is new here was made in the latest."""
    db.executemany("INSERT OR IGNORE INTO booked VALUES (?, ?, ?, (SELECT max(number) FROM runs), NULL)", charges)


def _add_run(db: sqlite3.Connection, run: JointRun, canonical: bytes | None) -> int | None:
    if canonical:
        db.execute("INSERT OR IGNORE INTO releases VALUES (?, ?)", (run.release, canonical))
    db.execute("DELETE FROM objected WHERE dataset = ? AND release = ?", (run.dataset, run.release))
    row = (run.dataset, run.release, json.dumps(run.marks), run.folder)
    return db.execute("INSERT INTO runs VALUES (NULL, ?, ?, ?, ?)", row).lastrowid


def _runs(db: sqlite3.Connection) -> dict[int, JointRun]:
    rows = db.execute("SELECT * FROM runs ORDER BY number")
    return {row[0]: JointRun(row[1], row[2], json.loads(row[3]), row[4]) for row in rows}
