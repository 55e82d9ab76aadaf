"""How far one row moves a model's sums, and how much noise every combination of its rounds keeps."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.models import category
from fedanon.core.outputs.models import regressions
from fedanon.core.outputs.models.course import Course
from fedanon.core.outputs.models.questions import Counts, Score
from fedanon.core.outputs.models.study import study_of
from fedanon.core.release.plan import describe
from fedanon.party.outputs.models import hazards, scores
from fedanon.party.outputs.models.answers import Answers
from fedanon.party.outputs.models.rows import Rows
from fedanon.scenarios.attacks import differencing
from fedanon.scenarios.fitting import sites_of
from tests.support.model_world import USUAL, course_of, model, patients, read, release_of

COVARIATES = ["arm", "age", "nodes", "spline(bmi)", "age:sex"]
RELEASE = release_of(
    model("linear", outcome="systolic", covariates=COVARIATES),
    model("logistic", event="died", covariates=COVARIATES),
    model("poisson", outcome="visits", time="days", covariates=COVARIATES),
    model("cox", time="days", entry="start", event="died", covariates=COVARIATES),
    model("table", columns=["age", "sex", "bmi"], by=["died"]),
)
STUDY = study_of(RELEASE)
# How far docs/developer/attacks.md says that a row moves a regression's sums, in bounds: usually, and if a site lies.
MOVES = {False: 2, True: 6}


@pytest.fixture(scope="module")
def asked():
    """A small site's rows, the same as extreme as they can be, and a whole fit's questions."""
    rows = patients(600)
    codes, course, questions = read(RELEASE, rows), Course(STUDY, USUAL), []
    sites = [Answers(Rows(STUDY, own), bytes([n]) * 32, USUAL) for n, own in enumerate(codes)]
    while course.questions:
        questions += course.questions
        sent = [site.blurred(len(course.rounds), course.questions) for site in sites]
        course.take(list(map(sum, zip(*sent, strict=True))))
    ends = {"age": (18, 110), "nodes": (0, 200), "bmi": (10, 80), "systolic": (0, 400), "visits": (0, 500)}
    ends |= {"days": (200, 2000), "start": (0, 200)}
    random = np.random.default_rng(0)
    for name, both in ends.items():
        rows[name] = np.where(random.random(len(rows)) < 0.4, random.choice(both, len(rows)), rows[name])
    return codes[2], read(RELEASE, rows)[0], questions


def moves(asked, is_steered, trials, seed=0):
    """By kind of sum, the most that adding one row moved it. A site that lies can set any coefficients and scales."""
    (site, extreme, questions), random, most = asked, np.random.default_rng(seed), {}
    for _ in range(trials):
        size, target = random.choice([0, 1, 5, 30, 90, 90]), random.integers(len(extreme["age"]))
        before = {name: codes[:size] for name, codes in site.items()}
        after = {name: np.append(codes, extreme[name][target]) for name, codes in before.items()}
        one, other = (Answers(Rows(STUDY, rows), b"", USUAL) for rows in (before, after))
        last_scores = {question.model: question for question in questions if isinstance(question, Score)}
        for question in [*(own for own in questions if not isinstance(own, Score)), *last_scores.values()]:
            if is_steered and isinstance(question, Score):
                basis, terms = question.basis, len(question.coefficients)
                wild = random.normal(0, 10 ** random.choice([0, 0.5, 1, 2, 25]), terms) * (random.random(terms) < 0.4)
                stretch = 10 ** random.choice([-1, 0, 0.5, 1, 12])
                basis = replace(
                    basis, mixing=basis.mixing * stretch, middle=basis.middle * stretch + random.normal(0, 1)
                )
                question = replace(question, basis=basis, coefficients=wild)
            kind = question.model.kind if isinstance(question, Score) else "described"
            moved = np.abs(one.exact(question)[0] - other.exact(question)[0]).max()
            most[kind] = max(most.get(kind, 0), moved)
    return most


@pytest.mark.parametrize("is_steered", [False, True])
def test_a_row_moves_a_count_or_moment_by_at_most_its_bound_and_a_regression_by_a_few(asked, is_steered):
    most = moves(asked, is_steered, 60)
    assert most.pop("described") == pytest.approx(1, abs=1e-9)
    assert len(most) == 4 and all(0.5 < moved < MOVES[is_steered] + 1e-3 for moved in most.values()), most


def test_a_rows_own_part_is_within_the_bound(asked, monkeypatch):
    _, extreme, questions = asked
    weighted, parts = scores.Stratum._weighted, []

    def watched(self, weights):
        parts.append((self.terms, weights))
        return weighted(self, weights)

    monkeypatch.setattr(scores.Stratum, "_weighted", watched)
    site, largest = Answers(Rows(STUDY, extreme), b"", USUAL), []
    for question in (one for one in questions if isinstance(one, Score)):
        parts.clear()
        site.exact(question)
        *weights, (terms, residuals) = parts
        largest.append(np.abs(terms * residuals).max())
        assert all(own.max() <= question.weight for _, own in weights)
    assert len(largest) == 36 and 0.99 < max(largest) <= 1 + 1e-6


def test_without_its_cap_one_person_takes_over_a_cox_models_risk_sets(asked, monkeypatch):
    capped = hazards.RiskSets.__init__
    monkeypatch.setattr(hazards.RiskSets, "__init__", lambda self, *own: capped(self, *own[:3], own[3] * 1e6))
    assert moves(asked, True, 60)["cox"] > MOVES[True] + 1


def least_noise(asked):
    """What the other two sites' noise leaves in the mean of all rounds, and in the difference of two, in draws."""
    site, _, questions = asked
    question = next(one for one in questions if isinstance(one, Score))
    noise = []
    for _ in range(40):
        others = sites_of(STUDY, [site, site], USUAL)
        sent = [np.sum([own.blurred(n, [question]) for own in others], axis=0) for n in range(9)]
        noise.append((np.array(sent) / USUAL.units - 2 * others[0].exact(question)[0]) / question.sizes)
    assert question.sizes.min() >= 1
    rounds = np.array(noise).swapaxes(0, 1).reshape(9, -1)
    covariance = rounds @ rounds.T / rounds.shape[1]
    # Of all weights that add up to 1, and of all weights whose squares do.
    return 1 / np.linalg.pinv(covariance + 1e-9 * np.eye(9)).sum(), np.linalg.eigvalsh(covariance).min()


def test_no_combination_of_rounds_has_less_noise_than_one_draw_even_for_a_site(asked, seeded_noise):
    averaged, subtracted = least_noise(asked)
    assert 1 < averaged < 1.25 and 0.85 < subtracted < 1.1


@pytest.mark.parametrize(("draw", "lacks"), [("lasting", 0), ("fresh", 1)])
def test_without_either_draw_some_combination_has_less(asked, monkeypatch, draw, lacks):
    monkeypatch.setattr(Answers, draw, lambda self, question, *_: np.zeros(question.sums))
    assert least_noise(asked)[lacks] < 0.2


def test_counts_and_moments_get_both_draws_and_a_share_of_a_large_sampling_error(asked, seeded_noise):
    site, _, questions = asked
    described = list({one.label: one for one in questions if not isinstance(one, Score)}.values())
    [own], large = sites_of(STUDY, [site], USUAL), {name: np.tile(codes, 300) for name, codes in site.items()}
    exact = np.concatenate([own.exact(one)[0] for one in described])
    noise = [sites_of(STUDY, [site], USUAL)[0].blurred(0, described) for _ in range(20)]
    assert np.std(np.array(noise) / USUAL.units - exact) == pytest.approx(np.sqrt(2 / (USUAL.sites - 1)), rel=0.06)
    counts, share = sites_of(STUDY, [large], USUAL)[0].exact(described[1])
    assert share[0] == pytest.approx(0.07 * np.sqrt(counts[0] * (1 - counts[0] / len(large["age"])))) and share[0] > 3


def test_a_rare_value_is_counted_once_however_many_terms_have_it(monkeypatch, seeded_noise):
    rows = patients(600)
    rows["rare"], terms = (rows.index == 0) * 1, ["arm", "rare", "rare:sex", "rare:arm", "rare:age", "sex:arm"]
    release = release_of(model("cox", time="days", event="died", covariates=terms), rare=category(0, 1))
    codes, exact, asked = read(release, rows), Answers.exact, []
    monkeypatch.setattr(Answers, "exact", lambda self, question: asked.append(question) or exact(self, question))

    def cells():
        asked.clear()
        [fit] = course_of(release, codes).results.models
        counted = [cell for one in dict.fromkeys(asked) if isinstance(one, Counts) for cell in one.cells]
        return fit, [cell for cell in counted if any(level.column.name == "rare" for level in cell)]

    fit, of_rare = cells()
    assert len(of_rare) == 1 and len(fit.left_out) == 5
    monkeypatch.setattr(regressions, "_is_common", lambda cell, counts, *_: cell in counts and len(cell) == 1)
    assert len(cells()[1]) == 5


def test_one_pair_of_aimed_fits_is_right_at_most_seven_times_in_ten(seeded_noise):
    launcher, site, _ = differencing.guessed(differencing.evidence(differencing.ONE_TERM, 150))
    assert 0.55 < launcher <= 0.7 and 0.55 < site <= 0.7
    exact = replace(USUAL, blur=0, of_sampling_error=0, units=2**20)
    assert differencing.guessed(differencing.evidence(differencing.ONE_TERM, 1, exact)) == (1, 1, 1)


def test_columns_that_only_one_person_has_need_no_second_fit_as_the_plan_warns(seeded_noise):
    assert min(differencing.from_one_fit(10)) >= 0.9
    assert "needs only one fit" in " ".join(describe(RELEASE, 3).split())
