"""Shares of the sites' weighted histograms for three seats. Each takes the site, the linker and another site as helper.

1. The entries are permuted into cell order. The linker holds, the site chooses, and the helper receives.
2. Site and helper take running sums of their shares. The *markers*, which end a cell, are selected: the helper holds,
   the site chooses, and the linker receives.
3. Site and linker add and subtract a mask of their own. The linker's share is made of entries that the helper sent,
   so without the mask a helper that is handed this share could find the markers, and from them the site's counts.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fedanon.core.arrays import Mask
from fedanon.core.errors import MemberError
from fedanon.core.protocol.context import Context, Seating
from fedanon.core.protocol.linking.matching import helper_of
from fedanon.core.protocol.linking.tally import Entries, LinkedTally, differences
from fedanon.core.protocol.tally import Grid, Rows
from fedanon.core.protocol.three_seats.tally import TrustingTally
from fedanon.crypto.permutation import choose, pick, scramble
from fedanon.crypto.shares import Sums


@dataclass(frozen=True)
class WeightedHistogram:
    """The moves of the three members. They are separate so that all sites' histograms can share their rounds."""

    ctx: Context
    site: str
    helper: str
    entries: Entries
    vectors: int  # how many of its vectors of weights are secret from the site
    dtype: np.dtype[Any]

    @property
    def _shape(self) -> tuple[int, int]:
        return self.vectors, self.entries.length

    @property
    def _blocks(self) -> tuple[int, int]:
        return self.vectors, self.entries.blocks

    @property
    def _linker(self) -> str:
        return self.ctx.seating.coordinator

    async def offer(self, weights: Mask) -> None:
        """The linker's first move, from the site's weights as (vectors, tokens)."""
        entries = self.entries.of(weights.astype(self.dtype))
        await self.ctx.send(self.helper, scramble(self.ctx.shared(self.site), entries))

    async def direct(self, cells: NDArray[np.int64], slots: NDArray[np.int64]) -> NDArray[Any]:
        """The site's only move, from its rows' cells as (slabs, rows) and their tokens' slots. Returns its share."""
        order, markers = self.entries.orders(cells, slots)
        choice, ordered = choose(self.ctx.shared(self._linker), order, self._shape, self.dtype)
        await self.ctx.send(self.helper, choice)
        choice, sums = choose(self.ctx.shared(self.helper), markers, self._blocks, self.dtype)
        await self.ctx.send(self._linker, choice)
        return differences(sums + self.entries.running_sums(ordered).take(markers, axis=1))

    async def assist(self) -> None:
        """The helper's only move."""
        choice = await self.ctx.receive(self.site, np.uint32, self._shape[1:])
        ordered = self._pick(await self.ctx.receive(self._linker, self.dtype, self._shape), choice)
        sums = self.entries.running_sums(ordered)
        await self.ctx.send(self._linker, scramble(self.ctx.shared(self.site), sums))

    async def markers(self) -> NDArray[np.uint32]:
        """The linker's second move: by cell, where to pick its marker from what the helper will send."""
        return await self.ctx.receive(self.site, np.uint32, (self.entries.grid.cells,))

    async def collect(self, markers: NDArray[np.uint32]) -> NDArray[Any]:
        """The linker's last move. Returns its share, as (vectors, cells)."""
        return differences(self._pick(await self.ctx.receive(self.helper, self.dtype, self._blocks), markers))

    def _pick(self, scrambled: NDArray[Any], choice: NDArray[np.uint32]) -> NDArray[Any]:
        try:
            return pick(scrambled, choice)
        except ValueError:
            raise MemberError(f"{self.site} sent a position out of range while linking. Check its version.") from None


class PersonTally(LinkedTally, TrustingTally):
    _calls = 0

    async def gather(self, ctx: Context, grid: Grid, dtype: DTypeLike, remainders: bool, most: int = 0) -> Sums | None:
        kind, groups = np.dtype(dtype), self.groups if remainders else 1
        self._calls += 1
        sites = ctx.seating.sites
        steps = {site: ctx.step(f"tally {self._calls} of site {index}") for index, site in enumerate(sites)}
        vectors = {site: self._groups.vectors(index) if remainders else 1 for index, site in enumerate(sites)}
        jobs = {
            site: WeightedHistogram(steps[site], site, helper_of(ctx.seating, site), Entries(grid, size), secret, kind)
            for site, size in self.matching.sizes.items()
            if (secret := vectors[site] - self._known(ctx, site))
        }
        if self._rows is None:
            held = await self._as_linker(steps, jobs, grid, kind)
        else:
            held = await self._as_site(steps[ctx.me], jobs, grid, kind, self._rows)
        if ctx.me not in ctx.trustees:
            return None
        seat, shares = ctx.trustees.index(ctx.me), np.zeros((groups, grid.cells), kind)
        for index, site in enumerate(sites if seat < 2 else ()):
            if site not in held:
                sender = site if ctx.me == receivers(ctx.seating, site)[0] else ctx.seating.coordinator
                held[site] = await steps[site].receive(sender, kind, (vectors[site], grid.cells))
            self._groups.add(shares, index, held.pop(site))
        return Sums(seat, shares)

    async def _as_site(
        self, ctx: Context, jobs: dict[str, WeightedHistogram], grid: Grid, kind: np.dtype[Any], rows: Rows
    ) -> dict[str, NDArray[Any]]:
        parts = [rows.histogram(grid).astype(kind)[None]] if self._known(ctx, ctx.me) else []
        if ctx.me in jobs:
            assert self.matching.rows is not None and self.matching.slots is not None
            cells = rows.place(grid)
            offered = cells.take(self.matching.rows, axis=1) if self._groups.selective else cells
            parts.append(await jobs[ctx.me].direct(offered, self.matching.slots))
        for site, job in jobs.items():
            if site != ctx.me:
                await job.assist()
        share = np.concatenate(parts)
        share += final_mask(ctx, ctx.seating.coordinator, (len(share), grid.cells), kind)
        return await _hand_over(ctx, ctx.me, receivers(ctx.seating, ctx.me)[0], share)

    async def _as_linker(
        self, steps: dict[str, Context], jobs: dict[str, WeightedHistogram], grid: Grid, kind: np.dtype[Any]
    ) -> dict[str, NDArray[Any]]:
        for site, job in jobs.items():
            known = self._known(job.ctx, site)
            await job.offer(self.matching.weights[site][known : known + job.vectors])
        markers = {site: await job.markers() for site, job in jobs.items()}
        held: dict[str, NDArray[Any]] = {}
        for site, ctx in steps.items():
            parts = [np.zeros((self._known(ctx, site), grid.cells), kind)]
            if site in jobs:
                parts.append(await jobs[site].collect(markers[site]))
            share = np.concatenate(parts)
            share -= final_mask(ctx, site, (len(share), grid.cells), kind)
            held |= await _hand_over(ctx, site, receivers(ctx.seating, site)[1], share)
        return held


async def _hand_over(ctx: Context, site: str, to: str, share: NDArray[Any]) -> dict[str, NDArray[Any]]:
    if to == ctx.me:
        return {site: share}
    await ctx.send(to, share)
    return {}


def receivers(seating: Seating, site: str) -> tuple[str, str]:
    """Which of the first two trustees gets the site's share of its histogram, and which the linker's.

    Site and linker both know the final mask, so neither may get the other's share.
    """
    first, second, _ = seating.trustees
    return (second, first) if site == second or seating.coordinator == first else (first, second)


def final_mask(ctx: Context, peer: str, shape: tuple[int, int], dtype: np.dtype[Any]) -> NDArray[Any]:
    """What the site adds to its share and the linker takes from its own."""
    return ctx.shared(peer).array(shape, dtype)
