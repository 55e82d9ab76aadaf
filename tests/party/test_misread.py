"""Cells that look like one value and mean another."""

import pyarrow as pa
import pytest

from fedanon.core.errors import DataError
from fedanon.core.release.load import release_from_toml
from fedanon.party.sources.extract import extract
from fedanon.party.sources.mapping import Mapping
from fedanon.party.tables.read import read_site
from tests.support.formats import saved
from tests.support.releases import one_column, statistics_text
from tests.support.samples import labels, read, read_cells

AGE = 'type = "number"; min = 0; max = 90; top_coded = true'
DAY = 'type = "date"; min = 1940-01-01; max = 2030-12-31'
ICD = 'type = "category"; values = ["E11", "E88.09", "T40.7", "T40.6X1A", "V27.0"]'


@pytest.mark.parametrize("rounded", ["-1.23457E+18", "1,2E+15", "+4E+15", "-9.007199254740992E15"])
def test_a_rounded_id_is_unusable(tmp_path, rounded):
    with pytest.raises(DataError, match="no usable id"):
        read(tmp_path, one_column(AGE), f"id;x\n{rounded};1\n")


def test_a_float32_cannot_hold_a_long_id(tmp_path):
    table = pa.table({"id": pa.array([123456789.0, 123456790.0, None], pa.float32()), "x": [1, 2, 3]})
    with pytest.raises(DataError, match=r"1\.23456792e\+8.* no usable id"):
        read_site(one_column(AGE), saved(tmp_path, "parquet", table))


@pytest.mark.parametrize("listed", ["t", "1", "Yes", True])
def test_an_opt_out_matches_in_every_spelling(tmp_path, listed):
    (path := tmp_path / "a.csv").write_text("x,out\n" + "a,t\na,TRUE\na,1.0\na,Y\na,WAHR\nb,f\nb,0\nb,\nb,unknown\n")
    found = extract(str(path), ["x"], Mapping(where_not={"out": [listed]}))
    assert (found.columns["x"].texts.to_pylist(), found.size, found.notices) == (["b"], 4, ())


def test_among_codes_1_is_not_t(tmp_path):
    (path := tmp_path / "a.csv").write_text("x,ward\na,1\nb,2\nc,T\n")
    assert extract(str(path), ["x"], Mapping(where={"ward": ["1"]})).size == 1
    alone = extract(str(path), ["x"], Mapping(where={"ward": ["1"]}), alone=True)
    assert alone.size == 2 and 'also matches "t"' in alone.notices[0]


def test_the_noise_of_floats_is_not_read(tmp_path):
    assert read_cells(tmp_path, AGE, ["5.397605346934028e-79", "33.999999999999996"]) == ["0", "34"]
    cells = ["36.599998474121094", "36.5999984741211", "36.59999", "36.5999991"]
    bins = read_cells(tmp_path, 'type = "number"; min = 30; max = 45; step = 0.1', cells)
    assert bins == ["[36.6, 36.7)"] * 2 + ["[36.5, 36.6)"] * 2


def test_day_numbers_from_1960(tmp_path):
    assert read_cells(tmp_path, DAY, ["19725", "-1"], date_format="sas") == ["2014-01-02", "1959-12-31"]
    with pytest.raises(DataError, match='"sas" and "stata" from 1960'):
        read_cells(tmp_path, DAY, ["19725"])


def test_a_time_zone_moves_only_times_that_state_theirs(tmp_path):
    cells = ["2024-06-30T22:30:00Z", "2024-12-31T22:30:00.5Z", "2024-12-31 23:30", "9999-12-31 23:00-05", "1 May 2020"]
    days = read_cells(tmp_path, DAY, cells, timezone="Europe/Berlin", missing=["9999-12-31"])
    assert days == ["2024-07-01", "2024-12-31", "2024-12-31", "?", "2020-05-01"]
    with pytest.raises(ValueError, match="no known time zone"):
        Mapping(timezone="Berlin")


def test_icd9_is_not_read_as_icd10(tmp_path):
    assert read_cells(tmp_path, ICD, ["e8809", "E11."]) == ["E88.09", "E11"]
    for misplaced in ("E880.9", "E1.1"):
        with pytest.raises(DataError, match=r"is not a declared value\. Fix"):
            read_cells(tmp_path, ICD, [misplaced], retired_codes="ancestor")
    release = one_column(ICD + '; outside = "missing"')
    for cells, is_named in (("V27.0\n2,250.00", True), ("V27.0", True), ("V27.0\n2,E11", False)):
        notices = read(tmp_path, release, f"id,x\n1,{cells}\n").notices
        assert any("looks like ICD-9" in notice for notice in notices) == is_named


def test_a_retired_code_is_read_as_its_ancestor_on_request(tmp_path):
    with pytest.raises(DataError, match="retired_codes") as refusal:
        read_cells(tmp_path, ICD, ["T40.7X1A"])
    assert "T40.6" not in str(refusal.value)
    site = read(tmp_path, release := one_column(ICD), "id,x\n1,T40.7X1A\n", retired_codes="ancestor")
    assert labels(release, site.view) == [("T40.7",)] and site.notices[0].endswith("ancestor: 1.")


@pytest.mark.parametrize(
    ("others", "person"),
    [
        (b"x\n3\n", b"1;2;3\n" * 3),
        (b"x\n3\n", b"1,5\n"),
        (b"x,y;z\n3,4\n", b"9,1;2;x;4\n"),
        (b"x,y\n3,4\n", b"9," + b"\1\2" * 50 + b"\n"),
        (b"x,y\n3,4\n", b"9," + b"\0a" * 500 + b"\n"),
        (b'"x","y"\n"2",3,\n', b'"1",9,1\n'),
    ],
)
def test_no_row_changes_how_statistics_split_the_others(tmp_path, others, person):
    columns = {"x": {"type": "number", "min": 0, "max": 9}}
    release = release_from_toml(statistics_text({"kind": "count", "by": ["x"]}, columns=columns))
    headings, rows = others.split(b"\n", 1)
    for content in (others, headings + b"\n" + person + rows):
        assert labels(release, read(tmp_path, release, content).statistics).count(("3",)) == 1


def test_a_run_counts_stand_ins(tmp_path):
    (notice,) = read(tmp_path, one_column(AGE), "id,x\n1,999\n2,9999\n3,95\n").notices
    assert "stand-ins for no value: 2." in notice and "`missing`" in notice
