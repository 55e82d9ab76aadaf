"""Rearranging a secret among four seats, in an order that its chooser knows and no other member.

The order is a product of *factors*, and factor g is known to every seat but g. While it is applied, seat g *rests*: the
other three hold the secret in three shares, each lacking the one with its own number, and move their entries alike.
Then seat g is given fresh shares, and the next seat rests. So each seat misses one uniform factor, and all that it
receives is checked and masked as in `FourSeats`. A chooser with a seat needs no factor against itself.
"""

import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedanon.crypto.four_seats import FourSeats, others, route
from fedanon.crypto.inputs import Pieces
from fedanon.crypto.permutation import random_permutation
from fedanon.crypto.prg import KEY_BYTES, Prg
from fedanon.crypto.shares import Sums

Array = NDArray[Any]
# A seat, and the linear function that the other three apply while it rests. The seat itself never calls it.
Move = tuple[int, Callable[[Array], Array]]

_PLACE = np.dtype("<u4")


@dataclass(frozen=True)
class Order:
    """The public form of a secret choice: so many entries are `taken` from `length`, along the last axis.

    The factors are applied in the order of `resting`. The last is sent in full, and the others as seeds.
    """

    resting: list[int]
    length: int
    taken: int

    @property
    def sizes(self) -> dict[int, int]:
        """The bytes of each factor."""
        return dict.fromkeys(self.resting, KEY_BYTES) | {self.resting[-1]: self.taken * _PLACE.itemsize}

    def split(self, positions: NDArray[np.int64]) -> Pieces:
        """The chooser's side. The last factor is uniform to whoever misses another, if the positions are distinct."""
        seeds = {seat: secrets.token_bytes(KEY_BYTES) for seat in self.resting[:-1]}
        began_at = np.arange(self.length)
        for seed in seeds.values():
            began_at = began_at.take(random_permutation(Prg(seed), self.length))
        now_at = np.empty(self.length, _PLACE)
        now_at[began_at] = np.arange(self.length)
        return seeds | {self.resting[-1]: now_at.take(positions).tobytes()}

    def moves(self, me: int, pieces: Pieces) -> list[Move]:
        """A seat's side. A chooser that repeats an entry or names none only gets other entries than it should."""
        factors = {seat: self._factor(seat, pieces[seat]) for seat in self.resting if seat != me}
        return [(seat, partial(np.take, indices=factors.get(seat, ()), axis=-1, mode="clip")) for seat in self.resting]

    def _factor(self, seat: int, piece: bytes) -> Array:
        return np.frombuffer(piece, _PLACE) if seat == self.resting[-1] else random_permutation(Prg(piece), self.length)


async def rearrange(engine: FourSeats, x: Sums, moves: Sequence[Move], shape: tuple[int, ...]) -> Sums:
    """Apply the moves in turn. The last gives this shape, and the others keep that of x."""
    resting, shares = moves[0][0], dict(zip(engine.held, x.shares, strict=True))
    shares = _without(engine.seat, resting, shares)
    for seat, move in moves:
        if seat != resting:
            shares = await _bring_back(engine, resting, seat, shares, x.dtype, x.shape)
            resting = seat
        shares = {number: move(share) for number, share in shares.items()}
    shares = await _bring_back(engine, resting, None, shares, x.dtype, shape)
    return Sums(engine.seat, *(shares[number] for number in engine.held))


def _without(me: int, resting: int, shares: dict[int, Array]) -> dict[int, Array]:
    """From four shares to three. All who go on hold the resting seat's share, which is added to the lowest other."""
    if me == resting:
        return {}
    lowest, folded = others(resting)[0], shares.pop(resting)
    return {number: share + folded if number == lowest else share for number, share in shares.items()}


async def _bring_back(
    engine: FourSeats,
    resting: int,
    leaving: int | None,
    shares: dict[int, Array],
    dtype: np.dtype[Any],
    shape: tuple[int, ...],
) -> dict[int, Array]:
    """The resting seat is told the shares of those who stay, masked. Its own number takes the masks and the rest."""
    staying = [seat for seat in others(resting) if seat != leaving]
    routes = [route(resting, number) for number in staying]
    if engine.seat == resting:
        return dict(zip(staying, await engine.deliver(routes, {}, dtype, shape), strict=True))
    rest = np.zeros(shape, dtype) if leaving in (None, engine.seat) else shares[leaving].copy()
    masked = {}
    for number in staying:
        mask = engine.stream(resting).array(shape, dtype)
        rest -= mask
        if number != engine.seat:
            masked[number] = shares[number] + mask
    await engine.deliver(routes, {route(resting, number): share for number, share in masked.items()}, dtype, shape)
    return {} if engine.seat == leaving else masked | {resting: rest}
