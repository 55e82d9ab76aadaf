"""The runs that have begun at a site, and what their failures hold back: holds, and failed checks."""

import sqlite3
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from fedanon.core.errors import MemberError
from fedanon.core.net import failure_log
from fedanon.core.net.failed_check import FailedCheck
from fedanon.core.net.outcome import DONE, REFUSED
from fedanon.core.net.request import Job
from fedanon.core.outputs import is_count
from fedanon.core.storage import audit
from fedanon.party.books.approvals import close, drop_approvals, replayed, spend_approvals_of_fits
from fedanon.party.books.records import Records
from fedanon.protos.relay_pb2 import Outcome


class RunStore(Records):
    def start(self, job: Job, approved_by: str) -> None:
        """The run counts as failed until it is done, so a crash leaves the hold in place."""
        with self._transaction() as database:
            again = database.execute("SELECT 1 FROM begun WHERE id = ?", (job.id,)).fetchone()
            # Or requests could be begun and set aside, to run after this one has used the approval up.
            database.execute("UPDATE begun SET approved_by = NULL WHERE subject = ?", (job.subject,))
            database.execute("REPLACE INTO begun VALUES (?, ?, ?, 0)", (job.id, job.subject, approved_by))
            database.execute("DELETE FROM pending WHERE id = ?", (job.id,))
            _hold_for(database, job)
            spend_approvals_of_fits(database, job)
            audit.append(database, "resumed" if again else "started", request=job.id.hex(), approved_by=approved_by)

    def finish(self, job: Job, outcome: Outcome, sent: Mapping[str, Any], folder: Path | None) -> None:
        """Record how an attempt ended. Success lifts its own hold, and those that its officer knew of."""
        with self._transaction() as database:
            spend_approvals_of_fits(database, job)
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
                close(database, job.id, outcome)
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
            close(database, run, replayed(self._site))
            if is_done:
                if database.execute("SELECT 1 FROM begun WHERE subject = ?", (subject,)).fetchone():
                    return subject, MemberError.exit_code
                return subject, DONE if outcome.code in (DONE, REFUSED) else outcome.code
            code = outcome.code or MemberError.exit_code
            if code != MemberError.exit_code:
                drop_approvals(database, subject)
            audit.append(database, "stopped", request=run.hex(), sent={}, exit_code=code, reason=outcome.reason)
            return subject, code

    def stall(self, job: Job, why: str) -> None:
        """Take away every approval of the job's subject, so that its next attempt needs the officer."""
        with self._transaction() as database:
            drop_approvals(database, job.subject)
            database.execute("REPLACE INTO holds (unfinished, why) VALUES (?, ?)", (job.subject, why))
            audit.append(database, "held", request=job.id.hex(), reason=why)

    def knows(self, run: bytes) -> bool:
        """Whether this request has begun or ended here."""
        with self._transaction() as database:
            query = "SELECT 1 FROM over WHERE id = :id UNION SELECT 1 FROM begun WHERE id = :id"
            return database.execute(query, {"id": run}).fetchone() is not None


class FailedChecks(Records):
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

    def to_tell(self, sites: Collection[str]) -> list[FailedCheck]:
        """The failed checks of which this member must remind a run of these sites."""
        with self._transaction() as database:
            return failure_log.to_tell(database, sites)

    def failed_checks(self) -> list[FailedCheck]:
        """Those that no finished release has followed."""
        with self._transaction() as database:
            return failure_log.still_open(database)


def _hold_for(database: sqlite3.Connection, job: Job) -> None:
    if is_count(job.release):
        return
    row = (job.subject, f"{job.release.name} did not finish")
    database.execute("REPLACE INTO holds (unfinished, why) VALUES (?, ?)", row)


def _halt(database: sqlite3.Connection, check: FailedCheck) -> None:
    """End the request, and take away the approvals of every release: none was given in the knowledge of this."""
    database.execute("INSERT OR IGNORE INTO over VALUES (?, ?, ?)", (check.request, MemberError.exit_code, check.text))
    database.execute("DELETE FROM pending WHERE id = ?", (check.request,))
    database.execute("DELETE FROM approvals WHERE 1")
    database.execute("UPDATE begun SET approved_by = NULL WHERE 1")
