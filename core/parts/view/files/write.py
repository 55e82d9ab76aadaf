"""Writing view.csv and partition.json from public state, so that no row order, site or id can be in them."""

import hashlib
import json
from typing import Any

import numpy as np

from fedanon.core.errors import RefusedError
from fedanon.core.parts.ragged import Ints, spread, starts
from fedanon.core.parts.view.files.labels import centroid_labels, closure_labels, set_labels, spelled
from fedanon.core.parts.view.files.read import PARTITION, PARTITION_FORMAT, VIEW
from fedanon.core.parts.view.state.axis import Axis, CategoryAxis, NumberAxis
from fedanon.core.parts.view.state.classes import ViewLayout
from fedanon.core.parts.view.state.partition import Partition
from fedanon.core.parts.view.state.region import Region
from fedanon.core.spec.domain import ROOT
from fedanon.core.spec.view import radius_heading
from fedanon.core.text import as_text
from fedanon.crypto.permutation import random_permutation
from fedanon.crypto.prg import Prg

# Every row repeats its class's sets, so they can outgrow any memory. Each value also costs some bytes once a class.
_SETS_BYTES, _VALUE_BYTES = 2**31, 64


def write_view(layout: ViewLayout, partition: Partition) -> dict[str, bytes]:
    sets = _sets(layout, partition)
    table = _permuted if layout.settings.form == "permuted" else _generalized
    headings, lines = table(layout, partition, sets)
    text = "\n".join([",".join(map(field, ["class", *headings])), *lines.tolist(), ""])
    nodes = ",\n".join(map(json.JSONEncoder(ensure_ascii=False).encode, _nodes(layout, partition, sets)))
    return {VIEW: text.encode(), PARTITION: f'{{"format": {PARTITION_FORMAT}, "nodes": [\n{nodes}\n]}}\n'.encode()}


def field(label: str) -> str:
    text = as_text(label)
    return '"' + text.replace('"', '""') + '"' if "," in text or '"' in text or "\n" in text else text


def _fields(labels: Ints) -> Ints:
    known = {label: f",{field(label)}" for label in set(labels.tolist())}
    return np.array(list(map(known.__getitem__, labels.tolist())), object)


def _values(layout: ViewLayout, name: str, codes: Ints) -> Ints:
    domain = layout.release.columns[name].domain
    return spelled(lambda code: f",{field(domain.label(code))}", codes)


def _generalized(layout: ViewLayout, partition: Partition, sets: dict[str, list[list[str]]]) -> tuple[list[str], Ints]:
    classes, contents = partition.classes, partition.contents
    labels: dict[str, Ints] = {}
    for axis, region in zip(layout.axes, classes.regions, strict=True):
        if isinstance(axis, NumberAxis) and axis.name in contents.moments:
            labels[axis.name], labels[radius_heading(axis.name)] = centroid_labels(
                axis, region, contents.moments[axis.name]
            )
        elif isinstance(axis, CategoryAxis) and axis.name in sets:
            labels[axis.name] = set_labels(sets[axis.name], region)
        else:
            labels[axis.name] = closure_labels(axis, region)
    lines = sum(map(_fields, labels.values()), spelled(str, np.arange(len(classes))))
    (rows,) = contents.columns
    lines = sum((_values(layout, name, codes) for name, codes in rows.codes.items()), lines[rows.who])
    return [*labels, *rows.codes], np.repeat(lines, rows.counts)


def _permuted(layout: ViewLayout, partition: Partition, sets: object) -> tuple[list[str], Ints]:
    """Each column's values in an order of its own. The order depends on public counts alone, so it shows nothing."""
    who = spread(partition.classes.sizes)[0]
    lines, headings = spelled(str, who), []
    for column in partition.contents.columns:
        ((name, codes),) = column.codes.items()
        seed = hashlib.sha256(layout.release.digest + name.encode() + column.counts.astype("<i8").tobytes()).digest()
        order = np.lexsort((random_permutation(Prg(seed), len(who)), who))
        lines = lines + np.repeat(_values(layout, name, codes), column.counts)[order]
        headings.append(name)
    return headings, lines


def _sets(layout: ViewLayout, partition: Partition) -> dict[str, list[list[str]]]:
    """With `labels = "sets"`: by category, each class's values in declared order, or the root if no cut narrows it."""
    sets, sizes, cost = {}, partition.classes.sizes, 0
    for axis, region in zip(layout.axes, partition.classes.regions, strict=True):
        if layout.settings.labels == "sets" and isinstance(axis, CategoryAxis):
            if present := partition.contents.sets.get(axis.name):
                known, whole = present.codes[axis.name] < axis.size, np.zeros(len(region), bool)
                listed = np.bincount(present.who[known], minlength=len(region))
            else:
                whole = (region.count == axis.size) & (axis.size > 1)
                listed = region.count * ~whole
            letters = sum(map(len, axis.domain.values)) // axis.size + 1
            cost += int(listed @ sizes) * letters + int(listed.sum()) * _VALUE_BYTES
            if cost > _SETS_BYTES:
                raise RefusedError(
                    f'columns.{axis.name}: with labels = "sets", the view would take over {_SETS_BYTES >> 30} GiB. '
                    'Use labels = "hierarchy". The partition was opened, so each ledger will ask for an override.'
                )
            who, place = spread(listed)
            if present:
                codes = present.codes[axis.name][known]
            else:
                codes = axis.codes(region.select(starts(region.count)[who] + place))
            values = spelled(axis.domain.label, codes[np.lexsort((codes, who))]) if len(who) else codes
            parts = zip(np.split(values, starts(listed)[1:]), whole.tolist(), strict=True)
            sets[axis.name] = [[ROOT] if root else part.tolist() for part, root in parts]
    return sets


def _nodes(layout: ViewLayout, partition: Partition, sets: dict[str, list[list[str]]]) -> list[dict[str, Any]]:
    place, nodes = partition.tree.preorder(), [dict[str, Any]()] * partition.tree.size
    for splits in partition.tree.splits:
        columns = (
            place[splits.nodes],
            splits.column,
            splits.level,
            splits.start,
            splits.stop,
            place[splits.yes],
            place[splits.no],
        )
        for node, column, level, start, stop, yes, no in zip(*(values.tolist() for values in columns), strict=True):
            axis = layout.axes[column]
            nodes[node] = {"column": axis.name, **_question(axis, level, start, stop), "yes": yes, "no": no}
    classes, names = partition.classes, [axis.name for axis in layout.axes]
    closures = [
        _closures(axis, region, sets.get(axis.name)) for axis, region in zip(layout.axes, classes.regions, strict=True)
    ]
    missing = np.column_stack([region.missing for region in classes.regions]).tolist()
    moments = {name: moments.T.tolist() for name, moments in partition.contents.moments.items()}
    for number, (node, size, *closure) in enumerate(
        zip(place[classes.nodes].tolist(), classes.sizes.tolist(), *closures, strict=True)
    ):
        state = {"size": size, "closure": dict(zip(names, closure, strict=True))}
        state["missing"] = [name for name, flag in zip(names, missing[number], strict=True) if flag]
        if moments:
            state["moments"] = {name: values[number] for name, values in moments.items()}
        nodes[node] = {"class": number, "state": state}
    return nodes


def _question(axis: Axis, level: int, start: int, stop: int) -> dict[str, Any]:
    if start == axis.size:
        return {"missing": True}
    if isinstance(axis, NumberAxis):
        return {"below": axis.domain.edge(stop)}
    return {"level": level, "in": axis.names(level, start, stop)}


def _closures(axis: Axis, region: Region, sets: list[list[str]] | None) -> list[Any]:
    closures: list[Any]
    if isinstance(axis, NumberAxis):
        closures = [{"bins": bins} for bins in np.column_stack(region.hull).tolist()]
    elif sets is not None:
        closures = [{"level": int(axis.level[-1]) * (values == [ROOT]), "in": values} for values in sets]
    else:
        nodes = axis.ancestor(*region.hull).tolist()
        known = {node: {"level": int(axis.level[node]), "in": [axis.name_of(node)]} for node in set(nodes)}
        closures = list(map(known.__getitem__, nodes))
    return [closure if some else None for closure, some in zip(closures, region.pieces.tolist(), strict=True)]
