"""Rounded means: that they are right, that nothing finer is opened, and that `verify` replays them."""

import json

import numpy as np
import pytest

from fedanon.core.errors import InputError, VerificationError
from fedanon.core.outputs.view.files.read import read_view
from fedanon.core.outputs.view.opening import rounding
from fedanon.core.outputs.view.opening.rounding import Rounding
from fedanon.core.outputs.view.plan import describe_view
from fedanon.core.release.load import release_from_toml
from fedanon.party.tables.table import Table
from fedanon.scenarios.attacks.reader import Reader
from fedanon.scenarios.evaluation import views
from tests.support.joint import joint_view, random_rows, verify_view
from tests.support.openings import checked_view, published, raw_openings
from tests.support.releases import COLUMNS, PERSON, STUDY, private_text, view_release
from tests.support.world import World

MEANS = "insiders = 0\nmeans = true\n"


@pytest.mark.parametrize(
    ("quasi", "more"),
    [(["age", "cost", "place", "wide"], ""), (["height", "day", "sex", "ward", "one"], 'labels = "sets"')],
)
def test_every_figure_is_the_true_one_rounded_and_the_log_follows(quasi, more, monkeypatch):
    monkeypatch.setattr(rounding, "_SLICE", 50)
    release, world = view_release(quasi, ["blood"], f"k = 9\n{MEANS}{more}"), World(3)
    rows = random_rows(release, 300, 3, seed=3)
    files = checked_view(release, rows, world, uncounted=random_rows(release, 40, 3, seed=4))
    view, truth = read_view(release, files), dict(zip(quasi, rows.T, strict=False))
    classes, steps = Reader(release, files).classes(truth), np.minimum((view.sizes - 1) // 2, 8)
    labels = {name: np.array(closure.hull) for name, closure in zip(quasi, view.closures, strict=True)}
    assert view.classes > 10 and view.means.keys() == set(quasi) - {"wide"}
    for name, means in view.means.items():
        domain = release.columns[name].domain
        for number, mean in enumerate(means):
            codes = truth[name][classes == number]
            if means.ndim == 2:
                shares = np.bincount(codes, minlength=domain.size + 1) / len(codes)
                assert mean.sum() == pytest.approx(1) and not mean[shares == 0].any()
                assert np.abs(mean - shares).max() <= 1 / steps[number]
            elif len(known := codes[codes < domain.size]):
                scale = np.log1p if domain.log else np.asarray
                in_bins = (mean - float(domain.minimum)) / float(domain.step) - domain.stepped / 2
                error = 1 / steps[number] + 1 / 510
                assert (
                    abs(scale(in_bins) - scale(known).mean()) <= error * np.ptp(scale(labels[name][:, number])) + 1e-6
                )
            else:
                assert np.isnan(mean)


def test_means_change_neither_the_view_nor_its_tree():
    plain, with_means = (
        view_release(["age", "sex"], [], f"k = 5\nrandomness = 0\n{key}") for key in ("means = false", "")
    )
    rows = random_rows(plain, 100, 2, seed=1)
    files = published(joint_view(with_means, rows))
    assert files.pop("means.json") and files == published(joint_view(plain, rows))


def many_classes(keys, *contents, copies=150):
    """For each of these lists of codes, the figures that so many classes which hold just those get for them."""
    size, classes = len(contents[0]), len(contents) * copies
    number = ("number", f'type = "number"\nmin = 0\nmax = {classes}\nweight = 100')
    release = view_release([number, ("own", f"{keys}\nweight = 0.01")], [], f"k = {size}\nrandomness = 0\n{MEANS}")
    codes = np.repeat(contents, copies, axis=0).ravel()
    files = joint_view(release, np.column_stack([np.arange(classes).repeat(size), codes, np.arange(len(codes)) % 2]))
    view = read_view(release, files)
    assert view.classes == classes
    return view.steps["own"].reshape(len(contents), copies, -1)


THREE = 'type = "category"\nvalues = ["a", "b", "c"]'


@pytest.mark.parametrize("rare", [0, 1, 2])
def test_the_shares_of_a_rare_category_add_up_to_its_count(rare):
    (steps,) = many_classes(THREE, [rare] + [(rare + 1) % 3] * 9, copies=600)
    # Each of 4 steps is 2.5 persons. To the nearest step the sum would be 0, and moved inward 1,500.
    assert steps.min() == 0 and (steps.sum(axis=1) == 4).all()
    assert steps[:, rare].sum() * 2.5 == pytest.approx(600, abs=100)


@pytest.mark.parametrize(
    ("keys", "size"), [(THREE, 10), ('type = "number"\nmin = 0\nmax = 2', 17), ('type = "number"\nmin = 0\nmax = 1', 6)]
)
def test_no_figure_stands_for_one_count(keys, size):
    top = 1 if "max = 1" in keys else 2
    # One person at the far end is the hardest case, since the label already rules out none.
    others = ([top], [top, 1], [top] * 2, [top] * 3, [top] * 4)
    figures = many_classes(keys, *([*own, *[0] * (size - len(own))] for own in others), copies=60)
    one, *more = ({tuple(own) for own in copies.tolist()} for copies in figures)
    assert len(one) == 2 and one <= set().union(*more)


def test_a_retry_draws_the_same_and_other_trustees_do_not():
    release = view_release(["age", "sex"], [], f"k = 9\nrandomness = 0\n{MEANS}")
    rows = random_rows(release, 300, 3, seed=1)
    first, retry, other = (joint_view(release, rows, World(3, lasting=key)) for key in (b"a", b"a", b"b"))
    assert first == retry and first["view.csv"] == other["view.csv"] and first["means.json"] != other["means.json"]


def test_a_view_with_nothing_to_round_opens_nothing_more():
    release, world = view_release(["wide"], [], f"k = 5\n{MEANS}"), World(2)
    files = checked_view(release, random_rows(release, 9, 2, seed=1), world)
    assert json.loads(files["means.json"])["columns"] == {}


def values_opened_on_the_wire(ages, women):
    """The files, and the shapes of all messages, and what the last messages of the step for means add up to."""
    release, world = view_release(["age", "sex"], [], f'k = 20\n{MEANS}bounds = "tight"'), World(3, record=True)
    with raw_openings() as opened:
        files = joint_view(release, np.column_stack([ages, np.arange(20) >= women, np.arange(20) % 3]), world)
    shapes = [(sent.sender, sent.to, sent.step, len(sent.data)) for sent in world.traffic]
    # A sum is opened when the first two trustees each send the third their share of it.
    first, second = (
        [sent.data for sent in world.traffic if (sent.sender, sent.to, sent.step) == (sender, "c", "view/means")]
        for sender in "ab"
    )
    assert len(second) > 1
    pairs = [(one, other) for one in first for other in second if len(one) == len(other)]
    sums = {int(total) for one, other in pairs for total in np.frombuffer(one, "u4") + np.frombuffer(other, "u4")}
    return files, shapes, opened, sums


def test_no_exact_sum_is_opened_and_a_variant_that_opens_one_is_caught(monkeypatch):
    # The same labels and rounded means, from other sums.
    one, other = (([0, 80, age, *[31] * 17], 7) for age in (29, 30))
    *seen, sums = values_opened_on_the_wire(*one)
    *seen_too, sums_too = values_opened_on_the_wire(*other)
    assert seen == seen_too
    assert sum(one[0]) not in sums and sum(other[0]) not in sums_too

    honest = Rounding.rounded

    async def leaky(self, engine, histogram, *others):
        await engine.open_sums(histogram.map(self._terms)[0])
        return await honest(self, engine, histogram, *others)

    monkeypatch.setattr(Rounding, "rounded", leaky)
    assert sum(one[0]) in values_opened_on_the_wire(*one)[-1]


def test_a_person_at_two_sites_counts_once_with_the_first_sites_row():
    release = release_from_toml(f"{COLUMNS}{PERSON}[view]\nk = 20\n{MEANS}")

    def table(ids, ages, sex):
        codes = {"age": np.array(ages), "sex": np.full(len(ids), sex), "diagnosis": np.zeros(len(ids), int)}
        return Table(codes, np.ones(len(ids), np.int64), np.array([f"{number:03}" for number in ids], object))

    first = table(range(15), [10] * 15, 0)
    second = table(range(20), [99] * 15 + [18] * 5, 1)
    means = read_view(release, views.joint_view(release, {"a": first, "b": second})).means
    assert means["age"].tolist() == [12] and means["sex"].tolist() == [[0.75, 0.25, 0]]


@pytest.mark.parametrize(
    "edit",
    [
        lambda document: document["columns"].update(age=[9]),
        lambda document: document["columns"].update(age=[2.5]),
        lambda document: document["columns"].update(age=[]),
        lambda document: document["columns"].pop("age"),
        lambda document: document["columns"].update(exact=[602]),
        lambda document: document["columns"]["sex"].update({"?": [1]}),
        lambda document: document["columns"]["ward"].update(w0=[5], w1=[-1]),
        lambda document: document.update(steps=[20]),
        lambda document: document.update(format=3),
    ],
)
def test_means_that_the_trustees_cannot_have_opened_are_a_fault(edit):
    release = view_release(["age", "sex", "ward"], [], f"k = 20\n{MEANS}")
    files = joint_view(release, np.array([[row, row % 2, row % 4, row % 2] for row in range(20)]))

    def edited(edit):
        document = json.loads(files["means.json"])
        edit(document)
        compact = json.JSONEncoder(separators=(",", ":")).encode
        columns = ",\n".join(f'"{name}": {compact(own)}' for name, own in document["columns"].items())
        head = f'"format": {document["format"]}, "steps": {compact(document["steps"])}'
        return files | {"means.json": f'{{{head}, "columns": {{\n{columns}\n}}}}\n'.encode()}

    assert edited(len) == files
    with pytest.raises(VerificationError):
        verify_view(release, edited(edit))


@pytest.mark.parametrize(
    ("text", "means"),
    [
        (STUDY, True),
        (STUDY + 'labels = "sets"', True),
        (STUDY + "means = false", False),
        (STUDY + 'bounds = "cuts"', False),
        (STUDY + 'form = "centroid"', False),
        (private_text(), False),
    ],
    ids=range(6),
)
def test_means_are_the_default_for_the_generalized_form_with_its_ends(text, means):
    release = release_from_toml(text)
    assert release.view.means == means
    assert ("means = true" in str(describe_view(release, 3))) == means


@pytest.mark.parametrize("other", ['bounds = "cuts"', 'form = "permuted"'])
def test_means_with_another_form_are_refused(other):
    with pytest.raises(InputError, match=r"view\.means goes only with"):
        release_from_toml(f"{STUDY}means = true\n{other}")
