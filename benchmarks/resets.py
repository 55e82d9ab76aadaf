"""What resets and deaths cost a run between distant members, each of which is the real service.

python -m benchmarks.resets --rows 100
"""

import argparse
import asyncio
import os
import tempfile
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from benchmarks.__main__ import table
from benchmarks.delay import Link
from benchmarks.views import Row
from fedanon.core.net.dial import Route
from tests.support.faults import Cast
from tests.support.federation import Federation, write_patients


async def timed(cast: Cast, link: Link, killed: Sequence[str] = (), after: float = 0) -> Row:
    """One release, with these members killed after so many seconds and started again at once."""
    federation = cast.federation
    await cast.connected()
    started, resets = time.perf_counter(), link.resets
    release = asyncio.create_task(federation.release())
    if killed:
        killed = list(federation.homes) if "all" in killed else killed
        await asyncio.sleep(after)
        assert not release.done(), "the run was over before the kill"
        for name in killed:
            cast.kill(name)
        for name in killed:
            cast.start(name)
    await release
    assert not any("approved" in federation.events(site) for site in federation.sites)
    return {"seconds": time.perf_counter() - started, "resets": link.resets - resets}


def measure(rows: int, round_trip: float, lifetime: float | None = None, **kill) -> Row:
    """In a new federation, since a repeat would be served from the stored files."""
    with tempfile.TemporaryDirectory(prefix="fedanon-") as scratch:
        federation = Federation(Path(scratch), timeout=900.0)
        for source in federation.sources.values():
            write_patients(source, rows)
        link = Link(federation.address, round_trip, lifetime)
        federation.routes = dict.fromkeys(federation.homes, Route(link.address, proxy=""))
        with Cast(federation).playing() as cast:
            return asyncio.run(timed(cast, link, **kill))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.resets", description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=100, help="at each of three sites")
    parser.add_argument("--round-trip", type=float, default=0.1, help="seconds between a member and the coordinator")
    parser.add_argument("--lifetime", type=float, default=10, help="seconds after which a connection is reset")
    parser.add_argument("--kill", nargs="*", default=["north", "west", "hub", "all"], help="whom, at 80%% of a run")
    options = parser.parse_args()
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    run = partial(measure, options.rows, options.round_trip)
    runs = {"unbroken": run(), f"reset each {options.lifetime:g} s": run(options.lifetime)}
    unbroken = runs["unbroken"]["seconds"]
    runs |= {f"{name} killed at 80%": run(killed=[name], after=0.8 * unbroken) for name in options.kill}
    print(table([{"run": name, **row, "times unbroken": row["seconds"] / unbroken} for name, row in runs.items()]))


if __name__ == "__main__":
    main()
