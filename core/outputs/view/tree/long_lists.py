"""Candidates from lists with too many values to offer them all. They come from public state too.

To offer every value to every class would cost classes × values. So a class is offered a window of the list that
grows with its size, and the values that have most often won a cut elsewhere. The tree shows those anyway, and a rare
value is only ever a candidate that lost.
"""

from dataclasses import replace

import numpy as np

from fedanon.core.arrays import Floats, Ints, Mask
from fedanon.core.outputs.ragged import unroll
from fedanon.core.outputs.view.state.axis import CategoryAxis
from fedanon.core.outputs.view.state.classes import Classes, Cuts, Splits, ViewLayout
from fedanon.core.outputs.view.state.subtrees import Subtrees
from fedanon.core.outputs.view.state.tree import CutTree
from fedanon.core.outputs.view.tree.candidates import TOO_MANY_CHILDREN, node_cuts

FAVOURITES = 64
# One value's drop counts more from this many children on, and at most so many times. More would deepen the tree.
SHORT, MOST_URGENT = 32, 3


def with_long_lists(layout: ViewLayout, tree: CutTree, classes: Classes, ordinary: Cuts) -> Cuts:
    """Every class's candidates, by class. Those from long lists come last."""
    found = [ordinary]
    for column, axis in enumerate(layout.axes):
        if isinstance(axis, CategoryAxis) and axis.size > TOO_MANY_CHILDREN:
            nodes = _offered_children(axis, column, tree, classes)
            found.append(node_cuts(layout, column, axis, classes, nodes))
    cuts = Cuts.join(found)
    cuts = cuts.take(np.argsort(cuts.class_of, kind="stable"))
    return replace(cuts, yes_drop=cuts.yes_drop * _urgency(layout, classes, cuts))


def _urgency(layout: ViewLayout, classes: Classes, cuts: Cuts) -> Floats:
    """By cut, a factor for its drop: above 1 for one value of a long list, and growing smoothly with the list.

    Even the commonest of many values has too few persons in a small class, so it must be cut off early.
    """
    factor = np.ones(len(cuts))
    for column, (axis, region) in enumerate(zip(layout.axes, classes.regions, strict=True)):
        if isinstance(axis, CategoryAxis) and axis.size > SHORT:
            is_value = (cuts.column == column) & (cuts.stop == cuts.start + 1) & (cuts.start < axis.size)
            by_class = np.clip(np.sqrt(np.sqrt(axis.breadth(*region.hull) / SHORT)), 1, MOST_URGENT)
            factor[is_value] = by_class[cuts.class_of[is_value]]
    return factor


def _offered_children(axis: CategoryAxis, column: int, tree: CutTree, classes: Classes) -> Subtrees:
    """Of each closure that has too many children: those in its window, and the favourites."""
    region = classes.regions[column]
    children = Subtrees.closures(axis, region, np.flatnonzero(classes.attempts == 0)).children(axis, region)
    child_count = np.bincount(children.class_of, minlength=len(classes))
    is_long = child_count[children.class_of] > TOO_MANY_CHILDREN
    return children.take(is_long & (_in_window(classes, child_count) | _favourites(axis, column, tree)[children.node]))


def _in_window(classes: Classes, child_count: Ints) -> Mask:
    """By child, whether it is in its class's window. That starts where the class's path says, and wraps round."""
    class_of, place = unroll(child_count)
    length = np.maximum(classes.sizes, TOO_MANY_CHILDREN)
    start = (classes.paths >> np.uint64(32)).astype(np.int64)
    inside: Mask = (place - start[class_of]) % child_count[class_of] < length[class_of]
    return inside


def _favourites(axis: CategoryAxis, column: int, tree: CutTree) -> Mask:
    """By node of the hierarchy, whether it is among those that the tree has most often cut off alone."""
    is_favourite = np.zeros(len(axis.level), bool)
    if tree.splits:
        made = Splits.join(tree.splits)
        made = made.take((made.column == column) & (made.start < axis.size))
        node = axis.node[made.level, made.start]
        winners, wins = np.unique(node[axis.stop[node] == made.stop], return_counts=True)
        is_favourite[winners[np.argsort(-wins, kind="stable")[:FAVOURITES]]] = True
    return is_favourite
