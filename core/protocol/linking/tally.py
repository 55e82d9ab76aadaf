"""Counting persons rather than rows: the sites' histograms, weighted so that each person counts once.

Only the site knows its rows' cells, and only the linker their weights. Both security models take the same way round
that. A site's *entries* are its weights, once for each slab, and then zeros. They are permuted in secret into cell
order, where the zeros fill each cell up to whole *blocks*. Of the running sums at the blocks' ends, those that end a
cell are selected in secret, and the differences between neighbours are the histogram.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedanon.core.errors import InputError
from fedanon.core.protocol.context import Context
from fedanon.core.protocol.linking.matching import Matching
from fedanon.core.protocol.tally import NOWHERE, Grid, Rows, Tally
from fedanon.crypto.permutation import MAX_LENGTH

COIN_BITS = 32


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
    sampled: int = 0  # if set, four seats keep each weight with this chance in 2^COIN_BITS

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


@dataclass(frozen=True)
class Entries:
    """Those of a site with so many tokens, on one grid."""

    grid: Grid
    size: int

    @cached_property
    def block(self) -> int:
        """Longer blocks lengthen the first order, and shorten the second."""
        return max(math.isqrt(self._weights // max(self.grid.cells, 1)), 1)

    @cached_property
    def blocks(self) -> int:
        blocks = -(-self._weights // self.block) + self.grid.cells
        if blocks * self.block > MAX_LENGTH:
            raise InputError("A site has too many persons to link with this many columns. Publish fewer columns.")
        return blocks

    @property
    def length(self) -> int:
        return self.blocks * self.block

    @property
    def _weights(self) -> int:
        return self.grid.slabs * self.size

    def of(self, weights: NDArray[Any]) -> NDArray[Any]:
        """From weights as (vectors, tokens): those once for each slab, and then zeros."""
        entries = np.zeros((len(weights), self.length), weights.dtype)
        for slab in range(self.grid.slabs):
            entries[:, slab * self.size : (slab + 1) * self.size] = weights
        return entries

    def orders(self, cells: NDArray[np.int64], slots: NDArray[np.int64]) -> list[NDArray[np.int64]]:
        """The entries by cell, and then each cell's last block. Dummies, and rows that count nowhere, come last.

        `cells` are as (slabs, rows), and `slots` say where the rows' tokens stand.
        """
        beyond = self.grid.cells
        keys = np.full(self.length, beyond, np.int64)
        for slab, own in enumerate(cells):
            keys[slab * self.size : (slab + 1) * self.size][slots] = np.where(own == NOWHERE, beyond, own)
        # Every cell gets at least one zero, so that it has a block of its own.
        whole_blocks, rest = np.divmod(np.bincount(keys[: self._weights], minlength=beyond)[:beyond], self.block)
        zeros = np.repeat(np.arange(beyond), self.block - rest)
        keys[self._weights : self._weights + len(zeros)] = zeros
        # Each key carries its place, as numpy sorts several times faster than it argsorts.
        placed = keys.view(np.uint64)
        placed <<= np.uint64(32)
        placed |= np.arange(self.length, dtype=np.uint64)
        placed.sort()
        placed &= np.uint64(MAX_LENGTH)
        return [keys, np.cumsum(whole_blocks + 1) - 1]

    def running_sums(self, ordered: NDArray[Any]) -> NDArray[Any]:
        """At the end of each block."""
        return ordered.cumsum(axis=1, dtype=ordered.dtype)[:, self.block - 1 :: self.block]


def differences(sums: NDArray[Any]) -> NDArray[Any]:
    """The histogram, from the running sums at its cells' ends."""
    counts = sums.copy()
    counts[:, 1:] -= sums[:, :-1]
    return counts
