"""Nothing is read of a person who has withdrawn, and a stopped view that holds one waits for the officer."""

import sqlite3
from contextlib import closing

import pytest

from fedanon.core.errors import DataError, InputError, RefusedError
from fedanon.core.outputs.view import run
from fedanon.core.release.load import release_from_toml
from fedanon.party.officer import Officer
from fedanon.party.prepare.check import dry_run
from fedanon.party.sources.mapping import Mapping
from fedanon.party.tables.read import read_site
from tests.support.commands import in_process, site_options
from tests.support.federation import Federation
from tests.support.ledger_world import ALL, COLUMNS, NEW, Stop, persons_in, release, stop_at
from tests.support.world import World

STATISTICS = '[statistics]\nepsilon = 1.0\nsites_per_person = 1\n[[statistics.query]]\nname = "n"\nkind = "count"\n'
BOTH = release("k = 5\n" + STATISTICS)
ROWS = "id,age,diagnosis\nP1,30,flu\n007,31,flu\np1,999,no such thing\np3,32,gout\n"


def site(tmp_path, listed, more=""):
    (tmp_path / "rows.csv").write_text(ROWS)
    (tmp_path / "gone.txt").write_bytes(listed)
    (path := tmp_path / "site.toml").write_text(f'source = "rows.csv"\nwithdrawn = "gone.txt"\n{more}')
    return path


@pytest.mark.parametrize(
    "listed", [b"p1", b' P1 \r\n\r\n"p1"\r\n', "\ufeffp1\n".encode(), "p1\r\n".encode("utf-16"), b"p1\r", b'"p1";;\n;;']
)
def test_no_part_reads_a_listed_person_and_check_accounts_for_their_rows(tmp_path, listed):
    found = dry_run(BOTH, site(tmp_path, listed))
    assert not found.errors and len(found.data.tables) == 2
    assert all(table.ids.tolist() == ["007", "p3"] for table in found.data.tables.values())
    for account in found.accounts.values():
        assert {one.cause: one.rows for one in account.dropped} == {"withdrawn": 2, "further rows": 0}


def test_an_unknown_id_is_a_notice_that_gives_only_its_line(tmp_path):
    [notice] = read_site(ALL, site(tmp_path, b"p1\n\nstranger")).notices
    assert "gone.txt line 3: no row has this id" in notice and "stranger" not in notice


@pytest.mark.parametrize(
    ("listed", "cause"),
    [(b"7", "leading zeros"), (b"p3;2024-01-01", "further column"), (b"1.2E+11", "rounded")]
    + [(line, "further column") for line in (b"0,p3", b'"Smith, Ann";"P3"', b"p3 Ann Smith", b"MRN: 7", b"x|0 07")],
)
def test_an_id_that_may_have_been_spoilt_stops_the_release(tmp_path, listed, cause):
    with pytest.raises(DataError, match=cause):
        read_site(ALL, site(tmp_path, listed))


def test_a_list_that_is_gone_stops_the_release(tmp_path):
    with pytest.raises(DataError, match="withdrawn persons"):
        read_site(ALL, site(tmp_path, b"").with_name("rows.csv"), Mapping(withdrawn=str(tmp_path / "lost.txt")))


def test_a_release_without_person_cannot_get_round_the_list(tmp_path):
    with pytest.raises(DataError, match="withdrawn_by"):
        read_site(release(scope=None), site(tmp_path, b"p1"))
    assert read_site(release(scope=None), site(tmp_path, b"p1", 'withdrawn_by = "id"')).view.counts.sum() == 2


def test_a_list_of_record_numbers_drops_all_rows_of_their_persons(tmp_path):
    (tmp_path / "numbered.csv").write_text("mrn,id,age,diagnosis\n1,x,30,flu\n2,x,30,flu\n3,y,31,flu\n")
    (tmp_path / "gone.txt").write_text("2")
    mapping = Mapping(withdrawn=str(tmp_path / "gone.txt"), withdrawn_by="mrn")
    assert read_site(ALL, tmp_path / "numbered.csv", mapping).view.ids.tolist() == ["y"]


class Sites:
    """Real node files and officers, with the protocol in memory."""

    def __init__(self, folder):
        self.homes = {name: home for name, home in Federation(folder).homes.items() if name != "hub"}
        for place, home in enumerate(self.homes.values()):
            rows = "".join(f"p{place}-{one},{one * 3},flu\n" for one in range(20))
            (home.path / "rows.csv").write_text("id,age,diagnosis\n" + rows.replace("-", "x"))
            (home.path / "gone.txt").write_text("")
            dataset = 'source = "rows.csv"\npolicy = {}\nmapping = { withdrawn = "gone.txt", withdrawn_by = "id" }'
            home.node_file.write_text(f'coordinator = "hub:1"\n[datasets.p]\n{dataset}')
        self.first = next(iter(self.homes.values()))
        self.officer = Officer(self.first, "Ann")
        [self.book] = self.officer.books.all()

    def withdraw(self, *ids):
        (self.first.path / "gone.txt").write_text("\n".join(ids))

    def publish(self, spec, **options):
        async def protocol(ctx):
            site = None
            if home := self.homes.get(ctx.me):
                site = Officer(home, "").books.dataset(self.book.dataset)._read(spec, home.state)["view"]
            admitted = await run.admit_view(ctx.step("admit"), spec, site, self.first.path.parent / ctx.me / "state")
            published = await run.publish_view(ctx.step("view"), spec, site, admitted)
            run.conclude_view(site)
            return published

        return persons_in(World(list(self.homes), **options).run(protocol)["coordinator"])


@pytest.mark.parametrize(("spec", "held"), [(NEW, 1), (release(scope=None), None)])
def test_a_stopped_view_waits_for_the_officer_after_each_withdrawal(tmp_path, spec, held):
    sites = Sites(tmp_path)
    with pytest.raises(Stop):
        sites.publish(spec, alter=stop_at("view/level 2"))
    sites.withdraw("p0x1", "stranger")
    found = sites.officer.withdrawals.of(sites.book)
    assert (found.persons, [(view.persons, view.waits) for view in found.views]) == (2, [(held, True)])
    sites.officer.overrides.grant(sites.book, spec.digest, "does not help")
    with pytest.raises(RefusedError, match=r"since withdrawn.*--finish"):
        sites.publish(spec)
    sites.officer.withdrawals.finish_unchanged(sites.book, found.views[0])

    sites.withdraw("p0x1", "p0x2")
    (sites.first.path / "rows.csv").unlink()
    with pytest.raises(RefusedError, match="since withdrawn"):
        sites.publish(spec)
    code = found.views[0].code
    assert "waits for --finish" in in_process("ledger", sites.first.path).stdout
    assert "waits for --finish" not in in_process("ledger", sites.first.path, "--finish", code, "--yes").stdout
    assert sites.publish(spec) == 20 * len(sites.homes)
    assert [entry["event"] for entry in sites.officer.audit.entries()].count("finish despite withdrawal") == 2
    with pytest.raises(InputError, match="does not wait"):
        sites.officer.withdrawals.finish_unchanged(sites.book, sites.officer.withdrawals.of(sites.book).views[0])


def test_a_stopped_view_that_holds_nobody_listed_goes_on(tmp_path):
    sites = Sites(tmp_path)
    sites.withdraw("p0x1")
    with pytest.raises(Stop):
        sites.publish(NEW, alter=stop_at("view/level 2"))
    assert not sites.officer.withdrawals.of(sites.book).views
    assert sites.publish(NEW) == 20 * len(sites.homes) - 1


def test_a_simulation_can_finish_a_view_after_its_refusal(tmp_path):
    person = '[person]\nid = "id"\nscope = "site"\n'
    (spec := tmp_path / "r.toml").write_text(f'name = "n"\n{person}{COLUMNS}[view]\nk = 5')
    (tmp_path / "b.csv").write_text("id,age,diagnosis\n" + "".join(f"{one},{one},flu\n" for one in range(20)))
    sites, state = {"a": site(tmp_path, b""), "b": tmp_path / "b.csv"}, tmp_path / "state"
    (tmp_path / "rows.csv").write_text(sites["b"].read_text())
    command = ["simulate", spec, *site_options(sites), "--state", state, "--out"]
    in_process(*command, tmp_path / "lost")
    with closing(sqlite3.connect(state / "members/b/state/views.sqlite")) as database, database:
        database.execute("UPDATE views SET state = 'started'")
        [(view,)] = database.execute("SELECT id FROM views")
    (tmp_path / "gone.txt").write_text("3")
    assert "since withdrawn" in in_process(*command, tmp_path / "refused").stderr
    in_process("ledger", state, "--finish", view[:12], "--yes")
    assert "40 persons" in in_process(*command, tmp_path / "finished").stdout


def test_an_override_shows_how_many_patients_it_could_expose_and_is_recorded(tmp_path):
    sites = Sites(tmp_path)
    sites.publish(ALL)
    rows = "".join(f"p0x{one},{one},{'HIV' if one == 9 else 'gout' if one == 25 else 'flu'}\n" for one in range(5, 30))
    (sites.first.path / "rows.csv").write_text("id,age,diagnosis\n" + rows)
    text = f'name = "two"\n[person]\nid = "id"\nscope = "federation"\nconfirm = []\n{COLUMNS}[view]\nk = 4\n'
    price = sites.officer.overrides.price(sites.book, release_from_toml(text))
    assert (price.published, price.in_both, price.joinable) == (20, 15, 1)
    assert sites.officer.overrides.price(sites.book, NEW).in_both == 0
    (spec := tmp_path / "two.toml").write_text(text)
    for given, most in ((spec, 15), ("ab" * 32, 20)):
        said = in_process("ledger", sites.first.path, "--override", given, "--reason", "why").stdout
        assert f"Up to {most} of this site's patients" in said and "a follow-up" in " ".join(said.split())
    assert len(sites.book.ledger.overrides()) == 2
    (sites.first.path / "rows.csv").unlink()
    price = sites.officer.overrides.price(sites.book, NEW)
    assert (price.published, price.in_both) == (20, None) and "cannot be read" in price.unread
