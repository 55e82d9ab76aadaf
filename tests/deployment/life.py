"""Seeded lives of a consortium. Nobody is published twice, no charge is lost, and every refusal has a way on.

python -m tests.deployment.life --steps 1000 --first 1
"""

import argparse
import asyncio
import hashlib
import itertools
import logging
import re
import shutil
import sys
import tempfile
import traceback
from collections import Counter, defaultdict
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from unittest import mock

import numpy as np

from fedanon.core.errors import FedanonError, InputError
from fedanon.core.outputs.view.log.view_log import GROWN, ViewLog
from fedanon.core.release.load import release_from_toml
from fedanon.party.node.history import Comparison
from fedanon.party.outputs.base import BudgetedSite
from fedanon.party.outputs.view.site import SiteView
from fedanon.party.tables.table import fingerprints
from tests.support.consortium import ADDED, MOST_PERSONS, Consortium, fail, text_of, values_in

STEPS = {
    "patients": 5,
    "launch": 5,
    "kill": 5,
    "withdraw": 2,
    "backup": 2,
    "backup in a run": 1,
    "restore": 3,
    "new keys": 1,
    "move a seat": 1,
    "join": 2,
    "leave": 2,
    "override": 1,
}
PHASES = ["books", "admit", "view/stored", "view/link", "view/root", "view/level", "view/tree", "view/contents"]
PHASES += ["view/level", "statistics", "statistics", "agree", "sign"]
MOST_REFUSALS = 25
NUMBER_OF = {
    fingerprint: number
    for number, fingerprint in enumerate(
        fingerprints(np.array([f"p{n}x" for n in range(MOST_PERSONS)], object)).tolist()
    )
}


class Truth:
    """What was really opened and spent, seen from inside the members and not from their books."""

    def __init__(self):
        self.opened, self.paid, self.faults = {}, defaultdict(set), []
        self.spent = Counter()
        self.knows = defaultdict(set)  # by person, each (site, view) that ought to recognise them
        self.behind = set()
        self._entered, self._overridden = [], set()  # views, in the order in which a ledger first had them
        self._sites, self._tables, self._view = (), {}, None

    @contextmanager
    def watching(self):
        def after(owner, name, note):
            def wrapped(*given, real=getattr(owner, name)):  # noqa: B008
                result = real(*given)
                note(*given)
                return result

            return mock.patch.object(owner, name, wrapped)

        with ExitStack() as patches:
            patches.enter_context(after(Comparison, "begin", self._begun))
            patches.enter_context(after(SiteView, "record", self._recorded))
            patches.enter_context(after(SiteView, "tokens", self._linked))
            patches.enter_context(after(ViewLog, "add", self._logged))
            patches.enter_context(after(BudgetedSite, "pay", self._charged))
            yield

    def _begun(self, comparison):
        self.behind.discard(comparison._member.name)
        self._sites, self._tables = comparison._sites, {}

    def _recorded(self, site):
        self._entered += [site.view] * (site.view not in self._entered)
        self._overridden |= {site.view} if site._judgement.entry.override else set()

    def _linked(self, site, key):
        released = site._judgement.persons_in(site._judgement.left_out())
        lists = [{NUMBER_OF[one] for one in own.tolist()} for own in (site.held.persons, released)]
        self._tables[site._ledger.path.parent.parent.name], self._view = lists, site.view

    def _logged(self, log, step, facts):
        if step != GROWN or facts[0].question != "size":
            return
        held, released = (set().union(*lists) for lists in zip(*self._tables.values(), strict=True))
        persons, is_first = held - released, self._view not in self.opened
        if self.opened.setdefault(self._view, persons) != persons:
            self.faults.append(f"view {self._view} went on with other persons")
        twice = sorted(one for one in persons if not all(self._may_cross(view) for _, view in self.knows[one]))
        if is_first and twice:
            self.faults.append(f"{twice} are in two views")
        for site, (own, _) in self._tables.items() if is_first else ():
            for person in own & persons:
                self.knows[person].add((site, self._view))

    def _may_cross(self, other):
        """The later of two views needs the override, even if the earlier had stopped and is finished only now."""
        return max(self._view, other, key=self._entered.index) in self._overridden

    def _charged(self, site, run, payload):
        """Once every site has sent its part, the total can be opened."""
        name = site.budget._path.parent.parent.name
        if name not in self.paid[run]:
            self.paid[run].add(name)
            self.spent.update(self._sites if len(self.paid[run]) == len(self._sites) else ())

    def excuse(self, site, views=None, but=()):
        """The stated prices: a site that has left recognises nobody, and one that lost a view only whom it holds."""
        for person, knowers in self.knows.items():
            if person not in but:
                knowers -= {(own, view) for own, view in knowers if own == site and (views is None or view in views)}


class Life:
    def __init__(self, folder, seed):
        self.consortium = Consortium(
            folder, tuple("abcd"[: 3 + (seed % 3 == 0)]), persons=8, checked=seed % 2 == 0, seed=seed
        )
        self.random, self.truth, self.tally, self.story = self.consortium.random, Truth(), Counter(), []
        self._names = itertools.count()
        self._releases = {}  # by name: its text, the series that it continues, and all its added columns
        self._latest = {}  # by series: its latest view's folder, and its added columns
        self._backups, self._exports = [], defaultdict(list)

    def live(self, steps):
        """So many steps at random, or these."""
        if isinstance(steps, int):
            steps = [*self.random.choices(list(STEPS), list(STEPS.values()), k=steps - 1), "launch"]

        async def main():
            async with self.consortium.running():
                for step in steps:
                    self.story.append(step := step if self._is_possible(step) else "patients")
                    await asyncio.wait_for(getattr(self, step.replace(" ", "_"))(), 900)
                    self.tally[step] += 1
                    self._check()

        with self.truth.watching():
            asyncio.run(main())
        return self.tally

    def _check(self):
        assert not self.truth.faults, self.truth.faults
        for site in self.consortium.held.keys() - self.truth.behind:
            assert self.consortium.book(site).budget.spent()[0] >= self.truth.spent[site], f"{site} lost a charge"

    def _any_site(self):
        return self.random.choice(sorted(self.consortium.held))

    def _is_possible(self, step):
        """One site is behind at a time, and only while another is there that has seen all since its backup."""
        sites, is_whole = len(self.consortium.held), not self.truth.behind
        needs = {"restore": is_whole and self._usable_backups(), "join": sites < 4, "leave": is_whole and sites > 3}
        return needs.get(step, True)

    def _usable_backups(self):
        sites = self.consortium.held.keys()
        return [one for one in self._backups if one[0] in (*sites, "hub") and one[2] & sites - {one[0]}]

    # The steps.

    async def patients(self):
        consortium, known = self.consortium, sorted(self.truth.knows)
        for site in consortium.held:
            consortium.admit(site, self.random.randint(1, 4))
            consortium.admit(site, self.random.sample(known, min(len(known), 2)))
            consortium.discharge(site, self.random.sample(sorted(consortium.held[site]), 1))

    async def withdraw(self):
        site = self._any_site()
        self.consortium.withdraw(site, self.random.choice(list(self.consortium.held[site])[-6:]))

    async def launch(self):
        await self._see_through(self._any_release())

    async def kill(self):
        with self._at_any_message(fail), suppress(FedanonError):
            await self._attempt(self._any_release())

    async def override(self):
        await self._see_through(self._named("study", lambda name: text_of(name)))

    async def backup(self):
        self._keep_backup(self.random.choice([*self.consortium.held, "hub"]), False)

    async def backup_in_a_run(self):
        with self._at_any_message(lambda: self._keep_backup(self._any_site(), True)), suppress(FedanonError):
            await self._attempt(self._any_release())

    async def restore(self):
        site, backup, _, when = self.random.choice(self._usable_backups())
        self.story[-1] += f" {site} to line {when}"
        self.truth.behind |= {site} - {"hub"}
        await self.consortium.restore(site, backup)

    async def new_keys(self):
        await self.consortium.rotate(self.random.choice([*self.consortium.held, "hub"]))

    async def move_a_seat(self):
        roster = self.consortium.roster
        await self.consortium.amend(trustees=self.random.sample([*roster.sites, "hub"], self.random.choice([3, 4])))

    async def join(self):
        await self.consortium.join(f"site{next(self._names)}", 6)

    async def leave(self):
        self.truth.excuse(site := self._any_site())
        self.story[-1] += f" {site}"
        await self.consortium.leave(site)

    # Releases.

    def _keep_backup(self, site, is_in_run):
        backup = self.consortium.backup(site, by_command=is_in_run or self.random.random() < 0.5)
        self._backups.append((site, backup, set(self.consortium.held), len(self.story)))

    def _at_any_message(self, act):
        phase, before = self.random.choice(PHASES), iter(range(self.random.randrange(12), -1, -1))
        return self.consortium.at_message(lambda ctx: ctx.path.startswith(phase) and not next(before), act)

    def _any_release(self):
        kind, statistics = self.random.choice(["new", "new", "follow", "follow", "figures"]), self.random.random() < 0.3
        if kind == "figures":
            return self._named("figures", lambda name: text_of(name, None))
        if kind == "follow" and self._latest:
            return self._follow_up(self.random.choice(list(self._latest)), self.random.random() < 0.7, statistics)
        return self.monthly(statistics)

    def monthly(self, statistics):
        name = "monthly with figures" if statistics else "monthly"
        self._releases[name] = text_of(name, 'persons = "new"', statistics=statistics), None, ()
        return name

    def _follow_up(self, series, adds_a_column, statistics=False):
        folder, added = self._latest[series]
        added += tuple([column for column in ADDED if column not in added][:adds_a_column])
        return self._named(
            "follow-up",
            lambda name: text_of(name, f'follows = "{folder}"', added, statistics=statistics),
            series,
            added,
        )

    def _named(self, kind, text_for, series=None, added=()):
        name = f"{kind} {next(self._names)}"
        self._releases[name] = text_for(name), series, added
        return name

    async def _attempt(self, name):
        (text, series, added), folder = self._releases[name], f"release-{next(self._names)}"
        for site in self.consortium.held:
            self._exports[site].append(self.consortium.copy_of_export(site))
        self.tally["runs"] += 1
        try:
            files = await self.consortium.launch(text, folder)
        except FedanonError as error:
            self.story.append(f"  {name}: {error}")
            raise
        self.story.append(f"  {name}: done")
        self.tally["finished releases"] += 1
        if "view.csv" in files:
            if series:
                self._latest[series] = folder, added
            else:  # it may be a repeat
                self._latest.setdefault(hashlib.sha256(name.encode() + files["view.csv"]).hexdigest(), (folder, added))
            if new := {"view.csv": files["new-view.csv"]} if "new-view.csv" in files else None if series else files:
                assert set(values_in(new)) in self.truth.opened.values(), "the view has others than were linked"
            for column in ("tag", *added):
                shown = values_in(files, column)
                assert all(not self._is_known_twice(one) for one, times in Counter(shown).items() if times > 1), column

    def _is_known_twice(self, person):
        """A person whom a stated price lets into two trees has two rows."""
        return sum(person in persons for persons in self.truth.opened.values()) < 2

    async def _see_through(self, name):
        """Launch it, and do what each refusal says, until it has finished."""
        names = [name]
        for _ in range(MOST_REFUSALS):
            try:
                await self._attempt(names[-1])
            except FedanonError as error:
                for line in str(error).splitlines():
                    if await self._heed(line, names):
                        break
                self._check()
            else:
                names.pop()
                if not names:
                    return
        raise AssertionError(f"{name} has not finished after {MOST_REFUSALS} refusals")

    async def _heed(self, refusal, names):
        """Goes by the words alone. Returns whether the release that is launched next has changed."""
        found = re.search(r"(?:books at|views at|refused by) (.+?)(?: are behind| refuses|:)", refusal)
        sites, view = found[1].split(", ") if found else [], re.search(r"[(:] ?([\w -]+), view (\w{12})", refusal)
        series = self._releases[names[-1]][1]
        if "--catch-up" in refusal:
            self._each("catch up", sites, self._catch_up)
        elif "--retire" in refusal:
            gone = re.search(r"\(([\w, ]+)\)|followed: ([\w, ]+) took part", refusal)
            self._each("retire", sites, lambda site: self._retire(site, (gone[1] or gone[2]).split(", ")))
        elif "--finish" in refusal:
            code = re.search(r"view (\w{12})", refusal)[1]
            if self.random.random() < 0.7:
                self._each("finish despite a withdrawal", sites, lambda site: self._finish(site, code))
            else:
                self._abandon_everywhere(code)
                return self._in_place_of_abandoned(names)
        elif view and "--abandon" in refusal:
            # Whatever stands against finishing it, abandoning is the other way.
            if view[1] in names or self.random.random() < 0.15:
                self._each("abandon", sites, lambda site: self._abandon(site, view[2]))
                return view[1] in names and self._in_place_of_abandoned(names, names.index(view[1]))
            self.tally["way on: finish the stopped view"] += 1
            names.append(view[1])
            return True
        elif "leave that column out" in refusal or "give the follow-up a new name" in refusal:
            self.tally["way on: leave an abandoned column out"] += 1
            names[-1] = self._follow_up(series, adds_a_column=False)
            return True
        elif "its series has a later view" in refusal:
            assert f'"{self._latest[series][0]}"' not in self._releases[names[-1]][0], "it was given the latest"
            names[-1] = self._follow_up(series, adds_a_column=False)
            return True
        elif re.search("too few persons may be new|publish later persons|do not meet the requirements", refusal):
            if names[-1].startswith("study") and "publish later persons" in refusal:
                self._each("override", sites, lambda site: self._override(site, names[-1]))
            await self.patients()
        elif "record an override" in refusal and names[-1].startswith("study"):
            self._each("override", self.consortium.held, lambda site: self._override(site, names[-1]))
        elif "was not ready" in refusal:  # its own log asks for this
            site = refusal.split()[0]
            self._each("accept a turnover", [site], self._accept_turnover)
        elif "Launch it again" not in refusal:
            raise AssertionError(f"no way on: {refusal}")
        return False

    def _in_place_of_abandoned(self, names, place=-1):
        """If it was only run to clear the way, the one that waited for it comes next."""
        place %= len(names)
        del names[max(place, 1) :]
        return True

    def _each(self, way, sites, act):
        self.tally[f"way on: {way}"] += 1
        for site in sites:
            act(site)

    def _catch_up(self, site):
        officer, before = self.consortium.officer(site), {one.proposal.id for one in self._entries(site)}
        for exports in [[one] for one in self._exports[site][-6:] if self.random.random() < 0.5] + [[]]:
            with suppress(InputError):  # it is of another day
                self.story += [f"    {line}" for line in officer.catching_up.catch_up(exports)]
                break
        assert not officer.catching_up.missed()
        lost = {one.proposal.id for one in self._entries(site) if one.is_lost} - before
        self.truth.excuse(site, lost, but=self.consortium.held[site].keys() | self.consortium.withdrawn[site])

    def _entries(self, site):
        return [entry for entry in self.consortium.book(site).ledger.entries() if entry.state != "refused"]

    def _retire(self, site, gone):
        for other in gone:
            self.consortium.officer(site).retiring.retire(self.consortium.book(site), other, "It has left")

    def _accept_turnover(self, site):
        turnovers = self.consortium.officer(site).turnovers
        turnovers.accept(self.consortium.book(site), str(turnovers.waiting("patients")))

    def _finish(self, site, code):
        withdrawals, book = self.consortium.officer(site).withdrawals, self.consortium.book(site)
        withdrawals.finish_unchanged(book, next(view for view in withdrawals.of(book).views if view.code == code))

    def _abandon(self, site, code):
        books, book = self.consortium.officer(site).books, self.consortium.book(site)
        books.abandon(book, next(view for view in books.views(book) if view.code == code))

    def _abandon_everywhere(self, code):
        stopped = [
            site
            for site in self.consortium.held
            if any(one.state == "started" and one.proposal.id.startswith(code) for one in self._entries(site))
        ]
        self._each("abandon", stopped, lambda site: self._abandon(site, code))

    def _override(self, site, name):
        digest = release_from_toml(self._releases[name][0]).digest
        self.consortium.officer(site).overrides.grant(self.consortium.book(site), digest, "Another study")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=1000, help="in all")
    parser.add_argument("--each", type=int, default=40, help="the steps of one life")
    parser.add_argument("--first", type=int, default=1, help="the seed of the first life. Later ones count up")
    options = parser.parse_args()
    logging.disable(logging.CRITICAL)
    tally, failed = Counter(), []
    for seed in range(options.first, options.first + options.steps // options.each):
        life = Life(folder := Path(tempfile.mkdtemp(prefix=f"life-{seed}-")), seed)
        try:
            tally += life.live(options.each)
        except Exception:
            failed.append(seed)
            print(
                *(f"{number} {line}" for number, line in enumerate(life.story, 1)),
                f"seed {seed} FAILED. Its folders are in {folder}",
                traceback.format_exc(),
                sep="\n",
            )
        else:
            print(f"seed {seed} passed")
            shutil.rmtree(folder)
        sys.stdout.flush()
    print(
        *(f"{count:6} {what}" for what, count in sorted(tally.items())), f"Failed seeds: {failed or 'none'}", sep="\n"
    )
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
