"""The differentially private view from end to end: admit, sample, charge, add, suppress."""

import asyncio
import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

from pydantic import Field

from fedanon.core.errors import RefusedError
from fedanon.core.outputs.base import Published
from fedanon.core.outputs.private_view.cells import Cells
from fedanon.core.outputs.private_view.files import write_sampled
from fedanon.core.outputs.private_view.guarantee import delta_of, private_of
from fedanon.core.outputs.private_view.suppress import MOST_SAMPLED, open_common
from fedanon.core.protocol.context import Context
from fedanon.core.protocol.roll_call import Answer, datasets_of, roll_call
from fedanon.core.protocol.tally import Rows
from fedanon.core.spec.release import Release
from fedanon.core.storage.database import Schema, transaction

_FORMAT_1 = ("CREATE TABLE runs (run BLOB PRIMARY KEY, samples BLOB NOT NULL)",)
_SCHEMA = Schema(migrations=[_FORMAT_1])
_PART = "view"
_AFRESH = "Restore the site's state, or give the release a new name, which draws a new sample and is charged again."


class Record:
    """Which samples each run was opened from. Every member keeps this, so that one site's lost state cannot undo it."""

    def __init__(self, state: Path) -> None:
        self._path = Path(state) / "samples.sqlite"

    def has(self, run: bytes) -> bool:
        with transaction(self._path, _SCHEMA) as database:
            return database.execute("SELECT 1 FROM runs WHERE run = ?", (run,)).fetchone() is not None

    def bind(self, run: bytes, samples: bytes) -> bool:
        """Tie the run to these names of samples for good. False if it is already tied to others."""
        with transaction(self._path, _SCHEMA) as database:
            database.execute("INSERT OR IGNORE INTO runs VALUES (?, ?)", (run, samples))
            [bound] = database.execute("SELECT samples FROM runs WHERE run = ?", (run,)).fetchone()
        return bool(bound == samples)


@dataclass(frozen=True)
class Sample:
    """`name` is random, and tells one draw from another."""

    name: str
    rows: Rows


class SampleSite(Protocol):
    """A site's data and budget. `fedanon.party.outputs.private_view.SiteSample` provides it."""

    @property
    def dataset(self) -> str: ...

    def check(self, run: bytes) -> None:
        """Raise RefusedError unless the run is paid for, or fits the budget beside the release's other outputs."""

    def has_sample(self, run: bytes) -> bool: ...

    def draw(self, run: bytes, most: int) -> bytes:
        """The sample that the run was charged with, or else a new one of at most so many persons."""

    def charge(self, run: bytes, drawn: bytes) -> Sample:
        """Pay for the run and keep its sample. Returns the first one kept."""

    def balance(self) -> dict[str, float]: ...


@dataclass(frozen=True)
class Admitted:
    run: bytes
    record: Record


class _Ready(Answer):
    stored: bool = False
    opened: bool = False


class _Charged(Answer):
    sample: str = Field(default="", max_length=64)
    balance: dict[Literal["epsilon_spent", "epsilon", "delta_spent", "delta"], float] | None = None


async def admit_sampled(ctx: Context, release: Release, site: SampleSite | None, state: Path) -> Admitted:
    """Every site's budget agrees. Nothing is charged."""
    datasets = await datasets_of(ctx.step("data sets"), None if site is None else site.dataset)
    facts = ["private view 1", release.digest.hex(), ctx.seating.sites, datasets]
    run, record = hashlib.sha256(json.dumps(facts).encode()).digest(), Record(state)

    def ready() -> _Ready:
        if site is not None:
            site.check(run)
        return _Ready(stored=site is not None and site.has_sample(run), opened=record.has(run))

    answers = await roll_call(ctx.step("budget"), _Ready, ready, _PART)
    # If one site alone drew again, the difference of the two views would be its own counts, under no threshold.
    lost = [name for name in ctx.seating.sites if not answers[name].stored]
    if lost and any(answer.opened for answer in answers.values()):
        raise RefusedError(f"this view was made before, and {lost[0]} no longer has its sample. {_AFRESH}")
    return Admitted(run, record)


async def publish_sampled(ctx: Context, release: Release, site: SampleSite | None, admitted: Admitted) -> Published:
    assert release.view is not None
    view, run, sites, cells = release.view, admitted.run, ctx.seating.sites, Cells(release)
    ctx.progress(f"view: sampling, and counting {cells.size:,} combinations in secret")
    drawn = b"" if site is None else await asyncio.to_thread(site.draw, run, MOST_SAMPLED // len(sites))
    sample = None

    def charge() -> _Charged:
        nonlocal sample
        if site is None:
            return _Charged()
        sample = site.charge(run, drawn)
        return _Charged.model_validate({"sample": sample.name, "balance": site.balance()})

    def bind() -> Answer:
        if not admitted.record.bind(run, json.dumps([answers[name].sample for name in sites]).encode()):
            raise RefusedError(f"it was made before, and a site now holds another sample. {_AFRESH}")
        return Answer()

    answers = await roll_call(ctx.step("charge"), _Charged, charge, _PART)
    await roll_call(ctx.step("bind"), Answer, bind, _PART)
    kept, counts = await open_common(ctx, cells.size, view.k, sample.rows if sample else None)
    if not len(kept):
        # The first member to leave ends the run for all, and the others would report that instead of the cause.
        await ctx.step("empty").exchange(b"", ctx.seating.members, 0)
        raise RefusedError(
            f"no combination of labels has k = {view.k} sampled persons{' at one site' * view.insiders}, so the view "
            "is empty. The budget was charged. Use coarser levels and edges, fewer columns, or more persons."
        )
    budgets = {name: answers[name].balance for name in sites}
    notes = {"epsilon": private_of(view).epsilon, "delta": delta_of(view), "budgets": budgets}
    return Published(write_sampled(cells, kept, counts), {"private_view": notes})
