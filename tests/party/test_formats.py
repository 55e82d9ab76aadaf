"""One table gives the same rows, whatever holds it."""

import importlib.util
import os
import sqlite3
import tarfile
import uuid
from datetime import UTC, date, datetime
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet
import pytest

from fedanon.core.errors import DataError
from fedanon.core.release.load import release_from_toml
from fedanon.party.sources import engines
from fedanon.party.sources.extract import extract
from fedanon.party.sources.mapping import Mapping
from fedanon.party.tables.read import read_site
from tests.support.formats import FILES, saved
from tests.support.samples import labels

pytestmark = pytest.mark.xdist_group("engines")
RELEASE = """
name = "formats"
view.k = 2
person = { id = "id", scope = "site", order_by = "until", keep = "last" }
columns.born = { role = "quasi", type = "date", min = 1930-01-01, max = 2024-12-31 }
columns.seen = { role = "quasi", type = "date", min = 2020-01-01, max = 2025-12-31 }
columns.temp = { role = "quasi", type = "number", min = 30, max = 45, step = 0.1 }
columns.smoker = { role = "quasi", type = "category", values = ["false", "true"] }
"""
LONG = 9_007_199_254_740_993
TABLE = pa.table(
    {
        "id": [LONG, LONG, LONG - 1, -LONG, 5],
        "until": [date(9999, 12, 31), *[date(2020, 1, 1)] * 4],
        "born": [date(1931, 2, 3), date(1999, 1, 1), date(1960, 1, 1), None, date(2000, 1, 1)],
        "seen": pa.array([datetime(2025, 1, 1, hour, tzinfo=UTC) for hour in (1, 2, 12, 4, 5)]).cast(
            pa.timestamp("us", "America/New_York")
        ),
        "temp": [36.6, 40.0, 37.0, None, 38.0],
        "smoker": [True, False, False, True, True],
        "optout": [False, False, False, False, True],
    }
)


def texts(source, name, **mapping):
    cells = extract(str(source), [name], Mapping(**mapping)).columns[name]
    return cells.texts.take(cells.index).to_pylist()


@pytest.mark.parametrize("kind", [*FILES, "sqlite", "duckdb", "postgres", "spark"])
def test_every_source_gives_the_same_rows(kind, tmp_path, request):
    source = saved(tmp_path, kind, TABLE) if kind in FILES else request.getfixturevalue("store")(kind, TABLE)
    release = release_from_toml(RELEASE)
    for zone, night, opted_out in (("America/New_York", "2024-12-31", "t"), (None, "2025-01-01", "1")):
        site = read_site(release, source, Mapping(timezone=zone, where_not={"optout": [opted_out]}))
        assert dict(zip(site.view.ids, labels(release, site.view), strict=True)) == {
            str(LONG): ("1931-02-03", night, "[36.6, 36.7)", "true"),
            str(LONG - 1): ("1960-01-01", "2025-01-01", "[37, 37.1)", "false"),
            str(-LONG): ("?", night, "?", "true"),
        }
        assert any("`timezone`" in notice for notice in site.notices) == (zone is None)


def test_sparks_end_of_time_is_not_1816(tmp_path):
    path = saved(tmp_path, "int96", pa.table({"until": [datetime(9999, 12, 31), None]}))
    assert [text[:10] for text in texts(path, "until")] == ["9999-12-31", ""]


@pytest.mark.parametrize("kind", ["sav", "zsav", "dta"])
def test_a_labelled_value_is_read_as_the_release_declares_it(kind, tmp_path):
    table = pa.table({"sex": [1, 2, 9], "ward": [1, 2, 2], "age": [30, 90, 99], "consent": [1, 1, 1]})
    named = {
        "sex": {1: "Male", 2: "Female", 9: "Not asked"},
        "ward": {1: "Other", 2: "Other"},
        "age": {90: "90 or over", 99: "Not asked"},
        "consent": {1: "Given"},
    }
    path = saved(tmp_path, kind, table, variable_value_labels=named)
    release = release_from_toml("""
        name = "labels"
        view.k = 2
        columns.sex = { role = "quasi", type = "category", values = ["Male", "Female"] }
        columns.ward = { role = "quasi", type = "category", values = [1, 2] }
        columns.age = { role = "quasi", type = "number", min = 0, max = 100 }
    """)
    for consent in ("given", "1"):
        site = read_site(release, path, Mapping(missing=["Not asked"], where={"consent": [consent]}))
        assert labels(release, site.view) == [("Male", "1", "30"), ("Female", "2", "90"), ("?", "2", "?")]


def test_missing_codes_and_statas_periods(tmp_path):
    assert texts(saved(tmp_path, "sav", pa.table({"x": [1, 99]}), missing_ranges={"x": [99]}), "x") == ["1", ""]
    table, forms = pa.table({"m": [-1.0, 660.0], "q": [0.0, 221.0]}), {"m": "%tm", "q": "%tq"}
    path = saved(tmp_path, "dta", table, variable_format=forms)
    assert texts(path, "m") + texts(path, "q") == ["1959-12", "2015-01", "1960-Q1", "2015-Q2"]


def test_a_sas_table_with_its_dates_missing_codes_and_catalog(tmp_path):
    """pyreadstat writes neither kind of file, so these were made with ReadStat's C library. Rows are compressed."""
    pytest.importorskip("pyreadstat", reason="the readstat extra is not installed")
    with tarfile.open(Path(__file__).parents[1] / "support" / "sas.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    table, catalog = tmp_path / "stays.sas7bdat", tmp_path / "formats.sas7bcat"
    expected = {
        "id": ["123456789012", "2", "3"],
        "town": ["Zürich", "", "Bern"],
        "born": ["1931-02-03", "1960-01-01", "2000-01-01"],  # DATE9.
        "seen": ["2024-12-31T23:30:00", "", "2025-01-01T01:30:00"],  # DATETIME20.
        "temp": ["36.6", "37", ""],  # the last is .A
        "sex": ["Male", "Female", "9"],
        "ward": ["Surgery", "Medicine", "C"],
    }
    assert {name: texts(table, name) for name in expected} == expected
    catalog = catalog.rename(table.with_suffix(".sas7bcat"))
    assert texts(table, "sex") == expected["sex"]
    catalog.unlink()
    assert texts(table, "sex") + texts(table, "ward") == ["1", "2", "9", "A", "B", "C"]


def test_a_damaged_file_and_an_absent_extra_are_named(tmp_path, monkeypatch):
    path = tmp_path / "site.sav"
    path.write_bytes(b"$FL2@(#) SPSS DATA FILE")
    if importlib.util.find_spec("pyreadstat"):
        with pytest.raises(DataError, match="cannot be read as a file of SPSS"):
            texts(path, "x")
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(DataError, match=r'pip install "fedanon\[readstat\]"'):
        texts(path, "x")


def test_an_excel_id_is_read_as_it_is_shown(tmp_path):
    book = openpyxl.Workbook()
    book.active["C3"], book.active["D3"] = "id", "x"
    for row, (value, form) in enumerate([(123, "00000000"), (45, "General"), (12345678, r"000\-00\-0000")], 4):
        book.active.cell(row, 3, value).number_format = form
        book.active.cell(row, 4, 2.5).number_format = "00"
    book.save(path := tmp_path / "site.xlsx")
    assert (texts(path, "id"), texts(path, "x")) == (["00000123", "45", "012-34-5678"], ["2.5"] * 3)


def test_parquet_with_uuids_and_partitions(tmp_path):
    ids = [uuid.UUID(int=7), uuid.UUID(int=2**127), None]
    table = pa.table({"id": pa.array([one and one.bytes for one in ids], pa.uuid()), "ward": ["A/B", "C", None]})
    pyarrow.parquet.write_to_dataset(table, tmp_path, partition_cols=["ward"])
    rows = zip(texts(tmp_path, "id"), texts(tmp_path, "ward"), strict=True)
    assert list(rows) == [(str(ids[0]), "A/B"), (str(ids[1]), "C"), ("", "")]
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(DataError, match="may hold deleted rows"):
        texts(tmp_path, "id")


def test_a_materialized_view(postgres):
    import psycopg

    with psycopg.connect(postgres) as connection:
        connection.execute("CREATE MATERIALIZED VIEW cohort AS SELECT 7 AS x")
    assert texts(f"{postgres}#cohort", "x") == texts(f"{postgres}#public.cohort", "x") == ["7"]


def test_sqlite_in_wal_mode_in_a_read_only_folder(tmp_path, monkeypatch):
    pytest.importorskip("ibis")
    connection = sqlite3.connect(path := tmp_path / "site.db")
    connection.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t (x TEXT); INSERT INTO t VALUES ('a')")
    connection.close()
    monkeypatch.setattr(engines.os, "access", lambda place, mode: mode != os.W_OK)  # root may write anywhere
    assert texts(path, "x") == ["a"]
    assert os.listdir(tmp_path) == ["site.db"]
    (tmp_path / "site.db-wal").write_bytes(b"changes")
    with pytest.raises(DataError, match="read-only folder"):
        texts(path, "x")
