"""Rounding the final classes' means in secret. No sum or count is opened: only a number of steps from 0 to 8.

A fraction a / b rounds to t steps of s, or more, when 2sa ≥ (2t − 1)b. Both sides are linear in the histogram, so the
trustees need one comparison for each t and no division.
"""

import numpy as np

from fedanon.core.arrays import Ints
from fedanon.core.outputs.view.opening.fractions import MOST_WORTH, CategoryFractions, NumberFractions
from fedanon.core.outputs.view.opening.grids import Histogram
from fedanon.core.outputs.view.state.axis import NumberAxis
from fedanon.core.outputs.view.state.classes import ViewLayout
from fedanon.core.outputs.view.state.means import MOST_STEPS, Means, has_means, steps_of
from fedanon.core.outputs.view.state.partition import Partition
from fedanon.crypto.circuits import non_negative, signed_bits
from fedanon.crypto.engine import Engine
from fedanon.crypto.shares import Bits, Sums, ring, to_planes

_BITS = MOST_STEPS.bit_length()
# The fractions that go through the circuit at once, which bounds a trustee's memory.
_SLICE = 2**18


class Rounding:
    """The `grid` that the sites fill in, and the circuit that gives `length` rounded fractions from it."""

    def __init__(self, layout: ViewLayout, partition: Partition) -> None:
        classes, sets, steps = partition.classes, partition.contents.sets, steps_of(partition.classes.sizes)
        self._columns: dict[str, NumberFractions | CategoryFractions] = {}
        for axis, region in zip(layout.axes, classes.regions, strict=True):
            if isinstance(axis, NumberAxis):
                self._columns[axis.name] = NumberFractions(axis, region, steps)
            elif has_means(axis):
                self._columns[axis.name] = CategoryFractions(axis, region, sets.get(axis.name), steps)
        columns = self._columns.values()
        self.grid = Histogram(classes.nodes, [slab for column in columns for slab in column.slabs])
        class_of = np.concatenate([np.zeros(0, np.int64), *(column.class_of for column in columns)])
        ends_held = np.concatenate([np.zeros(0, bool), *(column.ends_held for column in columns)])
        self.length, self._steps = len(class_of), steps[class_of]
        # In a small class, no steps means at most one person. Where the label shows that there is one, that would be
        # an exact count, so it is taken as one step. Likewise at the top.
        self._least = (ends_held & (classes.sizes[class_of] <= 4 * self._steps)).astype(np.int64)
        self._most = self._steps - self._least
        self.largest_term = MOST_WORTH * int(classes.sizes.max())

    def dtype(self, headroom: int) -> np.dtype[np.unsignedinteger]:
        """The narrowest shares in which no comparison wraps, given the tally's headroom."""
        return ring(signed_bits(self._bound(headroom)))

    def _bound(self, headroom: int) -> int:
        return 2 * MOST_STEPS * self.largest_term * headroom

    def sides(self, histogram: Ints) -> Ints:
        """Each numerator, then what each lacks of its denominator. Rows give none below 0 or above `largest_term`."""
        numerator, denominator = self._terms(histogram)
        return np.concatenate([numerator, denominator - numerator])

    async def rounded(self, engine: Engine, histogram: Sums, headroom: int) -> Bits:
        """By fraction, its steps as an integer."""
        terms, found = histogram.map(self._terms), []
        step = np.arange(1, MOST_STEPS + 1)[:, None]
        for part in (slice(first, first + _SLICE) for first in range(0, self.length, _SLICE)):
            numerator, denominator, least = terms[0, part], terms[1, part], self._least[part]
            margins = numerator * (2 * self._steps[part]) - denominator * (2 * step - 1)
            reached = await non_negative(engine, margins, self._bound(headroom))
            # Each step that is reached flips the bits in which it differs from the one before.
            flips = to_planes((step ^ (step - 1)) * ((least < step) & (step <= self._most[part])), _BITS)
            found.append((reached[None] & flips).parity(1) ^ to_planes(least, _BITS))
        return Bits.chain(found)

    def means(self, rounded: Ints) -> Means:
        """Each column's means, from what was opened."""
        ends = np.cumsum([len(column.class_of) for column in self._columns.values()], dtype=np.int64)
        by_column = zip(self._columns.items(), np.split(rounded.astype(np.int64), ends), strict=False)
        return {name: column.means(own) for (name, column), own in by_column}

    def opened_for(self, means: Means) -> Ints:
        """What must have been opened for these means. A figure that the circuit cannot give is moved to one it can."""
        rounded = np.concatenate([column.rounded(means[name]) for name, column in self._columns.items()])
        opened: Ints = np.clip(rounded, self._least, self._most)
        return opened

    def _terms(self, histogram: Ints) -> Ints:
        """All numerators and denominators, as (2, fractions)."""
        slabs = iter(self.grid.split(histogram))
        terms = [column.terms(*(next(slabs) for _ in column.slabs)) for column in self._columns.values()]
        return np.hstack([np.stack(pair) for pair in terms])
