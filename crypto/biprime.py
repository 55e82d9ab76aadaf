"""The trustees find a modulus N = pq of two primes that none of them knows (Boneh and Franklin 1997).

Each prime is offset + 4(a₀ + a₁ + a₂) over the integers, where the trustee in seat i alone knows aᵢ. The public
offset is 3 modulo 4, and sets the two top bits so that N has exactly the length asked for.
"""

import asyncio
import hashlib
import math
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache

import gmpy2

from fedanon.crypto.peers import Peers
from fedanon.crypto.prg import KEY_BYTES, Prg
from fedanon.crypto.ring import Ring

# A modulus with more prime factors passes one round with probability at most 1/2.
ROUNDS = 128


@dataclass(frozen=True)
class Candidate:
    """A public modulus, and one trustee's parts of its factors."""

    modulus: int
    offset: int
    p_part: int = field(repr=False)
    q_part: int = field(repr=False)

    def quarter_phi_share(self, leads: bool) -> int:
        """An additive share of (p − 1)(q − 1)/4. One trustee, the leader, adds the public term."""
        public = (self.modulus + 1 - 2 * self.offset) // 4
        return leads * public - self.p_part - self.q_part


async def draw_candidates(peers: Peers, bits: int, count: int) -> list[Candidate]:
    """Open the products of `count` pairs of secret numbers that have no very small factor."""
    offset = 3 * 2 ** (bits // 2 - 2) + 3
    parts = await _sieved_parts(peers.step("sieve"), offset, 2 ** (bits // 2 - 4) // 3, 2 * count)
    ring = Ring(peers.step("multiply"), 2**bits)
    shares = [4 * part + (ring.seat == 0) * offset for part in parts]
    moduli = await ring.open(await ring.multiply(shares[:count], shares[count:]))
    return [Candidate(n, offset, p, q) for n, p, q in zip(moduli, parts[:count], parts[count:], strict=True)]


async def _sieved_parts(peers: Peers, offset: int, bound: int, count: int) -> list[int]:
    """Parts below the bound, such that offset + 4Σaᵢ is a uniform unit modulo M, the product of the first odd primes.

    That makes a number about six times as likely to be prime. The unit is 4uw, where seats 0 and 1 know u and seat 2
    knows w, so every trustee lacks one uniform factor. Seat 2 splits w between the others, who multiply by u.
    """
    ring = Ring(peers, _sieve_modulus(bound))
    first, second, third = peers.key_holders
    if ring.seat == 2:
        units = _units(Prg.fresh(), ring.modulus, count)
        await ring.send(second, [(w - r) % ring.modulus for w, r in zip(units, ring.shared(first, count), strict=True)])
        shares = [-offset * pow(4, -1, ring.modulus)] * count
    else:
        units = _units(peers.shared(second if ring.seat == 0 else first), ring.modulus, count)
        halves = ring.shared(third, count) if ring.seat == 0 else await ring.receive(third, count)
        shares = [u * half for u, half in zip(units, halves, strict=True)]
    return [share + ring.modulus * secrets.randbelow(bound // ring.modulus) for share in ring.mask(shares)]


@cache
def _sieve_modulus(bound: int) -> int:
    product, prime = 1, 3
    while product * prime < bound >> 8:
        product, prime = product * prime, int(gmpy2.next_prime(prime))
    return product


def _units(stream: Prg, modulus: int, count: int) -> list[int]:
    units: list[int] = []
    while len(units) < count:
        if gmpy2.gcd(number := stream.below(modulus), modulus) == 1:
            units.append(number)
    return units


async def without_small_factors(peers: Peers, candidates: Sequence[Candidate]) -> list[Candidate]:
    """Trial division of the public moduli. Each trustee takes a third."""
    ring = Ring(peers, 2)
    own = [gmpy2.mpz(candidate.modulus) for candidate in candidates[ring.seat :: 3]]
    # Beyond this bound, dividing costs more than the exponentiations that it saves.
    remainders = _remainders(_primorial(candidates[0].modulus.bit_length() ** 2 // 4), own)
    clean = [int(gmpy2.gcd(remainder, modulus) == 1) for remainder, modulus in zip(remainders, own, strict=True)]
    verdicts = await ring.exchange(clean, [len(candidates[seat::3]) for seat in range(3)])
    return [candidate for index, candidate in enumerate(candidates) if verdicts[index % 3][index // 3]]


_primorial = cache(gmpy2.primorial)


def _remainders(number: int, moduli: Sequence[int]) -> list[int]:
    """A huge number modulo each of many, by halving the list: far cheaper than dividing by each."""
    if len(moduli) <= 1:
        return [number % modulus for modulus in moduli]
    number, half = number % math.prod(moduli), len(moduli) // 2
    return _remainders(number, moduli[:half]) + _remainders(number, moduli[half:])


async def pass_round(peers: Peers, candidates: Sequence[Candidate]) -> list[bool]:
    """One round of the biprimality test for each candidate, on bases that no trustee chooses.

    If p and q are primes and g has Jacobi symbol 1, then g^((p − 1)(q − 1)/4) = ±1 modulo N. Each trustee raises g to
    its share of that exponent. The leader's share is twice as long, so they take turns.
    """
    if not candidates:
        return []
    seeds = await Ring(peers, 2 ** (8 * KEY_BYTES)).exchange([secrets.randbits(8 * KEY_BYTES)])
    bases = Prg(hashlib.sha256(repr(seeds).encode()).digest())
    ring = Ring(peers, 2 ** max(candidate.modulus.bit_length() for candidate in candidates))

    def power(index: int, candidate: Candidate) -> int:
        while gmpy2.jacobi(base := bases.below(candidate.modulus), candidate.modulus) != 1:
            pass
        return int(gmpy2.powmod(base, candidate.quarter_phi_share(index % 3 == ring.seat), candidate.modulus))

    powers = await asyncio.to_thread(lambda: [power(*numbered) for numbered in enumerate(candidates)])
    return [
        a * b * c % candidate.modulus in (1, candidate.modulus - 1)
        for candidate, a, b, c in zip(candidates, *await ring.exchange(powers), strict=True)
    ]


async def is_biprime(peers: Peers, candidate: Candidate) -> bool:
    """Every round, then the gcd step, which rejects the few prime powers that pass all rounds."""
    if not all(await pass_round(peers.step("rounds"), [candidate] * ROUNDS)):
        return False
    ring = Ring(peers.step("gcd"), candidate.modulus)
    # For a true biprime, r(p + q − 1) is uniform, so opening it tells nothing.
    share = 4 * (candidate.p_part + candidate.q_part) + (ring.seat == 0) * (2 * candidate.offset - 1)
    [opened] = await ring.open(await ring.multiply([secrets.randbelow(candidate.modulus)], [share]))
    return math.gcd(opened, candidate.modulus) == 1
