"""A site's side of the statistics: its exact counters, which leave this file only with noise, and its budget."""

import logging
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedanon.core.errors import DataError
from fedanon.core.parts.statistics.calibration import MAX_SITE_PERSONS, Calibration
from fedanon.core.parts.statistics.counters import QueryLayout, settings_of
from fedanon.core.spec.release import Release
from fedanon.party.books.budget import Budget, Cost
from fedanon.party.tables.table import Table

_LIMB = 30

log = logging.getLogger("fedanon")


class SiteStatistics:
    def __init__(self, release: Release, table: Table, budget: Budget) -> None:
        if int(table.counts.sum()) > MAX_SITE_PERSONS:
            raise DataError(f"statistics take at most {MAX_SITE_PERSONS:,} rows from a site. Filter the rows.")
        self._release, self._table, self.budget = release, table, budget

    @property
    def dataset(self) -> str:
        return self.budget.dataset

    def cost(self, run: bytes) -> Cost:
        settings = settings_of(self._release)
        return Cost(run, self._release.name, "statistics", settings.epsilon, settings.delta)

    def check(self, run: bytes) -> None:
        self.budget.check(self.cost(run))

    def stored(self, run: bytes) -> bytes | None:
        return self.budget.stored(run)

    def charge(self, run: bytes, ciphertext: bytes) -> bytes:
        if self.stored(run) is not None:
            log.warning(
                "these statistics were already paid for, so the first answer is sent again, whatever the data now "
                "holds. For a new answer, at a new charge, change the release's name.",
                extra={"private": True},
            )
        return self.budget.charge(self.cost(run), ciphertext)

    def balance(self) -> dict[str, float]:
        return self.budget.balance()

    def noisy_counters(self, calibration: Calibration) -> list[int]:
        """Every query's counters, each with a fresh share of its noise."""
        counters: list[int] = []
        for query in calibration.queries:
            for exact, noisy in zip(exact_counters(query.layout, self._table), query.parts, strict=True):
                counters += (exact + noisy.noise.draw(noisy.counters).astype(object)).tolist()
        return counters


def exact_counters(layout: QueryLayout, table: Table) -> list[NDArray[Any]]:
    """One array of Python integers for each part."""
    query, counts = layout.query, table.counts
    groups = np.zeros(len(table), np.int64)
    for name, size in zip(query.by, layout.shape, strict=True):
        groups = groups * size + table.codes[name]
    if query.column is None:
        return [_total(groups, layout.groups, counts)]

    known = table.codes[query.column] < layout.number.size
    groups, counts, codes = groups[known], counts[known], table.codes[query.column][known].astype(np.int64)
    if query.kind == "sum":
        start = layout.in_units(0)
        stride = layout.in_units(1) - start if layout.radius else 0
        return [_weighted_total(groups, layout.groups, counts, start + stride * codes)]
    if query.kind in ("quantile", "ranges"):
        tree, leaves = layout.tree, codes // layout.bucket
        levels = [
            _total(groups * size + leaves // tree.fanout**level, layout.groups * size, counts).reshape(-1, size)
            for level, size in enumerate(tree.sizes)
        ]
        return [np.hstack(levels).reshape(-1)]
    centred = 2 * codes - layout.radius
    moments = [_total(groups, layout.groups, counts), _weighted_total(groups, layout.groups, counts, centred)]
    if query.kind == "variance":
        moments.append(_weighted_total(groups, layout.groups, counts, 2 * centred**2 - layout.radius**2))
    return moments


def _total(places: NDArray[np.int64], size: int, amounts: NDArray[np.int64]) -> NDArray[Any]:
    totals = np.zeros(size, np.int64)
    np.add.at(totals, places, amounts)
    return totals.astype(object)


def _weighted_total(
    places: NDArray[np.int64], size: int, counts: NDArray[np.int64], values: NDArray[np.int64]
) -> NDArray[Any]:
    """In two limbs, since 2³² values of 60 bits would overflow one."""
    high, low = (_total(places, size, counts * limb) for limb in (values >> _LIMB, values & (2**_LIMB - 1)))
    return np.asarray(high * 2**_LIMB + low)
