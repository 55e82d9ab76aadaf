"""Adding up the sites' samples, and opening only the cells that reach k."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fedanon.core.parts.private_view.cells import Ints
from fedanon.core.protocol.context import Context
from fedanon.core.protocol.tally import NOWHERE, Rows, RowTally
from fedanon.crypto.circuits import non_negative
from fedanon.crypto.engine import Engine
from fedanon.crypto.shares import Sums

MOST_SAMPLED = 2**31 - 1  # at all sites together, so that shares of 32 bits cannot wrap
CELL = "cell"
_WINDOW = 2**20


@dataclass(frozen=True)
class _Window:
    """A run of cells that goes through the circuit at once."""

    first: int
    cells: int
    layers: int = 1

    def place(self, nodes: Ints, codes: Mapping[str, Ints]) -> Ints:
        place = codes[CELL].astype(np.int64) - self.first
        return np.where((place >= 0) & (place < self.cells), place, NOWHERE)[None]


async def open_common(ctx: Context, size: int, k: int, sample: Rows | None) -> tuple[Ints, Ints]:
    """The cells with k or more, and their counts. No member learns whether another cell has 0 or k − 1."""
    tally, cells, counts = RowTally(len(ctx.seating.sites), 0, sample), [], []
    for first in range(0, size, _WINDOW):
        window, step = _Window(first, min(_WINDOW, size - first)), ctx.step(f"cells from {first}")
        share = await tally.gather(step.step("tally"), window, np.uint32, False)
        if ctx.me in ctx.trustees:
            engine = Engine(step)
            totals = Sums(engine.seat, np.zeros(window.cells, np.uint32) if share is None else share[0])
            opened = await engine.run(_common(engine, totals, k))
            kept = np.flatnonzero(opened)
            counts.append(opened[kept])
            await step.announce(np.packbits(opened > 0))
            await step.announce(counts[-1])
        else:
            kept = np.flatnonzero(
                np.unpackbits(await step.receive(ctx.trustees[2], np.uint8, (-(-window.cells // 8),)))
            )
            counts.append(await step.receive(ctx.trustees[2], np.uint32, kept.shape))
        cells.append(first + kept)
    found = np.concatenate(cells), np.concatenate(counts).astype(np.int64)
    ctx.step("kept").record(found[0])
    ctx.step("counts").record(found[1])
    return found


async def _common(engine: Engine, totals: Sums, k: int) -> Ints:
    """Each total that reaches k, and 0 for the others."""
    kept = np.flatnonzero(await engine.open_bits((await non_negative(engine, totals - k, MOST_SAMPLED))[None]))
    opened = np.zeros(len(totals), np.uint32)
    if len(kept):
        opened[kept] = await engine.open_sums(totals[kept])
    return opened
