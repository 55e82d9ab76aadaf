"""Writing view.csv and partition.json from public state, so that no row order, site or id can be in them."""

import hashlib
import json
from functools import reduce

import numpy as np

from fedanon.core.arrays import Ints, Labels
from fedanon.core.errors import RefusedError
from fedanon.core.parts.ragged import starts, unroll
from fedanon.core.parts.view.files.labels import Sets, centroid_labels, closure_labels, set_labels, spelled
from fedanon.core.parts.view.files.means import MEANS, write_means
from fedanon.core.parts.view.files.nodes import published_nodes
from fedanon.core.parts.view.files.quoting import csv_cells
from fedanon.core.parts.view.files.read import LAYERED_FORMAT, PARTITION, PARTITION_FORMAT, VIEW
from fedanon.core.parts.view.state.axis import CategoryAxis, NumberAxis
from fedanon.core.parts.view.state.classes import ViewLayout
from fedanon.core.parts.view.state.partition import Combinations, Partition
from fedanon.core.spec.domain import ROOT
from fedanon.core.spec.view import radius_heading
from fedanon.crypto.permutation import random_permutation
from fedanon.crypto.prg import Prg

# Every row repeats its class's sets, so they can outgrow any memory. Each value also costs some bytes once a class.
_SETS_BYTES, _VALUE_BYTES = 2**31, 64


def write_view(layout: ViewLayout, partition: Partition) -> dict[str, bytes]:
    """The bytes of its files, by name."""
    sets = _sets(layout, partition)
    if layout.settings.form == "permuted":
        headings, lines = _permuted(layout, partition)
    else:
        headings, lines = _generalized(layout, partition, sets)
    table = "\n".join(["class" + "".join(csv_cells(headings)), *lines.tolist(), ""])
    published = published_nodes(layout, partition, sets)
    version = LAYERED_FORMAT if "layer" in published[0] else PARTITION_FORMAT
    nodes = ",\n".join(map(json.JSONEncoder(ensure_ascii=False).encode, published))
    tree = f'{{"format": {version}, "nodes": [\n{nodes}\n]}}\n'
    files = {VIEW: table.encode(), PARTITION: tree.encode()}
    if partition.means is not None:
        files[MEANS] = write_means(layout.axes, partition.classes.sizes, partition.means)
    return files


def _label_cells(labels: Labels) -> Labels:
    """Each label's cell, with the comma before it."""
    different = set(labels.tolist())
    cell_of = dict(zip(different, csv_cells(different), strict=True))
    return np.array(list(map(cell_of.__getitem__, labels.tolist())), object)


def _value_cells(layout: ViewLayout, name: str, codes: Ints) -> Labels:
    """Each code's cell in the named column, with the comma before it."""
    different, index = np.unique(codes, return_inverse=True)
    labels = map(layout.release.columns[name].domain.label, different.tolist())
    return np.array(csv_cells(labels), object)[index]


def _generalized(layout: ViewLayout, partition: Partition, sets: Sets) -> tuple[list[str], Labels]:
    """The headings after "class", and each person's line: the class's labels, then the sensitive values."""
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
    by_class = spelled(str, np.arange(len(classes)))
    for column in labels.values():
        by_class = by_class + _label_cells(column)
    if len(contents.columns) > 1:
        headings, cells = _shuffled(layout, partition)
        return [*labels, *headings], np.repeat(by_class, classes.sizes) + cells
    (combinations,) = contents.columns
    by_combination = by_class[combinations.class_of]
    for name, codes in combinations.codes.items():
        by_combination = by_combination + _value_cells(layout, name, codes)
    return [*labels, *combinations.codes], np.repeat(by_combination, combinations.counts)


def _permuted(layout: ViewLayout, partition: Partition) -> tuple[list[str], Labels]:
    """The headings after "class", and each person's line of exact values."""
    class_of, _ = unroll(partition.classes.sizes)
    headings, cells = _shuffled(layout, partition)
    return headings, spelled(str, class_of) + cells


def _shuffled(layout: ViewLayout, partition: Partition) -> tuple[list[str], Labels]:
    """The counted columns' headings, and each line's cells for them, with each group in an order of its own."""
    class_of, _ = unroll(partition.classes.sizes)
    cells: dict[str, Labels] = {}
    for group in partition.contents.columns:
        order = _order_within_classes(layout, group, class_of)
        for name, codes in group.codes.items():
            cells[name] = np.repeat(_value_cells(layout, name, codes), group.counts)[order]
    headings = [column.name for column in (*layout.release.quasi, *layout.release.sensitive) if column.name in cells]
    return headings, reduce(np.add, (cells[name] for name in headings))


def _order_within_classes(layout: ViewLayout, group: Combinations, class_of: Ints) -> Ints:
    """A shuffle that depends on public counts alone, so it shows nothing. Sorted columns would look correlated."""
    first_name = next(iter(group.codes))
    seed = hashlib.sha256(layout.release.digest + first_name.encode() + group.counts.astype("<i8").tobytes()).digest()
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
