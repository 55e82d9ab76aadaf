"""Comparisons, counting and addition on secrets. The depth of each is logarithmic in its width."""

import numpy as np

from fedanon.crypto.engine import Engine, together
from fedanon.crypto.shares import Bits, Sums, pack


async def all_of(engine: Engine, x: Bits) -> Bits:
    """AND along the first axis."""
    while len(x) > 1:
        half = len(x) // 2
        pairs = await engine.both(x[:half], x[half : 2 * half])
        x = Bits.join([pairs, x[-1:]]) if len(x) % 2 else pairs
    return x[0]


async def all_lanes(engine: Engine, x: Bits) -> Bits:
    """AND along the lanes of bits of shape (rows, lanes). The rows become the lanes."""
    filled = ~(~x & pack(np.ones(x.lanes, bool)))
    by_word = Bits(x.seat, np.moveaxis(filled.parts, -1, 1)[..., None], 64)
    return await all_of(engine, (await all_of(engine, by_word)).rearrange(np.transpose))


async def either(engine: Engine, x: Bits, y: Bits) -> Bits:
    """x OR y, for the price of one AND."""
    return ~await engine.both(~x, ~y)


def _changes(x: Bits) -> Bits:
    """The lowest bit, then each further one XOR the one below.

    In x + y, the carry cᵢ passes place i where pᵢ = xᵢ ⊕ yᵢ is set, and elsewhere xᵢ takes over. So dᵢ = cᵢ ⊕ xᵢ
    follows dᵢ₊₁ = (xᵢ₊₁ ⊕ xᵢ) ⊕ pᵢdᵢ. That is a carry chain too, whose terms cost no AND and no round.
    """
    return Bits.join([x[:1], x[1:] ^ x[:-1]])


async def _carry(engine: Engine, generates: Bits, passes: Bits) -> Bits:
    """The end of a carry chain. Neighbouring blocks merge as (G, P) = (G₁ ⊕ P₁G₀, P₁P₀).

    Nothing can enter the lowest block, so `passes` leaves it out.
    """
    while len(generates) > 1:
        half = len(generates) // 2
        high = passes[0 : 2 * half : 2]
        terms = [
            engine.product(high.parts, generates[0 : 2 * half : 2].parts),
            engine.product(high[1:].parts, passes[1 : 2 * half - 1 : 2].parts),
        ]
        merged = await engine.reshare(np.concatenate(terms, axis=1), generates.lanes)
        new_generates, new_passes = generates[1::2] ^ merged[:half], merged[half:]
        if len(generates) % 2:
            generates, passes = Bits.join([new_generates, generates[-1:]]), Bits.join([new_passes, passes[-1:]])
        else:
            generates, passes = new_generates, new_passes
    return generates[0]


async def greater(engine: Engine, x: Bits, y: Bits) -> Bits:
    """x > y for unsigned integers: the carry out of x + NOT y."""
    # One place higher, x has a 0.
    return await _carry(engine, Bits.join([_changes(x), x[-1:]]), ~(x ^ y))


def signed_bits(bound: int) -> int:
    """The width that holds every integer from -bound to bound."""
    return max(int(bound), 1).bit_length() + 1


async def _summands(engine: Engine, x: Sums, bits: int, negate_second: bool = False) -> tuple[Bits, Bits]:
    """Two integers that add up to x. Short rows are laid end to end, since a row takes whole words."""
    if bits > 8 * x.dtype.itemsize:
        raise OverflowError(f"a secret of {bits} bits would wrap in shares of {8 * x.dtype.itemsize}")
    return await engine.summands(x.map(np.ravel) if x.shape[-1] < 256 else x, bits, negate_second)


def _shaped(flags: Bits, x: Sums) -> Bits:
    return flags if flags.shape == x.shape else flags.rearrange(lambda bits: bits.reshape(x.shape))


async def non_negative(engine: Engine, x: Sums, bound: int) -> Bits:
    """x ≥ 0, given |x| ≤ bound: the top bit of the sum of its summands."""
    a, b = await _summands(engine, x, signed_bits(bound))
    return _shaped(~(b[-1] ^ await _carry(engine, _changes(a), a[:-1] ^ b[:-1])), x)


async def is_zero(engine: Engine, x: Sums, bound: int) -> Bits:
    """x = 0, given |x| ≤ bound: one summand agrees in every bit with minus the other."""
    a, b = await _summands(engine, x, signed_bits(bound) - 1, negate_second=True)
    return _shaped(await all_of(engine, ~(a ^ b)), x)


async def all_zero(engine: Engine, parts: Sums, bound: int) -> Bits:
    """Whether each of the parts along the first axis is 0 by itself, given |part| ≤ bound. The shape is (parts, n)."""
    a, b = await engine.summands(parts, signed_bits(bound) - 1, negate_second=True)
    same = ~(a ^ b)
    return await all_of(engine, same.like(same.parts.reshape(len(same.parts), -1, same.parts.shape[-1])))


async def within(engine: Engine, x: Sums, bound: int) -> Bits:
    """Two flags, on a new first axis, that are both set if 0 ≤ x ≤ bound. x may be anything that its ring holds."""
    widest = 2 ** (8 * x.dtype.itemsize - 1) - 1
    if bound > widest:
        raise OverflowError(f"a bound of {bound} would wrap in shares of {8 * x.dtype.itemsize} bits")
    return await non_negative(engine, Sums.join([x[None], -x[None] + bound]), widest)


async def one_hot(engine: Engine, x: Bits) -> Bits:
    """From an integer's bits, a flag for each value that it can have, on the first axis."""
    if len(x) == 1:
        return Bits.join([~x, x])
    low, high = await together(one_hot(engine, x[: len(x) // 2]), one_hot(engine, x[len(x) // 2 :]))
    flags = await engine.both(high[:, None], low[None])
    return flags.like(flags.parts.reshape(len(flags.parts), -1, *flags.parts.shape[3:]))


async def at_least(engine: Engine, x: Bits, count: int) -> Bits:
    """Whether `count` or more bits along the first axis are set.

    Each block keeps flags eⱼ for "exactly j", j < count. Two blocks merge as eⱼ = ⊕ᵢ aᵢbⱼ₋ᵢ, in one round.
    """
    exactly = Bits.stack([~x, x][:count])
    while (blocks := exactly.shape[1]) > 1:
        half, width = blocks // 2, len(exactly)
        a, b = exactly[:, :half], exactly[:, half : 2 * half]
        last, wider = engine.terms(exactly[:, -1].parts), min(2 * width - 1, count)
        terms = np.zeros((len(last), wider, half + blocks % 2, *a.parts.shape[3:]), np.uint64)
        for low in range(width):
            reach = min(width, wider - low)
            terms[:, low : low + reach, :half] ^= engine.product(a[low : low + 1].parts, b[:reach].parts)
        if blocks % 2:
            terms[:, :width, half] = last
        exactly = await engine.reshare(terms, x.lanes)
    return ~exactly[:, 0].parity()


async def add(engine: Engine, x: Bits, y: Bits) -> Bits:
    """x + y modulo 2^len(x), with every carry from one prefix tree (Sklansky's)."""
    # The chain's place i is passed by the place below it. Nothing enters place 0.
    chain, passes = _changes(x), (x ^ y)[np.maximum(np.arange(len(x)) - 1, 0)]
    places = np.arange(len(x))
    for stage in range((len(x) - 1).bit_length()):
        high = places[places >> stage & 1 == 1]
        low = (high >> stage << stage) - 1
        goes_on = high >> stage > 1  # its block does not reach place 0 yet
        merged = await engine.both(
            passes[np.append(high, high[goes_on])], Bits.join([chain[low], passes[low[goes_on]]])
        )
        chain.parts[:, high] ^= merged[: len(high)].parts
        passes.parts[:, high[goes_on]] = merged[len(high) :].parts
    return y ^ chain
