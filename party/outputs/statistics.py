"""A site's side of the statistics: its exact counters, which leave this file only with noise, and its budget."""

from typing import Any

from numpy.typing import NDArray

from fedanon.core.errors import DataError
from fedanon.core.outputs.statistics.calibration import MAX_SITE_PERSONS, Calibration
from fedanon.core.outputs.statistics.counters import QueryLayout
from fedanon.core.outputs.statistics.output import StatisticsOutput
from fedanon.core.spec.release import Release
from fedanon.party.books.budget import Budget
from fedanon.party.books.ledger import Ledger
from fedanon.party.outputs.base import AtSite, BudgetedSite
from fedanon.party.tables.table import Table
from fedanon.party.tables.withdrawn import Withdrawn


class StatisticsAtSite(AtSite):
    def side(self, table: Table, ledger: Ledger, budget: Budget, withdrawn: Withdrawn | None) -> object:
        return SiteStatistics(self.release, table, budget)


class SiteStatistics(BudgetedSite):
    def __init__(self, release: Release, table: Table, budget: Budget) -> None:
        if int(table.counts.sum()) > MAX_SITE_PERSONS:
            raise DataError(f"statistics take at most {MAX_SITE_PERSONS:,} rows from a site. Filter the rows.")
        super().__init__(StatisticsOutput(release), table, budget)

    def noisy_counters(self, calibration: Calibration) -> list[int]:
        """Every query's counters, each with a fresh share of its noise."""
        counters: list[int] = []
        for query in calibration.queries:
            for exact, noisy in zip(exact_counters(query.layout, self._table), query.blocks, strict=True):
                counters += (exact + noisy.noise.draw(noisy.counters).astype(object)).tolist()
        return counters


def exact_counters(layout: QueryLayout, table: Table) -> list[NDArray[Any]]:
    """For each block, its counters as Python integers, group after group."""
    return layout.count(table.codes, table.counts)
