"""One value for each person from all of their rows.

A person's result rests on their own rows alone and is one code, however many rows they have. So under differential
privacy a person still moves each counter as one row does.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

Codes = NDArray[np.int32]


@dataclass(frozen=True)
class Owners:
    """Whose each row is. Persons are numbered from 0, in the order of their ids."""

    of_row: NDArray[np.int32] = field(repr=False)
    persons: int
    counts: NDArray[np.int64] | None = field(repr=False)  # from a database: how many rows each one stands for
    ranks: Callable[[bool], Codes | None] = field(repr=False)  # by row, lowest for the first or (True) the last
    in_file_order: bool

    def count(self, marked: NDArray[np.bool_]) -> NDArray[np.int64]:
        """For each person, how many of their rows are marked."""
        weights = None if self.counts is None else self.counts[marked]
        return np.bincount(self.of_row[marked], weights, self.persons).astype(np.int64)

    def take(self, how: str, codes: Codes, missing: int) -> Codes:
        """For each person the "min", "max", "first" or "last" of their rows' known codes, or `missing` if none is."""
        rows = np.flatnonzero(codes != missing)
        if how in ("min", "max"):
            rows = self._lowest(rows, codes[rows] if how == "min" else -codes[rows])
        else:
            last = how == "last"
            if (ranks := self.ranks(last)) is not None:
                rows = self._lowest(rows, ranks[rows])
            ties = rows if self.in_file_order else codes[rows]
            rows = self._lowest(rows, -ties if last else ties)
        taken = np.full(self.persons, missing, np.int32)
        taken[self.of_row[rows]] = codes[rows]
        return taken

    def _lowest(self, rows: NDArray[np.intp], keys: NDArray[np.int32] | NDArray[np.intp]) -> NDArray[np.intp]:
        """Those of `rows` that have their person's lowest key."""
        owners = self.of_row[rows]
        lowest = np.full(self.persons, np.iinfo(keys.dtype).max, keys.dtype)
        np.minimum.at(lowest, owners, keys)
        chosen: NDArray[np.intp] = rows[keys == lowest[owners]]
        return chosen
