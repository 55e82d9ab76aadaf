"""The linker counts every person twenty times, so that a class of one seems to be of twenty."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fedanon.core.errors import CheckFailed
from fedanon.core.outputs.view.files.read import Files
from fedanon.core.outputs.view.log.view_log import ViewLog
from fedanon.core.outputs.view.run import Maker
from fedanon.core.protocol.context import Context
from fedanon.core.protocol.four_seats.tally import PersonTally
from fedanon.core.protocol.linking.tally import LinkedTally
from fedanon.core.protocol.tally import Tally
from fedanon.scenarios.attacks.altered import FINISHED, SEATS, STOPPED
from fedanon.scenarios.attacks.stage import REFUSED, Cell, Result, Share, Stage

WEIGHT = 20


def attack(stage: Stage) -> Result:
    stage.require_ids()
    return Result(
        f"The coordinator runs altered software. As linker it multiplies by {WEIGHT} all that it holds of the weights, "
        "which say whose row counts. The classes seem large, so each site's own check of the finished view passes. "
        f"Counted are the persons, of {len(stage.truth.supplier):,}, by the true size of their class.",
        ("the run", f"among under {stage.k}", "smallest class"),
        {name: _run(stage, four_seats) for name, four_seats in SEATS.items()},
        "Four seats take the weights as shared bits, so the linker cannot give a 20. It can only change its shares.",
    )


def _run(stage: Stage, four_seats: bool) -> tuple[Cell, ...]:
    try:
        view = stage.joint(four_seats=four_seats, linker=_Altered)
    except CheckFailed:
        return STOPPED, Share(0, 1)
    if view is None:
        return REFUSED
    classes = view.classes(stage.truth.codes)
    sizes = np.bincount(classes)[classes]
    return FINISHED, Share.where(sizes < stage.k), int(sizes.min())


class _Altered(Maker):
    async def make(self, ctx: Context, tally: Tally, view_log: ViewLog, seeds: Sequence[bytes]) -> Files:
        assert isinstance(tally, LinkedTally)
        weights = {site: own * WEIGHT for site, own in tally.matching.weights.items()}
        tally.matching = replace(tally.matching, weights=weights)  # type: ignore[arg-type]
        if isinstance(tally, PersonTally):
            tally.weights = {
                site: own if own.x is None else replace(own, x=own.x * WEIGHT) for site, own in tally.weights.items()
            }
        return await super().make(ctx, tally, view_log, seeds)
