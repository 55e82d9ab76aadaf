"""Rosters with four seats, and what the plan and the policy say of them."""

import json
import re
from pathlib import Path

import pytest

from fedanon.core.errors import InputError
from fedanon.core.members.home import Home
from fedanon.core.members.roster import Card, Roster
from fedanon.core.outputs.base import Scale
from fedanon.core.release import estimate as estimating
from fedanon.core.release.load import release_from_toml
from fedanon.core.storage.files import load_file, validated
from fedanon.party.node.policy import Policy
from tests.core.test_roster import HUB, A, B, C, card
from tests.support.commands import in_process
from tests.support.federation import POLICY, Federation
from tests.support.releases import COLUMNS, PERSON, STATISTICS, STUDY

D, NOTARY, ARCHIVE = card("d"), card("notary", "trustee"), card("archive", "trustee")


@pytest.mark.parametrize(
    ("cards", "options", "seats"),
    [
        ([HUB, A, B, C], {}, ["a", "b", "c", "hub"]),
        ([HUB, A, B, C, D], {"four_seats": True}, ["a", "b", "c", "hub"]),
        ([HUB, A, B, C, D], {"trustees": ["d", "c", "b", "a"]}, ["a", "b", "c", "d"]),
        ([card("hub", "coordinator", "a"), A, B, C, D], {"four_seats": True}, ["a", "b", "c", "d"]),
        ([HUB, A, B, ARCHIVE], {}, ["a", "b", "hub", "archive"]),
        ([HUB, A, B, C, ARCHIVE], {}, ["a", "b", "c", "archive"]),
        ([HUB, A, B, NOTARY, ARCHIVE], {}, ["a", "b", "archive", "notary"]),
    ],
)
def test_seats_are_sites_then_the_coordinator_then_members_without_data(cards, options, seats):
    roster = Roster.assemble(cards, **options)
    assert (roster.trustees, roster.format) == (seats, 2)
    assert roster.has_four_seats and set(seats) <= set(roster.seating(roster.sites).members)


@pytest.mark.parametrize(
    ("cards", "options", "complaint"),
    [
        ([HUB, A, B, C], {"trustees": ["a", "b", "c", "hub"], "four_seats": False}, "three times"),
        ([HUB, A, B], {"four_seats": True}, "init --role trustee"),
        ([HUB, A, B, card("notary", "trustee", "A")], {}, "four different operators"),
        ([HUB, A, B, card("d", operator="hub")], {"trustees": ["a", "b", "d", "hub"]}, "two of the trustees' seats"),
        ([HUB, A, B, C], {"trustees": ["a", "b", "c", "c"]}, "two of the trustees' seats"),
        ([HUB, A, B, C], {"trustees": ["a", "b", "c"], "four_seats": True}, "four times"),
        ([HUB, A, B, NOTARY], {"trustees": ["a", "b", "notary"]}, "one of four seats"),
        ([HUB, A, B, C, NOTARY], {"trustees": ["a", "b", "c", "hub"]}, "one of four seats"),
        ([HUB, A, B, card("ann", "launcher")], {"trustees": ["a", "b", "hub", "ann"]}, "ann holds"),
        ([HUB, A, B, C, D], {"trustees": ["a", "b", "c", "d", "hub"]}, "at most 4"),
    ],
)
def test_four_seats_that_do_not_hold_together_are_refused(cards, options, complaint):
    with pytest.raises(InputError, match=complaint):
        Roster.assemble(cards, **options)


def test_only_four_seats_and_a_trustees_card_have_format_2():
    three, four = Roster.assemble([HUB, A, B]), Roster.assemble([HUB, A, B, NOTARY])
    assert (three.format, A.format, HUB.format, NOTARY.format) == (1, 1, 1, 2)
    for model, stored, other in ((Roster, three, 2), (Roster, four, 1), (Card, A, 2), (Card, NOTARY, 1)):
        with pytest.raises(InputError, match="cannot have"):
            validated(model, stored.model_dump() | {"format": other}, "the file")


def test_a_fourth_seat_leaves_the_first_three_and_goes_only_when_asked():
    three = Roster.assemble([HUB, A, B, C], four_seats=False)
    assert three.amended([NOTARY]).trustees == ["a", "b", "c", "notary"]
    four = three.amended(four_seats=True)
    assert four.trustees == ["a", "b", "c", "hub"]
    assert four.amended([D]).trustees == four.trustees
    assert four.amended(trustees=["a", "b", "c"]).format == 1
    with pytest.raises(InputError, match="c holds a trustee's seat"):
        four.amended(remove=["c"])


def test_a_release_needs_two_sites_even_if_one_holds_the_only_sites_seat():
    roster = Roster.assemble([HUB, A, B, NOTARY, ARCHIVE], ["a", "hub", "notary", "archive"])
    with pytest.raises(InputError, match="at least two sites"):
        roster.seating(["a"])


def test_the_commands_add_a_seat_and_warn_when_one_is_taken_away(tmp_path):
    federation = Federation(tmp_path, ("north", "south"))
    north, (first, second, third) = federation.homes["north"], (tmp_path / f"{number}.json" for number in range(3))
    first.write_text(federation.roster.model_copy(update={"key_bits": 2048}).model_dump_json())
    refused = in_process("roster", "amend", first, "--checked", "--out", second)
    assert refused.returncode == 2 and "init --role trustee" in refused.stderr and not second.exists()

    notary = Home(tmp_path / "notary")
    in_process("init", notary.path, "--role", "trustee", "--operator", "Notary", "--coordinator", federation.address)
    assert json.loads(notary.card_file.read_text())["format"] == 2 and "datasets" not in notary.node_file.read_text()
    amended = in_process("roster", "amend", first, "--add", notary.card_file, "--out", second)
    assert "Four seats" in amended.stdout and not amended.stderr
    for home in (north, notary):
        fingerprint = load_file(Roster, second).fingerprint
        accepted = in_process("roster", "accept", home.path, second, "--fingerprint", fingerprint)
        assert (accepted.returncode, accepted.stderr) == (0, "")
    assert "roster" in in_process("audit", notary.path).stdout

    seats = [f"--trustee={name}" for name in ("north", "south", "hub")]
    amended = in_process("roster", "amend", second, "--remove", "notary", *seats, "--out", third)
    accepted = in_process("roster", "accept", north.path, third, "--fingerprint", load_file(Roster, third).fingerprint)
    assert "Three seats" in amended.stdout
    assert all("warning: This roster has three seats" in done.stderr for done in (amended, accepted))


def test_a_trustee_joins_from_an_invitation_without_a_source(tmp_path):
    hub, invitation = Federation(tmp_path).homes["hub"], tmp_path / "invitation.json"
    (tmp_path / "columns.toml").write_text('[columns.age]\ntype = "number"\nmin = 0\nmax = 99\n')
    in_process("invite", hub.path, "--dictionary", tmp_path / "columns.toml", "--out", invitation)
    join = ("join", invitation, tmp_path / "notary", "--operator", "Notary")
    assert [in_process(*join, *more).returncode for more in ((), ("--trustee", "--source", "x.csv"))] == [2, 2]
    assert in_process(*join, "--trustee").returncode == 0
    assert Home(tmp_path / "notary").card().role == "trustee"


def test_a_policy_can_require_four_seats():
    release, policy = release_from_toml(STUDY), Policy.model_validate(POLICY | {"require_four_seats": True})
    [objection] = policy.objections(release, "hub", 3)
    assert "roster amend --checked" in objection and "trustee without data" in objection
    assert not list(policy.objections(release, "hub", 3, four_seats=True))


@pytest.mark.parametrize(("checked", "code"), [(False, 3), (True, 0)])
def test_check_says_how_the_roster_stands_with_the_policy(tmp_path, checked, code):
    federation = Federation(tmp_path, checked=checked, require_four_seats=True)
    folder = federation.command_of("north")[1]
    (tmp_path / "study.toml").write_text(STUDY)
    done = in_process("check", tmp_path / "study.toml", folder, "--no-preview")
    assert done.returncode == code
    assert ("the roster has them" in done.stdout, "require_four_seats" in done.stderr) == (checked, not checked)


def plan(tmp_path, text, *options):
    (tmp_path / "study.toml").write_text(text)
    return " ".join(in_process("plan", tmp_path / "study.toml", *options).stdout.split())


def test_the_plan_gives_the_guarantee_and_only_the_gaps_of_this_release(tmp_path):
    three = plan(tmp_path, STUDY, "--no-checked")
    assert plan(tmp_path, STUDY) == plan(tmp_path, STUDY, "--checked")
    assert "Four seats:" not in plan(tmp_path, STUDY, "--sites", 2)
    assert "only while every member runs unaltered software" in three and "Four seats:" not in three
    gaps = ("a few bits", "divides k", "padded number of tokens", "insiders = 0, which", "defeat it all")
    assert "earlier views of this series" not in plan(tmp_path, STUDY + PERSON, "--checked")
    for text, expected in [
        (STUDY, [True, False, False, False, True]),
        (STUDY + "insiders = 0\n" + PERSON, [True, True, True, True, True]),
        (COLUMNS + STATISTICS, [False, False, False, False, True]),
    ]:
        four = plan(tmp_path, text, "--checked")
        assert "learns no more than a site can by lying" in four and "can read every site's rows" not in four
        assert [gap in four for gap in gaps] == expected


@pytest.mark.parametrize("text", [STUDY, STUDY + PERSON])
def test_four_seats_are_estimated_as_a_multiple_of_three(tmp_path, text):
    three, four = (estimating.estimate(release_from_toml(text), Scale(10**5, four_seats=one)) for one in (False, True))
    assert four.traffic == pytest.approx(estimating.FOUR_SEAT_BYTES * three.traffic)
    assert four.rounds > three.rounds and four.seconds > three.seconds
    assert four.figures["Traffic"] in plan(tmp_path, text, "--checked", "--persons", 10**5)


ASKS_FOR_SEATS = re.compile(
    r"has_four_seats|len\([\w.]*trustees\) *[=<>!]|trustees\[3:|isinstance\([^)]*(Seats|SeatModel|(Row|Person)Tally)"
    r"|protocol\.(three|four)_seats"
)


def test_no_protocol_asks_how_many_seats_there_are():
    root = Path(__file__).parents[2]
    folders = ("crypto", "core/protocol", "core/outputs", "core/net", "coordinator", "party/outputs")
    asking = {
        path.relative_to(root).as_posix()
        for folder in folders
        for path in (root / folder).rglob("*.py")
        # A model's files may import each other, but not the other model's.
        if ASKS_FOR_SEATS.search(path.read_text().replace(f"protocol.{path.parent.name}", ""))
    }
    # A request's release is seated once, since statistics count a linked person once only on four seats.
    assert asking == {"core/protocol/seats.py", "core/net/request.py"}
