"""Statistics between members in memory: what travels, what trustees refuse, and what a stopped run leaves behind."""

import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from fractions import Fraction

import pytest

from fedanon.core.errors import InputError, MemberError, RefusedError
from fedanon.core.outputs.statistics.files import check_statistics
from fedanon.core.outputs.statistics.key import TrusteeStore
from fedanon.core.outputs.statistics.report import books_under
from fedanon.party.books.budget import Budget, Cost
from fedanon.party.outputs.statistics import SiteStatistics
from fedanon.protos.message_pb2 import Message
from tests.support.releases import COUNT, statistics_release
from tests.support.statistics_world import Federation, queries_in, table_of
from tests.support.world import FOUR_SEATS

# So noisy that two draws never agree.
NOISY = statistics_release({"kind": "sum", "column": "x", "by": ["g"]}, epsilon=0.001)
GATHER, DECRYPT = "statistics/gather", "statistics/decrypt"


class Killed(Exception):
    pass


def ciphertexts(federation):
    return {m.sender: m.data for m in reversed(federation.sent(GATHER)) if m.to == "coordinator"}


def execute(path, statement, *values):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(statement, values)


def modulus_of(federation):
    return int(json.loads((federation.folder / "a/keygen.jsonl").read_text().splitlines()[-1])["modulus"], 16)


@pytest.mark.parametrize("sites", [2, 3, 5, *FOUR_SEATS])
def test_every_member_gets_the_total_and_logs_what_the_files_imply(tmp_path, sites):
    federation, release = Federation(tmp_path, sites, budget=1e9), statistics_release(COUNT, epsilon=1e6)
    files = federation.publish(release).files
    count = len(federation.tables)
    assert [cell["value"] for cell in queries_in(files)[0]["cells"]] == [count, 2 * count, 0]
    for run in federation.world.runs.values():
        assert run.openings == check_statistics(release, federation.world.seating.sites, files)


def test_the_key_is_made_once_and_kept_privately(tmp_path):
    federation = Federation(tmp_path, 4)
    first = federation.publish(statistics_release(COUNT))
    assert {message.to for message in federation.sent("admit/make key/generate")} == {"a", "b", "c"}
    assert federation.publish(NOISY).notes["statistics"]["key"] == first.notes["statistics"]["key"]
    assert not federation.sent("admit/make key")
    assert sorted(path.parent.name for path in tmp_path.glob("*/trustee.sqlite")) == ["a", "b", "c"]
    assert all(path.stat().st_mode & 0o77 == 0 for path in tmp_path.glob("*/*.sqlite"))
    assert len({path.read_text() for path in tmp_path.glob("*/keygen.jsonl")}) == 1


@pytest.mark.parametrize("change", ["lost share", "new identity", "longer key"])
def test_a_new_key_makes_a_new_run_that_every_site_pays_for(tmp_path, change):
    federation = Federation(tmp_path)
    first = federation.publish(NOISY)
    if change == "lost share":
        (tmp_path / "b/trustee.sqlite").unlink()
    elif change == "new identity":
        federation.world.lasting = b"rotated"
    else:
        federation.key_bits = 576
    second = federation.publish(NOISY)
    assert second.files != first.files and second.notes["statistics"]["key"] != first.notes["statistics"]["key"]
    assert federation.spent() == [0.002] * 3


def test_a_new_key_erases_the_share_of_the_old_one(tmp_path):
    federation, path = Federation(tmp_path), tmp_path / "a/trustee.sqlite"
    federation.publish(NOISY)
    with closing(sqlite3.connect(path)) as database:
        [[numbers]] = database.execute("SELECT numbers FROM shares")
    part = json.loads(numbers)[2].encode()
    assert part in path.read_bytes()
    federation.world.lasting = b"rotated"
    federation.publish(NOISY)
    assert part not in path.read_bytes()


def test_a_run_killed_at_any_message_is_retried_with_one_charge_and_one_answer(tmp_path):
    whole = Federation(tmp_path / "whole")
    whole.publish(NOISY)
    places = {(m.step, m.sender) for m in whole.world.traffic if "batch" not in m.step}
    for number, place in enumerate(sorted({*places, ("admit/make key/generate/batch 0/test", "b")})):

        def kill(sender, to, payload, place=place):
            if (Message.FromString(payload).step, sender) == place:
                raise Killed
            return payload

        federation = Federation(tmp_path / str(number), alter=kill)
        with pytest.raises(Killed):
            federation.publish(NOISY)
        sent, federation.world.alter = ciphertexts(federation), None
        federation.publish(NOISY)
        assert federation.spent() == [0.001] * 3, place
        assert sent.items() <= ciphertexts(federation).items(), place


def test_a_key_that_only_some_trustees_stored_is_never_used(tmp_path, monkeypatch):
    federation, keep, kept = Federation(tmp_path), TrusteeStore.keep, []

    def keep_twice(self, trustees, share):
        if len(kept) == 2:
            raise Killed
        kept.append(share.public.modulus)
        keep(self, trustees, share)

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(TrusteeStore, "keep", keep_twice)
        federation.publish(NOISY)
    assert federation.spent() == [0] * 3
    federation.publish(NOISY)
    assert modulus_of(federation) not in kept


def test_a_site_killed_after_its_charge_resends_its_ciphertext_whatever_its_data(tmp_path):
    federation, charged = Federation(tmp_path), []

    class Dies(SiteStatistics):
        def pay(self, run, ciphertext):
            if not charged:
                charged.append(super().pay(run, ciphertext))
            raise Killed

    federation.site_class = Dies
    with pytest.raises(Killed):
        federation.publish(NOISY)
    assert sorted(federation.spent()) == [0, 0, 0.001] and not federation.sent(GATHER)
    federation.site_class = SiteStatistics
    federation.tables = dict.fromkeys(federation.tables, table_of(x=[40] * 9, g=[0] * 9))
    first = federation.publish(NOISY)
    assert charged[0] in ciphertexts(federation).values() and federation.spent() == [0.001] * 3
    federation.tables["a"] = table_of(x=[], g=[])
    assert federation.publish(NOISY) == first


def test_a_launch_is_answered_afresh_once_every_site_has_ended_the_last(tmp_path):
    federation, release = Federation(tmp_path, budget=3e6), statistics_release(COUNT, epsilon=1e6)
    first = federation.publish(release, concluding="ab")
    federation.tables["a"] = table_of([900], x=[1], g=[0])
    assert federation.publish(release, concluding="abc") == first and federation.spent() == [1e6] * 3
    assert queries_in(federation.publish(release).files)[0]["cells"][0]["value"] == 902
    assert federation.spent() == [2e6] * 3


def test_one_site_cannot_revive_an_earlier_answer(tmp_path):
    federation = Federation(tmp_path)
    first = federation.publish(NOISY)
    backup = (tmp_path / "a/budget.sqlite").read_bytes()
    federation.publish(NOISY, concluding="abc")
    federation.publish(NOISY, concluding="abc")
    (tmp_path / "a/budget.sqlite").write_bytes(backup)
    assert federation.publish(NOISY).files != first.files and federation.spent()[1] == 0.003


def test_an_answer_that_was_stored_on_an_earlier_day_says_so(tmp_path):
    federation = Federation(tmp_path)
    assert not books_under("statistics", federation.publish(NOISY).notes).warnings[1:]
    execute(tmp_path / "b/budget.sqlite", "UPDATE charges SET time = '2020-02-03T10:00:00+00:00'")
    assert "stopped on 2020-02-03" in books_under("statistics", federation.publish(NOISY).notes).warnings[1]


def test_other_sites_make_another_run(tmp_path):
    three, four = Federation(tmp_path, 3), Federation(tmp_path, 4)
    three.publish(NOISY)
    four.publish(NOISY)
    assert not set(ciphertexts(three).values()) & set(ciphertexts(four).values())
    assert four.spent() == [0.002, 0.002, 0.002, 0.001]


@pytest.mark.parametrize("moved", ["abc", "b"])
def test_the_same_release_on_another_data_set_is_drawn_afresh_at_every_site(tmp_path, moved):
    federation = Federation(tmp_path)
    federation.publish(NOISY)
    first = set(ciphertexts(federation).values())
    federation.datasets |= dict.fromkeys(moved, "other")
    federation.publish(NOISY)
    assert not first & set(ciphertexts(federation).values())
    assert federation.spent() == [0.001 if site in moved else 0.002 for site in "abc"]


def test_a_site_that_lost_its_ciphertext_may_not_draw_again(tmp_path):
    federation = Federation(tmp_path, 4)
    federation.publish(NOISY)
    execute(tmp_path / "d/budget.sqlite", "DELETE FROM charges")
    with pytest.raises(RefusedError, match=r"d no longer has its part.*Launch it again"):
        federation.publish(NOISY)
    assert federation.spent() == [0.001, 0.001, 0.001, 0]
    federation.publish(NOISY)
    assert federation.spent() == [0.002, 0.002, 0.002, 0.001]


@pytest.mark.parametrize("forgetful", ["", "ab"])
def test_trustees_refuse_a_second_set_for_the_same_run(tmp_path, forgetful):
    federation = Federation(tmp_path)
    federation.publish(NOISY)
    execute(tmp_path / "b/budget.sqlite", "UPDATE charges SET payload = ?", ciphertexts(federation)["a"])
    for trustee in forgetful:
        execute(tmp_path / trustee / "trustee.sqlite", "DELETE FROM decryptions")
    with pytest.raises(RefusedError, match="already decrypted from other ciphertexts"):
        federation.publish(NOISY)
    assert not federation.sent(DECRYPT)


@pytest.mark.parametrize(("kept", "hidden"), [("a", False), ("ab", False), ("a", True), ("ab", True)])
def test_trustees_refuse_one_sites_ciphertext_or_a_subsets(tmp_path, kept, hidden):
    """The coordinator asks for a partial sum, openly or by swapping the other ciphertexts for encryptions of zero."""
    federation = Federation(tmp_path)
    federation.publish(NOISY)
    sent, square = ciphertexts(federation), modulus_of(federation) ** 2

    def product(sites):
        total = 1
        for site in sites:
            total = total * int.from_bytes(sent[site]) % square
        return total.to_bytes(len(sent["a"]))

    swaps = {product("abc"): product(kept)} | {sent[site]: product("") for site in sent if hidden and site not in kept}

    def cheat(sender, to, payload):
        message = Message.FromString(payload)
        if sender == "coordinator":
            message.data = swaps.get(message.data, message.data)
        return message.SerializeToString()

    federation.world.alter = cheat
    with pytest.raises(MemberError, match="did not sign" if hidden else "other than the sum of all sites"):
        federation.publish(NOISY)
    assert not federation.sent(DECRYPT)


@pytest.mark.parametrize(
    "step", ["admit/find key", "admit/budget", "admit/make key/generate/batch 0/multiply", GATHER, DECRYPT]
)
def test_a_damaged_message_stops_the_run_with_a_clear_error(tmp_path, step):
    def damage(sender, to, payload):
        message = Message.FromString(payload)
        if message.step == step and sender == "b":
            message.data = message.data[:-1]
        return message.SerializeToString()

    with pytest.raises(MemberError, match="same version"):
        Federation(tmp_path, alter=damage).publish(NOISY)


def test_one_sites_budget_refuses_before_any_site_is_charged_or_any_key_is_made(tmp_path):
    federation = Federation(tmp_path)
    federation.limits["c"] = 0.5
    with pytest.raises(
        RefusedError, match=r"refused by c: the release needs ε = 1, and the budget has 0.5 left of 0.5"
    ):
        federation.publish(statistics_release(COUNT))
    with pytest.raises(RefusedError, match=r"needs δ = 0.001"):
        federation.publish(statistics_release(COUNT, epsilon=0.1, delta=0.001))
    assert federation.spent() == [0] * 3 and not federation.sent("admit/make key")


def test_a_budget_spent_between_admission_and_charge_stops_every_ciphertext(tmp_path):
    class Overtaken(SiteStatistics):
        def noisy_counters(self, calibration):
            federation.budget("b").charge(Cost(b"other", "other", "statistics", 0.6, 0), b"")
            return super().noisy_counters(calibration)

    federation = Federation(tmp_path, budget=1.0)
    federation.site_class = Overtaken
    with pytest.raises(RefusedError, match="refused by b"):
        federation.publish(statistics_release(COUNT, epsilon=0.6))
    assert max(federation.spent()) == 0.6 and not federation.sent(GATHER)


def cost(run, epsilon, delta=0):
    return Cost(str(run).encode(), "release", "statistics", epsilon, delta)


def test_charges_add_exactly_and_last(tmp_path):
    def budget(dataset="data"):
        return Budget(tmp_path, dataset, 0.3, 3e-6)

    budget().charge(cost(1, 0.1, 1e-6), b"first")
    budget().charge(cost(2, 0.2, 2e-6), b"")
    assert budget().spent() == (Fraction(3, 10), Fraction(3, 10**6))
    assert budget().charge(cost(1, 0.1, 1e-6), b"second") == b"first"
    with pytest.raises(RefusedError):
        budget().charge(cost(3, 1e-300), b"")
    assert [(charge.run, charge.epsilon) for charge in budget().charges()] == [(b"1", 0.1), (b"2", 0.2)]
    budget("other").check(cost(3, 0.3))
    with pytest.raises(RefusedError):
        budget("other").check(cost(3, 0.2), cost(4, 0.2))


def test_charges_at_once_cannot_overspend(tmp_path):
    def attempt(run):
        try:
            return Budget(tmp_path, "data", 1, 0).charge(cost(run, 0.3), b"paid")
        except RefusedError:
            return None

    with ThreadPoolExecutor(12) as pool:
        assert list(pool.map(attempt, range(12))).count(b"paid") == 3


@pytest.mark.parametrize("epsilon", [float("nan"), float("inf"), -1])
def test_a_budget_is_a_finite_amount(tmp_path, epsilon):
    with pytest.raises(InputError, match="finite"):
        Budget(tmp_path, "data", epsilon, 0)


def test_a_damaged_or_newer_budget_is_never_taken_as_empty(tmp_path):
    budget, path = Budget(tmp_path, "data", 1, 0), tmp_path / "budget.sqlite"
    execute(path, "PRAGMA user_version = 3")
    with pytest.raises(InputError, match="newer fedanon"):
        budget.check(cost(1, 0.1))
    path.write_bytes(b"not a database" * 100)
    with pytest.raises(InputError, match="Do not delete it"):
        budget.check(cost(1, 0.1))


def test_a_file_restored_with_loose_rights_is_made_private_again(tmp_path):
    budget, path = Budget(tmp_path, "data", 1, 0), tmp_path / "budget.sqlite"
    budget.charge(cost(1, 0.1), b"")
    path.chmod(0o644)
    assert len(budget.charges()) == 1 and path.stat().st_mode & 0o777 == 0o600
