"""Refusing what would be silently wrong where an OMOP source's tables are read as one."""

from fedanon.core.errors import DataError
from fedanon.core.spec.column import Column
from fedanon.core.spec.model import quoted
from fedanon.core.spec.release import Person
from fedanon.party.sources.mapping import Mapping
from fedanon.party.sources.omop_names import EVENTS, PERSON_ID, offered

_PLACE = 'layout = "omop"'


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
    read = [offered(_PLACE, mapping.heading(name)) for name in column.sources]
    tables = sorted({one.table for one in read if one.is_event})
    if len(tables) > 1:
        return f"takes its dates from {' and '.join(tables)}, which share no row. Ask for dates of one of them."
    if tables and not column.over_all_rows:
        return f'reads {tables[0]}, where a person has many rows. Ask for take = "first", or another, on this column.'
    if not tables and column.settings.take == "count":
        return "counts a value that a person has only once. Ask for a count of a condition, drug, measurement or visit."
    return None
