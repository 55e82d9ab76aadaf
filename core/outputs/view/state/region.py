"""Where on one column the persons of each class can be, as far as is public."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from fedanon.core.arrays import Ints, Mask
from fedanon.core.outputs.ragged import Records, items, starts

# Class and position share one sort key, so a single search serves all classes.
SHIFT = 32


def last_up_to(keys: Ints, class_of: Ints, position: Ints | int) -> Ints:
    """Where the last of the sorted keys stands that is not past each class and position, or −1.

    A site's rows come in no order, so where they are many, a table of every answer is quicker than a search for each.
    """
    if len(class_of) > len(keys) > 0:
        classes, width = int(class_of.max()) + 1, int(np.max(position)) + 1
        if classes * width <= 2 * len(class_of):
            every_key = (np.arange(classes) << SHIFT)[:, None] | np.arange(width)
            return (np.searchsorted(keys, every_key, "right") - 1).take(class_of * width + position)
    return np.searchsorted(keys, class_of << SHIFT | position, "right") - 1


@dataclass(frozen=True, eq=False)
class Region(Records):
    """For each class, `pieces` disjoint intervals of positions in order, and whether a value can be missing."""

    pieces: Ints  # by class
    missing: Mask  # by class
    start: Ints  # by piece, class after class
    stop: Ints  # by piece: one past its last position

    @classmethod
    def whole(cls, size: int, classes: int = 1) -> Self:
        """For each class, every position and missing."""
        ones = np.ones(classes, np.int64)
        return cls(ones, np.ones(classes, bool), 0 * ones, size * ones)

    def take(self, index: Ints | Mask) -> Self:
        kept = items(self.pieces, index)
        return type(self)(self.pieces[index], self.missing[index], self.start[kept], self.stop[kept])

    @cached_property
    def class_of(self) -> Ints:
        """By piece, its class."""
        return np.repeat(np.arange(len(self)), self.pieces)

    @cached_property
    def _index(self) -> tuple[Ints, Ints, Ints]:
        """By piece, after a dummy that precedes all: its sort key, its length, and the positions in earlier pieces."""
        keys = np.append(-1, self.class_of << SHIFT | self.start)
        lengths = np.append(0, self.stop - self.start)
        return keys, lengths, starts(lengths)

    def rank(self, class_of: Ints, position: Ints | int) -> Ints:
        """How many of the region's positions come before this one, counting those of earlier classes."""
        keys, lengths, earlier = self._index
        key, piece = class_of << SHIFT | position, last_up_to(keys, class_of, position)
        found: Ints = earlier[piece] + np.minimum(key - keys[piece], lengths[piece])
        return found

    def select(self, rank: Ints) -> Ints:
        """The position with this rank."""
        keys, _, earlier = self._index
        piece = np.searchsorted(earlier, rank, "right") - 1
        found: Ints = (keys[piece] + rank - earlier[piece]) & (1 << SHIFT) - 1
        return found

    @cached_property
    def count(self) -> Ints:
        """By class, how many positions it has. Missing is not one."""
        return np.bincount(self.class_of, self.stop - self.start, len(self)).astype(np.int64)

    @cached_property
    def hull(self) -> tuple[Ints, Ints]:
        """Each class's first and last position, or zeros where it has none."""
        begin, some = starts(self.pieces), self.pieces > 0
        first, last = np.zeros((2, len(self)), np.int64)
        first[some], last[some] = self.start[begin[some]], self.stop[(begin + self.pieces - 1)[some]] - 1
        return first, last

    def hull_of(self, classes: Ints) -> tuple[Ints, Ints]:
        """The first and last position of each of these classes."""
        first, last = self.hull
        return first[classes], last[classes]

    def inside(self, start: Ints, stop: Ints, missing: Mask) -> Self:
        """Each class's part within [start, stop). All three arrays are by class."""
        low, high = np.maximum(self.start, start[self.class_of]), np.minimum(self.stop, stop[self.class_of])
        return self._remade(self.class_of, low, high, missing)

    def outside(self, start: Ints, stop: Ints, missing: Mask) -> Self:
        """Each class's part before `start` or from `stop` on. All three arrays are by class."""
        low = np.column_stack([self.start, np.maximum(self.start, stop[self.class_of])])
        high = np.column_stack([np.minimum(self.stop, start[self.class_of]), self.stop])
        return self._remade(np.repeat(self.class_of, 2), low.ravel(), high.ravel(), missing)

    def _remade(self, class_of: Ints, start: Ints, stop: Ints, missing: Mask) -> Self:
        kept = start < stop
        return type(self)(np.bincount(class_of[kept], minlength=len(self)), missing, start[kept], stop[kept])
