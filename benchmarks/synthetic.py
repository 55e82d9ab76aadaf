"""Synthetic Adult at ε = 1 and δ = 10⁻⁹ on three sites, through a real run, beside MST on the pooled rows."""

import argparse
import itertools
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import fedanon
from benchmarks.__main__ import table
from benchmarks.peers import Peers

SALARY = "salary-class"


def release_for(rows: pd.DataFrame) -> str:
    """Every column as a list of its values. Ages are already in bins of five years."""
    columns = [
        f'{name} = {{ role = "statistic", type = "category", values = {json.dumps(sorted(set(rows[name])))} }}'
        for name in rows
    ]
    settings = "[synthetic]\nepsilon = 1.0\ndelta = 1e-9\nsites_per_person = 1\n"
    return "\n".join(['name = "adult"\n[columns]', *columns, settings])


def marginal_error(real: pd.DataFrame, made: pd.DataFrame, ways: int) -> float:
    """The mean total variation over all tables of so many columns."""
    distances = [
        real.value_counts(list(names), True).sub(made.value_counts(list(names), True), fill_value=0).abs().sum() / 2
        for names in itertools.combinations(real, ways)
    ]
    return float(np.mean(distances))


def model_error(real: pd.DataFrame, made: pd.DataFrame) -> float:
    """The share of real persons whose salary a logistic model gets wrong, when it is fitted to the made rows."""
    from sklearn.linear_model import LogisticRegression

    design = pd.get_dummies(pd.concat([made, real]).drop(columns=SALARY))
    model = LogisticRegression(max_iter=500).fit(design[: len(made)], made[SALARY])
    return float(1 - model.score(design[len(made) :], real[SALARY]))


def scored(name: str, real: pd.DataFrame, made: pd.DataFrame, seconds: float) -> dict[str, object]:
    made = made[list(real)].fillna("?").astype(str)
    errors = {f"{ways}-way": marginal_error(real, made, ways) for ways in (2, 3)}
    return {"rows by": name, **errors, "model of salary": model_error(real, made), "seconds": seconds}


FLCHAIN = """name = "flchain"
[columns]
futime = { role = "statistic", type = "number", min = 0, max = 5220, step = 30 }
death = { role = "statistic", type = "number", min = 0, max = 1 }
high = { role = "statistic", type = "number", min = 0, max = 1 }
age = { role = "statistic", type = "number", min = 50, max = 100, step = 5 }
sex = { role = "statistic", type = "category", values = ["F", "M"] }
year = { role = "statistic", type = "number", min = 1995, max = 2003, from = "sample.yr" }
creatinine = { role = "statistic", type = "number", min = 0, max = 3, step = 0.2, top_coded = true }
mgus = { role = "statistic", type = "number", min = 0, max = 1 }
[synthetic]
epsilon = 1.0
delta = 1e-9
sites_per_person = 1
"""


def hazard_ratios(data: Path, draws: int) -> list[dict[str, object]]:
    """Of light chains in the top three deciles, on flchain: from synthetic rows, with and without `keep`."""
    import statsmodels.api as sm

    def log_ratio(rows: pd.DataFrame) -> float:
        rows = rows[["futime", "death", "high"]].dropna().astype(float)
        return float(sm.PHReg(rows["futime"], rows[["high"]], rows["death"], ties="efron").fit().params[0])

    real = pd.read_csv(data / "survival/flchain.csv")
    real = real.assign(high=(real["flc.grp"] >= 8).astype(int))
    sites, pooled, results = {site: real[first::3] for first, site in enumerate("abc")}, log_ratio(real), []
    with tempfile.TemporaryDirectory(prefix="fedanon-") as state:
        for keep in ("[]", '[["futime", "death", "high"]]'):
            made = (fedanon.simulate(f"{FLCHAIN}keep = {keep}", sites, state=state).synthesize() for _ in range(draws))
            logs = np.array([log_ratio(rows) for rows in made])
            error = float(np.median(np.abs(logs - pooled)))
            results.append({"keep": keep, "pooled": np.exp(pooled), "ratio": np.exp(np.median(logs)), "error": error})
    return results


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.synthetic", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder with adult/")
    parser.add_argument("--peers", type=Path, default=Path("build/peers"), help="where to install the peers")
    parser.add_argument("--cox", type=int, metavar="DRAWS", help="in place of Adult, a Cox model on flchain")
    options = parser.parse_args()
    if options.cox:
        print(table(hazard_ratios(options.data, options.cox)))
        return
    real = pd.read_csv(options.data / "adult/adult.csv", sep=";")
    real = real.assign(age=real["age"] // 5 * 5).astype(str)

    began = time.perf_counter()
    made = fedanon.simulate(release_for(real), {site: real[first::3] for first, site in enumerate("abc")}).synthesize()
    results = [scored("fedanon", real, made, time.perf_counter() - began)]
    with tempfile.TemporaryDirectory(prefix="fedanon-") as scratch:
        real.to_csv(given := Path(scratch, "real.csv"), index=False)
        seconds, _ = Peers(options.peers.absolute()).run("mst", given, out := Path(scratch, "made.csv"))
        results.append(scored("MST", real, pd.read_csv(out, dtype=str), seconds))
    print(table(results))


if __name__ == "__main__":
    main()
