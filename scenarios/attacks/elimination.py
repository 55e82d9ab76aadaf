"""What several views leave possible for each person, and which of those values an attacker would bet on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fedanon.core.arrays import Floats
from fedanon.scenarios.attacks.reader import Reader
from fedanon.scenarios.attacks.stage import Share, Stage

Options = tuple[NDArray[np.int64], NDArray[np.int64]]  # persons, and a value that each may have
PASSES = 300
SURE = 0.9


@dataclass(frozen=True)
class Sighting:
    """A view, and each person's class in it, or -1 for a person who is not in it."""

    view: Reader
    classes: NDArray[np.int64]

    @classmethod
    def of(cls, view: Reader, stage: Stage, present: NDArray[np.bool_] | bool = True) -> Self:
        return cls(view, np.where(present, view.classes(stage.truth.codes), -1))


def separate_sightings(stage: Stage) -> list[Sighting]:
    sightings = []
    for site, view in stage.separate().items():
        classes = np.full(len(stage.truth.supplier), -1)
        classes[stage.truth.persons_of[site]] = view.classes(stage.tables[site].codes)
        sightings.append(Sighting(view, classes))
    return sightings


def intersect(sightings: Sequence[Sighting]) -> Options:
    """The values that all of a person's classes hold."""
    persons, values = np.empty(0, np.int64), np.empty(0, np.int64)
    seen = np.zeros(len(sightings[0].classes) if sightings else 0, bool)
    for sighting in sightings:
        classes = sighting.classes[persons]
        kept = (classes < 0) | (sighting.view.cells(classes, values) >= 0)
        new = np.flatnonzero((sighting.classes >= 0) & ~seen)
        places, theirs = sighting.view.options(sighting.classes[new])
        persons, values = np.concatenate([persons[kept], new[places]]), np.concatenate([values[kept], theirs])
        seen[new] = True
    return persons, values


def eliminate(sightings: Sequence[Sighting], options: Options) -> Options:
    """Use also that each row is exactly one person's, until nothing more follows."""
    persons, values = options
    while True:
        settled = np.bincount(persons)[persons] == 1
        forced, barred = np.zeros((2, len(persons)), bool)
        for sighting in sightings:
            here = np.flatnonzero(sighting.classes[persons] >= 0)
            cells, rows = sighting.view.cells(sighting.classes[persons[here]], values[here]), sighting.view.counts
            # Only as many persons fit these rows as there are rows; or the rows are all spoken for.
            forced[here] |= (np.bincount(cells, minlength=len(rows)) == rows)[cells]
            barred[here] |= (np.bincount(cells[settled[here]], minlength=len(rows)) >= rows)[cells]
        kept = settled | np.where(np.bincount(persons, forced)[persons] == 1, forced, ~barred)
        if kept.all():
            return persons, values
        persons, values = persons[kept], values[kept]


def judged(stage: Stage, options: Options) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """How many known values each person is left with, and whether the true one is among them."""
    persons, values = options
    known, truth = values != stage.release.sensitive[0].domain.size, stage.truth.codes[stage.secret]
    right = np.bincount(persons[known & (values == truth[persons])], minlength=len(truth)) > 0
    return np.bincount(persons[known], minlength=len(truth)), right


def exposure(stage: Stage, options: Options, targets: NDArray[np.bool_] | slice = slice(None)) -> tuple[Share, Share]:
    """Targets left with under ℓ values, and with one. Either counts only if the true value is among them."""
    left, right = judged(stage, options)
    return Share.where((right & (left < stage.ell))[targets]), Share.where((right & (left == 1))[targets])


def chances(sightings: Sequence[Sighting], options: Options) -> Floats:
    """By option, a chance such that each person's add up to 1, and each class's to its published counts.

    This is iterative proportional fitting. From one view it gives each value's share of the class.
    """
    persons, values = options
    views = []
    for sighting in sightings:
        here = np.flatnonzero(sighting.classes[persons] >= 0)
        views.append((here, sighting.view.cells(sighting.classes[persons[here]], values[here]), sighting.view.counts))
    chance = np.ones(len(persons))
    for _ in range(PASSES):
        for here, cells, counts in views:
            chance[here] *= counts[cells] / np.bincount(cells, chance[here])[cells]
            chance = np.maximum(chance / np.bincount(persons, chance)[persons], np.finfo(float).eps)
    return chance


class Bets(NamedTuple):
    """Of the persons in any of the views. A bet on a missing value is never right."""

    sure: Share  # and right
    sure_but_wrong: int
    right: Share  # however sure


def bets(stage: Stage, sightings: Sequence[Sighting], options: Options) -> Bets:
    """How the attacker fares by betting on each person's likeliest value."""
    (persons, values), chance = options, chances(sightings, options)
    order = np.lexsort((-chance, persons))
    best = order[np.diff(persons[order], prepend=-1) != 0]
    best = best[values[best] != stage.release.sensitive[0].domain.size]
    sure, right = chance[best] >= SURE, values[best] == stage.truth.codes[stage.secret][persons[best]]
    present = int(np.any([sighting.classes >= 0 for sighting in sightings], axis=0).sum())
    return Bets(Share(int((sure & right).sum()), present), int((sure & ~right).sum()), Share(int(right.sum()), present))
