"""Adding up the sites' samples, and opening only the cells that reach k."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from fedanon.core.arrays import Ints
from fedanon.core.outputs.statistics.linked import Linked
from fedanon.core.protocol.context import Context
from fedanon.core.protocol.linking.tally import COIN_BITS
from fedanon.core.protocol.model import model_of
from fedanon.core.protocol.opening import open_places, open_secrets
from fedanon.core.protocol.tally import NOWHERE, Rows
from fedanon.crypto.circuits import non_negative
from fedanon.crypto.engine import Engine
from fedanon.crypto.shares import Bits, Sums

MOST_SAMPLED = 2**31 - 1  # at all sites together, so that shares of 32 bits cannot wrap
CELL = "cell"
_WINDOW = 2**20


@dataclass(frozen=True)
class _Window:
    """A run of cells that goes through the circuit at once."""

    first: int
    cells: int
    slabs: int = 1

    def place(self, nodes: Ints, codes: Mapping[str, Ints]) -> NDArray[np.int64]:
        place = codes[CELL].astype(np.int64) - self.first
        return np.where((place >= 0) & (place < self.cells), place, NOWHERE)[None]


async def open_common(ctx: Context, size: int, k: int, sample: Rows | None) -> tuple[Ints, Ints]:
    """The cells with k or more, and their counts. No member learns whether another cell has 0 or k − 1.

    Four seats need not check a site's numbers here. Nothing later rests on them, and with k made-up rows in a cell a
    site would read all that any other number could show it.
    """
    tally = model_of(ctx).row_tally(ctx, 0, sample)
    by_window: list[Sums] = []  # at a trustee, each cell's total
    flags_step, counts_step = ctx.step("kept"), ctx.step("counts")
    # Both openings need the totals, so they are gathered unless the later one is logged.
    for step, window in () if counts_step.is_logged else _windows(ctx, size):
        if (totals := await tally.gather(step.step("tally"), window, np.uint32, False)) is not None:
            by_window.append(totals[0])
    return await _open(flags_step, counts_step, by_window, size, k)


async def open_linked(
    ctx: Context, size: int, k: int, insiders: int, rate: Fraction, linked: Linked
) -> tuple[Ints, Ints]:
    """As `open_common`, with each person once. The seats sample them, by coins that nobody knows.

    A site that knew its own sample could see in the counts whether its patient is also at an earlier site.
    """

    async def suppressed() -> Sums | None:
        tally, by_window = await linked.tally(ctx, sampled=int(rate * 2**COIN_BITS)), []
        for step, window in _windows(ctx, size):
            if (parts := await tally.parts(step.step("tally"), window, np.uint32)) is not None:
                engine = await model_of(ctx).engine(step)
                by_window.append(await engine.run(_common(engine, parts if insiders else parts.sum()[None], k)))
        return Sums.join(by_window) if by_window else None

    totals = await linked.total(ctx.step("total"), linked.rounds[0], np.uint32, suppressed)
    by_window = [] if totals is None else [totals[first : first + _WINDOW] for first in range(0, size, _WINDOW)]
    return await _open(ctx.step("kept"), ctx.step("counts"), by_window, size, k)


def _windows(ctx: Context, size: int) -> Iterator[tuple[Context, _Window]]:
    for first in range(0, size, _WINDOW):
        yield ctx.step(f"cells from {first}"), _Window(first, min(_WINDOW, size - first))


async def _common(engine: Engine, parts: Sums, k: int) -> Sums:
    """The sum of those parts of each cell that reach k."""
    return (await engine.select(await non_negative(engine, parts - k, MOST_SAMPLED), parts)).sum()


async def _open(
    flags_step: Context, counts_step: Context, by_window: list[Sums], size: int, k: int
) -> tuple[Ints, Ints]:
    async def reach_k(engine: Engine) -> list[Bits]:
        return [await _reaches(engine, totals, k) for totals in by_window]

    kept = await open_places(flags_step, reach_k, size)

    async def kept_totals(engine: Engine) -> list[Sums]:
        window_of, places = np.divmod(kept, _WINDOW)
        return [Sums.join([totals[places[window_of == number]] for number, totals in enumerate(by_window)])]

    counts = await open_secrets(counts_step, kept_totals, np.uint32, len(kept))
    return kept, counts.astype(np.int64)


async def _reaches(engine: Engine, totals: Sums, k: int) -> Bits:
    return (await non_negative(engine, totals - k, MOST_SAMPLED))[None]
