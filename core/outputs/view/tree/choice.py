"""Choosing each class's best valid cut. No count, verdict or gain is opened: only the winner's place."""

from dataclasses import replace
from functools import partial

import numpy as np

from fedanon.core.arrays import Ints
from fedanon.core.outputs.ragged import batches
from fedanon.core.outputs.view.opening.draws import Draws
from fedanon.core.outputs.view.opening.grids import Bins, Histogram, prefix_sums
from fedanon.core.outputs.view.opening.validity import Judge
from fedanon.core.outputs.view.state.classes import Classes, Cuts
from fedanon.core.outputs.view.strata import comes_first
from fedanon.core.outputs.view.tree.coins import has_coins, not_set_back, vetoed
from fedanon.core.outputs.view.tree.gains import SCORE_BITS, jitter_bits, score_table
from fedanon.core.outputs.view.tree.shortlist import Shortlist, hands_of
from fedanon.crypto.argmax import argmax
from fedanon.crypto.circuits import add, non_negative
from fedanon.crypto.engine import Engine, together
from fedanon.crypto.shares import Bits, Sums, to_planes

# The bytes of counts in a slice, and the slices that share their rounds. Together they bound a trustee's memory.
_SLICE, _AT_ONCE = 2**23, 8


class Choice:
    """One batch's choice: the `grid` that the sites fill in, and the circuit that picks the winners from it."""

    def __init__(self, judge: Judge, classes: Classes, cuts: Cuts, draws: Draws) -> None:
        self._judge, self._classes, self._cuts, self._draws = judge, classes, cuts, draws
        self._comes_first = comes_first(judge.layout, cuts)
        # Chance has no say among cuts where each class has only one.
        self._has_rivals = bool((np.diff(cuts.class_of) == 0).any())
        # By cut, four bins: where its interval starts and stops, and where its class's bins start and stop.
        self._edges = np.zeros((4, len(cuts)), np.int64)
        slabs, offset = [], 0
        for column, axis in enumerate(judge.layout.axes):
            if len(own := np.flatnonzero(cuts.column == column)):
                bins = Bins(axis, cuts.class_of[own], cuts.start[own], cuts.stop[own], 0, axis.size + 1)
                self._edges[:, own] = np.stack(bins.edges) + offset
                slabs.append(bins.slab)
                offset += bins.slab.cells
        self._columns, self._shortlist = len(slabs), None
        if (hands := hands_of(judge.layout, cuts)) is not None:
            self._shortlist = Shortlist(judge, classes.sizes, cuts, hands, self._edges)
        by_slot = [slots.across(slab) for slots in judge.slots for slab in slabs]
        self.grid = Histogram(classes.nodes, by_slot or slabs)

    async def winners(self, engine: Engine, histogram: Sums) -> Bits:
        """For each class, 0 for "none" or the place of its best valid cut, counting from 1."""
        sums = by_slot = self._prefix_sums(histogram)
        if self._shortlist:
            sums = [by_slot[0].sum()[None]]
        bytes_per_cut = 2 * sum(column[..., 0].size * column.dtype.itemsize for column in sums) + 128
        parts = list(batches(np.full(len(self._cuts), bytes_per_cut), _SLICE))
        # Wide shares are those of rules whose circuits hold many times a slice's bytes.
        at_once = _AT_ONCE if self._shortlist or histogram.dtype.itemsize <= 2 else 1

        async def all_bids() -> Bits:
            bids = list[Bits]()
            for first in range(0, len(parts), at_once):
                bids += await together(*(self._bids(engine, sums, part) for part in parts[first : first + at_once]))
            return Bits.chain(bids)

        bids, vetoes = await together(all_bids(), self._vetoes(engine, histogram))
        if self._shortlist:
            bids = Bits.join([bids[:-1], (await self._shortlist.passed(engine, bids, by_slot))[None]])
        return await self._best(engine, bids, vetoes)

    async def _vetoes(self, engine: Engine, histogram: Sums) -> Bits:
        """By class, whether it takes no cut, however valid."""
        if has_coins(layout := self._judge.layout):
            return await vetoed(engine, self._draws, layout, self._classes, self._cuts)
        return engine.public(np.zeros(len(self._classes), bool))

    async def _bids(self, engine: Engine, sums: list[Sums], part: slice) -> Bits:
        """For a slice of the cuts, what each bids: its score, under its validity."""
        cuts = self._cuts.take(np.arange(part.start, part.stop))
        sides = [column.map(partial(self._sides, part)) for column in sums]
        # The first group is everyone who answers yes, and any one column's slots add up to them.
        yes_count = sides[0][:, 0].sum()
        # Classes come by size, so most slices need fewer bits than their batch.
        judge = replace(self._judge, bound=int(self._classes.sizes[cuts.class_of].max()))
        if self._shortlist:
            judge = replace(judge, slots=[])  # which tests k alone
        tests = [self._score(engine, cuts, yes_count), self._valid(engine, judge, sides, cuts)]
        if has_coins(judge.layout) and self._has_rivals:
            tests.insert(1, not_set_back(engine, self._draws, self._classes, cuts))
        score, *flags = await together(*tests)
        if self._comes_first.any():
            flags.insert(0, engine.public(self._comes_first[part]))
        # Each flag outweighs all beneath it. Validity is the top one, so any valid cut beats every invalid one.
        return Bits.join([score, Bits.stack(flags)])

    async def _valid(self, engine: Engine, judge: Judge, sides: list[Sums], cuts: Cuts) -> Bits:
        """By cut, whether it may be taken."""
        return await judge.valid(engine, sides, cuts.class_of, sides=2)

    async def _best(self, engine: Engine, bids: Bits, vetoes: Bits) -> Bits:
        """By class, the place of its highest bid.

        "None" stands first in each, and ties with the best invalid bid or, under a veto, with the best of all.
        """
        classes = len(self._classes)
        nones = Bits.join([engine.public(np.ones((len(bids) - 1, classes), bool)), vetoes[None]])
        source = np.argsort(np.concatenate([np.arange(classes), self._cuts.class_of]), kind="stable")
        lengths = np.bincount(self._cuts.class_of, minlength=classes) + 1
        return await argmax(engine, Bits.chain([nones, bids]).take(source), lengths)

    def _prefix_sums(self, histogram: Sums) -> list[Sums]:
        """By ruled column, the persons in all earlier bins, as (slots, groups, bins of all quasi-identifiers)."""
        slabs, sums = self.grid.split(histogram), []
        widths = [slots.depth for slots in self._judge.slots] or [1]
        for index, width in enumerate(widths):
            own = slabs[index * self._columns : (index + 1) * self._columns]
            by_group = Sums.join([slab.reshape(len(slab), width, -1) for slab in own], axis=-1)
            sums.append(by_group.map(lambda counts: prefix_sums(counts.swapaxes(0, 1))))
        return sums

    def _sides(self, part: slice, sums: Ints) -> Ints:
        """The counts on both sides of some cuts, as (slots, 2 × groups, cuts): each group's yes, then its no."""
        start, stop, class_start, class_stop = (sums.take(edge, axis=-1) for edge in self._edges[:, part])
        yes = stop - start
        no = class_stop - class_start - yes
        slots, _, cuts = yes.shape
        return np.stack([yes, no], axis=2).reshape(slots, -1, cuts)

    async def _score(self, engine: Engine, cuts: Cuts, yes_count: Sums) -> Bits:
        """By cut, its entry in the public table of scores for its secret count, plus the jitter."""
        layout = self._judge.layout
        first_class, last_class = int(cuts.class_of[0]), int(cuts.class_of[-1])
        sizes = self._classes.sizes[first_class : last_class + 1]
        heaviest = max(axis.weight for axis in layout.axes)
        class_of = cuts.class_of - first_class
        table = score_table(class_of, cuts.yes_drop, cuts.no_drop, sizes, layout.settings.k, heaviest)
        score = engine.constant(to_planes(table.scores[0], SCORE_BITS), len(cuts))
        if len(table.edges):
            # Each edge that the count has reached flips the bits in which the next score differs.
            reached = await non_negative(engine, yes_count - table.edges, int(sizes.max()))
            flips = to_planes(table.scores[1:] ^ table.scores[:-1], SCORE_BITS)
            score ^= (reached[None] & flips).parity(1)
        if (bits := jitter_bits(layout.settings.randomness)) and self._has_rivals:
            # The jitter blunts reasoning backwards from the chosen cuts.
            jitter = self._draws.of("jitter").secret(
                engine.seat, self._classes.paths[cuts.class_of], cuts.fingerprints, bits
            )
            zeros = engine.public(np.zeros((SCORE_BITS - bits, len(cuts)), bool))
            score = await add(engine, score, Bits.join([jitter, zeros]))
        return score
