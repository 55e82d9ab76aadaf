"""`fedanon plan`, and the settings of statistics that are refused before anything runs."""

import math
import re

import pytest

from fedanon.core.errors import InputError
from fedanon.core.outputs.statistics.calibration import calibrate
from fedanon.core.outputs.statistics.estimates import half_width
from fedanon.core.release.load import release_from_toml
from fedanon.core.release.plan import describe
from tests.support.commands import fedanon, in_process
from tests.support.docs import example
from tests.support.releases import COUNT, QUERY_COLUMNS, statistics_release, statistics_text

WIDE = {
    **QUERY_COLUMNS,
    "w": {"type": "number", "min": 1, "max": 400_000},
    "d": {"type": "date", "min": "2020-01-01", "max": "2020-02-01"},
}
HUGE = {"x": {"type": "number", "min": 10**14, "max": 10**14 + 9}}
VIEW = """
[columns.age]
role = "quasi"
type = "number"
min = 0
max = 90
[columns.illness]
role = "sensitive"
type = "category"
values = ["a", "b", "c"]
[view]
k = 5
"""


def words(text, sites=None):
    return " ".join(describe(release_from_toml(text), sites).split())


@pytest.mark.parametrize(
    ("query", "settings", "message"),
    [
        *((COUNT, {"epsilon": epsilon}, "epsilon") for epsilon in (math.nan, math.inf, 0, -1, "1", True)),
        *((COUNT, {"delta": delta}, "delta") for delta in (math.nan, 1, -1e-9)),
        (COUNT, {"sites_per_person": 0}, "sites_per_person"),
        (COUNT, {"insiders": 2}, "statistics.insiders"),
        (COUNT, {"epsilon": 1e-300}, "overflow"),
        (COUNT, {"epsilon": 1e-300, "delta": 1e-300}, "overflow"),
        ({"kind": "sum", "column": "x"}, {"columns": HUGE, "epsilon": 0.001}, "overflow"),
        ({"kind": "count", "by": ["w", "g"]}, {}, "1,200,003 cells"),
        ({"kind": "ranges", "column": "w", "by": ["x"]}, {}, "limit is 1,000,000"),
        ({**COUNT, "weight": 0}, {}, "weight"),
        ({"kind": "count", "by": ["g", "g"]}, {}, "twice"),
        ({"kind": "count", "by": ["g", "nope"]}, {}, "no .columns.nope"),
        ({"kind": "count", "column": "x"}, {}, "takes no column"),
        ({"kind": "mean", "by": ["g"]}, {}, "needs a number"),
        ({"kind": "mean", "column": "g"}, {}, "is a category"),
        ({"kind": "sum", "column": "d"}, {}, "is a date"),
        ({"kind": "quantile", "column": "x"}, {}, "needs q"),
        ({"kind": "quantile", "column": "x", "q": [50]}, {}, "q"),
        ({"kind": "mean", "column": "x", "q": [0.5]}, {}, "q only goes"),
    ],
)
def test_bad_settings_are_refused(query, settings, message):
    with pytest.raises(InputError, match=message):
        statistics_release(query, **{"columns": WIDE, **settings})


def test_two_queries_need_two_names():
    with pytest.raises(InputError, match="two queries have this name"):
        statistics_release({**COUNT, "name": "n"}, {**COUNT, "name": "n"})


def test_the_plan_bounds_an_attackers_belief_and_gives_the_error():
    plan = words(statistics_text(COUNT, insiders=0))
    assert "at most 73.2% sure" in plan and "can reach 2.7%" in plan  # e/(1 + e), and 1% with its odds times e
    assert "±3 in each cell (standard deviation 1.36)" in plan  # the discrete Laplace of scale 1
    assert "standard deviation 1.92" in words(statistics_text(COUNT), sites=2)


@pytest.mark.parametrize(("neighbours", "sure"), [("add-remove", "88.1%"), ("replace", "73.2%")])
def test_the_plan_bounds_the_belief_in_a_known_patients_value(neighbours, sure):
    plan = words(statistics_text(COUNT, neighbours=neighbours))
    assert f"which of two values they have, can become at most {sure} sure" in plan


def test_the_plan_says_whether_the_promise_counts_sites_or_rows():
    text = statistics_text(COUNT, sites_per_person=2, epsilon=0.1234567)
    assert "no more than 2 rows at all sites together" in words(text) and "ε = 0.1234567," in words(text)
    assert "at no more than 2 sites" in words(text + '[person]\nid = "id"\nscope = "site"\n')


def test_the_plan_gives_a_means_error_for_a_group_that_is_large_enough_to_have_one():
    mean = {"kind": "mean", "column": "x"}
    assert "in a group of 1,000," in words(statistics_text(mean))
    assert "in a group of 100,000," in words(statistics_text(mean, epsilon=0.001))


def test_the_plan_names_the_error_that_bins_add():
    total, median = {"kind": "sum", "column": "x"}, {"kind": "quantile", "column": "w", "q": [0.5]}
    assert "rounded down" not in words(statistics_text(total))
    assert "by less than 2.5." in words(statistics_text(median, columns={"w": QUERY_COLUMNS["x"] | {"step": 2.5}}))
    assert "a bucket of 98 bins" in words(statistics_text(median, columns=WIDE))


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        (statistics_text(COUNT, epsilon=8), "too large to mean much"),
        (statistics_text(COUNT, delta=0.01), "δ = 0.01 is large"),
        (statistics_text(COUNT, insiders=0), "only against outsiders"),
        (statistics_text(COUNT) + VIEW, "exact counts are outside differential privacy"),
    ],
    ids=["epsilon", "delta", "insiders", "view"],
)
def test_the_plan_warns_only_when_it_should(text, warning):
    assert warning in words(text)
    assert "Warning" not in words(statistics_text(COUNT))


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ("", "no rule protects illness"),
        ("l = 2", "at least 2 different values"),
        ("insiders = 0", "fewer than 5 persons"),
        ('labels = "sets"', "lists exactly the categories"),
        ('bounds = "cuts"', "need not end at anyone's value"),
        ('form = "centroid"', "mean and radius"),
        ('form = "permuted"', "every exact value"),
    ],
)
def test_the_plan_says_what_a_view_reveals(keys, said):
    assert said in words(f'name = "v"\n{VIEW}{keys}')


def test_the_command_needs_no_data_and_exits_2_on_a_bad_release(tmp_path):
    def plan(text):
        (tmp_path / "release.toml").write_text(text)
        return fedanon("plan", tmp_path / "release.toml", "--sites", "4", code=None)

    kinds = [{"kind": kind, "column": "x"} for kind in ("sum", "mean", "variance", "ranges")]
    good = plan(statistics_text(COUNT, *kinds, {"kind": "quantile", "column": "x", "q": [0.5]}))
    assert good.returncode == 0 and good.stdout.count("±") == 6
    bad = plan(statistics_text(COUNT, epsilon=math.nan))
    assert bad.returncode == 2 and "epsilon" in bad.stderr


def advice(tmp_path, text, *options):
    (tmp_path / "r.toml").write_text(text)
    return " ".join(in_process("plan", tmp_path / "r.toml", "--persons", 5000, *options).stdout.split())


def test_the_plan_picks_the_more_accurate_noise(tmp_path):
    assert "Laplace noise is the more accurate" in advice(tmp_path, statistics_text(COUNT))
    assert "Remove delta" in advice(tmp_path, statistics_text(COUNT, delta=1e-6))
    assert "Gaussian noise, with delta = 1e-06, is the more accurate" in advice(
        tmp_path, statistics_text(*[COUNT] * 40)
    )


@pytest.mark.parametrize("delta", [0, 1e-6])
@pytest.mark.parametrize("kind", ["count", "sum"])
def test_the_epsilon_that_the_plan_names_gives_the_wanted_width(tmp_path, kind, delta):
    query = COUNT if kind == "count" else {"kind": kind, "column": "x"}
    said = advice(tmp_path, statistics_text(query, delta=delta), "--width", 100)
    epsilon = float(re.search(r"100 wide needs ε = ([\d.]+)\. ", said)[1])

    def width(epsilon):
        return 2 * half_width(
            calibrate(statistics_release(query, epsilon=epsilon, delta=delta), 3).queries[0].noises[0]
        )

    assert width(epsilon) <= 100 < width(0.85 * epsilon)


def test_a_width_that_sampling_alone_exceeds_needs_more_persons(tmp_path):
    text = example("docs/researcher/statistics.md", 'kind = "survival"')
    assert "curve: no ε gives an interval 0.01 wide" in advice(tmp_path, text, "--width", 0.01)
    assert "risk: an interval 0.5 wide in the ratio's logarithm needs" in advice(tmp_path, text, "--width", 0.5)
