"""A person in several views has a class in each, and only the values common to them all remain."""

import textwrap
from collections.abc import Mapping
from pathlib import Path

from fedanon.core.release.load import load_release
from fedanon.scenarios.attacks.elimination import Sighting, exposure, intersect, separate_sightings
from fedanon.scenarios.attacks.stage import REFUSED, Result, Stage


def attack(stage: Stage) -> Result:
    stage.require_ids()
    shared = stage.truth.held_by.sum(axis=0) > 1
    joint = stage.joint()
    return Result(
        f"{shared.sum():,} of {len(shared):,} persons are at several sites. The attacker knows their quasi-identifiers "
        f"and their sites, and keeps the values of {stage.secret} that all of a person's classes hold.",
        (f"under {stage.ell} values left", "value found"),
        {
            "separate views": exposure(stage, intersect(separate_sightings(stage)), shared),
            "joint view": exposure(stage, intersect([Sighting.of(joint, stage)]), shared) if joint else REFUSED,
        },
    )


def demo_summary(release_path: Path, sites: Mapping[str, str | Path]) -> str:
    """What the sites would have exposed by each publishing its own view under the same rules."""
    stage = Stage.read(load_release(release_path), sites)
    shared = stage.truth.held_by.sum(axis=0) > 1
    narrowed, found = exposure(stage, intersect(separate_sightings(stage)), shared)
    return textwrap.fill(
        f"{shared.sum():,} of the {len(shared):,} patients are at more than one hospital. Had each hospital published "
        f"its own view under the same rules, intersecting them would leave {narrowed} of those with under {stage.ell} "
        f"possible values of {stage.secret}, and give away that of {found}. In the joint view each is in one class. "
        "Try `fedanon scenario intersection`.",
        100,
    )
