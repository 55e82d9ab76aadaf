"""Rounded ends: a number's label reaches past its values, so that neither end is known to be anyone's.

Each end moves outward to a multiple of the *grain*, and on to a cut or the domain's limit that is then less than a
grain away. The grain is the largest power of two that is at most an eighth of the label so rounded. So it follows from
the label, which tells no more than in which stretch of at least one grain each true end lies.

A class within another has no larger grain, and its label lies within the other's. So an inner node's label is that of
its leaves' labels together, rounded again.

Where some of a class lack the value, a single person may have it, and a narrow label would be theirs. Such a class
takes the grain of the whole column, and in a long list of categories it takes no narrow node. Every class above it
has missing values too, so the labels still nest.
"""

from dataclasses import dataclass

import numpy as np

from fedanon.core.arrays import Ints, Mask
from fedanon.core.outputs.view.state.axis import CategoryAxis
from fedanon.core.outputs.view.state.means import MOST_VALUES

GRAINS = 8  # the fewest in a label


@dataclass(frozen=True)
class Limits:
    """By class, the bins from `start` to before `stop` that its cuts leave of a number with `size` bins."""

    start: Ints
    stop: Ints
    size: int

    def grain(self, first: Ints, last: Ints, missing: Mask) -> Ints:
        """By class, from its first and last bin, or from any label that holds them as a bound from above."""
        found = np.ones_like(first)
        for power in range(1, (int((self.stop - self.start).max(initial=0)) // GRAINS).bit_length()):
            low, high = self.outward(first, last, 1 << power)
            found[high + 1 - low >= GRAINS << power] = 1 << power
        found[missing] = 1 << (self.size // (2 * GRAINS)).bit_length()
        return found

    def rounded(self, first: Ints, last: Ints, missing: Mask) -> tuple[Ints, Ints]:
        """By class, the first and last bin of its label."""
        return self.outward(first, last, self.grain(first, last, missing))

    def outward(self, first: Ints, last: Ints, grain: Ints | int) -> tuple[Ints, Ints]:
        """Likewise at a given grain."""
        start, stop = first // grain * grain, (last // grain + 1) * grain
        start = np.where(start - self.start < grain, self.start, start)
        return start, np.where(self.stop - stop < grain, self.stop, stop) - 1


@dataclass(frozen=True)
class WideNodes:
    """Those with at least one in `MOST_VALUES` of a category's values. A shorter list's shares show single ones."""

    axis: CategoryAxis

    def rounded(self, first: Ints, last: Ints, missing: Mask) -> tuple[Ints, Ints]:
        """By class, the same positions or, with missing values, those of the lowest wide node above both."""
        axis, above = self.axis, self.axis.node[:, first]
        is_too_low = (above != axis.node[:, last]) | ((axis.stop[above] - axis.start[above]) * MOST_VALUES < axis.size)
        node = axis.node[is_too_low.sum(axis=0), first]
        return np.where(missing, axis.start[node], first), np.where(missing, axis.stop[node] - 1, last)


Widening = Limits | WideNodes
