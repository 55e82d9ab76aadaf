"""What files need on Windows and macOS, against stand-ins for those systems' calls."""

import os
import subprocess

import pytest

from fedanon.core.errors import InputError
from fedanon.core.members.home import Home
from fedanon.core.storage import system
from fedanon.core.storage.files import save_file


def test_macos_flushes_the_drives_cache(tmp_path, monkeypatch):
    fcntl, commands = pytest.importorskip("fcntl"), []
    monkeypatch.setattr(system, "PLATFORM", "darwin")
    monkeypatch.setattr(fcntl, "fcntl", lambda handle, command: commands.append(command))
    save_file(tmp_path / "file", b"1")
    assert commands == [51, 51]  # the file, and its folder


def test_windows_waits_for_a_reader_to_close_the_file(tmp_path, monkeypatch):
    replace, refusals = os.replace, [PermissionError(13, "in use")] * 2

    def busy(source, target):
        if refusals:
            raise refusals.pop()
        replace(source, target)

    monkeypatch.setattr(system, "PLATFORM", "win32")
    monkeypatch.setattr(os, "replace", busy)
    save_file(tmp_path / "file", b"1")
    assert not refusals and (tmp_path / "file").read_bytes() == b"1"


def test_windows_gets_no_keys_until_the_folder_is_private(tmp_path, monkeypatch):
    def run(command):
        if command[0].name == "icacls.exe":
            assert "/inheritance:r" in command and "*S-1-5-21-7:(OI)(CI)F" in command
            raise subprocess.CalledProcessError(5, command)
        return b"ward\\steward S-1-5-21-7\r\n"

    monkeypatch.setattr(system, "PLATFORM", "win32")
    monkeypatch.setattr(subprocess, "check_output", run)
    with pytest.raises(InputError, match="access list"):
        Home(tmp_path / "north").create("north", "site", "North")
    assert not (tmp_path / "north/keys.json").exists()
