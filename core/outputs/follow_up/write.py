"""A follow-up's files: the earlier rows as they were published, the added columns beside them, and then a new tree."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from fedanon.core.arrays import Ints, Labels
from fedanon.core.outputs.follow_up.columns import added_columns, followed_by, has_groups
from fedanon.core.outputs.follow_up.descent import Placement, Placements
from fedanon.core.outputs.view.files.forest import MADE_IN, Tree, read_cells, read_trees
from fedanon.core.outputs.view.files.labels import closure_labels, spelled
from fedanon.core.outputs.view.files.means import MEANS, read_steps, write_means
from fedanon.core.outputs.view.files.nodes import Node, closures_of
from fedanon.core.outputs.view.files.read import COARSE, FOREST_FORMAT, NEW, PARTITION, REFINED_FORMAT, VIEW, Files
from fedanon.core.outputs.view.files.write import csv_table, label_cells, order_within_classes, value_cells
from fedanon.core.outputs.view.settings import settings_of
from fedanon.core.outputs.view.state.axis import NumberAxis, axis_of
from fedanon.core.outputs.view.state.means import NO_FIGURE, Means, has_means
from fedanon.core.outputs.view.state.region import Region
from fedanon.core.spec.column import Column
from fedanon.core.spec.domain import NumberDomain
from fedanon.core.spec.followed import group_heading
from fedanon.core.spec.release import Release
from fedanon.core.spec.view import radius_heading
from fedanon.core.text import as_text


def write_follow_up(
    release: Release, earlier: Files, added: Sequence[Placements], new: Files | None, with_added_means: bool
) -> dict[str, bytes]:
    """`added` has an entry for each tree that is taken from the `earlier` files. `new` are the new persons' files."""
    trees, new_trees = read_trees(earlier)[: len(added)], read_trees(new) if new else []
    sizes = np.concatenate([tree.sizes for tree in (*trees, *new_trees)])
    groups = _groups(release, trees, added, len(sizes))
    files = {
        VIEW: _table(release, sizes, groups, _earlier_cells(release, earlier, trees, added), new),
        PARTITION: _partition(release, [*trees, *new_trees], added, groups),
    }
    if settings_of(release).means:
        axes = tuple(map(axis_of, release.quasi))
        means = _earlier_means(release, read_steps(axes, earlier), trees, added if with_added_means else None)
        of_new = read_steps(axes, new) if new else None
        joined = {name: np.concatenate([own, of_new[name]]) for name, own in means.items()} if of_new else means
        files[MEANS] = write_means(axes, sizes, joined)
    return files | {NEW + name: data for name, data in (new or {}).items()}


def new_files(files: Files) -> dict[str, bytes]:
    """The view of a follow-up's new persons, under the names of any view's files. Empty if they were too few."""
    return {name.removeprefix(NEW): data for name, data in files.items() if name.startswith(NEW)}


def coarse_files(files: Files) -> dict[str, bytes]:
    """Likewise a refinement's earlier classes, before they were cut."""
    return {name.removeprefix(COARSE): data for name, data in files.items() if name.startswith(COARSE)}


def _groups(release: Release, trees: Sequence[Tree], added: Sequence[Placements], classes: int) -> dict[str, Ints]:
    """By column that has groups, each class's, numbered through all trees. −1 where it is withheld."""
    is_added, groups = added_columns(release), {}
    for column in (*release.quasi, *release.sensitive):
        if not has_groups(release, column):
            continue
        by_tree, count = [], 0
        for tree, placements in zip(trees, added, strict=True):
            placement = placements.get(column.name)
            own = (placement.group_of if placement else None) if column in is_added else tree.groups(column.name)
            by_tree.append(np.full(len(tree.sizes), -1) if own is None else own + count)
            count += 0 if own is None else int(own[-1]) + 1
        in_new_tree = classes - sum(map(len, by_tree))
        groups[column.name] = np.concatenate([*by_tree, count + np.arange(in_new_tree)])
    return groups


def _earlier_means(release: Release, copied: Means, trees: Sequence[Tree], added: Sequence[Placements] | None) -> Means:
    """By class of the earlier trees. An added column has its group's figures, and none where it is withheld."""
    means = {name: steps[: sum(len(tree.sizes) for tree in trees)] for name, steps in copied.items()}
    for axis in filter(has_means, (axis_of(column) for column in added_columns(release) if column.role == "quasi")):
        none, by_tree = [0, NO_FIGURE] if isinstance(axis, NumberAxis) else [0] * (axis.size + 1), []
        for tree, placements in zip(trees, added or (), strict=False):
            own = placements.get(axis.name)
            by_tree.append(own.means[own.group_of] if own and own.means is not None else [none] * len(tree.sizes))
        means |= {axis.name: np.concatenate(by_tree)} if by_tree else {}
    return means


def _earlier_cells(
    release: Release, earlier: Files, trees: Sequence[Tree], added: Sequence[Placements]
) -> dict[str, Labels]:
    """By heading, the earlier persons' cells."""
    persons = sum(int(tree.sizes.sum()) for tree in trees)
    cells = {heading: own[:persons] for heading, own in read_cells(earlier).items()}
    for column in added_columns(release):
        by_tree = [
            _added_cells(release, column, tree, placements.get(column.name))
            for tree, placements in zip(trees, added, strict=True)
        ]
        cells[as_text(column.name)] = np.concatenate(by_tree)
    return cells


def _added_cells(release: Release, column: Column, tree: Tree, placement: Placement | None) -> Labels:
    if column.role == "quasi":
        return np.repeat(label_cells(closure_labels(axis_of(column), _closures(column, tree, placement))), tree.sizes)
    codes = np.full(tree.sizes.sum(), column.domain.size)
    if placement and (rows := placement.rows):
        order = order_within_classes(release, rows, np.repeat(rows.class_of, rows.counts))
        codes = np.repeat(rows.codes[column.name], rows.counts)[order]
    return value_cells(column, codes)


def _closures(column: Column, tree: Tree, placement: Placement | None) -> Region:
    """By class. A withheld quasi-identifier may have any value."""
    if placement is None or placement.closures is None:
        return Region.whole(column.domain.size, len(tree.sizes))
    return placement.closures.take(placement.group_of)


def _table(
    release: Release, sizes: Ints, groups: dict[str, Ints], cells: dict[str, Labels], new: Files | None
) -> bytes:
    new_cells, columns = read_cells(new) if new else None, dict[str, Labels]()
    for column in (*release.quasi, *release.sensitive):
        is_centroid = column.role == "quasi" and settings_of(release).form == "centroid"
        has_radius = is_centroid and isinstance(column.domain, NumberDomain)
        for name in (column.name, radius_heading(column.name)) if has_radius else (column.name,):
            own = cells[as_text(name)]
            columns[name] = own if new_cells is None else np.concatenate([own, new_cells[as_text(name)]])
        if column.role == "sensitive" and column.name in groups:
            numbers = spelled(lambda above: f",{above - 1}" if above else ",", groups[column.name] + 1)
            columns[group_heading(column.name)] = np.repeat(numbers, sizes)
    return csv_table(columns, [np.repeat(spelled(str, np.arange(len(sizes))), sizes), *columns.values()])


def _partition(release: Release, trees: Sequence[Tree], added: Sequence[Placements], groups: dict[str, Ints]) -> bytes:
    quasi, nodes, roots, classes = [column.name for column in release.quasi], list[Node](), [], 0
    group_of = {name: [None if group < 0 else group for group in own.tolist()] for name, own in groups.items()}
    for number, tree in enumerate(trees):
        roots.append(len(nodes))
        labelled = [column for column in added_columns(release) if column.role == "quasi" and number < len(added)]
        regions = {column: _closures(column, tree, added[number].get(column.name)) for column in labelled}
        by_class = {
            column.name: zip(closures_of(axis_of(column), region, None), region.missing.tolist(), strict=True)
            for column, region in regions.items()
        }
        for node in tree.nodes:
            if "class" in node:
                state = _state(node["state"], quasi, {name: next(own) for name, own in by_class.items()})
                state["groups"] = {name: own[classes] for name, own in group_of.items()}
                nodes.append({"class": classes, "state": state})
                classes += 1
            else:
                # The question of a cut on a column that is left out is left out too.
                is_left_out = "column" in node and node["column"] not in quasi
                cut = {key: node[key] for key in ("column", MADE_IN) if key in node} if is_left_out else node
                nodes.append(cut | {side: node[side] - tree.root + roots[-1] for side in ("yes", "no")})
    lines = ",\n".join(map(json.JSONEncoder(ensure_ascii=False).encode, nodes))
    version = REFINED_FORMAT if followed_by(release).refined_in else FOREST_FORMAT
    return f'{{"format": {version}, "trees": {json.dumps(roots)}, "nodes": [\n{lines}\n]}}\n'.encode()


def _state(earlier: dict[str, Any], quasi: list[str], added: dict[str, tuple[Any, bool]]) -> dict[str, Any]:
    """A class's state with only the named quasi-identifiers. `added` has closures, and whether a value is missing."""
    state = {
        "size": earlier["size"],
        "closure": {name: added[name][0] if name in added else earlier["closure"][name] for name in quasi},
        "missing": [name for name in quasi if (added[name][1] if name in added else name in earlier["missing"])],
    }
    if moments := {name: earlier["moments"][name] for name in quasi if name in earlier.get("moments", ())}:
        state["moments"] = moments
    return state
