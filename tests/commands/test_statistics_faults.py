"""Inputs that would give a wrong figure: it is right, or withheld, and a site's `check` says so beforehand."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import fedanon
from fedanon.core.errors import InputError
from fedanon.core.outputs.statistics.calibration import calibrate
from fedanon.core.outputs.statistics.files import write_statistics
from fedanon.core.release.load import release_from_toml
from fedanon.party.outputs.statistics import exact_counters
from fedanon.party.tables.read import read_site
from tests.support.commands import in_process, site_options
from tests.support.shared import SHARED, needs_shared

COLUMNS = {
    "status": 'type = "category", values = ["Deceased", "Living"]',
    "died": 'type = "number", min = 0, max = 1',
    "dead": 'type = "category", values = ["yes", "no"]',
    "days": 'type = "number", min = 0, max = 730, step = 365, top_coded = true',
    "to_death": 'type = "number", min = 0, max = 730, step = 365, top_coded = true',
    "weight": 'type = "number", min = 30, max = 150, step = 10',
    "pounds": 'type = "number", min = 30, max = 150, step = 10',
    "sex": 'type = "category", values = ["F", "M"]',
}
CURVE = 'kind = "survival"\ntime = "days"\n'
QUERIES = {
    "named": CURVE + 'event = "status"\nevent_is = "Deceased"',
    "yes first": CURVE + 'event = "dead"',
    "no time": 'kind = "survival"\ntime = "to_death"\nevent = "dead"',
    "other codes": CURVE + 'event = "died"',
    "odds": 'kind = "logistic"\nevent = "status"\nevent_is = "Deceased"\ncovariates = ["sex"]',
    "mean": 'kind = "mean"\ncolumn = "weight"',
    "sum": 'kind = "sum"\ncolumn = "weight"',
    "variance": 'kind = "variance"\ncolumn = "weight"',
    "clamped": 'kind = "mean"\ncolumn = "pounds"',
}


def text_of(*queries, columns=COLUMNS, epsilon=1e6, head=""):
    body = "".join(
        f'[[statistics.query]]\nname = "{n if n in QUERIES else "q"}"\n{QUERIES.get(n, n)}\n' for n in queries
    )
    used = [
        f'{name} = {{ role = "statistic", {keys} }}'
        for name, keys in columns.items()
        if f'"{name}"' in body or name in head
    ]
    settings = f"[statistics]\nepsilon = {epsilon}\nsites_per_person = 1\n"
    return 'name = "faults"\n[columns]\n' + "\n".join(used) + f"\n{head}\n{settings}{body}"


def patients(other_codes=False):
    """30 of 100 die in the first year, 20 of them men, and the others are followed for over two."""
    dies = np.arange(100) < 30
    weight = np.linspace(50.25, 99.75, 100).round(2)
    return pd.DataFrame(
        {
            "status": np.where(dies, "Deceased", "Living"),
            "dead": np.where(dies, "yes", "no"),
            "died": dies + int(other_codes),
            "days": np.where(dies, 100, 800),
            "to_death": np.where(dies, "100", ""),
            "weight": weight,
            "pounds": weight * (2.2 if other_codes else 1),
            "sex": np.where((np.arange(100) >= 10) & (np.arange(100) < 65), "M", "F"),
        }
    )


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sites")
    for name in ("north", "south"):
        patients(other_codes=name == "south").to_csv(folder / f"{name}.csv", index=False)
    return {name: folder / f"{name}.csv" for name in ("north", "south")}


@pytest.fixture(scope="module")
def made(sites, tmp_path_factory):
    folder = tmp_path_factory.mktemp("made")
    (folder / "r.toml").write_text(text_of(*QUERIES, epsilon=1e9))
    done = in_process("simulate", folder / "r.toml", *site_options(sites), "--out", folder / "out", "--budget", 1e9)
    assert done.returncode == 0, done.stderr
    assert in_process("verify", folder / "out").returncode == 0
    return fedanon.load(folder / "out"), " ".join(done.stdout.split())


def test_the_event_is_the_named_value_whatever_the_order(made):
    result, _ = made
    assert (
        result.statistics["named"]["value"].tolist() == result.statistics["yes first"]["value"].tolist() == [0.7, 0.7]
    )
    [odds] = result.statistics["odds"].to_dict("records")
    assert (odds["event"], odds["value"]) == ("status=Deceased", pytest.approx(2, abs=1e-3))
    assert b"survival of status=Deceased over days" in result.files["report.html"]


def test_an_event_that_is_not_plain_must_be_named(tmp_path):
    with pytest.raises(InputError, match='Add event_is = "Deceased" or event_is = "Living"'):
        release_from_toml(text_of(CURVE + 'event = "status"'))
    with pytest.raises(InputError, match='event_is = "Dead" is no value of status'):
        release_from_toml(text_of(CURVE + 'event = "status"\nevent_is = "Dead"'))
    (tmp_path / "r.toml").write_text(text_of(CURVE + 'event = "died"\nevent_is = 0'))
    assert "survival of died=0 over days" in in_process("plan", tmp_path / "r.toml").stdout


def test_values_count_as_they_are_read(made):
    weights = np.tile(patients()["weight"], 2)
    found = [made[0].statistics[kind]["value"][0] for kind in ("mean", "sum", "variance")]
    assert found == pytest.approx([weights.mean(), weights.sum(), weights.var()], rel=1e-6)


@pytest.mark.parametrize(("query", "lost"), [("no time", 140), ("other codes", 30)])
def test_a_curve_that_lost_its_persons_is_withheld_with_the_reason(made, query, lost):
    result, shown = made
    assert result.statistics[query][["value", "low", "high"]].isna().all(axis=None)
    assert f"The query {query} is withheld: about {lost} of 200 have no" in shown and "2 withheld" in shown


def test_many_clamped_values_are_told_and_nothing_else_is(made):
    result, _ = made
    told = [warning for warning in result.warnings if warning.startswith("The query") and "withheld" not in warning]
    assert told == ["The query clamped: about 64 of 200 lie beyond the min or max of pounds, and were clamped to it."]
    expected = np.minimum([patients()["pounds"], patients(True)["pounds"]], 150).mean()
    assert result.statistics["clamped"]["value"][0] == pytest.approx(expected, abs=1e-3)


def checked(tmp_path, text, rows):
    (tmp_path / "r.toml").write_text(text)
    rows.to_csv(tmp_path / "site.csv", index=False)
    done = in_process("check", tmp_path / "r.toml", tmp_path / "site.csv")
    return done.returncode, " ".join((done.stdout + done.stderr).split())


@pytest.mark.parametrize(
    ("query", "rows", "cause"),
    [
        ("no time", patients(), "70 of 100 have no to_death"),
        ("other codes", patients(True), "seems to code the event died=1 otherwise"),
        ("other codes", patients(True)[28:], "seems to code the event died=1 otherwise"),
        ("named", patients().replace("Living", "alive"), '"alive" is not a declared value'),
        ("named", patients().replace("Living", ""), "70 of 100 have no days or no status"),
        ("mean", patients().assign(weight="70 kg"), "is not a number"),
        ('kind = "count"\nby = ["sex"]', patients().replace("M", "1"), '"1" is not a declared value'),
    ],
)
def test_check_fails_on_what_would_spoil_a_result(tmp_path, query, rows, cause):
    assert checked(tmp_path, text_of(query), patients().assign(to_death=100))[0] == 0
    code, said = checked(tmp_path, text_of(query), rows)
    assert code == 2 and cause in said


def answered(tmp_path, text, rows, noise=None):
    """The first query in statistics.json, from one site's file. Without `noise` there is none."""
    rows.to_csv(tmp_path / "site.csv", index=False)
    release = release_from_toml(text)
    calibration, table = calibrate(release, 3), read_site(release, tmp_path / "site.csv").tables["statistics"]
    counters = np.concatenate(exact_counters(calibration.queries[0].layout, table))
    noisy = counters + (noise(len(counters)) if noise else 0)
    return json.loads(write_statistics(release, calibration, list(map(int, noisy)))["statistics.json"])["queries"][0]


@pytest.mark.parametrize(
    ("cells", "outside", "left_out", "verdict"),
    [
        (["x"] * 5, "refuse", {"missing": 0, "lost": 5}, "warnings"),
        (["x"] * 6, "refuse", {"missing": 0, "lost": 6}, "withheld"),
        ([""] * 40, "refuse", {"missing": 40, "lost": 0}, "warnings"),
        (["x", "999"] * 20, "missing", {"missing": 40, "lost": 0}, "warnings"),
    ],
)
def test_a_blank_is_told_and_a_misfit_withheld_from_one_in_twenty(tmp_path, cells, outside, left_out, verdict):
    columns = {"weight": f'{COLUMNS["weight"]}, outside = "{outside}"'}
    rows = patients().assign(weight=cells + ["70.5"] * (100 - len(cells)))
    query = answered(tmp_path, text_of("mean", columns=columns), rows)
    assert query["left_out"] == left_out | {"clamped": 0} and query.keys() & {"warnings", "withheld"} == {verdict}
    assert query["cells"][0]["value"] == (None if verdict == "withheld" else 70.5)


def test_a_person_is_lost_only_if_none_of_their_rows_gives_a_value(tmp_path):
    columns, person = {"weight": COLUMNS["weight"] + ', take = "max"'}, '[person]\nid = "id"\nscope = "site"'
    rows = pd.DataFrame({"id": [1, 1, 1, 2, 2, 3], "weight": ["x", "61.5", "61", "x", "", ""]})
    query = answered(tmp_path, text_of("sum", columns=columns, head=person, epsilon=1e9), rows)
    assert query["left_out"] == {"missing": 1, "lost": 1, "clamped": 0} and query["raw"][0] == 615_000


def test_whom_a_cohort_cannot_decide_is_lost(tmp_path):
    text = text_of('kind = "count"', head='[cohort]\nsex = { in = ["M"] }')
    assert answered(tmp_path, text, patients().replace("F", ""))["cells"][0]["value"] == 55
    assert (
        "45 of 100 have a value of sex that does not fit"
        in answered(tmp_path, text, patients().replace("F", "2"))["withheld"]
    )


def test_only_noisy_counts_decide_what_is_withheld(tmp_path):
    rng, text = np.random.default_rng(0), text_of("no time", epsilon=1)
    rows = patients().assign(to_death=[""] * 9 + ["100"] * 91)

    def verdicts(rows):
        noise = lambda size: np.subtract(*rng.negative_binomial(1.5, 1 - np.exp(-1), (2, size)))  # noqa: E731
        return {"withheld" in answered(tmp_path, text, rows, noise) for _ in range(15)}

    assert verdicts(rows) == {True, False} and verdicts(rows[9:]) == {False}


def test_time_past_max_is_no_event_and_follow_up_that_ends_at_max_counts_in_full(tmp_path):
    columns = COLUMNS | {"days": 'type = "number", min = 0, max = 364, step = 365'}
    rows = pd.DataFrame({"dead": ["yes"] * 50 + ["no"] * 50, "days": [100] * 30 + [900] * 20 + [364] * 50})
    assert answered(tmp_path, text_of("yes first", columns=columns), rows)["cells"][0]["value"] == 0.7


@needs_shared
def test_on_flchain_in_yearly_bins_the_curve_is_kaplan_meiers(tmp_path):
    rows = pd.read_csv(SHARED / "data/survival/flchain.csv").rename(columns={"futime": "days", "death": "died"})
    columns = COLUMNS | {"days": 'type = "number", min = 0, max = 4745, step = 365, top_coded = true'}
    cells = answered(tmp_path, text_of("other codes", columns=columns), rows)["cells"]
    pooled = sm.SurvfuncRight(rows["days"], rows["died"])
    errors = [cell["value"] - pooled.surv_prob[pooled.surv_times < cell["time"]][-1] for cell in cells]
    print(np.round(errors, 4))
    assert len(errors) == 13 and np.abs(errors).max() < 0.004
