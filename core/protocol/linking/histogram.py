"""Shares of one site's weighted histogram, where only the site knows the cells and only the linker the weights.

1. The weights, once for each slab and then a zero *marker* for each cell, are permuted into cell order, each marker
   after its cell's rows. The linker holds, the site chooses, and the helper receives.
2. Site and helper take running sums of their shares. The markers' sums are selected: the helper holds, the site
   chooses, and the linker receives. Differences between neighbouring markers are the histogram.
3. Site and linker add and subtract a mask of their own. The linker's share is made of entries that the helper sent,
   so without the mask a helper that is handed this share could find the markers, and from them the site's counts.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedanon.core.arrays import Mask
from fedanon.core.errors import InputError, MemberError
from fedanon.core.protocol.context import Context
from fedanon.core.protocol.tally import NOWHERE, Grid
from fedanon.crypto.permutation import MAX_LENGTH, choose, pick, scramble


@dataclass(frozen=True)
class WeightedHistogram:
    """The moves of the three members. They are separate so that all sites' histograms can share their rounds."""

    ctx: Context
    site: str
    helper: str
    grid: Grid
    size: int  # the site's padded number of tokens
    vectors: int  # how many of its vectors of weights are secret from the site
    dtype: np.dtype[Any]

    @property
    def _entries(self) -> int:
        return self.grid.slabs * self.size

    @property
    def _shape(self) -> tuple[int, int]:
        return self.vectors, length_of(self.grid, self.size)

    @property
    def _linker(self) -> str:
        return self.ctx.seating.coordinator

    async def offer(self, weights: Mask) -> None:
        """The linker's first move, from the site's weights as (vectors, tokens)."""
        await self.ctx.send(
            self.helper, scramble(self.ctx.shared(self.site), with_markers(self.grid, weights.astype(self.dtype)))
        )

    async def direct(self, cells: NDArray[np.int64], slots: NDArray[np.int64]) -> NDArray[Any]:
        """The site's only move, from its rows' cells as (slabs, rows) and their tokens' slots. Returns its share."""
        order = cell_order(self.grid, self.size, cells, slots)
        markers = np.flatnonzero(order >= self._entries)
        choice, ordered = choose(self.ctx.shared(self._linker), order, self._shape, self.dtype)
        await self.ctx.send(self.helper, choice)
        choice, sums = choose(self.ctx.shared(self.helper), markers, self._shape, self.dtype)
        await self.ctx.send(self._linker, choice)
        return differences(sums + ordered.cumsum(axis=1, dtype=self.dtype).take(markers, axis=1))

    async def assist(self) -> None:
        """The helper's only move."""
        choice = await self.ctx.receive(self.site, np.uint32, self._shape[1:])
        ordered = self._pick(await self.ctx.receive(self._linker, self.dtype, self._shape), choice)
        await self.ctx.send(
            self._linker, scramble(self.ctx.shared(self.site), ordered.cumsum(axis=1, dtype=self.dtype))
        )

    async def markers(self) -> NDArray[np.uint32]:
        """The linker's second move: by cell, where to pick its marker from what the helper will send."""
        return await self.ctx.receive(self.site, np.uint32, (self.grid.cells,))

    async def collect(self, markers: NDArray[np.uint32]) -> NDArray[Any]:
        """The linker's last move. Returns its share, as (vectors, cells)."""
        return differences(self._pick(await self.ctx.receive(self.helper, self.dtype, self._shape), markers))

    def _pick(self, scrambled: NDArray[Any], choice: NDArray[np.uint32]) -> NDArray[Any]:
        try:
            return pick(scrambled, choice)
        except ValueError:
            raise MemberError(f"{self.site} sent a position out of range while linking. Check its version.") from None


def length_of(grid: Grid, size: int) -> int:
    """How many entries are permuted for a site with so many tokens."""
    if (length := grid.slabs * size + grid.cells) > MAX_LENGTH:
        raise InputError("A site has too many persons to link with this many columns. Publish fewer columns.")
    return length


def with_markers(grid: Grid, weights: NDArray[Any]) -> NDArray[Any]:
    """The entries, from weights as (vectors, tokens): those once for each slab, and then a zero for each cell."""
    vectors, size = weights.shape
    entries = np.zeros((vectors, length_of(grid, size)), weights.dtype)
    for slab in range(grid.slabs):
        entries[:, slab * size : (slab + 1) * size] = weights
    return entries


def cell_order(grid: Grid, size: int, cells: NDArray[np.int64], slots: NDArray[np.int64]) -> NDArray[np.int64]:
    """Entries sorted by (cell, position). Dummies, and rows that count nowhere, come after the last marker."""
    beyond = grid.cells
    keys = np.full(length_of(grid, size), beyond, np.uint64)
    for slab, own in enumerate(cells):
        keys[slab * size : (slab + 1) * size][slots] = np.where(own == NOWHERE, beyond, own)
    keys[grid.slabs * size :] = np.arange(beyond)
    keys <<= np.uint64(32)
    keys |= np.arange(len(keys), dtype=np.uint64)
    keys.sort()
    keys &= np.uint64(MAX_LENGTH)
    return keys.view(np.int64)


def final_mask(ctx: Context, peer: str, shape: tuple[int, int], dtype: np.dtype[Any]) -> NDArray[Any]:
    """What the site adds to its share and the linker takes from its own."""
    return ctx.shared(peer).array(shape, dtype)


def differences(sums: NDArray[Any]) -> NDArray[Any]:
    """The histogram, from the running sums at its markers."""
    counts = sums.copy()
    counts[:, 1:] -= sums[:, :-1]
    return counts
