"""Each site stays in charge: its policy, its officer's approval, and the audit log of both."""

import asyncio
import json
import sqlite3
from contextlib import closing

import pytest

from fedanon.core.errors import InputError, MemberError, RefusedError
from fedanon.core.net.request import make_offer, read_offer
from fedanon.core.protocol.context import Context
from fedanon.core.release.load import release_from_toml
from fedanon.core.storage.files import load_file
from fedanon.party.node.config import SiteSettings
from fedanon.party.node.policy import NO_PERSON, THREE_SEATS, UNLINKED, Policy
from fedanon.protos.relay_pb2 import Frame, Outcome
from tests.support.commands import fedanon
from tests.support.federation import POLICY, Federation, policy_with, settled, soon
from tests.support.releases import COLUMNS, PERSON, STATISTICS, STUDY

PRIVATE = "[view]\nk = 30\n[view.private]\nepsilon = 1.0\nrate = 0.3\nsites_per_person = 1\n"
LOCAL = '[person]\nid = "id"\nscope = "site"\n'
BY_AGE = STATISTICS.replace('by = ["diagnosis"]', 'by = ["age"]')


@pytest.mark.parametrize(
    ("text", "policy", "objection"),
    [
        (STUDY, {"launchers": ["ann"]}, "hub may not launch"),
        (STUDY, {"fewest_sites": 4}, "the fewest allowed is 4"),
        (STUDY, {"least_k": 11}, "k is 10"),
        (STUDY, {"least_l": 3}, "diagnosis needs l = 3"),
        (STUDY.replace("l = 2", ""), {}, "diagnosis needs l = 2"),
        (
            STUDY.replace('role = "sensitive"', 'role = "sensitive"\nl = 2').replace("10\nl = 2", "10\nl = 3"),
            {"least_l": 3},
            "needs l = 3",
        ),
        (STUDY.replace('"sensitive"', '"quasi"').replace("l = 2", ""), {}, 'diagnosis may not have the role "quasi"'),
        (STUDY.replace("max = 99", 'max = 99\nbirth_date = "born"\nage_on = "2024-01-01"'), {}, "born may not"),
        (STUDY + BY_AGE, {}, 'age may not have the role "statistic"'),
        (STUDY + "insiders = 0", {}, "insiders = 0"),
        (COLUMNS + STATISTICS.replace("1.0", "1.0\ninsiders = 0"), {}, "insiders = 0"),
        (STUDY + 'form = "centroid"', {}, 'form = "centroid"'),
        (COLUMNS + PRIVATE, {}, "a differentially private view is not allowed"),
        (COLUMNS + PRIVATE + STATISTICS, {"allow_private_view": True}, "ε is 2"),
        (STUDY, {"person": "id"}, "must have [person]"),
        (STUDY + PERSON, {}, "[person] is not allowed"),
        (STUDY + PERSON, {"person": "number"}, 'id = "number"'),
        (STUDY, {"one_row_per_person": False}, 'add the line person = "COLUMN"'),
        (COLUMNS + STATISTICS, {"one_row_per_person": False}, "or one_row_per_person = true"),
        (STUDY, {"shares_patients": True}, "the line shares_patients = false"),
        (STUDY + LOCAL, {"person": "id", "shares_patients": True}, "the line shares_patients = false"),
        (STUDY + PERSON, {"person": "id", "scopes": ["site"]}, 'scope = "federation"'),
        (STUDY, {"require_four_seats": True}, "the line require_four_seats = false"),
        (STUDY + PERSON + 'order_by = "hiv"', {"person": "id"}, 'hiv may not have the role "order"'),
        (STUDY + STATISTICS, {"largest_epsilon": 0.5}, "ε is 1"),
        (STUDY + STATISTICS, {"least_sites_per_person": 2}, "sites_per_person must be 2"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_release_outside_the_policy_gets_its_reason(text, policy, objection):
    [found] = policy_with(**policy).objections(release_from_toml(text), "hub", 3)
    assert objection in found


def test_a_release_inside_the_policy_gets_none():
    policy = policy_with(person="id")
    assert not list(policy.objections(release_from_toml(STUDY + PERSON + STATISTICS), "hub", 2))
    for leave in ({"shares_patients": False}, {"shares_patients": True, "scopes": ["site"]}):
        assert not list(policy_with(**leave).objections(release_from_toml(STUDY), "hub", 2))
        assert not list(policy_with(person="id", **leave).objections(release_from_toml(STUDY + LOCAL), "hub", 2))


def test_a_policy_that_says_nothing_of_seats_or_persons_refuses():
    """It would let one trustee read the rows, and k count visits."""
    silent = {"launchers": ["hub"], "columns": POLICY["columns"]}
    release = release_from_toml(STUDY)
    assert list(Policy(**silent).objections(release, "hub", 3)) == [NO_PERSON, THREE_SEATS]
    assert list(Policy(**silent, one_row_per_person=True).objections(release, "hub", 3, True)) == [UNLINKED]


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("least_kk = 3", 'Did you mean "least_k"'),
        ("budget_epsilon = nan", "finite"),
        ("budget_epsilon = inf", "finite"),
        ('forms = ["general"]', "forms.*must be 'generalized'"),
        ('approve = "always"', "approve"),
        ('person = "id"\none_row_per_person = true', "Remove one_row_per_person"),
        ("least_k = [", "cannot be read"),
    ],
)
def test_a_bad_node_file_is_refused_with_its_place(tmp_path, line, complaint):
    file = tmp_path / "node.toml"
    file.write_text(f'coordinator = "hub:1"\n[datasets.p]\nsource = "p.csv"\n[datasets.p.policy]\n{line}')
    with pytest.raises(InputError, match=f"node.toml.*{complaint}"):
        load_file(SiteSettings, file)


async def waits_for_officers(federation, text=STUDY, **options):
    run = await federation.submit(text, **options)
    state = federation.relay.request_queue.pending[run].state
    await soon(lambda: not state.text.endswith("to connect"))
    await settled()
    assert state.text.endswith("to approve")
    return run


@pytest.mark.parametrize(
    ("first", "error"),
    [("k = 5", RefusedError), ("k = 500", RefusedError), ("bad data", InputError)],
)
def test_automatic_approval_pauses_after_a_refusal_or_a_failure(tmp_path, first, error):
    federation = Federation(tmp_path)
    good = federation.sources["north"].read_text()

    async def scenario():
        await soon(lambda: len(federation.relay.nodes) == 3)
        federation.sources["north"].write_text(good + "x,old,F,flu\n" * (first == "bad data"))
        with pytest.raises(error):
            await federation.release(STUDY.replace("k = 10", first) if "k" in first else STUDY)
        await soon(lambda: {"refused", "stopped"} & set(federation.events("north")))
        federation.sources["north"].write_text(good)
        await federation.stop("north")
        await federation.start("north")
        run = await waits_for_officers(federation)
        assert "north" not in federation.relay.request_queue.pending[run].approved
        await federation.approve(run)
        await federation.collect(run)
        assert "statistics.json" in await federation.release(COLUMNS + STATISTICS)

    federation.test(scenario)


def test_a_release_that_was_queued_behind_a_failure_waits_too(tmp_path):
    federation = Federation(tmp_path)

    async def scenario():
        first, second = await federation.submit(STUDY.replace("k = 10", "k = 500")), await federation.submit()
        await federation.start("west")
        with pytest.raises(RefusedError):
            await federation.collect(first)
        with pytest.raises(MemberError, match="to approve"):
            await federation.collect(second, wait=1)

    federation.test(scenario, ["hub", "north", "south"])


def test_only_an_approval_given_after_a_failure_lifts_its_hold(tmp_path):
    federation = Federation(tmp_path)
    hub, approvals = federation.homes["hub"].member(), federation.approvals("north")
    failing, earlier, later = (
        read_offer(hub.roster, *make_offer(hub, release_from_toml(STUDY.replace("10", k)), hub.roster.sites, "rows"))
        for k in ("500", "11", "12")
    )

    def run(job, code):
        federation.runs("north").start(job, "officer")
        federation.runs("north").finish(job, Outcome(code=code), {}, None)
        return approvals.state_of(job).hold

    approvals.approve(earlier, "officer")
    assert run(failing, 3) and run(earlier, 0)
    approvals.approve(later, "officer")
    assert run(later, 4) and not run(later, 0)
    approvals.approve(earlier, "officer")
    assert run(earlier, 4) and not run(earlier, 0)


def test_an_approval_binds_to_the_release_and_its_sites_and_serves_once(tmp_path):
    federation = Federation(tmp_path, ("a", "b", "c", "d"), approve="manual")

    async def scenario():
        run = await federation.submit()
        await federation.approve(run, ["a", "b", "c"])
        await waits_for_officers(federation, sites=["a", "b", "c"])
        other = await waits_for_officers(federation, STUDY.replace("'gout'", "'gout', 'mumps'"))
        assert not federation.relay.request_queue.pending[other].approved
        await federation.approve(run, ["d"])
        await federation.collect(run)
        await waits_for_officers(federation)

    federation.test(scenario)


def test_an_officer_declines_with_a_reason_and_nothing_is_approved_unasked(tmp_path):
    federation, north = Federation(tmp_path, approve="manual"), tmp_path / "north"

    async def scenario():
        run = await federation.submit()
        [job] = await soon(lambda: federation.approvals("north").pending(federation.roster))
        done = await asyncio.to_thread(fedanon, "approve", north, job.subject[:40], code=2)
        assert "Nothing was approved" in done.stderr and "north, south, west" in done.stdout
        await asyncio.to_thread(fedanon, "approve", north, job.subject[:40], "--decline", "no ethics vote")
        with pytest.raises(RefusedError, match="north's officer declined this release: no ethics vote"):
            await federation.collect(run)

    federation.test(scenario)


def test_a_refusal_at_the_root_uses_up_the_approval_even_if_the_relay_calls_it_a_failure(tmp_path, monkeypatch):
    """Or the coordinator could ask again each day, unseen, and learn when the sites come to have enough persons."""
    federation, exchange = Federation(tmp_path, approve="manual"), Context.exchange

    def cut_short(ctx, *given):
        if (ctx.me, ctx.path) == ("north", "view/ledger"):
            ctx.run.transport.deliver(Frame(stop={"code": 4, "reason": "The link dropped."}))
        return exchange(ctx, *given)

    monkeypatch.setattr(Context, "exchange", cut_short)

    async def scenario():
        with pytest.raises((RefusedError, MemberError)):
            await federation.release(STUDY.replace("k = 10", "k = 500"), approve=True)
        await soon(lambda: "stopped" in federation.events("north"))

    federation.test(scenario)
    assert federation.audit("north").entries()[-1]["exit_code"] == 3 and not federation.approvals("north").granted()


def test_an_approval_that_outlives_its_request_is_listed_and_can_be_taken_back(tmp_path):
    federation, north = Federation(tmp_path, approve="manual"), tmp_path / "north"

    async def scenario():
        run = await federation.submit()
        await federation.approve(run, ["north"])
        await federation.launcher().cancel(run)
        await soon(lambda: "withdrawn" in federation.events("north"))
        code, about = (await asyncio.to_thread(fedanon, "approve", north)).stdout.splitlines()[-1].split(maxsplit=1)
        assert about == "study (approved by officer)" and len(code) == 40
        await asyncio.to_thread(fedanon, "approve", north, code, "--decline", "the vote was withdrawn")
        assert "north" not in federation.relay.request_queue.pending[await waits_for_officers(federation)].approved
        assert "revoked" in federation.events("north")

    federation.test(scenario)


@pytest.mark.parametrize(
    ("operators", "text", "why"),
    [({"hub": "A"}, STUDY + PERSON, "linking persons"), ({"d": " a"}, STUDY, "insiders = 1")],
    ids=["linker", "two sites"],
)
def test_one_operator_cannot_be_a_coalition(tmp_path, operators, text, why):
    federation = Federation(tmp_path, ("a", "b", "c", "d"), operators=operators)
    with pytest.raises(RefusedError, match=f"have the same operator, but {why}"):
        asyncio.run(federation.submit(text))


def test_the_audit_log_tells_what_was_sent_and_shows_tampering(tmp_path):
    federation, north = Federation(tmp_path), tmp_path / "north"
    federation.test(federation.release)
    entries = [json.loads(line) for line in fedanon("audit", north, "--json").stdout.splitlines()]
    assert [entry["event"] for entry in entries] == ["requested", "started", "done"]
    assert entries[1]["approved_by"] == "policy" and set(entries[2]["sent"]) == {"south", "west", "hub"}

    def edit(statement):
        with closing(sqlite3.connect(north / "state/desk.sqlite")) as database, database:
            database.execute(statement)

    edit("DELETE FROM audit WHERE number = 3")
    assert "cut short" in fedanon("audit", north, "--head", entries[2]["hash"], code=1).stderr
    edit("UPDATE audit SET entry = replace(entry, 'policy', 'nobody')")
    assert "altered at entry 2" in fedanon("audit", north, code=1).stderr
