"""What members tell each other about a run, beside its messages: failures, traffic and files."""

import pytest

from fedanon.core.errors import InputError, MemberError
from fedanon.core.members.home import Home
from fedanon.core.net import limits
from fedanon.core.net.launcher import Launcher
from fedanon.core.release.folder import keep_copy
from tests.support.federation import Federation, soon
from tests.support.releases import COLUMNS, PERSON, STATISTICS, STUDY


@pytest.fixture
def federation(tmp_path):
    return Federation(tmp_path)


def test_a_site_does_not_record_anothers_fault_as_its_own(federation):
    federation.sources["south"].unlink()

    async def scenario():
        with pytest.raises(InputError, match="south was not ready"):
            await federation.release()
        await soon(lambda: "stopped" in federation.events("north"))

    federation.test(scenario)
    assert federation.audit("north").entries()[-1]["reason"].startswith("south was not ready")


@pytest.mark.parametrize("broken", ["docket", "key share"])
def test_the_coordinators_paths_stay_in_its_log(tmp_path, caplog, broken):
    federation = Federation(tmp_path, ("north", "south"))
    state = federation.homes["hub"].state

    async def scenario():
        if broken == "docket":
            (state / "requests-1").rmdir()
        else:
            (state / "trustee.sqlite").write_bytes(b"not a database" * 100)
        with pytest.raises((InputError, MemberError), match=r"coordinator cannot write|hub was not ready") as told:
            await federation.release(COLUMNS + STATISTICS)
        return str(told.value)

    assert str(state) not in federation.test(scenario) and str(state) in caplog.text


def test_only_the_coordinator_learns_the_traffic_of_linking(tmp_path):
    federation = Federation(tmp_path, person="id")

    async def scenario():
        run = await federation.submit(STUDY + PERSON, by="hub")
        return {name: await federation.launcher(name).follow(run, lambda text: None) for name in ("hub", "north")}

    states = federation.test(scenario)
    assert len(states["hub"].bytes_sent) == 4
    assert not states["north"].bytes_sent and not states["north"].outcome.bytes_sent


def test_a_member_outside_a_run_is_not_told_its_progress(federation, tmp_path):
    federation.homes["ann"], federation.routes["ann"] = Home(tmp_path / "ann"), federation.routes["hub"]
    federation.accept(federation.roster.amended([federation.homes["ann"].create("ann", "launcher", "Ann")]))

    async def scenario():
        state = federation.relay.request_queue.state(await federation.submit())
        federation.tamper = lambda site, frame: (
            [] if state.text == "reading the data" and frame.HasField("last_chunk") else [frame]
        )
        await soon(lambda: state.text == "reading the data")
        return [(await federation.launcher(name).overview()).pending[0].text for name in ("north", "ann")]

    assert federation.test(scenario) == ["reading the data", "running"]


def test_fetch_knows_another_releases_files_from_the_id_alone(federation):
    async def scenario():
        first, second = await federation.submit(), await federation.submit(COLUMNS + STATISTICS)
        await federation.collect(first)
        await federation.collect(second)
        state = federation.relay.request_queue.state
        federation.relay.request_queue.state = lambda run: state(first)
        with pytest.raises(MemberError, match="files of another release"):
            await federation.launcher().fetch(second)

    federation.test(scenario)


def test_a_copy_that_somebody_changed_is_kept_and_made_again(tmp_path):
    files = {"manifest.json": b"{}", "view.csv": b"class"}
    first = keep_copy(tmp_path, "study", files)
    assert keep_copy(tmp_path, "study", files) == first
    (first / "view.csv").write_bytes(b"edited")
    second = keep_copy(tmp_path, "study", files)
    assert (second / "view.csv").read_bytes() == b"class" and (first / "view.csv").read_bytes() == b"edited"
    assert keep_copy(tmp_path, "study", files) == second


def test_the_coordinator_cannot_answer_a_request_with_an_earlier_run_of_the_same_release(federation):
    async def scenario():
        first = await federation.submit()
        await federation.collect(first)
        second, state = await federation.submit(), federation.relay.request_queue.state
        await federation.collect(second)
        federation.relay.request_queue.state = lambda run: state(first)
        with pytest.raises(MemberError, match="north did not make for this request"):
            await federation.launcher().fetch(second)

    federation.test(scenario)


def test_a_release_is_fetched_after_a_change_of_roster_if_its_roster_is_known(federation, tmp_path):
    async def made():
        await federation.collect(run := await federation.submit())
        return run

    async def fetched():
        launcher = federation.launcher()
        await launcher.follow(run, lambda text: None)
        files = await launcher.fetch(run)
        (federation.homes["hub"].path / "roster.earlier-1.json").unlink()
        for wrong in (None, "0" * 64):
            with pytest.raises(MemberError, match=r"another roster .* --fingerprint"):
                await launcher.fetch(run, wrong)
        assert "view.csv" in files and await launcher.fetch(run, first) == files

    run, first = federation.test(made), federation.roster.fingerprint
    federation.accept(federation.roster.amended([federation.homes["west"].rotate()]))
    federation.test(fetched, ["hub"])


def test_a_launcher_tells_a_long_wait_from_a_coordinator_that_hangs(federation, monkeypatch):
    async def scenario():
        launcher = Launcher(federation.homes["hub"].member(), federation.routes["hub"], timeout=2)
        run, told = await federation.submit(), []
        monkeypatch.setattr(limits, "TICK", 0.1)
        with pytest.raises(MemberError, match="still waiting"):
            await launcher.follow(run, told.append, wait=2.5)
        assert told == ["waiting for north, south, west to connect"]
        monkeypatch.setattr(limits, "TICK", 1000)
        with pytest.raises(MemberError, match="silent for 2 s"):
            await launcher.follow(run, told.append)

    federation.test(scenario, ["hub"])
