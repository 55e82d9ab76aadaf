"""The rounds and bytes that a member's death costs a run. Members share one process, and nothing is timed.

python -m benchmarks.resuming --data DIR
"""

import argparse
import asyncio
import contextlib
import io
import tempfile
from pathlib import Path

from benchmarks.__main__ import table
from benchmarks.samples import adult, eicu
from benchmarks.views import Row
from fedanon.core.members.home import Home
from fedanon.core.members.roster import Roster
from fedanon.core.protocol.checkpoint import Checkpoint
from fedanon.core.protocol.context import Context
from fedanon.core.release.load import load_release
from fedanon.core.release.make import make_release
from fedanon.core.spec.release import Release
from fedanon.party.books.budget import Budget
from fedanon.party.books.ledger import Ledger
from fedanon.party.outputs.sides import sides_of
from fedanon.party.tables.read import read_site
from fedanon.party.tables.table import SiteData
from tests.support.world import World

SHARE = 0.8


class Killed(Exception):
    pass


def attempt(
    release: Release, data: dict[str, SiteData], roster: Roster, folder: Path, victim: str = "", last_round: float = 0
) -> tuple[int, int, bytes]:
    """Rounds, bytes and the view. The victim stops once the run is past that round, and the others when they must."""
    world = World(list(data))

    async def member(ctx: Context) -> bytes:
        state, sides = folder / ctx.me, {}
        ctx.run.checkpoint = Checkpoint(state, "subject")
        ctx.run.checkpoint.begin()
        if ctx.me in data:
            sides = sides_of(release, data[ctx.me], Ledger(state, "data"), Budget(state, "data", 0, 0))
        work = asyncio.ensure_future(make_release(ctx, release, roster, sides, state))
        while ctx.me == victim and not work.done():
            if max(run.rounds for run in world.runs.values()) >= last_round:
                work.cancel()
                # The others go on until they need a site. Without the coordinator no message travels.
                for _ in range(100 if victim in data else 0):
                    await asyncio.sleep(0)
                raise Killed
            await asyncio.sleep(0)
        return (await work)["view.csv"]

    view = b""
    with contextlib.suppress(Killed), contextlib.redirect_stdout(io.StringIO()):
        view = world.run(member)["coordinator"]
    return max(run.rounds for run in world.runs.values()), sum(run.bytes_sent for run in world.runs.values()), view


def measure(release: Release, sources: dict[str, Path], folder: Path) -> list[Row]:
    """What the stopped attempt and the resumed one cost together, beyond an unbroken run and as a share of it."""
    data = {name: read_site(release, source) for name, source in sources.items()}
    roles = dict.fromkeys(data, "site") | {"coordinator": "coordinator"}
    roster = Roster.assemble([Home(folder / "homes" / name).create(name, role, name) for name, role in roles.items()])
    rounds, size, view = attempt(release, data, roster, folder / "unbroken")
    rows: list[Row] = [{"killed": "nobody", "rounds": rounds, "MB": size / 1e6}]
    for victim in roles:
        stopped = attempt(release, data, roster, folder / victim, victim, SHARE * rounds)
        resumed = attempt(release, data, roster, folder / victim)
        assert not stopped[2] and resumed[2] == view
        both = stopped[0] + resumed[0], stopped[1] + resumed[1]
        rows.append({"killed": victim, "rounds": both[0], "MB": both[1] / 1e6})
        rows[-1] |= {"extra rounds, %": 100 * (both[0] / rounds - 1), "extra bytes, %": 100 * (both[1] / size - 1)}
        rows[-1] |= {"resumed rounds, %": 100 * resumed[0] / rounds, "resumed bytes, %": 100 * resumed[1] / size}
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.resuming", description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True, help="the folder of the public data sets")
    parser.add_argument("--sample", choices=["adult", "eicu"], default="eicu", help="eicu's persons are linked")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="fedanon-") as scratch:
        folder, view = Path(scratch), "k = 10"
        job = (
            adult(options.data, folder, view)
            if options.sample == "adult"
            else eicu(options.data, folder, view, linked=True)
        )
        print(table(measure(load_release(job.release), job.sites, folder)))


if __name__ == "__main__":
    main()
