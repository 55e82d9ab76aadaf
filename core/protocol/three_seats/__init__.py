"""Three seats: secure against one trustee that follows the protocol and studies what it sees.

Members take each other's word, so no input, broadcast or opening is tested. The engine is `crypto/three_seats.py`.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import DTypeLike, NDArray

from fedanon.core.errors import MemberError
from fedanon.core.protocol.context import Context
from fedanon.core.protocol.linking.matching import Matching
from fedanon.core.protocol.linking.stored_weights import StoredWeights
from fedanon.core.protocol.linking.tally import Groups
from fedanon.core.protocol.model import Reminders, SecurityModel
from fedanon.core.protocol.tally import Rows
from fedanon.core.protocol.three_seats.linking import PersonTally
from fedanon.core.protocol.three_seats.tally import RowTally
from fedanon.crypto.three_seats import ThreeSeats


class ThreeSeatModel(SecurityModel):
    async def remind(self, ctx: Context, reminders: Reminders) -> None:
        """These seats make no check that could have failed."""

    async def engine(self, ctx: Context) -> ThreeSeats:
        return ThreeSeats(ctx)

    async def lasting_keys(self, ctx: Context) -> list[bytes]:
        seat = ctx.trustees.index(ctx.me)
        return [ctx.run.keys.lasting(ctx.trustees[peer % 3]) for peer in (seat - 1, seat + 1)]

    async def confirm(self, ctx: Context, said: Mapping[str, bytes], among: Sequence[str]) -> None:
        """A speaker is trusted to tell everyone the same."""

    def unexpected(self, ctx: Context, sender: str, what: str) -> MemberError:
        return MemberError(
            f"{sender} sent {what} at step {ctx.path!r}. Check that all members run the same version, then retry."
        )

    async def announce(self, ctx: Context, opened: NDArray[Any]) -> None:
        for member in ctx.seating.unseated if ctx.me == ctx.trustees[2] else ():
            await ctx.send(member, opened)

    async def hear(self, ctx: Context, dtype: DTypeLike, shape: tuple[int, ...]) -> NDArray[Any]:
        return await ctx.receive(ctx.trustees[2], dtype, shape)

    def row_tally(self, ctx: Context, insiders: int, rows: Rows | None) -> RowTally:
        return RowTally(len(ctx.seating.sites), insiders, rows)

    async def stored_weights(self, ctx: Context, state: Path, view: str, followed: str) -> None:
        """The linker is trusted to give the same weights in every run."""

    async def linked_tally(
        self, ctx: Context, matching: Matching, groups: Groups, rows: Rows | None, stored: StoredWeights | None
    ) -> PersonTally:
        return PersonTally(matching, groups, rows)
