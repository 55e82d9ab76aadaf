"""A site's side of the differentially private view: its secret sample, and its budget."""

import secrets

import numpy as np
from numpy.typing import NDArray

from fedanon.core.outputs.private_view.cells import Cells
from fedanon.core.outputs.private_view.guarantee import private_of
from fedanon.core.outputs.private_view.output import PrivateViewOutput
from fedanon.core.outputs.private_view.run import NAME_BYTES
from fedanon.core.outputs.private_view.suppress import CELL
from fedanon.core.spec.release import Release
from fedanon.core.spec.view import DECIMALS, exact
from fedanon.party.books.budget import Budget
from fedanon.party.books.ledger import Ledger
from fedanon.party.outputs.base import AtSite, TableRows
from fedanon.party.outputs.statistics import LinkableSite
from fedanon.party.tables.table import Table, grouped
from fedanon.party.tables.withdrawn import Withdrawn

_SCALE, _DRAWS = 10**DECIMALS, 2**22


class PrivateViewAtSite(AtSite):
    def side(self, table: Table, ledger: Ledger, budget: Budget, withdrawn: Withdrawn | None) -> object:
        return SiteSample(self.release, table, budget)


class SiteSample(LinkableSite):
    def __init__(self, release: Release, table: Table, budget: Budget) -> None:
        super().__init__(PrivateViewOutput(release), table, budget)
        self._release, self._view = release, release.view

    @property
    def rows(self) -> TableRows:
        """Everyone, by cell, for the seats to sample."""
        cells = Cells(self._release).of(self._everyone.codes).astype(np.int32)
        return TableRows(Table({CELL: cells}, self._everyone.counts))

    def draw(self, run: bytes, most: int) -> bytes:
        """A random name, then cells, then their counts. The counts are kept, not a seed, since the data may change."""
        if (stored := self.stored(run)) is not None:
            return stored
        self._table.require_at_most(most)
        cells = Cells(self._release).of(self._table.codes).astype(np.int32)
        table = grouped({CELL: cells}, len(cells), self._table.counts)
        counts = thinned(table.counts, int(exact(private_of(self._view).rate) * _SCALE))
        # An insider knows its own sample, so a joint threshold hides nothing from it. Each site then applies k alone.
        kept = counts >= (self._view.k if self._view.insiders else 1)
        sample = np.stack([table.codes[CELL][kept], counts[kept]]).astype("<i4")
        return secrets.token_bytes(NAME_BYTES) + sample.tobytes()

    def rows_in(self, sample: bytes) -> TableRows:
        cells, counts = np.frombuffer(sample[NAME_BYTES:], "<i4").reshape(2, -1)
        return TableRows(Table({CELL: cells}, counts.astype(np.int64)))


def thinned(counts: NDArray[np.int64], chance: int) -> NDArray[np.int64]:
    """How many of each count remain, when each person stays with probability exactly `chance` in 10,000."""
    ends, before, done = np.cumsum(counts), np.zeros(len(counts), np.int64), 0
    total, repeats = int(counts.sum()), 2**16 // _SCALE
    while done < total:
        draws = np.frombuffer(secrets.token_bytes(2 * min(total - done, _DRAWS)), np.uint16)
        # Draws beyond the last whole multiple of the scale are thrown away, which leaves the rest uniform.
        stays = draws[draws < repeats * _SCALE] < repeats * chance
        before += np.append(0, np.cumsum(stays))[np.clip(ends - done, 0, len(stays))]
        done += len(stays)
    return np.diff(before, prepend=0)
