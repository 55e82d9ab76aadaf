"""Starting and ending the members' processes."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import IO, Any

from fedanon.scenarios.federation import member

# A fork shares the imports, which are most of a short run. On macOS it is not safe once numpy is loaded.
FORK = sys.platform == "linux" and hasattr(os, "fork")


class Process:
    """A member waits for its order, and ends when that pipe closes. `close` lists the pipes that are not its own."""

    def __init__(self, close: Sequence[IO[bytes]]) -> None:
        orders, self.orders = _pipe()
        self.reports, reports = _pipe()
        self._spawned: subprocess.Popen[bytes] | None = None
        if not FORK:
            command = [sys.executable, "-P", "-m", member.__name__]
            self._spawned = subprocess.Popen(command, stdin=orders, stdout=reports)
            self._pid = self._spawned.pid
        elif pid := os.fork():
            self._pid = pid
        else:
            for pipe in (*close, self.orders, self.reports):
                pipe.close()
            member.main(orders, reports)
        orders.close()
        reports.close()

    def order(self, **order: Any) -> None:
        with suppress(OSError):  # the end of its reports tells of a member that has died
            self.orders.write(json.dumps(order).encode() + b"\n")
            self.orders.flush()

    def dismiss(self) -> None:
        with suppress(OSError):
            self.orders.close()

    def end(self, deadline: float) -> None:
        """Wait until the deadline for a dismissed member to go, and then kill it."""
        if self._spawned:
            with suppress(subprocess.TimeoutExpired):
                self._spawned.wait(max(deadline - time.monotonic(), 0))
            self._spawned.kill()
            self._spawned.wait()
            return
        while not os.waitpid(self._pid, os.WNOHANG)[0]:
            if time.monotonic() > deadline:
                os.kill(self._pid, signal.SIGKILL)
            time.sleep(0.002)


def _pipe() -> tuple[IO[bytes], IO[bytes]]:
    reading, writing = os.pipe()
    return open(reading, "rb"), open(writing, "wb")
