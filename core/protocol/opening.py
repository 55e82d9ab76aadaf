"""Opening what the trustees hold in shares. Circuits return secrets, and only this file turns them into values."""

import hashlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fedanon.core.protocol.context import Context
from fedanon.core.protocol.seats import engine_at
from fedanon.crypto.engine import Circuit, Engine, together
from fedanon.crypto.shares import Bits, Sums

# A flat list of integers: as `Sums`, or as `Bits` of shape (bits, lanes).
Secret = Bits | Sums
Compute = Callable[[Engine], Circuit[Sequence[Secret]]]


async def open_secrets(
    ctx: Context,
    compute: Compute,
    dtype: DTypeLike,
    length: int,
    accept: Callable[[NDArray[Any]], NDArray[Any]] = np.asarray,
) -> NDArray[Any]:
    """Awaited by every member. The trustees compute secrets, of `length` values in all, which all learn and log.

    The trustees first pass the values to `accept`. It may stop the run, and leave out any that follow from the others.
    """

    async def reveal() -> NDArray[Any]:
        if ctx.me not in ctx.trustees:
            return await _hear(ctx, dtype, (length,))
        values = accept(await _among_trustees(ctx, compute)).astype(dtype)
        await _announce(ctx, values)
        return values

    return await ctx.open(reveal())


async def open_places(ctx: Context, compute: Compute, length: int) -> NDArray[np.int64]:
    """As `open_secrets`, for many flags of which few are set. What is returned and logged is where they are."""

    async def reveal() -> NDArray[np.int64]:
        if ctx.me not in ctx.trustees:
            return np.flatnonzero(np.unpackbits(await _hear(ctx, np.uint8, (-(-length // 8),))))
        flags = await _among_trustees(ctx, compute) > 0
        await _announce(ctx, np.packbits(flags))
        return np.flatnonzero(flags)

    return await ctx.open(reveal())


async def _among_trustees(ctx: Context, compute: Compute) -> NDArray[Any]:
    engine = await engine_at(ctx)
    secrets = await engine.run(compute(engine))
    openings = (engine.open_bits(one) if isinstance(one, Bits) else engine.open_sums(one) for one in secrets)
    return np.concatenate(await engine.run(together(*openings)))


async def failures(engine: Engine, holds: Bits) -> NDArray[np.bool_]:
    """Where a check on a member's input fails, which is where its flag is not set.

    This is the one opening that is not logged. It must give no failure at all while every member is unaltered, so
    that it tells nothing, and the caller must stop the run at any failure.
    """
    failed: NDArray[np.bool_] = await engine.open_bits(~holds[None]) != 0
    return failed


async def _announce(ctx: Context, opened: NDArray[Any]) -> None:
    """The third trustee tells the members without a seat, and a fourth sends them a hash."""
    for member in ctx.seating.members:
        if member not in ctx.trustees:
            if ctx.me == ctx.trustees[2]:
                await ctx.send(member, opened)
            elif ctx.me in ctx.trustees[3:]:
                await ctx.send_bytes(member, hashlib.sha256(opened.tobytes()).digest())


async def _hear(ctx: Context, dtype: DTypeLike, shape: tuple[int, ...]) -> NDArray[Any]:
    sender = ctx.trustees[2]
    opened = await ctx.receive(sender, dtype, shape)
    for witness in ctx.trustees[3:]:
        digest = hashlib.sha256(opened.tobytes()).digest()
        if await ctx.receive_bytes(witness, len(digest)) != digest:
            raise ctx.failed_check(f"{sender} and {witness} announced different values", [sender, witness])
    return opened
