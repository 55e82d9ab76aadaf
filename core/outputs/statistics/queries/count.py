"""The number of persons in each group."""

from collections.abc import Sequence
from fractions import Fraction

from fedanon.core.errors import InputError
from fedanon.core.outputs.statistics.estimates import Estimates
from fedanon.core.outputs.statistics.queries.base import QueryKind
from fedanon.core.outputs.statistics.queries.blocks import Block, Rows, Totals
from fedanon.core.outputs.statistics.queries.totals import describe_totals, estimate_totals
from fedanon.crypto.noise import Noise


class Count(QueryKind):
    """One counter, to which every row adds one."""

    counts_persons = True

    def check(self) -> None:
        if (column := self.query.column) is not None:
            raise InputError(f'{self.query.place}: a count takes no column. To count by value, use by = ["{column}"].')

    def counters(self) -> tuple[Block, ...]:
        return (Block("count"),)

    def count(self, rows: Rows) -> list[Totals]:
        return [rows.tally()]

    def estimate(self, counters: list[int], noises: Sequence[Noise]) -> Estimates:
        return estimate_totals(counters, noises[0], Fraction(1))

    def describe(self, noises: Sequence[Noise]) -> str:
        return describe_totals(noises[0], Fraction(1))
