"""Each attack works without its defence, and fails with it."""

import csv
from collections import Counter

import numpy as np
import pytest

from benchmarks.large import write_large
from fedanon.core.errors import InputError
from fedanon.core.release.load import load_release, release_from_toml
from fedanon.scenarios.attacks import (
    altered_linker,
    altered_trustee,
    false_counts,
    insider,
    intersection,
    minimality,
    repeat_visits,
    sequential,
    trail,
)
from fedanon.scenarios.attacks.altered import FINISHED, STOPPED
from fedanon.scenarios.attacks.elimination import chances, intersect, separate_sightings
from fedanon.scenarios.attacks.stage import REFUSED, Share, Stage
from fedanon.scenarios.hospitals import write_demo, write_referrals
from fedanon.scenarios.population import CONDITIONS, generate_visits
from tests.support.commands import fedanon, site_options
from tests.support.federation import write_patients
from tests.support.releases import COLUMNS, VIEW, column


def stage_of(release, sites):
    return Stage.read(load_release(release), sites).with_view(randomness=0)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    return write_demo(tmp_path_factory.mktemp("demo"), 900)


@pytest.fixture(scope="module")
def stage(demo):
    return stage_of(*demo)


def counts(result):
    return [
        [cell.count if isinstance(cell, Share) else cell for cell in row]
        for row in result.rows.values()
        if row != REFUSED
    ]


def test_intersection(stage):
    (narrowed, found), joint = counts(intersection.attack(stage))
    assert narrowed > found > 5 and joint == [0, 0]


def test_insider(stage):
    without, defended = counts(insider.attack(stage))
    assert min(without[:3]) > 10 and defended[:3] == [0, 0, 0] and defended[3] > without[3]


def test_repeat_visits(stage):
    rows, by_site, linked = counts(
        repeat_visits.attack(stage.with_tables(view={"k": 5, "insiders": 0, "randomness": 0}))
    )
    assert rows[1] > by_site[1] > 0 and rows[2] > by_site[2] == 0 and linked == [900, 0, 0]


def test_sequential(tmp_path):
    result = sequential.attack(stage_of(*write_demo(tmp_path, 500)))
    every, two, ledger, new = (dict(zip(result.headings, row, strict=True)) for row in counts(result))
    assert [row["views"] for row in (every, two, ledger)] == [6, 2, 1] and new["views"] > 2
    assert every["90% sure"] > 25 + 5 * every["sure but wrong"] and every["90% sure"] >= every["value found"] > 0
    assert every["best guess right"] > 1.5 * new["best guess right"] > 0
    assert new["persons"] > ledger["persons"] + 75
    assert ledger["value found"] == new["value found"] == ledger["90% sure"] == new["90% sure"] == 0


def test_sequential_rests_on_the_linker_and_not_on_each_sites_own_ledger(stage):
    first = sequential.months(stage)[0]
    earlier = {person for table in first.tables.values() for person in table.ids}
    moved = [earlier & set(stage.tables[site].ids) - set(table.ids) for site, table in first.tables.items()]
    assert len(earlier) == first.present.sum() and sum(map(len, moved)) > 10


def test_chances_from_one_view_are_each_values_share_of_the_class(stage):
    sighting = separate_sightings(stage)[0]
    persons, values = options = intersect([sighting])
    view, classes = sighting.view, sighting.classes[persons]
    assert len(persons) and np.allclose(
        chances([sighting], options), view.counts[view.cells(classes, values)] / view.sizes[classes]
    )


def test_trail(tmp_path):
    (tied, at_one_site, wrongly, guessed), joint = counts(trail.attack(stage_of(*write_referrals(tmp_path, 500))))
    assert tied > 100 and at_one_site > 10 and wrongly == 0
    assert joint[:3] == [0, 0, 0] and 0 < 3 * joint[3] < guessed


def test_minimality_takes_a_release_with_linked_columns_and_strata(tmp_path):
    stay = column('type = "number"; from = "age"; min = 0; max = 99', "stay", "sensitive")
    text = COLUMNS.replace("max = 99", "max = 99\nstrata = [50]") + stay + VIEW + 'together = [["diagnosis", "stay"]]'
    sites = {name: write_patients(tmp_path / f"{name}.csv") for name in "ab"}
    result = minimality.attack(Stage.read(release_from_toml(f"format = 2\n{text}"), sites))
    assert len(result.rows) == 2 and REFUSED not in result.rows.values()


def test_the_command_takes_the_users_files_and_says_what_is_missing(demo):
    release, sites = demo
    options = site_options(sites)
    done = fedanon("scenario", "intersection", release, *options[:2])
    assert "separate views" in done.stdout and "joint view" in done.stdout
    for arguments in (["nonsense"], ["trail", release], ["trail", release, options[0]], ["trail", release, "--site=x"]):
        assert "error" in fedanon("scenario", *arguments, code=2).stderr.lower()


def test_without_ids_only_some_attacks_can_run(stage):
    unlinked = stage.with_tables(person=None)
    assert counts(insider.attack(unlinked))[1][:3] == [0, 0, 0]
    for attack in (intersection, repeat_visits, sequential, trail):
        with pytest.raises(InputError, match="scope"):
            attack.attack(unlinked)


def test_the_demos_summary_counts_what_the_files_hold(demo):
    held = Counter()
    for path in demo[1].values():
        held.update({row["patient_id"] for row in csv.DictReader(path.read_text().splitlines())})
    assert intersection.demo_summary(*demo).startswith(f"{sum(n > 1 for n in held.values())} of the 900 patients")


def test_generated_patients_are_seeded_and_their_diagnoses_follow_age_and_sex():
    visits = generate_visits(20_000, 3, 60, shared=0.25, repeats=0.3, seed=7)
    assert np.array_equal(visits.condition, generate_visits(20_000, 3, 60, 0.25, 0.3, 7).condition)
    has = {row[0]: visits.condition == index for index, row in enumerate(CONDITIONS)}
    assert visits.age[has["Hip fracture"]].mean() > visits.age[has["Asthma"]].mean() + 25
    assert not visits.female[has["Prostate cancer"]].any()
    assert np.array_equal(visits.age, 2023 - ((visits.birth_date - 1).astype("M8[Y]").astype(int) + 1970))


def test_large_hospitals_have_mostly_distinct_patients(tmp_path):
    stage = stage_of(*write_large(tmp_path, 5000))
    assert stage.release.columns["zip"].domain.size == 30_000
    assert sum(map(len, stage.tables.values())) > 4990 and len(stage.truth.supplier) == 5000


def test_an_altered_trustee_reads_every_row_on_three_seats_and_none_on_four(stage):
    three, four, as_rows = counts(altered_trustee.attack(stage))
    targets = np.count_nonzero(stage.truth.supplier)
    assert three[:2] == [FINISHED, targets] and three[2] > 0.8 * targets
    assert four == [STOPPED, 0, 0] and as_rows == [FINISHED, 0, 0]


def test_an_altered_linker_gets_small_classes_past_every_sites_check_on_three_seats_only(stage):
    three, four = counts(altered_linker.attack(stage))
    assert three[0] == FINISHED and three[1] > 0 and three[2] < stage.k
    assert four == [STOPPED, 0]


def test_false_counts_probe_and_are_believed_on_three_seats_only(stage):
    three, four = counts(false_counts.attack(stage))
    assert three[0] > 20 and three[1] == 1 and three[2] > false_counts.HUGE
    assert four == [0, STOPPED, STOPPED]
