"""Rearranging a secret of four seats, in an order that its chooser knows and no other member.

Three seats are the chooser's *helpers*, and the fourth, its own if it has one, stays `outside`. The secret is x + y,
where x is the share that all helpers hold, and the chooser knows y. The order is a product of *factors*, and helper g
lacks factor g. For each in turn:

    the other two helpers    x ← factor(x) − m,  and they tell x to helper g: one sends it, and the other its hash
    the chooser              y ← factor(y) + m

The mask m is from a seed that g lacks too. So each helper misses one uniform factor, all that it receives is uniform
and checked, and the chooser receives nothing. In the end the chooser deals y, so that every other seat lacks a share of
it, and x goes into the outside share.

A chooser that deviates can make the result any linear function of the secret. It learns nothing by that, but whoever
uses the result must treat it as the chooser's own input.
"""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedanon.crypto.engine import together
from fedanon.crypto.four_seats import INTEGERS, FourSeats, others, route
from fedanon.crypto.inputs import Parcel, Pieces, Sharing, cut, deal
from fedanon.crypto.peers import Peers
from fedanon.crypto.permutation import random_permutation
from fedanon.crypto.prg import KEY_BYTES, Prg
from fedanon.crypto.shares import Linear, Sums

Array = NDArray[Any]
Factor = tuple[int, int]  # an order's place, and the number of one of its three factors

_PLACE = np.dtype("<u4")


@dataclass(frozen=True)
class Order:
    """The public form of a secret choice: so many entries are `taken` from `length`, along the last axis.

    It is made of what the public function `of` gives.
    """

    length: int
    taken: int
    of: Linear = np.asarray

    @property
    def sizes(self) -> list[int]:
        """The bytes of each factor. The last is sent in full, and the others as seeds."""
        return [KEY_BYTES, KEY_BYTES, self.taken * self._place_bytes]

    def split(self, positions: Array) -> tuple[list[bytes], list[Array]]:
        """The chooser's side: the factors as they travel, and as positions.

        The last is uniform to whoever misses another, if the positions are distinct.
        """
        seeds = [secrets.token_bytes(KEY_BYTES) for _ in range(2)]
        first, second = (random_permutation(Prg(seed), self.length) for seed in seeds)
        now_at = np.empty(self.length, _PLACE)
        now_at[first.take(second)] = np.arange(self.length, dtype=_PLACE)
        last = now_at.take(positions)
        by_byte = last.view(np.uint8).reshape(-1, _PLACE.itemsize).T
        return [*seeds, by_byte[: self._place_bytes].tobytes()], [first, second, last]

    def factor(self, number: int, piece: bytes) -> Array:
        """A helper's side."""
        if number < 2:
            return random_permutation(Prg(piece), self.length)
        positions = np.zeros((self.taken, _PLACE.itemsize), np.uint8)
        for place, byte in enumerate(np.frombuffer(piece, np.uint8).reshape(self._place_bytes, -1)):
            positions[:, place] = byte
        return positions.view(_PLACE).ravel()

    @property
    def _place_bytes(self) -> int:
        return -(-self.length.bit_length() // 8)


@dataclass(frozen=True, repr=False)
class Parted:
    """One member's side of a secret as x + y. Only the helpers have x, and only the chooser y."""

    outside: int
    is_seated: bool  # whether the outside seat is the chooser's own
    x: Array | None = None
    y: Array | None = None

    @property
    def dealt(self) -> list[int]:
        """The shares as which the chooser deals. Another's seat would hold all three that are not the outside one."""
        return others(self.outside) if self.is_seated else others()

    def rows(self, wanted: slice, dtype: np.dtype[Any]) -> "Parted":
        """Some of its rows, in shares that may be narrower."""
        x, y = (None if own is None else own[wanted].astype(dtype) for own in (self.x, self.y))
        return replace(self, x=x, y=y)


@dataclass(frozen=True, repr=False)
class Rearrangement:
    """One member's side of a chooser's orders, one after the other, of a secret with so many `rows`.

    The result begins with `known` more rows, which the chooser gives as they are.
    """

    chooser: str
    secret: Parted
    orders: Sequence[Order]
    rows: int
    dtype: np.dtype[Any]
    known: int = 0

    @cached_property
    def _turns(self) -> list[tuple[int, list[Factor]]]:
        """Each helper that waits, with the factors that it lacks then.

        An order begins with the helper that waited last, which saves a round.
        """
        helpers, turns = others(self.secret.outside), list[tuple[int, list[Factor]]]()
        for order in range(len(self.orders) if self.rows else 0):
            for number, helper in enumerate(helpers[:: -1 if order % 2 else 1]):
                if not turns or turns[-1][0] != helper:
                    turns.append((helper, []))
                turns[-1][1].append((order, number))
        return turns

    def parcels(self, positions: Sequence[Array], known: Sequence[Array]) -> list[Parcel]:
        """For each turn its mask and factors, and then y. The chooser passes each order's positions, and its rows."""
        pieces: list[Pieces | None] = [None] * len(self._turns)
        if (y := self.secret.y) is not None:
            split = list(map(Order.split, self.orders, positions))
            for turn, (helper, factors) in enumerate(self._turns):
                seed = secrets.token_bytes(KEY_BYTES)
                pieces[turn] = {helper: b"".join([seed, *(split[order][0][number] for order, number in factors)])}
                for order, number in factors:
                    y = self._moved(y, order, number, split[order][1][number])
                y += Prg(seed).array(y.shape, self.dtype)
            y = np.stack([*known, *y], dtype=self.dtype, casting="unsafe")
        sizes = [{helper: sum(self._sizes(factors))} for helper, factors in self._turns]
        of_turns = map(partial(Parcel, self.chooser, without=self.secret.outside), sizes, pieces)
        return [*of_turns, self._result.parcel(self.chooser, y, INTEGERS)]

    async def help(self, engine: FourSeats, held: Sequence[Pieces]) -> Sums:
        """Awaited by every seat, with its pieces of the `parcels`."""
        x, outside = self.secret.x, self.secret.outside
        for (helper, factors), pieces in zip(self._turns, held, strict=False):
            way, told = route(helper, outside), {}
            if x is not None and engine.seat != helper:
                seed, *own = cut(pieces[helper], self._sizes(factors))
                for (order, number), piece in zip(factors, own, strict=True):
                    x = self._moved(x, order, number, self.orders[order].factor(number, piece))
                x -= Prg(seed).array(x.shape, self.dtype)
                told[way] = x
            order, number = factors[-1]
            length = self.orders[order].taken if number == 2 else self.orders[order].length
            if received := await engine.deliver([way], told, self.dtype, (self.rows, length)):
                (x,) = received
        shares = dict(zip(engine.held, self._result.expand(engine.seat, held[-1]), strict=True))
        if x is not None and self.rows:
            shares[outside] = shares[outside] + np.pad(x, ((self.known, 0), (0, 0)))
        return Sums(engine.seat, *shares.values())

    def _moved(self, values: Array, order: int, number: int, factor: Array) -> Array:
        """A chooser that names no entry only gets another than it should."""
        moved: Array = (values if number else self.orders[order].of(values)).take(factor, axis=-1, mode="clip")
        return moved

    def _sizes(self, factors: Sequence[Factor]) -> list[int]:
        return [KEY_BYTES, *(self.orders[order].sizes[number] for order, number in factors)]

    @property
    def _result(self) -> Sharing:
        return Sharing(self.secret.dealt, (self.known + self.rows, self.orders[-1].taken), self.dtype)


async def part(peers: Peers, chooser: str, secret: Sums | None, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Parted:
    """Awaited by the chooser, and by every seat with its shares. A chooser without a seat is told those of the last.

    The helpers mask them first. If the last seat put the secret in, its three shares are the whole of it.
    """
    names, seated = peers.trustees, chooser in peers.trustees
    outside = names.index(chooser) if seated else 3
    shares = {} if secret is None else dict(zip(others(secret.seat), secret.shares, strict=True))
    for number in () if seated else others(outside):
        if outside in shares:
            mask = peers.hidden_from(outside).array(shape, dtype)
            shares[outside] = shares[outside] + mask
        tellers = [names[seat] for seat in others(number)[:2]]
        if peers.me in tellers:
            await peers.send(chooser, shares[number] - mask)
        elif peers.me == chooser:
            shares[number], again = [await peers.receive(teller, dtype, shape) for teller in tellers]
            if not np.array_equal(shares[number], again):
                raise peers.failed_check(f"{tellers[0]} and {tellers[1]} gave different values", tellers)
    if peers.me == chooser:
        return Parted(outside, seated, y=np.sum(list(shares.values()), axis=0, dtype=dtype))
    return Parted(outside, seated, x=shares.get(outside))


async def rearrange(
    peers: Peers,
    engine: FourSeats | None,
    work: Sequence[Rearrangement],
    positions: Sequence[Array],
    known: Sequence[Array] = (),
) -> list[Sums]:
    """Awaited by every chooser, with what it chooses, and by every seat, with its engine. A seat gets the results."""
    parcels = [one.parcels(positions, known) for one in work]
    held = iter(await deal(peers, list(chain(*parcels))))
    if engine is None:
        return []
    helping = [one.help(engine, list(islice(held, len(own)))) for one, own in zip(work, parcels, strict=True)]
    return await engine.run(together(*helping))
