"""What the kinds that work on one column of numbers have in common."""

from functools import cached_property
from typing import ClassVar

import numpy as np

from fedanon.core.arrays import Ints, Mask
from fedanon.core.errors import InputError
from fedanon.core.outputs.statistics.queries.base import ChartStyle, QueryKind
from fedanon.core.spec.column import Column
from fedanon.core.spec.domain import DateDomain, NumberDomain
from fedanon.core.spec.shadows import Codes, units_read, values_of


class NumberKind(QueryKind):
    """A query of one `column`. Rows that have no value there count in none of its counters."""

    keys: ClassVar[tuple[str, ...]] = ("column",)
    takes_dates: ClassVar[bool] = False

    def check(self) -> None:
        place, kind, column = self.query.place, self.query.kind, self.query.column
        if column is None:
            raise InputError(f'{place}: kind = "{kind}" needs a number to work on. Add column = "...".')
        if not isinstance(self.domains[column], NumberDomain):
            raise InputError(f'{place}: {column} is a category. Use kind = "count" with by, or pick a number.')
        if isinstance(self.domains[column], DateDomain) and not self.takes_dates:
            raise InputError(f'{place}: {column} is a date. Use kind = "quantile" or "ranges".')

    @property
    def column(self) -> str:
        assert self.query.column is not None, "check() refuses this"
        return self.query.column

    @property
    def domain(self) -> NumberDomain:
        domain = self.domains[self.column]
        assert isinstance(domain, NumberDomain), "check() refuses this"
        return domain

    def clampable(self) -> list[Column]:
        return [self.columns[self.column], *super().clampable()]


class ValueKind(NumberKind):
    """A query that adds up values. Each counts as it is read, whatever its bin, but clamped to min and max."""

    @cached_property
    def values(self) -> NumberDomain:
        return values_of(self.columns[self.column])

    def units(self, codes: Codes) -> Ints:
        """Each row's code among the `values`."""
        return units_read(self.columns[self.column], codes).clip(0, self.values.size - 1)

    def is_clamped(self, column: Column, codes: Codes) -> Mask:
        if column.name != self.column:
            return super().is_clamped(column, codes)
        return np.asarray(units_read(column, codes) != self.units(codes))


def narrowest_first(*, from_zero: bool, rounded: bool, dates: DateDomain | None = None) -> ChartStyle:
    """A chart that prefers the cells which the noise blurs least."""
    place = float if dates is None else dates.code_at

    def width(row: list[str]) -> float:
        return place(row[-1]) - place(row[-2])

    return ChartStyle("those with the narrowest intervals", width, from_zero=from_zero, rounded=rounded, dates=dates)
