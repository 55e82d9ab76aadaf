"""Intersection inside one view. Unless linked, a patient of a large site and of another is in a class of each layer."""

import numpy as np

from fedanon.scenarios.attacks.elimination import Sighting, exposure, intersect
from fedanon.scenarios.attacks.stage import REFUSED, Cell, Result, Stage


def attack(stage: Stage) -> Result:
    stage.require_ids()
    by_site = stage.with_tables(person=stage.release.document["person"] | {"scope": "site", "confirm": []})
    shared = stage.truth.held_by.sum(axis=0) > 1
    return Result(
        f"The largest site holds {stage.truth.held_by.mean(axis=1).max():.0%} of {len(shared):,} persons, and "
        f'{shared.sum():,} are at several sites. They are not linked, as with scope = "site". The attacker knows their '
        f"quasi-identifiers and sites, and keeps the values of {stage.secret} that all of a person's classes hold.",
        (f"under {stage.ell} values left", "value found", "loss"),
        {
            "layer = true": _score(stage, by_site.with_view(layer=True)),
            "the default": _score(stage, by_site.with_view(layer=None)),
        },
        "Shares are of the persons at several sites. Only a site with over 70% of the rows can get a layer. Without "
        "one, a person's rows are in one class, unless the sites differ in a quasi-identifier.",
    )


def _score(stage: Stage, publisher: Stage) -> tuple[Cell, ...]:
    if (view := publisher.joint()) is None:
        return REFUSED
    of_rows, sightings = view.classes(publisher.truth.codes), []
    for site, rows in publisher.truth.persons_of.items():
        classes = np.full(len(stage.truth.supplier), -1)
        classes[stage.truth.persons_of[site]] = of_rows[rows]
        sightings.append(Sighting(view, classes))
    return *exposure(stage, intersect(sightings), stage.truth.held_by.sum(axis=0) > 1), view.loss
