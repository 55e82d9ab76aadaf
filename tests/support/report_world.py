"""Whole releases made in memory from small tables, and a reader for the pages that come of them."""

import csv
import json
import random
from datetime import date
from html.parser import HTMLParser

from fedanon.core.members.roster import Card, Roster
from fedanon.core.release import manifest
from fedanon.core.release.load import load_release
from fedanon.core.release.make import make_release
from fedanon.core.release.report import render
from fedanon.crypto.identity import Identity
from fedanon.party.books.budget import Budget
from fedanon.party.books.ledger import Ledger
from fedanon.party.outputs.sides import sides_of
from fedanon.party.tables.read import read_site
from tests.support.releases import DIAGNOSIS_HIERARCHY, statistics_of
from tests.support.world import World

SITES = ("a", "b", "c")
HEADINGS = ["id", "age", "sex", "diagnosis"]

HOSTILE = [
    "<script>document.title='run'</script>",
    "<img src=x onerror=\"document.title='run'\">",
    "</style></svg></table><h1>",
    "=1+1",
    "+1+1",
    "-1+1",
    "@SUM(1,1)",
    "[bold red]loud[/bold red]",
    "[/]",
    "&lt;{0}%s",
]


def patients(count, seed=0):
    rng = random.Random(seed)
    diagnoses = ["angina", "infarct", "asthma", "flu", ""]
    return [(n, rng.randrange(100), rng.choice("FM"), rng.choice(diagnoses)) for n in range(count)]


def write_study(folder, text, rows, headings=HEADINGS, name="study"):
    """A release file, and its rows dealt to the sites in turn. Returns the file and the sites' files by name."""
    (folder / "diagnosis.csv").write_text(DIAGNOSIS_HIERARCHY)
    (folder / "release.toml").write_text(f"name = {json.dumps(name)}\n{text}", encoding="utf-8")
    for number, site in enumerate(SITES):
        with (folder / f"{site}.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([headings, *rows[number :: len(SITES)]])
    return folder / "release.toml", {site: folder / f"{site}.csv" for site in SITES}


def write_hostile(folder):
    """A study in which every name and value that a user can choose is markup or a formula."""
    quasi, sensitive = f"={HOSTILE[1]}[/]", f"={HOSTILE[0]}[bold]"
    text = f"purpose = {json.dumps(' '.join(HOSTILE))}\n"
    for name, role in ((quasi, "quasi"), (sensitive, "sensitive")):
        text += f'[columns.{json.dumps(name)}]\nrole = "{role}"\ntype = "category"\nvalues = {json.dumps(HOSTILE)}\n'
    text += "[view]\nk = 3\ninsiders = 0\n"
    text += statistics_of({"name": f"={HOSTILE[0]}[/]", "kind": "count", "by": [sensitive]})
    return write_study(folder, text, [(label, label) for label in HOSTILE * 4], [quasi, sensitive], HOSTILE[0] + "[/]")


def roster_of(operators=SITES, key_bits=512):
    members = [*((site, "site", who) for site, who in zip("abcd", operators, strict=False))]
    members.append(("coordinator", "coordinator", "the university"))
    return Roster.assemble(
        [Card.of(*member, Identity.generate()) for member in members], key_bits=key_bits, four_seats=False
    )


ROSTER = roster_of()


def publish(path, sources):
    """The files of a release, on which all members agreed."""
    release, state = load_release(path), path.parent / "state"

    async def member(ctx):
        sides, own = {}, state / ctx.me
        if ctx.me in sources:
            data = read_site(release, sources[ctx.me])
            sides = sides_of(release, data, Ledger(own, "data"), Budget(own, "data", 1000, 1e-3))
        return await make_release(ctx, release, ROSTER, sides, own)

    return World(SITES).run(member)["a"]


def report_of(release, files, roster=ROSTER, notes=None):
    return render(release, manifest.draft(release, roster, roster.sites, notes or {}, date(2026, 1, 31)), files)


class Page(HTMLParser):
    """A page's text and elements, the cells of its table rows, and its warnings."""

    def __init__(self, data):
        super().__init__()
        self.text, self.tags, self.attributes, self.rows, self.warnings = "", set(), set(), [], []
        self._into, self._warning = None, False
        self.feed(data.decode())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attrs)
        if tag == "section":
            self._warning = ("class", "warnings") in attrs
        elif tag == "tr":
            self.rows.append([])
        elif tag in ("td", "th") or (tag == "li" and self._warning):
            self._into = self.warnings if tag == "li" else self.rows[-1]
            self._into.append("")

    def handle_endtag(self, tag):
        if tag in ("td", "th", "li"):
            self._into = None

    def handle_data(self, data):
        self.text += data
        if self._into is not None:
            self._into[-1] += data

    def row(self, first):
        """The other cells with any text in the first row that starts so."""
        return [cell for cell in next(row for row in self.rows if row[0].startswith(first))[1:] if cell]

    def warns(self, text):
        return any(text in warning for warning in self.warnings)
