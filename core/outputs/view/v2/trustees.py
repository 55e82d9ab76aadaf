"""The opener of a real run of algorithm 2."""

import numpy as np

from fedanon.core.arrays import Ints
from fedanon.core.outputs.view.opening.grids import Histogram, Slab
from fedanon.core.outputs.view.opening.validity import Judge
from fedanon.core.outputs.view.state.classes import MARK, Classes
from fedanon.core.outputs.view.v1.trustees import Trustees
from fedanon.core.outputs.view.v2.grow import LayerOpener
from fedanon.core.protocol.context import Context
from fedanon.core.protocol.opening import Secret
from fedanon.crypto.engine import Engine
from fedanon.crypto.shares import Sums

_BY_MARK = Slab(2, lambda class_of, codes: codes[MARK])


class LayerTrustees(Trustees, LayerOpener):
    async def has_layer(self, step: str, judge: Judge, root: Classes) -> bool:
        if self._rows is not None:
            # Classes of its own would show any other site which of its rows the linker has left out.
            may_mark = self._tally.counts_all_rows(self._ctx)
            self._rows.mark(int(root.sizes[0]) if may_mark else None)
        grid = Histogram(root.nodes, [slots.across(_BY_MARK) for slots in judge.slots] or [_BY_MARK])

        async def circuit(ctx: Context, engine: Engine, histogram: Sums) -> list[Secret]:
            counts = [slab.map(_sides) for slab in grid.split(histogram)]
            return [(await judge.valid(engine, counts, root.nodes, sides=2))[None]]

        return bool((await self._open(step, self._groups(grid, judge), circuit, np.uint8, 1))[0])


def _sides(share: Ints) -> Ints:
    """From (groups, slots × marks) to (slots, groups × marks, one lane), as the judge takes the sides of a cut."""
    groups = len(share)
    return share.reshape(groups, -1, 2).swapaxes(0, 1).reshape(-1, 2 * groups, 1)
