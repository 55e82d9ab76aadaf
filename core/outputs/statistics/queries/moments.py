"""Means and variances, from a count and centred sums."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fedanon.core.arrays import Floats
from fedanon.core.outputs.statistics.estimates import DECIMALS, Estimates, rounded, spread
from fedanon.core.outputs.statistics.queries.base import ChartStyle, amount
from fedanon.core.outputs.statistics.queries.blocks import Adds, Block
from fedanon.core.outputs.statistics.queries.number import ValueKind, narrowest_first
from fedanon.core.spec.shadows import Codes
from fedanon.crypto.noise import Noise

_PERSONS = 1000
_LARGEST_SQUARE = 2**28


@dataclass(frozen=True)
class CentredMeans:
    """The mean of d and its interval. Every array has one entry for each group."""

    defined: NDArray[np.bool_]  # where the count is clear of its noise
    count: Floats  # the noisy count, or where it is not clear, a stand-in that is safe to divide by
    mean: Floats
    low: Floats
    high: Floats


class Moments(ValueKind):
    """A value counts as d = 2·code − radius, which is centred on zero and so needs the least noise."""

    @property
    def radius(self) -> int:
        return self.values.size - 1

    def counters(self) -> tuple[Block, ...]:
        return Block("count"), Block("centred sum", -self.radius, self.radius)

    def adds(self, codes: Codes) -> list[Adds]:
        return [Adds(), Adds(amount=2 * self.units(codes) - self.radius)]

    def centred_means(self, counts: Floats, sums: Floats, noises: Sequence[Noise]) -> CentredMeans:
        """From each group's noisy count and sum of d.

        The interval holds every μ for which sum − μ·count is within its own noise (Fieller's method).
        """
        radius, count_spread, sum_spread = self.radius, spread(noises[0]), spread(noises[1])
        defined = counts > count_spread
        count = np.where(defined, counts, 2 * count_spread + 1)
        curvature = (count - count_spread) * (count + count_spread)
        reach = np.sqrt(sum_spread * sum_spread * curvature + count_spread * count_spread * sums * sums)
        low = np.where(defined, (sums * count - reach) / curvature, -radius)
        high = np.where(defined, (sums * count + reach) / curvature, radius)
        mean, low, high = (np.clip(values, -radius, radius) for values in (sums / count, low, high))
        return CentredMeans(defined, count, mean, low, high)

    @abstractmethod
    def worst_error(self, spreads: Sequence[float]) -> float:
        """The error times the group's size, when all its values lie at one end of the domain."""

    def reach(self, noises: Sequence[Noise], persons: float) -> float:
        spreads = [spread(noise) for noise in noises]
        return self.worst_error(spreads) / (persons - spreads[0]) if persons > spreads[0] else math.inf

    def describe(self, noises: Sequence[Noise]) -> str:
        spreads = [spread(noise) for noise in noises]
        # A group that is not well clear of the count's noise has no value, or a far larger error.
        persons = max(_PERSONS, 10 ** len(str(math.ceil(10 * spreads[0]))))
        most = self.worst_error(spreads) / (persons - spreads[0])
        return f"up to ±{amount(most)} in a group of {persons:,}, and more in a smaller one."


class Mean(Moments):
    """The noisy centred sum over the noisy count, put back into the column's own unit."""

    def estimate(self, counters: list[int], noises: Sequence[Noise]) -> Estimates:
        counts, sums = np.array(counters, np.float64).reshape(2, -1)
        means = self.centred_means(counts, sums, noises)
        start, step = float(self.values.minimum), float(self.values.step)
        mean, low, high = (start + step * (d + self.radius) / 2 for d in (means.mean, means.low, means.high))
        return rounded(mean, low, high, DECIMALS + max(-self.domain.step.adjusted(), 0), means.defined)

    def worst_error(self, spreads: Sequence[float]) -> float:
        count, total = spreads
        return math.hypot(total, self.radius * count) * (float(self.values.step) / 2)

    def chart(self) -> ChartStyle:
        return narrowest_first(from_zero=False, rounded=True)


class Variance(Moments):
    """The population's, from a mean's counters and the sum of 2d² − radius², which is centred on zero as d is."""

    @property
    def coarse(self) -> int:
        """Squares are counted in so many units, so that all persons' together fit the 64 bits of a share."""
        return max(-(-(self.radius**2) // _LARGEST_SQUARE), 1)

    def counters(self) -> tuple[Block, ...]:
        largest = -(-(self.radius**2) // self.coarse)
        return (*super().counters(), Block("centred squares", -largest, largest))

    def adds(self, codes: Codes) -> list[Adds]:
        count, centred = super().adds(codes)
        squares = 2 * centred.amount**2 - self.radius**2
        return [count, centred, Adds(amount=(squares + self.coarse // 2) // self.coarse)]

    def estimate(self, counters: list[int], noises: Sequence[Noise]) -> Estimates:
        """The interval is the first-order error, at the worst mean and count in their own intervals."""
        counts, sums, square_sums = np.array(counters, np.float64).reshape(3, -1)
        count_spread, sum_spread, squares_spread = (spread(noise) for noise in noises)
        square_sums, squares_spread = square_sums * self.coarse, squares_spread * self.coarse
        means, limit = self.centred_means(counts, sums, noises), float(self.radius**2)
        squares = np.clip(square_sums / means.count, -limit, limit)  # the mean of 2d² − radius²
        variance = np.clip((squares + limit) / 2 - means.mean * means.mean, 0, limit)

        farthest = np.maximum(-means.low, means.high)
        slope_at_farthest = np.abs(2 * farthest * farthest - squares / 2)
        slope_at_mean = np.abs(2 * means.mean * means.mean - squares / 2)
        from_count = np.maximum(slope_at_farthest, slope_at_mean) * count_spread
        from_sum = 2 * farthest * sum_spread
        from_squares = squares_spread / 2
        error = np.sqrt(from_squares * from_squares + from_sum * from_sum + from_count * from_count)
        reach = error / (means.count - count_spread)
        low = np.where(means.defined, np.maximum(variance - reach, 0), 0)
        high = np.where(means.defined, np.minimum(variance + reach, limit), limit)

        unit, decimals = float(self.values.step**2) / 4, DECIMALS + 2 * max(-self.domain.step.adjusted(), 0)
        return rounded(variance * unit, low * unit, high * unit, decimals, means.defined)

    def worst_error(self, spreads: Sequence[float]) -> float:
        count, total, squares = spreads
        radius, half_step = self.radius, float(self.values.step) / 2
        return math.hypot(squares * self.coarse / 2, 2 * radius * total, 1.5 * radius**2 * count) * half_step**2

    def chart(self) -> ChartStyle:
        return narrowest_first(from_zero=True, rounded=True)
