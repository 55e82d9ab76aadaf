"""The officer's desk: which requests wait, which are approved, and which are over. Node and commands share it."""

import sqlite3
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fedanon.core.errors import InputError, MemberError, RefusedError
from fedanon.core.members.roster import Roster
from fedanon.core.net import failure_log, limits
from fedanon.core.net.failed_check import FailedCheck
from fedanon.core.net.outcome import DONE, REFUSED, outcome_of
from fedanon.core.net.request import DAY, Job, read_offer
from fedanon.core.storage import audit
from fedanon.core.storage.database import Schema, transaction
from fedanon.protos.relay_pb2 import Offer, Outcome

_FORMAT_1 = (
    audit.TABLE,
    "CREATE TABLE pending (id BLOB PRIMARY KEY, subject TEXT NOT NULL, offer BLOB NOT NULL)",
    # `seen` is the newest hold at the time. An approval can lift only the holds that its officer could know of.
    "CREATE TABLE approvals (subject TEXT PRIMARY KEY, name TEXT NOT NULL, officer TEXT NOT NULL, expires REAL, seen)",
    "CREATE TABLE over (id BLOB PRIMARY KEY, code INTEGER NOT NULL, reason TEXT NOT NULL)",
    # While it has a row, nothing is approved automatically, so that nobody can probe the site by trying again.
    # `unfinished` is the subject of a run, and null for the latest refusal.
    "CREATE TABLE holds (number INTEGER PRIMARY KEY AUTOINCREMENT, unfinished TEXT UNIQUE, why TEXT NOT NULL)",
)
# Runs that may resume. Even one that is done here stays until the coordinator says that it is done everywhere.
_BEGUN = ("CREATE TABLE begun (id BLOB PRIMARY KEY, subject TEXT NOT NULL, approved_by TEXT, is_done NOT NULL)",)
# `officer` approved last, and `other` is a different officer who did before.
_TWO_OFFICERS_AND_MAIL = (
    "ALTER TABLE approvals ADD COLUMN other TEXT",
    "ALTER TABLE approvals ADD COLUMN other_expires REAL",
    "CREATE TABLE mailed (id BLOB PRIMARY KEY)",
)
_SCHEMA = Schema(migrations=[_FORMAT_1, _BEGUN, _TWO_OFFICERS_AND_MAIL, (failure_log.TABLE,)])


class StateError(InputError):
    """The site's own state cannot be read or written."""


@dataclass(frozen=True)
class RequestState:
    """What the desk knows of one request."""

    over: Outcome | None
    officers: tuple[str, ...]  # the last two different ones who approved, in order
    hold: str | None
    resumes: str | None = None  # who approved the run, if it has begun and may go on
    follows_failed_check: bool = False  # so only an officer can approve it


class ApprovalStore:
    def __init__(self, state: Path, site: str) -> None:
        self._path, self._site = state / "desk.sqlite", site

    def standing(self, job: Job) -> RequestState:
        with self._transaction() as database:
            over = database.execute("SELECT code, reason FROM over WHERE id = ?", (job.id,)).fetchone()
            officers = tuple(_officers(database, job.subject))
            hold = database.execute("SELECT why FROM holds ORDER BY number DESC").fetchone()
            begun = database.execute("SELECT approved_by FROM begun WHERE id = ?", (job.id,)).fetchone()
            follows_failed_check = bool(failure_log.still_open(database))
        ending = over and Outcome(code=over[0], reason=over[1])
        return RequestState(ending, officers, hold and hold[0], begun and begun[0], follows_failed_check)

    def pending(self, roster: Roster) -> list[Job]:
        """The requests that wait and are still valid under this roster, oldest first."""
        with self._transaction() as database:
            rows = database.execute("SELECT id, offer FROM pending ORDER BY rowid").fetchall()
        jobs = []
        for run, offer in rows:
            with suppress(InputError, MemberError):  # it has lapsed while the node was away, or was upgraded
                jobs.append(read_offer(roster, run, Offer.FromString(offer)))
        return jobs

    def forget_pending(self) -> None:
        """The coordinator offers again whatever is still pending."""
        with self._transaction() as database:
            database.execute("DELETE FROM pending WHERE 1")

    def receive(self, job: Job, offer: Offer) -> None:
        row = (job.id, job.subject, offer.SerializeToString())
        with self._transaction() as database:
            database.execute("INSERT OR REPLACE INTO pending VALUES (?, ?, ?)", row)
            audit.append(database, "requested", **_about(job))

    def approve(self, job: Job, officer: str) -> None:
        """Approve the job's subject, so that a retry under a new id needs no second approval."""
        row = (job.subject, job.release.name, officer, time.time() + limits.REQUEST_DAYS * DAY)
        with self._transaction() as database:
            earlier = _officers(database, job.subject).items()
            others = [(name, expires) for name, expires in earlier if name.casefold() != officer.casefold()]
            statement = "REPLACE INTO approvals VALUES (?, ?, ?, ?, (SELECT max(number) FROM holds), ?, ?)"
            database.execute(statement, (*row, *(others[-1] if others else (None, None))))
            audit.append(database, "approved", request=job.id.hex(), subject=job.subject, by=officer)

    def granted(self) -> dict[str, tuple[str, str]]:
        """The release's name and its officers, by subject. An approval can outlive its request."""
        with self._transaction() as database:
            rows = database.execute("SELECT subject, name FROM approvals WHERE expires > ?", (time.time(),)).fetchall()
            return {subject: (name, " and ".join(_officers(database, subject))) for subject, name in rows}

    def revoke(self, subject: str, by: str, reason: str) -> None:
        with self._transaction() as database:
            _drop_approvals(database, subject)
            audit.append(database, "revoked", subject=subject, by=by, reason=reason)

    def refuse(self, job: Job, error: RefusedError, by: str) -> None:
        """Close the request, drop its approval, and put automatic approval on hold."""
        with self._transaction() as database:
            self._close(database, job.id, outcome_of(error))
            _drop_approvals(database, job.subject)
            database.execute("DELETE FROM holds WHERE unfinished IS NULL")
            database.execute("INSERT INTO holds (why) VALUES (?)", (f"{job.release.name} was refused",))
            audit.append(database, "refused", request=job.id.hex(), by=by, reason=str(error))

    def withdraw(self, job: Job, reason: str) -> None:
        with self._transaction() as database:
            self._close(database, job.id, self._replayed())
            audit.append(database, "withdrawn", request=job.id.hex(), reason=reason)

    def start(self, job: Job, approved_by: str) -> None:
        """The run counts as failed until it is done, so a crash leaves the hold in place."""
        with self._transaction() as database:
            again = database.execute("SELECT 1 FROM begun WHERE id = ?", (job.id,)).fetchone()
            # Or requests could be begun and set aside, to run after this one has used the approval up.
            database.execute("UPDATE begun SET approved_by = NULL WHERE subject = ?", (job.subject,))
            database.execute("REPLACE INTO begun VALUES (?, ?, ?, 0)", (job.id, job.subject, approved_by))
            database.execute("DELETE FROM pending WHERE id = ?", (job.id,))
            _hold_for(database, job)
            audit.append(database, "resumed" if again else "started", request=job.id.hex(), approved_by=approved_by)

    def finish(self, job: Job, outcome: Outcome, sent: Mapping[str, Any], folder: Path | None) -> None:
        """Record how an attempt ended. Success lifts its own hold, and those that its officer knew of."""
        with self._transaction() as database:
            if outcome.code == DONE:
                known = "number <= (SELECT seen FROM approvals WHERE subject = :subject)"
                database.execute(f"DELETE FROM holds WHERE unfinished = :subject OR {known}", {"subject": job.subject})
                database.execute("UPDATE begun SET is_done = 1 WHERE id = ?", (job.id,))
                # News of a failed check during the run has taken its approval away.
                if database.execute("SELECT 1 FROM begun WHERE id = ? AND approved_by NOTNULL", (job.id,)).fetchone():
                    failure_log.settle(database, job.seating.sites)
            else:
                _hold_for(database, job)  # which makes it newer than any approval given during the run
            if outcome.code != DONE and not outcome.interrupted:
                self._close(database, job.id, outcome)
            if outcome.code != MemberError.exit_code:
                database.execute("DELETE FROM approvals WHERE subject = ?", (job.subject,))
            facts = {"folder": folder.name} if folder else {"exit_code": outcome.code, "reason": outcome.reason}
            event = "done" if folder else "interrupted" if outcome.interrupted else "stopped"
            audit.append(database, event, request=job.id.hex(), sent=sent, **facts)

    def begun(self) -> list[bytes]:
        """The requests whose run has begun here, and whose end the coordinator has not told."""
        with self._transaction() as database:
            return [run for (run,) in database.execute("SELECT id FROM begun")]

    def conclude(self, run: bytes, outcome: Outcome) -> tuple[str, int] | None:
        """Close a request that has begun, on the coordinator's word. Returns its subject and its exit code here.

        That word makes no run done, and lifts no hold. Nor is it final while a twin, another request with the same
        subject, may resume: the two share their count of attempts.
        """
        with self._transaction() as database:
            row = database.execute("SELECT subject, is_done FROM begun WHERE id = ?", (run,)).fetchone()
            if row is None:
                return None
            subject, is_done = row
            self._close(database, run, self._replayed())
            if is_done:
                if database.execute("SELECT 1 FROM begun WHERE subject = ?", (subject,)).fetchone():
                    return subject, MemberError.exit_code
                return subject, DONE if outcome.code in (DONE, REFUSED) else outcome.code
            code = outcome.code or MemberError.exit_code
            if code != MemberError.exit_code:
                _drop_approvals(database, subject)
            audit.append(database, "stopped", request=run.hex(), sent={}, exit_code=code, reason=outcome.reason)
            return subject, code

    def stall(self, job: Job, why: str) -> None:
        """Take away every approval of the job's subject, so that its next attempt needs the officer."""
        with self._transaction() as database:
            _drop_approvals(database, job.subject)
            database.execute("REPLACE INTO holds (unfinished, why) VALUES (?, ?)", (job.subject, why))
            audit.append(database, "held", request=job.id.hex(), reason=why)

    def notice(self, check: FailedCheck, sites: Collection[str]) -> None:
        """Enter a failed check that this member noticed, in a run of these sites."""
        with self._transaction() as database:
            failure_log.add_noticed(database, check, sites)
            _halt(database, check)

    def hear(self, check: FailedCheck, relayed_by: str | None = None) -> bool:
        """Enter another member's failed check, and return whether it is news. The coordinator may have relayed it."""
        with self._transaction() as database:
            if relayed_by and not failure_log.has_room(database, check.request):
                return False
            if is_news := failure_log.add_heard(database, check, relayed_by or check.noticed_by):
                _halt(database, check)
            return is_news

    def knows(self, run: bytes) -> bool:
        """Whether this request has begun or ended here."""
        with self._transaction() as database:
            query = "SELECT 1 FROM over WHERE id = :id UNION SELECT 1 FROM begun WHERE id = :id"
            return database.execute(query, {"id": run}).fetchone() is not None

    def to_tell(self, sites: Collection[str]) -> list[FailedCheck]:
        """The failed checks of which this member must remind a run of these sites."""
        with self._transaction() as database:
            return failure_log.to_tell(database, sites)

    def failed_checks(self) -> list[FailedCheck]:
        """Those that no finished release has followed."""
        with self._transaction() as database:
            return failure_log.still_open(database)

    def was_mailed(self, job: Job) -> bool:
        with self._transaction() as database:
            return database.execute("SELECT 1 FROM mailed WHERE id = ?", (job.id,)).fetchone() is not None

    def record_mail(self, job: Job, to: list[str]) -> None:
        with self._transaction() as database:
            database.execute("REPLACE INTO mailed VALUES (?)", (job.id,))
            audit.append(database, "mailed", request=job.id.hex(), to=to)

    def note(self, event: str, **facts: Any) -> None:
        with self._transaction() as database:
            audit.append(database, event, **facts)

    def entries(self) -> list[dict[str, Any]]:
        """The audit log, checked."""
        with self._transaction() as database:
            return list(audit.checked_entries(database))

    def latest_entries(self, count: int, skip: int) -> tuple[list[dict[str, Any]], int]:
        """A stretch of the audit log, newest first and not checked, and the number of its last entry."""
        with self._transaction() as database:
            return audit.latest(database, count, skip)

    def chain(self) -> list[str]:
        """The hash of each entry of the audit log, checked."""
        with self._transaction() as database:
            return [digest for _, digest in audit.checked(database)]

    def _replayed(self) -> Outcome:
        return outcome_of(MemberError(f"{self._site} has already dealt with this request. Launch a new one."))

    def _close(self, database: sqlite3.Connection, run: bytes, answer: Outcome) -> None:
        """From now on, `answer` is all that this request gets."""
        database.execute("INSERT OR IGNORE INTO over VALUES (?, ?, ?)", (run, answer.code, answer.reason))
        database.execute("DELETE FROM pending WHERE id = ?", (run,))
        database.execute("DELETE FROM begun WHERE id = ?", (run,))

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with transaction(self._path, _SCHEMA) as database:
                yield database
        except InputError as error:
            raise StateError(str(error)) from None


def _halt(database: sqlite3.Connection, check: FailedCheck) -> None:
    """End the request, and take away the approvals of every release: none was given in the knowledge of this."""
    database.execute("INSERT OR IGNORE INTO over VALUES (?, ?, ?)", (check.request, MemberError.exit_code, check.text))
    database.execute("DELETE FROM pending WHERE id = ?", (check.request,))
    database.execute("DELETE FROM approvals WHERE 1")
    database.execute("UPDATE begun SET approved_by = NULL WHERE 1")


def _drop_approvals(database: sqlite3.Connection, subject: str) -> None:
    """The officer's, and that on which a run that has begun would resume."""
    database.execute("DELETE FROM approvals WHERE subject = ?", (subject,))
    database.execute("UPDATE begun SET approved_by = NULL WHERE subject = ?", (subject,))


def _officers(database: sqlite3.Connection, subject: str) -> dict[str, float]:
    """Those whose approval stands, in order, each with the time at which it lapses."""
    query = "SELECT other, other_expires, officer, expires FROM approvals WHERE subject = ?"
    row = database.execute(query, (subject,)).fetchone()
    return {name: until for name, until in (row[:2], row[2:]) if name and until > time.time()} if row else {}


def _hold_for(database: sqlite3.Connection, job: Job) -> None:
    row = (job.subject, f"{job.release.name} did not finish")
    database.execute("REPLACE INTO holds (unfinished, why) VALUES (?, ?)", row)


def _about(job: Job) -> dict[str, Any]:
    return {
        "request": job.id.hex(),
        "name": job.release.name,
        "release": job.release.digest.hex(),
        "subject": job.subject,
        "launcher": job.request.launcher,
        "dataset": job.request.dataset,
        "sites": job.seating.sites,
    }
