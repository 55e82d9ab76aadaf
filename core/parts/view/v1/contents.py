"""What is opened about the final classes only: the rows' sensitive values, and what the view's form adds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from fedanon.core.parts.ragged import Ints, spread, starts
from fedanon.core.parts.view.opening.grids import Codes, Layer
from fedanon.core.parts.view.opening.opener import Inquiry, Opener, Question
from fedanon.core.parts.view.state.axis import CategoryAxis, NumberAxis
from fedanon.core.parts.view.state.classes import Classes, Held, ViewLayout
from fedanon.core.parts.view.state.partition import Combinations, Contents
from fedanon.core.parts.view.state.region import Region
from fedanon.core.protocol.tally import NOWHERE

_WAYS = 16


@dataclass(frozen=True)
class _Column:
    name: str
    size: int
    region: Region
    held: Held | None = None
    positions: Callable[[Ints], Ints] = np.asarray
    codes: Callable[[Ints], Ints] = np.asarray

    def index(self, who: Ints, codes: Codes) -> Ints:
        """A value's place among those that its class can hold, missing last."""
        return self.region.rank(who, self.positions(codes[self.name])) - starts(self.region.count)[who]

    def code(self, who: Ints, index: Ints) -> Ints:
        known = index < self.region.count[who]
        return self.codes(np.where(known, self.region.select(starts(self.region.count)[who] + index), self.size))


async def open_contents(opener: Opener, layout: ViewLayout, classes: Classes) -> Contents:
    settings, sizes = layout.settings, classes.sizes
    held = {column.name: held for column, held in zip(layout.ruled, classes.held, strict=True)}
    sensitive = []
    for column in layout.release.sensitive:
        own, size = held.get(column.name), column.domain.size
        sensitive.append(_Column(column.name, size, Region.whole(size, len(sizes)) if own is None else own.region, own))
    quasi = [
        (axis, _Column(axis.name, axis.size, region, None, axis.positions, axis.codes))
        for axis, region in zip(layout.axes, classes.regions, strict=True)
    ]
    tables, categories, numbers = [sensitive], [], []
    if settings.form == "permuted":
        tables = [[column] for column in (*(column for _, column in quasi), *sensitive)]
    elif settings.form == "centroid":
        numbers = [column for axis, column in quasi if isinstance(axis, NumberAxis)]
    elif settings.labels == "sets" and settings.bounds == "tight":
        categories = [column for axis, column in quasi if isinstance(axis, CategoryAxis)]
    inquiries = [
        *(_combinations(columns, sizes) for columns in tables),
        *(_combinations([column], sizes, only_presence=True) for column in categories),
        *(_moments(column, sizes) for column in numbers),
    ]
    found = iter(await opener.inquire("contents", classes.nodes, inquiries))
    return Contents(
        [next(found) for _ in tables], {c.name: next(found) for c in categories}, {c.name: next(found) for c in numbers}
    )


def _combinations(columns: Sequence[_Column], sizes: Ints, only_presence: bool = False) -> Inquiry[Combinations]:
    """Split each class's possible values sixteen ways at a time, and follow the parts that hold anyone.

    So the cost goes with the values that are present, not with the domains.
    """
    who, counts, found = np.arange(len(sizes)), np.ones_like(sizes) if only_presence else sizes, dict[str, Ints]()
    part_of: Callable[[Ints, Codes], Ints] = lambda who, codes: who  # noqa: E731
    for column in columns:
        low, length = np.zeros(len(who), np.int64), (column.region.count + column.region.missing)[who]
        while length.max() > 1:
            known = column.held if not found else None
            chunk = np.ones_like(length) if known is not None else -(-length // _WAYS)
            parts = -(-length // chunk)
            parent, place = spread(parts)
            cell_of = _Parts(part_of, column, low, chunk, starts(parts), parts).cell
            counts = counts[parent]
            if known is not None:
                counts[place < parts[parent] - 1] = known.counts
                counts[place == parts[parent] - 1] -= np.bincount(known.region.owner, known.counts).astype(np.int64)
            else:
                asked = np.flatnonzero(parts[parent] > 1)
                forms = partial(np.take, indices=asked)
                answers = yield Question(
                    [Layer(len(parent), cell_of)], forms, len(asked), int(sizes.max()), only_presence
                )
                counts[asked] = ~answers if only_presence else answers
            kept = counts > 0
            part_of, parent, place = partial(_kept, cell_of, np.cumsum(kept) - 1), parent[kept], place[kept]
            who, counts, found = who[parent], counts[kept], {name: codes[parent] for name, codes in found.items()}
            skipped = place * chunk[parent]
            low, length = low[parent] + skipped, np.minimum(chunk[parent], length[parent] - skipped)
        found[column.name] = column.code(who, low)
    return Combinations(who, found, counts)


@dataclass(frozen=True)
class _Parts:
    """Each part's values from `low` on, in `cells` cells of `chunk` values that are numbered from `first`."""

    part_of: Callable[[Ints, Codes], Ints]
    column: _Column
    low: Ints
    chunk: Ints
    first: Ints
    cells: Ints

    def cell(self, who: Ints, codes: Codes) -> Ints:
        part = self.part_of(who, codes)
        place = (self.column.index(who, codes) - self.low[part]) // self.chunk[part]
        # Only a row that does not count can fall outside its part.
        cell: Ints = self.first[part] + np.clip(place, 0, self.cells[part] - 1)
        return cell


def _kept(cell_of: Callable[[Ints, Codes], Ints], numbers: Ints, who: Ints, codes: Codes) -> Ints:
    return numbers[cell_of(who, codes)]


def _moments(column: _Column, sizes: Ints) -> Inquiry[Ints]:
    """The count and the sum of each class's known values, from a histogram of each hexadecimal digit."""
    widest, first = int(column.region.count.max()), column.region.hull[0]
    shifts = range(0, max(widest - 1, 1).bit_length(), 4)

    def place(shift: int, who: Ints, codes: Codes) -> Ints:
        code = codes[column.name]
        return np.where(code < column.size, who * 16 + (code - first[who] >> shift & 15), NOWHERE)

    def forms(*digits: Ints) -> Ints:
        dtype, tables = digits[0].dtype, np.stack(digits).reshape(len(shifts), len(sizes), 16)
        weights = (np.arange(16) << np.array(shifts)[:, None, None]).astype(dtype)
        return np.concatenate([tables[0].sum(axis=1, dtype=dtype), (tables * weights).sum(axis=(0, 2), dtype=dtype)])

    layers = [Layer(16 * len(sizes), partial(place, shift)) for shift in shifts]
    known, above = (yield Question(layers, forms, 2 * len(sizes), int(sizes.max()) * max(widest, 1))).reshape(2, -1)
    return np.stack([known, above + known * first])
