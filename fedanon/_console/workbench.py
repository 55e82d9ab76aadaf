"""What researchers have typed, are about to launch, and have launched. All of it outlives a restart."""

import base64
import hashlib
import json
import secrets
from dataclasses import dataclass, field
from datetime import UTC, datetime

from werkzeug.datastructures import MultiDict

from fedanon._console.older_drafts import with_todays_names
from fedanon._console.store import opened
from fedanon.core.errors import InputError
from fedanon.core.members.home import Home
from fedanon.core.net.outcome import ending_of
from fedanon.core.net.status import RequestStatus
from fedanon.core.release.load import parse_release
from fedanon.core.spec.release import Release

MOST_DRAFTS = 100  # of one account
TEXT, COUNT = "release_text", "count_epsilon"  # the fields that tell an uploaded file's draft, and a count's


@dataclass(frozen=True)
class Draft:
    """A form as it was sent, with the files that were uploaded beside it."""

    typed: MultiDict[str, str]
    files: dict[str, bytes] = field(default_factory=dict, repr=False)
    id: str = field(default_factory=lambda: secrets.token_hex(8))

    @property
    def page(self) -> str:
        """The endpoint whose form it is."""
        return "compose.upload" if TEXT in self.typed else "count.count" if COUNT in self.typed else "compose.compose"

    @property
    def stored(self) -> tuple[str, str]:
        files = {name: base64.b64encode(data).decode() for name, data in self.files.items()}
        return json.dumps(list(self.typed.items(multi=True))), json.dumps(files)

    @classmethod
    def read(cls, own: str, fields: str, files: str | None = None) -> "Draft":
        typed = MultiDict(with_todays_names([(key, value) for key, value in json.loads(fields)]))
        return cls(typed, {name: base64.b64decode(data) for name, data in json.loads(files or "{}").items()}, own)


@dataclass(frozen=True)
class Proposal:
    """A release that has passed the loader, with its file's text and whom to ask. `persons` is for the estimate."""

    release: Release
    text: str
    sites: list[str]
    dataset: str
    persons: int
    draft: Draft | None = None  # from which it was made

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

    @property
    def reason(self) -> str:
        return (self.ending or "").partition(". ")[2]

    @property
    def stage(self) -> str | None:
        """How it ended, in the word that the sites use too."""
        return None if self.exit_code is None else ending_of(self.exit_code, self.reason)


_LAUNCHES = "SELECT id, name, account, time, sites, exit_code, ending, folder, text FROM launches"


class Workbench:
    def __init__(self, home: Home) -> None:
        self._home = home

    def drafts(self, account: str) -> list[Draft]:
        """Without their files, the latest first."""
        with opened(self._home) as database:
            query = "SELECT id, fields FROM drafts WHERE account = ? ORDER BY rowid DESC"
            return [Draft.read(*row) for row in database.execute(query, (account,))]

    def draft(self, account: str, own: str) -> Draft | None:
        with opened(self._home) as database:
            query = "SELECT id, fields, files FROM drafts WHERE account = ? AND id = ?"
            row = database.execute(query, (account, own)).fetchone()
        return Draft.read(*row) if row else None

    def keep_draft(self, account: str, draft: Draft) -> None:
        with opened(self._home) as database:
            query = "SELECT count(*) FROM drafts WHERE account = ? AND id != ?"
            if database.execute(query, (account, draft.id)).fetchone()[0] >= MOST_DRAFTS:
                raise InputError(f"You have {MOST_DRAFTS} drafts, which is the limit. Delete one under Requests.")
            database.execute("REPLACE INTO drafts VALUES (?, ?, ?, ?)", (account, draft.id, *draft.stored))

    def drop_draft(self, account: str, own: str) -> None:
        with opened(self._home) as database:
            database.execute("DELETE FROM drafts WHERE account = ? AND id = ?", (account, own))

    def proposal(self, account: str) -> Proposal | None:
        with opened(self._home) as database:
            query = (
                "SELECT release, text, sites, dataset, persons, draft, fields, files FROM proposals WHERE account = ?"
            )
            if (row := database.execute(query, (account,)).fetchone()) is None:
                return None
        draft = Draft.read(*row[5:]) if row[5] else None
        return Proposal(parse_release(row[0]), row[1], row[2].split(), row[3], row[4], draft)

    def propose(self, account: str, new: Proposal) -> None:
        """It replaces the account's earlier one."""
        row = (account, new.release.canonical, new.text, " ".join(new.sites), new.dataset, new.persons, *_origin(new))
        with opened(self._home) as database:
            database.execute("REPLACE INTO proposals VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", row)

    def record(self, account: str, run: bytes, launched: Proposal) -> None:
        """The proposal is used up, so a second click launches nothing. So is its draft, unless that has changed."""
        now, (draft, fields, files) = datetime.now(UTC).isoformat(timespec="seconds"), _origin(launched)
        row = (run.hex(), launched.release.name, account, now, ", ".join(launched.sites), launched.text, fields, files)
        with opened(self._home) as database:
            database.execute("INSERT INTO launches VALUES (?, ?, ?, ?, ?, NULL, NULL, NULL, ?, ?, ?)", row)
            database.execute("DELETE FROM proposals WHERE account = ? AND text = ?", (account, launched.text))
            database.execute("DELETE FROM drafts WHERE account = ? AND id = ? AND fields = ?", (account, draft, fields))

    def launches(self, count: int, skip: int) -> tuple[list[Launch], int]:
        """Newest first, and how many there are."""
        with opened(self._home) as database:
            rows = database.execute(f"{_LAUNCHES} ORDER BY rowid DESC LIMIT ? OFFSET ?", (count, skip))
            return [Launch(*row) for row in rows], database.execute("SELECT count(*) FROM launches").fetchone()[0]

    def launch(self, run: str) -> Launch | None:
        return next(iter(self._where("id = ?", run)), None)

    def unsettled(self) -> list[Launch]:
        """Those whose end is not known here, or whose files are not here yet."""
        return self._where("exit_code IS NULL OR exit_code = 0 AND folder IS NULL")

    def finished(self) -> list[Launch]:
        """Those whose files were fetched, newest first."""
        return self._where("folder NOT NULL")

    def copy_of(self, launch: Launch) -> Draft | None:
        """A new draft that is like the one from which it was launched, if that was kept."""
        with opened(self._home) as database:
            fields, files = database.execute("SELECT fields, files FROM launches WHERE id = ?", (launch.id,)).fetchone()
        return Draft.read(secrets.token_hex(8), fields, files) if fields else None

    def settle(self, ended: RequestStatus) -> None:
        """Note how a request ended, if it was launched here."""
        with opened(self._home) as database:
            statement = "UPDATE launches SET exit_code = ?, ending = ? WHERE id = ? AND exit_code IS NULL"
            database.execute(statement, (ended.exit_code, ended.text, ended.id))

    def deliver(self, launch: Launch, folder: str) -> None:
        with opened(self._home) as database:
            database.execute("UPDATE launches SET folder = ? WHERE id = ?", (folder, launch.id))

    def _where(self, condition: str, *values: str) -> list[Launch]:
        with opened(self._home) as database:
            rows = database.execute(f"{_LAUNCHES} WHERE {condition} ORDER BY rowid DESC", values)
            return [Launch(*row) for row in rows]


def _origin(proposal: Proposal) -> tuple[str | None, str | None, str | None]:
    return (proposal.draft.id, *proposal.draft.stored) if proposal.draft else (None, None, None)
