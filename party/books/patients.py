"""What a site must not forget when its files change: who has withdrawn, and that many patients have left its export."""

import sqlite3
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import astuple, dataclass
from pathlib import Path

from fedanon.core.storage.database import Schema, transaction

FILE_NAME = "patients.sqlite"

_FORMAT_1 = (
    # `heading` is the mapping's `withdrawn_by` when the id was last listed, or empty.
    """CREATE TABLE withdrawn (
        dataset TEXT NOT NULL, id TEXT NOT NULL, heading TEXT NOT NULL, is_listed NOT NULL,
        PRIMARY KEY (dataset, id))""",
    """CREATE TABLE turnover (
        dataset TEXT PRIMARY KEY, view TEXT NOT NULL, earlier NOT NULL, gone NOT NULL, arrived NOT NULL,
        respelled NOT NULL, is_accepted NOT NULL)""",
)
_SCHEMA = Schema(migrations=[_FORMAT_1])


@dataclass(frozen=True)
class Turnover:
    """How a site's export differs from that of an earlier view, counted in persons."""

    view: str
    earlier: int  # whom the site held in that view
    gone: int  # of those, who are not in the export
    arrived: int  # whose ids no view had
    respelled: int  # of those, whose id is an earlier one without its leading zeros
    is_accepted: bool = False

    def __str__(self) -> str:
        zeros = f" {self.respelled:,} of those are earlier ids without their leading zeros." * bool(self.respelled)
        return (
            f"{self.gone:,} of the {self.earlier:,} patients of the last view are not in the export, and "
            f"{self.arrived:,} ids are new.{zeros} If the ids have changed, patients would be published twice."
        )


@dataclass(frozen=True)
class Patients:
    """Of one data set. The file holds ids, and is made only once there is something to keep."""

    state: Path
    dataset: str

    def remember(self, listed: Sequence[str], heading: str) -> dict[str, str]:
        """Note who is on the list of withdrawals now. Returns the ids that it has lost, each with its heading."""
        if not listed and not self._exists():
            return {}
        with self._transaction() as db:
            kept = set(db.execute("SELECT id, heading FROM withdrawn WHERE dataset = ? AND is_listed", (self.dataset,)))
            if kept != (now := {(one, heading) for one in listed}):
                db.execute("UPDATE withdrawn SET is_listed = FALSE WHERE dataset = ?", (self.dataset,))
                db.executemany("REPLACE INTO withdrawn VALUES (?, ?, ?, TRUE)", [(self.dataset, *one) for one in now])
        return self.unlisted()

    def unlisted(self) -> dict[str, str]:
        """Those who have withdrawn, and were not on the list when it was last read."""
        if not self._exists():
            return {}
        with self._transaction() as db:
            query = "SELECT id, heading FROM withdrawn WHERE dataset = ? AND NOT is_listed"
            return dict(db.execute(query, (self.dataset,)))

    def reinstate(self) -> int:
        """Forget those. Returns how many they were."""
        with self._transaction() as db:
            return db.execute("DELETE FROM withdrawn WHERE dataset = ? AND NOT is_listed", (self.dataset,)).rowcount

    def turnover(self) -> Turnover | None:
        """The latest that held a view up."""
        if not self._exists():
            return None
        with self._transaction() as db:
            row = db.execute("SELECT * FROM turnover WHERE dataset = ?", (self.dataset,)).fetchone()
        return Turnover(*row[1:]) if row else None

    def note_turnover(self, turnover: Turnover | None) -> None:
        """In place of the earlier one."""
        with self._transaction() as db:
            db.execute("DELETE FROM turnover WHERE dataset = ?", (self.dataset,))
            if turnover:
                db.execute("INSERT INTO turnover VALUES (?, ?, ?, ?, ?, ?, ?)", (self.dataset, *astuple(turnover)))

    def _exists(self) -> bool:
        return (self.state / FILE_NAME).exists()

    def _transaction(self) -> AbstractContextManager[sqlite3.Connection]:
        return transaction(self.state / FILE_NAME, _SCHEMA)
