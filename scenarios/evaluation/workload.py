"""Count queries with known answers. They are drawn from a fixed seed, so every setting faces the same ones."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fedanon.core.arrays import Floats, Ints
from fedanon.core.outputs.view.state.axis import Axis, CategoryAxis

QUERIES = 500
QUASI_PER_QUERY = 2
SEED = 1

Span = tuple[int, int]


@dataclass(frozen=True)
class Workload:
    queries: list[dict[str, Span]]
    answers: list[int]


def relative_errors(estimates: Sequence[float], answers: Sequence[int]) -> Floats:
    """Every query is drawn around somebody, so no answer is zero."""
    errors: Floats = np.abs(np.array(estimates) / np.array(answers) - 1)
    return errors


def workload_of(quasi: Sequence[Axis], secret: Axis | None, positions: dict[str, Ints]) -> Workload:
    """Each query restricts two quasi-identifiers and the sensitive column to the surroundings of a random person."""
    random, persons = np.random.default_rng(SEED), len(positions[quasi[0].name])
    beside = [secret] if secret else []
    extents = {axis.name: extent(axis, positions[axis.name]) for axis in (*quasi, *beside)}
    queries, answers = [], []
    for person in random.integers(persons, size=QUERIES):
        axes = [quasi[index] for index in random.permutation(len(quasi))[:QUASI_PER_QUERY]] + beside
        query = {a.name: span_around(random, a, int(positions[a.name][person]), extents[a.name]) for a in axes}
        inside = [(start <= positions[name]) & (positions[name] < stop) for name, (start, stop) in query.items()]
        queries.append(query)
        answers.append(int(np.count_nonzero(np.logical_and.reduce(inside))))
    return Workload(queries, answers)


def extent(axis: Axis, positions: Ints) -> int:
    known = positions[positions < axis.size]
    return int(np.ptp(known)) + 1 if len(known) else 1


def span_around(random: np.random.Generator, axis: Axis, position: int, extent: int) -> Span:
    """A node of the hierarchy below the root, or up to a quarter of the range that the data span."""
    if position == axis.size:
        return position, position + 1
    if isinstance(axis, CategoryAxis):
        node = axis.node[random.integers(max(len(axis.node) - 1, 1)), position]
        return int(axis.start[node]), int(axis.stop[node])
    width = 1 + int(random.integers(max(extent // 4, 1)))
    start = position - int(random.integers(width))
    return max(start, 0), min(start + width, axis.size)
