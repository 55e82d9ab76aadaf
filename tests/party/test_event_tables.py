"""Event tables as sites hold them: three layouts, what does not fit, and what `check` says."""

import gzip
import io
import json
import re
import sqlite3
from contextlib import closing
from datetime import date

import pandas as pd
import pytest

from fedanon.core.release.load import load_release, release_from_toml
from fedanon.party.sources.mapping import Mapping
from fedanon.scenarios import histories
from fedanon.scenarios.federation.caller import simulate
from tests.support.commands import in_process
from tests.support.docs import example
from tests.support.shared import SHARED
from tests.support.timelines import put_all, rows_by_id, study_text

pytest.importorskip("ibis", reason="no database extra is installed")

INDEX = 'events = "metformin"\nobserved_before = 365'
COLUMNS = {
    "age": 'type = "number", birth_date = "dob", age_on = "index", min = 0, max = 110',
    "kidney": 'type = "flag", events = "kidney_disease", window = [-365, -1]',
    "hba1c": 'type = "number", events = "hba1c", take = "last", window = [-180, 0], min = 3, max = 20, step = 0.1',
    "days": 'type = "number", until = "stroke", window = [1, 1825], min = 0, max = 1825',
}
STUDY = study_text(COLUMNS, INDEX)
COUNT = '[statistics]\nepsilon = 1\nsites_per_person = 3\n[[statistics.query]]\nname = "n"\nkind = "count"\nby = ["{}"]'
FILES = {
    "patients": "patient_id,dob,registered,last_seen,died_on\n01,1960-03-02,2015-01-01,2024-12-31,\n"
    "02,1950-01-01,2015-01-01,2024-12-31,2020-03-31\n03,1970-01-01,2019-12-01,2024-12-31,\n"
    "04,1980-01-01,2015-01-01,2024-12-31,\n",
    "drugs": "patient_id,day,code\n01,2020-03-01,A10BA02\n02,2020-03-01,a10ba02\n03,2020-03-01,A10BA02\n",
    "conditions": "patient_id,day,code\n01,2019-06-01,I10;N183\n01,2022-11-25,I63.9\n02,2020-03-01,N18.3\n",
    "measurements": "patient_id,day,code,operator,value,unit\n01,2020-01-01,hba1c,,6.5,%\n01,2020-02-01,hba1c,,7.5,%\n"
    "02,2020-02-01,HbA1c,,53,mmol/mol\n",
}
ROWS = {
    "01": {"age": "59", "kidney": "yes", "hba1c": "[7.5, 7.6)", "days": "999"},
    "02": {"age": "70", "kidney": "no", "hba1c": "[6.9, 7)", "days": "30"},
}


def site(folder, *changes, top=""):
    """Each change is a table, or "site" for the mapping, with an old text and a new one."""
    texts = FILES | {"site": f"{top}\n{histories.plain_mapping('{}.csv')}"}
    for name, old, new in changes:
        assert old in texts[name]
        texts[name] = texts[name].replace(old, new)
    for name, text in texts.items():
        (folder / f"{name}.{'toml' if name == 'site' else 'csv'}").write_text(text)
    return folder / "site.toml"


def check(folder, source, text=STUDY):
    (folder / "study.toml").write_text(text)
    done = in_process("check", folder / "study.toml", source, "--no-preview")
    return done.returncode, " ".join((done.stdout + done.stderr).split())


def test_check_shows_the_attrition_and_what_each_set_matched(tmp_path):
    assert rows_by_id(STUDY, site(tmp_path, top='missing = ["999"]')) == ROWS
    text = STUDY + '[cohort]\nkidney.in = ["yes"]'
    code, said = check(tmp_path, site(tmp_path, ("conditions", "I63.9", "I64")), text)
    steps = "4 persons 3 have an index 2 were observed for 365 days before it 1 meet the condition on kidney"
    assert (
        code == 0 and f"Attrition {steps}" in said and "metformin 3 3 kidney_disease 2 2 hba1c 3 2 stroke 0 0" in said
    )
    assert "Warning: the set stroke matches no event" in said


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (("conditions", "2019-06-01", "June"), 'conditions.csv row 2, day: "June" is no single readable day'),
        (("drugs", "03,2020-03-01", "03,"), 'drugs.csv row 4, day: "" is no single readable day'),
        (("patients", "2020-03-31", "dead"), 'patients.csv row 3, died_on: "dead" is no single'),
        (("measurements", "7.5,%", "7.5,g/L"), 'row 3, the unit of value: "g/L" is not the unit "%"'),
        (("measurements", ",,7.5", ",>,7.5"), 'row 3, value: "> 7.5" is only a bound'),
        (("measurements", "7.5", "<7.5"), '"< 7.5" is only a bound'),
        (("measurements", "6.5", "pending"), 'row 2, value: "pending" is not a number'),
        (("measurements", "6.5", "65"), 'row 2, value: "65" is outside min and max'),
        (("conditions", "01,", "1,"), "differ from those of"),
        (("conditions", "day,", "when,"), 'conditions.csv: there is no column "day"'),
        (("site", "tables.conditions", "tables.visits"), "the release needs conditions. Name them under [tables.cond"),
        (("site", "conditions.csv", "absent.csv"), "absent.csv: cannot be read"),
        (("site", '"icd10"', '"icd9"'), "has codes in icd10, snomed, and this site's conditions are in icd9"),
        (("site", 'unit = "unit"', ""), "the release needs values and their units"),
    ],
)
def test_what_does_not_fit_stops_a_view_with_its_place(tmp_path, change, cause):
    code, said = check(tmp_path, site(tmp_path, change))
    assert code == 2 and cause in said


def test_it_can_be_excused_and_never_stops_a_private_run_or_changes_another_person(tmp_path):
    changes = [("conditions", "2019-06-01", "June"), ("measurements", "7.5,%", "7.5,g/L")]
    excused = study_text({name: f'{keys}, outside = "missing"' for name, keys in COLUMNS.items()}, INDEX)
    assert rows_by_id(excused, site(tmp_path, *changes)) == ROWS | {"01": ROWS["01"] | {"kidney": "no", "hba1c": "?"}}
    for name in ("kidney", "hba1c"):
        private = study_text({name: COLUMNS[name]}, INDEX, output=COUNT.format(name)).replace("quasi", "statistic")
        rows = rows_by_id(private, site(tmp_path, *changes), output="statistics")
        assert rows == {"01": {name: "?"}, "02": {name: ROWS["02"][name]}}
    (tmp_path / "gone.txt").write_text("01\n")
    assert rows_by_id(STUDY, site(tmp_path, *changes, top='withdrawn = "gone.txt"')) == {"02": ROWS["02"]}


@pytest.mark.parametrize(
    ("written", "label"),
    [("7.599999904632568", "[7.6, 7.7)"), ('"7,6"', "[7.6, 7.7)"), ("= 7.6", "[7.6, 7.7)"), ("1e400", "[6.5, 6.6)")],
)
def test_a_value_as_exports_write_it(tmp_path, written, label):
    text = study_text({"hba1c": COLUMNS["hba1c"] + ', outside = "missing"'}, INDEX)
    assert rows_by_id(text, site(tmp_path, ("measurements", "7.5", written)))["01"] == {"hba1c": label}


def test_two_meanings_are_never_excused(tmp_path):
    excused = study_text({name: f'{keys}, outside = "missing"' for name, keys in COLUMNS.items()}, INDEX)
    changes = [
        ("conditions", "2019-06-01", "06/01/2019"),
        ("measurements", "6.5", '"6,500"'),
        ("measurements", ".", ""),
    ]
    code, said = check(tmp_path, site(tmp_path, *changes), excused)
    assert code == 2 and "may have the day or the month first" in said and "may have a decimal mark" in said


@pytest.mark.parametrize("engine", ["duckdb", "postgres"])
@pytest.mark.xdist_group("engines")
def test_an_engine_counts_a_time_in_the_sites_zone_and_reports_a_blank_day(request, tmp_path, engine):
    tables = {name: pd.read_csv(io.StringIO(text), dtype={"patient_id": str}) for name, text in FILES.items()}
    for name, table in tables.items():
        dated = list(table.columns.intersection(["day", "registered", "last_seen", "died_on"]))
        tables[name] = table.astype(dict.fromkeys(dated, "datetime64[s]"))
    tables["drugs"]["day"] = pd.Timestamp("2020-03-01 23:30", tz="America/New_York")
    tables["conditions"].loc[3] = ["04", pd.NaT, "N18"]
    (source := tmp_path / "site.toml").write_text(
        'timezone = "America/New_York"\n' + histories.plain_mapping(put_all(request, engine, tables, tmp_path)[1])
    )
    assert 'conditions (1 row), day: "" is no single readable day' in check(tmp_path, source)[1]
    text = STUDY.replace('icd10 = ["N18*"] }', 'icd10 = ["N18*"] }\noutside = "missing"')
    assert rows_by_id(text, source) == ROWS
    assert [row["days"] for row in rows_by_id(text.replace("I63*", "Z99"), source).values()] == ["1766", "30"]


def test_a_plain_site_finds_descendants_in_omops_vocabulary(tmp_path):
    (folder := tmp_path / "athena").mkdir()
    (folder / "CONCEPT.csv").write_text(
        'concept_id\tconcept_name\tvocabulary_id\tconcept_code\n8\t"5\tRxNorm\t861007\n'
    )
    (folder / "CONCEPT_ANCESTOR.csv").write_text("ancestor_concept_id,descendant_concept_id\n1503297,8\n")
    changes = [("site", '"atc"', '"rxnorm"'), ("drugs", "A10BA02", "861007"), ("drugs", "a10ba02", "6809")]
    text = STUDY.replace('atc = ["A10BA02"]', "rxnorm = [6809]")
    assert rows_by_id(text, site(tmp_path, *changes, top='vocabulary = "athena"')) == ROWS
    assert "and none beneath them" in check(tmp_path, site(tmp_path, *changes), text)[1]


def test_an_index_from_a_column_is_a_date_like_any_other(tmp_path):
    columns = {
        "entered": 'type = "date", from = "index", min = 2015-01-01, max = 2020-12-31, unit = "year"',
        "stay": 'type = "number", days = ["index", "last_seen"], min = 0, max = 9999',
        "drug": 'type = "number", until = "metformin", window = [0, inf], min = 0, max = 9999',
    }
    rows = rows_by_id(study_text(columns, 'date = "registered"'), site(tmp_path))
    assert [list(rows[one].values()) for one in ("03", "04")] == [["2019", "1857", "91"], ["2015", "3652", "3652"]]


def test_tables_of_several_sources_spellings_and_ids(tmp_path):
    """The release's id is not the events', and one patient has two records."""
    (tmp_path / "old.csv").write_text("Fall;Tag;Kode;Art\n05;01.06.2019;585.3;ok\n02;01.06.2019;585.3;Verdacht\n")
    old = '[[tables.conditions]]\nsource = "old.csv"\nid = "Fall"\ndate = "Tag"\ncode = "Kode"\nsystem = "icd9"\n'
    old += 'date_format = "%d.%m.%Y"\nwhere_not.Art = ["Verdacht"]\n[[tables.conditions]]'
    with closing(sqlite3.connect(tmp_path / "labs.db")) as db:
        pd.read_csv(site(tmp_path).with_name("measurements.csv"), dtype=str).to_sql("labs", db)
    source = site(
        tmp_path,
        ("patients", "patient_id", "nhs,patient_id"),
        *(("patients", f"\n0{number},", f"\n{nhs},0{number},") for number, nhs in enumerate("abcd", 1)),
        ("patients", "d,04", "A,05,1960-03-02,2015-01-01,2016-01-01,\nd,04"),
        ("conditions", "I10;N183", "I10"),
        ("site", "[tables.conditions]", old),
        ("site", "measurements.csv", "labs.db"),
        top='events_by = "patient_id"\ncolumns.patient_id = "nhs"',
    )
    text = STUDY.replace('icd10 = ["N18*"]', 'icd10 = ["N18*"], icd9 = ["585*"]')
    assert rows_by_id(text, source) == {"a": ROWS["01"], "b": ROWS["02"]}


def test_a_site_says_how_far_its_records_go(tmp_path):
    unobserved = ("site", 'observed = ["registered", "last_seen"]', "")
    said = check(tmp_path, site(tmp_path, unobserved))[1]
    assert "nothing says when persons were observed" in said and "2 persons have no end of observation" in said
    rows = rows_by_id(STUDY, site(tmp_path, unobserved, top="observed_until = 2020-04-10"))
    assert [row["days"] for row in rows.values()] == ["40", "30", "40"]


def test_the_same_patients_give_the_same_rows_in_each_layout(tmp_path):
    patients = histories.generate_histories(300, seed=3)
    text = histories.STUDY.replace('"statistic"', '"quasi"') + "[view]\nk = 2"
    plain, omop, fhir = (
        rows_by_id(text, histories.write_site(tmp_path / one, one, patients)) for one in ("plain", "omop", "fhir")
    )
    assert plain == omop == fhir and 100 < len(plain) < 250
    assert all(len({row[name] for row in plain.values()}) > 1 for name in ("metformin", "kidney", "hba1c", "stroke"))


def test_a_site_in_each_layout_gives_the_hazard_ratio_of_the_manuals_study(tmp_path, monkeypatch):
    monkeypatch.setitem(simulate.__kwdefaults__, "_key_bits", 512)
    done = in_process("demo", "--events", "--out", tmp_path / "out")
    assert done.returncode == 0, done.stderr
    ratios = pd.read_csv(tmp_path / "out" / "model-stroke.csv", index_col="term")
    assert 0.45 < ratios["value"]["metformin=yes"] < 0.8 and ratios["high"]["metformin=yes"] < 1
    assert in_process("verify", tmp_path / "out").returncode == 0
    made = load_release(tmp_path / "out-sites" / "release.toml")
    shown = release_from_toml(example("docs/researcher/timelines.md", "[index]"))
    assert all(one.context == made.columns[name].context for name, one in shown.columns.items())
    assert shown.document["columns"].items() <= made.document["columns"].items()
    assert shown.document["model"][0] == made.document["model"][0]


@pytest.mark.parametrize("layout", ["omop", "fhir"])
def test_draft_recognises_a_folder(tmp_path, layout):
    histories.write_site(tmp_path / "site", layout, histories.generate_histories(60, seed=1))
    done = in_process("draft", tmp_path / "site")
    assert done.returncode == 0 and done.stdout.count('\nrole = "quasi"') == 2 and "# [events." in done.stdout
    head, mark, events = done.stdout.partition("# [events.")
    code, said = check(tmp_path, tmp_path / "site", head + re.sub("(?m)^# ?", "", mark + events))
    assert code == 0 and "have an index" in said and "Warning" not in said


def coded(system, code):
    return {
        "coding": [
            {"system": "urn:own", "code": "x"},
            {"system": system, "code": code},
            {"system": system, "code": code},
        ]
    }


def test_fhir_as_servers_write_it(tmp_path):
    atc, snomed, loinc = "http://www.whocc.no/atc", "http://snomed.info/sct", "http://loinc.org"
    kidney = {"resourceType": "Condition", "code": coded(snomed, "709044004"), "recordedDate": "2019-06-01"}
    drug = {"resourceType": "MedicationRequest", "status": "active", "authoredOn": "2020-03-01T23:30:00-05:00"}
    result = {"code": coded(loinc, "4548-4"), "valueQuantity": {"value": 7.5, "unit": "percent", "code": "%"}}
    lab = {"resourceType": "Observation", "status": "final", "effectivePeriod": {"start": "2020-02-01"}}
    by_patient = {
        "Patient/01": [
            drug | {"medicationReference": {"reference": "Medication/m"}},
            drug
            | {"medicationCodeableConcept": coded(atc, "A10BA02"), "status": "cancelled", "authoredOn": "2019-01-01"},
            kidney | {"id": "twice"},
            kidney | {"id": "twice"},
            lab | {"code": coded(loinc, "panel"), "component": [result]},
            lab | result | {"status": "entered-in-error", "effectiveDateTime": "2020-02-20"},
        ],
        "https://fhir.example/r4/Patient/02/_history/3": [
            drug
            | {"medicationReference": {"reference": "#m"}, "contained": [{"id": "m", "code": coded(atc, "A10BA02")}]},
            kidney | {"verificationStatus": coded("urn:status", "refuted")},
        ],
    }
    visits = [{"resourceType": "Encounter", "period": {"start": day}} for day in ("2015-01-01", "2020-03-11")]
    resources = [one | {"subject": {"reference": who}} for who, own in by_patient.items() for one in own + visits]
    resources += [{"resourceType": "Medication", "id": "m", "code": coded(atc, "A10BA02")}]
    nhs = [[{"system": "urn:nhs", "value": value}] for value in "ab"]
    resources += [{"resourceType": "Patient", "id": "01", "identifier": nhs[0], "birthDate": "1960-03-02"}]
    resources += [resources[-1] | {"id": "02", "identifier": nhs[1], "deceasedDateTime": "2020-03-31"}]
    (folder := tmp_path / "export").mkdir()
    lines = "".join(f"{json.dumps(one)}\r\n" for one in resources)
    (folder / "log.ndjson").write_text('{"eventId": "kickoff"}\n')
    (folder / "all.ndjson.gz").write_bytes(gzip.compress(lines.encode()))
    (source := tmp_path / "site.toml").write_text(
        'source = "export"\ncolumns = { patient_id = "identifier:urn:nhs", dob = "birth_date" }'
    )
    times = {"times": 'type = "number", events = "kidney_disease", take = "count", min = 0, max = 9'}
    assert rows_by_id(study_text(COLUMNS | times, INDEX), source) == {
        "a": {"age": "59", "kidney": "yes", "hba1c": "[7.5, 7.6)", "days": "10", "times": "1"},
        "b": {"age": "59", "kidney": "no", "hba1c": "?", "days": "30", "times": "0"},
    }
    (folder / "Condition.001.ndjson").write_text('\n{"resourceType": "Condition", "code": \n')
    code, said = check(tmp_path, source)
    assert code == 2 and "Condition.001.ndjson line 2: is not one FHIR resource in JSON" in said
    private = study_text({"kidney": COLUMNS["kidney"]}, INDEX, output=COUNT.format("kidney")).replace(
        "quasi", "statistic"
    )
    assert rows_by_id(private, source, output="statistics") == {"a": {"kidney": "yes"}, "b": {"kidney": "no"}}
    (folder / "all.ndjson.gz").write_text(lines.replace('"Observation"', '"Other"'))
    assert "the release needs FHIR's Observation" in check(tmp_path, source)[1]


SAMPLE_EVENTS = """
[events]
first = { table = "conditions", codes.snomed = ["%s"] }
drug = { table = "drugs", codes.rxnorm = ["3*"] }
step = { table = "procedures", codes.snomed = ["430193006"] }
visit = { table = "visits" }
weight = { table = "measurements", codes.loinc = ["29463-7"], unit = "kg" }
"""
SAMPLE = {
    "age": 'type = "number", birth_date = "birth_date", age_on = "index", min = 0, max = 110',
    "visits": 'type = "number", events = "visit", take = "count", window = [-365, -1], min = 0, max = 999',
    "step": 'type = "flag", events = "step", window = [1, 1000]',
    "days": 'type = "number", until = "step", window = [1, 1000], min = 0, max = 1000',
    "drugs": 'type = "number", events = "drug", take = "count", window = [0, inf], min = 0, max = 9999',
}
SQL = """
WITH coded AS (SELECT concept_id, concept_code FROM concept),
zero AS (
  SELECT p.person_id, min(julianday(condition_start_date)) AS zero, julianday(observation_period_start_date) AS start,
    min(julianday(observation_period_end_date), coalesce(julianday(death_date), 1e9)) AS stop, birth_datetime AS born
  FROM person p JOIN observation_period USING (person_id) LEFT JOIN death USING (person_id)
  JOIN condition_occurrence USING (person_id)
  JOIN coded ON concept_id IN (condition_concept_id, condition_source_concept_id)
  WHERE concept_code = '444814009'
    AND condition_start_date BETWEEN observation_period_start_date AND observation_period_end_date GROUP BY 1),
later AS (
  SELECT *, (SELECT min(julianday(procedure_date)) FROM procedure_occurrence o
    JOIN coded ON concept_id = procedure_concept_id
    WHERE o.person_id = z.person_id AND concept_code = '430193006'
      AND julianday(procedure_date) BETWEEN zero + 1 AND min(stop, zero + 1000)) AS step
  FROM zero z WHERE zero - start >= 365)
SELECT person_id, (strftime('%Y%m%d', zero) - strftime('%Y%m%d', born)) / 10000,
  (SELECT count(*) FROM visit_occurrence o WHERE o.person_id = z.person_id
    AND julianday(visit_start_date) BETWEEN zero - 365 AND zero - 1),
  iif(step, 'yes', 'no'), CAST(coalesce(step, min(stop, zero + 1000)) - zero AS INT),
  (SELECT count(*) FROM drug_exposure o WHERE o.person_id = z.person_id
    AND julianday(drug_exposure_start_date) BETWEEN zero AND stop AND EXISTS (SELECT * FROM concept
      WHERE concept_id IN (drug_concept_id, drug_source_concept_id)
      AND vocabulary_id = 'RxNorm' AND concept_code LIKE '3%')),
  coalesce((SELECT CAST(value_as_number AS INT) FROM measurement o WHERE o.person_id = z.person_id
    AND measurement_concept_id = 3025315 AND julianday(measurement_date) BETWEEN start AND zero
    ORDER BY measurement_date DESC, value_as_number DESC), -1)
FROM later z
"""


@pytest.mark.skipif(not (SHARED / "data" / "omop").is_dir(), reason="needs the OMOP sample")
def test_the_omop_sample_gives_what_plain_sql_does():
    weight = 'type = "number", events = "weight", take = "last", window = [-inf, 0], min = 0, max = 300, step = 1'
    text = study_text(SAMPLE | {"weight": weight}, 'events = "first"\nobserved_before = 365', SAMPLE_EVENTS % 444814009)
    with closing(sqlite3.connect(":memory:")) as db:
        for file in (SHARED / "data" / "omop").glob("*.csv"):
            pd.read_csv(file).to_sql(file.stem, db)
        rows = {
            str(row[0]): [*map(str, row[1:-1]), f"[{row[-1]}, {row[-1] + 1})" if row[-1] >= 0 else "?"]
            for row in db.execute(SQL)
        }
    found = rows_by_id(text, SHARED / "data" / "omop", Mapping(columns={"patient_id": "person_id"}))
    assert {one: list(row.values()) for one, row in found.items()} == rows and len(rows) > 8


@pytest.mark.skipif(not (SHARED / "data" / "fhir").is_dir(), reason="needs the FHIR sample")
def test_the_fhir_sample_gives_what_plain_python_does():
    def resources(kind):
        return list(map(json.loads, gzip.open(SHARED / "data" / "fhir" / f"{kind}.000.ndjson.gz")))

    def day(text):
        return date.fromisoformat(text[:10]).toordinal()

    kinds, rows = {kind: resources(kind) for kind in ("Condition", "Encounter", "Procedure", "MedicationRequest")}, {}
    for patient in resources("Patient"):
        conditions, visits, steps, drugs = (
            [one for one in own if one["subject"]["reference"].endswith(patient["id"])] for own in kinds.values()
        )
        start = min(day(one["period"]["start"]) for one in visits)
        stop = day(patient.get("deceasedDateTime") or max(one["period"]["end"] for one in visits))
        firsts = [day(one["onsetDateTime"]) for one in conditions if one["code"]["coding"][0]["code"] == "73595000"]
        zero = min((one for one in firsts if start <= one <= stop), default=0)
        if zero - start < 365:
            continue
        later = [
            day(one["performedPeriod"]["start"]) for one in steps if one["code"]["coding"][0]["code"] == "430193006"
        ]
        later = [one for one in later if zero < one <= min(stop, zero + 1000)]
        given = [
            day(one["authoredOn"]) for one in drugs if one["medicationCodeableConcept"]["coding"][0]["code"][0] == "3"
        ]
        rows[patient["id"]] = [
            (int(f"{date.fromordinal(zero):%Y%m%d}") - int(patient["birthDate"].replace("-", ""))) // 10000,
            sum(zero - 365 <= day(one["period"]["start"]) < zero for one in visits),
            "yes" if later else "no",
            min([*later, stop, zero + 1000]) - zero,
            sum(zero <= one <= stop for one in given),
        ]
    text = study_text(SAMPLE, 'events = "first"\nobserved_before = 365', SAMPLE_EVENTS % 73595000)
    found = {one: list(row.values()) for one, row in rows_by_id(text, SHARED / "data" / "fhir").items()}
    assert found == {one: list(map(str, row)) for one, row in rows.items()} and len(rows) > 4
