"""Added columns descend an earlier tree: a view is grown of them, in which only the published cuts are offered.

A node's counts are opened for its two children only if both meet k and the column's rules, for every insider too.
Otherwise the column stands at the node. So whatever is published is a node of the one tree, and the overlap or the
difference of two published groups is again made of groups that passed.

The earlier quasi-identifiers play no part. Each row carries the number of its class, and a node is an interval of those
numbers. The secret test of its cut is therefore the one that any cut faces, but on those alone who were read today.
Whoever has left is known to be missing, and so hides nobody. Their number is never opened: a node has its published
size, and all that is not counted in it is missing.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fedanon.core.arrays import Ints, Mask
from fedanon.core.outputs.follow_up.columns import added_columns, added_groups
from fedanon.core.outputs.view.files.forest import Tree
from fedanon.core.outputs.view.log.view_log import GROWN
from fedanon.core.outputs.view.settings import settings_of
from fedanon.core.outputs.view.state.classes import Classes, Cuts, ViewLayout
from fedanon.core.outputs.view.state.partition import Combinations, Partition
from fedanon.core.outputs.view.state.region import SHIFT, Region
from fedanon.core.outputs.view.state.tree import CutTree
from fedanon.core.outputs.view.tree.offers import Offers
from fedanon.core.spec.column import Column, make_column
from fedanon.core.spec.release import Release

# The code of a row that is its class in its tree. No release may have a column of this name.
CLASS = "class"
# The code that is 1 for a row which was read today. No column can have this name either.
READ = ""
# A cut takes four bins, and under linking each site has three remainders where a view's has one.
_BINS = 4 * 3


@dataclass(frozen=True)
class Placement:
    """Where one added column stands in one tree, and what was opened there."""

    group_of: Ints  # by class: the group of classes that shares the column, counting from 0
    closures: Region | None = None  # of a quasi-identifier, by group
    means: Ints | None = None  # likewise, if it has them
    rows: Combinations | None = None  # of a sensitive column and those linked with it. Its classes are the groups


# By added column. One that is absent is withheld from the tree, since even its root fails.
Placements = dict[str, Placement]


@dataclass(frozen=True)
class Descent:
    """Some added columns in one earlier tree. `name` is its step in a run."""

    name: str
    tree: Tree
    columns: Sequence[Column]
    layout: ViewLayout

    @property
    def step_in_log(self) -> str:
        return f"{GROWN}/{self.name}"

    def placements(self, partition: Partition) -> Placements:
        """From the view that was grown, whose classes are the groups."""
        number, *added = partition.classes.regions
        group_of = np.searchsorted(number.hull[0], np.arange(len(self.tree.sizes)), "right") - 1
        if added:
            closures, means = zip(self.columns, added, strict=True), partition.means or {}
            return {one.name: Placement(group_of, own, means.get(one.name)) for one, own in closures}
        return {one.name: Placement(group_of, rows=partition.contents.columns[0]) for one in self.columns}


def descents(release: Release, number: int, tree: Tree) -> Iterator[Descent]:
    """One for all added quasi-identifiers, which need only k, and one for each sensitive group."""
    by_name = {f"counts {place}": group for place, group in enumerate(added_groups(release), 1)}
    if quasi := tuple(column for column in added_columns(release) if column.role == "quasi"):
        by_name = {"labels": quasi} | by_name
    for name, columns in by_name.items():
        yield Descent(step_of(number, name), tree, columns, by_class_number(release, len(tree.sizes), columns))


def step_of(tree: int, name: str) -> str:
    """The name of a step in an earlier tree, which is numbered from 0 here and from 1 in the log."""
    return f"tree {tree + 1} {name}"


def by_class_number(release: Release, classes: int, added: Sequence[Column]) -> ViewLayout:
    """A layout that is cut only by the number of a row's class, and whose sensitive columns are linked."""
    number = make_column(CLASS, {"role": "quasi", "type": "number", "min": 0, "max": classes}, None)
    linked = [column.name for column in added if column.role == "sensitive"]
    plain = {
        "form": "generalized",
        "labels": "hierarchy",
        "means": settings_of(release).means and not linked,
        "together": [linked],
    }
    columns = {column.name: column for column in (number, *added)}
    layout = ViewLayout.of(replace(release, columns=columns).with_keys("view", **plain))
    return replace(layout, searched=tuple(range(1, len(layout.axes))))


def cuts_at(tree: Tree, nodes: Ints) -> Cuts:
    """For each of the tree's nodes, its one cut: is the row's class before the first that answered no?"""
    zeros = np.zeros_like(nodes)
    return Cuts.asking(zeros, zeros, zeros, tree.first_class[tree.children[nodes, 1]])


class PublishedCuts(Offers):
    def __init__(self, descent: Descent, sites: int) -> None:
        super().__init__(descent.layout, sites)
        self._tree = descent.tree
        self._spans = self._tree.first_class << SHIFT | self._tree.last_class
        self._by_span = np.argsort(self._spans)

    def published_sizes(self, classes: Classes) -> Ints:
        nodes, before = self._nodes(classes), np.append(0, np.cumsum(self._tree.sizes))
        sizes: Ints = before[self._tree.last_class[nodes] + 1] - before[self._tree.first_class[nodes]]
        return sizes

    def goes_on(self, classes: Classes, final: Sequence[Classes]) -> Mask:
        is_cut: Mask = self._tree.children[self._nodes(classes), 0] >= 0
        return is_cut

    def candidates(self, tree: CutTree, classes: Classes) -> Cuts:
        return cuts_at(self._tree, self._nodes(classes))

    def tries_again(self, classes: Classes) -> Mask:
        return np.zeros(len(classes), bool)

    def opens_ends(self, classes: Classes) -> bool:
        return False

    def costs(self, classes: Classes) -> Ints:
        return _BINS * self.cells_per_bin(classes)

    def _nodes(self, classes: Classes) -> Ints:
        """By group of classes, its node in the earlier tree."""
        first, last = classes.regions[0].hull
        spans = first << SHIFT | np.minimum(last, len(self._tree.sizes) - 1)
        nodes: Ints = self._by_span[np.searchsorted(self._spans, spans, sorter=self._by_span)]
        return nodes
