"""The sum of a column in each group."""

import math
from collections.abc import Sequence
from fractions import Fraction

from fedanon.core.outputs.statistics.estimates import Estimates
from fedanon.core.outputs.statistics.queries.blocks import Block, Rows, Totals
from fedanon.core.outputs.statistics.queries.number import NumberKind
from fedanon.core.outputs.statistics.queries.totals import describe_totals, estimate_totals
from fedanon.crypto.noise import Noise


class Sum(NumberKind):
    """One counter, to which a row adds the lower edge of its value's bin, in whole units."""

    @property
    def unit(self) -> Fraction:
        """The largest amount of which every bin's lower edge is a whole multiple."""
        start, step = Fraction(self.domain.minimum), Fraction(self.domain.step)
        scale = start.denominator * step.denominator
        return Fraction(math.gcd(int(start * scale), int(step * scale)), scale)

    def _in_units(self, code: int) -> int:
        return int((Fraction(self.domain.minimum) + code * Fraction(self.domain.step)) / self.unit)

    def counters(self) -> tuple[Block, ...]:
        return (Block("sum", self._in_units(0), self._in_units(self.domain.size - 1)),)

    def count(self, rows: Rows) -> list[Totals]:
        rows, codes = self.with_value(rows)
        start = self._in_units(0)
        # With one bin, the second edge is outside the block's bounds and might not fit 64 bits.
        stride = self._in_units(1) - start if self.domain.size > 1 else 0
        return [rows.total(start + stride * codes)]

    def estimate(self, counters: list[int], noises: Sequence[Noise]) -> Estimates:
        return estimate_totals(counters, noises[0], self.unit)

    def describe(self, noises: Sequence[Noise]) -> str:
        return describe_totals(noises[0], self.unit) + self.binning()
