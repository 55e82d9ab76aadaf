"""A site's durable record of the views that it took part in, of their rows, and of its officer's overrides."""

import hashlib
import hmac
import json
import secrets
import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from fedanon.core.errors import InputError, RefusedError
from fedanon.core.outputs.view.admission import MAX_REASON as MAX_REASON
from fedanon.core.outputs.view.admission import Proposal
from fedanon.core.storage.database import Schema, transaction
from fedanon.party.books.receipts import Receipts, Seen

FILE_NAME = "views.sqlite"
VIEW_DIGITS = 12  # of a view's id, by which an officer names it

# A view's persons have their own table, so that a change of state does not rewrite them.
_FORMAT_1 = (
    "CREATE TABLE secret (key BLOB NOT NULL)",
    """CREATE TABLE views (
        id TEXT NOT NULL, proposal TEXT NOT NULL, earlier TEXT NOT NULL, dataset TEXT NOT NULL, source TEXT NOT NULL,
        name TEXT NOT NULL, linked_by TEXT NOT NULL, override TEXT NOT NULL, state TEXT NOT NULL, time TEXT NOT NULL,
        PRIMARY KEY (dataset, id))""",
    """CREATE TABLE persons (
        dataset TEXT NOT NULL, id TEXT NOT NULL, fingerprints BLOB NOT NULL, PRIMARY KEY (dataset, id))""",
    """CREATE TABLE overrides (
        dataset TEXT NOT NULL, release TEXT NOT NULL, reason TEXT NOT NULL, PRIMARY KEY (dataset, release))""",
)
# A view's rows are arrays by name, as `ViewRows` packs them. Format 2 also adds the state "abandoned".
_FORMAT_2 = (
    """CREATE TABLE arrays (
        dataset TEXT NOT NULL, id TEXT NOT NULL, name TEXT NOT NULL, data BLOB NOT NULL,
        PRIMARY KEY (dataset, id, name))""",
    # At most one row: the latest request for a view, until its end is told, and the view once it has finished here.
    "CREATE TABLE delivery (request BLOB NOT NULL, dataset TEXT, id TEXT)",
)
_SCHEMA = Schema(migrations=[_FORMAT_1, _FORMAT_2])
# An entry's proposal has a form of its own. The schema is not raised for it, since the version that stopped a view
# in the first form must still be able to finish it.
_PROPOSAL_FORM, _PROPOSED = 2, ("release", "sites", "rows")
# These fields of an entry are kept beside its proposal.
_BESIDE = (
    "only_new",
    "follows",
    "added",
    "randomized",
    "holds_back",
    "incomplete",
    "seals",
    "size",
    "files",
    "was_missed",
    "is_lost",
    "retired",
)


@dataclass(frozen=True)
class Entry:
    """One view. It is "started" until the site has the signed release, and again if that was not delivered.

    An officer can make a started one "abandoned". Each counts as published, unless it was "refused" at the root.
    """

    proposal: Proposal
    earlier: tuple[str, ...]  # the ids of this data set's views that counted when this one started
    dataset: str
    source: str  # a digest of where the rows were read from, if that is known
    name: str
    linked_by: str  # the id column, if persons were linked across sites
    override: str = ""
    state: Literal["started", "finished", "refused", "abandoned"] = "started"
    time: str = ""
    only_new: bool = False  # it left out the persons of the `earlier` views
    follows: str | None = None  # the id of the view that it follows, or empty. An earlier version did not note it
    added: tuple[str, ...] = ()  # of a follow-up: the sources of its added columns
    holds_back: bool = False  # of a follow-up: it takes no new persons
    incomplete: tuple[int, ...] = ()  # of a follow-up: the earlier trees of which some site's rows were not there
    seals: dict[str, str] = field(default_factory=dict)  # by site, a keyed digest by which it can know its rows again
    size: int | None = None  # the persons whom it published first, from all sites
    files: str = ""  # a digest of its files, by which a follow-up names it
    was_missed: bool = False  # the site has caught up on it,
    is_lost: bool = False  # and without its rows
    retired: tuple[str, ...] = ()  # those of its sites that later views may go on without
    randomized: tuple[str, ...] = ()  # the sources of its randomised columns

    def absent_from(self, sites: Sequence[str]) -> list[str]:
        """Those of its sites that are neither among these nor retired."""
        return [site for site in self.proposal.sites if site not in (*sites, *self.retired)]


class Ledger:
    """The views of one data set, in a file that has all the site's. Every change is one transaction."""

    def __init__(self, state: Path, dataset: str, source: str | Path = "") -> None:
        self.path, self.dataset, self.place = Path(state) / FILE_NAME, dataset, str(source)

    def key(self) -> bytes:
        """The site's secret for digests of its rows."""
        with self._transaction() as db:
            db.execute("INSERT OR IGNORE INTO secret (rowid, key) VALUES (1, ?)", (secrets.token_bytes(32),))
            return bytes(db.execute("SELECT key FROM secret").fetchone()[0])

    def source(self) -> str:
        """A digest, since a database's address may hold a password."""
        place = self.place.encode(errors="surrogatepass")
        return hmac.digest(self.key(), b"source " + place, hashlib.sha256).hex() if place else ""

    def entries(self) -> list[Entry]:
        """This data set's, oldest first."""
        return [entry for entry in self.all_entries() if entry.dataset == self.dataset]

    def all_entries(self) -> list[Entry]:
        with self._transaction() as db:
            return _entries(db)

    def persons(self, entry: Entry) -> bytes:
        """The fingerprints of the persons whom the site held in that view."""
        with self._transaction() as db:
            query = "SELECT fingerprints FROM persons WHERE dataset = ? AND id = ?"
            found = db.execute(query, (entry.dataset, entry.proposal.id)).fetchone()
        if found is None:
            raise _changed()
        return bytes(found[0])

    def store_rows(self, view: str, arrays: Mapping[str, bytes]) -> None:
        """Keep arrays of a view, which need not be entered yet. One that is already kept stays as it is."""
        with self._transaction() as db:
            rows = [(self.dataset, view, name, data) for name, data in arrays.items()]
            db.executemany("INSERT OR IGNORE INTO arrays VALUES (?, ?, ?, ?)", rows)

    def rows(self, view: str) -> dict[str, bytes]:
        """A view's arrays by name. There are none if they were dropped, or an earlier fedanon made the view."""
        with self._transaction() as db:
            query = "SELECT name, data FROM arrays WHERE dataset = ? AND id = ? ORDER BY rowid"
            return dict(db.execute(query, (self.dataset, view)))

    def with_rows(self) -> set[str]:
        """The ids of the views whose rows are stored."""
        with self._transaction() as db:
            return {view for (view,) in db.execute("SELECT id FROM arrays WHERE dataset = ?", (self.dataset,))}

    def has_rows(self, entry: Entry) -> bool:
        """Whether the rows of a view, of any data set, are stored."""
        with self._transaction() as db:
            query = "SELECT 1 FROM arrays WHERE dataset = ? AND id = ?"
            return db.execute(query, (entry.dataset, entry.proposal.id)).fetchone() is not None

    def drop_rows(self, view: str) -> None:
        """Erase a view's rows. Its entry and its persons' fingerprints stay."""
        with self._transaction() as db:
            self._drop_rows(db, view)

    def abandon(self, view: str) -> bool:
        """Give a stopped view up for good, and erase its rows. Returns whether it was a stopped one."""
        with self._transaction() as db:
            query = "UPDATE views SET state = 'abandoned' WHERE dataset = ? AND id = ? AND state = 'started'"
            if was_stopped := db.execute(query, (self.dataset, view)).rowcount > 0:
                self._drop_rows(db, view)
        return was_stopped

    def overrides(self) -> dict[str, str]:
        """The reasons of the overrides not yet used, by the release's digest in hexadecimal."""
        with self._transaction() as db:
            return dict(db.execute("SELECT release, reason FROM overrides WHERE dataset = ?", (self.dataset,)))

    def override(self, release: bytes, reason: str) -> None:
        """Let the next view of the release with this digest through. The reason is published with it."""
        reason = checked_reason(reason)
        with self._transaction() as db:
            db.execute("REPLACE INTO overrides VALUES (?, ?, ?)", (self.dataset, release.hex(), reason))

    def withdraw(self, release: bytes) -> bool:
        """Take back an override that has not been used. Returns whether there was one."""
        with self._transaction() as db:
            return self._drop_override(db, release.hex())

    def record(self, entry: Entry, persons: bytes, seen: Sequence[Entry]) -> None:
        """Add a view, provided that the file still holds what it was judged against.

        The release's override is used up even if it was not needed, or it would let some later view through.
        """
        with self._transaction() as db:
            had_override = self._drop_override(db, entry.proposal.release)
            if _entries(db) != list(seen) or (entry.override and not had_override):
                raise _changed()
            view = entry.proposal.id
            _insert(db, replace(entry, time=datetime.now(UTC).isoformat(timespec="seconds")), persons)
            # A run that stopped between storing its rows and entering its view has left them behind.
            counted = "SELECT id FROM views WHERE dataset = ?1 AND state != 'refused'"
            db.execute(f"DELETE FROM arrays WHERE dataset = ?1 AND id NOT IN ({counted})", (entry.dataset,))
        Receipts(self.path.parent).note(Seen(FILE_NAME, entry.dataset, view))

    def adopt(self, entry: Entry, persons: bytes) -> None:
        """Add a view that the site took part in and then lost. An override of that time may have been used since."""
        with self._transaction() as db:
            db.execute("DELETE FROM overrides WHERE dataset = ?", (self.dataset,))
            _insert(db, entry, persons)
        Receipts(self.path.parent).note(Seen(FILE_NAME, entry.dataset, entry.proposal.id))

    def amend(self, view: str, **changes: Any) -> None:
        """Change a view's state, or what is kept beside its proposal."""
        with self._transaction() as db:
            for entry in _entries(db):
                if (entry.dataset, entry.proposal.id) == (self.dataset, view):
                    query = "UPDATE views SET proposal = ?, state = ? WHERE dataset = ? AND id = ?"
                    amended = replace(entry, **changes)
                    db.execute(query, (_proposal_text(amended), amended.state, self.dataset, view))

    def forget_persons(self, view: str) -> None:
        """A follow-up's new persons were too few to be published, so they stay new."""
        with self._transaction() as db:
            if self._is_built_on(db, view):
                return
            db.execute("UPDATE persons SET fingerprints = x'' WHERE dataset = ? AND id = ?", (self.dataset, view))

    def settle(self, view: str, state: Literal["finished", "refused"]) -> None:
        with self._transaction() as db:
            if state == "refused" and self._is_built_on(db, view):
                return
            query = "UPDATE views SET state = ? WHERE dataset = ? AND id = ? AND state = 'started'"
            if not db.execute(query, (state, self.dataset, view)).rowcount:
                return
            if state == "refused":
                db.execute("DELETE FROM persons WHERE dataset = ? AND id = ?", (self.dataset, view))
            else:
                db.execute("UPDATE delivery SET dataset = ?, id = ?", (self.dataset, view))

    def _is_built_on(self, db: sqlite3.Connection, view: str) -> bool:
        """A later view may have left this one's persons out. Were they new again, its repeat would differ."""
        counted = (entry for entry in _entries(db) if entry.dataset == self.dataset and entry.state != "refused")
        return any(view in entry.earlier for entry in counted)

    def _drop_rows(self, db: sqlite3.Connection, view: str) -> None:
        db.execute("DELETE FROM arrays WHERE dataset = ? AND id = ?", (self.dataset, view))

    def _drop_override(self, db: sqlite3.Connection, release: str) -> bool:
        query = "DELETE FROM overrides WHERE dataset = ? AND release = ?"
        return db.execute(query, (self.dataset, release)).rowcount > 0

    def _transaction(self) -> AbstractContextManager[sqlite3.Connection]:
        return transaction(self.path, _SCHEMA)


def start_ledger(state: Path) -> None:
    """So that even a backup from before the first view has the key by which the site knows a view's rows again."""
    if not (state / FILE_NAME).exists():
        Ledger(state, "").key()


def drop_overrides(state: Path) -> None:
    """Of every data set. After a restore, one may have been used or taken back since."""
    if (state / FILE_NAME).exists():
        with transaction(state / FILE_NAME, _SCHEMA) as db:
            db.execute("DELETE FROM overrides WHERE 1")


def checked_reason(reason: str) -> str:
    """An override's reason as it is published."""
    reason = " ".join(reason.split())
    if not reason or len(reason) > MAX_REASON or not reason.isprintable():
        raise InputError(f"An override needs a reason of 1 to {MAX_REASON} printable characters. It is published.")
    return reason


def release_names(state: Path) -> dict[Seen, str]:
    """Every view of every data set, with its release's name."""
    entries = Ledger(state, "").all_entries() if (state / FILE_NAME).exists() else []
    return {Seen(FILE_NAME, entry.dataset, entry.proposal.id): entry.name for entry in entries}


def expect_delivery(state: Path, request: bytes) -> None:
    """A run for a view starts. The coordinator tells of a delivery first, so one that is still awaited has failed."""
    with transaction(state / FILE_NAME, _SCHEMA) as db:
        _reopen_undelivered(db)
        db.execute("DELETE FROM delivery WHERE 1")
        db.execute("INSERT INTO delivery (request) VALUES (?)", (request,))


def end_delivery(state: Path, request: bytes, is_delivered: bool) -> None:
    """The coordinator has told how a request ended."""
    if not (state / FILE_NAME).exists():
        return
    with transaction(state / FILE_NAME, _SCHEMA) as db:
        if db.execute("SELECT 1 FROM delivery WHERE request = ?", (request,)).fetchone():
            if not is_delivered:
                _reopen_undelivered(db)
            db.execute("DELETE FROM delivery WHERE 1")


def _reopen_undelivered(db: sqlite3.Connection) -> None:
    """The next run then makes that view again. Going on to later persons would leave its own out for good."""
    awaited = "(dataset, id) IN (SELECT dataset, id FROM delivery)"
    db.execute(f"UPDATE views SET state = 'started' WHERE state = 'finished' AND {awaited}")


def _entries(db: sqlite3.Connection) -> list[Entry]:
    entries = []
    for view, proposal, earlier, *details in db.execute("SELECT * FROM views ORDER BY rowid"):
        fields = json.loads(proposal)
        own = Proposal(fields["release"], tuple(fields["sites"]), fields["rows"], "" if "form" in fields else view)
        beside = {key: fields[key] for key in _BESIDE if key in fields}
        beside |= {key: tuple(value) for key, value in beside.items() if isinstance(value, list)}
        entries.append(Entry(own, tuple(json.loads(earlier)), *details, **beside))
    return entries


def _insert(db: sqlite3.Connection, entry: Entry, persons: bytes) -> None:
    view, texts = entry.proposal.id, (_proposal_text(entry), json.dumps(entry.earlier))
    details = (entry.dataset, entry.source, entry.name, entry.linked_by, entry.override, entry.state, entry.time)
    db.execute("REPLACE INTO views VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", (view, *texts, *details))
    db.execute("REPLACE INTO persons VALUES (?, ?, ?)", (entry.dataset, view, persons))


def _proposal_text(entry: Entry) -> str:
    fields = {key: getattr(entry.proposal, key) for key in _PROPOSED} | {key: getattr(entry, key) for key in _BESIDE}
    return json.dumps(fields if entry.proposal.older_id else {"form": _PROPOSAL_FORM} | fields)


def _changed() -> RefusedError:
    return RefusedError("The ledger of views changed while this run was being admitted. Run it again.")
