"""Makes a joint view in memory from coded rows, and small random releases and tables to make it of."""

import tempfile
from pathlib import Path

import numpy as np
from hypothesis import strategies as st

from fedanon.core.parts.view.v1.run import RootRefusal, make_view
from fedanon.core.protocol.tally import RowTally
from fedanon.core.release.load import release_from_toml
from fedanon.party.parts.rows import SiteRows
from fedanon.party.tables.table import grouped
from tests.support.world import World

COLUMNS = {
    "age": 'type = "number"\nmin = 3\nmax = 90\ntop_coded = true',
    "height": 'type = "number"\nmin = 100\nmax = 220\nstep = 0.25\nweight = 2.5',
    "cost": 'type = "number"\nmin = 0\nmax = 100000\nscale = "log"',
    "change": 'type = "number"\nmin = -2.5\nmax = 1.3\nstep = 0.1',
    "day": 'type = "date"\nmin = "2019-12-25"\nmax = "2021-01-10"',
    "deep": 'type = "category"\nhierarchy = "deep.csv"',
    "one": 'type = "category"\nvalues = ["only"]',
    "sex": 'type = "category"\nvalues = ["F", "M"]',
    "ward": f'type = "category"\nvalues = {[f"w{n}" for n in range(9)]}',
    "wide": f'type = "category"\nvalues = {[f"v{n}" for n in range(300)]}',
    "place": 'type = "category"\nhierarchy = "place.csv"',
    "zip": 'type = "category"\nhierarchy = "zip.csv"',
}
SENSITIVE = {
    "blood": 'type = "category"\nvalues = ["A", "B", "AB", "O"]',
    "code": f'type = "category"\nvalues = {[f"c{n}" for n in range(40)]}',
    "stay": 'type = "number"\nmin = 1\nmax = 300',
}
RULES = (
    *("", "l = 2", "l = 3", 'l = 1.5\ndiversity = "frequency"', "alpha = 0.75", 'l = 1.5\ndiversity = "entropy"'),
    *('l = 2\ndiversity = "recursive"\nc = 4', "t = 0.3", "beta = 6", "l = 2\nalpha = 0.9", "l = 2\nt = 0.4"),
)
# Out of depth-first order, with a chain of only children and a name that recurs above itself.
PLACE = "a;x;north;*\nb;y;south;*\nc;x;north;*\nd;d;d;*\ne;z;north;*\nf;y;south;*\ng;w;south;*\nh;w;south;*\n"
ZIP = "".join(f"{n:03};{n // 10:02}*;{n // 100}**;*\n" for n in range(0, 700, 3))

# Twelve levels, whose branches reach the root at different heights.
DEEP = "".join(
    ";".join(f"{level}-{n >> level // 2}" if level <= 10 - n // 16 * 3 else "*" for level in range(12)) + "\n"
    for n in (*range(16), 32, 33, 34)
)


def release_of(quasi, sensitive=(), view="k = 2", **hierarchies):
    """Columns are names from the tables above, or (name, keys)."""
    text = 'name = "test"\npurpose = "Testing"\n'
    for role, columns, known in (("quasi", quasi, COLUMNS), ("sensitive", sensitive, SENSITIVE)):
        for name, keys in ((c, known[c]) if isinstance(c, str) else c for c in columns):
            text += f'[columns.{name}]\nrole = "{role}"\n{keys}\n'
    with tempfile.TemporaryDirectory() as folder:
        for name, lines in {"place": PLACE, "zip": ZIP, "deep": DEEP, **hierarchies}.items():
            Path(folder, f"{name}.csv").write_text(lines)
        return release_from_toml(f"{text}[view]\n{view}\n", Path(folder))


def random_rows(release, persons, sites, seed, missing=0.1):
    """Codes by column, and last each row's site. Some columns are skewed, and some have missing values."""
    rng, columns = np.random.default_rng(seed), []
    for column in (*release.quasi, *release.sensitive):
        size = column.domain.size
        codes = (rng.random(persons) ** rng.choice([1, 3, 12]) * size + rng.choice([0, size // 3])).astype(int) % size
        columns.append(np.where(rng.random(persons) < missing * rng.choice([0, 0.3, 1, 4]), size, codes))
    return np.column_stack([*columns, rng.integers(0, sites, persons)])


def joint_view(release, rows, world=None, uncounted=None):
    """The files that every member gets, or None if the root is refused.

    Every site also places the `uncounted` rows, which weigh nothing, as a linked person's second row does.
    """
    world = world or World(max(int(rows[:, -1].max(initial=0)) + 1, 2))
    names, sites = [column.name for column in (*release.quasi, *release.sensitive)], world.seating.sites

    async def member(ctx):
        own = None
        if ctx.me in sites:
            part = rows[rows[:, -1] == sites.index(ctx.me)].astype(np.int32)
            counts = np.ones(len(part), np.int64)
            if uncounted is not None:
                part, counts = np.vstack([part, uncounted]).astype(np.int32), np.pad(counts, (0, len(uncounted)))
            own = SiteRows(grouped(dict(zip(names, part.T, strict=False)), len(part), counts))
        try:
            return await make_view(ctx.step("view"), release, RowTally(len(sites), release.view.insiders, own), own)
        except RootRefusal:
            return None

    first, *others = world.run(member).values()
    assert all(files == first for files in others)
    return first


@st.composite
def cases(draw, options, rules=RULES):
    quasi = draw(st.lists(st.sampled_from(sorted(COLUMNS)), min_size=1, max_size=4, unique=True))
    sensitive = draw(st.lists(st.sampled_from(sorted(SENSITIVE)), max_size=2, unique=True))
    view = [f"k = {draw(st.integers(2, 5))}", f"insiders = {draw(st.integers(0, 1))}", draw(options)]
    release = release_of(quasi, sensitive, "\n".join([*view, draw(st.sampled_from(rules)) if sensitive else ""]))
    persons, sites = draw(st.sampled_from([120, 60, 25, 9, 250, 1])), draw(st.integers(2, 5))
    return release, random_rows(release, persons, sites, draw(st.integers(0, 2**32)))
