"""Asking for the state of new classes: their sizes, their counts of sensitive values and their ends.

An inner node's state is the sum and hull of its leaves' states, so it tells nothing that the leaves do not.
"""

import numpy as np

from fedanon.core.arrays import Ints
from fedanon.core.outputs.view.log import facts
from fedanon.core.outputs.view.log.facts import Fact
from fedanon.core.outputs.view.opening.grids import Codes, Histogram, Slab, by_class
from fedanon.core.outputs.view.opening.opener import Inquiry, Question
from fedanon.core.outputs.view.state.classes import Classes, Held, ViewLayout
from fedanon.core.outputs.view.tree.closure import closure
from fedanon.core.protocol.tally import NOWHERE
from fedanon.core.spec.column import Column


def ask_counts(layout: ViewLayout, classes: Classes, published: Ints | None) -> list[Inquiry[Fact]]:
    """Of the root, or of the children of some cuts, which still have their parents' counts.

    Only those who answer yes are counted. Their siblings, which follow in the same order, get what is left over.
    Sizes that are `published` already are not asked for.
    """
    counted, bound = max(len(classes) // 2, 1), int(classes.sizes.max())

    def sizes() -> Inquiry[Fact]:
        if published is not None:
            return facts.size(classes.nodes, published)
        found = yield from _counts(by_class(len(classes)), counted, classes.sizes, bound)
        return facts.size(classes.nodes, found)

    def values(column: Column, held: Held) -> Inquiry[Fact]:
        found = yield from _counts(_by_value(column, held), int(held.lengths[:counted].sum()), held.counts, bound)
        return facts.counts(classes.nodes, column.name, held.recounted(found))

    return [sizes(), *map(values, layout.ruled, classes.held)]


def ask_ends(layout: ViewLayout, classes: Classes) -> list[Inquiry[Fact]]:
    bound = int(classes.sizes.max())
    return [
        closure(
            classes.nodes, layout.axes[index], classes.regions[index], bound, layout.rounding_of(index, classes.limits)
        )
        for index in layout.searched
    ]


def counts_of(layout: ViewLayout, classes: Classes, with_sizes: bool) -> tuple[Histogram, Ints]:
    """The histogram that has all these classes' counts, and what they were when they were opened."""
    slabs = [by_class(len(classes))] * with_sizes + list(map(_by_value, layout.ruled, classes.held))
    counts = [classes.sizes] * with_sizes + [held.counts for held in classes.held]
    return Histogram(classes.nodes, slabs), np.concatenate([classes.sizes[:0], *counts])


def _counts(slab: Slab, counted: int, parents: Ints, bound: int) -> Inquiry[Ints]:
    """Open the slab's first so many cells. A sibling's count is its parent's less the one that was opened."""
    totals = parents[counted:]
    own = yield Question([slab], lambda counts: counts[:counted], counted, bound, totals=totals)
    return np.concatenate([own, totals - own[: len(totals)]])


def _by_value(column: Column, held: Held) -> Slab:
    def place(class_of: Ints, codes: Codes) -> Ints:
        code = codes[column.name]
        return np.where(code < column.domain.size, held.region.rank(class_of, code), NOWHERE)

    return Slab(len(held.counts), place)
