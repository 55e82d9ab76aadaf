"""How a failure travels between members: an exit code and a line of text that is safe to show."""

from fedanon.core.errors import FedanonError, InputError, MemberError, RefusedError
from fedanon.core.net import limits
from fedanon.core.text import printable
from fedanon.protos.relay_pb2 import Outcome

DONE = 0
REFUSED = RefusedError.exit_code


def outcome_of(error: FedanonError) -> Outcome:
    """An error as it travels to other members."""
    return Outcome(code=error.exit_code, reason=printable(str(error)[: limits.TEXT]))


def error_of(outcome: Outcome) -> FedanonError:
    """Another member's failure as an error here. An unknown code counts as that member's fault."""
    kind = {InputError.exit_code: InputError, REFUSED: RefusedError}.get(outcome.code, MemberError)
    return kind(
        printable(outcome.reason[: limits.TEXT]) or "The run was stopped, and no reason was given. Run it again."
    )
