"""From the noisy tables to rows of codes, by a graphical model that `mbi` fits (McKenna, Sheldon and Miklau 2019).

This only reads published figures, so it costs no budget, and its randomness need not be secret.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fedanon.core.arrays import Floats, Ints
from fedanon.core.errors import InputError
from fedanon.core.outputs.statistics.estimates import deviation
from fedanon.core.outputs.synthetic.files import Measured
from fedanon.core.outputs.synthetic.tables import RARE_DEVIATIONS, by_table

# The cells of the model's junction tree, which decide the time that fitting takes.
MAX_MODEL_CELLS = 60_000
STEPS = 500


@dataclass(frozen=True, eq=False)
class Evidence:
    """A noisy table over some columns, which are numbered, with the standard deviation of each cell."""

    columns: tuple[int, ...]
    counts: Floats
    deviation: float


@dataclass(frozen=True, eq=False)
class Made:
    """Each column's codes for every row, and the measured pairs that the model has no place for."""

    codes: dict[str, Ints]
    left_out: list[tuple[str, ...]]


def make_rows(measured: Measured, rows: int | None, most: int, rng: np.random.Generator) -> Made:
    """By default there are as many rows as the counts suggest that there are persons, up to `most`."""
    mbi = _mbi()
    persons = max(round(_persons(_evidence(measured))), 1)
    evidence = _without_empty_groups(measured, _evidence(measured))
    singles, pairs = evidence[: len(measured.columns)], evidence[len(measured.columns) :]
    domain = mbi.Domain(tuple(range(len(singles))), tuple(len(single.counts) for single in singles))
    kept = _strongest(mbi, domain, pairs[: measured.kept], pairs[measured.kept :])
    measurements = [mbi.LinearMeasurement(one.counts.ravel(), one.columns, one.deviation) for one in (*singles, *kept)]
    model = mbi.estimation.MirrorDescent().estimate(domain, measurements, known_total=float(persons), iters=STEPS)
    groups = _sampled(model, rows or min(persons, most), rng)

    names = [column.name for column in measured.columns]
    first_counts = by_table(measured.singles, measured.single_totals)
    codes = {}
    for number, (column, counts) in enumerate(zip(measured.columns, first_counts, strict=True)):
        codes[column.name] = _within(column.group_of, counts, groups[number], rng)
    return Made(codes, [tuple(names[at] for at in pair.columns) for pair in pairs if pair not in kept])


def _within(group_of: Ints, counts: Floats, groups: Ints, rng: np.random.Generator) -> Ints:
    """Each row's value within its group is drawn by the first round's counts, and goes with nothing else."""
    codes = np.unique(group_of, return_index=True)[1][groups]
    for group in np.flatnonzero(np.bincount(group_of) > 1):
        values, rows = np.flatnonzero(group_of == group), groups == group
        weights = np.maximum(counts[values], 1e-9)
        codes[rows] = rng.choice(values, int(rows.sum()), p=weights / weights.sum())
    return codes


def _mbi() -> Any:
    try:
        import jax

        jax.config.update("jax_enable_x64", True)
        jax.config.update("jax_enable_compilation_cache", False)
        import mbi
    except ImportError:
        raise InputError('Making synthetic rows needs mbi. Install it with: pip install "fedanon[synthetic]"') from None
    return mbi


def _evidence(measured: Measured) -> list[Evidence]:
    """Each column alone, by its groups, and then the pairs."""
    numbers = {column.name: number for number, column in enumerate(measured.columns)}
    evidence = []
    singles = zip(measured.columns, measured.singles, by_table(measured.singles, measured.single_totals), strict=True)
    for column, table, counts in singles:
        # The merged group adds up its values' noise, so the whole column is trusted as little as its mean cell.
        noise = deviation(table.noise) * math.sqrt(len(counts) / column.size)
        grouped = np.bincount(column.group_of, counts).astype(np.float64)
        evidence.append(Evidence((numbers[column.name],), grouped, max(noise, 1e-3)))
    for table, counts in zip(measured.pairs, by_table(measured.pairs, measured.pair_totals), strict=True):
        columns = tuple(numbers[axis.name] for axis in table.axes)
        evidence.append(Evidence(columns, counts, max(deviation(table.noise), 1e-3)))
    return evidence


def _best_total(slices: Sequence[tuple[Floats, float]]) -> tuple[float, float]:
    """A number and its standard deviation, from several noisy arrays that each add up to it."""
    precisions = [1 / (counts.size * noise**2) for counts, noise in slices]
    total = float(np.average([counts.sum() for counts, _ in slices], weights=precisions))
    return total, sum(precisions) ** -0.5


def _persons(evidence: Sequence[Evidence]) -> float:
    return _best_total([(one.counts, one.deviation) for one in evidence])[0]


def _without_empty_groups(measured: Measured, evidence: list[Evidence]) -> list[Evidence]:
    """Drop a merged group that could be noise alone, or rows would be missing in a column where nobody is."""
    sizes = []
    for number, column in enumerate(measured.columns):
        in_pairs = [one for one in evidence if number in one.columns and len(one.columns) > 1]
        slices = [(one.counts.take([-1], one.columns.index(number)), one.deviation) for one in in_pairs]
        total, noise = _best_total(slices) if slices else (math.inf, 0)
        sizes.append(column.size - int(column.rare.any() and total < RARE_DEVIATIONS * noise))
    return [
        Evidence(one.columns, one.counts[tuple(slice(sizes[at]) for at in one.columns)], one.deviation)
        for one in evidence
    ]


def _strongest(mbi: Any, domain: Any, asked: Sequence[Evidence], pairs: Sequence[Evidence]) -> list[Evidence]:
    """The `asked` sets, then the pairs farthest from independence, for as long as the model stays small enough."""
    kept: list[Evidence] = []
    for pair in (*asked, *sorted(pairs, key=_dependence, reverse=True)):
        tree, _ = mbi.junction_tree.make_junction_tree(domain, [one.columns for one in (*kept, pair)])
        if sum(domain.size(clique) for clique in tree.nodes) <= MAX_MODEL_CELLS:
            kept.append(pair)
    return kept


def _dependence(pair: Evidence) -> float:
    """The distance from independence, less what noise alone would give."""
    independent = np.outer(pair.counts.sum(axis=1), pair.counts.sum(axis=0)) / max(pair.counts.sum(), 1)
    return float(np.abs(pair.counts - independent).sum() - math.sqrt(2 / math.pi) * pair.deviation * pair.counts.size)


def _sampled(model: Any, rows: int, rng: np.random.Generator) -> dict[int, Ints]:
    """Each column's group for every row. `mbi` draws from numpy's global generator, which is left as it was found."""
    before = np.random.get_state()
    np.random.seed(int(rng.integers(2**32)))
    try:
        made = model.synthetic_data(rows).to_dict()
    finally:
        np.random.set_state(before)
    order = rng.permutation(rows)
    return {number: np.asarray(groups, np.int64)[order] for number, groups in made.items()}
