"""The nodes of partition.json: the tree's cuts, and the state of its classes."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from fedanon.core.arrays import Ints
from fedanon.core.outputs.view.files.labels import Sets
from fedanon.core.outputs.view.state.axis import Axis, NumberAxis
from fedanon.core.outputs.view.state.classes import LAYER, Splits, ViewLayout
from fedanon.core.outputs.view.state.partition import Partition
from fedanon.core.outputs.view.state.region import Region
from fedanon.core.spec.domain import ROOT

Node = dict[str, Any]


def published_nodes(layout: ViewLayout, partition: Partition, sets: Sets) -> list[bytes]:
    """Every node of the tree as JSON, in preorder. Each is encoded at once, since it then takes far less memory."""
    place, as_json = partition.tree.preorder(), json.JSONEncoder(ensure_ascii=False).encode
    nodes = [b""] * partition.tree.size
    for splits in partition.tree.splits:
        for at, node in zip(place[splits.nodes].tolist(), _cuts(layout, splits, place), strict=True):
            nodes[at] = as_json(node).encode()
    leaves = place[partition.classes.nodes].tolist()
    for number, (at, state) in enumerate(zip(leaves, _states(layout, partition, sets), strict=True)):
        nodes[at] = as_json({"class": number, "state": state}).encode()
    return nodes


def _cuts(layout: ViewLayout, splits: Splits, place: Ints) -> Iterator[Node]:
    by_cut = (splits.column, splits.level, splits.start, splits.stop, place[splits.yes], place[splits.no])
    for column, level, start, stop, yes, no in zip(*(values.tolist() for values in by_cut), strict=True):
        if column == LAYER:
            yield {"layer": True, "yes": yes, "no": no}
        else:
            axis = layout.axes[column]
            yield {"column": axis.name, **_question(axis, level, start, stop), "yes": yes, "no": no}


def _states(layout: ViewLayout, partition: Partition, sets: Sets) -> Iterator[dict[str, Any]]:
    classes, names = partition.classes, [axis.name for axis in layout.axes]
    closures_by_axis = [
        closures_of(axis, region, sets.get(axis.name))
        for axis, region in zip(layout.axes, classes.regions, strict=True)
    ]
    missing = np.column_stack([region.missing for region in classes.regions]).tolist()
    moments = {name: moments.T.tolist() for name, moments in partition.contents.moments.items()}
    for number, (size, *closures) in enumerate(zip(classes.sizes.tolist(), *closures_by_axis, strict=True)):
        state = {
            "size": size,
            "closure": dict(zip(names, closures, strict=True)),
            "missing": [name for name, is_missing in zip(names, missing[number], strict=True) if is_missing],
        }
        if moments:
            state["moments"] = {name: values[number] for name, values in moments.items()}
        yield state


def _question(axis: Axis, level: int, start: int, stop: int) -> dict[str, Any]:
    if start == axis.size:
        return {"missing": True}
    if isinstance(axis, NumberAxis):
        return {"below": axis.domain.edge(stop)}
    return {"level": level, "in": axis.names(level, start, stop)}


def closures_of(axis: Axis, region: Region, sets: list[list[str]] | None) -> list[Any]:
    """By class, its closure on one axis, or None if it has no known value there."""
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
