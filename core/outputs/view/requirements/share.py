"""Frequency ℓ-diversity and (α, k)-anonymity: no value has more than a given share of the known values."""

from fractions import Fraction

from fedanon.core.arrays import Ints, Mask
from fedanon.core.outputs.view.requirements.base import Counts, Requirement
from fedanon.crypto.circuits import all_of, non_negative
from fedanon.crypto.engine import Engine
from fedanon.crypto.shares import Bits, Sums


class Share(Requirement):
    """Tests each count against `most` times the total, and that the total is not zero."""

    def __init__(self, name: str, promise: str, most: Fraction) -> None:
        super().__init__(name, promise)
        self._top, self._bottom = most.as_integer_ratio()
        # A value's share is at most its pool's.
        self.pooled = 1 / most

    def reach(self, bound: int, overall: Ints | None) -> int:
        return bound * self._bottom

    async def holds(self, engine: Engine, counts: Counts[Sums]) -> Bits:
        known = counts.values.sum()[None]
        slack = Sums.join([known * self._top - counts.values * self._bottom, known - 1])
        return await all_of(engine, await non_negative(engine, slack, self.reach(counts.bound, None)))

    def shown(self, counts: Counts[Ints]) -> Mask:
        within: Mask = counts.values.max(axis=0) * self._bottom <= counts.values.sum(axis=0) * self._top
        return within


def frequency(l: Fraction) -> Share:
    """Frequency ℓ-diversity."""
    requirement = Share(f"frequency l = {float(l):.8g}", f"no value makes up more than 1/{float(l):.8g}", 1 / l)
    requirement.is_diversity = True
    return requirement
