"""The deFinetti attack: learn from a release how the columns go together, then infer each person's sensitive value.

The classifier is naive Bayes. Only scoring sees a target's sensitive value.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from fedanon.core.arrays import Floats, Ints
from fedanon.core.outputs.ragged import items, starts, unroll
from fedanon.core.outputs.view.state.axis import Axis
from fedanon.core.spec.column import Column
from fedanon.scenarios.evaluation.outcome import Baselines
from fedanon.scenarios.evaluation.reading import Reading
from fedanon.scenarios.evaluation.workload import SEED

MOST_TARGETS = 30_000
MOST_GUESSES = 256
BUCKETS = 48
FOLDS = 10
ROUNDS = 3
LEAST_LIFT = 0.001
# As many imagined persons, to whom a column makes no difference, are added to each count.
CAUTION = 5


@dataclass(frozen=True)
class Targets:
    """Persons with a known sensitive value, or a fixed sample of them: what the attacker knows, and the truth."""

    secret: Column
    persons: Ints
    known: dict[str, Ints]
    truth: Ints

    @classmethod
    def of(cls, secret: Column, positions: dict[str, Ints], quasi: Sequence[Axis]) -> Self:
        persons = np.flatnonzero(positions[secret.name] < secret.domain.size)
        persons = np.sort(np.random.default_rng(SEED).permutation(persons)[:MOST_TARGETS])
        known = {axis.name: positions[axis.name][persons] for axis in quasi}
        return cls(secret, persons, known, positions[secret.name][persons])

    def score(self, guesses: Ints) -> float:
        return float(np.mean(guesses == self.truth))


def bucket_edges(axis: Axis) -> Ints:
    """Even runs of positions, and missing by itself."""
    return np.append(np.unique(np.arange(BUCKETS + 1) * axis.size // BUCKETS), axis.size + 1)


def guess_from_view(reading: Reading, secret: Column, known: dict[str, Ints]) -> Ints:
    """The likeliest of the values in each person's class, or the view's commonest if that class has none.

    With w[c, b] the share of class c in bucket b, and lift[v, b] how much value v favours that bucket,
        P(v | c, b) ∝ persons[c, v] · Π lift[v, b] / Σ_b' w[c, b'] lift[v, b']      over the columns.
    """
    class_of, value, count = reading.cells(secret)
    values, value = np.unique(value, return_inverse=True)
    # One more class, an empty one, is that of the persons for whom the view has none.
    classes, lengths = reading.classes_of(known), np.bincount(class_of, minlength=len(reading.sizes) + 1)
    if not len(values):
        return np.full(len(classes), -1)
    target, cell = unroll(lengths[classes])[0], items(lengths, classes)
    scores = np.log(count[cell])
    for axis in reading.axes:
        edges = bucket_edges(axis)
        shares = [reading.spreads[axis.name].share(start, stop) for start, stop in pairwise(edges)]
        lift, mean = _fit(shares, class_of, value, count)
        bucket = np.searchsorted(edges, known[axis.name], "right") - 1
        scores += np.log(lift[bucket[target], value[cell]] / mean[cell])
    guesses, some = np.full(len(classes), np.argmax(np.bincount(value, count))), lengths[classes] > 0
    guesses[some] = value[cell[np.lexsort((-scores, target))[starts(lengths[classes])[some]]]]
    return values[guesses]


def _fit(shares: list[Floats], class_of: Ints, value: Ints, count: Floats) -> tuple[Floats, Floats]:
    """The lift by bucket and value, and its mean in each cell. A round deals the rows to buckets by the last lift."""
    totals = np.bincount(value, count)
    lift, mean = np.ones((len(shares), len(totals))), np.ones(len(class_of))
    for _ in range(ROUNDS):
        seen = lift * np.array([np.bincount(value, count * share[class_of] / mean) for share in shares])
        lift = (seen + CAUTION) / (np.outer(seen.sum(axis=1), totals / totals.sum()) + CAUTION)
        mean = sum(
            (share[class_of] * own[value] for share, own in zip(shares, lift, strict=True)), np.zeros(len(class_of))
        )
    return lift, mean


def guess_from_counts(totals: Ints, tables: Sequence[tuple[Ints, Ints]], persons: int, doubt: float = 0) -> Ints:
    """`totals` counts each value. Each table counts by (group, value), and comes with the group of each person.

    `doubt` is the standard deviation of the noise in a count. A count is believed as far as it stands clear of that.
    """
    guesses = np.argsort(-totals, kind="stable")[:MOST_GUESSES]
    prior = totals[guesses].clip(1) / totals[guesses].clip(1).sum()
    scores = np.tile(np.log(prior).astype(np.float32), (persons, 1))
    for counts, groups in tables:
        seen = counts[:, guesses]
        sizes = seen.sum(axis=1, keepdims=True).clip(1)
        expected = sizes * prior
        trust = sizes**2 / (sizes**2 + 4 * len(guesses) * doubt**2)
        lift = 1 + trust * (seen - expected) * expected / (expected**2 + expected + 4 * doubt**2)
        scores += np.log(lift.clip(LEAST_LIFT)).astype(np.float32)[groups]
    chosen: Ints = guesses[np.argmax(scores, axis=1)]
    return chosen


def baselines(positions: dict[str, Ints], quasi: Sequence[Axis], targets: Targets) -> Baselines:
    """The commonest value, and a classifier trained on the raw rows of everyone outside the target's fold."""
    secret = targets.secret
    known = positions[secret.name] < secret.domain.size
    values, value = np.unique(positions[secret.name], return_inverse=True)
    fold = np.random.default_rng(SEED).permutation(len(known)) % FOLDS
    buckets = [np.searchsorted(bucket_edges(axis), positions[axis.name], "right") - 1 for axis in quasi]
    guesses = np.empty(len(targets.persons), np.int64)
    for held_out in range(FOLDS):
        others, asked = known & (fold != held_out), fold[targets.persons] == held_out
        tables = []
        for bucket in buckets:
            counts = np.bincount((bucket * len(values) + value)[others], minlength=(BUCKETS + 1) * len(values))
            tables.append((counts.reshape(-1, len(values)), bucket[targets.persons[asked]]))
        totals = np.bincount(value[others], minlength=len(values))
        guesses[asked] = values[guess_from_counts(totals, tables, int(asked.sum()))]
    return Baselines(targets.score(values[np.argmax(np.bincount(value[known]))]), targets.score(guesses))
