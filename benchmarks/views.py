"""The view's time, traffic, memory and loss, beside its peers. Each section yields rows of figures."""

import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from benchmarks import comparisons, samples
from benchmarks.delay import delayed
from benchmarks.large import write_large
from benchmarks.peers import Peers
from benchmarks.samples import ADULT_QUASI, Job
from fedanon.core.outputs.view.files.read import read_view
from fedanon.core.release.load import load_release
from fedanon.core.release.verify import read_folder
from fedanon.scenarios.federation.caller import simulate

Row = dict[str, object]
PLAIN = "k = 10\ninsiders = 0"


@dataclass(frozen=True)
class Bench:
    data: Path
    scratch: Path
    peers: Peers
    repeat: int

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def adult(self, view: str = PLAIN, **options: int) -> Job:
        return samples.adult(self.data, self.folder(), view, **options)

    def command(self, job: Job, *options: str) -> float:
        """The seconds of the whole command, start-up included."""
        command = [*job.command(self.folder() / "out"), *options]
        started = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        return time.perf_counter() - started

    def costs(self, job: Job, four_seats: bool = False, **options) -> Row:
        summary = simulate(job.release, job.sites, self.folder() / "out", four_seats=four_seats, **options)
        view = read_view(load_release(job.release), read_folder(summary.out)[1])
        return {
            "seconds": summary.seconds,
            "rounds": summary.rounds,
            "most MB sent": max(summary.bytes_sent.values()) / 1e6,
            "all MB sent": sum(summary.bytes_sent.values()) / 1e6,
            "peak MB": max(summary.peak_memory.values()) / 1e6,
            "classes": view.classes,
            "loss": view.loss,
        }

    def anjana(self, k: int) -> tuple[float, float]:
        return self.peers.run("anjana", self.data / "adult", k, self.folder() / "view.csv", *ADULT_QUASI)


def speed(bench: Bench) -> Iterator[Row]:
    """Adult at k = 10 with insiders = 0: whole commands, taken in turns"""
    runs = {
        "three seats": (bench.adult(), False),
        "four seats": (bench.adult(), True),
        "three seats, 10 times the rows": (bench.adult(times=10), False),
        "three seats, 20 sites": (bench.adult(sites=20), False),
    }
    bench.anjana(10)
    turns = [
        [bench.anjana(10)[0], *(bench.command(job, *["--checked"] * four_seats) for job, four_seats in runs.values())]
        for _ in range(bench.repeat)
    ]
    yield {"run": "anjana, pooled rows", "seconds": median(turn[0] for turn in turns)}
    for index, (name, run) in enumerate(runs.items(), 1):
        seconds, ratio = median(turn[index] for turn in turns), median(turn[index] / turn[0] for turn in turns)
        yield {"run": name, **bench.costs(*run), "seconds": seconds, "times anjana": ratio}


def means(bench: Bench) -> Iterator[Row]:
    """What rounded means add to the Adult run: whole commands, taken in turns. The target is at most 1.25 times"""
    jobs = {"without": bench.adult(f"{PLAIN}\nmeans = false"), "with means": bench.adult()}
    turns = [list(map(bench.command, jobs.values())) for _ in range(bench.repeat)]
    for index, (name, job) in enumerate(jobs.items()):
        seconds, ratio = median(turn[index] for turn in turns), median(turn[index] / turn[0] for turn in turns)
        yield {"run": name, **bench.costs(job), "seconds": seconds, "times without": ratio}


def latency(bench: Bench) -> Iterator[Row]:
    """The same, with a 40 ms round trip between each node and the relay"""
    yield bench.costs(bench.adult(), _dial=lambda address: delayed(address, 0.040))


def loss(bench: Bench) -> Iterator[Row]:
    """Loss on Adult with insiders = 0. Jitter makes each federation's differ, so the median and the worst are given"""
    for k in (5, 10, 50):
        job, sets = (bench.adult(f'k = {k}\ninsiders = 0\nlabels = "{labels}"') for labels in ("hierarchy", "sets"))
        losses = [bench.costs(job)["loss"] for _ in range(bench.repeat)]
        yield {
            "k": k,
            "fedanon": median(losses),
            "worst": max(losses),
            "anjana": bench.anjana(k)[1],
            "fedanon, sets": bench.costs(sets)["loss"],
            "anonypy, sets": bench.peers.run("anonypy", bench.data / "adult", k, *ADULT_QUASI)[1],
        }


def protection(bench: Bench) -> Iterator[Row]:
    """What more protection costs"""
    for name, view in {"l = 3": f"{PLAIN}\nl = 3", "insiders = 1": "k = 10", "both": "k = 10\nl = 3"}.items():
        yield {"run": f"Adult, k = 10, {name}", **bench.costs(bench.adult(view))}
    for name, view, options in [
        ("linked, k = 5, l = 2, insiders = 1", "k = 5\nl = 2", {"linked": True}),
        ("20 sites, k = 5, l = 3 on diagnoses, insiders = 1", "k = 5\nl = 3", {"sites": 20, "diagnoses": True}),
    ]:
        yield {"run": f"eICU, {name}", **bench.costs(samples.eicu(bench.data, bench.folder(), view, **options))}


def seats(bench: Bench) -> Iterator[Row]:
    """Four seats as multiples of three, without jitter so that both grow one tree: whole commands, taken in turns"""
    adult, eicu = "k = 10\nl = 3\nrandomness = 0", "k = 5\nl = 2\nrandomness = 0"
    jobs = {
        "Adult": bench.adult(adult),
        "Adult without means": bench.adult(f"{adult}\nmeans = false"),
        "eICU, linked": samples.eicu(bench.data, bench.folder(), eicu, linked=True),
    }
    for name, job in jobs.items():
        three, four = bench.costs(job), bench.costs(job, four_seats=True)
        times = median(bench.command(job, "--checked") / bench.command(job) for _ in range(bench.repeat))
        ratios = {key: four[key] / three[key] for key in ("seconds", "all MB sent", "rounds", "peak MB")}
        yield {"run": name, "whole command": times, **ratios}


def compare(bench: Bench) -> Iterator[Row]:
    """16-bit secure comparisons among three parties"""
    job, names = bench.adult("k = 10000\ninsiders = 0"), ("spu", "mpyc")
    turns = [
        [comparisons.measure(job.release, job.sites, bench.folder()), *(bench.peers.run(name)[1] for name in names)]
        for _ in range(min(bench.repeat, 3))
    ]
    yield {"tool": "fedanon", **turns[0][0], "a second": median(turn[0]["a second"] for turn in turns)}
    for index, name in enumerate(names, 1):
        ratio = median(turn[0]["a second"] / turn[index] for turn in turns)
        yield {"tool": name, "a second": median(turn[index] for turn in turns), "fedanon's lead": ratio}


def scale(bench: Bench) -> Iterator[Row]:
    """Generated patients with birth date, sex, 30,000 ZIP codes and diagnoses: k = 10, l = 3, insiders = 1"""
    for patients, sites in ((100_000, 20), (100_000, 3), (1_000_000, 3), (10_000_000, 3)):
        job = Job(*write_large(bench.folder(), patients, sites=sites, view="k = 10\nl = 3"))
        yield {"patients": patients, "sites": sites, **bench.costs(job)}


SECTIONS = {section.__name__: section for section in (speed, means, latency, loss, protection, seats, compare, scale)}
