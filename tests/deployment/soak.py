"""Kill members, reset their links and fill their disks at seeded points of a release, and check what is left.

python -m tests.deployment.soak --faults 1000 --first 1
"""

import argparse
import asyncio
import itertools
import os
import random
import shutil
import sys
import tempfile
import traceback
from collections import Counter
from pathlib import Path

from fedanon.core.errors import FedanonError, InputError, MemberError
from fedanon.core.release.folder import write_folder
from fedanon.core.release.verify import verify
from fedanon.party.books.budget import Budget
from fedanon.party.books.ledger import Ledger
from tests.support.faults import Cast, Fault
from tests.support.federation import Federation, soon
from tests.support.releases import PERSON, STATISTICS, STUDY

RELEASE = STUDY + PERSON + STATISTICS
# Between them they have each seat, a site without one, and the coordinator with and without one.
TWO, FOUR = ("a", "b"), ("a", "b", "c", "d")
# About how many messages a member sends and receives in each phase. A fault that is never reached does not count.
EVENTS = {
    "key generation": 16,
    "admission": 30,
    "resumption": 80,
    "linking": 4,
    "view": 300,
    "statistics": 16,
    "signing": 8,
}


def plan(seed):
    """The sites and the faults of one trial."""
    rng = random.Random(seed)
    sites = rng.choice([TWO, TWO, FOUR])
    kinds = (
        ["cut"] * 18 + ["kill"] * rng.randint(2, 8) + rng.choice([[], ["kill all"]]) + rng.choice([[], ["full disk"]])
    )
    phases = rng.choices([*EVENTS, "view", "view"], k=len(kinds))
    members = rng.choices([*sites, "hub"], k=len(kinds))
    return sites, [
        Fault(*fault, rng.randint(1, EVENTS[fault[2]])) for fault in zip(members, kinds, phases, strict=True)
    ]


def trial(folder, sites, faults, seconds=280):
    """A new federation makes one release through the faults. Returns its cast, and the errors that the launcher got."""
    federation = Federation(folder, sites, person="id", timeout=max(seconds, 120.0))
    with Cast(federation).playing(faults) as cast:
        return cast, asyncio.run(asyncio.wait_for(_trial(cast), seconds))


async def _trial(cast):
    federation, errors = cast.federation, []
    await cast.connected()
    async with asyncio.TaskGroup() as group:
        helpers = [group.create_task(_restart_the_dead(cast)), group.create_task(_be_the_officers(cast, errors))]
        while True:
            try:
                launcher = federation.launcher()
                run = await federation.submit(RELEASE)
                launcher._asked.add(run)
                await launcher.follow(run, lambda text: None)
                files = await launcher.fetch(run)
                break
            except FedanonError as error:
                # Nothing but a full disk may end a request.
                full = cast.struck("full disk")
                assert isinstance(error, MemberError | InputError) and len(errors) < len(full), error
                _check_books(cast)
                errors.append(error)
                for fault in full:
                    cast.restart(fault.member)
                await cast.connected()
        await soon(lambda: not list(federation.folder.glob("*/state/checkpoints/*")), 600)
        for helper in helpers:
            helper.cancel()
    _check_release(cast, files)
    return errors


async def _restart_the_dead(cast):
    blackouts = 0
    while True:
        await asyncio.sleep(0.02)
        dead = [name for name, child in cast.children.items() if not child.is_alive()]
        assert all(cast.children[name].exitcode == -9 for name in dead), f"{dead} crashed"
        if blackouts < (blackouts := len(cast.struck("kill all"))):
            dead = list(cast.children)
        for name in dead:
            cast.kill(name)
        if dead:
            _check_books(cast)
        for name in dead:
            cast.start(name)


async def _be_the_officers(cast, errors):
    """They approve only after a failure, or when a step has been begun too often. Otherwise the trial hangs."""
    federation, answered = cast.federation, Counter()
    while True:
        await asyncio.sleep(0.5)
        for site in federation.sites:
            approvals = federation.approvals(site)
            for job in approvals.pending(federation.roster):
                causes = len(errors) + federation.events(site).count("held")
                if causes > answered[site, job.id]:
                    answered[site, job.id] = causes
                    approvals.approve(job, "officer")


def _check_release(cast, files):
    federation = cast.federation
    write_folder(federation.folder / "out", files)
    verify(federation.folder / "out", federation.roster.fingerprint)
    for name, copies in federation.copies().items():
        whole = [copy for copy in copies if not copy.name.startswith(".draft-")]
        assert [{path.name: path.read_bytes() for path in copy.iterdir()} for copy in whole] == [files], name
        assert "Traceback" not in cast.log_file(name).read_text(), name
        assert not cast.journals[name].went_back.value, f"{name} opened a logged step again"
    for site in federation.sites:
        state = federation.homes[site].state
        assert [entry.state for entry in Ledger(state, "patients").entries()] == ["finished"], site
        assert Budget(state, "patients", 10, 0).spent() == (1, 0), site
        assert len(set(cast.journals[site].ciphertexts) - {0}) == 1, f"{site} drew its noise twice"
        assert "done" in federation.events(site), site


def _check_books(cast):
    """Whatever left a site was written down before it left."""
    for site in cast.federation.sites:
        journal, state = cast.journals[site], cast.federation.homes[site].state
        if journal.sends("admission"):
            assert "started" in cast.federation.events(site), site
        if journal.sends("linking") or journal.sends("view"):
            assert len(Ledger(state, "patients").entries()) == 1, site
        if any(journal.ciphertexts):
            assert Budget(state, "patients", 10, 0).spent() == (1, 0), site


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--faults", type=int, default=1000, help="stop when so many have struck")
    parser.add_argument("--first", type=int, default=1, help="the seed of the first trial. Later ones count up")
    parser.add_argument("--seconds", type=float, default=1800, help="after which a trial has hung")
    options = parser.parse_args()
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    passed, failed = Counter(), []
    for seed in itertools.count(options.first):
        if passed.total() >= options.faults or len(failed) >= 10:
            break
        sites, faults = plan(seed)
        folder = Path(tempfile.mkdtemp(prefix=f"soak-{seed}-"))
        try:
            cast, errors = trial(folder, sites, faults, options.seconds)
        except Exception:
            failed.append(seed)
            print(f"seed {seed} FAILED. Its members' folders and logs are in {folder}\n{traceback.format_exc()}")
            continue
        finally:
            sys.stdout.flush()
        struck = cast.struck()
        passed.update(fault.kind for fault in struck)
        resuming = sum(fault.phase == "resumption" for fault in struck)
        holds = max(cast.federation.events(site).count("held") for site in sites)
        print(
            f"seed {seed}: {len(sites)} sites, {len(struck)} faults, {resuming} during a resumption, {holds} holds, "
            f"{len(errors)} launched again. Passed so far: {passed.total()} {dict(passed)}",
            flush=True,
        )
        shutil.rmtree(folder)
    print(f"{passed.total()} faults passed. Failed seeds: {failed or 'none'}")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
