"""The shares of a linked view's weights that each of four seats keeps, for its later attempts and its follow-up.

One seat's shares are random bits. Two seats' together say which places in a site's list count, and hold no id or value.
"""

import json
import secrets
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fedanon.core.protocol.context import Context
from fedanon.core.protocol.seats import four_seats_at
from fedanon.core.storage.database import Schema, transaction
from fedanon.crypto.four_seats import SEATS, others, route
from fedanon.crypto.shares import Bits, Words

# By site, as (vectors, slots).
Weights = dict[str, Bits]

_FORMAT_1 = (
    "CREATE TABLE weights (view TEXT NOT NULL, tree INTEGER NOT NULL, heading TEXT NOT NULL, shares BLOB NOT NULL, "
    "is_used INTEGER NOT NULL DEFAULT 0, PRIMARY KEY (view, tree))",
)
_SCHEMA = Schema(migrations=[_FORMAT_1])
_WORD = np.dtype("<u8")
_LONGEST_HEADING = 2**16
_NONCE_BYTES = 16


@dataclass(frozen=True)
class StoredWeights:
    """Where one tree's weights are kept. A first view has one tree, and a follow-up those of its series."""

    state: Path
    view: str
    followed: str  # or empty
    tree: int = 0

    async def keep(self, ctx: Context, weights: Weights) -> None:
        """Awaited by every seat. The heading tells this attempt's shares from another's."""
        nonces = await ctx.exchange(secrets.token_bytes(_NONCE_BYTES), ctx.trustees, _NONCE_BYTES)
        heading = json.dumps([b"".join(nonces.values()).hex(), {site: own.shape for site, own in weights.items()}])
        self._write(self.view, heading, np.hstack([own.parts.reshape(3, -1) for own in weights.values()]))

    def mark_used(self) -> None:
        """Once all four seats have kept the weights, and before anything is counted with them."""
        with transaction(self._path, _SCHEMA) as database:
            database.execute("UPDATE weights SET is_used = 1 WHERE view = ? AND tree = ?", (self.view, self.tree))

    def forget(self) -> None:
        """For a view that was refused at its root, and so has counted nothing that was opened."""
        with transaction(self._path, _SCHEMA) as database:
            database.execute("DELETE FROM weights WHERE view = ?", (self.view,))

    async def recall(self, ctx: Context, view: str) -> Weights:
        """Awaited by every seat: the weights that three or more of them have kept, or none.

        Nothing is counted until all four have kept the weights. So one seat cannot deny them, or make any up.
        A seat that lacks its shares gets them from the others. If two do, one may lie, and the run stops.
        """
        own, data, is_used = self._read(view)
        said = await ctx.exchange(own.encode(), ctx.trustees, _LONGEST_HEADING)
        [(heading, holders)] = Counter(said.values()).most_common(1)
        if is_used and (holders < 3 or own.encode() != heading):
            absent = [seat for seat, theirs in said.items() if theirs != own.encode()]
            raise ctx.failed_check(
                "two seats lack the view's weights. If they have lost them, restore weights.sqlite", absent
            )
        if not heading or holders < 3:
            return {}
        shapes: dict[str, tuple[int, int]] = json.loads(heading)[1]
        words = sum(vectors * size for vectors, size in shapes.values()) // 64
        engine, is_held = await four_seats_at(ctx), own.encode() == heading
        parts = np.frombuffer(data, _WORD).reshape(3, words) if is_held else np.zeros((3, words), _WORD)
        for lacking in (seat for seat in SEATS if said[ctx.trustees[seat]] != heading):
            routes = {share: route(lacking, share) for share in others(lacking)}
            known = {routes[share]: part for share, part in zip(engine.held, parts, strict=True) if share in routes}
            received = await engine.run(engine.deliver(list(routes.values()), known, _WORD, (words,)))
            if not is_held:
                parts = np.stack(received)
                self._write(view, heading.decode(), parts)
        return by_site(engine.seat, parts, shapes)

    @property
    def _path(self) -> Path:
        return self.state / "weights.sqlite"

    def _read(self, view: str) -> tuple[str, bytes, bool]:
        with transaction(self._path, _SCHEMA) as database:
            query = "SELECT heading, shares, is_used FROM weights WHERE view = ? AND tree = ?"
            found: tuple[str, bytes, bool] | None = database.execute(query, (view, self.tree)).fetchone()
        return found or ("", b"", False)

    def _write(self, view: str, heading: str, parts: Words) -> None:
        with transaction(self._path, _SCHEMA) as database:
            row = (view, self.tree, heading, parts.astype(_WORD).tobytes())
            database.execute("INSERT OR REPLACE INTO weights (view, tree, heading, shares) VALUES (?, ?, ?, ?)", row)


def by_site(seat: int, parts: Words, shapes: Mapping[str, tuple[int, int]]) -> Weights:
    """From a seat's shares of all sites' weights end to end, as (3, words)."""
    weights = {}
    for site, (vectors, size) in shapes.items():
        own, parts = np.split(parts, [vectors * size // 64], axis=1)
        weights[site] = Bits(seat, own.reshape(3, vectors, -1), size)
    return weights
