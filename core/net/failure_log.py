"""The failed checks that a member knows of, in the database that holds its audit log.

Each function works within the caller's transaction. A failed check is open until a release has finished which every
site's officer approved after it. Whoever noticed it goes on telling it until that holds for each site of its run.
"""

import json
import sqlite3
from collections.abc import Collection

from fedanon.core.net.failed_check import MOST_ACCOUNTS, FailedCheck
from fedanon.core.storage import audit
from fedanon.protos import relay_pb2

# `untold` lists the sites that have still to hear it from this member. It is empty unless this member noticed it.
TABLE = (
    "CREATE TABLE failed_checks (account BLOB PRIMARY KEY, request BLOB NOT NULL, is_open NOT NULL, "
    "untold TEXT NOT NULL)"
)


def add_noticed(database: sqlite3.Connection, check: FailedCheck, sites: Collection[str]) -> None:
    """One that this member noticed, in a run of these sites."""
    _add(database, check, check.noticed_by, sites)


def add_heard(database: sqlite3.Connection, check: FailedCheck, source: str) -> bool:
    """One that `source` told of. Returns whether it is news."""
    if database.execute("SELECT 1 FROM failed_checks WHERE account = ?", (_stored(check),)).fetchone():
        return False
    _add(database, check, source, ())
    return True


def has_room(database: sqlite3.Connection, request: bytes) -> bool:
    """Whether to keep another account that was only passed on. A flood of forgeries must not fill the disk."""
    [count] = database.execute("SELECT count(*) FROM failed_checks WHERE request = ?", (request,)).fetchone()
    return bool(count < MOST_ACCOUNTS)


def still_open(database: sqlite3.Connection) -> list[FailedCheck]:
    """Oldest first."""
    return [_read(row) for (row,) in database.execute("SELECT account FROM failed_checks WHERE is_open ORDER BY rowid")]


def to_tell(database: sqlite3.Connection, sites: Collection[str]) -> list[FailedCheck]:
    """What this member must tell a run of these sites, newest first."""
    query = "SELECT account, is_open, untold FROM failed_checks WHERE untold != '[]' ORDER BY rowid DESC"
    rows = database.execute(query).fetchall()
    return [_read(account) for account, is_open, untold in rows if is_open or set(json.loads(untold)) & set(sites)]


def settle(database: sqlite3.Connection, sites: Collection[str]) -> None:
    """A run of these sites has finished, which began after every failed check that is known here."""
    for account, untold in database.execute("SELECT account, untold FROM failed_checks").fetchall():
        left = json.dumps(sorted(set(json.loads(untold)) - set(sites)))
        database.execute("UPDATE failed_checks SET is_open = 0, untold = ? WHERE account = ?", (left, account))


def _add(database: sqlite3.Connection, check: FailedCheck, source: str, untold: Collection[str]) -> None:
    row = (_stored(check), check.request, json.dumps(sorted(untold)))
    database.execute("REPLACE INTO failed_checks VALUES (?, ?, 1, ?)", row)
    facts = {"disagreed": check.members, "noticed_by": check.noticed_by, "heard_from": source, "reason": check.text}
    audit.append(database, "check failed", request=check.request.hex(), **facts)


def _stored(check: FailedCheck) -> bytes:
    return check.message.SerializeToString(deterministic=True)


def _read(account: bytes) -> FailedCheck:
    return FailedCheck.read(relay_pb2.FailedCheck.FromString(account))
