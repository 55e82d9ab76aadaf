"""What follows from products of shared integers: conversions, positive parts and the largest of a list."""

import numpy as np

from fedanon.crypto.circuits import add, non_negative
from fedanon.crypto.engine import Engine
from fedanon.crypto.shares import Bits, Sums


async def to_bits(engine: Engine, x: Sums, bits: int) -> Bits:
    """The lowest so many bits of each secret, as bit planes."""
    return await add(engine, *await engine.summands(x, bits))


async def to_sums(engine: Engine, x: Bits) -> Sums:
    """An integer's bits as shares modulo 2⁶⁴."""
    flags, worth = await engine.lift(x, np.uint64), 1 << np.arange(len(x), dtype=np.uint64)
    return flags.map(lambda share: np.moveaxis(share, 0, -1) @ worth)


async def positive_part(engine: Engine, x: Sums, bound: int) -> Sums:
    """max(x, 0), given |x| ≤ bound."""
    flat = x.map(np.ravel)
    kept = await engine.select(await non_negative(engine, flat, bound), flat)
    return kept.reshape(*x.shape)


async def largest(engine: Engine, x: Sums, count: int, bound: int) -> Sums:
    """The `count` largest along the first axis, in falling order, given 0 ≤ x ≤ bound. Zeros make up for too few.

    Sorted runs are merged in pairs by Batcher's bitonic network. Once they are long enough, the lower half is dropped.
    """

    async def ordered(first: Sums, second: Sums) -> list[Sums]:
        excess = await positive_part(engine, first - second, bound)
        return [second + excess, first - excess]

    runs = x[None]
    while runs.shape[1] > 1:
        if runs.shape[1] % 2:
            runs = Sums.join([runs, runs[:, :1] * 0], axis=1)
        stride = len(runs)
        halves = await ordered(runs[:, 0::2], runs[::-1, 1::2])
        runs = halves[0] if stride >= count else Sums.join(halves)
        while stride := stride // 2:
            pairs = runs.reshape(-1, 2, stride, *runs.shape[1:])
            merged = Sums.join(await ordered(pairs[:, :1], pairs[:, 1:]), axis=1)
            runs = merged.reshape(*runs.shape)
    return Sums.join([runs[:count, 0], *[x[:1] * 0] * (count - len(runs))])
