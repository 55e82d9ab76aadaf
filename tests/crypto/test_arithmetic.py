import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedanon.crypto.arithmetic import Table, largest, look_up, positive_part, to_bits, to_sums, widened
from fedanon.crypto.logarithm import COARSE, DIGITS, FINE, log, log_bound, logs
from fedanon.crypto.shares import Sums
from fedanon.crypto.three_seats import ThreeSeats
from tests.support.trustees import bits, compute, sums
from tests.support.world import World

RINGS = [np.uint8, np.uint16, np.uint32, np.uint64]


def randoms(dtype, *shape):
    return np.random.default_rng(shape).integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)


@pytest.mark.parametrize("dtype", RINGS)
def test_products_in_every_ring(dtype):
    x, y, flags = randoms(dtype, 5, 1, 70), randoms(dtype, 3, 70), randoms(np.uint8, 70) % 2
    assert (compute(lambda e, a, b: e.multiply(a, b), sums(x, dtype), sums(y, dtype)) == x * y).all()
    chosen = compute(lambda e, f, z: e.select(f[0], z), bits(flags, 1), sums(y[0], dtype))
    assert (chosen == y[0] * flags).all()


@pytest.mark.parametrize("dtype", RINGS)
def test_positive_part_and_conversions_at_the_edges(dtype):
    bound = int(np.iinfo(dtype).max) // 2
    values = np.array([[-bound, -1, 0], [1, bound - 1, bound]])
    assert (compute(lambda e, x: positive_part(e, x, bound), sums(values, dtype)) == np.maximum(values, 0)).all()

    async def through_bits(engine, x):
        return await to_sums(engine, await to_bits(engine, x, bound.bit_length()))

    assert compute(through_bits, sums(values[1], dtype)).tolist() == values[1].tolist()


@pytest.mark.parametrize("dtype", RINGS)
def test_widening_keeps_every_value_whose_top_bit_is_clear(dtype):
    top = int(np.iinfo(dtype).max) // 2
    values = np.concatenate([np.tile(np.array([0, 1, top - 1, top], dtype), 50), randoms(dtype, 200) // 2])
    found = compute(widened, sums(values, dtype))
    assert found.dtype == np.uint64 and found.tolist() == values.tolist()


@given(st.lists(st.sampled_from([0, 1, 2, 3, 50, 126, 127]), min_size=1, max_size=40), st.integers(1, 20))
def test_largest(values, count):
    lanes = np.array([values, values[::-1], sorted(values)]).T
    found = compute(lambda e, x: largest(e, x, count, 127), sums(lanes, np.uint8))
    assert found.T.tolist() == [(sorted(values, reverse=True) + [0] * count)[:count]] * 3


@pytest.mark.parametrize(("size", "dtype"), [(8, np.uint8), (256, np.uint8), (64, np.uint64), (1024, np.uint16)])
def test_every_place_of_a_table(size, dtype):
    values, places = randoms(np.uint64, size), np.arange(2 * size).reshape(2, -1)
    found = compute(lambda e, x: look_up(e, Table(values), x), sums(places, dtype))
    assert (found == values[places % size]).all()


def test_a_table_that_the_shares_cannot_index_is_an_error():
    with pytest.raises(OverflowError):
        compute(lambda e, x: look_up(e, Table(np.arange(512)), x), sums([1], np.uint8))
    with pytest.raises(ValueError, match="power of two"):
        Table(np.arange(12))


def test_logarithms_are_additive_close_and_pinned():
    table = logs(2**DIGITS)
    assert all(table[a * b] == table[a] + table[b] for a in range(1, 32) for b in range(1, 32))
    assert np.abs(table[1:] - np.log2(np.arange(1, 2**DIGITS)) * 2**FINE).max() < DIGITS / 2
    # 2^L <= n^(2^12) < 2^(L + 1) gives the first twelve bits with integers alone.
    assert all((n**2**12).bit_length() - 1 == log(n) >> FINE - 12 for n in (2, 3, 1021, 9_999_991))


@pytest.mark.parametrize("width", [11, 12, 15, 33])
def test_bounds_on_a_secret_logarithm(width):
    near = {2**bit + nudge for bit in range(width + 1) for nudge in (-1, 0, 1)} | {3 * 2**bit - 1 for bit in range(32)}
    values = np.array(sorted(value for value in near if 0 < value < 2**width))
    for upper, sign in ((1, 1), (0, -1)):
        flags = bits(np.full(len(values), upper), 1)
        found = compute(lambda e, x, up: log_bound(e, x, up[0]), bits(values, width), flags)
        error = sign * (found - np.log2(values) * 2**COARSE)
        assert -2 < error.min() <= error.max() < math.log2(1 + 2 ** (1 - DIGITS)) * 2**COARSE + 2


def looks_uniform(circuit):
    """Whether all bytes that each trustee receives are, when the shares of every secret are all zero."""
    world, zeros = World(3, seed=1, record=True), [Sums(seat, np.zeros((4, 4096), np.uint16)) for seat in range(3)]

    async def unopened(engine, x):
        await circuit(engine, x)
        return x[:1, :1]

    compute(unopened, {3: zeros}, world=world)
    messages = [np.frombuffer(sent.data, np.uint8) for sent in world.traffic if len(sent.data) > 2000]
    assert messages
    counts = [np.bincount(message, minlength=256) for message in messages]
    return all(((seen - seen.mean()) ** 2 / seen.mean()).sum() < 400 for seen in counts)


CIRCUITS = {
    "multiply": lambda e, x: e.multiply(x, x),
    "largest": lambda e, x: largest(e, x, 2, 100),
    "look_up": lambda e, x: look_up(e, Table(np.zeros(64)), x),
}


@pytest.mark.parametrize("name", CIRCUITS)
def test_what_a_trustee_receives_is_uniform(name, monkeypatch):
    assert looks_uniform(CIRCUITS[name])
    monkeypatch.setattr(ThreeSeats, "mask", lambda engine, shape, dtype: np.zeros(shape, dtype))
    assert not looks_uniform(CIRCUITS[name])


def test_a_dealt_value_is_masked():
    async def dealt(engine, x):
        await engine.deal(x.shares[0])

    async def unmasked(engine, x):
        sends, senders = {1: x.shares[0]} if engine.seat == 2 else {}, (2,) if engine.seat == 1 else ()
        await engine.exchange(sends, senders, x.dtype, x.shape)

    assert looks_uniform(dealt)
    assert not looks_uniform(unmasked)
