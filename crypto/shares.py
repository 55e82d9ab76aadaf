"""The two kinds of secret that trustees hold, and all that they can do to them without talking.

`Sums` are integers, and `Bits` have one bit of 64 values in each word.

With three seats, `Sums` are shared additively between seats 0 and 1. `Bits` are x = x₀ ⊕ x₁ ⊕ x₂, and seat i holds xᵢ
and xᵢ₊₁. With four seats, either kind has four shares, and seat i holds all but xᵢ, in rising order.
A public value always goes into x₀.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray

Words = NDArray[np.uint64]
Linear = Callable[[NDArray[Any]], NDArray[Any]]

# By the number of shares that a seat holds, and by seat: where x₀ stands among them.
_PLACE_OF_FIRST = {2: (0, None, 1), 3: (None, 0, 0, 0)}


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
    """Integers modulo the width of the shares' type. Of three seats each holds one share, which at seat 2 is zeros."""

    def __init__(self, seat: int, *shares: NDArray[Any]) -> None:
        self.seat, self.shares = seat, shares

    @property
    def shape(self) -> tuple[int, ...]:
        return self.shares[0].shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.shares[0].dtype

    @property
    def size(self) -> int:
        return self.shares[0].size

    def map(self, linear: Linear) -> Sums:
        """Apply a function that is linear over the integers, such as a reshape or a prefix sum."""
        return Sums(self.seat, *(linear(share).astype(share.dtype, copy=False) for share in self.shares))

    def sum(self, axis: int = 0) -> Sums:
        """The secrets' sums along an axis, which need no message."""
        return self.map(lambda share: share.sum(axis, share.dtype))

    def reshape(self, *shape: int) -> Sums:
        return self.map(lambda share: share.reshape(shape))

    def __getitem__(self, index: Any) -> Sums:
        return Sums(self.seat, *(share[index] for share in self.shares))

    def __setitem__(self, index: Any, values: Sums) -> None:
        for share, new in zip(self.shares, values.shares, strict=True):
            share[index] = new

    def __add__(self, other: Sums | ArrayLike) -> Sums:
        return Sums(self.seat, *map(np.add, self.shares, self._shares_of(other)))

    def __sub__(self, other: Sums | ArrayLike) -> Sums:
        return Sums(self.seat, *map(np.subtract, self.shares, self._shares_of(other)))

    def __neg__(self) -> Sums:
        return self.map(np.negative)

    def __mul__(self, public: ArrayLike) -> Sums:
        factor = np.asarray(public).astype(self.dtype)
        return self.map(lambda share: share * factor)

    def _shares_of(self, other: Sums | ArrayLike) -> Sequence[NDArray[Any]]:
        if isinstance(other, Sums):
            if other.dtype != self.dtype:
                raise TypeError("shares of different widths cannot be added")
            return other.shares
        public = np.asarray(other).astype(self.dtype)
        shares = [np.zeros_like(public)] * len(self.shares)
        holds_first = self.seat == 0 if len(shares) == 1 else self.seat != 0
        return [public, *shares[1:]] if holds_first else shares

    @staticmethod
    def join(parts: Sequence[Sums], axis: int = 0) -> Sums:
        """Concatenate along an axis."""
        by_share = zip(*(part.shares for part in parts), strict=True)
        return Sums(parts[0].seat, *(np.concatenate(shares, axis) for shares in by_share))


class Bits(_Secret):
    """Bits of shape (..., lanes). Indexing works on the leading axes, and `take` on the lanes.

    An integer is its bits along the first axis, least significant first.
    """

    def __init__(self, seat: int, parts: Words, lanes: int) -> None:
        self.seat, self.parts, self.lanes = seat, parts, lanes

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
        place = _PLACE_OF_FIRST[len(parts)][self.seat]
        if place is not None:
            parts[place] ^= other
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
        moved = [move(unpack(part, self.lanes)) for part in self.parts]
        return Bits(self.seat, np.stack([pack(part) for part in moved]), moved[0].shape[-1])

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
