"""Checking a follow-up from its files. Each descent is read back as a view of its own, and checked as any view is."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fedanon.core.errors import VerificationError
from fedanon.core.outputs.follow_up.columns import added_columns, followed_by, for_new_persons
from fedanon.core.outputs.follow_up.descent import Descent, Placements, by_class_number, cuts_at, descents
from fedanon.core.outputs.follow_up.refined_files import refined_in_files, write_refined
from fedanon.core.outputs.follow_up.stages import after_cuts, before_cuts, codes_in
from fedanon.core.outputs.follow_up.write import coarse_files, new_files, write_follow_up
from fedanon.core.outputs.ragged import unroll
from fedanon.core.outputs.view.files.forest import Tree, read_cells, read_trees
from fedanon.core.outputs.view.files.read import PARTITION, VIEW, Files, View, read_view
from fedanon.core.outputs.view.files.rebuild import counted, walked
from fedanon.core.outputs.view.finished import first_fault
from fedanon.core.outputs.view.log.check import LogCheck
from fedanon.core.outputs.view.log.view_log import GROWN
from fedanon.core.outputs.view.settings import settings_of
from fedanon.core.outputs.view.state.classes import ViewLayout
from fedanon.core.outputs.view.state.partition import Contents, Partition
from fedanon.core.outputs.view.verify import checked_partition, readable_as, require_same, with_possible_means
from fedanon.core.spec.column import Column
from fedanon.core.spec.release import Release
from fedanon.core.text import as_text


def check_follow_up_files(release: Release, files: Files, log: Sequence[bytes] | None, earlier: Files | None) -> None:
    """As `check_view`. Without the `earlier` view's files, what was copied is taken as it stands."""
    new, new_layout = new_files(files), ViewLayout.of(for_new_persons(release))
    grown = checked_partition(new_layout, new) if new else None
    check = None if log is None else LogCheck(log)
    if settings_of(release).refine:
        _check_descents(before_cuts(release), coarse_files(files), earlier, check)
        release, earlier = _check_cuts(release, files, check)
    _check_descents(release, files, earlier, check)
    if check is None:
        return
    if grown:
        check.grown(GROWN, new_layout, grown, grown.tree.preorder())
    else:
        check.refused(GROWN)
    check.end()


def _check_cuts(release: Release, files: Files, check: LogCheck | None) -> tuple[Release, Files]:
    """A refinement's. Returns the release and the earlier files by which the rest of it is a follow-up like any."""
    with readable_as("a refinement", release):
        refined, trees = refined_in_files(release, files), read_trees(files)
        again = write_refined(before_cuts(release), coarse_files(files), refined)
        numbers = [tree.numbers_of(one.partition.tree) for one, tree in zip(refined, trees, strict=False)]
    for one, own in zip(refined, numbers, strict=True):
        if check is not None:
            check.grown(one.start.step_in_log, one.start.layout, one.partition, own, one.start.classes)
    return after_cuts(release, refined), again


def _check_descents(release: Release, files: Files, earlier: Files | None, check: LogCheck | None) -> None:
    """The files must be the `earlier` ones with the added columns, and then any new persons."""
    descended: list[tuple[Descent, Partition | None]] = []
    with readable_as("a follow-up", release):
        view, trees, added = read_view(release, files), read_trees(files), list[Placements]()
        kept = trees[: followed_by(release).trees]
        if [len(tree.leaves) for tree in kept] != followed_by(release).classes:
            raise VerificationError(f"{PARTITION} does not have the classes of the view that it follows.")
        # An older follow-up gave its added columns no means.
        with_means = any(column.name in view.steps for column in added_columns(release))
        as_made = release.with_keys("view", means=with_means)
        for number, tree in enumerate(kept):
            own = [(one, _as_view(view, tree, one.layout, one.columns)) for one in descents(as_made, number, tree)]
            added.append({name: at for one, found in own if found for name, at in one.placements(found).items()})
            descended += own
        again = write_follow_up(release, earlier or files, added, new_files(files) or None, with_means)
        fault = first_fault_in_series(view, trees) or _uneven_label(view, files)
    require_same(again, files, "the view that it follows" if earlier else "the published groups and counts")
    if fault:
        raise VerificationError(f"{VIEW}: {fault}.")
    if check is None:
        return
    for descent, partition in descended:
        if partition:
            check.grown(descent.step_in_log, descent.layout, partition, descent.tree.numbers_of(partition.tree))
        else:
            check.refused(descent.step_in_log, descent.tree.root)


def first_fault_in_series(view: View, trees: Sequence[Tree]) -> str | None:
    """The first promise that the view breaks, if any. Members test that before they sign, as `verify` does."""
    k = settings_of(view.release).k
    if len(small := np.flatnonzero(view.sizes < k)):
        return f"class {small[0]} has fewer than k = {k} persons"
    for number, tree in enumerate(trees, 1):
        if fault := next(_faults_of_columns(view, tree), None):
            return f"in tree {number}, counting its groups of classes as classes, {fault}"
    return None


def _faults_of_columns(view: View, tree: Tree) -> Iterator[str]:
    """Each tree is its own reference for t and β."""
    for column in view.release.sensitive:
        layout = by_class_number(view.release, len(tree.sizes), [column])
        if partition := _as_view(view, tree, layout, [column]):
            yield from filter(None, [first_fault(layout, partition)])
        elif (codes_in(view, tree, column) < column.domain.size).any():
            yield f"{column.name} is withheld, yet has values"


def _as_view(view: View, tree: Tree, layout: ViewLayout, columns: Sequence[Column]) -> Partition | None:
    """The view whose classes are the groups at which these columns stand. None if they are withheld."""
    if (groups := tree.groups(columns[0].name)) is None:
        return None
    cut_tree, classes = walked(
        layout, tree, partial(cuts_at, tree), groups[tree.first_class] != groups[tree.last_class]
    )
    if len(classes) != groups[-1] + 1:
        raise ValueError("a group is no node of the tree")
    group_of, firsts = np.repeat(groups, tree.sizes), tree.leaves[0]["class"] + classes.regions[0].hull[0]
    closures = dict(zip((axis.name for axis in view.axes), view.closures, strict=True))
    regions = (classes.regions[0], *(closures[axis.name].take(firsts) for axis in layout.axes[1:]))
    codes = {column.name: codes_in(view, tree, column) for column in columns if column.role == "sensitive"}
    contents = Contents([counted(group_of, codes, {})] if codes else [], {}, {})
    partition = Partition(cut_tree, replace(classes, sizes=np.bincount(group_of), regions=regions), contents)
    return with_possible_means(layout, partition, {name: steps[firsts] for name, steps in view.steps.items()})


def _uneven_label(view: View, files: Files) -> str | None:
    """Copied labels are not worked out again, so see that the rows of a class share theirs."""
    cells, is_first = read_cells(files), unroll(view.sizes)[1] == 0
    for column in view.release.quasi if settings_of(view.release).form != "permuted" else ():
        own = cells[as_text(column.name)]
        if (own != np.repeat(own[is_first], view.sizes)).any():
            return f"the rows of a class differ in {column.name}"
    return None
