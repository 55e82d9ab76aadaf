"""Finding each class's closure with questions whose answers the closure itself decides."""

import numpy as np

from fedanon.core.arrays import Ints, Mask
from fedanon.core.errors import CheckFailed
from fedanon.core.outputs.ragged import unroll
from fedanon.core.outputs.view.log import facts
from fedanon.core.outputs.view.log.facts import Fact
from fedanon.core.outputs.view.opening.grids import Bins, prefix_sums
from fedanon.core.outputs.view.opening.opener import Inquiry, Question
from fedanon.core.outputs.view.state.axis import Axis, CategoryAxis, NumberAxis
from fedanon.core.outputs.view.state.ends import Limits, Widening, WideNodes
from fedanon.core.outputs.view.state.region import Region
from fedanon.core.outputs.view.state.subtrees import Subtrees


def closure(nodes: Ints, axis: Axis, region: Region, bound: int, rounding: Widening | None) -> Inquiry[Fact]:
    """Each node's ends, which lie in its region. None has more than `bound` persons."""
    # Few classes make rounds the cost, and many make bytes the cost.
    ways = 128 if len(region) <= 1024 else 16
    search = _Search(axis, region, bound)
    if rounding:
        # What may be asked of a class depends on whether it has missing values.
        yield from search.all_inside(*np.zeros((3, 0), np.int64))
    if isinstance(axis, NumberAxis):
        assert not isinstance(rounding, WideNodes)
        start, stop = yield from _interval(search, region, ways, rounding)
    else:
        start, stop = yield from _ancestor(search, axis, region, ways, rounding)
    found = region.inside(start, stop * search.known, search.missing)
    first, last = rounding.rounded(*found.hull, found.missing) if isinstance(rounding, WideNodes) else found.hull
    return facts.ends(nodes, axis, first, last, found.pieces > 0, found.missing)


class _Search:
    """Asks "are all known values of this class in this interval?", and with the first such, about missing values."""

    def __init__(self, axis: Axis, region: Region, bound: int) -> None:
        self._axis, self._bound = axis, bound
        self.known, self.missing = region.pieces > 0, region.missing.copy()
        self._unsure = np.flatnonzero(self.known & self.missing)

    def all_inside(self, class_of: Ints, start: Ints, stop: Ints) -> Inquiry[Mask]:
        """By question, whether all known values of its class lie in [start, stop)."""
        unsure, self._unsure = self._unsure, self._unsure[:0]
        asked = np.concatenate([class_of, unsure, unsure])
        if not len(asked):
            return np.zeros(0, bool)
        # Each form is the count in [0, end) less the count in [start, stop). For an unsure class, the known values are
        # [0, size) less nothing, and the missing ones are [0, size + 1) less [0, size).
        zero, size = np.zeros_like(unsure), np.full_like(unsure, self._axis.size)
        start = np.concatenate([start, zero, zero])
        stop = np.concatenate([stop, zero, size])
        end = np.concatenate([np.full(len(class_of), self._axis.size), size, size + 1])
        bins = Bins(self._axis, asked, start, stop, 0, end)

        def forms(counts: Ints) -> Ints:
            sums = prefix_sums(counts)
            at_start, at_stop, at_zero, at_end = (sums[edge] for edge in bins.edges)
            return (at_end - at_zero) - (at_stop - at_start)

        answers = yield Question([bins.slab], forms, len(asked), self._bound, only_zero=True)
        inside, none_known, none_missing = np.split(answers, [len(class_of), len(class_of) + len(unsure)])
        self.known[unsure], self.missing[unsure] = ~none_known, ~none_missing
        return inside


def _interval(search: _Search, region: Region, ways: int, rounding: Limits | None) -> Inquiry[tuple[Ints, Ints]]:
    """Close in on each class's least and greatest value, and return its start and stop.

    Each such *end* lies from `low` to `high`. End i is class i's least value, and end classes + i its greatest.
    With `rounding`, only such edges are asked about as the widest label that is still possible could have. The grain
    can only fall as that narrows, so the final label decides every answer.
    """
    classes = len(region)
    low, high = (np.tile(side, 2) for side in region.hull)
    while True:
        if ((high < low) & np.tile(search.known, 2)).any():
            raise CheckFailed("The sites' answers about a class contradict each other, which no rows can cause.")
        grain, first_edge, edges = _edges(low, high, search.missing, rounding)
        how_many = np.clip(edges, 0, ways - 1) * np.tile(search.known, 2)
        end, place = unroll(how_many)
        class_of, is_least = end % classes, end < classes
        edge = first_edge[end] + grain[end] * ((edges[end] + 1) * (place + 1) // (how_many[end] + 1) - 1)
        # For the least value: are all at or above the edge? For the greatest: are all below it?
        start = np.where(is_least, edge, 0)
        stop = np.where(is_least, region.hull[1][class_of] + 1, edge)
        inside = yield from search.all_inside(class_of, start, stop)
        if not len(end):
            return low[:classes], high[classes:] + 1
        reaches_edge = inside == is_least
        np.maximum.at(low, end[reaches_edge], edge[reaches_edge])
        np.minimum.at(high, end[~reaches_edge], edge[~reaches_edge] - 1)


def _edges(low: Ints, high: Ints, missing: Mask, rounding: Limits | None) -> tuple[Ints, Ints, Ints]:
    """By end, the edges that would narrow it down: how far apart they are, the first of them, and their number."""
    if rounding is None:
        return np.ones_like(low), low + 1, high - low
    classes = len(low) // 2
    grain = np.tile(rounding.grain(low[:classes], high[classes:], missing), 2)
    # An end that is less than a grain from its limit moves on to that, so no edge is asked about there.
    first = np.maximum(low, np.append(rounding.start + grain[:classes] - 1, low[classes:])) // grain + 1
    last = np.minimum(high, np.append(high[:classes], rounding.stop - grain[classes:])) // grain
    return grain, first * grain, last - first + 1


def _ancestor(
    search: _Search, axis: CategoryAxis, region: Region, ways: int, rounding: Widening | None
) -> Inquiry[tuple[Ints, Ints]]:
    """Go down while one child holds everyone. Which children are occupied is never asked."""
    start, stop = np.zeros(len(region), np.int64), np.full(len(region), axis.size)
    pending = Subtrees.closures(axis, region, np.arange(len(region)))
    while True:
        pending = pending.take(search.known[pending.class_of])
        nodes = pending.children(axis, region).with_descendants(axis, region, ways)
        own: tuple[Ints, Ints] = axis.start[nodes.node], axis.stop[nodes.node] - 1
        first, last = rounding.rounded(*own, search.missing[nodes.class_of]) if rounding else own
        inside = yield from search.all_inside(nodes.class_of, first, last + 1)
        if not len(nodes):
            return start, stop
        holds = inside & search.known[nodes.class_of]
        np.maximum.at(start, nodes.class_of[holds], first[holds])
        np.minimum.at(stop, nodes.class_of[holds], last[holds] + 1)
        # Nothing is asked beneath a node in whose place a wider one was asked about.
        pending = nodes.take(holds & ~nodes.expanded & (first == own[0]) & (last == own[1]))
