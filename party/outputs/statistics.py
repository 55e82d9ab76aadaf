"""A site's side of the statistics: its exact counters, which leave only with noise or in shares, and its budget."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedanon.core.errors import DataError
from fedanon.core.outputs.statistics.calibration import MAX_SITE_PERSONS, Calibration
from fedanon.core.outputs.statistics.counters import QueryLayout
from fedanon.core.outputs.statistics.output import StatisticsOutput
from fedanon.core.protocol.linking.matching import Tokens
from fedanon.core.protocol.tally import Rows
from fedanon.core.spec.release import Release
from fedanon.party.books.budget import Budget
from fedanon.party.books.ledger import Ledger
from fedanon.party.outputs.base import AtSite, BudgetedSite, TableRows
from fedanon.party.outputs.view.held import counting_origin
from fedanon.party.outputs.view.tokens import confirming_tokens, make_tokens
from fedanon.party.tables.cohort import with_others
from fedanon.party.tables.table import Table, fingerprints
from fedanon.party.tables.withdrawn import Withdrawn


class LinkableSite(BudgetedSite):
    """Where persons count once, the site links everyone whom it holds, whether in the cohort or not."""

    @cached_property
    def _everyone(self) -> Table:
        return with_others(self._table, [*self._output.columns, *self._output.demands.shadows])

    @cached_property
    def _persons(self) -> NDArray[np.bytes_]:
        assert self._everyone.ids is not None
        return fingerprints(self._everyone.ids)

    @property
    def rows(self) -> Rows:
        return TableRows(self._everyone)

    @property
    def numbering(self) -> str:
        assert self._everyone.ids is not None
        return counting_origin(np.sort(self._everyone.ids))

    def tokens(self, key: bytes) -> Tokens:
        return make_tokens(key, self._persons, self._persons[:0])

    def confirming_tokens(self, key: bytes) -> NDArray[Any]:
        assert self._everyone.marks is not None
        return confirming_tokens(key, self._persons, self._everyone.marks)


class LinkableAtSite(AtSite):
    def side(self, table: Table, ledger: Ledger, budget: Budget, withdrawn: Withdrawn | None) -> object:
        return LinkableSite(self.output, table, budget)


class StatisticsAtSite(AtSite):
    def side(self, table: Table, ledger: Ledger, budget: Budget, withdrawn: Withdrawn | None) -> object:
        return SiteStatistics(self.release, table, budget)


class SiteStatistics(LinkableSite):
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
