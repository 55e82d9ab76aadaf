"""Tying rows to names by the hospitals that each person visited.

A person's value must turn up at every site on their trail. Where that settles who a row belongs to, the row and the
person are struck off, which may settle others, at other sites too: even persons who were only ever at one.
"""

from collections.abc import Sequence

from fedanon.scenarios.attacks.elimination import Sighting, bets, eliminate, intersect, judged, separate_sightings
from fedanon.scenarios.attacks.stage import REFUSED, Cell, Result, Share, Stage


def attack(stage: Stage) -> Result:
    stage.require_ids()
    truth = stage.truth
    joint = stage.joint()
    return Result(
        f"The attacker has a list of all {len(truth.supplier):,} persons, with their quasi-identifiers and the sites "
        f"that each visited, and ties rows to names by elimination. It assumes that a person's {stage.secret} is the "
        "same at every site, and errs where it is not.",
        ("tied to their value", "of them, at one site only", "tied wrongly", "best guess right"),
        {
            "separate views": _score(stage, separate_sightings(stage)),
            "joint view": _score(stage, [Sighting.of(joint, stage)]) if joint else REFUSED,
        },
        "The joint view does not say which site a row came from, so a trail rules nothing out. What is left is to "
        "guess the commonest value of the class.",
    )


def _score(stage: Stage, sightings: Sequence[Sighting]) -> tuple[Cell, ...]:
    if not sightings:
        return REFUSED
    options = eliminate(sightings, intersect(sightings))
    left, right = judged(stage, options)
    tied, at_one = left == 1, stage.truth.held_by.sum(axis=0) == 1
    guess = bets(stage, sightings, options).right
    return Share.where(tied & right), int((tied & right & at_one).sum()), int((tied & ~right).sum()), guess
