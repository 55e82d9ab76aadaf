"""Opening the state of new classes: their sizes, their counts of sensitive values and their closures.

An inner node's state is the sum and hull of its leaves' states, so it tells nothing that the leaves do not.
"""

from dataclasses import replace

import numpy as np

from fedanon.core.parts.ragged import Ints
from fedanon.core.parts.view.opening.grids import Codes, Layer, by_class
from fedanon.core.parts.view.opening.opener import Inquiry, Opener, Question
from fedanon.core.parts.view.state.classes import Classes, Held, ViewLayout
from fedanon.core.parts.view.v1.closure import closure
from fedanon.core.protocol.tally import NOWHERE
from fedanon.core.spec.column import Column


async def describe(opener: Opener, step: str, layout: ViewLayout, classes: Classes, counted: int) -> Classes:
    """Classes come with their parents' state. The first so many are counted, and any others are their siblings."""
    bound = int(classes.sizes.max())
    counts = [_held(column, held, counted, bound) for column, held in zip(layout.ruled, classes.held, strict=True)]
    closures = [closure(axis, region, bound) for axis, region in zip(layout.axes, classes.regions, strict=True)]
    if layout.settings.bounds == "cuts":
        closures = []
    sizes = _counts(by_class(counted), classes.sizes, bound)
    sizes, *found = await opener.inquire(step, classes.nodes, [sizes, *counts, *closures])
    held, regions = tuple(found[: len(counts)]), tuple(found[len(counts) :])
    return replace(classes, sizes=sizes, held=held, regions=regions or classes.regions)


def _counts(layer: Layer, parents: Ints, bound: int) -> Inquiry[Ints]:
    own = yield Question([layer], lambda counts: counts, layer.cells, bound)
    siblings = parents[len(own) :]
    return np.concatenate([own, siblings - own[: len(siblings)]])


def _held(column: Column, held: Held, counted: int, bound: int) -> Inquiry[Held]:
    def place(who: Ints, codes: Codes) -> Ints:
        code = codes[column.name]
        return np.where((who < counted) & (code < column.domain.size), held.region.rank(who, code), NOWHERE)

    return held.recounted((yield from _counts(Layer(int(held.lengths[:counted].sum()), place), held.counts, bound)))
