import bz2
import gzip
import io
import lzma
import re
import stat
import zipfile
from datetime import date, datetime

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from fedanon.core.errors import DataError
from fedanon.party.sources import stream
from fedanon.party.sources.mapping import Mapping
from fedanon.party.sources.parquet import write_frame
from fedanon.party.tables.read import read_site
from tests.support.releases import PERSON, SAMPLE_COLUMNS, column, release_of
from tests.support.samples import HEADINGS, LABELS, ROWS, as_csv, labels, read

RELEASE = release_of()
TABLE = [HEADINGS, *ROWS]
CLEAN = as_csv(TABLE)
TYPED = [
    ["p1", 39, 2139, 1234.5, date(2015, 3, 4), "Müller", "a"],
    ["p2", "> 89", 10001, 0.25, datetime(2016, 12, 31, 23, 59), "NA", "b"],
    ["p3", None, "02139", 12000, date(2015, 1, 13), "Ward, East", None],
    ["p4", 95.0, None, None, None, "None", "x"],
    ["p5", 0, 10001.0, 7.1, date(2015, 2, 1), 1, "y"],
    ["p6", None, None, None, None, None, "z"],
]


def respelled(spellings, **dialect):
    return as_csv([[spellings.get(cell, cell) for cell in row] for row in TABLE], **dialect)


def zipped(members):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


def workbook(**sheets):
    book, data = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(data)
    return data.getvalue()


SAVINGS = {
    "clean": CLEAN,
    "no last newline": CLEAN.rstrip(),
    **{f"separator {mark!r}": as_csv(TABLE, delimiter=mark) for mark in ";\t|"},
    **{f"line end {end!r}": as_csv(TABLE, lineterminator=end, quoting=1) for end in ("\r\n", "\r", "\r\r\n")},
    **{name: CLEAN.encode(name) for name in ("cp1252", "utf-8-sig", "utf-16", "utf-16-be", "utf-32")},
    **{kind.__name__: kind.compress(CLEAN.encode("utf-16")) for kind in (gzip, bz2, lzma)},
    "zip": zipped({"export.csv": CLEAN}),
    "title": 'sep=,\nPatients by age, "2015"\n\n' + CLEAN,
    "empty rows": as_csv([HEADINGS, [], *ROWS[:3], [""] * 7, [" "], *ROWS[3:], [], [""] * 7]),
    "rows of separators": as_csv([HEADINGS, *ROWS[:3], [""] * 7, *ROWS[3:]]),
    "index": as_csv([["", *HEADINGS], *([at, *row] for at, row in enumerate(ROWS))]),
    "row names of R": as_csv([HEADINGS, *([at, *row] for at, row in enumerate(ROWS, 1))]),
    "trailing separators": as_csv([HEADINGS, *([*row, ""] for row in ROWS)]),
    "other order": as_csv([row[::-1] for row in [HEADINGS, *ROWS[::-1]]]),
    "joined exports": as_csv([HEADINGS, *ROWS[:3], HEADINGS, *ROWS[3:]]),
    "totals": CLEAN + "Total,,,13241.85,,,\n\nExported on Monday,,,,,,\n",
    "German totals": CLEAN + "Gesamtergebnis,,,13241.85,,,\n",
    "row count": CLEAN + "(6 rows)\n",
    "headings": respelled({"age": " AGE ", "first_seen": "First Seen"}),
    "padding": respelled({"39": " 39 ", "Müller": "MU\u0308LLER\u00a0"}).replace(',"', ', "'),
    "floats": respelled({"39": "39.0", "1": "1.0", "02139": "2139"}),
    "thousands": respelled({"1234.5": "1,234.50", "12000": "12,000"}),
    "decimal commas": respelled({"1234.5": "1.234,5", "12000": "12.000", "0.25": "0,25", "7.1": "7,1"}, delimiter=";"),
    "day first": respelled({"2015-03-04": "04/03/2015", "2015-01-13": "13/01/2015", "2015-02-01": "1.2.2015"}),
    "excel": workbook(About=[["Read me"]], Data=[["Patients"], [], *([None, *row] for row in [HEADINGS, *TYPED])]),
}


@pytest.mark.parametrize("name", SAVINGS)
def test_every_saving_gives_the_same_table(tmp_path, name):
    assert sorted(labels(RELEASE, read(tmp_path, RELEASE, SAVINGS[name]).view)) == sorted(LABELS)


@settings(max_examples=15)
@given(st.integers(0, 60), st.sampled_from(["\n", "\r\n", "\r"]), st.sampled_from(["utf-8", "utf-16", "cp1252"]))
def test_blocks_may_end_anywhere(tmp_path_factory, shift, end, encoding):
    folder, text = tmp_path_factory.mktemp("blocks"), as_csv([HEADINGS, *ROWS * 200], lineterminator=end, quoting=1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stream, "CHUNK", 5000 + shift)
        assert sorted(labels(RELEASE, read(folder, RELEASE, text.encode(encoding)).view)) == sorted(LABELS * 200)
        with pytest.raises(DataError, match="row 1202, age"):
            read(folder, RELEASE, (text + "p7,abc,,,,," + end).encode(encoding))


def test_a_data_frame_arrives_as_parquet(tmp_path):
    frame = pd.DataFrame(TYPED, columns=HEADINGS).set_index("id").assign(extra=[[1]] * 6)
    frame = frame.astype({"note": "category"}).assign(first_seen=pd.to_datetime(frame["first_seen"]))
    write_frame(frame, tmp_path / "f")
    release = release_of(PERSON + SAMPLE_COLUMNS)
    assert labels(release, read_site(release, tmp_path / "f").view) == LABELS
    assert stat.S_IMODE((tmp_path / "f").stat().st_mode) == 0o600


@pytest.mark.parametrize("decimal", [None, ","])
def test_typed_columns(tmp_path, decimal):
    cells = {"id": [12345678901234.0, 7.0, 8.0], "x": pa.array([0.7, 1.234, float("nan")], pa.float32())}
    (tmp_path / "parts").mkdir()
    for at in range(3):
        pyarrow.parquet.write_table(pa.table(cells).slice(at, 1), tmp_path / f"parts/{at}.parquet")
    release = release_of(PERSON + column('type = "number"; min = 0; max = 2000; step = 0.1'))
    table = read_site(release, tmp_path / "parts", Mapping(decimal=decimal)).view
    assert table.ids.tolist() == ["12345678901234", "7", "8"]
    assert labels(release, table) == [("[0.7, 0.8)",), ("[1.2, 1.3)",), ("?",)]


def test_a_workbook_with_two_tables_needs_its_sheet(tmp_path):
    content = workbook(Old=TABLE[:2], New=TABLE)
    with pytest.raises(DataError, match="sheets Old, New"):
        read(tmp_path, RELEASE, content)
    assert len(read(tmp_path, RELEASE, content, sheet="new").view) == 6
    assert len(read_site(RELEASE, f"{tmp_path}/site.csv#Old").view) == 1


def test_a_text_in_a_workbook_never_rescales_a_number(tmp_path):
    release = release_of(column('type = "number"; min = 0; max = 2000; step = 1'))
    content = workbook(Data=[["x"], [1.234], ["2,5"]])
    with pytest.raises(DataError, match="decimal mark"):
        read(tmp_path, release, content)
    assert labels(release, read(tmp_path, release, content, decimal=",").view) == [("[1, 2)",), ("[2, 3)",)]


def test_a_file_with_none_of_the_columns_gets_one_message_that_quotes_no_row(tmp_path):
    with pytest.raises(DataError, match="`separator`") as caught:
        read(tmp_path, RELEASE, as_csv(TABLE, delimiter=" "))
    assert "\n" not in str(caught.value) and "02139" not in str(caught.value)


def test_a_workbook_keeps_its_row_numbers(tmp_path):
    with pytest.raises(DataError, match="row 5, age"):
        read(tmp_path, RELEASE, workbook(Empty=[], Data=[[], [], HEADINGS, [], ["p1", "abc"]]))


def test_an_error_in_a_workbook_is_noticed(tmp_path):
    data = read(tmp_path, RELEASE, workbook(Data=[*TABLE, ["p7", "#DIV/0!"]]))
    assert "show an error" in data.notices[0]
    assert not read(tmp_path, RELEASE, workbook(Data=TABLE)).notices


def test_no_rows_and_an_empty_column(tmp_path):
    for release in (RELEASE, release_of(PERSON + 'order_by = "cost"' + SAMPLE_COLUMNS)):
        assert len(read(tmp_path, release, as_csv([HEADINGS]), allow_empty=True).view) == 0
        data = read(tmp_path, release, as_csv([HEADINGS, ROWS[2]]))
        assert labels(release, data.view) == [LABELS[2]]
        assert "age: every value is missing" in data.notices[0]


def test_a_stated_encoding(tmp_path):
    release = release_of(column('type = "category"; values = ["Łódź"]'))
    with pytest.raises(DataError, match="not a declared value"):
        read(tmp_path, release, "x\nŁódź\n".encode("cp1250"))
    assert labels(release, read(tmp_path, release, "x\nŁódź\n".encode("cp1250"), encoding="cp1250").view) == [("Łódź",)]


def far_cell():
    book, data = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"], book.active["CL1048576"] = "age", 1
    book.save(data)
    return data.getvalue()


def constant_parquet():
    data = io.BytesIO()
    with pyarrow.parquet.ParquetWriter(data, pa.schema([("age", pa.null())])) as writer:
        writer.write_table(pa.table({"age": pa.nulls(40_000_000)}))
    return data.getvalue()


BROKEN = {
    "is empty": lambda: "",
    "is not a table": lambda: b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 20,
    "is JSON": lambda: '[{"age": 39}]',
    'no column "age"': lambda: as_csv(ROWS),
    'Did you mean "doctors"': lambda: respelled({"doctor": "doctors"}),
    'both headed "age"': lambda: respelled({"note": "age"}),
    "row 8: has 8 cells": lambda: CLEAN + "p7,39,02139,1,234.5,2015-03-04,NA,x\n",
    "row 8: has 3 cells": lambda: CLEAN + "p7,39,021",
    "row 2: a quoted cell does not close": lambda: CLEAN.replace('"said ""no"""', '"said no'),
    "row 8: a quoted cell does not close": lambda: CLEAN + 'p7,,,,,,"open\n' + "p8,,,,,,x\n" * 300_000,
    "row 1: is longer than the limit": lambda: "a" * 2**22,
    "row 8: is longer than the limit": lambda: CLEAN + "p7,,,,,," + "a" * (2**20 + 1) + "\n",
    "row 3: is longer than the limit": lambda: as_csv(TABLE[:2]) + "a" * 2**25,
    "limit of 1,000 characters": lambda: CLEAN + "p7,,,,," + "a" * 1001 + ",\n",
    "16,384 columns": lambda: ",".join(HEADINGS + ["a"] * 20_000) + "\n",
    "cut short": lambda: gzip.compress(CLEAN.encode())[:-20],
    "must hold one table": lambda: zipped({"a.csv": CLEAN, "b.csv": CLEAN}),
    "expands": lambda: gzip.compress(CLEAN.encode()) + gzip.compress(b"p7,39,,,,,a long note\n" * 10**6) * 500,
    "expands to": lambda: zipped({"xl/worksheets/sheet1.xml": b" " * 2**26}),
    "expands to over": constant_parquet,
    "2 GiB": far_cell,
    "cannot be read as a workbook": lambda: zipped({"xl/workbook.xml": "<"}),
    "cannot be read as Parquet": lambda: b"PAR1\x15" + bytes(100),
}


@pytest.mark.parametrize("message", BROKEN)
def test_a_broken_file_names_the_cause(tmp_path, message):
    with pytest.raises(DataError, match=re.escape(message)):
        read(tmp_path, RELEASE, BROKEN[message]())


@pytest.mark.parametrize("name", ["absent.csv", "."])
def test_no_file(tmp_path, name):
    with pytest.raises(DataError, match=re.escape(str(tmp_path))):
        read_site(RELEASE, tmp_path / name)


@given(st.sampled_from(["clean", "totals", "utf-16", "gzip", "zip"]), st.integers(0, 10**6), st.binary(max_size=4))
@example("utf-16", 381, b"\0")
def test_a_damaged_file_is_read_or_refused(tmp_path_factory, name, place, damage):
    content = SAVINGS[name] if isinstance(SAVINGS[name], bytes) else SAVINGS[name].encode()
    place %= len(content)
    try:
        data = read(tmp_path_factory.mktemp("damaged"), RELEASE, content[:place] + damage + content[place + 2 :])
    except DataError as error:
        assert "site.csv" in str(error)
    else:
        assert 5 <= data.view.counts.sum() <= 7
