"""Totals in which a linked person counts once: the sites' counts go through the linker's weights, in shares.

The sites add their noise to the shares, and only the noisy total is opened. A retry may meet other rows or other
weights, and a second total under the same noise would show the difference exactly. So the seats keep their shares of
a total before it is opened, and every member ties the run to those shares.
"""

import asyncio
import hashlib
import secrets
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fedanon.core.arrays import Ints
from fedanon.core.errors import RefusedError
from fedanon.core.outputs.statistics.admission import Account, Launch, Payer, admit_launch
from fedanon.core.outputs.statistics.key import Bindings
from fedanon.core.outputs.statistics.rounds import Round, charge
from fedanon.core.outputs.view.ids import not_shared
from fedanon.core.protocol.context import Context
from fedanon.core.protocol.linking.confirm import ids_disagree, looks_local
from fedanon.core.protocol.linking.matching import Tokens, match
from fedanon.core.protocol.linking.stored_weights import StoredWeights
from fedanon.core.protocol.linking.tally import Groups, LinkedTally
from fedanon.core.protocol.model import model_of
from fedanon.core.protocol.opening import open_secrets
from fedanon.core.protocol.roll_call import Answer, roll_call
from fedanon.core.protocol.tally import NOWHERE, Grid, Rows
from fedanon.core.spec.release import Release
from fedanon.core.storage.database import Schema, transaction
from fedanon.crypto.engine import Engine
from fedanon.crypto.noise import Noise
from fedanon.crypto.shares import Sums

_FORMAT_1 = (
    "CREATE TABLE opened (run BLOB PRIMARY KEY, name BLOB NOT NULL)",
    "CREATE TABLE shares (run BLOB PRIMARY KEY, name BLOB NOT NULL, shares BLOB NOT NULL, day TEXT NOT NULL)",
)
_SCHEMA = Schema(migrations=[_FORMAT_1])
# A name is one byte that says whether the ids looked local, and then a digest.
_NAME_BYTES = 33
# The weights that a site rearranges at once, which bounds memory.
_ENTRIES = 2**22
_NOISE = np.dtype("<i8")


class LinkedPayer(Payer, Protocol):
    """Its `rows` are everyone whom the site holds. Those outside the cohort count nowhere."""

    @property
    def rows(self) -> Rows: ...

    @property
    def numbering(self) -> str:
        """Where the site's ids start counting, or empty if they are no counter."""

    def tokens(self, key: bytes) -> Tokens: ...

    def confirming_tokens(self, key: bytes) -> NDArray[Any]: ...

    def conclude(self) -> None: ...


class LinkedAccount(Account, LinkedPayer, Protocol):
    """With a budget."""


class Counters(Grid, Protocol):
    """A histogram, of which some counters are linear forms."""

    @property
    def noises(self) -> Sequence[tuple[Noise, int]]:
        """In the counters' order: each noise, and how many get it."""

    def counters(self, histogram: NDArray[Any]) -> NDArray[Any]: ...


class KeptTotals(Bindings):
    """A seat's shares of totals, which hold no more than is published. Any member notes which were to be opened."""

    def __init__(self, state: Path) -> None:
        super().__init__(Path(state) / "totals.sqlite", _SCHEMA, "opened")

    def read(self, run: bytes) -> tuple[bytes, bytes]:
        with transaction(self._path, _SCHEMA) as database:
            return database.execute("SELECT name, shares FROM shares WHERE run = ?", (run,)).fetchone() or (b"", b"")

    def keep(self, run: bytes, name: bytes, shares: bytes) -> None:
        """After a month a run is no longer finished, and starts afresh."""
        with transaction(self._path, _SCHEMA) as database:
            database.execute("DELETE FROM shares WHERE day < date('now', '-31 days')")
            database.execute("REPLACE INTO shares VALUES (?, ?, ?, date('now'))", (run, name, shares))


@dataclass
class Linked:
    """One member's side of an admitted launch. Persons are linked once, when a total is first needed."""

    launch: Launch
    release: Release
    site: LinkedPayer | None
    kept: KeptTotals
    part: str
    ids_look_local: bool = False
    _tally: LinkedTally | None = field(default=None, repr=False)

    @property
    def rounds(self) -> tuple[bytes, ...]:
        return self.launch.rounds

    @property
    def notes(self) -> dict[str, Any]:
        """For the manifest."""
        return self.launch.notes | ({"ids_look_local": True} if self.ids_look_local else {})

    async def tally(self, ctx: Context, sampled: int = 0) -> LinkedTally:
        """Awaited by every member. `sampled` is as for `Groups`."""
        if self._tally is None:
            site, groups = self.site, Groups(len(ctx.seating.sites), 0, selective=sampled > 0, sampled=sampled)
            matching = await match(ctx.step("link"), site.tokens if site else None, 0, only_new=False)
            if self.release.person and not self.release.person.confirm:
                self.ids_look_local = await looks_local(ctx.step("ids"), site.numbering if site else None, matching)
            rows, weights = site.rows if site else None, _Unstored(Path(), "", "")
            self._tally = await model_of(ctx).linked_tally(ctx.step("weights"), matching, groups, rows, weights)
        return self._tally

    async def total(
        self, ctx: Context, run: bytes, dtype: DTypeLike, compute: Callable[[], Awaitable[Sums | None]]
    ) -> Sums | None:
        """Awaited by every member: at a seat, its shares of the only total that this run may ever open."""
        members, is_seat = ctx.seating.members, ctx.me in ctx.trustees
        name, data = self.kept.read(run) if is_seat else (b"", b"")
        said = await ctx.step("kept").exchange(name, members, _NAME_BYTES)
        name, *others = {said[seat] for seat in ctx.trustees}
        if others or not name:
            total = await compute()
            nonces = await ctx.step("name").exchange(secrets.token_bytes(16), members, 16)
            name = bytes([self.ids_look_local]) + hashlib.sha256(b"".join(nonces.values())).digest()
            if total is not None:
                self.kept.keep(run, name, data := np.stack(total.shares).tobytes())
            await ctx.step("all kept").exchange(b"", members, 0)
        self.ids_look_local = bool(name[0])

        def bind() -> Answer:
            if not self.kept.bind(run, name):
                raise RefusedError("a seat has lost its part of it. Launch it again, which is charged again.")
            return Answer()

        try:
            await roll_call(ctx.step("bind"), Answer, bind, self.part)
        except RefusedError:
            if self.site is not None:
                self.site.conclude()
            raise
        return Sums(ctx.trustees.index(ctx.me), *np.frombuffer(data, dtype).reshape(3, -1)) if is_seat else None

    async def noisy_sums(self, ctx: Context, tables: Sequence[Counters], earlier: Sequence[Round] = ()) -> Round:
        """The round after the `earlier` ones. A site keeps its noise with its charge, and the first round pays."""
        site, run = self.site, self.rounds[len(earlier)]
        noises = [noise for table in tables for noise in table.noises]
        drawn = b"" if site is None else site.stored(run) or await asyncio.to_thread(_drawn, noises)
        drawn, balances = await charge(ctx.step("charge"), site, run, drawn, self.part, is_paid=bool(earlier))
        size = sum(count for _, count in noises)

        async def compute() -> Sums | None:
            counters = await _counted(ctx, await self.tally(ctx), tables)
            own = _Given(np.frombuffer(drawn, _NOISE)) if site else None
            noise = await model_of(ctx).row_tally(ctx, 0, own).gather(ctx.step("noise"), _Flat(size), np.uint64, False)
            return None if noise is None else Sums.join(counters) + noise[0]

        total = await self.total(ctx, run, np.uint64, compute)

        async def as_kept(engine: Engine) -> list[Sums]:
            assert total is not None
            return [total]

        return Round((await open_secrets(ctx, as_kept, np.int64, size)).tolist(), balances)


async def admit_linked(
    ctx: Context,
    release: Release,
    calibration: bytes,
    site: LinkedAccount | None,
    state: Path,
    rounds: int = 1,
    part: str = "statistics",
) -> Linked:
    """Every site's budget agrees, and the ids are tested. Nothing is charged."""
    kept, person = KeptTotals(state), release.person
    asked = ["linked", part, release.digest.hex(), *ctx.trustees]
    launch = await admit_launch(ctx, asked, calibration, site, kept, rounds, part)
    if person and person.confirm and await ids_disagree(ctx.step("confirm"), site.confirming_tokens if site else None):
        raise not_shared(person)
    return Linked(launch, release, site, kept, part)


def _drawn(noises: Sequence[tuple[Noise, int]]) -> bytes:
    return np.concatenate([noise.draw(count) for noise, count in noises]).astype(_NOISE).tobytes()


async def _counted(ctx: Context, tally: LinkedTally, tables: Sequence[Counters]) -> list[Sums]:
    """At a seat, each table's exact counters."""
    counters = []
    for number, batch in enumerate(_batches(tables, _ENTRIES // max(tally.matching.sizes.values()))):
        if (cells := await tally.gather(ctx.step(f"tables {number}"), batch, np.uint64, False)) is not None:
            for table, first in zip(batch.tables, batch.firsts, strict=False):
                counters.append(cells[0][first : first + table.cells].map(table.counters))
    return counters


def _batches(tables: Sequence[Counters], slabs: int) -> Iterator["_SideBySide"]:
    """Each has at most so many slabs, unless it is one table."""
    batch: list[Counters] = []
    for table in tables:
        if batch and table.slabs + sum(one.slabs for one in batch) > slabs:
            yield _SideBySide(batch)
            batch = []
        batch.append(table)
    yield _SideBySide(batch)


class _SideBySide:
    """Several tables as one grid, so that they share their rounds."""

    def __init__(self, tables: Sequence[Counters]) -> None:
        self.tables, self.firsts = tables, np.cumsum([0, *(table.cells for table in tables)])
        self.cells, self.slabs = int(self.firsts[-1]), sum(table.slabs for table in tables)

    def place(self, nodes: Ints, codes: Mapping[str, Ints]) -> NDArray[np.int64]:
        placed = zip((table.place(nodes, codes) for table in self.tables), self.firsts, strict=False)
        return np.vstack([np.where(cells == NOWHERE, NOWHERE, cells + first) for cells, first in placed])


@dataclass(frozen=True)
class _Flat:
    """The shape of a list of numbers, in which no row has a place."""

    cells: int
    slabs: int = 1

    def place(self, nodes: Ints, codes: Mapping[str, Ints]) -> NDArray[np.int64]:
        return np.full((1, len(nodes)), NOWHERE, np.int64)


@dataclass(frozen=True)
class _Given:
    """A site's noise, which goes to the seats as a histogram does."""

    numbers: NDArray[np.int64] = field(repr=False)

    def place(self, grid: Grid) -> NDArray[np.int64]:
        return np.empty((grid.slabs, 0), np.int64)

    def histogram(self, grid: Grid) -> NDArray[np.int64]:
        return self.numbers


class _Unstored(StoredWeights):
    """Each total is private under any weights of 0 and 1, so no later attempt is held to these."""

    def read(self, view: str) -> tuple[str, bytes, bool]:
        return "", b"", False

    def write(self, view: str, heading: str, shares: bytes) -> None:
        pass

    def mark_used(self) -> None:
        pass
