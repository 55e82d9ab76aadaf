"""How the sites' histograms reach the trustees as shares. Each security model has its own tallies."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fedanon.core.arrays import Ints
from fedanon.core.protocol.context import Context
from fedanon.crypto.engine import Engine
from fedanon.crypto.shares import Sums

NOWHERE = -1
# The places that are worked out at once, which bounds a site's memory.
_PLACES = 2**22


class Grid(Protocol):
    """The public shape of a histogram. A row counts in at most one cell of each slab, and slabs share no cell."""

    @property
    def cells(self) -> int: ...

    @property
    def slabs(self) -> int: ...

    def place(self, nodes: NDArray[Any], codes: Mapping[str, NDArray[Any]]) -> NDArray[np.int64]:
        """Each row's cell in each slab or NOWHERE, as (slabs, rows), from its node of the tree and its codes."""


def count_rows(grid: Grid, nodes: Ints, codes: Mapping[str, Ints], counts: Ints) -> NDArray[np.int64]:
    """The histogram of rows at these nodes, each standing for so many persons."""
    histogram, stride = np.zeros(grid.cells, np.int64), max(_PLACES // grid.slabs, 1)
    for first in range(0, len(nodes), stride):
        part = slice(first, first + stride)
        places = grid.place(nodes[part], {name: column[part] for name, column in codes.items()})
        slab, row = np.nonzero(places != NOWHERE)
        np.add.at(histogram, places[slab, row], counts[part][row])
    return histogram


class Rows(Protocol):
    """A site's rows, in the order of its table. The party layer holds them."""

    def place(self, grid: Grid) -> NDArray[np.int64]: ...

    def histogram(self, grid: Grid) -> NDArray[np.int64]: ...


class Forms(Protocol):
    """Linear forms of a histogram, none above `bound`: `counted` to be opened, then `tested` to be tested for zero."""

    @property
    def grid(self) -> Grid: ...

    @property
    def bound(self) -> int: ...

    @property
    def counted(self) -> int: ...

    @property
    def tested(self) -> int: ...

    def forms(self, histogram: Ints) -> Ints: ...

    def with_siblings(self) -> tuple["Forms", Ints, Ints]:
        """These, with the other side of each cut counted last. For each of those, its twin's place and their total."""


class Tally(ABC):
    """Counts persons over all sites. Every member holds one and awaits each method, but for `total`."""

    # How many groups must meet the requirements: everyone, then each remainder that an insider is left with.
    groups: int
    # A `total` is at most so many times its `most`.
    headroom: int

    @abstractmethod
    async def gather(self, ctx: Context, grid: Grid, dtype: DTypeLike, remainders: bool, most: int = 0) -> Sums | None:
        """The histogram, modulo the unsigned `dtype`, at a trustee; else None.

        The shape is (groups, cells) with `remainders`, and (1, cells) without. With `most`, each number that a site
        adds must be from 0 to that.
        """

    @abstractmethod
    async def answer(self, ctx: Context, asked: Forms) -> Ints:
        """Open the values of the forms to be counted, then 1 for each form to be tested that is zero, or else 0."""

    @abstractmethod
    async def parts(self, ctx: Context, grid: Grid, dtype: DTypeLike) -> Sums | None:
        """Everyone's histogram in parts that add up to it, as (parts, cells), at a trustee; else None."""

    @abstractmethod
    async def total(self, ctx: Context, engine: Engine, parts: Sums, forms: Callable[[Ints], Ints], most: int) -> Sums:
        """A circuit: the sum of the `parts`, where these linear forms of each must be from 0 to `most`."""

    def counts_all_rows(self, ctx: Context) -> bool:
        """Whether this site knows that linking leaves none of its rows out."""
        return True


def by_part(parts: Sums, forms: Callable[[Ints], Ints]) -> Sums:
    """Linear forms of each part of a histogram, as (parts, forms)."""
    return parts.map(lambda shares: np.stack([forms(share) for share in shares]))
