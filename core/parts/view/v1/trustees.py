"""The opener of a real run: sites share their histograms, and the trustees compute on the shares."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike

from fedanon.core.parts.ragged import Ints
from fedanon.core.parts.view.opening.grids import Histogram, by_class
from fedanon.core.parts.view.opening.opener import Opener, Questions
from fedanon.core.parts.view.opening.validity import Judge
from fedanon.core.parts.view.state.classes import Classes, Cuts, Splits, ViewLayout
from fedanon.core.parts.view.v1.choice import Choice
from fedanon.core.protocol.context import Context
from fedanon.core.protocol.tally import Grid, Rows, Tally
from fedanon.crypto.circuits import is_zero
from fedanon.crypto.engine import Circuit, Engine, together
from fedanon.crypto.shares import Sums, ring


class SiteRows(Rows, Protocol):
    def start(self, most: int) -> None:
        """Put all rows at the root. More than `most` persons are an error."""

    def follow(self, layout: ViewLayout, splits: Splits) -> None: ...


class Trustees(Opener):
    """Every member holds one, takes its own part in each step, and logs the same openings."""

    def __init__(self, ctx: Context, layout: ViewLayout, tally: Tally, rows: SiteRows | None) -> None:
        self._ctx, self._layout, self._tally, self._rows = ctx, layout, tally, rows
        self.sites = len(ctx.seating.sites)

    async def feasible(self, step: str, judge: Judge, root: Classes) -> bool:
        grid = Histogram(root.nodes, [slots.across(by_class(1)) for slots in judge.slots] or [by_class(1)])

        async def circuit(ctx: Context, engine: Engine, histogram: Sums) -> Ints:
            counts = [layer.map(lambda share: share.T[..., None]) for layer in grid.split(histogram)]
            return await engine.open_bits((await judge.valid(engine, counts, root.nodes, sides=1))[None])

        return bool((await self._open(step, grid, judge.dtype, True, circuit, np.uint8, 1))[0])

    async def winners(self, step: str, judge: Judge, classes: Classes, cuts: Cuts) -> Ints:
        choice = Choice(judge, classes, cuts)
        return await self._open(step, choice.grid, judge.dtype, True, choice.winners, np.uint32, len(classes))

    async def answer(self, step: str, questions: Questions) -> Ints:
        async def zeros(engine: Engine, forms: Sums) -> Ints:
            return await engine.open_bits((await is_zero(engine, forms, questions.bound))[None])

        async def circuit(ctx: Context, engine: Engine, histogram: Sums) -> Ints:
            forms, counted = histogram[0].map(questions.forms), questions.counted
            openings = [engine.open_sums(forms[:counted])] if counted else []
            openings += [zeros(engine, forms[counted:])] if questions.tested else []
            return np.concatenate(await together(*openings))

        dtype, length = ring(questions.bound.bit_length()), questions.counted + questions.tested
        return await self._open(step, questions.grid, dtype, False, circuit, dtype, length)

    def follow(self, splits: Splits) -> None:
        if self._rows is not None:
            self._rows.follow(self._layout, splits)

    def progress(self, text: str) -> None:
        self._ctx.progress(text)

    async def _open(
        self,
        step: str,
        grid: Grid,
        shares: np.dtype[Any],
        remainders: bool,
        circuit: Callable[[Context, Engine, Sums], Circuit[Ints]],
        dtype: DTypeLike,
        length: int,
    ) -> Ints:
        """Gather a histogram, run a circuit on it, tell the other members what it opened, and log that."""
        ctx = self._ctx.step(step)
        share = await self._tally.gather(ctx.step("tally"), grid, shares, remainders)
        if ctx.me in ctx.trustees:
            engine = Engine(ctx)
            if share is None:
                share = np.zeros((self._tally.groups if remainders else 1, grid.cells), shares)
            values = (await engine.run(circuit(ctx, engine, Sums(engine.seat, share)))).astype(dtype)
            await ctx.announce(values)
        else:
            values = await ctx.receive(ctx.trustees[2], dtype, (length,))
        ctx.record(values)
        return values
