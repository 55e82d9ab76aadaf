"""The same release is published every month, and each view is set against all the others."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fedanon.core.errors import RefusedError
from fedanon.party.tables.table import Table
from fedanon.scenarios.attacks.elimination import SURE, Sighting, bets, eliminate, exposure, intersect
from fedanon.scenarios.attacks.stage import Cell, Result, Stage

COME_BY = (0.75, 0.8, 0.85, 0.9, 0.95, 1)  # by month, the share of all persons who have come


@dataclass(frozen=True)
class Month:
    """Who has come by then, and the sites' tables."""

    present: NDArray[np.bool_]
    tables: dict[str, Table]


def attack(stage: Stage) -> Result:
    stage.require_ids()
    calendar = months(stage)
    unguarded = published(stage, calendar, None)
    if not unguarded:
        raise RefusedError("These persons cannot meet the requirements. Lower k or l.")
    rows = {"no ledger": _score(stage, unguarded), "no ledger, two views": _score(stage, unguarded[:2])}
    for name, publisher in {"ledger": stage, 'persons = "new"': stage.with_view(persons="new")}.items():
        with tempfile.TemporaryDirectory(prefix="fedanon-") as state:
            rows[name] = _score(stage, published(publisher, calendar, Path(state)))
    first, everyone = calendar[0].present.sum(), len(stage.truth.supplier)
    return Result(
        f"The sites try to publish in each of {len(calendar)} months, while their {first:,} persons grow to "
        f"{everyone:,}. The attacker knows who is in each view, with their quasi-identifiers. It gives each person "
        f"the chances of each {stage.secret} that fit the counts of all the views together.",
        ("views", "persons", "value found", f"{SURE:.0%} sure", "sure but wrong", "best guess right"),
        rows,
        "A value is found when no other is possible. Shares are of the persons published. The ledger refuses a second "
        "view of the same persons, and what is left then is the guess that any one view allows.",
    )


def months(stage: Stage) -> list[Month]:
    """A person comes to their supplier first. Their other sites may see them later, and then take them for new."""
    truth, rng = stage.truth, np.random.default_rng(0)
    comes = rng.random(len(truth.supplier))
    comes_to = {
        site: np.maximum(comes[persons], rng.random(len(persons)) * (truth.supplier[persons] != index))
        for index, (site, persons) in enumerate(truth.persons_of.items())
    }
    return [
        Month(comes < share, stage.only({site: own < share for site, own in comes_to.items()}).tables)
        for share in COME_BY
    ]


def published(stage: Stage, calendar: list[Month], state: Path | None) -> list[Sighting]:
    """The views that are not refused. Without `state`, each month's ledgers start empty."""
    sightings, seen = [], np.zeros(len(stage.truth.supplier), bool)
    for month in calendar:
        try:
            view = Stage(stage.release, month.tables, stage.sources).joint(state)
        except RefusedError:
            continue
        if view is not None:
            # Its size tells whether the earlier persons are in it too.
            new = month.present & ~seen
            sightings.append(Sighting.of(view, stage, new if view.persons == new.sum() else month.present))
            seen = month.present
    return sightings


def _score(stage: Stage, sightings: list[Sighting]) -> tuple[Cell, ...]:
    present = np.any([sighting.classes >= 0 for sighting in sightings], axis=0)
    options = eliminate(sightings, intersect(sightings))
    _, found = exposure(stage, options, present)
    return len(sightings), int(present.sum()), found, *bets(stage, sightings, options)
