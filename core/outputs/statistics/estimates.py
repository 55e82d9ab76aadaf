"""A query's values and their 95% intervals, from the size of all sites' noise together. Nothing here draws noise."""

import bisect
import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from fedanon.core.arrays import Floats
from fedanon.crypto.noise import GaussianShares, LaplaceShares, Noise

Value = int | float | str | None
DECIMALS = 4
_TAIL = 0.025
_NORMAL_QUANTILE = 1.959964
# The 95% point of the Laplace, in standard deviations. Sums of several Laplaces lie between it and the normal.
_LAPLACE_QUANTILE = 2.1184
_CHEBYSHEV_QUANTILE = 4.4722
# Beyond these scales the integers are so fine that the distribution's shape no longer changes.
_FINE_LAPLACE, _FINE_GAUSSIAN = 2000, 3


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


def deviation(noise: Noise) -> float:
    """The standard deviation, to six digits so that platforms agree."""
    if isinstance(noise, LaplaceShares):
        variance = noise.sites / noise.honest * 2 * math.exp(-1 / noise.scale) / math.expm1(-1 / noise.scale) ** 2
    elif noise.scale > _FINE_GAUSSIAN:
        variance = noise.sites * noise.scale**2
    else:
        variance = noise.sites * math.fsum(x * x * mass for x, mass in _gaussian_masses(noise.scale).items())
    return float(f"{math.sqrt(variance):.6g}")


@lru_cache(maxsize=1024)
def half_width(noise: Noise) -> int:
    """The least w such that the noise lies within ±w at least 95% of the time."""
    if isinstance(noise, GaussianShares):
        return _gaussian_half_width(noise)
    if noise.scale > _FINE_LAPLACE:
        fine = half_width(LaplaceShares(_FINE_LAPLACE, noise.honest, noise.sites))
        return math.ceil((fine + 1) * Fraction(noise.scale) / _FINE_LAPLACE)
    # The noise is X − Y, for two negative binomials of this shape.
    shape, steps = noise.sites / noise.honest, np.arange(1, 30 * noise.scale + 30)
    ratios = math.exp(-1 / noise.scale) * (steps + shape - 1) / steps
    masses = np.cumprod(np.concatenate([[(-math.expm1(-1 / noise.scale)) ** shape], ratios]))
    above = 1 - np.cumsum(masses)

    def covers(width: int) -> bool:
        return bool(np.sum(masses[: len(masses) - width] * above[width:]) <= _TAIL)

    return bisect.bisect_left(range(len(masses)), True, key=covers)


def spread(noise: Noise) -> float:
    """A half-width that still covers about 95% when several counters' spreads are combined as a root sum of squares."""
    sigma = deviation(noise)
    usual = sigma * (_LAPLACE_QUANTILE if isinstance(noise, LaplaceShares) else _NORMAL_QUANTILE)
    # Noise comes in whole steps, and an interval that ends just short of one loses all of its mass.
    return min(max(usual + 0.5, 1), _CHEBYSHEV_QUANTILE * sigma)


def _gaussian_half_width(noise: GaussianShares) -> int:
    if noise.scale > _FINE_GAUSSIAN:
        return math.ceil(_NORMAL_QUANTILE * noise.scale * math.sqrt(noise.sites) - 0.5)
    share, masses = np.array(list(_gaussian_masses(noise.scale).values())), np.ones(1)
    for _ in range(noise.sites):
        masses = np.convolve(masses, share)
    return len(masses) // 2 - int(np.sum(np.cumsum(masses) <= _TAIL))


def _gaussian_masses(scale: float) -> dict[int, float]:
    reach = math.ceil(9 * scale)
    weights = {x: math.exp(-x * x / (2 * scale**2)) for x in range(-reach, reach + 1)}
    total = math.fsum(weights.values())
    return {x: weight / total for x, weight in weights.items()}
