"""β-likeness: no value's share is over 1 + β times its share in the whole view."""

from fractions import Fraction

from fedanon.core.arrays import Ints, Mask
from fedanon.core.outputs.view.requirements.base import Counts, slices
from fedanon.core.outputs.view.requirements.relative import WIDEST, Relative, by_slot, cross_products
from fedanon.crypto.circuits import all_of, non_negative
from fedanon.crypto.engine import Engine
from fedanon.crypto.shares import Bits, Sums


class Likeness(Relative):
    """Tests cM ≤ (1 + β) mC for every value."""

    def __init__(self, beta: Fraction) -> None:
        self._top, self._bottom = (1 + beta).as_integer_ratio()
        promise = f"no value's share is over {1 + float(beta):.8g} times its share in the whole view"
        super().__init__(f"beta = {float(beta):.8g}", promise, self._top)

    async def at_root(self, engine: Engine, values: Sums) -> Bits:
        known, verdicts = values.sum(), []
        for part in slices(len(values), known.size):
            own, usual = await cross_products(engine, values[part], known)
            slack = usual * self._top - own * self._bottom
            verdicts.append(await all_of(engine, await non_negative(engine, slack, WIDEST)))
        return await all_of(engine, Bits.stack(verdicts))

    async def below_root(self, engine: Engine, counts: Counts[Sums], overall: Ints) -> Bits:
        allowed = counts.values.sum() * (by_slot(counts.codes, overall) * self._top)
        slack = allowed - counts.values * (int(overall.sum()) * self._bottom)
        return await all_of(engine, await non_negative(engine, slack, self.reach(counts.bound, overall)))

    def shown(self, counts: Counts[Ints]) -> Mask:
        assert counts.overall is not None
        allowed = counts.values.sum(axis=0) * by_slot(counts.codes, counts.overall) * self._top
        alike: Mask = (counts.values * int(counts.overall.sum()) * self._bottom <= allowed).all(axis=0)
        return alike
