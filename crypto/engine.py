"""One trustee's side of computing on shares: the rounds, and what every engine offers to a circuit.

A circuit is a coroutine that awaits only the engine. Circuits that run `together` share their rounds, and a round
is at most one message to each other seat. A circuit runs unchanged on `ThreeSeats` and on `FourSeats`.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Generator
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fedanon.crypto.peers import Peers
from fedanon.crypto.shares import Bits, Linear, Sums, Words, pack

T = TypeVar("T")
Circuit = Coroutine[Any, Any, T]


@dataclass
class Round:
    """The arrays to send in one round and the forms of those to receive, each with its seat."""

    sends: list[tuple[int, NDArray[Any]]]
    expects: list[tuple[int, np.dtype[Any], tuple[int, ...]]]

    def __await__(self) -> Generator[Round, list[NDArray[Any]], list[NDArray[Any]]]:
        return (yield self)


async def together(*circuits: Circuit[T]) -> list[T]:
    """Run circuits side by side, in as many rounds as the deepest of them takes."""
    results: dict[int, T] = {}
    replies: dict[int, Any] = dict.fromkeys(range(len(circuits)))
    while True:
        rounds: dict[int, Round] = {}
        for index, reply in replies.items():
            try:
                rounds[index] = circuits[index].send(reply)
            except StopIteration as done:
                results[index] = done.value
        if not rounds:
            return [results[index] for index in range(len(circuits))]
        merged = Round([], [])
        for one in rounds.values():
            merged.sends += one.sends
            merged.expects += one.expects
        received = iter(await merged)
        replies = {index: [next(received) for _ in one.expects] for index, one in rounds.items()}


class Engine(ABC):
    """It sends a circuit's messages, round by round. Every seat awaits every round, even with nothing to say."""

    def __init__(self, peers: Peers) -> None:
        self._peers, seats = peers, len(peers.trustees)
        self.seat = peers.trustees.index(peers.me)
        self._others = [(self.seat - back) % seats for back in range(1, seats)]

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

    async def _talk(self, pending: Round) -> list[NDArray[Any]]:
        for seat in self._others:
            arrays = [np.ascontiguousarray(a).reshape(-1).view(np.uint8) for to, a in pending.sends if to == seat]
            if arrays:
                await self._peers.send(self._peers.trustees[seat], np.concatenate(arrays) if arrays[1:] else arrays[0])
        sizes = [math.prod(shape) * dtype.itemsize for _, dtype, shape in pending.expects]
        received: dict[int, NDArray[Any]] = {}
        for seat in self._others:
            if wanted := [index for index, expected in enumerate(pending.expects) if expected[0] == seat]:
                total = sum(sizes[index] for index in wanted)
                data = await self._peers.receive(self._peers.trustees[seat], np.uint8, (total,))
                for index in wanted:
                    _, dtype, shape = pending.expects[index]
                    received[index], data = data[: sizes[index]].view(dtype).reshape(shape), data[sizes[index] :]
        return [received[index] for index in range(len(sizes))]

    def constant(self, words: Words, lanes: int) -> Bits:
        """Shares of packed bits that every trustee knows."""
        return Bits(self.seat, np.zeros((len(self._others), *words.shape), np.uint64), lanes) ^ words

    def public(self, flags: NDArray[Any]) -> Bits:
        """Shares of bits that every trustee knows. The last axis is the lanes."""
        return self.constant(pack(flags), flags.shape[-1])

    async def both(self, x: Bits, y: Bits) -> Bits:
        """x AND y."""
        return await self.reshare(self.product(x.parts, y.parts), x.lanes)

    @abstractmethod
    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> Sums:
        """Shares of zeros, to be filled in or added to."""

    @abstractmethod
    def product(self, x: NDArray[Any], y: NDArray[Any]) -> NDArray[Any]:
        """This seat's *terms* of x AND y, from its parts of each. Like those, they lie along the first axis.

        Terms can be XORed before they are reshared, so an inner product costs as much to send as one AND.
        """

    @abstractmethod
    def terms(self, x: Words) -> Words:
        """This seat's terms of x itself, from its parts."""

    @abstractmethod
    async def reshare(self, terms: Words, lanes: int) -> Bits:
        """Fresh shares of the XOR of all terms, in one round."""

    @abstractmethod
    async def summands(self, x: Sums, bits: int, negate_second: bool = False) -> tuple[Bits, Bits]:
        """The low bits of two integers that add up to x, in one round."""

    @abstractmethod
    async def of_summands(self, x: Sums, function: Callable[[NDArray[Any]], NDArray[Any]]) -> tuple[Sums, Sums]:
        """Any function of each of two integers that add up to x, in at most one round."""

    @abstractmethod
    async def multiply(self, x: Sums, y: Sums, then: Linear = np.asarray) -> Sums:
        """xy, with broadcasting, and `then` a linear function of that. One that adds products up saves bytes."""

    @abstractmethod
    async def lift(self, flags: Bits, dtype: DTypeLike) -> Sums:
        """Each bit as the integer 0 or 1."""

    @abstractmethod
    async def select(self, flags: Bits, x: Sums) -> Sums:
        """x where the flag is set, else 0."""

    @abstractmethod
    async def look_up(self, sums: NDArray[np.uint64], x: Sums) -> Sums:
        """A public table's entries at a flat list of secret places, from its `sums`: see `arithmetic.Table`.

        Two sides get bit vectors, each uniformly random, that differ only at the place. Each adds up the entries whose
        bits its vector sets. The two sums differ by ±table[x], and neither side knows the sign.
        """

    @abstractmethod
    async def open_bits(self, x: Bits) -> NDArray[Any]:
        """Reveal integers to the trustees. Protocols call `open_secrets`, which also logs them."""

    @abstractmethod
    async def open_sums(self, x: Sums) -> NDArray[Any]:
        """Reveal integers to the trustees. Protocols call `open_secrets`, which also logs them."""


def without_padding(x: Bits) -> Words:
    """The parts of x, ready to be opened. The lanes that pad the last word hold leftovers of the circuit."""
    return (x & pack(np.ones(x.lanes, bool))).parts
