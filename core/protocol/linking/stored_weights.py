"""The shares of a linked view's weights that each of four seats keeps, for its later attempts and its follow-up.

One seat's shares are random bits. Two seats' together say which places in a site's list count, and hold no id or value.
"""

from dataclasses import dataclass
from pathlib import Path

from fedanon.core.storage.database import Schema, transaction

_FORMAT_1 = (
    "CREATE TABLE weights (view TEXT NOT NULL, tree INTEGER NOT NULL, heading TEXT NOT NULL, shares BLOB NOT NULL, "
    "is_used INTEGER NOT NULL DEFAULT 0, PRIMARY KEY (view, tree))",
)
_SCHEMA = Schema(migrations=[_FORMAT_1])


@dataclass(frozen=True)
class StoredWeights:
    """Where one tree's weights are kept. A first view has one tree, and a follow-up those of its series."""

    state: Path
    view: str
    followed: str  # or empty
    tree: int = 0

    def mark_used(self) -> None:
        """Once all four seats have kept the weights, and before anything is counted with them."""
        with transaction(self._path, _SCHEMA) as database:
            database.execute("UPDATE weights SET is_used = 1 WHERE view = ? AND tree = ?", (self.view, self.tree))

    def forget(self) -> None:
        """For a view that was refused at its root, and so has counted nothing that was opened."""
        with transaction(self._path, _SCHEMA) as database:
            database.execute("DELETE FROM weights WHERE view = ?", (self.view,))

    def read(self, view: str) -> tuple[str, bytes, bool]:
        """The heading, the shares, and whether anything has been counted with them."""
        with transaction(self._path, _SCHEMA) as database:
            query = "SELECT heading, shares, is_used FROM weights WHERE view = ? AND tree = ?"
            found: tuple[str, bytes, bool] | None = database.execute(query, (view, self.tree)).fetchone()
        return found or ("", b"", False)

    def write(self, view: str, heading: str, shares: bytes) -> None:
        with transaction(self._path, _SCHEMA) as database:
            row = (view, self.tree, heading, shares)
            database.execute("INSERT OR REPLACE INTO weights (view, tree, heading, shares) VALUES (?, ?, ?, ?)", row)

    @property
    def _path(self) -> Path:
        return self.state / "weights.sqlite"
