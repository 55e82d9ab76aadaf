"""What an attacker would bet on, where elimination leaves a person several values."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fedanon.core.arrays import Floats
from fedanon.scenarios.attacks.elimination import Options, Sighting
from fedanon.scenarios.attacks.result import Share
from fedanon.scenarios.attacks.stage import Stage

PASSES = 300
SURE = 0.9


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
