"""The tables that are measured, and their noise. All follows from the release and the first round's totals.

The first round spends a tenth of ρ on each column's own counts. Values under three standard deviations are then merged
into one. The second spends the rest on pairs of columns, in proportion to the cube root of their cells. Under zCDP the
shares add up, although the second round is chosen after the first (Bun and Steinke 2016).
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from fedanon.core.arrays import Floats, Ints, Mask
from fedanon.core.errors import InputError
from fedanon.core.outputs.statistics.calibration import MAX_SITE_PERSONS, gaussian_noise
from fedanon.core.outputs.statistics.estimates import deviation
from fedanon.core.outputs.statistics.queries.blocks import Sensitivity
from fedanon.core.outputs.synthetic.settings import columns_of, settings_of
from fedanon.core.spec.release import Release
from fedanon.crypto.noise import MAX_BOUND, Noise
from fedanon.crypto.packing import Packing

FIRST_SHARE = Fraction(1, 10)
RARE_DEVIATIONS = 3
# Of all pairs together. Past it, the largest pairs are not measured.
MAX_PAIR_CELLS = 100_000
# No table gets less of ρ: there are at most 276 pairs, and one's weight is under 30 times another's.
LEAST_SHARE = Fraction(1, 10_000)


@dataclass(frozen=True, eq=False)
class Grouping:
    """One column as a table counts it. `rare` marks the codes, missing last, that share one last group."""

    name: str
    rare: Mask

    @property
    def size(self) -> int:
        return int((~self.rare).sum() + self.rare.any())

    @property
    def group_of(self) -> Ints:
        """By code."""
        return np.where(self.rare, self.size - 1, np.cumsum(~self.rare) - 1)


@dataclass(frozen=True, eq=False)
class NoisyTable:
    """The persons by one or two columns. Each is in exactly one cell."""

    axes: tuple[Grouping, ...]
    noise: Noise
    slabs: int = 1

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.size for axis in self.axes)

    @property
    def cells(self) -> int:
        return math.prod(self.shape)

    @property
    def noises(self) -> list[tuple[Noise, int]]:
        return [(self.noise, self.cells)]

    def counters(self, histogram: Ints) -> Ints:
        return histogram

    def place(self, nodes: Ints, codes: Mapping[str, Ints]) -> NDArray[np.int64]:
        """Each row's cell, as (1, rows). With the above, this makes the table one that linking can count."""
        groups = [axis.group_of[codes[axis.name]] for axis in self.axes]
        return np.asarray(np.ravel_multi_index(groups, self.shape), np.int64)[None]


def first_round(release: Release, sites: int, rho: float) -> list[NoisyTable]:
    """Each column alone, with every value and missing."""
    columns = [Grouping(column.name, np.zeros(column.domain.size + 1, bool)) for column in columns_of(release)]
    share = FIRST_SHARE / len(columns)
    return [NoisyTable((column,), noise_for(release, sites, rho, share)) for column in columns]


def merged(first: Sequence[NoisyTable], totals: Sequence[int]) -> list[Grouping]:
    """Each column with its rare values merged, from the first round's totals."""
    return [
        Grouping(table.axes[0].name, own < RARE_DEVIATIONS * deviation(table.noise))
        for table, own in zip(first, by_table(first, totals), strict=True)
    ]


def second_round(release: Release, sites: int, rho: float, columns: Sequence[Grouping]) -> list[NoisyTable]:
    """The pairs, smallest first. A column of which one group is left has no relation to measure."""
    pairs = itertools.combinations([column for column in columns if column.size > 1], 2)
    by_size = sorted(pairs, key=lambda pair: pair[0].size * pair[1].size)
    cells = [one.size * other.size for one, other in by_size]
    fitting = sum(total <= MAX_PAIR_CELLS for total in itertools.accumulate(cells))
    # Whole numbers, so that every platform finds the same shares.
    weights = [round(100 * count ** (1 / 3)) for count in cells[:fitting]]
    return [
        NoisyTable(pair, noise_for(release, sites, rho, (1 - FIRST_SHARE) * Fraction(weight, sum(weights))))
        for pair, weight in zip(by_size, weights, strict=False)
    ]


def noise_for(release: Release, sites: int, rho: float, share: Fraction) -> Noise:
    """For a table that gets this share of ρ. At worst, all of a person's rows are in one cell."""
    settings = settings_of(release)
    # A linked person who leaves one site may move to another cell, with the row of the next.
    sensitivity = Sensitivity(rows, rows**2, rows) if (rows := settings.sites_per_person) else Sensitivity(2, 2, 2)
    allowed = Fraction(str(rho)) * share
    noise = gaussian_noise(sensitivity, allowed, sites - settings.insiders, sites)
    if noise is None or noise.bound > MAX_BOUND:
        raise InputError("synthetic.epsilon: it is so small that the noise could overflow. Raise it.")
    return noise


def packing_of(tables: Sequence[NoisyTable], sites: int, key_bits: int) -> Packing:
    return Packing([(table.cells, sites * MAX_SITE_PERSONS + table.noise.bound) for table in tables], key_bits)


def by_table(tables: Sequence[NoisyTable], totals: Sequence[int]) -> list[Floats]:
    """A round's totals, as one array of floats for each table, in its shape."""
    flat, ends = np.array(totals, np.float64), itertools.accumulate(table.cells for table in tables)
    return [flat[end - table.cells : end].reshape(table.shape) for table, end in zip(tables, ends, strict=True)]
