"""How the sites' histograms reach the trustees as shares."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fedanon.core.protocol.context import Context
from fedanon.core.protocol.ranges import RangeCheck
from fedanon.core.protocol.seats import four_seats_at
from fedanon.crypto.four_seats import BITS, INTEGERS, Group
from fedanon.crypto.inputs import Sharing, deal, shares_used_by
from fedanon.crypto.shares import Bits, Sums, Words

NOWHERE = -1


class Grid(Protocol):
    """The public shape of a histogram. A row counts in at most one cell of each slab, and slabs share no cell."""

    @property
    def cells(self) -> int: ...

    @property
    def slabs(self) -> int: ...

    def place(self, nodes: NDArray[Any], codes: Mapping[str, NDArray[Any]]) -> NDArray[np.int64]:
        """Each row's cell in each slab or NOWHERE, as (slabs, rows), from its node of the tree and its codes."""


class Rows(Protocol):
    """A site's rows, in the order of its table. The party slab holds them."""

    def place(self, grid: Grid) -> NDArray[np.int64]: ...

    def histogram(self, grid: Grid) -> NDArray[np.int64]: ...


class Tally(Protocol):
    """Counts persons over all sites."""

    @property
    def groups(self) -> int:
        """How many groups must meet the requirements: everyone, then each remainder that an insider is left with."""

    @property
    def is_weighted(self) -> bool:
        """Whether a site's part is secret even from that site."""

    async def gather(self, ctx: Context, grid: Grid, dtype: DTypeLike, remainders: bool, most: int = 0) -> Sums | None:
        """The histogram, modulo the unsigned `dtype`, at a trustee; else None.

        The shape is (groups, cells) with `remainders`, and (1, cells) without.
        With `most`, four seats stop the run unless each number that a site adds is from 0 to that.
        """

    async def parts(self, ctx: Context, grid: Grid, dtype: DTypeLike) -> Sums | None:
        """Everyone's histogram in parts that add up to it, as (parts, cells), at a trustee; else None.

        Four seats get one part for each site, which they must not trust. Three get the sum as one part.
        """


class RowTally:
    """Every row is a different person, so the joint histogram is the sum of the sites' own."""

    is_weighted = False

    def __init__(self, sites: int, insiders: int, rows: Rows | None) -> None:
        self.groups = 1 + sites * insiders
        self._rows = rows

    async def gather(self, ctx: Context, grid: Grid, dtype: DTypeLike, remainders: bool, most: int = 0) -> Sums | None:
        groups = self.groups if remainders else 1
        if not ctx.is_checked:
            return await self._at_two_seats(ctx, grid, dtype, groups)
        if (parts := await self.parts(ctx, grid, dtype)) is None:
            return None
        if most:
            await require_parts(ctx, self, [parts[index][None] for index in range(len(parts))], most)
        everyone = parts.sum()[None]
        return everyone if groups == 1 else Sums.join([everyone, everyone - parts])

    async def parts(self, ctx: Context, grid: Grid, dtype: DTypeLike) -> Sums | None:
        if not ctx.is_checked:
            return await self._at_two_seats(ctx, grid, dtype, 1)
        own = None if self._rows is None else self._rows.histogram(grid)
        shares = await _put_in(ctx, own, grid.cells, dtype, INTEGERS)
        return None if shares is None else Sums(ctx.trustees.index(ctx.me), *shares)

    async def as_bits(
        self, ctx: Context, grid: Grid, encode: Callable[[NDArray[np.int64]], Words], words: int
    ) -> Bits | None:
        """At each of four seats, the words that each site makes of its histogram, in a row each. Elsewhere None."""
        own = None if self._rows is None else encode(self._rows.histogram(grid))
        shares = await _put_in(ctx, own, words, np.uint64, BITS)
        return None if shares is None else Bits(ctx.trustees.index(ctx.me), shares, 64 * words)

    async def _at_two_seats(self, ctx: Context, grid: Grid, dtype: DTypeLike, groups: int) -> Sums | None:
        """A site sends h − r to the second trustee, where r is a stream that it shares with the first.

        Those two keep their own histograms as their shares, which is safe because the engine masks all that moves.
        """
        first, second, third = ctx.trustees
        shape = (grid.cells,)
        own = None if self._rows is None else self._rows.histogram(grid).astype(dtype)
        if own is not None and ctx.me not in (first, second):
            await ctx.send(second, own - ctx.shared(first).array(shape, dtype))
        if ctx.me not in ctx.trustees:
            return None
        shares = np.zeros((groups, grid.cells), dtype)
        if ctx.me == third:
            return Sums(2, shares)
        for index, site in enumerate(ctx.seating.sites):
            if site in (first, second):
                # A holder's own histogram is its share, and the other holder's is zero.
                if site != ctx.me or own is None:
                    continue
                share = own
            elif ctx.me == first:
                share = ctx.shared(site).array(shape, dtype)
            else:
                share = await ctx.receive(site, dtype, shape)
            shares[0] += share
            if len(shares) > 1:
                shares[1 + index] -= share
        shares[1:] += shares[0]
        return Sums(ctx.trustees.index(ctx.me), shares)


async def require_parts(ctx: Context, tally: Tally, by_site: Sequence[Sums], most: int) -> None:
    """Awaited by four seats, with each site's histograms as (vectors, cells)."""
    engine, sites = await four_seats_at(ctx), ctx.seating.sites
    owners = [[site] for site, own in zip(sites, by_site, strict=True) for _ in range(len(own))]
    await engine.run(RangeCheck(ctx, engine, tally.is_weighted).require_in_range(Sums.join(by_site), most, owners))


async def _put_in(
    ctx: Context, own: NDArray[Any] | None, length: int, dtype: DTypeLike, group: Group
) -> NDArray[Any] | None:
    """Every site gives four seats a list. A seat gets its shares as (3, sites, length), and any other member None."""
    sharings = {site: Sharing(shares_used_by(ctx, site), (length,), dtype) for site in ctx.seating.sites}
    pieces = None if own is None else sharings[ctx.me].split(own, group)
    if not (held := await deal(ctx, pieces, {site: sharing.sizes for site, sharing in sharings.items()})):
        return None
    shares = np.empty((3, len(held), length), dtype)
    for index, (site, theirs) in enumerate(held.items()):
        shares[:, index] = sharings[site].expand(ctx.trustees.index(ctx.me), theirs)
    return shares
