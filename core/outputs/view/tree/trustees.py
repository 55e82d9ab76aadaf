"""The opener of a real run: sites share their histograms, and the trustees compute on the shares."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from fedanon.core.arrays import Ints
from fedanon.core.outputs.view.opening.draws import Draws
from fedanon.core.outputs.view.opening.grids import Histogram, Slab, Stacked, by_class
from fedanon.core.outputs.view.opening.opener import Opener, Questions, TreeRows
from fedanon.core.outputs.view.opening.rounding import Rounding
from fedanon.core.outputs.view.opening.validity import Judge
from fedanon.core.outputs.view.state.classes import MARK, MOST_PERSONS, Classes, Cuts, Splits, ViewLayout
from fedanon.core.outputs.view.tree.choice import Choice
from fedanon.core.outputs.view.tree.tiers import tiers
from fedanon.core.protocol.context import Context
from fedanon.core.protocol.model import model_of
from fedanon.core.protocol.opening import Secret, open_secrets
from fedanon.core.protocol.tally import Grid, Tally
from fedanon.core.spec.release import Release
from fedanon.crypto.circuits import all_lanes, is_zero
from fedanon.crypto.engine import Circuit, Engine, together
from fedanon.crypto.prg import derive
from fedanon.crypto.shares import Sums

# Brings a histogram to the trustees, at a step of its own.
Gather = Callable[[Context], Awaitable[Sums | None]]

_BY_MARK = Slab(2, lambda class_of, codes: codes[MARK])


class Trustees(Opener):
    """Every member holds one, and takes its own part in each step. `seeds` are a trustee's, for its draws."""

    def __init__(
        self, ctx: Context, layout: ViewLayout, tally: Tally, rows: TreeRows | None, seeds: Sequence[bytes] = ()
    ) -> None:
        self._ctx, self._layout, self._tally, self._rows = ctx.with_own_log(), layout, tally, rows
        self._draws = Draws(seeds)
        self.sites = len(ctx.seating.sites)

    async def feasible(self, step: str, judge: Judge, root: Classes) -> bool:
        # A refusal costs a site nothing, so with negative numbers it could find another's count by trying.
        return await self._is_valid(step, judge, root, by_class(1), most=judge.bound)

    async def has_layer(self, step: str, judge: Judge, root: Classes) -> bool:
        return await self._is_valid(step, judge, root, _BY_MARK)

    async def winners(self, step: str, judge: Judge, classes: Classes, cuts: Cuts) -> Ints:
        choices = [self._choice(*tier) for tier in tiers(judge, classes, cuts)]
        grid = Stacked([choice.grid for choice in choices])

        async def circuit(ctx: Context, engine: Engine, histogram: Sums) -> list[Secret]:
            parts = zip(choices, grid.split(histogram), strict=True)
            return [*await together(*(choice.winners(engine, own) for choice, own in parts))]

        return await self._open(step, self._groups(grid, judge), circuit, np.uint32, len(classes))

    async def answer(self, step: str, questions: Questions) -> Ints:
        return await self._tally.answer(self._ctx.step(step), questions)

    async def rounded(self, step: str, rounding: Rounding) -> Ints:
        async def circuit(ctx: Context, engine: Engine, parts: Sums) -> list[Secret]:
            histogram = await self._tally.total(ctx, engine, parts, rounding.sides, rounding.largest_term)
            return [await rounding.rounded(engine, histogram, self._tally.headroom, self._draws)]

        gather = partial(self._tally.parts, grid=rounding.grid, dtype=rounding.dtype(self._tally.headroom))
        return await self._open(step, gather, circuit, np.uint8, rounding.length)

    async def agrees(self, step: str, grid: Grid, counts: Ints) -> bool:
        async def circuit(ctx: Context, engine: Engine, histogram: Sums) -> list[Secret]:
            return [(await all_lanes(engine, await is_zero(engine, histogram - counts, MOST_PERSONS)))[None]]

        gather = partial(self._tally.gather, grid=grid, dtype=np.uint64, remainders=False)
        return bool((await self._open(step, gather, circuit, np.uint8, 1))[0])

    def mark(self, persons: int) -> None:
        if self._rows is not None:
            # Classes of its own would show any other site which of its rows the linker has left out.
            self._rows.mark(persons if self._tally.counts_all_rows(self._ctx) else None)

    def offer_layer(self, persons: int) -> None:
        if self._rows is None or self._rows.takes_layer:
            self.mark(persons)
        else:
            self._rows.mark(None)

    def follow(self, splits: Splits) -> None:
        if self._rows is not None:
            self._rows.follow(self._layout, splits)

    def progress(self, text: str) -> None:
        self._ctx.progress(text)

    def _choice(self, judge: Judge, classes: Classes, cuts: Cuts) -> Choice:
        return Choice(judge, classes, cuts, self._draws)

    async def _is_valid(self, step: str, judge: Judge, root: Classes, sides: Slab, most: int = 0) -> bool:
        """Whether the persons in each cell of a slab meet the requirements."""
        grid = Histogram(root.nodes, [slots.across(sides) for slots in judge.slots] or [sides])

        async def circuit(ctx: Context, engine: Engine, histogram: Sums) -> list[Secret]:
            counts = [slab.map(partial(_as_sides, sides.cells)) for slab in grid.split(histogram)]
            return [(await judge.valid(engine, counts, root.nodes, sides.cells))[None]]

        return bool((await self._open(step, self._groups(grid, judge, most), circuit, np.uint8, 1))[0])

    def _groups(self, grid: Grid, judge: Judge, most: int = 0) -> Gather:
        """For a test of validity. A site's false numbers pass no cut that breaks a rule for its own remainder."""
        return partial(self._tally.gather, grid=grid, dtype=judge.dtype, remainders=True, most=most)

    async def _open(
        self,
        step: str,
        gather: Gather,
        circuit: Callable[[Context, Engine, Sums], Circuit[Sequence[Secret]]],
        dtype: DTypeLike,
        length: int,
    ) -> Ints:
        """Gather a histogram, run a circuit on it, and open the `length` secrets that it returns."""
        ctx = self._ctx.step(step)
        histogram = await gather(ctx.step("tally"))

        def compute(engine: Engine) -> Circuit[Sequence[Secret]]:
            assert histogram is not None
            return circuit(ctx, engine, histogram)

        return await open_secrets(ctx, compute, dtype, length)


async def draw_seeds(ctx: Context, release: Release, view: str = "") -> list[bytes]:
    """Awaited by every member. A trustee gets a seed for each share that it holds, which only its holders know.

    While their keys last, a release always gets the same ones, so that no second view of it averages the jitter away.
    Views of different persons under one release pass their ids, so that one's coins tell nothing of another's.
    """
    keys = await model_of(ctx).lasting_keys(ctx) if ctx.me in ctx.trustees else []
    return [derive(key, b"jitter " + release.digest + view.encode()) for key in keys]


def _as_sides(sides: int, share: Ints) -> Ints:
    """From (groups, slots × sides) to (slots, groups × sides, one lane), as the judge takes the sides of a cut."""
    return share.reshape(len(share), -1, sides).swapaxes(0, 1).reshape(-1, sides * len(share), 1)
