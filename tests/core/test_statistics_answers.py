"""The published values and intervals, their files, and the check of those files."""

import csv
import hashlib
import io
import json

import numpy as np
import pytest

from fedanon.core.errors import InputError, VerificationError
from fedanon.core.outputs.statistics.calibration import calibrate
from fedanon.core.outputs.statistics.counters import layouts_of
from fedanon.core.outputs.statistics.files import check_statistics, write_statistics
from fedanon.core.outputs.statistics.intervals import IntervalTree
from fedanon.party.outputs.statistics import SiteStatistics, exact_counters
from tests.support.releases import COUNT, statistics_release
from tests.support.statistics_world import queries_in, table_of

EVERY_KIND = [
    COUNT,
    *({"kind": kind, "column": "x", "by": ["g"]} for kind in ("sum", "mean", "variance", "ranges")),
    {"kind": "quantile", "column": "x", "by": ["g"], "q": [0.1, 0.5, 0.9]},
]


def files_of(release, table, sites=3):
    """The files for a table that one site holds, beside sites with no rows."""
    empty, calibration = table_of(**{name: [] for name in table.codes}), calibrate(release, sites)
    blocks = [
        SiteStatistics(release, rows, None).noisy_counters(calibration) for rows in [table] + [empty] * (sites - 1)
    ]
    return write_statistics(release, calibration, [sum(column) for column in zip(*blocks, strict=True)])


def truth(kind, values, cell):
    if kind == "quantile":
        return np.quantile(values, cell["q"], method="inverted_cdf")
    if kind == "ranges":
        ends = np.ravel(json.loads(cell["range"]))
        return np.sum((values >= ends[0]) & (values <= ends[-1]))
    return {"count": len, "sum": np.sum, "mean": np.mean, "variance": np.var}[kind](values)


@pytest.mark.parametrize("delta", [0, 1e-5])
def test_with_slight_noise_every_kind_gives_the_plain_answer(delta):
    columns = {"x": {"type": "number", "min": -7, "max": 300}, "g": {"type": "category", "values": ["a", "b"]}}
    rng = np.random.default_rng(1)
    x, g, counts = rng.integers(0, 309, 500), rng.integers(0, 3, 500), rng.integers(1, 9, 500) * 1000
    release = statistics_release(*EVERY_KIND, columns=columns, epsilon=1e9, delta=delta, insiders=1)
    queries = queries_in(files_of(release, table_of(counts, x=x, g=g), sites=2))
    assert [query["kind"] for query in queries] == [query["kind"] for query in EVERY_KIND]
    for query in queries:
        assert list(dict.fromkeys(cell["key"][0] for cell in query["cells"])) == ["a", "b", "?"]
        groups = {key: (g == n) & ((x < 308) | (query["kind"] == "count")) for n, key in enumerate("ab?")}
        values = {key: np.repeat(x[rows] - 7, counts[rows]) for key, rows in groups.items()}
        for cell in query["cells"][:: 20 if query["kind"] == "ranges" else 1]:
            expected = truth(query["kind"], values[cell["key"][0]], cell)
            slack = 100 if delta and query["kind"] == "sum" else 2 if delta else 1e-3
            assert cell["value"] == pytest.approx(expected, abs=slack), query["kind"]


def test_quantiles_of_dates_and_of_wide_domains():
    columns = {
        "d": {"type": "date", "min": "2020-01-01", "max": "2020-12-31"},
        "x": {"type": "number", "min": 0, "max": 10**6},
    }
    release = statistics_release(
        *({"kind": "quantile", "column": c, "q": [0.5]} for c in "dx"), columns=columns, epsilon=1e9
    )
    date, number = (
        q["cells"][0] for q in queries_in(files_of(release, table_of(d=[0, 31, 99], x=[5, 123_456, 10**6])))
    )
    assert date["value"] == "2020-02-01"
    assert number["interval"][0] <= 123_456 <= number["interval"][1] < number["interval"][0] + 250


def test_a_sum_beyond_64_bits_is_exact():
    columns = {"x": {"type": "number", "min": 10**14, "max": 10**14 + 5}}
    [layout] = layouts_of(statistics_release({"kind": "sum", "column": "x"}, columns=columns))
    assert exact_counters(layout, table_of([2**32 - 1], x=[3]))[0].tolist() == [(2**32 - 1) * (10**14 + 3)]


def test_an_empty_group_has_no_mean_and_an_interval_of_everything():
    cells = {
        q["kind"]: q["cells"][-1]
        for q in queries_in(files_of(statistics_release(*EVERY_KIND, epsilon=1e9), table_of(x=[3], g=[0])))
    }
    assert [cells[kind]["value"] for kind in ("count", "sum", "mean", "variance", "quantile")] == [
        0,
        0,
        None,
        None,
        None,
    ]
    assert [cells[kind]["interval"] for kind in ("mean", "variance", "quantile")] == [[0, 40], [0, 400], [0, 40]]


@pytest.mark.parametrize("leaves", [1, 2, 16, 17, 91, 300])
def test_the_tree_is_the_least_squares_fit_with_its_variances(leaves):
    tree = IntervalTree(leaves)
    nodes = [
        np.arange(leaves) // tree.fanout**level == np.arange(size)[:, None] for level, size in enumerate(tree.sizes)
    ]
    measured, every = np.vstack(nodes).astype(float), np.vstack([*nodes, np.ones(leaves)])
    noisy, covariance = np.random.default_rng(1).normal(5, 9, len(measured)), np.linalg.inv(measured.T @ measured)
    assert np.hstack(tree.consistent(noisy[None]))[0] == pytest.approx(every @ covariance @ measured.T @ noisy)
    assert np.concatenate(tree.variances()) == pytest.approx(np.diag(every @ covariance @ every.T))
    ranks = np.tri(leaves) - 0.3
    assert tree.rank_variances(0.3) == pytest.approx(np.diag(ranks @ covariance @ ranks.T))


@pytest.mark.parametrize(
    ("settings", "persons"),
    [({"epsilon": 1}, 3000), ({"epsilon": 1}, 100), ({"epsilon": 30}, 20), ({"delta": 1e-6}, 500)],
)
@pytest.mark.parametrize("query", EVERY_KIND[1:], ids=lambda query: query["kind"])
def test_intervals_cover_the_truth_without_being_much_too_wide(query, settings, persons):
    groups = 150 if query["kind"] in ("quantile", "ranges") else 1500
    columns = {"x": {"type": "number", "min": 0, "max": 19}, "g": {"type": "number", "min": 1, "max": groups}}
    counts = np.random.default_rng(1).multinomial(persons, np.arange(20, 0, -1) / 210)
    table = table_of(
        np.tile(counts, groups + 1), x=np.tile(np.arange(20), groups + 1), g=np.arange(groups + 1).repeat(20)
    )
    [answer] = queries_in(files_of(statistics_release(query, columns=columns, **settings), table))
    values, each = np.arange(20).repeat(counts), len(answer["cells"]) // (groups + 1)
    truths = np.tile([truth(query["kind"], values, cell) for cell in answer["cells"][:each]], groups + 1)
    low, high = np.array([cell["interval"] for cell in answer["cells"]]).T
    assert np.mean((low <= truths) & (truths <= high)) > 0.915
    if query["kind"] == "quantile":
        assert np.mean(high - low) < 10
    else:
        errors = np.array([cell["value"] for cell in answer["cells"]], float) - truths
        assert np.mean(high - low) / 2 < 5 * np.sqrt(np.nanmean(errors**2)) + 0.05


def test_tables_are_tidy_safely_named_and_inert():
    columns = {"value": {"type": "category", "values": ["=SUM(A1)", "-5", "-x", 'a, "b"']}}
    queries = [{"name": name, "kind": "count", "by": ["value"]} for name in ("../View", "view", "é")]
    files = files_of(statistics_release(*queries, columns=columns, epsilon=1e9), table_of(value=[0, 3, 3]))
    assert list(files) == ["statistics.json", "statistics-View.csv", "statistics-view-2.csv", "statistics-query.csv"]
    header, *rows = csv.reader(io.StringIO(files["statistics-View.csv"].decode()))
    assert header == ["value", "value_", "low", "high"]
    assert [row[:2] for row in rows] == [["'=SUM(A1)", "1"], ["-5", "0"], ["'-x", "0"], ['a, "b"', "2"], ["?", "0"]]
    assert queries_in(files)[0]["cells"][0] == {"key": ["=SUM(A1)"], "value": 1, "interval": [1, 1]}


@pytest.fixture(scope="module")
def published():
    release = statistics_release(*EVERY_KIND, delta=1e-6)
    return release, files_of(release, table_of([900, 800], x=[3, 30], g=[0, 1]))


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("statistics.json", b'"value": ', b'"value": 1'),
        ("statistics.json", b'"raw": [', b'"raw": [1'),
        ("statistics.json", b'"raw": [', b'"raw": [1, '),
        ("statistics.json", b'"raw": [', b'"raw": 7, "x": ['),
        ("statistics.json", b'"epsilon": 1.0', b'"epsilon": 0.1'),
        ("statistics.json", b'"rho": 0.', b'"rho": 1.'),
        ("statistics.json", b'"rho": 0.', b'"rho": -0.'),
        ("statistics.json", b'"format": 2', b'"format": null'),
        ("statistics.json", b"{", b"["),
        ("statistics-q2.csv", b"a,", b"a,1"),
    ],
)
def test_a_changed_file_fails_the_check(published, file, old, new):
    release, files = published
    assert check_statistics(release, "abc", files)
    with pytest.raises(VerificationError, match=file):
        check_statistics(release, "abc", {**files, file: files[file].replace(old, new, 1)})


def test_a_newer_format_is_refused_by_name(published):
    release, files = published
    with pytest.raises(InputError, match=r"has format 3.*Upgrade"):
        check_statistics(
            release, "abc", {"statistics.json": files["statistics.json"].replace(b'"format": 2', b'"format": 3')}
        )


@pytest.mark.parametrize(("delta", "digest"), [(0, "68200f8555bbcacc"), (1e-6, "b825c8400d941868")])
def test_the_same_counters_give_the_same_bytes_on_every_platform_and_version(delta, digest):
    """Published releases are verified by these bytes. A change here needs a new format."""
    release = statistics_release(*EVERY_KIND, delta=delta)
    calibration = calibrate(release, 3, 0.02 if delta else None)  # as `verify` does, with the published ρ
    counters = [n * 7919 % 5000 - 100 for n in range(sum(block.counters for block in calibration.blocks))]
    assert (
        hashlib.sha256(b"".join(write_statistics(release, calibration, counters).values())).hexdigest()[:16] == digest
    )
