"""Models through the real protocol: the books, retries, withdrawals, the policy and `verify`."""

import io
import json
import sqlite3

import numpy as np
import pandas as pd
import pytest

from fedanon import InputError, RefusedError, VerificationError
from fedanon.core.outputs import outputs_of, seated
from fedanon.core.outputs.models.course import Course
from fedanon.core.outputs.models.study import study_of
from fedanon.core.release import openings
from fedanon.core.release.load import release_from_toml
from fedanon.core.release.plan import describe
from fedanon.party.books.budget import Budget
from fedanon.party.books.fits import Fits
from fedanon.party.books.ledger import Ledger
from fedanon.party.outputs.models.answers import Answers
from fedanon.party.outputs.models.site import _who
from fedanon.party.outputs.sides import at_site, forecast
from fedanon.scenarios import histories
from tests.support.federation import policy_with
from tests.support.ledger_world import Stop, stop_at
from tests.support.model_world import USUAL, model, patients, release_of, run
from tests.support.report_world import HOSTILE, ROSTER, SITES, Page
from tests.support.world import World

ROWS, PERSON = patients(500), '[person]\nid = "id"\nscope = "site"'
DEATH = model("logistic", "death", event="died", covariates=["arm"])
SMALL = release_of(DEATH, more=PERSON)
TABLE = model("table", columns=["sex"])
QUICK = release_of(TABLE, more=PERSON)


def entries(folder, site="a"):
    return Fits(folder / site / "state", "data").entries()


def stored_rows(folder):
    with sqlite3.connect(folder / "a/state/fits.sqlite") as database:
        return database.execute("SELECT (SELECT count(*) FROM rows), count(seed) FROM fits").fetchone()


def stopped(folder, release, step, **options):
    with pytest.raises(Stop):
        run(folder, release, ROWS, world := World(SITES, alter=stop_at(step)), **options)
    return world


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder, world = tmp_path_factory.mktemp("models"), World(SITES, record=True)
    release = release_of(
        model("cox", HOSTILE[0], time="days", event="died", covariates=["arm", "spline(age)", "log(creatinine)"]),
        model("table", columns=["age", "arm"], by=["sex"]),
    )
    policies = {"b": {"blur": 1.5}, "c": {"least_k": 12}}
    return folder, release, run(folder, release, ROWS, world, policies), world


def test_the_strictest_policy_sets_the_blur_and_the_report_reads_like_a_paper(made):
    folder, _, files, _ = made
    document, page = json.loads(files["models.json"]), Page(files["report.html"])
    assert (document["blur"], document["least_k"]) == (1.5, 12) and abs(document["complete"] - 500) < 15
    assert "script" not in page.tags and HOSTILE[0] in page.text and not page.warns("does not say")
    assert page.row("Used in every") == [f"{document['complete']}"] and len(page.row("age, mean ± blur (SD)")) == 2
    assert " to " in page.row("log(creatinine)")[-2] and "joint test" in page.row("spline(age)")[-1]
    assert "Efron's method" in page.text and "knots at" in page.text and "not differential privacy" in page.text
    assert [(len(one.models), one.state) for one in entries(folder)] == [(2, "done")] and stored_rows(folder) == (0, 0)


def test_sums_leave_a_site_only_encrypted_and_all_that_is_opened_is_published(made):
    _, release, files, world = made
    assert not any(sent.dtype for sent in world.traffic)
    said = {sent.data for sent in world.traffic if sent.step.startswith("model/") and sent.data.startswith(b'{"')}
    assert all(not any(json.loads(answer).values()) for answer in said) and said
    found = outputs_of(release)[0].verify(ROSTER, SITES, files)
    assert openings.dump(found.openings) == files["opened.jsonl"] and len(found.openings) == 15


def test_verify_notices_any_changed_figure_or_sum(made):
    _, release, files, _ = made
    document = json.loads(files["models.json"])
    rounds = document["rounds"]
    changes = [{name: data.replace(b"1", b"2")} for name, data in files.items() if name.endswith(".csv")]
    for keys in (
        {"rounds": rounds[:-1]},
        {"rounds": [*rounds, [1]]},
        {"rounds": [[*rounds[0], 1], *rounds[1:]]},
        {"rounds": [*rounds[:-1], [10**400] * len(rounds[-1])]},
        {"rounds": [*rounds[:-1], [rounds[-1][0] + 64, *rounds[-1][1:]]]},
        {"rounds": 1},
        {"blur": 0.0},
        {"blur": 1.0},
        {"least_k": "2"},
    ):
        lines = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in (document | keys).items())
        changes.append({"models.json": ("{\n" + ",\n".join(lines) + "\n}\n").encode()})
    assert len(changes) == 13
    for change in changes:
        with pytest.raises(VerificationError):
            outputs_of(release)[0].verify(ROSTER, SITES, files | change)
    with pytest.raises(InputError, match="newer fedanon"):
        outputs_of(release)[0].verify(ROSTER, SITES, files | {"models.json": b'{"format": 2}'})


def test_a_retry_after_the_export_has_changed_opens_nothing_new(tmp_path):
    first = stopped(tmp_path, SMALL, "model/round 5/decrypt").runs["a"].openings
    assert len(first) == 4 and stored_rows(tmp_path)[1] == 1
    changed, world = ROWS.assign(died=np.where(ROWS.arm == "B", "yes", ROWS.died))[100:], World(SITES)
    files = run(tmp_path, SMALL, changed, world)
    assert [one.values for one in world.runs["a"].openings[:4]] == [one.values for one in first]
    assert pd.read_csv(io.BytesIO(files["model-death.csv"])).value[0] < 1.5
    assert [one.state for one in entries(tmp_path)] == ["done"]
    # A new launch of a finished release is a new fit, of the rows as they are now.
    assert json.loads(run(tmp_path, SMALL, changed)["models.json"])["complete"] < 420 and len(entries(tmp_path)) == 2


@pytest.mark.parametrize("is_clamped", [False, True])
def test_a_site_that_understates_the_persons_cannot_tell_which_site_holds_whom(tmp_path, monkeypatch, is_clamped):
    """It shrinks the slots under site a's count. The clamping variant leaves only c's count in the total."""
    rows, blurred = patients(2600).assign(sex="M"), Answers.blurred
    rows["site"] = np.where(rows.index < 50, 1, 0)

    def sent(self, number, questions):
        sums = blurred(self, number, questions)
        if len(self._rows) == 50:
            return [-2350 * USUAL.units, *sums[1:]] if not number else [0] * len(sums)
        return [min(one, 1400 * USUAL.units) for one in sums] if is_clamped and number else sums

    def men(at_c):
        world = World(SITES)
        run(tmp_path, QUICK, rows.assign(site=rows.site.mask(rows.index >= len(rows) - at_c, 2)), world)
        return world.runs["b"].openings[1].values[1] / USUAL.units

    monkeypatch.setattr(Answers, "blurred", sent)
    assert men(400) - men(100) == pytest.approx(300 * is_clamped, abs=15)


def test_one_request_never_gets_a_second_draw(tmp_path):
    seed = stopped(tmp_path, QUICK, "model/round 2").seed
    with pytest.raises(RefusedError, match="cannot go on as it was"):
        run(tmp_path, QUICK, ROWS, World(SITES, seed=seed), {"b": {"blur": 2.0}})
    files = run(tmp_path, QUICK, ROWS, World(SITES, seed=seed))
    assert run(tmp_path, QUICK, ROWS[100:], World(SITES, seed=seed)) == files and len(entries(tmp_path)) == 1


def test_a_stopped_fit_is_given_up_when_someone_withdraws(tmp_path):
    seed = stopped(tmp_path, QUICK, "model/round 2").seed
    (listed := tmp_path / "withdrawn.txt").write_text("\n".join(ROWS.id[ROWS.site == 0][:100]))
    with pytest.raises(RefusedError, match=r"refused by a: .*withdrawn"):
        run(tmp_path, QUICK, ROWS, World(SITES, seed=seed), withdrawn=listed)
    assert stored_rows(tmp_path) == (0, 0)
    assert abs(json.loads(run(tmp_path, QUICK, ROWS, withdrawn=listed)["models.json"])["complete"] - 400) < 12
    assert {tuple(one.state for one in entries(tmp_path, site)) for site in SITES} == {("given up", "done")}


def test_every_model_and_refusal_counts_and_the_officer_sees_the_earlier_ones(tmp_path):
    def foreseen(release, most=3):
        state = tmp_path / "a/state"
        return forecast(release, SITES, Ledger(state, "data"), Budget(state, "data", 0, 0), {"most_fits": most})

    assert not foreseen(SMALL)
    narrow = release_of(DEATH, TABLE, more=f"{PERSON}\n[cohort]\nage = {{ min = 80 }}")
    assert b"too few persons" in run(tmp_path, narrow, ROWS)["model-death.csv"]
    renamed = release_of(
        model("linear", outcome="age", covariates=["end"]),
        end='type = "category", values = ["no", "yes"], from = "DIED"',
    )
    summary, earlier, others, table = foreseen(renamed)
    assert "1 earlier fit" in summary.text and "2 of its 3" in summary.text and not summary.refuses
    assert "died=yes, on arm. At a, b and c. Only persons for whom age is at least 80" in earlier.text
    assert "whoever lacked died or arm" in earlier.text and "1 earlier fit of other" in others.text
    assert "first table of sex" in table.text and "It defined [person] otherwise" in earlier.text
    assert foreseen(narrow)[0].refuses and "otherwise" not in str(foreseen(narrow))
    trimmed = release_of(DEATH, more=PERSON, age='type = "number", min = 18, max = 109, outside = "missing"')
    assert "It defined age otherwise" in foreseen(trimmed)[1].text
    with pytest.raises(RefusedError, match="refused by c: the release has 2 fits, and 1 of the 3"):
        run(tmp_path, narrow, ROWS, policies={"c": {"most_fits": 3}})
    assert len(entries(tmp_path)) == 1


def test_an_earlier_fit_on_a_timeline_is_recalled_with_its_index_and_its_conditions():
    words = _who(release_from_toml(histories.STUDY + histories.MODEL), SITES)
    assert "365 days before" in words and 'for whom earlier_stroke is "no"' in words


def test_persons_at_two_sites_widen_the_intervals_and_a_retry_links_the_stored_ones(tmp_path):
    linked = PERSON.replace('"site"', '"federation"\nconfirm = ["sex"]\n[cohort]\nage = { min = 45 }')
    release, twice = release_of(DEATH, more=linked), ROWS[ROWS.site == 0].assign(site=2)
    rows = pd.concat([ROWS, twice])
    with pytest.raises(Stop):
        run(tmp_path, release, rows, World(SITES, alter=stop_at("model/persons/link"), checked=True))
    files = run(tmp_path, release, ROWS[100:], World(SITES, checked=True))
    document = json.loads(files["models.json"])
    counts = [(rows.age >= 45).sum(), (ROWS.age >= 45).sum()]
    assert [document["complete"], document["persons"]] == pytest.approx(counts, abs=10)
    found = outputs_of(release)[0].verify(ROSTER, SITES, files)
    assert openings.dump(found.openings) == files["opened.jsonl"] and "as linker" in Page(files["report.html"]).text
    unlinked = Course(study_of(release), USUAL)
    for totals in document["rounds"]:
        unlinked.take(totals)
    widened = (
        pd.read_csv(io.BytesIO(files["covariance-death.csv"])).iloc[0, 1] / unlinked.results.models[0].covariance[0, 0]
    )
    assert widened == pytest.approx(3 - 2 * counts[1] / counts[0], abs=0.06) and widened > 1.5
    assert not outputs_of(seated(release, 3, four_seats=False))[0].demands.links_persons


def test_a_site_that_limits_a_numbers_detail_uses_only_its_bins(tmp_path):
    release, rows = release_of(model("table", columns=["bmi"])), ROWS.assign(bmi=25.1)
    policies = {site: {"finest": {"BMI": {"step": 5}}} for site in SITES}
    for keys, mean in ((None, 25.1), (policies, 27.5)):
        table = pd.read_csv(io.BytesIO(run(tmp_path, release, rows, policies=keys)["model-table.csv"]))
        assert table.set_index("statistic").value["mean"] == pytest.approx(mean, abs=0.2)


def test_a_policy_refuses_models_until_it_allows_them_and_each_waits_for_the_officer():
    release = release_of(DEATH, TABLE)
    assert list(policy_with().to_outputs(release)) == ["a model is not allowed"]
    assert not list(policy_with(allow_models=True).to_outputs(release))
    assert "most_fits allows 1" in next(policy_with(allow_models=True, most_fits=1).to_outputs(release))
    with pytest.raises(ValueError, match="blur"):
        policy_with(blur=0.5)
    assert at_site(release)[0].needs_officer(None, None)
    plan = " ".join(describe(release, 2).split())
    assert "not differential privacy" in plan and "2 fits of the number" in plan and "with 2 sites" in plan
