"""Counting persons rather than rows: the sites' histograms, weighted so that each person counts once.

Only the site knows its rows' cells, and only the linker their weights. Both security models take the same way round
that. A site's *entries* are its weights, once for each slab, and then a zero *marker* for each cell. They are permuted
in secret into cell order, each marker after its cell's rows. The markers' running sums are selected, and the
differences between neighbours are the histogram.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedanon.core.errors import InputError
from fedanon.core.protocol.context import Context
from fedanon.core.protocol.linking.matching import Matching
from fedanon.core.protocol.tally import NOWHERE, Grid, Rows, Tally
from fedanon.crypto.permutation import MAX_LENGTH


@dataclass(frozen=True)
class Groups:
    """The groups that must meet the requirements, and how each site's weighted histograms add up to them.

    They are everyone; then, for each site, the rows that it did not supply; then, for each site but the first, the
    persons whom it does not hold. The first site supplies all whom it holds, so its two remainders are one.
    Linking is `selective` if a site may offer only some of its rows, and even the first not supply all that it offers.
    """

    sites: int
    insiders: int
    selective: bool

    @property
    def count(self) -> int:
        return 2 * self.sites if self.insiders else 1

    def vectors(self, index: int) -> int:
        """How many vectors of weights the site at this place has: see `weigh_persons`."""
        return self.sites - index if self.insiders else 1

    def add(self, groups: NDArray[Any], index: int, share: NDArray[Any]) -> None:
        """Add one site's part. An earlier site holds none of the persons whom it supplies, and it holds all of them."""
        if len(groups) == 1:
            groups += share
            return
        supplied, not_held_by_later_sites = share[0], share[1:]
        # Everyone, and the rows that each earlier site did not supply.
        groups[: 1 + index] += supplied
        # The rows that each later site did not supply, and the persons whom each earlier site but the first lacks.
        groups[2 + index : self.sites + max(index, 1)] += supplied
        groups[self.sites + index + 1 :] += not_held_by_later_sites


class LinkedTally(Tally):
    """A tally of persons, whose rounds do not grow with the number of sites."""

    def __init__(self, matching: Matching, groups: Groups, rows: Rows | None) -> None:
        self.matching, self._groups, self._rows = matching, groups, rows
        self.groups = groups.count

    def counts_all_rows(self, ctx: Context) -> bool:
        return bool(self._known(ctx, ctx.me))

    def _known(self, ctx: Context, site: str) -> int:
        """How many of its weight vectors a site knows anyway: the first site supplies everyone whom it holds."""
        return int(site == ctx.seating.sites[0] and not self._groups.selective)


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


def differences(sums: NDArray[Any]) -> NDArray[Any]:
    """The histogram, from the running sums at its markers."""
    counts = sums.copy()
    counts[:, 1:] -= sums[:, :-1]
    return counts
