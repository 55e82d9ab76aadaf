"""A running node takes up a changed policy or dictionary, and keeps the old one while the new is faulty."""

import asyncio
import logging
from contextlib import asynccontextmanager

import pytest

from fedanon.core.errors import RefusedError
from fedanon.party.node import reread
from fedanon.party.node.serve import Node
from tests.support.federation import Federation, soon


@pytest.fixture
def federation(tmp_path, monkeypatch):
    monkeypatch.setattr(reread, "POLL_SECONDS", 0.05)
    federation = Federation(tmp_path, approve="manual")
    federation.command_of("north")
    return federation


def change(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@asynccontextmanager
async def north_with_a_waiting_request(federation):
    home = federation.homes["north"]
    served = reread.Served(home)
    node = Node(home.member(), federation.routes["north"], served, 60)
    federation.tasks["north"] = asyncio.create_task(node.serve())
    federation.tasks["reread"] = asyncio.create_task(served.follow(node.site.audit, node.note_rereading))
    run = await federation.submit()
    await soon(lambda: "requested" in federation.events("north"))
    yield run, served


@pytest.mark.parametrize(
    ("file", "old", "new", "reason"),
    [("node.toml", "least_k = 10", "least_k = 25", "least allowed is 25"), ("columns.toml", "99", "98", "column age")],
)
def test_a_request_that_waits_is_judged_again_even_if_it_was_approved(federation, file, old, new, reason):
    async def scenario():
        async with north_with_a_waiting_request(federation) as (run, _):
            await federation.approve(run, ["north"])
            change(federation.homes["north"].path / file, old, new)
            with pytest.raises(RefusedError, match=f"north's policy refuses .*{reason}"):
                await federation.collect(run)

    federation.test(scenario, ["hub"])
    events = federation.events("north")
    assert events[:3] == ["requested", "approved", "policy-reread"] and events[-1] == "refused"


def test_status_shows_a_dictionary_that_was_reread(federation):
    async def scenario():
        async with north_with_a_waiting_request(federation) as (_, served):
            before = served["patients"].dictionary.fingerprint
            assert before in str(federation.relay.presences["north"])
            change(federation.homes["north"].path / "columns.toml", "99", "98")
            await soon(lambda: served["patients"].dictionary.fingerprint != before)
            await soon(lambda: served["patients"].dictionary.fingerprint in str(federation.relay.presences))
            await soon(lambda: "refused" in federation.events("north"))

    federation.test(scenario, ["hub"])


def test_a_faulty_file_leaves_the_old_policy_in_force_and_says_so_once(federation, caplog):
    caplog.set_level(logging.INFO, "fedanon")
    file = federation.homes["north"].node_file

    async def scenario():
        async with north_with_a_waiting_request(federation) as (run, served):
            change(file, "least_k = 10", "least_kk = 25")
            await soon(lambda: "policy-faulty" in federation.events("north"))
            await federation.approve(run)
            assert "view.csv" in await federation.collect(run)
            change(file, "least_kk", "least_k")
            await soon(lambda: served["patients"].policy.least_k == 25)

    federation.test(scenario, ["hub", "south", "west"])
    assert caplog.text.count("The earlier policy stays in force") == 1 and "least_kk" in caplog.text
