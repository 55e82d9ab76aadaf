"""Randomised response over a column's values: its chances, and the way back from published counts to true shares.

Every member writes these figures into the report, so they use only arithmetic that rounds alike on every machine.
"""

import math
from dataclasses import dataclass
from decimal import ROUND_CEILING, Context, Decimal
from functools import cached_property
from typing import Self

from fedanon.core.spec.column import Column

TICKETS = 2**64
_Z = 1.959963984540054  # 95% of a normal distribution is within so many standard deviations


@dataclass(frozen=True)
class Response:
    """The true value is e^ε times as likely to be published as any one other. `values` counts missing as one."""

    epsilon: float
    values: int

    @classmethod
    def of(cls, column: Column) -> Self:
        assert column.randomize is not None
        return cls(column.randomize, column.domain.size + 1)

    @cached_property
    def tickets(self) -> int:
        """How many of all `TICKETS` each other value has. It is rounded up, so the true ratio is never above e^ε."""
        exactly = Context(prec=60)
        total = exactly.add(exactly.exp(Decimal(str(self.epsilon))), self.values - 1)
        return int(exactly.divide(TICKETS, total).to_integral_value(ROUND_CEILING))

    @property
    def kept(self) -> float:
        """The chance that the true value is published."""
        return (TICKETS - (self.values - 1) * self.tickets) / TICKETS

    @property
    def other(self) -> float:
        """The chance of each other value."""
        return self.tickets / TICKETS

    def corrected(self, published: float) -> float:
        """The unbiased estimate of a true share, from the published one. It can be under 0 or over 1."""
        return (published - self.other) / (self.kept - self.other)

    def interval(self, count: int, persons: int) -> tuple[float, float]:
        """The true shares among these persons under which the count is not surprising, at 95%.

        It is a score interval, with half a person added for continuity. If a share s is expected to be published, one
        person's variance is kept · other + slope · s.
        """
        slope, ends = 1 - self.kept - self.other, []
        shift = _Z * _Z * slope / (2 * persons)
        for side in (-1, 1):
            seen = min(max(count + side / 2, 0), persons) / persons
            reach = math.sqrt(_Z * _Z * (self.kept * self.other + slope * seen) / persons + shift * shift)
            ends.append(self.corrected(seen + shift + side * reach))
        return ends[0], ends[1]

    def margin(self, persons: int) -> float:
        """Half the width of a rare value's interval."""
        low, high = self.interval(round(self.other * persons), persons)
        return (high - low) / 2
