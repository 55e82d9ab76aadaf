"""A refinement has three stages, of which the first and the last are follow-ups like any other.

1. Added quasi-identifiers descend the earlier trees. That gives the *coarse* files.
2. Each tree grows on from its classes, by the view's own algorithm.
3. Added sensitive columns descend the refined trees, and new persons grow theirs.

This file has what is public when the second begins. All of that follows from the coarse files.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from fedanon.core.arrays import Ints, Mask
from fedanon.core.outputs.follow_up.columns import added_columns, followed_by
from fedanon.core.outputs.follow_up.descent import by_class_number, cuts_at, step_of
from fedanon.core.outputs.follow_up.summary import published_columns
from fedanon.core.outputs.view.files.forest import MADE_IN, Tree, read_trees
from fedanon.core.outputs.view.files.read import Files, View, read_view
from fedanon.core.outputs.view.files.rebuild import narrowed, questions_of, walked
from fedanon.core.outputs.view.log.view_log import GROWN
from fedanon.core.outputs.view.opening.opener import TreeRows
from fedanon.core.outputs.view.requirements import requirements_of
from fedanon.core.outputs.view.settings import settings_of
from fedanon.core.outputs.view.state.axis import Axis
from fedanon.core.outputs.view.state.classes import MOST_PERSONS, Classes, Held, Splits, ViewLayout
from fedanon.core.outputs.view.state.means import has_means
from fedanon.core.outputs.view.state.partition import Partition
from fedanon.core.outputs.view.state.tree import CutTree
from fedanon.core.spec.column import Column
from fedanon.core.spec.followed import REFINED_IN, EarlierColumn
from fedanon.core.spec.release import Release


@dataclass(frozen=True, eq=False)
class Ruled:
    """An earlier sensitive column with rules, as it was published in one tree."""

    column: Column
    group_of: Ints  # by class
    held: Held  # by group

    @classmethod
    def of(cls, view: View, tree: Tree, column: Column) -> Self | None:
        """None if the tree shows nothing of it."""
        if not column.rules.asked or (group_of := tree.groups(column.name)) is None:
            return None
        codes, groups = codes_in(view, tree, column), int(group_of[-1]) + 1
        held = Held.of(groups, column.domain.size, np.repeat(group_of, tree.sizes), codes, np.ones_like(codes))
        return cls(column, group_of, held)

    @property
    def overall(self) -> Ints:
        """Each tree is its own reference for t and β."""
        return np.bincount(self.held.codes, self.held.counts, self.column.domain.size).astype(np.int64)


@dataclass(frozen=True, eq=False)
class Start:
    """One earlier tree, ready to grow on. `cut_tree` is the one that grows, and `classes` are its leaves until then.

    The `layout` has no sensitive column, so none is counted in a new class. Its cuts are tested on the `ruled` ones.
    """

    number: int
    published: Tree
    layout: ViewLayout
    ruled: Sequence[Ruled]
    cut_tree: CutTree
    classes: Classes

    @classmethod
    def all(cls, release: Release, coarse: Files, incomplete: Collection[int] = ()) -> list[Self]:
        """`release` is that of the coarse files. No class is cut in a tree of which some rows are gone."""
        view, trees = read_view(release, coarse), enumerate(read_trees(coarse))
        return [cls._of(view, number, tree, number not in incomplete) for number, tree in trees]

    @classmethod
    def _of(cls, view: View, number: int, tree: Tree, is_complete: bool) -> Self:
        release, first = view.release, tree.leaves[0]["class"]
        can_be_cut = [axis.name for axis in view.axes if _is_shown(view, tree, axis)]
        columns = {name: release.columns[name] for name in can_be_cut or [view.axes[0].name]}
        layout = ViewLayout.of(replace(release, columns=columns))
        ruled = [own for column in release.sensitive if (own := Ruled.of(view, tree, column))]
        cut_tree, leaves = walked(layout, tree, questions_of(layout, tree).take, tree.children[:, 0] >= 0)
        is_open = _stands_alone(release, tree, can_be_cut, ruled) & is_complete & bool(can_be_cut)
        leaves = replace(leaves, sizes=tree.sizes, levels=0 * leaves.levels, is_closed=~is_open)
        leaves = within_labels(layout, leaves, view, first + np.arange(len(leaves)))
        return cls(number, tree, layout, ruled, cut_tree, leaves)

    @property
    def name(self) -> str:
        """Its step in a run."""
        return step_of(self.number, "cuts")

    @property
    def step_in_log(self) -> str:
        return f"{GROWN}/{self.name}"

    @property
    def with_rules(self) -> ViewLayout:
        """The layout by which a cut is judged."""
        columns = tuple(one.column for one in self.ruled)
        return replace(self.layout, ruled=columns, requirements=tuple(map(requirements_of, columns)))

    def is_new(self, nodes: Ints) -> Mask:
        return nodes >= len(self.published.nodes)

    def origin(self, nodes: Ints) -> Ints:
        """By node, the published class that it is, or that it was cut from."""
        found = np.zeros(self.cut_tree.size, np.int64)
        found[self.classes.nodes] = np.arange(len(self.classes))
        for splits in self.new_splits:
            found[splits.yes] = found[splits.no] = found[splits.nodes]
        return found[nodes]

    @property
    def new_splits(self) -> list[Splits]:
        return [splits for splits in self.cut_tree.splits if self.is_new(splits.yes).all()]

    def with_held(self, classes: Classes) -> Classes:
        """With the published counts of the group that each lies in, which bound its own."""
        origin = self.origin(classes.nodes)
        return replace(classes, held=tuple(one.held.take(one.group_of[origin]) for one in self.ruled))

    def place(self, rows: TreeRows) -> None:
        """Put a site's rows at their classes. They go by its number, since a published cut may have no question."""
        tree = self.published
        by_number = by_class_number(self.layout.release, len(tree.sizes), [])
        rows.start(MOST_PERSONS)
        for splits in walked(by_number, tree, partial(cuts_at, tree), tree.children[:, 0] >= 0)[0].splits:
            rows.follow(by_number, splits)


@dataclass(frozen=True)
class Refined:
    """A tree after its new cuts. The partition has all its classes, and means that hold only for the new ones."""

    start: Start
    partition: Partition


def before_cuts(release: Release) -> Release:
    """The follow-up that makes a refinement's coarse files."""
    later = [column for column in added_columns(release) if column.role == "sensitive"]
    columns = {name: column for name, column in release.columns.items() if column not in later}
    return replace(release, columns=columns).with_keys("view", refine=False)


def after_cuts(release: Release, refined: Sequence[Refined]) -> Release:
    """The follow-up that makes a refinement's files from the refined trees, where every quasi-identifier stands."""
    followed = followed_by(release)
    changes = {
        "classes": [len(one.partition.classes) for one in refined],
        "columns": [EarlierColumn(**one) for one in published_columns(before_cuts(release), followed.views + 1)],
        "settings": followed.settings | {REFINED_IN: followed.views + 1},
    }
    return release.with_keys("view", refine=False, follows=followed.model_copy(update=changes))


def within_labels(layout: ViewLayout, classes: Classes, view: View, numbers: Ints) -> Classes:
    """The classes with the ends that the view gives those of these numbers."""
    closures = {axis.name: closure for axis, closure in zip(view.axes, view.closures, strict=True)}
    regions = tuple(
        narrowed(axis, by_cuts, closures[axis.name].take(numbers), layout.rounding_of(index, classes.limits))
        for index, (axis, by_cuts) in enumerate(zip(layout.axes, classes.regions, strict=True))
    )
    return replace(classes, regions=regions, is_tight=np.ones(len(classes), bool))


def codes_in(view: View, tree: Tree, column: Column) -> Ints:
    """By row of one tree, its code in a sensitive column."""
    start = int(view.sizes[: tree.leaves[0]["class"]].sum())
    return view.codes[column.name][start : start + int(tree.sizes.sum())]


def _is_shown(view: View, tree: Tree, axis: Axis) -> bool:
    """Not if it is withheld, or an older follow-up added it without the means that a new class would get."""
    lacks_means = settings_of(view.release).means and has_means(axis) and axis.name not in view.steps
    return tree.groups(axis.name) is not None and not lacks_means


def _stands_alone(release: Release, tree: Tree, quasi: Sequence[str], ruled: Sequence[Ruled]) -> Mask:
    """By class, whether it is known to have passed the tests of all these columns by itself.

    A class that shares a label with others is not cut, since the group's label less its new ones would describe the
    few who are left. Nor is one that shares a ruled column, since staying whole would show that it is the one to fail.
    """
    made_in = np.zeros(len(tree.nodes), np.int64)
    for node, children in zip(tree.nodes, tree.children.tolist(), strict=True):
        if MADE_IN in node:
            made_in[children] = node[MADE_IN]
    made_in, passed = made_in[tree.children[:, 0] < 0], np.ones(len(tree.sizes), bool)
    for name in [*quasi, *(one.column.name for one in ruled)]:
        group_of = tree.groups(name)
        assert group_of is not None
        passed &= (np.bincount(group_of)[group_of] == 1) | (made_in > followed_by(release).added_in(name))
    return passed
