"""The engine of three seats, secure against one that is curious but follows the protocol.

Bits follow Araki et al. (2016). For products of integers, seat 2 draws masks from the streams that it shares with
each of the others, and sends seat 1 its share of the masks' product (Beaver's method). It receives nothing, and all
that the other two receive is under a fresh mask.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fedanon.crypto.engine import Engine, Round, together, without_padding
from fedanon.crypto.peers import Peers
from fedanon.crypto.prg import Prg
from fedanon.crypto.shares import Bits, Linear, Sums, Words, from_planes, to_planes, unpack

Array = NDArray[Any]


class ThreeSeats(Engine):
    def __init__(self, peers: Peers) -> None:
        super().__init__(peers)
        self.previous, self.next = self._others

    async def exchange(
        self, sends: Mapping[int, Array], senders: tuple[int, ...], dtype: DTypeLike, shape: tuple[int, ...]
    ) -> list[Array]:
        """One round: arrays for some seats, and one of this form from each sender."""
        return await Round(list(sends.items()), [(seat, np.dtype(dtype), shape) for seat in senders])

    def shared(self, seat: int) -> Prg:
        """The random stream that this trustee shares with the one in that seat."""
        return self._peers.shared(self._peers.trustees[seat])

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> Sums:
        return Sums(self.seat, np.zeros(shape, dtype))

    def product(self, x: Array, y: Array) -> Array:
        """One term: xᵢyᵢ ⊕ xᵢyᵢ₊₁ ⊕ xᵢ₊₁yᵢ."""
        term: Array = x[0] & (y[0] ^ y[1])
        term ^= x[1] & y[0]
        return term[None]

    def terms(self, x: Words) -> Words:
        return x[:1]

    async def reshare(self, terms: Words, lanes: int) -> Bits:
        """Add a sharing of zero, and pass the result to the previous seat."""
        (term,) = terms
        parts = np.empty((2, *term.shape), np.uint64)
        np.bitwise_xor(term, self.shared(self.next).array(term.shape, np.uint64), out=parts[0])
        parts[0] ^= self.shared(self.previous).array(term.shape, np.uint64)
        (parts[1],) = await self.exchange({self.previous: parts[0]}, (self.next,), np.uint64, term.shape)
        return Bits(self.seat, parts, lanes)

    async def summands(self, x: Sums, bits: int, negate_second: bool = False) -> tuple[Bits, Bits]:
        """They are the two additive shares, as (a ⊕ r, r, 0) and (0, r', b ⊕ r')."""
        (share,) = (-x if negate_second and self.seat == 1 else x).shares
        shape = (bits, *x.shape[:-1], -(-x.shape[-1] // 64))
        a, b = (np.zeros((2, *shape), np.uint64) for _ in range(2))
        if self.seat == 2:
            a[1], b[0] = await self.exchange({}, (0, 1), np.uint64, shape)
        else:
            masks = self.shared(1 - self.seat).array((2, *shape), np.uint64)
            masked = to_planes(share, bits) ^ masks[self.seat]
            if self.seat == 0:
                a[0], a[1], b[1] = masked, masks[0], masks[1]
            else:
                a[0], b[0], b[1] = masks[0], masks[1], masked
            await self.exchange({2: masked}, (), np.uint64, shape)
        return Bits(self.seat, a, x.shape[-1]), Bits(self.seat, b, x.shape[-1])

    async def of_summands(self, x: Sums, function: Callable[[Array], Array]) -> tuple[Sums, Sums]:
        own = function(x.shares[0])
        first, second = (Sums(self.seat, own if self.seat == holder else np.zeros_like(own)) for holder in (0, 1))
        return first, second

    async def multiply(self, x: Sums, y: Sums, then: Linear = np.asarray) -> Sums:
        """With e = x − a and f = y − b, it is ef + eb + fa + ab."""
        a, b = (self.mask(z.shape, z.dtype) for z in (x, y))
        e, f, ab = await together(self.swap(x.shares[0] - a), self.swap(y.shares[0] - b), self.deal(then(a * b)))
        if self.seat == 2:
            return Sums(2, ab)
        return Sums(self.seat, then(e * (b + f if self.seat == 0 else b) + f * a) + ab)

    async def lift(self, flags: Bits, dtype: DTypeLike) -> Sums:
        half = _half(flags, dtype)
        lifted: Sums = Sums(self.seat, await self.deal(half)) * (1 - 2 * half) + half
        return lifted

    async def select(self, flags: Bits, x: Sums) -> Sums:
        half = _half(flags, x.dtype)
        kept: Sums = x * half + await self.scale(half, x) * (1 - 2 * half)
        return kept

    async def look_up(self, sums: Array, x: Sums) -> Sums:
        """Seats 0 and 1 learn e = x − a, and read the table from e on. Seat 2 knows a and the sign, and deals."""
        count, last = x.size, len(sums) - 1
        a = self.mask((count,), np.uint16)
        shape, sign = (len(sums) // 8, count), np.zeros(count, np.uint64)
        vector = np.empty(0, np.uint8) if self.seat == 1 else self.shared(2 - self.seat).array(shape, np.uint8)
        if self.seat == 2:
            at, bit = ((a & last) >> 3, np.arange(count)), (1 << (a & 7)).astype(np.uint8)
            sign = np.where(vector[at] & bit, 1, -1).astype(np.uint64)
            vector = vector.copy()
            vector[at] ^= bit

        async def own_vector() -> NDArray[Any]:
            sends, senders = {1: vector} if self.seat == 2 else {}, (2,) if self.seat == 1 else ()
            return [vector, *await self.exchange(sends, senders, np.uint8, shape)][-1]

        e, own = await together(self.swap(x.shares[0].astype(np.uint16) - a), own_vector())
        total, place = np.zeros(count, np.uint64), e.astype(np.intp) << 8
        for byte in own if self.seat != 2 else ():
            place &= last << 8
            total += sums.take(place + byte)
            place += 8 << 8
        return await self.scale(sign, Sums(self.seat, -total if self.seat == 1 else total))

    async def open_bits(self, x: Bits) -> Array:
        parts = without_padding(x)
        (third,) = await self.exchange({self.next: parts[0]}, (self.previous,), np.uint64, parts[0].shape)
        return from_planes(parts[0] ^ parts[1] ^ third, x.lanes)

    async def open_sums(self, x: Sums) -> Array:
        if self.seat == 2:
            first, second = await self.exchange({}, (0, 1), x.dtype, x.shape)
        else:
            # With two sites, each share is one site's own count until it is masked.
            mask = self.shared(1 - self.seat).array(x.shape, x.dtype)
            first = x.shares[0] + mask if self.seat == 0 else x.shares[0] - mask
            (second,) = await self.exchange({1 - self.seat: first, 2: first}, (1 - self.seat,), x.dtype, x.shape)
        total: Array = first + second
        return total

    def mask(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        """A random value: whole at seat 2, and an additive share of it at each of the others."""
        if self.seat != 2:
            return self.shared(2).array(shape, dtype)
        whole: Array = self.shared(0).array(shape, dtype) + self.shared(1).array(shape, dtype)
        return whole

    async def swap(self, masked: Array) -> Array:
        """Seats 0 and 1 add up their shares of a masked value. Seat 2's result means nothing."""
        peers = () if self.seat == 2 else (1 - self.seat,)
        received = await self.exchange(dict.fromkeys(peers, masked), peers, masked.dtype, masked.shape)
        return sum(received, masked)

    async def deal(self, value: Array) -> Array:
        """Additive shares of what seat 2 passes. The other seats pass any array of the same shape and type."""
        first = None if self.seat == 1 else self.shared(2 - self.seat).array(value.shape, value.dtype)
        sends = {1: value - first} if self.seat == 2 else {}
        received = await self.exchange(sends, (2,) if self.seat == 1 else (), value.dtype, value.shape)
        if first is None:
            return received[0]
        return first if self.seat == 0 else np.zeros_like(value)

    async def scale(self, factor: Array, x: Sums) -> Sums:
        """x times a factor that only seat 2 knows: with e = x − a, it is e·factor + a·factor."""
        a = self.mask(x.shape, x.dtype)
        product = factor * a if self.seat == 2 else a
        e, own, rest = await together(self.swap(x.shares[0] - a), self.deal(factor), self.deal(product))
        return Sums(self.seat, e * own + rest)


def _half(x: Bits, dtype: DTypeLike) -> Array:
    """A bit is c ⊕ d = d + (1 − 2d)c. Seat 2 knows c = x₀ ⊕ x₂, and the others know d = x₁."""
    return unpack(x.parts[0] ^ x.parts[1] if x.seat == 2 else x.parts[1 - x.seat], x.lanes).astype(dtype)
