"""The linker counts every person twenty times, so that a class of one seems to be of twenty."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from fedanon.core.outputs.view.log.view_log import ViewLog
from fedanon.core.outputs.view.run import Files, Maker, admit_view, publish_view
from fedanon.core.outputs.view.tree.grow import RootRefusal
from fedanon.core.protocol.context import Context
from fedanon.core.protocol.four_seats.tally import PersonTally
from fedanon.core.protocol.linking.tally import LinkedTally
from fedanon.core.protocol.tally import Tally
from fedanon.party.outputs.view.site import SiteView
from fedanon.scenarios.attacks.altered import FINISHED, SEATS, STOPPED, unless_stopped
from fedanon.scenarios.attacks.reader import Reader
from fedanon.scenarios.attacks.result import Cell, Result, Share
from fedanon.scenarios.attacks.stage import REFUSED, Stage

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
    with tempfile.TemporaryDirectory(prefix="fedanon-") as scratch:

        async def member(ctx: Context) -> dict[str, bytes]:
            site = None
            if ctx.me in stage.tables:
                site = SiteView(stage.release, stage.tables[ctx.me], stage.ledger(Path(scratch), ctx.me))
            state = Path(scratch, f"seat {ctx.seating.members.index(ctx.me)}")
            admitted = await admit_view(ctx.step("admit"), stage.release, site, state)
            maker = _Altered(stage.release, None) if ctx.me == ctx.seating.coordinator else None
            return (await publish_view(ctx.step("view"), stage.release, site, admitted, maker)).files

        try:
            files = unless_stopped(stage, member, four_seats)
        except RootRefusal:
            return REFUSED
    if files is None:
        return STOPPED, Share(0, 1)
    classes = Reader(stage.release, files).classes(stage.truth.codes)
    sizes = np.bincount(classes)[classes]
    return FINISHED, Share.where(sizes < stage.k), int(sizes.min())


class _Altered(Maker):
    async def make(self, ctx: Context, tally: Tally, view_log: ViewLog, seeds: Sequence[bytes]) -> Files:
        assert isinstance(tally, LinkedTally)
        weights = {site: own * WEIGHT for site, own in tally.matching.weights.items()}
        tally.matching = replace(tally.matching, weights=weights)  # type: ignore[arg-type]
        if isinstance(tally, PersonTally):
            tally.weights = {site: own * WEIGHT for site, own in tally.weights.items()}
        return await super().make(ctx, tally, view_log, seeds)
