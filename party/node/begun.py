"""A site's runs that have begun and are not over for everyone: when one may resume, and when its checkpoint goes."""

import logging
from pathlib import Path

from fedanon.core.errors import InputError
from fedanon.core.net.outcome import DONE, REFUSED
from fedanon.core.net.request import Job
from fedanon.core.protocol.checkpoint import MOST_ATTEMPTS, Checkpoint
from fedanon.party.books import overrides
from fedanon.party.books.budget import reopen_launches
from fedanon.party.books.ledger import end_delivery
from fedanon.party.books.records import StateError
from fedanon.party.books.runs import RunStore

log = logging.getLogger("fedanon")


def hold_if_exhausted(runs: RunStore, state: Path, job: Job) -> None:
    """Repeating a step with altered counts would tell a member more each time, so that takes an officer."""
    checkpoint = Checkpoint(state, job.subject)
    try:
        if checkpoint.is_exhausted():
            why = f"{job.release.name} has begun one step {MOST_ATTEMPTS} times, or would resume on other data"
            log.warning("%s", why)
            runs.stall(job, why)
            checkpoint.renew()
    except InputError as error:  # it names a path, which must stay in this site's log
        raise StateError(str(error)) from None


def note_delivery(state: Path, request: bytes, code: int) -> None:
    """If the ledger cannot take the news, the view counts as not delivered, and is at worst made once more."""
    try:
        end_delivery(state, request, code == DONE)
        if code not in (DONE, REFUSED):
            reopen_launches(state, request)
    except InputError as error:
        log.error("%s", error, extra={"private": True})


def meet_override(state: Path, job: Job) -> None:
    try:
        overrides.meet_request(state, job)
    except InputError as error:  # it names a path, which must stay in this site's log
        raise StateError(str(error)) from None


def end_override(state: Path, request: bytes) -> None:
    """If that fails, the override is still tied to its request, and so serves no other."""
    try:
        overrides.end_request(state, request)
    except InputError as error:
        log.error("%s", error, extra={"private": True})


def discard_if_final(state: Path, subject: str, code: int) -> None:
    """After any other ending the release can be launched again, and then resumes."""
    if code in (DONE, REFUSED):
        Checkpoint(state, subject).discard()
