"""`fedanon draft`: its guesses are safe, and fit its sources."""

import hashlib
import uuid

import pyarrow
import pytest

from fedanon.core.errors import DataError
from fedanon.core.release.load import load_release, release_from_toml
from fedanon.core.spec.dictionary import load_dictionary
from fedanon.party.prepare.draft import draft
from fedanon.party.tables.read import read_site
from tests.support.commands import in_process
from tests.support.samples import as_csv


def test_a_draft_fits_its_data_and_holds_no_identifier(tmp_path):
    rows = [
        [
            *(f"MRN{at}", f"Zed{at} Quux", f"zed{at}@example.org", f"{1931 + at}-05-17", f"0{2100 + at}"),
            *("FM"[at % 2], ["E11.9", "I10", "NA"][at % 3], f"{151.3 + at:.1f}", f"2015-03-{1 + at % 28:02}"),
        ]
        for at in range(40)
    ]
    headings = ["PatientID", "who", "contact", "Date of birth", "ZIP", "Sex", "Diagnosis", "height", "admitted"]
    (tmp_path / "s.csv").write_text(as_csv([headings, *rows]))
    done = in_process("draft", tmp_path / "s.csv")
    assert "Review them" in done.stderr and "Review them" in done.stdout
    assert '"PatientID", "who", "contact"' in done.stdout
    assert not any(secret in done.stdout for secret in ("MRN1", "Quux", "example.org", "1931", "151.3", "190.3"))
    release = release_from_toml(done.stdout.replace("icd10cm-2026", "icd10-2019"))
    assert list(release.columns) == ["age", "ZIP", "Sex", "Diagnosis", "height", "admitted"]
    assert (release.document["columns"]["height"]["min"], release.document["columns"]["height"]["max"]) == (150, 200)
    assert len(read_site(release, tmp_path / "s.csv").view) == 40
    assert in_process("draft", tmp_path / "s.csv", "--out", tmp_path / "s.csv").returncode == 2


def drafted(folder, rows, mapping=""):
    (folder / "s.csv").write_text(as_csv(rows))
    (folder / "m.toml").write_text(f'source = "s.csv"\n{mapping}')
    text = draft([folder / "m.toml"]).release()
    release = release_from_toml(text)
    assert read_site(release, folder / "m.toml").view.counts.sum() == len(rows) - 1
    return text, release


def test_a_draft_lists_no_real_date(tmp_path):
    rows = [(20 + at, f"1/{1 + at % 3}/55", 20123 + at % 3, f"{1 + at:02}MAR2015:10:00:00") for at in range(20)]
    text, release = drafted(tmp_path, [("age", "seen", "DOB", "admitted"), *rows])
    assert list(release.columns) == ["age", "admitted"]
    assert "/55" not in text and "20123" not in text and text.count("seems to hold dates") == 2


def test_a_draft_follows_the_mapping(tmp_path):
    rows = [("G", "Age", "age"), *[(code, 30, 40) for code in ("1", "2", "9", "k.A.")] * 5]
    mapping = 'columns.sex = "G"\ncodes.sex = { 1 = "Male", 2 = "Female", 9 = "?" }\nmissing = ["k.A."]'
    _, release = drafted(tmp_path, rows, mapping)
    assert list(release.columns) == ["sex", "Age"] and release.columns["sex"].domain.values == ("Female", "Male")


@pytest.mark.parametrize(("first", "message"), [(("Smith", "F"), "looks like data"), (("name", "id"), "by hand")])
def test_a_file_that_gives_no_draft(tmp_path, first, message):
    with pytest.raises(DataError, match=message):
        drafted(tmp_path, [first, ("Jones", "M"), ("Brown", "F")])


def test_a_draft_from_a_database(store):
    source = store("duckdb", pyarrow.table({"age": [30, 40, 50], 'odd "name"': ["a", "a", "a"]}))
    release = release_from_toml(draft([source]).release())
    assert read_site(release, source).view.codes["age"].tolist() == [30, 40, 50]


def through_check(folder, *tables, options=()):
    """Drafts from each table as a file, and holds the draft to `check` on each. Returns its text and its release."""
    sources = [folder / f"site{at}.csv" for at in range(len(tables))]
    for source, rows in zip(sources, tables, strict=True):
        source.write_text(as_csv(rows))
    done = in_process("draft", *sources, *options)
    assert done.returncode == 0 and "Review them" in done.stderr, done.stderr
    (path := folder / "r.toml").write_text(done.stdout)
    for source in sources:
        assert (tried := in_process("check", path, source, "--no-preview")).returncode == 0, tried.stderr
    return done.stdout, load_release(path)


def token(number):
    return str(uuid.UUID(hashlib.md5(str(number).encode()).hexdigest()))


def visits(visit, patient, scheme=token):
    return [(visit, patient, "age"), *((scheme(100 + at), scheme(at % 5), 30 + at % 5) for at in range(40))]


@pytest.mark.parametrize(
    ("visit", "patient"), [("Id", "PATIENT"), ("Fallnummer", "Pat-Nr"), ("hadm_id", "subject_id"), ("IEP", "IPP")]
)
@pytest.mark.parametrize("scheme", [token, str, "K{:06}".format], ids=["uuid", "number", "prefixed"])
def test_the_patient_is_taken_and_not_the_visit(tmp_path, visit, patient, scheme):
    text, release = through_check(tmp_path, visits(visit, patient, scheme))
    assert (release.person.id, list(release.columns)) == (patient, ["age"])
    assert token(1) not in text and "K000001" not in text


@pytest.mark.parametrize(("visit", "patient"), [("id", "患者"), ("patient_id", "κωδικός"), ("encounter_id", "ref")])
def test_in_doubt_the_candidates_are_named_and_none_is_taken(tmp_path, visit, patient):
    text, release = through_check(tmp_path, visits(visit, patient))
    assert release.person is None and f'# id = "{visit}"' in text and f'# id = "{patient}"  # repeats' in text
    assert "No id was chosen" in in_process("draft", tmp_path / "site0.csv").stderr


def test_an_id_with_blanks_is_named_and_not_taken(tmp_path):
    text, release = through_check(tmp_path, [*visits("visit_id", "MRN"), ("v", "", 30)])
    assert release.person is None and '# id = "MRN"' in text and "blank" in text


def test_no_value_is_listed_for_a_column_of_unknown_role(tmp_path):
    names = ["Okonkwo", "Lindqvist", "Tanaka"]
    rows = [("efternavn", "sukunimi", "status", "smoker", "age")]
    rows += [(names[at % 3], names[at % 2], "ok" if at else "eve@example.org", at % 2, 20 + at) for at in range(30)]
    text, release = through_check(tmp_path, rows)
    assert not any(secret in text for secret in (*names, "example.org")) and list(release.columns) == ["age"]
    _, release = through_check(tmp_path, rows, options=["--sensitive", "Smoker"])
    assert release.columns["smoker"].domain.values == ("0", "1")
    for name, cause in (("efternavn", "looks like an identifier"), ("smokre", 'Did you mean "smoker"')):
        done = in_process("draft", tmp_path / "site0.csv", "--quasi", name)
        assert done.returncode == 2 and cause in done.stderr


def test_without_a_known_quasi_identifier_there_is_no_view(tmp_path):
    text, release = through_check(tmp_path, [("ikä", "kieli"), *((20 + at, "sv") for at in range(9))])
    assert release.view is None and not release.columns and '"sv"' not in text


def test_a_date_is_never_sensitive_and_never_published_twice(tmp_path):
    rows = [("Diagnosedatum", "diagnosis_time", "diagnosis_year", "Entlassung", "Alter", "Geburtsdatum", "birth_month")]
    for year in range(2001, 2021):
        day = f"{year}-02-17"
        rows.append((f"17.02.{year}", f"{day}T08:15", year, f"{year}-06-20", year - 1960, "1960-01-05", year % 12 + 1))
    _, release = through_check(tmp_path, rows)
    roles = {name: column.role for name, column in release.columns.items()}
    assert roles == dict.fromkeys(["Diagnosedatum", "Entlassung", "Alter"], "quasi")


def test_codes_are_categories_and_several_sensitive_columns_are_apart(tmp_path):
    rows = [("sex_concept_id", "Familienstand", "race_id", "drug_code", "outcome", "height", "Postal code")]
    rows += [(45 + at % 2, at % 4, at % 3, 310 + at % 3, at % 2, 150 + at, 2000 + at % 5) for at in range(30)]
    _, release = through_check(tmp_path, rows)
    assert [column.settings.type for column in release.columns.values()] == [*["category"] * 5, "number", "category"]
    assert release.document["view"]["together"] == [] and "2003" in release.columns["Postal code"].domain.values


def test_what_does_not_fit_is_given_up(tmp_path):
    rows = [("age", "seen", "height")]
    rows += [(999 if at == 1 else 20 + at, f"0{1 + at % 9}/03/1{at % 7}", at or "tall") for at in range(20)]
    text, release = through_check(tmp_path, rows)
    assert list(release.columns) == ["age", "height"] and "date_format" in text and "tall" not in text
    assert (
        release.columns["age"].settings.missing == ["999"] and release.columns["height"].settings.outside == "missing"
    )


def test_several_sources_give_one_release_and_its_dictionary(tmp_path):
    north = [("MRN", "Height", "race", "sex"), *((at, 150 + at, "AB"[at % 2], "F") for at in range(12))]
    south = [("height", "mrn", "Race"), *((190 + at, at, "AC"[at % 2]) for at in range(12))]
    text, release = through_check(tmp_path, north, south)
    assert release.columns["race"].domain.values == ("A", "B", "C") and '"sex" is left out' in text
    (tmp_path / "studies").mkdir()
    out, agreed = tmp_path / "studies/r.toml", tmp_path / "columns.toml"
    arguments = ("draft", tmp_path / "site0.csv", tmp_path / "site1.csv", "--dictionary")
    assert in_process(*arguments, agreed, "--out", out).returncode == 0
    assert "values" not in out.read_text().split("[columns.")[-2] and "role" not in agreed.read_text()
    assert load_release(out).columns["Height"].domain == release.columns["Height"].domain
    assert not list(load_dictionary(agreed).objections(release))
    assert in_process(*arguments, tmp_path / "other.toml", "--out", out).returncode == 2
    assert not (tmp_path / "other.toml").exists()


def test_sources_that_code_a_category_differently_are_named(tmp_path):
    (tmp_path / "a.csv").write_text("sex,outcome\n" + "F,0\nM,1\n" * 6)
    (tmp_path / "b.csv").write_text("sex,outcome\n" + "f,alive\nf,dead\n" * 6)
    done = in_process("draft", tmp_path / "a.csv", tmp_path / "b.csv", "--sensitive", "outcome")
    assert '"outcome": Two sources have no value in common' in done.stderr and '"sex"' not in done.stderr
    assert done.stdout.count("REVIEW: Two sources") == 1


def test_a_drafted_release_follows_the_person_that_is_agreed_in_its_dictionary(tmp_path):
    source, out, agreed = tmp_path / "site.csv", tmp_path / "r.toml", tmp_path / "columns.toml"
    source.write_text("MRN,age\n1,30\n1,31\n2,50\n")
    assert in_process("draft", source, "--dictionary", agreed, "--out", out).returncode == 0
    agreed.write_text(agreed.read_text().replace('scope = "site"', 'confirm = ["age"]\nscope = "federation"'))
    release = load_release(out)
    assert release.person.scope == "federation" and not list(load_dictionary(agreed).objections(release))


def test_a_database_gets_a_person_too(store):
    source = store("sqlite", pyarrow.table({"patient_id": [1, 1, 2], "age": [30, 31, 50]}))
    assert len(read_site(release_from_toml(draft([source]).release()), source).view) == 2


def test_a_value_of_a_site_that_was_not_drafted_from_points_to_values(tmp_path):
    through_check(tmp_path, [("Sprache",), *[("de",), ("tr",)] * 5])
    (tmp_path / "other.csv").write_text("Sprache\nuk\n")
    done = in_process("check", tmp_path / "r.toml", tmp_path / "other.csv")
    assert done.returncode == 2 and "under `values`" in done.stderr


def register(persons, ids, headings=("patient_id", "first_name", "surname", "dob", "sex")):
    def row(at, number):
        name = "".join("bdfklmnprt"[int(digit)] + "a" for digit in f"{at:03}")
        values = (f"A{name}", f"O{name}", f"{1931 + at}-05-{13 + at % 15}", "FM"[at * 7 % 11 % 2])
        cells = dict(zip(("first_name", "surname", "dob", "sex"), values, strict=True))
        return [number, *(cells[heading] for heading in headings[1:])]

    return [headings, *map(row, persons, ids)]


@pytest.mark.parametrize(
    ("headings", "second", "scope", "compared"),
    [
        (("patient_id", "first_name", "surname", "dob", "sex"), range(20, 60), "federation", ["dob", "sex"]),
        (
            ("patient_id", "first_name", "surname", "dob", "sex"),
            range(40),
            "matched",
            ["first_name", "surname", "dob", "sex"],
        ),
        (("patient_id", "first_name", "surname", "dob"), range(100, 140), "matched", ["first_name", "surname", "dob"]),
        (("patient_id", "dob", "sex"), range(40), "site", []),
        (("patient_id", "dob", "sex"), range(100, 140), "site", []),
        (("NHS number", "dob"), range(100, 140), "federation", ["dob"]),
        (("NHS number", "dob"), range(40), "site", []),
    ],
    ids=["shared ids", "colliding ids", "local ids", "colliding, no names", "no sign", "national", "falsely national"],
)
def test_patients_are_linked_wherever_the_files_allow(tmp_path, headings, second, scope, compared):
    """The second site holds patients 20 to 59, under the ids `second`."""
    tables = register(range(40), range(40), headings), register(range(20, 60), second, headings)
    text, release = through_check(tmp_path, *tables)
    assert (release.person.scope, release.person.compared) == (scope, compared)
    assert ("REVIEW: Patients are not linked" in text) == (scope == "site")
