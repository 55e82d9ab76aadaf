"""`fedanon evaluate`: its measures on data whose answers are known, its files, and its errors."""

import csv
import random

import numpy as np
import pytest

from fedanon.core.errors import InputError
from fedanon.core.outputs.view.files.read import read_view
from fedanon.core.outputs.view.state.axis import axis_of
from fedanon.core.release.load import load_release
from fedanon.party.tables.read import read_site
from fedanon.scenarios.attacks.stage import Stage
from fedanon.scenarios.evaluation import settings
from fedanon.scenarios.evaluation.attack import guess_from_view
from fedanon.scenarios.evaluation.output import as_files
from fedanon.scenarios.evaluation.reading import Reading
from fedanon.scenarios.evaluation.run import evaluate
from fedanon.scenarios.evaluation.views import joint_view
from tests.support.commands import fedanon, site_options
from tests.support.releases import PERSON, REPORT_COLUMNS, statistics_of
from tests.support.report_world import Page, patients, publish, write_study
from tests.support.shared import EICU, needs_shared, release_text, split

VIEW = "[view]\nk = 5\ninsiders = 0\nrandomness = 0\n"
BY_SEX = {"kind": "count", "by": ["sex", "diagnosis"]}
MEAN = {"kind": "mean", "column": "age"}


def evaluated(folder, text, rows, **ranges):
    path, sites = write_study(folder, text, rows)
    return evaluate(load_release(path), sites, **ranges)


def told_by_sex(count):
    return [(n, age, sex, {"F": "flu", "M": "angina"}[sex]) for n, age, sex, _ in patients(count)]


def read(path, sites):
    """The release, its view as an analyst reads it, and everybody's true positions."""
    release = load_release(path)
    tables = {name: read_site(release, source).view for name, source in sites.items()}
    codes = Stage(release, tables, sites).truth.codes
    positions = {name: axis_of(release.columns[name]).positions(column) for name, column in codes.items()}
    return release, Reading.of_view(read_view(release, joint_view(release, tables))), positions


def command(*arguments, cwd, code=0):
    return fedanon("evaluate", *arguments, code=code, cwd=cwd, env={"HOME": str(cwd), "TMPDIR": str(cwd)})


@pytest.mark.parametrize("person", ["", PERSON])
def test_the_view_under_test_is_the_one_that_a_release_would_publish(tmp_path, person):
    rows = [(n % 70, *rest) for n, *rest in patients(100)]
    path, sites = write_study(tmp_path, person + REPORT_COLUMNS + "[view]\nk = 5\nl = 2\nrandomness = 0\n", rows)
    release = load_release(path)
    variant = settings.with_view(release, release.sensitive[0], 5, 2)
    files = joint_view(variant, {name: read_site(release, source).view for name, source in sites.items()})
    assert files["view.csv"] == publish(path, sites)["view.csv"]


@pytest.mark.parametrize("option", ["", 'labels = "sets"', 'bounds = "cuts"', 'form = "centroid"', 'form = "permuted"'])
def test_every_form_is_read_back_to_its_persons(tmp_path, option):
    rows = [(n, age if n % 9 else "", *rest) for n, age, *rest in patients(120)]
    _, reading, positions = read(*write_study(tmp_path, REPORT_COLUMNS + VIEW + option, rows))
    assert np.bincount(reading.classes_of(positions)).tolist() == reading.sizes.tolist()
    assert reading.count({"age": (0, 101), "sex": (0, 3)}) == pytest.approx(120)
    assert reading.count({"diagnosis": (0, 2)}) == pytest.approx((positions["diagnosis"] < 2).sum())
    if "permuted" in option:
        assert reading.count({"age": (10, 33)}) == pytest.approx(np.isin(positions["age"], range(10, 33)).sum())


def test_a_class_is_spread_evenly_over_its_label(tmp_path):
    _, reading, _ = read(
        *write_study(tmp_path, REPORT_COLUMNS + VIEW, [(0, age, "F", "flu") for age in (10, 10, 10, 10, 29)])
    )
    assert reading.count({"age": (10, 14)}) == pytest.approx(1)


def test_the_attack_beats_the_commonest_value_of_a_class_by_learning_from_other_classes(tmp_path):
    # Classes are ages. Their shares of women differ, and so, in step, do their shares of flu.
    rng = random.Random(1)
    sexes = [
        (age, "F" if n < women else "M") for age in range(40) for women in [rng.randrange(2, 9)] for n in range(10)
    ]
    rows = [(0, age, sex, {"F": "flu", "M": "angina"}[sex]) for age, sex in sexes]
    text = (
        REPORT_COLUMNS.replace("max = 99", "max = 99\nweight = 100")
        + VIEW.replace("5", "10")
        + 'l = 2\nform = "permuted"'
    )
    release, reading, positions = read(*write_study(tmp_path, text, rows))
    truth = positions.pop("diagnosis")
    who, _, count = reading.cells(release.sensitive[0])
    by_class = sum(count[who == number].max() for number in set(who)) / len(truth)
    assert np.mean(guess_from_view(reading, release.sensitive[0], positions) == truth) > by_class + 0.1


def test_a_view_that_gives_all_away_scores_one_and_a_single_class_scores_the_baseline(tmp_path):
    found = evaluated(tmp_path, REPORT_COLUMNS + VIEW, told_by_sex(300), ks=[2, 300, 301], ls=[1])
    fine, single, unmet = found.outcomes
    assert fine.attack > 0.97 and found.baselines.from_others == 1
    assert single.classes == 1 and single.attack == found.baselines.commonest < 0.6
    assert fine.median_error < 0.1 < single.median_error
    assert not unmet.met and unmet.attack is None


def test_small_classes_leak_values_that_no_other_rows_predict(tmp_path):
    found = evaluated(tmp_path, REPORT_COLUMNS + VIEW, patients(600), ks=[2], ls=[1, 4, 5])
    plain, diverse, unmet = found.outcomes
    assert found.baselines.from_others < 0.35 < 0.5 < plain.attack
    assert diverse.attack < plain.attack - 0.1
    assert (unmet.l, unmet.met) == (5, False)


def test_exact_labels_answer_every_query_exactly(tmp_path):
    rows = [(0, age, sex, d) for age in (20, 40, 60) for sex in "FM" for d in ("flu", "flu", "angina")]
    (outcome,) = evaluated(tmp_path, REPORT_COLUMNS + VIEW, rows, ks=[3], ls=[1]).outcomes
    assert (outcome.loss, outcome.p90_error) == (0, pytest.approx(0))


def test_more_epsilon_means_less_error_and_a_better_attack(tmp_path):
    found = evaluated(
        tmp_path, REPORT_COLUMNS + statistics_of(BY_SEX, MEAN), told_by_sex(200), epsilons=[0.001, 1, 1000]
    )
    drowned, usual, exact = found.outcomes
    assert drowned.median_error > 1 > 0.2 > usual.median_error > exact.p90_error == 0
    assert drowned.attack < 0.8 and exact.attack == 1
    assert "q1" in found.notes[0]


def test_the_error_is_that_of_the_calibrated_noise(tmp_path):
    # The median of |Laplace(b)| is b·ln 2, and b = 1/ε. The noise is drawn for 20 times 500 cells.
    columns = '[columns.age]\nrole = "statistic"\ntype = "category"\nvalues = ' + str([f"v{n}" for n in range(500)])
    text = columns + "\n" + statistics_of({"kind": "count", "by": ["age"]}, insiders=0)
    (outcome,) = evaluated(tmp_path, text, [(0, f"v{n}", "", "") for n in range(500)], epsilons=[0.01]).outcomes
    assert outcome.median_error == pytest.approx(100 * np.log(2), rel=0.15)
    assert outcome.attack is None


def test_ranges_default_to_the_usual_ones_and_the_releases_own(tmp_path):
    text = REPORT_COLUMNS + VIEW.replace("5", "7") + "l = 2\n" + statistics_of(BY_SEX, epsilon=2)
    outcomes = evaluated(tmp_path, text, patients(9)).outcomes
    assert {(o.k, o.l) for o in outcomes[:15]} == {(k, l) for k in (5, 7, 10, 25, 50) for l in (None, 2, 3)}
    assert [outcome.epsilon for outcome in outcomes[15:]] == [0.1, 0.3, 1, 2, 3]


def test_l_changes_only_the_attacked_column(tmp_path):
    other = '[columns.id]\nrole = "sensitive"\ntype = "number"\nmin = 0\nmax = 9\n'
    rules = 'l = 2\ndiversity = "frequency"\nalpha = 0.9\ntogether = []\n'
    release = load_release(write_study(tmp_path, REPORT_COLUMNS + other + VIEW + rules, [])[0])
    for l, expected in ((1, (None, "distinct", 0.9)), (2.5, (2.5, "frequency", 0.9))):
        attacked, kept = (column.rules for column in settings.with_view(release, release.sensitive[0], 5, l).sensitive)
        assert (attacked.l, attacked.diversity, attacked.alpha) == expected
        assert kept == release.sensitive[1].rules


@pytest.mark.parametrize(
    ("text", "ranges", "message"),
    [
        (REPORT_COLUMNS + VIEW, {"ks": [1]}, "--k 1"),
        (REPORT_COLUMNS + VIEW, {"ls": [2.5]}, "whole number"),
        (REPORT_COLUMNS + VIEW, {"sensitive": "age"}, "Choose from diagnosis"),
        (REPORT_COLUMNS + VIEW, {"epsilons": [1e-300]}, "--epsilon 1e-300"),
        (REPORT_COLUMNS.replace("sensitive", "quasi") + VIEW, {"ls": [2]}, "--l needs"),
        (REPORT_COLUMNS + statistics_of(BY_SEX), {"ks": [5]}, "settings of a view"),
        (REPORT_COLUMNS + statistics_of(MEAN), {}, "no count query"),
        (REPORT_COLUMNS.replace("99", "9") + VIEW, {}, "^a: .*a.csv"),
    ],
)
def test_wrong_settings_are_named(tmp_path, text, ranges, message):
    with pytest.raises(InputError, match=message):
        evaluated(tmp_path, text, patients(30), **ranges)


def test_sites_without_rows_are_an_error(tmp_path):
    with pytest.raises(InputError, match="has no rows"):
        evaluated(tmp_path, REPORT_COLUMNS + VIEW, [])


def test_the_command_writes_a_table_a_csv_and_a_plot_and_nothing_else(tmp_path):
    path, sites = write_study(tmp_path, PERSON + REPORT_COLUMNS + VIEW, patients(60))
    before = set(tmp_path.rglob("*"))
    done = command(path, *site_options(sites), "--k=5,61", "--k=10", "--l=1", "--epsilon=1,2", cwd=tmp_path)
    out = tmp_path / "fedanon-evaluation"
    assert set(tmp_path.rglob("*")) - before == {out, out / "evaluation.csv", out / "evaluation.html"}
    with (out / "evaluation.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [(row["k"] or row["epsilon"], row["met"]) for row in rows] == [
        *(("5", "yes"), ("10", "yes"), ("61", "no"), ("1", "yes"), ("2", "yes"))
    ]
    page = Page((out / "evaluation.html").read_bytes())
    assert "polyline" in page.tags
    for text in (" ".join(done.stdout.split()), page.text):
        assert "cannot be met" in text and "from the raw rows" in text and "not a release" in text
        assert f"{float(rows[0]['attack']):.1%}" in text
    assert "not an empty folder" in command(path, *site_options(sites), "--out", out, cwd=tmp_path, code=2).stderr


@pytest.mark.parametrize("option", ["--k=2.5", "--epsilon=nan", "--l=", "--site=d"])
def test_the_command_refuses_malformed_options(tmp_path, option):
    path, sites = write_study(tmp_path, REPORT_COLUMNS + VIEW, patients(9))
    done = command(path, *site_options(sites), option, cwd=tmp_path, code=2)
    assert done.stderr.startswith(f"error: {option.split('=')[0]} ")
    assert not (tmp_path / "fedanon-evaluation").exists()


@needs_shared
def test_on_intensive_care_stays_a_larger_k_trades_utility_for_privacy(tmp_path):
    (path := tmp_path / "eicu.toml").write_text(release_text("eicu"))
    found = evaluate(load_release(path), split(EICU, tmp_path, 3, "hospitalid"), [2, 50], [1])
    small, large = found.outcomes
    assert found.persons == 1841
    assert small.attack > large.attack + 0.03 and small.median_error < large.median_error / 2
    assert large.attack == pytest.approx(found.baselines.commonest, abs=0.02)


PRIVATE = """
[view]
k = 20
insiders = 0
[view.private]
epsilon = 2
rate = 0.5
sites_per_person = 1
edges = { age = [50] }
"""


def test_a_private_view_is_scaled_up_from_its_sample_and_shows_its_delta(tmp_path):
    rows = told_by_sex(6000)
    low, high, empty = evaluated(tmp_path, REPORT_COLUMNS + PRIVATE, rows, ks=[5, 50, 5000]).outcomes
    assert low.delta > high.delta > 0 and low.epsilon == 2
    assert (high.classes, high.attack) == (4, 1) and high.median_error < 0.15
    assert not empty.met
    with pytest.raises(InputError, match="--l does not go"):
        evaluated(tmp_path, REPORT_COLUMNS + PRIVATE, rows, ls=[2])


def test_persons_whom_a_private_view_leaves_out_or_generalizes_are_guessed_no_better(tmp_path):
    rows = [(0, 20, "F", "flu")] * 300 + [(0, 20, "F", "asthma")] * 300 + [(0, 70, "M", "angina")] * 10
    (outcome,) = evaluated(tmp_path, REPORT_COLUMNS + PRIVATE + "levels = { diagnosis = 1 }", rows, ks=[20]).outcomes
    assert (outcome.classes, outcome.attack) == (1, 300 / 610)


@pytest.mark.parametrize(
    ("text", "attacked"),
    [
        (statistics_of({"kind": "count"}), [False]),
        (REPORT_COLUMNS + statistics_of({"kind": "count", "by": ["diagnosis"]}), [True]),
        (REPORT_COLUMNS.replace("sensitive", "quasi") + VIEW, [False, False]),
        (REPORT_COLUMNS + VIEW + statistics_of({"kind": "count"}, {"kind": "count", "by": ["age"]}), [True, False]),
        (
            REPORT_COLUMNS.replace("quasi", "statistic", 1)
            + VIEW
            + statistics_of(BY_SEX | {"by": ["age", "diagnosis"]}),
            [True] * 2,
        ),
    ],
)
def test_only_parts_that_publish_the_sensitive_column_are_attacked(tmp_path, text, attacked):
    ranges = {"ks": [5]} if "[view]" in text else {}
    ranges |= {"ls": [1]} if ranges and attacked[0] else {}
    found = evaluated(tmp_path, text, patients(30), epsilons=[1], **ranges)
    assert [outcome.attack is not None for outcome in found.outcomes] == attacked
    assert all(outcome.median_error is not None for outcome in found.outcomes)
    assert "polyline" in Page(as_files(found)["evaluation.html"]).tags
