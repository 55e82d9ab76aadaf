"""Slots and tiers are there for speed, and must not change which cuts pass."""

import numpy as np
import pytest

from fedanon.core.outputs.follow_up.descent import CLASS, READ, Descent, PublishedCuts, by_class_number
from fedanon.core.outputs.follow_up.stayers import OfIncompleteTree
from fedanon.core.outputs.view.files.forest import Tree
from fedanon.core.outputs.view.opening.slots import Slots
from fedanon.core.outputs.view.state.classes import MOST_PERSONS, ViewLayout
from fedanon.core.outputs.view.tree.grow import Growth
from fedanon.core.outputs.view.tree.trustees import Trustees
from fedanon.core.protocol.model import model_of
from fedanon.party.outputs.view.rows import SiteRows
from fedanon.party.tables.table import grouped
from tests.support.releases import view_release
from tests.support.world import World

MISSING = 60
ILLNESS = "illness", f'type = "category"\nvalues = {list(map(str, range(MISSING)))}'
RULES = "k = 5\nl = 3\nrandomness = 0\nlayer = false\nmeans = false\n"


def site_rows(names, rows, kind=SiteRows):
    columns = np.array(rows, np.int32).T
    own = kind(grouped(dict(zip(names, columns, strict=True)), len(rows), np.ones(len(rows), np.int64)))
    own.start(MOST_PERSONS // 3)
    return own


class Understating(SiteRows):
    """It gives two persons too few as its size, at the root and among those who answer yes."""

    def histogram(self, grid):
        counts = super().histogram(grid)
        if counts[0] in (12, 6) and grid.slabs > 1:
            counts[0] -= 2
        return counts


def sizes_with_a_liar():
    """Where a is 0, each honest site has two values and a missing one. So the cut breaks ℓ for the liar's remainder."""
    release = view_release([("a", 'type = "number"\nmin = 0\nmax = 1')], [ILLNESS], RULES)
    honest = [(0, value) for value in (0, 0, 1, 1, MISSING)] + [(1, value) for value in (0, 1, 2, 2, 2)]
    lying = [(a, value % 3) for a in (0, 1) for value in range(6)]

    async def grow(ctx):
        own = {"a": (honest,), "b": (honest,), "c": (lying, Understating)}.get(ctx.me)
        rows, layout = own and site_rows(["a", "illness"], *own), ViewLayout.of(release)
        trustees = Trustees(ctx.step("view"), layout, model_of(ctx).row_tally(ctx, 1, rows), rows)
        return (await Growth(layout, trustees).grow()).classes.sizes.tolist()

    return World(3, checked=True).run(grow)["a"]


def test_a_site_that_understates_its_size_cannot_make_missing_values_count():
    assert sizes_with_a_liar() == [30]


def test_slots_without_one_for_missing_values_are_caught(monkeypatch):
    honest = Slots.__init__

    def thrifty(self, column, held, pools):
        honest(self, column, held, pools)
        self.depth -= pools is not None

    monkeypatch.setattr(Slots, "__init__", thrifty)
    assert sizes_with_a_liar() == [14, 16]


@pytest.mark.parametrize(
    ("published", "present", "groups"),
    [([10, 10, 40, 40], [10, 10, 40, 40], [10, 10, 40, 40]), ([30, 30, 10, 60], [10, 10, 25, 25], [30, 30, 70])],
)
def test_in_every_tier_a_group_is_held_to_its_own_published_size(published, present, groups):
    """The last two classes hold many more values than the first two, so their parent is in a second tier."""
    release = view_release(["age"], [ILLNESS], f"{RULES}insiders = 0")
    leaves = [{"class": number, "state": {"size": size}} for number, size in enumerate(published)]
    tree = Tree([{"yes": 1, "no": 4}, {"yes": 2, "no": 3}, *leaves[:2], {"yes": 5, "no": 6}, *leaves[2:]], 0)
    descent = Descent("added", tree, release.sensitive, by_class_number(release, 4, release.sensitive))
    everyone = [(at, row % (5 if at < 2 else 25), 1) for at, size in enumerate(present) for row in range(size)]

    async def descend(ctx):
        sites = ctx.seating.sites
        rows = site_rows([CLASS, "illness", READ], everyone[sites.index(ctx.me) :: 3]) if ctx.me in sites else None
        trustees = OfIncompleteTree(ctx.step("view"), descent, model_of(ctx).row_tally(ctx, 0, rows), rows, [])
        return (await Growth(descent.layout, trustees, None, PublishedCuts(descent, 3)).grow()).classes.sizes.tolist()

    assert World(3, checked=True).run(descend)["a"] == groups
