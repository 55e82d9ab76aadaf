"""The trustees of a descent. Their tests of validity count only the rows that were read today."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fedanon.core.arrays import Ints
from fedanon.core.outputs.follow_up.descent import READ, Descent
from fedanon.core.outputs.view.opening.grids import Codes
from fedanon.core.outputs.view.opening.opener import TreeRows
from fedanon.core.outputs.view.opening.validity import Judge
from fedanon.core.outputs.view.state.classes import Classes, Cuts
from fedanon.core.outputs.view.tree.trustees import Gather, Trustees
from fedanon.core.protocol.context import Context
from fedanon.core.protocol.tally import NOWHERE, Grid, Tally
from fedanon.crypto.circuits import all_of, non_negative
from fedanon.crypto.engine import Engine, together
from fedanon.crypto.shares import Bits, Sums


class OfStayers(Trustees):
    def __init__(self, ctx: Context, descent: Descent, tally: Tally, rows: TreeRows | None, seeds: Sequence[bytes]):
        super().__init__(ctx, descent.layout, tally, rows, seeds)
        self._descent = descent

    def _groups(self, grid: Grid, judge: Judge, most: int = 0) -> Gather:
        return super()._groups(_WithoutLeavers(grid), judge, most)


class OfIncompleteTree(OfStayers):
    """Some site's rows of the tree are not there, and how many is never opened.

    A person whom that site supplied now counts through another that holds them, whose row may lead to another class.
    So a group is also invalid if it would have more rows than its published size.
    """

    async def feasible(self, step: str, judge: Judge, root: Classes) -> bool:
        # A label must cover everyone in its group, so no quasi-identifier is added where some have no row.
        adds_labels = self._descent.columns[0].role == "quasi"
        size = self._descent.tree.sizes.sum() * (not adds_labels)
        return await super().feasible(step, _Capped(**vars(judge), most=np.array([[size]])), root)

    async def winners(self, step: str, judge: Judge, classes: Classes, cuts: Cuts) -> Ints:
        before = np.append(0, np.cumsum(self._descent.tree.sizes))
        yes = before[cuts.stop] - before[classes.regions[0].hull[0]]
        capped = _Capped(**vars(judge), most=np.stack([yes, classes.sizes - yes]))
        return await super().winners(step, capped, classes, cuts)


@dataclass(frozen=True)
class _Capped(Judge):
    most: Ints  # as (sides, classes)

    def take(self, classes: Ints, bound: int) -> Self:
        return replace(super().take(classes, bound), most=self.most[:, classes])

    async def valid(self, engine: Engine, counts: Sequence[Sums], class_of: Ints, sides: int) -> Bits:
        room = -counts[0].sum()[:sides] + self.most[:, class_of]
        is_valid, fits = await together(
            super().valid(engine, counts, class_of, sides), non_negative(engine, room, self.bound)
        )
        return await all_of(engine, Bits.join([is_valid[None], fits]))


class _WithoutLeavers:
    def __init__(self, grid: Grid) -> None:
        self._grid, self.cells, self.slabs = grid, grid.cells, grid.slabs

    def place(self, nodes: Ints, codes: Codes) -> NDArray[np.int64]:
        return np.where(codes[READ] > 0, self._grid.place(nodes, codes), NOWHERE)
