"""Small SQLite files in a member's state folder: private, durable and versioned."""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from fedanon.core.errors import InputError


@dataclass(frozen=True)
class Schema:
    """A database's formats. `migrations[n]` is the statements that take format n to n + 1, and an empty file has 0.

    Users hold files that a released migration made, so never edit one: append another.
    """

    migrations: Sequence[Sequence[str]]

    @property
    def format(self) -> int:
        return len(self.migrations)


@contextmanager
def transaction(path: Path, schema: Schema) -> Iterator[sqlite3.Connection]:
    """Hold the file's write lock, so that reading and then writing is one act. It is on disk when the block ends.

    An older file is migrated within the same transaction, so a failure leaves it as it was.
    """
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
        elif path.stat().st_mode & 0o077:  # as after a restore from a backup
            path.chmod(0o600)
        with closing(sqlite3.connect(path, timeout=60, isolation_level=None)) as database:
            # EXTRA also syncs the folder, or a power cut could undo a commit.
            database.execute("PRAGMA synchronous = EXTRA")
            database.execute("PRAGMA fullfsync = ON")  # only macOS needs it
            database.execute("PRAGMA secure_delete = ON")
            database.execute("BEGIN IMMEDIATE")
            _migrate(database, schema, path)
            yield database
            database.execute("COMMIT")
    except (sqlite3.Error, OSError) as error:
        raise InputError(
            f"{path} cannot be used: {error}. Check the disk and the file's owner, or restore its latest backup. "
            "Do not delete it: it records what has been released."
        ) from None


def _migrate(database: sqlite3.Connection, schema: Schema, path: Path) -> None:
    [found] = database.execute("PRAGMA user_version").fetchone()
    if found > schema.format:
        raise InputError(f"{path} has format {found}, from a newer fedanon. Upgrade fedanon to use it.")
    if found < 0:
        raise sqlite3.DatabaseError(f"no fedanon writes format {found}")
    for version in range(found, schema.format):
        for statement in schema.migrations[version]:
            database.execute(statement)
        database.execute(f"PRAGMA user_version = {version + 1}")
