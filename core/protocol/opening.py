"""Opening what the trustees hold in shares. Circuits return secrets, and only this file turns them into values."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fedanon.core.protocol.context import Context
from fedanon.core.protocol.model import model_of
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
            return await model_of(ctx).hear(ctx, dtype, (length,))
        values = accept(await _among_trustees(ctx, compute)).astype(dtype)
        await model_of(ctx).announce(ctx, values)
        return values

    return await ctx.open(reveal())


async def open_places(ctx: Context, compute: Compute, length: int) -> NDArray[np.int64]:
    """As `open_secrets`, for many flags of which few are set. What is returned and logged is where they are."""

    async def reveal() -> NDArray[np.int64]:
        if ctx.me not in ctx.trustees:
            return np.flatnonzero(np.unpackbits(await model_of(ctx).hear(ctx, np.uint8, (-(-length // 8),))))
        flags = await _among_trustees(ctx, compute) > 0
        await model_of(ctx).announce(ctx, np.packbits(flags))
        return np.flatnonzero(flags)

    return await ctx.open(reveal())


async def _among_trustees(ctx: Context, compute: Compute) -> NDArray[Any]:
    engine = await model_of(ctx).engine(ctx)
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
