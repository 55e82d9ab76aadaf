"""What each requirement costs on Adult beside distinct ℓ, as whole commands, and what pycanon measures in the results.

python -m benchmarks.requirements --data DATA [--pycanon VENV/bin/python]
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks import samples
from fedanon.core.outputs.view.files.read import read_view
from fedanon.core.release.load import load_release
from fedanon.core.release.verify import read_folder

TARGET = 4
# Each with the name of pycanon's measure, where its definition is the same. Its recursive (c, ℓ) ranks the counts from
# the smallest, and its ordered distance runs over the values that occur, not over all bins.
CATEGORY: list[tuple[dict[str, Any], str | None]] = [
    ({"l": 3}, "l_diversity"),
    ({"l": 3, "diversity": "frequency"}, None),
    # pycanon rounds exp(entropy) down, and reads three equal counts as 2. Asking for a little more leaves no such tie.
    ({"l": 3.001, "diversity": "entropy"}, "entropy_l_diversity"),
    ({"l": 3, "diversity": "recursive", "c": 3}, None),
    ({"alpha": 0.5}, "alpha_k_anonymity"),
    ({"t": 0.5}, "t_closeness"),
    ({"beta": 5}, "basic_beta_likeness"),
]
NUMBER: list[tuple[dict[str, Any], str | None]] = [({"l": 3}, "l_diversity"), ({"t": 0.15}, None)]

# Runs in pycanon's own environment, which pins an older numpy.
_MEASURE = """
import json, sys, numpy, pandas
from pycanon import anonymity
path, column, measure = sys.argv[1:]
view = pandas.read_csv(path, dtype=str, keep_default_na=False)
found = getattr(anonymity, measure)(view, ["class"], [column])
print(json.dumps([int(anonymity.k_anonymity(view, ["class"])), float(numpy.ravel(found)[0])]))
"""


def run(document: dict[str, Any], sites: dict[str, Path], folder: Path) -> tuple[float, float, Path]:
    """Seconds on the clock and of all processes' CPU, and the output folder."""
    folder = Path(tempfile.mkdtemp(dir=folder))
    text = "\n".join(f"{key} = {samples.as_toml(value)}" for key, value in document.items())
    (folder / "release.toml").write_text(text, encoding="utf-8")
    command = samples.Job(folder / "release.toml", sites).command(folder / "out")
    start, before = time.perf_counter(), os.times()
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return time.perf_counter() - start, sum(os.times()[2:4]) - sum(before[2:4]), folder / "out"


def second_opinion(python: str, out: Path, column: str, measure: str, k: int, rules: dict[str, Any]) -> str:
    done = subprocess.run([python, "-c", _MEASURE, out / "view.csv", column, measure], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    (smallest, found), asked = json.loads(done.stdout), next(iter(rules.values()))
    meets = found >= int(asked) if "l" in rules else found <= asked + 1e-9
    return f"k = {smallest}, {next(iter(rules))} = {found:.4g}: {'agrees' if meets and smallest >= k else 'DISAGREES'}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="a folder with adult/")
    parser.add_argument("--insiders", type=int, nargs="+", choices=(0, 1), default=[0, 1])
    parser.add_argument("--repeat", type=int, default=1, help="report the fastest of so many runs")
    parser.add_argument("--pycanon", help="the Python of an environment that has pycanon")
    options = parser.parse_args()
    print(f"{'insiders':9}{'column':12}{'rule':38}{'seconds':>8}{'ratio':>7}{'CPU':>7}{'classes':>9}{'loss':>8}")
    worst = 0.0
    with tempfile.TemporaryDirectory() as scratch:
        job = samples.adult(options.data, Path(scratch), "k = 10\ntogether = []")
        release = load_release(job.release)
        for insiders in options.insiders:
            for name, cases in (("occupation", CATEGORY), ("age", NUMBER)):
                times = []
                for rules, measure in cases:
                    columns = release.document["columns"]
                    columns = columns | {name: columns[name] | rules | {"role": "sensitive"}}
                    view = release.document["view"] | {"insiders": insiders}
                    document = release.document | {"columns": columns, "view": view}
                    seconds, cpu, out = min(run(document, job.sites, Path(scratch)) for _ in range(options.repeat))
                    times.append(seconds)
                    worst = max(worst, seconds / times[0])
                    manifest, files = read_folder(out)
                    made, said = read_view(manifest.release, files), ", ".join(f"{k} = {v}" for k, v in rules.items())
                    line = f"{insiders:<9}{name:12}{said:38}{seconds:8.1f}{seconds / times[0]:7.2f}"
                    line += f"{cpu:7.1f}{made.classes:9,}{made.loss:8.4f}"
                    if options.pycanon and measure:
                        line += f"  pycanon {second_opinion(options.pycanon, out, name, measure, view['k'], rules)}"
                    print(line, flush=True)
    print(f"The slowest takes {worst:.2f} times as long as distinct l. The target is at most {TARGET}.")


if __name__ == "__main__":
    main()
