"""A refinement, case by case: what it leaves whole, what it refuses, how it resumes, and what `verify` sees."""

import json
import re
import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from fedanon.core.errors import InputError, VerificationError
from fedanon.core.outputs import outputs_of
from fedanon.core.outputs.follow_up import refinement, stages
from fedanon.core.outputs.view.tree import coins
from fedanon.party.node.policy import Policy
from tests.support.ledger_world import Stop, stop_at
from tests.support.series_world import OUTCOME, QUASI, Series, column, random_row
from tests.support.world import World

FIRST, WEIGHT, LAB = QUASI + OUTCOME, column("weight", "quasi"), column("lab", more="l = 2")
FINER, NO_COINS = "k = 5\nrefine = true\n", "randomness = 0\n"


def spread(rows):
    return {site: {n: row for n, row in enumerate(rows) if n % 3 == place} for place, site in enumerate("abc")}


def drawn(persons):
    return spread([random_row(np.random.default_rng(n)) for n in range(persons)])


def by_hand(ages, **others):
    rows = [{"age": age, "zone": 0, "outcome": n % 2, "weight": 0, "lab": n % 2} for n, age in enumerate(ages)]
    return spread([row | {name: own[n] for name, own in others.items()} for n, row in enumerate(rows)])


def sizes(made):
    return [node["state"]["size"] for node in made.partition["nodes"] if "class" in node]


def small_series(folder, scope="site"):
    return Series(folder, scope, "insiders = 0")


@pytest.fixture(scope="module")
def refined(tmp_path_factory):
    """Person 0 has withdrawn, and 30 are new."""
    series, later = Series(tmp_path_factory.mktemp("refined"), "site", "together = []"), drawn(230)
    first = series.publish(series.release("first", FIRST, more="k = 20"), drawn(200))
    shutil.copytree(series.folder, series.folder / "before")
    del later["a"][0]
    return series, later, first, series.publish(series.release("second", FIRST + WEIGHT + LAB, "first", FINER), later)


def test_earlier_values_stay_with_their_groups_and_a_whole_class_keeps_its_figures(refined):
    _, _, first, second = refined
    second.verify()
    earlier, rows = Counter((row["class"], row["outcome"]) for row in first.rows), second.rows[:200]
    assert Counter((row["outcome_group"], row["outcome"]) for row in rows) == earlier and len(second.rows) == 230
    assert len({row["class"] for row in rows}) > 2 * len(sizes(first))
    [gone] = [row for row in rows if row["lab"] == "?"]
    was, now = int(gone["outcome_group"]), int(gone["class"])
    assert sizes(second)[now] == sizes(first)[was]
    means = [json.loads(made.files["means.json"])["columns"] for made in (first, second)]
    assert [means[0][name][was] for name in ("age", "zone")] == [means[1][name][now] for name in ("age", "zone")]
    # The first view sorts each class's values, and cut in that order they would look like a finding.
    assert [row["outcome"] for row in rows] != [row["outcome"] for row in first.rows]
    facts = list(map(json.loads, second.opened.splitlines()))
    assert not [one for one in facts if "outcome" in one["columns"] and one["step"] != "view"]


@pytest.mark.parametrize("step", ["level 1 state", "level 2 winners", "means"])
def test_a_stopped_refinement_goes_on_from_its_cuts_under_new_keys(refined, tmp_path, step):
    series, later, _, second = refined
    again = Series(shutil.copytree(series.folder / "before", tmp_path / "again"), "site")
    again.made = dict(series.made)
    with pytest.raises(Stop):
        again.publish(second.release, later, World(3, alter=stop_at(f"view/tree 1 cuts/{step}")))
    made = again.publish(second.release, later, World(3, lasting=b"other keys"))
    made.verify()
    assert made.files == second.files


def changed(made, name, pattern, new):
    data = made.opened if name == "log" else made.files[name]
    edited = re.sub(pattern, new, data, count=1)
    assert edited != data
    return replace(made, opened=edited) if name == "log" else replace(made, files=made.files | {name: edited})


@pytest.mark.parametrize(
    ("name", "pattern", "new"),
    [
        ("partition.json", rb', "view": 2', b""),
        ("partition.json", rb'"size": (\d+)', rb'"size": 1\1'),
        ("partition.json", rb'"outcome": 0', b'"outcome": 99'),
        ("view.csv", rb"\n(0,.*),\d,0,(.,\d+)\n", rb"\n\1,?,0,\2\n"),
        ("coarse-partition.json", rb'"below": \d+', b'"below": 1'),
        ("log", rb'(tree 1 cuts","question":"size".*"size":\[)', rb"\g<1>1"),
        ("log", rb'.*tree 1 cuts","question":"cut".*\n', b""),
        (
            "log",
            rb'(.*tree 1 cuts","question":)"cut".*("nodes":\[\d+).*\n',
            rb'\1"size","columns":[],\2],"answers":{}}\n\g<0>',
        ),
    ],
)
def test_verify_notices_a_changed_refinement(refined, name, pattern, new):
    with pytest.raises(VerificationError):
        changed(refined[3], name, pattern, new).verify()


@pytest.mark.parametrize("rule", ['l = 1.5\ndiversity = "entropy"', "t = 0.3"])
@pytest.mark.parametrize("is_kept", [True, False])
def test_the_shortlist_of_a_costly_rule_lets_no_barred_cut_through(tmp_path, monkeypatch, rule, is_kept):
    """A coin keeps the first view whole, although any even cut by age is valid."""
    series, exports, columns = small_series(tmp_path), by_hand(range(0, 96, 4)), QUASI + column("outcome", more=rule)
    with monkeypatch.context() as patched:
        patched.setattr(coins, "pack", lambda flags, pack=coins.pack: pack(flags & False))
        assert sizes(series.publish(series.release("first", columns, more="k = 5"), exports)) == [24]
    if not is_kept:
        monkeypatch.setattr(refinement, "_was_offered", lambda start: np.zeros(2, bool))
    made = series.publish(series.release("second", columns, "first", FINER + NO_COINS), exports)
    assert (sizes(made) == [24]) == is_kept


@pytest.mark.parametrize("added", ["lab", "weight"])
@pytest.mark.parametrize("is_kept", [True, False])
def test_a_class_that_shares_a_column_with_another_stays_whole(tmp_path, monkeypatch, added, is_kept):
    """The young all have one lab value, or all but one of them have left."""
    series, exports = small_series(tmp_path), by_hand([*range(10), *range(80, 90)], lab=[0] * 10 + [0, 1] * 5)
    assert sizes(series.publish(series.release("first", FIRST, more=NO_COINS + "k = 10"), exports)) == [10, 10]
    columns, rest = FIRST + {"lab": LAB, "weight": WEIGHT}[added], NO_COINS + "together = []\n"
    if added == "weight":
        exports = {site: {n: row for n, row in own.items() if n >= 9} for site, own in exports.items()}
    series.publish(series.release("second", columns, "first", rest + "k = 10"), exports)
    if not is_kept:
        monkeypatch.setattr(stages, "_stands_alone", lambda release, tree, *_: tree.sizes > 0)
    made = series.publish(series.release("third", columns, "second", rest + FINER), exports)
    assert sizes(made) == ([10, 10] if is_kept else [10, 5, 5])


@pytest.mark.parametrize("scope", [None, "federation"])
def test_missing_values_are_set_apart_and_the_series_goes_on(tmp_path, scope):
    """On four seats. The ends were tight at first, and are rounded in the new classes."""
    series, exports = small_series(tmp_path, scope), by_hand([13, 21, 52, 75] * 4, weight=[20] * 6 + [3] * 10)
    seats = World(3, checked=True)
    series.publish(series.release("first", FIRST, more='k = 10\nbounds = "tight"'), exports, seats)
    made = series.publish(
        series.release("second", FIRST + WEIGHT, "first", "k = 6\nrefine = true\n" + NO_COINS), exports, seats
    )
    assert Counter((row["age"], row["weight"]) for row in made.rows) == {("[8, 79]", "?"): 6, ("[8, 79]", "3"): 10}
    last = series.publish(series.release("third", FIRST + WEIGHT + LAB, "second", "k = 6\n" + NO_COINS), exports, seats)
    assert {(row["class"], row["outcome_group"], row["lab_group"]) for row in last.rows} == {tuple("000"), tuple("101")}
    made.verify()
    last.verify()


def test_a_tree_with_a_layer_is_refined_though_a_column_that_cut_it_is_left_out(tmp_path):
    series, rows = Series(tmp_path, "site", "layer = true"), [random_row(np.random.default_rng(n)) for n in range(260)]
    exports = {"a": dict(enumerate(rows[:200])), "b": dict(enumerate(rows[200:230])), "c": dict(enumerate(rows[230:]))}
    first = series.publish(series.release("first", QUASI + column("outcome"), more="k = 20"), exports)
    assert "layer" in first.partition["nodes"][0] and b'"column": "zone"' in first.files["partition.json"]
    made = series.publish(series.release("second", column("age", "quasi"), "first", FINER), exports)
    made.verify()
    assert len(sizes(made)) > 2 * len(sizes(first)) and min(sizes(made)) >= 5


@pytest.mark.parametrize(
    ("columns", "follows", "keys", "cause"),
    [
        (FIRST, None, FINER, "Name its folder in follows"),
        (FIRST, "first", "k = 5", "or add refine = true"),
        (FIRST, "first", "k = 21\nrefine = true", "give it the same"),
        (QUASI, "first", FINER, "must meet the rules of outcome"),
        (FIRST + column("outcome_group", source="lab"), "first", FINER, "Rename"),
    ],
)
def test_what_cannot_be_refined_is_refused_on_loading(refined, columns, follows, keys, cause):
    with pytest.raises(InputError, match=cause):
        refined[0].release("refused", columns, follows, keys)


def test_only_the_usual_form_is_refined(tmp_path):
    series = Series(tmp_path, "site", 'insiders = 0\nform = "permuted"')
    series.publish(series.release("first", FIRST, more="k = 10"), by_hand(range(12)))
    with pytest.raises(InputError, match="only a view with form"):
        series.release("second", FIRST, "first", FINER)


def test_a_policy_refuses_it_by_default_and_the_plan_says_what_it_does(refined):
    release, allowed = refined[3].release, {"least_k": 5, "allow_follow_ups": True}
    assert list(Policy(**allowed).to_outputs(release)) == ["refine = true is not allowed"]
    assert not list(Policy(**allowed, allow_refinement=True).to_outputs(release))
    assert "k is 5" in next(Policy(allow_follow_ups=True, allow_refinement=True).to_outputs(release))
    (output,) = outputs_of(release)
    plan = " ".join(item for items in output.plan(3).values() for item in items)
    assert "had k = 20, and are cut further, down to k = 5" in plan and "No cut is made" not in plan
    assert "groups of at least 20 are divided again" in " ".join(output.plain(str).leaves)
