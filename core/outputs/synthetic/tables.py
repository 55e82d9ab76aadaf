"""The tables that are measured, and their noise. All follows from the release and the first round's totals.

The first round spends a tenth of ρ on each column's own counts. Values under three standard deviations are then merged
into one. The second spends the rest on pairs of columns, in proportion to the cube root of their cells. The sets of
`keep` get half of it. Under zCDP the shares add up, although the second round is chosen after the first (Bun and
Steinke 2016).
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fedanon.core.arrays import Floats, Ints, Mask
from fedanon.core.errors import InputError
from fedanon.core.outputs.statistics.calibration import MAX_SITE_PERSONS, gaussian_noise
from fedanon.core.outputs.statistics.estimates import deviation
from fedanon.core.outputs.statistics.queries.blocks import Sensitivity
from fedanon.core.outputs.synthetic.settings import MOST_RUNS, columns_of, settings_of
from fedanon.core.spec.domain import NumberDomain
from fedanon.core.spec.release import Release
from fedanon.crypto.noise import MAX_BOUND, Noise
from fedanon.crypto.packing import Packing

FIRST_SHARE = Fraction(1, 10)
RARE_DEVIATIONS = 3
# Of all pairs together. Past it, the largest pairs are not measured.
MAX_PAIR_CELLS = 100_000
# No table gets less of ρ: there are at most 276 pairs, and one's weight is under 30 times another's.
LEAST_SHARE = Fraction(1, 20_000)


@dataclass(frozen=True, eq=False)
class Grouping:
    """One column as a table counts it. `rare` marks the codes, missing last, that share one last group."""

    name: str
    rare: Mask
    run: int = 1  # so many neighbouring bins share a group. Then only missing can be rare

    @property
    def size(self) -> int:
        return int(self.group_of.max()) + 1

    @cached_property
    def group_of(self) -> Ints:
        """By code."""
        if self.run > 1:
            known = np.arange(len(self.rare) - 1) // self.run
            return np.append(known, known[-1] + 1)
        return np.where(self.rare, (~self.rare).sum(), np.cumsum(~self.rare) - 1)


@dataclass(frozen=True, eq=False)
class NoisyTable:
    """The persons by one, two or three columns. Each is in exactly one cell."""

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


def merged(release: Release, first: Sequence[NoisyTable], totals: Sequence[int]) -> list[Grouping]:
    """Each column with its rare values merged, from the first round's totals.

    Merged values go with nothing, so a kept number is cut into runs instead, and a short kept category stays whole.
    """
    kept, columns = {name for names in settings_of(release).keep for name in names}, []
    for table, own in zip(first, by_table(first, totals), strict=True):
        name, rare, run = table.axes[0].name, own < RARE_DEVIATIONS * deviation(table.noise), 1
        domain = release.columns[name].domain
        if name in kept and (isinstance(domain, NumberDomain) or domain.size <= MOST_RUNS):
            rare[:-1], run = False, -(-domain.size // MOST_RUNS)
        columns.append(Grouping(name, rare, run))
    return columns


def second_round(release: Release, sites: int, rho: float, columns: Sequence[Grouping]) -> list[NoisyTable]:
    """The kept sets, and then the other pairs, smallest first. A column of one group has no relation to measure."""
    by_name, keep = {column.name: column for column in columns}, settings_of(release).keep
    kept = [tuple(by_name[name] for name in names) for names in keep]
    pairs = itertools.combinations([column for column in columns if column.size > 1], 2)
    others = [pair for pair in pairs if not any({pair[0].name, pair[1].name} <= {*names} for names in keep)]
    by_size = sorted(others, key=_cells)
    fitting = by_size[: sum(total <= MAX_PAIR_CELLS for total in itertools.accumulate(map(_cells, by_size)))]
    kinds: list[Sequence[tuple[Grouping, ...]]] = [sets for sets in (kept, fitting) if sets]
    tables = []
    for sets in kinds:
        # Whole numbers, so that every platform finds the same shares.
        weights = [round(100 * _cells(axes) ** (1 / 3)) for axes in sets]
        for axes, weight in zip(sets, weights, strict=True):
            share = (1 - FIRST_SHARE) / len(kinds) * Fraction(weight, sum(weights))
            tables.append(NoisyTable(axes, noise_for(release, sites, rho, share)))
    return tables


def _cells(axes: Sequence[Grouping]) -> int:
    return math.prod(axis.size for axis in axes)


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
