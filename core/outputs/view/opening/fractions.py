"""Each column's means as fractions from 0 to 1, whose two terms are linear forms of a histogram and stay secret."""

from functools import partial

import numpy as np

from fedanon.core.arrays import Ints, Mask
from fedanon.core.outputs.ragged import starts, unroll
from fedanon.core.outputs.view.opening.grids import Codes, Slab, prefix_sums
from fedanon.core.outputs.view.state.axis import CategoryAxis, NumberAxis
from fedanon.core.outputs.view.state.means import NO_FIGURE, SMALLEST_CLASS
from fedanon.core.outputs.view.state.partition import Combinations
from fedanon.core.outputs.view.state.region import Region
from fedanon.core.protocol.tally import NOWHERE

# A value's worth is two hexadecimal digits, and sites count the persons who have each digit.
_DIGIT_BITS, _DIGITS = 4, 16
MOST_WORTH = _DIGITS * _DIGITS - 1


class NumberFractions:
    """For each class whose label is a range: how far along it the mean of the known values lies.

    A value is worth 0 at the least end and `top` at the greatest, so the fraction is Σ worth / (top × known).
    After those come the shares of missing values, for each class that has both kinds.
    A fraction whose denominator is under its `least` rests on too few known values to be shown.
    """

    def __init__(self, axis: NumberAxis, region: Region, steps: Ints) -> None:
        self._axis, (self._first, self._last) = axis, region.hull
        span = self._last - self._first
        is_asked, is_mixed = (span > 0) & (steps > 0), region.missing & (region.pieces > 0) & (steps > 0)
        self._asked, self._mixed = np.flatnonzero(is_asked), np.flatnonzero(is_mixed)
        self._fraction_of, self._share_of = (np.where(own, own.cumsum() - 1, NOWHERE) for own in (is_asked, is_mixed))
        self.class_of: Ints = np.concatenate([self._asked, self._mixed])
        self.draw: Ints = np.repeat([0, 1], [len(self._asked), len(self._mixed)])
        self._top = np.full_like(span, MOST_WORTH) if axis.domain.log else np.minimum(span, MOST_WORTH)
        self.least: Ints = (SMALLEST_CLASS * self._top * is_mixed)[self.class_of] * (self.draw == 0)
        self.slabs = [Slab(_DIGITS * len(self._asked), partial(self._place, shift)) for shift in (0, _DIGIT_BITS)]
        self.slabs += [Slab(2 * len(self._mixed), self._place_missing)] if len(self._mixed) else []

    def terms(self, low: Ints, high: Ints, by_missing: Ints | None = None) -> tuple[Ints, Ints]:
        """By fraction, its numerator and denominator, from the slabs' counts or shares of them."""
        by_missing = low[:0] if by_missing is None else by_missing
        dtype, low, high = low.dtype, low.reshape(-1, _DIGITS), high.reshape(-1, _DIGITS)
        worth = (low + _DIGITS * high) @ np.arange(_DIGITS, dtype=dtype)
        most, (known, missing) = (
            low.sum(axis=1, dtype=dtype) * self._top[self._asked].astype(dtype),
            by_missing.reshape(-1, 2).T,
        )
        return np.concatenate([worth, missing]), np.concatenate([most, known + missing])

    def means(self, rounded: Ints) -> Ints:
        """As `Means` has them. A mean that was not asked for is 0."""
        means = np.tile([0, NO_FIGURE], (len(self._first), 1))
        means[self.class_of, self.draw] = rounded
        return means

    def rounded(self, means: Ints) -> Ints:
        """The inverse of `means`. An older file has no figure for missing values."""
        return np.maximum(means[self.class_of, self.draw], NO_FIGURE * self.draw)

    def _place_missing(self, class_of: Ints, codes: Codes) -> Ints:
        share = self._share_of[class_of]
        return np.where(share == NOWHERE, NOWHERE, 2 * share + (codes[self._axis.name] == self._axis.size))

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

    Shares are differences of these running totals, which one draw rounds alike. So none is negative, and they add up
    to 1. Were each share rounded alone, the way that they miss 1 in sum could show every exact count.
    """

    def __init__(self, axis: CategoryAxis, region: Region, present: Combinations | None, steps: Ints) -> None:
        self._axis, self._steps = axis, steps
        self._possible = _possible_values(axis, region, present) & (steps > 0)[:, None]
        # The histogram has a cell for each possible value, class after class.
        self._cell = np.where(self._possible, np.cumsum(self._possible).reshape(self._possible.shape) - 1, NOWHERE)
        values = self._possible.sum(axis=1)
        self.class_of, place = unroll(np.maximum(values - 1, 0))
        self.draw: Ints = np.zeros_like(self.class_of)
        self.least: Ints = np.zeros_like(self.class_of)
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
        found: Ints = np.maximum(through[self._possible][self._end - 1], 0)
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
