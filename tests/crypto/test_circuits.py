import asyncio

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedanon.crypto import argmax as tournament
from fedanon.crypto.circuits import add, all_of, at_least, either, greater, is_zero, non_negative, signed_bits
from fedanon.crypto.engine import together
from fedanon.crypto.shares import Bits, from_planes, ring, to_planes
from tests.support.trustees import bits, compute, sums
from tests.support.world import World

BOUNDS = [1, 2, 3, 7, 8, 127, 128, 255, 2**15 - 1, 2**15, 2**31 - 1, 2**32, 2**63 - 1]


def edges(bound):
    near = {sign * (2**bit + nudge) for bit in range(64) for nudge in (-1, 0, 1) for sign in (1, -1)}
    return np.array(sorted(value for value in near | {bound, -bound} if abs(value) <= bound) * 5)


def pairs(width):
    values = np.unique(np.abs(edges(2**width - 1)))[:: max(1, width // 8)]
    values = np.append(values, 2**width - 1)
    return np.repeat(values, len(values)), np.tile(values, len(values))


@pytest.mark.parametrize("bound", BOUNDS)
def test_sign_and_zero_at_the_edges(bound):
    values = edges(bound)
    shares = sums(values, ring(signed_bits(bound)))
    assert (compute(lambda e, x: non_negative(e, x, bound), shares) == (values >= 0)).all()
    assert (compute(lambda e, x: is_zero(e, x, bound), shares) == (values == 0)).all()


@pytest.mark.parametrize("circuit", [non_negative, is_zero])
def test_a_value_that_could_overflow_is_an_error(circuit):
    with pytest.raises(OverflowError):
        compute(lambda e, x: circuit(e, x, 256), sums([1], np.uint8))
    with pytest.raises(OverflowError):
        ring(65)


@pytest.mark.parametrize("width", [1, 2, 3, 4, 5, 7, 8, 9, 13, 16, 17, 33, 62])
def test_comparison_and_addition_at_the_edges(width):
    x, y = pairs(width)
    assert (compute(greater, bits(x, width), bits(y, width)) == (x > y)).all()
    assert (compute(add, bits(x, width), bits(y, width)).astype(np.int64) == (x + y) % 2**width).all()


@pytest.mark.parametrize("width", [1, 2, 3, 5, 8, 11])
def test_counting_over_every_input(width):
    values = np.arange(2**width)
    assert (compute(all_of, bits(values, width)) == (values == values[-1])).all()
    for count in range(1, width + 3):
        result = compute(lambda e, x, count=count: at_least(e, x, count), bits(values, width))
        assert (result == (np.bitwise_count(values) >= count)).all()


def test_either():
    assert compute(either, bits([0, 0, 1, 1], 1), bits([0, 1, 0, 1], 1)).tolist() == [0, 1, 1, 1]


@given(
    st.lists(st.lists(st.sampled_from([0, 1, 2, 1022, 1023]), min_size=1, max_size=70), min_size=1, max_size=6),
    st.sampled_from([0, 60, 500, 10**6]),
)
def test_argmax_finds_the_first_greatest_whatever_the_heats(runs, budget):
    lengths = np.array([len(run) for run in runs])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tournament, "_PAIRS", budget)
        result = compute(lambda e, x: tournament.argmax(e, x, lengths), bits(np.concatenate(runs), 10))
    assert result.tolist() == [int(np.argmax(run)) for run in runs]


def test_one_long_run_among_many_short_ones_is_not_played_in_one_heat(monkeypatch):
    lengths, tables, take = np.array([400, *[1] * 50_000]), [], Bits.take
    monkeypatch.setattr(Bits, "take", lambda self, lanes: tables.append(lanes.size) or take(self, lanes))
    result = compute(lambda e, x: tournament.argmax(e, x, lengths), bits(np.arange(lengths.sum()) == 333, 1))
    assert result.tolist() == [333, *[0] * 50_000]
    assert max(tables) < 2 * 10**6


@given(st.lists(st.integers(0, 2**64 - 1), min_size=1, max_size=130))
def test_planes_round_trip(values):
    assert from_planes(to_planes(np.array(values, np.uint64), 64), len(values)).tolist() == values


def test_circuits_that_run_together_share_their_rounds():
    async def both(engine, x):
        return Bits.stack(await together(non_negative(engine, x, 100), is_zero(engine, x, 100)))

    alone, joint = World(3), World(3)
    compute(lambda e, x: non_negative(e, x, 100), sums([-3, 0, 3]), world=alone)
    assert compute(both, sums([-3, 0, 3]), world=joint).tolist() == [0, 3, 1]
    assert joint.runs["a"].rounds <= alone.runs["a"].rounds + 1


def test_secrets_neither_print_nor_branch_nor_travel():
    for secret in (sums([123456])[3][1], bits([123456], 20)[3][1]):
        assert repr(secret) in ("Sums(1,)", "Bits(20, 1)")
        with pytest.raises(TypeError):
            bool(secret)
        with pytest.raises(TypeError, match="a secret must be opened"):
            World(3).run(lambda ctx, secret=secret: ctx.send("b", secret), ["a"])


def test_a_step_cannot_be_taken_twice():
    async def twice(ctx):
        ctx.step("one"), ctx.step("one")
        await asyncio.sleep(0)

    with pytest.raises(RuntimeError, match="twice"):
        World(3).run(twice)
