"""One trustee's side of a three-party computation, secure against one curious seat.

A circuit is a coroutine that awaits only the engine. Circuits that run `together` share their rounds, and a round
is at most one message to each other seat.
"""

from __future__ import annotations

import math
from collections.abc import Coroutine, Generator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fedanon.crypto.peers import Peers
from fedanon.crypto.prg import Prg
from fedanon.crypto.shares import Bits, Sums, Words, from_planes, pack, to_planes

T = TypeVar("T")
Circuit = Coroutine[Any, Any, T]


@dataclass
class _Round:
    """The arrays to send in one round and the forms of those to receive, each with its seat."""

    sends: list[tuple[int, NDArray[Any]]]
    expects: list[tuple[int, np.dtype[Any], tuple[int, ...]]]

    def __await__(self) -> Generator[_Round, list[NDArray[Any]], list[NDArray[Any]]]:
        return (yield self)


async def together(*circuits: Circuit[T]) -> list[T]:
    """Run circuits side by side, in as many rounds as the deepest of them takes."""
    results: dict[int, T] = {}
    replies: dict[int, Any] = dict.fromkeys(range(len(circuits)))
    while True:
        rounds: dict[int, _Round] = {}
        for index, reply in replies.items():
            try:
                rounds[index] = circuits[index].send(reply)
            except StopIteration as done:
                results[index] = done.value
        if not rounds:
            return [results[index] for index in range(len(circuits))]
        merged = _Round([], [])
        for one in rounds.values():
            merged.sends += one.sends
            merged.expects += one.expects
        received = iter(await merged)
        replies = {index: [next(received) for _ in one.expects] for index, one in rounds.items()}


class Engine:
    """One trustee's side of computing on shares. It sends a circuit's messages, round by round."""

    def __init__(self, peers: Peers) -> None:
        self._peers = peers
        self.seat = peers.trustees.index(peers.me)
        self.next, self.previous = (self.seat + 1) % 3, (self.seat + 2) % 3

    async def run(self, circuit: Circuit[T]) -> T:
        """Take a circuit through all its rounds, and return its result."""
        reply: list[NDArray[Any]] | None = None
        while True:
            try:
                pending = circuit.send(reply)
            except StopIteration as done:
                result: T = done.value
                return result
            reply = await self._talk(pending)

    async def _talk(self, pending: _Round) -> list[NDArray[Any]]:
        for seat in (self.previous, self.next):
            arrays = [np.ascontiguousarray(a).reshape(-1).view(np.uint8) for to, a in pending.sends if to == seat]
            if arrays:
                await self._peers.send(self._peers.trustees[seat], np.concatenate(arrays) if arrays[1:] else arrays[0])
        sizes = [math.prod(shape) * dtype.itemsize for _, dtype, shape in pending.expects]
        received: dict[int, NDArray[Any]] = {}
        for seat in (self.previous, self.next):
            if wanted := [index for index, expected in enumerate(pending.expects) if expected[0] == seat]:
                total = sum(sizes[index] for index in wanted)
                data = await self._peers.receive(self._peers.trustees[seat], np.uint8, (total,))
                for index in wanted:
                    _, dtype, shape = pending.expects[index]
                    received[index], data = data[: sizes[index]].view(dtype).reshape(shape), data[sizes[index] :]
        return [received[index] for index in range(len(sizes))]

    async def exchange(
        self, sends: Mapping[int, NDArray[Any]], senders: tuple[int, ...], dtype: DTypeLike, shape: tuple[int, ...]
    ) -> list[NDArray[Any]]:
        """One round. Every seat awaits it, even one with nothing to send or receive."""
        return await _Round(list(sends.items()), [(seat, np.dtype(dtype), shape) for seat in senders])

    def shared(self, seat: int) -> Prg:
        """The random stream that this trustee shares with the one in that seat."""
        return self._peers.shared(self._peers.trustees[seat])

    def public(self, flags: NDArray[Any]) -> Bits:
        """Shares of bits that every trustee knows. The last axis is the lanes."""
        return Bits.public(self.seat, pack(flags), flags.shape[-1])

    async def inputs(self, x: Sums, bits: int) -> tuple[Bits, Bits]:
        """The low bits of the two additive shares, as (a ⊕ r, r, 0) and (0, r', b ⊕ r')."""
        shape = (bits, *x.shape[:-1], -(-x.shape[-1] // 64))
        a, b = (np.zeros((2, *shape), np.uint64) for _ in range(2))
        if self.seat == 2:
            a[1], b[0] = await self.exchange({}, (0, 1), np.uint64, shape)
        else:
            masks = self.shared(1 - self.seat).array((2, *shape), np.uint64)
            masked = to_planes(x.share, bits) ^ masks[self.seat]
            if self.seat == 0:
                a[0], a[1], b[1] = masked, masks[0], masks[1]
            else:
                a[0], b[0], b[1] = masks[0], masks[1], masked
            await self.exchange({2: masked}, (), np.uint64, shape)
        return Bits(self.seat, a, x.shape[-1]), Bits(self.seat, b, x.shape[-1])

    async def reshare(self, third: Words, lanes: int) -> Bits:
        """From one third each of an XOR sharing to two: add a sharing of zero, and pass it to the previous seat."""
        parts = np.empty((2, *third.shape), np.uint64)
        np.bitwise_xor(third, self.shared(self.next).array(third.shape, np.uint64), out=parts[0])
        parts[0] ^= self.shared(self.previous).array(third.shape, np.uint64)
        (parts[1],) = await self.exchange({self.previous: parts[0]}, (self.next,), np.uint64, third.shape)
        return Bits(self.seat, parts, lanes)

    async def both(self, x: Bits, y: Bits) -> Bits:
        """x AND y."""
        return await self.reshare(product(x.parts, y.parts), x.lanes)

    async def open_bits(self, x: Bits) -> NDArray[Any]:
        """Reveal integers to the trustees. Protocols call `open_secrets`, which also logs them."""
        # The lanes that pad the last word hold leftovers of the circuit.
        parts = (x & pack(np.ones(x.lanes, bool))).parts
        (third,) = await self.exchange({self.next: parts[0]}, (self.previous,), np.uint64, parts[0].shape)
        return from_planes(parts[0] ^ parts[1] ^ third, x.lanes)

    async def open_sums(self, x: Sums) -> NDArray[Any]:
        """Reveal integers to the trustees. Protocols call `open_secrets`, which also logs them."""
        dtype = x.share.dtype
        if self.seat == 2:
            first, second = await self.exchange({}, (0, 1), dtype, x.shape)
        else:
            # With two sites, each share is one site's own count until it is masked.
            mask = self.shared(1 - self.seat).array(x.shape, dtype)
            first = x.share + mask if self.seat == 0 else x.share - mask
            (second,) = await self.exchange({1 - self.seat: first, 2: first}, (1 - self.seat,), dtype, x.shape)
        total: NDArray[Any] = first + second
        return total


def product(x: NDArray[Any], y: NDArray[Any]) -> NDArray[Any]:
    """This seat's third of x AND y, from its two parts of each: xᵢyᵢ ⊕ xᵢyᵢ₊₁ ⊕ xᵢ₊₁yᵢ.

    Thirds can be XORed before they are reshared, so an inner product costs as much to send as one AND.
    """
    third: NDArray[Any] = x[0] & (y[0] ^ y[1])
    third ^= x[1] & y[0]
    return third
