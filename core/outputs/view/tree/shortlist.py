"""Rules that are costly in secret are tested on a few of a class's candidates, and nobody learns on which.

The candidates are dealt in turn to so many *hands*. Of each hand, only the best that passes k is tested further.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from fedanon.core.arrays import Ints
from fedanon.core.outputs.ragged import batches, starts, unroll
from fedanon.core.outputs.view.opening.validity import Judge
from fedanon.core.outputs.view.state.classes import Cuts, ViewLayout
from fedanon.crypto.argmax import argmax
from fedanon.crypto.circuits import all_of
from fedanon.crypto.engine import Engine, together
from fedanon.crypto.shares import Bits, Sums, to_planes

# The counts that go into one slice of hands, which bounds a trustee's memory.
_SLICE = 2**23


def hands_of(layout: ViewLayout, cuts: Cuts) -> Ints | None:
    """By cut, its hand, numbered class after class. None if every cut is tested against every rule."""
    counts = np.bincount(cuts.class_of)
    most = max((rule.hands for rules in layout.requirements for rule in rules), default=0)
    if not 0 < most < counts.max():
        return None
    class_of, place = unroll(counts)
    hands: Ints = starts(np.minimum(counts, most))[class_of] + place % most
    return hands


class Shortlist:
    """`edges` are the bins where each cut's interval starts and stops, and where its class's bins start and stop."""

    def __init__(self, judge: Judge, sizes: Ints, cuts: Cuts, hands: Ints, edges: Ints) -> None:
        self._judge, self._sizes, self._hands = judge, sizes, hands
        self._by_hand, self._lengths = np.argsort(hands, kind="stable"), np.bincount(hands)
        self._edges, self._first = edges[:, self._by_hand], np.append(starts(self._lengths), len(hands))
        self._class_of = cuts.class_of[self._by_hand[self._first[:-1]]]

    async def passed(self, engine: Engine, bids: Bits, sums: list[Sums]) -> Bits:
        """By cut, whether it has the highest bid of its hand, that bid is valid, and it meets every requirement.

        `sums` are, by ruled column, the persons in all earlier bins, as (slots, groups, bins).
        """
        best = await argmax(engine, bids.take(self._by_hand), self._lengths)
        hand, place = unroll(self._lengths)
        is_best = ~(best.take(hand) ^ to_planes(place, len(best)))
        leads = await all_of(engine, Bits.join([is_best, bids[-1:].take(self._by_hand)]))
        factors = await engine.lift(leads, sums[0].dtype)
        by_bin = [column.map(lambda share: np.ascontiguousarray(np.moveaxis(share, -1, 0))) for column in sums]
        verdicts = []
        for part in batches(self._lengths * sum(column[0].size for column in by_bin), _SLICE):
            sides = await together(*(self._sides(engine, factors, column, part) for column in by_bin))
            judge = replace(self._judge, bound=int(self._sizes[self._class_of[part]].max()))
            verdicts.append(await judge.valid(engine, sides, self._class_of[part], sides=2))
        return await engine.both(leads.take(np.argsort(self._by_hand)), Bits.chain(verdicts).take(self._hands))

    async def _sides(self, engine: Engine, factors: Sums, sums: Sums, hands: slice) -> Sums:
        """The counts on both sides of some hands' leading cuts, as (slots, 2 × groups, hands)."""
        first, cuts = self._first[hands], slice(self._first[hands.start], self._first[hands.stop])
        yes = sums.map(_between(*self._edges[:2, cuts]))
        by_hand = partial(np.add.reduceat, indices=first - cuts.start, axis=0, dtype=sums.dtype)
        yes = await engine.multiply(factors[cuts][:, None, None], yes, by_hand)
        no = sums.map(_between(*self._edges[2:, first])) - yes
        sides = Sums.join([yes[..., None], no[..., None]], axis=-1).reshape(*yes.shape[:2], -1)
        return sides.map(lambda share: np.ascontiguousarray(np.moveaxis(share, 0, -1)))


def _between(start: Ints, stop: Ints) -> Callable[[Ints], Ints]:
    return lambda sums: sums.take(stop, axis=0) - sums.take(start, axis=0)
