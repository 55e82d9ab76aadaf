"""A security model: what members do about each other. `three_seats/` and `four_seats/` each hold a whole one.

A run's model is chosen once, by `seats.model_for`. No protocol asks which it is.
"""

from abc import abstractmethod
from pathlib import Path
from typing import Any, Protocol, cast

from numpy.typing import DTypeLike, NDArray

from fedanon.core.protocol.context import Context, MessageRules
from fedanon.core.protocol.linking.matching import Matching
from fedanon.core.protocol.linking.stored_weights import StoredWeights
from fedanon.core.protocol.linking.tally import Groups, LinkedTally
from fedanon.core.protocol.tally import Rows, Tally
from fedanon.crypto.engine import Engine


class Reminders(Protocol):
    """What a member knows of checks that failed in earlier runs."""

    def to_tell(self, ctx: Context) -> bytes:
        """Its accounts of those that it noticed itself."""

    def hear(self, ctx: Context, teller: str, accounts: bytes) -> list[tuple[str, bool]]:
        """Enter a member's accounts durably. Returns each one's text, and whether it is news."""


class SecurityModel(MessageRules):
    @abstractmethod
    async def remind(self, ctx: Context, reminders: Reminders) -> None:
        """Awaited by every member before any data is read. Raises Interrupted if an officer has yet to decide."""

    @abstractmethod
    async def engine(self, ctx: Context) -> Engine:
        """Awaited by every trustee: its engine for this step."""

    @abstractmethod
    async def lasting_keys(self, ctx: Context) -> list[bytes]:
        """Awaited by every trustee, outside any circuit: a key for each share of `Bits` that it holds, in their order.

        Only the holders of a share have its key, which stays the same until one of them rotates its identity.
        """

    @abstractmethod
    async def announce(self, ctx: Context, opened: NDArray[Any]) -> None:
        """Awaited by every trustee: tell the members without a seat what was opened."""

    @abstractmethod
    async def hear(self, ctx: Context, dtype: DTypeLike, shape: tuple[int, ...]) -> NDArray[Any]:
        """Awaited by every member without a seat: what the trustees announce."""

    @abstractmethod
    def row_tally(self, ctx: Context, insiders: int, rows: Rows | None) -> Tally:
        """Where every row is a different person, so that the joint histogram is the sum of the sites' own."""

    @abstractmethod
    async def stored_weights(self, ctx: Context, state: Path, view: str, followed: str) -> StoredWeights | None:
        """Awaited by every member: where in its `state` folder it stores a view's weights, if this model stores any.

        All pass the view's id. A site also passes that of the one that it follows, which is empty if it has none.
        """

    @abstractmethod
    async def linked_tally(
        self, ctx: Context, matching: Matching, groups: Groups, rows: Rows | None, stored: StoredWeights | None
    ) -> LinkedTally:
        """Awaited by every member after the matching: a tally in which each person counts once."""


def model_of(ctx: Context) -> SecurityModel:
    # A context knows only the `MessageRules`, since all the rest is built on contexts.
    return cast(SecurityModel, ctx.run.model)
