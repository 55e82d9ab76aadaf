"""The counters that answer each query, and how far one person can move them. All follows from the release file."""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING

from fedanon.core.parts.statistics.intervals import IntervalTree
from fedanon.core.spec.domain import Domain, NumberDomain

if TYPE_CHECKING:
    from fedanon.core.spec.release import Release
    from fedanon.core.spec.statistics import Query, StatisticsSettings

MAX_QUANTILE_BUCKETS = 4096


@dataclass(frozen=True)
class Block:
    """Counters with the same noise, `size` in each group. A row adds from `low` to `high` to `layers` of them."""

    name: str
    low: int = 0
    high: int = 1
    size: int = 1
    layers: int = 1

    @property
    def magnitude(self) -> int:
        return max(-self.low, self.high, 1)


@dataclass(frozen=True)
class Sensitivity:
    """The most that neighbouring data sets' counters differ: in L1, in squared L2, and in how many differ at all."""

    l1: int
    l2_squared: int
    changed: int


@dataclass(frozen=True)
class QueryLayout:
    """One query's counters, part after part, and within a part group after group."""

    query: Query
    by: tuple[Domain, ...]
    domain: NumberDomain | None

    @property
    def shape(self) -> tuple[int, ...]:
        """Every declared value of each `by` column, and missing."""
        return tuple(domain.size + 1 for domain in self.by)

    @property
    def groups(self) -> int:
        return math.prod(self.shape)

    @property
    def number(self) -> NumberDomain:
        assert self.domain is not None, "only a count has no column"
        return self.domain

    @property
    def unit(self) -> Fraction:
        """A sum counts in this unit, of which every bin's lower edge is a whole multiple."""
        start, step = Fraction(self.number.minimum), Fraction(self.number.step)
        scale = start.denominator * step.denominator
        return Fraction(math.gcd(int(start * scale), int(step * scale)), scale)

    def in_units(self, code: int) -> int:
        return int((Fraction(self.number.minimum) + code * Fraction(self.number.step)) / self.unit)

    @property
    def radius(self) -> int:
        """Means and variances use d = 2·code − radius, which is centred on zero and so needs the least noise."""
        return self.number.size - 1

    @property
    def bucket(self) -> int:
        """How many of the column's bins make one leaf of the tree."""
        return -(-self.number.size // MAX_QUANTILE_BUCKETS) if self.query.kind == "quantile" else 1

    @property
    def tree(self) -> IntervalTree:
        return IntervalTree(-(-self.number.size // self.bucket))

    @property
    def parts(self) -> tuple[Block, ...]:
        kind = self.query.kind
        if kind == "count":
            return (Block("count"),)
        if kind == "sum":
            return (Block("sum", self.in_units(0), self.in_units(self.number.size - 1)),)
        if kind in ("quantile", "ranges"):
            return (Block("tree", size=sum(self.tree.sizes), layers=len(self.tree.sizes)),)
        moments = (Block("count"), Block("centred sum", -self.radius, self.radius))
        return moments if kind == "mean" else (*moments, Block("centred squares", -(self.radius**2), self.radius**2))

    @property
    def counters(self) -> int:
        return self.groups * sum(part.size for part in self.parts)

    @property
    def cells(self) -> int:
        return self.groups * (sum(self.tree.sizes) + 1 if self.query.kind == "ranges" else len(self.query.q) or 1)

    def sensitivity(self, part: Block, settings: StatisticsSettings) -> Sensitivity:
        """A person has up to `sites_per_person` rows, and at worst they all change in the same way."""
        rows, largest = settings.sites_per_person, part.magnitude
        l1, l2_squared, changed = largest, largest**2, 1
        if settings.neighbours == "replace":
            # Zero is among the values, since a replaced row may be missing or absent.
            l1 = max(max(part.high, 0) - min(part.low, 0), 1)
            l2_squared = l1**2
            if self.groups * part.size > 1:
                l1, l2_squared, changed = 2 * largest, max(l2_squared, 2 * largest**2), 2
        return Sensitivity(rows * part.layers * l1, rows**2 * part.layers * l2_squared, rows * part.layers * changed)


def settings_of(release: Release) -> StatisticsSettings:
    assert release.statistics is not None, "the release has no statistics"
    return release.statistics


def layouts_of(release: Release) -> list[QueryLayout]:
    layouts = []
    for query in settings_of(release).query:
        domain = None if query.column is None else release.columns[query.column].domain
        assert domain is None or isinstance(domain, NumberDomain)
        layouts.append(QueryLayout(query, tuple(release.columns[name].domain for name in query.by), domain))
    return layouts
