"""Exports that lose, invent or keep persons unless they are read with care. Each goes through `fedanon check`."""

import json
import re
import tarfile
from datetime import date
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pyreadstat
import pytest

from fedanon.core.release.load import release_from_toml
from fedanon.core.spec.spelling import spelling_of
from fedanon.party.tables.read import read_site
from tests.support.commands import in_process
from tests.support.formats import saved

AGE = 'age = { role = "quasi", type = "number", min = 0, max = 110 }'
VIEW = "[view]\nk = 2"
COUNT = '[statistics]\nepsilon = 1.0\nsites_per_person = 1\nquery = [{ name = "n", kind = "count", by = ["sugar"] }]'
SUGAR = 'sugar = { role = "quasi", type = "flag", from = "dx", starts_with = ["E11"] }'


def check(source, mapping="", columns=AGE, output=VIEW, code=0):
    """All that the command says."""
    folder = Path(source).parent
    (folder / "site.toml").write_text(f"source = {json.dumps(str(source))}\n{mapping}\n", encoding="utf-8")
    (folder / "study.toml").write_text(f'name = "t"\n[columns]\n{columns}\n{output}\n', encoding="utf-8")
    done = in_process("check", folder / "study.toml", folder / "site.toml", "--no-preview")
    assert done.returncode == code, done.stdout + done.stderr
    return " ".join((done.stdout + done.stderr).split())


def persons(*arguments, **options):
    return int(re.search(r"Persons (\d+)", check(*arguments, **options))[1])


def written(folder, text):
    (folder / "site.csv").write_text(text, encoding="utf-8")
    return folder / "site.csv"


def patched(path, old, new):
    data = Path(path).read_bytes()
    assert data.count(old) == 1
    Path(path).write_bytes(data.replace(old, new))
    return path


def sas_table(folder):
    with tarfile.open(Path(__file__).parents[1] / "support" / "sas.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    return folder / "stays.sas7bdat"


def consents(folder, kind):
    """One gave consent, two withdrew under a code that is declared missing, and one was never asked."""
    path, ages = str(folder / f"site.{kind}"), [30, 40, 50, 60]
    if kind == "sav":
        frame, labels = pd.DataFrame({"age": ages, "ok": [1, 8, 8, None]}), {"ok": {1: "given", 8: "withdrawn"}}
        pyreadstat.write_sav(frame, path, variable_value_labels=labels, missing_ranges={"ok": [{"lo": 7, "hi": 9}]})
    elif kind == "dta":
        frame, labels = pd.DataFrame({"age": ages, "ok": [1, "w", "w", None]}), {"ok": {1: "given", "w": "withdrawn"}}
        pyreadstat.write_dta(frame, path, variable_value_labels=labels, missing_user_values={"ok": ["w"]})
    else:
        pyreadstat.write_xport(pd.DataFrame({"age": ages, "ok": [1, None, None, None]}), path)
        Path(path).write_bytes(Path(path).read_bytes().replace(b"\0." + bytes(7), b"\0W" + bytes(7), 2))
    return path


@pytest.mark.parametrize(
    ("kind", "code"), [("sav", "withdrawn"), ("sav", "8"), ("dta", "withdrawn"), ("dta", ".w"), ("xpt", ".W")]
)
def test_a_filter_sees_a_code_that_is_declared_missing(tmp_path, kind, code):
    source = consents(tmp_path, kind)
    said = check(source, f'where_not.ok = ["{code}"]')
    assert "Persons 2" in said and "2 dropped by `where_not`" in said and "no row has" not in said
    assert persons(source, 'where_not.ok = [""]') == persons(source, 'where.ok = [""]') == 1
    as_column = 'ok = { role = "quasi", type = "category", values = [1, 2] }'
    assert "ok 0 values 2 100.0%" in check(source, f'where.ok = ["{code}"]', as_column)


TEMP = 'temp = { role = "quasi", type = "number", min = 30, max = 45, step = 0.1 }'


def test_a_filter_sees_a_missing_code_of_a_sas_table(tmp_path):
    assert persons(sas_table(tmp_path), 'where_not.temp = [".A"]', TEMP) == 2


def test_a_row_that_sas_deleted_in_place_is_not_read(tmp_path, monkeypatch):
    table = sas_table(tmp_path)
    data = bytearray(table.read_bytes())
    data[data.index(bytes.fromhex("cbf6000000000000 1500000000000000 04")) + 16] = 5  # the second row's pointer
    data[data.index(b"\xf7" * 4) + 7 * 8] = 1  # the table's number of deleted rows
    table.write_bytes(data)
    assert persons(table, columns=TEMP) == 2
    monkeypatch.setattr(pyreadstat, "__version__", "1.3.5")
    assert "would read deleted rows" in check(table, columns=TEMP, code=2)


@pytest.mark.parametrize(("version", "skipped"), [(5, 240), (8, 240), (5, 0)])
def test_a_transport_file_of_two_tables_is_refused_until_one_is_named(tmp_path, version, skipped):
    tables = {"DM": pa.table({"age": [31, 45, 52]}), "EX": pa.table({"dose": [5] * 7, "age": [70] * 7})}
    one, two = (
        Path(saved(tmp_path, "xpt", table, table_name=name, file_format_version=version)).read_bytes()
        for name, table in tables.items()
    )
    (source := tmp_path / "site.xpt").write_bytes(one + two[skipped:])
    assert "holds the tables DM, EX" in check(source, code=2)
    assert (persons(f"{source}#DM"), persons(source, 'table = "ex"')) == (3, 7)
    source.write_bytes(one[:-30])
    assert "cut short" in check(source, code=2)


TOWN = 'town = {{ role = "quasi", type = "category", values = ["{}", "Bern"] }}'


def test_a_transport_file_in_windows_1252_needs_no_encoding(tmp_path):
    table = pa.table({"town": ["Z#rich", "Bern"], "zinc": [1, 2]})
    source = saved(tmp_path, "xpt", table, column_labels=["Town", "Zinc (#g/dL)"])
    patched(patched(source, b"#g", b"\xb5g"), b"Z#", b"Z\xfc")
    assert persons(source, columns=TOWN.format("Zürich")) == 2


@pytest.mark.parametrize("kind", ["xpt", "sav", "dta"])
@pytest.mark.parametrize(("encoding", "town"), [("euc-kr", "서울"), ("euc-jp", "東京"), ("mac-roman", "Köln")])
def test_an_encoding_has_the_same_name_for_every_kind_of_file(tmp_path, kind, encoding, town):
    source = patched(saved(tmp_path, kind, pa.table({"town": ["QQQQ", "Bern"]})), b"QQQQ", town.encode(encoding))
    assert persons(source, f'encoding = "{encoding}"', TOWN.format(town)) == 2


SEEN = 'seen = { role = "quasi", type = "date", min = 2000-01-01, max = 2030-12-31, missing = [%s] }'
FAR = SEEN % '"9999-12-31", "5555-05-05"'
SAS_DAYS = [2_936_547, (date(5555, 5, 5) - date(1960, 1, 1)).days - 1, 21_917]


@pytest.mark.parametrize(("shown", "unit"), [("DATE9.", 1), ("DATETIME20.", 86_400)])
def test_sas_counts_no_leap_day_in_4000_and_8000(tmp_path, shown, unit):
    table = pa.table({"seen": [float(days * unit) for days in [*SAS_DAYS, 2_936_549]]})  # the last is not by SAS
    assert "3 75.0%" in check(saved(tmp_path, "xpt", table, variable_format={"seen": shown}), columns=FAR)


def test_far_day_numbers_in_a_text_file(tmp_path):
    assert "1 50.0%" in check(written(tmp_path, "seen\n2936547\n21917\n"), 'date_format = "sas"', FAR)
    assert "1 50.0%" in check(written(tmp_path, "seen\n2958465\n44000\n"), 'date_format = "excel"', FAR)


def test_every_file_of_a_parquet_folder_is_read_or_named(tmp_path):
    folder = tmp_path / "table"
    for name in ("a=1/part-0.parquet", "a=1/000000_0", "a=2/rest.parq", "a=2/.hidden"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        pyarrow.parquet.write_table(pa.table({"age": [30, 40, 50]}), folder / name)
    for name in ("_SUCCESS", "README.md"):
        (folder / name).touch()
    assert persons(folder) == 9
    (folder / "a=2/000001_0").write_text("age\n60\n")
    assert "000001_0: cannot be read as Parquet" in check(folder, code=2)
    (folder / "a=2").rename(folder / "more")
    assert "holds the folder more" in check(folder, code=2)


@pytest.mark.parametrize("mark", ["\t", "|", ","])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_stray_quotes_swallow_no_rows(tmp_path, mark, end):
    rows = ["age,drug,ward", '30,"Slow release,A', "40,Aspirin,B", '50,Needle 2",C', "60,None,D"]
    source = written(tmp_path, end.join(rows).replace(",", mark))
    assert "row 2: a quoted cell runs over 3 lines" in check(source, code=2)
    assert (persons(source, "quoting = false"), persons(source, "quoting = true")) == (4, 2)


def test_without_quoting_a_quote_is_part_of_its_cell(tmp_path):
    source = written(tmp_path, 'age\ttown\n30\t"Bern" Nord\n\n40\tBern\t\n')
    assert "set quoting = false" in check(source, code=2)
    assert persons(source, "quoting = false", TOWN.format('\\"Bern\\" Nord')) == 2


@pytest.mark.parametrize(
    ("cell", "mark"), [("I10;E11.9", ";"), ("I10 | E11", "|"), ("I10 E119 J45", " "), ("\"['I10', 'E11']\"", ",")]
)
def test_a_flag_sees_every_code_of_a_cell_once_the_separator_is_named(tmp_path, cell, mark):
    source = written(tmp_path, f"id,dx\n1,E11\n2,{cell}\n3,I10\n4,\n")
    for role, output in (("quasi", VIEW), ("statistic", COUNT)):
        said = check(source, "", SUGAR.replace("quasi", role), output, code=2)
        assert "row 3, dx" in said and "code_separator" in said
    assert "sugar yes for 2" in check(source, f'code_separator.dx = "{mark}"', SUGAR)
    assert "sugar yes for 1" in check(source, 'code_separator.dx = ""', SUGAR)


def test_in_a_run_such_a_cell_is_missing_from_statistics_and_stops_nothing(tmp_path):
    release = release_from_toml(f'name = "t"\n[columns]\n{SUGAR.replace("quasi", "statistic")}\n{COUNT}')
    site = read_site(release, written(tmp_path, "id,dx\n1,E11\n2,I10;E11\n3,I10;J45\n4,no E11 found\n"))
    assert (site.statistics.codes["sugar"].tolist(), site.statistics.counts.tolist()) == ([0, 1, 2], [2, 1, 1])
    person = 'person = { id = "id", scope = "site" }'
    release = release_from_toml(f'name = "t"\n{person}\n[columns]\n{SUGAR.replace("quasi", "statistic")}\n{COUNT}')
    site = read_site(release, written(tmp_path, "id,dx\n1,E11\n1,I10;E11\n2,J45\n2,I10;E11\n3,J45\n"))
    assert site.statistics.codes["sugar"].tolist() == [1, 2, 0]


@pytest.mark.parametrize(
    ("text", "mapping"),
    [("age,a,b\n", ""), ("age,a,b\n\n(0 rows)\n", ""), ("age,ward\n30,A\n", 'where.ward = ["B"]')],
)
def test_an_export_without_rows_is_not_ready_unless_the_site_says_so(tmp_path, text, mapping):
    assert "has no rows" in check(written(tmp_path, text), mapping, code=2)
    assert persons(written(tmp_path, text), f"allow_empty = true\n{mapping}") == 0


def drafted(source):
    done = in_process("draft", source, "--out", out := Path(source).with_suffix(".toml"))
    return release_from_toml(out.read_text()), done.stderr


def test_draft_knows_a_surveys_id_and_asks_about_one_that_only_counts_up(tmp_path):
    rows = {"SEQN": [93_700.0 + 3 * at for at in range(60)], "RIDAGEYR": [20.0 + at % 50 for at in range(60)]}
    release, _ = drafted(saved(tmp_path, "xpt", pa.table(rows)))
    assert (release.person.id, list(release.columns)) == ("SEQN", ["RIDAGEYR"])
    (tmp_path / "site.toml").unlink()
    release, warned = drafted(saved(tmp_path, "csv", pa.table(rows).rename_columns(["lfd", "age"])))
    assert release.person is None and 'If "lfd" is the patient' in warned


def test_draft_offers_one_column_for_what_several_say(tmp_path):
    lines = [f"{at},{8507 + at % 2},{'MFMf'[at % 4]},0,{'mw'[at % 2]},{'AB'[at % 3 // 2]}\n" for at in range(60)]
    headings = "person_id,gender_concept_id,gender_source_value,gender_source_concept_id,Geschlecht,race\n"
    assert list(drafted(written(tmp_path, headings + "".join(lines)))[0].columns) == ["gender_concept_id", "race"]


def test_every_code_of_icd_10_cm_has_the_shape_of_a_code(tmp_path):
    import simple_icd_10_cm

    assert spelling_of(code for code in simple_icd_10_cm.get_all_codes() if "-" not in code and code[0] > "9") == "code"
    listed = 'dx = { role = "quasi", type = "category", values = ["E11.9", "QA0.1"] }'
    assert "dx 2 values" in check(written(tmp_path, "dx\nE119\nqa01\n"), columns=listed)
