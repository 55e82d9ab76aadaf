"""What a kind of query must say: what it counts, how far a person moves that, and what follows from it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from fedanon.core.arrays import Ints, Mask
from fedanon.core.outputs.statistics.estimates import Estimates, spread
from fedanon.core.outputs.statistics.queries.blocks import Adds, Block
from fedanon.core.outputs.statistics.settings import Query
from fedanon.core.spec.column import Column
from fedanon.core.spec.domain import DateDomain, NumberDomain
from fedanon.core.spec.shadows import Codes, is_unfit, units_read, units_to_end
from fedanon.crypto.noise import Noise

# A row is used, or left out for a blank, or lost: to a cell that does not fit, or to a blank that biases the result.
USED, MISSING, UNFIT = range(3)


@dataclass(frozen=True)
class ChartStyle:
    """How the report draws a query's cells. A row is one of its CSV, and ends in value, low, high."""

    # When there are too many cells, those of lowest rank are drawn. `chosen` tells the reader which those are.
    chosen: str
    rank: Callable[[list[str]], float]
    whole_ranks: bool = False  # cells of one rank are drawn all or none
    label: Callable[[list[str]], str] = ", ".join  # of a cell, from its details
    from_zero: bool = True  # the axis includes zero
    rounded: bool = False  # values have more decimals than their intervals justify
    dates: DateDomain | None = None  # values are dates of this domain


class QueryKind(ABC):
    """One query, as its kind answers it. A kind deals with one group, and `by` repeats that for every group."""

    # The keys of `Query` that it takes, beside those that every query has.
    keys: ClassVar[tuple[str, ...]] = ()
    # Whether its only counter is the number of persons in the group. `fedanon evaluate` measures such queries.
    counts_persons: ClassVar[bool] = False
    # Whether its first block counts every row that is used, once in each layer.
    starts_with_count: ClassVar[bool] = True
    # What its intervals are widths of, after the word "wide", unless that is its results' own unit.
    measure: ClassVar[str] = ""
    # How the report draws its results. For "intervals", `chart` has the details.
    drawing: ClassVar[str] = "intervals"

    def __init__(self, query: Query, columns: Mapping[str, Column]) -> None:
        """`columns` has every one that the query names."""
        self.query, self.columns = query, columns
        self.domains = {name: column.domain for name, column in columns.items()}

    @property
    def subject(self) -> str:
        """In words, such as "mean of age by sex"."""
        return self.query.subject()

    @abstractmethod
    def check(self) -> None:
        """Raise InputError if the query makes no sense. Every other method may assume that it does."""

    @abstractmethod
    def counters(self) -> tuple[Block, ...]:
        """The blocks of counters that a site fills. They share the query's budget equally."""

    def fates(self, codes: Codes, rows: int) -> Ints:
        """By row, whether it is USED, or why not. A row needs a value in each of the query's own columns."""
        fates = np.full(rows, USED)
        for column in (self.columns[name] for name in self.query.own_columns):
            lacks = codes[column.name] == column.domain.size
            fates = np.maximum(fates, lacks * np.where(is_unfit(column, codes), UNFIT, MISSING))
        return fates

    def clampable(self) -> list[Column]:
        """The numbers and dates in which a value can count as a bound that it lies beyond."""
        return [self.columns[name] for name in (*self.query.covariates, *self.query.by) if _clamps(self.columns[name])]

    def is_clamped(self, column: Column, codes: Codes) -> Mask:
        """By row that has a value in one of those."""
        units, is_open = units_read(column, codes), getattr(column.domain, "top_coded", False)
        return np.asarray((units < 0) | ((units == units_to_end(column)) & (not is_open)))

    @abstractmethod
    def adds(self, codes: Codes) -> list[Adds]:
        """For each block, what each of the rows that are used adds to it.

        That must follow from the row alone, and stay within what its `Block` declares.
        """

    def tests(self, counters: list[int], noises: Sequence[Noise]) -> dict[str, Any]:
        """What follows from all groups together, as further keys of the query in statistics.json."""
        return {}

    def faults_in(self, codes: Codes) -> list[str]:
        """Signs that a site's rows are misread, for its own `check`."""
        return []

    def cells(self) -> int:
        """How many results a group has. A kind overrides this if `details` is costly, as limits are checked first."""
        return len(self.details())

    def details(self) -> list[dict[str, Any]]:
        """What tells a group's results apart. Each entry is a row of the CSV, and each of its keys a column."""
        return [{}]

    @abstractmethod
    def estimate(self, counters: list[int], noises: Sequence[Noise]) -> Estimates:
        """The results, from all sites' noisy counters block after block, and the noise of each block.

        Every member must get the same bytes: use only operations that IEEE 754 rounds one way, in a fixed order.
        """

    @abstractmethod
    def describe(self, noises: Sequence[Noise]) -> str:
        """The error to expect 95% of the time, for the plan. It follows a colon, and ends in a full stop."""

    def reach(self, noises: Sequence[Noise], persons: float) -> float:
        """Half the width of an interval in a group of so many, as the `measure` says. By default, of a plain count."""
        return spread(noises[0])

    def expect(self, noises: Sequence[Noise], persons: int) -> str | None:
        """What more can be said of the error among so many persons, if it depends on that."""
        return None

    def chart(self) -> ChartStyle:
        """How the report draws the results."""
        return ChartStyle(
            "those farthest from zero, a choice that favours large noise", lambda row: -abs(float(row[-3]))
        )


def _clamps(column: Column) -> bool:
    """An open last bin holds all that is larger, and what starts at 0 has nothing smaller but mistakes."""
    domain = column.domain
    if not isinstance(domain, NumberDomain) or column.settings.outside == "missing":
        return False
    return not (domain.top_coded and domain.minimum == 0)


def amount(number: float) -> str:
    """An error as the plan writes it."""
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"
