"""Paillier encryption under a key that takes two of three trustees to decrypt.

A ciphertext is c = (1 + N)^m · r^N modulo N². For d = φ(N)·β the random factor vanishes: c^d = 1 + mθN, where
θ = d mod N is public. d is the sum of three parts, of which each trustee holds two, so c^d is a product of three
partial decryptions.
"""

import operator
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, SupportsIndex

from fedanon.crypto.ring import ProtocolFault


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
    def _theta_inverse(self) -> int:
        return pow(self.theta, -1, self.modulus)

    def encrypt(self, plaintext: SupportsIndex) -> int:
        """A signed integer of magnitude below N/2."""
        # phe takes only Python's own integers, and would silently wrap one that is too large.
        value = int(operator.index(plaintext))
        if abs(value) > self.modulus // 2:
            raise ValueError("the plaintext is too large for the key")
        return int(self._phe.raw_encrypt(value % self.modulus))

    def add(self, ciphertexts: Iterable[int]) -> int:
        """The encryption of the sum. The same ciphertexts always give the same one."""
        from phe import EncryptedNumber

        first, *others = (EncryptedNumber(self._phe, ciphertext) for ciphertext in ciphertexts)
        # phe would randomise the sum again, and then no trustee could check it.
        return int(sum(others, first).ciphertext(be_secure=False))

    def combine(self, partials: Mapping[int, int]) -> int:
        """The signed plaintext, from a ciphertext raised to each of the exponent's parts 0, 1 and 2."""
        if set(partials) != {0, 1, 2}:
            raise ValueError("decryption takes all three parts of the exponent, which takes two trustees")
        scaled, remainder = divmod(partials[0] * partials[1] * partials[2] % self.square, self.modulus)
        if remainder != 1:
            raise ProtocolFault("partial decryptions that do not fit together")
        value = scaled * self._theta_inverse % self.modulus
        return value - self.modulus * (value > self.modulus // 2)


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

    def decrypt_part(self, ciphertext: int, part: int) -> int:
        """The ciphertext raised to one of this trustee's parts of the key."""
        import gmpy2

        if gmpy2.gcd(ciphertext, self.public.modulus) != 1:
            raise ProtocolFault("a number that is no ciphertext")
        return int(gmpy2.powmod(ciphertext, self.parts[part], self.public.square))
