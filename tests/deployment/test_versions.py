"""Members with different code run together on the versions that all have, and a real mismatch holds nobody."""

import asyncio
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from fedanon.core.errors import MemberError
from fedanon.core.net import abilities, dial
from fedanon.core.net import sealed_links as links
from fedanon.core.net.status import status_of
from fedanon.core.protocol.versions import PROTOCOLS, REPORTS
from fedanon.core.release.load import release_from_toml
from fedanon.party.node import dataset
from tests.support.commands import COMMAND
from tests.support.federation import Federation, soon
from tests.support.releases import STATISTICS, STUDY

ROOT = Path(__file__).parents[2]


@pytest.fixture
def federation(tmp_path):
    return Federation(tmp_path)


def able(**changes):
    own = abilities.own_abilities()
    for field, values in changes.items():
        getattr(own, field)[:] = values
    return own


async def status(federation):
    return status_of(federation.roster, await federation.launcher().overview())


def test_a_build_with_other_comments_and_a_newer_protocol_runs_on_the_older(federation, tmp_path):
    package = shutil.copytree(ROOT / "fedanon", tmp_path / "build/fedanon")
    for name in ("core", "crypto", "party", "protos"):
        shutil.copytree(ROOT / name, package / name)
    for path, line in {"crypto/engine.py": "# a comment", "core/protocol/versions.py": "PROTOCOLS += (99,)"}.items():
        (package / path).write_text(f"{(package / path).read_text()}\n{line}\n")

    async def scenario():
        files = await federation.release()
        return files, {member.name: member.software for member in (await status(federation)).members}

    command = [*COMMAND, *federation.command_of("west")]
    with subprocess.Popen(command, env=os.environ | {"PYTHONPATH": str(package.parent)}) as west:
        try:
            files, software = federation.test(scenario, ["hub", "north", "south"])
        finally:
            west.kill()
    assert " and 99" in software["west"] and "99" not in software["north"]
    assert json.loads(files["manifest.json"])["versions"] == {"protocol": max(PROTOCOLS), "report": max(REPORTS)}


def test_a_run_uses_the_highest_versions_that_all_have_and_the_manifest_records_them(federation, monkeypatch):
    members = {"a": able(protocols=[2, 3, 4], reports=[5, 6]), "b": able(protocols=[2, 3], reports=[5, 6, 7])}
    agreed = abilities.agree(members, release_from_toml(STUDY))
    assert (agreed.protocol, agreed.report) == (3, 6)
    monkeypatch.setattr(abilities, "PROTOCOLS", (*PROTOCOLS, 99))
    assert json.loads(federation.test(federation.release)["manifest.json"])["versions"]["protocol"] == 99


@pytest.mark.parametrize(
    ("changes", "fault"),
    [
        ({"algorithms": [7]}, "west lacks view algorithm 1"),
        ({"outputs": ["view"]}, 'west lacks the output "statistics"'),
        ({"protocols": [1]}, f"west lacks protocol {max(PROTOCOLS)}, which hub has"),
    ],
)
def test_a_mismatch_shows_before_approval_holds_nobody_and_ends_with_the_upgrade(federation, changes, fault):
    async def scenario():
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(dial, "own_abilities", lambda: able(**changes))
            await federation.start("west")
            await soon(lambda: "west" in federation.relay.nodes)
        for site in ("north", "south"):
            await federation.start(site)
        await soon(lambda: len(federation.relay.nodes) == 3)
        run = await federation.submit(STUDY + STATISTICS)
        [pending] = (await status(federation)).pending
        assert pending.text.startswith(f"waiting for an upgrade: {fault}")
        await asyncio.sleep(0.2)
        assert [federation.events(site) for site in federation.sites] == [[], [], []]
        await federation.stop("west")
        await federation.start("west")
        assert "view.csv" in await federation.collect(run)  # with no officer, so no site was on hold

    federation.test(scenario, ["hub"])


def test_a_mismatch_that_the_coordinator_hides_is_found_before_any_data_is_read(federation, monkeypatch):
    reads = []
    monkeypatch.setattr(links, "own_abilities", lambda: able(algorithms=[7]))
    monkeypatch.setattr(dataset, "read_site", lambda *arguments, **keys: reads.append(arguments))
    with pytest.raises(MemberError, match=r"lacks view algorithm 1.* No data was read"):
        federation.test(federation.release)
    assert not reads


def test_the_relay_cannot_push_members_down_to_an_older_version(federation):
    def change(site, frame):
        if frame.HasField("hello"):
            frame.hello.abilities = able(protocols=[1]).SerializeToString()
        return [frame]

    federation.tamper = change
    with pytest.raises(MemberError, match="did not sign"):
        federation.test(federation.release)
