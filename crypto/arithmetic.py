"""What follows from products of shared integers: conversions, positive parts, a list's largest, and look-ups."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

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


async def widened(engine: Engine, x: Sums) -> Sums:
    """As shares modulo 2⁶⁴, given that no secret has its top bit set.

    Two summands then overflow exactly if the top bit of either is set.
    """
    if (bits := 8 * x.dtype.itemsize) == 64:
        return x

    def signed_and_top(summand: NDArray[Any]) -> NDArray[Any]:
        wide = summand.astype(np.uint64)
        top = wide >> bits - 1
        return np.stack([wide - (top << bits), top])

    a, b = await engine.of_summands(x, signed_and_top)
    both: Sums = await engine.multiply(a[1], b[1]) * 2**bits
    return a[0] + b[0] + both


async def positive_part(engine: Engine, x: Sums, bound: int) -> Sums:
    """max(x, 0), given |x| ≤ bound."""
    flat = x.map(np.ravel)
    kept = await engine.select(await non_negative(engine, flat, bound), flat)
    return kept.reshape(*x.shape)


async def positive_sum(engine: Engine, x: Sums, bound: int) -> Sums:
    """The sum of max(x, 0) along the first axis, given |x| ≤ bound."""
    flags = await engine.lift(await non_negative(engine, x.map(np.ravel), bound), x.dtype)
    return await engine.multiply(flags.reshape(*x.shape), x, partial(np.sum, axis=0, dtype=x.dtype))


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


class Table:
    """Integers modulo 2⁶⁴, as many as a power of two from 8 to 2¹⁶. A look-up sends a few bits for each."""

    def __init__(self, values: NDArray[Any]) -> None:
        self.size = len(values)
        if self.size not in (2**bits for bits in range(3, 17)):
            raise ValueError("a table's size must be a power of two, from 8 to 65,536")
        # By place and byte of a vector: the sum of the entries that the byte picks from there on.
        self.sums = np.zeros((self.size, 1), np.uint64)
        for bit in range(8):
            self.sums = np.hstack([self.sums, self.sums + np.roll(values.astype(np.uint64), -bit)[:, None]])


async def look_up(engine: Engine, table: Table, x: Sums) -> Sums:
    """table[x modulo its size], as shares modulo 2⁶⁴ whatever the width of x's."""
    if table.size > 256**x.dtype.itemsize:
        raise OverflowError(f"a place in a table of {table.size} would wrap in shares of {8 * x.dtype.itemsize} bits")
    return (await engine.look_up(table.sums, x.reshape(-1))).reshape(*x.shape)
