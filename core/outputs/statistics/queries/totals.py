"""Results that are a noisy counter itself, times a unit."""

from fractions import Fraction

from fedanon.core.outputs.statistics.error import deviation, half_width
from fedanon.core.outputs.statistics.estimates import Estimates, Value
from fedanon.core.outputs.statistics.queries.base import amount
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
