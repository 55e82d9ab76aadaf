"""The first step of a run under four seats: each member reminds the others of the failed checks that it noticed.

The news of a failed check travels through the coordinator, which may be the altered member and drop it. Here it travels
sealed, so to drop it is to stop the run. Its teller goes on only when every site has said that its officer knew of it.
"""

from collections.abc import Collection
from typing import Protocol

from google.protobuf.message import DecodeError

from fedanon.core.errors import Interrupted, MemberError
from fedanon.core.net.failed_check import MOST_ACCOUNTS, FailedCheck, accounts_in
from fedanon.core.protocol.context import Context
from fedanon.protos.relay_pb2 import Outcome

_LARGEST = 2**16
_KNOWN, _NEWS = b"known", b"news"


class FailureRecord(Protocol):
    """A member's durable record of failed checks. At a site, an entry takes away every approval."""

    def notice(self, check: FailedCheck, sites: Collection[str]) -> None:
        """Enter one that this member noticed, in a run of these sites."""

    def hear(self, check: FailedCheck) -> bool:
        """Enter one from the member that noticed it, and return whether it is news."""

    def to_tell(self, sites: Collection[str]) -> list[FailedCheck]: ...


async def remind(ctx: Context, record: FailureRecord) -> None:
    """Awaited by every member before any data is read. Raises Interrupted if an officer has yet to decide."""
    members, sites = ctx.seating.members, ctx.seating.sites
    own = Outcome(failed_checks=[check.message for check in record.to_tell(sites)[:MOST_ACCOUNTS]])
    told = await ctx.step("tell").exchange(own.SerializeToString(), members, _LARGEST)
    checks = [check for member, data in told.items() for check in _accounts(member, data)]
    if not checks:
        return
    news = [check for check in checks if check.noticed_by != ctx.me and record.hear(check)]
    answers = await ctx.step("answer").exchange(_NEWS if news else _KNOWN, members, len(_KNOWN))
    if unaware := [site for site in sites if answers[site] != _KNOWN]:
        raise Interrupted(f"{', '.join(unaware)} had not heard of this: {(news or checks)[0].text}")


def _accounts(member: str, data: bytes) -> list[FailedCheck]:
    try:
        return accounts_in(Outcome.FromString(data), sender=member)
    except DecodeError:
        raise MemberError(f"{member} sent a list of failed checks that cannot be read. Tell its operator.") from None
