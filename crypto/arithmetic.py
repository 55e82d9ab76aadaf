"""Products, and what follows from them, on integers that seats 0 and 1 share.

Seat 2 draws masks from the streams that it shares with each of them, and sends seat 1 its share of the masks'
product (Beaver's method). It receives nothing, and all that the other two receive is under a fresh mask.
"""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fedanon.crypto.circuits import add, non_negative
from fedanon.crypto.engine import Engine, together
from fedanon.crypto.shares import Bits, Sums, unpack

Array = NDArray[Any]


def mask(engine: Engine, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """A random value: whole at seat 2, and an additive share of it at each of the others."""
    if engine.seat == 2:
        return engine.shared(0).array(shape, dtype) + engine.shared(1).array(shape, dtype)  # type: ignore[no-any-return]
    return engine.shared(2).array(shape, dtype)


async def swap(engine: Engine, masked: Array) -> Array:
    """Seats 0 and 1 add up their shares of a masked value. Seat 2's result means nothing."""
    peers = () if engine.seat == 2 else (1 - engine.seat,)
    received = await engine.exchange(dict.fromkeys(peers, masked), peers, masked.dtype, masked.shape)
    return sum(received, masked)


async def deal(engine: Engine, value: Array) -> Array:
    """Additive shares of what seat 2 passes. The other seats pass any array of the same shape and type."""
    first = None if engine.seat == 1 else engine.shared(2 - engine.seat).array(value.shape, value.dtype)
    sends = {1: value - first} if engine.seat == 2 else {}
    received = await engine.exchange(sends, (2,) if engine.seat == 1 else (), value.dtype, value.shape)
    if first is None:
        return received[0]
    return first if engine.seat == 0 else np.zeros_like(value)


async def scale(engine: Engine, factor: Array, x: Sums) -> Sums:
    """x times a factor that only seat 2 knows: with e = x − a, it is e·factor + a·factor."""
    a = mask(engine, x.shape, x.share.dtype)
    product = factor * a if engine.seat == 2 else a
    e, own, rest = await together(swap(engine, x.share - a), deal(engine, factor), deal(engine, product))
    return Sums(engine.seat, e * own + rest)


async def multiply(engine: Engine, x: Sums, y: Sums) -> Sums:
    """xy, with broadcasting: with e = x − a and f = y − b, it is ef + eb + fa + ab."""
    a, b = (mask(engine, z.shape, z.share.dtype) for z in (x, y))
    e, f, ab = await together(swap(engine, x.share - a), swap(engine, y.share - b), deal(engine, a * b))
    if engine.seat == 2:
        return Sums(2, ab)
    return Sums(engine.seat, e * (b + f if engine.seat == 0 else b) + f * a + ab)


def _half(x: Bits, dtype: DTypeLike) -> Array:
    """A bit is c ⊕ d = d + (1 − 2d)c. Seat 2 knows c = x₀ ⊕ x₂, and the others know d = x₁."""
    return unpack(x.parts[0] ^ x.parts[1] if x.seat == 2 else x.parts[1 - x.seat], x.lanes).astype(dtype)


async def select(engine: Engine, flags: Bits, x: Sums) -> Sums:
    """x where the flag is set, else 0."""
    half = _half(flags, x.share.dtype)
    scaled = await scale(engine, half, x)
    return Sums(engine.seat, x.share * half + scaled.share * (1 - 2 * half))


async def to_bits(engine: Engine, x: Sums, bits: int) -> Bits:
    """The lowest so many bits of each secret, as bit planes."""
    return await add(engine, *await engine.inputs(x, bits))


async def to_sums(engine: Engine, x: Bits) -> Sums:
    """An integer's bits as shares modulo 2⁶⁴."""
    half = _half(x, np.uint64)
    flags = Sums(engine.seat, await deal(engine, half) * (1 - 2 * half)) + half
    return Sums(engine.seat, np.moveaxis(flags.share, 0, -1) @ (1 << np.arange(len(x), dtype=np.uint64)))


async def positive_part(engine: Engine, x: Sums, bound: int) -> Sums:
    """max(x, 0), given |x| ≤ bound."""
    flat = x.map(np.ravel)
    kept = await select(engine, await non_negative(engine, flat, bound), flat)
    return kept.map(lambda share: share.reshape(x.shape))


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
            pairs = Sums(x.seat, runs.share.reshape(-1, 2, stride, *runs.shape[1:]))
            merged = Sums.join(await ordered(pairs[:, :1], pairs[:, 1:]), axis=1)
            runs = Sums(x.seat, merged.share.reshape(runs.shape))
    return Sums.join([runs[:count, 0], *[x[:1] * 0] * (count - len(runs))])
