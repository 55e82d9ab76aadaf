"""`fedanon account`, `console` and `demo --console`, as processes."""

import re
import subprocess
import sys
from contextlib import contextmanager

import psutil

from fedanon.party.officer import Officer
from tests.support.console import PASSWORD, signed_in
from tests.support.federation import Federation, eventually

FEDANON = [sys.executable, "-m", "fedanon"]


@contextmanager
def printing(*arguments, until):
    """What a command prints up to a line. It must then stop cleanly on SIGTERM, with all that it started."""
    with subprocess.Popen([*FEDANON, *arguments], stdout=subprocess.PIPE, text=True) as process:
        try:
            printed = ""
            while until not in printed and (line := process.stdout.readline()):
                printed += line
            children = psutil.Process(process.pid).children()
            yield printed
        finally:
            process.terminate()
    assert process.returncode == 0 and not any(child.is_running() for child in children)


def test_an_account_that_is_made_while_the_console_runs_can_sign_in(tmp_path):
    home = Federation(tmp_path).homes["north"]

    def account(password):
        command = [*FEDANON, "account", home.path, "ann", "--role", "officer"]
        return subprocess.run(command, input=f"{password}\r\n", capture_output=True, text=True)

    with printing("console", home.path, "--listen", "127.0.0.1:0", until="no account yet") as printed:
        assert "12 to 1,000 characters" in account("short").stderr
        assert "ann  officer" in account(PASSWORD).stdout
        [url] = re.findall(r"http://\S+", printed)
        assert "account set" in signed_in(url, "ann", PASSWORD)("/audit")
    assert [entry["name"] for entry in Officer(home, "a test").audit.entries()] == ["ann"]


def test_the_demo_leaves_a_request_waiting_where_it_says():
    with printing("demo", "--console", until="Ctrl-C") as printed:
        [url], [password] = (
            re.findall(r"(http://\S+).*a request waits", printed),
            re.findall(r"Password: (\S+)", printed),
        )
        get = signed_in(url, "officer", password)
        eventually(lambda: "Waits for an officer" in get("/requests"))
