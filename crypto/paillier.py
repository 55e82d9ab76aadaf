"""Paillier encryption under a key that takes two of three trustees to decrypt.

A ciphertext is c = (1 + N)^m · r^N modulo N². For a multiple d of φ(N) the random factor vanishes: c^d = 1 + mθN,
where θ = d mod N is public. d is the sum of three parts, of which each trustee holds two. A key that is made now has
θ = 1, which halves the work below.

With d/θ written as 1 + kN, the trustees raise c to the parts of k, which they can do modulo N alone. The product is the
*root* ρ = 1/r, and c · ρ^N = 1 + mN. Only the true root gives a number of that form, so a wrong part cannot change m.
"""

import math
import operator
import secrets
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, SupportsIndex

from fedanon.crypto.ring import ProtocolFault

_WINDOW = 5  # the bits of a random exponent that one multiplication covers
_CHECK_BITS = 64


@dataclass(frozen=True)
class PublicKey:
    modulus: int
    theta: int

    @cached_property
    def square(self) -> int:
        """The modulus of ciphertexts."""
        return self.modulus**2

    @cached_property
    def _phe(self) -> Any:
        from phe import PaillierPublicKey

        return PaillierPublicKey(self.modulus)

    @cached_property
    def _powers(self) -> list[list[Any]]:
        """For each window of an exponent, every power of h^N that it can stand for. h is −x², for a secret x."""
        import gmpy2

        base = gmpy2.powmod(-(secrets.randbelow(self.modulus) ** 2), self.modulus, self.square)
        square, table = gmpy2.mpz(self.square), []
        for _ in range(-(-self.modulus.bit_length() // (2 * _WINDOW))):
            powers = [gmpy2.mpz(1)]
            for _ in range(2**_WINDOW):
                powers.append(powers[-1] * base % square)
            base = powers.pop()
            table.append(powers)
        return table

    def encrypt(self, plaintext: SupportsIndex) -> int:
        """A signed integer of magnitude below N/2.

        r is h to a random power of half the length of N, as in the short form of Damgård, Jurik and Nielsen (2010).
        """
        import gmpy2

        # phe takes only Python's own integers, and would silently wrap one that is too large.
        value = int(operator.index(plaintext))
        if abs(value) > self.modulus // 2:
            raise ValueError("the plaintext is too large for the key")
        ciphertext, square = self._phe.raw_encrypt(value % self.modulus, r_value=1), gmpy2.mpz(self.square)
        for powers, byte in zip(self._powers, secrets.token_bytes(len(self._powers)), strict=True):
            ciphertext = powers[byte % len(powers)] * ciphertext % square
        return int(ciphertext)

    def add(self, ciphertexts: Iterable[int]) -> int:
        """The encryption of the sum. The same ciphertexts always give the same one."""
        from phe import EncryptedNumber

        first, *others = (EncryptedNumber(self._phe, ciphertext) for ciphertext in ciphertexts)
        # phe would randomise the sum again, and then no trustee could check it.
        return int(sum(others, first).ciphertext(be_secure=False))

    def root(self, partials: Mapping[int, int]) -> int:
        """From what a ciphertext gives with each of the exponent's parts 0, 1 and 2."""
        if set(partials) != {0, 1, 2}:
            raise ValueError("decryption takes all three parts of the exponent, which takes two trustees")
        return math.prod(partials.values()) % self.modulus

    def plaintext(self, ciphertext: int, root: int) -> int:
        """Modulo N."""
        bare = ciphertext * power(root, self.modulus, self.square) % self.square
        plaintext, remainder = divmod(bare, self.modulus)
        if remainder != 1:
            raise ProtocolFault("partial decryptions that do not fit together")
        return plaintext

    def require(self, ciphertexts: Sequence[int], roots: Sequence[int], plaintexts: Sequence[int]) -> None:
        """Test plaintexts that another has worked out, at a small part of that cost, by one random combination."""
        ciphertext, root, plaintext = 1, 1, 0
        for one, its_root, claimed in zip(ciphertexts, roots, plaintexts, strict=True):
            weight = secrets.randbits(_CHECK_BITS)
            ciphertext = ciphertext * power(one, weight, self.square) % self.square
            root = root * power(its_root, weight, self.modulus) % self.modulus
            plaintext += weight * claimed
        if self.plaintext(ciphertext, root) != plaintext % self.modulus:
            raise ProtocolFault("a plaintext that is not the ciphertext's")

    def signed(self, plaintext: int) -> int:
        return plaintext - self.modulus * (plaintext > self.modulus // 2)


@dataclass(frozen=True)
class KeyShare:
    """What the trustee in one seat holds: the part of the exponent with its own number, and the following one."""

    public: PublicKey
    seat: int
    own: int = field(repr=False)
    following: int = field(repr=False)

    @property
    def parts(self) -> dict[int, int]:
        """The two parts of the key that this trustee holds, by their number."""
        return {self.seat: self.own, (self.seat + 1) % 3: self.following}

    @cached_property
    def _root_parts(self) -> dict[int, int]:
        """Its parts of k. The three remainders add up to 1 and some times N, which go into part 0."""
        modulus, inverse = self.public.modulus, pow(self.public.theta, -1, self.public.modulus)
        divided = {number: divmod(part * inverse, modulus) for number, part in self.parts.items()}
        known = sum(remainder for _, remainder in divided.values())
        carry = (known + (1 - known) % modulus) // modulus
        return {number: quotient + carry * (number == 0) for number, (quotient, _) in divided.items()}

    def decrypt_part(self, ciphertext: int, part: int) -> int:
        """The ciphertext raised to one of this trustee's parts of k, modulo N."""
        if math.gcd(ciphertext, self.public.modulus) != 1:
            raise ProtocolFault("a number that is no ciphertext")
        return power(ciphertext, self._root_parts[part], self.public.modulus)


def power(base: int, exponent: int, modulus: int) -> int:
    """Other threads may run meanwhile."""
    import gmpy2

    with gmpy2.context(allow_release_gil=True):
        return int(gmpy2.powmod(base, exponent, modulus))
