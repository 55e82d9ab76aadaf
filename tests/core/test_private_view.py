"""The differentially private view: its δ, its samples, what it opens, and retries."""

import csv
import itertools
import json
import math
import sqlite3
from collections import Counter
from contextlib import closing

import numpy as np
import pytest
from scipy import stats

from fedanon.core.errors import InputError, RefusedError, VerificationError
from fedanon.core.outputs.private_view import suppress
from fedanon.core.outputs.private_view.cells import Cells
from fedanon.core.outputs.private_view.files import check_sampled, read_sampled, write_sampled
from fedanon.core.outputs.private_view.guarantee import delta_of
from fedanon.core.outputs.private_view.run import admit_sampled, publish_sampled
from fedanon.core.release.load import release_from_toml
from fedanon.core.release.openings import dump
from fedanon.core.release.plan import describe
from fedanon.party.books.budget import Budget
from fedanon.party.node.policy import Policy
from fedanon.party.outputs import private_view as sample
from fedanon.party.outputs.private_view import SiteSample, thinned
from fedanon.party.outputs.statistics import SiteStatistics
from fedanon.party.tables.table import grouped
from tests.support.commands import fedanon
from tests.support.federation import POLICY
from tests.support.releases import STATISTICS, private_release, private_text
from tests.support.world import World

DIAGNOSES = ["asthma", "flu", "=gout", "a, b"]


def table_of(seed, persons=1500):
    random = np.random.default_rng(seed)
    codes = {
        "age": random.integers(0, 101, persons),
        "sex": random.integers(0, 2, persons),
        "diagnosis": random.choice(5, persons, p=[0.5, 0.25, 0.15, 0.09, 0.01]),
    }
    return grouped({name: column.astype(np.int32) for name, column in codes.items()}, persons)


class Federation:
    def __init__(self, folder, sites=3, checked=False):
        self.folder, self.world = folder, World(sites, record=True, checked=checked)
        self.tables = {name: table_of(seed) for seed, name in enumerate(self.world.seating.sites)}
        self.limits = dict.fromkeys(self.tables, (10, 0.1))
        self.dataset = "patients"

    def budget(self, site):
        return Budget(self.folder / site, self.dataset, *self.limits[site])

    def publish(self, release):
        async def member(ctx):
            site = SiteSample(release, self.tables[ctx.me], self.budget(ctx.me)) if ctx.me in self.tables else None
            admitted = await admit_sampled(ctx.step("admit view"), release, site, self.folder / ctx.me)
            return await publish_sampled(ctx.step("view"), release, site, admitted)

        first, *others = self.world.run(member).values()
        assert all(first == other for other in others)
        implied = dump(check_sampled(release, list(self.tables), first.files))
        assert all(dump(run.openings) == implied for run in self.world.runs.values())
        return first.files

    def spent(self):
        return [float(self.budget(site).spent()[0]) for site in self.tables]


def paper_delta(k, rate, epsilon):
    gamma = (math.exp(epsilon) - 1 + rate) / math.exp(epsilon)
    n = np.arange(math.ceil(k / gamma - 1), 30 * math.ceil(k / gamma))
    return stats.binom.sf(np.floor(gamma * n), n, rate).max()


SETTINGS = [
    (k, rate, epsilon)
    for k, rate, epsilon in itertools.product((2, 5, 20, 75), (0.01, 0.05, 0.2, 0.5, 0.99), (0.06, 0.25, 0.7, 2, 5))
    if epsilon >= -math.log(1 - rate)
]


def test_delta_is_the_papers_bound_rounded_up():
    for k, rate, epsilon in SETTINGS:
        expected = paper_delta(k, rate, epsilon)
        assert (
            expected * (1 - 1e-9) <= delta_of(private_release(k, rate=rate, epsilon=epsilon).view) <= expected * 1.0101
        )


def test_delta_allows_for_a_person_at_several_sites():
    row = paper_delta(40, 0.3, 0.5)
    for insiders, factor in ((0, 1 + math.exp(0.5) + math.exp(1)), (1, 3)):
        delta = delta_of(private_release(40, insiders, epsilon=1.5, sites_per_person=3).view)
        assert factor * row <= delta <= factor * row * 1.0101


def test_delta_at_the_extremes():
    assert delta_of(private_release(10_000, rate=0.0001, epsilon=20).view) == 1e-300
    assert delta_of(private_release(10_000, rate=0.99, epsilon=4.61).view) < 1e-20


def true_delta(k, rate, epsilon, rows=1, known=0):
    """The least δ of one cell's published count, for a reader who can subtract `known` sampled persons."""

    def outcomes(persons):
        chances = stats.binom.pmf(np.arange(800), persons, rate)
        return np.append(chances[: max(k - known, 0)].sum(), chances[max(k - known, 0) :])

    pairs = [(outcomes(persons), outcomes(persons + rows)) for persons in range(600)]
    return max(np.maximum(p - math.exp(epsilon) * q, 0).sum() for pair in pairs for p, q in (pair, pair[::-1]))


@pytest.mark.parametrize(("k", "rate", "epsilon", "rows"), [(5, 0.2, 0.25, 1), (20, 0.5, 0.7, 1), (20, 0.3, 1.0, 2)])
def test_delta_bounds_the_true_divergence_but_not_an_insiders(k, rate, epsilon, rows):
    delta = delta_of(private_release(k, rate=rate, epsilon=epsilon, sites_per_person=rows).view)
    assert delta / 1000 < true_delta(k, rate, epsilon, rows) <= delta
    # This is why, with insiders = 1, each site applies the threshold to its own sample.
    assert true_delta(k, rate, epsilon, rows, known=k - 1) >= rate * 0.999 > delta


@pytest.mark.parametrize("chance", [1, 3000, 9900])
def test_sampling_is_binomial(chance, monkeypatch):
    monkeypatch.setattr(sample, "_DRAWS", 50_001)
    counts = np.tile([0, 1, 40, 900], 2000)
    kept = thinned(counts, chance)
    assert ((kept >= 0) & (kept <= counts)).all()

    def fits(rate):
        return stats.binomtest(int(kept.sum()), int(counts.sum()), rate).pvalue > 1e-8

    assert fits(chance / 10_000) and not fits(chance / 10_000 + 0.005)
    assert 0.7 < kept[3::4].var() / stats.binom.var(900, chance / 10_000) < 1.4


@pytest.mark.parametrize(("sites", "insiders"), [(2, 0), (2, 1), (3, 1), (5, 0)])
def test_the_view_is_the_central_one_of_the_samples(sites, insiders, tmp_path, monkeypatch):
    monkeypatch.setattr(sample, "thinned", lambda counts, chance: counts // 3)
    monkeypatch.setattr(suppress, "_WINDOW", 25)
    federation, total = Federation(tmp_path, sites), Counter()
    for table in federation.tables.values():
        own = Counter()
        for age, sex, diagnosis, count in zip(*table.codes.values(), table.counts, strict=True):
            ages = ["[0, 29]", "[30, 59]", "[60, 99]", "?"][sum(age >= edge for edge in (30, 60, 100))]
            own[ages, "FM"[sex], ["asthma", "flu", "'=gout", "a, b", "?"][diagnosis]] += count
        total += {row: count // 3 for row, count in own.items() if count // 3 >= 20 * insiders}
    headings, *rows = csv.reader(federation.publish(private_release(20, insiders))["view.csv"].decode().splitlines())
    assert headings == ["class", "age", "sex", "diagnosis"]
    assert Counter(tuple(row[1:]) for row in rows) == {row: count for row, count in total.items() if count >= 20}
    assert [int(row[0]) for row in rows] == sorted(int(row[0]) for row in rows)
    assert len({row[0] for row in rows}) == len({tuple(row[:3]) for row in rows}) == 6


def test_labels_and_loss():
    release = private_release(edges="{ age = [] }", levels="{ diagnosis = 1 }")
    files = write_sampled(Cells(release), np.array([0, 2, 7]), np.array([20, 20, 40]))
    assert Counter(files["view.csv"].decode().splitlines()[1:]) == {"0,*,F,lung": 20, "0,*,F,?": 20, "1,*,?,other": 40}
    view = read_sampled(release, files)
    assert (view.persons, view.sizes.tolist(), view.losses) == (80, [40, 40], {"age": 1, "sex": 0})


def test_no_message_shows_a_suppressed_count(tmp_path, monkeypatch):
    """Every cell of every site has 3 persons, so any unmasked count or total is a run of small numbers."""
    release = private_release(20, edges="{}")
    codes = dict(zip(release.columns, np.indices((101, 3, 5), np.int32).reshape(3, -1), strict=True))
    counts = np.append(50, np.full(1514, 3))
    monkeypatch.setattr(sample, "thinned", lambda counts, chance: counts)

    def leaks(folder):
        federation = Federation(tmp_path / folder, 4)
        federation.tables = dict.fromkeys(federation.tables, grouped(codes, len(counts), counts))
        federation.publish(release)
        long = [np.frombuffer(sent.data, np.uint8) for sent in federation.world.traffic if len(sent.data) > 1000]
        halves = [np.frombuffer(sent.data, np.uint32) for sent in federation.world.traffic if len(sent.data) == 6060]
        pairs = itertools.combinations(halves, 2)
        return any((data == 0).mean() > 0.05 for data in long) or any(((a + b) < 20).sum() > 3 for a, b in pairs)

    async def open_everything(engine, totals, k):
        return engine.public(await engine.open_sums(totals) >= k)[None]

    assert not leaks("honest")
    monkeypatch.setattr(suppress, "_reaches", open_everything)
    assert leaks("leaky")


def test_a_retry_reuses_its_sample_and_another_release_does_not(tmp_path):
    federation, release = Federation(tmp_path), private_release()
    first = federation.publish(release)
    federation.tables["b"] = table_of(99, 4000)
    assert federation.publish(release) == first
    assert federation.spent() == [1, 1, 1]
    federation.tables["b"] = table_of(1)
    assert federation.publish(release_from_toml(private_text().replace("study", "again"))) != first
    assert federation.spent() == [2, 2, 2]
    assert float(federation.budget("a").spent()[1]) == 2 * delta_of(release.view)
    federation.dataset = "others"
    assert federation.publish(release) != first
    assert federation.spent() == [1, 1, 1]


@pytest.mark.parametrize("limit", [(0.9, 0.1), (10, 1e-12)])
def test_one_short_budget_refuses_and_nobody_pays(limit, tmp_path):
    federation = Federation(tmp_path)
    federation.limits["c"] = limit
    with pytest.raises(RefusedError, match="view refused by c: the release needs"):
        federation.publish(private_release())
    assert federation.spent() == [0, 0, 0]


def test_the_view_and_the_statistics_must_fit_together(tmp_path):
    release, table, budget = (
        release_from_toml(private_text() + STATISTICS),
        table_of(0),
        Budget(tmp_path, "patients", 1.5, 0.1),
    )
    site = SiteSample(release, table, budget)
    site.check(b"view")
    with pytest.raises(RefusedError, match="needs ε = 2,"):
        SiteStatistics(release, table, budget).check(b"statistics")


def test_no_share_leaves_until_all_have_paid_and_a_stopped_run_resumes(tmp_path, monkeypatch):
    federation, charge = Federation(tmp_path), Budget.charge

    def failing(budget, cost, payload):
        if budget._path.parent.name == "c":
            raise RefusedError("another run took the budget")
        return charge(budget, cost, payload)

    with monkeypatch.context() as patch, pytest.raises(RefusedError):
        patch.setattr(Budget, "charge", failing)
        federation.publish(private_release())
    assert not any("cells" in sent.step for sent in federation.world.traffic)
    assert federation.spent() == [1, 1, 0]
    federation.publish(private_release())
    assert any("cells" in sent.step for sent in federation.world.traffic)
    assert federation.spent() == [1, 1, 1]


def test_one_site_cannot_draw_again(tmp_path):
    federation = Federation(tmp_path)
    federation.publish(private_release())
    federation.world.traffic.clear()
    for change, cause in (
        ("UPDATE charges SET payload = randomblob(16)", "another sample"),
        ("DELETE FROM charges", "b no longer has its part"),
    ):
        with closing(sqlite3.connect(tmp_path / "b/budget.sqlite")) as database, database:
            database.execute(change)
        with pytest.raises(RefusedError, match=cause):
            federation.publish(private_release())
    assert not any("cells" in sent.step for sent in federation.world.traffic)


def test_an_empty_site_takes_part_and_an_empty_view_is_refused(tmp_path):
    federation = Federation(tmp_path)
    federation.tables["a"] = table_of(0, 0)
    assert federation.publish(private_release())
    with pytest.raises(RefusedError, match=r"empty\. The budget was charged"):
        federation.publish(private_release(5000))
    assert federation.spent() == [2, 2, 2]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"epsilon": 0.3566}, "needs at least 0.3567"),
        ({"sites_per_person": 3}, "needs at least 1.071"),
        *(({"epsilon": value}, "view.private.epsilon") for value in (0, -1, "nan", "inf", 21)),
        *(({"rate": value}, "view.private.rate") for value in (0, 1, "nan", 0.00001)),
        ({"sites_per_person": 0}, "sites_per_person"),
        ({"k": 2, "epsilon": 20, "sites_per_person": 20}, "δ of 1 or more"),
        ({"k": 10_001}, "view.k"),
        *(({"view": key}, "does not go with") for key in ("l = 2", "t = 0.5", 'form = "centroid"', 'bounds = "cuts"')),
        ({"view": 'persons = "new"'}, "view.persons"),
        ({"column": "alpha = 0.5"}, "columns.diagnosis.alpha"),
        ({"levels": "{ diagnoses = 1 }"}, 'Did you mean "diagnosis"'),
        ({"levels": "{ age = 1 }"}, "Give it edges"),
        ({"edges": "{ sex = [1] }"}, "Give it a level"),
        ({"edges": "{ age = [2020-01-01] }"}, "does not fit"),
        *(({"levels": f"{{ diagnosis = {level} }}"}, "from 0") for level in (-1, 3)),
        *(({"edges": f"{{ age = {edges} }}"}, "does not fit") for edges in ([0], [100], [5, 5], [9, 3], [2.5], ["x"])),
        ({"column": '[columns.n]\nrole = "quasi"\ntype = "number"\nmin = 0\nmax = 999999'}, "Give it edges"),
        (
            {"column": '[columns.n]\nrole = "quasi"\ntype = "number"\nmin = 0\nmax = 99999', "edges": "{}"},
            "the most is",
        ),
    ],
)
def test_settings_outside_the_proof_are_refused(keys, cause):
    with pytest.raises(InputError, match=cause):
        private_release(**keys)


def test_dates_and_stepped_numbers_take_edges():
    more = '[columns.day]\nrole = "quasi"\ntype = "date"\nmin = 2020-01-01\nmax = 2020-12-31\n'
    more += '[columns.height]\nrole = "quasi"\ntype = "number"\nmin = 100\nmax = 200\nstep = 0.5\ntop_coded = true'
    _, _, day, height, _ = Cells(
        private_release(column=more, edges="{ day = ['2020-07-01'], height = [170.5] }")
    ).recodings
    assert list(map(day.label, range(3))) == ["[2020-01-01, 2020-06-30]", "[2020-07-01, 2020-12-31]", "?"]
    assert list(map(height.label, range(3))) == ["[100, 170.5)", "[170.5, inf)", "?"]


@pytest.mark.parametrize(
    "change",
    [
        lambda lines: lines[:-2] + lines[-1:],
        lambda lines: [lines[0], *lines[:0:-1][1:], b""],
        lambda lines: [lines[0], lines[1].replace(b"29", b"28"), *lines[2:]],
        lambda lines: [lines[0], b"7" + lines[1], *lines[2:]],
        lambda lines: [lines[0], b"\xff", *lines[1:]],
        lambda lines: [lines[0], b""],
        lambda lines: lines[1:],
    ],
)
def test_an_altered_view_fails_its_check(change):
    release = private_release()
    lines = write_sampled(Cells(release), np.array([0, 16]), np.array([25, 20]))["view.csv"].split(b"\n")
    assert check_sampled(release, "ab", {"view.csv": b"\n".join(lines)})
    with pytest.raises(VerificationError):
        check_sampled(release, "ab", {"view.csv": b"\n".join(change(lines))})


def test_the_plan_and_the_policy():
    release = release_from_toml(private_text() + STATISTICS)
    plan = " ".join(describe(release).split())
    assert f"δ = {delta_of(release.view):g}" in plan and "only against outsiders" in plan and "the two add up" in plan
    assert "outside differential privacy" not in plan
    insiders = " ".join(describe(private_release(insiders=1, epsilon=1.0000049)).split())
    assert "only against outsiders" not in insiders and "ε = 1.0000049 and" in insiders
    assert "at the sites that sampled 20 or more" in insiders and "at the sites that" not in plan
    policy = Policy.model_validate(POLICY | {"allow_private_view": True})
    assert list(policy.objections(private_release(insiders=1), "hub", 3)) == []
    assert "ε is 2, and the largest allowed is 1" in policy.objections(release, "hub", 3)


def test_through_the_command(tmp_path):
    random, sites = np.random.default_rng(3), []
    for site in "ab":
        rows = [
            f"{random.integers(100)},{random.choice(['F', 'M'])},{random.choice(['flu', 'asthma'])}"
            for _ in range(3000)
        ]
        # A refusal on a cell would be an exact answer.
        (tmp_path / f"{site}.csv").write_text("\n".join(["age,sex,diagnosis", *rows, "140,X,plague"]))
        sites += ["--site", f"{site}={tmp_path / site}.csv"]

    def simulate(text, out, code=0):
        (tmp_path / "release.toml").write_text(text)
        options = ["--out", tmp_path / out, "--state", tmp_path / "state", *["--budget", "1.5"] * (out == "first")]
        return fedanon("simulate", tmp_path / "release.toml", *sites, *options, code=code)

    text = private_text(25, insiders=1)
    assert "sampled persons in 6 classes" in simulate(text, "first").stdout
    assert "at least k times" in fedanon("verify", tmp_path / "first").stdout
    assert "fits the release" in fedanon("check", tmp_path / "release.toml", tmp_path / "a.csv").stdout
    notes = json.loads((tmp_path / "first/manifest.json").read_text())["notes"]["private_view"]
    assert notes["budgets"]["b"]["epsilon_spent"] == 1
    assert "differential" in (tmp_path / "first/report.html").read_text().lower()
    assert "0.5 left" in simulate(text, "again", code=3).stderr


def test_four_seats_open_the_same_cells_from_the_same_samples(tmp_path, monkeypatch):
    monkeypatch.setattr(suppress, "_WINDOW", 16)
    release = private_release(k=20, rate=0.3)
    assert Federation(tmp_path, checked=True).publish(release) == Federation(tmp_path).publish(release)
