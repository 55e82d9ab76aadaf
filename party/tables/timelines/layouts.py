"""The three layouts of a site's events: plain tables that its mapping names, OMOP, and FHIR."""

import re
from dataclasses import replace
from functools import partial

from fedanon.core.errors import DataError
from fedanon.core.spec.events import OMOP, EventSet
from fedanon.core.spec.spelling import heading_key, text_key
from fedanon.party.sources import fhir
from fedanon.party.sources.extract import omop_schema
from fedanon.party.sources.mapping import EventTable, Mapping
from fedanon.party.sources.omop_schema import as_meant
from fedanon.party.tables.timelines.vocabulary import Vocabulary, is_one_of
from fedanon.party.tables.timelines.wanted import Study, Tables, Test, Wanted, index_column, own_systems

# By kind: the table, its date, and how its fields of codes begin.
_OMOP = {
    "conditions": ("condition_occurrence", "condition_start_date", "condition"),
    "drugs": ("drug_exposure", "drug_exposure_start_date", "drug"),
    "measurements": ("measurement", "measurement_date", "measurement"),
    "observations": ("observation", "observation_date", "observation"),
    "procedures": ("procedure_occurrence", "procedure_date", "procedure"),
    "visits": ("visit_occurrence", "visit_start_date", "visit"),
}
# The commonest, so that they need no vocabulary.
_OMOP_UNITS = {"8554": "%", "9529": "kg", "8739": "[lb_us]", "8582": "cm", "9531": "kg/m2", "8876": "mm[Hg]"}
_OMOP_UNITS |= {"8840": "mg/dL", "8713": "g/dL", "8753": "mmol/L", "8749": "umol/L", "9579": "mmol/mol"}

_FHIR = {
    "conditions": "Condition",
    "drugs": "MedicationRequest",
    "measurements": "Observation",
    "observations": "Observation",
    "procedures": "Procedure",
    "visits": "Encounter",
}
_FHIR_SYSTEMS = {
    "http://snomed.info/sct": "snomed",
    "http://loinc.org": "loinc",
    "http://www.nlm.nih.gov/research/umls/rxnorm": "rxnorm",
    "http://www.whocc.no/atc": "atc",
    "http://hl7.org/fhir/sid/icd-10": "icd10",
    "http://hl7.org/fhir/sid/icd-10-cm": "icd10cm",
    "http://hl7.org/fhir/sid/icd-9-cm": "icd9cm",
    "http://www.cms.gov/Medicare/Coding/ICD10": "icd10pcs",
    "http://www.ama-assn.org/go/cpt": "cpt",
    "http://hl7.org/fhir/sid/ndc": "ndc",
    "http://terminology.hl7.org/CodeSystem/v3-ActCode": "actcode",
}


def tables_of(study: Study, source: str, mapping: Mapping, alone: bool) -> Tables:
    """Raises DataError if the site lacks a table or a coding system that the study needs."""
    if mapping.layout and (mapping.tables or mapping.death or isinstance(mapping.observed, list)):
        raise DataError(f"{source}: {mapping.layout} has its own tables, deaths and observation. Remove the mapping's.")
    layout = _omop if mapping.layout == "omop" else _fhir if mapping.layout == "fhir" else _plain
    tables = layout(study, source, mapping, alone)
    if study.of_kind("deaths") and tables.deaths is None:
        raise DataError(f"{source}: the release needs deaths. Add OMOP's table death, or `death` to the mapping.")
    if study.index and tables.periods is None and mapping.observed is None:
        tables.notices.append(
            f"{source}: nothing says when persons were observed, so each always was: an old user passes for a new one, "
            "and someone who has left for someone without events. Set `observed` in the site's mapping."
        )
    return tables


def _plain(study: Study, source: str, mapping: Mapping, alone: bool) -> Tables:
    observed = dict(zip(("start", "stop"), mapping.observed, strict=True)) if isinstance(mapping.observed, list) else {}
    days = observed | ({"death": mapping.death} if mapping.death else {}) | index_column(study, mapping)
    key = mapping.events_by or study.id
    persons = Wanted(source, mapping, key, days, owner=None if heading_key(key) == heading_key(study.id) else study.id)
    tests, events = _Tests(source, mapping, alone), {}
    for kind in study.kinds:
        if not (parts := mapping.event_tables(kind)):
            raise DataError(
                f"{source}: the release needs {kind}. Name them under [tables.{kind}] in the site's mapping."
            )
        for name, listed in study.of_kind(kind).items():
            own_systems(source, name, listed, [part.system or "no named system" for part in parts])
        events[kind] = [own for part in parts if (own := _plain_table(study, kind, part, key, tests)).sets]
    return Tables(
        persons, persons if observed else None, persons if mapping.death else None, events, False, tests.notices
    )


def _plain_table(study: Study, kind: str, table: EventTable, key: str, tests: "_Tests") -> Wanted:
    sets: dict[str, dict[str, Test]] = {}
    for name, events in study.of_kind(kind).items():
        if not events.codes:
            sets[name] = {}
        elif table.system in events.codes and table.code:
            mark = table.separator_in(table.code)
            sets[name] = {table.code: partial(_any_code, tests.of(name, events, table.system), mark)}
    wanted = Wanted(table.source, table, table.id or key, {"day": table.date}, sets=sets)
    if not any(column.reduction == "value" and column.events in sets for column in study.columns):
        return wanted
    has_units = table.unit or table.units or not any(study.sets[name].unit for name in sets)
    if not table.value or not has_units:
        raise DataError(
            f"{table.source}: the release needs values and their units. Under [tables.{kind}] in the site's mapping, "
            'name the columns `value` and `unit`, or give each code\'s unit as in units = { hba1c = "%" }.'
        )
    stated = {text_key(code): unit for code, unit in table.units.items()}
    units = [(table.unit, lambda text: text.strip() or None)] if table.unit else []
    units += [(table.code, lambda code: stated.get(text_key(code)))] if table.code and stated else []
    return replace(wanted, value=table.value, operator=table.operator, units=tuple(units))


def _any_code(is_listed: Test, mark: str | None, cell: str) -> bool:
    """A cell may hold several codes. Unless the site says what parts them, the usual marks do."""
    codes = cell.split(mark) if mark else [cell] if mark == "" else [cell, *re.split("[;,|]", cell)]
    return any(map(is_listed, codes))


class _Tests:
    """The tests of codes at a site that is not in OMOP. It has descendants only if it names a vocabulary."""

    def __init__(self, source: str, mapping: Mapping, alone: bool) -> None:
        self._source, self.notices = source, list[str]()
        self._vocabulary = mapping.vocabulary and Vocabulary(omop_schema(mapping.vocabulary, Mapping(), alone), mapping)

    def of(self, name: str, events: EventSet, system: str) -> Test:
        if events.descendants and self._vocabulary:
            return self._vocabulary.test(events, system)
        if events.descendants and system in ("rxnorm", "snomed"):
            self.notices.append(
                f"{self._source}: events.{name} has only the {system} codes that it lists, and none beneath them. "
                "Name OMOP's vocabulary under `vocabulary` in the site's mapping."
            )
        return events.lists(system)


def _omop(study: Study, source: str, mapping: Mapping, alone: bool) -> Tables:
    schema = omop_schema(source, mapping, alone)
    vocabulary = Vocabulary(schema, mapping)

    def table(name: str, **days: str) -> Wanted:
        return Wanted(*schema.find(name), "person_id", days, tidy=partial(as_meant, mapping))

    owner = study.id.lower()
    persons = replace(table("person", **index_column(study, mapping)), owner=None if owner == "person_id" else owner)
    periods = None
    if mapping.observed is None and (study.index or schema.has("observation_period")):
        periods = table("observation_period", start="observation_period_start_date", stop="observation_period_end_date")
    deaths, events = table("death", death="death_date") if schema.has("death") else None, {}
    for kind in study.kinds:
        name, day, stem = _OMOP[kind]
        sets = {
            own: _omop_tests(source, own, one, stem, mapping, vocabulary) for own, one in study.of_kind(kind).items()
        }
        optional = {f"{stem}_source_concept_id", "operator_concept_id", "unit_concept_id", "unit_source_value"}
        wanted = replace(table(name, day=day), sets=sets, optional=frozenset(optional))
        if study.takes_values(kind):
            units = (
                ("unit_concept_id", partial(_omop_unit, vocabulary)),
                ("unit_source_value", lambda text: text.strip() or None),
                ("unit_concept_id", lambda text: None if text_key(text) in ("", "0") else text_key(text)),
            )
            wanted = replace(wanted, value="value_as_number", operator="operator_concept_id", units=units)
        events[kind] = [wanted]
    lacking = [f"{schema.name}: there is no table death, so no death ends follow-up."] * (deaths is None)
    return Tables(persons, periods, deaths, events, notices=lacking)


def _omop_tests(
    source: str, name: str, events: EventSet, stem: str, mapping: Mapping, vocabulary: Vocabulary
) -> dict[str, Test]:
    """Concept ids, if the set has them. Other codes are looked up, as a row's standard or source concept."""
    if not events.codes:
        return {}
    if OMOP in events.codes:
        systems = [OMOP]
    elif (local := mapping.systems.get("source_value")) in events.codes:
        return {f"{stem}_source_value": events.lists(str(local))}
    else:
        systems = own_systems(source, name, events, [OMOP, *vocabulary.systems])
    test = is_one_of(vocabulary.concepts(events, systems))
    return {f"{stem}_concept_id": test} | ({} if systems == [OMOP] else {f"{stem}_source_concept_id": test})


def _omop_unit(vocabulary: Vocabulary, text: str) -> str | None:
    concept = text_key(text)
    if concept in ("", "0") or concept in _OMOP_UNITS:
        return _OMOP_UNITS.get(concept)
    return vocabulary.codes("ucum").get(concept) if "ucum" in vocabulary.systems else None


def _fhir(study: Study, source: str, mapping: Mapping, alone: bool) -> Tables:
    days = {"death": "death_date"} | index_column(study, mapping)
    own = mapping.model_copy(update={"date_format": None, "decimal": "."})
    found = fhir.read_patients(source, list(dict.fromkeys(["id", study.id, *days.values()])), own)
    persons = Wanted(source, own, "id", days, owner=study.id, found=found)
    needs_visits = mapping.observed is None and bool(fhir.files_of(source, "Encounter"))
    kinds = {_FHIR[kind] for kind in study.kinds} | ({"Encounter"} if needs_visits else set())
    resources = {kind: fhir.read_events(source, kind, own) for kind in sorted(kinds)}
    periods = None
    if needs_visits:
        periods = Wanted(source, own, "patient", {"start": "date", "stop": "end"}, found=resources["Encounter"])
    tests, events = _Tests(source, mapping, alone), {}
    for kind in study.kinds:
        found = resources[_FHIR[kind]]
        held = {system for text in found.columns["code"].texts.to_pylist() for system, _ in _codings(mapping, text)}
        sets: dict[str, dict[str, Test]] = {}
        for name, listed in study.of_kind(kind).items():
            systems = own_systems(found.name, name, listed, held if found.size else listed.codes)
            by_system = {system: tests.of(name, listed, system) for system in systems}
            sets[name] = {"code": partial(_any_coding, mapping, by_system)} if listed.codes else {}
        wanted = Wanted(source, own, "patient", {"day": "date"}, sets=sets, found=found)
        if study.takes_values(kind):
            wanted = replace(wanted, value="value", operator="operator", units=(("unit", str),))
        events[kind] = [wanted]
    return Tables(persons, periods, persons, events, spans=True, notices=tests.notices)


def _codings(mapping: Mapping, cell: str) -> list[tuple[str, str]]:
    """Each coding's system, by our name or else its address, and its code."""
    codings = (coding.partition("|") for coding in cell.split(fhir.BETWEEN_CODES) if coding)
    return [(mapping.systems.get(uri) or _FHIR_SYSTEMS.get(uri, uri.lower()), code) for uri, _, code in codings]


def _any_coding(mapping: Mapping, tests: dict[str, Test], cell: str) -> bool:
    return any(system in tests and tests[system](code) for system, code in _codings(mapping, cell))
