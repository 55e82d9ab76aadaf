"""A few of the trials of `python -m tests.deployment.soak`."""

import pytest

pytest.importorskip("resource")

from fedanon.party.books.budget import Budget
from tests.deployment.soak import FOUR, TWO, trial
from tests.support.faults import Fault


@pytest.mark.parametrize(
    ("sites", "fault"),
    [
        (TWO, Fault("hub", "kill", "key generation", 9)),
        (FOUR, Fault("d", "cut", "linking", 1)),
        (TWO, Fault("b", "kill", "view", 60)),
        (TWO, Fault("a", "kill", "statistics", 7)),
    ],
    ids=lambda value: f"{value.kind} in {value.phase}" if isinstance(value, Fault) else len(value),
)
def test_a_fault_leaves_the_books_right_and_a_retry_finishes(tmp_path, sites, fault):
    assert trial(tmp_path, sites, fault)[1].exit_code == 4


@pytest.mark.parametrize("phase", ["admission", "view"])
def test_a_site_with_a_full_disk_sends_nothing_that_it_could_not_write_down(tmp_path, monkeypatch, phase):
    from tests.deployment import soak

    def check(cast):
        journal = cast.journals["d"]
        assert journal.sends("admission") and not any(journal.ciphertexts)
        assert bool(journal.sends("linking") + journal.sends("view")) == (phase == "view")
        assert Budget(cast.federation.homes["d"].state, "patients", 10, 0).spent() == (0, 0)

    monkeypatch.setattr(soak, "_check_books", check)
    assert "d was not ready" in str(trial(tmp_path, FOUR, Fault("d", "full disk", phase, 1))[1])
