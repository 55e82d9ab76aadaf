"""A member's part in one run, from the handshake to its own copy of the release. Nodes and coordinator share it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

from fedanon.core.errors import CheckFailed, FedanonError, InputError, MemberError, RefusedError
from fedanon.core.net.failed_check import FailedCheck
from fedanon.core.net.outcome import outcome_of
from fedanon.core.net.reminder import FailureRecord, remind
from fedanon.core.net.request import make_receipt
from fedanon.core.net.sealed_links import SealedLinks
from fedanon.core.protocol.checkpoint import Checkpoint
from fedanon.core.protocol.context import Context, Run
from fedanon.core.protocol.seats import model_for
from fedanon.core.release import manifest
from fedanon.core.release.folder import keep_copy
from fedanon.core.release.make import SiteSides, conclude_release, make_release
from fedanon.core.unexpected import describe
from fedanon.protos.relay_pb2 import Outcome

log = logging.getLogger("fedanon")


@dataclass(frozen=True)
class Ending:
    outcome: Outcome  # all that may leave the member
    folder: Path | None = None


async def take_seat(
    links: SealedLinks, timeout: float, record: FailureRecord, prepare: Callable[[], Awaitable[SiteSides]] | None = None
) -> Ending:
    """Run to the end. `prepare` reads a site's data, once the handshake shows that all members mean the same run."""
    member, job = links.member, links.job
    run = Run(job.id, member.name, job.seating, model_for(job.seating), links, links, links.progress)
    watch, folder = asyncio.create_task(links.keep_watch(timeout)), None
    try:
        run.checkpoint = Checkpoint(member.home.state, job.subject)
        if member.name in job.seating.sites:
            run.checkpoint.begin()
        else:
            run.checkpoint.renew()  # this member has no rows to guard, and no officer to wait for
        await links.shake_hands()
        if job.seating.is_checked:
            await remind(Context(run, "failed checks"), record)
        links.progress("reading the data")
        sides = await prepare() if prepare else {}
        files = await make_release(Context(run), job.release, member.roster, sides, member.home.state)
        copy = keep_copy(member.home.releases, job.release.name, files)
        conclude_release(job.release, sides)
        folder = copy
        outcome = Outcome(receipt=make_receipt(member, job.id, files[manifest.NAME]))
    except Exception as error:
        if isinstance(error, CheckFailed) and error is not links.failure:
            outcome = _record(FailedCheck.noticed(error, job, member.name), links, record)
        else:
            outcome = outcome_of(_cause(error, links))
    finally:
        watch.cancel()
    outcome.rounds, outcome.bytes_sent = run.rounds, run.bytes_sent
    return Ending(outcome, folder)


def _record(check: FailedCheck, links: SealedLinks, record: FailureRecord) -> Outcome:
    """A check that failed here is on this member's disk before anyone hears of it."""
    log.error("%s", check.text)
    try:
        record.notice(check, links.job.seating.sites)
    except InputError as error:  # the others must hear of it all the same
        log.error("%s", error, extra={"private": True})
    return check.outcome


def _cause(error: Exception, links: SealedLinks) -> FedanonError:
    # A refusal stands even if the round after it is broken off. As a failure, it would leave the approval in force.
    if isinstance(error, MemberError) and isinstance(error.__context__, RefusedError):
        return error.__context__
    # Another member's fault is not this one's, in its log or in its answer.
    return links.failure if error is links.failure else for_others(error, links.member.name)


def for_others(error: Exception, name: str) -> FedanonError:
    """What other members may hear of a failure. An InputError may quote a cell or a path, so it stays in the log."""
    if isinstance(error, InputError):
        log.error("%s", error, extra={"private": True, "code": error.exit_code})
        return InputError(f"{name} was not ready. Its operator finds the reason in its log.")
    if isinstance(error, FedanonError):
        return error
    log.error("%s", describe(error), extra={"private": True, "code": MemberError.exit_code})
    return MemberError(f"{name} failed. Its operator finds the reason in its log.")
