"""Joint models against statsmodels on the pooled rows with the same strata: error, coverage and time.

    python -m benchmarks.models accuracy DATA [--draws N]
    python -m benchmarks.models coverage DATA [--draws N]
    python -m benchmarks.models speed [--persons N]

DATA holds survival/rotterdam.csv and survival/flchain.csv, from R's `survival` package. Accuracy and coverage use the
real reader, bounds and blur, without encryption. Speed is that of the whole command.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm

from fedanon.core.outputs.models.protection import Protection
from fedanon.core.outputs.models.regressions import Fit
from fedanon.core.outputs.models.study import study_of
from fedanon.core.release.load import release_from_toml
from fedanon.party.outputs.models.rows import Arrays, arrays_of
from fedanon.party.tables.read import read_site
from fedanon.scenarios.fitting import joint_fit, sites_of

SHARES = (0.5, 0.27, 0.15, 0.08)


@dataclass(frozen=True)
class Cohort:
    """`mix` is the column by which the sites' cases differ, beside age."""

    name: str
    columns: dict[str, str]
    time: str
    covariates: tuple[str, ...]
    mix: str

    @property
    def release(self) -> str:
        lines = [f'{name} = {{ role = "statistic", {keys} }}' for name, keys in self.columns.items()]
        rest = f'event = "death"\ncovariates = {json.dumps(self.covariates)}'
        return "\n".join(
            [
                f'name = "{self.name}"\n[columns]',
                *lines,
                f'[[model]]\nname = "cox"\nkind = "cox"\ntime = "{self.time}"\n{rest}',
                f'[[model]]\nname = "logistic"\nkind = "logistic"\n{rest}',
            ]
        )

    def rows(self, data: Path) -> pd.DataFrame:
        return pd.read_csv(data / f"survival/{self.name}.csv").dropna(subset=list(self.columns)).reset_index(drop=True)


def number(low: float, high: float, step: float | None = None) -> str:
    return f'type = "number", min = {low}, max = {high}' + (f", step = {step}" if step else "")


def category(*values: object) -> str:
    return f'type = "category", values = {json.dumps(list(map(str, values)))}'


ROTTERDAM = Cohort(
    "rotterdam",
    {"age": number(18, 100), "nodes": number(0, 60), "pgr": number(0, 6000), "er": number(0, 6000)}
    | {"size": category("<=20", "20-50", ">50"), "grade": category(2, 3), "dtime": number(0, 7200)}
    | dict.fromkeys(("meno", "hormon", "chemo", "death"), category(0, 1)),
    "dtime",
    ("age", "meno", "size", "grade", "log1p(nodes)", "log1p(pgr)", "log1p(er)", "hormon", "chemo"),
    "nodes",
)
FLCHAIN = Cohort(
    "flchain",
    {"age": number(50, 110), "sex": category("F", "M"), "futime": number(0, 5400)}
    | dict.fromkeys(("kappa", "lambda", "creatinine"), number(0.01, 30, 0.01))
    | dict.fromkeys(("mgus", "death"), category(0, 1)),
    "futime",
    ("age", "sex", "log(kappa)", "log(lambda)", "log(creatinine)", "mgus"),
    "creatinine",
)


def dealt(rows: pd.DataFrame, mix: str, random: np.random.Generator) -> np.ndarray:
    """Each row's site. The second has the older patients, the third the younger, and the fourth the sicker."""
    old, sick = (rows[name].rank(pct=True).to_numpy() - 0.5 for name in ("age", mix))
    leaning = np.log(SHARES) + 3 * np.column_stack([0 * old, old, -old, sick])
    return np.argmax(leaning + random.gumbel(size=leaning.shape), axis=1)


def term_values(rows: pd.DataFrame, term: str) -> pd.Series:
    """Worked out apart from fedanon."""
    if ":" in term:
        return term_values(rows, term.partition(":")[0]) * term_values(rows, term.partition(":")[2])
    if "=" in term:
        name, _, value = term.partition("=")
        return (rows[name].astype(str) == value).astype(float)
    function, _, name = term.removesuffix(")").rpartition("(")
    return getattr(np, function or "positive")(rows[name].astype(float))


def pooled(fit: Fit, rows: pd.DataFrame, site: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """statsmodels' coefficients and standard errors of the fit's determined terms."""
    model, design = fit.model, np.column_stack([term_values(rows, term.name) for term in fit.model.terms])
    if model.kind == "cox":
        result = sm.PHReg(rows[model.time.name], design, rows["death"], strata=site, ties="efron").fit()
    else:
        result = sm.Logit(rows["death"], np.column_stack([design, pd.get_dummies(site)])).fit(disp=False)
    places = [model.terms.index(term) for term in fit.determined]
    return np.asarray(result.params)[places], np.asarray(result.bse)[places]


class Federation:
    """A cohort's rows as a site reads them, to be dealt again and again."""

    def __init__(self, cohort: Cohort, rows: pd.DataFrame) -> None:
        release = release_from_toml(cohort.release + '\n[person]\nid = "id"\nscope = "site"')
        self.study = study_of(release)
        with tempfile.TemporaryDirectory(prefix="fedanon-") as scratch:
            rows.assign(id=[f"p{n:07}" for n in rows.index]).to_csv(path := Path(scratch, "rows.csv"), index=False)
            self._codes: Arrays = arrays_of(read_site(release, path).tables["model"])

    def fits(self, persons: np.ndarray, site: np.ndarray) -> list[Fit]:
        parts = [{name: codes[persons[site == n]] for name, codes in self._codes.items()} for n in range(len(SHARES))]
        protection = Protection(len(SHARES))
        return joint_fit(self.study, sites_of(self.study, parts, protection), protection).results.models


def accuracy(cohort: Cohort, data: Path, draws: int, persons: int | None = None) -> pd.DataFrame:
    """For each draw of the sites and the noise: the root mean square error in pooled standard errors, by model."""
    rows, random, found = cohort.rows(data), np.random.default_rng(1), []
    federation = Federation(cohort, rows)
    for _ in range(draws):
        chosen = random.permutation(len(rows))[:persons]
        site = dealt(rows.iloc[chosen], cohort.mix, random)
        for fit in federation.fits(chosen, site):
            coefficients, errors = pooled(fit, rows.iloc[chosen], site)
            error = np.sqrt(np.mean(((fit.coefficients - coefficients) / errors) ** 2))
            found.append({"model": fit.model.name, "error": error, "undetermined": len(fit.causes)})
    return pd.DataFrame(found).groupby("model").agg({"error": "median", "undetermined": "mean"})


def coverage(cohort: Cohort, data: Path, draws: int, persons: int | None = None) -> pd.Series:
    """How often an interval from a resampled cohort holds the pooled coefficient of the whole one."""
    rows, random, found = cohort.rows(data), np.random.default_rng(1), []
    federation, site = Federation(cohort, rows), dealt(rows, cohort.mix, random)
    truths = {}
    for fit in federation.fits(np.arange(len(rows)), site):
        whole = Fit(fit.model, {})
        truths[fit.model] = dict(zip(fit.model.terms, pooled(whole, rows, site)[0], strict=True))
    for _ in range(draws):
        chosen = random.integers(len(rows), size=persons or len(rows))
        for fit in federation.fits(chosen, site[chosen]):
            off = fit.coefficients - [truths[fit.model][term] for term in fit.determined]
            covers = np.abs(off) < 1.96 * np.sqrt(np.diag(fit.covariance))
            found += [{"model": fit.model.name, "covers": one} for one in covers]
    return pd.DataFrame(found).groupby("model")["covers"].mean()


# Run in a process of its own, so that the largest of its children is the largest of the command's.
_TIMED = """
import resource, sys, time, fedanon
began, folder = time.perf_counter(), sys.argv[1]
sites = {name: f"{folder}/{name}.parquet" for name in "abcd"}
result = fedanon.simulate(f"{folder}/release.toml", sites, state=f"{folder}/state")
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(f"{time.perf_counter() - began:.1f} s, {used.ru_utime + used.ru_stime:.1f} s of CPU,", end=" ")
print(f"largest process {used.ru_maxrss / 1024:.0f} MB, {result.models['death'].value.count()} terms determined")
"""


def speed(persons: int) -> None:
    """Ten numbers and ten yes-or-no terms."""
    random = np.random.default_rng(1)
    numbers, flags = random.normal(50, 10, (persons, 10)).round(1), (random.random((persons, 10)) < 0.3).astype(int)
    risk = (numbers - 50) @ random.normal(0, 0.03, 10) + flags @ random.normal(0, 0.3, 10) - 1.5
    rows = pd.DataFrame(numbers).add_prefix("x").join(pd.DataFrame(flags).add_prefix("f"))
    columns = {name: number(0, 120, 0.1) if name[0] == "x" else category(0, 1) for name in rows}
    design, site = rows.to_numpy(float), random.choice(len(SHARES), persons, p=SHARES)
    rows["death"] = (random.random(persons) < 1 / (1 + np.exp(-risk))).astype(int)
    began, used = time.perf_counter(), time.process_time()
    sm.Logit(rows["death"].to_numpy(), np.column_stack([design, pd.get_dummies(site)])).fit(disp=False)
    print(f"statsmodels: {time.perf_counter() - began:.1f} s, {time.process_time() - used:.1f} s of CPU", flush=True)
    before, _, logistic = Cohort("speed", columns | {"death": category(0, 1)}, "", tuple(columns), "").release.split(
        "[[model]]"
    )
    with tempfile.TemporaryDirectory(prefix="fedanon-") as scratch:
        Path(scratch, "release.toml").write_text(before + "[[model]]" + logistic.replace('"logistic"', '"death"', 1))
        for place, name in enumerate("abcd"):
            rows[site == place].to_parquet(Path(scratch, f"{name}.parquet"))
        del rows, design, numbers, flags
        for run in ("fedanon, which first makes its key", "fedanon"):
            print(f"{run}: ", end="", flush=True)
            subprocess.run([sys.executable, "-P", "-c", _TIMED, scratch], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.models", description=__doc__)
    parser.add_argument("measure", choices=["accuracy", "coverage", "speed"])
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--draws", type=int)
    parser.add_argument("--persons", type=int, default=1_000_000)
    options = parser.parse_args()
    if options.measure == "speed":
        speed(options.persons)
        return
    measure, draws = (accuracy, 15) if options.measure == "accuracy" else (coverage, 300)
    for cohort, persons in ((ROTTERDAM, None), (FLCHAIN, None), (ROTTERDAM, 900)):
        found = measure(cohort, options.data, options.draws or draws, persons)
        print(f"\n{cohort.name}, {persons or 'all'} persons\n{found.round(3).to_string()}", flush=True)


if __name__ == "__main__":
    main()
