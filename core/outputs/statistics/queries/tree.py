"""Quantiles and counts in ranges, from a count for every node of an `IntervalTree`."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedanon.core.arrays import Floats
from fedanon.core.errors import InputError
from fedanon.core.outputs.statistics.estimates import DECIMALS, Estimates, rounded, spread
from fedanon.core.outputs.statistics.intervals import IntervalTree
from fedanon.core.outputs.statistics.queries.base import ChartStyle, amount
from fedanon.core.outputs.statistics.queries.blocks import Adds, Block
from fedanon.core.outputs.statistics.queries.number import NumberKind, narrowest_first
from fedanon.core.spec.domain import DateDomain, plain
from fedanon.core.spec.shadows import Codes
from fedanon.crypto.noise import Noise

MAX_BUCKETS = 4096


class TreeKind(NumberKind):
    """A row adds one to a node of each level. Within a group the counters go level by level, from the leaves."""

    takes_dates = True

    @property
    def bucket(self) -> int:
        """How many of the column's bins make one leaf."""
        return 1

    @cached_property
    def tree(self) -> IntervalTree:
        return IntervalTree(-(-self.domain.size // self.bucket))

    def counters(self) -> tuple[Block, ...]:
        return (Block("tree", size=sum(self.tree.sizes), layers=len(self.tree.sizes)),)

    def adds(self, codes: Codes) -> list[Adds]:
        leaf_of, tree = codes[self.column].astype(np.int64) // self.bucket, self.tree
        firsts = np.cumsum([0, *tree.sizes[:-1]])
        return [Adds(np.stack([first + leaf_of // tree.fanout**level for level, first in enumerate(firsts)]))]

    def levels(self, counters: list[int]) -> list[Floats]:
        """The best estimate of every node, as (groups, nodes) by level, the root last."""
        return self.tree.consistent(np.array(counters, np.float64).reshape(-1, sum(self.tree.sizes)))


class Quantile(TreeKind):
    """For each q, the least value with a share q of the persons at or below it, from the running sum of the leaves."""

    keys = ("column", "q")
    measure = " in q"

    def check(self) -> None:
        if not self.query.q:
            raise InputError(f"{self.query.place}: a quantile needs q. Add, for example, q = [0.25, 0.5, 0.75].")
        super().check()

    @property
    def bucket(self) -> int:
        return -(-self.domain.size // MAX_BUCKETS)

    def details(self) -> list[dict[str, Any]]:
        return [{"q": q} for q in self.query.q]

    def estimate(self, counters: list[int], noises: Sequence[Noise]) -> Estimates:
        """The interval holds every value that could be the quantile, given the noise in the counts."""
        levels, noise = self.levels(counters), spread(noises[0])
        running, total = np.cumsum(levels[0], axis=1), levels[-1]
        defined = total[:, 0] > noise * np.sqrt(self.tree.variances()[-1][0])
        leaves = np.stack([self._leaves(q, running - q * total, noise, defined) for q in self.query.q], axis=-1)

        first_codes = leaves.reshape(3, -1) * self.bucket
        last_codes = np.minimum(first_codes + self.bucket, self.domain.size) - 1
        ends = last_codes[2] + self.domain.stepped  # of the last bin, since a value can lie anywhere in it
        middles, lows, highs = (
            [self.domain.edge(code) for code in codes.tolist()]
            for codes in ((first_codes[0] + last_codes[0]) // 2, first_codes[1], ends)
        )
        is_known = defined.repeat(len(self.query.q))
        values = [middle if known else None for middle, known in zip(middles, is_known, strict=True)]
        return Estimates(values, lows, highs)

    def _leaves(self, q: float, excess: Floats, noise: float, defined: NDArray[np.bool_]) -> NDArray[np.int64]:
        """The leaf of the quantile, and the first and last of its interval, as (3, groups).

        `excess` is (groups, leaves): the persons up to and including a leaf, less the share q of all.
        """
        last = self.tree.leaves - 1
        excess = excess + 1e-6  # or an exact tie could be lost to rounding
        margin = noise * np.sqrt(self.tree.rank_variances(q))
        maybe_enough, maybe_short = excess >= -margin, excess < margin
        # Counting, not searching, since noisy running sums can cross the target more than once.
        best = np.sum(excess < 0, axis=1)
        lowest = np.where(defined, np.argmax(maybe_enough, axis=1), 0)
        highest = np.where(defined, np.max(maybe_short * np.arange(1, last + 2), axis=1), last)
        return np.stack([best, lowest, highest]).clip(max=last)

    def reach(self, noises: Sequence[Noise], persons: float) -> float:
        widest = max(float(self.tree.rank_variances(q).max()) for q in self.query.q)
        return spread(noises[0]) * math.sqrt(widest) / persons

    def describe(self, noises: Sequence[Noise]) -> str:
        error = f"up to ±{amount(self.reach(noises, 1))} places in the ranking of a group's persons."
        if self.bucket > 1:
            return f"{error} The answer is the middle of a bucket of {self.bucket:,} bins."
        if self.domain.stepped:
            return f"{error} The answer is rounded down to its bin, by less than {plain(self.domain.step)}."
        return error

    def chart(self) -> ChartStyle:
        dates = self.domain if isinstance(self.domain, DateDomain) else None
        chart = narrowest_first(from_zero=False, rounded=False, dates=dates)
        return replace(chart, label=lambda details: f"q = {details[0]}")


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

    def reach(self, noises: Sequence[Noise], persons: float) -> float:
        return spread(noises[0]) * math.sqrt(max(float(level.max()) for level in self.tree.variances()))

    def describe(self, noises: Sequence[Noise]) -> str:
        return f"up to ±{amount(self.reach(noises, 0))} persons in each range."

    def chart(self) -> ChartStyle:
        return ChartStyle(
            "the widest ranges",
            rank=lambda row: -int(row[-5]),  # the level
            whole_ranks=True,  # a part of a level would look like the whole
            label=lambda details: details[-1],
            rounded=True,
        )
