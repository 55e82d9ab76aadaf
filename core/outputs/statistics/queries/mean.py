"""The mean of a column in each group."""

import math
from collections.abc import Sequence

import numpy as np

from fedanon.core.outputs.statistics.estimates import DECIMALS, Estimates, rounded
from fedanon.core.outputs.statistics.queries.base import ChartStyle
from fedanon.core.outputs.statistics.queries.blocks import Rows, Totals
from fedanon.core.outputs.statistics.queries.moments import Moments
from fedanon.core.outputs.statistics.queries.number import narrowest_first
from fedanon.crypto.noise import Noise


class Mean(Moments):
    """The noisy centred sum over the noisy count, put back into the column's own unit."""

    def count(self, rows: Rows) -> list[Totals]:
        rows, centred = self.centred(rows)
        return [rows.tally(), rows.total(centred)]

    def estimate(self, counters: list[int], noises: Sequence[Noise]) -> Estimates:
        counts, sums = np.array(counters, np.float64).reshape(2, -1)
        means = self.centred_means(counts, sums, noises)
        start, step = float(self.domain.minimum), float(self.domain.step)
        mean, low, high = (start + step * (d + self.radius) / 2 for d in (means.mean, means.low, means.high))
        return rounded(mean, low, high, DECIMALS + max(-self.domain.step.adjusted(), 0), means.defined)

    def worst_error(self, spreads: Sequence[float]) -> float:
        count, total = spreads
        return math.hypot(total, self.radius * count) * (float(self.domain.step) / 2)

    def chart(self) -> ChartStyle:
        return narrowest_first(from_zero=False, rounded=True)
