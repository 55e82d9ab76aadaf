"""Writing view.csv and partition.json from public state, so that no row order, site or id can be in them."""

import hashlib
import io
from collections.abc import Iterable, Sequence
from functools import reduce

import numpy as np

from fedanon.core.arrays import Ints, Labels
from fedanon.core.errors import RefusedError
from fedanon.core.outputs.ragged import starts, unroll
from fedanon.core.outputs.view.files.labels import Sets, centroid_labels, closure_labels, csv_cells, set_labels, spelled
from fedanon.core.outputs.view.files.means import MEANS, write_means
from fedanon.core.outputs.view.files.nodes import published_nodes
from fedanon.core.outputs.view.files.read import LAYERED_FORMAT, PARTITION, PARTITION_FORMAT, VIEW
from fedanon.core.outputs.view.state.axis import CategoryAxis, NumberAxis
from fedanon.core.outputs.view.state.classes import LAYER, ViewLayout
from fedanon.core.outputs.view.state.partition import Combinations, Partition
from fedanon.core.spec.column import Column
from fedanon.core.spec.domain import ROOT
from fedanon.core.spec.release import Release
from fedanon.core.spec.view import radius_heading
from fedanon.core.tuning import give_back_memory
from fedanon.crypto.permutation import random_permutation
from fedanon.crypto.prg import Prg

# Every row repeats its class's sets, so they can outgrow any memory. Each value also costs some bytes once a class.
_SETS_BYTES, _VALUE_BYTES = 2**31, 64
# The lines that are spelled out at once. Until then a line is only references to cells that many lines share.
_LINES = 2**14


def write_view(layout: ViewLayout, partition: Partition) -> dict[str, bytes]:
    """The bytes of its files, by name."""
    sets = _sets(layout, partition)
    tree = _tree(layout, partition, sets)
    give_back_memory()
    files = {VIEW: _table(layout, partition, sets), PARTITION: tree}
    if partition.means is not None:
        files[MEANS] = write_means(layout.axes, partition.classes.sizes, partition.means)
    return files


def csv_table(headings: Iterable[str], columns: Sequence[Labels]) -> bytes:
    """A table whose first heading is "class". Each column has a piece of every line, with any comma before it."""
    file = io.BytesIO()
    file.write(f"class{''.join(csv_cells(headings))}\n".encode())
    for first in range(0, len(columns[0]), _LINES):
        pieces = [column[first : first + _LINES] for column in columns]
        ends = np.full(len(pieces[0]), "\n", object)
        file.write("".join(np.column_stack([*pieces, ends]).ravel().tolist()).encode())
    return file.getvalue()


def _table(layout: ViewLayout, partition: Partition, sets: Sets) -> bytes:
    labels = {} if layout.settings.form == "permuted" else _labels(layout, partition, sets)
    by_class = reduce(np.add, map(label_cells, labels.values()), spelled(str, np.arange(len(partition.classes))))
    cells = _counted_cells(layout, partition)
    return csv_table([*labels, *cells], [np.repeat(by_class, partition.classes.sizes), *cells.values()])


def _tree(layout: ViewLayout, partition: Partition, sets: Sets) -> bytes:
    has_layer = any(LAYER in splits.column for splits in partition.tree.splits[:1])
    lines = b",\n".join(published_nodes(layout, partition, sets))
    return b'{"format": %d, "nodes": [\n%b\n]}\n' % (LAYERED_FORMAT if has_layer else PARTITION_FORMAT, lines)


def label_cells(labels: Labels) -> Labels:
    """Each label's cell, with the comma before it."""
    different = set(labels.tolist())
    cell_of = dict(zip(different, csv_cells(different), strict=True))
    return np.array(list(map(cell_of.__getitem__, labels.tolist())), object)


def value_cells(column: Column, codes: Ints) -> Labels:
    """Each code's cell in the column, with the comma before it."""
    different, index = np.unique(codes, return_inverse=True)
    return np.array(csv_cells(map(column.domain.label, different.tolist())), object)[index]


def _labels(layout: ViewLayout, partition: Partition, sets: Sets) -> dict[str, Labels]:
    """By heading, each class's label."""
    classes, contents = partition.classes, partition.contents
    labels: dict[str, Labels] = {}
    for axis, region in zip(layout.axes, classes.regions, strict=True):
        if isinstance(axis, NumberAxis) and axis.name in contents.moments:
            means, radii = centroid_labels(axis, region, contents.moments[axis.name])
            labels[axis.name], labels[radius_heading(axis.name)] = means, radii
        elif isinstance(axis, CategoryAxis) and axis.name in sets:
            labels[axis.name] = set_labels(sets[axis.name], region)
        else:
            labels[axis.name] = closure_labels(axis, region)
    return labels


def _counted_cells(layout: ViewLayout, partition: Partition) -> dict[str, Labels]:
    """By heading, each line's cell in the columns that hold single values. Groups are shuffled, unless there is one."""
    groups, columns = partition.contents.columns, layout.release.columns
    if len(groups) == 1 and layout.settings.form != "permuted":
        (group,) = groups
        return {name: np.repeat(value_cells(columns[name], codes), group.counts) for name, codes in group.codes.items()}
    class_of, _ = unroll(partition.classes.sizes)
    cells: dict[str, Labels] = {}
    for group in groups:
        order = order_within_classes(layout.release, group, class_of)
        for name, codes in group.codes.items():
            cells[name] = np.repeat(value_cells(columns[name], codes), group.counts)[order]
    declared = (column.name for column in (*layout.release.quasi, *layout.release.sensitive))
    return {name: cells[name] for name in declared if name in cells}


def order_within_classes(release: Release, group: Combinations, class_of: Ints) -> Ints:
    """A shuffle that depends on public counts alone, so it shows nothing. Sorted columns would look correlated."""
    first_name = next(iter(group.codes))
    seed = hashlib.sha256(release.digest + first_name.encode() + group.counts.astype("<i8").tobytes()).digest()
    return np.lexsort((random_permutation(Prg(seed), len(class_of)), class_of))


def _sets(layout: ViewLayout, partition: Partition) -> Sets:
    """With `labels = "sets"`: by category, each class's values in declared order, or the root if no cut narrows it."""
    sets, cost = {}, 0
    for axis, region in zip(layout.axes, partition.classes.regions, strict=True):
        if layout.settings.labels != "sets" or not isinstance(axis, CategoryAxis):
            continue
        # With tight bounds a set holds the values that are present. Otherwise it holds all that the cuts leave.
        if present := partition.contents.sets.get(axis.name):
            is_known, is_root = present.codes[axis.name] < axis.size, np.zeros(len(region), bool)
            lengths: Ints = np.bincount(present.class_of[is_known], minlength=len(region))
        else:
            is_root = (region.count == axis.size) & (axis.size > 1)
            lengths = region.count * ~is_root

        letters_per_value = sum(map(len, axis.domain.values)) // axis.size + 1
        cost += int(lengths @ partition.classes.sizes) * letters_per_value + int(lengths.sum()) * _VALUE_BYTES
        if cost > _SETS_BYTES:
            raise RefusedError(
                f'columns.{axis.name}: with labels = "sets", the view would take over {_SETS_BYTES >> 30} GiB. '
                'Use labels = "hierarchy". The partition was opened, so each ledger will ask for an override.'
            )

        class_of, place = unroll(lengths)
        if present:
            codes = present.codes[axis.name][is_known]
        else:
            codes = axis.codes(region.select(starts(region.count)[class_of] + place))
        as_declared = codes[np.lexsort((codes, class_of))]
        values = spelled(axis.domain.label, as_declared) if len(codes) else np.zeros(0, object)
        by_class = zip(np.split(values, starts(lengths)[1:]), is_root.tolist(), strict=True)
        sets[axis.name] = [[ROOT] if root else own.tolist() for own, root in by_class]
    return sets
