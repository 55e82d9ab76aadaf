"""Recursive (c, ℓ)-diversity: the largest count is under c times the sum of the counts from the ℓ-th largest down."""

from fractions import Fraction

import numpy as np

from fedanon.core.arrays import Ints, Mask
from fedanon.core.outputs.view.requirements.base import Counts, Requirement
from fedanon.crypto.arithmetic import largest
from fedanon.crypto.circuits import non_negative
from fedanon.crypto.engine import Engine
from fedanon.crypto.shares import Bits, Sums


class Recursive(Requirement):
    """Finds the ℓ − 1 largest counts in secret. The rest is the total less those."""

    is_diversity, hands = True, 8

    def __init__(self, c: Fraction, l: int) -> None:
        promise = (
            f"the commonest value has fewer than {float(c):.8g} times the persons of all values from rank {l} down"
        )
        super().__init__(f"recursive l = {l} with c = {float(c):.8g}", promise)
        self._l, (self._top, self._bottom) = l, c.as_integer_ratio()
        # Pooling can only raise the largest count, and the sum of the ℓ − 1 largest.
        self.pooled = l + 1 / c

    def reach(self, bound: int, overall: Ints | None) -> int:
        return bound * max(self._top, self._bottom) + 1

    async def holds(self, engine: Engine, counts: Counts[Sums]) -> Bits:
        first = await largest(engine, counts.values, min(self._l - 1, len(counts.values)), counts.bound)
        slack = (counts.values.sum() - first.sum()) * self._top - first[0] * self._bottom
        return await non_negative(engine, slack - 1, self.reach(counts.bound, None))

    def shown(self, counts: Counts[Ints]) -> Mask:
        ranked = np.sort(counts.values, axis=0)[::-1]
        diverse: Mask = ranked[0] * self._bottom < ranked[self._l - 1 :].sum(axis=0) * self._top
        return diverse
