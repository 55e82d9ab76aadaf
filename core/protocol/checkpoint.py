"""A member's log of openings on disk, from which a stopped run resumes, and its count of attempts.

The log holds only what every member of the run has been told. It is not synced: a member that loses its tail in a
power cut gets it from the others. The count is synced, since it limits how often a step is repeated.
"""

import hashlib
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path
from typing import Literal

from pydantic import Field

from fedanon.core.errors import InputError, Interrupted
from fedanon.core.spec.model import Strict
from fedanon.core.storage.files import load_file, save_file, sync_folder
from fedanon.core.storage.system import flush_to_disk

# How often one step may be begun on one approval.
MOST_ATTEMPTS = 4
# A request lasts 30 days and may be dated one ahead. It must lapse before its count does.
KEPT_DAYS = 31

DIGEST_BYTES = 32
_LENGTH_BYTES = 8


class _Attempts(Strict):
    """Its format is that of the whole folder."""

    format: Literal[1] = 1
    begun: list[int] = Field(default_factory=list)  # by step, in how many attempts before the latest it was begun
    start: int | None = None  # the first step that the latest attempt did not replay
    is_blocked: bool = False  # what the others would do next takes an officer
    request: str = ""  # the latest that got as far as agreeing on a log,
    basis: str = ""  # and what that log rests on


@dataclass
class Log:
    """Serialised openings. `chain[0]` names what they rest on, and `chain[n]` is a digest of that and the first n."""

    chain: list[bytes]
    records: list[bytes] = field(default_factory=list)

    def add(self, record: bytes) -> None:
        self.chain.append(_link(self.chain[-1], record))
        self.records.append(record)

    def first(self, count: int) -> "Log":
        return Log(self.chain[: count + 1], self.records[:count])


class LogFile:
    """A log on disk. Each record is followed by its link of the chain."""

    def __init__(self, path: Path) -> None:
        self.path, self._head = path, b""

    def read(self) -> Log:
        """The log, up to the first record that is cut short or damaged."""
        try:
            data = self.path.read_bytes() if self.path.exists() else b""
        except OSError as error:
            raise _unusable(self.path.parent, error) from None
        log, start = Log([data[:DIGEST_BYTES].ljust(DIGEST_BYTES)]), DIGEST_BYTES
        while start < len(data):
            length = int.from_bytes(data[start : start + _LENGTH_BYTES])
            end = start + _LENGTH_BYTES + length
            log.add(data[start + _LENGTH_BYTES : end])
            start = end + DIGEST_BYTES
            if data[end:start] != log.chain[-1]:
                return log.first(len(log.records) - 1)
        return log

    def replace(self, log: Log) -> None:
        """`append` carries on from it."""
        entries = [_entry(*pair) for pair in zip(log.records, log.chain[1:], strict=True)]
        save_file(self.path, b"".join([log.chain[0], *entries]))
        self._head = log.chain[-1]

    def append(self, record: bytes, is_urgent: bool = False) -> None:
        """An urgent record, and so all before it, is on disk when this returns."""
        self._head = _link(self._head, record)
        try:
            with self.path.open("ab") as file:
                file.write(_entry(record, self._head))
                if is_urgent:
                    file.flush()
                    flush_to_disk(file.fileno())
        except OSError as error:
            raise _unusable(self.path.parent, error) from None


class Checkpoint:
    """Of one subject: a release with its sites, data set and roster. A new request for the same one finds it."""

    def __init__(self, state: Path, subject: str) -> None:
        self._folder = state / "checkpoints" / subject
        self._log, self._attempts = LogFile(self._folder / "openings"), self._folder / "attempts.json"

    def begin(self) -> None:
        """Count an attempt, before anything of it is sent."""
        self._make_folder()
        logged = len(self.read().records)
        self._save(begun=self._times_begun(logged), start=logged)

    def is_exhausted(self) -> bool:
        """Whether the next attempt would do more than one approval allows."""
        logged = len(self.read().records)
        return self._load().is_blocked or max(self._times_begun(logged)[logged:], default=0) >= MOST_ATTEMPTS

    def renew(self) -> None:
        """Count from nothing again. A site first sees to it that the next attempt needs its officer."""
        self._make_folder()
        save_file(self._attempts, _Attempts())

    def read(self) -> Log:
        return self._log.read()

    def replace(self, log: Log, member: str, request: bytes) -> None:
        """Keep the log that the members have agreed on. `append` carries on from it.

        It may be shorter than this member's, so the count is asked again: going back must not gain anyone an attempt.
        """
        attempts, start, basis = self._load(), len(log.records), log.chain[0].hex()
        is_too_often = max(attempts.begun[start:], default=0) >= MOST_ATTEMPTS
        # Or a coordinator could keep a request open until the exports have grown, and get two views on one approval.
        is_other_data = attempts.request == request.hex() and attempts.basis != basis
        if is_too_often or is_other_data:
            self._save(is_blocked=True)
            why = f"a step has been begun {MOST_ATTEMPTS} times" if is_too_often else "the run's data has changed"
            raise Interrupted(f"{member} needs its officer to go on, because {why}.")
        self._save(start=start, request=request.hex(), basis=basis)
        self._log.replace(log)

    def append(self, record: bytes) -> None:
        self._log.append(record)

    def note_progress(self) -> None:
        """A step was logged elsewhere. An empty record stands for it, since attempts are counted by step."""
        self._log.append(b"")

    def discard(self) -> None:
        # The log goes first, so that it is never found without its count.
        with suppress(OSError):
            self._log.path.unlink()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _make_folder(self) -> None:
        _discard_old(self._folder.parent)
        make_folder(self._folder)

    def _load(self) -> _Attempts:
        return load_file(_Attempts, self._attempts) if self._attempts.exists() else _Attempts()

    def _save(self, **changes: object) -> None:
        save_file(self._attempts, self._load().model_copy(update=changes))

    def _times_begun(self, logged: int) -> list[int]:
        """By step. The latest attempt began each that it logged, and perhaps one more."""
        attempts = self._load()
        if attempts.start is None:
            return attempts.begun
        latest = [0] * attempts.start + [1] * (1 + max(logged - attempts.start, 0))
        return [one + other for one, other in zip_longest(attempts.begun, latest, fillvalue=0)]


def make_folder(folder: Path) -> None:
    """Make a log's folder and the one above, for their owner alone."""
    try:
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        raise _unusable(folder, error) from None
    sync_folder(folder.parent)


def _unusable(folder: Path, error: OSError) -> InputError:
    return InputError(f"{folder} cannot be used: {error.strerror}. Check the folder and its disk.")


def _link(previous: bytes, record: bytes) -> bytes:
    return hashlib.sha256(previous + record).digest()


def _entry(record: bytes, digest: bytes) -> bytes:
    return len(record).to_bytes(_LENGTH_BYTES) + record + digest


def _discard_old(checkpoints: Path) -> None:
    """By then the request and its approval have lapsed."""
    with suppress(OSError):
        for folder in checkpoints.iterdir():
            if time.time() - folder.stat().st_mtime > KEPT_DAYS * 86400:
                shutil.rmtree(folder)
