"""`plan`'s estimates beside real runs. It fails if rounds or traffic are off by more than a factor of 3.

python -m benchmarks.estimates --data DATA [--run] [--only TEXT]

The constants were fitted to the first cases, and not to those on residents. Without --run it takes the figures that are
recorded here. With it, it makes the releases.
"""

import argparse
import json
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks import linking, samples
from benchmarks.features import BY_ID
from benchmarks.large import write_large
from benchmarks.residents import QUASI, columns, write_residents
from benchmarks.samples import Job
from fedanon.core.outputs.base import Scale
from fedanon.core.release.estimate import estimate
from fedanon.core.release.load import load_release, parse_release, release_from_toml
from fedanon.core.spec.release import Release
from fedanon.scenarios.federation.caller import KEY_BITS, simulate

FACTOR = 3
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
    four_seats: bool = True

    def on_three_seats(self) -> "Case":
        return replace(self, name=f"{self.name}, three seats", four_seats=False)


def changed(job: Job, columns: dict | None = None, **tables: object) -> tuple[Release, dict[str, Path]]:
    document = load_release(job.release).document
    own = {name: table | (columns or {}).get(name, {}) for name, table in document["columns"].items()}
    document = {key: table for key, table in (document | {"columns": own} | tables).items() if table is not None}
    return parse_release(json.dumps(document).encode()), job.sites


def fitted(data: Path) -> Iterator[Case]:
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

    def large(name: str, persons: int, rules: str = "", **options) -> Case:
        def make(folder: Path, whole: bool):
            job = Job(*write_large(folder, persons if whole else 1000, **options))
            return changed(job, {"diagnosis": RULES.get(rules, {})})

        return Case(f"{persons:,} generated, {name}", persons, make)

    on_both = [adult("k = 10", PLAIN), adult("insiders = 1", "k = 10"), adult("l = 3", "k = 10\nl = 3"), linked(1)]
    on_both += [adult(name, "k = 10", {"occupation": rules}) for name, rules in RULES.items()]
    on_both += [large("l = 3", 100_000, view="k = 10\nl = 3"), large("linked", 30_000, linked=True)]
    yield from on_both
    yield from (case.on_three_seats() for case in on_both)
    yield adult("k = 50", "k = 50")
    yield adult("10 times the rows", "k = 10", times=10)
    yield adult("20 sites", "k = 10", sites=20)
    yield adult("entropy, insiders = 0", PLAIN, {"occupation": RULES["entropy"]})
    yield adult("t on age", "k = 10\ntogether = []", {"age": {"t": 0.15, "role": "sensitive"}})
    yield linked(0)
    yield from (large(f"linked, {name}", 20_000, name, linked=True) for name in ("entropy", "t"))
    yield large("20 sites", 30_000, sites=20, view="k = 10\nl = 3")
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


def unfitted() -> Iterator[Case]:
    def residents(name: str, persons: int, view: str, person: str = BY_ID, sensitive: str = "illness") -> Case:
        def make(folder: Path, whole: bool):
            lines = columns(**dict.fromkeys(QUASI, "quasi"), **{sensitive: "sensitive"})
            release = release_from_toml(f'name = "residents"\n{person}{lines}[view]\n{view}')
            return release, write_residents(folder, persons if whole else 1000)

        return Case(f"{persons:,} residents, {name}", persons, make)

    for persons in (3000, 60_000):
        yield residents("unlinked", persons, "k = 10\nl = 2", person="").on_three_seats()
        yield residents("l = 2", persons, "k = 10\nl = 2")
        yield residents("entropy", persons, 'k = 10\nl = 2\ndiversity = "entropy"')
        yield residents("t = 0.5", persons, "k = 10\nl = 2\nt = 0.5")
    yield residents("t on 3,651 days", 3000, "k = 10\nt = 0.3", sensitive="days")
    yield residents("k = 25", 200_000, "k = 25")


def measure(case: Case, release: Release, sites: dict[str, Path], folder: Path) -> list[float]:
    """Rounds, MB sent and peak MB. A key is made once, so statistics are measured on a federation's second release."""
    if release.statistics:
        first = parse_release(json.dumps(release.document | {"name": "first"}).encode())
        simulate(first, sites, folder / "first", folder / "state", four_seats=case.four_seats)
    summary = simulate(release, sites, folder / "out", folder / "state", four_seats=case.four_seats)
    sent, peak = sum(summary.bytes_sent.values()), max(summary.peak_memory.values())
    return [summary.rounds, round(sent / 1e6, 2), round(peak / 1e6)]


def compared(case: Case, run: bool) -> float:
    """Prints the case's line, and returns the factor by which its rounds or traffic are off."""
    recorded = json.loads(RECORDED.read_text())
    run = run or case.name not in recorded
    with tempfile.TemporaryDirectory(prefix="fedanon-") as scratch:
        release, sites = case.make(Path(scratch), run)
        if run:
            recorded[case.name] = measure(case, release, sites, Path(scratch))
            RECORDED.write_text(json.dumps(recorded).replace("], ", "],\n ") + "\n")
    guess = estimate(release, Scale(case.persons, len(sites), key_bits=KEY_BITS, four_seats=case.four_seats))
    pairs = list(zip(recorded[case.name], (guess.rounds, guess.traffic / 1e6, guess.memory / 1e6), strict=True))
    off = max(max(real / guessed, guessed / real) for real, guessed in pairs[:2])
    print(f"{case.name:46}{''.join(f'{figure:10,.0f}' for pair in pairs for figure in pair)}{off:8.2f}", flush=True)
    return off


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="a folder with adult/ and eicu/")
    parser.add_argument("--run", action="store_true", help="make the releases, and record their figures")
    parser.add_argument("--only", default="", help="only the cases whose name has this text")
    options, worst = parser.parse_args(), {}
    print(f"{'':46}" + "".join(f"{name:>10}{'estimate':>10}" for name in ("rounds", "MB sent", "peak MB")) + "  off by")
    for name, cases in {"fitted": fitted(options.data), "other": unfitted()}.items():
        worst[name] = max((compared(case, options.run) for case in cases if options.only in case.name), default=1)
        print(f"The worst of the {name} cases is off by a factor of {worst[name]:.2f}.")
    raise SystemExit(max(worst.values()) > FACTOR)


if __name__ == "__main__":
    main()
