"""Every question that may be asked about a node of a view's tree, each with its answer: a *fact*.

A run logs facts, and `verify` works each one out again from the published files. Both call the functions here.
A search for ends or for values opens its answers in several turns. They all follow from its result, which is the fact.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Self

import numpy as np

from fedanon.core.arrays import Ints, Mask
from fedanon.core.outputs.view.state.axis import Axis, CategoryAxis
from fedanon.core.outputs.view.state.classes import Cuts, Held, Splits
from fedanon.core.outputs.view.state.partition import Combinations


class Asked(StrEnum):
    FEASIBLE = "feasible"  # do all persons together meet the requirements?
    LAYER = "layer"  # is the cut on a large site's mark valid?
    CUT = "cut"  # which cut won?
    NO_CUT = "no cut"  # none of the cuts that were offered is valid
    CLOSED = "closed"  # no cut will be offered again, so the node is a class
    SIZE = "size"
    COUNTS = "counts"  # of the known values of a sensitive column that has rules
    ENDS = "ends"  # the interval of a quasi-identifier that holds all known values, and whether one is missing
    ROWS = "rows"  # a class's counts of some columns' combinations
    PRESENT = "present"  # the values of a category that occur in a class
    MOMENTS = "moments"  # the count and the sum of a class's known values
    MEANS = "means"  # rounded, in steps


@dataclass(frozen=True, eq=False)
class Fact:
    """One question about some nodes. An answer is by node or, beside `lengths`, by entry, node after node."""

    question: Asked
    columns: tuple[str, ...]
    nodes: Ints
    answers: dict[str, Ints]

    @property
    def answers_text(self) -> bytes:
        """As the log has them."""
        return _compact({name: values.astype(np.int64).tolist() for name, values in self.answers.items()})

    def line(self, step: str, nodes: Ints | None = None, answers_text: bytes | None = None) -> bytes:
        """As the log has it. `nodes` gives the nodes other numbers."""
        numbers = (self.nodes if nodes is None else nodes).tolist()
        head = _compact({"step": step, "question": self.question, "columns": self.columns, "nodes": numbers})
        return b'%b,"answers":%b}\n' % (head[:-1], answers_text or self.answers_text)

    @classmethod
    def read(cls, line: bytes) -> tuple[str, Self]:
        """A line's step and fact. Raises ValueError unless it is one."""
        try:
            fields = json.loads(line)
            answers: dict[str, Ints] = {key: np.array(own, np.int64).ravel() for key, own in fields["answers"].items()}
            columns, nodes = tuple(map(str, fields["columns"])), np.array(fields["nodes"], np.int64).ravel()
            return str(fields["step"]), cls(Asked(fields["question"]), columns, nodes, answers)
        except (AttributeError, KeyError, OverflowError, RecursionError, TypeError) as error:
            raise ValueError("not a fact") from error


def verdict(question: Asked, is_yes: bool) -> Fact:
    """Of the root."""
    return Fact(question, (), np.zeros(1, np.int64), {"yes": np.array([is_yes], np.int64)})


def cut(nodes: Ints, tries: Ints, axes: Sequence[Axis], cuts: Cuts | Splits) -> Fact:
    """`tries` says how often each node had no valid cut before."""
    answers = {"column": cuts.column, "level": cuts.level, "start": cuts.start, "stop": cuts.stop, "tries": tries}
    return Fact(Asked.CUT, tuple(axis.name for axis in axes), nodes, answers)


def no_cut(nodes: Ints, tries: Ints) -> Fact:
    return Fact(Asked.NO_CUT, (), nodes, {"tries": tries})


def closed(nodes: Ints, tries: Ints) -> Fact:
    return Fact(Asked.CLOSED, (), nodes, {"tries": tries})


def size(nodes: Ints, sizes: Ints) -> Fact:
    return Fact(Asked.SIZE, (), nodes, {"size": sizes})


def counts(nodes: Ints, column: str, held: Held) -> Fact:
    return Fact(Asked.COUNTS, (column,), nodes, {"lengths": held.lengths, "codes": held.codes, "counts": held.counts})


def ends(nodes: Ints, axis: Axis, first: Ints, last: Ints, is_known: Mask, missing: Mask) -> Fact:
    """From the first and the last position. Of a category, only the lowest node above both is opened."""
    start, stop = first, last + 1
    if isinstance(axis, CategoryAxis):
        node = axis.ancestor(first * is_known, last * is_known)
        start, stop = axis.start[node], axis.stop[node]
    answers = {"start": start * is_known, "stop": stop * is_known, "missing": missing.astype(np.int64)}
    return Fact(Asked.ENDS, (axis.name,), nodes, answers)


def combinations(question: Asked, nodes: Ints, found: Combinations) -> Fact:
    """`codes` has each combination's codes side by side."""
    lengths, codes = np.bincount(found.class_of, minlength=len(nodes)), np.column_stack(list(found.codes.values()))
    return Fact(
        question, tuple(found.codes), nodes, {"lengths": lengths, "codes": codes.ravel(), "counts": found.counts}
    )


def moments(nodes: Ints, column: str, known: Ints, total: Ints) -> Fact:
    return Fact(Asked.MOMENTS, (column,), nodes, {"known": known, "total": total})


def means(nodes: Ints, column: str, steps: Ints) -> Fact:
    """A number has its mean, and a category a share for each of its values. Then each has the share of missing."""
    return Fact(Asked.MEANS, (column,), nodes, {"steps": steps.ravel()})


def _compact(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()
