"""A short run of `python -m tests.deployment.life`."""

import pytest

from fedanon.party.node.history import Comparison
from tests.deployment.life import STEPS, Life

STORY = ["launch", "backup", "patients", "launch", "restore", "patients", "launch"]


def test_a_seeded_life(tmp_path):
    """Every kind of step at least once. The seed chooses the sites, the releases and the moments."""
    steps = ["join", "launch", "backup", "patients", "kill", "withdraw", "new keys", "launch", "restore", "override"]
    steps += ["move a seat", "leave", "patients", "backup in a run", "kill", "launch"]
    tally = Life(tmp_path, seed=1).live(steps)
    assert tally.keys() >= {*STEPS, "way on: catch up"} and tally["finished releases"] >= 4


def test_a_life_would_show_persons_who_are_published_twice(tmp_path, monkeypatch):
    is_behind = Comparison.is_behind
    monkeypatch.setattr(Comparison, "is_behind", lambda *given: is_behind(*given) and False)
    monkeypatch.setattr(Life, "_any_release", lambda life: life.monthly(False))
    with pytest.raises(AssertionError, match="are in two views"):
        Life(tmp_path, seed=1).live(STORY)
