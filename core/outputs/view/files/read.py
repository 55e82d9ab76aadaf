"""A published view, read back from its files."""

import io
import json
import re
from array import array
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from fedanon.core.arrays import Floats, Ints, Mask
from fedanon.core.errors import VerificationError
from fedanon.core.outputs.view.files.means import MEANS, as_numbers, read_steps
from fedanon.core.outputs.view.state.axis import Axis, CategoryAxis, axis_of
from fedanon.core.outputs.view.state.classes import MOST_PERSONS
from fedanon.core.outputs.view.state.means import Means, steps_of
from fedanon.core.outputs.view.state.region import Region
from fedanon.core.spec.domain import Domain, NumberDomain
from fedanon.core.spec.release import Release
from fedanon.core.text import as_text

VIEW, PARTITION = "view.csv", "partition.json"
# A follow-up also has the tree of its new persons as a view by itself, in files with this prefix.
NEW = "new-"
# A refinement also has the earlier classes as they were before it cut them, with any added quasi-identifiers.
COARSE = "coarse-"
VIEW_FILES = tuple(prefix + name for prefix in ("", NEW, COARSE) for name in (VIEW, PARTITION, MEANS))
# A tree that starts with a large site's layer has a format of its own, since values alone no longer lead to a class.
PARTITION_FORMAT, LAYERED_FORMAT = 1, 2
FOREST_FORMAT = 3  # a follow-up's, which may hold several trees
REFINED_FORMAT = 4  # likewise, once the series has a refinement
WITHHELD = -1

Files = Mapping[str, bytes]

_CUT, _CLASS = ("cut",), ("class",)
_FORMAT = re.compile(rb'"format":\s*([0-9]{1,9})')
_EDGE = re.compile(r"\[?(-?[0-9]{1,40}(\.[0-9]{1,40})?)")


@dataclass(frozen=True, eq=False)
class View:
    """`sizes` and each quasi-identifier's `closures` are by class. A closure holds all that its label stands for."""

    release: Release
    axes: tuple[Axis, ...]
    partition: bytes
    sizes: Ints
    closures: tuple[Region, ...]
    table: bytes
    steps: Means  # the rounded means in whole steps. Empty if the release has none
    in_layer: Mask  # by class, whether it is in a large site's own layer. Without a layer, none is

    @cached_property
    def nodes(self) -> list[dict[str, Any]]:
        """Those of partition.json. They take ten times the file's size."""
        nodes: list[dict[str, Any]] = json.loads(self.partition)["nodes"]
        return nodes

    @property
    def persons(self) -> int:
        """The persons in all classes."""
        return int(self.sizes.sum())

    @property
    def classes(self) -> int:
        """How many classes there are."""
        return len(self.sizes)

    def loss_among(self, classes: Mask) -> float:
        """The mean loss of these classes' persons."""
        columns = zip(self.axes, self.closures, strict=True)
        by_class = np.mean([np.maximum(closure.count - 1, 0) / max(axis.size - 1, 1) for axis, closure in columns], 0)
        return float(np.average(by_class[classes], weights=self.sizes[classes]))

    @property
    def losses(self) -> dict[str, float]:
        """By quasi-identifier, the mean over persons of (values in the label − 1) / (values in the domain − 1)."""
        return {
            axis.name: int(np.maximum(closure.count - 1, 0) @ self.sizes) / max(axis.size - 1, 1) / self.persons
            for axis, closure in zip(self.axes, self.closures, strict=True)
        }

    @property
    def loss(self) -> float:
        """The mean of `losses`."""
        return sum(self.losses.values()) / len(self.axes)

    @cached_property
    def groups(self) -> dict[str, Ints]:
        """By column that a follow-up added, each class's group, or `WITHHELD`."""
        if b'"groups"' not in self.partition:
            return {}
        states = [node["state"].get("groups", {}) for node in self.nodes if "class" in node]
        return {name: np.array([WITHHELD if own[name] is None else own[name] for own in states]) for name in states[0]}

    def steps_in(self, name: str) -> Ints:
        """By class, into how many steps a column's figures are divided. An added column's are those of its group."""
        if name not in self.groups:
            return steps_of(self.sizes)
        _, group = np.unique(self.groups[name], return_inverse=True)
        return steps_of(np.bincount(group, self.sizes * (self.groups[name] != WITHHELD)).astype(np.int64)[group])

    @cached_property
    def means(self) -> dict[str, Floats]:
        """By quasi-identifier that has them, its classes' means or shares as numbers: see `as_numbers`."""
        return {
            axis.name: as_numbers(axis, closure, self.steps_in(axis.name), self.steps[axis.name])
            for axis, closure in zip(self.axes, self.closures, strict=True)
            if axis.name in self.steps
        }

    @cached_property
    def codes(self) -> dict[str, Ints]:
        """Each row's code in every column of view.csv that holds single values. Rows are in the order of classes."""
        permuted = self.release.view is not None and self.release.view.form == "permuted"
        columns = (*(self.release.quasi if permuted else ()), *self.release.sensitive)
        texts = read_texts(self.table, [as_text(column.name) for column in columns] or ["class"])
        if (rows := len(next(iter(texts.values()))[1])) != self.persons:
            raise VerificationError(f"{VIEW} has {rows:,} rows, but {PARTITION} counts {self.persons:,} persons.")
        return {
            column.name: np.array(_codes_of(column.domain, different))[index]
            for column, (different, index) in zip(columns, texts.values(), strict=False)
        }


def read_texts(table: bytes, headings: list[str]) -> dict[str, tuple[list[str], Ints]]:
    """By heading of view.csv: the different texts in its column, and which of them each row has."""
    import pyarrow as pa
    from pyarrow import csv

    types = dict.fromkeys(headings, pa.dictionary(pa.int32(), pa.string()))
    # A block must hold a whole row, and a row of sets can be long.
    reading = csv.ReadOptions(use_threads=False, block_size=2**20 + 2 * max(map(len, io.BytesIO(table)), default=0))
    converting = csv.ConvertOptions(column_types=types, include_columns=headings)
    # Arrow's own pool would keep what it frees from numpy.
    pool = pa.system_memory_pool()
    read = csv.read_csv(pa.BufferReader(table), reading, convert_options=converting, memory_pool=pool)
    read = read.unify_dictionaries(pool)
    return {
        heading: (cells.dictionary.to_pylist(), np.frombuffer(cells.indices.buffers()[1], np.int32, len(cells)))
        for heading, cells in zip(headings, (chunks.combine_chunks(pool) for chunks in read.columns), strict=True)
    }


def _codes_of(domain: Domain, labels: list[str]) -> list[int]:
    codes: Iterable[int] = range(domain.size)
    if type(domain) is NumberDomain:
        # A number may have millions of bins, so only those that the labels start with are spelled.
        edges = filter(None, map(_EDGE.match, labels))
        codes = [code for edge in edges if 0 <= (code := domain.bin(Decimal(edge[1]))) < domain.size]
    known = {as_text(domain.label(code)): code for code in chain(codes, [domain.size])}
    return [known[label] for label in labels]


def read_view(release: Release, files: Mapping[str, bytes]) -> View:
    """The view in these files. Whether it follows the release's rules is for `check_view` to say."""
    # The nodes are read as they are parsed, so a newer format must be noticed before that.
    stated = _FORMAT.search(files[PARTITION])
    if stated and int(stated[1]) not in (PARTITION_FORMAT, LAYERED_FORMAT, FOREST_FORMAT, REFINED_FORMAT):
        raise VerificationError(f"{PARTITION} has a format that this version cannot read. Upgrade fedanon.")
    axes = tuple(map(axis_of, release.quasi))
    states = _States(axes)
    document = json.loads(files[PARTITION], object_hook=states.taken_from)
    nodes, sizes = document["nodes"], np.array(states.sizes, np.int64)
    if not stated or document["format"] != int(stated[1]) or nodes.count(_CLASS) != len(sizes):
        raise ValueError("not a list of nodes in a known format")
    if not 0 < sizes.min() <= sizes.max() <= MOST_PERSONS:
        raise VerificationError(f"{PARTITION} gives a class a size that no class can have.")
    in_layer = nodes[: nodes[0]["no"]].count(_CLASS) if "layer" in nodes[0] else 0
    steps = read_steps(axes, files) if release.view and release.view.means else {}
    return View(
        release, axes, files[PARTITION], sizes, states.closures(), files[VIEW], steps, np.arange(len(sizes)) < in_layer
    )


class _States:
    """The classes' sizes and closures, gathered as the file is parsed, so that no node has to be kept."""

    def __init__(self, axes: tuple[Axis, ...]) -> None:
        self.sizes = array("q")
        self._columns = [(axis, array("q"), array("q"), array("b")) for axis in axes]

    def taken_from(self, entry: dict[str, Any]) -> object:
        """What stands for an object of the file. A column may have any name, but never a node's kind of value."""
        if isinstance(entry.get("yes"), int) and "layer" not in entry:
            return _CUT
        if not isinstance(entry.get("class"), int) or not isinstance(state := entry.get("state"), dict):
            return entry
        self.sizes.append(state["size"])
        for axis, pieces, edges, missing in self._columns:
            pieces.append(len(spans := intervals(axis, state["closure"][axis.name])))
            edges.extend(chain(*spans))
            missing.append(axis.name in state["missing"])
        return _CLASS

    def closures(self) -> tuple[Region, ...]:
        return tuple(
            Region(np.array(pieces, np.int64), np.array(missing, bool), *np.array(edges, np.int64).reshape(-1, 2).T)
            for _, pieces, edges, missing in self._columns
        )


def intervals(axis: Axis, named: dict[str, Any] | None) -> list[tuple[int, int]]:
    """The positions that a closure or a cut in partition.json names."""
    if named is None:
        return []
    if named.get("missing"):
        return [(axis.size, axis.size + 1)]
    if isinstance(axis, CategoryAxis):
        return sorted(axis.intervals[named["level"], name] for name in named["in"])
    if "below" in named:
        return [(0, axis.domain.code_at(named["below"]))]
    first, last = named["bins"]
    if not 0 <= first <= last < axis.size:
        raise ValueError("bins outside the domain")
    return [(first, last + 1)]
