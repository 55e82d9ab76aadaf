"""t-closeness for numbers and dates: the mean gap between the two cumulative distributions, over all bins."""

import numpy as np

from fedanon.core.arrays import Ints
from fedanon.core.outputs.view.requirements.base import Counts, slices
from fedanon.core.outputs.view.requirements.closeness import Closeness
from fedanon.core.outputs.view.requirements.relative import cross_products
from fedanon.crypto.arithmetic import positive_part
from fedanon.crypto.engine import Engine
from fedanon.crypto.shares import Sums

# Each value of the whole view costs every group a comparison. Beyond so many, a coarser distribution stands in for it.
EXACT_VALUES = 128


class OrderedCloseness(Closeness):
    """|gap| = 2 max(gap, 0) − gap."""

    def reach_below_root(self, bound: int, everyone: int) -> int:
        return self.widest(bound, everyone)

    async def root_distance(self, engine: Engine, values: Sums, known: Sums) -> Sums:
        running = values.map(_running)
        own, usual = await cross_products(engine, running.sum()[None], known)
        return await super().root_distance(engine, running, known) * 2 - (own - usual)[0]

    async def distance(self, engine: Engine, counts: Counts[Sums], overall: Ints) -> tuple[Sums, Sums]:
        """Exact, or else the distance to the stand-in plus the stand-in's own, which by the triangle is no less."""
        everyone, true, last = int(overall.sum()), np.cumsum(overall), len(overall) - 1
        grain = max(int(self.t * everyone / 16), 1) if np.count_nonzero(overall) > EXACT_VALUES else 1
        usual = np.minimum((true + grain // 2) // grain * grain, everyone)
        # The gap changes only at a step of either distribution.
        codes, steps = np.minimum(counts.codes, last), np.flatnonzero(np.diff(usual, prepend=0))
        bins = np.repeat(steps[:, None], codes.shape[1], axis=1)
        if grain > 1:
            bins = np.sort(np.vstack([bins, codes]), axis=0)
        widths, lanes = np.diff(bins, axis=0, append=last)[:, None], np.arange(codes.shape[1])
        passed = np.searchsorted((codes + lanes * len(overall)).T.ravel(), bins + lanes * len(overall), "right")
        running, known = Sums.join([counts.values[:1] * 0, counts.values.map(_running)]), counts.values.sum()
        distance = known * int(np.abs(usual - true)[:-1].sum())
        for part in slices(len(bins), known.size // 2 + 1):
            own = running[passed[part] - lanes * len(codes), :, lanes].map(lambda share: share.swapaxes(1, 2))
            gaps = own * everyone - known * usual[bins[part]][:, None]
            excess = await positive_part(engine, gaps, counts.bound * everyone)
            distance += ((excess * 2 - gaps) * widths[part]).sum()
        return known, distance

    def shown_distance(self, counts: Counts[Ints], overall: Ints) -> Ints:
        """From one of the class's values to the next, the gap falls, so it changes sign at most once."""
        usual, known = np.cumsum(overall), counts.values.sum(axis=0)
        area = np.append(0, np.cumsum(usual))
        edges = np.pad(counts.codes, ((1, 1), (0, 0)), constant_values=((0, len(overall)), (0, 0)))[:, None]
        start, stop = edges[:-1], edges[1:]
        own = np.pad(_running(counts.values), ((1, 0), (0, 0), (0, 0))) * usual[-1]
        turn = np.clip(np.searchsorted(usual, own // known, "right"), start, stop)
        above = own * (turn - start) - known * (area[turn] - area[start])
        below = known * (area[stop] - area[turn]) - own * (stop - turn)
        distance: Ints = (above + below).sum(axis=0)
        return distance


def _running(counts: Ints) -> Ints:
    return np.cumsum(counts, axis=0, dtype=counts.dtype)
