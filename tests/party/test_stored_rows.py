"""A view that stopped is finished from the rows that the ledgers stored."""

import io
import sqlite3
from collections import Counter
from contextlib import closing

import pandas as pd
import pytest

from fedanon.core.errors import DataError, RefusedError
from fedanon.core.outputs.view.tree.grow import RootRefusal
from fedanon.party.books.ledger import Ledger
from fedanon.party.books.view_rows import ViewRows
from fedanon.party.outputs.view.site import SiteView
from fedanon.party.tables.table import fingerprints
from tests.support.commands import in_process, site_options
from tests.support.ledger_world import (
    ALL,
    COLUMNS,
    FEBRUARY,
    JANUARY,
    NEW,
    Stop,
    persons_in,
    publish,
    release,
    states,
    stop_at,
)
from tests.support.releases import PERSON


def ledgers(state):
    return [Ledger(state / site, "data") for site in JANUARY]


def stop(state, spec=NEW, step="view/level 2"):
    with pytest.raises(Stop):
        publish(state, spec, JANUARY, alter=stop_at(step))
    return ledgers(state)[0].entries()[-1].proposal.id


@pytest.mark.parametrize("step", ["view/link", "view/level 2"])
def test_a_stopped_run_of_new_persons_is_finished_first_and_later_persons_come_next(tmp_path, step):
    spec = release('k = 5\npersons = "new"\nrandomness = 0\nmeans = false')
    unbroken = [publish(tmp_path / "unbroken", spec, month) for month in (JANUARY, FEBRUARY)]
    stop(tmp_path, spec, step)
    first, second = publish(tmp_path, spec, FEBRUARY), publish(tmp_path, spec, FEBRUARY)
    assert [first.files, second.files] == [view.files for view in unbroken]
    assert (persons_in(first), persons_in(second)) == (80, 30)
    assert (first.notes, second.notes) == ({"from_stored_rows": True}, {})


@pytest.mark.parametrize("scope", ["federation", "site", None])
def test_a_retry_needs_no_readable_export_but_any_other_run_does(tmp_path, scope):
    spec, broken = release(scope=scope), FEBRUARY | {"b": DataError("b.csv is gone")}
    stop(tmp_path, spec)
    assert publish(tmp_path, spec, broken).files == publish(tmp_path / "unbroken", spec, JANUARY).files
    with pytest.raises(DataError, match="is gone"):
        publish(tmp_path, spec, broken)


@pytest.mark.parametrize("method", ["record", "settle"])
def test_a_run_that_stopped_between_two_sites_writes_is_finished_too(tmp_path, monkeypatch, method):
    real, calls = getattr(SiteView, method), []

    def only_once(*arguments, **options):
        if calls:
            raise Stop
        calls.append(real(*arguments, **options))

    with monkeypatch.context() as patch, pytest.raises(Stop):
        patch.setattr(SiteView, method, only_once)
        publish(tmp_path, NEW, JANUARY)
    assert len({tuple(states(tmp_path, site)) for site in JANUARY}) == 2
    assert [persons_in(publish(tmp_path, NEW, FEBRUARY)) for _ in range(2)] == [80, 30]


def test_another_release_cannot_pass_over_a_stopped_view_until_every_officer_abandons_it(tmp_path):
    view, other = stop(tmp_path), release('k = 6\npersons = "new"')
    for ledger in ledgers(tmp_path):
        with pytest.raises(RefusedError, match=r"stopped before it was delivered.*--abandon"):
            publish(tmp_path, other, FEBRUARY)
        assert ledger.abandon(view) and not ledger.with_rows()
        with pytest.raises(RefusedError, match="has abandoned this view"):
            publish(tmp_path, NEW, JANUARY)
    assert persons_in(publish(tmp_path, other, FEBRUARY)) == 30
    assert not ledgers(tmp_path)[0].abandon(ledgers(tmp_path)[0].entries()[-1].proposal.id)


def test_without_its_rows_a_stopped_view_needs_the_export_that_it_read(tmp_path):
    ledgers(tmp_path)[1].drop_rows(stop(tmp_path))
    with pytest.raises(RefusedError, match="restore the export"):
        publish(tmp_path, NEW, FEBRUARY)
    assert persons_in(publish(tmp_path, NEW, FEBRUARY | {"b": JANUARY["b"]})) == 80
    assert not ledgers(tmp_path)[1].with_rows()


def test_the_ledger_keeps_each_persons_values_fingerprint_and_class_until_they_are_dropped(tmp_path):
    view = pd.read_csv(io.BytesIO(publish(tmp_path, release(scope="site"), JANUARY).files["view.csv"]))
    found = Counter()
    for ledger, table in zip(ledgers(tmp_path), JANUARY.values(), strict=True):
        [name] = ledger.with_rows()
        rows = ViewRows.unpacked(ledger.rows(name))
        assert rows.persons.tolist() == fingerprints(table.ids).tolist()
        diagnoses = [["cold", "flu", "gout", "HIV"][code] for code in rows.table.codes["diagnosis"]]
        found.update(zip(rows.classes.tolist(), diagnoses, strict=True))
        ages = table.codes["age"].astype("u1").tobytes()
        assert ages in ledger.path.read_bytes() and table.ids[0].encode() not in ledger.path.read_bytes()
        ledger.drop_rows(name)
        assert ages not in ledger.path.read_bytes()
    assert found == Counter(zip(view["class"], view["diagnosis"], strict=True))


def test_a_site_cannot_be_told_to_read_the_rows_of_another_release(tmp_path):
    view = stop(tmp_path, step="view/link")
    for spec, expected in ((NEW, JANUARY), (ALL, FEBRUARY)):
        site = SiteView(spec, FEBRUARY["b"], ledgers(tmp_path)[1])
        site.use_stored(view)
        assert len(site.held.table) == len(expected["b"])


def test_when_nobody_is_new_the_refusal_says_so_and_no_rows_stay(tmp_path):
    publish(tmp_path, ALL, JANUARY)
    with pytest.raises(RootRefusal, match="too few persons may be new"):
        publish(tmp_path, NEW, JANUARY)
    assert [len(ledger.with_rows()) for ledger in ledgers(tmp_path)] == [1, 1, 1]


def test_the_command_finishes_a_stopped_view_though_one_export_has_grown_and_one_is_gone(tmp_path):
    (spec := tmp_path / "r.toml").write_text(f'name = "n"\n{PERSON}{COLUMNS}[view]\nk = 5\npersons = "new"')
    sites, state = {"a": tmp_path / "a.csv", "b": tmp_path / "b.csv"}, tmp_path / "state"

    def export(site, persons):
        sites[site].write_text("id,age,diagnosis\n" + "".join(f"{one},{one % 100},flu\n" for one in persons))

    def simulate(out):
        return in_process("simulate", spec, *site_options(sites), "--state", state, "--out", tmp_path / out).stdout

    export("a", range(20))
    export("b", range(100, 120))
    assert "40 persons" in simulate("lost")
    # As if a had been killed just before it saw the signatures.
    with closing(sqlite3.connect(state / "members/a/state/views.sqlite")) as database, database:
        database.execute("UPDATE views SET state = 'started'")
    export("b", range(100, 130))
    sites["a"].unlink()
    assert "40 persons" in (summary := simulate("retry")) and "later persons come in the next run" in summary
    assert (tmp_path / "retry/view.csv").read_bytes() == (tmp_path / "lost/view.csv").read_bytes()
    export("a", range(27))
    assert "17 persons" in simulate("next")
