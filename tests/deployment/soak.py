"""Kill a member, cut its connection or fill its disk at a seeded point of a release, and check what is left.

python -m tests.deployment.soak --trials 100 --seed 1
"""

import argparse
import asyncio
import itertools
import os
import random
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

from fedanon.core.errors import FedanonError, InputError, MemberError
from fedanon.core.release.folder import write_folder
from fedanon.core.release.verify import verify
from fedanon.party.books.budget import Budget
from fedanon.party.books.ledger import Ledger
from tests.support.faults import PHASES, STRIKES, Cast, Fault
from tests.support.federation import Federation
from tests.support.releases import PERSON, STATISTICS, STUDY

RELEASE = STUDY + PERSON + STATISTICS
TWO, FOUR = ("a", "b"), ("a", "b", "c", "d")
# Each seat, a site without one, and the coordinator with and without one.
VICTIMS = [(TWO, "a"), (TWO, "b"), (TWO, "hub"), (FOUR, "c"), (FOUR, "d"), (FOUR, "hub")]
# The search for a key has no fixed length, but takes at least this many messages at a trustee.
KEY_EVENTS = 16


class TooShort(AssertionError):
    """The release was made, in fewer messages than the fault waited for. Jitter changes their number."""


def trial(folder, sites, fault):
    """A new federation meets the fault and then retries. Returns its cast, and the first attempt's error or None."""
    federation = Federation(folder, sites, person="id", timeout=120.0)
    with Cast(federation).playing(fault) as cast:
        return cast, asyncio.run(_within(280, _trial(cast, fault)))


async def _within(seconds, work):
    async with asyncio.timeout(seconds):
        return await work


async def _trial(cast, fault):
    federation = cast.federation
    await cast.connected()
    attempt = asyncio.create_task(federation.release(RELEASE))
    while fault and fault.kind == "kill" and not attempt.done():
        await asyncio.wait([attempt], timeout=0.02)
        if not cast.children[fault.member].is_alive():
            cast.kill(fault.member)
            cast.start(fault.member)
    try:
        first, error = await attempt, None
    except FedanonError as failure:
        first, error = None, failure
    if fault is None:
        assert first, error
        return None
    if first and 0 < (events := cast.journals[fault.member].events(fault.phase)) < fault.event:
        raise TooShort(events)
    assert cast.journals[fault.member].struck.value, f"the run did not get there: {error}"
    assert first or isinstance(error, (MemberError, InputError) if fault.kind == "full disk" else MemberError), error
    _check_books(cast)

    if fault.kind == "full disk" or not cast.children[fault.member].is_alive():
        cast.kill(fault.member)
        cast.start(fault.member)
    await cast.connected()
    files = await federation.release(RELEASE, approve=True)
    write_folder(federation.folder / "out", files)
    verify(federation.folder / "out", federation.roster.fingerprint)
    assert first in (None, files)
    for name, copies in federation.copies().items():
        assert [{path.name: path.read_bytes() for path in copy.iterdir()} for copy in copies] == [files], name
        assert "Traceback" not in cast.log_file(name).read_text(), name
    for site in federation.sites:
        state = federation.homes[site].state
        assert [entry.state for entry in Ledger(state, "patients").entries()] == ["finished"], site
        assert Budget(state, "patients", 10, 0).spent() == (1, 0), site
        assert len(set(cast.journals[site].ciphertexts) - {0}) == 1, f"{site} drew its noise twice"
        assert federation.events(site)[-1] == "done"
    return error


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


def plan(rng, journals):
    """Faults without end. Each pass has every kind of fault at every kind of member in every phase."""
    combinations = [
        (sites, member, kind, phase, min(count, KEY_EVENTS) if phase == "key generation" else count)
        for (sites, member), kind, phase in itertools.product(VICTIMS, STRIKES, PHASES)
        if (count := journals[sites][member].events(phase))
    ]
    while True:
        for sites, member, kind, phase, count in rng.sample(combinations, len(combinations)):
            yield sites, Fault(member, kind, phase, rng.randint(1, count))


def strike(sites, fault):
    """The first attempt's error or None, in a trial in which the fault did strike."""
    try:
        with tempfile.TemporaryDirectory() as folder:
            return trial(Path(folder), sites, fault)[1]
    except TooShort as short:
        print(f"moved to {short}, ", end="")
        return strike(sites, replace(fault, event=short.args[0]))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=108)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--first", type=int, default=1, help="the trial to start from")
    options = parser.parse_args()
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    journals, endings = {}, Counter()
    for sites in (TWO, FOUR):
        with tempfile.TemporaryDirectory() as folder:
            journals[sites] = trial(Path(folder), sites, None)[0].journals
    trials = enumerate(plan(random.Random(options.seed), journals), 1)
    for number, (sites, fault) in itertools.islice(trials, options.first - 1, options.trials):
        print(f"{number:>4}  {len(sites)} sites, {fault.kind} at {fault.member}, {fault.phase} {fault.event}: ", end="")
        error = strike(sites, fault)
        endings[ending := f"exit code {error.exit_code}" if error else "done anyway"] += 1
        print(ending, flush=True)
    print(f"All {endings.total()} trials passed: {dict(endings)}")


if __name__ == "__main__":
    main()
