"""A person whom version 0.1 released under another spelling of their id does not pass for new."""

import numpy as np
import openpyxl
import pytest

from fedanon.core.errors import DataError
from fedanon.core.outputs.view.admission import Proposal
from fedanon.party.books.ledger import Entry, Ledger
from fedanon.party.outputs.view.site import SiteView
from fedanon.party.tables.read import read_site
from fedanon.party.tables.table import Table, fingerprints
from tests.support.ledger_world import NEW


def ledger_with(folder, *views, source="", has_rows=False):
    """Version 0.1 stored no rows."""
    ledger = Ledger(folder, "stays", source)
    for number, ids in enumerate(views):
        entry = Entry(Proposal(f"r{number}", ("a", "b"), "x"), (), "stays", "", "first", "id", state="finished")
        ledger.record(entry, fingerprints(np.array(list(map(str, ids)), object)).tobytes(), ledger.all_entries())
        if has_rows:
            ledger.store_rows(entry.proposal.id, {"counts": b""})
    return ledger


def offered(ledger, ids):
    codes = {name: np.zeros(len(ids), np.int32) for name in NEW.columns}
    table = Table(codes, np.ones(len(ids), np.int64), np.array(list(map(str, ids)), object))
    return len(SiteView(NEW, table, ledger).held.persons)


@pytest.mark.parametrize(
    ("then", "now"),
    [
        (["123"], ["00000123"]),
        (["12345678"], ["012-34-5678"]),
        (["123"], ["123", "00000123"]),  # rows of one person in two formats
        (["-1,23457e+18"], ["-1234567890123456789"]),
        (["-1.2345678901234568e+18"], ["-1234567890123456789"]),  # a double in Parquet
        (["-1.234568e+18"], ["-1234567890123456789"]),  # a float32 there
        (["1.2345678e7"], ["12345678"]),  # as Spark writes a double to CSV
        (["2.0e7"], ["20000000"]),
        (["1.23456792e8"], ["123456792"]),
        (["123456792"], ["123456789"]),
        (["16777215", "16777216"], ["16777215", "16777216", "16777217"]),
        (["123456784", "123456792"], range(123456784, 123456793)),  # no id of the view is absent
    ],
)
def test_a_respelled_id_stops_a_view_of_new_persons(tmp_path, then, now):
    with pytest.raises(DataError, match="would pass for new"):
        offered(ledger_with(tmp_path, ["7", *then]), ["7", *now])


def test_a_view_with_ids_in_full_does_not_vouch_for_another(tmp_path):
    with pytest.raises(DataError, match="rounded"):
        offered(ledger_with(tmp_path, [123456792], [555555555]), [123456789, 555555555])


@pytest.mark.parametrize(
    ("then", "now"),
    [
        (["123", "7", "007", "-1,23457e+18"], ["123", "007", "0009", "-2234567890123456789"]),
        (range(123456700, 123456793), range(123456793, 123456900)),  # ids count on, and all earlier persons have left
        ([123456792, 555555555], [123456789, 555555555]),
    ],
)
def test_ids_that_were_read_rightly_stop_nothing(tmp_path, then, now):
    assert offered(ledger_with(tmp_path, then), now) == len(now)


def test_a_later_version_told_such_ids_apart(tmp_path):
    ledger = ledger_with(tmp_path, ["123", "123456792"], has_rows=True)
    assert offered(ledger, ["123", "0123", "123456789"]) == 3
    with pytest.raises(DataError, match="leading zeros"):
        offered(ledger, ["0123"])


def test_a_workbook_that_shows_zeros_is_refused_though_its_earlier_persons_have_left(tmp_path):
    def view_of(form, *earlier):
        book, path = openpyxl.Workbook(), tmp_path / "stays.xlsx"
        book.active.append(["id", "age", "diagnosis"])
        book.active.append([456, 30, "flu"])
        book.active["A2"].number_format = form
        book.save(path)
        (state := tmp_path / f"{form}{len(earlier)}").mkdir()
        return SiteView(NEW, read_site(NEW, path).view, ledger_with(state, earlier, source=path))

    with pytest.raises(DataError, match="pass for new at another site"):
        view_of("00000000", "123")
    assert len(view_of("General", "123").held.persons) == 1
    assert len(view_of("00000000", "00000123", "00000456").held.persons) == 1
