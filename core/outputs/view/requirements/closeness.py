"""t-closeness: the earth mover's distance from a group's distribution to the whole view's is at most t."""

from fractions import Fraction

import numpy as np

from fedanon.core.arrays import Ints, Mask
from fedanon.core.outputs.view.requirements.base import Counts, slices
from fedanon.core.outputs.view.requirements.excess import in_excess
from fedanon.core.outputs.view.requirements.relative import WIDEST, Relative, by_slot, cross_products
from fedanon.crypto.arithmetic import positive_sum, widened
from fedanon.crypto.circuits import non_negative
from fedanon.crypto.engine import Engine
from fedanon.crypto.shares import Bits, Sums


class Closeness(Relative):
    """For categories, any two of which are one step apart. The distance is then the sum of the shares' excesses.

    Distances are in units of 1/(mM × steps), where `steps` lie between the two furthest values.
    """

    def __init__(self, t: Fraction, steps: int = 1) -> None:
        self.t, (self._top, self._bottom) = t, (t * steps).as_integer_ratio()
        promise = f"the distribution is within t = {float(t):g} of the whole view's"
        super().__init__(f"t = {float(t):g}", promise, steps * self._bottom)

    async def at_root(self, engine: Engine, values: Sums) -> Bits:
        known = values.sum()
        distance, allowed = await self.root_distance(engine, values, known), await engine.multiply(known, known[:1])
        return await non_negative(engine, allowed * self._top - distance * self._bottom, WIDEST)

    def reach_below_root(self, bound: int, everyone: int) -> int:
        return max(bound**2 + 1, everyone)

    async def below_root(self, engine: Engine, counts: Counts[Sums], overall: Ints) -> Bits:
        everyone = int(overall.sum())
        known, distance = await self.distance(engine, counts, overall)
        slack = known * (everyone * self._top) - distance * self._bottom
        return await non_negative(engine, slack, self.widest(counts.bound, everyone))

    def shown(self, counts: Counts[Ints]) -> Mask:
        assert counts.overall is not None
        allowed = counts.values.sum(axis=0) * int(counts.overall.sum()) * self._top
        close: Mask = self.shown_distance(counts, counts.overall) * self._bottom <= allowed
        return close

    async def root_distance(self, engine: Engine, values: Sums, known: Sums) -> Sums:
        """By group and lane, its distance from the first group, whose counts are secret too."""
        distance = known * 0
        for part in slices(len(values), known.size):
            own, usual = await cross_products(engine, values[part], known)
            distance += await positive_sum(engine, own - usual, WIDEST)
        return distance

    async def distance(self, engine: Engine, counts: Counts[Sums], overall: Ints) -> tuple[Sums, Sums]:
        """By group and lane, its known values and its distance from the whole view's public counts, in wide shares."""
        sums = await widened(engine, await in_excess(engine, counts, overall))
        known, own, usual = sums[0], sums[1], sums[2]
        return known, own * int(overall.sum()) - await engine.multiply(known, usual)

    def shown_distance(self, counts: Counts[Ints], overall: Ints) -> Ints:
        """The same distance, from published counts."""
        gaps = counts.values * int(overall.sum()) - counts.values.sum(axis=0) * by_slot(counts.codes, overall)
        distance: Ints = np.maximum(gaps, 0).sum(axis=0)
        return distance
