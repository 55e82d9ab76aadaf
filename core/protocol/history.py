"""Under four seats, every member remembers for good what each step of a view opened.

A ledger lets a view be repeated or retried if all sites say that their rows are the same. A site that lies could then
steer to a second tree, and subtract it from the first. So a later run stops at the first opening that differs.
"""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from fedanon.core.storage.database import Schema, transaction

_FORMAT_1 = (
    "CREATE TABLE openings (view TEXT NOT NULL, step TEXT NOT NULL, digest BLOB NOT NULL, PRIMARY KEY (view, step))",
)
_SCHEMA = Schema(migrations=[_FORMAT_1])


@dataclass(frozen=True)
class History:
    """Of one view. It holds only digests: of what every member was told, and at a site a keyed one of its rows."""

    state: Path
    view: str

    def bind(self, step: str, record: bytes) -> bool:
        """Tie the step to this opening. False if it is already tied to another."""
        digest = hashlib.sha256(record).digest()
        with transaction(self._path, _SCHEMA) as database:
            database.execute("INSERT OR IGNORE INTO openings VALUES (?, ?, ?)", (self.view, step, digest))
            query = "SELECT digest FROM openings WHERE view = ? AND step = ?"
            [bound] = database.execute(query, (self.view, step)).fetchone()
        return bool(bound == digest)

    def forget(self) -> None:
        """For a view that was refused at its root, and so does not count."""
        with transaction(self._path, _SCHEMA) as database:
            database.execute("DELETE FROM openings WHERE view = ?", (self.view,))

    @property
    def _path(self) -> Path:
        return self.state / "openings.sqlite"
