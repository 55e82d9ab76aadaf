"""What means and variances share: a count and a centred sum, and the mean that follows from the two."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fedanon.core.arrays import Floats
from fedanon.core.outputs.statistics.error import spread
from fedanon.core.outputs.statistics.queries.base import amount
from fedanon.core.outputs.statistics.queries.blocks import Block, Rows
from fedanon.core.outputs.statistics.queries.number import NumberKind
from fedanon.crypto.noise import Noise

_PERSONS = 1000


@dataclass(frozen=True)
class CentredMeans:
    """The mean of d and its interval. Every array has one entry for each group."""

    defined: NDArray[np.bool_]  # where the count is clear of its noise
    count: Floats  # the noisy count, or where it is not clear, a stand-in that is safe to divide by
    mean: Floats
    low: Floats
    high: Floats


class Moments(NumberKind):
    """A value counts as d = 2·code − radius, which is centred on zero and so needs the least noise."""

    @property
    def radius(self) -> int:
        return self.domain.size - 1

    def counters(self) -> tuple[Block, ...]:
        return Block("count"), Block("centred sum", -self.radius, self.radius)

    def centred(self, rows: Rows) -> tuple[Rows, NDArray[np.int64]]:
        """The rows that have a value, and the d of each."""
        rows, codes = self.with_value(rows)
        return rows, 2 * codes - self.radius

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

    def describe(self, noises: Sequence[Noise]) -> str:
        spreads = [spread(noise) for noise in noises]
        # A group that is not well clear of the count's noise has no value, or a far larger error.
        persons = max(_PERSONS, 10 ** len(str(math.ceil(10 * spreads[0]))))
        most = self.worst_error(spreads) / (persons - spreads[0])
        return f"up to ±{amount(most)} in a group of {persons:,}, and more in a smaller one.{self.binning()}"
