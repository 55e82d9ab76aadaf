"""Rosters, members' folders and sealed channels."""

import json

import pytest

from fedanon.core.errors import InputError
from fedanon.core.members.home import Home, KeyFile
from fedanon.core.members.roster import Card, Roster, same_fingerprint
from fedanon.core.storage.files import load_file, save_file
from fedanon.crypto.channel import BrokenSeal, Ephemeral
from fedanon.crypto.identity import Identity, is_signed
from tests.support.commands import fedanon


def card(name, role="site", operator=None):
    return KeyFile.generate(name, role, operator or name).card


HUB, A, B, C = card("hub", "coordinator"), card("a"), card("b"), card("c")


def test_seats_go_to_sites_with_different_operators_and_then_to_the_coordinator():
    assert Roster.assemble([HUB, C, B, A], four_seats=False).trustees == ["a", "b", "c"]
    assert Roster.assemble([HUB, card("z"), A]).trustees == ["a", "z", "hub"]
    assert Roster.assemble([HUB, A, card("a2", operator="A"), B]).trustees == ["a", "b", "hub"]
    assert Roster.assemble([HUB, A, B]).amended([C]).trustees == ["a", "b", "hub"]


@pytest.mark.parametrize(
    ("cards", "trustees", "complaint"),
    [
        ([HUB, A], (), "at least two sites"),
        ([A, B, C], (), "exactly one coordinator"),
        ([card("hub", "coordinator", "a"), A, B], (), "three different operators"),
        ([HUB, A, B, card("A", operator="x")], (), "same name"),
        ([HUB, A, B, A.model_copy(update={"name": "d", "operator": "d"})], (), "same certificate"),
        ([HUB, A, B, C.model_copy(update={"certificate": C.certificate * 2})], (), "cannot be read"),
        ([HUB, A, B, card("d", operator="a")], ("a", "b", "d"), "two of the trustees' seats"),
        ([HUB, A, B, card("ann", "launcher")], ("a", "b", "ann"), "is not a site"),
        ([HUB, A, B, C], ("a", "b"), "at least 3"),
    ],
)
def test_a_roster_that_does_not_hold_together_is_refused(cards, trustees, complaint):
    with pytest.raises(InputError, match=complaint):
        Roster.assemble(cards, trustees)


def test_a_trustee_leaves_only_when_its_seat_moves():
    roster = Roster.assemble([HUB, A, B, C], four_seats=False)
    with pytest.raises(InputError, match="c holds a trustee's seat"):
        roster.amended(remove=["c"])
    assert roster.amended(remove=["c"], trustees=["hub", "b", "a"]).trustees == ["a", "b", "hub"]


def test_a_member_never_goes_back_or_to_another_federation(tmp_path):
    home = Home(tmp_path / "c")
    cards = [HUB, A, B, home.create("c", "site", "c")]
    first = Roster.assemble(cards)
    home.accept(second := first.amended([card("d")]))
    for roster, complaint in [
        (first, "already accepted number 2"),
        (first.amended([card("e")]), "already accepted number 2"),
        (Roster.assemble(cards), "another federation"),
        (second.amended([C]), "does not list c with the keys"),
    ]:
        with pytest.raises(InputError, match=complaint):
            home.accept(roster)
    assert home.member().roster.digest == second.digest


def test_old_keys_serve_until_a_roster_lists_the_new(tmp_path):
    home = Home(tmp_path / "c")
    home.accept(roster := Roster.assemble([HUB, A, B, home.create("c", "site", "c")]))
    old, new = home.member().identity, home.rotate()
    assert home.rotate() == new and home.member().identity == old
    home.accept(roster.amended([new]))
    assert home.member().identity.certificate == new.certificate
    assert not any(old.signing_key in path.read_text() for path in home.path.glob("*.json"))


def test_a_rotation_that_was_cut_short_is_completed_by_the_next(tmp_path):
    home = Home(tmp_path / "c")
    roster = Roster.assemble([HUB, A, B, home.create("c", "site", "c")])
    save_file(home.roster_file, roster.amended([new := home.rotate()]))
    assert home.rotate() != new and home.member().identity.certificate == new.certificate


def test_accept_needs_the_whole_fingerprint_and_a_real_key_length(tmp_path):
    home = Home(tmp_path / "c")
    roster = Roster.assemble([HUB, A, B, home.create("c", "site", "c")], key_bits=512)
    save_file(tmp_path / "roster.json", roster)
    accept = ("roster", "accept", home.path, tmp_path / "roster.json", "--fingerprint")
    assert "another fingerprint" in fedanon(*accept, "0" * 64, code=2).stderr
    assert "512 bits" in fedanon(*accept, roster.fingerprint, code=2).stderr
    assert not home.roster_file.exists()
    with pytest.raises(InputError, match="64 hexadecimal"):
        same_fingerprint(roster.fingerprint[:16], roster.fingerprint)


def test_keys_that_a_restore_left_readable_are_closed_again(tmp_path):
    home = Home(tmp_path / "north")
    home.create("north", "site", "North")
    home.key_file.chmod(0o644)
    home.card()
    assert home.key_file.stat().st_mode & 0o777 == 0o600


def test_an_operator_cannot_hide_a_character_in_its_name(tmp_path):
    done = fedanon("init", tmp_path / "north", "--operator", "North\u200b", "--coordinator", "hub:1", code=2)
    assert "--operator must" in done.stderr and not list(tmp_path.iterdir())


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "card.json").write_text(json.dumps(A.model_dump() | {"format": 3, "new": 1}))
    with pytest.raises(InputError, match=r"format 3.*Upgrade"):
        load_file(Card, tmp_path / "card.json")


def test_signatures_repeat_and_serve_one_purpose():
    one, other = Identity.generate(), Identity.generate()
    signature = one.sign("hello", b"data")
    assert signature == one.sign("hello", b"data") and is_signed(one.public_signing_key, "hello", b"data", signature)
    assert not is_signed(one.public_signing_key, "request", b"data", signature)
    assert not is_signed(other.public_signing_key, "hello", b"data", signature)
    assert one.lasting_key(other.public_exchange_key) == other.lasting_key(one.public_exchange_key)
    assert one.signing_key not in repr(one) and "PRIVATE" not in repr(one)


def test_a_chunk_opens_only_at_its_receiver_in_its_run():
    one, other = Ephemeral(), Ephemeral()
    sealed = one.channel(other.public, b"run").seal(b"text", True)
    assert other.channel(one.public, b"run").open(sealed, True) == b"text"
    for channel in (one.channel(other.public, b"run"), other.channel(one.public, b"another run")):
        with pytest.raises(BrokenSeal):
            channel.open(sealed, True)
    for key in (one.public, bytes(32), b"short"):
        with pytest.raises(ValueError):
            one.channel(key, b"run")
