"""The ways in which tests run `fedanon`: as a process, on a terminal, or inside the test's own process."""

import io
import os
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from unittest import mock

import pytest

from fedanon._cli.main import main

COMMAND = [sys.executable, "-P", "-m", "fedanon"]


def fedanon(*arguments, code=0, cwd=None, env=None):
    """Run the command, and hold it to its exit code."""
    options = {"capture_output": True, "encoding": "utf-8", "stdin": subprocess.DEVNULL, "timeout": 200}
    done = subprocess.run([*COMMAND, *map(str, arguments)], cwd=cwd, env={**os.environ, **(env or {})}, **options)
    assert code is None or done.returncode == code, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def in_process(*arguments):
    """Runs `fedanon` in this process, to save starting Python. The nodes of `simulate` are processes all the same."""
    words, out, err = ["fedanon", *map(str, arguments)], io.TextIOWrapper(io.BytesIO(), "utf-8"), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err), mock.patch("sys.argv", words), pytest.raises(SystemExit) as end:
        main()
    out.flush()
    assert "Traceback" not in err.getvalue(), err.getvalue()
    return subprocess.CompletedProcess(words, end.value.code, out.buffer.getvalue().decode(), err.getvalue())


def site_options(sites):
    return [f"--site={name}={path}" for name, path in sites.items()]


def on_terminal(*arguments, code=0):
    """All that the command writes to a terminal, where rich would interpret markup."""
    pty = pytest.importorskip("pty", reason="this system has no pseudo-terminals")
    ours, theirs = pty.openpty()
    command = [*COMMAND, *map(str, arguments)]
    env = os.environ | {"TERM": "xterm", "COLUMNS": "300"}
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=theirs, stderr=theirs, env=env) as process:
        os.close(theirs)
        written = b""
        try:
            while piece := os.read(ours, 65536):
                written += piece
        except OSError:  # how Linux says that the other end has closed
            pass
    os.close(ours)
    assert process.returncode == code, written.decode()
    return written.decode()
