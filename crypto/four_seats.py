"""The engine of four seats, secure against one that runs altered software. That seat can only stop the run.

After Dalskov, Escudero and Keller, Fantastic Four (USENIX Security 2021). A secret has four shares, and seat g lacks
share g and the key of stream g. Two facts carry the whole argument:

1. Whatever a seat receives is known to two others. One sends it and the other its hash, so one is honest, and the
   receiver ends with the right value or stops. It compares in the same round, before it computes with the value:
   a later or a batched comparison would leak (Brüggemann and Schneider, Eurocrypt 2026).
2. Apart from an opening, whatever seat g receives is under a fresh mask from stream g.
"""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fedanon.crypto.circuits import add, one_hot
from fedanon.crypto.engine import Engine, Round, together, without_padding
from fedanon.crypto.peers import Peers
from fedanon.crypto.prg import Prg
from fedanon.crypto.shares import Bits, Linear, Sums, Words, from_planes, pack, to_planes, unpack

Array = NDArray[Any]
# Two shares, the lower first. The two seats with other numbers hold both.
Pair = tuple[int, int]

SEATS = range(4)
# Beside three sites, this is the coordinator's. Its messages cross one link and not two, so values go that way.
LAST = SEATS[-1]
PAIRS: list[Pair] = list(combinations(SEATS, 2))
# A secret is (x₀ + x₁) + (x₂ + x₃), and every seat knows one of these *halves*.
HALVES: list[Pair] = [(0, 1), (2, 3)]
ACROSS = [pair for pair in PAIRS if pair not in HALVES]

_HASH = (np.dtype(np.uint8), (hashlib.sha256().digest_size,))


class Route(NamedTuple):
    """The seats of one value's way. The witness knows the value too, and sends its hash."""

    to: int
    sender: int
    witness: int


class Group(NamedTuple):
    """How shares combine and multiply."""

    plus: np.ufunc
    minus: np.ufunc
    times: np.ufunc


BITS = Group(np.bitwise_xor, np.bitwise_xor, np.bitwise_and)
INTEGERS = Group(np.add, np.subtract, np.multiply)


def others(*seats: int) -> list[int]:
    """The other seats. They hold all the shares with these numbers, and the seats hold the shares with theirs."""
    return [seat for seat in SEATS if seat not in seats]


def route(to: int, lacking: int) -> Route:
    """The way of a value that is known to all seats but these two."""
    witness, sender = others(to, lacking)
    return Route(to, sender, witness)


class FourSeats(Engine):
    def __init__(self, peers: Peers) -> None:
        super().__init__(peers)
        self.held = others(self.seat)
        self._pairs = [pair for pair in PAIRS if self.seat not in pair]

    def stream(self, lacking: int) -> Prg:
        """The random stream that every seat but that one has."""
        return self._peers.hidden_from(lacking)

    async def deliver(
        self, routes: Sequence[Route], known: Mapping[Route, Array], dtype: DTypeLike, shape: tuple[int, ...]
    ) -> list[Array]:
        """One round, and the only way in which this engine talks. Returns the values for this seat, once checked."""
        sends = [(way.to, known[way]) for way in routes if way.sender == self.seat]
        sends += [(way.to, _hash(known[way])) for way in routes if way.witness == self.seat]
        incoming = [way for way in routes if way.to == self.seat]
        expects = [(way.sender, np.dtype(dtype), shape) for way in incoming]
        received = await Round(sends, expects + [(way.witness, *_HASH) for way in incoming])
        values, hashes = received[: len(incoming)], received[len(incoming) :]
        for way, value, said in zip(incoming, values, hashes, strict=True):
            self.compare(way, value, said)
        return values

    def compare(self, way: Route, value: Array, said: Array) -> None:
        """Stop the run unless the value has the witness's hash."""
        if _hash(value).tobytes() != said.tobytes():
            names = [self._peers.trustees[seat] for seat in (way.sender, way.witness)]
            raise self._peers.failed_check(f"{names[0]} and {names[1]} gave different values", names)

    async def share(self, pairs: Sequence[Pair], known: Mapping[Pair, Array], like: Array, group: Group) -> Array:
        """This seat's shares of a sum with one term for each pair (g, h), which the other two seats know.

        A mask from stream g goes into share g, and the term less the mask into share h. Seat g is told the latter.
        Where h is the last seat, the two change places.
        """
        known = {_told_first(pair): term for pair, term in known.items()}
        pairs = list(map(_told_first, pairs))
        parts = np.zeros((3, *like.shape), like.dtype)
        shares, masked = dict(zip(self.held, parts, strict=True)), {}
        for g, h in pairs:
            if self.seat != g:
                mask = self.stream(g).array(like.shape, like.dtype)
                group.plus(shares[g], mask, out=shares[g])
                if self.seat != h:
                    rest = masked[route(g, h)] = group.minus(known[g, h], mask)
                    group.plus(shares[h], rest, out=shares[h])
        received = await self.deliver([route(*pair) for pair in pairs], masked, like.dtype, like.shape)
        for h, rest in zip([h for g, h in pairs if g == self.seat], received, strict=True):
            group.plus(shares[h], rest, out=shares[h])
        return parts

    def half(self, shares: Sequence[Array] | Array, group: Group) -> Array:
        """The half of a secret that this seat knows: the second at seats 0 and 1, and the first at the others."""
        own: Array = group.plus(shares[1], shares[2]) if self.seat < 2 else group.plus(shares[0], shares[1])
        return own

    async def share_halves(self, own: Array, group: Group) -> list[Array]:
        """This seat's shares of two values: of what seats 2 and 3 pass, and of what seats 0 and 1 pass."""
        return await together(*(self.share([pair], {pair: own}, own, group) for pair in HALVES))

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> Sums:
        return Sums(self.seat, *np.zeros((3, *shape), dtype))

    def product(self, x: Array, y: Array) -> Array:
        return self._products(x, y, BITS)

    def _products(self, x: Sequence[Array] | Array, y: Sequence[Array] | Array, group: Group) -> Array:
        """A term for each pair (g, h) that this seat holds: x_g·y_h + x_h·y_g, and x_g·y_g if h follows g."""
        terms = np.empty((3, *np.broadcast_shapes(x[0].shape, y[0].shape)), x[0].dtype)
        other = np.empty_like(terms[0])
        for term, pair in zip(terms, self._pairs, strict=True):
            g, h, follows = self._places(pair)
            group.times(x[g], group.plus(y[g], y[h], out=other) if follows else y[h], out=term)
            group.plus(term, group.times(x[h], y[g], out=other), out=term)
        return terms

    def terms(self, x: Words) -> Words:
        """Each share is the term of the pair that it makes with the share that follows it."""
        places = map(self._places, self._pairs)
        return np.stack([x[g] if follows else np.zeros_like(x[g]) for g, _, follows in places])

    def _places(self, pair: Pair) -> tuple[int, int, bool]:
        """Where a pair's shares stand among this seat's, and whether the second follows the first. 0 follows 3."""
        g, h = (3, 0) if pair == (0, 3) else pair
        return self.held.index(g), self.held.index(h), h == (g + 1) % 4

    async def reshare(self, terms: Words, lanes: int) -> Bits:
        return Bits(self.seat, await self._share_terms(terms, BITS), lanes)

    async def multiply(self, x: Sums, y: Sums, then: Linear = np.asarray) -> Sums:
        terms = list(map(then, self._products(x.shares, y.shares, INTEGERS)))
        return Sums(self.seat, *await self._share_terms(terms, INTEGERS))

    async def _share_terms(self, terms: Sequence[Array] | Array, group: Group) -> Array:
        return await self.share(PAIRS, dict(zip(self._pairs, terms, strict=True)), terms[0], group)

    async def summands(self, x: Sums, bits: int, negate_second: bool = False) -> tuple[Bits, Bits]:
        """They are the two halves."""
        own = self.half(x.shares, INTEGERS)
        first, second = await self.share_halves(to_planes(-own if negate_second and self.seat < 2 else own, bits), BITS)
        return Bits(self.seat, first, x.shape[-1]), Bits(self.seat, second, x.shape[-1])

    async def of_summands(self, x: Sums, function: Callable[[Array], Array]) -> tuple[Sums, Sums]:
        first, second = await self.share_halves(function(self.half(x.shares, INTEGERS)), INTEGERS)
        return Sums(self.seat, *first), Sums(self.seat, *second)

    async def lift(self, flags: Bits, dtype: DTypeLike) -> Sums:
        """A bit with the halves u and v is u + v − 2uv. The shares of u are the first two, and those of v the last."""
        own = unpack(self.half(flags.parts, BITS), flags.lanes).astype(dtype)
        both = await self.share(HALVES, dict.fromkeys(HALVES, own), own, INTEGERS)
        shares = dict(zip(self.held, both, strict=True))
        terms = {(g, h): shares[g] * shares[h] for g, h in ACROSS if self.seat not in (g, h)}
        product = await self.share(ACROSS, terms, own, INTEGERS)
        product += product
        both -= product
        return Sums(self.seat, *both)

    async def select(self, flags: Bits, x: Sums) -> Sums:
        return await self.multiply(await self.lift(flags, x.dtype), x)

    async def look_up(self, sums: Array, x: Sums) -> Sums:
        """The vectors are the halves of x's one-hot form. The sign is the difference in their numbers of set bits."""
        flags = await one_hot(self, await add(self, *await self.summands(x, len(sums).bit_length() - 1)))
        vector = self.half(flags.parts, BITS)
        as_bytes = from_planes(vector.reshape(len(sums) // 8, 8, -1).swapaxes(0, 1), len(x))
        total, ones = own = np.zeros((2, len(x)), np.uint64)
        for place, byte in enumerate(as_bytes):
            total += sums[8 * place].take(byte)
            ones += np.bitwise_count(byte)
        first, second = await self.share_halves(own, INTEGERS)
        differences = Sums(self.seat, *(first - second))
        return await self.multiply(differences[0], differences[1])

    async def fingerprint(self, x: Bits) -> Bits:
        """By row of x, 64 bits that are zeros if the row is, and else uniform. So they tell only which. One round.

        Bit j is the row's inner product with a secret random vector, read from its word j on.
        """
        rows = without_padding(x)
        words = rows.shape[-1]
        vector = np.stack([self.stream(share).array((len(x), words + 63), np.uint64) for share in self.held])
        sums = [np.bitwise_xor.reduce(self.product(rows, vector[..., j : j + words]), axis=-1) for j in range(64)]
        return await self.reshare(pack(np.bitwise_count(np.stack(sums, axis=-1)) & 1), 64)

    async def open_bits(self, x: Bits) -> Array:
        return from_planes(await self._open(without_padding(x), BITS), x.lanes)

    async def open_sums(self, x: Sums) -> Array:
        return await self._open(np.stack(x.shares), INTEGERS)

    async def _open(self, shares: Array, group: Group) -> Array:
        """Each seat is told the share that it lacks, which the secret and its other three decide."""
        routes = [route(g, others(g)[0]) for g in SEATS]
        known = {routes[g]: share for g, share in zip(self.held, shares, strict=True)}
        (lacking,) = await self.deliver(routes, known, shares.dtype, shares.shape[1:])
        total: Array = group.plus(group.plus.reduce(shares, dtype=shares.dtype), lacking)
        return total


def _told_first(pair: Pair) -> Pair:
    return (LAST, pair[0]) if pair[1] == LAST else pair


def _hash(values: Array) -> Array:
    return np.frombuffer(hashlib.sha256(np.ascontiguousarray(values).reshape(-1).data).digest(), np.uint8)
