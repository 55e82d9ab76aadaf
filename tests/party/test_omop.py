"""An OMOP CDM source, against plain SQL."""

import sqlite3
from contextlib import closing

import pandas as pd
import pytest

from fedanon.core.errors import DataError
from fedanon.core.release.load import release_from_toml
from fedanon.party.sources.mapping import Mapping
from fedanon.party.tables.read import read_site
from tests.support.commands import in_process
from tests.support.samples import labels
from tests.support.shared import SHARED

OMOP = Mapping(layout="omop")
NUMBER = 'type = "number", min = 0, max = 50000'
TABLES = {
    "person": "person_id,gender_concept_id,year_of_birth,month_of_birth,day_of_birth\n"
    "1,8507,1960,5,20\n2,8532,1980,,\n3,0,1990,2,\n",
    "drug_exposure": "person_id,drug_concept_id,drug_exposure_start_date\n"
    "1,1503297,2020-01-01\n1,1503297,2020-01-01\n2,15032970,2020-01-01\n9,1503297,2020-01-01\n",
    "measurement": "person_id,measurement_concept_id,measurement_date,value_as_number\n1,3004410,2021-05-19,7\n"
    "1,3004410,2020-05-20,9\n1,3025315,2022-01-01,80\n2,3005673,2020-06-30,6\n2,3004410,2021-01-01,\n",
}
OWN = {
    "gender": 'type = "category", values = ["female", "male"]',
    "metformin": 'type = "flag", from = "drug_concept_id", equals = [1503297]',
    "fills": f'{NUMBER}, from = "drug_exposure_start_date:1503297", take = "count"',
    "hba1c": f'{NUMBER}, from = "value_as_number:3004410,3005673", take = "last"',
    "age": f'{NUMBER}, birth_date = "birth_date", age_on = "measurement_date", take = "first"',
}
EXPECTED = [("male", "yes", "2", "7", "60"), ("female", "no", "0", "6", "39"), ("?", "no", "0", "?", "?")]


def text(columns, more=""):
    declared = "".join(f'{name} = {{ role = "quasi", {keys} }}\n' for name, keys in columns.items())
    return f'name = "t"\n[person]\nid = "person_id"\nscope = "site"\n[columns]\n{declared}[view]\nk = 2\n{more}'


def rows_of(source, columns, mapping=OMOP):
    study = release_from_toml(text(columns))
    return labels(study, read_site(study, source, mapping).view)


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "cdm").mkdir()
    for table, rows in TABLES.items():
        (folder / f"{table.upper()}.csv").write_text(rows)
    return folder


def as_sqlite(folder, path):
    with closing(sqlite3.connect(path)) as db:
        for file in folder.glob("*.csv"):
            pd.read_csv(file).to_sql(file.stem, db, index=False)
    return path


def test_drugs_and_measurements_from_a_folder_and_from_databases(folder, tmp_path):
    assert rows_of(folder, OWN) == EXPECTED
    assert rows_of(folder, OWN, Mapping(layout="omop", where_not={"person_id": ["2"]})) == EXPECTED[::2]
    pytest.importorskip("ibis")
    assert rows_of(as_sqlite(folder, tmp_path / "cdm.db"), OWN) == EXPECTED
    with pytest.importorskip("duckdb").connect(tmp_path / "site.duckdb") as db:
        db.execute("CREATE SCHEMA cdm")
        for table in TABLES:
            db.execute(f"CREATE TABLE cdm.{table} AS FROM read_csv(?)", [str(folder / f"{table.upper()}.csv")])
    assert rows_of(f"duckdb:{tmp_path / 'site.duckdb'}#cdm", OWN) == EXPECTED


@pytest.mark.xdist_group("engines")
def test_a_schema_of_postgresql(postgres):
    import psycopg

    with psycopg.connect(postgres) as db:
        db.execute("CREATE SCHEMA cdm")
        for table, rows in TABLES.items():
            fields = [f"{name} {'date' if 'date' in name else 'numeric'}" for name in rows.split("\n")[0].split(",")]
            db.execute(f"CREATE TABLE cdm.{table} ({', '.join(fields)})")
            with db.cursor().copy(f"COPY cdm.{table} FROM STDIN (FORMAT csv, HEADER)") as copy:
                copy.write(rows)
    assert rows_of(f"{postgres}#cdm", OWN) == EXPECTED
    with pytest.raises(DataError, match=r'no table "cdm\.death"'):
        rows_of(f"{postgres}#cdm", {"died": SAMPLE["died"]})


def test_a_trailing_note_is_no_person_and_a_table_may_be_empty(folder):
    (folder / "PERSON.csv").write_text(TABLES["person"] + "(3 rows)\n")
    (folder / "death.csv").write_text("person_id,death_date\n")
    assert rows_of(folder, OWN | {"died": SAMPLE["died"]}) == [(*row, "no") for row in EXPECTED]


@pytest.mark.parametrize(
    "spelled",
    [
        {"1960": '"1,960"', "1503297,": '"1,503,297",', "3004410": '"3,004,410"'},
        {"1960": "1.960", "1980": "1 980", "1503297,": "1.503.297,", "8507": "8\u202f507"},
        {"1960": "1.960E+03", "1503297,": "1.503297e+06,", "3004410": "3.004410E6", "1980": "１９８０"},
        {"1960": "1960.000", "1503297,": "1503297.0000000000,", ",0,": ",0.000,", "1980,,": "1980,NULL,-1"},
    ],
)
def test_whole_numbers_as_exports_write_them(folder, spelled):
    for table, rows in TABLES.items():
        for plain, written in spelled.items():
            rows = rows.replace(plain, written)
        (folder / f"{table.upper()}.csv").write_text(rows, "utf-8")
    assert rows_of(folder, OWN) == EXPECTED


def test_a_thousand_is_not_person_1_and_r_writes_a_round_id_with_an_exponent(folder):
    (folder / "PERSON.csv").write_text("person_id;year_of_birth\n1;1960\n1.000;2.000\n100000;1980\n")
    (folder / "death.csv").write_text("person_id,death_date\n1e+05,2020-01-01\n")
    columns = {"age": f'{NUMBER}, birth_date = "birth_date", age_on = 2020-12-31', "died": SAMPLE["died"]}
    assert rows_of(folder, columns) == [("60", "no"), ("20", "no"), ("40", "yes")]


def test_a_spoilt_year_or_concept_is_named(folder):
    study = release_from_toml(text(OWN))
    assert not any("no concept" in notice for notice in read_site(study, folder, OMOP).notices)
    (folder / "DRUG_EXPOSURE.csv").write_text(TABLES["drug_exposure"].replace("1503297,", "1.5E+06,"))
    assert any("drug_concept_id: some ids are rounded" in one for one in read_site(study, folder, OMOP).notices)
    (folder / "PERSON.csv").write_text(TABLES["person"].replace("1960", "ca. 1960"))
    with pytest.raises(DataError, match=r'"ca\. 1960-05-20" is not a date'):
        read_site(study, folder, OMOP)


def test_check_accounts_for_the_rows_and_names_a_table_that_is_lacking(folder, tmp_path):
    (release := tmp_path / "r.toml").write_text(text(OWN))
    (site := tmp_path / "site.toml").write_text('source = "cdm"\nlayout = "omop"\nwhere_not.person_id = ["3"]')
    done = in_process("check", release, site)
    assert done.returncode == 0 and "Persons  2" in done.stdout and "another rule" not in done.stdout
    assert "not in the table person" in done.stdout
    (folder / "MEASUREMENT.csv").unlink()
    done = in_process("check", release, site)
    assert done.returncode == 2 and f"{folder}: the release needs OMOP's table measurement" in done.stderr


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ('from = "value_as_number"', "columns.x reads measurement, where a person has many rows"),
        ('from = "value_as_numbre", take = "max"', 'Did you mean "value_as_number"'),
        ('from = "value_as_number:hba1c", take = "max"', "concept ids must follow"),
        ('from = "year_of_birth", take = "count"', "only once"),
        ('from = "days_supply", take = "max"', 'DRUG_EXPOSURE.csv: there is no column "days_supply"'),
        ('days = ["drug_exposure_start_date", "measurement_date"], take = "max"', "share no row"),
    ],
)
def test_what_would_be_silently_wrong_is_refused(folder, keys, cause):
    with pytest.raises(DataError, match=cause):
        rows_of(folder, {"x": f"{NUMBER}, {keys}"})


SAMPLE = {
    "gender": OWN["gender"],
    "died": 'type = "category", values = ["no", "yes"]',
    "age": f'{NUMBER}, birth_date = "birth_date", age_on = "visit_start_date", take = "last"',
    "visits": f'{NUMBER}, from = "visit_start_date", take = "count"',
    "stay": f'{NUMBER}, days = ["visit_start_date", "visit_end_date"], take = "max"',
    "bronchitis": 'type = "flag", from = "condition_code", equals = [10509002]',
    "sinusitis": 'type = "flag", from = "condition_concept_id", equals = [40481087]',
    "lived": f'{NUMBER}, days = ["birth_date", "death_date"]',
}
SQL = """
SELECT * FROM (SELECT
  CASE gender_concept_id WHEN 8507 THEN 'male' ELSE 'female' END,
  iif(d.person_id IS NULL, 'no', 'yes'),
  (strftime('%Y%m%d', max(visit_start_date)) - strftime('%Y%m%d', birth_datetime)) / 10000 AS age,
  count(visit_start_date),
  CAST(max(julianday(visit_end_date) - julianday(visit_start_date)) AS INT),
  iif(p.person_id IN (SELECT person_id FROM condition_occurrence JOIN concept ON concept_id = condition_concept_id
                      WHERE concept_code = '10509002'), 'yes', 'no'),
  iif(p.person_id IN (SELECT person_id FROM condition_occurrence WHERE condition_concept_id = 40481087), 'yes', 'no')
    AS sinusitis,
  coalesce(CAST(julianday(death_date) - julianday(birth_datetime) AS INT), '?')
FROM person p LEFT JOIN death d USING (person_id) LEFT JOIN visit_occurrence USING (person_id)
GROUP BY p.person_id ORDER BY CAST(p.person_id AS TEXT))
"""


@pytest.mark.skipif(not (SHARED / "data" / "omop").is_dir(), reason="needs the OMOP sample")
@pytest.mark.parametrize("has_cohort", [False, True])
def test_the_sample_gives_what_plain_sql_does(tmp_path, has_cohort):
    sample = SHARED / "data" / "omop"
    with closing(sqlite3.connect(as_sqlite(sample, tmp_path / "cdm.db"))) as db:
        query = SQL + "WHERE age >= 18 AND sinusitis = 'yes'" * has_cohort
        expected = [tuple("?" if cell is None else str(cell) for cell in row) for row in db.execute(query)]
    study = release_from_toml(text(SAMPLE, '[cohort]\nage.min = 18\nsinusitis.in = ["yes"]' * has_cohort))
    assert 5 < len(expected) < 28 if has_cohort else len(expected) == 28
    assert labels(study, read_site(study, sample, OMOP).view) == expected


PERSONS = "person_id,gender_concept_id,year_of_birth,month_of_birth,day_of_birth,birth_datetime\n"
AGE = f'{NUMBER}, birth_date = "birth_date", age_on = "visit_start_date", take = "first"'
LAB = f'{NUMBER}, from = "value_as_number:7", take = "last"'
LABS = "person_id,measurement_concept_id,measurement_date,operator_concept_id,value_as_number,unit_concept_id\n"
VISIT = "person_id,visit_start_date\n1,2021-02-10\n"
DRUGS = {"drug_exposure": "person_id,drug_concept_id,drug_exposure_start_date\n1,8,2020-01-01\n1,0,2021-01-01\n"}
ANCESTORS = {"concept_ancestor": "ancestor_concept_id\tdescendant_concept_id\tmin_levels_of_separation\n7\t8\t1\n"}
DEATH = 'type = "date", from = "death_date", min = 2015-01-01, max = 2024-12-31'
ATHENA = 'concept_id\tconcept_name\tconcept_code\n6\t"open\ta\n8\tours\tB1\n9\tclosed"\tc\n'


@pytest.mark.parametrize(
    ("tables", "keys", "said"),
    [
        (DRUGS | ANCESTORS, OWN["metformin"].replace("1503297", "7"), "x yes for 1 "),
        (DRUGS | ANCESTORS, OWN["fills"].replace("1503297", "7"), "x 1 to 1 "),
        (DRUGS, OWN["metformin"], "no table concept_ancestor"),
        (DRUGS, 'type = "category", from = "drug_concept_id", values = [8], take = "last"', "x 1 value 0 "),
        (DRUGS | {"concept": ATHENA}, 'type = "flag", from = "drug_code", equals = ["B1"]', "x yes for 1 "),
        ({"person": PERSONS + "1,0,2003,,,2003-01-20 00:00:00", "visit_occurrence": VISIT}, AGE, "x 18 to 18 "),
        ({"person": PERSONS + "1,0,2003,2,,2003-02-05T10:00:00", "visit_occurrence": VISIT}, AGE, "x 18 to 18 "),
        ({"person": PERSONS + "1,0,2003,,,1900-01-01", "visit_occurrence": VISIT}, AGE, "x 17 to 17 "),
        ({"person": PERSONS + "1,0,2021,,,", "visit_occurrence": VISIT}, AGE, "x 0 to 0 "),
        ({"person": PERSONS + "1,0,2022,,,", "visit_occurrence": VISIT}, AGE, "is outside min and max"),
        ({"measurement": LABS + "1,7,2020-01-01,4172704,60,1"}, LAB, '"> 60" is not a number'),
        ({"measurement": LABS + "1,7,2020-01-01,4172703,60,1\n1,8,2020-01-01,,5,2"}, LAB, "x 60 to 60 "),
        ({"measurement": LABS + "1,7,2020-01-01,,70,9529\n1,7,2020-01-02,,154,8739"}, LAB, "concepts are 8739, 9529"),
        ({"death": "person_id,death_date\n1,\n1,2020-10-04\n1,2020-3-4"}, DEATH, "x 2020-03-04 to"),
        ({"death": "person_id,death_date\n1,04/03/2021\n1,25/12/2020\n1,"}, DEATH, "x 2020-12-25 to"),
    ],
)
def test_what_omop_means_by_its_cells(tmp_path, tables, keys, said):
    (folder := tmp_path / "cdm").mkdir()
    for table, rows in ({"person": PERSONS + "1,8507,1960,,,"} | tables).items():
        (folder / f"{table}.csv").write_text(rows)
    (tmp_path / "r.toml").write_text(text({"x": keys}))
    done = in_process("check", tmp_path / "r.toml", folder, "--no-preview")
    assert said in " ".join((done.stdout + done.stderr).split())
    assert done.returncode == (0 if said.startswith(("x ", "no table")) else 2)


@pytest.mark.parametrize("form", ["", 'date_format = "unix"'])
def test_sqlite_dates_in_seconds(tmp_path, form):
    pytest.importorskip("ibis")
    with closing(sqlite3.connect(tmp_path / "cdm.db")) as db:
        pd.DataFrame({"person_id": [1.0, 2.0], "year_of_birth": 1940.0}).to_sql("person", db)
        pd.DataFrame({"person_id": [1.0, 2.0], "visit_start_date": [-86400.0, 1.6e9]}).to_sql("visit_occurrence", db)
    (tmp_path / "site.toml").write_text(f'source = "cdm.db"\nlayout = "omop"\n{form}')
    (tmp_path / "r.toml").write_text(text({"x": AGE}))
    assert "x 29 to 80 " in " ".join(in_process("check", tmp_path / "r.toml", tmp_path / "site.toml").stdout.split())
