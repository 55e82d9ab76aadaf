"""Reading a public table at secret places.

Two sides get bit vectors, each uniformly random, that differ only at the place. Each adds up the entries whose bits
its vector sets. The two sums differ by ±table[x], and neither side knows the sign.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedanon.crypto.arithmetic import to_bits
from fedanon.crypto.circuits import one_hot
from fedanon.crypto.engine import Engine, together
from fedanon.crypto.four_seats import BITS, INTEGERS, FourSeats
from fedanon.crypto.shares import Sums, from_planes
from fedanon.crypto.three_seats import ThreeSeats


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
    if isinstance(engine, FourSeats):
        found = await _by_halves(engine, table, x.reshape(-1))
    else:
        assert isinstance(engine, ThreeSeats)
        found = await _with_dealer(engine, table, x.reshape(-1))
    return found.reshape(*x.shape)


async def _by_halves(engine: FourSeats, table: Table, x: Sums) -> Sums:
    """The vectors are the two halves of x's one-hot form. The sign is the difference in their numbers of set bits."""
    flags = await one_hot(engine, await to_bits(engine, x, table.size.bit_length() - 1))
    vector = engine.half(flags.parts, BITS)
    as_bytes = from_planes(vector.reshape(table.size // 8, 8, -1).swapaxes(0, 1), len(x))
    total, ones = own = np.zeros((2, len(x)), np.uint64)
    for place, byte in enumerate(as_bytes):
        total += table.sums[8 * place].take(byte)
        ones += np.bitwise_count(byte)
    first, second = await engine.share_halves(own, INTEGERS)
    differences = Sums(engine.seat, *(first - second))
    return await engine.multiply(differences[0], differences[1])


async def _with_dealer(engine: ThreeSeats, table: Table, x: Sums) -> Sums:
    """Seats 0 and 1 learn e = x − a, and read the table from e on. Seat 2 knows a and the sign, and deals."""
    count, last = x.size, table.size - 1
    a = engine.mask((count,), np.uint16)
    shape, sign = (table.size // 8, count), np.zeros(count, np.uint64)
    vector = np.empty(0, np.uint8) if engine.seat == 1 else engine.shared(2 - engine.seat).array(shape, np.uint8)
    if engine.seat == 2:
        at, bit = ((a & last) >> 3, np.arange(count)), (1 << (a & 7)).astype(np.uint8)
        sign = np.where(vector[at] & bit, 1, -1).astype(np.uint64)
        vector = vector.copy()
        vector[at] ^= bit

    async def own_vector() -> NDArray[Any]:
        sends, senders = {1: vector} if engine.seat == 2 else {}, (2,) if engine.seat == 1 else ()
        return [vector, *await engine.exchange(sends, senders, np.uint8, shape)][-1]

    e, own = await together(engine.swap(x.shares[0].astype(np.uint16) - a), own_vector())
    total, place = np.zeros(count, np.uint64), e.astype(np.intp) << 8
    for byte in own if engine.seat != 2 else ():
        place &= last << 8
        total += table.sums.take(place + byte)
        place += 8 << 8
    return await engine.scale(sign, Sums(engine.seat, -total if engine.seat == 1 else total))
