"""What members see of each other while a view is made, on recorded traffic. Each test also fails a leaky variant."""

import json

import numpy as np
import pytest
from scipy.stats import chisquare

from fedanon.core.errors import VerificationError
from fedanon.core.outputs.view.tree.choice import Choice
from fedanon.core.protocol import context
from fedanon.core.protocol.context import Context, Seating
from fedanon.crypto.prg import Prg
from fedanon.crypto.shares import Bits
from fedanon.crypto.three_seats import ThreeSeats
from tests.support.joint import joint_view, random_rows, verify_view
from tests.support.openings import implied_openings, raw_openings
from tests.support.releases import RULES, view_release
from tests.support.world import World, seating_of

SITES = ("a", "b", "c", "d")
# The coordinator keeps its seat when a federation of two grows.
SEATINGS = [seating_of(2), seating_of(4), Seating(SITES[:3], ("a", "b", "coordinator"), "coordinator")]


@pytest.fixture(scope="module")
def release():
    return view_release(["age", "place", "sex"], ["blood"], "k = 3\nl = 2\ninsiders = 0")


def recorded(release, rows, sites=4, seed=1):
    world = World(sites, seed=seed, record=True)
    return joint_view(release, rows, world), world


def shapes(world):
    return sorted((sent.sender, sent.to, sent.step, len(sent.data)) for sent in world.traffic)


@pytest.fixture(scope="module")
def twins(release):
    """Two data sets with one release: they differ inside the classes, and in which site holds whom."""
    ages = np.array([10, 12, 14, 16, 18, 40, 41, 43, 47, 49])
    first = np.column_stack([ages, [0, 2] * 5, np.zeros(10, int), [0, 1] * 5, np.arange(10) % 4])
    second = first.copy()
    second[:, 0] = [10, 10, 11, 11, 18, 40, 49, 49, 49, 49]
    first[:, 1], second[:, 1], second[:, -1] = 0, 0, 2
    second[:5, 3] = first[4::-1, 3]
    return view_release(["age", "place", "sex"], ["blood"], "k = 5\nl = 2\ninsiders = 0\nmeans = false"), first, second


def opened_for(release, rows, checked=True):
    with raw_openings() as opened:
        files, world = recorded(release, rows, seating_of(4, checked))
    return files, shapes(world), opened


@pytest.mark.parametrize("checked", [True, False], ids=["four seats", "three seats"])
def test_data_sets_with_one_release_give_the_same_messages_and_openings(twins, checked):
    release, *tables = twins
    (files, sent, opened), other = (opened_for(release, rows, checked) for rows in tables)
    assert (files, sent, opened) == other and len(json.loads(files["partition.json"])["nodes"]) == 3
    implied, in_turn = implied_openings(release, files, 4), iter(opened)
    # Four seats also open their checks, and the other side of each cut. The twins show that these tell nothing.
    assert all(value in in_turn for value in implied) and (checked or opened == implied)


def test_opening_the_counts_of_rejected_cuts_is_caught(twins, monkeypatch):
    honest = Choice.winners

    async def leaky(self, engine, histogram):
        await engine.open_sums(histogram[0])
        return await honest(self, engine, histogram)

    monkeypatch.setattr(Choice, "winners", leaky)
    release, *tables = twins
    (files, _, opened), (other_files, _, other_opened) = (opened_for(release, rows) for rows in tables)
    assert files == other_files and other_opened != opened


def uniformity(world, trustee):
    """The p-value of all bytes that a trustee receives. A step's last message between trustees is its opening."""
    last = {(sent.sender, sent.step): sent for sent in world.traffic if sent.to == trustee}
    received = [
        s.data
        for s in world.traffic
        if s.to == trustee and (s.step.endswith("tally") or s is not last[s.sender, s.step])
    ]
    data = np.frombuffer(b"".join(received), np.uint8)
    assert len(data) > 50_000
    return chisquare(np.bincount(data, minlength=256)).pvalue


@pytest.mark.parametrize("sites", [2, 4])
def test_what_a_trustee_receives_is_uniform(release, sites):
    _, world = recorded(release, random_rows(release, 500, sites, seed=1), sites)
    assert all(uniformity(world, trustee) > 0.001 for trustee in world.seating.trustees)


class Zeros(Prg):
    def __init__(self):
        pass

    def read(self, count):
        return bytes(count)


def uniformity_without_own_masks(release, seating, trustee, monkeypatch):
    """A trustee can take off every mask that it holds the key of, which is as if those masks were zero."""
    honest = Context.shared
    with monkeypatch.context() as patch:
        patch.setattr(Context, "shared", lambda ctx, peer: Zeros() if trustee in (ctx.me, peer) else honest(ctx, peer))
        _, world = recorded(release, random_rows(release, 300, len(seating.sites), seed=1), seating)
    return uniformity(world, trustee)


@pytest.mark.parametrize("seating", SEATINGS)
def test_what_a_trustee_receives_is_uniform_given_its_own_keys(release, seating, monkeypatch):
    for trustee in seating.trustees:
        assert uniformity_without_own_masks(release, seating, trustee, monkeypatch) > 0.0001


def test_a_mask_that_its_receiver_knows_is_caught(release, monkeypatch):
    async def leaky(self, terms, lanes):
        (third,) = terms
        # Seats 0 and 1 mask with their common key alone: the result is right, and looks uniform on the wire.
        own = third ^ self.shared(1 - self.seat).array(third.shape, np.uint64) if self.seat < 2 else third
        (other,) = await self.exchange({self.previous: own}, (self.next,), np.uint64, third.shape)
        return Bits(self.seat, np.stack([own, other]), lanes)

    monkeypatch.setattr(ThreeSeats, "reshare", leaky)
    assert uniformity(recorded(release, random_rows(release, 300, 2, seed=1), 2)[1], "a") > 0.0001
    assert uniformity_without_own_masks(release, SEATINGS[0], "a", monkeypatch) < 1e-9


def reads_by_key(rule, monkeypatch):
    """For each key, the lengths that each stream under it gave out while a view was made."""
    release, reads = view_release(["age", "sex"], ["blood"], f"k = 8\n{rule}"), {}
    start, read = Prg.__init__, Prg.read

    def started(self, key):
        start(self, key)
        reads.setdefault(key, []).append(self.__dict__.setdefault("counts", []))

    monkeypatch.setattr(Prg, "__init__", started)
    monkeypatch.setattr(Prg, "read", lambda self, count: self.counts.append(count) or read(self, count))
    assert joint_view(release, np.random.default_rng(1).integers(0, [88, 2, 4, 4], (60, 4)))
    return reads.values()


@pytest.mark.parametrize("rule", RULES)
def test_every_stream_is_read_by_two_members_in_step_and_never_again(rule, monkeypatch):
    assert all(len(streams) == 2 and streams[0] == streams[1] for streams in reads_by_key(rule, monkeypatch))


def test_masks_that_repeat_from_step_to_step_are_caught(monkeypatch):
    monkeypatch.setattr(context, "derive", lambda key, label: key)
    assert any(len(streams) > 2 for streams in reads_by_key("l = 2", monkeypatch))


def test_products_that_travel_unmasked_are_caught(release, monkeypatch):
    honest = ThreeSeats.reshare

    async def leaky(self, third, lanes):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Prg, "read", lambda self, count: bytes(count))
            circuit = honest(self, third, lanes)
            pending = circuit.send(None)
        try:
            circuit.send(await pending)
        except StopIteration as done:
            return done.value

    monkeypatch.setattr(ThreeSeats, "reshare", leaky)
    files, world = recorded(release, random_rows(release, 500, 4, seed=1))
    assert files
    assert all(uniformity(world, trustee) < 1e-9 for trustee in world.seating.trustees)


def test_with_two_sites_an_opened_sum_does_not_show_the_coordinator_its_terms(release, monkeypatch):
    rows = random_rows(release, 500, 2, seed=1)

    def shows_a_sites_size():
        _, world = recorded(release, rows, sites=2)
        *_, opening = (
            s for s in world.traffic if (s.sender, s.to, s.step) == ("a", "coordinator", "view/root state 1")
        )
        return int.from_bytes(opening.data[:8], "little") == (rows[:, -1] == 0).sum()

    assert not shows_a_sites_size()
    monkeypatch.setattr(Prg, "read", lambda self, count: bytes(count))
    assert shows_a_sites_size()


@pytest.fixture(scope="module")
def files(release):
    return joint_view(release, random_rows(release, 200, 4, seed=2))


def leaves(nodes):
    return [node for node in nodes if "class" in node]


def edited(files, edit):
    head, *nodes, tail = files["partition.json"].decode().splitlines()
    nodes = [json.loads(node.rstrip(",")) for node in nodes]
    edit(nodes)
    text = ",\n".join(map(json.dumps, nodes))
    return {**files, "partition.json": f"{head}\n{text}\n{tail}\n".encode()}


@pytest.mark.parametrize(
    "edit",
    [
        lambda nodes: nodes[-1]["state"].update(size=10**12),
        lambda nodes: [node["state"].update(size=node["state"]["size"] + 2**62) for node in leaves(nodes)[:4]],
        lambda nodes: nodes[-1]["state"].update(at_site_a=3),
        lambda nodes: nodes[-1]["state"]["closure"].update(age={"bins": [0, 87]}),
        lambda nodes: nodes[0].update(yes=0),
        lambda nodes: nodes[0].update(no=10**6),
        lambda nodes: nodes[0].update(column="blood"),
        lambda nodes: nodes.append(nodes[-1]),
        lambda nodes: nodes.pop(),
        list.reverse,
        list.clear,
    ],
)
def test_a_changed_tree_is_a_fault(release, files, edit):
    verify_view(release, edited(files, len))
    with pytest.raises(VerificationError):
        verify_view(release, edited(files, edit))


def test_a_changed_label_or_a_lost_row_is_a_fault(release, files):
    head, first, *rest = files["view.csv"].splitlines(keepends=True)
    for lines in ([head, *rest], [head, first.replace(b",", b",1", 1), *rest], [b"\xff"], []):
        with pytest.raises(VerificationError):
            verify_view(release, {**files, "view.csv": b"".join(lines)})


@pytest.mark.parametrize(("stricter", "fault"), [("k = 5\nl = 2", "fewer than k"), ("k = 2\nl = 3", "breaks distinct")])
def test_a_view_that_breaks_its_requirements_is_a_fault(stricter, fault):
    lax, strict = (view_release(["sex"], ["blood"], f"{rules}\ninsiders = 0") for rules in ("k = 2\nl = 2", stricter))
    files = joint_view(lax, np.array([[0, 0, 0], [0, 1, 1], [0, 1, 1]]))
    with pytest.raises(VerificationError, match=fault):
        verify_view(strict, files)
