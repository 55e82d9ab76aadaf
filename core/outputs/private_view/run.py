"""The differentially private view from end to end: admit, sample, charge, add, suppress."""

import asyncio
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from fedanon.core.errors import RefusedError
from fedanon.core.outputs.base import Published
from fedanon.core.outputs.private_view.cells import Cells
from fedanon.core.outputs.private_view.files import write_sampled
from fedanon.core.outputs.private_view.guarantee import delta_of, private_of
from fedanon.core.outputs.private_view.suppress import MOST_SAMPLED, open_common, open_linked
from fedanon.core.outputs.statistics.admission import admit_launch
from fedanon.core.outputs.statistics.key import Bindings
from fedanon.core.outputs.statistics.linked import Linked, LinkedAccount, admit_linked
from fedanon.core.outputs.statistics.rounds import charge
from fedanon.core.outputs.statistics.total import START_AFRESH
from fedanon.core.protocol.context import Context
from fedanon.core.protocol.roll_call import Answer, roll_call
from fedanon.core.protocol.tally import Rows
from fedanon.core.spec.release import Release
from fedanon.core.spec.view import exact
from fedanon.core.storage.database import Schema

_FORMAT_1 = ("CREATE TABLE runs (run BLOB PRIMARY KEY, samples BLOB NOT NULL)",)
_SCHEMA = Schema(migrations=[_FORMAT_1])
_PART = "view"
NAME_BYTES = 16


class Record(Bindings):
    """Which samples each run was opened from. Every member keeps this, so that one site's lost state cannot undo it."""

    def __init__(self, state: Path) -> None:
        super().__init__(Path(state) / "samples.sqlite", _SCHEMA, "runs")


class SampleSite(LinkedAccount, Protocol):
    """A sample starts with a random name, which tells one draw from another."""

    def draw(self, run: bytes, most: int) -> bytes:
        """The sample that the run was charged with, or else a new one of at most so many persons."""

    def rows_in(self, sample: bytes) -> Rows: ...


@dataclass(frozen=True)
class OwnSamples:
    """An admitted launch in which each site draws its own sample."""

    rounds: tuple[bytes, ...]
    notes: dict[str, str]
    record: Record


Admitted = Linked | OwnSamples


async def admit_sampled(ctx: Context, release: Release, site: SampleSite | None, state: Path) -> Admitted:
    """Every site's budget agrees. Nothing is charged."""
    if private_of(release.view).sites_per_person is None:
        return await admit_linked(ctx, release, b"", site, state, part=_PART)
    # If one site alone drew again, the difference of the two views would be its own counts, under no threshold.
    record = Record(state)
    launch = await admit_launch(ctx, ["sample", release.digest.hex()], b"", site, record, part=_PART)
    return OwnSamples(launch.rounds, launch.notes, record)


async def publish_sampled(ctx: Context, release: Release, site: SampleSite | None, admitted: Admitted) -> Published:
    view, run, cells = release.view, admitted.rounds[0], Cells(release)
    ctx.progress(f"view: sampling, and counting {cells.size:,} combinations in secret")
    if isinstance(admitted, Linked):
        _, budgets = await charge(ctx.step("charge"), site, run, b"", _PART)
        rate = exact(private_of(view).rate)
        kept, counts = await open_linked(ctx, cells.size, view.k, view.insiders, rate, admitted)
    else:
        most = MOST_SAMPLED // len(ctx.seating.sites)
        drawn = b"" if site is None else await asyncio.to_thread(site.draw, run, most)
        sample, budgets = await charge(ctx.step("charge"), site, run, drawn, _PART)
        await _bind(ctx, run, sample, admitted.record)
        kept, counts = await open_common(ctx, cells.size, view.k, site.rows_in(sample) if site else None)
    if not len(kept):
        if site is not None:
            site.conclude()
        # The first member to leave ends the run for all, and the others would report that instead of the cause.
        await ctx.step("empty").exchange(b"", ctx.seating.members, 0)
        raise RefusedError(
            f"no combination of labels has k = {view.k} sampled persons{' at one site' * view.insiders}, so the view "
            "is empty. The budget was charged. Use coarser levels and edges, fewer columns, or more persons."
        )
    notes = {"epsilon": private_of(view).epsilon, "delta": delta_of(view), "budgets": budgets}
    return Published(write_sampled(cells, kept, counts), {"private_view": notes | admitted.notes})


async def _bind(ctx: Context, run: bytes, sample: bytes, record: Record) -> None:
    names = await ctx.step("names").exchange(sample[:NAME_BYTES], ctx.seating.members, NAME_BYTES)

    def bind() -> Answer:
        if not record.bind(run, json.dumps([names[name].hex() for name in ctx.seating.sites]).encode()):
            raise RefusedError(f"it was made before, and a site now holds another sample. {START_AFRESH}")
        return Answer()

    await roll_call(ctx.step("bind"), Answer, bind, _PART)
