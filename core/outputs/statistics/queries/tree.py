"""What quantiles and ranges share: a count for every node of an `IntervalTree` over the column."""

from functools import cached_property

import numpy as np

from fedanon.core.arrays import Floats
from fedanon.core.outputs.statistics.intervals import IntervalTree
from fedanon.core.outputs.statistics.queries.blocks import Block, Rows, Totals
from fedanon.core.outputs.statistics.queries.number import NumberKind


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

    def count(self, rows: Rows) -> list[Totals]:
        rows, codes = self.with_value(rows)
        leaf_of, fanout = codes // self.bucket, self.tree.fanout
        levels = [rows.histogram(leaf_of // fanout**level, nodes) for level, nodes in enumerate(self.tree.sizes)]
        return [np.hstack(levels).reshape(-1)]

    def levels(self, counters: list[int]) -> list[Floats]:
        """The best estimate of every node, as (groups, nodes) by level, the root last."""
        return self.tree.consistent(np.array(counters, np.float64).reshape(-1, sum(self.tree.sizes)))
