"""A deployed federation for tests: real members over real gRPC on loopback, in one event loop or as commands."""

import asyncio
import json
import random
import secrets
import socket
import time
from contextlib import asynccontextmanager, suppress

from fedanon.coordinator.relay import Relay
from fedanon.coordinator.server import listening
from fedanon.core.members.home import Home
from fedanon.core.members.roster import Roster
from fedanon.core.net.dial import Route
from fedanon.core.net.launcher import Launcher
from fedanon.core.release.load import release_from_toml
from fedanon.party.books.approvals import ApprovalStore
from fedanon.party.books.records import AuditLog
from fedanon.party.books.runs import RunStore
from fedanon.party.node.dataset import Dataset
from fedanon.party.node.policy import Policy
from fedanon.party.node.serve import Node
from fedanon.protos.relay_pb2 import Frame, Signal
from tests.support.releases import DIAGNOSES, DICTIONARY, PERSON, STUDY

POLICY = {
    "launchers": ["hub"],
    "approve": "automatic",
    "fewest_sites": 2,
    "require_four_seats": False,
    "one_row_per_person": True,
    "shares_patients": False,
    "columns": {"age": ["quasi"], "sex": ["quasi"], "diagnosis": ["sensitive", "statistic"]},
    "budget_epsilon": 10.0,
}


def policy_with(**keys):
    """POLICY, with these keys. Naming a `person` takes the place of one row for each."""
    return Policy.model_validate(POLICY | {"one_row_per_person": "person" not in keys} | keys)


def write_patients(path, rows=40, seed=None):
    rng = random.Random(seed or path.stem)
    lines = [
        f"{path.stem}{row},{rng.randrange(100)},{rng.choice('FM')},{rng.choice(DIAGNOSES)}\n" for row in range(rows)
    ]
    path.write_text("id,age,sex,diagnosis\n" + "".join(lines))
    return path


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.05)
    return result


async def soon(condition, seconds=60):
    async with asyncio.timeout(seconds):
        while not (result := condition()):
            await asyncio.sleep(0.01)
    return result


async def settled():
    """Until every node has looked at its approvals, and all that follows from its answers has reached it.

    Whatever has not happened by then will not: frames arrive in order, and a later question has been answered.
    """
    watchers = [task.get_coro() for task in asyncio.all_tasks() if task.get_coro().__name__ == "_watch_approvals"]
    sessions = [watcher.cr_frame.f_locals["self"] for watcher in watchers]
    assert sessions
    for session in sessions * 2:
        marker, heard, handle = secrets.token_bytes(16), asyncio.Event(), session.handle
        session.handle = lambda frame, m=marker, h=heard, on=handle: h.set() if frame.run == m else on(frame)
        session._answer()
        session._framed.send(Frame(run=marker, watch=Signal()))
        await asyncio.wait_for(heard.wait(), 60)
        del session.handle


class WithoutDictionary(Dataset):
    """Its policy approves by itself, as only one with a dictionary does, so that tests may define any columns."""

    def approver(self, held):
        return "policy" if self.policy.approve == "automatic" and not held else None


class Federation:
    """Members' folders under `folder`, with the coordinator `hub`, and short Paillier keys.

    `tamper(site, frame)` returns the frames that the relay sends to the site in place of this one.
    `checked` gives it four seats, for which two sites need `notary`, a trustee without data.
    """

    def __init__(
        self, folder, sites=("north", "south", "west"), *, timeout=60.0, operators=None, checked=False, **policy
    ):
        self.folder, self.sites, self.timeout, self.address = folder, sites, timeout, free_address()
        roles = dict.fromkeys(sites, "site") | {"hub": "coordinator"}
        if checked and len(sites) == 2:
            roles["notary"] = "trustee"
        self.homes = {name: Home(folder / name) for name in roles}
        cards = [home.create(name, roles[name], (operators or {}).get(name, name)) for name, home in self.homes.items()]
        self.accept(Roster.assemble(cards, key_bits=512, four_seats=checked))
        self.sources = {site: write_patients(folder / f"{site}.csv") for site in sites}
        self.policies = dict.fromkeys(sites, policy_with(**policy))
        self.routes = dict.fromkeys(self.homes, Route(self.address, proxy=""))
        self.homes["hub"].node_file.write_text(
            f'coordinator = "{self.address}"\nlisten = "{self.address}"\nproxy = ""\ntimeout = {max(timeout, 5)}'
        )
        self.tamper = lambda site, frame: [frame]
        self.tasks, self.relay = {}, None

    def accept(self, roster):
        self.roster = roster
        for name in roster.cards:
            self.homes[name].accept(roster)

    @asynccontextmanager
    async def running(self, names=None):
        try:
            for name in names or ("hub", *self.roster.nodes):
                await self.start(name)
            yield self
        finally:
            for name in list(self.tasks):
                await self.stop(name)

    def test(self, scenario, names=None):
        """Run `await scenario()` while the members serve."""

        async def main():
            async with self.running(names), asyncio.timeout(200):
                return await scenario()

        return asyncio.run(main())

    async def start(self, name):
        member = self.homes[name].member()
        if name == "hub":
            self.relay = None
            task = self.tasks[name] = asyncio.create_task(self._coordinate(member))
            await soon(lambda: self.relay or (task.done() and task.result()))
        else:
            datasets = {"patients": self.dataset_of(name)} if name in member.roster.sites else {}
            self.tasks[name] = asyncio.create_task(Node(member, self.routes[name], datasets, self.timeout).serve())

    def dataset_of(self, site):
        return WithoutDictionary("patients", self.sources[site], self.policies[site])

    async def stop(self, name):
        task = self.tasks.pop(name)
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task

    def command_of(self, name):
        """The arguments that serve this member, for which a site gets its node file and the study's dictionary."""
        home = self.homes[name]
        if name == "notary":
            home.node_file.write_text(f'coordinator = "{self.address}"\nproxy = ""')
        elif name != "hub":
            route, policy = self.routes[name], self.policies[name].model_dump(exclude_none=True)
            (home.path / "columns.toml").write_text(DICTIONARY + PERSON * ("person" in policy))
            tables = {
                "": {"coordinator": route.address, "proxy": route.proxy, "timeout": self.timeout, "ready_every": 0.1},
                "[datasets.patients]": {"source": str(self.sources[name]), "dictionary": "columns.toml"},
                "[datasets.patients.policy.columns]": policy.pop("columns"),
                "[datasets.patients.policy]": policy,
            }
            lines = [
                [title, *(f"{key} = {json.dumps(table[key])}" for key in table)] for title, table in tables.items()
            ]
            home.node_file.write_text("\n".join(line for table in lines for line in table))
        return ["coordinator" if name == "hub" else "node", str(home.path)]

    def launcher(self, name="hub"):
        return Launcher(self.homes[name].member(), self.routes[name])

    async def submit(self, text=STUDY, by="hub", sites=None):
        return await self.launcher(by).submit(release_from_toml(text), sites or self.sites, "patients")

    async def collect(self, run, wait=60):
        await self.launcher().follow(run, lambda text: None, wait)
        return await self.launcher().fetch(run)

    async def release(self, text=STUDY, *, approve=False, **options):
        run = await self.submit(text, **options)
        if approve:
            await self.approve(run)
        return await self.collect(run)

    async def approve(self, run, sites=None):
        """As the sites' officers, wherever the request still waits."""
        waiting = set(sites or self.sites)
        while waiting and run in [state.id for state in (await self.launcher().overview()).pending]:
            for site in list(waiting):
                for job in self.approvals(site).pending(self.roster):
                    if job.id == run:
                        self.approvals(site).approve(job, "officer")
                        waiting.remove(site)
            await asyncio.sleep(0.1)

    def approvals(self, site):
        return ApprovalStore(self.homes[site].state, site)

    def runs(self, site):
        return RunStore(self.homes[site].state, site)

    def audit(self, site):
        return AuditLog(self.homes[site].state, site)

    def events(self, site):
        return [entry["event"] for entry in self.audit(site).entries()]

    def copies(self):
        return {name: sorted(home.releases.glob("*")) for name, home in self.homes.items()}

    async def _coordinate(self, member):
        relay = _Tampering(member, self.timeout)
        relay.federation = self
        async with listening(relay, self.address):
            self.relay = relay
            await asyncio.Event().wait()


class _Tampering(Relay):
    def join(self, site, framed):
        send = framed.send

        def tampered(frame):
            for instead in self.federation.tamper(site, frame):
                send(instead)

        framed.send = tampered
        super().join(site, framed)
