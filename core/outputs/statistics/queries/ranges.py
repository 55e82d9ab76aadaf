"""The number of persons in nested ranges of a column, from the whole domain down to single values."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fedanon.core.outputs.statistics.error import spread
from fedanon.core.outputs.statistics.estimates import DECIMALS, Estimates, rounded
from fedanon.core.outputs.statistics.queries.base import ChartStyle, amount
from fedanon.core.outputs.statistics.queries.tree import TreeKind
from fedanon.crypto.noise import Noise


class Ranges(TreeKind):
    """One result for each node of the tree, the root first."""

    def cells(self) -> int:
        return sum(self.tree.sizes) + 1

    def details(self) -> list[dict[str, Any]]:
        domain, tree = self.domain, self.tree
        return [
            {"level": level, "range": domain.span_label(first, min(first + tree.fanout**level, domain.size) - 1)}
            for level in range(tree.depth, -1, -1)
            for first in range(0, domain.size, tree.fanout**level)
        ]

    def estimate(self, counters: list[int], noises: Sequence[Noise]) -> Estimates:
        values = np.hstack(self.levels(counters)[::-1])
        reach = spread(noises[0]) * np.sqrt(np.concatenate(self.tree.variances()[::-1]))
        return rounded(values.ravel(), (values - reach).ravel(), (values + reach).ravel(), DECIMALS)

    def describe(self, noises: Sequence[Noise]) -> str:
        widest = max(float(level.max()) for level in self.tree.variances())
        return f"up to ±{amount(spread(noises[0]) * math.sqrt(widest))} persons in each range."

    def chart(self) -> ChartStyle:
        return ChartStyle(
            "the widest ranges",
            rank=lambda row: -int(row[-5]),  # the level
            whole_ranks=True,  # a part of a level would look like the whole
            label=lambda details: details[-1],
            rounded=True,
        )
