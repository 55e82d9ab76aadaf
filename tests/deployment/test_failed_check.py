"""After a failed check, every member knows of it, and nothing runs without the officers."""

import pytest

from benchmarks.delay import Link
from fedanon.coordinator.journal import Journal
from fedanon.core.errors import CheckFailed, MemberError
from fedanon.core.net import seat
from fedanon.core.net.dial import Route
from fedanon.core.net.failed_check import MOST_ACCOUNTS, FailedCheck
from fedanon.core.protocol.context import Context
from fedanon.party.officer import Officer
from fedanon.protos import relay_pb2
from fedanon.protos.relay_pb2 import Frame, Outcome
from tests.support.cheating import noting_openings
from tests.support.commands import fedanon, in_process
from tests.support.federation import Federation, settled, soon
from tests.support.releases import STUDY


class Checks:
    """Makes a check fail once at each of `failing`, and counts the attempts that got as far as reading data."""

    def __init__(self, monkeypatch, *failing):
        self.failing, self.reached = set(failing), []
        make_release = seat.make_release

        async def checked(ctx, *arguments):
            self.reached.append(ctx.me)
            if ctx.me in self.failing:
                self.failing.remove(ctx.me)
                await soon(lambda: not self.failing and len(self.reached) == 4)
                raise CheckFailed("Two hashes differ.", ["south", "hub"])
            return await make_release(ctx, *arguments)

        monkeypatch.setattr(seat, "make_release", checked)


def of_four(tmp_path, **policy):
    return Federation(tmp_path, ("north", "south"), checked=True, **policy)


def logged(federation, name):
    record = Journal(federation.homes[name].state) if name == "hub" else federation.audit(name)
    return [entry for entry in record.entries() if entry["event"] == "check failed"]


async def fails(federation, **options):
    with pytest.raises(CheckFailed, match="A check failed while study was made") as failure:
        await federation.release(**options)
    await soon(lambda: federation.relay._running is None)
    return failure.value


async def waits_for(federation, run, sites):
    """Until the request waits for exactly these sites, and every node has answered."""
    entry = federation.relay.request_queue.pending[run]
    for _ in range(2):
        await soon(lambda: entry.state.text.startswith(f"waiting for {sites} to approve"))
        await settled()
    return entry.state.text


def as_interruption(site, frame):
    """A coordinator that hides a failed check, and has the run resume."""
    if frame.stop.failed_checks:
        return [Frame(run=frame.run, member=frame.member, stop=Outcome(code=4, reason="A link.", interrupted=True))]
    return [frame]


@pytest.mark.parametrize("noticer", ["north", "hub"])
def test_every_member_logs_it_and_automatic_sites_wait_for_their_officers(tmp_path, monkeypatch, noticer):
    federation, checks = of_four(tmp_path), Checks(monkeypatch, noticer)

    async def scenario():
        assert (await fails(federation)).members == ("hub", "south")
        await soon(lambda: all(logged(federation, name) for name in federation.homes))
        for name in list(federation.tasks):  # it outlasts every process
            await federation.stop(name)
        for name in ("hub", "north", "south", "notary"):
            await federation.start(name)
        run = await federation.submit()
        await waits_for(federation, run, "north, south")
        officer = Officer(federation.homes["south"], "ann")
        assert f"{noticer} noticed it, and names hub, south" in str(
            officer.approvals.plan(officer.approvals.pending()[0])
        )
        assert len(checks.reached) == 4
        await federation.approve(run)
        await federation.collect(run)
        await federation.release()  # automatic again
        assert not officer.approvals.failed_checks()

    federation.test(scenario)
    for name, home in federation.homes.items():
        [entry] = logged(federation, name)
        assert (entry["disagreed"], entry["noticed_by"]) == (["hub", "south"], noticer)
        assert "names hub, south" in in_process("audit", home.path).stdout


@pytest.mark.parametrize("reconnects", [False, True])
def test_a_flipped_bit_in_a_view_is_a_failed_check_and_the_approved_retry_resumes(tmp_path, monkeypatch, reconnects):
    federation, send, flipped = of_four(tmp_path), Context.send, []
    link = Link(federation.address, 0.002)
    federation.routes = dict.fromkeys(federation.homes, Route(link.address, proxy=""))

    async def altered(ctx, to, array):
        if ctx.me == "notary" and "level 2" in ctx.path and array.size and not flipped:
            flipped.append(len(opened["north"]))
            array = array.copy()
            array.flat[0] ^= True
            if reconnects:  # so the altered message arrives only over a new connection
                link.reset()
        await send(ctx, to, array)

    async def scenario():
        assert "notary" in (await fails(federation)).members
        await waits_for(federation, run := await federation.submit(), "north, south")
        await federation.approve(run)
        return await federation.collect(run)

    monkeypatch.setattr(Context, "send", altered)
    opened = noting_openings(monkeypatch)
    assert federation.test(scenario)["view.csv"]
    steps = [step for step, _ in opened["north"]]
    assert "view/root" in steps[: flipped[0]] and "view/root" not in steps[flipped[0] :]
    assert all("notary" in logged(federation, name)[0]["disagreed"] for name in federation.homes)


def test_an_officers_approval_does_not_outlive_it_and_one_more_covers_two_accounts(tmp_path, monkeypatch):
    federation = of_four(tmp_path, approve="manual")
    Checks(monkeypatch, "north", "notary")

    async def scenario():
        await fails(federation, approve=True)
        await soon(lambda: all(len(logged(federation, name)) == 2 for name in federation.homes))
        await waits_for(federation, run := await federation.submit(), "north, south")
        await federation.approve(run)
        await federation.collect(run)

    federation.test(scenario)
    assert federation.events("south").count("approved") == 2


@pytest.mark.parametrize("noticer", ["north", "notary"])
def test_a_coordinator_that_hides_it_gains_no_attempt(tmp_path, monkeypatch, noticer):
    federation, checks = of_four(tmp_path, approve="manual"), Checks(monkeypatch, noticer)
    federation.tamper = as_interruption

    async def scenario():
        await fails(federation, approve=True)
        assert not logged(federation, "south") and federation.approvals("south").granted()
        run = await federation.submit()
        if noticer == "north":
            await federation.approve(run, ["north"])
        await soon(lambda: logged(federation, "south"))
        text = await waits_for(federation, run, "south" if noticer == "north" else "north, south")
        assert "had not heard of this: A check failed" in text and len(checks.reached) == 4
        await federation.approve(run, ["south"] if noticer == "north" else None)
        await federation.collect(run)

    federation.test(scenario)
    assert [entry["heard_from"] for entry in logged(federation, "south")] == [noticer]


def test_news_that_is_held_back_until_the_next_run_has_started_stops_that_run(tmp_path, monkeypatch):
    federation, checks, held_back = of_four(tmp_path, approve="manual"), Checks(monkeypatch, "notary"), {}

    def late(site, frame):
        if frame.stop.failed_checks and site != "notary":
            held_back[site] = frame
            return as_interruption(site, frame)
        return [frame, held_back.pop(site)] if frame.HasField("start") and site in held_back else [frame]

    async def scenario():
        await fails(federation, approve=True)
        run = await federation.submit()
        await soon(lambda: not held_back)
        await waits_for(federation, run, "north, south")
        assert len(checks.reached) == 4

    federation.tamper = late
    federation.test(scenario)


def test_forged_accounts_are_bounded_and_made_harmless(tmp_path):
    federation = of_four(tmp_path, approve="manual")

    def forged(site, frame):
        if not frame.HasField("offer") or site != "north":
            return [frame]
        fields = {"noticed_by": "\x1b[2J", "members": ["south", "\n"]}
        told = [relay_pb2.FailedCheck(reason=f"\x1b{number}" * 9999, **fields) for number in range(40)]
        stops = [Frame(run=frame.run, member="south", stop=Outcome(failed_checks=[one])) for one in told]
        return [frame, Frame(run=bytes(16), stop=stops[0].stop), *stops]

    async def scenario():
        with pytest.raises(MemberError, match="A check failed"):
            await federation.release()

    federation.tamper = forged
    federation.test(scenario)
    entries = logged(federation, "north")
    assert len(entries) == MOST_ACCOUNTS and len({entry["request"] for entry in entries}) == 1
    assert all(entry["reason"].isprintable() and len(entry["reason"]) < 1000 for entry in entries)
    assert {(entry["noticed_by"], *entry["disagreed"], entry["heard_from"]) for entry in entries} == {
        ("a member", "south", "hub")
    }


def test_a_site_that_was_left_out_is_still_told_later(tmp_path):
    journal, check = Journal(tmp_path), FailedCheck(bytes(16), "study", "hub", ("a", "b"), "Two hashes differ.")
    journal.notice(check, ["a", "b", "c"])
    journal.settle(["a", "b"])
    assert (journal.to_tell(["a", "b"]), journal.to_tell(["a", "b", "c"])) == ([], [check])
    journal.settle(["a", "b", "c"])
    assert not journal.to_tell(["a", "b", "c"])


def test_the_commands_and_the_console_say_it_in_plain_words(tmp_path, monkeypatch):
    pytest.importorskip("flask", reason="the console extra is not installed")
    from tests.support.console import Visitor, app_of, in_background, serving_in_background

    federation, words = of_four(tmp_path, require_four_seats=True), "north noticed it, and names hub, south"
    Checks(monkeypatch, "north")
    (tmp_path / "study.toml").write_text(STUDY)
    folders = {name: federation.command_of(name)[1] for name in federation.homes}
    with serving_in_background(federation):
        launch = ("run", folders["hub"], tmp_path / "study.toml", "--out", tmp_path / "out")
        assert words in fedanon(*launch, code=4).stderr
        in_background(soon(lambda: all(logged(federation, name) for name in folders)))
        status = fedanon("status", folders["notary"]).stdout
        assert status.count(words) == 2 and "notary  connected" in status and "Four seats" in status
        doctor = fedanon("doctor", folders["notary"]).stdout
        assert words in doctor and "connected" in doctor

        officer = Visitor(app_of(federation.homes["south"], ["officer"]), "officer")
        assert words in officer.get("/requests").text and words in officer.get("/audit").text
        assert "<dt>Four seats</dt><dd>required" in officer.get("/policy").text
        steward = Visitor(app_of(federation.homes["notary"], ["steward"]), "steward")
        assert words in steward.get("/", follow_redirects=True).text and words in steward.get("/audit").text
        assert [steward.get(page).status_code for page in ("/releases", "/requests", "/ledger")] == [200, 404, 404]
    assert words in in_process("approve", folders["south"]).stdout
    # The member's own record does not depend on the coordinator.
    assert words in fedanon("status", folders["north"], code=4).stdout
