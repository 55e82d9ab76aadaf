"""Each query's values and 95% intervals, from its noisy counters alone.

Every member must get the same bytes, so floats see only operations that IEEE 754 rounds one way, in a fixed order.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedanon.core.parts.statistics.calibration import NoisyQuery
from fedanon.core.parts.statistics.error import half_width, spread
from fedanon.core.parts.statistics.intervals import Floats

Value = int | float | str | None
DECIMALS = 4


@dataclass(frozen=True)
class Estimates:
    """Cells in order: group after group, and within a group one for each of `details`."""

    values: Sequence[Value]
    lows: Sequence[Value]
    highs: Sequence[Value]
    details: list[dict[str, Any]] = field(default_factory=lambda: [{}])


def estimate(query: NoisyQuery, counters: list[int]) -> Estimates:
    kind = query.layout.query.kind
    if kind in ("count", "sum"):
        return _totals(query, counters)
    noisy = np.array(counters, np.float64)
    if kind in ("mean", "variance"):
        return (_means if kind == "mean" else _variances)(query, noisy.reshape(len(query.parts), -1))
    levels = query.layout.tree.consistent(noisy.reshape(query.layout.groups, -1))
    return (_ranges if kind == "ranges" else _quantiles)(query, levels)


def _totals(query: NoisyQuery, counters: list[int]) -> Estimates:
    width = half_width(query.parts[0].noise)
    top, bottom = (query.layout.unit if query.layout.query.kind == "sum" else Fraction(1)).as_integer_ratio()

    def shifted(by: int) -> list[Value]:
        return [(n + by) * top if bottom == 1 else (n + by) * top / bottom for n in counters]

    return Estimates(shifted(0), shifted(-width), shifted(width))


def _centred_means(query: NoisyQuery, noisy: Floats) -> tuple[NDArray[np.bool_], Floats, Floats, Floats]:
    """Where the count is clear of its noise, and there the mean of d with its interval.

    The interval holds every μ for which sum − μ·count is within its own noise (Fieller's method).
    """
    radius, (count_spread, sum_spread) = query.layout.radius, (spread(part.noise) for part in query.parts[:2])
    defined = noisy[0] > count_spread
    count, total = np.where(defined, noisy[0], 2 * count_spread + 1), noisy[1]
    curvature = (count - count_spread) * (count + count_spread)
    reach = np.sqrt(sum_spread * sum_spread * curvature + count_spread * count_spread * total * total)
    low = np.where(defined, (total * count - reach) / curvature, -radius)
    high = np.where(defined, (total * count + reach) / curvature, radius)
    mean, low, high = (np.clip(values, -radius, radius) for values in (total / count, low, high))
    return defined, mean, low, high


def _means(query: NoisyQuery, noisy: Floats) -> Estimates:
    domain = query.layout.number
    defined, *centred = _centred_means(query, noisy)
    mean, low, high = (float(domain.minimum) + float(domain.step) * (d + query.layout.radius) / 2 for d in centred)
    return _rounded(mean, low, high, DECIMALS + max(-domain.step.adjusted(), 0), defined)


def _variances(query: NoisyQuery, noisy: Floats) -> Estimates:
    """The population variance. Its interval is the first-order error, at the worst mean and count in theirs."""
    step, limit = query.layout.number.step, float(query.layout.radius**2)
    count_spread, sum_spread, squares_spread = (spread(part.noise) for part in query.parts)
    defined, mean, low_mean, high_mean = _centred_means(query, noisy)
    count = np.where(defined, noisy[0], 2 * count_spread + 1)
    squares = np.clip(noisy[2] / count, -limit, limit)  # the mean of 2d² − radius²
    variance = np.clip((squares + limit) / 2 - mean * mean, 0, limit)
    farthest = np.maximum(-low_mean, high_mean)
    from_count = np.maximum(np.abs(2 * farthest * farthest - squares / 2), np.abs(2 * mean * mean - squares / 2))
    errors = (squares_spread / 2, 2 * farthest * sum_spread, from_count * count_spread)
    reach = np.sqrt(errors[0] * errors[0] + errors[1] * errors[1] + errors[2] * errors[2]) / (count - count_spread)
    low = np.where(defined, np.maximum(variance - reach, 0), 0)
    high = np.where(defined, np.minimum(variance + reach, limit), limit)
    unit = float(step * step) / 4
    return _rounded(variance * unit, low * unit, high * unit, DECIMALS + 2 * max(-step.adjusted(), 0), defined)


def _ranges(query: NoisyQuery, levels: list[Floats]) -> Estimates:
    """From the whole domain down to single values."""
    domain, tree = query.layout.number, query.layout.tree
    values = np.hstack(levels[::-1])
    reach = spread(query.parts[0].noise) * np.sqrt(np.concatenate(tree.variances()[::-1]))
    details = [
        {"level": level, "range": domain.span_label(first, min(first + tree.fanout**level, domain.size) - 1)}
        for level in range(tree.depth, -1, -1)
        for first in range(0, domain.size, tree.fanout**level)
    ]
    rounded = _rounded(values.ravel(), (values - reach).ravel(), (values + reach).ravel(), DECIMALS)
    return Estimates(rounded.values, rounded.lows, rounded.highs, details)


def _quantiles(query: NoisyQuery, levels: list[Floats]) -> Estimates:
    """The least value that has a share q of the persons at or below it.

    The interval holds every value at which that could be so, given the noise in the counts.
    """
    layout, tree, noise = query.layout, query.layout.tree, spread(query.parts[0].noise)
    running, total, last = np.cumsum(levels[0], axis=1), levels[-1], tree.leaves - 1
    defined = total[:, 0] > noise * np.sqrt(tree.variances()[-1][0])
    leaves = np.empty((3, layout.groups, len(layout.query.q)), np.int64)
    for index, q in enumerate(layout.query.q):
        # The nudge keeps an exact tie from being lost to rounding.
        excess, margin = running - q * total + 1e-6, noise * np.sqrt(tree.rank_variances(q))
        maybe_enough, maybe_short = excess >= -margin, excess < margin
        # Counting, not searching, since noisy running sums can cross the target more than once.
        leaves[0, :, index] = np.sum(excess < 0, axis=1)
        leaves[1, :, index] = np.where(defined, np.argmax(maybe_enough, axis=1), 0)
        beyond = np.max(maybe_short * np.arange(1, tree.leaves + 1), axis=1)
        leaves[2, :, index] = np.where(defined, beyond, last)
    first_codes = np.minimum(leaves, last).reshape(3, -1) * layout.bucket
    last_codes = np.minimum(first_codes + layout.bucket, layout.number.size) - 1
    middle, low, high = (
        [layout.number.edge(code) for code in codes.tolist()]
        for codes in ((first_codes[0] + last_codes[0]) // 2, first_codes[1], last_codes[2])
    )
    values = [value if known else None for value, known in zip(middle, defined.repeat(leaves.shape[2]), strict=True)]
    return Estimates(values, low, high, [{"q": q} for q in layout.query.q])


def _rounded(
    values: Floats, lows: Floats, highs: Floats, decimals: int, defined: NDArray[np.bool_] | None = None
) -> Estimates:
    """Intervals are rounded outward. Adding zero turns −0.0 into 0.0."""
    scale = float(10**decimals)
    shown = (np.rint(values * scale) / scale + 0.0).astype(object)
    if defined is not None:
        shown[~defined] = None
    return Estimates(
        shown.tolist(), (np.floor(lows * scale) / scale + 0.0).tolist(), (np.ceil(highs * scale) / scale + 0.0).tolist()
    )
