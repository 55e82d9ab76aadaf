"""Walks down a hierarchy from each class's closure, through the nodes that its region leaves possible."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fedanon.core.arrays import Ints, Mask
from fedanon.core.outputs.ragged import Records, unroll
from fedanon.core.outputs.view.state.axis import CategoryAxis
from fedanon.core.outputs.view.state.region import Region


@dataclass(frozen=True, eq=False)
class Subtrees(Records):
    """Nodes under classes' closures, each with the first and last of its positions in the class's region."""

    class_of: Ints
    node: Ints
    first: Ints
    last: Ints
    expanded: Mask  # whether its children are listed too

    @classmethod
    def closures(cls, axis: CategoryAxis, region: Region, class_of: Ints) -> Self:
        """For each of these classes, the lowest node above its region."""
        first, last = region.hull_of(class_of)
        return cls(class_of, axis.ancestor(first, last), first, last, np.zeros(len(class_of), bool))

    def children(self, axis: CategoryAxis, region: Region) -> Self:
        """The children of the lowest node above each subtree's positions, in order."""
        parent, place = unroll(axis.breadth(self.first, self.last))
        below = axis.level[axis.ancestor(self.first, self.last)] - 1
        class_of, node = self.class_of[parent], axis.node[below, self.first][parent] + place
        low, high = region.rank(class_of, axis.start[node]), region.rank(class_of, axis.stop[node])
        some = low < high
        first, last = region.select(low[some]), region.select(high[some] - 1)
        return type(self)(class_of[some], node[some], first, last, np.zeros(len(first), bool))

    def with_descendants(self, axis: CategoryAxis, region: Region, limit: int) -> Self:
        """These, and whole generations beneath them for as long as a class has at most `limit` in all."""
        found, generation, total = [], self, np.bincount(self.class_of, minlength=len(region))
        while True:
            more = np.bincount(generation.class_of, axis.breadth(generation.first, generation.last), len(region))
            expanded = (total + more <= limit)[generation.class_of]
            found.append(replace(generation, expanded=expanded))
            generation = generation.take(expanded).children(axis, region)
            if not len(generation):
                return self.join(found)
            total += np.bincount(generation.class_of, minlength=len(region))
