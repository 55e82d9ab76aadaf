"""The threshold key: how it is made, who can use it, and what its makers see."""

import dataclasses
import itertools
import math
import sys
import threading

import gmpy2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedanon.crypto import keygen, ring
from fedanon.crypto.keygen import Candidate, is_biprime, pass_round
from fedanon.crypto.packing import Packing
from fedanon.crypto.paillier import KeyShare, PublicKey
from fedanon.crypto.ring import ProtocolFault
from tests.support.world import World

BITS = 512


def at_trustees(protocol, world=None):
    world = world or World(3)
    return list(world.run(protocol, world.seating.trustees).values())


@pytest.fixture(scope="module")
def shares():
    return at_trustees(lambda ctx: keygen.generate_key(ctx, BITS))


def decrypt(holders, ciphertext):
    partials = {part: share.decrypt_part(ciphertext, part) for share in holders for part in share.parts}
    key = holders[0].public
    return key.signed(key.plaintext(ciphertext, key.root(partials)))


def test_any_two_trustees_decrypt_a_sum(shares):
    key = shares[0].public
    assert key.modulus.bit_length() == BITS and all(share.public == key for share in shares)
    total = key.add([key.encrypt(np.int64(5)), key.encrypt(-(2**500)), key.encrypt(np.uint8(7))])
    assert [decrypt(pair, total) for pair in itertools.combinations(shares, 2)] == [12 - 2**500] * 3


def test_a_key_whose_theta_is_not_one_still_decrypts(shares):
    key, factor = PublicKey(shares[0].public.modulus, 3**200), 3**200
    older = [KeyShare(key, share.seat, factor * share.own, factor * share.following) for share in shares]
    assert decrypt(older[1:], key.encrypt(-12)) == -12


def test_one_trustee_cannot_decrypt(shares):
    key = shares[0].public
    ciphertext = key.encrypt(5)
    for share in shares:
        with pytest.raises(ValueError, match="two trustees"):
            decrypt([share], ciphertext)
        partials = {part: share.decrypt_part(ciphertext, part) for part in share.parts}
        # The part that it lacks is known to it modulo N, through θ. That is not enough.
        guess = pow(ciphertext, (key.theta - share.own - share.following) % key.modulus, key.modulus)
        with pytest.raises(ProtocolFault):
            key.plaintext(ciphertext, key.root({**partials, (share.seat + 2) % 3: guess}))
        assert str(share.own) not in repr(share)


def test_a_false_plaintext_among_true_ones_is_noticed(shares):
    key, plaintexts = shares[0].public, [3, 0, 8]
    ciphertexts = list(map(key.encrypt, plaintexts))
    roots = [key.root({share.seat: share.decrypt_part(one, share.seat) for share in shares}) for one in ciphertexts]
    key.require(ciphertexts, roots, plaintexts)
    assert key.encrypt(3) != ciphertexts[0]
    for false in ([3, 1, 8], [4, 0, 7]):
        with pytest.raises(ProtocolFault, match="not the ciphertext's"):
            key.require(ciphertexts, roots, false)


def test_a_negated_root_lets_no_false_plaintext_through(shares):
    """It cancels in every second random combination."""
    key = shares[0].public
    ciphertext = key.encrypt(3)
    root = key.root({share.seat: share.decrypt_part(ciphertext, share.seat) for share in shares})
    for false in [4, key.modulus - 3] * 10:
        with pytest.raises(ProtocolFault):
            key.require([ciphertext], [key.modulus - root], [false])


def test_a_plaintext_never_wraps(shares):
    with pytest.raises(ValueError, match="too large"):
        shares[0].public.encrypt(shares[0].public.modulus // 2 + 1)
    with pytest.raises(TypeError):
        shares[0].public.encrypt(1.5)


def numbers_in(value):
    if isinstance(value, int | type(gmpy2.mpz())):
        yield int(value)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from numbers_in(item)
    elif dataclasses.is_dataclass(value) and type(value).__module__.startswith("fedanon.crypto"):
        yield from numbers_in(list(vars(value).values()))


def secrets_seen():
    """Make a key, and return those of the trustees' variables and results that would factor it."""
    seen, files = set(), {module.__file__ for module in (keygen, ring)}

    def watch(frame, event, result):
        if event == "return" and frame.f_code.co_filename in files:  # a coroutine also returns at each wait
            seen.update(numbers_in([result, *frame.f_locals.values()]))

    threading.setprofile(watch)
    sys.setprofile(watch)
    try:
        made = at_trustees(lambda ctx: keygen.generate_key(ctx, BITS))
    finally:
        sys.setprofile(None)
        threading.setprofile(None)
    n, offset = made[0].public.modulus, 3 * 2 ** (BITS // 2 - 2) + 3
    assert len(seen) > 1000 and made[0].own in seen

    def factors(x):
        divides = any(1 < math.gcd(y, n) < n for y in (x, 4 * x + offset))
        return divides or any(y and gmpy2.powmod(3, 4 * y, n) == 1 for y in (x, n + 1 - x))  # φ(N)·β, or p + q

    return [x for x in seen if factors(x)]


def test_no_trustee_ever_holds_p_q_or_phi():
    assert secrets_seen() == []


def test_that_search_finds_a_leaked_factor(monkeypatch):
    multiply = ring.Ring.multiply

    async def leaky(self, xs, ys):
        await self.open(xs)
        return await multiply(self, xs, ys)

    monkeypatch.setattr(ring.Ring, "multiply", leaky)
    assert secrets_seen()


def test_a_trustees_parts_are_far_longer_than_the_exponent(shares):
    exponent = sum(share.own for share in shares)
    assert exponent % shares[0].public.modulus == shares[0].public.theta == 1
    assert exponent.bit_length() <= 2 * BITS + 2
    assert all(share.own.bit_length() > exponent.bit_length() + 90 for share in shares)


def prime(start, residue=3, modulus=4):
    return next(n for n in itertools.count(start - start % modulus + residue, modulus) if gmpy2.is_prime(n))


def dealt(ctx, p, q):
    seat = ctx.trustees.index(ctx.me)
    return Candidate(p * q, 3, *((x // 4 - 1234, 1000, 234)[seat] for x in (p, q)))


P, Q, R, S = prime(2**100), prime(2**101), prime(2**50), prime(2**52, 1)


@pytest.mark.parametrize(
    ("p", "q", "verdict"), [(P, Q, True), (R * S, Q, False), (P, R * S, False), (R * S, P * S, False)]
)
def test_only_a_product_of_two_primes_is_accepted(p, q, verdict):
    assert at_trustees(lambda ctx: is_biprime(ctx, dealt(ctx, p, q))) == [verdict] * 3


def test_the_gcd_step_rejects_a_prime_power_that_passes_every_round():
    p, q = R**3, prime(2**160, 1 + 2 * R * R, 4 * R * R)
    assert at_trustees(lambda ctx: pass_round(ctx, [dealt(ctx, p, q)] * 64))[0] == [True] * 64
    assert at_trustees(lambda ctx: is_biprime(ctx, dealt(ctx, p, q))) == [False] * 3


def test_a_key_is_never_made_from_a_modulus_that_passed_only_the_first_round(monkeypatch):
    async def lucky(peers, candidates):
        return [True] * len(candidates) if peers.path.endswith("test") else await pass_round(peers, candidates)

    monkeypatch.setattr(keygen, "pass_round", lucky)
    made = at_trustees(lambda ctx: keygen.generate_key(ctx, BITS))
    assert decrypt(made[:2], made[0].public.encrypt(7)) == 7


def test_every_share_is_masked_afresh_before_it_moves():
    """With the same shares in every place, an unmasked message would repeat itself."""

    async def protocol(ctx):
        numbers = ring.Ring(ctx, 2**128)
        return await numbers.open(await numbers.multiply([2] * 9, [3] * 9)), await numbers.open([5] * 9)

    world = World(3, record=True)
    assert at_trustees(protocol, world) == [([54] * 9, [15] * 9)] * 3
    assert len(world.traffic) == 15
    for message in world.traffic:
        sent = ring.from_bytes(message.data, len(message.data) // 16, 2**128)
        assert len(set(sent)) == len(sent) >= 9


def test_sieved_candidates_have_the_right_shape_and_no_small_factor():
    drawn = at_trustees(lambda ctx: keygen.draw_candidates(ctx, BITS, 50))
    assert drawn[0]
    for three in zip(*drawn, strict=True):
        p = three[0].offset + 4 * sum(candidate.p_part for candidate in three)
        assert three[0].modulus % p == 0 and three[0].modulus.bit_length() == BITS and p % 4 == 3
        assert math.gcd(three[0].modulus, math.factorial(150)) == 1


@given(st.data(), st.lists(st.tuples(st.integers(1, 30), st.integers(3, 2**100)), min_size=1, max_size=4))
def test_packed_counters_add_slot_by_slot(data, runs):
    packing = Packing(runs, BITS)
    thirds = [bound // 3 for count, bound in runs for _ in range(count)]
    sites = [[data.draw(st.sampled_from([-third, -1, 0, third])) for third in thirds] for _ in range(3)]
    totals = [sum(column) for column in zip(*map(packing.pack, sites), strict=True)]
    assert all(abs(total) < 2 ** (BITS - 2) for total in totals)
    assert packing.unpack(totals) == [sum(column) for column in zip(*sites, strict=True)]


def test_a_counter_never_spills_into_the_next_slot():
    packing = Packing([(2, 127)], BITS)
    assert packing.unpack(packing.pack(np.array([-127, 127], np.int8))) == [-127, 127]
    for wrong in ([128, 0], [0, -128], [1]):
        with pytest.raises(ValueError):
            packing.pack(wrong)
    with pytest.raises(ProtocolFault):
        packing.unpack([2**16])
