"""The columns that an OMOP CDM source offers, and refusing what would be silently wrong as one table."""

import re
from dataclasses import dataclass

from fedanon.core.errors import DataError
from fedanon.core.spec.column import Column
from fedanon.core.spec.model import quoted, suggestion
from fedanon.core.spec.release import Person
from fedanon.party.sources.mapping import Mapping

PERSON, DEATH, CONCEPT = "person", "death", "concept"
DRUGS = "drug_exposure"
PERSON_ID = "person_id"
EVENT_DATE = "event_date"  # of any row that is read. It orders a person's rows, and no release can publish it
BIRTH_FIELDS = ("year_of_birth", "month_of_birth", "day_of_birth")
_PLACE = 'layout = "omop"'


@dataclass(frozen=True)
class Events:
    """A table in which a person has any number of rows."""

    concept: str  # the field that says what happened
    date: str
    code: str  # our name for that concept's code in its vocabulary
    others: tuple[str, ...]


EVENTS = {
    "condition_occurrence": Events(
        "condition_concept_id",
        "condition_start_date",
        "condition_code",
        ("condition_end_date", "condition_source_value", "condition_source_concept_id", "condition_status_concept_id"),
    ),
    "drug_exposure": Events(
        "drug_concept_id",
        "drug_exposure_start_date",
        "drug_code",
        ("drug_exposure_end_date", "drug_source_value", "drug_source_concept_id", "days_supply", "quantity"),
    ),
    "measurement": Events(
        "measurement_concept_id",
        "measurement_date",
        "measurement_code",
        ("value_as_number", "value_as_concept_id", "unit_concept_id", "measurement_source_value"),
    ),
    "visit_occurrence": Events(
        "visit_concept_id", "visit_start_date", "visit_code", ("visit_end_date", "visit_source_value")
    ),
}
_TRAITS = [f"{trait}_{form}" for trait in ("gender", "race", "ethnicity") for form in ("concept_id", "source_value")]
OF_PERSON = (PERSON_ID, "person_source_value", "gender", "birth_date", "year_of_birth", *_TRAITS)
DRAFTED = (PERSON_ID, "gender", "birth_date")
OF_DEATH = ("died", "death_date", "cause_concept_id", "cause_source_value")
_TABLES = dict.fromkeys(OF_PERSON, PERSON) | dict.fromkeys(OF_DEATH, DEATH)
_TABLES |= {name: table for table, own in EVENTS.items() for name in (own.concept, own.date, own.code, *own.others)}
_MADE_FROM = {"gender": ("gender_concept_id",), "birth_date": BIRTH_FIELDS[:1], "died": ()}
_MADE_FROM |= {own.code: (own.concept,) for own in EVENTS.values()}


@dataclass(frozen=True)
class Offered:
    """One column. With `concepts`, it is blank on the rows of every other concept."""

    table: str
    field: str
    concepts: tuple[str, ...] = ()

    @property
    def is_event(self) -> bool:
        """Whether a person has a value on each of many rows, and not one in all."""
        return self.table in EVENTS

    @property
    def needs(self) -> tuple[str, ...]:
        """The fields that its table must have."""
        own = _MADE_FROM.get(self.field, (self.field,))
        return (*own, EVENTS[self.table].concept) if self.concepts else own


def offered(source: str, name: str) -> Offered:
    """The column with a name such as `death_date` or `value_as_number:3004410`."""
    field, colon, listed = (part.strip() for part in name.lower().partition(":"))
    if field not in _TABLES:
        raise DataError(
            f"{source}: the OMOP layout has no column {quoted(name)}. {suggestion(field, _TABLES)} "
            "Name one with `from` in the release file, or under `columns` in the site's mapping."
        )
    if colon and not (_TABLES[field] in EVENTS and re.fullmatch(r"[1-9]\d*( *, *[1-9]\d*)*", listed, re.ASCII)):
        raise DataError(
            f"{source}: in {quoted(name)}, only a condition, drug, measurement or visit takes a colon, and concept ids "
            'must follow it, as in "value_as_number:3004410,3005673".'
        )
    return Offered(_TABLES[field], field, tuple(re.findall(r"\d+", listed)))


def check_omop(person: Person | None, columns: list[Column], mapping: Mapping) -> None:
    """None of this depends on the data."""
    if person is None or offered(_PLACE, mapping.heading(person.id)).field not in (PERSON_ID, "person_source_value"):
        raise DataError(
            f"{_PLACE}: an OMOP source needs [person] in the release file, with an id that is person_id or "
            "person_source_value here. Ask for it, or name the id under `columns` in the site's mapping."
        )
    if person.order_by:
        order = offered(_PLACE, mapping.heading(person.order_by))
        if order.is_event and (order.concepts or order.field != EVENTS[order.table].date):
            raise DataError(
                f"{_PLACE}: OMOP's rows are in the order of their start dates, and not of {quoted(person.order_by)}. "
                "Ask for order_by to be removed, or to be such a date."
            )
    for column in columns:
        if fault := _fault(column, mapping):
            raise DataError(f"{_PLACE}: columns.{column.name} {fault}")


def _fault(column: Column, mapping: Mapping) -> str | None:
    if column.events:
        return None
    read = [offered(_PLACE, mapping.heading(name)) for name in column.own_sources]
    tables = sorted({one.table for one in read if one.is_event})
    if len(tables) > 1:
        return f"takes its dates from {' and '.join(tables)}, which share no row. Ask for dates of one of them."
    if tables and not column.over_all_rows:
        return f'reads {tables[0]}, where a person has many rows. Ask for take = "first", or another, on this column.'
    if not tables and column.settings.take == "count":
        return "counts a value that a person has only once. Ask for a count of a condition, drug, measurement or visit."
    return None
