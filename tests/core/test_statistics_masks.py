"""What someone with the whole Paillier key sees, runs from before the masks, and a run of two rounds."""

import hashlib
import json
import math
import sqlite3
from contextlib import closing

import pytest

from fedanon.core.errors import MemberError, RefusedError
from fedanon.core.outputs.statistics import rounds
from fedanon.core.outputs.statistics.admission import admit_sums
from fedanon.core.outputs.statistics.calibration import calibrate
from fedanon.core.outputs.statistics.key import TrusteeStore
from fedanon.core.outputs.statistics.total import Total
from fedanon.crypto.keygen import generate_key
from fedanon.crypto.packing import Packing
from fedanon.crypto.paillier import PublicKey
from fedanon.crypto.prg import derive
from fedanon.crypto.ring import to_bytes, width_below
from fedanon.party.outputs.statistics import SiteStatistics
from tests.support.releases import COUNT, statistics_release
from tests.support.statistics_world import Federation, queries_in

RELEASE = statistics_release(COUNT)


def query(path, statement, *values):
    with closing(sqlite3.connect(path)) as database, database:
        return database.execute(statement, values).fetchall()


class WholeKey:
    """The trustees' newest shares, pooled."""

    def __init__(self, federation):
        self.federation, self.exponents = federation, []
        for trustee in federation.world.seating.trustees:
            [numbers] = query(federation.folder / trustee / "trustee.sqlite", "SELECT numbers FROM shares")[-1]
            modulus, theta, own, _ = (int(number, 16) for number in json.loads(numbers))
            self.exponents.append(own)
        self.public = PublicKey(modulus, theta)

    def plaintexts(self, site):
        """Modulo N, of the ciphertext that the site stored last."""
        [data] = query(self.federation.folder / site / "budget.sqlite", "SELECT payload FROM charges")[-1]
        square, width = self.public.square, width_below(self.public.square)
        numbers = [int.from_bytes(data[at : at + width]) for at in range(0, len(data), width)]
        modulus, inverse = self.public.modulus, pow(self.public.theta, -1, self.public.modulus)
        return [pow(one, sum(self.exponents), square) // modulus * inverse % modulus for one in numbers]


def sum_up(federation, counters, rounds_asked=1, name=b"release", shown=lambda member, result: result):
    """Rounds in which each site sends `counters(site, earlier)`, one in each plaintext. Returns each round's totals."""

    async def protocol(ctx):
        site = None
        if ctx.me in federation.tables:
            site = SiteStatistics(RELEASE, federation.tables[ctx.me], federation.budget(ctx.me))
        sums = await admit_sums(ctx.step("admit"), name, b"", site, federation.folder / ctx.me, 512, rounds_asked)
        done = []
        for number in range(rounds_asked):
            own = counters(ctx.me, done)
            step, packing = ctx.step(f"round {number}"), Packing([(len(own), 2**300)], 512)
            done.append(shown(ctx.me, await rounds.noisy_sums(step, sums, packing, site, lambda _, own=own: own, done)))
        return [one.totals for one in done]

    return federation.world.run(protocol)["a"]


def looks_uniform(numbers, modulus):
    """Chi-squared over eighths of the range, which a uniform sample fails less than once in a million."""
    counts = [sum(8 * number // modulus == eighth for number in numbers) for eighth in range(8)]
    expected = len(numbers) / 8
    return len(set(numbers)) == len(numbers) and sum((count - expected) ** 2 / expected for count in counts) < 42


@pytest.mark.parametrize(("sites", "with_masks"), [(2, True), (3, True), (3, False)])
def test_the_whole_key_shows_the_sum_and_nothing_of_one_site(tmp_path, monkeypatch, sites, with_masks):
    if not with_masks:
        monkeypatch.setattr(rounds, "masked", lambda plaintexts, *_: plaintexts)
    federation, counters = Federation(tmp_path, sites), list(range(-5, 75))
    assert sum_up(federation, lambda site, earlier: counters) == [[sites * one for one in counters]]
    key = WholeKey(federation)
    modulus, seen = key.public.modulus, [key.plaintexts(site) for site in federation.tables]
    assert [sum(column) % modulus for column in zip(*seen, strict=True)] == [sites * one % modulus for one in counters]
    assert [looks_uniform(one, modulus) for one in seen] == [with_masks] * sites
    # Masks that two runs shared would cancel in the difference.
    sum_up(federation, lambda site, earlier: counters, name=b"another")
    differences = [(one - other) % modulus for one, other in zip(seen[0], key.plaintexts("a"), strict=True)]
    assert looks_uniform(differences, modulus) == with_masks


def test_a_site_that_is_no_trustee_gets_new_keys_and_the_run_is_a_new_one(tmp_path, monkeypatch):
    federation = Federation(tmp_path, 4)
    first = federation.publish(RELEASE)
    member = type(federation.world.runs["a"].keys)
    lasting = member.lasting

    def rotated(self, peer):
        return derive(lasting(self, peer), "new") if "d" in (self.name, peer) else lasting(self, peer)

    monkeypatch.setattr(member, "lasting", rotated)
    second = federation.publish(RELEASE)
    assert second.notes["statistics"]["key"] == first.notes["statistics"]["key"] and federation.spent() == [2] * 4


def following(site, earlier):
    return [earlier[0].totals[0] + 1, 5] if earlier else [2]


def test_two_rounds_are_charged_once_and_a_retry_repeats_both(tmp_path):
    federation = Federation(tmp_path)
    assert sum_up(federation, following, 2) == [[6], [21, 15]]
    assert sum_up(federation, lambda site, earlier: [0, 0] if earlier else [0], 2) == [[6], [21, 15]]
    assert federation.spent() == [1] * 3
    query(tmp_path / "b/budget.sqlite", "DELETE FROM charges WHERE rowid = 2")
    with pytest.raises(RefusedError, match="b no longer has its part"):
        sum_up(federation, following, 2)


def test_a_site_that_was_shown_other_totals_spoils_the_next_round(tmp_path):
    def shown(member, result):
        return rounds.Round([7], result.balances) if member == "b" else result

    with pytest.raises(MemberError, match="more than its slots"):
        sum_up(Federation(tmp_path), following, 2, shown=shown)


def unmasked_run(federation, recorded_by="abc"):
    """Leave the state that version 0.1 left after RELEASE."""
    sites = federation.world.seating.sites

    async def make_key(ctx):
        share, label = await generate_key(ctx, 512, lambda entry: None), json.dumps(["paillier", *sites])
        trustees = b"".join(derive(ctx.run.keys.lasting(peer), label) for peer in sites if peer != ctx.me)
        TrusteeStore(federation.folder / ctx.me).keep(trustees, share)
        return share.public

    public, calibration = federation.world.run(make_key, sites)["a"], calibrate(RELEASE, 3)
    facts = ["statistics 1", RELEASE.digest.hex(), sites, ["data"] * 3, calibration.digest.hex(), f"{public.modulus:x}"]
    run, [plaintext] = hashlib.sha256(json.dumps(facts).encode()).digest(), calibration.packing(512).pack([100, 200, 0])
    ciphertexts = {site: public.encrypt(plaintext) for site in sites}
    for site in sites:
        account = SiteStatistics(RELEASE, federation.tables[site], federation.budget(site))
        account.pay(run, to_bytes([ciphertexts[site]], public.square))
    total = to_bytes([math.prod(ciphertexts.values()) % public.square], public.square)
    for trustee in recorded_by:
        TrusteeStore(federation.folder / trustee).bind(run, hashlib.sha256(total).digest())
    return public, ciphertexts


def counts(published):
    return [cell["value"] for cell in queries_in(published.files)[0]["cells"]]


def key_of(public):
    return hashlib.sha256(f"{public.modulus:x}".encode()).hexdigest()


@pytest.mark.parametrize("recorded_by", ["", "abc"])
def test_a_run_made_without_masks_starts_again_under_a_new_key_and_is_charged(tmp_path, recorded_by):
    federation = Federation(tmp_path)
    old, _ = unmasked_run(federation, recorded_by)
    again = federation.publish(RELEASE)
    assert again.notes["statistics"]["key"] != key_of(old) and counts(again)[0] < 100
    assert federation.spent() == [2] * 3


def test_an_old_ciphertext_folded_into_a_new_run_is_not_decrypted(tmp_path, monkeypatch):
    federation, opened = Federation(tmp_path, budget=1e9), []
    old, ciphertexts = unmasked_run(federation)
    release = statistics_release(COUNT, epsilon=1e6)
    open_total, combine = Total.open, PublicKey.plaintext

    async def fold(self, ctx, ciphertext):
        square = self.key.public.square
        if ctx.me == "b":
            ciphertext = to_bytes([int.from_bytes(ciphertext) * ciphertexts["a"] % square], square)
        return await open_total(self, ctx, ciphertext)

    monkeypatch.setattr(Total, "open", fold)
    monkeypatch.setattr(PublicKey, "plaintext", lambda *given: opened.append(combine(*given)) or opened[-1])
    with pytest.raises(MemberError, match="more than its slots"):
        federation.publish(release)
    # Under the old key this would be the three small counters, which fill a fraction of a plaintext.
    assert WholeKey(federation).public != old and opened and all(abs(one) > 2**400 for one in opened)
