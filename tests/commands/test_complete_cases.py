"""A complete-case analysis from the export of a view in which many lack a number."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.regression import SITES, STUDIES
from fedanon import simulate
from fedanon.core.outputs.view.files.numeric import numeric_view
from fedanon.core.outputs.view.files.read import read_view
from fedanon.core.release.load import release_from_toml
from fedanon.party.tables.read import read_site
from tests.support.commands import in_process
from tests.support.joint import joint_view
from tests.support.shared import SHARED, needs_shared

RELEASE = """name = "bmi"
[columns]
age = { role = "quasi", type = "number", min = 20, max = 89 }
bmi = { role = "quasi", type = "number", min = 10, max = 60, step = 0.5 }
died = { role = "sensitive", type = "category", values = ["0", "1"] }
[view]
k = 10
"""


def test_those_without_a_bmi_get_none_and_a_null_effect_stays_null(tmp_path):
    rng = np.random.default_rng(1)
    lacks = rng.random(1500) < 0.28
    bmi, died = rng.normal(30, 5, 1500).clip(15, 55).round(1), rng.random(1500) < np.where(lacks, 0.6, 0.2)
    rows = pd.DataFrame({"age": rng.integers(20, 90, 1500), "bmi": np.where(lacks, np.nan, bmi), "died": died * 1})
    simulate(RELEASE, {name: rows[at::3] for at, name in enumerate("abc")}, out=tmp_path / "out", checked=False)
    assert in_process("export", tmp_path / "out", "--out", tmp_path / "table.csv").returncode == 0
    table = pd.read_csv(tmp_path / "table.csv")
    assert table.bmi.isna().sum() == table["bmi=?"].sum() == lacks.sum()
    assert table.bmi.mean() == pytest.approx(rows.bmi.mean(), abs=0.15)
    assert table.bmi.corr(table.died) == pytest.approx(rows.bmi.corr(rows.died), abs=0.05)


def complete_case_error(study, covariate, seed, folder):
    """How far the export's persons with the covariate are off as a share, and its coefficient in standard errors."""
    raw, rng = pd.read_csv(SHARED / f"data/survival/{study.name}.csv"), np.random.default_rng(seed)
    raw = raw.dropna(subset=list(study.logs))
    raw[covariate] = raw[covariate].mask(rng.random(len(raw)) < 0.6 * raw.age.rank(pct=True))
    indicators = {term: raw[term.split("=")[0]].astype(str) == term.split("=", 1)[1] for term in study.shares}
    pooled, errors = study.fit(raw.assign(**indicators).dropna(subset=covariate))
    raw.to_csv(folder / "all.csv", index=False)
    own = read_site(release := release_from_toml(study.release), folder / "all.csv").view
    codes = np.column_stack([own.codes[name] for name in release.columns]).repeat(own.counts, axis=0)
    rows = np.column_stack([codes, rng.choice(3, len(raw), p=[*SITES.values()])])
    table = numeric_view(read_view(release, joint_view(release, rows))).dropna(subset=covariate)
    place = 1 + study.logs.index(covariate)
    return len(table) / raw[covariate].count() - 1, abs(study.fit(table)[0] - pooled)[place] / errors[place]


@needs_shared
def test_a_cox_model_on_rotterdams_complete_cases_is_near_the_pooled_one(tmp_path):
    persons, errors = np.transpose([complete_case_error(STUDIES[0], "nodes", seed, tmp_path) for seed in range(5)])
    assert np.abs(persons).max() < 0.01 and np.median(errors) < 1.5
