"""What `doctor` and `status` tell an operator, and which proxy a member uses."""

import asyncio
import json
import time
from types import SimpleNamespace

import pytest

from fedanon import _health
from fedanon.core.errors import InputError, MemberError, RefusedError
from fedanon.core.net import dial, request
from fedanon.core.net.dial import Route
from fedanon.core.net.launcher import Launcher
from fedanon.party.node import session
from tests.deployment.test_running import Proxy
from tests.support.commands import in_process
from tests.support.federation import Federation, free_address, soon
from tests.support.releases import STUDY

VARIABLES = ("grpc_proxy", "https_proxy", "HTTPS_PROXY", "http_proxy", "no_grpc_proxy", "no_proxy", "NO_PROXY")


@pytest.fixture
def federation(tmp_path):
    return Federation(tmp_path)


@pytest.fixture
def environment(monkeypatch):
    for name in VARIABLES:
        monkeypatch.setenv(name, "")  # so that what the product sets is undone too
        monkeypatch.delenv(name)
    return lambda variables: [monkeypatch.setenv(name, value) for name, value in variables.items()]


async def faults(federation):
    federation.command_of("north")
    checks = await asyncio.to_thread(_health.check_health, federation.homes["north"].path)
    return {check.name: check.text for check in checks if check.result == "fault"}


def test_a_healthy_site_passes_every_check(federation):
    async def scenario():
        await soon(lambda: "north" in federation.relay.nodes)
        return await asyncio.to_thread(in_process, "doctor", federation.command_of("north")[1], "--json")

    done = federation.test(scenario, ["hub", "north"])
    results = {check["name"]: check["result"] for check in json.loads(done.stdout)}
    assert done.returncode == 0 and set(results.values()) == {"ok"}
    assert {*_health.NETWORK, "node", "data set patients"} <= results.keys()


def test_a_coordinator_that_is_down_and_a_missing_column_are_both_named(federation):
    federation.sources["north"].write_text("age,sex\n40,F\n")
    done = in_process("doctor", federation.command_of("north")[1])
    assert done.returncode == 2 and "address, data set patients" in done.stderr
    assert "Nothing listens at" in done.stdout and 'no column "diagnosis"' in done.stdout


def test_another_certificate_is_named(federation, tmp_path):
    other = Federation(tmp_path / "other")
    federation.routes["north"] = other.routes["north"]
    assert "does not show hub's certificate" in other.test(lambda: faults(federation), ["hub"])["certificate"]


@pytest.mark.parametrize("rotated", ["north", "west"])
def test_another_roster_is_named(federation, rotated):
    federation.homes["north"].accept(federation.roster.amended([federation.homes[rotated].rotate()]))
    assert "roster show" in federation.test(lambda: faults(federation), ["hub"])["membership"]


def test_a_wrong_clock_is_named(federation, monkeypatch):
    monkeypatch.setattr(_health, "time", SimpleNamespace(time=lambda: time.time() - 2 * 86400))
    assert "2 days behind hub's" in federation.test(lambda: faults(federation), ["hub"])["clock"]


def test_a_proxy_that_is_down_is_named_without_its_password(federation, environment):
    federation.routes["north"] = Route(federation.address, f"http://user:secret@{free_address()}")
    found = asyncio.run(faults(federation))
    assert list(found) == ["proxy"] and "does not lead to" in found["proxy"] and "secret" not in found["proxy"]


@pytest.mark.parametrize(
    ("variables", "explicit", "used"),
    [
        ({"HTTPS_PROXY": "http://{}"}, False, True),
        ({"https_proxy": "{}"}, False, True),
        ({"no_proxy": "127.0.0.1"}, True, True),
        ({"https_proxy": "{}", "NO_PROXY": "example.org, 127.0.0.1"}, False, False),
        ({"https_proxy": "{}", "no_proxy": "127.0.0.0/8"}, False, False),
    ],
)
def test_a_proxy_is_used_as_its_user_means_it(federation, environment, variables, explicit, used):
    async def scenario():
        async with Proxy(federation.address).serving() as proxy:
            environment({name: value.format(proxy.address) for name, value in variables.items()})
            route = Route(federation.address, f"http://{proxy.address}" if explicit else None)
            await Launcher(federation.homes["north"].member(), route).overview()
            return proxy.requests

    assert bool(federation.test(scenario, ["hub"])) == used


def test_a_proxy_that_cannot_be_used_is_an_error_and_not_a_direct_call(environment):
    environment({"HTTPS_PROXY": "socks5://user:secret@127.0.0.1:1"})
    with pytest.raises(InputError, match="HTTPS_PROXY must be like") as error:
        _ = Route("127.0.0.1:1").proxy_url
    assert "secret" not in str(error.value)


def test_status_lists_recent_outcomes_to_those_who_took_part(tmp_path):
    federation = Federation(tmp_path, ("north", "south", "west", "zenith"))

    async def refused():
        with pytest.raises(RefusedError):
            await federation.release(STUDY.replace("k = 10", "k = 5"), sites=federation.sites[:3])

    async def shown():
        assert not (await federation.launcher("zenith").overview()).recent
        return await asyncio.to_thread(in_process, "status", federation.homes["hub"].path)

    federation.test(refused, ["hub", "north"])
    assert "study, from hub: refused. north's policy refuses" in federation.test(shown, ["hub"]).stdout


def test_a_site_whose_clock_is_two_days_off_is_named(federation, monkeypatch):
    slow, read_offer = SimpleNamespace(time=lambda: time.time() - 2 * 86400), session.read_offer

    def read_with_the_slow_clock(*arguments):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(request, "time", slow)
            return read_offer(*arguments)

    monkeypatch.setattr(dial, "time", slow)
    monkeypatch.setattr(session, "read_offer", read_with_the_slow_clock)

    async def scenario():
        with pytest.raises(MemberError, match=r"west cannot take the request.* hub dated it 2\.0 days ahead"):
            await federation.release()
        return await asyncio.to_thread(in_process, "status", federation.homes["hub"].path)

    assert "west's clock was 2 days behind hub's" in federation.test(scenario, ["hub", "west"]).stdout
