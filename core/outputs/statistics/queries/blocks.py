"""Blocks of counters: what one row may add to them, and adding up a site's rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

_LIMB = 30
# Exact counters as Python integers, since they can pass 64 bits.
Totals = NDArray[Any]


@dataclass(frozen=True)
class Block:
    """Counters with the same noise, `size` in each group. A row adds from `low` to `high` to `layers` of them."""

    name: str
    low: int = 0
    high: int = 1
    size: int = 1
    layers: int = 1

    @property
    def magnitude(self) -> int:
        return max(-self.low, self.high, 1)


@dataclass(frozen=True)
class Sensitivity:
    """The most that neighbouring data sets' counters differ: in L1, in squared L2, and in how many differ at all."""

    l1: int
    l2_squared: int
    changed: int


@dataclass(frozen=True)
class Rows:
    """A site's rows, sorted into a query's groups. Every array has one entry for each distinct row."""

    groups: int
    group_of: NDArray[np.int64] = field(repr=False)
    counts: NDArray[np.int64] = field(repr=False)  # how often the row occurs
    codes: Mapping[str, NDArray[np.int64]] = field(repr=False)  # by column. A domain's size stands for missing

    def where(self, kept: NDArray[np.bool_]) -> "Rows":
        """Only the rows that `kept` marks."""
        codes = {name: column[kept] for name, column in self.codes.items()}
        return Rows(self.groups, self.group_of[kept], self.counts[kept], codes)

    def tally(self) -> Totals:
        """The number of rows in each group."""
        return _add_up(self.group_of, self.groups, self.counts)

    def histogram(self, bin_of: NDArray[np.int64], bins: int) -> Totals:
        """The number of rows as (groups, bins), given each row's bin."""
        return _add_up(self.group_of * bins + bin_of, self.groups * bins, self.counts).reshape(self.groups, bins)

    def total(self, values: NDArray[np.int64]) -> Totals:
        """Each group's sum, given each row's value. In two limbs, since 2³² values of 60 bits would overflow one."""
        high = _add_up(self.group_of, self.groups, self.counts * (values >> _LIMB))
        low = _add_up(self.group_of, self.groups, self.counts * (values & (2**_LIMB - 1)))
        return np.asarray(high * 2**_LIMB + low)


def _add_up(places: NDArray[np.int64], size: int, amounts: NDArray[np.int64]) -> Totals:
    totals = np.zeros(size, np.int64)
    np.add.at(totals, places, amounts)
    return totals.astype(object)
