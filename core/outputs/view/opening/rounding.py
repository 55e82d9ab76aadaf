"""Rounding the final classes' means in secret. No sum or count is opened: only a number of steps from 0 to 8.

A fraction a / b becomes ⌊s·a / b + u⌋ steps of s, where u is a secret uniform draw from 0 to 1. So it goes up or down
to a neighbouring step, and is right on average. It reaches t steps when sa + ub ≥ tb, so the trustees need one product,
one comparison for each t, and no division.

Where a class has missing values, its mean may be of one person. With too few known values, it is the label's middle.
"""

import numpy as np
from numpy.typing import DTypeLike

from fedanon.core.arrays import Ints
from fedanon.core.outputs.view.opening.draws import Draws
from fedanon.core.outputs.view.opening.fractions import MOST_WORTH, CategoryFractions, NumberFractions
from fedanon.core.outputs.view.opening.grids import Histogram
from fedanon.core.outputs.view.state.axis import NumberAxis
from fedanon.core.outputs.view.state.classes import ViewLayout
from fedanon.core.outputs.view.state.means import MOST_STEPS, Means, has_means, steps_of
from fedanon.core.outputs.view.state.partition import Partition
from fedanon.crypto.circuits import non_negative, signed_bits
from fedanon.crypto.engine import Engine
from fedanon.crypto.shares import Bits, Sums, ring, to_planes

# With these, a figure's bias is under 1/4096 of a step.
_DRAW_BITS = 12
_BITS = MOST_STEPS.bit_length()
# The fractions that go through the circuit at once, which bounds a trustee's memory.
_SLICE = 2**16


class Rounding:
    """The `grid` that the sites fill in, and the circuit that gives `length` rounded fractions from it."""

    def __init__(self, layout: ViewLayout, partition: Partition) -> None:
        classes, sets, steps = partition.classes, partition.contents.sets, steps_of(partition.classes.sizes)
        self._columns: dict[str, NumberFractions | CategoryFractions] = {}
        for axis, region in ((layout.axes[index], classes.regions[index]) for index in layout.searched):
            if isinstance(axis, NumberAxis):
                self._columns[axis.name] = NumberFractions(axis, region, steps)
            elif has_means(axis):
                self._columns[axis.name] = CategoryFractions(axis, region, sets.get(axis.name), steps)
        columns = self._columns.values()
        self.grid = Histogram(classes.nodes, [slab for column in columns for slab in column.slabs])
        class_of = np.concatenate([np.zeros(0, np.int64), *(column.class_of for column in columns)])
        self.length, self._steps, self._paths = len(class_of), steps[class_of], classes.paths[class_of]
        # Within a class, the fractions that have the same tag share their draw.
        self._tags = np.concatenate([class_of[:0], *(2 * place + own.draw for place, own in enumerate(columns))])
        self._least = np.concatenate([class_of[:0], *(column.least for column in columns)])
        self.largest_term = MOST_WORTH * int(classes.sizes.max())

    def dtype(self, headroom: int) -> np.dtype[np.unsignedinteger]:
        """The narrowest shares in which no comparison wraps, given the tally's headroom."""
        return ring(signed_bits(self._bound(headroom)))

    def _bound(self, headroom: int) -> int:
        return (MOST_STEPS * self.largest_term * headroom) << _DRAW_BITS

    def sides(self, histogram: Ints) -> Ints:
        """Each numerator, then what each lacks of its denominator. Rows give none below 0 or above `largest_term`."""
        numerator, denominator = self._terms(histogram)
        return np.concatenate([numerator, denominator - numerator])

    async def rounded(self, engine: Engine, histogram: Sums, headroom: int, draws: Draws) -> Bits:
        """By fraction, its steps as an integer."""
        terms, found = histogram.map(self._terms), []
        step = np.arange(1, MOST_STEPS + 1)[:, None]
        for part in (slice(first, first + _SLICE) for first in range(0, self.length, _SLICE)):
            numerator, denominator, steps = terms[0, part], terms[1, part], self._steps[part]
            push = await engine.multiply(await self._drawn(engine, draws, part, terms.dtype), denominator)
            margins = numerator * (steps << _DRAW_BITS) + push - denominator * (step << _DRAW_BITS)
            reached = await non_negative(engine, margins, self._bound(headroom))
            # Each step that is reached flips the bits in which it differs from the one before.
            figures = (reached[None] & to_planes((step ^ (step - 1)) * (step <= steps), _BITS)).parity(1)
            if self._least[part].any():
                is_enough = await non_negative(engine, denominator - self._least[part], self._bound(headroom))
                middle = engine.constant(to_planes(steps // 2, _BITS), len(steps))
                figures = middle ^ await engine.both(Bits.stack([is_enough] * _BITS), figures ^ middle)
            found.append(figures)
        return Bits.chain(found)

    async def _drawn(self, engine: Engine, draws: Draws, part: slice, dtype: DTypeLike) -> Sums:
        """By fraction, its draw in units of 1/4096. The fractions that share one are neighbours."""
        paths, tags = self._paths[part], self._tags[part]
        is_new = np.append(True, (paths[1:] != paths[:-1]) | (tags[1:] != tags[:-1]))
        bits = await engine.lift(draws.of("means").secret(engine.seat, paths[is_new], tags[is_new], _DRAW_BITS), dtype)
        return (bits * (1 << np.arange(_DRAW_BITS))[:, None]).sum()[np.cumsum(is_new) - 1]

    def means(self, rounded: Ints) -> Means:
        """Each column's means, from what was opened."""
        ends = np.cumsum([len(column.class_of) for column in self._columns.values()], dtype=np.int64)
        by_column = zip(self._columns.items(), np.split(rounded.astype(np.int64), ends), strict=False)
        return {name: column.means(own) for (name, column), own in by_column}

    def opened_for(self, means: Means) -> Ints:
        """What must have been opened for these means. A figure that the circuit cannot give is moved to one it can."""
        rounded = np.concatenate([column.rounded(means[name]) for name, column in self._columns.items()])
        opened: Ints = np.minimum(rounded, self._steps)
        return opened

    def _terms(self, histogram: Ints) -> Ints:
        """All numerators and denominators, as (2, fractions)."""
        slabs = iter(self.grid.split(histogram))
        terms = [column.terms(*(next(slabs) for _ in column.slabs)) for column in self._columns.values()]
        return np.hstack([np.stack(pair) for pair in terms])
