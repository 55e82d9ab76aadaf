"""What a node tells its own site's commands and pages: that it runs, whether it is connected, and what it approves.

It is kept in state/node/, and means nothing once the node has stopped. No decision of the node rests on it.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout

from fedanon.core.errors import InputError
from fedanon.core.spec.model import Strict
from fedanon.core.storage.files import load_file, save_file

FOLDER = "node"
_TOLD, _RUNNING, _ASKING = "presence.json", "running.lock", "asking.lock"


class Presence(Strict):
    format: Literal[1] = 1
    is_connected: bool = False
    # For each request that the node has judged, by id: whether the policy approves it without an officer.
    by_policy: dict[str, bool] = {}  # noqa: RUF012


class Teller:
    """The node's side."""

    def __init__(self, state: Path) -> None:
        self._folder, self._told = state / FOLDER, Presence()

    @contextmanager
    def running(self) -> Iterator[None]:
        """The lock is the operating system's, so it also ends with a node that is killed."""
        lock = FileLock(self._folder / _RUNNING, timeout=2, mode=0o600)
        with suppress(OSError):
            _make(self._folder)
            (self._folder / _TOLD).unlink(missing_ok=True)
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def tell(self, **news: object) -> None:
        if (now := self._told.model_copy(update=news)) != self._told:
            self._told = now
            leave(self._folder / _TOLD, now)


def leave(path: Path, record: Strict) -> None:
    """No record is better than an outdated one. A node that cannot write says so with the next request."""
    try:
        _make(path.parent)
        save_file(path, record)
    except (InputError, OSError):
        with suppress(OSError):
            path.unlink()


def _make(folder: Path) -> None:
    for one in (folder.parent, folder):
        one.mkdir(mode=0o700, exist_ok=True)


def presence(state: Path) -> Presence | None:
    """None while no node runs."""
    if not (folder := state / FOLDER).is_dir():
        return None
    # Those who ask take turns, or one would take the other for the node.
    with FileLock(folder / _ASKING, mode=0o600), suppress(Timeout), FileLock(folder / _RUNNING, 0, 0o600):
        return None
    try:
        return load_file(Presence, folder / _TOLD)
    except InputError:
        return Presence()
