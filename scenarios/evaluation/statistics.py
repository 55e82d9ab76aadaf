"""A release's count queries under the real noise, and their measures.

Each site's share of the noise comes from the real sampler. Encryption is left out, since it changes no sum.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fedanon.core.arrays import Ints
from fedanon.core.outputs.statistics.calibration import NoisyQuery, calibrate
from fedanon.core.outputs.statistics.estimates import deviation
from fedanon.core.outputs.view.state.axis import Axis, axis_of
from fedanon.core.spec.release import Release
from fedanon.party.outputs.statistics import exact_counters
from fedanon.party.tables.table import Table
from fedanon.scenarios.evaluation.attack import Targets, guess_from_counts
from fedanon.scenarios.evaluation.outcome import Outcome
from fedanon.scenarios.evaluation.workload import QUERIES, SEED, extent, relative_errors, span_around

MOST_DRAWS = 20
COUNTERS_DRAWN = 20_000


@dataclass(frozen=True)
class Counts:
    """One query's cells, with a dimension for each axis in the order of its positions."""

    axes: list[Axis]
    cells: Ints
    query: NoisyQuery


def measure_statistics(
    setting: Outcome, release: Release, tables: Mapping[str, Table], targets: Targets | None
) -> Outcome:
    """Small tables are drawn several times, so that one lucky draw decides nothing."""
    queries = [query for query in calibrate(release, len(tables)).queries if query.layout.kind.counts_persons]
    exact = [_exact(release, query, tables) for query in queries]
    boxes = _workload(exact)
    answers = [int(exact[query].cells[box].sum()) for query, box in boxes]
    errors, attacks = [], []
    for _ in range(min(MOST_DRAWS, 1 + COUNTERS_DRAWN // sum(counts.cells.size for counts in exact))):
        noisy = [replace(own, cells=with_noise(own.cells, own.query, len(tables))) for own in exact]
        errors.append(relative_errors([noisy[query].cells[box].sum() for query, box in boxes], answers))
        if targets and (guesses := _guess(noisy, targets)) is not None:
            attacks.append(targets.score(guesses))
    median, p90 = np.quantile(errors, [0.5, 0.9]).tolist()
    return replace(setting, attack=float(np.mean(attacks)) if attacks else None, median_error=median, p90_error=p90)


def exact_total(query: NoisyQuery, tables: Mapping[str, Table]) -> Ints:
    counters = [exact_counters(query.layout, table)[0].astype(np.int64) for table in tables.values()]
    return sum(counters[1:], counters[0])


def with_noise(exact: Ints, query: NoisyQuery, sites: int) -> Ints:
    return sum((query.noises[0].draw(exact.size).reshape(exact.shape) for _ in range(sites)), exact)


def _exact(release: Release, query: NoisyQuery, tables: Mapping[str, Table]) -> Counts:
    axes = [axis_of(release.columns[name]) for name in query.layout.query.by]
    cells = exact_total(query, tables).reshape(query.layout.shape)
    for dimension, axis in enumerate(axes):
        cells = cells.take(axis.codes(np.arange(axis.size + 1)), dimension)
    return Counts(axes, cells, query)


def _workload(exact: Sequence[Counts]) -> list[tuple[int, tuple[slice, ...]]]:
    """Sums of neighbouring cells of each query, around random persons."""
    random, boxes = np.random.default_rng(SEED), []
    for query, counts in enumerate(exact):
        cells = counts.cells.ravel()
        anchors = random.choice(len(cells), 1 + (QUERIES - 1) // len(exact), p=cells / cells.sum())
        extents = [extent(axis, np.nonzero(counts.cells)[n]) for n, axis in enumerate(counts.axes)]
        for anchor in anchors:
            places = zip(counts.axes, np.unravel_index(anchor, counts.cells.shape), extents, strict=True)
            boxes.append((query, tuple(slice(*span_around(random, a, int(at), wide)) for a, at, wide in places)))
    return boxes


def _guess(noisy: Sequence[Counts], targets: Targets) -> Ints | None:
    """From the queries that count by the sensitive column, using each quasi-identifier once. None without any."""
    secret, used, tables, totals = targets.secret.name, set[str](), [], None
    telling = [counts for counts in noisy if any(axis.name == secret for axis in counts.axes)]
    for counts in sorted(telling, key=lambda counts: counts.cells.size):
        names = [axis.name for axis in counts.axes]
        fresh = [name for name in names if name in targets.known and name not in used]
        kept = np.einsum(counts.cells, range(len(names)), [names.index(name) for name in (*fresh, secret)])[..., :-1]
        table = kept.reshape(-1, kept.shape[-1])
        totals = table.sum(axis=0) if totals is None else totals
        if fresh:
            tables.append((table, np.ravel_multi_index([targets.known[name] for name in fresh], kept.shape[:-1])))
            used.update(fresh)
    if totals is None:
        return None
    return guess_from_counts(totals, tables, len(targets.truth), max(deviation(own.query.noises[0]) for own in telling))
