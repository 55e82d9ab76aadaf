"""The linked tally against a plain count, and what its traffic shows."""

import itertools
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedanon.core.errors import MemberError
from fedanon.core.protocol.context import Seating
from fedanon.core.protocol.linking import matching
from fedanon.core.protocol.linking.matching import helper_of, match, padded_size
from fedanon.core.protocol.linking.tally import Entries, Groups
from fedanon.core.protocol.three_seats import linking
from fedanon.core.protocol.three_seats.linking import PersonTally, receivers
from fedanon.crypto.permutation import random_permutation
from fedanon.crypto.prg import Prg, derive
from fedanon.party.outputs.view.tokens import make_tokens
from fedanon.party.tables.table import fingerprints
from fedanon.protos.message_pb2 import Message
from tests.support.world import World, seating_of

# The coordinator keeps its seat when a federation of two grows.
SEATINGS = [
    Seating(sites, trustees, "coordinator")
    for sites in (("a", "b"), ("a", "b", "c"), ("a", "b", "c", "d"))
    for trustees in itertools.permutations((*sites, "coordinator"), 3)
]


@dataclass
class Shape:
    cells: int
    slabs: int


@dataclass
class Holding:
    """A site: its persons, the cell of each in each layer, and the persons of its earlier views."""

    persons: np.ndarray
    cells: np.ndarray
    released: np.ndarray

    def place(self, grid):
        return self.cells

    def histogram(self, grid):
        return count(self.cells, grid)

    def tokens(self, key, only_new):
        return make_tokens(
            key, fingerprints(ids_of(self.persons)), fingerprints(ids_of(self.released if only_new else []))
        )


def ids_of(persons):
    return np.array([f"patient-{person}" for person in persons], object)


def count(cells, grid):
    return np.bincount(cells[cells >= 0], minlength=grid.cells)


def tables_at(seating, grid, rng, most=40, released=0):
    """Layers share no cell, and their cells are interleaved."""
    sites = {}
    for site in seating.sites:
        persons = rng.permutation(most)[: rng.integers(most + 1)]
        cells = rng.integers(-1, grid.cells + 1, (grid.slabs, len(persons))) * grid.slabs
        cells += np.arange(grid.slabs)[:, None]
        cells[(cells < 0) | (cells >= grid.cells)] = -1
        sites[site] = Holding(persons, cells, rng.permutation(most)[:released])
    return sites


def plain(sites, grid, only_new):
    """Every group by its definition, the first site's second remainder included."""
    gone = {person for site in sites.values() for person in site.released} if only_new else set()
    kept = {}
    for name, site in sites.items():
        for row, person in enumerate(site.persons):
            if person not in gone:
                kept.setdefault(person, (name, site.cells[:, row]))

    def group(test):
        return count(np.array([c for person, (by, c) in kept.items() if test(person, by)], int), grid)

    everyone = group(lambda person, by: True)
    rows = [group(lambda person, by, name=name: by != name) for name in sites]
    persons = [group(lambda person, by, site=site: person not in site.persons) for site in sites.values()]
    assert np.array_equal(rows[0], persons[0])
    return np.array([everyone, *rows, *persons[1:]])


def gather(world, sites, grid, dtype=np.uint64, insiders=1, only_new=False, remainders=(True,)):
    async def protocol(ctx):
        site = sites.get(ctx.me)
        matched = await match(ctx.step("link"), site and partial(site.tokens, only_new=only_new), insiders, only_new)
        counter = PersonTally(matched, Groups(len(sites), insiders, only_new), site)
        return [await counter.gather(ctx, grid, dtype, flag) for flag in remainders]

    results = world.run(protocol)
    first, second, third = world.seating.trustees
    assert all(share is None for name in results.keys() - {first, second, third} for share in results[name])
    assert not any(own.shares[0].any() for own in results[third])
    return [a.shares[0] + b.shares[0] for a, b in zip(results[first], results[second], strict=True)]


@given(
    st.sampled_from([*SEATINGS, seating_of(6)]),
    st.builds(Shape, st.integers(0, 60), st.integers(0, 4)),
    st.sampled_from([np.uint8, np.uint16, np.uint32, np.uint64]),
    st.integers(0, 1),
    st.booleans(),
    st.integers(0, 2**32),
)
def test_the_oblivious_histogram_equals_the_plain_one(seating, grid, dtype, insiders, only_new, seed):
    sites = tables_at(seating, grid, np.random.default_rng(seed), released=5)
    full, short = gather(World(seating, seed=seed), sites, grid, dtype, insiders, only_new, (True, False))
    expected = plain(sites, grid, only_new).astype(dtype)
    assert full.dtype == dtype
    assert np.array_equal(full, expected if insiders else expected[:1])
    assert np.array_equal(short, expected[:1])


def test_sites_of_different_padded_sizes_and_counts_that_wrap():
    grid, seating = Shape(3, 1), seating_of(3)
    sites = tables_at(seating, grid, np.random.default_rng(3), most=5000)
    assert len({padded_size(len(site.persons)) for site in sites.values()}) > 1
    assert np.array_equal(gather(World(seating), sites, grid, np.uint8)[0], plain(sites, grid, False).astype(np.uint8))


def sent(world, sender, to, site):
    """The arrays that went from one member to another for a site's histogram."""
    step = f"tally 1 of site {world.seating.sites.index(site)}"
    found = (m for m in world.traffic if (m.sender, m.to, m.step) == (sender, to, step))
    return [np.frombuffer(m.data, m.dtype).reshape(m.shape) for m in found]


def helpers_guess(world, site, grid):
    """What a helper that is handed the linker's share makes of it, from its own keys and messages alone."""
    helper = helper_of(world.seating, site)
    [own] = sent(world, helper, "coordinator", site)
    running = sent(world, "coordinator", helper, site)[-1][-1].cumsum()
    if not np.isin(running, own[-1]).any():
        return None
    step = f"tally 1 of site {world.seating.sites.index(site)}"
    stream = Prg(derive(world.runs[helper].keys.session(site), f"randomness {step}"))
    unscrambled = own[-1][random_permutation(stream, own.shape[1])].tolist()
    return np.diff([unscrambled.index(value) for value in running.tolist()], prepend=-1) - 1


@pytest.mark.parametrize(("count_of_sites", "site"), [(2, "a"), (2, "b"), (3, "a")])
def test_only_the_final_mask_keeps_a_sites_histogram_from_its_helper(monkeypatch, count_of_sites, site):
    grid, seating = Shape(12, 2), seating_of(count_of_sites)
    sites = tables_at(seating, grid, np.random.default_rng(5), most=300)
    assert receivers(seating, site)[1] == helper_of(seating, site)
    gather(world := World(seating, record=True), sites, grid)
    assert helpers_guess(world, site, grid) is None

    monkeypatch.setattr(Entries, "block", 1)  # longer blocks would give it the counts only roughly
    monkeypatch.setattr(linking, "final_mask", lambda ctx, peer, shape, dtype: np.zeros(shape, dtype))
    gather(world := World(seating, record=True), sites, grid)
    assert np.array_equal(helpers_guess(world, site, grid), sites[site].histogram(grid))


def holders_of_both(seating):
    """Members who, on recorded traffic, have both shares of some site's histogram, as its maker or its receiver."""
    grid = Shape(7, 1)
    sites = tables_at(seating, grid, np.random.default_rng(0))
    [total] = gather(world := World(seating, record=True), sites, grid)
    assert np.array_equal(total, plain(sites, grid, False))
    both = set()
    for site in seating.sites:
        sides = [
            {maker}
            | {to for to in seating.members for a in sent(world, maker, to, site) if a.shape[1:] == (grid.cells,)}
            for maker in (site, "coordinator")
        ]
        both |= sides[0] & sides[1]
    return both


@pytest.mark.parametrize("seating", SEATINGS, ids=lambda s: f"{len(s.sites)}-{'-'.join(s.trustees)}")
def test_no_member_holds_both_shares(seating):
    assert not holders_of_both(seating)


def test_a_fixed_pair_of_receivers_would_give_one_member_both(monkeypatch):
    monkeypatch.setattr(linking, "receivers", lambda seating, site: ("a", "b"))
    assert holders_of_both(seating_of(3)) == {"b"}


def traffic_shape(persons, released=(), only_new=False):
    grid = Shape(9, 1)
    sites = {
        name: Holding(np.array(own), np.arange(len(own))[None] % grid.cells, np.array(released))
        for name, own in zip("abc", persons, strict=True)
    }
    gather(world := World(3, record=True), sites, grid, only_new=only_new, remainders=(True, False))
    return sorted((m.sender, m.to, m.step, m.dtype, m.shape, len(m.data)) for m in world.traffic)


@pytest.mark.parametrize("only_new", [False, True])
def test_messages_keep_their_sizes_whichever_patients_are_shared(monkeypatch, only_new):
    apart = traffic_shape([range(100), range(100, 200), range(200, 300)], [1000], only_new)
    assert traffic_shape([range(100)] * 3, [1000], only_new) == apart
    assert traffic_shape([range(100), range(50, 150), range(20, 700)], range(30), only_new) == apart
    monkeypatch.setattr(matching, "padded_size", lambda persons: persons)
    assert traffic_shape([range(100)] * 3, [1000], only_new) != traffic_shape([range(99)] * 3, [1000], only_new)


def test_the_linker_sees_no_id_and_nothing_that_lasts_beyond_the_run():
    grid = Shape(4, 1)
    sites = tables_at(seating_of(3), grid, np.random.default_rng(1), most=200)
    lists = []
    for _ in range(2):
        gather(world := World(3, record=True), sites, grid)
        heard = [m for m in world.traffic if m.to == "coordinator"]
        assert not any(m.dtype == "" for m in heard), "the tokens' key goes only to sites"
        everything = b"".join(m.data for m in world.traffic)
        assert b"patient-" not in everything
        assert not any(mark.tobytes() in everything for mark in fingerprints(ids_of(range(200))).view("V16"))
        lists.append({row.tobytes() for m in heard if m.shape == (1024, 2) for row in np.frombuffer(m.data, "V16")})
    assert lists[0] and not lists[0] & lists[1]


def test_a_tally_takes_three_rounds_at_any_number_of_sites():
    def rounds(sites, calls):
        grid = Shape(4, 1)
        gather(world := World(sites), tables_at(world.seating, grid, np.random.default_rng(0)), grid, remainders=calls)
        return max(run.rounds for run in world.runs.values())

    assert [rounds(sites, [True]) - rounds(sites, []) for sites in (2, 3, 8)] == [3, 3, 3]


@given(st.integers(0, 2**28))
def test_padding_is_coarse_and_costs_at_most_half(persons):
    size = padded_size(persons)
    assert persons <= size <= max(1024, 1.5 * persons)
    assert size // (size & -size) in (1, 3) and padded_size(size) == size


@pytest.mark.parametrize("step", ["link", "tally 1 of site 1"])
def test_a_wrong_size_or_position_stops_the_run(step):
    def alter(sender, to, payload):
        message = Message.FromString(payload)
        if (sender, message.step, message.dtype) == ("b", step, "<u4"):
            message.data = b"\xff" * len(message.data)
        return message.SerializeToString()

    grid = Shape(4, 1)
    with pytest.raises(MemberError, match=r"^b "):
        gather(World(3, alter=alter), tables_at(seating_of(3), grid, np.random.default_rng(0)), grid)
