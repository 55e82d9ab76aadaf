"""What a site does for any kind of output. By default it hands over its rows, and an account with the budget."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedanon.core.errors import DataError
from fedanon.core.outputs.base import Output
from fedanon.core.protocol.context import Seating
from fedanon.core.protocol.tally import NOWHERE, Grid, Rows, count_rows
from fedanon.party.books.budget import Budget, Cost
from fedanon.party.books.ledger import Ledger
from fedanon.party.tables.table import Table
from fedanon.party.tables.withdrawn import Withdrawn

log = logging.getLogger("fedanon")


@dataclass(frozen=True)
class Forecast:
    """One thing that an officer should know before deciding. If it `refuses`, approving alone cannot help."""

    refuses: bool
    text: str
    in_short: str = ""  # if it belongs among the risks on the officer's first page
    override_helps: bool = False


class AtSite:
    """A site's counterpart of one `Output`. The ledger and the budget are the data set's, and new for each run.

    `policy` has the site's keys by name, for what it does in a run beyond refusing. It is empty outside a run
    or a forecast.
    """

    def __init__(self, output: Output[Any, Any], policy: Mapping[str, Any] | None = None) -> None:
        self.output, self.release, self.policy = output, output.release, policy or {}

    def costs(self) -> list[Cost]:
        """What a new run of it asks of the budget. One that names its run is free once that is paid for."""
        return [cost_of(self.output)] if self.output.demands.is_private else []

    def forecast(self, sites: Sequence[str], ledger: Ledger) -> Iterable[Forecast]:
        """What the site will say to it, apart from its policy and budget, as far as that is known without rows."""
        return ()

    def needs_officer(self, seating: Seating, ledger: Ledger) -> bool:
        """Whether the policy alone may not approve it, for a reason of the output's own."""
        return False

    def require_consent(self, ledger: Ledger) -> None:
        """Raise RefusedError for what the site can refuse before any data is read."""

    def require_same_ids(self, table: Table, ledger: Ledger, holds_only_new: bool) -> None:
        """Raise DataError if persons of an earlier release may pass for new in this table."""

    def side(self, table: Table, ledger: Ledger, budget: Budget, withdrawn: Withdrawn | None) -> object:
        """What `Output.admit` and `Output.publish` are given as `site`."""
        return BudgetedSite(self.output, table, budget)

    def side_without_export(self, fault: DataError, ledger: Ledger, withdrawn: Withdrawn | None) -> object:
        """As `side`, for an output that can go on from stored rows. Otherwise it raises the export's fault."""
        raise fault


class TableRows:
    """One site's table, to be counted. All rows stand at node 0, unless a subclass moves them."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._nodes = np.zeros(len(table), np.int64)

    def place(self, grid: Grid) -> NDArray[np.int64]:
        """Each row's cell or NOWHERE, as (slabs, rows)."""
        cells = grid.place(self._nodes, self._table.codes)
        cells[:, self._table.counts == 0] = NOWHERE  # linked, and outside the cohort
        return cells

    def histogram(self, grid: Grid) -> NDArray[np.int64]:
        """By cell, the site's persons."""
        return count_rows(grid, self._nodes, self._table.codes, self._table.counts)


class BudgetedSite:
    """`run` names all that must be the same for a second attempt to be a retry, which is not charged again."""

    def __init__(self, output: Output[Any, Any], table: Table, budget: Budget) -> None:
        self._output, self._table, self.budget = output, table, budget
        self._launch: tuple[bytes, bytes, bytes] | None = None

    @property
    def dataset(self) -> str:
        return self.budget.dataset

    @property
    def rows(self) -> Rows:
        return TableRows(self._table)

    def latest(self, subject: bytes, request: bytes) -> tuple[bytes, bool]:
        """The subject's latest run, and whether this request may finish it. It may if it ended that run itself."""
        run, ended_in = self.budget.latest(subject)
        return run, ended_in in (None, request)

    def begin(self, subject: bytes, run: bytes, request: bytes) -> None:
        self.budget.note_latest(subject, run)
        self._launch = (subject, run, request)

    def conclude(self) -> None:
        """The run is over, so the next launch is answered afresh."""
        if self._launch:
            self.budget.note_latest(*self._launch)

    def check(self, run: bytes) -> None:
        """Raise RefusedError unless the run is paid for, or fits the budget beside the release's other outputs."""
        self.budget.reserve(cost_of(self._output, run))

    def stored_on(self, run: bytes) -> str:
        """The day on which the run was charged, or nothing."""
        return next((charge.time[:10] for charge in self.budget.charges() if charge.run == run), "")

    def stored(self, run: bytes) -> bytes | None:
        """What was kept when the run was charged."""
        return self.budget.stored(run)

    def pay(self, run: bytes, payload: bytes) -> bytes:
        """Charge the run, and keep what it will send. Returns the first payload kept, which is the one to send."""
        if self.stored(run) is not None:
            log.warning(
                "an earlier attempt at this release stopped, so what it stored is sent, at no charge.",
                extra={"private": True},
            )
        return self.budget.charge(cost_of(self._output, run), payload)

    def keep(self, run: bytes, payload: bytes) -> bytes:
        """As `pay`, at no cost: for a later round of a run whose first round paid for all."""
        return self.budget.charge(replace(cost_of(self._output, run), epsilon=0, delta=0, rho=0), payload)

    def balance(self) -> dict[str, float]:
        return self.budget.balance()


def cost_of(output: Output[Any, Any], run: bytes = b"") -> Cost:
    asked = output.demands
    return Cost(run, output.release.name, output.table, asked.epsilon, asked.delta, asked.rho, asked.on_allowance)
