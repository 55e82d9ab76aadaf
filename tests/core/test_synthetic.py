"""Synthetic data: its two rounds, what `verify` recomputes, and the rows."""

import itertools
import json
import sys

import numpy as np
import pandas as pd
import pytest

import fedanon
from fedanon.core.errors import InputError, VerificationError
from fedanon.core.outputs.statistics.calibration import gaussian_rho, largest_rho
from fedanon.core.outputs.statistics.queries.blocks import Sensitivity
from fedanon.core.outputs.synthetic import run, tables
from fedanon.core.outputs.synthetic.files import SYNTHETIC, read_synthetic
from fedanon.core.outputs.synthetic.output import SyntheticOutput
from fedanon.core.outputs.synthetic.rows import synthesize
from fedanon.core.release.load import release_from_toml
from fedanon.party.books.budget import Budget
from fedanon.party.node.policy import Policy
from fedanon.party.outputs.base import BudgetedSite
from fedanon.party.outputs.view.rows import SiteRows
from fedanon.scenarios.evaluation.model import model_of
from fedanon.scenarios.evaluation.run import evaluate
from tests.support.commands import in_process
from tests.support.docs import example
from tests.support.releases import statistics_of
from tests.support.statistics_world import table_of
from tests.support.world import World

TEXT = example("docs/researcher/private-tables.md", "[synthetic]")
RELEASE = release_from_toml(TEXT)


def patients(count, seed=0):
    """The old are on the medical ward, and nobody is on the dental one."""
    rng = np.random.default_rng(seed)
    age = rng.integers(8, size=count)
    return {"age": age, "ward": (rng.random(count) > age / 8).astype(int), "visits": rng.integers(4, size=count)}


def publish(folder, world, persons=2000, release=RELEASE, rows=None):
    async def member(ctx):
        site = None
        if ctx.me in ctx.seating.sites:
            own = rows[ctx.me] if rows else table_of(**patients(persons, ord(ctx.me)))
            site = BudgetedSite(SyntheticOutput(release), own, Budget(folder / ctx.me, "data", 10, 1e-4))
        admitted = await run.admit_synthetic(ctx.step("admit"), release, site, folder / ctx.me, 512)
        return await run.publish_synthetic(ctx.step("synthetic"), release, site, admitted)

    return world.run(member)["a"].files


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return publish(tmp_path_factory.mktemp("synthetic"), World(3))


def test_rare_values_are_merged_and_every_pair_is_counted(files):
    measured = read_synthetic(RELEASE, files, 3)
    assert not measured.columns[1].rare[:2].any() and measured.columns[1].rare[2:].any()
    assert len(measured.pairs) == 3
    for counts in tables.by_table(measured.pairs, measured.pair_totals):
        assert counts.sum() == pytest.approx(6000, abs=500) and counts.std() > 0


@pytest.mark.parametrize("step", ["columns/decrypt", "pairs/charge", "pairs/gather", "pairs/decrypt"])
def test_a_run_killed_between_the_rounds_draws_no_new_noise_and_pays_once(tmp_path, step, monkeypatch):
    draws, honest = [], run.noisy_cells
    monkeypatch.setattr(run, "noisy_cells", lambda rows, asked: draws.append(len(asked[0].axes)) or honest(rows, asked))

    def kill(sender, to, payload):
        if sender == "b" and f"synthetic/{step}".encode() in payload:
            raise ConnectionError
        return payload

    with pytest.raises(ConnectionError):
        publish(tmp_path, World(3, alter=kill))
    finished = publish(tmp_path, World(3))
    assert draws.count(1) == 3 and (draws.count(2) == 3 or step == "pairs/charge")
    draws.clear()
    assert publish(tmp_path, World(3), persons=500) == finished and not draws
    charged = [[charge.rho for charge in Budget(tmp_path / site, "data", 10, 1e-4).charges()] for site in "abc"]
    assert charged == [[RELEASE.synthetic.rho, 0]] * 3


@pytest.mark.parametrize("keep", ["", '\nkeep = [["age", "ward"]]', '\nkeep = [["age", "ward", "visits"]]'])
def test_both_rounds_spend_rho_on_the_worst_neighbours_and_half_the_sensitivity_overspends(monkeypatch, keep):
    release = release_from_toml(TEXT.replace("sites_per_person = 1", "sites_per_person = 2" + keep))
    rho = largest_rho(1.0, 1e-9)

    def spent():
        singles = tables.first_round(release, 3, rho)
        columns = [tables.Grouping(one.axes[0].name, np.arange(one.cells) % 3 == 2) for one in singles]
        total = 0
        for table in singles + tables.second_round(release, 3, rho, columns):
            codes = itertools.product((0, 2, 8), range(4), (0, 4))
            persons = [table_of([2], age=[age], ward=[ward], visits=[visits]) for age, ward, visits in codes]
            worst = max((SiteRows(person).histogram(table) ** 2).sum() for person in persons)
            total += gaussian_rho(Sensitivity(2, int(worst), 2), table.noise.scale, 2)
        return total

    assert 0.999 * rho < spent() <= rho
    monkeypatch.setattr(tables, "Sensitivity", lambda l1, squared, changed: Sensitivity(l1 // 2, squared // 4, changed))
    assert spent() > 3 * rho


@pytest.mark.parametrize(
    "edit",
    [
        lambda document: document["columns"][1]["raw"].__setitem__(0, 0),
        lambda document: document["merged"]["ward"].insert(0, 0),
        lambda document: document["pairs"].pop(),
        lambda document: document["pairs"][0].update(deviation=1.0),
        lambda document: document.update(rho=1.0),
        lambda document: document.update(sites=4),
    ],
)
def test_a_second_round_that_does_not_follow_from_the_first_is_a_fault(files, edit):
    def dumped(document):
        return {
            SYNTHETIC: ("{\n" + ",\n".join(f' "{k}": {json.dumps(v)}' for k, v in document.items()) + "\n}\n").encode()
        }

    document = json.loads(files[SYNTHETIC])
    assert dumped(document) == files
    edit(document)
    with pytest.raises(VerificationError):
        read_synthetic(RELEASE, dumped(document), 3)


def test_with_nobody_the_run_still_publishes_and_the_report_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "RARE_DEVIATIONS", 10)
    files = publish(tmp_path, World(3), persons=0)
    assert "no relation was measured" in SyntheticOutput(RELEASE).report(files).warnings[0]
    pytest.importorskip("mbi", reason="the synthetic extra is not installed")
    assert len(synthesize(RELEASE, files, 5, 0).table) == 5


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("delta = 1e-9", "delta = 0.0", "synthetic.delta"),
        ("epsilon = 1.0", "epsilon = 1e-30", "synthetic.epsilon"),
        ("[synthetic]", '[synthetic]\ncolumns = ["age"]', "2 to 24 columns"),
        ("[synthetic]", '[synthetic]\ncolumns = ["age", "wart"]', 'Did you mean "ward"'),
        ("[synthetic]", '[synthetic]\ncolumns = ["age", "age"]', "named twice"),
        ("max = 3 ", "max = 30000 ", "The largest is visits"),
        ("visits =", "Synthetic =", "use this name themselves"),
    ],
)
def test_settings_that_make_no_sense_are_refused(old, new, cause):
    with pytest.raises(InputError, match=cause):
        release_from_toml(TEXT.replace(old, new).replace("delta = 1e-9", "delta = 1e-300"))


def test_a_policy_must_allow_it():
    keys = {
        "launchers": ["hub"],
        "one_row_per_person": True,
        "shares_patients": False,
        "columns": {name: ["statistic"] for name in RELEASE.columns},
    }
    assert list(Policy(**keys).objections(RELEASE, "hub", 3, True)) == ["synthetic data is not allowed"]
    assert not list(Policy(**keys, allow_synthetic=True).objections(RELEASE, "hub", 3, True))


def test_the_plan_warns_of_columns_that_are_too_fine(tmp_path):
    (path := tmp_path / "practice.toml").write_text(TEXT)
    few, many = (" ".join(in_process("plan", path, "--persons", n).stdout.split()) for n in (600, 60_000))
    assert "Most values of age would be merged" in few and "too many cells" not in many and "off by about" in many


def test_without_the_extra_the_error_says_how_to_install_it(files, monkeypatch):
    monkeypatch.setitem(sys.modules, "mbi", None)
    with pytest.raises(InputError, match=r'pip install "fedanon\[synthetic\]"'):
        synthesize(RELEASE, files, None, None)


def test_evaluate_fits_the_users_model_on_synthetic_rows(tmp_path):
    pytest.importorskip("mbi", reason="the synthetic extra is not installed")
    for site in "ab":
        rows = pd.DataFrame(patients(6000, ord(site)))
        rows = rows.assign(age=25 + 10 * rows["age"], ward=np.array(["medical", "surgical"])[rows["ward"]])
        rows.to_csv(tmp_path / f"{site}.csv", index=False)
    release = release_from_toml(TEXT.replace(', "dental"', ""))
    model = model_of(release, "linear", "age", None, ["ward"])
    comparison = evaluate(release, {site: tmp_path / f"{site}.csv" for site in "ab"}, model=model).comparison
    [candidate] = comparison.candidates
    assert candidate.name == "synthetic rows at ε = 1" and 0 < candidate.error < 5


def test_the_documented_release_verifies_and_gives_rows_like_its_cohort(tmp_path):
    pytest.importorskip("mbi", reason="the synthetic extra is not installed")
    rows = pd.DataFrame(patients(12_000))
    rows = rows.assign(age=25 + 10 * rows["age"], ward=np.array(["medical", "surgical"])[rows["ward"]])
    text = TEXT + "[cohort]\nvisits = { min = 1 }\n"
    result = fedanon.simulate(text, {"a": rows[::2], "b": rows[1::2]}, out=tmp_path / "out")
    assert any("first round" in line for line in fedanon.verify(tmp_path / "out").checked)
    assert "3 of 3 pairs were measured" in result.files["report.html"].decode()

    done = in_process("synthesize", tmp_path / "out", "--out", tmp_path / "rows.csv", "--seed", 1)
    assert done.returncode == 0 and "not to be trusted" in done.stderr
    made = pd.read_csv(tmp_path / "rows.csv")
    assert list(made) == ["synthetic", "age", "ward", "visits"] and made["synthetic"].all()
    assert len(made) == pytest.approx((rows["visits"] > 0).sum(), rel=0.03) and (made["visits"] == 0).mean() < 0.02
    medical = (made["ward"] == "medical").groupby(made["age"]).mean()
    assert medical.index.tolist() == [25, 35, 45, 55, 65, 75, 85, 90]
    np.testing.assert_allclose(medical, np.arange(8) / 8, atol=0.1)
    assert result.synthesize(seed=1).to_csv(index=False) == (tmp_path / "rows.csv").read_text()
    assert in_process("synthesize", tmp_path / "out", "--out", tmp_path / "none.csv", "--rows", 0).returncode == 2


TRIAL = """name = "trial"
[columns]
days = { role = "statistic", type = "number", min = 0, max = 995, step = 10 }
died = { role = "statistic", type = "category", values = ["no", "yes"] }
arm = { role = "statistic", type = "category", values = ["A", "B"] }
day = { role = "statistic", type = "date", min = 2020-03-15, max = 2020-05-20, unit = "month" }
[synthetic]
epsilon = 1.0
delta = 1e-9
sites_per_person = 1
"""
KEEP = 'keep = [["days", "died", "arm"]]\n'


def test_a_kept_triple_holds_a_hazard_ratio_and_rows_keep_their_bounds(tmp_path):
    pytest.importorskip("mbi", reason="the synthetic extra is not installed")
    rng, release = np.random.default_rng(0), release_from_toml(TRIAL + KEEP)
    arm, leaving = rng.integers(2, size=6000), rng.uniform(0, 1200, 6000).clip(max=999)
    death = rng.exponential(900 / 2.0**arm)
    codes = {
        "days": np.minimum(death, leaving) // 10,
        "died": death < leaving,
        "arm": arm,
        "day": rng.integers(3, size=6000),
    }
    sites = {site: table_of(**{name: own[at::3] for name, own in codes.items()}) for at, site in enumerate("abc")}
    files = publish(tmp_path, World(3), release=release, rows=sites)
    measured = read_synthetic(release, files, 3)
    assert measured.pairs[0].shape == (16, 3, 3) and len(measured.pairs) == 4
    assert "days with died with arm" in str(SyntheticOutput(release).report(files).sections)
    rows = synthesize(release, files, None, 0).table.dropna()
    rates = (rows["died"] == "yes").groupby(rows["arm"]).sum() / rows.groupby("arm")["days"].sum()
    assert rates["B"] / rates["A"] == pytest.approx(2, rel=0.2)
    assert rows["days"].max() == 992.5 and rows["day"].min() == "2020-03-15"


def test_by_default_what_the_release_studies_is_kept():
    query = {"kind": "hazards", "time": "days", "event": "died", "covariates": ["arm"]}
    assert release_from_toml(TRIAL + statistics_of(query)).document["synthetic"]["keep"] == [["days", "died", "arm"]]
    assert release_from_toml(TRIAL + "keep = []\n" + statistics_of(query)).synthetic.keep == []
    model = '[[model]]\nname = "m"\nevent = "died"\n'
    cox = model + 'kind = "cox"\ntime = "days"\ncovariates = ["arm"]'
    assert release_from_toml(TRIAL + cox).synthetic.keep == [["days", "died", "arm"]]
    logistic = model + 'kind = "logistic"\ncovariates = ["spline(days)", "arm:days"]'
    assert release_from_toml(TRIAL + logistic).synthetic.keep == [["died", "days"], ["died", "arm"]]
    viewed = TRIAL.replace('"statistic"', '"sensitive"', 2).replace('"statistic"', '"quasi"')
    assert release_from_toml(viewed + '[view]\nk = 5\ntogether = [["days", "died"]]').synthetic.keep == [
        ["days", "died"]
    ]


@pytest.mark.parametrize(
    ("keep", "cause"), [('"days", "dead"', "not among its columns"), ('"days", "days"', "twice"), ('"days"', "keep")]
)
def test_a_set_that_cannot_be_kept_is_refused(keep, cause):
    with pytest.raises(InputError, match=cause):
        release_from_toml(f"{TRIAL}keep = [[{keep}]]")
