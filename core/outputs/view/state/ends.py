"""Rounded ends: a number's label reaches past its values, so that neither end is known to be anyone's.

Each end moves outward to a multiple of the *grain*, and on to a cut or the domain's limit that is then less than a
grain away. The grain is the largest power of two that is at most an eighth of the label so rounded. So it follows from
the label, which tells no more than in which stretch of at least one grain each true end lies.

A class within another has no larger grain, and its label lies within the other's. So an inner node's label is that of
its leaves' labels together, rounded again.
"""

from dataclasses import dataclass

import numpy as np

from fedanon.core.arrays import Ints

GRAINS = 8  # the fewest in a label


@dataclass(frozen=True)
class Limits:
    """By class, the bins from `start` to before `stop` that its cuts leave of one number."""

    start: Ints
    stop: Ints

    def grain(self, first: Ints, last: Ints) -> Ints:
        """By class, from its first and last bin, or from any label that holds them as a bound from above."""
        found = np.ones_like(first)
        for power in range(1, (int((self.stop - self.start).max(initial=0)) // GRAINS).bit_length()):
            low, high = self.outward(first, last, 1 << power)
            found[high + 1 - low >= GRAINS << power] = 1 << power
        return found

    def rounded(self, first: Ints, last: Ints) -> tuple[Ints, Ints]:
        """By class, the first and last bin of its label."""
        return self.outward(first, last, self.grain(first, last))

    def outward(self, first: Ints, last: Ints, grain: Ints | int) -> tuple[Ints, Ints]:
        """Likewise at a given grain."""
        start, stop = first // grain * grain, (last // grain + 1) * grain
        start = np.where(start - self.start < grain, self.start, start)
        return start, np.where(self.stop - stop < grain, self.stop, stop) - 1
