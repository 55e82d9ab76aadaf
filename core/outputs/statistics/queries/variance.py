"""The population variance of a column in each group."""

import math
from collections.abc import Sequence

import numpy as np

from fedanon.core.outputs.statistics.error import spread
from fedanon.core.outputs.statistics.estimates import DECIMALS, Estimates, rounded
from fedanon.core.outputs.statistics.queries.base import ChartStyle
from fedanon.core.outputs.statistics.queries.blocks import Block, Rows, Totals
from fedanon.core.outputs.statistics.queries.moments import Moments
from fedanon.core.outputs.statistics.queries.number import narrowest_first
from fedanon.crypto.noise import Noise


class Variance(Moments):
    """A mean's counters, and the sum of 2d² − radius², which is centred on zero as d is."""

    def counters(self) -> tuple[Block, ...]:
        return (*super().counters(), Block("centred squares", -(self.radius**2), self.radius**2))

    def count(self, rows: Rows) -> list[Totals]:
        rows, centred = self.centred(rows)
        return [rows.tally(), rows.total(centred), rows.total(2 * centred**2 - self.radius**2)]

    def estimate(self, counters: list[int], noises: Sequence[Noise]) -> Estimates:
        """The interval is the first-order error, at the worst mean and count in their own intervals."""
        counts, sums, square_sums = np.array(counters, np.float64).reshape(3, -1)
        count_spread, sum_spread, squares_spread = (spread(noise) for noise in noises)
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

        step = self.domain.step
        unit, decimals = float(step * step) / 4, DECIMALS + 2 * max(-step.adjusted(), 0)
        return rounded(variance * unit, low * unit, high * unit, decimals, means.defined)

    def worst_error(self, spreads: Sequence[float]) -> float:
        count, total, squares = spreads
        radius, half_step = self.radius, float(self.domain.step) / 2
        return math.hypot(squares / 2, 2 * radius * total, 1.5 * radius**2 * count) * half_step**2

    def chart(self) -> ChartStyle:
        return narrowest_first(from_zero=True, rounded=True)
