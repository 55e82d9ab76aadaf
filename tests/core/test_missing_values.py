"""Missing values are set apart first, and the export shows who lacks a number."""

import numpy as np
import pytest

from fedanon.core.errors import VerificationError
from fedanon.core.outputs.view.files.numeric import numeric_view
from fedanon.core.outputs.view.files.read import read_view
from tests.support.joint import verify_view
from tests.support.openings import checked_view
from tests.support.releases import view_release

BMI = ("bmi", 'type = "number"\nmin = 0\nmax = 59')
NONE = 60


def exported(rows, keys=""):
    release = view_release(["age", BMI, "sex"], ["blood"], f"k = 10\n{keys}")
    return numeric_view(read_view(release, checked_view(release, rows)))


def persons(count, lacks):
    rng = np.random.default_rng(1)
    age, bmi, sex, blood, site = rng.integers([0, 20, 0, 0, 0], [88, 40, 2, 4, 3], (count, 5)).T
    return np.column_stack([age, np.where(lacks(rng.random(count), age, site), NONE, bmi), sex, blood, site])


@pytest.mark.parametrize("keys", ["", "l = 2", "means = false", 'bounds = "cuts"', 'form = "centroid"'])
def test_those_who_lack_a_number_get_classes_of_their_own_and_no_value(keys):
    rows = persons(600, lambda chance, age, site: chance < age / 150)
    table, known = exported(rows, keys), rows[rows[:, 1] != NONE, 1]
    assert set(table["bmi=?"]) == {0, 1} and (table.bmi.isna() == table["bmi=?"]).all()
    assert table.bmi.count() == len(known) and "age=?" not in table
    assert table.bmi.mean() == pytest.approx(known.mean(), abs=3 if "cuts" in keys else 0.3)


@pytest.mark.parametrize("keys", ["", 'form = "centroid"', 'form = "permuted"'])
def test_where_an_insider_forbids_that_the_export_has_their_share_and_the_known_values_mean(keys):
    """One site never measures it. It would be left with the few of the others who lack it too."""
    rows = persons(600, lambda chance, age, site: (site == 0) | (chance < 0.01))
    table, known = exported(rows, keys), rows[rows[:, 1] != NONE, 1]
    assert table["bmi=?"].between(0.1, 0.9).sum() > 20
    assert table["bmi=?"].sum() == pytest.approx(600 - len(known), rel=0.1)
    assert table.bmi.count() == pytest.approx(len(known), rel=0.05)
    assert table.bmi.mean() == pytest.approx(known.mean(), abs=0.5)


def test_without_means_the_share_is_left_empty():
    table = exported(persons(100, lambda chance, age, site: chance < 0.04), "means = false")
    assert table.bmi.count() == 100 and table["bmi=?"].isna().any() and set(table["bmi=?"].dropna()) == {0}


def test_a_share_of_missing_values_that_no_label_has_is_a_fault():
    release = view_release([BMI], [], "k = 10\ninsiders = 0")
    files = checked_view(release, np.column_stack([[*range(20), NONE], np.arange(21) % 2]))
    assert b'"missing": {\n"bmi": [null,' in files["means.json"]
    with pytest.raises(VerificationError, match=r"means\.json is not"):
        verify_view(release, files | {"means.json": files["means.json"].replace(b"[null,", b"[1,")})


def with_known_values(column, values, keys=""):
    """The view of twelve persons, of whom only a few have a value."""
    release = view_release([column], [], f"k = 10\ninsiders = 0\n{keys}")
    codes = np.pad(values, (0, 12 - len(values)), constant_values=release.quasi[0].domain.size)
    return read_view(release, checked_view(release, np.column_stack([codes, np.arange(12) % 2])))


@pytest.mark.parametrize(("column", "value"), [("day", 200), ("cost", 4321), ("age", 41), ("wide", 7), ("zip", 7)])
def test_the_label_of_a_class_with_one_known_value_is_not_that_value(column, value):
    assert with_known_values(column, [value], 'bounds = "tight"').closures[0].count == [1]
    view = with_known_values(column, [value])
    (axis,), (label,) = view.axes, view.closures
    assert label.count >= max(axis.size / 32, 2) and label.hull[0] <= axis.positions(value) <= label.hull[1]
    assert (label.count < axis.size) == (column != "wide")


@pytest.mark.parametrize(("known", "steps"), [(1, [2, 2]), (4, [2, 2]), (5, [0, 5])])
def test_a_mean_of_under_five_known_values_is_the_same_whatever_they_are(known, steps):
    views = [with_known_values("age", [value] * known) for value in (40, 47)]
    assert [view.steps["age"][0, 0] for view in views] == steps
