"""Which requests wait at a site, which are approved, and which are over."""

import sqlite3
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from fedanon.core.errors import InputError, MemberError, RefusedError
from fedanon.core.members.roster import Roster
from fedanon.core.net import failure_log, limits
from fedanon.core.net.outcome import outcome_of
from fedanon.core.net.request import DAY, Job, read_offer
from fedanon.core.outputs import has_fits, is_count
from fedanon.core.storage import audit
from fedanon.party.books.records import Records
from fedanon.protos.relay_pb2 import Offer, Outcome

CHANGED = (
    "Nothing was approved: the request, or how it stands with this site, has changed since it was shown. Read it again."
)


@dataclass(frozen=True)
class RequestState:
    """What the site knows of one request."""

    over: Outcome | None
    officers: tuple[str, ...]  # the last two different ones who approved, in order
    hold: str | None
    resumes: str | None = None  # who approved the run, if it has begun and may go on
    follows_failed_check: bool = False  # so only an officer can approve it
    is_held: bool = False  # a hold is about this very release


class ApprovalStore(Records):
    def state_of(self, job: Job) -> RequestState:
        with self._transaction() as database:
            return _state(database, job)

    def pending(self, roster: Roster) -> list[Job]:
        """The requests that wait and are still valid under this roster, oldest first."""
        with self._transaction() as database:
            rows = database.execute("SELECT id, offer FROM pending ORDER BY rowid").fetchall()
        jobs = []
        for run, offer in rows:
            with suppress(InputError, MemberError):  # it has lapsed while the node was away, or was upgraded
                jobs.append(read_offer(roster, run, Offer.FromString(offer)))
        return jobs

    def waiting(self) -> list[bytes]:
        """The ids of the requests that wait, valid or not."""
        with self._transaction() as database:
            return [run for (run,) in database.execute("SELECT id FROM pending ORDER BY rowid")]

    def receive(self, job: Job, offer: Offer) -> None:
        row = (job.id, job.subject, offer.SerializeToString())
        with self._transaction() as database:
            database.execute("INSERT OR REPLACE INTO pending VALUES (?, ?, ?)", row)
            audit.append(database, "requested", **_about(job))

    def approve(self, job: Job, officer: str, shown: RequestState | None = None) -> None:
        """Approve the job's subject, so that a retry under a new id needs no second approval.

        With `shown`, only if the request still waits, and nothing has been refused or has failed since that state.
        """
        row = (job.subject, job.release.name, officer, time.time() + limits.REQUEST_DAYS * DAY)
        with self._transaction() as database:
            if shown and (not _waits(database, job) or _news(_state(database, job)) != _news(shown)):
                raise RefusedError(CHANGED)
            earlier = _officers(database, job.subject).items()
            others = [(name, expires) for name, expires in earlier if name.casefold() != officer.casefold()]
            statement = "REPLACE INTO approvals VALUES (?, ?, ?, ?, (SELECT max(number) FROM holds), ?, ?)"
            database.execute(statement, (*row, *(others[-1] if others else (None, None))))
            audit.append(database, "approved", request=job.id.hex(), subject=job.subject, by=officer)

    def granted(self) -> dict[str, tuple[str, str]]:
        """The release's name and its officers, by subject. An approval can outlive its request."""
        query = """SELECT subject, name, max(approved_by) FROM approvals LEFT JOIN begun USING (subject)
            WHERE expires > ? OR approved_by NOTNULL GROUP BY subject ORDER BY approvals.rowid"""
        with self._transaction() as database:
            rows = database.execute(query, (time.time(),)).fetchall()
            return {subject: (name, " and ".join(_officers(database, subject)) or by) for subject, name, by in rows}

    def revoke(self, subject: str, by: str, reason: str) -> None:
        with self._transaction() as database:
            drop_approvals(database, subject)
            audit.append(database, "revoked", subject=subject, by=by, reason=reason)

    def start_afresh(self, backup: str) -> None:
        """After a restore from the backup of that time: void every yes, and put automatic approval on hold."""
        with self._transaction() as database:
            database.execute("DELETE FROM approvals WHERE 1")
            database.execute("UPDATE begun SET approved_by = NULL WHERE 1")
            database.execute("UPDATE proposals SET seal = NULL WHERE 1")
            database.execute("INSERT INTO holds (why) VALUES (?)", (f"this site was restored to {backup}",))
            audit.append(database, "restored", reason=f"from the backup of {backup}")

    def refuse(self, job: Job, error: RefusedError, by: str) -> None:
        """Close the request, drop its approval, and put automatic approval on hold."""
        with self._transaction() as database:
            _refuse(database, job, error, by)

    def decline(self, jobs: list[Job], error: RefusedError, officer: str) -> None:
        """Refuse all these requests at once, or none if one of them has started or ended meanwhile."""
        with self._transaction() as database:
            if not all(_waits(database, job) for job in jobs):
                raise RefusedError("Nothing was declined, because the request no longer waits.")
            for job in jobs:
                _refuse(database, job, error, officer)

    def withdraw(self, run: bytes, outcome: Outcome) -> None:
        """Close a request that has ended without this site's doing."""
        with self._transaction() as database:
            close(database, run, replayed(self._site))
            audit.append(database, "withdrawn", request=run.hex(), exit_code=outcome.code, reason=outcome.reason)


def _state(database: sqlite3.Connection, job: Job) -> RequestState:
    over = database.execute("SELECT code, reason FROM over WHERE id = ?", (job.id,)).fetchone()
    hold = database.execute("SELECT why FROM holds ORDER BY number DESC").fetchone()
    begun = database.execute("SELECT approved_by FROM begun WHERE id = ?", (job.id,)).fetchone()
    ending, officers = over and Outcome(code=over[0], reason=over[1]), tuple(_officers(database, job.subject))
    is_held = database.execute("SELECT 1 FROM holds WHERE unfinished = ?", (job.subject,)).fetchone() is not None
    failed_check = bool(failure_log.still_open(database))
    return RequestState(ending, officers, hold and hold[0], begun and begun[0], failed_check, is_held)


def _news(state: RequestState) -> tuple[str | None, bool]:
    return state.hold, state.follows_failed_check


def _waits(database: sqlite3.Connection, job: Job) -> bool:
    return database.execute("SELECT 1 FROM pending WHERE id = ?", (job.id,)).fetchone() is not None


def _refuse(database: sqlite3.Connection, job: Job, error: RefusedError, by: str) -> None:
    close(database, job.id, outcome_of(error))
    drop_approvals(database, job.subject)
    if by != "policy" or not is_count(job.release):
        database.execute("DELETE FROM holds WHERE unfinished IS NULL")
        database.execute("INSERT INTO holds (why) VALUES (?)", (f"{job.release.name} was refused",))
    audit.append(database, "refused", request=job.id.hex(), by=by, reason=str(error))


def close(database: sqlite3.Connection, run: bytes, answer: Outcome) -> None:
    """From now on, `answer` is all that this request gets."""
    database.execute("INSERT OR IGNORE INTO over VALUES (?, ?, ?)", (run, answer.code, answer.reason))
    database.execute("DELETE FROM pending WHERE id = ?", (run,))
    database.execute("DELETE FROM begun WHERE id = ?", (run,))


def drop_approvals(database: sqlite3.Connection, subject: str) -> None:
    """The officer's, and that on which a run that has begun would resume."""
    database.execute("DELETE FROM approvals WHERE subject = ?", (subject,))
    database.execute("UPDATE begun SET approved_by = NULL WHERE subject = ?", (subject,))


def spend_approvals_of_fits(database: sqlite3.Connection, job: Job) -> None:
    """When a fit starts or ends. No yes to a fit of the data set was given in sight of it, so only its request goes on.

    Otherwise two fits could be approved side by side, or a run be broken off and launched again with new noise.
    """
    if not has_fits(job.release):
        return
    query = """SELECT subject FROM (
            SELECT subject FROM approvals WHERE expires > 0
            UNION SELECT subject FROM begun WHERE approved_by NOTNULL AND NOT is_done
        ) WHERE subject != ? AND subject IN (
            SELECT json_extract(entry, '$.subject') FROM audit
            WHERE json_valid(entry) AND json_extract(entry, '$.has_fits') AND json_extract(entry, '$.dataset') = ?)"""
    for (subject,) in database.execute(query, (job.subject, job.request.dataset)).fetchall():
        drop_approvals(database, subject)
        audit.append(database, "revoked", subject=subject, by="policy", reason=f"{job.release.name} was fitted since")
    # The row stays, for the holds that its officer knew of.
    database.execute("UPDATE approvals SET expires = 0, other_expires = 0 WHERE subject = ?", (job.subject,))


def replayed(site: str) -> Outcome:
    return outcome_of(MemberError(f"{site} has already dealt with this request. Launch a new one."))


def _officers(database: sqlite3.Connection, subject: str) -> dict[str, float]:
    """Those whose approval stands, in order, each with the time at which it lapses."""
    query = "SELECT other, other_expires, officer, expires FROM approvals WHERE subject = ?"
    row = database.execute(query, (subject,)).fetchone()
    return {name: until for name, until in (row[:2], row[2:]) if name and until > time.time()} if row else {}


def _about(job: Job) -> dict[str, Any]:
    return {
        "request": job.id.hex(),
        "name": job.release.name,
        "release": job.release.digest.hex(),
        "subject": job.subject,
        "launcher": job.request.launcher,
        "dataset": job.request.dataset,
        "sites": job.seating.sites,
        "outputs": sorted(job.release.tables),
        "columns": sorted(job.release.columns),
    } | ({"has_fits": True} if has_fits(job.release) else {})
