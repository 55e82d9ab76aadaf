"""A refinement's new classes, written into the coarse files and read back from its own."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fedanon.core.arrays import Ints, Labels
from fedanon.core.outputs.follow_up.columns import followed_by
from fedanon.core.outputs.follow_up.stages import Refined, Start, before_cuts, within_labels
from fedanon.core.outputs.follow_up.write import coarse_files
from fedanon.core.outputs.view.files.forest import MADE_IN, Tree, read_cells, read_trees
from fedanon.core.outputs.view.files.labels import closure_labels, spelled
from fedanon.core.outputs.view.files.means import MEANS, read_steps, write_means
from fedanon.core.outputs.view.files.nodes import Node, published_nodes
from fedanon.core.outputs.view.files.read import PARTITION, VIEW, Files, View, read_view
from fedanon.core.outputs.view.files.rebuild import questions_of, walked
from fedanon.core.outputs.view.files.write import csv_table, label_cells
from fedanon.core.outputs.view.settings import settings_of
from fedanon.core.outputs.view.state.axis import axis_of
from fedanon.core.outputs.view.state.classes import LAYER
from fedanon.core.outputs.view.state.partition import Contents, Partition
from fedanon.core.outputs.view.verify import with_possible_means
from fedanon.core.spec.release import Release
from fedanon.core.text import as_text
from fedanon.crypto.permutation import random_permutation
from fedanon.crypto.prg import Prg


def write_refined(release: Release, coarse: Files, refined: Sequence[Refined]) -> dict[str, bytes]:
    """The coarse files of `release` with the new classes, as far as `write_follow_up` reads them.

    A class that stays whole is copied. In one that was cut, each sensitive column stays with the whole of it.
    """
    nodes, roots = list[Node](), []
    for one in refined:
        roots.append(len(nodes))
        nodes += _nodes(release, one, len(nodes))
    sizes = np.concatenate([one.partition.classes.sizes for one in refined])
    files = {
        VIEW: _table(release, coarse, refined, sizes),
        PARTITION: json.dumps({"trees": roots, "nodes": nodes}).encode(),
    }
    if settings_of(release).means:
        axes = tuple(map(axis_of, release.quasi))
        means = {name: _means(refined, name, steps) for name, steps in read_steps(axes, coarse).items()}
        files[MEANS] = write_means(axes, sizes, means)
    return files


def refined_in_files(release: Release, files: Files) -> list[Refined]:
    """By earlier tree. Raises ValueError, or another error of Python's own, where the files make no sense."""
    view, starts = read_view(release, files), Start.all(before_cuts(release), coarse_files(files))
    trees = read_trees(files)[: len(starts)]
    return [Refined(start, _grown(start, view, tree)) for start, tree in zip(starts, trees, strict=True)]


def _grown(start: Start, view: View, tree: Tree) -> Partition:
    layout, numbers = start.layout, tree.leaves[0]["class"] + np.arange(len(tree.sizes))
    cuts_at, is_cut = questions_of(layout, tree).take, tree.children[:, 0] >= 0
    cut_tree, classes = walked(layout, tree, cuts_at, is_cut, (start.cut_tree, start.classes))
    origin, is_new = start.origin(classes.nodes), start.is_new(classes.nodes)
    if (np.bincount(origin, tree.sizes) != start.classes.sizes).any():
        raise ValueError("the new classes do not add up to the earlier ones")
    if start.classes.is_closed[origin[is_new]].any() or any(LAYER in splits.column for splits in start.new_splits):
        raise ValueError("a cut that no refinement makes")
    classes = within_labels(layout, replace(classes, sizes=tree.sizes), view, numbers)
    if not all(((region.pieces > 0) | region.missing).all() for region in classes.regions):
        raise ValueError("nobody can be in some class")
    partition = Partition(cut_tree, classes, Contents([], {}, {}))
    if not is_new.any():
        return partition
    steps = {name: own[numbers[is_new]] for name, own in view.steps.items()}
    means = with_possible_means(layout, replace(partition, classes=classes.take(is_new)), steps).means or {}
    return replace(partition, means={name: own[np.cumsum(is_new) - 1] for name, own in means.items()})


def _nodes(release: Release, refined: Refined, root: int) -> Iterator[Node]:
    """In preorder, in which the published nodes keep their order."""
    start, partition = refined.start, refined.partition
    published, groups = iter(start.published.nodes), _groups(release, refined)
    by_place, origin = np.argsort(partition.tree.preorder()), start.origin(partition.classes.nodes).tolist()
    for node, is_new in zip(
        map(json.loads, published_nodes(start.layout, partition, {})), start.is_new(by_place).tolist(), strict=True
    ):
        earlier = {} if is_new else next(published)
        if "class" not in node:
            sides = {side: node[side] + root for side in ("yes", "no")}
            yield (earlier if "yes" in earlier else node | {MADE_IN: followed_by(release).views + 1}) | sides
            continue
        number, own = node["class"], node["state"]
        state = start.published.leaves[origin[number]]["state"]
        if is_new:
            missing = [name for name in state["missing"] if name not in own["closure"]] + own["missing"]
            state = own | {"closure": state["closure"] | own["closure"], "missing": missing}
        yield {"class": number, "state": state | {"groups": {name: of[number] for name, of in groups.items()}}}


def _groups(release: Release, refined: Refined) -> dict[str, Sequence[int | None]]:
    """By column and class. A new class is a group of its own in each column that it has a label of its own in."""
    start, nodes = refined.start, refined.partition.classes.nodes
    origin, groups = start.origin(nodes), dict[str, Sequence[int | None]]()
    for column in (*release.quasi, *release.sensitive):
        if (earlier := start.published.groups(column.name)) is None:
            groups[column.name] = [None] * len(nodes)
        else:
            is_apart = start.is_new(nodes) & (column.name in start.layout.release.columns)
            groups[column.name] = np.cumsum(is_apart | (np.diff(earlier[origin], prepend=0) != 0)).tolist()
    return groups


def _table(release: Release, coarse: Files, refined: Sequence[Refined], sizes: Ints) -> bytes:
    """The rows of a class that was cut are shuffled, by public numbers. Sorted values would look like a finding."""
    by_class = [(_origins(one), one.start.is_new(one.partition.classes.nodes)) for one in refined]
    origin, is_new = (np.repeat(np.concatenate(own), sizes) for own in zip(*by_class, strict=True))
    draws = random_permutation(Prg(hashlib.sha256(release.digest + b"refined").digest()), len(origin))
    order, cells = np.lexsort((draws * is_new, origin)), read_cells(coarse)
    columns = {one.name: cells[as_text(one.name)][order] for one in (*release.quasi, *release.sensitive)}
    first = 0
    for one in refined:
        stop = first + int(one.partition.classes.sizes.sum())
        for name, labels in _new_labels(one):
            columns[name][first:stop][is_new[first:stop]] = labels
        first = stop
    return csv_table(columns, [np.repeat(spelled(str, np.arange(len(sizes))), sizes), *columns.values()])


def _new_labels(refined: Refined) -> Iterator[tuple[str, Labels]]:
    """By quasi-identifier, the cells of the new classes' rows."""
    new = refined.partition.classes.take(refined.start.is_new(refined.partition.classes.nodes))
    for axis, region in zip(refined.start.layout.axes, new.regions, strict=True) if len(new) else ():
        yield axis.name, np.repeat(label_cells(closure_labels(axis, region)), new.sizes)


def _means(refined: Sequence[Refined], name: str, coarse: Ints) -> Ints:
    by_tree = []
    for one in refined:
        own, is_new = coarse[_origins(one)], one.start.is_new(one.partition.classes.nodes)
        if name in (means := one.partition.means or {}):
            own[is_new] = means[name][is_new]
        by_tree.append(own)
    return np.concatenate(by_tree)


def _origins(refined: Refined) -> Ints:
    """By class, the number in the coarse files of the one that it is, or was cut from."""
    numbers: Ints = refined.start.published.leaves[0]["class"] + refined.start.origin(refined.partition.classes.nodes)
    return numbers
