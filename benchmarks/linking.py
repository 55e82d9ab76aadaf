"""What linking persons costs: against an unlinked run of the same persons, and as the persons grow.

python -m benchmarks.linking [--data DATA] [--persons 30000 100000 300000]
"""

import argparse
import csv
import json
import tempfile
from pathlib import Path

from benchmarks import samples
from benchmarks.large import write_large
from fedanon.core.release.load import load_release, parse_release
from fedanon.core.spec.release import Release
from fedanon.scenarios.federation.caller import Summary, simulate

SITES = ("a", "b", "c")
SHARED_EVERY = 5


def deal(table: Path, folder: Path, linked: bool) -> dict[str, Path]:
    """Rows go to the sites in turn. For a linked run, every fifth person is at a second site too."""
    lines = table.read_text(encoding="utf-8-sig").splitlines()
    headings, *rows = csv.reader(lines, delimiter=";" if ";" in lines[0] else ",")
    files = {site: folder / f"{site}-{linked}.csv" for site in SITES}
    for index, path in enumerate(files.values()):
        own = [
            [f"p{number}", *row]
            for number, row in enumerate(rows)
            if number % 3 == index or (linked and number % SHARED_EVERY == 0 and (number + 1) % 3 == index)
        ]
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([["person", *headings], *own])
    return files


def variant(release: Release, linked: bool, insiders: int) -> Release:
    document = release.document | {"view": release.document["view"] | {"insiders": insiders}}
    if linked:
        document["person"] = {"id": "person", "scope": "federation", "confirm": []}
    return parse_release(json.dumps(document).encode())


def fastest(release: Release | Path, sites: dict[str, Path], folder: Path, repeat: int) -> Summary:
    runs = (
        simulate(release, sites, Path(tempfile.mkdtemp(dir=folder)) / "out", four_seats=False) for _ in range(repeat)
    )
    return min(runs, key=lambda summary: summary.seconds)


def costs(summary: Summary) -> str:
    sent, memory = sum(summary.bytes_sent.values()) / 1e6, max(summary.peak_memory.values()) / 1e6
    return f"{summary.seconds:8.1f} {summary.rounds:7,} {sent:9,.0f} {memory:8,.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, help="a folder with adult/")
    parser.add_argument("--persons", type=int, nargs="*", default=[30_000, 100_000, 300_000])
    parser.add_argument("--insiders", type=int, nargs="+", choices=(0, 1), default=[0, 1])
    parser.add_argument("--repeat", type=int, default=1, help="report the fastest of so many runs")
    options = parser.parse_args()
    headings = f"{'seconds':>8} {'rounds':>7} {'MB sent':>9} {'peak MB':>8}"

    with tempfile.TemporaryDirectory(prefix="fedanon-") as scratch:
        folder = Path(scratch)
        if options.data:
            release = load_release(samples.adult(options.data, folder, "k = 10").release)
            table = options.data / "adult/adult.csv"
            print(f"{'Adult':<22} {headings}  times unlinked")
            for insiders in options.insiders:
                plain, linked = (
                    fastest(variant(release, on, insiders), deal(table, folder, on), folder, options.repeat)
                    for on in (False, True)
                )
                print(f"unlinked, insiders = {insiders} {costs(plain)}")
                print(f"  linked, insiders = {insiders} {costs(linked)} {linked.seconds / plain.seconds:15.2f}")
        if options.persons:
            print(f"{'persons':>9} {'insiders':>12} {headings}  ms a person  kB a person")
        for insiders in options.insiders:
            for persons in options.persons:
                view = f"k = 10\ninsiders = {insiders}"
                files = write_large(folder / "large", persons, linked=True, view=view)
                run = fastest(*files, folder, options.repeat)
                each = f"{run.seconds * 1e3 / persons:12.3f} {max(run.peak_memory.values()) / 1e3 / persons:12.2f}"
                print(f"{persons:9,} {insiders:12} {costs(run)} {each}", flush=True)


if __name__ == "__main__":
    main()
