"""An officer is told what the ledger or the budget will refuse, before approving."""

import pytest

from fedanon.core.errors import RefusedError
from fedanon.core.net.request import make_offer, read_offer
from fedanon.core.release.load import release_from_toml
from fedanon.party.books.budget import Budget, Cost
from fedanon.party.books.ledger import Ledger
from fedanon.party.outputs.sides import forecast, room_after
from tests.support.commands import in_process
from tests.support.federation import Federation
from tests.support.ledger_world import ALL, COLUMNS, FEBRUARY, FINER, JANUARY, NEW, Stop, publish, release, stop_at

COUNT = release_from_toml(
    f'name = "n"\n{COLUMNS}\n[statistics]\nepsilon = 0.75\nsites_per_person = 1\n'
    '[[statistics.query]]\nname = "all"\nkind = "count"'
)


def told(state, spec, sites="abc", dataset="data"):
    return forecast(spec, tuple(sites), Ledger(state / "a", dataset, "rows.csv"), Budget(state / "a", dataset, 1, 0))


@pytest.mark.parametrize(
    ("spec", "sites", "dataset", "refuses"),
    [
        (FINER, "abc", "data", True),
        (ALL, "ab", "data", True),
        (ALL, "abc", "data", False),
        (NEW, "abc", "data", False),
        (NEW, "ab", "data", True),
        (release('k = 5\npersons = "new"', id="other"), "abc", "data", True),
        (release(scope="site"), "abc", "copy", True),
    ],
)
def test_the_forecast_is_what_the_run_then_says(tmp_path, spec, sites, dataset, refuses):
    assert told(tmp_path, ALL) == []
    publish(tmp_path, ALL, JANUARY, source="rows.csv")
    refusals = [one.text for one in told(tmp_path, spec, sites, dataset) if one.refuses]
    assert bool(refusals) == refuses
    tables = {site: (FEBRUARY if spec is NEW else JANUARY)[site] for site in sites}
    if refuses:
        with pytest.raises(RefusedError) as refusal:
            publish(tmp_path, spec, tables, dataset, "rows.csv")
        assert refusals[0].partition(": ")[2] in str(refusal.value)
    else:
        publish(tmp_path, spec, tables, dataset, "rows.csv")


def test_a_stopped_view_and_an_override_are_pointed_out(tmp_path):
    with pytest.raises(Stop):
        publish(tmp_path, ALL, JANUARY, alter=stop_at("view/link"))
    assert "from the rows stored then" in told(tmp_path, ALL)[0].text
    assert told(tmp_path, NEW)[0].refuses
    Ledger(tmp_path / "a", "data").override(NEW.digest, "It can wait")
    assert [(one.refuses, "It can wait" in one.text) for one in told(tmp_path, NEW)] == [(False, True)]


@pytest.mark.parametrize(("name", "refuses"), [("n", False), ("another", True)])
def test_a_budget_is_sure_to_refuse_only_what_cannot_be_a_retry(tmp_path, name, refuses):
    assert told(tmp_path, COUNT) == []
    budget = Budget(tmp_path / "a", "data", 1, 0)
    assert room_after(COUNT, budget)[0].endswith(
        "ε = 0.75 of this site's budget, which then has room for 0 more releases like it."
    )
    budget.charge(Cost(b"run", name, "statistics", 0.75, 0), b"")
    assert told(tmp_path, COUNT)[0].refuses
    budget.note_latest(b"subject", b"run")
    assert [(one.refuses, "0.25 left" in one.text) for one in told(tmp_path, COUNT)] == [(refuses, True)]


def test_approve_says_it_in_the_list_and_before_it_asks(tmp_path):
    federation = Federation(tmp_path)
    home, hub = federation.homes["north"], federation.homes["hub"].member()
    home.node_file.write_text('coordinator = "hub:1"\n[datasets.p]\nsource = "p"\npolicy = {}')
    run, offer = make_offer(hub, COUNT, hub.roster.sites, "p")
    federation.approvals("north").receive(job := read_offer(hub.roster, run, offer), offer)
    assert "ledger or budget will refuse it" in in_process("approve", home.path).stdout
    assert "budget will refuse it" in in_process("approve", home.path, job.subject[:40]).stdout
