"""A view's loss on uneven sites and on long lists.

python -m benchmarks.shapes --data DATA [uneven] [lists]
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
from fedanon.scenarios.attacks.stage import Stage

DEALS = 5


def adult(data: Path, folder: Path) -> tuple[Release, dict[str, np.ndarray]]:
    """The release at k = 10, and every person's codes."""
    job = samples.adult(data, folder, "k = 10\nmeans = false\nlayer = true")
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
        losses = []
        for seed in range(DEALS):
            tables = dealt(codes, shares, seed)
            view, opener = grown(release, tables, seed)
            classes = np.concatenate([rows.classes() for rows in opener.rows[1:]])
            counts = np.concatenate([own.counts for own in tables[1:]])
            by_class = np.mean(
                [(own.count - 1) / (axis.size - 1) for axis, own in zip(view.axes, view.closures, strict=True)], 0
            )
            losses.append((view.loss, np.average(by_class[classes], weights=counts)))
        row["loss"], row["the last two sites'"] = np.mean(losses, axis=0).tolist()
        yield row


def lists(data: Path, folder: Path) -> Iterator[Row]:
    """Adult at k = 10 with insiders = 0 and a flat list of towns, the nth 1/n as large as the first, in the clear"""
    release, codes = adult(data, folder)
    for length in (256, 257, 1200):
        rng, weights = np.random.default_rng(1), 1 / np.arange(1, length + 1)
        by_rank = rng.permutation(length)
        town = rng.choice(by_rank, len(codes["age"]), p=weights / weights.sum())
        column = {"role": "quasi", "type": "category", "values": [f"town{code}" for code in range(length)]}
        with_towns = variant(release, {"town": column}, insiders=0)
        view, opener = grown(with_towns, dealt(codes | {"town": town}, (1 / 3,) * 3, 0))
        exact = view.table.count(f",town{by_rank[0]},".encode()) / np.count_nonzero(town == by_rank[0])
        work = {"candidates": opener.candidates, "levels": opener.levels}
        yield {"towns": length, "exact": exact, "loss": view.loss, **work}


def main() -> None:
    sections = {section.__name__: section for section in (uneven, lists)}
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
