"""A node's data sets, kept in step with its node file and dictionaries while it runs."""

import asyncio
import logging
from collections import UserDict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from fedanon.core.errors import FedanonError, describe
from fedanon.core.members.home import Home
from fedanon.core.storage.files import load_file, stamp_of
from fedanon.party.books.records import AuditLog, StateError
from fedanon.party.node.config import SiteSettings
from fedanon.party.node.dataset import Dataset
from fedanon.party.node.in_force import Record, record_path
from fedanon.party.node.presence import leave

log = logging.getLogger("fedanon")

POLL_SECONDS = 1.0


class Served(UserDict[str, Dataset]):
    """The data sets in force. A rereading replaces all of them at once, or none."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._stamps: dict[Path, tuple[int, ...] | None] = {}
        self.settings, self.data = self._read()  # the settings stay those with which the node started
        self._record = Record.of(self.settings, self.data)

    @property
    def is_behind(self) -> bool:
        """Whether a file has been saved since it was read."""
        return any(stamp != stamp_of(path) for path, stamp in self._stamps.items())

    async def follow(self, audit: AuditLog, afterwards: Callable[[], None]) -> None:
        """Reread the files whenever they have changed, until cancelled."""
        self._tell(self._record)
        try:
            await self._follow(audit, afterwards)
        finally:
            with suppress(OSError):
                record_path(self._home).unlink()

    async def _follow(self, audit: AuditLog, afterwards: Callable[[], None]) -> None:
        before = self._stamps
        while True:
            await asyncio.sleep(POLL_SECONDS)
            now = {path: stamp_of(path) for path in self._stamps}
            # Half of a file can be a valid and laxer policy, so it must have stood still since the last look.
            if now == before != self._stamps:
                # A node that cannot write its state takes no request at all, and says so then.
                with suppress(StateError):
                    self._reread(audit)
                afterwards()
            before = now

    def _reread(self, audit: AuditLog) -> None:
        try:
            settings, datasets = self._read()
        except Exception as error:  # whatever is wrong with a file, the node goes on serving
            reason = str(error) if isinstance(error, FedanonError) else describe(error)
            log.error("The earlier policy stays in force. %s", reason, extra={"private": True})
            self._tell(self._record.model_copy(update={"is_outdated": True}))
            audit.note("policy-faulty")
            return
        if self.is_behind:
            return  # saved again meanwhile, so a later look reads it
        self.data = datasets
        self._tell(Record.of(settings, datasets))
        log.info("%s was reread, and its policy is in force", self._home.node_file)
        for warning in settings.warnings():
            log.warning("%s", warning)
        if (settings.route, settings.timeout) != (self.settings.route, self.settings.timeout):
            log.warning("A change of coordinator, proxy or timeout takes effect only when the node is restarted.")
        audit.note("policy-reread")

    def _tell(self, record: Record) -> None:
        """So that the site's commands and pages show the policy that is in force, and not a file's."""
        self._record = record
        leave(record_path(self._home), record)

    def _read(self) -> tuple[SiteSettings, dict[str, Dataset]]:
        """Each file is stamped before it is read, so that no change can slip in between."""
        home = self._home
        self._stamps = {home.node_file: stamp_of(home.node_file)}
        settings = load_file(SiteSettings, home.node_file)
        names = [own.dictionary for own in settings.datasets.values() if own.dictionary]
        dictionaries = [home.path / name.replace("\\", "/") for name in names]
        self._stamps |= {path: stamp_of(path) for path in dictionaries}
        return settings, settings.served(home.path)
