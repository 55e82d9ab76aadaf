"""Counting persons rather than rows: the sites' histograms, weighted so that each person counts once."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fedanon.core.protocol.context import Context, Seating
from fedanon.core.protocol.linking.checked import weighted_histograms
from fedanon.core.protocol.linking.histogram import WeightedHistogram, final_mask
from fedanon.core.protocol.linking.kept import StoredWeights
from fedanon.core.protocol.linking.matching import Matching, helper_of
from fedanon.core.protocol.linking.weights import fix_weights
from fedanon.core.protocol.tally import Grid, Rows, require_parts
from fedanon.crypto.shares import Sums


def receivers(seating: Seating, site: str) -> tuple[str, str]:
    """Which of the first two trustees gets the site's share of its histogram, and which the linker's.

    Site and linker both know the final mask, so neither may get the other's share.
    """
    first, second, _ = seating.trustees
    return (second, first) if site == second or seating.coordinator == first else (first, second)


class LinkedTally:
    """A `Tally` of persons, whose rounds do not grow with the number of sites.

    The groups are everyone; then, for each site, the rows that it did not supply; then, for each site but the first,
    the persons whom it does not hold. The first site supplies all whom it holds, so its two remainders are one.
    Linking is `selective` if a site may offer only some of its rows, and even the first not supply all that it offers.
    """

    is_weighted = True

    def __init__(self, sites: int, insiders: int, selective: bool, matching: Matching, rows: Rows | None) -> None:
        self.groups = 2 * sites if insiders else 1
        self._selective, self.matching, self._rows = selective, matching, rows
        self._calls = 0

    async def fix_weights(self, ctx: Context, keeping: StoredWeights | None) -> None:
        """Awaited by every member before anything is counted. Four seats take the weights out of the linker's hands."""
        if ctx.is_checked:
            assert keeping is not None
            sites = ctx.seating.sites
            vectors = {
                site: self._vectors(len(sites), index) if self.groups > 1 else 1 for index, site in enumerate(sites)
            }
            self.matching = await fix_weights(ctx, self.matching, vectors, keeping)

    async def gather(self, ctx: Context, grid: Grid, dtype: DTypeLike, remainders: bool, most: int = 0) -> Sums | None:
        """At a trustee, the histogram as (groups, cells). Without `remainders` the only group is everyone."""
        groups = self.groups if remainders else 1
        if not ctx.is_checked:
            return await self._at_two_seats(ctx, grid, np.dtype(dtype), groups)
        if not (by_site := await weighted_histograms(ctx, self.matching, self._rows, grid, dtype, remainders)):
            return None
        if most:
            await require_parts(ctx, self, by_site, most)
        shares = np.zeros((3, groups, grid.cells), dtype)
        for index, histogram in enumerate(by_site):
            for total, share in zip(shares, histogram.shares, strict=True):
                self._add_to_groups(total, index, share)
        return Sums(by_site[0].seat, *shares)

    async def parts(self, ctx: Context, grid: Grid, dtype: DTypeLike) -> Sums | None:
        if not ctx.is_checked:
            return await self._at_two_seats(ctx, grid, np.dtype(dtype), 1)
        by_site = await weighted_histograms(ctx, self.matching, self._rows, grid, dtype, False)
        return Sums.join(by_site) if by_site else None

    async def _at_two_seats(self, ctx: Context, grid: Grid, kind: np.dtype[Any], groups: int) -> Sums | None:
        self._calls += 1
        sites = ctx.seating.sites
        steps = {site: ctx.step(f"tally {self._calls} of site {index}") for index, site in enumerate(sites)}
        vectors = {site: self._vectors(len(sites), index) if groups > 1 else 1 for index, site in enumerate(sites)}
        jobs = {
            site: WeightedHistogram(steps[site], site, helper_of(ctx.seating, site), grid, size, secret, kind)
            for site, size in self.matching.sizes.items()
            if (secret := vectors[site] - self._known(ctx.seating, site))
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
            self._add_to_groups(shares, index, held.pop(site))
        return Sums(seat, shares)

    def counts_all_rows(self, ctx: Context) -> bool:
        """Whether this site knows that linking leaves none of its rows out."""
        return bool(self._known(ctx.seating, ctx.me))

    def _vectors(self, sites: int, index: int) -> int:
        """How many vectors of weights the site at this place has: see `weigh`."""
        return sites - index

    def _add_to_groups(self, groups: NDArray[Any], index: int, share: NDArray[Any]) -> None:
        _add_to_groups(groups, index, share)

    def _known(self, seating: Seating, site: str) -> int:
        """How many of its weight vectors a site knows anyway: the first site supplies everyone whom it holds."""
        return int(site == seating.sites[0] and not self._selective)

    async def _as_site(
        self, ctx: Context, jobs: dict[str, WeightedHistogram], grid: Grid, kind: np.dtype[Any], rows: Rows
    ) -> dict[str, NDArray[Any]]:
        parts = [rows.histogram(grid).astype(kind)[None]] if self._known(ctx.seating, ctx.me) else []
        if ctx.me in jobs:
            assert self.matching.rows is not None and self.matching.slots is not None
            cells = rows.place(grid)
            offered = cells.take(self.matching.rows, axis=1) if self._selective else cells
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
            known = self._known(job.ctx.seating, site)
            await job.offer(self.matching.weights[site][known : known + job.vectors])
        markers = {site: await job.markers() for site, job in jobs.items()}
        held: dict[str, NDArray[Any]] = {}
        for site, ctx in steps.items():
            parts = [np.zeros((self._known(ctx.seating, site), grid.cells), kind)]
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


def _add_to_groups(groups: NDArray[Any], index: int, share: NDArray[Any]) -> None:
    """Add one site's part. An earlier site holds none of the persons whom it supplies, and it holds all of them."""
    if len(groups) == 1:
        groups += share
        return
    sites = len(groups) // 2
    supplied, not_held_by_later_sites = share[0], share[1:]
    # Everyone, and the rows that each earlier site did not supply.
    groups[: 1 + index] += supplied
    # The rows that each later site did not supply, and the persons whom each earlier site but the first does not hold.
    groups[2 + index : sites + max(index, 1)] += supplied
    groups[sites + index + 1 :] += not_held_by_later_sites
