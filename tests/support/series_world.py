"""Series of views through the real protocols in one process, with ledgers on disk and exports made by hand."""

import csv
import hashlib
import io
import json
from dataclasses import dataclass

import numpy as np

from fedanon.core.outputs import outputs_of
from fedanon.core.release import openings
from fedanon.core.release.load import release_from_toml
from fedanon.party.books.ledger import Ledger
from fedanon.party.outputs.follow_up.site import SiteFollowUp
from fedanon.party.outputs.view.site import SiteView
from fedanon.party.tables.cohort import Selection
from fedanon.party.tables.table import Table
from tests.support.world import World

# An export is {person: {source: code}}, and every column is a number from 0 to its maximum.
MAXIMA = {"age": 99, "zone": 9, "weight": 19, "outcome": 3, "lab": 4, "drug": 2}
MATCH = 'match = { given = "given", family = "family", birth_date = "dob", sex = "sex", postcode = "zip" }\n'


def column(name, role="sensitive", source=None, more=""):
    read_from = f'from = "{source}"\n' if source else ""
    domain = f'type = "number"\nmin = 0\nmax = {MAXIMA[source or name]}\n'
    return f'[columns.{name}]\nrole = "{role}"\n{domain}{read_from}{more}\n'


QUASI = column("age", "quasi") + column("zone", "quasi")
OUTCOME = column("outcome", more="l = 2")


def random_row(random):
    return {name: int(random.integers(most + 1)) for name, most in MAXIMA.items()}


def table_of(release, export):
    persons, columns = sorted(export), [*release.quasi, *release.sensitive]
    codes = {one.name: np.array([export[person][one.source] for person in persons], np.int32) for one in columns}
    ids = np.array([f"p{person:05}" for person in persons], object) if release.person else None
    keys = None
    if release.match:  # some persons lack a key
        keys = 1 + 100 * np.array(persons, np.uint64)[:, None] + np.arange(len(release.match.keys), dtype=np.uint64)
        keys[np.array(persons, int) % 3 == 0, 0] = 0
    everyone, follows = Table(codes, np.ones(len(persons), np.int64), ids, keys), release.view.follows is not None
    return Selection(release.cohort, columns, clamps=False).members(everyone, release.linked, follows)


@dataclass
class Made:
    release: object
    sites: tuple
    files: dict
    opened: bytes

    @property
    def rows(self):
        return list(csv.DictReader(io.StringIO(self.files["view.csv"].decode())))

    @property
    def partition(self):
        return json.loads(self.files["partition.json"])

    def verify(self):
        found = outputs_of(self.release)[0].verify(None, self.sites, self.files | {"opened.jsonl": self.opened})
        assert found.is_replayed and found.own_lines == self.opened


class Series:
    """Folders have no signatures here, so each earlier site is simply handed its copy."""

    def __init__(self, folder, scope="federation", view="k = 4"):
        self.folder, self.view, self.made = folder, view, {}
        self.person = f'[person]\nid = "id"\nscope = "{scope}"\nconfirm = []\n' if scope else ""
        self.person += MATCH * (scope == "matched")

    def release(self, name, columns, follows=None, more=""):
        follows = f'follows = "{follows}"' if follows else ""
        text = f'name = "{name}"\n{self.person}{columns}\n[view]\n{self.view}\n{follows}\n{more}'
        return release_from_toml(text, self.folder)

    def ledger(self, site):
        return Ledger(self.folder / site / "state", "data")

    def publish(self, release, exports, world=None):
        world, (part,), followed = world or World(list(exports)), outputs_of(release), release.view.follows

        def site_of(name):
            table, ledger = table_of(release, exports[name]), self.ledger(name)
            if not followed:
                return SiteView(release, table, ledger)
            copy = self.made[followed.name].files if name in followed.sites else None
            return SiteFollowUp(release, table, ledger, None, copy)

        async def protocol(ctx):
            site = site_of(ctx.me) if ctx.me in exports else None
            admitted = await part.admit(ctx.step("admit"), site, None, self.folder / ctx.me / "state")
            published = await part.publish(ctx.step("view"), site, admitted)
            part.conclude(site)
            return published.files, published.own_lines + openings.dump(ctx.run.openings)

        first, *others = world.run(protocol).values()
        assert all(other == first for other in others)
        made = self.made[release.name] = Made(release, world.seating.sites, *first)
        hashes = {name: hashlib.sha256(data).hexdigest() for name, data in made.files.items()}
        manifest = json.dumps({"release": release.document, "sites": made.sites, "files": hashes})
        (self.folder / release.name).mkdir(exist_ok=True)
        for name, data in (made.files | {"manifest.json": manifest.encode()}).items():
            (self.folder / release.name / name).write_bytes(data)
        return made
