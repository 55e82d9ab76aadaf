"""Makes a joint view in memory from coded rows, and small random releases and tables to make it of."""

import numpy as np
from hypothesis import strategies as st

from fedanon.core.outputs.view.log.view_log import ViewLog
from fedanon.core.outputs.view.run import make_view
from fedanon.core.outputs.view.tree.grow import RootRefusal
from fedanon.core.outputs.view.verify import check_view
from fedanon.core.protocol.model import model_of
from fedanon.party.outputs.view.rows import SiteRows
from fedanon.party.tables.table import grouped
from tests.support.releases import QUASI, RULES, SENSITIVE, view_release
from tests.support.world import World


def random_rows(release, persons, sites, seed, missing=0.1):
    """Codes by column, and last each row's site. Some columns are skewed, and some have missing values."""
    rng, columns = np.random.default_rng(seed), []
    for column in (*release.quasi, *release.sensitive):
        size = column.domain.size
        codes = (rng.random(persons) ** rng.choice([1, 3, 12]) * size + rng.choice([0, size // 3])).astype(int) % size
        columns.append(np.where(rng.random(persons) < missing * rng.choice([0, 0.3, 1, 4]), size, codes))
    return np.column_stack([*columns, rng.integers(0, sites, persons)])


def joint_view(release, rows, world=None, uncounted=None):
    """The files that every member gets, with the log, or None if the root is refused.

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
            own = SiteRows(grouped(dict(zip(names, part.T, strict=False)), len(part), counts), bytes(32))
        log, tally = ViewLog(), model_of(ctx).row_tally(ctx, release.view.insiders, own)
        try:
            return await make_view(ctx.step("view"), release, tally, own, log) | {"opened.jsonl": log.lines()}
        except RootRefusal:
            return None

    first, *others = world.run(member).values()
    assert all(files == first for files in others)
    return first


def verify_view(release, files):
    check_view(release, files, files["opened.jsonl"].splitlines(keepends=True))


@st.composite
def cases(draw, options, rules=RULES):
    quasi = draw(st.lists(st.sampled_from(sorted(QUASI)), min_size=1, max_size=4, unique=True))
    sensitive = draw(st.lists(st.sampled_from(sorted(SENSITIVE)), max_size=2, unique=True))
    view = [f"k = {draw(st.integers(2, 5))}", f"insiders = {draw(st.integers(0, 1))}", draw(options)]
    release = view_release(quasi, sensitive, "\n".join([*view, draw(st.sampled_from(rules)) if sensitive else ""]))
    persons, sites = draw(st.sampled_from([120, 60, 25, 9, 250, 1])), draw(st.integers(2, 5))
    return release, random_rows(release, persons, sites, draw(st.integers(0, 2**32)))
