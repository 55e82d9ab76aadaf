"""A site's side of any differentially private part: its rows, and its account with the budget."""

import logging
from dataclasses import replace
from typing import Any

from fedanon.core.outputs.base import Output
from fedanon.core.protocol.tally import Rows
from fedanon.party.books.budget import Budget, Cost
from fedanon.party.outputs.rows import SiteRows
from fedanon.party.tables.table import Table

log = logging.getLogger("fedanon")


class BudgetedSite:
    """`run` names all that must be the same for a second attempt to be a retry, which is not charged again."""

    def __init__(self, part: Output[Any, Any], table: Table, budget: Budget) -> None:
        self._part, self._table, self.budget = part, table, budget

    @property
    def dataset(self) -> str:
        return self.budget.dataset

    @property
    def rows(self) -> Rows:
        return SiteRows(self._table)

    def check(self, run: bytes) -> None:
        """Raise RefusedError unless the run is paid for, or fits the budget beside the release's other parts."""
        self.budget.reserve(self._cost(run))

    def stored(self, run: bytes) -> bytes | None:
        """What was kept when the run was charged."""
        return self.budget.stored(run)

    def pay(self, run: bytes, payload: bytes) -> bytes:
        """Charge the run, and keep what it will send. Returns the first payload kept, which is the one to send."""
        if self.stored(run) is not None:
            log.warning(
                "this release was already paid for, so the first answer is sent again, whatever the data now holds. "
                "For a new answer, at a new charge, change the release's name.",
                extra={"private": True},
            )
        return self.budget.charge(self._cost(run), payload)

    def keep(self, run: bytes, payload: bytes) -> bytes:
        """As `pay`, at no cost: for a later round of a run whose first round paid for all."""
        return self.budget.charge(replace(self._cost(run), epsilon=0, delta=0), payload)

    def balance(self) -> dict[str, float]:
        return self.budget.balance()

    def _cost(self, run: bytes) -> Cost:
        demands = self._part.demands
        return Cost(run, self._part.release.name, self._part.table, demands.epsilon, demands.delta)
