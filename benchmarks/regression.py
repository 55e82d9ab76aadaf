"""A Cox model on the table that `export` writes, against the same model on the pooled rows.

    python -m benchmarks.regression DATA [--federations N]

DATA holds survival/rotterdam.csv and survival/flchain.csv, from R's `survival` package. Each federation deals the rows
anew to sites of 62%, 29% and 9%, and makes its view with `simulate`.
"""

import argparse
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from statsmodels.duration.hazard_regression import PHReg

import fedanon

SITES = {"large": 0.62, "middle": 0.29, "small": 0.09}

ROTTERDAM = """
name = "rotterdam"
[columns]
age = { role = "quasi", type = "number", min = 18, max = 90, top_coded = true }
meno = { role = "quasi", type = "category", values = ["0", "1"] }
size = { role = "quasi", type = "category", values = ["<=20", "20-50", ">50"] }
grade = { role = "quasi", type = "category", values = ["2", "3"] }
nodes = { role = "quasi", type = "number", min = 0, max = 40, scale = "log" }
pgr = { role = "quasi", type = "number", min = 0, max = 1000, step = 10, top_coded = true, scale = "log" }
er = { role = "quasi", type = "number", min = 0, max = 1000, step = 10, top_coded = true, scale = "log" }
hormon = { role = "quasi", type = "category", values = ["0", "1"], strata = true }
chemo = { role = "quasi", type = "category", values = ["0", "1"], strata = true }
dtime = { role = "sensitive", type = "number", min = 0, max = 7200, step = 30 }
death = { role = "sensitive", type = "category", values = ["0", "1"] }
[view]
k = 10
together = [["dtime", "death"]]
"""
FLCHAIN = """
name = "flchain"
[columns]
age = { role = "quasi", type = "number", min = 50, max = 90, top_coded = true }
sex = { role = "quasi", type = "category", values = ["F", "M"] }
kappa = { role = "quasi", type = "number", min = 0, max = 30, step = 0.1, scale = "log" }
lambda = { role = "quasi", type = "number", min = 0, max = 30, step = 0.1, scale = "log" }
creatinine = { role = "quasi", type = "number", min = 0, max = 12, step = 0.1, scale = "log" }
mgus = { role = "quasi", type = "category", values = ["0", "1"] }
futime = { role = "sensitive", type = "number", min = 0, max = 5400, step = 30 }
death = { role = "sensitive", type = "category", values = ["0", "1"] }
[view]
k = 10
together = [["futime", "death"]]
"""


@dataclass(frozen=True)
class Study:
    """The model has age, log(1 + x) of each of `logs`, and each of `shares`. Only complete rows are dealt."""

    name: str
    release: str
    time: str
    logs: tuple[str, ...]
    shares: tuple[str, ...]
    treatments: tuple[str, ...] = ()

    def fit(self, table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Coefficients and their standard errors."""
        design = pd.concat([table["age"] / 10, np.log1p(table[list(self.logs)]), table[list(self.shares)]], axis=1)
        result = PHReg(table[self.time], design.astype(float), table["death"], ties="efron").fit()
        return result.params, result.bse


STUDIES = (
    Study(
        "rotterdam",
        ROTTERDAM,
        "dtime",
        ("nodes", "pgr", "er"),
        ("meno=1", "size=20-50", "size=>50", "grade=3", "hormon=1", "chemo=1"),
        ("hormon=1", "chemo=1"),
    ),
    Study("flchain", FLCHAIN, "futime", ("kappa", "lambda", "creatinine"), ("sex=M", "mgus=1")),
)


def through_commands(release: str, sites: dict[str, Path], folder: Path) -> pd.DataFrame:
    """The table of a real federation, as the command writes it."""
    fedanon.simulate(release, sites, out=folder / "view")
    command = [sys.executable, "-P", "-m", "fedanon", "export", folder / "view", "--out", folder / "table.csv"]
    subprocess.run(command, check=True, capture_output=True)
    return pd.read_csv(folder / "table.csv")


def federation(study: Study, data: Path, seed: int, view: str = "") -> dict[str, float]:
    """The error in pooled standard errors, and each treatment's ratio and the share for whom it is exact."""
    raw = pd.read_csv(data / f"survival/{study.name}.csv").dropna(subset=list(study.logs))
    indicators = {term: raw[term.split("=")[0]].astype(str) == term.split("=", 1)[1] for term in study.shares}
    pooled, errors = study.fit(raw.assign(**indicators))
    site_of = np.random.default_rng(seed).choice(list(SITES), len(raw), p=list(SITES.values()))
    with tempfile.TemporaryDirectory(prefix="fedanon-") as scratch:
        sites = {name: Path(scratch, f"{name}.csv") for name in SITES}
        for name, path in sites.items():
            raw[site_of == name].to_csv(path, index=False)
        table = through_commands(study.release + view, sites, Path(scratch))
        # A rounded share of 0 or 1 may hide a person or two, so only the label says that a treatment is exact.
        labels = pd.read_csv(Path(scratch, "view/view.csv"), dtype=str)
    coefficients, _ = study.fit(table)
    figures = {"error": float(np.sqrt(np.mean(((coefficients - pooled) / errors) ** 2)))}
    for term in study.treatments:
        name, place = term.split("=")[0], study.shares.index(term) - len(study.shares)
        figures[f"{name} exact"] = float(labels[name].isin(["0", "1"]).mean())
        figures[f"{name} ratio"] = float(np.exp(coefficients[place]))
        figures[f"{name} pooled"] = float(np.exp(pooled[place]))
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.regression", description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--federations", type=int, default=5)
    options = parser.parse_args()
    for view, source in (("", "means"), ("means = false", "labels")):
        for study in STUDIES:
            runs = pd.DataFrame([federation(study, options.data, seed, view) for seed in range(options.federations)])
            print(
                f"\n{study.name}, from {source}\n{runs.agg(['median', 'min', 'max']).round(3).to_string()}", flush=True
            )


if __name__ == "__main__":
    main()
