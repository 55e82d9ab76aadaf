"""Survival curves, hazard ratios and odds ratios on flchain at ε = 1, against the same analyses of the pooled rows.

Each trial draws the three sites' real noise shares and runs the real estimator. Encryption is left out, since it
changes no total.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.__main__ import table
from benchmarks.peers import Peers
from fedanon.core.outputs.statistics.calibration import calibrate
from fedanon.core.release.load import release_from_toml

TRIALS, SITES = 300, 3
COLUMNS = """
name = "flchain"
[columns]
age = { role = "statistic", type = "number", min = 50, max = 80, step = 10, top_coded = true }
sex = { role = "statistic", type = "number", min = 0, max = 1 }
chains = { role = "statistic", type = "number", min = 0, max = 2 }
creatinine = { role = "statistic", type = "number", min = 0, max = 1 }
mgus = { role = "statistic", type = "number", min = 0, max = 1 }
death = { role = "statistic", type = "number", min = 0, max = 1 }
years = { role = "statistic", type = "number", min = 0, max = 12, step = 2 }
half_years = { role = "statistic", type = "number", min = 0, max = 13, step = 0.5, top_coded = true }
[statistics]
epsilon = 1.0
sites_per_person = 1
[[statistics.query]]
name = "study"
event = "death"
"""
HAZARDS, ODDS = ["age", "sex", "chains"], ["age", "sex", "chains", "creatinine", "mgus"]


def coded(raw: pd.DataFrame) -> pd.DataFrame:
    """Age by decade, light chains in three bands of deciles, and creatinine over 1.3."""
    years = raw["futime"] / 365.25
    columns = {
        "age": np.minimum(raw["age"] // 10 - 5, 3),
        "sex": raw["sex"] == "M",
        "chains": np.digitize(raw["flc.grp"], [6, 10]),
        "creatinine": raw["creatinine"] > 1.3,
        "mgus": raw["mgus"],
        "death": raw["death"],
        "years": np.minimum(years // 2, 6),
        "half_years": np.minimum(years // 0.5, 26),
    }
    return pd.DataFrame(columns).astype(np.int32)


def published(query: str, codes: pd.DataFrame) -> np.ndarray:
    """Value, low and high as (3, cells). An undetermined cell is NaN."""
    [noisy] = calibrate(release_from_toml(COLUMNS + query), SITES).queries
    [exact, *_] = noisy.layout.count({name: codes[name].to_numpy() for name in codes}, np.ones(len(codes), np.int64))
    counters = exact + sum(noisy.noises[0].draw(len(exact)) for _ in range(SITES))
    result = noisy.layout.kind.estimate(counters.tolist(), noisy.noises)
    return np.array([result.values, result.lows, result.highs], float)


def design(codes: pd.DataFrame, covariates: list[str]) -> pd.DataFrame:
    return pd.get_dummies(codes[covariates].astype("category"), drop_first=True, dtype=float)


def ratios(query: str, codes: pd.DataFrame, pooled: np.ndarray, errors: np.ndarray) -> dict[str, object]:
    """The error is over noise alone. Coverage also redraws the persons, since the intervals count sampling too."""
    logs = np.log([published(query, codes)[0] for _ in range(TRIALS)])
    resampled = np.log([published(query, codes.sample(frac=1, replace=True)) for _ in range(TRIALS)])
    covers = (resampled[:, 1] <= pooled) & (pooled <= resampled[:, 2])
    return {
        "error": float(np.median(np.sqrt(np.nanmean(((logs - pooled) / errors) ** 2, axis=1)))),
        "coverage": float(covers[~np.isnan(resampled[:, 0])].mean()),
        "undetermined": float(np.isnan(logs).mean()),
    }


def studies(data: Path, peers: Peers) -> Iterator[dict[str, object]]:
    import statsmodels.api as sm

    raw = pd.read_csv(data / "survival/flchain.csv")
    codes = coded(raw)
    cox = sm.PHReg(raw["futime"], design(codes, HAZARDS), raw["death"], ties="efron").fit()
    query = f'kind = "hazards"\ntime = "years"\ncovariates = {HAZARDS}'
    yield {"result": "hazard ratios"} | ratios(query, codes, cox.params, cox.bse)

    logit = sm.Logit(raw["death"], sm.add_constant(design(codes, ODDS))).fit(disp=0)
    query = f'kind = "logistic"\ncovariates = {ODDS}'
    yield {"result": "odds ratios"} | ratios(query, codes, logit.params.to_numpy()[1:], logit.bse.to_numpy()[1:])

    with tempfile.TemporaryDirectory() as scratch:
        np.savetxt(rows := Path(scratch, "rows.txt"), design(codes, ODDS).assign(death=raw["death"]))
        _, fits = peers.run("diffprivlib", rows)
    misses = (np.array(fits) - logit.params.to_numpy()[1:]) / logit.bse.to_numpy()[1:]
    best = np.median(np.sqrt((misses**2).mean(axis=2)), axis=1).min()
    yield {"result": "odds ratios by diffprivlib, at its best C", "error": float(best)}

    pooled = sm.SurvfuncRight(raw["futime"] / 365.25, raw["death"])
    at_ends = pooled.surv_prob[np.searchsorted(pooled.surv_times, np.arange(1, 27) / 2) - 1]
    query = 'kind = "survival"\ntime = "half_years"'
    gaps = [np.abs(published(query, codes)[0] - at_ends).max() for _ in range(TRIALS)]
    resampled = np.array([published(query, codes.sample(frac=1, replace=True)) for _ in range(TRIALS)])
    coverage = float(((resampled[:, 1] <= at_ends) & (at_ends <= resampled[:, 2])).mean())
    yield {"result": "survival curve", "error": float(np.median(gaps)), "coverage": coverage}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.studies", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder with survival/flchain.csv")
    parser.add_argument("--peers", type=Path, default=Path("build/peers"), help="where to install the peers")
    options = parser.parse_args()
    print(table(list(studies(options.data, Peers(options.peers.absolute())))))
