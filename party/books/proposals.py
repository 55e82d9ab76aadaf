"""The proposals that a site has received, and what its officers have decided. At most one waits."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from fedanon.core.errors import MemberError, RefusedError
from fedanon.core.members.roster import Roster
from fedanon.core.net.proposal import Proposed, read_proposal
from fedanon.core.storage import audit
from fedanon.party.books.records import Records
from fedanon.protos.relay_pb2 import SignedProposal

WAITING, ACCEPTED = "waits for its officer", "accepted"


class ProposalStore(Records):
    def receive(self, proposed: Proposed, releases: Sequence[bytes]) -> None:
        """It replaces the one that waits. `releases` are the digests of those that it is to allow."""
        with self._transaction() as database:
            [latest] = database.execute("SELECT max(created) FROM proposals").fetchone()
            if latest is not None and proposed.created <= latest:
                raise MemberError(f"{self._site} already has a later proposal. Check the clock, and propose again.")
            database.execute("UPDATE proposals SET signed = NULL, answer = 'replaced' WHERE answer IS NULL")
            digests, signed = " ".join(digest.hex() for digest in releases), proposed.signed.SerializeToString()
            database.execute(
                "INSERT INTO proposals (id, created, dataset, releases, signed) VALUES (?, ?, ?, ?, ?)",
                (proposed.id, proposed.created, proposed.dataset, digests, signed),
            )
            audit.append(database, "proposed", proposal=proposed.id.hex(), dataset=proposed.dataset)

    def answer_to(self, proposal: bytes) -> str | None:
        """How it stands, in words for the proposer. None if it was never received."""
        with self._transaction() as database:
            row = database.execute("SELECT answer FROM proposals WHERE id = ?", (proposal,)).fetchone()
        return row and (row[0] or WAITING)

    def waiting(self, roster: Roster) -> Proposed | None:
        """None also if it has lapsed, or the roster has changed."""
        with self._transaction() as database:
            row = database.execute("SELECT signed FROM proposals WHERE answer IS NULL").fetchone()
        try:
            return read_proposal(roster, SignedProposal.FromString(row[0])) if row else None
        except MemberError:
            return None

    def would_allow(self, proposal: bytes, dataset: str, release: bytes) -> bool:
        """Whether this proposal still waits, and was made for this release."""
        query = "SELECT 1 FROM proposals WHERE id = ? AND answer IS NULL AND dataset = ? AND instr(releases, ?)"
        with self._transaction() as database:
            return database.execute(query, (proposal, dataset, release.hex())).fetchone() is not None

    def officers(self, proposal: bytes, seal: str) -> tuple[str, ...]:
        """Those who have accepted it, as it reads now."""
        with self._transaction() as database:
            return _officers(database, proposal, seal)

    def accept(self, proposal: bytes, seal: str, officer: str, shown: Sequence[str]) -> tuple[str, ...]:
        """Add one officer's yes to what was `shown`. Returns all who have now given theirs."""
        with self._transaction() as database:
            _require_waiting(database, proposal)
            others = [name for name in _officers(database, proposal, seal) if name.casefold() != officer.casefold()]
            row = (seal, json.dumps([*others, officer]), proposal)
            database.execute("UPDATE proposals SET seal = ?, officers = ? WHERE id = ?", row)
            audit.append(database, "proposal accepted", proposal=proposal.hex(), by=officer, shown=shown)
        return (*others, officer)

    @contextmanager
    def carrying_out(self, proposal: bytes) -> Iterator[dict[str, Any]]:
        """Nobody else decides within the block. The facts that it adds go into the audit log, unless it fails."""
        facts: dict[str, Any] = {}
        with self._transaction() as database:
            _require_waiting(database, proposal)
            yield facts
            _close(database, proposal, ACCEPTED)
            audit.append(database, "policy changed", proposal=proposal.hex(), **facts)

    def decline(self, proposal: bytes, officer: str, reason: str) -> None:
        with self._transaction() as database:
            _require_waiting(database, proposal)
            _close(database, proposal, f"declined: {reason}")
            audit.append(database, "proposal declined", proposal=proposal.hex(), by=officer, reason=reason)


def _officers(database: sqlite3.Connection, proposal: bytes, seal: str) -> tuple[str, ...]:
    row = database.execute("SELECT officers FROM proposals WHERE id = ? AND seal = ?", (proposal, seal)).fetchone()
    return tuple(json.loads(row[0])) if row else ()


def _require_waiting(database: sqlite3.Connection, proposal: bytes) -> None:
    if not database.execute("SELECT 1 FROM proposals WHERE id = ? AND answer IS NULL", (proposal,)).fetchone():
        raise RefusedError("Nothing was changed: this proposal has been decided or replaced meanwhile.")


def _close(database: sqlite3.Connection, proposal: bytes, answer: str) -> None:
    database.execute("UPDATE proposals SET signed = NULL, answer = ? WHERE id = ?", (answer, proposal))
