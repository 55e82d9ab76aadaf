"""A query's values and their 95% intervals, as they are published."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fedanon.core.arrays import Floats

Value = int | float | str | None
DECIMALS = 4


@dataclass(frozen=True)
class Estimates:
    """One entry for each cell: group after group, and within a group in the order of its kind's `details`.

    A value is None where the noise leaves it undefined.
    """

    values: Sequence[Value]
    lows: Sequence[Value]
    highs: Sequence[Value]


def rounded(
    values: Floats, lows: Floats, highs: Floats, decimals: int, defined: NDArray[np.bool_] | None = None
) -> Estimates:
    """From arrays with one entry for each cell. Intervals are rounded outward. Adding zero turns −0.0 into 0.0."""
    scale = float(10**decimals)
    shown = (np.rint(values * scale) / scale + 0.0).astype(object)
    if defined is not None:
        shown[~defined] = None
    return Estimates(
        shown.tolist(), (np.floor(lows * scale) / scale + 0.0).tolist(), (np.ceil(highs * scale) / scale + 0.0).tolist()
    )


def determined(*columns: Floats, defined: NDArray[np.bool_], decimals: int) -> Estimates:
    """As `rounded`, of values, lows and highs. A cell that is not defined has no interval either."""
    values, lows, highs = columns
    shown = rounded(values, lows, highs, decimals, defined)
    ends = np.where(defined, np.array([shown.lows, shown.highs], object), None)  # type: ignore[call-overload]
    return Estimates(shown.values, *ends.tolist())
