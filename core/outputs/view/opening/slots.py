"""The slots in which a histogram counts a sensitive column: only for the values that a class is known to hold."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from fedanon.core.arrays import Ints
from fedanon.core.outputs.ragged import unroll
from fedanon.core.outputs.view.opening.grids import Codes, Slab
from fedanon.core.outputs.view.requirements import Requirement
from fedanon.core.outputs.view.state.classes import Held
from fedanon.core.protocol.tally import NOWHERE
from fedanon.core.spec.column import Column


def pools(requirements: Sequence[Requirement], k: int) -> int | None:
    """How many slots are enough for all these requirements, or None if each value needs its own.

    Where k persons are barely enough for the values, two of those may seldom share a pool, so there are more.
    """
    if not all(rule.pooled for rule in requirements):
        return None
    values = [(rule.pooled or 0, rule.pools_each) for rule in requirements]
    return max(math.ceil(asked * each * (4 if k < 3 * asked else 1)) for asked, each in values)


class Slots:
    """`width` slots for known values in each class, and one more for missing.

    That one stays even where the opened counts show nobody missing. A site that understates its size could make them
    show that, and another site's missing values would then count as known ones.
    """

    def __init__(self, column: Column, held: Held, pools: int | None) -> None:
        self._column, self._held, self._pools = column, held, pools
        class_of, self._slot = unroll(held.lengths)
        self.width = int(held.lengths.max())
        if pools is not None and self.width > pools:
            # A value with more than a pool's even share gets its own. The rest are dealt out from the commonest down.
            is_common = held.counts * pools > np.bincount(class_of, held.counts)[class_of]
            common = np.bincount(class_of, is_common).astype(np.int64)[class_of]
            dealt, later = np.empty_like(self._slot), common + (self._slot - common) % (pools - common)
            dealt[np.lexsort((-held.counts, class_of))] = np.minimum(self._slot, later)
            self._slot, self.width = dealt, pools
        self.depth = self.width + 1
        self._placed: tuple[Ints, Ints] | None = None
        self.codes = np.full((self.width, len(held)), column.domain.size)
        self.codes[self._slot, class_of] = held.codes

    def take(self, classes: Ints) -> "Slots":
        """Those of some classes alone, which may be fewer."""
        return Slots(self._column, self._held.take(classes), self._pools)

    @property
    def needed(self) -> Ints:
        """By class, the slots that its own values take."""
        return np.minimum(self._held.lengths, self.width)

    def across(self, slab: Slab) -> Slab:
        """The slab once for each slot, of shape (depth, slab.cells)."""

        def place(class_of: Ints, codes: Codes) -> Ints:
            cell = slab.place(class_of, codes)
            return np.where(cell < 0, NOWHERE, self._of_rows(class_of, codes[self._column.name]) * slab.cells + cell)

        return Slab(self.depth * slab.cells, place)

    def _of_rows(self, class_of: Ints, code: Ints) -> Ints:
        """Every slab of a histogram asks this of the same rows."""
        if self._placed is None or self._placed[0] is not code:
            slot = self._slot.take(self._held.region.rank(class_of, code), mode="clip")
            slot[code == self._column.domain.size] = self.depth - 1
            self._placed = code, slot
        return self._placed[1]

    @cached_property
    def known(self) -> Ints:
        """The classes' own counts, of shape (width, classes)."""
        counts = np.zeros(self.codes.shape, np.int64)
        np.add.at(counts, (self._slot, self._held.region.class_of), self._held.counts)
        return counts
