"""A member's audit log. Each entry's hash covers the one before, so none can change without changing the last."""

import datetime
import hashlib
import json
import re
import sqlite3
from collections.abc import Iterator
from typing import Any

from fedanon.core.errors import InputError, VerificationError

TABLE = "CREATE TABLE audit (number INTEGER PRIMARY KEY, entry TEXT NOT NULL, hash TEXT NOT NULL)"
START = "0" * 64


def append(database: sqlite3.Connection, event: str, **facts: Any) -> None:
    """Add an entry within the caller's transaction, so that a decision and its record are one."""
    last = database.execute("SELECT number, hash FROM audit ORDER BY number DESC LIMIT 1").fetchone()
    number, before = last or (0, START)
    time = datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    entry = json.dumps({"number": number + 1, "time": time, "event": event, **facts})
    database.execute("INSERT INTO audit VALUES (?, ?, ?)", (number + 1, entry, _link(before, entry)))


def checked_entries(database: sqlite3.Connection) -> Iterator[dict[str, Any]]:
    """Each entry with its hash. Raises as `checked` does."""
    return ({**json.loads(entry), "hash": digest} for entry, digest in checked(database))


def latest(database: sqlite3.Connection, count: int, skip: int) -> tuple[list[dict[str, Any]], int]:
    """`count` entries, newest first, after the newest `skip`; and the last entry's number. The chain is not checked."""
    [last] = database.execute("SELECT coalesce(max(number), 0) FROM audit").fetchone()
    query = "SELECT number, entry FROM audit WHERE number <= ? ORDER BY number DESC LIMIT ?"
    return [_readable(number, entry) for number, entry in database.execute(query, (last - skip, count))], last


def _readable(number: int, entry: str) -> dict[str, Any]:
    try:
        return {"time": "", "event": "", **json.loads(entry), "number": number}
    except (ValueError, TypeError):
        return {"number": number, "time": "", "event": "unreadable"}


def checked(database: sqlite3.Connection) -> Iterator[tuple[str, str]]:
    """Each entry's text and hash. Raises at the first one that does not follow from those before it."""
    before = START
    for number, (entry, digest) in enumerate(database.execute("SELECT entry, hash FROM audit ORDER BY number"), 1):
        if (before := _link(before, entry)) != digest:
            raise VerificationError(
                f"The audit log was altered at entry {number}. Keep the folder as it is, and compare it with a backup."
            )
        yield entry, digest


def require_head(head: str | None, hashes: list[str]) -> None:
    """Raise unless a head that was noted earlier is still among the log's hashes."""
    if head is None or (head := head.lower()) in hashes:
        return
    if not re.fullmatch("[0-9a-f]{64}", head):
        raise InputError("This is not a whole head, which has 64 of the characters 0 to 9 and a to f. Copy it again.")
    # Nobody can make another log with a hash that has 48 of this head's 64 digits.
    for number, own in enumerate(hashes, 1):
        if sum(map(str.__eq__, own, head)) >= 48:
            raise InputError(f"This is nearly the hash of entry {number}, so it was mistyped. Copy it again.")
    raise VerificationError(
        "No entry has this hash, or one like it. Unless it is another log's head, the log was cut short or rewritten. "
        "Compare with a backup."
    )


def _link(before: str, entry: str) -> str:
    return hashlib.sha256(f"{before}\n{entry}".encode()).hexdigest()
