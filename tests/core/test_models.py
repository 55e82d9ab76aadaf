"""Models' figures against statsmodels, what they leave undetermined, and the input that they refuse."""

import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

from benchmarks.models import FLCHAIN, ROTTERDAM, accuracy, category, coverage, number, term_values
from fedanon import InputError
from fedanon.core.outputs.models import first_table, newton, regressions
from fedanon.core.outputs.models.files import write_models
from fedanon.core.outputs.models.report import models_chapter
from tests.support.model_world import EXACT, course_of, model, patients, read, release_of
from tests.support.shared import SHARED, needs_shared

ROWS = patients(1200)
COVARIATES = ["arm", "age", "log(creatinine)", "log1p(nodes)", "spline(bmi)", "arm:sex", "age:arm", "age:nodes"]


def tables(course):
    return {
        Path(name).stem: pd.read_csv(io.BytesIO(data)) for name, data in write_models(course).items() if "-" in name
    }


def by_statsmodels(kind, rows, terms, knots=None, **keys):
    def values(term):
        if not term.startswith("spline"):
            return term_values(rows, term)
        first, cubes = int(term[-2]) - 2, [(rows.bmi - knot).clip(0) ** 3 for knot in knots]
        tail = (cubes[2] * (knots[3] - knots[first]) - cubes[3] * (knots[2] - knots[first])) / (knots[3] - knots[2])
        return rows.bmi if first < 0 else (cubes[first] - tail) / (knots[3] - knots[0]) ** 2

    design = np.column_stack([values(term) for term in terms])
    with_sites = np.column_stack([design, pd.get_dummies(rows.site)])
    event = (rows[keys.get("event", "died")] == keys.get("event_is", "yes")).to_numpy(int)
    if kind == "cox":
        entry = rows.start.to_numpy() if "entry" in keys else None
        return sm.PHReg(rows.days.to_numpy(), design, event, entry, rows.site.to_numpy(), ties="efron").fit()
    if kind == "poisson":
        return sm.GLM(rows.visits, with_sites, sm.families.Poisson(), exposure=rows.get(keys.get("time"))).fit()
    return sm.OLS(rows.systolic, with_sites).fit() if kind == "linear" else sm.Logit(event, with_sites).fit(disp=False)


@pytest.mark.parametrize(
    ("kind", "keys"),
    [
        ("linear", {"outcome": "systolic"}),
        ("logistic", {"event": "died"}),
        ("poisson", {"outcome": "visits"}),
        ("poisson", {"outcome": "visits", "time": "days"}),
        ("cox", {"time": "days", "event": "died"}),
        ("cox", {"time": "days", "entry": "start", "event": "cause", "event_is": "heart"}),
    ],
)
def test_without_blur_and_bounds_each_kind_is_the_pooled_fit_with_the_same_strata(kind, keys):
    course = course_of(release_of(model(kind, covariates=COVARIATES, **keys)), ROWS, EXACT)
    found, [fit] = tables(course), course.results.models
    own, size = found[f"model-{kind}"].set_index("term"), len(fit.model.terms)
    assert own.index[[0, 3, 5, 8, 10]].tolist() == [
        "arm=B",
        "log(creatinine)",
        "spline(bmi)[1]",
        "arm=B:sex=M",
        "age:arm=B",
    ]
    pooled = by_statsmodels(kind, ROWS, own.index, *fit.knots.values(), **keys)
    value, error = np.asarray(pooled.params)[:size], np.asarray(pooled.bse)[:size]
    for column, reach in (("value", 0), ("low", -1.96), ("high", 1.96)):
        assert np.abs(((own[column] if kind == "linear" else np.log(own[column])) - value) / error - reach).max() < 0.01
    assert np.allclose(own.p, 2 * stats.norm.sf(np.abs(value / error)), atol=0.002)
    covariance = np.asarray(pooled.cov_params())[:size, :size]
    assert (
        np.abs((found[f"covariance-{kind}"].set_index("term") - covariance) / np.outer(error, error)).max().max() < 0.01
    )
    for name, test in found[f"tests-{kind}"].set_index("column").iterrows():
        has = np.array([all(part in term for part in name.split(":")) for term in own.index])
        chi2 = value[has] @ np.linalg.solve(covariance[np.ix_(has, has)], value[has])
        assert (test.terms, test.chi2) == (has.sum(), pytest.approx(chi2, rel=0.01, abs=0.01))
        assert test.p == pytest.approx(stats.chi2.sf(test.chi2, test.terms), rel=1e-3)


@pytest.mark.parametrize(("kind", "keys"), [("logistic", {}), ("cox", {"time": "days"})])
def test_a_trial_of_six_hundred_shows_whether_the_effect_differs_by_sex(kind, keys, seeded_noise):
    rows, release = patients(600), release_of(model(kind, event="died", covariates=["arm", "sex", "sex:arm"], **keys))
    codes = read(release, rows)
    [exact], fits = course_of(release, codes, EXACT).results.models, [course_of(release, codes) for _ in range(8)]
    pooled = by_statsmodels(kind, rows, [term.name for term in exact.determined])
    value, error = np.asarray(pooled.params)[:5], np.asarray(pooled.bse)[:5]
    assert np.abs((exact.coefficients - value) / error).max() < 0.01
    whole = [fit.coefficients for course in fits for fit in course.results.models if not fit.causes]
    assert len(whole) >= 6 and np.sqrt(np.mean(((whole - value) / error) ** 2)) < 0.6


def test_sixty_terms_are_fitted_and_their_intervals_hold_the_truth():
    random, rows = np.random.default_rng(3), patients(6000)
    names, truth = [f"x{n}" for n in range(41)], random.normal(0, 0.1, 41)
    rows = rows.join(pd.DataFrame(random.normal(size=(len(rows), 41)).round(2), columns=names))
    rows["ward"] = random.integers(20, size=len(rows))
    rows["died"] = np.where(random.logistic(size=len(rows)) < rows[names] @ truth, "yes", "no")
    columns = dict.fromkeys(names, number(-50, 50, 1)) | {"ward": category(*range(20))}
    release = release_of(model("logistic", event="died", covariates=[*names, "ward"]), **columns)
    own = tables(course_of(release, rows))["model-logistic"]
    ratios = np.exp(np.append(truth, np.zeros(19)))
    assert own.value.count() == 60 and ((own.low < ratios) & (ratios < own.high)).sum() >= 46


def test_all_regressions_share_their_complete_cases_and_follow_up_ends_at_the_times_max():
    rows = ROWS.assign(nodes=ROWS.nodes.astype("Int64").mask(ROWS.index < 200))
    cox = model("cox", time="days", event="died", covariates=["arm"])
    release = release_of(cox, model("linear", outcome="systolic", covariates=["nodes"]), days=number(0, 900))
    course, kept = course_of(release, rows, EXACT), ROWS[200:]
    assert (course.results.complete, course.results.left_out) == (1000, 200)
    censored = kept.assign(died=kept.died.mask(kept.days > 900, "no"), days=kept.days.clip(0, 900))
    pooled = by_statsmodels("cox", censored, ["arm=B", "arm=C"])
    assert np.allclose(course.results.models[0].coefficients, pooled.params, atol=1e-3)
    assert "leave out 16.7% of the cohort" in " ".join(models_chapter(course).warnings)


def test_a_first_table_describes_each_group_and_hides_small_ones():
    rows = ROWS.assign(bmi=ROWS.bmi.mask(ROWS.index % 8 == 0), arm=ROWS.arm.mask(ROWS.index < 3, "D"))
    release = release_of(model("table", columns=["age", "sex", "bmi"], by=["arm"]), arm=category(*"ABCD"))
    for protection, slack in ((EXACT, 0.002), (None, 1)):
        table = tables(course_of(release, rows, *filter(None, [protection])))["model-table"]
        assert list(table) == ["arm", "column", "statistic", "value", "blur", "note"]
        small = table[table.arm == "D"]
        assert small.value.isna().all() and set(small.statistic) == {"persons"} and set(small.note) == {"under 10"}
        for arm, group in rows[3:].groupby("arm"):
            own = table[table.arm == arm].set_index(["column", "statistic"]).value
            counts = [len(group), (group.sex == "M").sum(), group.bmi.isna().sum()]
            assert own[[("age", "persons"), ("sex", "M"), ("bmi", "missing")]].tolist() == pytest.approx(
                counts, abs=10 * slack
            )
            for name in ("age", "bmi"):
                figures = [group[name].mean(), group[name].std()]
                assert own[name][["mean", "sd"]].tolist() == pytest.approx(figures, abs=0.25 * slack * figures[1])


def described(rows, draws):
    release = release_of(model("table", columns=["systolic"], by=["sex"]), systolic=number(0, 50_000))
    codes = read(release, rows)
    drawn = pd.concat(tables(course_of(release, codes))["model-table"] for _ in range(draws))
    return drawn[drawn.statistic.isin(["mean", "sd"])]


def test_a_first_table_of_a_skewed_number_is_within_its_blur_of_what_its_note_says(seeded_noise):
    rows, errors = costs(3000, 1.3), []
    for one in described(rows, 25).dropna().itertuples():
        own = rows.systolic[rows.sex == one.sex]
        limited = own.clip(*map(float, re.findall(r"[\d.e+]{2,}|\d", one.note.partition("outside")[2])))
        errors.append(abs(one.value - (limited.mean() if one.statistic == "mean" else limited.std())) / one.blur)
        assert (own != limited).sum() < 12 and abs(limited.mean() - own.mean()) < own.sem()
    assert len(errors) > 80 and np.mean(np.array(errors) < 1) > 0.88 and np.median(errors) > 0.15


def test_a_first_table_withholds_a_number_whose_tail_it_cannot_reach(monkeypatch, seeded_noise):
    monkeypatch.setattr(first_table, "MOST_WIDENINGS", 0)
    table = described(costs(3000, 1.3), 1)
    assert table.value.isna().all() and set(table.note) == {first_table.TOO_FAR_OUT}


FLAG = category(0, 1)
DOUBTFUL = {
    "twin": (ROWS.age * 2 + 1, number(0, 300), {"twin", "age"}, "collinear"),
    "male": ((ROWS.sex == "M") * 1, FLAG, {"male=1", "sex=M"}, "collinear"),
    "north": ((ROWS.site == 1) * 1, FLAG, {"north=1"}, "within the sites"),
    "beds": (ROWS.site * 300 + 100, number(0, 1000), {"beds"}, "within the sites"),
    "spared": (((ROWS.died == "no") & (ROWS.index % 6 == 0)) * 1, FLAG, {"spared=1"}, "separation"),
    "rare": ((ROWS.index < 2) * 1, FLAG, {"rare=1"}, "under 10 persons have it"),
    "first": ((ROWS.index > 1) * (1 + ROWS.index % 2), category(0, 1, 2), {"first=1", "first=2"}, "the first value"),
}


@pytest.mark.parametrize("kind", ["logistic", "cox"])
@pytest.mark.parametrize("name", DOUBTFUL)
def test_a_term_that_the_rows_do_not_determine_gets_its_cause_and_no_number(kind, name, seeded_noise):
    values, keys, doubtful, cause = DOUBTFUL[name]
    own = model(kind, event="died", covariates=["age", "sex", "arm", name], **{"time": "days"} if kind == "cox" else {})
    release = release_of(own, **{name: keys})
    course = course_of(release, ROWS.assign(**{name: values}))
    table = tables(course)[f"model-{kind}"].set_index("term")
    assert set(table.index[table.value.isna()]) == doubtful and table.note[list(doubtful)].str.contains(cause).all()
    assert table.loc[list(doubtful), ["low", "high", "p"]].isna().all(axis=None) and table.high["arm=B"] < 1.1
    assert np.isnan(tables(course)[f"tests-{kind}"].set_index("column").p[name])
    assert cause in " ".join(models_chapter(course).warnings)


@pytest.mark.parametrize(
    ("rows", "kind", "cause"),
    [
        (ROWS[:80], "logistic", "too few persons"),
        (ROWS.assign(died=np.where(ROWS.index < 2, "yes", "no")), "logistic", "under 10 persons have the event"),
        (ROWS.assign(died=np.where(ROWS.age > 60, "yes", "no")), "logistic", "separat|settle"),
        (ROWS.assign(sex=ROWS.sex.mask(ROWS.site == 2, "2")), "logistic", "does not fit its column"),
        (ROWS.assign(systolic=(ROWS.nodes > 7) * 100), "linear", "skewed|settle"),
    ],
)
def test_a_whole_fit_that_cannot_be_trusted_gives_no_number(rows, kind, cause, seeded_noise):
    keys = {"event": "died"} if kind == "logistic" else {"outcome": "systolic"}
    table = tables(course_of(release_of(model(kind, covariates=["age", "sex"], **keys)), rows))[f"model-{kind}"]
    assert table.value.isna().all() and table.note.str.contains(cause).all()


def test_wide_bounds_cost_little_and_skewed_numbers_get_advice(seeded_noise):
    rows = ROWS.assign(nodes=np.exp(np.random.default_rng(0).normal(0, 1.5, len(ROWS))).round().astype(int))
    release = release_of(model("linear", outcome="systolic", covariates=["age", "nodes"]), age=number(0, 10_000))
    [fit] = (course := course_of(release, rows.assign(nodes=rows.nodes.mask(rows.index < 50, 900)))).results.models
    pooled = by_statsmodels("linear", rows, ["age"])
    assert abs(fit.coefficients[0] - pooled.params.iloc[0]) < 2 * pooled.bse.iloc[0]
    assert np.sqrt(fit.covariance[0, 0]) < 1.5 * pooled.bse.iloc[0] and fit.scaled > 0.03
    warnings = " ".join(models_chapter(course).warnings)
    assert "nodes has a long tail" in warnings and "age has" not in warnings and "outside its min and max" in warnings


def costs(size, spread):
    """A skewed outcome that varies more where its mean is higher."""
    rows = patients(size)
    mean = 100 * np.exp(0.015 * (rows.age - 60) + 0.4 * (rows.sex == "M"))
    return rows.assign(systolic=(mean * np.random.default_rng(1).lognormal(0, spread, size)).round())


OF_COSTS = release_of(model("linear", outcome="systolic", covariates=["age", "sex"]), systolic=number(0, 50_000))


def test_a_skewed_outcome_of_many_persons_gives_the_pooled_slopes(monkeypatch, seeded_noise):
    rows = costs(30_000, 1)
    codes, pooled = read(OF_COSTS, rows), by_statsmodels("linear", rows, ["age", "sex=M"])

    def errors():
        [fit] = course_of(OF_COSTS, codes).results.models
        return np.abs((fit.coefficients - pooled.params[:2]) / pooled.bse[:2])

    assert np.mean([errors() for _ in range(3)]) < 0.6
    monkeypatch.setattr(newton, "_cut_off", lambda *_: 3.5)
    monkeypatch.setattr(regressions, "MOST_CAPPED", 1)
    assert errors().min() > 2


def test_an_outcome_too_skewed_for_its_persons_is_withheld(seeded_noise):
    [fit] = course_of(OF_COSTS, costs(1500, 1.5)).results.models
    assert not fit.determined and set(fit.causes.values()) == {regressions.SKEWED}


def test_a_long_tailed_covariate_of_many_persons_gives_the_pooled_odds(seeded_noise):
    rows = patients(40_000)
    rows["died"] = np.where(np.random.default_rng(2).logistic(size=len(rows)) < np.log1p(rows.nodes) - 1, "yes", "no")
    [fit] = course_of(release_of(model("logistic", event="died", covariates=["nodes"])), rows).results.models
    pooled = by_statsmodels("logistic", rows, ["nodes"])
    assert abs(fit.coefficients[0] - pooled.params[0]) < 0.6 * pooled.bse[0]


def test_no_sum_outgrows_its_slot_for_a_count_that_is_huge_and_hardly_varies(seeded_noise):
    release = release_of(model("poisson", outcome="visits", covariates=["arm"]), visits=number(10**12, 10**12 + 5))
    course = course_of(release, ROWS.assign(visits=10**12 + ROWS.index % 3))
    assert len(course.rounds) > 9 and max(abs(total) for own in course.rounds for total in own) <= course.largest


def test_intervals_count_the_blur(seeded_noise):
    release = release_of(model("logistic", event="died", covariates=["age", "sex"]))
    codes = read(release, ROWS)
    [exact] = course_of(release, codes, EXACT).results.models
    fits = [course_of(release, codes, type(EXACT)(3, blur=2)).results.models[0] for _ in range(60)]
    added = np.mean([np.diag(fit.covariance - exact.covariance) for fit in fits], axis=0)
    assert added == pytest.approx(np.var([fit.coefficients for fit in fits], axis=0), rel=0.5)


@needs_shared
def test_real_cohorts_are_within_half_a_standard_error_and_their_intervals_cover(seeded_noise):
    """The benchmark has more draws, and flchain's Cox model, which statsmodels fits slowly."""
    assert (accuracy(ROTTERDAM, SHARED / "data", 5, 900)["error"] < 0.6).all()
    assert coverage(ROTTERDAM, SHARED / "data", 20, 900).between(0.91, 0.985).all()
    assert FLCHAIN.rows(SHARED / "data").death.sum() == 1962


@pytest.mark.parametrize(
    ("kind", "keys", "words"),
    [
        ("cox", {"covariates": ["aeg"]}, 'covariates: "aeg" is not declared.*age'),
        ("cox", {"covariates": ["sqrt(age)"]}, "is unknown"),
        ("cox", {"covariates": ["__import__('os').system('x')"]}, "is unknown|not declared"),
        ("cox", {"covariates": ["arm:died"]}, "died is the model's outcome"),
        ("cox", {"covariates": ["log1p(days)"]}, "days is the model's outcome"),
        ("cox", {"covariates": ["log(nodes)"]}, r"Write log1p\(nodes\)"),
        ("cox", {"covariates": ["log(arm)"]}, "is a category"),
        ("cox", {"covariates": ["day"]}, "is a date"),
        ("cox", {"covariates": ["age", "spline(age)"]}, "twice"),
        ("cox", {"covariates": ["arm:sex", "sex:arm"]}, "twice"),
        ("cox", {"covariates": ["age:age"]}, "with itself"),
        ("cox", {"covariates": ["age:arm:sex"]}, "joins two columns"),
        ("cox", {"covariates": ["age:"]}, "not declared"),
        ("cox", {"covariates": ["spline(age):arm"]}, "no spline"),
        ("cox", {"covariates": ["ward"]}, "over 64 terms"),
        ("cox", {"covariates": []}, "covariates is missing"),
        ("cox", {"event": "cause"}, "event_is"),
        ("cox", {"entry": "days"}, "Give each its own"),
        ("cox", {"outcome": "age"}, "outcome does not go"),
        ("poisson", {"outcome": "change"}, "can be negative"),
        ("poisson", {"outcome": "log1p(visits)"}, "only a linear"),
        ("table", {"columns": ["age"], "by": ["ward"]}, "100 groups"),
        ("table", {"columns": ["arm"], "by": ["arm"]}, "twice"),
        ("probit", {}, "kind"),
    ],
)
def test_bad_input_is_refused_on_loading(kind, keys, words):
    usual = {"cox": {"time": "days", "event": "died", "covariates": ["arm"]}, "poisson": {"covariates": ["arm"]}}
    day = 'type = "date", min = "2020-01-01", max = "2021-01-01"'
    with pytest.raises(InputError, match=words):
        release_of(model(kind, **usual.get(kind, {}) | keys), ward=category(*range(100)), change=number(-9, 9), day=day)


def test_names_may_hold_any_text_but_must_give_different_files():
    odd = {"a:b": category("=1+1", "=2"), "log(x)": number(1, 9)}
    release = release_of(model("linear", "../x", outcome="age", covariates=["a:b", "a:b : log(log(x))"]), **odd)
    files = write_models(course_of(release, ROWS[:9].assign(**{"a:b": "=2", "log(x)": 3})))
    assert pd.read_csv(io.BytesIO(files["model-x.csv"])).term.tolist() == ["a:b==2", "a:b==2:log(log(x))"]
    with pytest.raises(InputError, match="its file would be that of"):
        release_of(model("table", "a b", columns=["age"]), model("table", "A-b", columns=["age"]))
