"""What researchers have typed, are about to launch, and have launched. All of it outlives a restart."""

import hashlib
import json
from dataclasses import dataclass
from datetime import UTC, datetime

from fedanon._console.store import opened
from fedanon.core.members.home import Home
from fedanon.core.net.status import RequestStatus
from fedanon.core.release.load import parse_release
from fedanon.core.spec.release import Release

Fields = list[tuple[str, str]]  # a form as it was sent


@dataclass(frozen=True)
class Proposal:
    """A release that has passed the loader, with its file's text and whom to ask. `persons` is for the estimate."""

    release: Release
    text: str
    sites: list[str]
    dataset: str
    persons: int

    @property
    def seal(self) -> str:
        """Names all that a launch would send, so that it binds to what was reviewed."""
        return hashlib.sha256(json.dumps([self.release.digest.hex(), self.sites, self.dataset]).encode()).hexdigest()


@dataclass(frozen=True)
class Launch:
    """`exit_code` and `ending` are None until the console has seen it end, and `folder` until it has the files."""

    id: str
    name: str
    account: str
    time: str
    sites: str
    exit_code: int | None
    ending: str | None
    folder: str | None
    text: str  # of its release file


class Workbench:
    def __init__(self, home: Home) -> None:
        self._home = home

    def draft(self, account: str) -> Fields | None:
        with opened(self._home) as database:
            row = database.execute("SELECT fields FROM drafts WHERE account = ?", (account,)).fetchone()
        return [(key, value) for key, value in json.loads(row[0])] if row else None

    def keep_draft(self, account: str, fields: Fields) -> None:
        with opened(self._home) as database:
            database.execute("REPLACE INTO drafts VALUES (?, ?)", (account, json.dumps(fields)))

    def proposal(self, account: str) -> Proposal | None:
        with opened(self._home) as database:
            query = "SELECT release, text, sites, dataset, persons FROM proposals WHERE account = ?"
            row = database.execute(query, (account,)).fetchone()
        return Proposal(parse_release(row[0]), row[1], row[2].split(), row[3], row[4]) if row else None

    def propose(self, account: str, new: Proposal) -> None:
        """It replaces the account's earlier one."""
        row = (account, new.release.canonical, new.text, " ".join(new.sites), new.dataset, new.persons)
        with opened(self._home) as database:
            database.execute("REPLACE INTO proposals VALUES (?, ?, ?, ?, ?, ?)", row)

    def record(self, account: str, run: bytes, launched: Proposal) -> None:
        """The proposal is used up, so a second click launches nothing."""
        now = datetime.now(UTC).isoformat(timespec="seconds")
        row = (run.hex(), launched.release.name, account, now, ", ".join(launched.sites), launched.text)
        with opened(self._home) as database:
            database.execute("INSERT INTO launches VALUES (?, ?, ?, ?, ?, NULL, NULL, NULL, ?)", row)
            database.execute("DELETE FROM proposals WHERE account = ?", (account,))

    def launches(self, count: int, skip: int) -> tuple[list[Launch], int]:
        """Newest first, and how many there are."""
        with opened(self._home) as database:
            rows = database.execute("SELECT * FROM launches ORDER BY rowid DESC LIMIT ? OFFSET ?", (count, skip))
            return [Launch(*row) for row in rows], database.execute("SELECT count(*) FROM launches").fetchone()[0]

    def launch(self, run: str) -> Launch | None:
        with opened(self._home) as database:
            row = database.execute("SELECT * FROM launches WHERE id = ?", (run,)).fetchone()
        return Launch(*row) if row else None

    def settle(self, ended: RequestStatus) -> None:
        """Note how a request ended, if it was launched here."""
        with opened(self._home) as database:
            statement = "UPDATE launches SET exit_code = ?, ending = ? WHERE id = ? AND exit_code IS NULL"
            database.execute(statement, (ended.exit_code, ended.text, ended.id))

    def deliver(self, launch: Launch, folder: str) -> None:
        with opened(self._home) as database:
            database.execute("UPDATE launches SET folder = ? WHERE id = ?", (folder, launch.id))

    def folders(self) -> dict[str, str]:
        """The releases that were fetched here, newest first: each one's name, by its folder's."""
        with opened(self._home) as database:
            return dict(database.execute("SELECT folder, name FROM launches WHERE folder NOT NULL ORDER BY rowid DESC"))
