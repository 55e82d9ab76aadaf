"""Ids, days and values of an engine's typed columns, as expressions on which no cell can fail."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any

import ibis

from fedanon.party.sources.cells import typed_as_text
from fedanon.party.sources.database import Query, is_among
from fedanon.party.sources.mapping import find_columns
from fedanon.party.tables.timelines import cells
from fedanon.party.tables.timelines.cells import EPOCH, LARGEST, NEVER, UNREADABLE
from fedanon.party.tables.timelines.wanted import Wanted

FIRST, LAST = EPOCH + timedelta(UNREADABLE), EPOCH + timedelta(NEVER)


def columns_of(wanted: Wanted, query: Query) -> dict[str, Any]:
    """By wanted heading, the column that the table has for it."""
    places = find_columns(query.name, query.headings, wanted.headings)
    return {heading: query.table[query.headings[at]] for heading, at in places.items()}


def is_typed(wanted: Wanted, query: Query) -> bool:
    """Whether the engine can read the table's cells as the node would, and no cell could make it fail."""
    if query.engine == "sqlite":
        return True
    kinds = {heading: column.type() for heading, column in columns_of(wanted, query).items()}
    days = [kinds[heading] for heading in wanted.days.values()]
    knows_zone = wanted.mapping.timezone in (None, "UTC") or query.engine in ("postgres", "duckdb")
    ids = [kinds[heading] for heading in (wanted.id, wanted.owner) if heading]
    return (
        all(kind.is_date() or (kind.is_timestamp() and knows_zone) for kind in days)
        and all(kind.is_integer() or kind.is_string() or kind.is_uuid() or _is_whole(kind) for kind in ids)
        and (wanted.value is None or kinds[wanted.value].is_numeric())
    )


def _is_whole(kind: Any) -> bool:
    return bool(kind.is_decimal() and not kind.scale)


def id_of(column: Any) -> Any:
    """As the node spells an id."""
    return column.cast("int64").cast("string") if column.type().is_numeric() else column.cast("string").strip().lower()


def day_of(column: Any, query: Query) -> Any:
    if query.engine == "oracle":  # whose dates have a time of day
        column = column.cast("timestamp")
    when = column.date() if column.type().is_timestamp() else column
    ends = [(when <= FIRST, UNREADABLE), (when >= LAST, NEVER)]
    day = ibis.cases(*ends, else_=when.delta(ibis.literal(EPOCH), unit="day"))
    listed = cells.missing_days(query.mapping)
    return day.isin(listed).ifelse(ibis.null(day.type()), day) if listed else day


def number_of(column: Any) -> Any:
    """Without NaN and the extremes on which arithmetic could fail. A float32 is the decimal that it is printed as."""
    number = (column.cast("string") if column.type().is_float32() else column).cast("float64")
    if column.type().is_integer():
        return number
    is_tiny, is_usual = (column.between(-limit, limit) for limit in (1 / LARGEST, LARGEST))
    return ibis.cases((is_tiny, ibis.literal(0, "float64")), (is_usual, number))


def distinct(table: Any, columns: dict[str, Any]) -> dict[str, dict[Any, str]]:
    """By heading, each of a column's values with the text that an export would hold. One pass finds them all."""
    if not columns:
        return {}
    rows = table.select(**{f"value{at}": one for at, one in enumerate(columns.values())}).distinct().to_pyarrow()
    held = {}
    for heading, column in zip(columns, rows.columns, strict=True):
        values = column.combine_chunks().unique()
        texts = typed_as_text(values, None)
        pairs = zip(values.to_pylist(), texts.dictionary.take(texts.indices).to_pylist(), strict=True)
        held[heading] = {value: text for value, text in pairs if value == value}  # NaN equals nothing
    return held


def recoded(column: Any, held: dict[Any, str], number: Callable[[str], int | None]) -> Any:
    """The number that each cell's text stands for, or null."""
    groups: dict[int, list[Any]] = {}
    for value, text in held.items():
        if (meant := number(text)) is not None:
            groups.setdefault(meant, []).append(value)
    cases = [(is_among(column, values), ibis.literal(meant, "int32")) for meant, values in groups.items()]
    return ibis.cases(*cases) if cases else ibis.null("int32")
