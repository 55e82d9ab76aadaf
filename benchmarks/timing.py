"""Whether a release's duration shows that one site has a cell which the release does not declare.

python -m benchmarks.timing [--lines 120000] [--repeat 7]

The hierarchy is padded to make every look-up costly. `simulate` has no coarse clock, so this times the work itself.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

from fedanon import simulate

SITES, ROWS = ("north", "south", "west"), 1000
RELEASE = """
name = "{name}"
columns.diagnosis = {{ role = "statistic", type = "category", hierarchy = "padded.csv", finest = 1 }}

[statistics]
epsilon = 0.1
sites_per_person = 1
query = [{{ name = "patients", kind = "count", by = ["diagnosis"] }}]
"""


def write_inputs(folder: Path, lines: int) -> None:
    """The hierarchy, each site's rows, and north's rows again with one cell undeclared."""
    padding = (f"hiv é{line:06} {'é x ' * 10}hiv;other;*\n" for line in range(lines - 1))
    (folder / "padded.csv").write_text("flu;infection;*\n" + "".join(padding), encoding="utf-8")
    for site in SITES:
        (folder / f"{site}.csv").write_text("diagnosis\n" + "flu\n" * ROWS)
    (folder / "undeclared.csv").write_text("diagnosis\n" + "flu\n" * (ROWS - 1) + "hiv\n")


def seconds(folder: Path, name: str, north: str) -> float:
    """One whole release, under a name of its own so that it is no retry."""
    (folder / "release.toml").write_text(RELEASE.format(name=name))
    sources = {site: folder / f"{site}.csv" for site in SITES} | {"north": folder / f"{north}.csv"}
    began = time.perf_counter()
    simulate(folder / "release.toml", sources, state=folder / "state")
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.timing", description=__doc__)
    parser.add_argument("--lines", type=int, default=120_000)
    parser.add_argument("--repeat", type=int, default=7)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="fedanon-") as scratch:
        folder = Path(scratch)
        write_inputs(folder, options.lines)
        seconds(folder, "first", "north")  # it makes the key, which takes a random time
        turns = [
            (seconds(folder, f"fitting-{turn}", "north"), seconds(folder, f"undeclared-{turn}", "undeclared"))
            for turn in range(options.repeat)
        ]
    fitting, undeclared = map(statistics.median, zip(*turns, strict=True))
    print("| Lines | Every cell fits | One undeclared cell | Ratio |\n| --- | --- | --- | --- |")
    print(f"| {options.lines:,} | {fitting:.2f} s | {undeclared:.2f} s | {undeclared / fitting:.2f} |")


if __name__ == "__main__":
    main()
