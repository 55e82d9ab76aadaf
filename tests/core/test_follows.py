"""A follow-up in each form and scope, what it refuses, and what `verify` notices."""

import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from fedanon import InputError, RefusedError, VerificationError
from fedanon.core.outputs import outputs_of
from fedanon.core.outputs.follow_up.relink import Lists, weigh_again
from fedanon.core.outputs.follow_up.verify import check_follow_up_files
from fedanon.core.release.analysis import numeric_of
from fedanon.core.release.load import parse_release, parse_signed_release
from fedanon.party.node.policy import Policy
from tests.support.ledger_world import Stop, stop_at
from tests.support.series_world import OUTCOME, QUASI, Series, column, random_row
from tests.support.world import World

FIRST, LAB = QUASI + OUTCOME, column("lab", more="l = 2")
AGAIN = column("again", source="outcome", more="l = 2")
LINKED = 'together = [["outcome", "drug"]]'


def exports(persons=120, sites="abc", start=0):
    rows = {person: random_row(np.random.default_rng(person)) for person in range(start, start + persons)}
    return {site: {p: row for p, row in rows.items() if p % len(sites) == n} for n, site in enumerate(sites)}


def begun(folder, columns=FIRST, more="", **options):
    series = Series(folder, **options)
    series.publish(series.release("first", columns, more=more), exports())
    return series


def assert_copied(earlier, later):
    kept = earlier.rows[0].keys() & later.rows[0].keys()
    then, now = ([[row[name] for name in kept] for row in made.rows] for made in (earlier, later))
    assert len(kept) > 2 and now[: len(then)] == then
    later.verify()
    check_follow_up_files(later.release, later.files, None, earlier.files)


@pytest.fixture(scope="module")
def unlinked(tmp_path_factory):
    return begun(tmp_path_factory.mktemp("series"), FIRST + column("drug"), LINKED, scope="site")


@pytest.mark.parametrize(
    "view",
    ['form = "permuted"', 'form = "centroid"', 'bounds = "cuts"', 'labels = "sets"', "means = true", "insiders = 0"],
)
def test_every_form_is_copied_and_gains_columns_and_persons(tmp_path, view):
    series = begun(tmp_path, scope="site", view=f"k = 5\n{view}")
    release = series.release("second", FIRST + LAB + column("drug"), "first", 'together = [["lab", "drug"]]')
    second = series.publish(release, exports(180))
    assert len(second.rows) == len(numeric_of(second.release, second.files)) == 180
    assert_copied(series.made["first"], second)
    truth = [(row["lab"], row["drug"]) for own in exports(180).values() for row in own.values()]
    assert Counter((int(row["lab"]), int(row["drug"])) for row in second.rows) == Counter(truth)
    assert "This view in its series" in outputs_of(second.release)[0].report(second.files).sections[0]


def test_columns_can_be_left_out_and_a_quasi_identifier_added(tmp_path):
    series = begun(tmp_path, scope="site", view="k = 5\nmeans = true")
    columns = column("age", "quasi") + column("weight", "quasi") + LAB
    second = series.publish(series.release("second", columns, "first"), exports(160))
    assert list(second.rows[0]) == ["class", "age", "weight", "lab", "lab_group"]
    assert b"outcome" not in b"".join(second.files.values())
    assert all(
        node.keys() == {"column", "yes", "no"} for node in second.partition["nodes"] if node.get("column") == "zone"
    )
    assert list(json.loads(second.files["means.json"])["columns"]) == ["age", "weight"]
    assert numeric_of(second.release, second.files)["weight"].between(0, 19).all()
    second.verify()
    with pytest.raises(InputError, match="left this column out"):
        series.release("third", columns + OUTCOME, "second")
    assert_copied(second, series.publish(series.release("third", columns + column("drug"), "second"), exports(160)))


def test_without_ids_rows_must_be_unchanged_and_a_site_may_join(tmp_path):
    series = begun(tmp_path, scope=None)
    release = series.release("second", FIRST + LAB, "first")
    with pytest.raises(RefusedError, match="known only by its values"):
        series.publish(release, exports(121))
    later = exports() | exports(40, "de", 500)
    second = series.publish(release, later)
    third = series.publish(series.release("third", FIRST + LAB + column("drug"), "second"), later)
    assert len(third.rows) == 160 and len(third.partition["trees"]) == 2
    assert_copied(second, third)


@pytest.mark.parametrize("scope", ["federation", "matched", "site", None])
def test_without_stored_rows_a_view_is_followed_only_while_they_are_unchanged(tmp_path, scope):
    series = begun(tmp_path, scope=scope)
    series.ledger("b").drop_rows(series.ledger("b").entries()[0].proposal.id)
    with pytest.raises(RefusedError, match="Declare outcome"):
        series.publish(series.release("second", QUASI + LAB, "first"), exports())
    release, changed = series.release("second", FIRST + LAB, "first"), exports()
    changed["b"][1]["outcome"] ^= 1
    with pytest.raises(RefusedError, match=r"no longer gives the same rows|rows differ"):
        series.publish(release, changed)
    second = series.publish(release, exports(160 if scope == "federation" else 120))
    assert_copied(series.made["first"], second)


def test_too_few_new_persons_wait_and_come_later(tmp_path):
    series = begun(tmp_path)
    assert len(series.publish(series.release("second", FIRST + LAB, "first"), exports(123)).rows) == 120
    series.made["second"].verify()
    assert len(series.publish(series.release("third", FIRST + LAB, "second"), exports(150)).rows) == 150


@pytest.mark.parametrize("scope", ["federation", "site"])
def test_a_cohort_selects_only_among_new_persons(tmp_path, scope):
    series = begun(tmp_path, scope=scope)
    second = series.publish(series.release("second", FIRST + LAB, "first", "[cohort]\nage = {min = 50}"), exports(220))
    old = [row for own in exports(100, start=120).values() for row in own.values() if row["age"] >= 50]
    assert len(second.rows) == 120 + len(old) and all(row["lab"] != "?" for row in second.rows)
    assert len(series.publish(series.release("third", FIRST + LAB, "second"), exports(220)).rows) == 220


@pytest.mark.parametrize("scope", ["site", None])
def test_a_column_that_fails_at_the_root_is_withheld_and_the_series_goes_on(tmp_path, scope):
    series, alike = begun(tmp_path, scope=scope), exports()
    for own in alike.values():
        for row in own.values():
            row["lab"] = 0
    second = series.publish(series.release("second", FIRST + LAB, "first"), alike)
    assert {(row["lab"], row["lab_group"]) for row in second.rows} == {("?", "")}
    assert "lab is withheld" in " ".join(outputs_of(second.release)[0].report(second.files).warnings)
    second.verify()
    assert_copied(second, series.publish(series.release("third", FIRST + LAB + column("drug"), "second"), alike))


def test_a_quasi_identifier_that_nobody_was_read_for_is_exported_empty(tmp_path, caplog):
    series = begun(tmp_path, scope="site")
    release = series.release("second", FIRST + column("weight", "quasi"), "first")
    second = series.publish(release, {site: {} for site in "abc"})
    second.verify()
    assert numeric_of(release, second.files)["weight"].isna().all()
    assert "If their ids have changed" in caplog.text


@pytest.mark.parametrize("checked", [False, True])
def test_an_added_quasi_identifier_is_exported_as_its_groups_means(tmp_path, checked, monkeypatch):
    # Means are rounded at random, so the seeds are the world's lasting keys alone.
    monkeypatch.setattr("fedanon.core.outputs.view.tree.trustees.derive", lambda key, label: key)
    series, later = Series(tmp_path, "site", "k = 10"), exports(600)
    series.publish(series.release("first", FIRST), later, World(3, checked=checked))
    later = {site: {p: row for p, row in own.items() if p % 5} for site, own in later.items()}
    for own in later.values():
        for person, row in own.items():
            row["weight"] = 19 if person % 7 == 0 else person % 3
    columns = (
        FIRST + column("weight", "quasi") + '[columns.drug]\nrole = "quasi"\ntype = "category"\nvalues = [0, 1, 2]\n'
    )
    second = series.publish(series.release("second", columns, "first"), later, World(3, checked=checked))
    assert_copied(series.made["first"], second)
    table, truth = (
        numeric_of(second.release, second.files),
        [row["weight"] for own in later.values() for row in own.values()],
    )
    assert (table.weight_low + table.weight_high).mean() / 2 > 2 * np.mean(truth)
    assert table.weight.mean() == pytest.approx(np.mean(truth), abs=0.6)
    assert table.weight.count() == pytest.approx(480, abs=25) and table["drug=?"].mean() == pytest.approx(0.2, abs=0.04)
    changed = second.files["means.json"].replace(b'"weight": [', b'"weight": [9', 1)
    with pytest.raises(VerificationError):
        replace(second, files=second.files | {"means.json": changed}).verify()


def test_a_stopped_follow_up_blocks_others_and_finishes_from_stored_rows(tmp_path):
    series = begun(tmp_path)
    release, other = (series.release(name, FIRST + LAB, "first") for name in ("second", "other"))
    with pytest.raises(Stop):
        series.publish(release, exports(150), World(3, alter=stop_at("view/tree 1 counts 1/level 2")))
    with pytest.raises(RefusedError, match=r"second, view \w+ was begun and has not finished"):
        series.publish(other, exports(150))
    second = series.publish(release, exports(100))
    assert len(second.rows) == 150 and all(row["lab"] != "?" for row in second.rows)
    assert series.publish(release, exports(150)).files == second.files
    for site in "abc":
        series.ledger(site).override(release.digest, "no override lifts this")
        series.ledger(site).override(other.digest, "nor this")
    with pytest.raises(RefusedError, match="already run"):
        series.publish(release, exports(151))
    with pytest.raises(RefusedError, match="its series has a later view"):
        series.publish(other, exports(150))


def test_an_earlier_site_must_take_part(unlinked):
    with pytest.raises(RefusedError, match="c took part in it"):
        unlinked.publish(unlinked.release("second", FIRST + LAB, "first"), exports(sites="abd"))


def test_rows_of_another_tree_open_one_bit_and_cost_nothing(tmp_path):
    series, new = Series(tmp_path, view='k = 4\npersons = "new"'), exports(200)
    series.publish(monthly := series.release("first", FIRST), exports())
    older, files = series.release("second", FIRST + LAB, "first"), series.made["first"]
    series.publish(monthly, new)
    series.made["first"], world = files, World(3, record=True)
    for ledger in map(series.ledger, "abc"):
        first, second = ledger.entries()
        ledger.amend(second.proposal.id, files=first.files)
    with pytest.raises(RefusedError, match="do not give the classes"):
        series.publish(older, new, world)
    steps = {sent.step.split("/")[1] for sent in world.traffic if sent.step.startswith("view/tree")}
    assert steps - {"tree 1 link"} == {"tree 1 recount"} and not world.runs["a"].openings
    for ledger in map(series.ledger, "abc"):
        ledger.amend(second.proposal.id, files=second.files)
    assert len(series.publish(older, new).rows) == 120, "each of a release's views can be followed"
    series.publish(monthly, new)
    latest = series.publish(series.release("third", FIRST + LAB, "first"), new)
    assert len(latest.rows) == 80
    latest.verify()


@pytest.mark.parametrize(
    ("columns", "more", "cause"),
    [
        (FIRST, "insiders = 0", "view.insiders: is 0"),
        (FIRST, 'bounds = "cuts"\nmeans = false', "view.bounds: is"),
        (QUASI + column("outcome", more="l = 3"), "", r"other rules \(l = 2\)"),
        (QUASI + column("outcome", "quasi"), "", 'published with role = "sensitive"'),
        (QUASI + column("outcome", more="l = 2\nstep = 2"), "", "defined differently in the view"),
        (FIRST + AGAIN, "", "reads again what was published as outcome"),
        (QUASI + column("again", source="outcome", more="step = 2"), "", "reads again what was published as outcome"),
        (QUASI + column("lab", more='reading_of = "outcome"'), "", "reads again what was published as outcome"),
        (FIRST + LAB, 'together = [["outcome", "lab"]]', "only with each other"),
        (FIRST + column("drug"), 'together = [["outcome"]]', "were published together"),
        (FIRST + LAB + column("lab_group", source="weight"), "together = []", "writes this name"),
    ],
)
def test_what_cannot_keep_the_promise_is_refused_on_loading(unlinked, columns, more, cause):
    with pytest.raises(InputError, match=cause):
        unlinked.release("second", columns, "first", more)


def test_a_follow_up_needs_the_policy_and_an_older_policy_allows_no_second_reading(unlinked):
    release = unlinked.release("second", FIRST + LAB, "first")
    assert list(Policy(least_k=2, fresh_readings=["outcome"]).to_outputs(release)) == ["a follow-up is not allowed"]
    assert not list(Policy(least_k=2, allow_follow_ups=True).to_outputs(release))
    again = release.document["columns"]["lab"] | {"from": "outcome"}
    sent = json.dumps(release.document | {"columns": release.document["columns"] | {"lab": again}}).encode()
    with pytest.raises(InputError, match="reads again"):
        parse_release(sent)
    assert parse_signed_release(sent).columns["lab"].source == "outcome"


def test_verify_notices_changed_values_and_a_series_changed_copies(tmp_path):
    series = begun(tmp_path, scope="site")
    second = series.publish(series.release("second", FIRST + LAB, "first"), exports())

    def changed(change):
        rows = second.rows
        change(rows)
        lines = [",".join(rows[0]), *(",".join(f'"{c}"' if "," in c else c for c in row.values()) for row in rows), ""]
        return replace(second, files=second.files | {"view.csv": "\n".join(lines).encode()})

    changed(lambda rows: None).verify()
    for name, value in (("lab", "?"), ("lab_group", "7"), ("age", "0"), ("class", "1")):
        with pytest.raises((VerificationError, AssertionError)):
            changed(lambda rows, name=name, value=value: rows[0].update({name: value})).verify()
    with pytest.raises(VerificationError, match="breaks distinct l = 2 on outcome"):
        changed(lambda rows: [row.update(outcome="0") for row in rows]).verify()
    swapped = changed(lambda rows: [row.update(outcome=str(3 - int(row["outcome"]))) for row in rows])
    swapped.verify()
    with pytest.raises(VerificationError, match="the view that it follows"):
        check_follow_up_files(second.release, swapped.files, None, series.made["first"].files)


def test_a_site_is_judged_by_whom_it_holds_today_and_by_whom_it_ever_held():
    def lists(*own):
        return Lists(*(np.array(one * 2, np.uint64).reshape(2, -1).T for one in own))

    # The second site was an insider of 0 and 1, gained 2, and had 3 for a while. It published 5 before.
    first, second = weigh_again([lists([0, 1, 2], [3, 4, 5], [], [], []), lists([0, 6], [1], [5], [2], [3])], 1, False)
    assert first.tolist() == [[1, 1, 1, 1, 1, 0], [0, 1, 0, 1, 1, 0], [0, 0, 0, 0, 1, 0]]
    assert second.tolist() == [[0, 1, 0]] * 3


def test_algorithm_2_is_followed_with_its_layer_and_its_order_of_supply(tmp_path):
    def uneven(persons):
        everyone = exports(persons, "c")["c"]
        few = {site: {p: row for p, row in everyone.items() if p % 20 in own} for site, own in shares.items()}
        return few | {"c": {p: row for p, row in everyone.items() if p % 20 > 2}}

    shares = {"a": (0, 1, 3), "b": (2, 4)}
    series = Series(tmp_path, view='k = 4\nalgorithm = 2\nlayer = true\nsupply = ["c"]')
    first = series.publish(series.release("first", FIRST), uneven(200))
    second = series.publish(series.release("second", FIRST + LAB, "first"), uneven(300))
    assert first.partition["nodes"][0].get("layer") and len(second.rows) == 300
    assert_copied(first, second)
    assert outputs_of(second.release)[0].report(second.files).sections
    series.view = "k = 4"
    with pytest.raises(InputError, match=r"view\.supply"):
        series.release("third", FIRST + LAB, "second")
