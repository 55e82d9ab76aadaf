"""A few of the trials of `python -m tests.deployment.soak`."""

import pytest

pytest.importorskip("resource")

from fedanon.party.books.budget import Budget
from tests.deployment import soak
from tests.deployment.soak import FOUR, TWO, plan, trial
from tests.support.faults import Fault


def test_a_release_outlives_deaths_in_each_phase_and_asks_no_officer(tmp_path):
    faults = [
        Fault("hub", "kill", "key generation", 9),
        Fault("a", "cut", "resumption", 3),
        Fault("b", "kill all", "view", 150),
        Fault("a", "kill", "statistics", 7),
        # By then the others have every signature, and are done.
        Fault("b", "kill", "signing", 8),
    ]
    cast, errors = trial(tmp_path, TWO, faults)
    assert len(cast.struck()) == len(faults) and not errors
    assert not any("approved" in cast.federation.events(site) for site in TWO)


def test_a_seeded_trial(tmp_path):
    cast, _ = trial(tmp_path, *plan(1))
    assert len(cast.struck()) >= 10


@pytest.mark.parametrize("phase", ["admission", "view"])
def test_a_site_with_a_full_disk_sends_nothing_that_it_could_not_write_down(tmp_path, monkeypatch, phase):
    def check(cast):
        journal = cast.journals["d"]
        assert journal.sends("admission") and not any(journal.ciphertexts)
        assert bool(journal.sends("linking") + journal.sends("view")) == (phase == "view")
        assert Budget(cast.federation.homes["d"].state, "patients", 10, 0).spent() == (0, 0)

    monkeypatch.setattr(soak, "_check_books", check)
    [error] = trial(tmp_path, FOUR, [Fault("d", "full disk", phase, 1)])[1]
    assert "d was not ready" in str(error)
