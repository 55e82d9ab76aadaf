"""The root, then the cut on a large site's mark, then level after level as in algorithm 1."""

from abc import abstractmethod
from functools import partial

import numpy as np

from fedanon.core.parts.view.opening.opener import Opener
from fedanon.core.parts.view.opening.validity import Judge
from fedanon.core.parts.view.settings import may_have_layer
from fedanon.core.parts.view.state.classes import LAYER, Classes, Cuts, ViewLayout
from fedanon.core.parts.view.state.partition import Partition, overall_counts
from fedanon.core.parts.view.state.tree import CutTree
from fedanon.core.parts.view.v1.grow import grow_from, open_root
from fedanon.core.parts.view.v1.states import open_states
from fedanon.core.parts.view.v2.candidates import candidate_cuts


class LayerOpener(Opener):
    """An opener that also answers the one question that algorithm 2 adds."""

    @abstractmethod
    async def has_layer(self, step: str, judge: Judge, root: Classes) -> bool:
        """Have the sites mark their rows. Is the cut between the marked and the rest valid?

        Where no site is large, nobody is marked and the cut fails like any other.
        """


async def grow(layout: ViewLayout, opener: LayerOpener) -> Partition:
    """Set a large site's layer apart if there is one, and split every class until none has a valid cut."""
    tree, classes = CutTree(), await open_root(layout, opener)
    if may_have_layer(layout.release):
        judge = Judge.of(layout, classes, overall_counts(layout, classes))
        if await opener.has_layer("layer", judge, classes):
            splits, layers = tree.split(layout, classes, _cut_on_mark())
            opener.follow(splits)
            classes = await open_states(opener, "layer state", layout, layers, counted=1)
    return await grow_from(layout, opener, tree, classes, partial(candidate_cuts, layout, tree))


def _cut_on_mark() -> Cuts:
    """Is the mark 1? It narrows no label."""
    zero, no_drop = np.zeros(1, np.int64), np.zeros(1)
    return Cuts(zero, column=zero + LAYER, level=zero, start=zero + 1, stop=zero + 2, yes_drop=no_drop, no_drop=no_drop)
