"""Finding each class's closure with questions whose answers the closure itself decides."""

import numpy as np

from fedanon.core.parts.ragged import Ints, spread
from fedanon.core.parts.view.opening.grids import Bins, before
from fedanon.core.parts.view.opening.opener import Inquiry, Question
from fedanon.core.parts.view.state.axis import Axis, CategoryAxis, NumberAxis
from fedanon.core.parts.view.state.region import Region
from fedanon.core.parts.view.state.subtrees import Subtrees


def closure(axis: Axis, region: Region, bound: int) -> Inquiry[Region]:
    """Narrow each region to its class's closure."""
    # Few classes make rounds the cost, and many make bytes the cost.
    ways = 128 if len(region) <= 1024 else 16
    search = _Search(axis, region, bound)
    if isinstance(axis, NumberAxis):
        start, stop = yield from _interval(search, region, ways)
    else:
        start, stop = yield from _ancestor(search, axis, region, ways)
    return region.inside(start, stop * search.known, search.missing)


class _Search:
    """Asks "are all known values of this class in this interval?", and with the first such, about missing values."""

    def __init__(self, axis: Axis, region: Region, bound: int) -> None:
        self._axis, self._bound = axis, bound
        self.known, self.missing = region.pieces > 0, region.missing.copy()
        self._unsure = np.flatnonzero(self.known & self.missing)

    def all_inside(self, who: Ints, start: Ints, stop: Ints) -> Inquiry[Ints]:
        unsure, self._unsure, size = self._unsure, self._unsure[:0], self._axis.size
        asked = np.concatenate([who, unsure, unsure])
        if not len(asked):
            return np.zeros(0, bool)
        # Each form is the count in [0, end) less the count in [start, stop).
        zeros = np.zeros_like(unsure)
        start, stop = np.concatenate([start, zeros, zeros]), np.concatenate([stop, zeros, zeros + size])
        end = np.concatenate([np.full(len(who) + len(unsure), size), zeros + size + 1])
        bins = Bins(self._axis, asked, start, stop, 0, end)

        def forms(counts: Ints) -> Ints:
            sums = before(counts)
            start, stop, begin, end = (sums[edge] for edge in bins.edges)
            outside: Ints = end - begin - (stop - start)
            return outside

        answers = yield Question([bins.layer], forms, len(asked), self._bound, only_zero=True)
        inside, none_known, none_missing = np.split(answers, [len(who), len(who) + len(unsure)])
        self.known[unsure], self.missing[unsure] = ~none_known, ~none_missing
        return inside


def _interval(search: _Search, region: Region, ways: int) -> Inquiry[tuple[Ints, Ints]]:
    """Close in on the least and the greatest value. Entry i is class i's least, and entry classes + i its greatest."""
    classes = len(region)
    low, high = (np.tile(side, 2) for side in region.hull)
    while True:
        how_many = np.minimum(high - low, ways - 1) * np.tile(search.known, 2)
        end, place = spread(how_many)
        edge = low[end] + (high - low + 1)[end] * (place + 1) // (how_many[end] + 1)
        least = end < classes
        top = region.hull[1][end % classes] + 1
        inside = yield from search.all_inside(end % classes, edge * least, np.where(least, top, edge))
        if not len(end):
            return low[:classes], low[classes:] + 1
        reached = inside == least
        np.maximum.at(low, end[reached], edge[reached])
        np.minimum.at(high, end[~reached], edge[~reached] - 1)


def _ancestor(search: _Search, axis: CategoryAxis, region: Region, ways: int) -> Inquiry[tuple[Ints, Ints]]:
    """Go down while one child holds everyone. Which children are occupied is never asked."""
    start, stop = np.zeros(len(region), np.int64), np.full(len(region), axis.size)
    pending = Subtrees.closures(axis, region, np.arange(len(region)))
    while True:
        nodes = pending.take(search.known[pending.who]).children(axis, region).with_descendants(axis, region, ways)
        inside = yield from search.all_inside(nodes.who, axis.start[nodes.node], axis.stop[nodes.node])
        if not len(nodes):
            return start, stop
        holding = nodes.take(inside & search.known[nodes.who])
        np.maximum.at(start, holding.who, axis.start[holding.node])
        np.minimum.at(stop, holding.who, axis.stop[holding.node])
        pending = holding.take(~holding.expanded)
