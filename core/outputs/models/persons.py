"""How many persons the regressions' rows are. A person at two sites is in both strata, and adds less than two would.

Where persons are linked by id on four seats, one more blurred sum is opened: the complete cases, through the linker's
weights, so that each person counts once. Three seats could not hold the linker to weights of 0 and 1.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedanon.core.arrays import Ints
from fedanon.core.outputs.models.protection import Protection
from fedanon.core.protocol.tally import NOWHERE
from fedanon.crypto.noise import GaussianShares, Noise

STEP = "persons"
IS_USED = "is used"


@dataclass(frozen=True)
class UsedPersons:
    """The grid of that sum. It is opened once, so one draw of twice the variance stands for the two."""

    protection: Protection
    cells: int = 1
    slabs: int = 1

    def place(self, nodes: Ints, codes: Mapping[str, Ints]) -> NDArray[np.int64]:
        return np.where(codes[IS_USED] > 0, 0, NOWHERE).astype(np.int64)[None]

    @property
    def noises(self) -> Sequence[tuple[Noise, int]]:
        own = self.protection
        return [(GaussianShares(own.blur * own.units * math.sqrt(2 / (own.sites - 1)), own.sites - 1, own.sites), 1)]

    def counters(self, histogram: NDArray[Any]) -> NDArray[Any]:
        in_units: NDArray[Any] = histogram * histogram.dtype.type(self.protection.units)
        return in_units


def inflation(rows: float, persons: float | None) -> float:
    """By how much shared persons raise a variance, if their rows are alike: Σm² / Σm over persons with m rows.

    While nobody has over two, that is 3 − 2 · persons / rows. It is never under rows / persons.
    """
    if persons is None or persons >= rows:
        return 1
    return max(3 - 2 * persons / rows, rows / max(persons, 1))
