"""Walks down a hierarchy from each class's closure, through the nodes that its region leaves possible."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fedanon.core.parts.ragged import Ints, Records, spread
from fedanon.core.parts.view.state.axis import CategoryAxis
from fedanon.core.parts.view.state.region import Region


@dataclass(frozen=True, eq=False)
class Subtrees(Records):
    """Nodes under classes' closures, each with the first and last of its positions in the class's region."""

    who: Ints
    node: Ints
    first: Ints
    last: Ints
    expanded: Ints

    @classmethod
    def closures(cls, axis: CategoryAxis, region: Region, who: Ints) -> Self:
        first, last = (side[who] for side in region.hull)
        return cls(who, axis.ancestor(first, last), first, last, np.zeros(len(who), bool))

    def children(self, axis: CategoryAxis, region: Region) -> Self:
        """The children of the lowest node above each subtree's positions, in order."""
        parent, place = spread(axis.breadth(self.first, self.last))
        below = axis.level[axis.ancestor(self.first, self.last)] - 1
        who, node = self.who[parent], axis.node[below, self.first][parent] + place
        low, high = region.rank(who, axis.start[node]), region.rank(who, axis.stop[node])
        some = low < high
        first, last = region.select(low[some]), region.select(high[some] - 1)
        return type(self)(who[some], node[some], first, last, np.zeros(len(first), bool))

    def with_descendants(self, axis: CategoryAxis, region: Region, limit: int) -> Self:
        """These, and whole generations beneath them for as long as a class has at most `limit` in all."""
        found, generation, total = [], self, np.bincount(self.who, minlength=len(region))
        while True:
            more = np.bincount(generation.who, axis.breadth(generation.first, generation.last), len(region))
            expanded = (total + more <= limit)[generation.who]
            found.append(replace(generation, expanded=expanded))
            generation = generation.take(expanded).children(axis, region)
            if not len(generation):
                return self.join(found)
            total += np.bincount(generation.who, minlength=len(region))
