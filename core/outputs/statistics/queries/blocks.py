"""Blocks of counters: what one row may add to them, and adding up a site's rows."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedanon.core.arrays import Ints
from fedanon.core.protocol.tally import NOWHERE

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
    is_grouped: bool = True  # else it has `size` counters in all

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
class Adds:
    """What each row adds to a block within its group: an amount, to one counter or, as (layers, rows), to several."""

    counter: Ints | int = field(default=0, repr=False)
    amount: Ints | int = field(default=1, repr=False)


@dataclass(frozen=True)
class Placed:
    """What each of a site's rows adds to a block, in all groups."""

    counters: int
    counter_of: Ints = field(repr=False)  # (layers, rows), or NOWHERE
    amounts: Ints = field(repr=False)

    def totals(self, counts: Ints) -> Totals:
        """Given how often each row occurs. In two limbs, since 2³² values of 60 bits would overflow one."""
        layer, row = np.nonzero(self.counter_of != NOWHERE)
        limbs = np.zeros((2, self.counters), np.int64)
        for limb, amounts in zip(limbs, np.divmod(self.amounts[row], 2**_LIMB), strict=True):
            np.add.at(limb, self.counter_of[layer, row], counts[row] * amounts)
        high, low = limbs.astype(object)
        return np.asarray(high * 2**_LIMB + low)
