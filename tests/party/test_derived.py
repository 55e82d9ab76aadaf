"""Flags, days between two dates, ages on a column's date, and labels."""

from pathlib import Path

import pyarrow as pa
import pytest

from fedanon.core.errors import DataError, InputError
from fedanon.core.release.load import parse_release, release_from_toml
from fedanon.core.release.plan import describe
from fedanon.core.spec.dictionary import dictionary_from_toml
from fedanon.party.node.policy import Policy
from fedanon.party.prepare.check import dry_run
from fedanon.party.tables.read import read_site
from tests.support.samples import as_csv, labels, read

PERSON = '[person]\nid = "id"\nscope = "site"\norder_by = "admitted"\n'
FLAG = '[columns.diabetes]\ntype = "flag"\nfrom = "icd"\nstarts_with = ["E10", "E11.9"]\n'
STAY = '[columns.stay]\ntype = "number"\ndays = ["admitted", "left"]\nmin = 0\nmax = 60\n'
AGE = '[columns.age]\ntype = "number"\nlabel = "Age at entry"\n'
AGE += 'birth_date = "born"\nage_on = "admitted"\nmin = 0\nmax = 99\n'
COUNT = '[statistics]\nepsilon = 1.0\nsites_per_person = 1\n[[statistics.query]]\nname = "q"\nkind = "count"\n'
VISITS = {
    "id": ["a", "a", "b", "c", "c"],
    "icd": ["I10", " e119", "E11.2", None, "E10"],
    "born": ["2000-02-29", "2000-02-29", "2000-02-29", "1950-06-01", "1950-06-01"],
    "admitted": ["2021-02-28", "2022-01-01", "2021-03-01", "2020-02-28 23:00", "2020-06-01"],
    "left": ["2021-03-02", "2022-01-31", None, "2020-03-01 01:00", "2020-06-01"],
}
EXPECTED = [("yes", "2", "20"), ("no", "?", "21"), ("yes", "2", "69")]


def release(*columns, person=PERSON, role="quasi", output="[view]\nk = 2\n"):
    return release_from_toml('name = "t"\n' + person + "".join(f'{one}role = "{role}"\n' for one in columns) + output)


def exported(visits=VISITS):
    return as_csv([list(visits), *zip(*visits.values(), strict=True)])


def test_each_is_read_from_a_file_and_check_accounts_for_it(tmp_path):
    study = parse_release(release(FLAG, STAY, AGE).canonical)
    assert labels(study, read(tmp_path, study, exported()).view) == EXPECTED
    run = dry_run(study, tmp_path / "site.csv")
    assert [(one.column, one.differing) for one in run.held] == [("stay", 2), ("age", 2)] and len(run.columns) == 3
    longest = release(STAY + 'take = "max"\n')
    assert labels(longest, read(tmp_path, longest, exported()).view) == [("30",), ("?",), ("2",)]
    by_row = release(FLAG, person="")
    assert labels(by_row, read(tmp_path, by_row, exported()).view) == [("no",)] * 3 + [("yes",)] * 2
    assert "no row raises the flag diabetes" in read(tmp_path, by_row, "icd,x\n250.00,1\n").notices[0]


@pytest.mark.xdist_group("engines")
@pytest.mark.parametrize("engine", ["sqlite", "duckdb", "postgres"])
def test_a_database_gives_what_its_export_does(store, engine):
    study = release(FLAG, STAY, AGE)
    assert labels(study, read_site(study, store(engine, pa.table(VISITS))).view) == EXPECTED


def test_the_mapping_applies_to_the_cells_and_not_to_the_result(tmp_path):
    study = release(FLAG.replace('"E10"', '"N"') + "equals = [250]\n", STAY, AGE)
    rows = "id,icd,born,admitted,left\na,NULL,01/02/50,01/02/20,03/02/20\nb,dm,1/2/05,1/2/20,2\nc,250.0,,1/2/20,\n"
    table = read(tmp_path, study, rows, missing=["NULL", "2"], codes={"icd": {"dm": "E11.9"}}, date_format="%d/%m/%y")
    assert labels(study, table.view) == [("no", "2", "70"), ("yes", "?", "15"), ("yes", "?", "?")]


def test_a_view_refuses_dates_in_the_wrong_order_and_names_the_row(tmp_path):
    with pytest.raises(DataError, match='row 3, stay: "-1" is worked out'):
        read(tmp_path, release(STAY), "id,admitted,left\na,2020-01-02,\nb,2020-01-02,2020-01-01\n")
    with pytest.raises(DataError, match='no column "left"'):
        read(tmp_path, release(STAY), "id,admitted\na,2020-01-02\n")


def test_under_differential_privacy_one_person_changes_only_their_own_row(tmp_path):
    study = release(FLAG, STAY, AGE, role="statistic", output=COUNT + 'by = ["diabetes", "stay", "age"]\n')
    rows = exported() + "d,I10,1990-01-01,2020-01-01,02/01/2020\n"
    heavy = "z,E10,soon,1900-01-01,31/01/2020\n" * 50
    without, with_z = (labels(study, read(tmp_path, study, rows + more).statistics) for more in ("", heavy))
    assert without == [*EXPECTED, ("no", "?", "30")] and with_z == [*without, ("yes", "60", "?")]


@pytest.mark.parametrize(
    ("column", "cause"),
    [
        (FLAG.replace('"E10", "E11.9"', ""), "columns.diabetes: a flag needs prefixes"),
        (FLAG.replace("E10", "."), "diabetes.starts_with: has an entry that is blank"),
        (FLAG + 'take = "last"\n', "diabetes.take: a flag has no such key"),
        (STAY.replace(', "left"', ""), "stay.days"),
        (STAY.replace("left", "ID"), "the person's id"),
        (AGE.replace('"admitted"', '"31.01.2024"'), "age.age_on: must be a day"),
    ],
)
def test_a_derivation_that_means_nothing_is_refused(column, cause):
    with pytest.raises(InputError, match=cause):
        release(column)


def test_the_plan_the_policy_and_the_dictionary_see_every_source():
    study = release(FLAG, STAY, AGE)
    plan = " ".join(describe(study).split())
    for words in ('icd starts with "E10" or "E11.9"', "days from admitted to left", 'age, labelled "Age at entry"'):
        assert words in plan
    allowed = {name: ["quasi", "order"] for name in ("icd", "born", "admitted", "left")}
    policy = {"columns": allowed, "derived": ["flag", "days", "age_on"]}

    def objections(**changes):
        return list(Policy(**policy | changes).to_columns(study))

    assert not objections() and len(objections(derived=[])) == 3
    assert objections(columns=allowed | {"left": []}) == ['left may not have the role "quasi"']
    assert len(objections(finest={"admitted": {"unit": "year"}})) == 2
    agreed = dictionary_from_toml(PERSON + FLAG + STAY + AGE, Path())
    assert not list(
        agreed.objections(release(FLAG.replace('"E10", "E11.9"', '"e119", "E10"'), AGE.replace("entry", "")))
    )
    assert (
        agreed.fingerprint != dictionary_from_toml(PERSON + FLAG.replace("E10", "B20") + STAY + AGE, Path()).fingerprint
    )
    for changed in (FLAG.replace("E10", "B20"), STAY.replace("left", "born"), AGE.replace("admitted", "left")):
        assert len(list(agreed.objections(release(changed)))) == 1
