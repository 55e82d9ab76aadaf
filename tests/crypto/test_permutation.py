import itertools
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from fedanon.crypto.permutation import _by_random_keys, choose, pick, random_permutation, scramble
from fedanon.crypto.prg import Prg

KEY = bytes(32)


def uniformity(draw):
    seen = Counter(tuple(draw().tolist()) for _ in range(2400))
    return chisquare([seen[order] for order in itertools.permutations(range(4))]).pvalue


def test_permutations_are_uniform_even_when_keys_tie():
    stream = Prg(KEY)
    assert uniformity(lambda: random_permutation(stream, 4)) > 1e-3
    assert uniformity(lambda: _by_random_keys(stream, 4, key_bits=2)) > 1e-3
    assert uniformity(lambda: np.argsort(stream.array(4, np.uint8) & 3, kind="stable")) < 1e-9


@given(st.integers(0, 200), st.integers(1, 3), st.sampled_from(["u1", "u2", "u4", "u8"]), st.integers(0, 2**32))
def test_the_shares_add_up_to_the_chosen_entries(length, vectors, dtype, seed):
    rng = np.random.default_rng(seed)
    held = rng.integers(0, 256, (vectors, length)).astype(dtype)
    positions = rng.permutation(length)[: rng.integers(length + 1)]
    key = rng.bytes(32)
    choice, share = choose(Prg(key), positions, held.shape, dtype)
    assert np.array_equal(share + pick(scramble(Prg(key), held), choice), held[:, positions])


def test_the_choosers_message_does_not_follow_its_positions():
    stream = Prg(KEY)
    assert uniformity(lambda: choose(stream, np.arange(4), (1, 4), np.uint8)[0]) > 1e-3


def test_a_position_out_of_range_is_refused():
    with pytest.raises(ValueError, match="out of range"):
        pick(np.zeros((1, 4), np.uint8), np.array([4], np.uint32))
