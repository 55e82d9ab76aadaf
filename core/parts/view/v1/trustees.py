"""The opener of a real run: sites share their histograms, and the trustees compute on the shares."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fedanon.core.arrays import Ints
from fedanon.core.parts.view.algorithm import TreeRows
from fedanon.core.parts.view.opening.grids import Histogram, by_class
from fedanon.core.parts.view.opening.opener import Opener, Questions
from fedanon.core.parts.view.opening.rounding import Rounding
from fedanon.core.parts.view.opening.validity import Judge
from fedanon.core.parts.view.state.classes import Classes, Cuts, Splits, ViewLayout
from fedanon.core.parts.view.v1.choice import Choice
from fedanon.core.protocol.context import Context
from fedanon.core.protocol.opening import Secret, open_secrets
from fedanon.core.protocol.tally import Grid, Tally
from fedanon.crypto.circuits import is_zero
from fedanon.crypto.engine import Circuit, Engine
from fedanon.crypto.shares import Sums, ring


class Trustees(Opener):
    """Every member holds one, takes its own part in each step, and logs the same openings."""

    def __init__(self, ctx: Context, layout: ViewLayout, tally: Tally, rows: TreeRows | None) -> None:
        self._ctx, self._layout, self._tally, self._rows = ctx, layout, tally, rows
        self.sites = len(ctx.seating.sites)

    async def feasible(self, step: str, judge: Judge, root: Classes) -> bool:
        grid = Histogram(root.nodes, [slots.across(by_class(1)) for slots in judge.slots] or [by_class(1)])

        async def circuit(ctx: Context, engine: Engine, histogram: Sums) -> list[Secret]:
            counts = [layer.map(lambda share: share.T[..., None]) for layer in grid.split(histogram)]
            return [(await judge.valid(engine, counts, root.nodes, sides=1))[None]]

        return bool((await self._open(step, grid, judge.dtype, True, circuit, np.uint8, 1))[0])

    async def winners(self, step: str, judge: Judge, classes: Classes, cuts: Cuts) -> Ints:
        choice = Choice(judge, classes, cuts)

        async def circuit(ctx: Context, engine: Engine, histogram: Sums) -> list[Secret]:
            return [await choice.winners(ctx, engine, histogram)]

        return await self._open(step, choice.grid, judge.dtype, True, circuit, np.uint32, len(classes))

    async def answer(self, step: str, questions: Questions) -> Ints:
        async def circuit(ctx: Context, engine: Engine, histogram: Sums) -> list[Secret]:
            forms = histogram[0].map(questions.forms)
            secrets: list[Secret] = [forms[: questions.counted]] if questions.counted else []
            if questions.tested:
                secrets.append((await is_zero(engine, forms[questions.counted :], questions.bound))[None])
            return secrets

        dtype, length = ring(questions.bound.bit_length()), questions.counted + questions.tested
        return await self._open(step, questions.grid, dtype, False, circuit, dtype, length)

    async def rounded(self, step: str, rounding: Rounding) -> Ints:
        async def circuit(ctx: Context, engine: Engine, histogram: Sums) -> list[Secret]:
            return [await rounding.rounded(engine, histogram[0])]

        return await self._open(step, rounding.grid, rounding.dtype, False, circuit, np.uint8, rounding.length)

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
        circuit: Callable[[Context, Engine, Sums], Circuit[Sequence[Secret]]],
        dtype: DTypeLike,
        length: int,
    ) -> Ints:
        """Gather a histogram in `shares`, run a circuit on it, and open the `length` secrets that it returns."""
        ctx = self._ctx.step(step)
        share = None if ctx.is_logged else await self._tally.gather(ctx.step("tally"), grid, shares, remainders)

        def compute(engine: Engine) -> Circuit[Sequence[Secret]]:
            shape = (self._tally.groups if remainders else 1, grid.cells)
            return circuit(ctx, engine, Sums(engine.seat, np.zeros(shape, shares) if share is None else share))

        return await open_secrets(ctx, compute, dtype, length)
