"""Lists of different lengths, one for each class, kept flat so that a whole level is handled at once."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[Any]


def starts(lengths: Ints) -> Ints:
    offsets: Ints = np.cumsum(lengths) - lengths
    return offsets


def spread(lengths: Ints) -> tuple[Ints, Ints]:
    """For every item of lists with these lengths: the list that it is in, and its place there."""
    owner = np.repeat(np.arange(len(lengths)), lengths)
    return owner, np.arange(len(owner)) - starts(lengths)[owner]


def distinct(values: Ints) -> Ints:
    """Sorted, without repeats. Much faster than `np.unique`, which hashes."""
    values = np.sort(values)
    return values.compress(np.diff(values, prepend=-1) != 0)


def batches(costs: Ints, budget: int) -> Iterator[slice]:
    """Consecutive runs that each cost at most the budget, or hold one item."""
    totals, first = np.cumsum(costs), 0
    while first < len(costs):
        last = max(first + 1, int(np.searchsorted(totals, totals[first] - costs[first] + budget, "right")))
        yield slice(first, last)
        first = last


@dataclass(frozen=True, eq=False)
class Records:
    """A dataclass whose fields have one entry for each record: arrays, or tuples of Records."""

    def __len__(self) -> int:
        return len(getattr(self, fields(self)[0].name))

    def take(self, index: Ints) -> Self:
        """The records at these places, or where this mask is set."""
        values = (getattr(self, field.name) for field in fields(self))
        return type(self)(*(tuple(p.take(index) for p in v) if isinstance(v, tuple) else v[index] for v in values))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        joined: list[Any] = []
        for field in fields(cls):
            values = [getattr(part, field.name) for part in parts]
            if isinstance(values[0], tuple):
                joined.append(tuple(type(column[0]).join(column) for column in zip(*values, strict=True)))
            else:
                joined.append(np.concatenate(values))
        return cls(*joined)


def items(lengths: Ints, index: Ints) -> Ints:
    """Where the items of the chosen lists stand in the flat array."""
    owner, place = spread(lengths[index])
    found: Ints = starts(lengths)[index][owner] + place
    return found
