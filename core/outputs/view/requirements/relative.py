"""What the requirements that compare a group with the whole view have in common."""

import math
from dataclasses import replace

import numpy as np

from fedanon.core.arrays import Ints
from fedanon.core.outputs.view.requirements.base import Counts, Requirement
from fedanon.crypto.circuits import non_negative
from fedanon.crypto.engine import Engine, together
from fedanon.crypto.shares import Bits, Sums

WIDEST = 2**63 - 1


class Relative(Requirement):
    """Shares c/m and C/M are compared as cM and mC. No value may exceed `factor` times mM."""

    most_persons: int
    hands = 20

    def __init__(self, name: str, promise: str, factor: int) -> None:
        super().__init__(name, promise)
        self._factor = factor
        self.most_persons = math.isqrt(WIDEST // factor)

    def reach(self, bound: int, overall: Ints | None) -> int:
        return WIDEST if overall is None else self.reach_below_root(_most_known(bound, overall), int(overall.sum()))

    def reach_below_root(self, bound: int, everyone: int) -> int:
        """As `reach`, once it is public how many known values the whole view has."""
        return self.widest(bound, everyone)

    def widest(self, bound: int, everyone: int) -> int:
        """The largest magnitude in a comparison of shares."""
        return bound * everyone * self._factor

    async def holds(self, engine: Engine, counts: Counts[Sums]) -> Bits:
        if counts.overall is not None:
            known = replace(counts, bound=_most_known(counts.bound, counts.overall))
            return await self.below_root(engine, known, counts.overall)
        values = counts.values
        everyone = values[:, [0] * values.shape[1]].sum()
        fits = non_negative(engine, -everyone + self.most_persons, max(counts.bound, self.most_persons))
        if values.shape[1] == 1:  # the whole view is like itself
            return await fits
        # With too many persons the products wrap, and the verdict on them is dropped.
        return await engine.both(*await together(fits, self.at_root(engine, values)))

    async def at_root(self, engine: Engine, values: Sums) -> Bits:
        """The verdicts while the whole view's counts, the first group's, are still secret."""
        raise NotImplementedError

    async def below_root(self, engine: Engine, counts: Counts[Sums], overall: Ints) -> Bits:
        """The verdicts once the whole view's count of each value, `overall`, is public."""
        raise NotImplementedError


def _most_known(bound: int, overall: Ints) -> int:
    """A class's size counts missing values too, and the root's limit on persons does not."""
    return min(bound, int(overall.sum()))


async def cross_products(engine: Engine, values: Sums, known: Sums) -> list[Sums]:
    """At the root, cM and mC for some slots."""
    return await together(engine.multiply(values, known[None, :1]), engine.multiply(known[None], values[:, :1]))


def by_slot(codes: Ints, overall: Ints) -> Ints:
    """The whole view's count of each slot's value, of shape (slots, 1, lanes)."""
    return np.append(overall, 0)[codes][:, None]
