"""Small SQLite files in a member's state folder: private, durable and versioned."""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from fedanon.core.errors import InputError

FORMAT = 1


@contextmanager
def transaction(path: Path, tables: Sequence[str]) -> Iterator[sqlite3.Connection]:
    """Hold the file's write lock, so that reading and then writing is one act. It is on disk when the block ends."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
        elif path.stat().st_mode & 0o077:  # as after a restore from a backup
            path.chmod(0o600)
        with closing(sqlite3.connect(path, timeout=60, isolation_level=None)) as database:
            # EXTRA also syncs the folder, or a power cut could undo a commit.
            database.execute("PRAGMA synchronous = EXTRA")
            database.execute("PRAGMA secure_delete = ON")
            database.execute("BEGIN IMMEDIATE")
            [version] = database.execute("PRAGMA user_version").fetchone()
            if version > FORMAT:
                raise InputError(f"{path} has format {version}, from a newer fedanon. Upgrade fedanon to use it.")
            if version == 0:
                for statement in (*tables, f"PRAGMA user_version = {FORMAT}"):
                    database.execute(statement)
            yield database
            database.execute("COMMIT")
    except (sqlite3.Error, OSError) as error:
        raise InputError(
            f"{path} cannot be used: {error}. Check the disk and the file's owner, or restore its latest backup. "
            "Do not delete it: it records what has been released."
        ) from None
