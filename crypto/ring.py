"""Three-party arithmetic on lists of big integers, modulo any number.

A secret x is held as additive shares x = x₀ + x₁ + x₂, or replicated: the trustee in seat i holds (xᵢ, xᵢ₊₁).
Then xy = Σᵢ (xᵢyᵢ + xᵢyᵢ₊₁ + xᵢ₊₁yᵢ), where seat i knows the i-th term (Araki et al. 2016). A share is masked by a
fresh sharing of zero whenever it moves, so what a trustee receives is uniform but for the sum.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from fedanon.crypto.peers import Peers


class ProtocolFault(ValueError):
    """A member sent numbers that the protocol cannot have made."""


def width_below(modulus: int) -> int:
    """The bytes that hold any number below the modulus."""
    return ((modulus - 1).bit_length() + 7) // 8


def to_bytes(numbers: Sequence[int], modulus: int) -> bytes:
    """Numbers below the modulus, big-endian and all of one width."""
    width = width_below(modulus)
    return b"".join(int(number).to_bytes(width, "big") for number in numbers)


def from_bytes(data: bytes, count: int, modulus: int) -> list[int]:
    """The inverse of `to_bytes`. A wrong count, or a number that is not below the modulus, is a fault."""
    width = width_below(modulus)
    numbers = [int.from_bytes(data[start : start + width], "big") for start in range(0, len(data), width)]
    if len(data) != count * width or any(number >= modulus for number in numbers):
        raise ProtocolFault("numbers of the wrong count or size")
    return numbers


@dataclass(frozen=True)
class Replicated:
    own: list[int] = field(repr=False)
    following: list[int] = field(repr=False)

    def times(self, other: "Replicated") -> list[int]:
        """Additive shares of the products, not yet masked or reduced."""
        terms = zip(self.own, self.following, other.own, other.following, strict=True)
        return [x * (y + next_y) + next_x * y for x, next_x, y, next_y in terms]


class Ring:
    """One trustee's side of the integers modulo a public number."""

    def __init__(self, peers: Peers, modulus: int) -> None:
        self.peers, self.modulus = peers, modulus
        self.seat = peers.key_holders.index(peers.me)
        self.next, self.previous = peers.key_holders[(self.seat + 1) % 3], peers.key_holders[self.seat - 1]

    def shared(self, peer: str, count: int) -> list[int]:
        """Numbers that only this trustee and the peer know, each within 2⁻¹²⁸ of uniform."""
        width = width_below(self.modulus) + 16
        data = self.peers.shared(peer).read(count * width)
        return [int.from_bytes(data[at : at + width], "big") % self.modulus for at in range(0, len(data), width)]

    def mask(self, shares: Sequence[int]) -> list[int]:
        """Fresh additive shares of the same secrets."""
        plus, minus = self.shared(self.next, len(shares)), self.shared(self.previous, len(shares))
        return [(share + a - b) % self.modulus for share, a, b in zip(shares, plus, minus, strict=True)]

    async def send(self, to: str, numbers: Sequence[int]) -> None:
        """Send numbers below the modulus to one trustee."""
        await self.peers.send_bytes(to, to_bytes(numbers, self.modulus))

    async def receive(self, sender: str, count: int) -> list[int]:
        """Exactly so many numbers below the modulus, from one trustee."""
        data = await self.peers.receive_bytes(sender, count * width_below(self.modulus))
        return from_bytes(data, count, self.modulus)

    async def exchange(self, numbers: Sequence[int], counts: Sequence[int] | None = None) -> list[list[int]]:
        """Tell both others. Returns what each seat said, which is as many numbers unless `counts` differ by seat."""
        for peer in (self.next, self.previous):
            await self.send(peer, numbers)
        return [
            list(numbers) if seat == self.seat else await self.receive(peer, counts[seat] if counts else len(numbers))
            for seat, peer in enumerate(self.peers.key_holders)
        ]

    async def multiply(self, xs: Sequence[int], ys: Sequence[int]) -> list[int]:
        """Additive shares of the products of additively shared numbers."""
        own, count = self.mask([*xs, *ys]), len(xs)
        await self.send(self.previous, own)
        following = await self.receive(self.next, len(own))
        return Replicated(own[:count], following[:count]).times(Replicated(own[count:], following[count:]))

    async def open(self, shares: Sequence[int]) -> list[int]:
        """Reveal to all trustees the sums of their shares. Shares are masked before they travel."""
        return [sum(parts) % self.modulus for parts in zip(*await self.exchange(self.mask(shares)), strict=True)]
