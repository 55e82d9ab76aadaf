"""Every failure that a user is meant to read, with the exit code that it gets."""

import traceback
from collections.abc import Iterable
from pathlib import Path


class FedanonError(Exception):
    """A failure whose message names the place, the cause and what to do next."""

    exit_code = 4


class VerificationError(FedanonError):
    """The published files do not hold together."""

    exit_code = 1


class InputError(FedanonError):
    """The command, the release file or the data is wrong."""

    exit_code = 2


class DataError(InputError):
    """A site's own data is wrong. The message may quote a cell, so it never leaves the site."""


class RefusedError(FedanonError):
    """The requirements cannot be met, or a policy, budget or ledger says no."""

    exit_code = 3


class MemberError(FedanonError):
    """A member failed, could not be reached, or sent something that the protocol does not allow."""

    exit_code = 4


class Interrupted(MemberError):
    """A member has died or is out of reach. The request stays pending, and its run resumes when all are back."""


class CheckFailed(MemberError):
    """With four seats: members said different things, or gave what no unaltered member gives.

    One of `members` is at fault. The run must not be tried again until the officers agree to it.
    """

    def __init__(self, message: str, members: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.members = tuple(sorted(set(members)))


def describe(error: Exception) -> str:
    """A failure that nobody foresaw, in one line. It may quote a value, so it is as private as a DataError."""
    frames = traceback.extract_tb(error.__traceback__)[-4:]
    place = " < ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in reversed(frames))
    advice = (
        "Check the machine" if isinstance(error, OSError | MemoryError) else "This is a fault in fedanon: report it"
    )
    return f"{type(error).__name__} at {place}: {str(error)[:500]}. {advice}."
