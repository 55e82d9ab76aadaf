"""On four seats, a linked person counts once in statistics, synthetic data and the private view."""

import itertools
import json
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import fedanon
from fedanon.core.errors import FedanonError, InputError, RefusedError
from fedanon.core.outputs import outputs_of, seated
from fedanon.core.outputs.private_view.files import read_sampled
from fedanon.core.outputs.statistics import linked
from fedanon.core.outputs.statistics.calibration import calibrate
from fedanon.core.outputs.statistics.digits import QueryHistogram
from fedanon.core.outputs.statistics.settings import StatisticsSettings
from fedanon.core.outputs.synthetic.files import read_synthetic
from fedanon.core.protocol.linking.matching import weigh_persons
from fedanon.core.protocol.tally import count_rows
from fedanon.core.release.load import release_from_toml
from fedanon.core.release.plan import describe
from fedanon.party.books.budget import Budget
from fedanon.party.books.ledger import Ledger
from fedanon.party.outputs.sides import sides_of
from fedanon.party.tables.read import read_site
from fedanon.protos.message_pb2 import Message
from tests.support.federation import policy_with
from tests.support.releases import statistics_of
from tests.support.report_world import roster_of
from tests.support.statistics_world import queries_in
from tests.support.world import FOUR_SEATS, World

HEAD = """name = "once"
[person]
id = "id"
scope = "federation"
confirm = ["born"]
[columns]
x = { role = "statistic", type = "number", min = -5, max = 40, step = 5 }
g = { role = "statistic", type = "category", values = ["a", "b"] }
"""
COUNT, MEAN = {"kind": "count", "by": ["g"]}, {"kind": "mean", "column": "x"}
KINDS = [
    {"kind": "count"},
    COUNT,
    MEAN,
    {"kind": "sum", "column": "x"},
    {"kind": "variance", "column": "x", "by": ["g"]},
    {"kind": "ranges", "column": "x"},
    {"kind": "survival", "time": "x", "event": "g", "event_is": "b"},
]
PRIVATE = HEAD.replace('"statistic"', '"quasi"') + "[view]\nk = 30\n[view.private]\nepsilon = 2.0\nrate = 0.3\n"


def release_of(text):
    return seated(release_from_toml(text), 3, four_seats=True)


def hospitals(persons=1200, sites="abc"):
    """A quarter are at several sites, with another x at each. Returns the sites' rows, and each person's first."""
    rng, ids = np.random.default_rng(0), np.arange(persons)
    everyone = pd.DataFrame({"id": ids * 7 + 1000, "born": ids % 80, "g": rng.choice(["a", "b"], persons)})
    is_at = [(ids % len(sites) == place) | ((ids % 4 == 0) & (ids // 4 % 3 != place)) for place in range(len(sites))]
    rows = {
        site: everyone[own].assign(x=rng.uniform(-5, 40, own.sum()).round(2))
        for site, own in zip(sites, is_at, strict=True)
    }
    return rows, pd.concat(rows.values()).drop_duplicates("id")


class Killed(Exception):
    pass


class Consortium:
    def __init__(self, folder, seating=FOUR_SEATS[0], persons=1200):
        self.folder, self.world = folder, World(seating, record=True)
        self.rows, self.distinct = hospitals(persons, seating.sites)

    def budget(self, site):
        return Budget(self.folder / site, "data", 1e10, 0.5)

    def publish(self, release, dies_at=None, concludes=False):
        [output], tables = outputs_of(release), {}
        for site, rows in self.rows.items():
            rows.to_csv(self.folder / f"{site}.csv", index=False)
            tables[site] = read_site(release, self.folder / f"{site}.csv")

        def alter(sender, to, payload):
            if (Message.FromString(payload).step, sender) == dies_at:
                raise Killed
            return payload

        async def member(ctx):
            own, site = self.folder / ctx.me, None
            if ctx.me in tables:
                [site] = sides_of(release, tables[ctx.me], Ledger(own, "data"), self.budget(ctx.me)).values()
            admitted = await output.admit(ctx.step("admit"), site, ROSTER, own)
            published = await output.publish(ctx.step(output.table), site, admitted)
            output.conclude(site if concludes else None)
            return published

        self.world.alter, self.world.traffic = alter, []
        first, *others = self.world.run(member).values()
        implied = output.verify(ROSTER, self.world.seating.sites, first.files).openings
        for run in self.world.runs.values():
            assert [(one.step, list(one.values)) for one in run.openings] == [
                (one.step, list(one.values)) for one in implied
            ]
        assert all(other == first for other in others)
        self.notes = first.notes
        return first.files


ROSTER = roster_of()


@pytest.mark.parametrize("seating", FOUR_SEATS)
def test_without_noise_every_kind_is_that_of_the_distinct_persons(tmp_path, seating, monkeypatch):
    monkeypatch.setattr(linked, "_ENTRIES", 10 * 1024)
    consortium, release = Consortium(tmp_path, seating), release_of(HEAD + statistics_of(*KINDS, epsilon=1e9))
    queries = queries_in(consortium.publish(release))
    assert sum(map(len, consortium.rows.values())) >= 1400 and queries[0]["cells"][0]["value"] == 1200
    consortium.distinct.to_csv(tmp_path / "pooled.csv", index=False)
    pooled = read_site(release, tmp_path / "pooled.csv").tables["statistics"]
    for query, noisy in zip(queries, calibrate(release, 3).queries, strict=True):
        assert query["raw"] == pytest.approx(
            np.concatenate(noisy.layout.count(pooled.codes, pooled.counts)), abs=100 * (query["kind"] == "variance")
        )
    assert queries[2]["cells"][0]["value"] == pytest.approx(consortium.distinct["x"].mean(), abs=1e-4)


def test_counts_are_unbiased_and_their_intervals_cover(tmp_path):
    consortium = Consortium(tmp_path)
    cells = [
        query["cells"]
        for query in queries_in(consortium.publish(release_of(HEAD + statistics_of(*[COUNT] * 200, epsilon=200))))
    ]
    truth = np.array([*consortium.distinct["g"].value_counts().sort_index(), 0])
    errors = np.array([[cell["value"] for cell in own] for own in cells]) - truth
    low, high = np.moveaxis([[cell["interval"] for cell in own] for own in cells], -1, 0)
    assert abs(errors.mean()) < 0.6 and 2.8 < errors.std() < 4.2  # three shares, of which two give a scale of 2
    assert 0.92 < ((low <= truth) & (truth <= high)).mean() < 0.995


def test_a_person_is_in_the_cohort_by_the_row_of_their_first_site(tmp_path):
    consortium = Consortium(tmp_path)
    files = consortium.publish(release_of(HEAD + "[cohort]\nx = { min = 20 }\n" + statistics_of(KINDS[0], epsilon=1e6)))
    assert queries_in(files)[0]["cells"][0]["value"] == (consortium.distinct["x"] >= 20).sum()


def dearest_leaving(tmp_path, query, delta):
    """Over every way in which one person can stand at three sites: what their leaving costs, as a share of the budget.

    Returns that for leaving every site, and for leaving only the supplier. The weights and grids are the protocol's.
    """
    release = release_of(HEAD + "[cohort]\nx = { max = 34 }\n" + statistics_of(query, delta=delta))
    ways = pd.DataFrame(itertools.product(["-5", "34.9", "39", "x"], ["a", "b", ""]), columns=["x", "g"])
    ways.assign(id=range(len(ways)), born=1).to_csv(tmp_path / "ways.csv", index=False)
    books = Ledger(tmp_path, "d"), Budget(tmp_path, "d", 10, 1e-5)
    [site] = sides_of(release, read_site(release, tmp_path / "ways.csv"), *books).values()
    calibration, everyone = calibrate(release, 3), site._everyone
    grid = QueryHistogram(calibration.queries[0])
    by_way = [
        grid.counters(count_rows(grid, 0 * own, everyone.codes, own * everyone.counts))
        for own in np.eye(len(ways), dtype=int)
    ]
    scales = np.concatenate([[noisy.noise.scale] * noisy.counters for noisy in calibration.blocks])

    def total(held):
        weights = weigh_persons([np.zeros(int(way is not None), int) for way in held], np.zeros(1, bool), 0)
        return sum((by_way[way] for way, own in zip(held, weights, strict=True) if own.any()), 0 * scales)

    moves = []
    for held in itertools.product([None, *range(len(ways))], repeat=3):
        supplier = next((place for place, way in enumerate(held) if way is not None), 0)
        moves.append([total(held), total(held) - total([*held[:supplier], None, *held[supplier + 1 :]])])
    moves = np.array(moves) / scales
    return ((moves**2).sum(axis=2) / 4 / calibration.rho if delta else np.abs(moves).sum(axis=2)).max(axis=0)


@pytest.mark.parametrize(("query", "delta"), [*((query, 0) for query in KINDS), (COUNT, 1e-6), (KINDS[4], 1e-6)])
def test_leaving_every_site_or_only_the_supplier_stays_within_the_budget(tmp_path, query, delta):
    everywhere, supplier = dearest_leaving(tmp_path, query, delta)
    assert 0.2 < everywhere <= supplier <= 1 + 1e-9


def test_the_noise_of_adding_and_removing_would_not_cover_leaving_the_supplier(tmp_path, monkeypatch):
    monkeypatch.setattr(StatisticsSettings, "replaces", False)
    assert dearest_leaving(tmp_path, COUNT, 0) == pytest.approx([1, 2])


NOISY = HEAD + statistics_of({"kind": "sum", "column": "x", "by": ["g"]}, COUNT, epsilon=0.01)


@pytest.mark.parametrize("step", ["link", "noise", "name", "all kept", "bind", ""])
def test_a_retry_draws_no_new_noise_and_opens_no_second_total(tmp_path, step, monkeypatch):
    draws, drawn = [], linked._drawn
    monkeypatch.setattr(linked, "_drawn", lambda noises: draws.append(drawn(noises)) or draws[-1])
    consortium, release = Consortium(tmp_path, persons=120), release_of(NOISY)
    with pytest.raises(Killed):
        consortium.publish(release, dies_at=(f"statistics/{step}".rstrip("/"), "b"))
    consortium.rows["a"] = consortium.rows["a"][consortium.rows["a"]["id"] != 1000 + 7 * 3]
    first = consortium.publish(release)
    noise = sum(np.frombuffer(own, np.int64) for own in draws)
    persons = sum(queries_in(first)[1]["raw"]) - noise[-3:].sum()
    assert len(draws) == 3 and persons in {"": [120], "bind": [120], "all kept": [119, 120]}.get(step, [119])
    consortium.rows["a"] = consortium.rows["a"][:5]
    assert consortium.publish(release, concludes=True) == first and len(consortium.budget("a").charges()) == 1
    assert consortium.publish(release) != first and len(draws) == 6


def test_a_seat_that_denies_its_shares_gets_no_second_total_under_the_same_noise(tmp_path):
    consortium, release = Consortium(tmp_path, persons=120), release_of(NOISY)
    first = consortium.publish(release)
    for member in ("a", "b", "coordinator"):
        with closing(sqlite3.connect(tmp_path / member / "totals.sqlite")) as database, database:
            database.execute("DELETE FROM opened")
            database.execute("DELETE FROM shares")
    with pytest.raises(RefusedError, match="Launch it again"):
        consortium.publish(release)
    assert "statistics" not in {sent.step for sent in consortium.world.traffic}
    assert consortium.publish(release) != first and len(consortium.budget("c").charges()) == 2


def test_ids_that_are_not_shared_are_refused_before_any_charge_or_else_warned_of(tmp_path):
    consortium = Consortium(tmp_path)
    consortium.rows = {site: rows.assign(id=np.arange(len(rows)) + 1) for site, rows in consortium.rows.items()}
    with pytest.raises(FedanonError, match="does not mean the same person"):
        consortium.publish(release_of(NOISY))
    assert not consortium.budget("a").charges()
    for _ in range(2):
        consortium.publish(release_of(NOISY.replace('["born"]', "[]")))
        assert consortium.notes["statistics"]["ids_look_local"]


def test_synthetic_data_counts_each_person_once_in_both_rounds(tmp_path):
    consortium, release = Consortium(tmp_path), release_of(HEAD + "[synthetic]\nepsilon = 1e5\ndelta = 1e-9\n")
    measured = read_synthetic(release, consortium.publish(release))
    assert sum(measured.single_totals) == 2 * 1200 and sum(measured.pair_totals) == 1200


@pytest.mark.parametrize("insiders", [0, 1])
def test_the_private_view_samples_each_person_once_and_a_retry_gives_the_same(tmp_path, insiders):
    release = release_of(PRIVATE.replace("k = 30", f"k = 100\ninsiders = {insiders}") + "edges = { x = [] }")
    consortium = Consortium(tmp_path, persons=12_000)
    rare = pd.DataFrame({"id": range(540), "born": 1, "g": "", "x": 0})
    consortium.rows = {
        site: pd.concat([rows, rare[place::3]]) for place, (site, rows) in enumerate(consortium.rows.items())
    }
    files = consortium.publish(release)
    view = read_sampled(release, files)
    assert view.counts[:2].sum() == pytest.approx(3600, abs=250)
    assert len(view.counts) == 3 - insiders, "no one site has k of the rare, but all together do"
    assert consortium.publish(release, concludes=True) == files != consortium.publish(release)


def test_the_roster_decides_what_is_counted():
    text = HEAD + statistics_of(COUNT)
    unstated = text.replace("sites_per_person = 1\n", "")
    limits = [
        seated(release_from_toml(one), 3, four).statistics.sites_per_person
        for one in (text, unstated)
        for four in (True, False)
    ]
    assert limits == [None, 1, None, 3]
    plans = [" ".join(describe(release_from_toml(unstated), 3, four).split()) for four in (True, False)]
    assert "each counts once" in plans[0] and "an altered linker" in plans[0] and "count rows, not persons" in plans[1]
    with pytest.raises(InputError, match="sites_per_person: is required unless"):
        release_from_toml(unstated.replace('"federation"\nconfirm = ["born"]', '"site"'))


@pytest.mark.parametrize(
    ("four_seats", "shares", "limit", "refused"),
    [(True, True, 1, False), (False, True, 2, True), (False, True, 3, False), (False, False, 1, False)],
)
def test_unless_persons_count_once_a_policy_takes_them_to_be_at_every_site(four_seats, shares, limit, refused):
    release = release_from_toml(HEAD + statistics_of(COUNT, sites_per_person=limit))
    objections = policy_with(shares_patients=shares).objections(release, "hub", 3, four_seats)
    assert any("sites_per_person must be 3" in one for one in objections) == refused


def test_through_the_command(tmp_path):
    rows, _ = hospitals(3000)
    text = HEAD + statistics_of(KINDS[0]) + "[synthetic]\nepsilon = 1.0\ndelta = 1e-9\n"
    result = fedanon.simulate(text, rows, out=tmp_path / "out")
    assert fedanon.verify(tmp_path / "out").seats == 4
    assert result.statistics["q0"]["value"][0] == pytest.approx(3000, abs=20)
    assert json.loads(result.files["statistics.json"])["counts"] == "persons"
    assert b"as linker" in result.files["report.html"] and b"decryption key" not in result.files["report.html"]
