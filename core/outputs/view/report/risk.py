"""What a view's classes give away about one sensitive column. Shares are of known values: missing is no finding."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from fedanon.core.arrays import Ints, Mask
from fedanon.core.outputs.ragged import batches, starts, unroll
from fedanon.core.outputs.view.state.axis import CategoryAxis, axis_of
from fedanon.core.outputs.view.state.classes import Held
from fedanon.core.page.wording import percent, shortened
from fedanon.core.spec.column import Column

SKEW_POINTS = 40
NARROW_PARTS = 10
# The rows that are counted at once, which bounds the memory.
_ROWS = 2**20


@dataclass(frozen=True)
class Weakness:
    """Classes with one kind of weakness, the worst first, and what each of the first few gives away."""

    what: str
    classes: Ints
    findings: list[str]


@dataclass(frozen=True)
class Inference:
    """A cell is one known value in one class. Cells are sorted by class, and `first` starts each class that has any."""

    column: Column
    class_of: Ints
    value: Ints
    count: Ints
    first: Ints

    @classmethod
    def of(cls, column: Column, sizes: Ints, codes: Ints) -> Self:
        first, parts = starts(sizes), []
        for part in batches(sizes, _ROWS):
            class_of, _ = unroll(sizes[part])
            own = codes[first[part.start] :][: len(class_of)]
            parts.append(Held.of(len(sizes[part]), column.domain.size, class_of, own, np.ones_like(own)))
        held = Held.join(parts)
        class_of = np.repeat(np.arange(len(sizes)), held.lengths)
        return cls(column, class_of, held.codes, held.counts, starts(held.lengths)[held.lengths > 0])

    @cached_property
    def overall(self) -> Ints:
        return np.bincount(self.value, self.count, self.column.domain.size).astype(np.int64)

    @cached_property
    def known(self) -> Ints:
        return np.add.reduceat(self.count, self.first)

    @cached_property
    def commonest(self) -> Ints:
        return np.maximum.reduceat(self.count, self.first)

    @cached_property
    def distinct(self) -> Ints:
        return np.diff(self.first, append=len(self.class_of))

    def weaknesses(self, examples: int) -> list[Weakness]:
        found = (self._uniform(examples), self._alike(examples), self._skewed(examples))
        return [weakness for weakness in found if len(weakness.classes)]

    def _largest_first(self, chosen: Mask) -> Ints:
        places = np.flatnonzero(chosen)
        return places[np.argsort(-self.known[places], kind="stable")]

    def _label(self, cell: int) -> str:
        return shortened(self.column.domain.label(int(self.value[cell])))

    def _uniform(self, examples: int) -> Weakness:
        cells = self.first[self._largest_first(self.distinct == 1)]
        findings = [f"only {self._label(cell)}" for cell in cells[:examples]]
        return Weakness("all known values are the same", self.class_of[cells], findings)

    def _alike(self, examples: int) -> Weakness:
        axis = axis_of(self.column)
        positions = axis.positions(self.value)
        low, high = np.minimum.reduceat(positions, self.first), np.maximum.reduceat(positions, self.first)
        if isinstance(axis, CategoryAxis):
            node = axis.ancestor(low, high)
            places = self._largest_first((low < high) & (axis.stop[node] - axis.start[node] < axis.size))
            what = "the known values differ, but all lie in one branch of the hierarchy"
            findings = [f"all under {shortened(axis.name_of(node[place]))}" for place in places[:examples]]
        else:
            places = self._largest_first((low < high) & ((high - low) * NARROW_PARTS <= high.max() - low.min()))
            what = f"the known values differ, but by at most 1/{NARROW_PARTS} of their range in the whole view"
            findings = [f"all in {axis.domain.span_label(low[place], high[place])}" for place in places[:examples]]
        return Weakness(what, self.class_of[self.first[places]], findings)

    def _skewed(self, examples: int) -> Weakness:
        known, total = np.repeat(self.known, self.distinct), int(self.known.sum())
        # One division of whole numbers, so that a share exactly at the threshold is not lost to rounding.
        excess = (self.count * float(total) - self.overall[self.value] * known.astype(float)) / (known * float(total))
        cells = np.flatnonzero((excess >= SKEW_POINTS / 100) & (self.count < known))
        cells = cells[np.argsort(-excess[cells], kind="stable")]
        cells = cells[np.sort(np.unique(self.class_of[cells], return_index=True)[1])]
        findings = [
            f"{percent(int(self.count[cell]), int(known[cell]))} {self._label(cell)}, against "
            f"{percent(int(self.overall[self.value[cell]]), total)} in the view"
            for cell in cells[:examples]
        ]
        what = f"the values are skewed: the share of one is at least {SKEW_POINTS} points above that in the whole view"
        return Weakness(what, self.class_of[cells], findings)
