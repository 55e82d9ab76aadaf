"""Where each query's counters lie, and a site's exact values for them. The layout follows from the release file."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fedanon.core.errors import InputError
from fedanon.core.outputs.statistics.queries import KINDS
from fedanon.core.outputs.statistics.queries.base import QueryKind
from fedanon.core.outputs.statistics.queries.blocks import Block, Rows, Sensitivity, Totals
from fedanon.core.outputs.statistics.settings import Query, StatisticsSettings
from fedanon.core.spec.domain import MISSING_LABEL, Domain
from fedanon.core.spec.release import Release

_COMMON_KEYS = ("name", "kind", "by", "weight")


@dataclass(frozen=True)
class QueryLayout:
    """One query's counters, block after block, and within a block group after group."""

    kind: QueryKind

    @property
    def query(self) -> Query:
        return self.kind.query

    @property
    def by(self) -> tuple[Domain, ...]:
        return tuple(self.kind.domains[name] for name in self.query.by)

    @property
    def shape(self) -> tuple[int, ...]:
        """Every declared value of each `by` column, and missing."""
        return tuple(domain.size + 1 for domain in self.by)

    @property
    def groups(self) -> int:
        return math.prod(self.shape)

    @property
    def labels(self) -> list[list[str]]:
        """Along each axis of `shape`."""
        return [[domain.label(code) for code in range(domain.size + 1)] for domain in self.by]

    @cached_property
    def blocks(self) -> tuple[Block, ...]:
        return self.kind.counters()

    @property
    def counters(self) -> int:
        return self.groups * sum(block.size for block in self.blocks)

    @property
    def cells(self) -> int:
        return self.groups * self.kind.cells()

    def sensitivity(self, block: Block, settings: StatisticsSettings) -> Sensitivity:
        """How far one person can move a block's counters, in all groups together."""
        return self.kind.sensitivity(block, self.groups, settings)

    def count(self, codes: Mapping[str, NDArray[np.int32]], counts: NDArray[np.int64]) -> list[Totals]:
        """Each block's exact counters, from every distinct row's code in each column and how often the row occurs."""
        group_of = np.zeros(len(counts), np.int64)
        for name, size in zip(self.query.by, self.shape, strict=True):
            group_of = group_of * size + codes[name]
        own = {name: codes[name].astype(np.int64) for name in self.query.own_columns}
        return self.kind.count(Rows(self.groups, group_of, counts, own))


def group_name(labels: Sequence[str]) -> str:
    return ", ".join("(missing)" if label == MISSING_LABEL else label for label in labels) or "everyone"


def settings_of(release: Release) -> StatisticsSettings:
    """The `[statistics]` of a release that has one."""
    settings: StatisticsSettings = release.tables["statistics"]
    return settings


def layout_of(release: Release, query: Query) -> QueryLayout:
    """For a query whose kind and columns exist."""
    domains = {name: release.columns[name].domain for name in query.column_names}
    return QueryLayout(KINDS[query.kind](query, domains))


def layouts_of(release: Release) -> list[QueryLayout]:
    """One for each query, in the release file's order."""
    return [layout_of(release, query) for query in settings_of(release).query]


def check_queries(release: Release) -> None:
    """Refuse queries that make no sense."""
    names: set[str] = set()
    for number, query in enumerate(settings_of(release).query, 1):
        if query.kind not in KINDS:
            *others, last = map(repr, KINDS)
            raise InputError(f"statistics.query[{number}].kind: must be {', '.join(others)} or {last}.")
        if query.name in names:
            raise InputError(f"{query.place}: two queries have this name. Rename one.")
        names.add(query.name)
        _check_query(release, query)


def _check_query(release: Release, query: Query) -> None:
    if not query.name.isprintable():
        raise InputError(f"{query.place}: the name holds a control character. Remove it.")
    for name in query.column_names:
        if name not in release.columns:
            declared = ", ".join(release.columns) or "none"
            raise InputError(f"{query.place}: there is no [columns.{name}]. Declare it, or use one of: {declared}.")
    if len(set(query.by)) < len(query.by):
        raise InputError(f"{query.place}: by names a column twice. Name it once.")
    kind = layout_of(release, query).kind
    kind.check()
    for key in query.model_dump(exclude_defaults=True, exclude={*_COMMON_KEYS, *kind.keys}):
        takers = " or ".join(f'"{name}"' for name, other in KINDS.items() if key in other.keys)
        raise InputError(f"{query.place}: {key} only goes with kind = {takers}. Remove it.")
