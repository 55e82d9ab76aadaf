"""Which samples each run was opened from. Every member keeps this, so that one site's lost state cannot undo it."""

from pathlib import Path

from fedanon.core.storage.database import Schema, transaction

_FORMAT_1 = ("CREATE TABLE runs (run BLOB PRIMARY KEY, samples BLOB NOT NULL)",)
_SCHEMA = Schema(migrations=[_FORMAT_1])


class Record:
    def __init__(self, state: Path) -> None:
        self._path = Path(state) / "samples.sqlite"

    def has(self, run: bytes) -> bool:
        with transaction(self._path, _SCHEMA) as database:
            return database.execute("SELECT 1 FROM runs WHERE run = ?", (run,)).fetchone() is not None

    def bind(self, run: bytes, samples: bytes) -> bool:
        """Tie the run to these names of samples for good. False if it is already tied to others."""
        with transaction(self._path, _SCHEMA) as database:
            database.execute("INSERT OR IGNORE INTO runs VALUES (?, ?)", (run, samples))
            [bound] = database.execute("SELECT samples FROM runs WHERE run = ?", (run,)).fetchone()
        return bool(bound == samples)
