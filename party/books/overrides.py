"""An override lasts only as long as the request that it was made for: the one that waits then, or else the next."""

import json
import time
from collections.abc import Sequence
from pathlib import Path

from fedanon.core.net import limits
from fedanon.core.net.request import DAY, Job
from fedanon.core.storage.database import transaction
from fedanon.party.books import history
from fedanon.party.books.ledger import FILE_NAME, Ledger
from fedanon.party.books.records import AuditLog


def tie(state: Path, dataset: str, release: bytes, requests: Sequence[bytes]) -> None:
    """Call this before the override is recorded. Without `requests` it waits for one, as long as a request would."""
    row = (dataset, release.hex(), json.dumps([request.hex() for request in requests]), time.time())
    with transaction(state / history.FILE_NAME, history.SCHEMA) as db:
        db.execute("REPLACE INTO overridden VALUES (?, ?, ?, ?)", row)


def meet_request(state: Path, job: Job) -> None:
    """A request has come, or its run starts. An override of its release is tied to it, or else is a leftover."""
    dataset, release = job.request.dataset, job.release.digest
    if not (state / FILE_NAME).exists() or release.hex() not in Ledger(state, dataset).overrides():
        return
    requests, since = _ties(state).get((dataset, release.hex()), ([], time.time()))
    if not requests and time.time() - since < limits.REQUEST_DAYS * DAY:
        tie(state, dataset, release, [job.id])
    elif job.id.hex() not in requests:
        _end(state, dataset, release.hex())


def end_request(state: Path, request: bytes) -> None:
    """A request is over, whether it was declined, cancelled, refused or done."""
    for (dataset, release), (requests, _) in _ties(state).items():
        if request.hex() in requests:
            _end(state, dataset, release)


def _ties(state: Path) -> dict[tuple[str, str], tuple[list[str], float]]:
    if not (state / history.FILE_NAME).exists():
        return {}
    with transaction(state / history.FILE_NAME, history.SCHEMA) as db:
        rows = db.execute("SELECT * FROM overridden").fetchall()
    return {(dataset, release): (json.loads(requests), since) for dataset, release, requests, since in rows}


def _end(state: Path, dataset: str, release: str) -> None:
    if Ledger(state, dataset).withdraw(bytes.fromhex(release)):
        AuditLog(state, "").note("override ended", dataset=dataset, release=release)
    with transaction(state / history.FILE_NAME, history.SCHEMA) as db:
        db.execute("DELETE FROM overridden WHERE dataset = ? AND release = ?", (dataset, release))
