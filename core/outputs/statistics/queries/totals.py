"""Counts and sums: results that are a noisy counter itself, times a unit."""

import math
from collections.abc import Sequence
from fractions import Fraction

from fedanon.core.errors import InputError
from fedanon.core.outputs.statistics.estimates import Estimates, Value, deviation, half_width
from fedanon.core.outputs.statistics.queries.base import QueryKind, amount
from fedanon.core.outputs.statistics.queries.blocks import Adds, Block
from fedanon.core.outputs.statistics.queries.number import ValueKind
from fedanon.core.spec.shadows import Codes
from fedanon.crypto.noise import Noise


def estimate_totals(counters: list[int], noise: Noise, unit: Fraction) -> Estimates:
    """One cell for each counter. With a whole unit the results stay exact integers."""
    width = half_width(noise)
    top, bottom = unit.as_integer_ratio()

    def shifted(by: int) -> list[Value]:
        return [(n + by) * top if bottom == 1 else (n + by) * top / bottom for n in counters]

    return Estimates(shifted(0), shifted(-width), shifted(width))


def describe_totals(noise: Noise, unit: Fraction) -> str:
    """The plan's words for the error of such results."""
    width, sigma = half_width(noise) * float(unit), deviation(noise) * float(unit)
    return f"±{amount(width)} in each cell (standard deviation {amount(sigma)})."


class Count(QueryKind):
    """One counter, to which every row adds one."""

    counts_persons = True

    def check(self) -> None:
        if (column := self.query.column) is not None:
            raise InputError(f'{self.query.place}: a count takes no column. To count by value, use by = ["{column}"].')

    def counters(self) -> tuple[Block, ...]:
        return (Block("count"),)

    def adds(self, codes: Codes) -> list[Adds]:
        return [Adds()]

    def estimate(self, counters: list[int], noises: Sequence[Noise]) -> Estimates:
        return estimate_totals(counters, noises[0], Fraction(1))

    def describe(self, noises: Sequence[Noise]) -> str:
        return describe_totals(noises[0], Fraction(1))

    def reach(self, noises: Sequence[Noise], persons: float) -> float:
        return half_width(noises[0])


class Sum(ValueKind):
    """One counter, to which a row adds its value, in whole units."""

    starts_with_count = False

    @property
    def unit(self) -> Fraction:
        """The largest amount of which every value is a whole multiple."""
        start, step = Fraction(self.values.minimum), Fraction(self.values.step)
        scale = start.denominator * step.denominator
        return Fraction(math.gcd(int(start * scale), int(step * scale)), scale)

    def _in_units(self, code: int) -> int:
        return int(Fraction(self.values.lower(code)) / self.unit)

    def counters(self) -> tuple[Block, ...]:
        return (Block("sum", self._in_units(0), self._in_units(self.values.size - 1)),)

    def adds(self, codes: Codes) -> list[Adds]:
        start = self._in_units(0)
        # With one value, the second is outside the block's bounds and might not fit 64 bits.
        stride = self._in_units(1) - start if self.values.size > 1 else 0
        return [Adds(amount=start + stride * self.units(codes))]

    def estimate(self, counters: list[int], noises: Sequence[Noise]) -> Estimates:
        return estimate_totals(counters, noises[0], self.unit)

    def describe(self, noises: Sequence[Noise]) -> str:
        return describe_totals(noises[0], self.unit)

    def reach(self, noises: Sequence[Noise], persons: float) -> float:
        return half_width(noises[0]) * float(self.unit)
