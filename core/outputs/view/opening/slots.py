"""The slots in which a histogram counts a sensitive column: only for the values that a class is known to hold."""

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


def pools(requirements: Sequence[Requirement]) -> int | None:
    """How many slots are enough for all these requirements, or None if each value needs its own."""
    wanted = [requirement.pooled for requirement in requirements]
    return None if None in wanted else max(filter(None, wanted))


class Slots:
    """`width` slots for known values in each class, and one more for missing."""

    def __init__(self, column: Column, held: Held, pools: int | None) -> None:
        self._column, self._held = column, held
        class_of, self._slot = unroll(held.lengths)
        self.width = int(held.lengths.max())
        if pools is not None and self.width > pools:
            # Dealt out from the commonest down, so that common values rarely share a pool.
            dealt = np.empty_like(self._slot)
            dealt[np.lexsort((-held.counts, class_of))] = self._slot % pools
            self._slot, self.width = dealt, pools
        self.codes = np.full((self.width, len(held)), column.domain.size)
        self.codes[self._slot, class_of] = held.codes

    def across(self, slab: Slab) -> Slab:
        """The slab once for each slot, of shape (width + 1, slab.cells)."""

        def place(class_of: Ints, codes: Codes) -> Ints:
            code, cell = codes[self._column.name], slab.place(class_of, codes)
            slot = self._slot.take(self._held.region.rank(class_of, code), mode="clip")
            slot[code == self._column.domain.size] = self.width
            return np.where(cell < 0, NOWHERE, slot * slab.cells + cell)

        return Slab((self.width + 1) * slab.cells, place)

    @cached_property
    def known(self) -> Ints:
        """The classes' own counts, of shape (width, classes)."""
        counts = np.zeros(self.codes.shape, np.int64)
        np.add.at(counts, (self._slot, self._held.region.class_of), self._held.counts)
        return counts
