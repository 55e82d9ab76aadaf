"""Frequency ℓ-diversity and (α, k)-anonymity: no value has more than a given share of the known values."""

from fractions import Fraction

from fedanon.core.parts.ragged import Ints
from fedanon.core.parts.view.requirements.base import Counts, Requirement, pools_for
from fedanon.core.spec.column import Column
from fedanon.core.spec.view import exact
from fedanon.crypto.circuits import all_of, non_negative
from fedanon.crypto.engine import Engine
from fedanon.crypto.shares import Bits, Sums


class Share(Requirement):
    def __init__(self, name: str, most: Fraction) -> None:
        super().__init__(name)
        self._top, self._bottom = most.as_integer_ratio()
        # A value's share is at most its pool's.
        self.pooled = pools_for(1 / most)

    def reach(self, bound: int, overall: Ints | None) -> int:
        return bound * self._bottom

    async def holds(self, engine: Engine, counts: Counts[Sums]) -> Bits:
        known = counts.values.sum()[None]
        slack = Sums.join([known * self._top - counts.values * self._bottom, known - 1])
        return await all_of(engine, await non_negative(engine, slack, self.reach(counts.bound, None)))

    def shown(self, counts: Counts[Ints]) -> Ints:
        within: Ints = counts.values.max(axis=0) * self._bottom <= counts.values.sum(axis=0) * self._top
        return within


def asked(column: Column) -> list[Requirement]:
    rules, found = column.rules, list[Requirement]()
    if rules.l and rules.diversity == "frequency":
        found.append(Share(f"frequency l = {rules.l:.8g}", 1 / exact(rules.l)))
    if rules.alpha:
        found.append(Share(f"alpha = {rules.alpha:g}", exact(rules.alpha)))
    return found
