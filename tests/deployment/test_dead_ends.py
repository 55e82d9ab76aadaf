"""Ordinary events of a consortium's life, on real nodes. Each has a way on that publishes nobody twice."""

import json
from dataclasses import replace

import pytest

from fedanon.core.errors import InputError, MemberError, RefusedError
from fedanon.core.net import seat
from fedanon.core.net.request import make_offer, read_offer
from fedanon.core.release.load import release_from_toml
from fedanon.core.storage.files import save_file
from fedanon.party.books.ledger import Ledger
from fedanon.party.node.backup import unpack
from fedanon.party.node.history import Comparison
from fedanon.party.officer import Officer
from tests.support.commands import in_process, site_options
from tests.support.consortium import BY_SITE, LINKED, MATCHED, Consortium, Trusting, text_of, values_in
from tests.support.federation import soon, write_patients
from tests.support.releases import STUDY

MONTHLY = text_of("monthly", 'persons = "new"', statistics=True)
NEW = text_of("monthly", 'persons = "new"')


def follow_up(name, of, *added, **options):
    return text_of(name, f'follows = "{of}"', added, **options)


def notes_in(files):
    return json.loads(files["manifest.json"])["notes"]


def job_for(consortium, text):
    hub = consortium.homes["hub"].member()
    release = release_from_toml(text, consortium.folder)
    return read_offer(hub.roster, *make_offer(hub, release, hub.roster.sites, "patients"))


def override(consortium, text, sites=None):
    for site in sites or consortium.held:
        digest = release_from_toml(text, consortium.folder).digest
        consortium.officer(site).overrides.grant(consortium.book(site), digest, "The board agreed")


def price_at(consortium, site, text):
    return consortium.officer(site).overrides.price(consortium.book(site), release_from_toml(text, consortium.folder))


def checkpoints(folder):
    return list(folder.glob("*/state/checkpoints/*"))


def test_a_stopped_view_and_its_series_outlive_a_trustees_new_keys(tmp_path):
    consortium = Consortium(tmp_path, checked=True)

    async def scenario():
        await consortium.stop_at(MONTHLY, "agree")
        said = in_process("roster", "rotate", tmp_path / "a").stdout
        assert "of monthly has stopped. It can still be finished" in said and "would cost ε = 1 again" in said
        assert said.index("Once the new roster") < said.index("new keys waiting") and checkpoints(tmp_path)
        await consortium.rotate("a")
        later = consortium.admit("a", 6) + consortium.admit("b", 6)
        assert values_in(await consortium.launch(MONTHLY, "first")) == list(range(30))
        assert values_in(await consortium.launch(follow_up("second", "first", "lab0")), "lab0") == [*range(30), *later]
        assert not checkpoints(tmp_path)

    consortium.test(scenario)


def test_the_roster_commands_say_beforehand_what_a_departure_ends(tmp_path):
    consortium = Consortium(tmp_path)
    consortium.test(lambda: consortium.stop_at(NEW, "view/level 1"))
    save_file(old := tmp_path / "1.json", consortium.roster)
    seats = [f"--trustee={name}" for name in ("a", "b", "hub")]
    said = in_process("roster", "amend", old, "--remove", "c", *seats, "--out", tmp_path / "2.json").stdout
    assert "A stopped view with c can then only be abandoned" in said and "waits for the officers" in said
    unaccepted = in_process("roster", "accept", tmp_path / "a", tmp_path / "2.json", "--fingerprint", "0" * 64)
    assert unaccepted.returncode == 2 and "monthly has stopped. It could then only be abandoned" in unaccepted.stdout
    assert "--retire c" in unaccepted.stdout and consortium.homes["a"].member().roster == consortium.roster


async def restored_after_a_month(consortium, text):
    """c is put back to before the second month. Returns the persons of that month, and c's export of then."""
    await consortium.launch(text, "january")
    backup = consortium.backup("c")
    february = [person for site in "abc" for person in consortium.admit(site, 6)]
    assert values_in(await consortium.launch(text, "february")) == february
    export = consortium.copy_of_export("c")
    await consortium.restore("c", backup)
    return february, export


@pytest.mark.parametrize("has_export", [False, True])
def test_a_restored_site_is_named_catches_up_once_and_publishes_nobody_twice(tmp_path, has_export):
    consortium = Consortium(tmp_path)

    async def scenario():
        february, export = await restored_after_a_month(consortium, MONTHLY)
        at_c, march = consortium.admit("c", 5), consortium.admit("a", 6) + consortium.admit("b", 6)
        consortium.admit("a", february[-3:])  # c's patients of February
        override(consortium, MONTHLY)
        with pytest.raises(RefusedError, match=r"The books at c are behind.*no override can help.*--catch-up"):
            await consortium.launch(MONTHLY)
        officer = consortium.officer("c")
        assert "Catch up first" in price_at(consortium, "c", MONTHLY).sentences()[0]
        assert not officer.overrides.can_help(job_for(consortium, MONTHLY))
        assert ["The signed release proves it" in one.description for one in officer.catching_up.missed()] == [True] * 2
        assert not consortium.officer("a").catching_up.missed()
        assert "is behind" in in_process("ledger", tmp_path / "c").stdout

        command = ("ledger", tmp_path / "c", "--catch-up")
        wrong = in_process(*command, "--export", tmp_path / "a.csv", "--yes")
        assert wrong.returncode == 2 and "does not give the rows of any view" in wrong.stderr
        assert in_process(*command).returncode == 2 and len(consortium.book("c").ledger.entries()) == 1
        done = in_process(*command, "--yes", *(("--export", export) * has_export))
        assert ("stored again" in done.stdout, "holds today counts" in done.stdout) == (has_export, not has_export)
        assert consortium.book("c").budget.spent()[0] == 2 and not officer.catching_up.missed()
        assert len(list((tmp_path / "c/releases").iterdir())) == 2

        files = await consortium.launch(follow_up("march", "february", "lab0"))
        new = sorted(march + at_c * has_export)
        assert values_in(files) == february + new
        assert values_in(files, "lab0") == (february if has_export else february[:12]) + new

    consortium.test(scenario)


def test_without_the_comparison_a_restored_site_would_publish_its_patients_twice(tmp_path, monkeypatch):
    consortium, is_behind = Consortium(tmp_path), Comparison.is_behind
    monkeypatch.setattr(Comparison, "is_behind", lambda *given: is_behind(*given) and False)

    async def scenario():
        february, _ = await restored_after_a_month(consortium, NEW)
        consortium.admit("a", 6)
        assert set(values_in(await consortium.launch(NEW))) & set(february) == set(february[12:])

    consortium.test(scenario)


@pytest.mark.parametrize("person", [BY_SITE, MATCHED, ""], ids=["by site", "matched", "no ids"])
def test_a_series_goes_on_after_a_site_has_lost_its_rows_however_persons_are_known(tmp_path, person):
    consortium = Consortium(tmp_path)

    async def scenario():
        backup = consortium.backup("c")
        await consortium.launch(text_of("first", person=person), "first")
        await consortium.restore("c", backup)
        consortium.admit("c", 3)
        second = follow_up("second", "first", "lab0", person=person).replace(
            "[view]", 'band = { role = "quasi", type = "number", min = 0, max = 2000, from = "lab1" }\n[view]'
        )
        with pytest.raises(RefusedError, match="The books at c are behind"):
            await consortium.launch(second)
        assert "holds today counts as published" in consortium.officer("c").catching_up.catch_up()[0]
        later = consortium.admit("a", 6) + consortium.admit("c", 6) if person else []
        files = await consortium.launch(second)
        assert values_in(files) == [*range(30), *later] and values_in(files, "lab0") == [*range(20), *later]
        assert notes_in(files)["incomplete_trees"] == [1] and b"band is withheld" in files["report.html"]

    consortium.test(scenario)


def test_a_series_on_four_seats_goes_on_after_two_of_them_were_restored(tmp_path):
    consortium = Consortium(tmp_path, checked=True)

    async def scenario():
        backups = {site: consortium.backup(site) for site in "bc"}
        await consortium.launch(text_of("first"), "first")
        for site, backup in backups.items():
            await consortium.restore(site, backup)
        with pytest.raises(RefusedError, match="The books at b, c are behind"):
            await consortium.launch(NEW)
        assert all("stored again" in consortium.officer(site).catching_up.catch_up()[0] for site in backups)
        files = await consortium.launch(follow_up("second", "first", "lab0"))
        assert values_in(files, "lab0") == list(range(30)) and not notes_in(files)

    consortium.test(scenario)


def test_a_group_that_gains_a_retired_sites_patients_never_outgrows_its_published_size(tmp_path):
    """a supplies twelve young patients, whom the others hold as old."""
    consortium = Consortium(tmp_path, persons=0)
    young, old = consortium.admit("a", 12), consortium.admit("b", 6) + consortium.admit("c", 6)
    stay_young = consortium.admit("b", 4) + consortium.admit("c", 4)
    consortium.held["a"] = dict.fromkeys(young, 0)
    for site, moved in (("b", young[:6]), ("c", young[6:])):
        consortium.held[site] = {one: 15 * (one not in stay_young) for one in [*consortium.held[site], *moved]}
    for site in "abc":
        consortium.admit(site, 0)

    async def scenario():
        first = await consortium.launch(text_of("first", "randomness = 0"), "first")
        assert first["partition.json"].count(b'"class"') == 2
        await consortium.leave("a")
        for site in "bc":
            consortium.officer(site).retiring.retire(consortium.book(site), "a", "It has closed")
        files = await consortium.launch(
            follow_up("second", "first", "lab0").replace("[view]", "[view]\nrandomness = 0")
        )
        assert values_in(files, "lab0") == sorted(young + old + stay_young)
        assert {line.split(b",")[-1] for line in files["view.csv"].splitlines()} == {b"lab0_group", b"0"}

    consortium.test(scenario)


def test_a_restored_site_counts_the_fits_that_it_missed(tmp_path):
    consortium = Consortium(tmp_path, persons=40)
    text = 'name = "m"\n[columns]\nage = { role = "statistic", type = "number", min = 0, max = 15 }\n'
    text += f'{LINKED}[[model]]\nname = "all"\nkind = "table"\ncolumns = ["age"]\n'

    async def scenario():
        backup = consortium.backup("b", by_command=True)
        await consortium.launch(text)
        await consortium.restore("b", backup)
        with pytest.raises(RefusedError, match="The books at b are behind"):
            await consortium.launch(text)
        assert consortium.officer("b").catching_up.catch_up() == ["m: Its fits are counted."]
        [own], [theirs] = (consortium.book(site).fits.entries() for site in "ba")
        assert (own.id, own.models, own.withdrawn) == (theirs.id, theirs.models, "") and theirs.withdrawn
        await consortium.launch(NEW)

    consortium.test(scenario)


def test_a_site_that_missed_a_stopped_view_finishes_it_from_an_unchanged_export(tmp_path):
    consortium = Consortium(tmp_path)

    async def scenario():
        backup = consortium.backup("b")
        await consortium.stop_at(NEW, "view/level 2")
        await consortium.restore("b", backup)
        with pytest.raises(RefusedError, match="The books at b are behind"):
            await consortium.launch(text_of("only figures", None))
        [missed] = consortium.officer("b").catching_up.missed()
        assert "A view that stopped. That is only a's word" in missed.description
        assert "stored again" in consortium.officer("b").catching_up.catch_up()[0]
        consortium.admit("b", 3)
        assert values_in(await consortium.launch(NEW)) == list(range(30))

    consortium.test(scenario)


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (lambda item: item["files"].update({"view.csv": "AAAA"}), "not the file that the sites signed"),
        (lambda item: item["charge"] and item["charge"].update(epsilon=0), "not what was listed"),
        (lambda item: item["entry"] and item["entry"]["proposal"].update(older_id="../../x"), "not what was listed"),
    ],
    ids=["file", "charge", "id"],
)
def test_what_a_site_is_told_must_hold_together(tmp_path, monkeypatch, change, fault):
    consortium, item_for = Consortium(tmp_path, ("a", "b")), Comparison.item_for

    def altered(*given):
        change(item := json.loads(item_for(*given)))
        return json.dumps(item).encode()

    async def scenario():
        backup = consortium.backup("b")
        await consortium.launch(MONTHLY)
        await consortium.restore("b", backup)
        monkeypatch.setattr(Comparison, "item_for", altered)
        with pytest.raises(MemberError, match=f"a told of a release that does not hold together.*{fault}"):
            await consortium.launch(MONTHLY)
        assert not consortium.officer("b").catching_up.missed()

    consortium.test(scenario)


@pytest.mark.parametrize(
    ("sites", "epsilon", "fault"), [("abc", 0, "a and c disagree on a release"), ("ab", 0.001, "not what it asked for")]
)
def test_one_site_cannot_have_a_missed_charge_entered_at_less_than_it_cost(
    tmp_path, monkeypatch, sites, epsilon, fault
):
    """A later round of a run is free, so the signed release alone does not show that a charge of 0 is false."""
    consortium, paid = Consortium(tmp_path, tuple(sites)), Comparison._paid

    def understated(own):
        return [(seen, replace(one, epsilon=epsilon) if own._member.name == "a" else one) for seen, one in paid(own)]

    async def scenario():
        backup = consortium.backup("b")
        await consortium.launch(text_of("figures", None))
        await consortium.restore("b", backup)
        monkeypatch.setattr(Comparison, "_paid", understated)
        with pytest.raises(MemberError, match=fault):
            await consortium.launch(NEW)
        assert not consortium.officer("b").catching_up.missed()

    consortium.test(scenario)


def test_one_site_cannot_pass_another_view_off_as_the_one_that_was_missed(tmp_path, monkeypatch):
    consortium, own_items = Consortium(tmp_path), Comparison._own_items

    def swapped(own):
        first, second = own_items(own)
        disguise = replace(first.entry.proposal, older_id=second.entry.proposal.id)
        return [first, replace(first, seen=second.seen, entry=replace(first.entry, proposal=disguise))]

    async def scenario():
        await consortium.launch(NEW)
        backup = consortium.backup("b")
        consortium.admit("b", 6)
        await consortium.launch(NEW)
        await consortium.restore("b", backup)
        monkeypatch.setattr(
            Comparison, "_own_items", lambda own: (swapped if own._member.name == "a" else own_items)(own)
        )
        with pytest.raises(MemberError, match="a and c disagree on a release that b has missed"):
            await consortium.launch(NEW)

    consortium.test(scenario)


def test_an_unproven_copy_does_not_show_that_a_missed_follow_up_had_no_new_persons(tmp_path, monkeypatch):
    consortium = Consortium(tmp_path, ("a", "b"))
    monkeypatch.setattr(Comparison, "_is_signed", lambda *given: False)

    async def scenario():
        await consortium.launch(text_of("first"), "first")
        backup = consortium.backup("b")
        await consortium.launch(follow_up("second", "first", "lab0"), "second")
        await consortium.restore("b", backup)
        consortium.admit("b", 6)
        with pytest.raises(RefusedError, match="The books at b are behind"):
            await consortium.launch(NEW)
        assert "holds today counts as published" in consortium.officer("b").catching_up.catch_up()[0]
        later = consortium.admit("a", 6)
        assert values_in(await consortium.launch(follow_up("third", "second", "lab0"))) == [*range(20), *later]

    consortium.test(scenario)


def test_a_site_that_is_behind_stays_so_among_sites_that_do_not_know_it(tmp_path):
    consortium = Consortium(tmp_path, ("a", "c"))

    async def scenario():
        backup = consortium.backup("c")
        await consortium.launch(MONTHLY)
        await consortium.restore("c", backup)
        with pytest.raises(RefusedError, match="The books at c are behind"):
            await consortium.launch(MONTHLY)
        await consortium.join("d")
        await consortium.amend(remove=["a"], trustees=["c", "d", "hub"])
        with pytest.raises(RefusedError, match="The books at c are behind"):
            await consortium.launch(NEW)
        assert len(consortium.officer("c").catching_up.catch_up()) == 2
        consortium.officer("c").retiring.retire(consortium.book("c"), "a", "It has closed")
        assert values_in(await consortium.launch(NEW)) == list(range(20, 30))
        assert consortium.book("c").budget.spent()[0] == 1

    consortium.test(scenario)


def test_a_missed_count_is_taken_from_the_allowance_though_its_teller_has_none(tmp_path):
    consortium = Consortium(tmp_path, ("a", "b"))
    node_file = consortium.homes["b"].node_file
    node_file.write_text(node_file.read_text().replace("budget_delta", "count_allowance = 3, budget_delta"))
    count = text_of("count", None).replace("epsilon = 1.0", "epsilon = 1.0\non_allowance = true")

    async def scenario():
        backup = consortium.backup("b")
        await consortium.launch(count)
        await consortium.restore("b", backup)
        with pytest.raises(RefusedError, match="The books at b are behind"):
            await consortium.launch(count)
        consortium.officer("b").catching_up.catch_up()
        assert consortium.book("b").budget.allowance_left() == 2

    consortium.test(scenario)


def test_a_matched_patient_who_withdrew_at_a_restored_site_is_not_published_again_through_another(tmp_path):
    consortium, text = Consortium(tmp_path), text_of("monthly", 'persons = "new"', person=MATCHED)

    async def scenario():
        backup = consortium.backup("c")
        await consortium.launch(text)
        await consortium.restore("c", backup)
        consortium.withdraw("c", 25)
        consortium.admit("a", [25])
        with pytest.raises(RefusedError, match="The books at c are behind"):
            await consortium.launch(text)
        assert "holds today counts as published" in consortium.officer("c").catching_up.catch_up()[0]
        later = consortium.admit("a", 6) + consortium.admit("b", 6)
        assert values_in(await consortium.launch(text)) == later

    consortium.test(scenario)


def test_no_override_comes_back_with_a_backup(tmp_path):
    consortium = Consortium(tmp_path, ("a", "b"))
    override(consortium, NEW, "a")
    assert consortium.book("a").ledger.overrides()
    unpack(consortium.backup("a", by_command=True), tmp_path / "restored")
    assert not Ledger(tmp_path / "restored/state", "patients").overrides()


@pytest.mark.parametrize("person", [LINKED, BY_SITE], ids=["linked", "by site"])
def test_a_hospital_that_has_left_is_retired_once_and_the_series_goes_on(tmp_path, person):
    consortium = Consortium(tmp_path, ("a", "b", "c", "d"), checked=True)

    async def scenario():
        await consortium.launch(text_of("first", person=person), "first")
        await consortium.leave("b")
        later = consortium.admit("a", 6) + consortium.admit("c", 6)
        second = follow_up("second", "first", "lab0", person=person)
        for site in "acd":
            with pytest.raises(RefusedError, match=rf"refused by {site}\b.*b took part in it.*--retire SITE"):
                await consortium.launch(second)
            assert consortium.officer(site).retiring.absent(consortium.book(site)) == ["b"]
            said = in_process("ledger", tmp_path / site, "--retire", "b", "--reason", "It has closed", "--yes").stdout
            assert "published a second time" in said and "Retired: b" in said
        files = await consortium.launch(second, "second")
        assert values_in(files) == [*range(40), *later] and notes_in(files)["retired"] == ["b"]
        assert values_in(files, "lab0") == [*range(10), *range(20, 40), *later]
        assert b"has been retired" in files["report.html"]
        files = await consortium.launch(follow_up("third", "second", "lab0", "lab1", person=person))
        assert values_in(files, "lab1") == values_in(files, "lab0")
        if person == LINKED:
            latest = consortium.admit("a", 6) + consortium.admit("d", 6)
            assert values_in(await consortium.launch(NEW)) == latest
        with pytest.raises(InputError, match="cannot be retired"):
            consortium.officer("a").retiring.retire(consortium.book("a"), "b", "again")

    consortium.test(scenario)


@pytest.mark.parametrize("person", [LINKED, BY_SITE], ids=["linked alike", "not linked"])
def test_after_an_override_for_a_second_study_both_can_be_followed(tmp_path, person):
    consortium, other = Consortium(tmp_path), text_of("other", person=person, k=5)

    async def scenario():
        await consortium.launch(text_of("study"), "study")
        assert "Both studies can still be followed" in " ".join(price_at(consortium, "a", other).sentences())
        override(consortium, other)
        await consortium.launch(other, "other")
        later = consortium.admit("a", 6) + consortium.admit("b", 6)
        one = await consortium.launch(follow_up("study 2", "study", "lab0"), "study 2")
        two = await consortium.launch(follow_up("other 2", "other", "lab1", person=person, k=5))
        assert values_in(one, "lab0") == [*range(30), *later * (person == LINKED)]
        assert values_in(two, "lab1") == list(range(30))
        assert ("new_persons_held_back" in notes_in(one)) == (person != LINKED)
        with pytest.raises(RefusedError, match="its series has a later view"):
            await consortium.launch(follow_up("fork", "study", "lab2"))
        third = follow_up("study 3", "study 2", "lab0")
        assert consortium.officer("a").overrides.can_help(job_for(consortium, third)) == (person != LINKED)
        assert price_at(consortium, "a", third).in_both == 0
        override(consortium, third)
        assert values_in(await consortium.launch(third)) == [*range(30), *later]

    consortium.test(scenario)


def test_an_overrides_price_counts_what_the_other_sites_have_published(tmp_path):
    consortium, first, other = Consortium(tmp_path), text_of("study"), text_of("other", k=5)

    async def scenario():
        await consortium.launch(first)
        repeat = price_at(consortium, "a", first).sentences()[0]
        assert "it is a repeat, which needs no override and exposes nobody" in repeat
        assert not consortium.officer("a").overrides.can_help(job_for(consortium, first))
        await consortium.join("d", 2)
        consortium.admit("d", list(range(12)))
        consortium.admit("a", [20, 21])
        with pytest.raises(RefusedError, match="at a, b, c refuses"):
            await consortium.launch(other)
        assert consortium.officer("a").overrides.can_help(job_for(consortium, other))
        prices = [price_at(consortium, site, other) for site in "ad"]
        assert [(own.in_both, own.through_others, own.everywhere) for own in prices] == [(10, 2, 30), (0, 14, 30)]
        assert "Up to 14 more of this site's patients" in prices[1].sentences()[0]

    consortium.test(scenario)


class Asking(Trusting):
    def approver(self, held):
        return None


@pytest.mark.parametrize("is_running", [True, False], ids=["node running", "node stopped"])
def test_an_override_ends_with_the_request_that_it_was_made_for(tmp_path, is_running):
    consortium, other = Consortium(tmp_path, ("a", "b")), text_of("other", k=5)

    async def serve_a_as(kind):
        consortium.served_as = kind
        await consortium.start("a")

    async def scenario():
        await consortium.launch(text_of("study"))
        await consortium.stop("a")
        await serve_a_as(Asking)
        run, officer = await consortium.submit(other), consortium.officer("a")
        [request] = await soon(officer.approvals.pending)
        override(consortium, other, "a")
        if is_running:
            officer.approvals.decline(request.code, "On second thoughts, no")
            await soon(lambda: not consortium.book("a").ledger.overrides())
        else:
            await consortium.stop("a")
            officer.approvals.decline(request.code, "On second thoughts, no")
            await consortium.launcher().cancel(run)
        with pytest.raises(RefusedError):
            await consortium.collect(run)
        if is_running:  # not before its refusal has reached the coordinator
            await consortium.stop("a")
        await serve_a_as(Trusting)
        override(consortium, other, "b")
        with pytest.raises(RefusedError, match="The ledger of views at a refuses"):
            await consortium.launch(other)
        assert all("override ended" in consortium.events(site) for site in "ab")

    consortium.test(scenario)


@pytest.mark.parametrize("act", ["override", "retire"])
def test_one_of_two_officers_cannot_widen_an_approval_that_has_outlived_its_request(tmp_path, act):
    consortium = Consortium(tmp_path, ("a", "b"))
    node_file, officer = consortium.homes["a"].node_file, consortium.officer("a")

    async def scenario():
        await consortium.launch(text_of("study"))
        node_file.write_text(node_file.read_text().replace("budget_delta", "approvers = 2, budget_delta"))
        for site in "ab":
            await consortium.stop(site)
        consortium.served_as = Asking
        await consortium.start("a")
        run = await consortium.submit(NEW)
        [request] = await soon(officer.approvals.pending)
        for name in ("ann", "bob"):
            Officer(consortium.homes["a"], name).approvals.approve(request.code)
        await consortium.launcher().cancel(run)
        await soon(lambda: not officer.approvals.pending())
        assert officer.approvals.granted()
        if act == "override":
            override(consortium, NEW, "a")
        else:
            officer.retiring.retire(consortium.book("a"), "b", "It has closed")
        assert not officer.approvals.granted()

    consortium.test(scenario)


def test_a_stopped_view_keeps_the_budget_that_its_statistics_need(tmp_path):
    consortium = Consortium(tmp_path, ("a", "b"), budget=2.5)

    async def scenario():
        await consortium.stop_at(MONTHLY, "view/level 1")
        await consortium.launch(text_of("fits beside it", None))
        with pytest.raises(RefusedError, match=r"refused by a, b: .* kept for monthly, whose view has stopped"):
            await consortium.launch(text_of("does not", None))
        assert values_in(await consortium.launch(MONTHLY)) == list(range(20))

    consortium.test(scenario)


def test_a_series_goes_on_after_an_abandoned_follow_up_but_without_its_columns(tmp_path):
    consortium = Consortium(tmp_path, ("a", "b"))

    async def scenario():
        await consortium.launch(text_of("first"), "first")
        consortium.admit("a", 6)
        await consortium.stop_at(follow_up("second", "first", "lab0"), "view/tree 1 counts")
        for site in "ab":
            books, book = consortium.officer(site).books, consortium.book(site)
            books.abandon(book, books.views(book)[-1])
        with pytest.raises(RefusedError, match=r"abandoned may have opened counts .* \(second, view"):
            await consortium.launch(follow_up("third", "first", "lab0"))
        later = consortium.admit("a", 6) + consortium.admit("b", 6)
        assert values_in(await consortium.launch(follow_up("third", "first", "lab1")), "lab1") == [*range(20), *later]

    consortium.test(scenario)


def test_a_budget_that_is_lost_with_its_receipts_after_synthetic_data_is_noticed_and_caught_up(tmp_path):
    consortium = Consortium(tmp_path, ("a", "b"))
    text = 'name = "rows"\n[columns]\nage = { role = "statistic", type = "number", min = 0, max = 15 }\n'
    text += 'tag = { role = "statistic", type = "number", min = 0, max = 20 }\n'
    text += f"{LINKED}[synthetic]\nepsilon = 1.0\ndelta = 1e-9\nsites_per_person = 2\n"

    async def scenario():
        await consortium.launch(text)
        for name in ("budget.sqlite", "witness.sqlite"):
            (tmp_path / "b/state" / name).unlink()
        with pytest.raises(RefusedError, match="b has lost entries of its budget"):
            await consortium.launch(text)
        consortium.officer("b").books.accept_loss("No backup")
        with pytest.raises(RefusedError, match="The books at b are behind"):
            await consortium.launch(text)
        consortium.officer("b").catching_up.catch_up()
        assert consortium.book("b").budget.spent() == consortium.book("a").budget.spent() != (0, 0)
        await consortium.launch(text)

    consortium.test(scenario)


def test_a_site_that_was_killed_before_it_paid_or_kept_its_copy_is_not_behind(tmp_path, monkeypatch):
    consortium, keep_copy = Consortium(tmp_path, ("a", "b")), seat.keep_copy

    def all_but_b(releases, *rest):
        if releases.parent.name == "b":
            raise MemberError("A member was killed.")
        return keep_copy(releases, *rest)

    async def scenario():
        with monkeypatch.context() as patch, pytest.raises(MemberError, match="killed"):
            patch.setattr(seat, "keep_copy", all_but_b)
            await consortium.launch(MONTHLY)
        assert values_in(await consortium.launch(MONTHLY)) == list(range(20))
        assert not checkpoints(tmp_path)

    consortium.test(scenario)


def test_a_simulation_leaves_no_checkpoint(tmp_path):
    (spec := tmp_path / "release.toml").write_text(STUDY)
    sites = {site: write_patients(tmp_path / f"{site}.csv") for site in "ab"}
    done = in_process("simulate", spec, *site_options(sites), "--state", tmp_path / "state", "--out", tmp_path / "out")
    assert done.returncode == 0 and not checkpoints(tmp_path / "state/members"), done.stderr
