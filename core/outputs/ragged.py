"""Lists of different lengths, one for each class, kept flat so that a whole level is handled at once.

The lists [a, b], [] and [c] are the `lengths` [2, 0, 1] and the flat array of *items* [a, b, c].
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from fedanon.core.arrays import Ints, Mask


def starts(lengths: Ints) -> Ints:
    """By list, where its first item stands in the flat array."""
    return np.cumsum(lengths) - lengths


def unroll(lengths: Ints) -> tuple[Ints, Ints]:
    """By item: the list that it is in, and its place there."""
    list_of = np.repeat(np.arange(len(lengths)), lengths)
    return list_of, np.arange(len(list_of)) - starts(lengths)[list_of]


def items(lengths: Ints, chosen: Ints | Mask) -> Ints:
    """Where the items of the chosen lists stand in the flat array."""
    list_of, place = unroll(lengths[chosen])
    return starts(lengths)[chosen][list_of] + place


def distinct(values: Ints) -> Ints:
    """Values that are not negative, sorted and without repeats. Much faster than `np.unique`, which hashes."""
    values = np.sort(values)
    return values.compress(np.diff(values, prepend=-1) != 0)


def batches(costs: Ints, budget: int) -> Iterator[slice]:
    """Consecutive runs that each cost at most the budget, or hold one item."""
    totals, first = np.cumsum(costs), 0
    while first < len(costs):
        spent = totals[first] - costs[first]
        stop = max(first + 1, int(np.searchsorted(totals, spent + budget, "right")))
        yield slice(first, stop)
        first = stop


@dataclass(frozen=True, eq=False)
class Records:
    """A dataclass whose fields have one entry for each record: arrays, or tuples of Records."""

    def __len__(self) -> int:
        return len(getattr(self, fields(self)[0].name))

    def take(self, index: Ints | Mask) -> Self:
        """The records at these places, or where this mask is set."""
        values = (getattr(self, field.name) for field in fields(self))
        return type(self)(*(tuple(p.take(index) for p in v) if isinstance(v, tuple) else v[index] for v in values))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """The records of all parts, one part after another."""
        joined: list[Any] = []
        for field in fields(cls):
            values = [getattr(part, field.name) for part in parts]
            if isinstance(values[0], tuple):
                joined.append(tuple(type(column[0]).join(column) for column in zip(*values, strict=True)))
            else:
                joined.append(np.concatenate(values))
        return cls(*joined)
