"""Whether groups of persons meet every requirement, in secret."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fedanon.core.arrays import Ints
from fedanon.core.outputs.view.opening.slots import Slots, pools
from fedanon.core.outputs.view.requirements import Counts
from fedanon.core.outputs.view.state.classes import Classes, ViewLayout
from fedanon.crypto.circuits import all_of, is_zero, non_negative, signed_bits
from fedanon.crypto.engine import Engine, together
from fedanon.crypto.shares import Bits, Sums, ring


@dataclass(frozen=True)
class Judge:
    """Judges parts of some classes. `overall` is the whole view's counts by ruled column, unknown at the root."""

    layout: ViewLayout
    slots: Sequence[Slots]
    bound: int
    overall: Sequence[Ints | None]

    @classmethod
    def of(cls, layout: ViewLayout, classes: Classes, overall: Sequence[Ints] | None) -> "Judge":
        """The judge for these classes."""
        # The root is judged exactly, or a release that is possible could be refused.
        slots = [
            Slots(column, held, None if overall is None else pools(requirements, layout.settings.k))
            for column, held, requirements in zip(layout.ruled, classes.held, layout.requirements, strict=True)
        ]
        return cls(layout, slots, int(classes.sizes.max()), [None] * len(slots) if overall is None else overall)

    def take(self, classes: Ints, bound: int) -> Self:
        """The judge for some of its classes, none of which is larger than the bound."""
        return replace(self, slots=[slots.take(classes) for slots in self.slots], bound=bound)

    @property
    def dtype(self) -> np.dtype[np.unsignedinteger]:
        """The narrowest shares in which no requirement's arithmetic wraps."""
        columns = zip(self.layout.requirements, self.overall, strict=True)
        reaches = [rule.reach(self.bound, overall) for rules, overall in columns for rule in rules]
        return ring(signed_bits(max([self.bound, *reaches])))

    async def valid(self, engine: Engine, counts: Sequence[Sums], class_of: Ints, sides: int) -> Bits:
        """Whether, in each lane, every group passes, or is an empty remainder.

        Each ruled column has counts of shape (depth, groups, lanes); with none, there is one array of one slot.
        The first groups are the `sides` themselves, and the others are what an insider is left with.
        `class_of` gives each lane's class.
        """
        sizes = counts[0].sum()
        tests = [non_negative(engine, sizes - self.layout.settings.k, max(self.bound, self.layout.settings.k))]
        for column, slots, rules, overall in zip(
            counts, self.slots, self.layout.requirements, self.overall, strict=False
        ):
            most = np.minimum(slots.known[:, class_of], self.bound)  # a refinement knows only a larger group's counts
            known = Counts(column[: slots.width], self.bound, slots.codes[:, class_of], overall, most)
            tests += [rule.holds(engine, known) for rule in rules]
            if not all(rule.pooled for rule in rules):
                tests.append(non_negative(engine, known.values.sum() - 1, self.bound))
        if len(sizes) == sides:
            passed = Bits.join(await together(*tests))
        else:
            empty, *verdicts = await together(is_zero(engine, sizes[sides:], self.bound), *tests)
            passed = await all_of(engine, Bits.stack(verdicts))
            # An empty group is never large enough, so XOR serves as OR.
            passed = Bits.join([passed[:sides], passed[sides:] ^ empty])
        return await all_of(engine, passed)
