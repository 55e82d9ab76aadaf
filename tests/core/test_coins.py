"""Under a rule, secret coins leave some classes whole and pass over some cuts, though those are valid."""

import json

import numpy as np
import pytest

from fedanon.core.outputs.view.files.read import read_view
from fedanon.core.outputs.view.tree import choice
from fedanon.core.outputs.view.tree.coins import veto_bits
from tests.support.joint import joint_view
from tests.support.releases import view_release
from tests.support.world import World

CELLS = 600


def cuts_taken(keys, checked=False):
    """Many cells of twelve, each of which has the same valid cuts. By cell, its first cut, or None if it is whole."""
    quasi = [
        ("cell", f'type = "number"\nmin = 0\nmax = {CELLS - 1}\nweight = 100'),
        ("good", 'type = "number"\nmin = 0\nmax = 1\nweight = 0.04'),
        ("poor", 'type = "number"\nmin = 0\nmax = 1\nweight = 0.01'),
    ]
    release, person = (
        view_release(quasi, ["blood"], f"k = 6\ninsiders = 0\nmeans = false\n{keys}"),
        np.arange(12 * CELLS),
    )
    rows = np.column_stack([person // 12, person // 6 % 2, person // 3 % 2, person % 3, person % 2])
    files = joint_view(release, rows, World(3, checked=checked))
    return read_view(release, files), json.loads(files["partition.json"])["nodes"]


def whole_and_passed_over(keys, checked=False):
    """Of the nodes that are one cell: the share left whole, and the share of the others that took the worse cut."""
    view, nodes = cuts_taken(keys, checked)
    is_one_cell = view.closures[0].count == 1
    whole = int((is_one_cell & (view.sizes == 12)).sum())

    def halves_a_cell(node):
        sides = [nodes[node[side]] for side in ("yes", "no")]
        return all("class" in side and is_one_cell[side["class"]] for side in sides) and node["column"] != "cell"

    taken = [node["column"] for node in nodes if "column" in node and halves_a_cell(node)]
    assert len(taken) > CELLS / 2
    return whole / (whole + len(taken)), taken.count("poor") / len(taken)


@pytest.mark.parametrize("checked", [False, True])
def test_valid_cuts_are_vetoed_and_passed_over_at_the_stated_rates(checked):
    whole, passed_over = whole_and_passed_over("l = 2", checked)
    # Either of two coins sets the better cut back, and neither may set back the worse.
    back = 1 - (31 / 32) ** 2
    assert whole == pytest.approx(1 / 32, abs=0.022) and passed_over == pytest.approx(back * (1 - back), abs=0.035)


@pytest.mark.parametrize("keys", ["l = 2\nrandomness = 0", "randomness = 1"])
def test_there_are_none_without_randomness_or_without_a_rule(keys):
    assert whole_and_passed_over(keys) == (0, 0)


def test_without_coins_every_omission_has_failed_a_test(monkeypatch):
    monkeypatch.setattr(choice, "has_coins", lambda layout: False)
    assert whole_and_passed_over("l = 2") == (0, 0)


def test_a_veto_grows_rare_with_the_class_but_is_never_ruled_out():
    assert veto_bits(np.array([20, 79, 80, 159, 160, 2**32]), 10).tolist() == [5, 5, 10, 10, 15, 32]


def test_a_cut_at_a_later_attempt_does_not_prove_that_the_first_had_none():
    """In each cell of twelve, the values are so far apart that the first attempt has a valid threshold."""
    quasi = [
        ("cell", f'type = "number"\nmin = 0\nmax = {CELLS - 1}\nweight = 100'),
        ("own", 'type = "number"\nmin = 0\nmax = 999\nweight = 0.01'),
    ]
    person = np.arange(12 * CELLS)
    rows = np.column_stack([person // 12, person // 6 % 2 * 999, person % 3, person % 2])
    release = view_release(quasi, ["blood"], "k = 6\nl = 2\ninsiders = 0\nmeans = false")
    log = map(json.loads, joint_view(release, rows)["opened.jsonl"].splitlines())
    cuts = [line["answers"] for line in log if line["question"] == "cut"]
    tries = [tries for cut in cuts for column, tries in zip(cut["column"], cut["tries"], strict=True) if column == 1]
    assert len(tries) > CELLS / 3 and 0.005 < np.mean(tries) < 0.07
