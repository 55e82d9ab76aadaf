"""Four seats: the run stops if one member deviates from the protocol, before anything that it altered is opened.

The engine is `crypto/four_seats.py`, on the keys of `keys.py`. `tally.py` tests the sites' numbers, `weights.py` binds
the linker to its weights, and this file confirms what one member tells several.
"""

import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import DTypeLike, NDArray

from fedanon.core.errors import CheckFailed, Interrupted
from fedanon.core.protocol.context import Context
from fedanon.core.protocol.four_seats.keys import four_seats_at
from fedanon.core.protocol.four_seats.tally import PersonTally, RowTally
from fedanon.core.protocol.four_seats.weights import fix_weights
from fedanon.core.protocol.linking.matching import Matching
from fedanon.core.protocol.linking.stored_weights import StoredWeights
from fedanon.core.protocol.linking.tally import Groups
from fedanon.core.protocol.model import Reminders, SecurityModel
from fedanon.core.protocol.roll_call import name_for_all
from fedanon.core.protocol.tally import Rows
from fedanon.crypto.four_seats import FourSeats, others

_HASH_BYTES = hashlib.sha256().digest_size
_LONGEST_REMINDER = 2**16
_KNOWN, _NEWS = b"known", b"news"


class FourSeatModel(SecurityModel):
    async def remind(self, ctx: Context, reminders: Reminders) -> None:
        """Each member tells the others again of the failed checks that it noticed.

        The first news travels through the coordinator, which may be the altered member and drop it. Here it travels
        sealed, so to drop it is to stop the run. Its teller goes on only when every site says that its officer knew.
        """
        members = ctx.seating.members
        told = await ctx.step("tell").exchange(reminders.to_tell(ctx), members, _LONGEST_REMINDER)
        if not (heard := [one for teller, accounts in told.items() for one in reminders.hear(ctx, teller, accounts)]):
            return
        news = [text for text, is_news in heard if is_news]
        answers = await ctx.step("answer").exchange(_NEWS if news else _KNOWN, members, len(_KNOWN))
        if unaware := [site for site in ctx.seating.sites if answers[site] != _KNOWN]:
            raise Interrupted(f"{', '.join(unaware)} had not heard of this: {news[0] if news else heard[0][0]}")

    async def engine(self, ctx: Context) -> FourSeats:
        return await four_seats_at(ctx)

    async def lasting_keys(self, ctx: Context) -> list[bytes]:
        engine = await four_seats_at(ctx)
        return [ctx.run.seat_keys[share].lasting for share in others(engine.seat)]

    async def confirm(self, ctx: Context, said: Mapping[str, bytes], among: Sequence[str]) -> None:
        """In one more round, all compare hashes of what they heard."""
        own = [hashlib.sha256(words).digest() for words in said.values()]
        for member, heard in (await ctx.tell_all(b"".join(own), among, len(own) * _HASH_BYTES)).items():
            for place, speaker in enumerate(said):
                if heard[place * _HASH_BYTES : (place + 1) * _HASH_BYTES] != own[place]:
                    raise ctx.failed_check(f"{member} and {ctx.me} disagree on what {speaker} said", [speaker, member])

    def unexpected(self, ctx: Context, sender: str, what: str) -> CheckFailed:
        return ctx.failed_check(f"{sender} sent {what}", [sender])

    async def announce(self, ctx: Context, opened: NDArray[Any]) -> None:
        """The third seat sends the values, and the fourth their hash."""
        *_, sender, voucher = ctx.trustees
        for member in ctx.seating.unseated:
            if ctx.me == sender:
                await ctx.send(member, opened)
            elif ctx.me == voucher:
                await ctx.send_bytes(member, hashlib.sha256(opened.tobytes()).digest())

    async def hear(self, ctx: Context, dtype: DTypeLike, shape: tuple[int, ...]) -> NDArray[Any]:
        *_, sender, voucher = ctx.trustees
        opened = await ctx.receive(sender, dtype, shape)
        if await ctx.receive_bytes(voucher, _HASH_BYTES) != hashlib.sha256(opened.tobytes()).digest():
            raise ctx.failed_check(f"{sender} and {voucher} announced different values", [sender, voucher])
        return opened

    def row_tally(self, ctx: Context, insiders: int, rows: Rows | None) -> RowTally:
        return RowTally(len(ctx.seating.sites), insiders, rows)

    async def stored_weights(self, ctx: Context, state: Path, view: str, followed: str) -> StoredWeights:
        def name(view: str) -> str:
            """Other seats give another name, since they could not use the shares."""
            return hashlib.sha256(json.dumps([view, ctx.trustees]).encode()).hexdigest() if view else ""

        return StoredWeights(state, name(view), name(await name_for_all(ctx.step("followed name"), followed)))

    async def linked_tally(
        self, ctx: Context, matching: Matching, groups: Groups, rows: Rows | None, stored: StoredWeights | None
    ) -> PersonTally:
        assert stored is not None
        matching, weights = await fix_weights(ctx, matching, groups, stored)
        return PersonTally(matching, groups, rows, weights)
