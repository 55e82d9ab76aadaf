"""What all kinds of stratum need: an intercept that balances the residuals, and long matrices a piece at a time."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from fedanon.core.arrays import Floats

_PIECE = 2**14
_TOLERANCE = 1e-6


def falling_root(
    parts: Callable[[float], tuple[Floats, Floats]], low: float, high: float, start: float
) -> tuple[Floats, Floats]:
    """`parts` where its residuals add up to 0. It gives them at an intercept, with how fast each falls there.

    Newton's steps are taken while they halve the sum. Otherwise the interval is halved, which cannot fail.
    """
    at, before = min(max(start, low), high), np.inf
    for _ in range(300):
        residuals, slopes = parts(at)
        total, slope = float(residuals.sum()), float(slopes.sum())
        if abs(total) <= _TOLERANCE * np.abs(residuals).max() or low == high:
            break
        low, high = (at, high) if total > 0 else (low, at)
        step = at + total / slope if slope and abs(total) < before / 2 else low
        at, before = step if low < step < high else (low + high) / 2, abs(total)
        if at in (low, high):
            break
    return residuals, slopes


def pieces(terms: NDArray[np.float32]) -> Iterator[tuple[slice, Floats]]:
    """Runs of rows, with their terms in double precision."""
    for start in range(0, terms.shape[1], _PIECE):
        yield slice(start, start + _PIECE), terms[:, start : start + _PIECE].astype(np.float64)
