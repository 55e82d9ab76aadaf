"""Three trustees make a Paillier key that any two can use, with no dealer."""

import hashlib
import itertools
import math
import secrets
from collections.abc import Callable
from typing import Any

from fedanon.crypto.biprime import Candidate, draw_candidates, is_biprime, pass_round, without_small_factors
from fedanon.crypto.paillier import KeyShare, PublicKey
from fedanon.crypto.peers import Peers
from fedanon.crypto.ring import Ring, to_bytes

MIN_BITS, MAX_BITS = 512, 8192
BATCH = 192
# Statistical masking: what hides a number is this many bits longer.
SLACK = 128

Log = Callable[[dict[str, Any]], None]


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


async def share_exponent(peers: Peers, candidate: Candidate) -> KeyShare | None:
    """Split d = φ(N)·β into integers d₀ + d₁ + d₂, of which seat i gets dᵢ and dᵢ₊₁. None if θ is not a unit.

    β is the sum of one secret number from each trustee, so θ = d mod N is uniform. d₀ and d₁ are random and far longer
    than d, and only the two holders of d₂ = d − d₀ − d₁ see it. Each of them lacks one of its masks.
    """
    modulus = candidate.modulus
    mask_bound = 3 * modulus**2 << 2 * SLACK
    ring = Ring(peers.step("exponent"), 2 ** (mask_bound.bit_length() + 2))
    first, second, third = peers.key_holders
    phi_share = 4 * candidate.quarter_phi_share(ring.seat == 0)
    [share] = await ring.multiply([phi_share], [secrets.randbelow(modulus << SLACK)])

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
    return KeyShare(PublicKey(modulus, theta), ring.seat, own, following) if math.gcd(theta, modulus) == 1 else None
