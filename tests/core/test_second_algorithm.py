"""View algorithm 2 in memory: the large site's layer, long lists, its savings, and the digests that hold it."""

import hashlib
import itertools
import json

import numpy as np
import pytest
from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st

from benchmarks.clear import grown
from fedanon.core.errors import InputError, VerificationError
from fedanon.core.outputs.view.algorithms import algorithm_of
from fedanon.core.outputs.view.files import write
from fedanon.core.outputs.view.files.read import read_view
from fedanon.core.outputs.view.plan import describe_view
from fedanon.core.outputs.view.report.view import view_chapter
from fedanon.core.outputs.view.v2 import candidates, grow
from fedanon.core.outputs.view.v2.trustees import LayerTrustees
from fedanon.core.outputs.view.verify import check_view
from fedanon.core.protocol.three_seats.tally import RowTally
from fedanon.core.release.load import release_from_toml
from fedanon.core.release.openings import dump
from fedanon.party.outputs.view.rows import SiteRows, kept_back
from fedanon.party.tables.table import grouped
from tests.support.central import Central
from tests.support.joint import joint_view, random_rows
from tests.support.releases import QUASI, RULES, view_release
from tests.support.world import World

FORMS = ["", "means = true", 'labels = "sets"', 'bounds = "cuts"', 'form = "centroid"', 'form = "permuted"']


def checked_view(release, rows, world=None):
    """The view, once its files have been shown to imply all that each member logged."""
    world = world or World(3)
    if files := joint_view(release, rows, world):
        implied = dump(algorithm_of(release).replay(release, world.seating.sites, files))
        assert all(dump(run.openings) == implied for run in world.runs.values())
    return files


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
    release = view_release(draw(st.sampled_from([["age", "sex"], ["zip"]])), ["blood"], f"algorithm = 2\n{options}")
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
    release = view_release(["sex"], [], "algorithm = 2\nk = 5")
    rows = np.column_stack([np.arange(110) % 2, np.arange(110) >= 100])
    view, classes = by_class(release, rows)
    assert not view.in_layer.any() and holds_against_each_site(release, rows, classes)

    has_layer = LayerTrustees.has_layer

    async def untested(*arguments):
        await has_layer(*arguments)
        return True

    monkeypatch.setattr(LayerTrustees, "has_layer", untested)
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
    release, without = (view_release(["age"], [], f"algorithm = 2\nk = 5\n{more}") for more in ("", "layer = false"))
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
        algorithm_of(without).replay(without, "abc", files)
    with pytest.raises(VerificationError):
        check_view(release, "abc", files)


@pytest.mark.parametrize("insiders", [0, 1])
def test_without_its_savings_it_gives_the_view_of_algorithm_1_on_even_sites(insiders, monkeypatch):
    monkeypatch.setattr(grow, "_CLOSURE_LEVELS", 1)
    monkeypatch.setattr(grow, "_TAIL", 10**9)
    for module in (grow, candidates):
        monkeypatch.setattr(module, "DENSITY", 4)
    options = f"k = 3\nl = 2\nrandomness = 0\ninsiders = {insiders}\nalgorithm = "
    first, second = (view_release(["age", "sex"], ["blood"], options + number) for number in "12")
    rows = random_rows(first, 150, 3, seed=3)
    assert checked_view(second, rows) == joint_view(first, rows) is not None


def test_its_savings_take_fewer_rounds_for_much_the_same_loss():
    rounds, losses = [], []
    for number in "12":
        release = view_release(["age", "ward", "place"], [], f"k = 3\ninsiders = 0\nalgorithm = {number}")
        world = World()
        losses.append(read_view(release, checked_view(release, random_rows(release, 2000, 3, seed=1), world)).loss)
        rounds.append(world.runs["a"].rounds)
    assert rounds[1] < 0.9 * rounds[0] and losses[1] < 1.05 * losses[0]


def test_the_trustees_choose_the_cuts_that_the_benchmarks_work_out_in_the_clear():
    release = view_release(["age", "place", "zip"], ["code"], "algorithm = 2\nk = 3\nl = 2\nrandomness = 0")
    rows = random_rows(release, 300, 3, seed=4).astype(np.int32)
    by_site = [rows[rows[:, -1] == site] for site in range(3)]
    tables = [grouped(dict(zip(release.columns, own.T, strict=False)), len(own)) for own in by_site]
    view, _ = grown(release, tables)
    assert view.classes > 10 and view.table == checked_view(release, rows)["view.csv"]


@pytest.mark.parametrize(("rule", "form"), list(zip(RULES, itertools.cycle(FORMS))))
def test_with_strata_and_a_layer_each_rule_holds_verifies_and_gets_tight_labels(rule, form):
    quasi = [("age", f"{QUASI['age']}\nstrata = [50]"), "ward"]
    release = view_release(quasi, ["blood"], f"algorithm = 2\nk = 3\n{rule}\n{form}")
    rows = draws(200, 4) % [88, 9, 4, 10]
    rows[:, -1] = np.maximum(rows[:, -1] - 7, 0)
    view, classes = by_class(release, rows)
    assert view.in_layer.any() and view.classes > 4 and holds_against_each_site(release, rows, classes)
    if release.view.bounds == "tight":
        spans = [[own[:, 0].min(), own[:, 0].max()] for own in classes]
        assert np.column_stack(view.closures[0].hull).tolist() == spans


@pytest.mark.parametrize("form", ["", 'labels = "sets"', 'form = "centroid"', 'form = "permuted"'])
def test_contents_in_batches_and_lines_in_pieces_change_no_file(form, monkeypatch):
    release = view_release(["age", "ward"], ["stay", "blood"], f"algorithm = 2\nk = 5\ninsiders = 0\n{form}")
    rows, world = random_rows(release, 120, 3, seed=2), World()
    whole = joint_view(release, rows)
    monkeypatch.setattr(grow, "_PERSONS", 50)
    monkeypatch.setattr(write, "_LINES", 7)
    assert checked_view(release, rows, world) == whole is not None
    assert any("contents batch 3" in opening.step for opening in world.runs["a"].openings)


def test_a_class_with_too_many_sensitive_values_for_one_batch_gets_fewer_candidates(monkeypatch):
    release = view_release(["wide"], ["code"], "algorithm = 2\nk = 20\ninsiders = 0\nt = 0.9")
    rows, offered, offer = draws(400, 3) % [300, 40, 3], [], grow.SecondGrowth.candidates

    def noted(growth, classes):
        offered.append(len(cuts := offer(growth, classes)))
        return cuts

    monkeypatch.setattr(grow.SecondGrowth, "candidates", noted)
    monkeypatch.setattr(grow, "_CELLS", 41 * 4 * 100)
    assert read_view(release, checked_view(release, rows)).classes > 1 and offered[0] == 100


def towns(length):
    return release_from_toml(
        f'name = "towns"\n[columns]\nage = {{ role = "quasi", type = "number", min = 0, max = 90 }}\n'
        f'town = {{ role = "quasi", type = "category", values = {[f"t{n}" for n in range(length)]} }}\n'
        "[view]\nk = 5\ninsiders = 0\nalgorithm = 2"
    )


@pytest.mark.parametrize("length", [256, 257, 1200])
def test_the_commonest_value_of_a_long_list_stays_exact(length):
    release, rng = towns(length), np.random.default_rng(1)
    town = np.where(np.arange(1500) < 200, 200, rng.integers(0, length, 1500))
    files = checked_view(release, np.column_stack([rng.integers(0, 8, 1500), town, np.arange(1500) % 3]))
    assert files["view.csv"].count(b",t200\n") >= 0.8 * 200


@pytest.mark.parametrize(("options", "key"), [("layer = true", "layer"), ('algorithm = 2\nsupply = ["a"]', "supply")])
def test_a_key_without_effect_is_refused(options, key):
    with pytest.raises(InputError, match=f"view.{key}"):
        view_release(["age"], [], f"k = 5\n{options}")


def digests(release, rows):
    world = World(3)
    files = checked_view(release, rows, world)
    texts = (files["view.csv"], files["partition.json"], dump(world.runs["a"].openings))
    return " ".join(hashlib.sha256(text).hexdigest()[:16] for text in texts)


def draws(*shape):
    data = hashlib.shake_128(b"rows").digest(4 * int(np.prod(shape)))
    return np.frombuffer(data, "<u4").reshape(shape).astype(np.int64)


# Ledgers and `verify` rely on algorithm 2 giving these very bytes. A change here needs a new algorithm.
STORED = {
    "": "cb0858e99f458da2 8aed3b9e62a11825 3045c4b37c764106",
    'labels = "sets"\nbounds = "cuts"': "644909ea2d9080a8 21e00a1074dca500 319716844b0cc50d",
    'form = "centroid"': "0a98bd8c155e811f 365e220ac3717a05 0f16d03cc70fdff1",
}
STORED_TOWNS = "13241f18798eb91f b3abd8e531df2360 c69d7f315120786f"


@pytest.mark.parametrize(("options", "stored"), STORED.items())
def test_algorithm_2_still_gives_the_stored_files_of_a_layer(options, stored):
    quasi = ["age", "cost", "place", "zip", "ward"]
    release = view_release(quasi, ["blood"], f"algorithm = 2\nk = 3\nl = 2\n{options}")
    rows = draws(200, 7) % [*(column.domain.size + 1 for column in (*release.quasi, *release.sensitive)), 20]
    rows[:, -1] = np.maximum(rows[:, -1] - 17, 0)
    assert digests(release, rows) == stored


def test_algorithm_2_still_gives_the_stored_files_of_a_long_list():
    age, town, spread, site = draws(4, 400)
    rows = np.column_stack([age % 91, town % 2 ** (spread % 10) * 37 % 700, site % 3])
    assert digests(towns(700), rows) == STORED_TOWNS
