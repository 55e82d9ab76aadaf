"""The public shapes of the histograms that sites fill in."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedanon.core.arrays import Ints
from fedanon.core.outputs.ragged import distinct
from fedanon.core.outputs.view.state.axis import Axis
from fedanon.core.outputs.view.state.region import SHIFT, last_up_to
from fedanon.core.protocol.tally import NOWHERE

Codes = Mapping[str, Ints]


@dataclass(frozen=True)
class Slab:
    """`place(class_of, codes)` gives each row's cell or NOWHERE, from the number of its class and its codes.

    With linking, a site also places rows that do not count, and cannot tell which. Their values may lie outside all
    that is public about their class. Any cell will do for them, but an error would show that they exist.
    """

    cells: int
    place: Callable[[Ints, Codes], Ints]


class Histogram:
    """Slabs side by side, over the rows of some nodes of the tree."""

    def __init__(self, nodes: Ints, slabs: Sequence[Slab]) -> None:
        self._nodes, self._slabs = nodes, slabs
        self._offsets = np.cumsum([0, *(slab.cells for slab in slabs)]).tolist()
        self.cells, self.slabs = int(self._offsets[-1]), len(slabs)

    def place(self, nodes: Ints, codes: Codes) -> NDArray[np.int64]:
        """Each row's cell or NOWHERE, as (slabs, rows), from the node that it is at and its codes."""
        return Stacked([self]).place(nodes, codes)

    def fill(self, places: Ints, nodes: Ints, codes: Codes, first: int) -> None:
        """Write the cells of its own rows into `places`, numbered from `first` on."""
        rows, class_of = locate(self._nodes, nodes)
        theirs = {name: column[rows] for name, column in codes.items()}
        for own, slab, offset in zip(places, self._slabs, self._offsets, strict=False):
            cell = slab.place(class_of, theirs)
            own[rows] = np.where((cell < 0) | (cell >= slab.cells), NOWHERE, cell + (first + offset))

    def beside(self, slab: Slab) -> "Histogram":
        """With one more slab, which comes last."""
        return Histogram(self._nodes, [*self._slabs, slab])

    def split(self, counts: Any) -> list[Any]:
        """An array or a secret with the cells on its last axis, by slab."""
        return _between(counts, self._offsets)


class Stacked:
    """Histograms over different nodes, end to end. A row is in only one, so they share their slabs' numbers."""

    def __init__(self, parts: Sequence[Histogram]) -> None:
        self._parts, self._offsets = parts, np.cumsum([0, *(part.cells for part in parts)]).tolist()
        self.cells, self.slabs = int(self._offsets[-1]), max(part.slabs for part in parts)

    def place(self, nodes: Ints, codes: Codes) -> NDArray[np.int64]:
        """As `Histogram.place`."""
        places = np.full((self.slabs, len(nodes)), NOWHERE)
        for part, offset in zip(self._parts, self._offsets, strict=False):
            part.fill(places, nodes, codes, offset)
        return places

    def split(self, counts: Any) -> list[Any]:
        """An array or a secret with the cells on its last axis, by part."""
        return _between(counts, self._offsets)


def _between(counts: Any, offsets: Sequence[int]) -> list[Any]:
    return [counts[..., low:high] for low, high in pairwise(offsets)]


def locate(wanted: Ints, nodes: Ints) -> tuple[Ints, Ints]:
    """The rows that are at one of the wanted nodes, and at which of them."""
    index_of = np.full(int(wanted.max()) + 2, -1)
    index_of[wanted] = np.arange(len(wanted))
    class_of = index_of.take(nodes, mode="clip")
    rows = np.flatnonzero(class_of >= 0)
    return rows, class_of[rows]


def by_class(classes: int) -> Slab:
    """One cell for each of the first so many classes."""
    return Slab(classes, lambda class_of, codes: np.where(class_of < classes, class_of, NOWHERE))


class Bins:
    """One quasi-identifier, binned just finely enough to count the persons between any two given edges of a class.

    `edges[i][j]` is the cell that starts at the i-th edge given for the j-th entry of `class_of`.
    """

    def __init__(self, axis: Axis, class_of: Ints, *edges: Ints | int) -> None:
        keys = [class_of << SHIFT | edge for edge in edges]
        # Neighbouring entries often share an edge, which is then sorted and looked up only once.
        fresh = [np.flatnonzero(np.diff(key, prepend=-1)) for key in keys]
        keys = [key[first] for key, first in zip(keys, fresh, strict=True)]
        self._axis, self._keys = axis, distinct(np.concatenate(keys))
        self.edges = [
            np.repeat(np.searchsorted(self._keys, key), np.diff(first, append=len(class_of)))
            for key, first in zip(keys, fresh, strict=True)
        ]

    @property
    def slab(self) -> Slab:
        """The bins of all classes, end to end."""
        return Slab(len(self._keys), self._place)

    def _place(self, class_of: Ints, codes: Codes) -> Ints:
        cell = last_up_to(self._keys, class_of, self._axis.positions(codes[self._axis.name]))
        return np.where(self._keys[cell] >> SHIFT == class_of, cell, NOWHERE)


def prefix_sums(counts: Ints) -> Ints:
    """The sum of all earlier cells, so that a difference of two counts the persons between them."""
    sums: Ints = np.cumsum(counts, axis=-1, dtype=counts.dtype) - counts
    return sums
