"""A member's part in one run, from the handshake to its own copy of the release. Nodes and coordinator share it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from google.protobuf.message import DecodeError

from fedanon.core.errors import CheckFailed, FedanonError, InputError, MemberError, RefusedError, describe
from fedanon.core.net.failed_check import MOST_ACCOUNTS, FailedCheck, accounts_in
from fedanon.core.net.outcome import outcome_of
from fedanon.core.net.request import make_receipt
from fedanon.core.net.sealed_links import SealedLinks
from fedanon.core.protocol.checkpoint import Checkpoint
from fedanon.core.protocol.comparing import SiteHistory, compare_books
from fedanon.core.protocol.context import Context, Run
from fedanon.core.protocol.seats import model_for
from fedanon.core.release import manifest
from fedanon.core.release.folder import keep_copy
from fedanon.core.release.make import SiteSides, conclude_release, make_release
from fedanon.protos.relay_pb2 import Outcome

log = logging.getLogger("fedanon")


class FailureRecord(Protocol):
    """A member's durable record of failed checks. At a site, an entry takes away every approval."""

    def notice(self, check: FailedCheck, sites: Collection[str]) -> None:
        """Enter one that this member noticed, in a run of these sites."""

    def hear(self, check: FailedCheck) -> bool:
        """Enter one from the member that noticed it, and return whether it is news."""

    def to_tell(self, sites: Collection[str]) -> list[FailedCheck]: ...


@dataclass(frozen=True)
class _Reminders:
    """A record's entries as they travel."""

    record: FailureRecord

    def to_tell(self, ctx: Context) -> bytes:
        own = self.record.to_tell(ctx.seating.sites)[:MOST_ACCOUNTS]
        return Outcome(failed_checks=[check.message for check in own]).SerializeToString()

    def hear(self, ctx: Context, teller: str, accounts: bytes) -> list[tuple[str, bool]]:
        try:
            checks = accounts_in(Outcome.FromString(accounts), sender=teller)
        except DecodeError:
            raise MemberError(
                f"{teller} sent a list of failed checks that cannot be read. Tell its operator."
            ) from None
        return [(check.text, teller != ctx.me and self.record.hear(check)) for check in checks]


@dataclass(frozen=True)
class Ending:
    outcome: Outcome  # all that may leave the member
    folder: Path | None = None


async def take_seat(
    links: SealedLinks,
    timeout: float,
    record: FailureRecord,
    prepare: Callable[[], Awaitable[SiteSides]] | None = None,
    history: SiteHistory | None = None,
) -> Ending:
    """Run to the end. `prepare` reads a site's data, once the handshake shows that all members mean the same run."""
    member, job = links.member, links.job
    model = model_for(job.seating)
    run = Run(job.id, member.name, job.seating, model, links, links, links.progress)
    watch, folder = asyncio.create_task(links.keep_watch(timeout)), None
    try:
        run.checkpoint = Checkpoint(member.home.state, job.subject)
        if member.name in job.seating.sites:
            run.checkpoint.begin()
        else:
            run.checkpoint.renew()  # this member has no rows to guard, and no officer to wait for
        await links.shake_hands()
        await model.remind(Context(run, "failed checks"), _Reminders(record))
        await compare_books(Context(run, "books"), history)
        links.progress("reading the data")
        sides = await prepare() if prepare else {}
        files = await make_release(Context(run), job.release, member.roster, sides, member.home.state)
        copy = keep_copy(member.home.releases, job.release.name, files)
        if history:
            history.finish(copy)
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
