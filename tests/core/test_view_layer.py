"""A large site's layer: it lowers the loss, and leaves no site with a group that breaks a rule."""

import itertools
import json

import numpy as np
import pytest
from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st

from fedanon.core.errors import VerificationError
from fedanon.core.outputs.view.files.read import read_view
from fedanon.core.outputs.view.plan import describe_view
from fedanon.core.outputs.view.report.view import view_chapter
from fedanon.core.outputs.view.tree.trustees import Trustees
from fedanon.core.protocol.three_seats.tally import RowTally
from fedanon.party.outputs.view.rows import SiteRows, kept_back
from tests.support.central import Central
from tests.support.joint import joint_view, random_rows, verify_view
from tests.support.openings import checked_view
from tests.support.releases import QUASI, RULES, view_release
from tests.support.world import World

FORMS = ["", 'bounds = "tight"', 'labels = "sets"', 'bounds = "cuts"', 'form = "centroid"', 'form = "permuted"']


def uneven(release, persons, shares, seed):
    rows = random_rows(release, persons, 1, seed, missing=0.03)
    rows[:, -1] = np.random.default_rng(seed).choice(len(shares), persons, p=shares)
    return rows


def by_class(release, rows, make=checked_view):
    """The view, and each class's rows as the sites themselves placed them, with a number for the site last."""
    placed, finish = [], SiteRows.finish

    def note(own, leaves):
        finish(own, leaves)
        table, classes = own._table, np.append(own.classes(), own.elsewhere()[2])
        codes = [table.codes[column.name] for column in (*release.quasi, *release.sensitive)]
        placed.append(np.column_stack([classes, *codes, np.full(len(table), len(placed))]).repeat(table.counts, axis=0))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(SiteRows, "finish", note)
        files = make(release, rows, World(3))
    if files is None:
        return None, []
    view, everyone = read_view(release, files), np.vstack(placed)
    assert sorted(everyone[:, 1:-1].tolist()) == sorted(rows[:, :-1].tolist())
    return view, [everyone[everyone[:, 0] == number, 1:] for number in range(view.classes)]


def holds_against_each_site(release, rows, classes):
    central = Central(release, rows)
    groups = (own[own[:, -1] != site] for own in classes for site in (-1, 0, 1, 2))
    return all(central.meets(group, None) for group in groups if len(group))


@st.composite
def uneven_cases(draw):
    options = f"k = {draw(st.integers(2, 4))}\n{draw(st.sampled_from(RULES))}\n{draw(st.sampled_from(FORMS))}"
    release = view_release(draw(st.sampled_from([["age", "sex"], ["zip"]])), ["blood"], f"{options}")
    shares = draw(st.permutations(draw(st.sampled_from([(0.9, 0.05, 0.05), (0.8, 0.19, 0.01), (0.95, 0.05, 0)]))))
    return release, uneven(release, draw(st.sampled_from([200, 120])), shares, draw(st.integers(0, 2**32)))


def no_site_is_left_with_a_broken_group(case):
    view, classes = by_class(*case)
    assume(view is not None and view.in_layer.any())
    assert list(map(len, classes)) == view.sizes.tolist()
    assert holds_against_each_site(*case, classes)
    assert len({site for own in classes[: view.in_layer.sum()] for site in own[:, -1]}) == 1


@settings(max_examples=25)
@given(uneven_cases())
def test_on_uneven_sites_no_site_is_left_with_a_group_that_breaks_a_rule(case):
    no_site_is_left_with_a_broken_group(case)


def test_that_property_fails_if_the_layers_are_cut_without_the_test_for_insiders(monkeypatch):
    gather = RowTally.gather

    async def forgetful(tally, ctx, *given, **options):
        shares = await gather(tally, ctx, *given, **options)
        if shares is not None and "level" in ctx.path:
            shares[1:] = shares[0]
        return shares

    @settings(phases=[Phase.generate], report_multiple_bugs=False)
    @given(uneven_cases())
    def leaky(case):
        no_site_is_left_with_a_broken_group(case)

    monkeypatch.setattr(RowTally, "gather", forgetful)
    with pytest.raises(AssertionError, match="holds_against_each_site"):
        leaky()


def test_a_layer_that_would_leave_a_site_with_too_few_is_not_made(monkeypatch):
    """Site b would subtract its ten from the shared layer, and be left with the two to four that a kept back."""
    release = view_release(["sex"], [], "k = 5")
    rows = np.column_stack([np.arange(110) % 2, np.arange(110) >= 100])
    view, classes = by_class(release, rows)
    assert not view.in_layer.any() and holds_against_each_site(release, rows, classes)

    has_layer = Trustees.has_layer

    async def untested(*arguments):
        await has_layer(*arguments)
        return True

    monkeypatch.setattr(Trustees, "has_layer", untested)
    assert not holds_against_each_site(release, rows, by_class(release, rows, joint_view)[1])


def test_a_large_site_keeps_back_a_secret_share_that_its_key_decides():
    counts = np.random.default_rng(1).integers(0, 5, 4000)
    persons = int(counts.sum()) + 1000
    kept = [kept_back(counts, persons, bytes([key]) * 32) for key in range(40)]
    totals = [own.sum() for own in kept]
    assert 200 <= min(totals) < 230 and 370 < max(totals) <= 400
    assert all((own <= counts).all() and 0.3 < own[:2000].sum() / own.sum() < 0.7 for own in kept)
    assert (kept_back(counts, persons, bytes(32)) == kept[0]).all()
    assert kept_back(np.array([70]), 100, bytes(32)) == 70 > kept_back(np.array([71]), 100, bytes(32))


def test_a_layer_lowers_the_loss_and_shows_in_the_plan_and_the_report():
    release, without = (view_release(["age"], [], f"k = 5\n{more}") for more in ("", "layer = false"))
    rows = np.column_stack([np.arange(1000) * 7 % 80, np.repeat([0, 1, 2], [960, 20, 20])])
    files, plain = checked_view(release, rows), checked_view(without, rows)
    view = read_view(release, files)
    own, shared = view.loss_among(view.in_layer), view.loss_among(~view.in_layer)
    assert own < view.loss < shared and view.loss < read_view(without, plain).loss / 2
    assert [json.loads(one["partition.json"])["format"] for one in (files, plain)] == [2, 1]
    for one, made, has_layer in ((release, files, True), (without, plain, False)):
        assert ("Two layers" in "".join(view_chapter(one, made).sections)) == has_layer
        assert ("over 70%" in " ".join(describe_view(one, 3)["The view reveals"])) == has_layer
    with pytest.raises(VerificationError):
        verify_view(without, files)


@pytest.mark.parametrize(("rule", "form"), list(zip(RULES, itertools.cycle(FORMS))))
def test_with_strata_and_a_layer_each_rule_holds_verifies_and_gets_tight_labels(rule, form):
    quasi = [("age", f"{QUASI['age']}\nstrata = [50]"), "ward"]
    release = view_release(quasi, ["blood"], f"k = 3\n{rule}\n{form}")
    rows = np.random.default_rng(1).integers(0, [88, 9, 4, 10], (200, 4))
    rows[:, -1] = np.maximum(rows[:, -1] - 7, 0)
    view, classes = by_class(release, rows)
    assert view.in_layer.any() and view.classes > 4 and holds_against_each_site(release, rows, classes)
    if release.view.bounds == "tight":
        spans = [[own[:, 0].min(), own[:, 0].max()] for own in classes]
        assert np.column_stack(view.closures[0].hull).tolist() == spans
