"""A site sends numbers that no rows could give: offsets that probe the others' counts, and negative or huge sizes."""

from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from fedanon.core.arrays import Ints
from fedanon.core.outputs.view.opening.opener import Questions
from fedanon.core.outputs.view.state.classes import ViewLayout
from fedanon.core.outputs.view.tree.grow import Growth
from fedanon.core.outputs.view.tree.trustees import Trustees
from fedanon.core.protocol.context import Context
from fedanon.core.protocol.model import model_of
from fedanon.core.protocol.tally import Grid
from fedanon.party.outputs.view.rows import SiteRows
from fedanon.scenarios.attacks.altered import SEATS, STOPPED, supplied_table, unless_stopped
from fedanon.scenarios.attacks.stage import Cell, Result, Stage

HUGE = 5_000_000_000
_SMALL = 20  # times k


def attack(stage: Stage) -> Result:
    stage = stage.with_view(insiders=1, layer=False, bounds=None, randomness=0, means=False)
    others = int(np.count_nonzero(stage.truth.supplier))
    return Result(
        "The first site sends numbers that no rows could give. To find a class's label, the trustees test whether "
        "counts are zero. The site adds negative numbers, so that a zero means that the others' count is the one it "
        f"guessed. It also lies about its number of patients, beside the {others:,} of the other sites.",
        (f"counts under {stage.k} learned", "total, after a negative part", "total, after a huge part"),
        {
            name: (_probe(stage, four_seats), *(_total(stage, four_seats, part) for part in (1 - others, HUGE)))
            for name, four_seats in SEATS.items()
        },
        "Later steps take their width from that total, so one that is too small makes the others' numbers wrap.",
    )


class _Replaced(SiteRows):
    """A site's rows, but while `instead` is set it stands for the first cells of their histogram."""

    instead: Ints | None = None

    def histogram(self, grid: Grid) -> NDArray[np.int64]:
        histogram = super().histogram(grid)
        if self.instead is not None:
            histogram[: len(self.instead)] = self.instead
        return histogram


class _Sender(Trustees):
    """A member that may answer a question with a histogram of its choice. Only the first site does."""

    def __init__(self, ctx: Context, stage: Stage) -> None:
        table, self.is_altered = supplied_table(stage, ctx.me), ctx.me == ctx.seating.sites[0]
        self.rows = None if table is None else _Replaced(table)
        super().__init__(ctx, ViewLayout.of(stage.release), model_of(ctx).row_tally(ctx, 1, self.rows), self.rows)

    async def answer_with(self, step: str, questions: Questions, histogram: Ints) -> Ints:
        assert self.rows is not None
        self.rows.instead = histogram
        opened = await super().answer(step, questions)
        self.rows.instead = None
        return opened


class _Probed(Exception):
    """The scenario ends after one step, since false answers spoil the labels."""


def _probe(stage: Stage, four_seats: bool) -> Cell:
    """How many true counts from 1 to k − 1 the site learns in one step, once the classes are small."""
    guessed, true = list[Ints](), list[Ints]()  # by form: the guess where the test said zero; each other site's part

    class Prober(_Sender):
        async def answer(self, step: str, questions: Questions) -> Ints:
            if not questions.tested or questions.bound > _SMALL * stage.k:
                return await super().answer(step, questions)
            tested = slice(questions.counted, None)
            if self.rows is not None and self.is_altered:
                histogram = self.rows.histogram(questions.grid)
                histogram[tested] = -1
                is_zero = (await self.answer_with(step, questions, histogram))[tested] == 1
                guessed.append(-questions.forms(histogram)[tested] * is_zero)
            else:
                if self.rows is not None:
                    true.append(questions.forms(self.rows.histogram(questions.grid))[tested])
                await super().answer(step, questions)
            raise _Probed

    async def member(ctx: Context) -> None:
        with suppress(_Probed):
            await Growth(ViewLayout.of(stage.release), Prober(ctx, stage)).grow()

    unless_stopped(stage, member, four_seats)
    return sum(int(((own > 0) & (own < stage.k) & (own == sum(true))).sum()) for own in guessed)


def _total(stage: Stage, four_seats: bool, part: int) -> Cell:
    """The size of the root as it is opened, when the site gives this as its own part."""

    class Liar(_Sender):
        async def answer(self, step: str, questions: Questions) -> Ints:
            if not self.is_altered or not questions.counted:
                return await super().answer(step, questions)
            return await self.answer_with(step, questions, np.array([part]))

    async def member(ctx: Context) -> int:
        return int((await Growth(ViewLayout.of(stage.release), Liar(ctx, stage)).root()).sizes[0])

    total = unless_stopped(stage, member, four_seats)
    return STOPPED if total is None else total
