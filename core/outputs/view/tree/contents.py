"""What is opened about the final classes only: the rows' sensitive values, and what the view's form adds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from fedanon.core.arrays import Ints
from fedanon.core.outputs.ragged import starts, unroll
from fedanon.core.outputs.view.log import facts
from fedanon.core.outputs.view.log.facts import Asked, Fact
from fedanon.core.outputs.view.opening.grids import Codes, Slab
from fedanon.core.outputs.view.opening.opener import Inquiry, Question
from fedanon.core.outputs.view.state.classes import Classes, Held, ViewLayout
from fedanon.core.outputs.view.state.partition import Combinations, Shown
from fedanon.core.outputs.view.state.region import Region
from fedanon.core.protocol.tally import NOWHERE

_WAYS = 16
_DIGIT_BITS = 4
_DIGITS = 2**_DIGIT_BITS

# Gives a number to each row, from its class and its codes.
_Placer = Callable[[Ints, Codes], Ints]


@dataclass(frozen=True)
class _Column:
    """A column, and the values that each class can hold there. `held` is given if their counts are public already."""

    name: str
    size: int
    region: Region
    held: Held | None = None
    positions: Callable[[Ints], Ints] = np.asarray
    codes: Callable[[Ints], Ints] = np.asarray

    def index(self, class_of: Ints, codes: Codes) -> Ints:
        """By row, its value's place among those that its class can hold, missing last."""
        rank = self.region.rank(class_of, self.positions(codes[self.name]))
        return rank - starts(self.region.count)[class_of]

    def code(self, class_of: Ints, index: Ints) -> Ints:
        """The inverse of `index`."""
        is_known = index < self.region.count[class_of]
        position = self.region.select(starts(self.region.count)[class_of] + index)
        return self.codes(np.where(is_known, position, self.size))


def ask_contents(layout: ViewLayout, classes: Classes) -> list[Inquiry[Fact]]:
    """What the view's form publishes about the final classes, beyond their state."""
    shown, columns = Shown.of(layout), {column.name: column for column in _sensitive_columns(layout, classes)}
    for axis, region in zip(layout.axes, classes.regions, strict=True):
        columns[axis.name] = _Column(axis.name, axis.size, region, None, axis.positions, axis.codes)
    return [
        *(_combinations(Asked.ROWS, [columns[name] for name in group], classes) for group in shown.rows),
        *(_combinations(Asked.PRESENT, [columns[name]], classes) for name in shown.present),
        *(_moments(columns[name], classes) for name in shown.moments),
    ]


def _sensitive_columns(layout: ViewLayout, classes: Classes) -> list[_Column]:
    held_by_name = {column.name: held for column, held in zip(layout.ruled, classes.held, strict=True)}
    columns = []
    for column in layout.release.sensitive:
        held, size = held_by_name.get(column.name), column.domain.size
        region = Region.whole(size, len(classes)) if held is None else held.region
        columns.append(_Column(column.name, size, region, held))
    return columns


def _combinations(question: Asked, columns: Sequence[_Column], classes: Classes) -> Inquiry[Fact]:
    """Split each class's possible values sixteen ways at a time, and follow the parts that hold anyone.

    So the cost goes with the values that are present, not with the domains. A *part* is the persons of one class who
    have the codes `found` on the earlier columns, and one of `length` values from index `low` on the current one.
    A round divides every part into *cells*, and the cells that hold anyone are the next round's parts.
    """
    sizes, only_presence = classes.sizes, question == Asked.PRESENT
    class_of: Ints = np.arange(len(sizes))
    counts = np.ones_like(sizes) if only_presence else sizes
    found: dict[str, Ints] = {}
    part_of: _Placer = _whole_class
    for column in columns:
        # Counts by class serve only for the first column, where a part is still a whole class.
        held = None if found else column.held
        low: Ints = np.zeros(len(class_of), np.int64)
        length = (column.region.count + column.region.missing)[class_of]
        while length.max() > 1:
            values_per_cell = _divide_up(length, _WAYS) if held is None else np.ones_like(length)
            cells = _Cells(part_of, column, low, values_per_cell, _divide_up(length, values_per_cell))
            parent, place = unroll(cells.per_part)
            counts = counts[parent]
            is_last = place == cells.per_part[parent] - 1
            if held is None:
                asked = np.flatnonzero(cells.per_part[parent] > 1 if only_presence else ~is_last)
                slab, forms = Slab(len(parent), cells.place), partial(np.take, indices=asked)
                answers = yield Question([slab], forms, len(asked), int(sizes.max()), only_zero=only_presence)
                counts[asked] = ~answers if only_presence else answers
            else:
                counts[~is_last] = held.counts
            if not only_presence:
                # A part's last cell, where missing is, has what is left. So a follow-up needs no row of a leaver.
                counts[is_last] -= np.bincount(parent, counts * ~is_last).astype(np.int64)

            occupied = counts > 0
            part_of = partial(_renumbered, cells.place, np.cumsum(occupied) - 1)
            parent, place, counts = parent[occupied], place[occupied], counts[occupied]
            class_of = class_of[parent]
            found = {name: codes[parent] for name, codes in found.items()}
            skipped = place * values_per_cell[parent]
            low = low[parent] + skipped
            length = np.minimum(values_per_cell[parent], length[parent] - skipped)
        found[column.name] = column.code(class_of, low)
    return facts.combinations(question, classes.nodes, Combinations(class_of, found, counts))


@dataclass(frozen=True)
class _Cells:
    """One round's division of the parts. The arrays are by part, and the cells are numbered part after part."""

    part_of: _Placer
    column: _Column
    low: Ints
    values_per_cell: Ints
    per_part: Ints

    @cached_property
    def _first(self) -> Ints:
        return starts(self.per_part)

    def place(self, class_of: Ints, codes: Codes) -> Ints:
        """By row, its cell."""
        part = self.part_of(class_of, codes)
        within = (self.column.index(class_of, codes) - self.low[part]) // self.values_per_cell[part]
        # Only a row that does not count can fall outside its part.
        cell: Ints = self._first[part] + np.clip(within, 0, self.per_part[part] - 1)
        return cell


def _whole_class(class_of: Ints, codes: Codes) -> Ints:
    return class_of


def _renumbered(cell_of: _Placer, part_of_cell: Ints, class_of: Ints, codes: Codes) -> Ints:
    return part_of_cell[cell_of(class_of, codes)]


def _divide_up(values: Ints, by: Ints | int) -> Ints:
    return -(-values // by)


def _moments(column: _Column, final: Classes) -> Inquiry[Fact]:
    """The count and the sum of each class's known values.

    Sites fill in a histogram of each hexadecimal digit of a value's distance from its class's first. Only the two
    totals are opened.
    """
    sizes, classes, first = final.sizes, len(final), column.region.hull[0]
    widest = int(column.region.count.max())
    shifts = range(0, max(widest - 1, 1).bit_length(), _DIGIT_BITS)

    def place(shift: int, class_of: Ints, codes: Codes) -> Ints:
        code = codes[column.name]
        digit = ((code - first[class_of]) >> shift) & (_DIGITS - 1)
        return np.where(code < column.size, class_of * _DIGITS + digit, NOWHERE)

    def forms(*slabs: Ints) -> Ints:
        dtype = slabs[0].dtype
        counts = np.stack(slabs).reshape(len(shifts), classes, _DIGITS)
        worth = (np.arange(_DIGITS) << np.array(shifts)[:, None, None]).astype(dtype)
        known = counts[0].sum(axis=1, dtype=dtype)
        distances = (counts * worth).sum(axis=(0, 2), dtype=dtype)
        return np.concatenate([known, distances])

    slabs = [Slab(_DIGITS * classes, partial(place, shift)) for shift in shifts]
    answers = yield Question(slabs, forms, 2 * classes, int(sizes.max()) * max(widest, 1))
    known, distances = answers.reshape(2, classes)
    return facts.moments(final.nodes, column.name, known, distances + known * first)
