"""A query's counters as linear forms of a histogram, since linking can only count persons by cell.

A row that adds an amount to a counter stands in one cell for each digit of that amount, less the block's lowest.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedanon.core.arrays import Ints
from fedanon.core.outputs.statistics.calibration import NoisyBlock, NoisyQuery
from fedanon.core.outputs.statistics.queries.blocks import Placed
from fedanon.core.protocol.tally import NOWHERE
from fedanon.crypto.noise import Noise

# A larger base takes fewer passes over the rows, and more cells. One digit's should be at most these.
_CELLS, _BASES = 2**16, (4, 2048)


@dataclass(frozen=True)
class _Digits:
    noisy: NoisyBlock

    @cached_property
    def worth(self) -> Ints:
        """What one row in a cell adds to its counter, as (digits, base). Amounts of 0 and 1 need no cell for 0."""
        block = self.noisy.block
        if (block.low, block.high) == (0, 1):
            return np.ones((1, 1), np.int64)
        values = block.high - block.low + 1
        base = min(max(_CELLS // self.noisy.counters, _BASES[0]), _BASES[1], values)
        digits = next(digits for digits in range(1, 64) if base**digits >= values)
        worth = np.outer(base ** np.arange(digits), np.arange(base))
        worth[0] += block.low
        return worth

    def place(self, placed: Placed) -> Ints:
        """Cells go counter after counter, and within one digit after digit."""
        block, (digits, base) = self.noisy.block, self.worth.shape
        if (block.low, block.high) == (0, 1):
            return np.where(placed.amounts == 1, placed.counter_of, NOWHERE)
        digit = np.arange(digits)[:, None, None]
        cells = (placed.counter_of * digits + digit) * base + (placed.amounts - block.low) // base**digit % base
        return np.where(placed.counter_of == NOWHERE, NOWHERE, cells).reshape(digits * block.layers, -1)


class QueryHistogram:
    """One query's blocks, one after the other."""

    def __init__(self, query: NoisyQuery) -> None:
        self._layout, self._blocks = query.layout, [_Digits(noisy) for noisy in query.blocks]
        self._firsts = np.cumsum([0, *(one.noisy.counters * one.worth.size for one in self._blocks)])
        self.cells = int(self._firsts[-1])
        self.slabs = sum(len(one.worth) * one.noisy.block.layers for one in self._blocks)
        self.noises: list[tuple[Noise, int]] = [(noisy.noise, noisy.counters) for noisy in query.blocks]

    def place(self, nodes: Ints, codes: Mapping[str, Ints]) -> NDArray[np.int64]:
        placed = map(_Digits.place, self._blocks, self._layout.place(codes, len(nodes)))
        pairs = zip(placed, self._firsts, strict=False)
        return np.vstack([np.where(cells == NOWHERE, NOWHERE, cells + first) for cells, first in pairs])

    def counters(self, histogram: NDArray[Any]) -> NDArray[Any]:
        """Modulo the histogram's type."""
        parts = zip(self._blocks, np.split(histogram, self._firsts[1:-1]), strict=True)
        return np.concatenate(
            [cells.reshape(-1, one.worth.size) @ one.worth.ravel().astype(histogram.dtype) for one, cells in parts]
        )
