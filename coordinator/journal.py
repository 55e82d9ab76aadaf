"""The coordinator's audit log, which holds the failed checks that it noticed or was told of."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from fedanon.core.net import failure_log
from fedanon.core.net.failed_check import FailedCheck
from fedanon.core.storage import audit
from fedanon.core.storage.database import Schema, transaction

_SCHEMA = Schema(migrations=[(audit.TABLE, failure_log.TABLE)])


class Journal:
    """The coordinator's FailureRecord. Its file is made with its first entry."""

    def __init__(self, state: Path) -> None:
        self._path = state / "journal.sqlite"

    def notice(self, check: FailedCheck, sites: Collection[str]) -> None:
        with transaction(self._path, _SCHEMA) as database:
            failure_log.add_noticed(database, check, sites)

    def hear(self, check: FailedCheck) -> bool:
        with transaction(self._path, _SCHEMA) as database:
            return failure_log.add_heard(database, check, check.noticed_by)

    def to_tell(self, sites: Collection[str]) -> list[FailedCheck]:
        if not self._path.exists():
            return []
        with transaction(self._path, _SCHEMA) as database:
            return failure_log.to_tell(database, sites)

    def failed_checks(self) -> list[FailedCheck]:
        """Those that no finished release has followed."""
        if not self._path.exists():
            return []
        with transaction(self._path, _SCHEMA) as database:
            return failure_log.still_open(database)

    def settle(self, sites: Collection[str]) -> None:
        """A run of these sites has finished."""
        if self._path.exists():
            with transaction(self._path, _SCHEMA) as database:
                failure_log.settle(database, sites)

    def entries(self, head: str | None = None) -> list[dict[str, Any]]:
        """The audit log. Raises VerificationError if its chain is broken, or lacks a `head` noted earlier."""
        entries = []
        if self._path.exists():
            with transaction(self._path, _SCHEMA) as database:
                entries = list(audit.checked_entries(database))
        audit.require_head(head, [entry["hash"] for entry in entries])
        return entries
