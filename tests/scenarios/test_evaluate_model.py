"""`fedanon evaluate --model`: the raw fit against statsmodels by hand, each source's error, and the advice."""

import io
import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from benchmarks.regression import STUDIES, federation
from fedanon.core.release.load import load_release
from fedanon.scenarios.evaluation.model import model_of
from fedanon.scenarios.evaluation.output import as_files, as_terminal
from fedanon.scenarios.evaluation.run import evaluate
from tests.support.commands import in_process, site_options
from tests.support.shared import SHARED, needs_shared

COLUMNS = """
name = "study"
[columns]
risk = { role = "quasi", type = "number", min = 0, max = 99, weight = 0.01 }
bed = { role = "quasi", type = "number", min = 0, max = 999, weight = 100 }
arm = { role = "quasi", type = "category", values = ["A", "<b>"], strata = true }
days = { role = "sensitive", type = "number", min = 0, max = 40 }
died = { role = "sensitive", type = "category", values = ["no", "yes"] }
band = { role = "statistic", type = "number", from = "risk", min = 0, max = 75, step = 25, top_coded = true }
"""
UNCUT = re.sub(r", (weight = [0-9.]+|strata = true)", "", COLUMNS)
VIEW = '[view]\nk = 20\ninsiders = 0\nrandomness = 0\ntogether = [["days", "died"]]\n'
ODDS = """
[statistics]
epsilon = 1.0
sites_per_person = 1
query = [{ name = "odds", kind = "logistic", event = "died", covariates = ["band", "arm"] }]
"""


@pytest.fixture
def study(tmp_path):
    """The sicker get the second arm, which does nothing. Returns the rows, the sites, and a writer of releases."""
    random, size = np.random.default_rng(2), 1200
    risk = random.integers(0, 100, size)
    dies = random.exponential(160 * np.exp(-risk / 45))
    rows = pd.DataFrame({"risk": risk, "bed": random.integers(0, 1000, size), "days": dies.clip(0, 40).astype(int)})
    rows["arm"] = np.where(random.random(size) < 0.1 + risk / 125, "<b>", "A")
    rows["died"] = np.where(dies < 40, "yes", "no")
    rows.loc[:9, "arm"] = None
    sites = {"a": tmp_path / "a.csv", "b": tmp_path / "b.csv"}
    rows[:700].to_csv(sites["a"], index=False)
    rows[700:].to_csv(sites["b"], index=False)

    def release(text):
        (tmp_path / "study.toml").write_text(text)
        return tmp_path / "study.toml"

    return rows.dropna(), sites, release


def compared(path, sites, *model, **ranges):
    release = load_release(path)
    return evaluate(release, sites, model=model_of(release, *model), **ranges)


@pytest.mark.parametrize("kind", ["linear", "logistic", "cox"])
def test_the_raw_fit_is_the_one_that_statsmodels_gives_and_a_fine_view_is_near_it(study, kind):
    rows, sites, release = study
    design = pd.DataFrame({"log(risk)": np.log1p(rows["risk"]), "arm=<b>": rows["arm"] == "<b>"}, dtype=float)
    died, with_intercept = (rows["died"] == "yes").astype(int), design.assign(intercept=1)
    by_hand, outcome, time = {
        "linear": (sm.OLS(rows["days"], with_intercept), "days", None),
        "logistic": (sm.Logit(died, with_intercept), "died", None),
        "cox": (sm.PHReg(rows["days"], design, died, ties="efron"), "died", "days"),
    }[kind]
    fit, fine = by_hand.fit(), COLUMNS.replace("= 0.01", "= 100, scale = 'log'").replace("= 100 }", "= 0.01 }")
    found = compared(release(fine + VIEW), sites, kind, outcome, time, ["log(risk)", "arm"], ks=[20], ls=[1]).comparison
    assert found.raw.index.tolist() == ["log(risk)", "arm=<b>"]
    assert np.allclose(found.raw, np.column_stack([fit.params, fit.bse])[:2], rtol=1e-4)
    [view] = found.candidates
    assert np.allclose(
        view.errors, (view.fit["coefficient"] - np.array(fit.params)[:2]) / np.array(fit.bse)[:2], atol=1e-3
    )
    assert 0 < view.error < 1


def test_the_advice_names_the_coarse_confounder_and_the_statistics_stand_beside_the_view(study):
    _, sites, release = study
    model = ("logistic", "died", None, ["arm", "risk"])
    evaluation = compared(
        release(COLUMNS + VIEW + "means = false" + ODDS), sites, *model, ks=[20], ls=[1], epsilons=[0.001, 100]
    )
    view, drowned, clear = evaluation.comparison.candidates
    assert view.errors["arm=<b>"] > 2 and clear.errors.index.tolist() == ["arm=<b>"] and clear.error < 1.5
    assert not drowned.error < clear.error
    text = " ".join(as_terminal(evaluation).split())
    assert "Weigh risk more" in text and "Weigh arm" not in text and "does not use bed" in text
    assert "from the view at k = 20: arm=<b>" in text and "puts numbers in bins" in text
    files = as_files(evaluation)
    assert b"arm=&lt;b&gt;" in files["evaluation.html"] and b"arm=<b>" not in files["evaluation.html"]
    assert {"raw rows", view.name, clear.name} <= set(pd.read_csv(io.BytesIO(files["model.csv"]))["source"])


def test_statistics_alone_give_every_term_of_a_model_in_bins(study):
    _, sites, release = study
    found = compared(release(UNCUT + ODDS), sites, "logistic", "died", None, ["arm", "bins(band)"], epsilons=[1000])
    [statistics] = found.comparison.candidates
    assert len(statistics.errors) == 4 and statistics.error < 0.01
    assert "4 of 4" in as_terminal(found) and b"band=[75, inf)" in as_files(found)["evaluation.html"]


def test_a_private_view_is_compared_too(study):
    _, sites, release = study
    private = "[view]\nk = 20\n[view.private]\nepsilon = 3.0\nrate = 0.8\nsites_per_person = 1\n"
    private += "edges = { risk = [50], bed = [], days = [] }\n"
    path = release(UNCUT + private)
    [view] = compared(path, sites, "logistic", "died", None, ["arm", "risk", "bed"], ks=[20]).comparison.candidates
    assert view.errors.index.tolist() == ["arm=<b>", "risk"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--outcome died", "Add --model"),
        ("--model poisson", "linear, logistic, cox"),
        ("--model cox --outcome died --covariates arm", "--time"),
        ("--model logistic --outcome days --covariates arm", "two values"),
        ("--model linear --outcome died --covariates arm", "is a category"),
        ("--model linear --outcome days --covariates rsik", "risk"),
        ("--model linear --outcome days --covariates log(arm)", "needs a number"),
        ("--model linear --outcome days --covariates bins(bed)", "over 32"),
        ("--model linear --outcome days --covariates risk,log(risk)", "twice"),
        ("--model linear --outcome days --covariates band", "publishes nothing"),
        ("--model logistic --outcome died --covariates days", "does not settle"),
    ],
)
def test_a_model_that_cannot_be_fitted_is_refused_before_any_view_is_made(study, tmp_path, options, words):
    _, sites, release = study
    out = tmp_path / "out"
    done = in_process("evaluate", release(COLUMNS + VIEW), *site_options(sites), *options.split(), "--out", out)
    assert done.returncode == 2 and words in done.stderr and not out.exists()


@needs_shared
def test_on_rotterdam_the_treatments_stay_exact_and_chemotherapy_keeps_its_direction():
    """One federation varies more than the median of five, which the benchmark gives."""
    found = federation(STUDIES[0], SHARED / "data", seed=0)
    assert min(found["hormon exact"], found["chemo exact"]) >= 0.9
    assert found["error"] < 1.8 and abs(found["chemo ratio"] - found["chemo pooled"]) < 0.12
