"""Opening the state of new classes: their sizes, their counts of sensitive values and their closures.

An inner node's state is the sum and hull of its leaves' states, so it tells nothing that the leaves do not.
"""

from dataclasses import replace

import numpy as np

from fedanon.core.arrays import Ints
from fedanon.core.outputs.view.opening.grids import Codes, Slab, by_class
from fedanon.core.outputs.view.opening.opener import Inquiry, Opener, Question, Siblings
from fedanon.core.outputs.view.state.classes import Classes, Held, ViewLayout
from fedanon.core.outputs.view.v1.closure import closure
from fedanon.core.protocol.tally import NOWHERE
from fedanon.core.spec.column import Column


async def open_states(opener: Opener, step: str, layout: ViewLayout, classes: Classes, counted: int) -> Classes:
    """The classes with their own state, in place of their parents'.

    The first so many are `counted`. Any others are their siblings, in the same order, and get what is left over.
    """
    bound = int(classes.sizes.max())
    ask_sizes = _counts(by_class(len(classes)), counted, classes.sizes, bound)
    ask_held = [_held(column, held, counted, bound) for column, held in zip(layout.ruled, classes.held, strict=True)]
    ask_closures = []
    if layout.settings.bounds != "cuts":
        ask_closures = [closure(axis, region, bound) for axis, region in zip(layout.axes, classes.regions, strict=True)]
    sizes, *found = await opener.inquire(step, classes.nodes, [ask_sizes, *ask_held, *ask_closures])
    held, closures = tuple(found[: len(ask_held)]), tuple(found[len(ask_held) :])
    return replace(classes, sizes=sizes, held=held, regions=closures or classes.regions)


def _counts(slab: Slab, counted: int, parents: Ints, bound: int) -> Inquiry[Ints]:
    """Open the slab's first so many cells. A sibling's count is its parent's less the one that was opened."""
    totals = parents[counted:]
    later_cells = Slab(len(totals), lambda class_of, codes: slab.place(class_of, codes) - counted)
    siblings = Siblings(later_cells, totals) if len(totals) else None
    own = yield Question([replace(slab, cells=counted)], lambda counts: counts, counted, bound, siblings=siblings)
    return np.concatenate([own, totals - own[: len(totals)]])


def _held(column: Column, held: Held, counted: int, bound: int) -> Inquiry[Held]:
    def place(class_of: Ints, codes: Codes) -> Ints:
        code = codes[column.name]
        return np.where(code < column.domain.size, held.region.rank(class_of, code), NOWHERE)

    counts = yield from _counts(Slab(len(held.counts), place), int(held.lengths[:counted].sum()), held.counts, bound)
    return held.recounted(counts)
