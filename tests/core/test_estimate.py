"""`plan --persons`, and the time left in a run."""

import re

import numpy as np
import pytest

from benchmarks import estimates
from fedanon.core.outputs.base import Scale
from fedanon.core.outputs.view.tree.pace import Pace
from fedanon.core.release.estimate import estimate
from fedanon.core.release.load import release_from_toml
from tests.support.commands import in_process
from tests.support.releases import STATISTICS, STUDY, private_release


@pytest.mark.parametrize("case", list(estimates.unfitted()), ids=lambda case: case.name)
def test_recorded_runs_that_the_estimates_were_not_fitted_to_are_within_the_factor(case):
    assert case.name in estimates.RECORDED.read_text()
    assert estimates.compared(case, run=False) <= estimates.FACTOR


@pytest.mark.parametrize("persons", [1, 5000, 2**32])
def test_every_part_has_an_estimate_and_the_round_trip_adds_to_the_time(persons):
    for release in (release_from_toml(STUDY + STATISTICS), private_release()):
        near, far = (estimate(release, Scale(persons, round_trip=seconds)) for seconds in (0, 0.1))
        assert near.rounds > 10 and not any("no estimate" in remark for remark in near.remarks)
        assert far.seconds - near.seconds == pytest.approx(0.1 * near.rounds, abs=0.1)


def test_the_plan_shows_it_only_when_asked(tmp_path):
    (path := tmp_path / "study.toml").write_text(STUDY)
    assert "Rounds:" not in in_process("plan", path).stdout
    shown = in_process("plan", path, "--persons", 50000, "--round-trip", 100).stdout
    assert all(f"{label}: about" in shown for label in ("Time", "Traffic", "Rounds", "Memory")) and "100 ms" in shown
    for wrong in (["--persons", 0], ["--persons", 9, "--round-trip", "nan"], ["--round-trip", 5]):
        assert in_process("plan", path, *wrong).returncode == 2


def test_the_time_left_is_about_right_when_every_level_takes_as_long():
    persons, levels, now, ratios = 30_000, 18, [0.0], []
    pace = Pace(persons, 10, lambda: now[0])
    assert "left" not in pace.at_level(1, np.array([persons]))
    sizes = np.array([persons])
    for level in range(2, levels - 3):
        now[0] += 3
        sizes = np.concatenate([sizes * 0.63, sizes * 0.37]).astype(int)
        sizes = sizes[sizes >= 20]
        [seconds] = re.findall(r"about (\d+) seconds left", pace.at_level(level, sizes))
        ratios.append(int(seconds) / (3 * (levels - level)))
    assert min(ratios) > 0.4 and max(ratios) < 2.5


def test_statistics_beside_synthetic_data_make_the_key_once():
    synthetic = "\n[synthetic]\nepsilon = 1.0\ndelta = 1e-9\nsites_per_person = 1\n"
    remarks = estimate(release_from_toml(STUDY + STATISTICS + synthetic), Scale(1000)).remarks
    assert sum("make its key" in remark for remark in remarks) == 1
