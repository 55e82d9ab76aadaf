"""Choosing each class's best valid cut. No count, verdict or gain is opened: only the winner's place."""

import numpy as np

from fedanon.core.parts.ragged import batches
from fedanon.core.parts.view.opening.grids import Bins, Histogram, before
from fedanon.core.parts.view.opening.validity import Judge
from fedanon.core.parts.view.state.classes import Classes, Cuts
from fedanon.core.parts.view.v1.gains import SCORE_BITS, jitter_bits, score_table
from fedanon.core.parts.view.v1.jitter import jitter
from fedanon.core.protocol.context import Context
from fedanon.crypto.argmax import argmax
from fedanon.crypto.circuits import add, non_negative
from fedanon.crypto.engine import Engine, together
from fedanon.crypto.shares import Bits, Sums, to_planes

# The bytes of counts that go through the circuits at once, which bounds a trustee's memory.
_SLICE = 2**23


class Choice:
    def __init__(self, judge: Judge, classes: Classes, cuts: Cuts) -> None:
        self._judge, self._classes, self._cuts = judge, classes, cuts
        self._edges = np.zeros((4, len(cuts)), np.int64)
        layers, offset = [], 0
        for column, axis in enumerate(judge.layout.axes):
            if len(own := np.flatnonzero(cuts.column == column)):
                bins = Bins(axis, cuts.who[own], cuts.start[own], cuts.stop[own], 0, axis.size + 1)
                self._edges[:, own] = np.stack(bins.edges) + offset
                layers.append(bins.layer)
                offset += bins.layer.cells
        self._columns = len(layers)
        self.grid = Histogram(classes.nodes, [s.across(layer) for s in judge.slots for layer in layers] or layers)

    async def winners(self, ctx: Context, engine: Engine, histogram: Sums) -> Bits:
        """For each class, 0 for "none" or the place of its best valid cut, counting from 1."""
        sums = self._prefix_sums(histogram)
        cost = 2 * sum(column.share[..., 0].nbytes for column in sums) + 128
        entries = []
        for part in batches(np.full(len(self._cuts), cost), _SLICE):
            cuts, sides = self._cuts.take(np.arange(part.start, part.stop)), [self._sides(s, part) for s in sums]
            valid, score = await together(
                self._judge.valid(engine, sides, cuts.who, sides=2),
                self._score(ctx, engine, cuts, sides[0][:, 0].sum()),
            )
            entries.append(Bits.join([score, valid[None]]))
        # Validity is a score's top bit. "None" stands first in each class and ties with the best invalid score.
        none = Bits.public(engine.seat, to_planes(np.array([2**SCORE_BITS - 1]), SCORE_BITS + 1), 1)
        lengths = np.bincount(self._cuts.who, minlength=len(self._classes)) + 1
        lanes = np.zeros(lengths.sum(), np.int64)
        lanes[np.arange(len(self._cuts)) + self._cuts.who + 1] = np.arange(len(self._cuts)) + 1
        return await argmax(engine, Bits.chain([none, *entries]).take(lanes), lengths)

    def _prefix_sums(self, histogram: Sums) -> list[Sums]:
        """By ruled column, of shape (slots + 1, groups, bins of all quasi-identifiers)."""
        layers, sums = self.grid.split(histogram), []
        for index, width in enumerate([slots.width + 1 for slots in self._judge.slots] or [1]):
            own = layers[index * self._columns : (index + 1) * self._columns]
            joined = np.concatenate([layer.share.reshape(len(layer), width, -1) for layer in own], axis=-1)
            sums.append(Sums(histogram.seat, before(joined.swapaxes(0, 1))))
        return sums

    def _sides(self, sums: Sums, part: slice) -> Sums:
        """The counts of yes and of no, as neighbouring groups."""
        start, stop, first, last = (sums.share.take(edge, axis=-1) for edge in self._edges[:, part])
        yes = stop - start
        return Sums(sums.seat, np.stack([yes, last - first - yes], axis=2).reshape(len(yes), -1, yes.shape[-1]))

    async def _score(self, ctx: Context, engine: Engine, cuts: Cuts, yes: Sums) -> Bits:
        layout, first = self._judge.layout, int(cuts.who[0])
        heaviest = max(axis.weight for axis in layout.axes)
        sizes = self._classes.sizes[first : int(cuts.who[-1]) + 1]
        table = score_table(cuts.who - first, cuts.yes_drop, cuts.no_drop, sizes, layout.settings.k, heaviest)
        score = Bits.public(engine.seat, to_planes(table.scores[0], SCORE_BITS), len(cuts))
        if len(table.edges):
            # Each edge that the count has reached flips the bits in which the next score differs.
            reached = await non_negative(engine, yes - table.edges, int(sizes.max()))
            score ^= (reached[None] & to_planes(table.scores[1:] ^ table.scores[:-1], SCORE_BITS)).parity(1)
        if bits := jitter_bits(layout.settings.randomness):
            noise = jitter(ctx, layout.release.digest, self._classes.paths[cuts.who], cuts.names, bits, SCORE_BITS)
            score = await add(engine, score, noise)
        return score
