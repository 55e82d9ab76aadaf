"""A site's database of requests and decisions, which its node and its commands share, and the audit log in it.

Approvals, runs and failed checks each have a class of their own. They share one file, so that a change and its entry
in the audit log are one transaction.
"""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fedanon.core.errors import InputError
from fedanon.core.net import failure_log
from fedanon.core.storage import audit
from fedanon.core.storage.database import Schema, transaction

FILE_NAME = "desk.sqlite"

_FORMAT_1 = (
    audit.TABLE,
    "CREATE TABLE pending (id BLOB PRIMARY KEY, subject TEXT NOT NULL, offer BLOB NOT NULL)",
    # `seen` is the newest hold at the time. An approval can lift only the holds that its officer could know of.
    "CREATE TABLE approvals (subject TEXT PRIMARY KEY, name TEXT NOT NULL, officer TEXT NOT NULL, expires REAL, seen)",
    "CREATE TABLE over (id BLOB PRIMARY KEY, code INTEGER NOT NULL, reason TEXT NOT NULL)",
    # While it has a row, nothing is approved automatically, so that nobody can probe the site by trying again.
    # `unfinished` is the subject of a run, and null for the latest refusal.
    "CREATE TABLE holds (number INTEGER PRIMARY KEY AUTOINCREMENT, unfinished TEXT UNIQUE, why TEXT NOT NULL)",
)
# Runs that may resume. Even one that is done here stays until the coordinator says that it is done everywhere.
_BEGUN = ("CREATE TABLE begun (id BLOB PRIMARY KEY, subject TEXT NOT NULL, approved_by TEXT, is_done NOT NULL)",)
# `officer` approved last, and `other` is a different officer who did before.
_TWO_OFFICERS_AND_MAIL = (
    "ALTER TABLE approvals ADD COLUMN other TEXT",
    "ALTER TABLE approvals ADD COLUMN other_expires REAL",
    "CREATE TABLE mailed (id BLOB PRIMARY KEY)",
)
# `signed` is erased once the proposal is decided. `officers` have accepted the text that has this `seal`.
_PROPOSALS = (
    """CREATE TABLE proposals (
        id BLOB PRIMARY KEY, created INTEGER NOT NULL, dataset TEXT NOT NULL, releases TEXT NOT NULL, signed BLOB,
        answer TEXT, seal TEXT, officers TEXT NOT NULL DEFAULT '[]')""",
)
_SCHEMA = Schema(migrations=[_FORMAT_1, _BEGUN, _TWO_OFFICERS_AND_MAIL, (failure_log.TABLE,), _PROPOSALS])


class StateError(InputError):
    """The site's own state cannot be read or written."""


class Records:
    def __init__(self, state: Path, site: str) -> None:
        self._path, self._site = state / FILE_NAME, site

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with transaction(self._path, _SCHEMA) as database:
                yield database
        except InputError as error:
            raise StateError(str(error)) from None


class AuditLog(Records):
    def note(self, event: str, **facts: Any) -> None:
        with self._transaction() as database:
            audit.append(database, event, **facts)

    def entries(self, head: str | None = None) -> list[dict[str, Any]]:
        """Raises VerificationError if the chain is broken, or lacks a `head` that was noted earlier."""
        with self._transaction() as database:
            entries = list(audit.checked_entries(database))
        audit.require_head(head, [entry["hash"] for entry in entries])
        return entries

    def chain(self, head: str | None = None) -> list[str]:
        """As `entries`, and quicker, since it returns only their hashes."""
        with self._transaction() as database:
            hashes = [digest for _, digest in audit.checked(database)]
        audit.require_head(head, hashes)
        return hashes

    def about(self, text: str, since: int = 0) -> list[dict[str, Any]]:
        """The entries in which some fact starts with this text, oldest first. The chain is not checked."""
        query = "SELECT entry FROM audit WHERE number >= ? AND instr(entry, ?) AND json_valid(entry) ORDER BY number"
        with self._transaction() as database:
            return [json.loads(entry) for (entry,) in database.execute(query, (since, f'": "{text}'))]

    def requests(self) -> list[dict[str, Any]]:
        """The entry that each request got when it came."""
        return [entry for entry in self.about('requested"') if entry.get("event") == "requested"]

    def of_request(self, request: str, since: int = 0) -> list[dict[str, Any]]:
        return [entry for entry in self.about(request, since) if entry.get("request") == request]

    def named(self, entries: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """The same entries, with the name of the release in each that is about a request."""
        keys = ("request", "subject", "release")
        names = {asked[key]: asked["name"] for asked in self.requests() for key in keys}
        found = (next((names[one[key]] for key in keys if one.get(key) in names), None) for one in entries)
        return [{"name": name} | entry if name else entry for entry, name in zip(entries, found, strict=True)]

    def latest(self, count: int, skip: int = 0) -> tuple[list[dict[str, Any]], int]:
        """A stretch of the log, newest first and not checked, and how many entries the log has."""
        with self._transaction() as database:
            return audit.latest(database, count, skip)
