"""A site's lasting count of fits for one data set, and what a stopped one needs in order to go on."""

import io
import json
import secrets
import sqlite3
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

import numpy as np

from fedanon.core.arrays import Ints
from fedanon.core.errors import RefusedError
from fedanon.core.page.wording import counted
from fedanon.core.storage.database import Schema, transaction
from fedanon.crypto.prg import KEY_BYTES
from fedanon.party.books.receipts import Receipts, Seen

FILE_NAME = "fits.sqlite"

_FORMAT_1 = (
    """CREATE TABLE fits (
        id TEXT PRIMARY KEY, dataset TEXT NOT NULL, subject TEXT NOT NULL, request TEXT NOT NULL, release TEXT NOT NULL,
        cohort TEXT NOT NULL, models TEXT NOT NULL, withdrawn TEXT NOT NULL, time TEXT NOT NULL, state TEXT NOT NULL,
        seed BLOB)""",
    "CREATE TABLE rows (fit TEXT NOT NULL, name TEXT NOT NULL, codes BLOB NOT NULL, PRIMARY KEY (fit, name))",
    "CREATE TABLE sent (round BLOB PRIMARY KEY, ciphertext BLOB NOT NULL)",
)
_SCHEMA = Schema(migrations=[_FORMAT_1])
State = Literal["begun", "done", "given up"]


@dataclass(frozen=True)
class Asked:
    """One model or first table. Columns go by the names that are read, whatever the release called them."""

    words: str
    explains: list[str]  # its outcome's columns, or all of a table's
    reads: list[str]
    definitions: dict[str, str] = field(default_factory=dict)  # a digest of each of its release's, by name


@dataclass(frozen=True)
class Entry:
    """The models of one run, each of which counts as a fit."""

    id: str
    subject: str
    request: str
    release: str
    cohort: str
    models: list[Asked]
    withdrawn: str  # a digest of the site's list of withdrawn persons, as it was
    time: str = ""
    state: State = "begun"


class Fits:
    def __init__(self, state: Path, dataset: str) -> None:
        self._path, self.dataset = Path(state) / FILE_NAME, dataset

    def entries(self) -> list[Entry]:
        """Oldest first."""
        if not self._path.exists():
            return []
        with self._open() as database:
            return self._entries(database)

    def check(self, entry: Entry, most: int) -> None:
        """Raise RefusedError unless `begin` would go on with the entry, or count it."""
        _require_room(self.entries(), entry, most)

    def begin(self, entry: Entry, most: int, rows: Mapping[str, Ints]) -> tuple[bytes, dict[str, Ints]]:
        """Count the fits, and store the rows and a secret for their noise. Returns the first that were stored."""
        with self._open() as database:
            if not _require_room(self._entries(database), entry, most):
                now = datetime.now(UTC).isoformat(timespec="seconds")
                self._insert(database, replace(entry, time=now, state="begun"), secrets.token_bytes(KEY_BYTES))
                for name, codes in rows.items():
                    np.save(data := io.BytesIO(), codes)
                    database.execute("INSERT INTO rows VALUES (?, ?, ?)", (entry.id, name, data.getvalue()))
            [seed] = database.execute("SELECT seed FROM fits WHERE id = ?", (entry.id,)).fetchone()
            stored = database.execute("SELECT name, codes FROM rows WHERE fit = ?", (entry.id,))
            found = {name: np.load(io.BytesIO(codes)) for name, codes in stored}
        Receipts(self._path.parent).note(Seen(FILE_NAME, self.dataset, entry.id))
        return seed or b"", found

    def adopt(self, entry: Entry) -> None:
        """Count fits that the site made and then lost, whether or not there is room."""
        with self._open() as database:
            self._insert(database, replace(entry, state="done" if entry.state == "done" else "given up"), None)
        Receipts(self._path.parent).note(Seen(FILE_NAME, self.dataset, entry.id))

    def sent(self, round_id: bytes) -> bytes | None:
        with self._open() as database:
            row = database.execute("SELECT ciphertext FROM sent WHERE round = ?", (round_id,)).fetchone()
        return None if row is None else bytes(row[0])

    def keep(self, round_id: bytes, ciphertext: bytes) -> bytes:
        """Returns the first that was kept for the round, which is the one to send."""
        with self._open() as database:
            database.execute("INSERT OR IGNORE INTO sent VALUES (?, ?)", (round_id, ciphertext))
            return bytes(database.execute("SELECT ciphertext FROM sent WHERE round = ?", (round_id,)).fetchone()[0])

    def end(self, ids: Iterable[str], state: State) -> None:
        """Erase these entries' rows and noise. They still count."""
        for one in ids:
            with self._open() as database:
                database.execute("UPDATE fits SET state = ?, seed = NULL WHERE id = ?", (state, one))
                database.execute("DELETE FROM rows WHERE fit = ?", (one,))

    def _insert(self, database: sqlite3.Connection, entry: Entry, seed: bytes | None) -> None:
        models = json.dumps([vars(model) for model in entry.models])
        about = (entry.subject, entry.request, entry.release, entry.cohort, models, entry.withdrawn, entry.time)
        row = (entry.id, self.dataset, *about, entry.state, seed)
        database.execute("INSERT OR IGNORE INTO fits VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)

    def _open(self) -> AbstractContextManager[sqlite3.Connection]:
        return transaction(self._path, _SCHEMA)

    def _entries(self, database: sqlite3.Connection) -> list[Entry]:
        rows = database.execute(
            "SELECT id, subject, request, release, cohort, models, withdrawn, time, state FROM fits WHERE dataset = ? "
            "ORDER BY rowid",
            (self.dataset,),
        )
        entries = [Entry(*row) for row in rows]
        return [replace(one, models=[Asked(**own) for own in json.loads(str(one.models))]) for one in entries]


def used(entries: Iterable[Entry]) -> int:
    return sum(len(entry.models) for entry in entries)


def _require_room(entries: list[Entry], entry: Entry, most: int) -> bool:
    """Whether the entry is there already. One request was approved once, so it never gets a second draw of noise."""
    if any(own.id == entry.id and own.state != "given up" for own in entries):
        return True
    if any(entry.id == own.id or entry.request == own.request for own in entries):
        raise RefusedError(
            "this request's fit was begun, and cannot go on as it was: a site's keys, policy or list of withdrawn "
            "persons has changed. Launch the release again, which counts as a new fit."
        )
    if len(entry.models) > (left := max(most - used(entries), 0)):
        raise RefusedError(
            f"the release has {counted(len(entry.models), 'fit')}, and {left} of the {most} that the policy allows "
            "are left. Ask for fewer models, or ask the site's officer to raise most_fits."
        )
    return False


def release_names(state: Path) -> dict[Seen, str]:
    """Every entry of every data set, with its release's name."""
    if not (state / FILE_NAME).exists():
        return {}
    with transaction(state / FILE_NAME, _SCHEMA) as database:
        rows = database.execute("SELECT dataset, id, release FROM fits")
        return {Seen(FILE_NAME, dataset, fit): name for dataset, fit, name in rows}
