"""Where on one column the persons of each class can be, as far as is public."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from fedanon.core.parts.ragged import Ints, Records, items, starts

# Class and position share one sort key, so a single search serves all classes.
SHIFT = 32


@dataclass(frozen=True, eq=False)
class Region(Records):
    """For each class, `pieces` disjoint intervals of positions in order, and whether a value can be missing."""

    pieces: Ints
    missing: Ints
    start: Ints
    stop: Ints

    @classmethod
    def whole(cls, size: int, classes: int = 1) -> Self:
        ones = np.ones(classes, np.int64)
        return cls(ones, np.ones(classes, bool), 0 * ones, size * ones)

    def take(self, index: Ints) -> Self:
        kept = items(self.pieces, index)
        return type(self)(self.pieces[index], self.missing[index], self.start[kept], self.stop[kept])

    @cached_property
    def owner(self) -> Ints:
        return np.repeat(np.arange(len(self)), self.pieces)

    @cached_property
    def _index(self) -> tuple[Ints, Ints, Ints]:
        keys = np.append(-1, self.owner << SHIFT | self.start)
        lengths = np.append(0, self.stop - self.start)
        return keys, lengths, starts(lengths)

    def rank(self, who: Ints, position: Ints | int) -> Ints:
        """How many of the region's positions come before this one, counting those of earlier classes."""
        keys, lengths, before = self._index
        key = who << SHIFT | position
        piece = np.searchsorted(keys, key, "right") - 1
        found: Ints = before[piece] + np.minimum(key - keys[piece], lengths[piece])
        return found

    def select(self, rank: Ints) -> Ints:
        """The position with this rank."""
        keys, _, before = self._index
        piece = np.searchsorted(before, rank, "right") - 1
        found: Ints = (keys[piece] + rank - before[piece]) & (1 << SHIFT) - 1
        return found

    @cached_property
    def count(self) -> Ints:
        return np.bincount(self.owner, self.stop - self.start, len(self)).astype(np.int64)

    @cached_property
    def hull(self) -> tuple[Ints, Ints]:
        """Each class's first and last position, or zeros where it has none."""
        begin, some = starts(self.pieces), self.pieces > 0
        first, last = np.zeros((2, len(self)), np.int64)
        first[some], last[some] = self.start[begin[some]], self.stop[(begin + self.pieces - 1)[some]] - 1
        return first, last

    def inside(self, start: Ints, stop: Ints, missing: Ints) -> Self:
        low, high = np.maximum(self.start, start[self.owner]), np.minimum(self.stop, stop[self.owner])
        return self._remade(self.owner, low, high, missing)

    def outside(self, start: Ints, stop: Ints, missing: Ints) -> Self:
        low = np.column_stack([self.start, np.maximum(self.start, stop[self.owner])])
        high = np.column_stack([np.minimum(self.stop, start[self.owner]), self.stop])
        return self._remade(np.repeat(self.owner, 2), low.ravel(), high.ravel(), missing)

    def _remade(self, owner: Ints, start: Ints, stop: Ints, missing: Ints) -> Self:
        kept = start < stop
        return type(self)(np.bincount(owner[kept], minlength=len(self)), missing, start[kept], stop[kept])
