"""Distinct ℓ-diversity, or p-sensitivity: at least ℓ values occur."""

from fedanon.core.arrays import Ints, Mask
from fedanon.core.outputs.view.requirements.base import Counts, Requirement
from fedanon.crypto.circuits import at_least, is_zero
from fedanon.crypto.engine import Engine
from fedanon.crypto.shares import Bits, Sums


class Distinct(Requirement):
    """Counts the slots that are not empty."""

    is_diversity, pools_each = True, 2

    def __init__(self, l: int) -> None:
        super().__init__(f"distinct l = {l}", f"at least {l} different values occur")
        self._l = l
        # ℓ occupied pools hold at least ℓ values.
        self.pooled = l

    async def holds(self, engine: Engine, counts: Counts[Sums]) -> Bits:
        # A slot holds far fewer persons than its class, and every bit of the bound costs an AND.
        fullest = counts.bound if counts.most is None else min(int(counts.most.max()), counts.bound)
        return await at_least(engine, ~await is_zero(engine, counts.values, fullest), self._l)

    def shown(self, counts: Counts[Ints]) -> Mask:
        enough: Mask = (counts.values > 0).sum(axis=0) >= self._l
        return enough
