"""The keys that three of four seats share, which are agreed when a run first needs an engine."""

import hashlib

from fedanon.core.protocol.context import Context, SeatKeys
from fedanon.crypto.four_seats import FourSeats, others
from fedanon.crypto.prg import KEY_BYTES, derive


async def four_seats_at(ctx: Context) -> FourSeats:
    """Awaited by every seat: its engine for this step."""
    if not ctx.run.seat_keys:
        ctx.run.seat_keys = await _agree_on_keys(Context(ctx.run, "seat keys"))
    return FourSeats(ctx)


async def _agree_on_keys(ctx: Context) -> dict[int, SeatKeys]:
    """Three seats' keys are hashes of a secret of each two of them. Those two both tell the third, which compares.

    So no seat chooses anything, and a lasting key cannot be made to change between two attempts.
    """
    names, me, keys = ctx.trustees, ctx.trustees.index(ctx.me), ctx.run.keys

    def secret(partner: int, third: int) -> bytes:
        label = f"for {names[third]}, and not for {names[others(me, partner, third)[0]]}"
        return derive(keys.session(names[partner]), label) + derive(keys.lasting(names[partner]), label)

    for third in others(me):
        await ctx.send_bytes(names[third], b"".join(secret(partner, third) for partner in others(me, third)))
    told = {}
    for seat in others(me):
        said = await ctx.receive_bytes(names[seat], 4 * KEY_BYTES)
        first, second = others(me, seat)
        told[seat, first], told[seat, second] = said[: 2 * KEY_BYTES], said[2 * KEY_BYTES :]

    agreed = {}
    for lacking in others(me):
        one, other = others(me, lacking)
        if told[one, other] != told[other, one]:
            raise ctx.failed_check(f"{names[one]} and {names[other]} gave different keys", [names[one], names[other]])
        by_third = {me: told[one, other], one: secret(other, one), other: secret(one, other)}
        ordered = [by_third[third] for third in others(lacking)]
        agreed[lacking] = SeatKeys(
            session=hashlib.sha256(b"".join(both[:KEY_BYTES] for both in ordered)).digest(),
            lasting=hashlib.sha256(b"".join(both[KEY_BYTES:] for both in ordered)).digest(),
        )
    return agreed
