"""A site's rows while a view is made: which node of the tree each is at, and their histograms."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from fedanon.core.arrays import Ints
from fedanon.core.outputs.view.opening.grids import count_rows, locate
from fedanon.core.outputs.view.state.classes import LAYER, MARK, Splits, ViewLayout
from fedanon.core.protocol.tally import NOWHERE, Grid
from fedanon.party.outputs.layer import kept_back, with_marks
from fedanon.party.tables.table import Table


class SiteRows:
    """One site's table, and the node at which each of its rows stands. None of this leaves the site.

    `layer_key` is a lasting secret that chooses whom the site marks if it is large. Without one it marks nobody.
    """

    def __init__(self, table: Table, layer_key: bytes | None = None) -> None:
        self._unmarked = self._table = table
        self._layer_key = layer_key
        self._divided: Ints = np.zeros(0, np.int64)
        self._nodes = np.zeros(len(table), np.int64)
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

    def place(self, grid: Grid) -> NDArray[np.int64]:
        """Each row's cell or NOWHERE, as (layers, rows)."""
        cells = grid.place(self._nodes, self._table.codes)
        cells[:, self._table.counts == 0] = NOWHERE  # linked, and outside the cohort
        return cells

    def histogram(self, grid: Grid) -> NDArray[np.int64]:
        """By cell, the site's persons."""
        return count_rows(grid, self._nodes, self._table.codes, self._table.counts)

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
