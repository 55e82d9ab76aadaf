"""A site's rows while a view is made: which node of the tree each is at, and their histograms."""

from collections.abc import Callable
from fractions import Fraction

import numpy as np

from fedanon.core.arrays import Ints
from fedanon.core.outputs.view.opening.grids import locate
from fedanon.core.outputs.view.state.classes import LAYER, MARK, Splits, ViewLayout
from fedanon.crypto.permutation import random_permutation
from fedanon.crypto.prg import Prg
from fedanon.party.outputs.base import TableRows
from fedanon.party.tables.table import Table

# A site is large if it holds more than this share of the root. Below that, two layers lose more detail than one.
LARGE = Fraction(7, 10)
# For each person of the other sites, it keeps back so many of its own. So the shared layer's size does not give
# theirs, and no class there is known to be without the large site's persons.
FEWEST_KEPT, MOST_KEPT = Fraction(1, 5), Fraction(2, 5)


class SiteRows(TableRows):
    """One site's table, and the node at which each of its rows stands. None of this leaves the site.

    `layer_key` is a lasting secret that chooses whom the site marks if it is large. Without one it marks nobody.
    """

    def __init__(self, table: Table, layer_key: bytes | None = None, takes_layer: bool = True) -> None:
        super().__init__(table)
        self._unmarked = table
        self._layer_key, self.takes_layer = layer_key, takes_layer
        self._divided: Ints = np.zeros(0, np.int64)
        self._leaves: Ints | None = None
        # Only a simulation listens, whose user holds every site's rows. It is given each row's class.
        self.on_finish: Callable[[Ints], None] | None = None

    def start(self, most: int) -> None:
        """Put all rows at the root. More than `most` persons are an error."""
        self._table.require_at_most(most)
        self._nodes[:] = 0

    def mark(self, persons: int | None) -> None:
        """Give every row a code under `MARK`. `persons` is the root's size, or None if this site may mark nobody."""
        kept: Ints = self._unmarked.counts
        if persons is not None and self._layer_key is not None:
            kept = kept_back(kept, persons, self._layer_key)
        self._table, self._divided = with_marks(self._unmarked, kept)
        self._nodes = np.zeros(len(self._table), np.int64)

    def follow(self, layout: ViewLayout, splits: Splits) -> None:
        """Move the rows of each node that was split to the child for their answer."""
        rows, cut = locate(splits.nodes, self._nodes)
        column, position = splits.column[cut], np.zeros(len(rows), np.int64)
        for index, axis in enumerate(layout.axes):
            asked = np.flatnonzero(column == index)
            position[asked] = axis.positions(self._table.codes[axis.name][rows[asked]])
        if len(asked := np.flatnonzero(column == LAYER)):
            position[asked] = self._table.codes[MARK][rows[asked]]
        yes = (splits.start[cut] <= position) & (position < splits.stop[cut])
        self._nodes[rows] = np.where(yes, splits.yes[cut], splits.no[cut])

    def finish(self, leaves: Ints) -> None:
        """The tree is whole. `leaves` gives each class's node."""
        self._leaves = leaves
        if self.on_finish is not None:
            self.on_finish(self.classes())

    def classes(self) -> Ints:
        """Each row's class, once the tree is whole. Without ids, some of a row's persons may be `elsewhere`."""
        assert self._leaves is not None
        return locate(self._leaves, self._nodes[: len(self._unmarked)])[1]

    def elsewhere(self) -> tuple[Ints, Ints, Ints]:
        """The rows that stand for persons of two classes, how many of each are in the second, and which that is."""
        added = slice(len(self._unmarked), None)
        classes = self._nodes[added] if self._leaves is None else locate(self._leaves, self._nodes[added])[1]
        return self._divided, self._table.counts[added], classes


def kept_back(counts: Ints, persons: int, key: bytes) -> Ints:
    """By row, how many of its persons stay in the shared layer. `persons` is the root's size.

    The same key gives the same choice, as it must: a retry with another would open a second, crossing tree.
    """
    own = int(counts.sum())
    if own <= LARGE * persons:
        return counts
    stream = Prg(key)
    share = FEWEST_KEPT + (MOST_KEPT - FEWEST_KEPT) * Fraction(int.from_bytes(stream.read(8)), 2**64)
    chosen = random_permutation(stream, own)[: round(share * (persons - own))]
    return np.bincount(np.searchsorted(np.cumsum(counts), chosen, "right"), minlength=len(counts))


def with_marks(table: Table, kept: Ints) -> tuple[Table, Ints]:
    """The table with a code under `MARK`, and the rows that were divided.

    A row that stands for persons of both layers keeps the marked ones. The others get a new row at the end.
    """
    is_marked = kept < table.counts
    divided = np.flatnonzero(is_marked & (kept > 0))
    origin = np.concatenate([np.arange(len(table)), divided])
    codes = {name: column[origin] if len(divided) else column for name, column in table.codes.items()}
    codes[MARK] = np.pad(is_marked, (0, len(divided))).astype(np.int32)
    counts = np.concatenate([np.where(is_marked, table.counts - kept, kept), kept[divided]])
    return Table(codes, counts), divided
