"""Three trustees make a Paillier key that any two can use, with no dealer.

They find a modulus N = pq of two primes that none of them knows (Boneh and Franklin 1997). Each prime is
offset + 4(a₀ + a₁ + a₂) over the integers, where the trustee in seat i alone knows aᵢ. The public offset is 3 modulo 4,
and sets the two top bits so that N has exactly the length asked for.
"""

import asyncio
import hashlib
import itertools
import math
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import gmpy2

from fedanon.crypto.paillier import KeyShare, PublicKey, power
from fedanon.crypto.peers import Peers
from fedanon.crypto.prg import KEY_BYTES, Prg
from fedanon.crypto.ring import Ring, to_bytes

MIN_BITS, MAX_BITS = 512, 8192
BATCH = 192
# Statistical masking: what hides a number is this many bits longer.
SLACK = 128
# A modulus with more prime factors passes one round with probability at most 1/2.
ROUNDS = 128

Log = Callable[[dict[str, Any]], None]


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


def expected_candidates(bits: int) -> int:
    """About how many moduli it takes: one sieved number in this root is prime, by Mertens' theorem."""
    log_prime = bits / 2 * math.log(2)
    return round((log_prime / (1.781 * math.log(log_prime))) ** 2)


async def generate_key(peers: Peers, bits: int, log: Log = lambda entry: None) -> KeyShare:
    """Awaited by the three trustees. `log` is told what was opened, which is the same at all three."""
    if not MIN_BITS <= bits <= MAX_BITS or bits % 2:
        raise ValueError(f"a key has an even number of bits from {MIN_BITS} to {MAX_BITS}")
    for number in itertools.count():
        if peers.me == peers.key_holders[0]:
            peers.progress(
                f"making the {bits}-bit key, once: {number * BATCH:,} candidates tried, "
                f"about 1 in {round(expected_candidates(bits), -2):,} fits"
            )
        batch = peers.step(f"batch {number}")
        drawn = await draw_candidates(batch, bits, BATCH)
        divided = await without_small_factors(batch.step("divide"), drawn)
        likely = list(itertools.compress(divided, await pass_round(batch.step("test"), divided)))
        moduli = hashlib.sha256(to_bytes([candidate.modulus for candidate in drawn], 2**bits)).hexdigest()
        log({"batch": number, "moduli": len(drawn), "sha256": moduli, "tested": len(divided), "passed": len(likely)})
        for index, candidate in enumerate(likely):
            final = batch.step(f"candidate {index}")
            if await is_biprime(final, candidate) and (share := await share_exponent(final, candidate)):
                log({"modulus": f"{share.public.modulus:x}", "theta": f"{share.public.theta:x}"})
                return share
    raise AssertionError("unreachable")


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

    def base_for(modulus: int) -> int:
        while gmpy2.jacobi(base := bases.below(modulus), modulus) != 1:
            pass
        return base

    powers = await asyncio.gather(
        *(
            asyncio.to_thread(power, base_for(one.modulus), one.quarter_phi_share(index % 3 == ring.seat), one.modulus)
            for index, one in enumerate(candidates)
        )
    )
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


async def share_exponent(peers: Peers, candidate: Candidate) -> KeyShare | None:
    """Split d = φ(N)·w into integers d₀ + d₁ + d₂, of which seat i gets dᵢ and dᵢ₊₁. None if φ(N) has no inverse.

    w is that inverse modulo N, so θ = d mod N is 1 and d is under 3N². d₀ and d₁ are random and far longer than d, and
    only the two holders of d₂ = d − d₀ − d₁ see it. Each of them lacks one of its masks.
    """
    modulus = candidate.modulus
    mask_bound = 3 * modulus**2 << SLACK
    ring = Ring(peers.step("exponent"), 2 ** (mask_bound.bit_length() + 2))
    first, second, third = peers.key_holders
    phi_share = 4 * candidate.quarter_phi_share(ring.seat == 0)
    if (inverse := await _inverse(peers.step("inverse"), phi_share, modulus)) is None:
        return None
    [share] = await ring.multiply([phi_share], [inverse])

    masks = peers.step("masks")
    if ring.seat == 0:
        own, following = masks.shared(third).below(mask_bound), masks.shared(second).below(mask_bound)
        [rest] = ring.mask([share - own - following])
        for holder in (second, third):
            await ring.send(holder, [rest])
    else:
        known, [rest] = masks.shared(first).below(mask_bound), ring.mask([share])
        other = third if ring.seat == 1 else second
        await ring.send(other, [rest])
        last = (rest + sum(await ring.receive(first, 1)) + sum(await ring.receive(other, 1))) % ring.modulus
        last -= ring.modulus * (last >= ring.modulus // 2)
        own, following = (known, last) if ring.seat == 1 else (last, known)

    [theta] = await Ring(peers.step("theta"), modulus).open([own])
    return KeyShare(PublicKey(modulus, theta), ring.seat, own, following) if theta == 1 else None


async def _inverse(peers: Peers, share: int, modulus: int) -> int | None:
    """A share of the secret's inverse (Bar-Ilan and Beaver 1989). Only its product with a uniform secret is opened."""
    ring, blind = Ring(peers, modulus), secrets.randbelow(modulus)
    [product] = await ring.open(await ring.multiply([share], [blind]))
    return blind * pow(product, -1, modulus) % modulus if math.gcd(product, modulus) == 1 else None
