"""View algorithm 2 beside algorithm 1: on uneven sites, on long lists and under the minimality attack.

python -m benchmarks.algorithms --data DATA [uneven] [lists] [minimality]
"""

import argparse
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks import samples
from benchmarks.__main__ import table
from benchmarks.clear import grown
from benchmarks.views import Row
from fedanon.core.release.load import load_release, parse_release
from fedanon.core.spec.release import Release
from fedanon.party.tables.table import Table, grouped
from fedanon.scenarios.attacks import minimality as attack
from fedanon.scenarios.attacks.reader import Reader
from fedanon.scenarios.attacks.stage import Stage
from fedanon.scenarios.hospitals import write_demo

ALGORITHMS = (1, 2)
DEALS, RUNS = 5, 10


def adult(data: Path, folder: Path) -> tuple[Release, dict[str, np.ndarray]]:
    """The release at k = 10, and every person's codes."""
    job = samples.adult(data, folder, "k = 10")
    release = load_release(job.release)
    return release, Stage.read(release, job.sites).truth.codes


def variant(release: Release, columns: dict | None = None, **view: object) -> Release:
    document = release.document
    changes = {"columns": document["columns"] | (columns or {}), "view": document["view"] | view}
    return parse_release(json.dumps(document | changes).encode())


def dealt(codes: dict[str, np.ndarray], shares: tuple[float, ...], seed: int) -> list[Table]:
    site_of = np.random.default_rng(seed).choice(len(shares), len(next(iter(codes.values()))), p=shares)
    members = [site_of == site for site in range(len(shares))]
    return [grouped({name: own[at].astype(np.int32) for name, own in codes.items()}, at.sum()) for at in members]


def uneven(data: Path, folder: Path) -> Iterator[Row]:
    """Adult at k = 10 with insiders = 1, in the clear: the mean of five deals"""
    release, codes = adult(data, folder)
    for shares in ((0.98, 0.01, 0.01), (0.8, 0.1, 0.1), (1 / 3,) * 3):
        row: Row = {"sites": ", ".join(f"{share:.0%}" for share in shares)}
        for number in ALGORITHMS:
            losses = []
            for seed in range(DEALS):
                tables = dealt(codes, shares, seed)
                view, opener = grown(variant(release, algorithm=number), tables, seed)
                classes = np.concatenate([rows.classes() for rows in opener.rows[1:]])
                counts = np.concatenate([own.counts for own in tables[1:]])
                by_class = np.mean(
                    [(own.count - 1) / (axis.size - 1) for axis, own in zip(view.axes, view.closures, strict=True)], 0
                )
                losses.append((view.loss, np.average(by_class[classes], weights=counts)))
            row[f"loss {number}"], row[f"the last two sites' {number}"] = np.mean(losses, axis=0).tolist()
        yield row


def lists(data: Path, folder: Path) -> Iterator[Row]:
    """Adult at k = 10 with insiders = 0 and a flat list of towns, the nth 1/n as large as the first, in the clear"""
    release, codes = adult(data, folder)
    for length in (256, 257, 1200):
        rng, weights = np.random.default_rng(1), 1 / np.arange(1, length + 1)
        by_rank = rng.permutation(length)
        town = rng.choice(by_rank, len(codes["age"]), p=weights / weights.sum())
        column = {"role": "quasi", "type": "category", "values": [f"town{code}" for code in range(length)]}
        row: Row = {"towns": length}
        for number in ALGORITHMS:
            with_towns = variant(release, {"town": column}, algorithm=number, insiders=0)
            view, opener = grown(with_towns, dealt(codes | {"town": town}, (1 / 3,) * 3, 0))
            exact = view.table.count(f",town{by_rank[0]},".encode()) / np.count_nonzero(town == by_rank[0])
            figures = {"exact": exact, "loss": view.loss, "candidates": opener.candidates, "levels": opener.levels}
            row |= {f"{name} {number}": figure for name, figure in figures.items()}
        yield row


def minimality(data: Path, folder: Path) -> Iterator[Row]:
    """The scenario on its generated hospitals: the mean of ten views grown in the clear, with the same jitter"""
    path, sites = write_demo(folder, yes_or_no=True)
    stage = attack.distinct_only(Stage.read(load_release(path), sites))
    for randomness in (0, 0.125, 1):
        for number in ALGORITHMS:
            own = stage.with_view(algorithm=number, layer=False if number > 1 else None, randomness=randomness)
            made = (
                grown(own.release, dealt(own.truth.codes, (1.0,), 0), seed) for seed in range(RUNS if randomness else 1)
            )
            runs = [attack.score(own, Reader(own.release, opener.files)) for _, opener in made]
            doubled, found = (np.array([100 * run[at].count / run[at].of for run in runs]) for at in (2, 3))
            yield {
                "randomness": randomness,
                "algorithm": number,
                "value found, %": found.mean(),
                "standard error": found.std(ddof=1) / np.sqrt(len(runs)) if randomness else 0.0,
                "chance doubled, %": doubled.mean(),
                "loss": np.mean([run[4] for run in runs]),
            }


def main() -> None:
    sections = {section.__name__: section for section in (uneven, lists, minimality)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sections", nargs="*", default=list(sections), help=f"any of {', '.join(sections)}")
    parser.add_argument("--data", type=Path, required=True, help="a folder with adult/")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(sections):
        parser.error(f"no section is named {unknown.pop()}")
    for name in options.sections:
        with tempfile.TemporaryDirectory(prefix="fedanon-") as scratch:
            print(
                f"\n{sections[name].__doc__}\n\n{table(list(sections[name](options.data, Path(scratch))))}", flush=True
            )


if __name__ == "__main__":
    main()
