"""The sites' histograms as shares at four seats, which trust no site's part.

Every circuit takes its width from the public counts. If a site could make a count smaller than the other sites'
persons, their numbers would wrap there, and a group that breaks a rule might pass. So each part must be in range, and
the two sides of a cut must add up to the whole. And each part is tested for zero by itself: in a sum, a site could
offset the others' parts to probe them.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fedanon.core.arrays import Ints, Mask
from fedanon.core.protocol.context import Context
from fedanon.core.protocol.four_seats.keys import four_seats_at
from fedanon.core.protocol.linking.matching import Matching
from fedanon.core.protocol.linking.tally import Entries, Groups, LinkedTally, differences
from fedanon.core.protocol.opening import Secret, failures, open_secrets
from fedanon.core.protocol.tally import Forms, Grid, Rows, Tally, by_part
from fedanon.crypto.circuits import all_of, all_zero, is_zero, within
from fedanon.crypto.engine import Engine, together
from fedanon.crypto.four_seats import BITS, INTEGERS, FourSeats, Group
from fedanon.crypto.inputs import Sharing, deal, shares_used_by
from fedanon.crypto.rearrange import Order, Parted, Rearrangement, rearrange
from fedanon.crypto.shares import Bits, Sums, Words, pack, ring, to_planes

# The numbers that go through a test of their range at once, which bounds a trustee's memory.
_SLICE = 2**22


class WaryTally(Tally):
    """Each site's part reaches the seats by itself, so that its range can be tested."""

    # Within the range that is tested, a site that lies can add twice as much as all the others.
    headroom = 3

    async def total(self, ctx: Context, engine: Engine, parts: Sums, forms: Callable[[Ints], Ints], most: int) -> Sums:
        await self._require_in_range(ctx, engine, by_part(parts, forms), most, [*zip(ctx.seating.sites)])
        return parts.sum()

    async def _require_parts(self, ctx: Context, by_site: Sequence[Sums], most: int) -> None:
        """Awaited by every seat, with each site's histograms as (vectors, cells)."""
        engine = await four_seats_at(ctx)
        owners = [[site] for site, own in zip(ctx.seating.sites, by_site, strict=True) for _ in range(len(own))]
        await engine.run(self._require_in_range(ctx, engine, Sums.join(by_site), most, owners))

    async def _require_in_range(
        self, ctx: Context, engine: Engine, numbers: Sums, bound: int, owners: Sequence[Sequence[str]]
    ) -> None:
        """Stop the run unless every number is from 0 to the bound. Each row has its `owners`."""
        stride = max(_SLICE // len(numbers), 1)
        for first in range(0, numbers.shape[1], stride):
            failed = await self._failed_rows(engine, await within(engine, numbers[:, first : first + stride], bound))
            if failed.any():
                sites = owners[int(failed.argmax())]
                raise ctx.failed_check(f"{' or '.join(sites)} gave a count that is negative or too large", sites)

    @abstractmethod
    async def _failed_rows(self, engine: Engine, holds: Bits) -> Mask:
        """By row, whether any test has failed, from their flags as (2, rows, numbers)."""


class RowTally(WaryTally):
    def __init__(self, sites: int, insiders: int, rows: Rows | None) -> None:
        self.groups = 1 + sites * insiders
        self._rows = rows

    async def gather(self, ctx: Context, grid: Grid, dtype: DTypeLike, remainders: bool, most: int = 0) -> Sums | None:
        if (parts := await self.parts(ctx, grid, dtype)) is None:
            return None
        if most:
            await self._require_parts(ctx, [parts[index][None] for index in range(len(parts))], most)
        everyone = parts.sum()[None]
        return Sums.join([everyone, everyone - parts]) if remainders and self.groups > 1 else everyone

    async def parts(self, ctx: Context, grid: Grid, dtype: DTypeLike) -> Sums | None:
        own = None if self._rows is None else self._rows.histogram(grid)
        shares = await _put_in(ctx, own, grid.cells, dtype, INTEGERS)
        return None if shares is None else Sums(ctx.trustees.index(ctx.me), *shares)

    async def as_bits(
        self, ctx: Context, grid: Grid, encode: Callable[[NDArray[np.int64]], Words], words: int
    ) -> Bits | None:
        """At a seat, the words that each site makes of its histogram, in a row each. Elsewhere None."""
        own = None if self._rows is None else encode(self._rows.histogram(grid))
        shares = await _put_in(ctx, own, words, np.uint64, BITS)
        return None if shares is None else Bits(ctx.trustees.index(ctx.me), shares, 64 * words)

    async def answer(self, ctx: Context, questions: Forms) -> Ints:
        """A site knows its own part, so it gives each count as bits, and each test as one bit.

        Bits cannot be negative or wider than the bound. That saves the rounds of a comparison at every level.
        """
        asked, twins, totals = questions.with_siblings()
        counted, bits = asked.counted, asked.bound.bit_length()
        count_words, test_words = bits * -(-counted // 64), -(-asked.tested // 64)

        def encode(histogram: Ints) -> Words:
            forms = asked.forms(histogram)
            return np.concatenate([to_planes(forms[:counted], bits).ravel(), pack(forms[counted:] == 0)])

        given = await self.as_bits(ctx.step("tally"), asked.grid, encode, count_words + test_words)

        async def counts(engine: Engine, words: Words) -> list[Secret]:
            if not counted:
                return []
            # One more bit has room for the sum with a part that is too large.
            digits = await engine.lift(
                Bits(engine.seat, words.reshape(*words.shape[:2], bits, -1), counted), ring(bits + 1)
            )
            return [(digits.sum() * (1 << np.arange(bits))[:, None]).sum()]

        async def tests(engine: Engine, words: Words) -> list[Secret]:
            return [(await all_of(engine, Bits(engine.seat, words, asked.tested)))[None]] if asked.tested else []

        async def circuit(engine: Engine) -> list[Secret]:
            assert given is not None
            first, second = await together(
                counts(engine, given.parts[..., :count_words]), tests(engine, given.parts[..., count_words:])
            )
            return first + second

        def without_siblings(opened: Ints) -> Ints:
            """They follow from the rest if they pass, so they are not logged."""
            everyone, own = opened[:counted].astype(np.int64), questions.counted
            if (everyone > asked.bound).any() or (everyone[twins] + everyone[own:] != totals).any():
                what = "a site's counts are too large, or do not add up to those that it gave before"
                raise ctx.failed_check(what, ctx.seating.sites)
            return np.delete(opened, slice(own, counted))

        return await open_secrets(ctx, circuit, ring(bits), questions.counted + questions.tested, without_siblings)

    async def _failed_rows(self, engine: Engine, holds: Bits) -> Mask:
        return np.asarray((await failures(engine, holds)).any(axis=(0, 2)))


class PersonTally(LinkedTally, WaryTally):
    """Each site and its helpers hold the parts of its `weights`, and rearrange them in the site's two secret orders.

    A site that deviates only gets another histogram of its own, which the seats do not trust anyway.
    """

    def __init__(self, matching: Matching, groups: Groups, rows: Rows | None, weights: dict[str, Parted]) -> None:
        super().__init__(matching, groups, rows)
        self.weights = weights

    async def gather(self, ctx: Context, grid: Grid, dtype: DTypeLike, remainders: bool, most: int = 0) -> Sums | None:
        if not (by_site := await self._histograms(ctx, grid, dtype, remainders)):
            return None
        if most:
            await self._require_parts(ctx, by_site, most)
        shares = np.zeros((3, self.groups if remainders else 1, grid.cells), dtype)
        for index, histogram in enumerate(by_site):
            for total, share in zip(shares, histogram.shares, strict=True):
                self._groups.add(total, index, share)
        return Sums(by_site[0].seat, *shares)

    async def parts(self, ctx: Context, grid: Grid, dtype: DTypeLike) -> Sums | None:
        by_site = await self._histograms(ctx, grid, dtype, remainders=False)
        return Sums.join(by_site) if by_site else None

    async def answer(self, ctx: Context, questions: Forms) -> Ints:
        """No site knows its own part, so the seats take the forms of each, and test them in secret."""
        counted, bound, sites = questions.counted, questions.bound, ctx.seating.sites
        asked, twins, totals = questions.with_siblings()
        # One more bit has room for a negative part, and for the sum with a part that is too large.
        shares = ring(bound.bit_length() + (counted > 0))
        parts = await self.parts(ctx.step("tally"), asked.grid, shares)

        async def counts(engine: Engine, forms: Sums) -> list[Secret]:
            everyone = forms.sum()
            await together(
                self._require_in_range(ctx, engine, Sums.join([forms, everyone[None]]), bound, [*zip(sites), sites]),
                _require_totals(ctx, engine, everyone[twins] + everyone[counted:], totals),
            )
            return [everyone[:counted]] if counted else []

        async def tests(engine: Engine, forms: Sums) -> list[Secret]:
            return [(await all_zero(engine, forms, bound))[None]] if questions.tested else []

        async def circuit(engine: Engine) -> list[Secret]:
            assert parts is not None
            forms = by_part(parts, asked.forms)
            to_count, to_test = forms[:, : asked.counted], forms[:, asked.counted :]
            first, second = await together(counts(engine, to_count), tests(engine, to_test))
            return first + second

        return await open_secrets(ctx, circuit, ring(bound.bit_length()), counted + questions.tested)

    async def _failed_rows(self, engine: Engine, holds: Bits) -> Mask:
        """One verdict for each row. Else a site could read its weights from where it fails."""
        return await _failed(engine, Bits.chain([holds[0], holds[1]]))

    async def _histograms(self, ctx: Context, grid: Grid, dtype: DTypeLike, remainders: bool) -> list[Sums]:
        """Awaited by every member. A seat gets each site's histogram as (vectors, cells), and any other member none."""
        work, positions, known = [], [], []
        for index, site in enumerate(ctx.seating.sites):
            entries = Entries(grid, self.matching.sizes[site])
            first, vectors = self._known(ctx, site), self._groups.vectors(index) if remainders else 1
            by_cell = Order(entries.length, entries.length, entries.of)
            orders = [by_cell, Order(entries.blocks, grid.cells, entries.running_sums)]
            weights = self.weights[site].rows(slice(first, vectors), np.dtype(dtype))
            work.append(Rearrangement(site, weights, orders, vectors - first, np.dtype(dtype), first))
            if site == ctx.me:
                rows, offered, slots = self._rows, self.matching.rows, self.matching.slots
                assert rows is not None and offered is not None and slots is not None
                positions = entries.orders(rows.place(grid).take(offered, axis=1), slots) if first < vectors else []
                known = [rows.histogram(grid).cumsum()] if first else []
        engine = await four_seats_at(ctx) if ctx.me in ctx.trustees else None
        return [sums.map(differences) for sums in await rearrange(ctx, engine, work, positions, known)]


async def _failed(engine: Engine, holds: Bits) -> Mask:
    """By row, whether any of its flags is not set, and no more."""
    fingerprints = await cast(FourSeats, engine).fingerprint(~holds)
    return np.asarray((await failures(engine, ~fingerprints)).any(axis=1))


async def _require_totals(ctx: Context, engine: Engine, both_sides: Sums, totals: Ints) -> None:
    """Stop the run, on one verdict, unless the two sides of each cut add up to what was opened for the whole."""
    if not len(totals):
        return
    agree = await is_zero(engine, (both_sides - totals)[None], 256**both_sides.dtype.itemsize - 1)
    if (await _failed(engine, agree)).any():
        what = "a site's counts do not add up to those that it gave before"
        raise ctx.failed_check(what, ctx.seating.sites)


async def _put_in(
    ctx: Context, own: NDArray[Any] | None, length: int, dtype: DTypeLike, group: Group
) -> NDArray[Any] | None:
    """Every site gives four seats a list. A seat gets its shares as (3, sites, length), and any other member None."""
    sharings = {site: Sharing(shares_used_by(ctx, site), (length,), dtype) for site in ctx.seating.sites}
    parcels = [sharing.parcel(site, own if site == ctx.me else None, group) for site, sharing in sharings.items()]
    if not (held := await deal(ctx, parcels)):
        return None
    shares = np.empty((3, len(held), length), dtype)
    for index, (sharing, theirs) in enumerate(zip(sharings.values(), held, strict=True)):
        shares[:, index] = sharing.expand(ctx.trustees.index(ctx.me), theirs)
    return shares
