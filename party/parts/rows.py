"""A site's rows while a view is made: which node of the tree each is at, and their histograms."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from fedanon.core.arrays import Ints
from fedanon.core.parts.view.opening.grids import count_rows, locate
from fedanon.core.parts.view.state.classes import Splits, ViewLayout
from fedanon.core.protocol.tally import NOWHERE, Grid
from fedanon.party.tables.table import Table


class SiteRows:
    """One site's table, and the node at which each of its rows stands. None of this leaves the site."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._nodes = np.zeros(len(table), np.int64)
        self._leaves: Ints | None = None
        # Only a simulation listens, whose user holds every site's rows. It is given each row's class.
        self.on_finish: Callable[[Ints], None] | None = None

    def start(self, most: int) -> None:
        """Put all rows at the root. More than `most` persons are an error."""
        self._table.require_at_most(most)
        self._nodes[:] = 0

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
        yes = (splits.start[cut] <= position) & (position < splits.stop[cut])
        self._nodes[rows] = np.where(yes, splits.yes[cut], splits.no[cut])

    def finish(self, leaves: Ints) -> None:
        """The tree is whole. `leaves` gives each class's node."""
        self._leaves = leaves
        if self.on_finish is not None:
            self.on_finish(self.classes())

    def classes(self) -> Ints:
        """Each row's class, once the tree is whole."""
        assert self._leaves is not None
        return locate(self._leaves, self._nodes)[1]
