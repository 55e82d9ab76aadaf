"""One member's account of a check that failed under four seats, as it is stored, passed on and shown."""

import re
from dataclasses import dataclass, replace
from itertools import islice
from typing import Self

from fedanon.core.errors import CheckFailed
from fedanon.core.members.roster import NAME
from fedanon.core.net.request import ID_BYTES, Job
from fedanon.core.text import printable
from fedanon.protos import relay_pb2

# Accounts in one message, and names in one account.
MOST_ACCOUNTS = MOST_NAMED = 16
_LONGEST_NAME, _LONGEST_REASON = 100, 500


@dataclass(frozen=True)
class FailedCheck:
    """It is `noticed_by`'s word, and no proof: an altered member can accuse others. Every text is safe to show."""

    request: bytes
    release: str  # its name
    noticed_by: str
    members: tuple[str, ...]
    reason: str

    @classmethod
    def noticed(cls, error: CheckFailed, job: Job, by: str) -> Self:
        fields = {"release": job.release.name, "noticed_by": by, "reason": str(error)}
        return cls.read(relay_pb2.FailedCheck(request=job.id, members=error.members, **fields))

    @classmethod
    def read(cls, told: relay_pb2.FailedCheck) -> Self:
        """Reading what was read changes nothing, so an account is the same by whichever way it comes."""
        return cls(
            told.request[:ID_BYTES],
            _shortened(told.release, _LONGEST_NAME),
            told.noticed_by if re.fullmatch(NAME, told.noticed_by) else "a member",
            tuple(sorted({name for name in islice(told.members, MOST_NAMED) if re.fullmatch(NAME, name)})),
            _shortened(told.reason, _LONGEST_REASON),
        )

    @property
    def message(self) -> relay_pb2.FailedCheck:
        return relay_pb2.FailedCheck(
            request=self.request,
            release=self.release,
            noticed_by=self.noticed_by,
            members=self.members,
            reason=self.reason,
        )

    @property
    def text(self) -> str:
        named = ", ".join(self.members) or "no member in particular"
        return (
            f"A check failed while {self.release} was made. {self.noticed_by} noticed it, and names {named}. A member "
            "may run altered or faulty software, so no release runs until each site's officer has approved it anew. "
            f"In {self.noticed_by}'s words: {self.reason}"
        )

    @property
    def outcome(self) -> relay_pb2.Outcome:
        return relay_pb2.Outcome(code=CheckFailed.exit_code, reason=self.text, failed_checks=[self.message])


def accounts_in(outcome: relay_pb2.Outcome, request: bytes = b"", sender: str = "") -> list[FailedCheck]:
    """The accounts in another member's message. Where the `request` or the `sender` is known, its word is not taken."""
    told = map(FailedCheck.read, islice(outcome.failed_checks, MOST_ACCOUNTS))
    return [replace(one, request=request or one.request, noticed_by=sender or one.noticed_by) for one in told]


def _shortened(text: str, length: int) -> str:
    return printable(text[:length])[:length]
