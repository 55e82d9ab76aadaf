"""How a failure travels between members: an exit code and a line of text that is safe to show."""

from typing import Literal

from fedanon.core.errors import CheckFailed, FedanonError, InputError, Interrupted, MemberError, RefusedError
from fedanon.core.net import limits
from fedanon.core.net.failed_check import accounts_in
from fedanon.core.text import printable
from fedanon.protos.relay_pb2 import Outcome

DONE = 0
REFUSED = RefusedError.exit_code


def outcome_of(error: FedanonError) -> Outcome:
    """An error as it travels to other members."""
    reason = printable(str(error)[: limits.TEXT])
    return Outcome(code=error.exit_code, reason=reason, interrupted=isinstance(error, Interrupted))


def ending_of(code: int, reason: str) -> Literal["done", "declined", "cancelled", "refused", "failed"]:
    """How a request ended, in a word. A refusal's reason starts with a member's name, and then says who refused."""
    if code != REFUSED:
        return "done" if code == DONE else "failed"
    after_name = reason.partition(" ")[2]
    if after_name.startswith("officer declined"):
        return "declined"
    return "cancelled" if after_name.startswith("cancelled the release") else "refused"


def error_of(outcome: Outcome) -> FedanonError:
    """Another member's failure as an error here. An unknown code counts as that member's fault."""
    if checks := accounts_in(outcome):
        return CheckFailed(checks[0].text, checks[0].members)
    failure = Interrupted if outcome.interrupted else MemberError
    kind = {InputError.exit_code: InputError, REFUSED: RefusedError}.get(outcome.code, failure)
    return kind(
        printable(outcome.reason[: limits.TEXT]) or "The run was stopped, and no reason was given. Run it again."
    )
