"""Models through the commands and the API, with real members."""

import pandas as pd
import pytest

from fedanon import RefusedError, load, simulate
from fedanon.scenarios.federation.state import home_of
from tests.support.commands import in_process, site_options
from tests.support.model_world import model, patients, release_text, write_sites

TEXT = release_text(
    model("cox", "death", time="days", event="died", covariates=["arm", "age", "log(creatinine)"]),
    model("table", "baseline", columns=["age", "sex"], by=["arm"]),
)


@pytest.fixture
def study(tmp_path):
    (tmp_path / "study.toml").write_text(TEXT)
    return tmp_path / "study.toml", write_sites(tmp_path, patients(1500))


def test_a_model_is_planned_checked_made_verified_counted_and_missed_when_its_book_is_lost(study, tmp_path):
    (release, sites), out, state = study, tmp_path / "out", tmp_path / "state"
    assert "The models promise" in in_process("plan", release, "--persons", 1500).stdout
    assert in_process("check", release, sites["a"]).returncode == 0
    done = in_process("simulate", release, *site_options(sites), "--out", out, "--state", state)
    assert done.returncode == 0 and "4 of 4 terms determined" in done.stdout, done.stderr
    assert "every figure of the models follows" in in_process("verify", out).stdout
    models = load(out).models
    assert models["death"].set_index("term").loc["arm=B", "high"] < 1 and models["baseline"].value.dtype == float
    assert "Fits: 2" in in_process("ledger", state).stdout
    (home_of(state, "a").state / "fits.sqlite").unlink()
    with pytest.raises(RefusedError, match="lost entries of its count of fits"):
        simulate(release, sites, state=state)
    with pytest.raises(RefusedError, match="at least 3 sites"):
        simulate(release, {name: sites[name] for name in "ab"})


def test_evaluate_compares_each_regression_with_its_pooled_fit(study, tmp_path, seeded_noise):
    release, sites = study
    done = in_process("evaluate", release, *site_options(sites), "--out", tmp_path / "tried")
    assert done.returncode == 0 and "Cox model death" in done.stdout and "4 of 4" in done.stdout, done.stderr
    errors = pd.read_csv(tmp_path / "tried/model-death.csv").groupby("source").error.apply(lambda own: own.abs().max())
    assert errors["raw rows"] == 0 < errors["joint model"] < 1
    assert "hazard ratio" in (tmp_path / "tried/evaluation.html").read_text()
