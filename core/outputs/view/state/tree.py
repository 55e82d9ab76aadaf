"""The tree of cuts. Nodes are numbered as they are made, and published in preorder."""

import numpy as np

from fedanon.core.arrays import Ints, Mask
from fedanon.core.outputs.view.state.axis import Axis
from fedanon.core.outputs.view.state.classes import LAYER, Classes, Cuts, Held, Splits, ViewLayout
from fedanon.core.outputs.view.state.region import Region


class CutTree:
    """`splits` holds the cuts in the order they were made, and `size` counts the nodes. The root is node 0."""

    def __init__(self) -> None:
        self.splits: list[Splits] = []
        self.size = 1

    def split(self, layout: ViewLayout, parents: Classes, cuts: Cuts) -> tuple[Splits, Classes]:
        """Cut each class. The children, all who answer yes first, still have their parents' counts."""
        nodes = self.size + np.arange(2 * len(cuts))
        splits = Splits(parents.nodes, cuts.column, cuts.level, cuts.start, cuts.stop, *nodes.reshape(2, -1))
        self.splits.append(splits)
        self.size += len(nodes)
        regions = tuple(
            _child_regions(axis, region, cuts, cuts.column == column)
            for column, (axis, region) in enumerate(zip(layout.axes, parents.regions, strict=True))
        )
        mixed = _mix(parents.paths)
        paths = _mix(np.concatenate([mixed + cuts.fingerprints, ~mixed + cuts.fingerprints]))
        held = tuple(Held.join([column, column]) for column in parents.held)
        sizes, attempts = np.tile(parents.sizes, 2), np.zeros_like(nodes)
        levels, no = np.tile(parents.levels + (cuts.column != LAYER), 2), np.zeros(len(nodes), bool)
        limits = _child_limits(parents.limits, cuts)
        return splits, Classes(nodes, paths, sizes, attempts, levels, no, no, limits, regions, held)

    def preorder(self) -> Ints:
        """Each node's place when a node comes before its children, and yes before no."""
        below, place = np.ones(self.size, np.int64), np.zeros(self.size, np.int64)
        for splits in reversed(self.splits):
            below[splits.nodes] += below[splits.yes] + below[splits.no]
        for splits in self.splits:
            place[splits.yes] = place[splits.nodes] + 1
            place[splits.no] = place[splits.yes] + below[splits.yes]
        return place

    def left_to_right(self, leaves: Classes) -> Classes:
        """The classes in the order in which they are published."""
        return leaves.take(np.argsort(self.preorder()[leaves.nodes]))


def _child_regions(axis: Axis, region: Region, cuts: Cuts, on_axis: Mask) -> Region:
    """On one axis, the regions of all who answer yes, then of all who answer no. A cut on another changes neither."""
    on_missing = on_axis & (cuts.start == axis.size)
    start, stop = cuts.start * on_axis, cuts.stop * on_axis
    yes = region.inside(start, np.where(on_axis, stop, axis.size), region.missing & (~on_axis | on_missing))
    no = region.outside(start, stop, region.missing & ~on_missing)
    return Region.join([yes, no])


def _child_limits(limits: Ints, cuts: Cuts) -> Ints:
    """A threshold is the stop of those who answer yes, and the start of the others."""
    yes, no, below = limits.copy(), limits.copy(), np.flatnonzero(cuts.start == 0)
    yes[below, cuts.column[below], 1] = no[below, cuts.column[below], 0] = cuts.stop[below]
    return np.concatenate([yes, no])


def _mix(values: Ints) -> Ints:
    """Scramble 64 bits one to one. It only has to tell paths apart, not hide them."""
    for _ in range(2):
        values = (values ^ values >> np.uint64(31)) * np.uint64(0x9E3779B97F4A7C15)
    return values
