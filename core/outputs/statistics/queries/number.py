"""What the kinds that work on one column of numbers have in common."""

from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from fedanon.core.errors import InputError
from fedanon.core.outputs.statistics.queries.base import ChartStyle, QueryKind
from fedanon.core.outputs.statistics.queries.blocks import Rows
from fedanon.core.spec.domain import DateDomain, NumberDomain, plain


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

    def with_value(self, rows: Rows) -> tuple[Rows, NDArray[np.int64]]:
        """The rows that have a value in the column, and the code of each one's value."""
        known = rows.where(rows.codes[self.column] < self.domain.size)
        return known, known.codes[self.column]

    def binning(self) -> str:
        """The plan's sentence on the error that is not noise, and so is in no interval. It may be empty."""
        if not self.domain.stepped:
            return ""
        return f" Beside that, every value is first rounded down to its bin, by less than {plain(self.domain.step)}."


def narrowest_first(*, from_zero: bool, rounded: bool, dates: DateDomain | None = None) -> ChartStyle:
    """A chart that prefers the cells which the noise blurs least."""
    place = float if dates is None else dates.code_at

    def width(row: list[str]) -> float:
        return place(row[-1]) - place(row[-2])

    return ChartStyle("those with the narrowest intervals", width, from_zero=from_zero, rounded=rounded, dates=dates)
