"""Statistics through `fedanon simulate`: real processes, real sockets, and state that outlives them."""

import asyncio
import csv
import json
import os
import subprocess
from collections import Counter

import numpy as np
import pytest
from scipy import stats

from fedanon.core.errors import RefusedError
from fedanon.party.books.budget import Budget
from fedanon.scenarios.federation.caller import simulate
from fedanon.scenarios.federation.state import DATASET, home_of
from tests.support.commands import COMMAND, fedanon, site_options
from tests.support.federation import Federation
from tests.support.releases import COLUMNS, COUNT, STATISTICS, statistics_release, statistics_text
from tests.support.shared import ADULT, needs_shared, split

# Python runs this at start-up. It ends one node at the worst moment, which no signal from outside could be sure to hit.
DIE_AFTER_CHARGE = """
import os, signal
from fedanon.party.books.budget import Budget
charge = Budget.charge
def charge_and_die(self, cost, payload):
    kept = charge(self, cost, payload)
    if "south" in self._path.parts:
        os.kill(os.getpid(), signal.SIGKILL)
    return kept
Budget.charge = charge_and_die
"""


class Lab:
    """Three sites with 100 rows each and ε = 1 left. A first release makes their key, a short one for speed."""

    def __init__(self, folder):
        self.folder, self.state, self.calls = folder, folder / "state", 0
        self.sites = {name: folder / f"{name}.csv" for name in ("east", "north", "south")}
        for path in self.sites.values():
            path.write_text("g\n" + "a\n" * 100)
        simulate(statistics_release(COUNT), self.sites, folder / "first", self.state, 2, _key_bits=512)

    def start(self, name, epsilon, **environment):
        self.calls += 1
        release, self.out = self.folder / f"{self.calls}.toml", self.folder / f"out{self.calls}"
        release.write_text(statistics_text(COUNT, name=name, epsilon=epsilon))
        command = [*COMMAND, "simulate", release, *site_options(self.sites), "--out", self.out, "--state", self.state]
        return subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, env=os.environ | environment
        )

    def run(self, name, epsilon, **environment):
        process = self.start(name, epsilon, **environment)
        self.said = process.communicate()[1]
        print(self.said)
        return process.returncode

    def budget(self, site):
        return Budget(home_of(self.state, site).state, DATASET, 2, 0)

    def charged(self):
        return [[charge.epsilon for charge in self.budget(site).charges()[1:]] for site in self.sites]


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)


def cells_in(out):
    return json.loads((out / "statistics.json").read_text())["queries"][0]["cells"]


def test_each_launch_is_answered_afresh_and_the_budget_lasts_across_restarts(lab):
    assert lab.run("one", 0.5) == 0
    first = lab.out
    assert json.loads((first / "manifest.json").read_text())["date"] >= lab.budget("east").charges()[0].time[:10]
    lab.sites["south"].write_text("g\n" + "a\n" * 700)
    assert lab.run("one", 0.5) == 0
    assert [cells_in(out)[0]["value"] for out in (first, lab.out)] == pytest.approx([300, 900], abs=50)
    assert lab.run("one", 0.5) == 3 and "0 left" in lab.said and not lab.out.exists()
    assert lab.charged() == [[0.5, 0.5]] * 3
    fedanon("verify", first)


def test_a_node_killed_between_charge_and_send_pays_once_and_sends_what_it_stored(lab):
    (lab.folder / "hook").mkdir()
    (lab.folder / "hook/sitecustomize.py").write_text(DIE_AFTER_CHARGE)
    assert lab.run("one", 0.6, PYTHONPATH=str(lab.folder / "hook")) == 4 and not lab.out.exists()
    run = lab.budget("south").charges()[1].run
    stored = lab.budget("south").stored(run)
    lab.sites["south"].write_text("g\n" + "b\n" * 5000)
    assert lab.run("one", 0.6) == 0 and "south: an earlier attempt at this release stopped" in lab.said
    assert lab.charged() == [[0.6]] * 3 and lab.budget("south").stored(run) == stored
    assert [cell["value"] for cell in cells_in(lab.out)] == pytest.approx([300, 0, 0], abs=50)


def test_two_releases_launched_at_once_cannot_overspend(lab):
    processes = [lab.start("one", 0.6), lab.start("two", 0.6)]
    for process in processes:
        print(process.communicate()[1])
    assert sorted(process.returncode for process in processes) == [0, 3]
    assert lab.charged() == [[0.6]] * 3


def test_two_releases_submitted_to_running_nodes_at_once_cannot_overspend(tmp_path):
    federation = Federation(tmp_path, budget_epsilon=1.0)
    texts = [COLUMNS.replace("study", name) + STATISTICS.replace("1.0", "0.6") for name in ("one", "two")]

    async def both():
        return await asyncio.gather(*map(federation.release, texts), return_exceptions=True)

    [refusal] = [outcome for outcome in federation.test(both) if isinstance(outcome, Exception)]
    assert isinstance(refusal, RefusedError) and "0.4 left" in str(refusal)
    for site in federation.sites:
        assert [c.epsilon for c in Budget(federation.homes[site].state, "patients", 1, 0).charges()] == [0.6]


@needs_shared
@pytest.mark.parametrize(("sites", "insiders"), [(2, 1), (3, 1), (3, 0)])
def test_on_adult_the_error_is_unbiased_and_as_large_as_promised(tmp_path, sites, insiders):
    with ADULT.open() as file:
        rows = list(csv.DictReader(file, dialect=csv.Sniffer().sniff(ADULT.read_text()[:2000], ",;")))
    columns = {"age": {"type": "number", "min": 17, "max": 90}} | {
        name: {"type": "category", "hierarchy": str(ADULT.with_name(f"adult_hierarchy_{name}.csv"))}
        for name in ("education", "occupation")
    }
    release = tmp_path / "release.toml"
    release.write_text(
        statistics_text({"kind": "count", "by": list(columns)}, columns=columns, epsilon=0.1, insiders=insiders)
    )
    simulate(release, split(ADULT, tmp_path / "sites", sites), tmp_path / "out", _key_bits=512)

    cells, counts = cells_in(tmp_path / "out"), Counter(tuple(row[name] for name in columns) for row in rows)
    truths = np.array([counts[tuple(cell["key"])] for cell in cells])
    assert len(cells) > 19_000 and truths.sum() == len(rows)
    errors = np.array([cell["value"] for cell in cells]) - truths
    low, high = np.array([cell["interval"] for cell in cells]).T
    # A twentieth of ε goes to the count of ages that were clamped.
    ratio, coverage = errors.var() / stats.dlaplace.var(0.095), np.mean((low <= truths) & (truths <= high))
    print(f"{len(cells)} cells: mean error {errors.mean():.3f}, variance ratio {ratio:.3f}, coverage {coverage:.3f}")
    # Each bound is over five standard errors wide.
    for some in (errors, errors[truths > 0]):
        assert stats.ttest_1samp(some, 0).pvalue > 1e-7
    assert ratio == pytest.approx(sites / (sites - insiders), rel=0.09)
    assert 0.941 < coverage < 0.963
