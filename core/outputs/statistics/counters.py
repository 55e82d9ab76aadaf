"""Where each query's counters lie, and a site's exact values for them. The layout follows from the release file."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedanon.core.arrays import Ints
from fedanon.core.errors import InputError
from fedanon.core.outputs.statistics.queries import KINDS
from fedanon.core.outputs.statistics.queries.base import UNFIT, USED, QueryKind
from fedanon.core.outputs.statistics.queries.blocks import Adds, Block, Placed, Sensitivity, Totals
from fedanon.core.outputs.statistics.settings import Query, StatisticsSettings
from fedanon.core.protocol.tally import NOWHERE
from fedanon.core.spec.column import Column
from fedanon.core.spec.domain import MISSING_LABEL, Domain, NumberDomain
from fedanon.core.spec.release import Release
from fedanon.core.spec.shadows import Codes, as_read, is_unfit, unfit

_COMMON_KEYS = ("name", "kind", "by", "weight")
CLAMPED = Block("as read and clamped", size=2, is_grouped=False)
LEFT_OUT = Block("missing and lost", size=2, is_grouped=False)


@dataclass(frozen=True)
class QueryLayout:
    """One query's counters, block after block, and within a block group after group.

    After its kind's own blocks come those that account for its persons, as far as it needs them: how many of those who
    are used were CLAMPED, and how many were LEFT_OUT.
    """

    kind: QueryKind
    deciding: tuple[Column, ...] = ()  # the cohort's columns. A cell there that does not fit loses its person too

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
    def own_blocks(self) -> tuple[Block, ...]:
        return self.kind.counters()

    @cached_property
    def blocks(self) -> tuple[Block, ...]:
        leaves_out = bool(self.query.own_columns or any(map(unfit, self.deciding)))
        return (*self.own_blocks, *[CLAMPED] * bool(self.kind.clampable()), *[LEFT_OUT] * leaves_out)

    def size_of(self, block: Block) -> int:
        """Its counters in all groups."""
        return block.size * (self.groups if block.is_grouped else 1)

    @property
    def own_counters(self) -> int:
        return sum(map(self.size_of, self.own_blocks))

    @property
    def counters(self) -> int:
        return sum(map(self.size_of, self.blocks))

    @property
    def cells(self) -> int:
        return self.groups * self.kind.cells()

    @property
    def shadows(self) -> list[Column]:
        """What a site must read beside the codes."""
        own = [self.kind.columns[name] for name in self.query.own_columns]
        numbers = [column for column in (*own, *self.kind.clampable()) if isinstance(column.domain, NumberDomain)]
        return [*map(as_read, numbers), *(shadow for column in (*own, *self.deciding) for shadow in unfit(column))]

    def sensitivity(self, block: Block, rows: int, replaces: bool) -> Sensitivity:
        """How far a person with so many rows moves a block, in all groups. At worst all change in the same way."""
        largest = block.magnitude
        l1, l2_squared, changed = largest, largest**2, 1
        if replaces:
            # Zero is among the values, since a replaced row may be missing or absent.
            l1 = max(max(block.high, 0) - min(block.low, 0), 1)
            l2_squared = l1**2
            if self.size_of(block) > 1:  # the row may leave one counter and enter another
                l1, l2_squared, changed = 2 * largest, max(l2_squared, 2 * largest**2), 2
        return Sensitivity(rows * block.layers * l1, rows**2 * block.layers * l2_squared, rows * block.layers * changed)

    def fates(self, codes: Codes, rows: int) -> Ints:
        fates = self.kind.fates(codes, rows)
        for column in self.deciding:
            fates = np.where(is_unfit(column, codes), UNFIT, fates)
        return fates

    def place(self, codes: Codes, rows: int) -> list[Placed]:
        """For each block, what each row adds. One that is left out adds to no other block."""
        fates = self.fates(codes, rows)
        is_used = fates == USED
        used = {name: column[is_used] for name, column in codes.items()}
        group_of, clamped = np.zeros((2, int(is_used.sum())), np.int64)
        for name, size in zip(self.query.by, self.shape, strict=True):
            group_of = group_of * size + used[name]
        for column in self.kind.clampable():
            clamped |= (used[column.name] < column.domain.size) & self.kind.is_clamped(column, used)
        placed = []
        for block, adds in zip(self.blocks, [*self.kind.adds(used), Adds(clamped), Adds()], strict=False):
            counter_of, amounts = np.full((block.layers, rows), NOWHERE), np.ones(rows, np.int64)
            if block is LEFT_OUT:
                counter_of[:, ~is_used] = fates[~is_used] == UNFIT
            else:
                counter_of[:, is_used] = group_of * block.size * block.is_grouped + adds.counter
                amounts[is_used] = adds.amount
            placed.append(Placed(self.size_of(block), counter_of, amounts))
        return placed

    def count(self, codes: Codes, counts: Ints) -> list[Totals]:
        """Each block's exact counters, from every distinct row's code in each column and how often the row occurs."""
        return [placed.totals(counts) for placed in self.place(codes, len(counts))]


def group_name(labels: Sequence[str]) -> str:
    return ", ".join("(missing)" if label == MISSING_LABEL else label for label in labels) or "everyone"


def settings_of(release: Release) -> StatisticsSettings:
    """The `[statistics]` of a release that has one."""
    settings: StatisticsSettings = release.tables["statistics"]
    return settings


def layout_of(release: Release, query: Query) -> QueryLayout:
    """For a query whose kind and columns exist."""
    columns = {name: release.columns[name] for name in query.column_names}
    return QueryLayout(KINDS[query.kind](query, columns), tuple(condition.column for condition in release.conditions))


def layouts_of(release: Release) -> list[QueryLayout]:
    """One for each query, in the release file's order."""
    return [layout_of(release, query) for query in settings_of(release).query]


def check_queries(release: Release) -> None:
    """Refuse queries that make no sense."""
    settings = settings_of(release)
    is_lone_count = [query.kind for query in settings.query] == ["count"] and len(release.tables) == 1
    if settings.on_allowance and (not is_lone_count or settings.delta):
        raise InputError("statistics.on_allowance: is only for a release that is one count, without delta. Remove it.")
    names: set[str] = set()
    for number, query in enumerate(settings.query, 1):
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
