"""Wherever the members sit, no site learns its weights, and no seat another site's histogram."""

from pathlib import Path

import numpy as np
import pytest

from fedanon.core.errors import CheckFailed
from fedanon.core.outputs.statistics.linked import _Unstored
from fedanon.core.protocol.context import Context, Seating
from fedanon.core.protocol.four_seats import weights
from fedanon.core.protocol.linking.matching import Tokens, match
from fedanon.core.protocol.linking.tally import Groups
from fedanon.core.protocol.model import model_of
from fedanon.crypto.prg import Prg
from fedanon.crypto.rearrange import Parted
from tests.support.cheating import trace
from tests.support.world import FOUR_SEATS, World

SITES, PERSONS = tuple("abcd"), 900
# As a roster seats four sites, and as it seats them if the first by name has joined last.
USUAL, FIRST_JOINED_LAST = (Seating(SITES, (*seated, "coordinator"), "coordinator") for seated in ("abc", "bcd"))


class Site:
    """Its persons, of whom the next site holds half. It is also the grid."""

    cells, slabs = 7, 1

    def __init__(self, index):
        self.ids = np.arange(PERSONS) + index * PERSONS // 2
        self.supplied = self.ids[PERSONS // 2 * (index > 0) :]

    def tokens(self, key):
        tokens = np.stack([self.ids, self.ids], axis=1).astype(np.uint64)
        return Tokens(np.arange(PERSONS), tokens, tokens[:0])

    def place(self, grid):
        return self.ids[None] % self.cells

    def histogram(self, grid):
        return np.bincount(self.ids % self.cells)


async def member(ctx):
    sites = ctx.seating.sites
    site, groups = Site(sites.index(ctx.me)) if ctx.me in sites else None, Groups(len(sites), 1, selective=False)
    matching = await match(ctx.step("link"), site and site.tokens, 1, only_new=False)
    tally = await model_of(ctx).linked_tally(ctx.step("weights"), matching, groups, site, _Unstored(Path(), "", ""))
    return matching.weights, await tally.parts(ctx.step("count"), Site, np.uint32)


def learnt(seating, monkeypatch):
    """The sites whose part gives their weights away, and the seats whose shares add up to another site's histogram."""
    sites = {name: Site(index) for index, name in enumerate(seating.sites)}
    parts, part = {}, weights.part

    async def noting(ctx, chooser, *rest):
        parted = await part(ctx, chooser, *rest)
        if ctx.me == chooser:
            parts.setdefault(chooser, parted.y)
        return parted

    monkeypatch.setattr(weights, "part", noting)
    ends = World(seating).run(member)
    true = ends[seating.coordinator][0]
    histograms = np.array([np.bincount(site.supplied % Site.cells) for site in sites.values()])
    held = {seat: np.sum(ends[seat][1].shares, axis=0, dtype=np.uint32) for seat in seating.trustees}
    assert (held[seating.trustees[0]] + ends[seating.trustees[1]][1].shares[0] == histograms).all()
    return (
        [site for site in sites if abs(((parts[site] & 1) == true[site]).mean() - 0.5) > 0.1],
        [
            seat
            for seat, own in held.items()
            if set(np.compress((own == histograms).all(axis=1), seating.sites)) - {seat}
        ],
    )


@pytest.mark.parametrize("seating", [USUAL, FIRST_JOINED_LAST, *FOUR_SEATS])
def test_no_member_holds_the_whole_of_a_secret(seating, monkeypatch):
    assert learnt(seating, monkeypatch) == ([], [])


class Zeros(Prg):
    def read(self, count):
        return bytes(count)


def test_without_fresh_masks_a_site_without_a_seat_would_read_its_weights(monkeypatch):
    stream, zeros = Context.hidden_from, Zeros(bytes(32))
    monkeypatch.setattr(Context, "hidden_from", lambda ctx, seat: zeros if seat == 3 else stream(ctx, seat))
    assert learnt(USUAL, monkeypatch)[0] == ["d"]


def test_with_three_shares_the_last_seat_would_read_the_first_sites_histogram(monkeypatch):
    monkeypatch.setattr(Parted, "dealt", [0, 1, 2])
    assert learnt(FIRST_JOINED_LAST, monkeypatch)[1] == ["coordinator"]


def test_any_altered_message_of_a_rearrangement_is_noticed():
    sent = trace(FIRST_JOINED_LAST, member).sent
    targets = [link for link, message in sent.items() if message.step in ("weights/by row", "count")][::4]
    assert {sender for sender, *_ in targets} == set(FIRST_JOINED_LAST.members)
    for target in targets:
        errors = trace(FIRST_JOINED_LAST, member, target).errors
        assert any(isinstance(error, CheckFailed) for name, error in errors.items() if name != target[0]), target


def test_a_fingerprint_shows_whether_a_row_has_a_set_bit_and_not_where():
    rows = np.vstack([np.zeros((1, 130), bool), np.eye(130, dtype=bool)[[0, 63, 64, 129] * 50]])

    async def fingerprints(ctx):
        engine = await model_of(ctx).engine(ctx)
        secret = ~engine.public(~rows)  # which sets the bits that pad the last word
        return await engine.run(engine.open_bits((await engine.run(engine.fingerprint(secret)))[None]))

    none, *others = World(USUAL).run(fingerprints, USUAL.trustees)["a"]
    assert not none.any() and len({one.tobytes() for one in others}) == 200
    assert np.abs(np.reshape(others, (50, 4, 64)).mean(axis=(0, 2)) - 0.5).max() < 0.06
