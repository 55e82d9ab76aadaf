"""A view's tree, classes and contents as they were when it was written, from its files alone."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from fedanon.core.arrays import Ints, Mask
from fedanon.core.outputs.ragged import unroll
from fedanon.core.outputs.view.files.forest import Tree
from fedanon.core.outputs.view.files.read import View, intervals
from fedanon.core.outputs.view.settings import may_have_layer
from fedanon.core.outputs.view.state.axis import Axis, CategoryAxis
from fedanon.core.outputs.view.state.classes import LAYER, Classes, Cuts, ViewLayout
from fedanon.core.outputs.view.state.ends import Widening
from fedanon.core.outputs.view.state.partition import Combinations, Contents, Partition, Shown
from fedanon.core.outputs.view.state.region import Region
from fedanon.core.outputs.view.state.tree import CutTree


def rebuilt(layout: ViewLayout, view: View, tree: Tree) -> Partition:
    """Without its means. Raises ValueError, or another error of Python's own, where the files make no sense.

    A label is taken only as far as the cuts leave room for it, so one that they contradict is written differently.
    """
    cut_tree, classes = walked(layout, tree, questions_of(layout, tree).take, tree.children[:, 0] >= 0)
    shown, class_of, regions = Shown.of(layout), unroll(view.sizes)[0], list(classes.regions)
    axes = {axis.name: axis for axis in layout.axes}
    columns = [counted(class_of, {name: view.codes[name] for name in group}, axes) for group in shown.rows]
    sets, moments = {}, {}
    for index in layout.searched:
        axis, closure = layout.axes[index], view.closures[index]
        if axis.name in view.codes:
            closure = _spanned(axis, next(own for own in columns if axis.name in own.codes), classes.regions[index])
        elif axis.name in shown.present:
            sets[axis.name] = _listed(axis, closure)
            _spanned(axis, sets[axis.name], classes.regions[index])
        elif axis.name in shown.moments:
            moments[axis.name] = _moments(tree, axis.name, closure)
        regions[index] = narrowed(axis, classes.regions[index], closure, layout.rounding_of(index, classes.limits))
    if not all(((region.pieces > 0) | region.missing).all() for region in regions):
        raise ValueError("nobody can be in some class")
    classes = replace(classes, sizes=view.sizes, regions=tuple(regions))
    return Partition(cut_tree, classes, Contents(columns, sets, moments))


def questions_of(layout: ViewLayout, tree: Tree) -> Cuts:
    """By node of the files, its cut. Those of classes mean nothing.

    In a series, a cut on a column that is left out narrows no axis, and so is taken for a layer's.
    """
    by_node, columns = np.zeros((len(tree.nodes), 4), np.int64), {axis.name: i for i, axis in enumerate(layout.axes)}
    for place, node in enumerate(tree.nodes):
        if node.get("column") in columns:
            spans = intervals(layout.axes[columns[node["column"]]], node)
            by_node[place] = columns[node["column"]], node.get("level", 0), spans[0][0], spans[-1][1]
        elif "class" not in node:
            if not layout.settings.follows and (place or "column" in node or not may_have_layer(layout.release)):
                raise ValueError("a cut that the release does not allow")
            by_node[place] = LAYER, 0, 1, 2
    return Cuts.asking(*by_node.T)


def walked(
    layout: ViewLayout,
    tree: Tree,
    cuts_at: Callable[[Ints], Cuts],
    is_cut: Mask,
    start: tuple[CutTree, Classes] | None = None,
) -> tuple[CutTree, Classes]:
    """Follow the files' nodes down for as long as they are cut. The leaves, from left to right, have only regions.

    `start` is a tree of the first cuts with its leaves, which then grows. Otherwise the walk begins at the root.
    """
    layout = replace(layout, ruled=(), requirements=())
    (cut_tree, classes), leaves = start or (CutTree(), Classes.root(layout)), []
    places = tree.numbers_of(cut_tree)[classes.nodes] - tree.root
    while (goes_on := is_cut[places]).any():
        leaves.append(classes.take(~goes_on))
        classes = cut_tree.split(layout, classes.take(goes_on), cuts_at(places[goes_on]))[1]
        places = tree.children[places[goes_on]].T.ravel()
    return cut_tree, cut_tree.left_to_right(Classes.join([*leaves, classes]))


def counted(class_of: Ints, codes: Mapping[str, Ints], axes: Mapping[str, Axis]) -> Combinations:
    """The combinations of these rows, in the order in which a run finds them."""
    keys: Sequence[Ints] = [axes[name].positions(own) if name in axes else own for name, own in codes.items()]
    order = np.lexsort([*reversed(keys), class_of])
    firsts = np.flatnonzero(np.any([np.diff(key[order], prepend=-1) != 0 for key in (class_of, *keys)], axis=0))
    rows = order[firsts]
    return Combinations(
        class_of[rows], {name: own[rows] for name, own in codes.items()}, np.diff(firsts, append=len(order))
    )


def _listed(axis: Axis, closure: Region) -> Combinations:
    """The values of each class's set."""
    missing = np.flatnonzero(closure.missing)
    if (closure.stop - closure.start > 1).any():
        raise ValueError("a set with more than single values")
    codes = axis.codes(np.concatenate([closure.start, np.full(len(missing), axis.size)]))
    found = counted(np.concatenate([closure.class_of, missing]), {axis.name: codes}, {axis.name: axis})
    return replace(found, counts=np.ones_like(found.counts))


def _spanned(axis: Axis, values: Combinations, by_cuts: Region) -> Region:
    """From each class's first value to its last. All must lie where the cuts allow."""
    positions = axis.positions(values.codes[axis.name])
    class_of, positions = values.class_of[is_known := positions < axis.size], positions[is_known]
    if (by_cuts.rank(class_of, positions + 1) == by_cuts.rank(class_of, positions)).any():
        raise ValueError("a value that a cut rules out")
    missing = np.bincount(values.class_of[~is_known], minlength=len(by_cuts)) > 0
    return Region(np.bincount(class_of, minlength=len(by_cuts)), missing, positions, positions + 1)


def narrowed(axis: Axis, by_cuts: Region, closure: Region, rounding: Widening | None) -> Region:
    """What the cuts leave of each class's published closure."""
    first, last = rounding.rounded(*closure.hull, closure.missing) if rounding else closure.hull
    start, stop = first, last + 1
    if isinstance(axis, CategoryAxis):
        node = axis.ancestor(first, last)
        start, stop = axis.start[node], axis.stop[node]
    if (closure.missing & ~by_cuts.missing).any():
        raise ValueError("a missing value that a cut rules out")
    return by_cuts.inside(start, stop * (closure.pieces > 0), closure.missing)


def _moments(tree: Tree, name: str, closure: Region) -> Ints:
    moments = np.array([leaf["state"]["moments"][name] for leaf in tree.leaves], np.int64).T
    (known, total), (first, last), is_known = moments, closure.hull, closure.pieces > 0
    # One value stands at each end.
    fits = (first * (known - 1) + last <= total) & (total <= last * (known - 1) + first)
    if not (fits & (known <= tree.sizes) & ((known < tree.sizes) == closure.missing) & ((known > 0) == is_known)).all():
        raise ValueError("a mean that does not fit its class")
    return moments
