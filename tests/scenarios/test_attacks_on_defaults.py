"""Each of these attacks works on a release that turns its defence off, and fails on the defaults."""

import numpy as np
import pandas as pd
import pytest

from fedanon.core.release.load import load_release, release_from_toml
from fedanon.scenarios.attacks import insider, layer, minimality, register, stayers
from fedanon.scenarios.attacks.stage import Stage
from fedanon.scenarios.hospitals import write_demo, write_residents, write_uneven
from tests.scenarios.test_scenarios import counts
from tests.support.shared import SHARED, needs_shared


def stage_of(release, sites):
    return Stage.read(load_release(release), sites)


@pytest.fixture(scope="module")
def town(tmp_path_factory):
    return stage_of(*write_residents(tmp_path_factory.mktemp("town"), 20_000))


@pytest.mark.parametrize("other", ["cost", "birth_date"], ids=["dates by day", "a cost in cents"])
def test_a_register_names_patients_from_tight_ends_and_not_from_rounded_ones(town, other):
    columns = {name: own for name, own in town.release.document["columns"].items() if name != other}
    assert town.release.view.bounds == "rounded"
    tight, (named, rightly, in_stretch, _) = counts(register.attack(town.with_tables(columns=columns)))
    assert tight[0] == tight[1] == tight[2] > 80
    assert rightly <= named / register.ONE_IN + 5 and in_stretch < tight[2] / 4


def test_those_who_stayed_are_isolated_only_if_leavers_count(tmp_path):
    counted, defended = counts(stayers.attack(stage_of(*write_demo(tmp_path, 1200))))
    assert counted[0] > 10 and defended[:2] == [0, 0] and defended[2] > 10


@pytest.fixture(scope="module")
def uneven(tmp_path_factory):
    return stage_of(*write_uneven(tmp_path_factory.mktemp("uneven"), 1500))


def test_a_shared_patient_is_in_two_classes_only_with_a_layer(uneven):
    layered, default = counts(layer.attack(uneven))
    assert layered[0] > layered[1] > 10 and default[:2] == [0, 0]


def test_an_attack_follows_the_layer_that_sites_without_shared_patients_get(uneven):
    unlinked = uneven.with_view(layer=None).with_tables(person=None)
    view = unlinked.joint()
    assert view.published.in_layer.any()
    assert np.bincount(view.classes(unlinked.truth.codes)).tolist() == view.sizes.tolist()
    assert counts(insider.attack(unlinked))[1][:3] == [0, 0, 0]


def assert_certain_only_without_coins(stage):
    assert stage.release.view.randomness == stage.release.view.insiders == 1
    stage = minimality.distinct_only(stage)
    passed_over, valid, found, sure, wrong, _ = minimality.score(stage.with_view(randomness=0))
    assert passed_over > 50 and valid == 0 and found.count > 0 and sure.count > 10 * wrong
    rows = [minimality.score(stage)]
    # The attacker allows for coins, so it remains to show that they fall. In one view none may have.
    while not rows[-1][1] and len(rows) < 15:
        rows.append(minimality.score(stage))
    assert rows[-1][1] and not any(row[2].count for row in rows)


def test_minimality_finds_values_in_the_generated_hospitals_only_without_coins(tmp_path):
    assert_certain_only_without_coins(stage_of(*write_demo(tmp_path, yes_or_no=True)))


def rotterdam_with_a_flag(folder):
    rows, rng = pd.read_csv(SHARED / "data/survival/rotterdam.csv"), np.random.default_rng(1)
    rows["flag"] = (rng.random(len(rows)) < 0.08).astype(int)
    site_of, sites = rng.choice(3, len(rows), p=[0.62, 0.29, 0.09]), {name: folder / f"{name}.csv" for name in "abc"}
    for number, path in enumerate(sites.values()):
        rows[site_of == number].to_csv(path, index=False)
    quasi = (SHARED / "releases/rotterdam.toml").read_text().split("dtime =")[0]
    flag = 'flag = { role = "sensitive", type = "category", values = ["0", "1"] }'
    return Stage.read(release_from_toml(f"{quasi}{flag}\n[view]\nk = 10\nl = 2"), sites)


@needs_shared
def test_minimality_finds_a_rare_flag_in_rotterdam_only_without_coins(tmp_path):
    assert_certain_only_without_coins(rotterdam_with_a_flag(tmp_path))
