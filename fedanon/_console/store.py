"""The console's own database, in the member's state folder. Nothing in it is about a site's rows."""

import secrets
import sqlite3
from contextlib import AbstractContextManager

from fedanon.core.members.home import Home
from fedanon.core.storage.database import Schema, transaction

_FORMAT_1 = (
    "CREATE TABLE secret (key BLOB NOT NULL)",
    "CREATE TABLE accounts (name TEXT PRIMARY KEY COLLATE NOCASE, roles TEXT NOT NULL, password TEXT NOT NULL)",
    # `token` is a hash, so a copy of this file signs nobody in.
    "CREATE TABLE sign_ins (token TEXT PRIMARY KEY, name TEXT NOT NULL COLLATE NOCASE, began REAL, seen REAL)",
    # `name` is a hash too, since people type their password into the wrong box.
    "CREATE TABLE guesses (name TEXT PRIMARY KEY, count INTEGER NOT NULL, last REAL NOT NULL)",
    "CREATE TABLE drafts (account TEXT PRIMARY KEY COLLATE NOCASE, fields TEXT NOT NULL)",
    """CREATE TABLE proposals (
        account TEXT PRIMARY KEY COLLATE NOCASE, release BLOB NOT NULL, text TEXT NOT NULL, sites TEXT NOT NULL,
        dataset TEXT NOT NULL, persons INTEGER NOT NULL)""",
    """CREATE TABLE launches (
        id TEXT PRIMARY KEY, name TEXT NOT NULL, account TEXT NOT NULL, time TEXT NOT NULL, sites TEXT NOT NULL,
        exit_code INTEGER, ending TEXT, folder TEXT, text TEXT NOT NULL)""",
)
_FORMAT_2 = (
    # Those who sign in through the identity provider. `roles` are those of their latest sign-in.
    "CREATE TABLE identities (subject TEXT PRIMARY KEY, name TEXT NOT NULL UNIQUE COLLATE NOCASE, roles TEXT NOT NULL)",
    "ALTER TABLE sign_ins ADD COLUMN by_provider NOT NULL DEFAULT 0",
    "CREATE TABLE unsent (account TEXT PRIMARY KEY COLLATE NOCASE, browser TEXT, target TEXT, fields TEXT)",
    # An account has many drafts, and a proposal and a launch each keep the one that they came from.
    "ALTER TABLE drafts RENAME TO only_drafts",
    "CREATE TABLE drafts (account TEXT COLLATE NOCASE, id TEXT, fields TEXT, files TEXT, UNIQUE (account, id))",
    "INSERT INTO drafts SELECT account, 'first', fields, NULL FROM only_drafts",
    "DROP TABLE only_drafts",
    *(f"ALTER TABLE proposals ADD COLUMN {column} TEXT" for column in ("draft", "fields", "files")),
    *(f"ALTER TABLE launches ADD COLUMN {column} TEXT" for column in ("fields", "files")),
)
_SCHEMA = Schema(migrations=[_FORMAT_1, _FORMAT_2])


def opened(home: Home) -> AbstractContextManager[sqlite3.Connection]:
    """One transaction."""
    return transaction(home.state / "console.sqlite", _SCHEMA)


def cookie_key(home: Home) -> bytes:
    """Signs the cookie. It is kept, so that a restart loses neither a sign-in nor a form that is half filled in."""
    with opened(home) as database:
        database.execute("INSERT OR IGNORE INTO secret (rowid, key) VALUES (1, ?)", (secrets.token_bytes(32),))
        return bytes(database.execute("SELECT key FROM secret").fetchone()[0])
