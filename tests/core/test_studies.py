"""Survival curves, hazard ratios and odds ratios: against statsmodels, under noise, and through the command."""

import itertools

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import fedanon
from fedanon.core.errors import InputError
from fedanon.core.outputs.statistics.calibration import calibrate
from fedanon.core.outputs.statistics.counters import QueryLayout
from fedanon.core.outputs.statistics.files import write_statistics
from fedanon.core.outputs.statistics.queries.blocks import Sensitivity
from fedanon.core.release.load import release_from_toml
from tests.support.commands import in_process
from tests.support.docs import example

EXAMPLE = example("docs/researcher/statistics.md", 'kind = "survival"')
HEAD = EXAMPLE[: EXAMPLE.index("[[statistics.query]]")] + '[[statistics.query]]\nname = "q"\nevent = "died"\n'
QUERIES = {
    "survival": 'kind = "survival"\ntime = "days"\nby = ["arm"]',
    "hazards": 'kind = "hazards"\ntime = "days"\ncovariates = ["arm", "age"]',
    "logistic": 'kind = "logistic"\ncovariates = ["arm", "age"]',
}


def patients(count, seed=0):
    rng = np.random.default_rng(seed)
    arm, age = rng.integers(2, size=count), rng.integers(4, size=count)
    death, leaving = rng.exponential(12 / np.exp(0.4 * age - 0.5 * arm)), rng.uniform(0, 12, count)
    days = np.minimum(np.minimum(death, leaving), 5)
    return pd.DataFrame({"arm": arm, "age": age, "days": days, "died": death < leaving}).astype(np.int32)


def query_of(text, epsilon=1.0, head=HEAD):
    release = release_from_toml(head.replace("epsilon = 1.0", f"epsilon = {epsilon}") + text)
    return release, calibrate(release, 3).queries[0]


def exact(query, rows):
    [counters, *_] = query.layout.count({name: rows[name].to_numpy() for name in rows}, np.ones(len(rows), np.int64))
    return counters.astype(np.int64)


def results(query, counters):
    found = query.layout.kind.estimate(counters.tolist(), query.noises)
    return np.array([found.values, found.lows, found.highs], float)


def noise(rng, size, epsilon):
    """The sum of three sites' shares, from a seed."""
    return np.subtract(*rng.negative_binomial(1.5, 1 - np.exp(-epsilon), (2, size)))


def dummies(rows, *names):
    return pd.get_dummies(rows[list(names)].astype("category"), drop_first=True, dtype=float)


def pooled(kind, rows):
    """statsmodels on the same bins, as values, lows and highs."""
    if kind == "survival":
        # A life table is the product-limit curve of twice the persons, where half the censored leave a bin early.
        doubled = pd.concat([rows, rows.assign(days=rows["days"] - 0.5 * (1 - rows["died"]))])
        fits = [sm.SurvfuncRight(own["days"], own["died"]) for _, own in doubled.groupby("arm")]
        value, error = (
            np.concatenate([getattr(fit, key)[:5] for fit in fits]) for key in ("surv_prob", "surv_prob_se")
        )
        error *= np.sqrt(2)
        return np.array([value, value - 1.959964 * error, value + 1.959964 * error])
    if kind == "logistic":
        fit = sm.Logit(rows["died"], sm.add_constant(dummies(rows, "arm", "age"))).fit(disp=0)
    else:
        spells = rows.merge(pd.DataFrame({"bin": range(5)}), how="cross").query("bin <= days")
        leaves = spells["bin"] == spells["days"]
        design = sm.add_constant(dummies(spells, "bin", "arm", "age"))
        fit = sm.GLM(spells["died"] * leaves, design, sm.families.Poisson(), exposure=1 - leaves / 2).fit()
    return np.exp([fit.params, *fit.conf_int().to_numpy().T])[:, -4:]


@pytest.mark.parametrize("kind", QUERIES)
def test_with_almost_no_noise_each_estimate_is_statsmodels(kind):
    rows, (_, query) = patients(2000), query_of(QUERIES[kind], 1000.0)
    incomplete = rows[:50].assign(died=2)
    found, expected = results(query, exact(query, pd.concat([rows, incomplete]))), pooled(kind, rows)
    np.testing.assert_allclose(found[:, : expected.shape[1]], expected, atol=2e-4)
    assert np.isnan(found[:, expected.shape[1] :]).all(), "nobody is in the group of missing arms"


@pytest.mark.parametrize("kind", QUERIES)
def test_intervals_cover_sampling_and_noise_and_would_not_without_the_noise(kind):
    rng, everyone = np.random.default_rng(1), patients(200_000)
    (_, noisy), (_, blind) = query_of(QUERIES[kind], 0.15), query_of(QUERIES[kind], 1000.0)
    table = exact(noisy, everyone)
    truth = results(blind, table)[0]
    samples = [rng.multinomial(4000, table / table.sum()) + noise(rng, len(table), 0.15) for _ in range(100)]

    def coverage(query):
        values, lows, highs = np.moveaxis([results(query, counters) for counters in samples], 1, 0)
        return ((lows <= truth) & (truth <= highs))[~np.isnan(values + truth)].mean()

    assert 0.93 <= coverage(noisy) < 0.995 and coverage(blind) < 0.92


@pytest.mark.parametrize("kind", QUERIES)
def test_noise_alone_gives_next_to_no_result_and_no_failure(kind):
    rng, (_, query) = np.random.default_rng(2), query_of(QUERIES[kind])
    found = np.array([results(query, noise(rng, query.layout.own_counters, 1)) for _ in range(200)])
    assert np.isnan(found).mean() > 0.97
    assert not (found[:, 1] > found[:, 0]).any() and not (found[:, 0] > found[:, 2]).any()


@pytest.mark.parametrize("kind", ["hazards", "logistic"])
def test_a_value_without_events_has_no_ratio_and_the_others_keep_theirs(kind):
    rows, (_, query) = patients(3000), query_of(QUERIES[kind])
    for spared, undetermined in ((3, [False, False, False, True]), (0, [False, True, True, True])):
        found = results(query, exact(query, rows.assign(died=rows["died"] * (rows["age"] != spared))))
        assert np.isnan(found).tolist() == [undetermined] * 3


@pytest.mark.parametrize("neighbours", ["add-remove", "replace"])
@pytest.mark.parametrize("kind", QUERIES)
def test_no_neighbours_differ_by_more_than_the_sensitivity_and_half_of_it_is_too_little(kind, neighbours, monkeypatch):
    head = HEAD.replace("sites_per_person = 1", f'sites_per_person = 2\nneighbours = "{neighbours}"')
    _, query = query_of(QUERIES[kind], head=head)
    rows = pd.DataFrame(
        itertools.product(range(3), (0, 3, 4), (0, 5, 6), range(3)), columns=["arm", "age", "days", "died"]
    )
    persons = np.array([exact(query, rows.iloc[[row, row]]) for row in range(len(rows))])
    moves = persons[:, None] - (persons if neighbours == "replace" else 0)

    def holds():
        allowed = query.layout.sensitivity(query.layout.blocks[0], 2, neighbours == "replace")
        return np.abs(moves).sum(axis=-1).max() <= allowed.l1 and (moves**2).sum(axis=-1).max() <= allowed.l2_squared

    assert holds()
    whole = query.blocks[0].sensitivity
    monkeypatch.setattr(
        QueryLayout, "sensitivity", lambda *_: Sensitivity(whole.l1 // 2, whole.l2_squared, whole.changed)
    )
    assert not holds()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('["no", "yes"]', '["no", "yes", "lost"]', "say which value of died is the event"),
        ("step = 360", "step = 1", "28,816 cells, and the limit is 10,000"),
        ("step = 10", "step = 1", "31 terms"),
        ('["arm", "age"]', '["arm", "died"]', "died has two uses"),
        ('["arm", "age"]', '["arm"]\nby = ["age"]', "a model takes no by"),
        ('["A", "B"]', '["A"]', "arm has only one value"),
        ('time = "days"', "", "needs time"),
        ('time = "days"\ncovariates = ["arm", "age"]', 'time = "arm"\ncovariates = ["age"]', "time must be a number"),
        ('"hazards"', '"logistic"', "time only goes with"),
    ],
)
def test_a_query_that_makes_no_sense_is_refused_when_its_file_is_read(old, new, cause):
    with pytest.raises(InputError, match=cause):
        release_from_toml((HEAD + QUERIES["hazards"]).replace(old, new))


def test_a_term_stays_text_in_a_spreadsheet():
    text = (HEAD + QUERIES["logistic"]).replace('"arm"', '"=arm"').replace("\narm =", '\n"=arm" =')
    release = release_from_toml(text)
    assert b"\n'=arm=B,died=yes,,,\n" in write_statistics(release, calibrate(release, 3), [0] * 20)["statistics-q.csv"]


def test_the_plan_says_when_a_table_has_too_many_cells(tmp_path):
    (path := tmp_path / "outcomes.toml").write_text(EXAMPLE)
    few, many = (" ".join(in_process("plan", path, "--persons", n).stdout.split()) for n in (300, 30_000))
    assert "too many cells" in few and "too many cells" not in many and "times as wide" in many


def test_the_documented_study_runs_verifies_and_is_drawn(tmp_path):
    rows = patients(9000)
    cells = rows.assign(age=50 + 10 * rows["age"], days=360 * rows["days"])
    cells = cells.assign(arm=np.array(["A", "B"])[rows["arm"]], died=np.array(["no", "yes"])[rows["died"]])
    result = fedanon.simulate(EXAMPLE, {"a": cells[::2], "b": cells[1::2]}, out=tmp_path / "out")
    assert fedanon.verify(tmp_path / "out").name == "outcomes"
    risk, curve = result.statistics["risk"], result.statistics["curve"]
    assert risk["term"].tolist() == ["arm=B", "age=[60, 70)", "age=[70, 80)", "age=[80, inf)"]
    np.testing.assert_allclose(risk["value"], pooled("hazards", rows)[0], rtol=0.3)
    assert list(curve) == ["arm", "time", "value", "low", "high"] and curve["time"][:2].tolist() == [360, 720]
    np.testing.assert_allclose(curve["value"][:10], pooled("survival", rows)[0], atol=0.03)
    page = result.files["report.html"].decode()
    assert page.count("<polygon") >= 2 and "Hazard ratios against arm=A, age=[50, 60)" in page


def test_counters_that_no_persons_could_give_end_the_curve_and_crash_nobody():
    release, query = query_of('kind = "survival"\ntime = "days"', head=HEAD.replace("step = 360", "step = 10"))
    counters = [10**12, 1000 - 10**12] * (query.layout.own_counters // 2) + [0, 0]
    files = write_statistics(release, calibrate(release, 3), counters)
    assert files["statistics-q.csv"].endswith(b"\n1800,,,\n")


def log_rank(query, counters):
    return query.layout.kind.tests(counters.tolist(), query.noises)["log_rank"]


@pytest.mark.parametrize("by", ["arm", "age"])
def test_with_almost_no_noise_the_log_rank_test_is_statsmodels(by):
    head = HEAD.replace("max = 1800, step = 360", "max = 5")
    rows, (_, query) = patients(300), query_of(f'kind = "survival"\ntime = "days"\nby = ["{by}"]', 1000.0, head)
    found = log_rank(query, exact(query, rows))
    expected = sm.duration.survdiff(rows["days"], rows["died"] * (rows["days"] < 5), rows[by])
    assert (found["chi_squared"], found["p"]) == pytest.approx(expected, rel=1e-3)
    assert found["df"] == rows[by].nunique() - 1


def test_the_log_rank_test_keeps_its_level_under_noise_and_would_not_if_it_ignored_it():
    rng, everyone = np.random.default_rng(3), patients(200_000)
    (_, noisy), (_, blind) = query_of(QUERIES["survival"], 0.1), query_of(QUERIES["survival"], 1000.0)
    differing, alike = exact(noisy, everyone), exact(noisy, everyone.assign(arm=rng.permutation(everyone["arm"])))

    def rejected(query, table):
        samples = [rng.multinomial(3000, table / table.sum()) + noise(rng, len(table), 0.1) for _ in range(300)]
        return np.mean([log_rank(query, counters)["p"] < 0.05 for counters in samples])

    assert 0.01 < rejected(noisy, alike) < 0.07 and rejected(blind, alike) > 0.15 and rejected(noisy, differing) > 0.8
