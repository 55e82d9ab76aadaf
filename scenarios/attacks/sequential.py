"""This month's view is set against last month's."""

import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fedanon.core.errors import RefusedError
from fedanon.party.tables.table import Table
from fedanon.scenarios.attacks.elimination import Options, Sighting, eliminate, exposure, intersect
from fedanon.scenarios.attacks.reader import Reader
from fedanon.scenarios.attacks.result import Cell, Result
from fedanon.scenarios.attacks.stage import REFUSED, Stage

EARLIER = 0.9


def attack(stage: Stage) -> Result:
    stage.require_ids()
    old, tables = last_month(stage)
    with tempfile.TemporaryDirectory(prefix="fedanon-") as folder:
        state = Path(folder)
        first = Stage(stage.release, tables, stage.sources).joint(state)
        if first is None:
            raise RefusedError("Nine tenths of these persons cannot meet the requirements. Lower k or l.")

        def score(second: Reader | None) -> tuple[Cell, ...]:
            if second is None:
                return REFUSED
            # The sizes tell whether the earlier persons are in the second view too.
            twice = first.persons + second.persons - len(old)
            both = Sighting.of(first, stage, old), Sighting.of(second, stage, ~old | (twice > 0))
            return second.persons, twice, *exposure(stage, eliminate(both, _subtract(*both)))

        rows = {"no ledger": score(stage.joint())}
        try:
            rows["ledger"] = score(stage.joint(state))
        except RefusedError:
            rows["ledger"] = REFUSED
        rows['ledger, persons = "new"'] = score(stage.with_view(persons="new").joint(state))
    return Result(
        f"Last month's view held {old.sum():,} persons, and {(~old).sum():,} have come since. The attacker knows who "
        "is in each view, with their quasi-identifiers. It subtracts and intersects the classes' values of "
        f"{stage.secret}.",
        ("second view", "in both", f"under {stage.ell} values left", "value found"),
        rows,
    )


def last_month(stage: Stage) -> tuple[NDArray[np.bool_], dict[str, Table]]:
    """Who had come by then, and the sites' tables. Some have since gone to a further site, which takes them for new."""
    truth, rng = stage.truth, np.random.default_rng(0)
    old, tables = rng.random(len(truth.supplier)) < EARLIER, {}
    for index, (site, table) in enumerate(stage.tables.items()):
        persons = truth.persons_of[site]
        seen = (truth.supplier[persons] == index) | (rng.random(len(persons)) < EARLIER)
        tables[site] = _part(table, np.flatnonzero(old[persons] & seen))
    return old, tables


def _subtract(first: Sighting, second: Sighting) -> Options:
    """Where an earlier class lies whole in a later one, its rows can be taken out of that."""
    persons, values = intersect([first, second])
    stayed = np.flatnonzero((first.classes >= 0) & (second.classes >= 0))
    before, after = np.unique([first.classes[stayed], second.classes[stayed]], axis=1)
    whole = np.bincount(before)[before] == 1
    places, held = first.view.options(before[whole])
    explained = np.bincount(
        second.view.cells(after[whole][places], held),
        first.view.counts[first.view.cells(before[whole][places], held)],
        minlength=len(second.view.counts),
    )
    other = np.isin(first.classes[persons], before[whole], invert=True) & (second.classes[persons] >= 0)
    barred = other & (explained == second.view.counts)[second.view.cells(second.classes[persons], values)]
    return persons[~barred], values[~barred]


def _part(table: Table, rows: NDArray[np.int64]) -> Table:
    assert table.ids is not None
    return Table({name: codes[rows] for name, codes in table.codes.items()}, table.counts[rows], table.ids[rows])
