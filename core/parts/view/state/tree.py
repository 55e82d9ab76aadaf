"""The tree of cuts. Nodes are numbered as they are made, and published in preorder."""

import numpy as np

from fedanon.core.parts.ragged import Ints
from fedanon.core.parts.view.state.classes import Classes, Cuts, Held, Splits, ViewLayout
from fedanon.core.parts.view.state.region import Region


class CutTree:
    def __init__(self) -> None:
        self.splits: list[Splits] = []
        self.size = 1

    def split(self, layout: ViewLayout, parents: Classes, cuts: Cuts) -> tuple[Splits, Classes]:
        """Cut each class. The children, all who answer yes first, still have their parents' counts."""
        nodes = self.size + np.arange(2 * len(cuts))
        splits = Splits(parents.nodes, cuts.column, cuts.level, cuts.start, cuts.stop, *nodes.reshape(2, -1))
        self.splits.append(splits)
        self.size += len(nodes)
        regions = []
        for column, (axis, region) in enumerate(zip(layout.axes, parents.regions, strict=True)):
            cut, on_missing = cuts.column == column, cuts.start == axis.size
            start, stop = cuts.start * cut, cuts.stop * cut
            yes = region.inside(start, np.where(cut, stop, axis.size), region.missing & (~cut | on_missing))
            regions.append(Region.join([yes, region.outside(start, stop, region.missing & ~(cut & on_missing))]))
        paths = _mix(np.concatenate([_mix(parents.paths) + cuts.names, ~_mix(parents.paths) + cuts.names]))
        held = tuple(Held.join([column, column]) for column in parents.held)
        return splits, Classes(nodes, paths, np.tile(parents.sizes, 2), 0 * nodes, tuple(regions), held)

    def preorder(self) -> Ints:
        """Each node's place when a node comes before its children, and yes before no."""
        below, place = np.ones(self.size, np.int64), np.zeros(self.size, np.int64)
        for splits in reversed(self.splits):
            below[splits.nodes] += below[splits.yes] + below[splits.no]
        for splits in self.splits:
            place[splits.yes] = place[splits.nodes] + 1
            place[splits.no] = place[splits.yes] + below[splits.yes]
        return place


def _mix(values: Ints) -> Ints:
    """Scramble 64 bits one to one. It only has to tell paths apart, not hide them."""
    for _ in range(2):
        values = (values ^ values >> np.uint64(31)) * np.uint64(0x9E3779B97F4A7C15)
    return values
