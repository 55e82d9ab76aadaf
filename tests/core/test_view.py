"""The joint view against the plain central one, in memory."""

import json

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from benchmarks.clear import grown
from fedanon.core.errors import InputError, RefusedError, VerificationError
from fedanon.core.outputs.view.files import write as view_files
from fedanon.core.outputs.view.files.read import intervals, read_view
from fedanon.core.outputs.view.requirements.ordered import EXACT_VALUES
from fedanon.core.outputs.view.state.classes import Classes, ViewLayout
from fedanon.core.outputs.view.tree import choice, grow, offers, tiers
from fedanon.core.outputs.view.tree.candidates import breadths
from fedanon.core.release.load import release_from_toml
from fedanon.core.spec.domain import NumberDomain
from fedanon.party.tables.table import grouped
from tests.support.central import Central, pools_of
from tests.support.joint import cases, joint_view, random_rows, verify_view
from tests.support.openings import checked_view, published
from tests.support.releases import view_release
from tests.support.world import World

OPTIONS = ["", "", 'bounds = "tight"', 'labels = "sets"', 'bounds = "cuts"', 'labels = "sets"\nbounds = "cuts"']
FORMS = ['form = "centroid"', 'form = "permuted"']
EXACT = "insiders = 0\nrandomness = 0"


@settings(max_examples=80)
@given(cases(st.sampled_from(OPTIONS).map("randomness = 0\nlayer = false\n".__add__)))
def test_the_secure_view_equals_the_central_one(case):
    release, rows = case
    # With more values than this, t is tested by a stricter bound.
    assume(release.view.t is None or all(len(set(codes)) <= EXACT_VALUES for codes in rows.T[len(release.quasi) :]))
    files = checked_view(*case)
    assert (files and files["view.csv"]) == Central(*case).csv()


@given(cases(st.sampled_from(OPTIONS + FORMS * 2).map("layer = false\n".__add__)))
def test_every_form_and_option_opens_only_what_its_files_show_and_meets_the_requirements(case):
    (release, rows), files, central = case, checked_view(*case), Central(*case)
    assert (files is not None) == central.valid(rows, None)
    assume(files)  # Hypothesis fails the test if every case is refused
    view = read_view(release, files)
    members = list(routed(view, rows))
    assert list(map(len, members)) == view.sizes.tolist()
    assert all(central.valid(own, None) for own in members)


def routed(view, rows, index=0):
    """Each class's rows, found by walking the published cuts."""
    node = view.nodes[index]
    if "class" in node:
        yield rows
        return
    column = [axis.name for axis in view.axes].index(node["column"])
    positions, spans = view.axes[column].positions(rows[:, column]), intervals(view.axes[column], node)
    yes = np.any([(start <= positions) & (positions < stop) for start, stop in spans], axis=0)
    yield from routed(view, rows[yes], node["yes"])
    yield from routed(view, rows[~yes], node["no"])


@pytest.mark.parametrize(
    "rule",
    [
        *(f'l = 2\ndiversity = "{kind}"' for kind in ("distinct", "frequency", "entropy")),
        *('l = 2\ndiversity = "recursive"\nc = 2', "alpha = 0.5"),
    ],
)
def test_two_values_in_one_pool_count_as_one(rule):
    release = view_release(["sex"], ["stay"], f"k = 2\n{rule}\n{EXACT}")
    pools = pools_of(release.sensitive[0].rules, 2)
    for other, classes in ((pools - 1, 2), (pools, 1)):
        values = np.arange(pools + 2)
        rows = np.column_stack([np.isin(values, [0, other]), values, values % 2])
        files = checked_view(release, rows)
        assert read_view(release, files).classes == classes
        assert files["view.csv"] == Central(release, rows).csv()


@pytest.mark.parametrize("persons", [127, 128, 255, 256, 32767, 32768, 65535, 65536])
def test_a_class_whose_size_is_at_the_edge_of_a_share(persons):
    release = view_release(["sex", "age"], ["blood"], "k = 4\nl = 2\nrandomness = 0\nlayer = false")
    rows = np.zeros((persons, 4), int)
    rows[:12] = [[n // 6, 87 * (n // 6), n % 2, n // 2 % 3] for n in range(12)]
    files = checked_view(release, rows)
    assert read_view(release, files).sizes.tolist() == [persons - 6, 6]
    assert files["view.csv"] == Central(release, rows).csv()


@pytest.mark.parametrize("options", ["", 'labels = "sets"', 'bounds = "cuts"', *FORMS])
def test_rows_that_linking_does_not_count_change_nothing_whatever_their_values(options):
    release = view_release(["age", "zip"], ["code", "stay"], f"k = 3\nl = 2\ninsiders = 0\n{options}")
    rows, others = random_rows(release, 60, 2, seed=1, missing=0), random_rows(release, 200, 2, seed=7, missing=0.2)
    assert joint_view(release, rows, uncounted=others) == joint_view(release, rows) is not None


def test_the_spread_of_rows_over_sites_changes_nothing():
    release = view_release(["age", "zip", "sex"], ["code"], f"k = 3\nl = 2\n{EXACT}\nmeans = false")
    rows, views = random_rows(release, 300, 1, seed=1), []
    for sites, spread in [(2, np.zeros(300)), (3, np.arange(300) // 100), (20, np.arange(300) % 20)]:
        rows[:, -1] = spread
        views.append(joint_view(release, rows, World(sites)))
    assert views[0] == views[1] == views[2] is not None


def test_batches_and_slices_change_no_file(monkeypatch):
    release = view_release(["age", "zip", "ward"], ["code", "blood"], "k = 3\nl = 2")
    rows = random_rows(release, 400, 3, seed=2)
    whole = joint_view(release, rows)
    monkeypatch.setattr(grow, "BATCH_CELLS", 2**15)
    monkeypatch.setattr(choice, "_SLICE", 2**14)
    monkeypatch.setattr("fedanon.core.protocol.tally._PLACES", 2**9)
    assert published(checked_view(release, rows)) == published(whole) is not None


@pytest.mark.parametrize("checked", [False, True])
def test_tiers_change_no_file_and_save_bytes(checked, monkeypatch):
    illness = "illness", f'type = "category"\nvalues = {list(map(str, range(120)))}'
    release = view_release(["age", "sex"], [illness], "k = 5\nt = 0.9\nrandomness = 0\nlayer = false")
    rows, sent, views = random_rows(release, 600, 3, seed=2), [], []
    for few in (16, 1000):
        monkeypatch.setattr(tiers, "_FEW", few)
        views.append(joint_view(release, rows, world := World(3, checked=checked)))
        sent.append(sum(run.bytes_sent for run in world.runs.values()))
    assert views[0] == views[1] and read_view(release, views[0]).classes > 10 and sent[0] < sent[1]


def test_a_column_may_have_the_name_of_a_key_of_the_partition():
    quasi = [(name, 'type = "number"\nmin = 0\nmax = 9') for name in ("yes", "state", "format", "groups", "layer")]
    release = view_release(quasi, view=f"k = 5\n{EXACT}")
    view = read_view(release, checked_view(release, random_rows(release, 60, 3, seed=1)))
    assert view.sizes.tolist() == [node["state"]["size"] for node in view.nodes if "class" in node]
    assert view.classes > 1 and not view.groups and not view.in_layer.any()


@pytest.mark.parametrize("head", [b'{"note": {"format": 1}, "format": 9,', b'{"format": 1.5,'])
def test_only_the_partitions_own_format_counts(head):
    release = view_release(["age"], view=f"k = 5\n{EXACT}")
    files = joint_view(release, random_rows(release, 30, 3, seed=1))
    with pytest.raises(ValueError, match="known format"):
        read_view(release, files | {"partition.json": files["partition.json"].replace(b'{"format": 1,', head)})


def test_jitter_follows_the_trustees_lasting_keys_and_not_the_run():
    release = view_release(["age", "height", "zip"], view="k = 3\ninsiders = 0")
    rows = random_rows(release, 400, 3, seed=3, missing=0)
    first, retry, elsewhere = (joint_view(release, rows, World(3, lasting=key)) for key in (b"a", b"a", b"b"))
    assert first == retry != elsewhere


def test_finer_thresholds_follow_when_an_outlier_stretches_the_closure():
    release = view_release([("cost", 'type = "number"\nmin = 0\nmax = 3000')], view=f"k = 40\n{EXACT}")
    rows = np.column_stack([[*range(100), 3000], np.arange(101) % 2])
    files = checked_view(release, rows)
    assert read_view(release, files).classes == 2
    assert files["view.csv"] == Central(release, rows).csv()


def test_a_log_scale_cuts_by_ratio():
    release = view_release(
        [("cost", 'type = "number"\nmin = 1\nmax = 1000000\nscale = "log"')], view=f"k = 60\n{EXACT}"
    )
    rows = np.column_stack([np.geomspace(1, 10**6, 130).astype(int) - 1, np.arange(130) % 2])
    assert 500 < json.loads(checked_view(release, rows)["partition.json"])["nodes"][0]["below"] < 2000


def test_a_weight_keeps_a_column_precise_at_the_expense_of_others():
    losses = []
    for weight in (1, 20):
        release = view_release([("age", f'type = "number"\nmin = 0\nmax = 99\nweight = {weight}'), "zip"], view="k = 4")
        rows = np.random.default_rng(4).integers(0, [100, 234, 3], (900, 3))
        losses.append(read_view(release, joint_view(release, rows)).losses)
    assert losses[1]["age"] < losses[0]["age"] / 2
    assert losses[1]["zip"] > losses[0]["zip"]


def test_a_flat_list_of_200_is_cut_in_a_few_levels():
    release = view_release(
        [("unit", f'type = "category"\nvalues = {list(map(str, range(200)))}')], view=f"k = 5\n{EXACT}"
    )
    files = joint_view(release, np.column_stack([np.arange(4000) % 200, np.arange(4000) % 3]))
    assert read_view(release, files).loss == 0
    assert 0 < files["opened.jsonl"].count(b'"question":"cut"') < 16


def test_30000_zip_codes_and_thousands_of_diagnoses():
    zips = "".join(f"{n:05};{n // 10:04}*;{n // 100:03}**;{n // 10000}****;*\n" for n in range(0, 90000, 3))
    codes = ("dx", f'type = "category"\nvalues = {[f"d{n}" for n in range(5000)]}')
    release = view_release(["age", "zip"], [codes, "stay"], "k = 5\nl = 3", zip=zips)
    view = read_view(release, checked_view(release, random_rows(release, 3000, 3, seed=5, missing=0.01)))
    assert view.classes > 150
    assert view.sizes.min() >= 5


def test_batches_allow_for_a_wide_node_deep_in_a_hierarchy():
    layout = ViewLayout.of(
        view_release(["zip"], zip="".join(f"v{n};g{n // 3000};h{n // 6000};*\n" for n in range(7000)))
    )
    assert breadths(layout, Classes.root(layout)).tolist() == [3002]


def test_a_number_with_the_most_bins_is_read_back_without_spelling_them_all(monkeypatch):
    fine = 'type = "number"\nmin = -4194304\nmax = 4194303.5\nstep = 0.5\ntop_coded = true'
    release, spelled, label = view_release([("q", fine)], view=f"k = 2\n{EXACT}\n{FORMS[1]}"), [], NumberDomain.label

    def counted(domain, code):
        spelled.append(code)
        assert len(spelled) < 1000
        return label(domain, code)

    monkeypatch.setattr(NumberDomain, "label", counted)
    codes = [0, 1, 2**23 - 1, 2**23, 2**24 - 2, 2**24 - 1, 2**24]
    files = checked_view(release, np.column_stack([codes, np.arange(7) % 2]))
    assert spelled and sorted(read_view(release, files).codes["q"]) == codes


def test_a_row_of_megabytes_is_read_back():
    lines = "".join(f"{n:0190};g{n % 100};*\n" for n in range(12000))
    release = view_release(["zip"], ["blood"], f'k = 2\n{EXACT}\nlabels = "sets"\nbounds = "cuts"', zip=lines)
    files = checked_view(release, np.array([[0, 0, 0], [0, 1, 1], [1, 0, 0], [2, 1, 1]]))
    assert max(map(len, files["view.csv"].splitlines())) > 2**21


def test_a_region_that_no_cut_narrows_is_never_listed():
    release = view_release(["age", "wide"], view=f'k = 2\n{EXACT}\nlabels = "sets"\nbounds = "cuts"')
    files = checked_view(release, np.column_stack([np.arange(8) * 10, np.zeros(8, int), np.arange(8) % 2]))
    assert b"v0" not in files["view.csv"] + files["partition.json"]
    assert read_view(release, files).losses["wide"] == 1


@pytest.mark.parametrize("bounds", ["tight", "cuts"])
def test_sets_that_would_outgrow_memory_are_refused(bounds, monkeypatch):
    release = view_release(["wide"], view=f'k = 30\n{EXACT}\nlabels = "sets"\nbounds = "{bounds}"')
    rows = np.column_stack([np.arange(300), np.arange(300) % 2])
    files = checked_view(release, rows)
    monkeypatch.setattr(view_files, "_SETS_BYTES", 30_000)
    with pytest.raises(RefusedError, match='Use labels = "hierarchy"'):
        joint_view(release, rows)
    with pytest.raises(VerificationError):
        verify_view(release, files)


def test_the_root_is_judged_on_values_and_not_on_pools():
    release = view_release(["sex"], ["code"], f"k = 2\nl = 2\n{EXACT}")
    assert checked_view(release, np.array([[0, 0, 0], [0, 16, 1]])) is not None


def test_missing_values_never_count_toward_diversity():
    release = view_release(["sex"], ["blood"], f"k = 2\nl = 2\n{EXACT}")
    assert joint_view(release, np.array([[0, 1, 0], [0, 4, 1], [0, 4, 0]])) is None


def test_a_centroid_is_the_mean_and_its_radius_covers_every_member():
    release = view_release(["age", "height", "sex"], view=f'k = 4\n{EXACT}\nform = "centroid"')
    rows = np.array([[0, 0, 0, 0], [1, 1, 0, 1], [9, 481, 0, 0], [3, 5, 1, 1]])
    lines = checked_view(release, rows)["view.csv"].decode().splitlines()
    assert lines[:2] == ["class,age,age_radius,height,height_radius,sex", "0,6.25,5.75,100.625|?,0.875,*"]


def test_a_permuted_view_keeps_each_columns_counts_and_no_link_between_columns():
    release = view_release(["ward", "sex"], ["blood"], f'k = 30\n{EXACT}\nform = "permuted"')
    rows = np.column_stack([np.arange(40) % 9, np.arange(40) % 2, np.arange(40) % 4, np.arange(40) % 3])
    relinked = np.column_stack([rows[:, 0], np.sort(rows[:, 1]), rows[::-1, 2], rows[:, 3]])
    files = checked_view(release, rows)
    assert files == joint_view(release, relinked)
    for index, codes in enumerate(read_view(release, files).codes.values()):
        assert sorted(codes) == sorted(rows[:, index])
        assert codes.tolist() != sorted(codes)


@pytest.mark.parametrize("options", ["", 'labels = "sets"', FORMS[1]])
def test_text_that_a_spreadsheet_would_run_is_quoted(options):
    values = 'type = "category"\nvalues = ["=1+1", "-5", "a,\\"b", "@x", "\'=1+1"]'
    release = view_release([("q", values)], [("s", values)], f"k = 2\n{EXACT}\n{options}")
    rows = np.column_stack([np.arange(10) // 2, np.arange(10) // 2, np.arange(10) % 2])
    cells = {line.split(",", 1)[1] for line in checked_view(release, rows)["view.csv"].decode().splitlines()}
    assert cells == {"q,s", "'=1+1,'=1+1", "-5,-5", '"a,""b","a,""b"', "'@x,'@x", "''=1+1,''=1+1"}


def test_the_trustees_choose_the_cuts_that_the_benchmarks_work_out_in_the_clear():
    release = view_release(["age", "place", "zip"], ["code"], "k = 3\nl = 2\nrandomness = 0\nmeans = false")
    rows = random_rows(release, 300, 3, seed=4).astype(np.int32)
    by_site = [rows[rows[:, -1] == site] for site in range(3)]
    tables = [grouped(dict(zip(release.columns, own.T, strict=False)), len(own)) for own in by_site]
    view, _ = grown(release, tables)
    assert view.classes > 10 and view.table == checked_view(release, rows)["view.csv"]


@pytest.mark.parametrize("form", ["", 'labels = "sets"', 'form = "centroid"', 'form = "permuted"'])
def test_contents_in_batches_and_lines_in_pieces_change_no_file(form, monkeypatch):
    release = view_release(["age", "ward"], ["stay", "blood"], f"k = 5\ninsiders = 0\n{form}")
    rows = random_rows(release, 120, 3, seed=2)
    whole = joint_view(release, rows)
    monkeypatch.setattr(grow, "_PERSONS", 50)
    monkeypatch.setattr(view_files, "_LINES", 7)
    files = checked_view(release, rows)
    assert published(files) == published(whole) is not None
    assert files["opened.jsonl"].count(b'"rows"') >= 3 * whole["opened.jsonl"].count(b'"rows"') > 0


def test_a_class_with_too_many_sensitive_values_for_one_batch_gets_fewer_candidates(monkeypatch):
    release = view_release(["wide"], ["code"], "k = 20\ninsiders = 0\nt = 0.9")
    rows, offered, offer = np.random.default_rng(1).integers(0, [300, 40, 3], (400, 3)), [], offers.Offers.candidates

    def noted(*arguments):
        offered.append(len(cuts := offer(*arguments)))
        return cuts

    monkeypatch.setattr(offers.Offers, "candidates", noted)
    monkeypatch.setattr(offers, "BATCH_CELLS", 41 * 4 * 100)
    assert read_view(release, checked_view(release, rows)).classes > 1 and offered[0] == 100


def towns(length):
    return release_from_toml(
        f'name = "towns"\n[columns]\nage = {{ role = "quasi", type = "number", min = 0, max = 90 }}\n'
        f'town = {{ role = "quasi", type = "category", values = {[f"t{n}" for n in range(length)]} }}\n'
        "[view]\nk = 5\ninsiders = 0\nrandomness = 0"
    )


@pytest.mark.parametrize("length", [256, 257, 1200])
def test_the_commonest_value_of_a_long_list_stays_exact(length):
    release, rng = towns(length), np.random.default_rng(1)
    town = np.where(np.arange(1500) < 200, 200, rng.integers(0, length, 1500))
    files = checked_view(release, np.column_stack([rng.integers(0, 8, 1500), town, np.arange(1500) % 3]))
    assert files["view.csv"].count(b",t200\n") >= 0.8 * 200


def test_a_long_list_is_offered_as_in_the_central_view():
    release, rng = towns(700), np.random.default_rng(2)
    town = rng.integers(0, 2 ** rng.integers(0, 10, 300)) * 37 % 700
    rows = np.column_stack([rng.integers(0, 91, 300), town, np.arange(300) % 3])
    assert checked_view(release, rows)["view.csv"] == Central(release, rows).csv()


def test_an_order_of_supply_without_linking_is_refused():
    with pytest.raises(InputError, match=r"view\.supply"):
        view_release(["age"], [], 'k = 5\nsupply = ["a"]')
