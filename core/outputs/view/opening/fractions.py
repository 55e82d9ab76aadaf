"""Each column's means as fractions from 0 to 1, whose two terms are linear forms of a histogram and stay secret."""

from functools import partial

import numpy as np

from fedanon.core.arrays import Ints, Mask
from fedanon.core.outputs.ragged import starts, unroll
from fedanon.core.outputs.view.opening.grids import Codes, Slab, prefix_sums
from fedanon.core.outputs.view.state.axis import CategoryAxis, NumberAxis
from fedanon.core.outputs.view.state.partition import Combinations
from fedanon.core.outputs.view.state.region import Region
from fedanon.core.protocol.tally import NOWHERE

# A value's worth is two hexadecimal digits, and sites count the persons who have each digit.
_DIGIT_BITS, _DIGITS = 4, 16
MOST_WORTH = _DIGITS * _DIGITS - 1


class NumberFractions:
    """For each class whose label is a range: how far along it the mean of the known values lies.

    A value is worth 0 at the least end and `top` at the greatest, so the fraction is Σ worth / (top × known).
    """

    def __init__(self, axis: NumberAxis, region: Region, steps: Ints) -> None:
        self._axis, (self._first, self._last) = axis, region.hull
        span = self._last - self._first
        is_asked = (span > 0) & (steps > 0)
        self.class_of: Ints = np.flatnonzero(is_asked)
        # The mean of two bins is the share of the second, and a tight label shows that both have someone.
        self.ends_held: Mask = span[is_asked] == 1
        self._fraction_of = np.where(is_asked, np.cumsum(is_asked) - 1, NOWHERE)
        self._top = np.full_like(span, MOST_WORTH) if axis.domain.log else np.minimum(span, MOST_WORTH)
        self.slabs = [Slab(_DIGITS * len(self.class_of), partial(self._place, shift)) for shift in (0, _DIGIT_BITS)]

    def terms(self, low: Ints, high: Ints) -> tuple[Ints, Ints]:
        """By fraction, its numerator and denominator, from the slabs' counts or shares of them."""
        dtype, low, high = low.dtype, low.reshape(-1, _DIGITS), high.reshape(-1, _DIGITS)
        worth = (low + _DIGITS * high) @ np.arange(_DIGITS, dtype=dtype)
        return worth, low.sum(axis=1, dtype=dtype) * self._top[self.class_of].astype(dtype)

    def means(self, rounded: Ints) -> Ints:
        """By class, its rounded fraction or 0."""
        means = np.zeros(len(self._first), np.int64)
        means[self.class_of] = rounded
        return means

    def rounded(self, means: Ints) -> Ints:
        """The inverse of `means`."""
        return means[self.class_of]

    def _place(self, shift: int, class_of: Ints, codes: Codes) -> Ints:
        cells, code = np.full(len(class_of), NOWHERE), codes[self._axis.name]
        rows = np.flatnonzero((self._fraction_of[class_of] != NOWHERE) & (code < self._axis.size))
        class_of = class_of[rows]
        first, last = self._first[class_of], self._last[class_of]
        # Only a row that does not count can lie outside its class's label.
        along = self._axis.width(first, np.clip(code[rows], first, last)) / self._axis.width(first, last)
        worth = np.rint(along * self._top[class_of]).astype(np.int64)
        cells[rows] = self._fraction_of[class_of] * _DIGITS + (worth >> shift) % _DIGITS
        return cells


class CategoryFractions:
    """For each value that a class may hold but its last: the share of persons who have that or an earlier one.

    Shares are differences of these running totals. Were each share rounded alone, the way that they miss 1 in sum
    would often show every exact count.
    """

    def __init__(self, axis: CategoryAxis, region: Region, present: Combinations | None, steps: Ints) -> None:
        self._axis, self._steps = axis, steps
        self._possible = _possible_values(axis, region, present) & (steps > 0)[:, None]
        # The histogram has a cell for each possible value, class after class.
        self._cell = np.where(self._possible, np.cumsum(self._possible).reshape(self._possible.shape) - 1, NOWHERE)
        values = self._possible.sum(axis=1)
        self.class_of, place = unroll(np.maximum(values - 1, 0))
        self.ends_held: Mask = (values[self.class_of] == 2) | (present is not None)
        # By fraction: its class's first cell, and the cells before which its numerator and its class end.
        self._start = starts(values)[self.class_of]
        self._end, self._stop = self._start + place + 1, self._start + values[self.class_of]
        self.slabs = [Slab(int(values.sum()) + 1, self._place)]

    def terms(self, counts: Ints) -> tuple[Ints, Ints]:
        """By fraction, its numerator and denominator, from the slab's counts or shares of them."""
        sums = prefix_sums(counts)
        return sums[self._end] - sums[self._start], sums[self._stop] - sums[self._start]

    def means(self, rounded: Ints) -> Ints:
        """Each value's share in steps, as (classes, codes + 1)."""
        class_of, position = np.nonzero(self._possible)
        through, before = self._steps[class_of], np.zeros_like(class_of)
        through[self._end - 1] = before[self._end] = rounded
        shares = np.zeros(self._possible.shape, np.int64)
        shares[class_of, self._axis.codes(position)] = through - before
        return shares

    def rounded(self, means: Ints) -> Ints:
        """The inverse of `means`."""
        through = np.cumsum(means[:, self._axis.codes(np.arange(self._axis.size + 1))], axis=1)
        found: Ints = through[self._possible][self._end - 1]
        return found

    def _place(self, class_of: Ints, codes: Codes) -> Ints:
        cells: Ints = self._cell[class_of, self._axis.positions(codes[self._axis.name])]
        return cells


def _possible_values(axis: CategoryAxis, region: Region, present: Combinations | None) -> Mask:
    """Whether each class may hold each position, or last a missing value, as (classes, positions + 1)."""
    possible = np.zeros((len(region), axis.size + 1), bool)
    if present is not None:
        possible[present.class_of, axis.positions(present.codes[axis.name])] = True
    else:
        piece, place = unroll(region.stop - region.start)
        possible[region.class_of[piece], region.start[piece] + place] = True
        possible[:, -1] = region.missing
    return possible
