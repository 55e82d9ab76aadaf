"""A hierarchy of interval counts, made consistent by least squares (Hay, Rastogi, Miklau and Suciu 2010).

Going up, each node's own count is averaged with the sum of its children, each by its precision. Going down, what a
node then differs from its children's sum is shared among them by their variances. Variances are in units of one
counter's. Only +, −, × and ÷ are used, in a fixed order, so that every platform gets the same bits.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedanon.core.arrays import Floats

MAX_FANOUT = 16


@dataclass(frozen=True)
class IntervalTree:
    """Level 0 is the leaves. The root is not measured: its children tell it better than a share of ε would."""

    leaves: int

    @cached_property
    def depth(self) -> int:
        return next(depth for depth in range(1, 64) if MAX_FANOUT**depth >= self.leaves)

    @cached_property
    def fanout(self) -> int:
        return next(fanout for fanout in range(1, MAX_FANOUT + 1) if fanout**self.depth >= self.leaves)

    @cached_property
    def sizes(self) -> list[int]:
        """The nodes of each measured level."""
        return [-(-self.leaves // self.fanout**level) for level in range(self.depth)]

    def consistent(self, counters: Floats) -> list[Floats]:
        """The best estimate of every node, as (groups, nodes) by level, the root last."""
        measured = np.split(counters, np.cumsum(self.sizes)[:-1], axis=1)
        upward = [measured[0]]
        for level in range(1, self.depth):
            below = self._sums(upward[-1])
            upward.append(below + self._subtree_variances[level] * (measured[level] - below))
        estimates = [self._sums(upward[-1])]
        for level in reversed(range(self.depth)):
            gap = self._inherit(estimates[0] - self._sums(upward[level]), level)
            estimates.insert(0, upward[level] + self._weights(level) * gap)
        return estimates

    def variances(self) -> list[Floats]:
        """The variance of every node's estimate, by level, the root last."""
        variances = [self._subtree_variances[-1]]
        for level in reversed(range(self.depth)):
            weights, own = self._weights(level), self._subtree_variances[level]
            variances.insert(0, weights * weights * self._inherit(variances[0], level) + own * (1 - weights))
        return variances

    def rank_variances(self, q: float) -> Floats:
        """For each leaf, the variance of (the estimated count up to and including it) − q × (the estimated total).

        A child's error is its weight times its parent's, plus a part that is uncorrelated with all above. So the sum
        over a prefix is carried up the tree as a multiple of one node's error and a variance already settled.
        """
        node, multiple, settled = np.arange(self.leaves), np.ones(self.leaves), np.zeros(self.leaves)
        for variances in self._subtree_variances[:-1]:
            own = variances[node]
            left = self._running(variances).reshape(-1)[node] - own
            node = node // self.fanout
            family, covariance = self._sums(variances)[node], left + multiple * own
            settled = settled + left + multiple * multiple * own - covariance * covariance / family
            multiple = covariance / family
        root = float(self._subtree_variances[-1][0])
        return np.maximum(settled + (multiple - q) * (multiple - q) * root, 0)

    @cached_property
    def _subtree_variances(self) -> list[Floats]:
        """Of each node's estimate from its own subtree alone."""
        variances = [np.ones(self.leaves)]
        for _ in range(1, self.depth):
            below = self._sums(variances[-1])
            variances.append(below / (below + 1))
        return [*variances, self._sums(variances[-1])]

    def _weights(self, level: int) -> Floats:
        variances = self._subtree_variances[level]
        return variances / self._inherit(self._sums(variances), level)

    def _running(self, nodes: Floats) -> Floats:
        """Running sums among siblings, as (..., parents, fanout)."""
        padded = np.pad(nodes, [(0, 0)] * (nodes.ndim - 1) + [(0, -nodes.shape[-1] % self.fanout)])
        return np.cumsum(padded.reshape(*nodes.shape[:-1], -1, self.fanout), axis=-1)

    def _sums(self, nodes: Floats) -> Floats:
        return self._running(nodes)[..., -1]

    def _inherit(self, parents: Floats, level: int) -> Floats:
        return np.repeat(parents, self.fanout, axis=-1)[..., : self.sizes[level]]
