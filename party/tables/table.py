"""A site's rows once they are read: small integer codes, and nothing else."""

import math
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedanon.core.errors import DataError

FINGERPRINT = np.dtype("S16")
_PIECE = 2**15


@dataclass(frozen=True)
class Table:
    """Encoded rows. A code is a value's place in its domain, and the domain's size stands for missing.

    Without `[person]`, rows are the distinct combinations in sorted order, and `counts` says how often each occurs.
    With it there is one row per person, sorted by id, and every count is 1.
    Either way the table is the same however the source orders or stores its rows.
    """

    codes: dict[str, NDArray[np.int32]] = field(repr=False)
    counts: NDArray[np.int64] = field(repr=False)
    ids: NDArray[Any] | None = field(default=None, repr=False)  # normalised, as Python strings
    # With `confirm`, in a view's table: a hash of each person's values in those columns, or 0 if one is missing.
    # With `match`, likewise a hash of each match key, as (persons, keys).
    marks: NDArray[np.uint64] | None = field(default=None, repr=False)

    # With a cohort, in a view that links persons: the ids and marks of those outside it, who are linked all the same.
    others: "Table | None" = field(default=None, repr=False)

    def __len__(self) -> int:
        return len(self.counts)

    def require_at_most(self, persons: int) -> None:
        if self.counts.sum() > persons:
            raise DataError(f"this site has more than {persons:,} persons, the most that it can count. Release fewer.")


@dataclass(frozen=True)
class SiteData:
    """What a release needs from one site. Each output has its own table, since statistics clamp what a view refuses."""

    tables: dict[str, Table]  # by each output's table in the release file
    notices: tuple[str, ...] = field(default=(), repr=False)  # for the site's operator only

    @property
    def view(self) -> Table | None:
        return self.tables.get("view")

    @property
    def statistics(self) -> Table | None:
        return self.tables.get("statistics")


def fingerprints(ids: NDArray[Any]) -> NDArray[np.bytes_]:
    """Ids at one width. Anyone can hash a guess, so a fingerprint is as confidential as its id."""
    digests = b"".join([sha256(text.encode(errors="surrogatepass")).digest() for text in ids.tolist()])
    return np.frombuffer(digests, FINGERPRINT)[::2].copy()


def grouped(codes: dict[str, NDArray[np.int32]], size: int, counts: NDArray[np.int64] | None = None) -> Table:
    """The distinct combinations among `size` rows, which count once each unless `counts` says otherwise."""
    widths = {name: int(column.max(initial=0)) + 1 for name, column in codes.items()}
    key, span = np.zeros(size, np.int64), 1
    for name, column in codes.items():
        if span * widths[name] >= 2**63:
            seen, key = np.unique(key, return_inverse=True)
            span = len(seen)
        key *= widths[name]
        key += column
        span *= widths[name]
    if (counts is None or (counts == 1).all()) and span == math.prod(widths.values()):
        # The key still spells the row, so sorting it is enough, and several times quicker than finding its order.
        key.sort()
        starts = np.flatnonzero(np.concatenate([key[:1] >= 0, key[1:] != key[:-1]]))
        return Table(_spelled(key[starts], widths), np.diff(starts, append=size).astype(np.int64, copy=False))
    order = np.argsort(key)
    starts = np.flatnonzero(np.diff(key[order], prepend=-1))
    totals = np.diff(starts, append=size) if counts is None else np.add.reduceat(counts[order], starts)
    return Table({name: column[order[starts]] for name, column in codes.items()}, totals.astype(np.int64))


def _spelled(keys: NDArray[np.int64], widths: dict[str, int]) -> dict[str, NDArray[np.int32]]:
    """The codes that are the keys' digits. Pieces that fit the processor's cache go several times quicker."""
    codes = {name: np.empty(len(keys), np.int32) for name in widths}
    for first in range(0, len(keys), _PIECE):
        piece = keys[first : first + _PIECE]
        for name in reversed(widths):
            rest = piece // widths[name]
            codes[name][first : first + _PIECE], piece = piece - rest * widths[name], rest
    return codes
