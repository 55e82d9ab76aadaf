"""A consortium through the years: real members whose keys, seats, exports and folders change, and their officers."""

import random
import shutil
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from unittest import mock

from fedanon.core.errors import InputError, MemberError
from fedanon.core.members.home import Home
from fedanon.core.protocol.context import Context
from fedanon.core.release.folder import write_folder
from fedanon.core.release.load import release_from_toml
from fedanon.core.release.verify import verify
from fedanon.party.node.backup import snapshot, unpack
from fedanon.party.node.dataset import Dataset
from fedanon.party.officer import Officer
from tests.support.federation import Federation, soon
from tests.support.matched_world import FIELDS, patient

# A person's `tag` and each added column are their own number, so a view shows who is in it.
MOST_PERSONS, ADDED = 2000, [f"lab{number}" for number in range(12)]
LINKED, BY_SITE = (f'[person]\nid = "id"\nscope = "{scope}"\nconfirm = []\n' for scope in ("federation", "site"))
NAMES = FIELDS[:5]
MATCHED = f'[person]\nid = "id"\nscope = "matched"\nmatch = {{ {", ".join(f"{one} = {one!r}" for one in NAMES)} }}\n'
STATISTICS = '[statistics]\nepsilon = 1.0\nsites_per_person = 5\n[[statistics.query]]\nname = "all"\nkind = "count"\n'


def text_of(name, view="", added=(), person=LINKED, statistics=False, k=4):
    """With `view` None it has only statistics."""
    columns = '[columns]\nage = { role = "quasi", type = "number", min = 0, max = 15 }\n'
    for column in ("tag", *added):
        columns += f'{column} = {{ role = "sensitive", type = "number", min = 0, max = {MOST_PERSONS} }}\n'
    table = "" if view is None else f"[view]\nk = {k}\ntogether = []\nmeans = false\n{view}\n"
    return f'name = "{name}"\n{person}{columns}{table}{STATISTICS * (statistics or view is None)}'


def values_in(files, column="tag"):
    """The persons whose value a view's column shows."""
    heading, *rows = (line.split(",") for line in files["view.csv"].decode().splitlines())
    cells = [row[heading.index(column) - len(heading)] for row in rows]
    return sorted(int(cell) for cell in cells if cell.isdigit())


@dataclass(frozen=True)
class Trusting(Dataset):
    """It approves all that is asked. Only the site's books refuse."""

    def objections(self, job):
        return []

    def approver(self, held):
        return "policy"


class Consortium(Federation):
    """Each site starts with `persons` of its own."""

    served_as = Trusting

    def __init__(self, folder, sites=("a", "b", "c"), *, persons=10, budget=1000, checked=False, seed=0):
        super().__init__(folder, sites, checked=checked)
        self.random, self.budget, self._numbers, self._names = random.Random(seed), budget, count(), count(1)
        self.held, self.withdrawn = {}, {}
        for site in sites:
            self._set_up(site, persons)

    def _set_up(self, site, persons):
        self.held[site], self.withdrawn[site], self.sources[site] = {}, set(), self.folder / f"{site}.csv"
        self.admit(site, persons)
        self.withdraw(site)
        self.homes[site].node_file.write_text(
            f'coordinator = "{self.address}"\n[datasets.patients]\nsource = "../{site}.csv"\n'
            f'mapping = {{ withdrawn = "../{site}.txt", allow_empty = true }}\n'
            f'policy = {{ person = "id", budget_epsilon = {self.budget}, budget_delta = 1e-6 }}\n'
        )

    def dataset_of(self, site):
        own = self.officer(site).books.dataset("patients")
        return self.served_as(own.name, own.source, own.policy, own.mapping)

    def officer(self, site):
        return Officer(self.homes[site], "officer")

    def book(self, site):
        return self.officer(site).books.of("patients")

    def admit(self, site, persons):
        """So many new persons, or these. At a second site, a person may have another age."""
        persons = [next(self._numbers) for _ in range(persons)] if isinstance(persons, int) else persons
        for person in persons:
            self.held[site].setdefault(person, person * 7 % 16 if self.random.random() < 0.8 else person % 16)
        self._export(site)
        return persons

    def discharge(self, site, persons):
        self.held[site] = {person: age for person, age in self.held[site].items() if person not in persons}
        self._export(site)

    def withdraw(self, site, *persons):
        self.withdrawn[site].update(persons)
        (self.folder / f"{site}.txt").write_text("".join(f"p{person}x\n" for person in self.withdrawn[site]))

    def _export(self, site):
        rows = [["id", "age", "tag", *ADDED, *NAMES]]
        for person, age in self.held[site].items():
            rows.append([f"p{person}x", age, *[person] * (1 + len(ADDED)), *map(patient(person).get, NAMES)])
        self.sources[site].write_text("".join(",".join(map(str, row)) + "\n" for row in rows))

    def copy_of_export(self, site):
        return shutil.copy(self.sources[site], self.folder / f"export-{next(self._names)}.csv")

    async def launch(self, text, out=None):
        """The files, which are verified and, with `out`, kept in a folder of that name for a follow-up."""
        release = release_from_toml(text, self.folder)
        run = await self.launcher().submit(release, self.roster.sites, "patients")
        try:
            files = await self.collect(run)
        finally:
            await self._all_have_heard(run)
        folder = self.folder / (out or f"out-{next(self._names)}")
        shutil.rmtree(folder, ignore_errors=True)
        write_folder(folder, files)
        verify(folder)
        return files

    async def _all_have_heard(self, run):
        await soon(lambda: self.relay._running is None and not any(self.runs(site).begun() for site in self.held))

    @contextmanager
    def at_message(self, is_due, act):
        """Call `act` once, just before a member sends the first message for which `is_due(ctx)`."""
        send, acts = Context._send, [act]

        async def sending(ctx, to, message):
            if acts and is_due(ctx):
                acts.pop()()
            await send(ctx, to, message)

        with mock.patch.object(Context, "_send", sending):
            yield

    async def stop_at(self, text, step):
        """Launch a release, and have a member fail at the first message of a step that starts so."""
        with self.at_message(lambda ctx: ctx.path.startswith(step), fail):
            try:
                await self.launch(text)
            except MemberError as error:
                assert "was killed" in str(error), error
            else:
                raise AssertionError(f"no step starts with {step}")

    async def amend(self, add=(), remove=(), trustees=()):
        for name in list(self.tasks):
            await self.stop(name)
        self.accept(self.roster.amended(add, remove, trustees))
        for site in remove:
            del self.held[site]
        self.sites = self.roster.sites
        for name in ("hub", *self.roster.nodes):
            await self.start(name)

    async def rotate(self, name):
        await self.amend([self.homes[name].rotate()])

    async def join(self, site, persons=10):
        self.homes[site], self.routes[site] = Home(self.folder / site), self.routes["hub"]
        card = self.homes[site].create(site, "site", site)
        self._set_up(site, persons)
        await self.amend([card])

    async def leave(self, site):
        """Its seat goes to a site without one, or else to the coordinator."""
        spare = [name for name in (*self.roster.sites, "hub") if name not in self.roster.trustees]
        await self.amend(remove=[site], trustees=[spare[0] if seat == site else seat for seat in self.roster.trustees])

    def backup(self, site, by_command=False):
        """A plain copy of its folder, or what `fedanon backup` would encrypt."""
        path = self.homes[site].path
        return snapshot(path) if by_command else shutil.copytree(path, self.folder / f"backup-{next(self._names)}")

    async def restore(self, site, backup):
        """If the backup lacks the site's keys of today, it makes new ones."""
        home = self.homes[site]
        await self.stop(site)
        shutil.rmtree(home.path)
        (unpack if isinstance(backup, dict) else shutil.copytree)(backup, home.path)
        try:
            home.accept(self.roster)
        except InputError:
            await self.rotate(site)
        else:
            await self.start(site)


def fail():
    raise MemberError("A member was killed.")
