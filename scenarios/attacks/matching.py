"""Intersection where sites share no id. A person whom matching misses has several rows in the one joint view.

It runs on `write_registers`' hospitals, since scoring needs to know who is who.
"""

import json
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedanon.core.release.load import parse_release
from fedanon.party.tables.read import read_site
from fedanon.scenarios.attacks.elimination import Sighting, exposure, intersect
from fedanon.scenarios.attacks.reader import Reader
from fedanon.scenarios.attacks.stage import REFUSED, Cell, Result, Share, Stage
from fedanon.scenarios.registers import BLANKS, MOVED, TYPOS

RECORD = "record"
_NAMES = {"given": "given", "family": "family", "birth_date": "birth_date", "sex": "sex"}
_ADDRESS = _NAMES | {"postcode": "zip", "street": "street", "house": "house"}
LINKING: dict[str, dict[str, Any]] = {
    "not linked": {"id": "local_id", "scope": "site"},
    "names, birth date": {"id": "local_id", "scope": "matched", "match": _NAMES},
    "and address": {"id": "local_id", "scope": "matched", "match": _ADDRESS},
    "and an id's end": {"id": "local_id", "scope": "matched", "match": _ADDRESS | {"id_end": "insurance"}},
    "a shared id": {"id": "patient_id", "scope": "federation", "confirm": []},
}


def attack(stage: Stage) -> Result:
    stage = traced(stage)
    shared = stage.truth.held_by.sum(axis=0) > 1
    return Result(
        f"{shared.sum():,} of {len(shared):,} persons are at several sites. Names, birth dates, addresses and id "
        f"numbers are mistyped in {TYPOS:.0%} of the records each, and blank in {BLANKS:.0%}, and {MOVED:.0%} have "
        "another address. The attacker knows what each site wrote down, and which records are in the joint view. It "
        f"keeps the values of {stage.secret} that a person's classes hold as often as the person is in them.",
        ("counted again", f"under {stage.ell} values left", "value found", f"among under {stage.k}", "dropped"),
        {name: score(stage, linking_by(stage, person).joint(), shared) for name, person in LINKING.items()},
        'The middle rows have scope = "matched", with more and more fields. The first three columns are of the persons '
        "at several sites, and the last two of everyone. A missed link takes a person's defence away, and leaves their "
        "classmates among fewer persons. A false link drops a person.",
    )


def traced(stage: Stage) -> Stage:
    """The views also list their records' numbers, under no rule. The scoring reads from that who was counted."""
    columns, records = stage.release.document["columns"], sum(map(len, stage.tables.values()))
    columns = columns | {
        stage.secret: columns[stage.secret] | {"l": stage.ell},
        RECORD: {"role": "sensitive", "type": "number", "min": 0, "max": records - 1},
    }
    return stage.with_tables(columns=columns, view={"k": stage.k, "together": []})


def linking_by(stage: Stage, person: dict[str, Any]) -> Stage:
    """The sites' rows as they are read under this [person]. It can publish, but knows no truth."""
    release = parse_release(json.dumps(stage.release.document | {"person": person}).encode())
    tables = {site: read_site(release, stage.sources[site]).tables["view"] for site in stage.tables}
    return Stage(release, tables, stage.sources)


def score(stage: Stage, view: Reader | None, shared: NDArray[np.bool_]) -> tuple[Cell, ...]:
    """A row of the result. `shared` is by person."""
    if view is None:
        return REFUSED
    classes = np.full(stage.truth.held_by.shape, -1)  # by site and person
    for own, (site, table) in zip(classes, stage.tables.items(), strict=True):
        counted = np.isin(table.codes[RECORD], view.published.codes[RECORD])
        own[stage.truth.persons_of[site]] = np.where(counted, view.classes(table.codes), -1)
    persons, values = intersect([Sighting(view, own) for own in classes])
    fits = np.ones(len(persons), bool)
    for own in classes[:, persons]:
        fits &= (own < 0) | (view.counts[view.cells(own, values)] >= (classes[:, persons] == own).sum(axis=0))

    rows, (_, whose) = (classes >= 0).sum(axis=0), np.nonzero(classes >= 0)
    class_of, member = np.unique([classes[classes >= 0], whose], axis=1)
    few = np.unique(member[np.bincount(class_of)[class_of] < stage.k])
    narrowed, found = exposure(stage, (persons[fits], values[fits]), shared)
    return Share.where(rows[shared] > 1), narrowed, found, Share(len(few), len(rows)), Share.where(rows == 0)
