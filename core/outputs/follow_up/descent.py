"""Added columns descend an earlier tree. This is public work: all that it learns comes through an opener.

A node's counts are opened for its two children only if both meet k and the column's rules, for every insider too.
Otherwise the column stands at the node. So whatever is published is a node of the one tree, and the overlap or the
difference of two published groups is again made of groups that passed.

The earlier quasi-identifiers play no part. Each row carries the number of its class, a node is an interval of those
numbers, and its cut is offered as the only candidate. The secret test is therefore the one that any cut faces.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fedanon.core.arrays import Ints
from fedanon.core.outputs.follow_up.columns import added_columns, added_groups
from fedanon.core.outputs.follow_up.forest import Tree
from fedanon.core.outputs.ragged import batches
from fedanon.core.outputs.view.opening.opener import NO_CUT, Opener
from fedanon.core.outputs.view.opening.validity import Judge
from fedanon.core.outputs.view.settings import settings_of
from fedanon.core.outputs.view.state.axis import axis_of
from fedanon.core.outputs.view.state.classes import Classes, Cuts, ViewLayout
from fedanon.core.outputs.view.state.partition import Combinations, overall_counts
from fedanon.core.outputs.view.state.region import Region
from fedanon.core.outputs.view.state.tree import CutTree
from fedanon.core.outputs.view.v1.closure import closure
from fedanon.core.outputs.view.v1.contents import open_contents
from fedanon.core.outputs.view.v1.states import open_states
from fedanon.core.spec.column import Column, make_column
from fedanon.core.spec.release import Release

# The code of a row that is its class in its tree. No release may have a column of this name.
CLASS = "class"
# The cells of one batch's histogram, which bounds a member's memory. A cut takes four bins for each slot and group.
_CELLS, _BINS = 2**24, 4

# Gives an opener whose rows all stand at the root, from a step's name, the layout and the columns that descend.
Openers = Callable[[str, ViewLayout, Sequence[Column]], Opener]


@dataclass(frozen=True)
class Placement:
    """Where one added column stands in one tree, and what was opened there."""

    group_of: Ints  # by class: the group of classes that shares the column, counting from 0
    closures: Region | None = None  # of a quasi-identifier, by group
    rows: Combinations | None = None  # of a sensitive column and those linked with it. Its classes are the groups


# By added column. One that is absent is withheld from the tree, since even its root fails.
Placements = dict[str, Placement]


def by_class_number(release: Release, classes: int, sensitive: Sequence[Column]) -> ViewLayout:
    """A layout whose only quasi-identifier is the number of a row's class, and whose sensitive columns are linked."""
    number = make_column(CLASS, {"role": "quasi", "type": "number", "min": 0, "max": classes}, None)
    plain = {"form": "generalized", "labels": "hierarchy", "bounds": "cuts", "randomness": 0, "together": None}
    columns = {column.name: column for column in (number, *sensitive)}
    return ViewLayout.of(replace(release, columns=columns, view=settings_of(release).model_copy(update=plain)))


async def add_columns(release: Release, tree: Tree, openers: Openers) -> Placements:
    """Descend once for all added quasi-identifiers, which need only k, and once for each sensitive group."""
    standings: Placements = {}
    if quasi := [column for column in added_columns(release) if column.role == "quasi"]:
        layout = by_class_number(release, len(tree.sizes), ())
        opener = openers("labels", layout, quasi)
        if groups := await _descend(opener, layout, tree):
            bound, axes = int(groups.sizes.max()), list(map(axis_of, quasi))
            searches = [closure(axis, Region.whole(axis.size, len(groups)), bound) for axis in axes]
            for axis, closures in zip(axes, await opener.inquire("closures", groups.nodes, searches), strict=True):
                standings[axis.name] = Placement(_group_of(tree, groups), closures=closures)
    for number, columns in enumerate(added_groups(release), 1):
        layout = by_class_number(release, len(tree.sizes), columns)
        opener = openers(f"counts {number}", layout, columns)
        if groups := await _descend(opener, layout, tree):
            (rows,) = (await open_contents(opener, layout, groups)).columns
            standings |= dict.fromkeys(rows.codes, Placement(_group_of(tree, groups), rows=rows))
    return standings


async def _descend(opener: Opener, layout: ViewLayout, tree: Tree) -> Classes | None:
    """The lowest nodes at which the layout's columns may stand, from left to right. None if not even the root."""
    root = Classes.root(layout)
    if not await opener.feasible("root", Judge.of(layout, root, None), root):
        return None
    groups = await open_states(opener, "root state", layout, root, counted=1)
    overall, walked, final = overall_counts(layout, groups), CutTree(), list[Classes]()
    # By node that the descent has reached, the same node in the earlier tree.
    published = np.zeros(len(tree.nodes), np.int64)
    for level in itertools.count(1):
        is_class = tree.children[published[groups.nodes], 0] < 0
        final.append(groups.take(is_class))
        if is_class.all():
            break
        opener.progress(f"view: adding columns to earlier classes, level {level}")
        parents, next_level = groups.take(~is_class), []
        for number, part in enumerate(batches(_costs(parents, opener.sites), _CELLS), 1):
            step, batch = f"level {level} batch {number}", parents.take(np.arange(part.start, part.stop))
            children = tree.children[published[batch.nodes]]
            cuts = _cuts_before(tree.first_class[children[:, 1]])
            passes = await opener.winners(f"{step} winners", Judge.of(layout, batch, overall), batch, cuts) != NO_CUT
            final.append(batch.take(~passes))
            if passes.any():
                splits, below = walked.split(layout, batch.take(passes), cuts.take(passes))
                published[splits.yes], published[splits.no] = children[passes].T
                opener.follow(splits)
                next_level.append(await open_states(opener, f"{step} state", layout, below, counted=len(splits)))
        if not next_level:
            break
        groups = Classes.join(next_level)
    groups = Classes.join(final)
    return groups.take(np.argsort(published[groups.nodes]))


def _cuts_before(first_no: Ints) -> Cuts:
    """For each node, its one cut: is the row's class before the first that answered no?"""
    zeros, ones = np.zeros_like(first_no), np.ones(len(first_no))
    return Cuts(np.arange(len(first_no)), zeros, zeros, zeros, first_no, ones, ones)


def _costs(groups: Classes, sites: int) -> Ints:
    slots = 1 + sum(int(held.lengths.max()) + 1 for held in groups.held)
    return np.full(len(groups), _BINS * slots * (1 + 3 * sites))


def _group_of(tree: Tree, groups: Classes) -> Ints:
    first_classes = groups.regions[0].hull[0]
    return np.searchsorted(first_classes, np.arange(len(tree.sizes)), "right") - 1
