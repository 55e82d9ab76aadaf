"""`plan`'s estimates of traffic and rounds beside every benchmark's. It fails if one is off by more than a factor of 2.

python -m benchmarks.estimates --data DATA [--run small|all] [--only TEXT]

Without --run it takes the figures that are recorded here. With it, it makes the releases.
"""

import argparse
import json
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from benchmarks import linking, samples
from benchmarks.large import write_large
from benchmarks.samples import Job
from fedanon.core.outputs.base import Scale
from fedanon.core.release.estimate import estimate
from fedanon.core.release.load import load_release, parse_release
from fedanon.core.spec.release import Release
from fedanon.scenarios.federation.caller import KEY_BITS, simulate

FACTOR = 2
ADULT = 30_162
PLAIN = "k = 10\ninsiders = 0"
RECORDED = Path(__file__).with_name("estimates.json")
TABLE = {"name": "table", "kind": "count", "by": ["age", "education"]}
RULES = {
    "frequency": {"l": 3, "diversity": "frequency"},
    "entropy": {"l": 3.001, "diversity": "entropy"},
    "recursive": {"l": 3, "diversity": "recursive", "c": 3},
    "alpha": {"alpha": 0.5},
    "t": {"t": 0.5},
    "beta": {"beta": 5},
}


@dataclass(frozen=True)
class Case:
    """`make` writes the sites' files into a folder. Unless they are to be run, a few rows will do."""

    name: str
    persons: int
    make: Callable[[Path, bool], tuple[Release, dict[str, Path]]]


def changed(job: Job, columns: dict | None = None, **tables: object) -> tuple[Release, dict[str, Path]]:
    document = load_release(job.release).document
    own = {name: table | (columns or {}).get(name, {}) for name, table in document["columns"].items()}
    document = {key: table for key, table in (document | {"columns": own} | tables).items() if table is not None}
    return parse_release(json.dumps(document).encode()), job.sites


def cases(data: Path) -> Iterator[Case]:
    def adult(name: str, view: str, columns: dict | None = None, sites: int = 3, times: int = 1, **tables) -> Case:
        def make(folder: Path, whole: bool):
            return changed(samples.adult(data, folder, view, sites, times if whole else 1), columns, **tables)

        return Case(f"Adult, {name}", ADULT * times, make)

    def linked(insiders: int) -> Case:
        def make(folder: Path, whole: bool):
            release = linking.variant(load_release(samples.adult(data, folder, "k = 10").release), True, insiders)
            return release, linking.deal(data / "adult/adult.csv", folder, True)

        return Case(f"Adult, linked, insiders = {insiders}", ADULT, make)

    def eicu(name: str, persons: int, view: str, **options) -> Case:
        return Case(f"eICU, {name}", persons, lambda folder, _: changed(samples.eicu(data, folder, view, **options)))

    def large(name: str, persons: int, view: str = "k = 10", **options) -> Case:
        def make(folder: Path, whole: bool):
            return changed(Job(*write_large(folder, persons if whole else 1000, view=view, **options)))

        return Case(f"{persons:,} generated, {name}", persons, make)

    yield from (adult(f"k = {k}", f"k = {k}\ninsiders = 0") for k in (5, 10, 50))
    yield adult("sets", f'{PLAIN}\nlabels = "sets"')
    yield adult("10 times the rows", PLAIN, times=10)
    yield adult("20 sites", PLAIN, sites=20)
    yield adult("insiders = 1", "k = 10")
    for insiders in (0, 1):
        view = f"k = 10\ninsiders = {insiders}"
        yield adult(f"l = 3, insiders = {insiders}", f"{view}\nl = 3")
        for name, rules in RULES.items():
            yield adult(f"{name}, insiders = {insiders}", view, {"occupation": rules})
        for name, rules in (("l", {"l": 3}), ("t", {"t": 0.15})):
            yield adult(f"{name} on age, insiders = {insiders}", view, {"age": rules | {"role": "sensitive"}})
        yield linked(insiders)
    statistics = {"epsilon": 1.0, "sites_per_person": 1, "query": [TABLE]}
    yield Case(
        "Adult, statistics",
        ADULT,
        lambda folder, _: changed(samples.adult(data, folder, PLAIN), view=None, statistics=statistics),
    )
    coarse = ("native-country", "education")
    sampled = {"k": 20, "private": {"epsilon": 1.0, "rate": 0.3, "sites_per_person": 1, "edges": {"age": [30, 45, 60]}}}
    sampled["private"]["levels"] = {name: 1 if name in coarse else 0 for name in samples.ADULT_QUASI if name != "age"}
    yield Case(
        "Adult, private view", ADULT, lambda folder, _: changed(samples.adult(data, folder, PLAIN), view=sampled)
    )
    yield eicu("linked", 1841, "k = 5\nl = 2", linked=True)
    yield eicu("20 sites", 2520, "k = 5\nl = 3", sites=20, diagnoses=True)
    for persons, sites in ((100_000, 3), (1_000_000, 3), (100_000, 20)):
        yield large(f"{sites} sites", persons, sites=sites, view="k = 10\nl = 3")
    yield from (large("linked", persons, linked=True) for persons in (30_000, 100_000, 300_000))


def measure(release: Release, sites: dict[str, Path], folder: Path) -> list[float]:
    """Rounds and MB. A key is made once for a federation, so statistics are measured on their second release."""
    if release.statistics:
        first = parse_release(json.dumps(release.document | {"name": "first"}).encode())
        simulate(first, sites, folder / "first", folder / "state", four_seats=False)
    summary = simulate(release, sites, folder / "out", folder / "state", four_seats=False)
    return [summary.rounds, round(sum(summary.bytes_sent.values()) / 1e6, 2)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="a folder with adult/ and eicu/")
    parser.add_argument("--run", choices=("small", "all"), help="make these releases, and record their figures")
    parser.add_argument("--only", default="", help="only the cases whose name has this text")
    options, recorded, worst = parser.parse_args(), json.loads(RECORDED.read_text()), 1.0
    print(f"{'':42}{'rounds':>8}{'estimate':>10}{'MB':>10}{'estimate':>10}{'off by':>8}")
    for case in (case for case in cases(options.data) if options.only in case.name):
        runs = options.run == "all" or (options.run == "small" and case.persons <= ADULT) or case.name not in recorded
        with tempfile.TemporaryDirectory(prefix="fedanon-") as scratch:
            release, sites = case.make(Path(scratch), runs)
            if runs:
                recorded[case.name] = measure(release, sites, Path(scratch))
                RECORDED.write_text(json.dumps(recorded).replace("], ", "],\n ") + "\n")
        guess, (rounds, sent) = (
            estimate(release, Scale(case.persons, len(sites), key_bits=KEY_BITS)),
            recorded[case.name],
        )
        off = max(max(ratio, 1 / ratio) for ratio in (guess.rounds / rounds, guess.traffic / 1e6 / sent))
        worst = max(worst, off)
        print(
            f"{case.name:42}{rounds:8,}{guess.rounds:10,}{sent:10,.1f}{guess.traffic / 1e6:10,.1f}{off:8.2f}",
            flush=True,
        )
    print(f"The worst is off by a factor of {worst:.2f}. The target is at most {FACTOR}.")
    raise SystemExit(worst > FACTOR)


if __name__ == "__main__":
    main()
