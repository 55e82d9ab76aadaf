"""Noise shares, their accounting, and the sensitivities that size them.

The noise comes from the operating system and cannot be seeded, so each test fails by chance under once in a million.
"""

import functools
import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from fedanon.core.outputs.statistics import calibration as sizing
from fedanon.core.outputs.statistics.calibration import calibrate, gaussian_rho, largest_rho
from fedanon.core.outputs.statistics.counters import LEFT_OUT, layouts_of
from fedanon.core.outputs.statistics.estimates import deviation, half_width, spread
from fedanon.core.outputs.statistics.queries.blocks import Sensitivity
from fedanon.crypto import noise
from fedanon.crypto.noise import GaussianShares, LaplaceShares
from fedanon.crypto.prg import Prg
from fedanon.party.outputs.statistics import exact_counters
from tests.support.releases import statistics_release
from tests.support.statistics_world import table_of

CHANCE = 1e-7
KINDS = ["count", "sum", "mean", "variance", "quantile", "ranges"]


def query_of(kind, by=()):
    return {
        "kind": kind,
        "by": list(by),
        **({"column": "x"} if kind != "count" else {}),
        **({"q": [0.5]} if kind == "quantile" else {}),
    }


def fit(draws, scale):
    """The chi-square test's p-value against the discrete Laplace."""
    edges = np.unique(np.round(np.linspace(-4, 4, 25) * scale))
    observed = np.bincount(np.searchsorted(edges, draws), minlength=len(edges) + 1)
    expected = np.diff([0, *stats.dlaplace.cdf(edges, 1 / scale), 1]) * len(draws)
    return stats.chisquare(observed, expected).pvalue


@pytest.mark.parametrize(("sites", "scale"), [(2, 1.5), (3, 0.7), (4, 5.0), (3, 1e12)])
def test_any_shares_but_one_sum_to_the_discrete_laplace(sites, scale):
    shares = [LaplaceShares(scale, sites - 1, sites).draw(8000) for _ in range(sites)]
    for honest in itertools.combinations(shares, sites - 1):
        assert fit(sum(honest), scale) > CHANCE


def test_that_test_rejects_half_the_scale_and_a_missing_share():
    assert fit(sum(LaplaceShares(1.5, 2, 3).draw(8000) for _ in range(2)), 3.0) < 1e-30
    assert fit(sum(LaplaceShares(3.0, 3, 4).draw(8000) for _ in range(2)), 3.0) < 1e-30


def test_uniform_draws_have_no_bias_toward_small_residues():
    bound = 3 * 2**61  # without rejection, the lowest third would get half the draws
    draws = noise._below(Prg.fresh(), np.full(20_000, bound))
    assert stats.binomtest(int((draws < bound // 3).sum()), len(draws), 1 / 3).pvalue > CHANCE


@pytest.mark.parametrize(
    "shares",
    [
        LaplaceShares(0.3, 2, 3),
        LaplaceShares(4, 1, 2),
        LaplaceShares(1e6, 2, 3),
        GaussianShares(0.6, 2, 3),
        GaussianShares(9, 2, 3),
    ],
)
def test_the_stated_error_is_that_of_all_shares_together(shares):
    total = sum(shares.draw(10_000) for _ in range(shares.sites))
    assert total.std() == pytest.approx(deviation(shares), rel=0.1)
    width = half_width(shares)
    assert np.mean(abs(total) <= width) > 0.938 and np.mean(abs(total) < width) < 0.962


@pytest.mark.parametrize("scale", [0.1, 1, 7.3, 1999, 50_000])
def test_a_curators_half_width_is_the_discrete_laplaces(scale):
    exact = stats.dlaplace.ppf(0.975, 1 / scale)
    assert exact <= half_width(LaplaceShares(scale, 3, 3)) <= exact * 1.001


@pytest.mark.parametrize("shares", [LaplaceShares(0.01, 1, 2), LaplaceShares(1, 1, 2), LaplaceShares(1000, 1, 2)])
def test_slots_leave_a_tail_under_two_to_the_minus_128(shares):
    assert 2 * stats.nbinom.sf(shares.bound, 2, -math.expm1(-1 / shares.scale)) < 2.0**-128


@pytest.mark.parametrize(
    ("scale", "honest", "shift"),
    [(0.2, 3, 1), (0.45, 2, 2), (0.5, 2, 1), (0.5, 5, 3), (0.7, 3, 1), (1.0, 4, 2), (2.0, 2, 1)],
)
def test_the_bound_for_sums_of_discrete_gaussians_holds(scale, honest, shift):
    share = -(np.arange(-150, 151) ** 2) / (2 * scale**2)
    logs = share = share - special.logsumexp(share)
    for _ in range(honest - 1):
        logs = np.array([special.logsumexp(logs + np.roll(share, x)) for x in range(-150, 151)])
    logs = logs[50:-50]
    rho = gaussian_rho(Sensitivity(shift, shift**2, 1), scale, honest)
    for alpha in (1.01, 1.5, 2, 5, 10):
        divergence = special.logsumexp(alpha * logs[shift:] + (1 - alpha) * logs[:-shift]) / (alpha - 1)
        assert divergence <= alpha * rho + 1e-9


def test_gaussian_noise_keeps_shrinking_below_the_scale_at_which_the_bound_for_sums_ends():
    [block] = calibrate(statistics_release(query_of("count"), epsilon=100, delta=1e-6), 5).blocks
    assert block.noise.scale < 0.2
    assert block.noise.measurement().map(1) <= largest_rho(100, 1e-6)


@pytest.mark.parametrize("kind", [LaplaceShares, GaussianShares])
def test_combined_spreads_cover_noise_that_comes_in_coarse_steps(kind):
    """The exact chance that the sum of a few counters' noise, a whole number, lies within their combined spread."""
    steps = np.arange(-100, 101)
    for scale, counters in itertools.product(np.geomspace(0.1, 3, 60), (1, 2, 3, 5, 16)):
        one = np.exp(-abs(steps) / scale if kind is LaplaceShares else -(steps**2) / (2 * scale**2))
        masses = functools.reduce(np.convolve, [one / one.sum()] * counters)
        within = abs(np.arange(len(masses)) - len(masses) // 2) <= spread(kind(scale, 1, 1)) * math.sqrt(counters)
        assert masses[within].sum() >= 0.95, (scale, counters)


@pytest.mark.parametrize("neighbours", ["add-remove", "replace"])
@pytest.mark.parametrize("delta", [0, 1e-6])
def test_opendp_finds_that_all_parts_together_spend_the_budget(neighbours, delta):
    queries = [{**query_of(kind, ["g"]), "weight": weight} for weight, kind in enumerate(KINDS, 1)]
    calibration = calibrate(
        statistics_release(*queries, epsilon=0.9, delta=delta, neighbours=neighbours, sites_per_person=2), 4
    )
    assert [query.share * 21 for query in calibration.queries] == [1, 2, 3, 4, 5, 6]
    used = [noisy for noisy in calibration.blocks if noisy.block is not LEFT_OUT]
    if delta:
        spent = sum(p.noise.measurement().map(1) * p.sensitivity.l2_squared / 3 for p in used)
        assert calibration.rho * 0.999 < spent <= calibration.rho
    else:
        spent = sum(block.noise.measurement().map(block.sensitivity.l1) for block in used)
        assert spent == pytest.approx(0.9, rel=1e-12)


@pytest.mark.parametrize(("epsilon", "delta"), [(0.1, 1e-9), (1, 1e-5), (8, 1e-6)])
def test_rho_lies_between_the_textbook_bound_and_the_gaussians_own(epsilon, delta):
    rho = largest_rho(epsilon, delta)
    assert rho + 2 * math.sqrt(rho * math.log(1 / delta)) > epsilon
    mu = math.sqrt(2 * rho)
    assert stats.norm.cdf(mu / 2 - epsilon / mu) - math.exp(epsilon) * stats.norm.cdf(-mu / 2 - epsilon / mu) < delta


def moved(release, before, after):
    """For each block of the first query, how far its counters moved, and how far they may."""
    layout = layouts_of(release)[0]
    tables = [table_of(x=[x for x, _ in rows], g=[g for _, g in rows]) for rows in (before, after)]
    for block, a, b in zip(layout.blocks, *(exact_counters(layout, table) for table in tables), strict=True):
        yield (
            (sum(abs(a - b)), sum((a - b) ** 2), np.count_nonzero(a - b)),
            layout.sensitivity(block, release.statistics.rows, release.statistics.replaces),
        )


@pytest.mark.parametrize("neighbours", ["add-remove", "replace"])
@pytest.mark.parametrize("kind", KINDS)
@given(data=st.data())
def test_no_neighbours_differ_by_more_than_the_sensitivity(kind, neighbours, data):
    low, span = data.draw(st.integers(-50, 50)), data.draw(st.sampled_from([1, 2, 20, 300, 5000]))
    columns = {"x": {"type": "number", "min": low, "max": low + span}, "g": {"type": "category", "values": ["a", "b"]}}
    if data.draw(st.booleans()):
        columns["x"] |= {"step": 0.25, "min": low + 0.1, "max": low + span + 0.1}
    rows, by = data.draw(st.integers(1, 3)), data.draw(st.sampled_from([[], ["g"]]))
    release = statistics_release(
        query_of(kind, by), query_of("sum", ["g"]), columns=columns, neighbours=neighbours, sites_per_person=rows
    )
    size = release.columns["x"].domain.size
    row = st.tuples(st.sampled_from([0, size - 1, size]) | st.integers(0, size), st.integers(0, 2))
    person = st.lists(row, max_size=rows) | row.map(lambda same: [same] * rows)
    others, one = data.draw(st.lists(row, max_size=3)), data.draw(person)
    replacement = data.draw(person) if neighbours == "replace" else []
    for (l1, l2_squared, changed), allowed in moved(release, others + one, others + replacement):
        assert l1 <= allowed.l1 and l2_squared <= allowed.l2_squared and changed <= allowed.changed


@pytest.mark.parametrize("neighbours", ["add-remove", "replace"])
@pytest.mark.parametrize("by", [[], ["g"]])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("low", [-30, -9, 5])
def test_the_worst_neighbours_reach_the_sensitivity_exactly(kind, by, neighbours, low):
    columns = {"x": {"type": "number", "min": low, "max": low + 20}, "g": {"type": "category", "values": ["a", "b"]}}
    release = statistics_release(query_of(kind, by), columns=columns, neighbours=neighbours, sites_per_person=2)
    persons = [[(x, g)] * 2 for x in (0, 10, 20, 21) for g in (0, 1)]
    pairs = itertools.product(persons, [[], *persons] if neighbours == "replace" else [[]])
    for block in list(zip(*(moved(release, *pair) for pair in pairs), strict=True))[
        : len(layouts_of(release)[0].own_blocks)
    ]:
        allowed = block[0][1]
        assert np.max([found for found, _ in block], axis=0)[:2].tolist() == [allowed.l1, allowed.l2_squared]


def dearest_move(kind, by, neighbours, delta):
    """The most that any change of one row costs in all blocks together, as a share of the budget."""
    release = statistics_release(query_of(kind, by), neighbours=neighbours, delta=delta)
    calibration = calibrate(release, 3)
    cells = [(0, 0, 0), (0, 1, 0), (40, 41, 0), (40, 42, 0), (41, 43, 0), (41, 43, 1)]  # with its two shadows
    rows = [
        table_of(**{"x": [x], "x\tas read": [read], "x\tunfit": [unfit], "g": [g]})
        for x, read, unfit in cells
        for g in (0, 1)
    ]
    counters = np.array([np.concatenate(exact_counters(calibration.queries[0].layout, row)) for row in rows], float)
    counters = np.vstack([counters, 0 * counters[0]])
    scales = np.concatenate([[noisy.noise.scale] * noisy.counters for noisy in calibration.blocks])
    moves = (counters[:, None] - (counters if neighbours == "replace" else 0)) / scales
    return (moves**2).sum(axis=-1).max() / 4 / calibration.rho if delta else np.abs(moves).sum(axis=-1).max()


@pytest.mark.parametrize("delta", [0, 1e-6])
@pytest.mark.parametrize("neighbours", ["add-remove", "replace"])
@pytest.mark.parametrize("by", [[], ["g"]])
def test_counting_those_left_out_stays_within_the_budget(by, neighbours, delta):
    assert all(0.4 < dearest_move(kind, by, neighbours, delta) <= 1 + 1e-9 for kind in KINDS if by or kind != "count")


def test_it_would_not_if_that_count_were_free_when_rows_are_replaced(monkeypatch):
    shares_of = sizing.shares_of
    monkeypatch.setattr(sizing, "shares_of", lambda *given: [*shares_of(*given)[:-1], 1])
    assert dearest_move("sum", [], "replace", 0) > 1.4
