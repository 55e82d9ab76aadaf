"""In a follow-up, whoever has left is missing in the added column. A site subtracts its own, and sees who stayed."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from fedanon.core.arrays import Mask
from fedanon.core.errors import RefusedError
from fedanon.core.outputs.view.files.read import WITHHELD
from fedanon.scenarios.attacks.stage import REFUSED, Cell, Result, Share, Stage

STAY = 0.6


def attack(stage: Stage) -> Result:
    stage.require_ids()
    added, earlier = stage.without_a_quasi_identifier()
    stays = np.random.default_rng(0).random(len(stage.truth.supplier)) < STAY
    return Result(
        f"A view of {len(stays):,} persons is published without {added}. Then all but {stays.sum():,} leave, and a "
        "follow-up adds it. Counted are those who stayed, whom some site that does not hold them is left to see "
        "among too few who stayed, once it has taken its own patients out of their group.",
        (f"among under {stage.k}", "alone", "groups"),
        {
            "leavers count toward k": _score(stage, earlier, _blanked(stage, added, stays), added, stays),
            "only those read today": _score(stage, earlier, stage.among(stays), added, stays),
        },
        "For the first row the sites keep their leavers in the export, with an empty cell.",
    )


def _blanked(stage: Stage, added: str, stays: Mask) -> Stage:
    missing, tables = stage.release.columns[added].domain.size, {}
    for site, table in stage.tables.items():
        codes = np.where(stays[stage.truth.persons_of[site]], table.codes[added], missing).astype(np.int32)
        tables[site] = replace(table, codes=table.codes | {added: codes})
    return replace(stage, tables=tables)


def _score(stage: Stage, earlier: Stage, later: Stage, added: str, stays: Mask) -> tuple[Cell, ...]:
    with tempfile.TemporaryDirectory(prefix="fedanon-") as folder:
        if (first := earlier.joint(Path(folder))) is None:
            raise RefusedError("These persons cannot meet the requirements. Lower k or l.")
        second = later.following(first).joint(Path(folder), first)
    if second is None:
        return REFUSED
    groups = second.published.groups[added][first.classes(stage.truth.codes)]
    if (groups == WITHHELD).any():
        return ("withheld",)
    few, alone = np.zeros((2, len(stays)), bool)
    for own in stage.truth.held_by:
        others = stays & ~own
        company = np.bincount(groups, others)[groups]
        few, alone = few | others & (company < stage.k), alone | others & (company == 1)
    return Share.where(few[stays]), Share.where(alone[stays]), len(np.unique(groups))
