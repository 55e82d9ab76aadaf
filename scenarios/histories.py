"""Invented patients with dated events, and the same events in each layout that a site can hold them in."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fedanon.scenarios.hospitals import NAMES

HAZARD_RATIO = 0.6  # of a stroke, on metformin against glipizide
_FIRST_DAY, _LAST_DAY = np.datetime64("2010-01-01"), np.datetime64("2024-12-31")
_OWN = 2_000_000_000  # OMOP leaves concept ids from here on to each site
# By event: its kind, its code at a plain site, its coding in FHIR, and its concept in OMOP.
_CODES = pd.DataFrame.from_dict(
    {
        "metformin": ("drugs", "A10BA02", "http://www.whocc.no/atc", "A10BA02", _OWN + 1),
        "glipizide": ("drugs", "A10BB07", "http://www.whocc.no/atc", "A10BB07", _OWN + 2),
        "kidney": ("conditions", "N18.3", "http://snomed.info/sct", "709044004", _OWN + 3),
        "stroke": ("conditions", "I63.9", "http://snomed.info/sct", "422504002", _OWN + 4),
        "cold": ("conditions", "J00", "http://snomed.info/sct", "82272006", _OWN + 5),
        "hba1c": ("measurements", "hba1c", "http://loinc.org", "4548-4", 3004410),
    },
    orient="index",
    columns=["kind", "plain", "system", "code", "concept"],
)
_INGREDIENTS = {1503297: _OWN + 1, 1560171: _OWN + 2}  # the rows hold a product of each
_UNITS = {"%": 8554, "mmol/mol": 9579}
_OPERATORS = {">": 4172704, ">=": 4171755, "<": 4171756, "<=": 4171754}

STUDY = """\
name = "new-users"
purpose = "Stroke after starting metformin or glipizide, at three invented hospitals"

[person]
id = "patient_id"
scope = "site"

[events.metformin]
table = "drugs"
codes = { omop = [1503297], atc = ["A10BA02"] }
descendants = true

[events.glipizide]
table = "drugs"
codes = { omop = [1560171], atc = ["A10BB07"] }
descendants = true

[events.kidney_disease]
table = "conditions"
codes = { snomed = ["709044004"], icd10 = ["N18*"] }

[events.stroke]
table = "conditions"
codes = { snomed = ["422504002"], icd10 = ["I63*"] }

[events.hba1c]
table = "measurements"
codes = { omop = [3004410], loinc = ["4548-4"], local = ["hba1c"] }
unit = "%"
factors = { "mmol/mol" = [0.0915, 2.15] }

[index]
events = ["metformin", "glipizide"]
observed_before = 365

[cohort]
earlier_stroke = { in = ["no"] }

[columns]
metformin = { role = "statistic", type = "flag", events = "metformin", window = [0, 0] }
age = { role = "statistic", type = "number", birth_date = "dob", age_on = "index", min = 0, max = 110 }
kidney = { role = "statistic", type = "flag", events = "kidney_disease", window = [-365, -1] }
hba1c = { role = "statistic", type = "number", events = "hba1c", take = "last", window = [-180, 0], min = 3, max = 20, step = 0.1 }
earlier_stroke = { role = "statistic", type = "flag", events = "stroke", window = [-inf, 0] }
stroke = { role = "statistic", type = "flag", events = "stroke", window = [1, 1825] }
days = { role = "statistic", type = "number", until = "stroke", window = [1, 1825], min = 0, max = 1825 }
"""  # noqa: E501
MODEL = """
[[model]]
name = "stroke"
kind = "cox"
time = "days"
event = "stroke"
covariates = ["metformin", "age", "kidney"]

[[model]]
name = "baseline"
kind = "table"
columns = ["age", "kidney", "hba1c"]
by = ["metformin"]
"""


@dataclass(frozen=True)
class Histories:
    """Dates are `datetime64`, and NaT where there is none."""

    persons: pd.DataFrame  # id, sex, dob, death
    periods: pd.DataFrame  # id, start, stop
    events: pd.DataFrame  # id, name, day, value, unit, operator

    def coded(self, kind: str) -> pd.DataFrame:
        """The events of one kind, with their codes in each layout."""
        events = self.events.join(_CODES, on="name")
        return events[events["kind"] == kind]


def generate_histories(patients: int, seed: int) -> Histories:
    """Older patients and those with kidney disease more often get glipizide, and more often have a stroke."""
    rng, ids = np.random.default_rng(seed), np.arange(1, patients + 1)

    def days(most: Any) -> Any:
        return (rng.random(patients) * most).astype("timedelta64[D]")

    start, age = _FIRST_DAY + days(2500), rng.normal(62, 11, patients).clip(25, 95)
    first, has_kidney = start + days(2200), rng.random(patients) < 0.2
    on_metformin = rng.random(patients) < 1 / (1 + np.exp(-0.8 + 0.04 * (age - 62) + 1.2 * has_kidney))
    hazard = np.exp(0.04 * (age - 62) + 0.6 * has_kidney) * np.where(on_metformin, HAZARD_RATIO, 1) / 5000
    stroke, death = (first + (1 + rng.exponential(1 / rate)).astype("timedelta64[D]") for rate in (hazard, hazard / 3))
    stop = np.minimum(np.minimum(first + 30 + days(4000), _LAST_DAY), death)
    drug, is_treated = np.where(on_metformin, "metformin", "glipizide"), rng.random(patients) < 0.85
    percent = rng.normal(7.8, 1.2, (2, patients)).clip(4, 16).round(1)
    happenings = [
        (drug, first, is_treated, np.nan, ""),
        (drug, first + 30 + days(60), is_treated, np.nan, ""),
        ("kidney", first - 1 - days(360), has_kidney, np.nan, ""),
        ("stroke", stroke, True, np.nan, ""),
        ("stroke", first - days(900), rng.random(patients) < 0.04, np.nan, ""),
        ("cold", start + days(3000), True, np.nan, ""),
        ("hba1c", first - days(200), True, percent[0], "%"),
        ("hba1c", first - days(400), True, ((percent[1] - 2.15) / 0.0915).round(), "mmol/mol"),
    ]
    events = pd.concat(
        pd.DataFrame({"id": ids, "name": name, "day": day, "value": value, "unit": unit, "operator": ""})[
            has & (day >= start) & (day <= stop)
        ]
        for name, day, has, value, unit in happenings
    )
    born, sex = first - (age * 365.25).astype("timedelta64[D]"), rng.choice(["female", "male"], patients)
    persons = pd.DataFrame(
        {"id": ids, "sex": sex, "dob": born, "death": np.where(death == stop, death, np.datetime64("NaT"))}
    )
    periods = pd.DataFrame({"id": ids, "start": start, "stop": stop})
    return Histories(persons, periods, events.sort_values(["day", "id"]).reset_index(drop=True))


def as_plain(histories: Histories) -> dict[str, pd.DataFrame]:
    """By name, the tables that `plain_mapping` describes."""
    persons = histories.persons.merge(histories.periods, how="left")
    names = {"id": "patient_id", "start": "registered", "stop": "last_seen", "death": "died_on", "plain": "code"}
    tables = {"patients": persons}
    for kind in ("drugs", "conditions", "measurements"):
        own = ["id", "day", "plain", *(["operator", "value", "unit"] * (kind == "measurements"))]
        tables[kind] = histories.coded(kind)[own]
    return {name: table.rename(columns=names) for name, table in tables.items()}


def plain_mapping(source: str) -> str:
    """`source` has {} for a table's name."""
    text = f'source = "{source.format("patients")}"\nobserved = ["registered", "last_seen"]\ndeath = "died_on"\n'
    for kind, system in {"drugs": "atc", "conditions": "icd10", "measurements": "local"}.items():
        text += (
            f'\n[tables.{kind}]\nsource = "{source.format(kind)}"\ndate = "day"\ncode = "code"\nsystem = "{system}"\n'
        )
    return text + 'operator = "operator"\nvalue = "value"\nunit = "unit"\n'


def as_omop(histories: Histories) -> dict[str, pd.DataFrame]:
    """By name, OMOP's tables with the fields that are in use."""
    persons, born = histories.persons, histories.persons["dob"].dt
    drugs, conditions, labs = map(histories.coded, ("drugs", "conditions", "measurements"))
    dead, diagnoses = persons[persons["death"].notna()], _CODES[_CODES["kind"] == "conditions"]
    tables: dict[str, dict[str, Any]] = {
        "person": {"person_id": persons["id"], "gender_concept_id": np.where(persons["sex"] == "male", 8507, 8532)}
        | {"year_of_birth": born.year, "month_of_birth": born.month, "day_of_birth": born.day},
        "death": {"person_id": dead["id"], "death_date": dead["death"]},
        "observation_period": {
            "person_id": histories.periods["id"],
            "observation_period_start_date": histories.periods["start"],
            "observation_period_end_date": histories.periods["stop"],
        },
        "drug_exposure": {"person_id": drugs["id"], "drug_concept_id": drugs["concept"]}
        | {"drug_exposure_start_date": drugs["day"]},
        "condition_occurrence": {"person_id": conditions["id"], "condition_concept_id": conditions["concept"]}
        | {"condition_start_date": conditions["day"]},
        "measurement": {
            "person_id": labs["id"],
            "measurement_concept_id": labs["concept"],
            "measurement_date": labs["day"],
            "operator_concept_id": labs["operator"].map(_OPERATORS).fillna(0).astype(int),
            "value_as_number": labs["value"],
            "unit_concept_id": labs["unit"].map(_UNITS).fillna(0).astype(int),
            "unit_source_value": labs["unit"],
        },
        "concept": {"concept_id": diagnoses["concept"], "vocabulary_id": "SNOMED", "concept_code": diagnoses["code"]},
        "concept_ancestor": {"ancestor_concept_id": [*_INGREDIENTS], "descendant_concept_id": [*_INGREDIENTS.values()]},
    }
    return {name: pd.DataFrame(fields) for name, fields in tables.items()}


def as_fhir(histories: Histories) -> dict[str, pd.DataFrame]:
    """By kind, the resources. An encounter stands at each end of a period, since FHIR has no periods."""

    def each(**elements: "pd.Series[Any]") -> list[dict[Any, Any]]:
        return pd.DataFrame(elements).to_dict("records")

    def days(dates: "pd.Series[Any]") -> Any:
        return dates.dt.strftime("%Y-%m-%d")

    def about(rows: pd.DataFrame, **elements: Any) -> pd.DataFrame:
        return pd.DataFrame({"subject": each(reference="Patient/" + rows["id"].astype(str))} | elements, rows.index)

    def coded(rows: pd.DataFrame) -> list[dict[str, Any]]:
        return [{"coding": [coding]} for coding in each(system=rows["system"], code=rows["code"])]

    persons, visits = histories.persons, histories.periods.melt("id", value_name="day")
    drugs, conditions, labs = map(histories.coded, ("drugs", "conditions", "measurements"))
    quantities = each(value=labs["value"], comparator=labs["operator"].replace("", None), code=labs["unit"])
    resources = {
        "Patient": pd.DataFrame({"id": persons["id"].astype(str), "gender": persons["sex"]}).assign(
            birthDate=days(persons["dob"]), deceasedDateTime=days(persons["death"])
        ),
        "Encounter": about(visits, status="finished", period=each(start=days(visits["day"]))),
        "MedicationRequest": about(
            drugs, status="active", medicationCodeableConcept=coded(drugs), authoredOn=days(drugs["day"])
        ),
        "Condition": about(conditions, code=coded(conditions), onsetDateTime=days(conditions["day"])),
        "Observation": about(
            labs, status="final", code=coded(labs), effectiveDateTime=days(labs["day"]), valueQuantity=quantities
        ),
    }
    return {kind: table.assign(resourceType=kind) for kind, table in resources.items()}


def write_site(folder: Path, layout: str, histories: Histories) -> Path:
    """The files of one site, in a new folder. Returns its mapping, which is written beside that."""
    folder.mkdir(parents=True)
    tables = {"plain": as_plain, "omop": as_omop, "fhir": as_fhir}[layout](histories)
    for name, table in tables.items():
        if layout == "fhir":
            table.to_json(folder / f"{name}.ndjson", orient="records", lines=True)
        else:
            table.to_csv(folder / f"{name}.csv", index=False)
    names = 'columns = { patient_id = "person_id", sex = "gender", dob = "birth_date" }'
    own = f'source = "{folder.name}"\nlayout = "{layout}"\n{names}\n'
    mapping = folder.with_suffix(".toml")
    mapping.write_text(plain_mapping(f"{folder.name}/{{}}.csv") if layout == "plain" else own, encoding="utf-8")
    return mapping


def write_event_study(folder: Path, patients: int = 3000) -> tuple[Path, dict[str, Path]]:
    """Three hospitals of so many patients, one in each layout. Returns the release file, and their mappings by name."""
    sites = {
        name: write_site(folder / name, layout, generate_histories(patients, seed))
        for seed, (name, layout) in enumerate(zip(NAMES, ("omop", "fhir", "plain"), strict=True))
    }
    (release := folder / "release.toml").write_text(STUDY + MODEL, encoding="utf-8")
    return release, sites
