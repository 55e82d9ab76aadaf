"""Every feature through each interface, at several sizes: time, traffic, rounds and memory, and how they grow.

python -m benchmarks.features [--persons 3000 200000 2000000] [--only TEXT] [--through command api console]
                              [--beside PYTHON]

Each figure is one whole process, start-up included, on the default settings. A Paillier key is made beforehand. A
release is the same run whoever launches it, so the console's figure is what it adds: verifying, showing and packing the
result. PYTHON is that of another installed version, whose command is then timed right after each of this one's.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from benchmarks.__main__ import table
from benchmarks.residents import QUASI, columns, write_residents
from benchmarks.views import Row
from fedanon.scenarios.histories import generate_histories, write_site

INTERFACES = ("command", "api", "console")

BY_ID = 'person = { id = "id", scope = "federation", confirm = ["age", "sex"] }\n'
MATCHED = (
    'person = { id = "id", scope = "matched", match = { given = "given", family = "family", birth_date = "born" } }\n'
)
VIEW = columns(**dict.fromkeys(QUASI, "quasi"), illness="sensitive")
RULES = "[view]\nk = 10\nl = 2\n"
ALL = columns(**dict.fromkeys([*QUASI, "days", "died", "smokes"], "statistic"))
PRIVATE = "epsilon = 1.0\nsites_per_person = 2\n"
COUNT = f'{ALL}[statistics]\n{PRIVATE}[[statistics.query]]\nname = "count"\nkind = "count"\n'
COX = '[[model]]\nname = "death"\nkind = "cox"\ntime = "days"\nevent = "died"\ncovariates = ["age", "sex", "smokes"]\n'
TIMELINE = """\
person = { id = "patient_id", scope = "site" }
events.metformin = { table = "drugs", codes = { omop = [1503297], atc = ["A10BA02"] }, descendants = true }
events.stroke = { table = "conditions", codes = { snomed = ["422504002"], icd10 = ["I63*"] } }
index = { events = "metformin", observed_before = 365 }
columns.stroke = { role = "statistic", type = "flag", events = "stroke", window = [1, 1825] }
statistics = { epsilon = 1.0, sites_per_person = 1, query = [{ name = "strokes", kind = "count", by = ["stroke"] }] }
"""


@dataclass(frozen=True)
class Feature:
    name: str
    release: str
    after: str = ""  # a release that is made first, in the same state
    then: tuple[str, ...] = ()  # commands that are timed too
    four_seats: bool = True


FEATURES = [
    Feature("view, unlinked, three seats", VIEW + RULES, four_seats=False),
    Feature("view, by id", BY_ID + VIEW + RULES, then=("verify", "export", "draft", "check", "evaluate")),
    Feature("view, matched", MATCHED + VIEW + RULES),
    Feature("view, entropy", f'{BY_ID}{VIEW}{RULES}diversity = "entropy"\n'),
    Feature("view, t = 0.5", f"{BY_ID}{VIEW}{RULES}t = 0.5\n"),
    Feature(
        "follow-up",
        f'{BY_ID}{VIEW}{columns(smokes="sensitive")}{RULES}together = []\nfollows = "earlier"\n',
        after=BY_ID + VIEW + RULES,
    ),
    Feature("one count", COUNT, after=COUNT),
    Feature("one count, by id", BY_ID + COUNT),
    Feature("18,200 counts", f'{COUNT}by = ["age", "height", "sex"]\n', after=COUNT),
    Feature("synthetic data", f"{ALL}[synthetic]\n{PRIVATE}delta = 1e-9\n", after=COUNT, then=("synthesize",)),
    Feature("Cox model", BY_ID + ALL + COX, after=COUNT),
    Feature("timeline", TIMELINE, after=TIMELINE),
]

_API = {
    "simulate": "fedanon.simulate('release.toml', {sites!r}, out='out', state='state', checked={four_seats})",
    "verify": "fedanon.verify('out')",
    "export": "fedanon.load('out').numeric",
    "synthesize": "fedanon.load('out').synthesize()",
}
_CONSOLE = """\
import time
from pathlib import Path
from fedanon.scenarios.federation.state import home_of
from tests.support.console import Visitor, app_of
home = home_of(Path("state"), "site1")
[copy], reader = home.releases.glob("measured*"), Visitor(app_of(home, ["steward"]), "steward")
started = time.perf_counter()
assert [reader.get(f"/releases/{copy.name}{page}").status_code for page in ("", "/all.zip")] == [200, 200]
print(time.perf_counter() - started)
"""
# A process inherits its parent's peak memory, so a small one starts each command.
_STOPWATCH = """\
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=sys.stderr, check=True)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def measured(command: list[str], folder: Path) -> tuple[Row, str]:
    """The figures of one command, and what it printed. Memory is that of its largest process."""
    environment = os.environ | ({"PYTHONPATH": str(Path(__file__).parents[1])} if _CONSOLE in command else {})
    ran = subprocess.run(
        [sys.executable, "-S", "-c", _STOPWATCH, *command], cwd=folder, env=environment, capture_output=True, text=True
    )
    if ran.returncode:
        raise SystemExit(ran.stderr)
    seconds, kilobytes = map(float, ran.stdout.split())
    row: Row = {"seconds": seconds, "peak MB": kilobytes / 1000}
    if traffic := re.search(r"([\d,.]+) MB in ([\d,]+) rounds", ran.stderr):
        row |= {"MB sent": float(traffic[1].replace(",", "")), "rounds": int(traffic[2].replace(",", ""))}
    return row, ran.stderr


def time_feature(
    feature: Feature, sites: dict[str, str], through: list[str], scratch: Path, python: str = sys.executable
) -> Iterator[Row]:
    fedanon = [python, "-P", "-m", "fedanon"]
    given = [f"--site={name}={path}" for name, path in sites.items()]
    simulate = [*fedanon, "simulate", *given, "--state=state", "--checked" if feature.four_seats else "--no-checked"]
    (start := Path(tempfile.mkdtemp(dir=scratch))).joinpath("release.toml").write_text(
        f'format = 2\nname = "measured"\n{feature.release}'
    )
    if feature.after:
        (start / "earlier.toml").write_text(f'format = 2\nname = "earlier"\n{feature.after}')
        measured([*simulate, "earlier.toml", "--out=earlier"], start)
    commands = {
        "simulate": [*simulate, "release.toml", "--out=out"],
        "verify": [*fedanon, "verify", "out"],
        "export": [*fedanon, "export", "out", "--out=numbers.csv"],
        "synthesize": [*fedanon, "synthesize", "out", "--out=rows.csv"],
        "draft": [*fedanon, "draft", *sites.values()],
        "check": [*fedanon, "check", "release.toml", next(iter(sites.values()))],
        "evaluate": [*fedanon, "evaluate", "release.toml", *given, "--k=10", "--l=2", "--out=evaluation"],
    }
    calls = {
        step: [sys.executable, "-P", "-c", f"import fedanon; {call.format(sites=sites, four_seats=feature.four_seats)}"]
        for step, call in _API.items()
    }
    for interface, steps in {"command": commands, "api": calls}.items():
        if interface in through:
            folder = shutil.copytree(start, start.with_name(f"{start.name}-{interface}"))
            for step in (step for step in ("simulate", *feature.then) if step in steps):
                name = feature.name if step == "simulate" else step
                yield {"feature": name, "through": interface, **measured(steps[step], folder)[0]}
            if interface == "command" and "console" in through:
                row, printed = measured([sys.executable, "-P", "-c", _CONSOLE], folder)
                yield {"feature": feature.name, "through": "console", **row, "seconds": float(printed.split()[-1])}
            shutil.rmtree(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--persons", type=int, nargs="+", default=[3000, 200_000, 2_000_000])
    parser.add_argument("--only", default="", help="only the features whose name has this text")
    parser.add_argument("--through", nargs="+", choices=INTERFACES, default=INTERFACES)
    parser.add_argument("--beside", metavar="PYTHON")
    options, rows, smaller = parser.parse_args(), [], {}
    for persons in options.persons:
        with tempfile.TemporaryDirectory(prefix="fedanon-") as name:
            scratch = Path(name)
            residents = write_residents(scratch, persons)
            for feature in (feature for feature in FEATURES if options.only in feature.name):
                files = residents if feature.release != TIMELINE else _with_events(scratch, persons)
                sites = {name: str(path) for name, path in files.items()}
                timed = list(time_feature(feature, sites, options.through, scratch))
                if options.beside:
                    other = time_feature(feature, sites, ["command"], scratch, options.beside)
                    timed += [row | {"through": "the other version"} for row in other]
                for row in timed:
                    row = {"persons": persons} | row
                    if before := smaller.get(key := (row["feature"], row["through"])):
                        row |= {
                            f"× {figure}": row[figure] / before[figure] for figure in ("persons", "seconds", "peak MB")
                        }
                    smaller[key] = row
                    rows.append(row)
                    print(table([row]).splitlines()[-1], file=sys.stderr, flush=True)
    print(table(rows))


def _with_events(folder: Path, persons: int) -> dict[str, Path]:
    layouts = {"site1": "plain", "site2": "omop", "site3": "plain"}
    return {
        name: write_site(folder / f"events-{name}", layout, generate_histories(persons // 3, seed))
        for seed, (name, layout) in enumerate(layouts.items())
    }


if __name__ == "__main__":
    main()
