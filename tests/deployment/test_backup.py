"""`fedanon backup` and `restore`, and where a member's folder may be."""

import asyncio
import configparser
import io
import sqlite3
import tomllib
import zipfile
from contextlib import closing

import pyrage
import pytest

from fedanon import _health
from fedanon.core.errors import InputError, RefusedError
from fedanon.core.storage import system
from fedanon.party.node import backup
from tests.support.commands import in_process
from tests.support.docs import ROOT
from tests.support.federation import Federation, settled, soon
from tests.support.releases import STUDY

PASSPHRASE = "pâté of seven ducks"


def test_a_running_site_is_backed_up_and_comes_back_with_its_ledger_but_no_approval(tmp_path, monkeypatch):
    federation, north, file = Federation(tmp_path), tmp_path / "north", tmp_path / "north.zip.age"
    second = STUDY.replace("k = 10", "k = 11")

    def command(typed, *words):
        monkeypatch.setattr("sys.stdin", io.StringIO(typed))
        return in_process(*words)

    async def scenario():
        await federation.release()
        await federation.stop("west")
        run = await federation.submit(second)
        await federation.approve(run, ["north"])
        assert "12 characters" in command("short\n", "backup", north, "--out", file).stderr
        assert "outside" in command(PASSPHRASE, "backup", north, "--out", north / "copy").stderr
        assert (await asyncio.to_thread(command, PASSPHRASE + "\r\n", "backup", north, "--out", file)).returncode == 0
        await federation.stop("north")
        north.rename(tmp_path / "lost")

        assert "Check the passphrase" in command("another one", "restore", file, north).stderr and not north.exists()
        assert command(PASSPHRASE.replace("â", "a\u0302"), "restore", file, north).returncode == 0
        assert not any(path.stat().st_mode & 0o077 for path in [north, *north.rglob("*")])
        assert federation.events("north")[-1] == "restored" and len(federation.copies()["north"]) == 1
        for site in ("north", "west"):
            await federation.start(site)
        await soon(lambda: len(federation.relay.nodes) == 3)
        await settled()
        assert federation.relay.request_queue.pending[run].state.text == "waiting for north to approve"
        await federation.approve(run)
        with pytest.raises(RefusedError, match="north"):
            await federation.collect(run)

    federation.test(scenario)
    assert file.read_bytes().startswith(b"age-encryption.org/v1\n-> scrypt ") and b"keys.json" not in file.read_bytes()


def test_files_that_change_while_they_are_copied_come_from_one_moment(tmp_path, monkeypatch):
    """As a node does, the writer enters each number in one database, then in another, and then in a file."""
    (tmp_path / "state").mkdir()
    written, content = [], backup._content

    def write():
        written.append(number := len(written) + 1)
        for name in "ab":
            with closing(sqlite3.connect(tmp_path / f"state/{name}.sqlite")) as database:
                database.execute(f"PRAGMA user_version = {number}")
        (tmp_path / "state/log").write_text("x" * number)

    def read_and_write(name, path):
        read = content(name, path)
        if len(written) < 8:
            write()
        return read

    write()
    monkeypatch.setattr(backup, "_content", read_and_write)
    files = backup.snapshot(tmp_path)
    assert (
        [int.from_bytes(files[f"state/{name}.sqlite"][60:64]) for name in "ab"]
        == [len(files["state/log"])] * 2
        == [8, 8]
    )


def test_a_damaged_ledger_is_not_backed_up(tmp_path):
    (tmp_path / "state").mkdir()
    (tmp_path / "state/views.sqlite").write_bytes(b"no database" * 100)
    with pytest.raises(InputError, match="Keep your earlier backups"):
        backup.snapshot(tmp_path)


@pytest.mark.parametrize(
    ("files", "complaint"),
    [
        ({"keys.json": "{}"}, "is not from"),
        ({backup.ABOUT: '{"format": 2}'}, "Upgrade"),
        ({backup.ABOUT: '{"made": ""}', "../outside": ""}, "outside its folder"),
        ({backup.ABOUT: '{"made": ""}', "other": ""}, "not a member's folder"),
    ],
)
def test_a_faulty_archive_leaves_nothing_behind(tmp_path, monkeypatch, files, complaint):
    monkeypatch.setattr(pyrage.passphrase, "decrypt", lambda data, passphrase: data)  # which takes seconds
    with zipfile.ZipFile(file := tmp_path / "backup", "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    with pytest.raises(InputError, match=complaint):
        backup.restore(file, tmp_path / "north", PASSPHRASE)
    assert list(tmp_path.iterdir()) == [file]


def test_no_member_is_made_on_a_network_share_and_doctor_finds_one_that_is_there(tmp_path, monkeypatch):
    mounts = f"/dev/a / ext4 rw\nnas:/x {tmp_path}/the\\040nas nfs4 rw\n/dev/b {tmp_path}/the\\040nas/disk xfs rw\n"
    (tmp_path / "mounts").write_text(mounts)
    monkeypatch.setattr(system, "_MOUNTS", tmp_path / "mounts")
    monkeypatch.setattr(_health, "_network", lambda member, route: ())
    options = ("--role", "coordinator", "--operator", "Hub", "--coordinator", "127.0.0.1:1")
    share = tmp_path / "the nas"
    assert "network share" in in_process("init", share / "hub", *options).stderr and not share.exists()
    assert in_process("init", share / "disk/hub", *options).returncode == 0
    assert "network share" not in in_process("doctor", share / "disk/hub").stdout
    assert "network share" in in_process("doctor", (share / "disk/hub").rename(share / "hub")).stdout


def test_an_image_is_built_from_the_package_and_nothing_else():
    lines = (ROOT / ".dockerignore").read_text().splitlines()
    packages = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"].values()
    links = [path for folder in packages for path in (ROOT / folder).rglob("*") if path.is_symlink()]
    linked = [path.resolve().relative_to(ROOT.resolve()).as_posix() for path in links]
    needed = {*packages, *linked, "pyproject.toml", "README.md", "LICENSE"}
    assert "*" in lines and {line[1:] for line in lines if line[0] == "!"} == needed


@pytest.mark.parametrize("service", ["node", "coordinator"])
def test_a_unit_runs_a_command_that_exists_as_its_own_user_with_the_sites_environment(service, tmp_path):
    unit = configparser.ConfigParser()
    unit.read(ROOT / f"deploy/fedanon-{service}.service")
    settings = unit["Service"]
    _, command, folder, *options = settings["ExecStart"].split()
    assert (command, settings["User"]) == (service, "fedanon") and settings["EnvironmentFile"].startswith("-/")
    assert folder.startswith(f"/var/lib/{settings['StateDirectory']}/")  # all else is read-only
    assert "not a member's folder" in in_process(command, tmp_path, *options).stderr
