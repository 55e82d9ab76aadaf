"""The sites' histograms as additive shares at the first two of three seats."""

from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from fedanon.core.arrays import Ints
from fedanon.core.protocol.context import Context
from fedanon.core.protocol.opening import Secret, open_secrets
from fedanon.core.protocol.tally import Forms, Grid, Rows, Tally, by_part
from fedanon.crypto.circuits import all_zero
from fedanon.crypto.engine import Engine
from fedanon.crypto.shares import Sums, ring


class TrustingTally(Tally):
    """No site's numbers are tested, so the trustees need only their sum."""

    headroom = 1

    async def parts(self, ctx: Context, grid: Grid, dtype: DTypeLike) -> Sums | None:
        return await self.gather(ctx, grid, dtype, remainders=False)

    async def total(self, ctx: Context, engine: Engine, parts: Sums, forms: Callable[[Ints], Ints], most: int) -> Sums:
        return parts.sum()

    async def answer(self, ctx: Context, asked: Forms) -> Ints:
        dtype = ring(asked.bound.bit_length())
        everyone = await self.parts(ctx.step("tally"), asked.grid, dtype)

        async def circuit(engine: Engine) -> list[Secret]:
            assert everyone is not None
            forms = by_part(everyone, asked.forms)
            counts = [forms[0, : asked.counted]] if asked.counted else []
            tests = [(await all_zero(engine, forms[:, asked.counted :], asked.bound))[None]] if asked.tested else []
            return [*counts, *tests]

        return await open_secrets(ctx, circuit, dtype, asked.counted + asked.tested)


class RowTally(TrustingTally):
    def __init__(self, sites: int, insiders: int, rows: Rows | None) -> None:
        self.groups = 1 + sites * insiders
        self._rows = rows

    async def gather(self, ctx: Context, grid: Grid, dtype: DTypeLike, remainders: bool, most: int = 0) -> Sums | None:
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
        shares = np.zeros((self.groups if remainders else 1, grid.cells), dtype)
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
