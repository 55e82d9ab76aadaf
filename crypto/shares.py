"""The two kinds of secret that trustees hold, and all that they can do to them without talking.

`Sums` are integers shared additively between seats 0 and 1. `Bits` are shared among all three seats as
x = x₀ ⊕ x₁ ⊕ x₂, seat i holding xᵢ and xᵢ₊₁ (Araki et al. 2016), with one bit of 64 values in each word.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray

Words = NDArray[np.uint64]


def ring(bits: int) -> np.dtype[Any]:
    """The narrowest unsigned type with this many bits."""
    if bits > 64:
        raise OverflowError(f"a secret of {bits} bits would wrap")
    return np.dtype(f"u{next(size for size in (1, 2, 4, 8) if bits <= 8 * size)}")


def pack(flags: NDArray[Any]) -> Words:
    """Whether each value is non-zero, 64 to a word along the last axis."""
    packed = np.packbits(flags, axis=-1, bitorder="little")
    words = np.zeros((*packed.shape[:-1], -(-packed.shape[-1] // 8) * 8), np.uint8)
    words[..., : packed.shape[-1]] = packed
    return words.view(np.uint64)


def unpack(words: Words, lanes: int) -> NDArray[np.uint8]:
    """The inverse of `pack`: a 0 or 1 for each lane, on the last axis."""
    return np.unpackbits(np.ascontiguousarray(words).view(np.uint8), axis=-1, count=lanes, bitorder="little")


def to_planes(values: NDArray[Any], bits: int) -> Words:
    """The low bits of integers, least significant first, on a new first axis."""
    planes = np.zeros((bits, *values.shape[:-1], -(-values.shape[-1] // 64) * 8), np.uint8)
    used = -(-values.shape[-1] // 8)
    for low in range(0, bits, 8):
        byte = np.ascontiguousarray(values >> low if low else values, np.uint8)
        for bit in range(low, min(low + 8, bits)):
            planes[bit, ..., :used] = np.packbits(byte & np.uint8(1 << bit - low), axis=-1, bitorder="little")
    return planes.view(np.uint64)


def from_planes(planes: Words, lanes: int) -> NDArray[Any]:
    """The inverse of `to_planes`: an integer for each lane, from its bits with the lowest first."""
    values = np.zeros((*planes.shape[1:-1], lanes), ring(len(planes)))
    for plane in planes[::-1]:
        values += values
        values += unpack(plane, lanes)
    return values


class _Secret:
    """A secret neither prints nor branches, and numpy cannot take it for an array."""

    __array_ufunc__ = None

    @property
    def shape(self) -> tuple[int, ...]:
        raise NotImplementedError

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"{type(self).__name__}{self.shape}"

    def __bool__(self) -> NoReturn:
        raise TypeError("a secret has no truth value until it is opened")


class Sums(_Secret):
    """Integers modulo the width of the share's type. Seat 2 holds zeros."""

    def __init__(self, seat: int, share: NDArray[Any]) -> None:
        self.seat, self.share = seat, share

    @property
    def shape(self) -> tuple[int, ...]:
        return self.share.shape

    def map(self, linear: Callable[[NDArray[Any]], NDArray[Any]]) -> Sums:
        """Apply a function that is linear over the integers, such as a reshape or a prefix sum."""
        return Sums(self.seat, linear(self.share).astype(self.share.dtype, copy=False))

    def sum(self, axis: int = 0) -> Sums:
        """The secrets' sums along an axis, which need no message."""
        return self.map(lambda share: share.sum(axis, share.dtype))

    def __getitem__(self, index: Any) -> Sums:
        return Sums(self.seat, self.share[index])

    def __add__(self, other: Sums | ArrayLike) -> Sums:
        return Sums(self.seat, self.share + self._share_of(other))

    def __sub__(self, other: Sums | ArrayLike) -> Sums:
        return Sums(self.seat, self.share - self._share_of(other))

    def __neg__(self) -> Sums:
        return Sums(self.seat, -self.share)

    def __mul__(self, public: ArrayLike) -> Sums:
        return Sums(self.seat, self.share * np.asarray(public).astype(self.share.dtype))

    def _share_of(self, other: Sums | ArrayLike) -> NDArray[Any]:
        if isinstance(other, Sums):
            if other.share.dtype != self.share.dtype:
                raise TypeError("shares of different widths cannot be added")
            return other.share
        public = np.asarray(other).astype(self.share.dtype)
        return public if self.seat == 0 else np.zeros_like(public)

    @staticmethod
    def join(parts: Sequence[Sums], axis: int = 0) -> Sums:
        return Sums(parts[0].seat, np.concatenate([part.share for part in parts], axis))


class Bits(_Secret):
    """Bits of shape (..., lanes). Indexing works on the leading axes, and `take` on the lanes.

    An integer is its bits along the first axis, least significant first.
    """

    def __init__(self, seat: int, parts: Words, lanes: int) -> None:
        self.seat, self.parts, self.lanes = seat, parts, lanes

    @classmethod
    def public(cls, seat: int, words: Words, lanes: int) -> Bits:
        """Shares of packed bits that every trustee knows."""
        return cls(seat, np.zeros((2, *words.shape), np.uint64), lanes) ^ words

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.parts.shape[1:-1], self.lanes)

    def like(self, parts: Words) -> Bits:
        """Other shares, for the same seat and lanes."""
        return Bits(self.seat, parts, self.lanes)

    def __getitem__(self, index: Any) -> Bits:
        return self.like(self.parts[:, *index] if isinstance(index, tuple) else self.parts[:, index])

    def __xor__(self, other: Bits | Words | np.uint64) -> Bits:
        if isinstance(other, Bits):
            return self.like(self.parts ^ other.parts)
        parts = self.parts.copy()
        if self.seat != 1:  # A public value goes into x₀, which seats 0 and 2 hold.
            parts[self.seat // 2] ^= other
        return self.like(parts)

    def __invert__(self) -> Bits:
        return self ^ np.uint64(2**64 - 1)

    def __and__(self, public: Words) -> Bits:
        return self.like(self.parts & public)

    def parity(self, axis: int = 0) -> Bits:
        """The XOR along an axis, which needs no message."""
        return self.like(np.bitwise_xor.reduce(self.parts, axis + 1))

    def rearrange(self, move: Callable[[NDArray[np.uint8]], NDArray[np.uint8]]) -> Bits:
        """Move or copy bits, by a function of an array of this shape."""
        first, second = (move(unpack(part, self.lanes)) for part in self.parts)
        return Bits(self.seat, np.stack([pack(first), pack(second)]), first.shape[-1])

    def take(self, lanes: NDArray[Any]) -> Bits:
        """The bits in these lanes, which may repeat."""
        return self.rearrange(lambda bits: bits.take(lanes, axis=-1))

    @staticmethod
    def join(rows: Sequence[Bits]) -> Bits:
        """Concatenate along the first axis."""
        return rows[0].like(np.concatenate([row.parts for row in rows], 1))

    @staticmethod
    def stack(rows: Sequence[Bits]) -> Bits:
        """Secrets of one shape, along a new first axis."""
        return rows[0].like(np.stack([row.parts for row in rows], 1))

    @staticmethod
    def chain(runs: Sequence[Bits]) -> Bits:
        """Concatenate along the lanes."""
        flat = np.concatenate([unpack(run.parts, run.lanes) for run in runs], -1)
        return Bits(runs[0].seat, pack(flat), flat.shape[-1])
