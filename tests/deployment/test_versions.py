"""Members have one protocol number. One that has another is named, holds nobody, and has no data read."""

import pytest

from fedanon._health import _versions
from fedanon.core.errors import MemberError
from fedanon.core.net import launcher, request
from fedanon.core.net.status import status_of
from fedanon.core.net.version import PROTOCOL
from fedanon.party.node import dataset, serve, session
from tests.support.federation import Federation, soon


@pytest.fixture
def federation(tmp_path):
    return Federation(tmp_path)


def greet_with(patch, module, name, protocol):
    greeting = module.greeting

    def changed(member):
        return (
            tuple((dict(greeting(member)) | {"fedanon-wire": str(protocol)}).items())
            if member.name == name
            else greeting(member)
        )

    patch.setattr(module, "greeting", changed)


@pytest.mark.parametrize(
    ("protocol", "fault"),
    [(PROTOCOL - 1, f"west has protocol {PROTOCOL - 1}, and "), (PROTOCOL + 1, "hub has protocol")],
)
def test_who_must_upgrade_is_named_before_any_approval_and_the_upgrade_ends_the_wait(federation, protocol, fault):
    async def scenario():
        with pytest.MonkeyPatch.context() as patch:
            greet_with(patch, serve, "west", protocol)
            for site in federation.sites:
                await federation.start(site)
            await soon(lambda: len(federation.relay.presences) == 4)
            run = await federation.submit()
            overview = await federation.launcher().overview()
            status = status_of(federation.roster, overview)
            assert [member.name for member in status.members if not member.connected] == ["west"]
            assert fault in status.warnings[0] and "Upgrade fedanon" in status.warnings[0]
            assert fault in _versions(federation.homes["north"].member(), overview).text
            assert status.pending[0].text.startswith("waiting for an upgrade") and fault in status.pending[0].text
            assert not federation.relay.request_queue.pending[run].offered
            await federation.stop("west")
        await federation.start("west")
        assert "view.csv" in await federation.collect(run)  # with no officer, so no site was on hold
        assert not status_of(federation.roster, await federation.launcher().overview()).warnings

    federation.test(scenario, ["hub"])


def test_a_member_that_is_turned_away_learns_both_numbers(federation, monkeypatch):
    greet_with(monkeypatch, launcher, "west", PROTOCOL - 1)
    with pytest.raises(MemberError, match=f"it has protocol {PROTOCOL - 1}, and hub has {PROTOCOL}. Upgrade"):
        federation.test(federation.launcher("west").overview, ["hub"])


def test_a_mismatch_that_the_coordinator_hides_is_found_before_any_data_is_read(federation, monkeypatch):
    def read_with_another_protocol(*arguments):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(request, "PROTOCOL", PROTOCOL + 1)
            return request.read_offer(*arguments)

    reads = []
    monkeypatch.setattr(session, "read_offer", read_with_another_protocol)
    monkeypatch.setattr(dataset, "read_site", lambda *arguments, **keys: reads.append(arguments))
    with pytest.raises(MemberError, match="another run, release, roster or protocol"):
        federation.test(federation.release)
    assert not reads
