"""How long the console's pages take over HTTP on loopback, at a site and a coordinator with a long history.

python -m benchmarks.console --releases 1000 --entries 100000
"""

import argparse
import shutil
import sqlite3
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

from benchmarks.__main__ import table
from benchmarks.views import Row
from fedanon._console.demo import DECIDING, HUB, Demo
from fedanon._console.front import Front
from fedanon._console.server import serving
from fedanon.core.outputs.view.admission import Proposal
from fedanon.core.storage import audit
from fedanon.party.books.budget import Cost
from fedanon.party.books.ledger import Entry
from fedanon.party.officer import Officer
from tests.support.console import signed_in
from tests.support.federation import eventually

# Each view lists all before it, and most releases of a data set are statistics.
RELEASES_PER_VIEW = 20


def add_history(demo: Demo, releases: int, entries: int) -> None:
    """Copies of the one real release, each with a charge, a launch and the coordinator's record of it."""
    site, hub = demo.homes[DECIDING], demo.homes[HUB]
    [book] = Officer(site, "").books.all()
    [real], [ended] = site.releases.iterdir(), hub.state.glob("requests-*/*.state")
    with closing(sqlite3.connect(hub.state / "console.sqlite")) as launches, launches:
        for number in range(1, releases):
            name, run = f"study-{number}", f"{number:032x}"
            for home in (site, hub):
                shutil.copytree(real, home.releases / name, copy_function=lambda old, new: Path(new).hardlink_to(old))
            shutil.copy(ended, ended.with_stem(run))
            launches.execute(
                "INSERT INTO launches SELECT ?, ?, account, time, sites, 0, 'done', ?, text, fields, files "
                "FROM launches LIMIT 1",
                (run, name, name),
            )
            book.budget.charge(Cost(run.encode(), name, "statistics", 1 / releases, 0), b"")
            if number % RELEASES_PER_VIEW == 0:
                seen = book.ledger.entries()
                view, earlier = Proposal(run, (DECIDING,), ""), tuple(one.proposal.id for one in seen)
                book.ledger.record(Entry(view, earlier, book.dataset, "", name, "", state="finished"), b"", seen)
    with closing(sqlite3.connect(site.state / "desk.sqlite")) as approvals, approvals:
        for number in range(entries):
            audit.append(approvals, "approved", request=f"{number:032x}", subject=f"{number:064x}", by="officer ann")


def timed(get: Callable[[str], str], pages: dict[str, str], repeat: int) -> Iterator[Row]:
    for name, path in pages.items():
        times = []
        for _ in range(repeat):
            start = time.perf_counter()
            assert "Sign out" in get(path)
            times.append(1e3 * (time.perf_counter() - start))
        yield {"Page": name, "First, ms": times[0], "Median, ms": statistics.median(times)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.console", description=__doc__)
    parser.add_argument("--releases", type=int, default=1000)
    parser.add_argument("--entries", type=int, default=100_000)
    parser.add_argument("--repeat", type=int, default=9)
    options, anywhere = parser.parse_args(), Front("127.0.0.1", 0)
    with tempfile.TemporaryDirectory(prefix="fedanon-") as scratch:
        demo = Demo(Path(scratch), key_bits=512)
        site, hub = demo.homes[DECIDING], demo.homes[HUB]
        officer = Officer(site, "officer ann")
        with demo.running(), serving(site, anywhere) as at_site, serving(hub, anywhere) as at_hub:
            demo.ask()
            officer.approvals.approve(eventually(officer.approvals.pending)[0].code)
            eventually(lambda: list(hub.state.glob("requests-*/*.state")), 600)
            add_history(demo, options.releases, options.entries)
            demo.ask()
            [waiting] = eventually(officer.approvals.pending)
            officers = {
                "Waiting": "/requests",
                "A request": f"/requests/{waiting.code}",
                "Budget and views": "/ledger",
                "Policy": "/policy",
                "Releases": "/releases",
                "A release, verified": "/releases/study-1",
                "Audit log": "/audit",
                "Audit log, oldest page": f"/audit?page={options.entries // 50}",
                "Audit log, checked": "/audit/check",
                "Health": "/health",
            }
            researchers = {
                "Researcher's requests": "/launches",
                "Researcher's request": f"/launches/{waiting.job.id.hex()}",
                "Researcher's releases": "/releases",
                "Compose": "/compose",
            }
            rows = [
                *timed(signed_in(at_site, "officer", demo.password), officers, options.repeat),
                *timed(signed_in(at_hub, "researcher", demo.password), researchers, options.repeat),
            ]
    print(table(rows))


if __name__ == "__main__":
    main()
