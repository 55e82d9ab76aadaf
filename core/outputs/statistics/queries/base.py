"""What a kind of query must say: what it counts, how far a person moves that, and what follows from it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from fedanon.core.outputs.statistics.estimates import Estimates
from fedanon.core.outputs.statistics.queries.blocks import Block, Rows, Sensitivity, Totals
from fedanon.core.outputs.statistics.settings import Query, StatisticsSettings
from fedanon.core.spec.domain import DateDomain, Domain
from fedanon.crypto.noise import Noise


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
    # How the report draws its results. For "intervals", `chart` has the details.
    drawing: ClassVar[str] = "intervals"

    def __init__(self, query: Query, domains: Mapping[str, Domain]) -> None:
        """`domains` has every column that the query names."""
        self.query, self.domains = query, domains

    @abstractmethod
    def check(self) -> None:
        """Raise InputError if the query makes no sense. Every other method may assume that it does."""

    @abstractmethod
    def counters(self) -> tuple[Block, ...]:
        """The blocks of counters that a site fills. They share the query's budget equally."""

    def sensitivity(self, block: Block, groups: int, settings: StatisticsSettings) -> Sensitivity:
        """A person has up to `sites_per_person` rows, and at worst they all change in the same way."""
        rows, largest = settings.sites_per_person, block.magnitude
        l1, l2_squared, changed = largest, largest**2, 1
        if settings.neighbours == "replace":
            # Zero is among the values, since a replaced row may be missing or absent.
            l1 = max(max(block.high, 0) - min(block.low, 0), 1)
            l2_squared = l1**2
            if groups * block.size > 1:  # the row may leave one counter and enter another
                l1, l2_squared, changed = 2 * largest, max(l2_squared, 2 * largest**2), 2
        return Sensitivity(rows * block.layers * l1, rows**2 * block.layers * l2_squared, rows * block.layers * changed)

    @abstractmethod
    def count(self, rows: Rows) -> list[Totals]:
        """A site's exact counters: for each block, a flat array that holds group after group.

        What a row adds must follow from that row alone, and stay within what its `Block` declares.
        """

    def cells(self) -> int:
        """How many results a group has. A kind overrides this if `details` is costly, as limits are checked first."""
        return len(self.details())

    def details(self) -> list[dict[str, Any]]:
        """What tells a group's results apart. Each entry is a row of the CSV, and each of its keys a column."""
        return [{}]

    @abstractmethod
    def estimate(self, counters: list[int], noises: Sequence[Noise]) -> Estimates:
        """The results, from all sites' noisy counters in the order of `count`, and the noise of each block.

        Every member must get the same bytes: use only operations that IEEE 754 rounds one way, in a fixed order.
        """

    @abstractmethod
    def describe(self, noises: Sequence[Noise]) -> str:
        """The error to expect 95% of the time, for the plan. It follows a colon, and ends in a full stop."""

    def expect(self, noises: Sequence[Noise], persons: int) -> str | None:
        """What more can be said of the error among so many persons, if it depends on that."""
        return None

    def chart(self) -> ChartStyle:
        """How the report draws the results."""
        return ChartStyle(
            "those farthest from zero, a choice that favours large noise", lambda row: -abs(float(row[-3]))
        )


def amount(number: float) -> str:
    """An error as the plan writes it."""
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"
