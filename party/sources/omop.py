"""An OMOP CDM folder or schema as one table: a row for each person, and one for each event whose columns are named.

A person's own columns stand on all of their rows, and an event's columns are blank on the rows of other tables. So a
row rests on one person's records alone. Each table goes through the reader that it would have as a source by itself.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fedanon.core.errors import DataError
from fedanon.core.spec.model import quoted
from fedanon.party.sources import omop_names as names
from fedanon.party.sources.cells import Cells, Extract, as_arrow, as_numpy, matches
from fedanon.party.sources.mapping import DAY_NUMBERS, Mapping
from fedanon.party.sources.omop_names import CONCEPT, DEATH, EVENT_DATE, EVENTS, PERSON, PERSON_ID, Offered
from fedanon.party.sources.omop_schema import OPERATORS, Schema, whole_numbers

Places = NDArray[np.intp]
_ABSENT = -1
_GENDERS = {"8507": "male", "8532": "female", "0": ""}
_OF_A_VALUE = ("operator_concept_id", "unit_concept_id")


def read_omop(schema: Schema, wanted: Sequence[str] | None, mapping: Mapping) -> Extract:
    """Every row, before the site's filter. With `wanted` None, what a draft can use of the person table."""
    columns = {name: names.offered(schema.name, name) for name in wanted or names.DRAFTED if name != EVENT_DATE}
    for name in (*mapping.where, *mapping.where_not):
        if names.offered(schema.name, name).is_event:
            raise DataError(
                f"{schema.name}: a row filter leaves out whole persons here, and cannot use {quoted(name)}."
            )
    used, is_dated = (
        dict.fromkeys([PERSON, *sorted(one.table for one in columns.values())]),
        EVENT_DATE in (wanted or ()),
    )
    tables = {table: schema.read(table, *_fields(table, columns, is_dated)) for table in used}
    rows, mixed_units = _join(tables, mapping), list[str]()
    cells = {
        name: _column(schema, tables[one.table], one, mixed_units).at(rows.places[one.table])
        for name, one in columns.items()
    }
    if is_dated:
        cells[EVENT_DATE] = _event_dates(tables, rows)
    notices = tuple([notice for table in tables.values() for notice in table.notices] + rows.notices)
    point = tables.get("measurement", tables[PERSON]).point
    mixed = any(table.mixed for table in tables.values())
    found = Extract(schema.name, list(columns), cells, len(rows.counts), None, rows.counts, point, mixed, notices)
    return replace(found, unread=tuple(mixed_units))


def _fields(table: str, columns: dict[str, Offered], dated: bool) -> tuple[list[str], list[str]]:
    """The fields that a table must have, and those that are read if it has them."""
    own = [column for column in columns.values() if column.table == table]
    needed = [PERSON_ID, *(field for column in own for field in column.needs)]
    needed += [EVENTS[table].date] if dated and table in EVENTS else ["death_date"] * (table == DEATH)
    fields = {column.field for column in own}
    optional = [*names.BIRTH_FIELDS, "birth_datetime"] if "birth_date" in fields else []
    return needed, optional + (list(_OF_A_VALUE) if "value_as_number" in fields else [])


@dataclass(frozen=True)
class _Rows:
    """The rows of the one table."""

    places: dict[str, Places]  # by table: the place there of each row's values, or _ABSENT
    counts: NDArray[np.int64]
    notices: list[str]


def _join(tables: dict[str, Extract], mapping: Mapping) -> _Rows:
    ids = tables[PERSON].columns[PERSON_ID]
    owners = {
        table: _look_up(found.columns[PERSON_ID], ids.texts) for table, found in tables.items() if table != PERSON
    }
    owners[PERSON] = ids.index.astype(np.intp)
    notices = [
        f"{tables[table].name}: rows whose person_id is not in the table person are left out."
        for table, own in owners.items()
        if (own == _ABSENT).any()
    ]
    persons = np.flatnonzero(np.bincount(ids.index))
    events = {table: np.flatnonzero(owners[table] != _ABSENT) for table in tables if table in EVENTS}
    owner = np.concatenate([persons, *(owners[table][rows] for table, rows in events.items())])
    places = {
        table: _one_each(found, owners[table], len(ids.texts), mapping)[owner]
        for table, found in tables.items()
        if table not in EVENTS
    }
    counts, start = np.ones(len(owner), np.int64), len(persons)
    for table, rows in events.items():
        places[table], stop = np.full(len(owner), _ABSENT, np.intp), start + len(rows)
        places[table][start:stop] = rows
        if (own := tables[table].counts) is not None:
            counts[start:stop] = own[rows]
        start = stop
    return _Rows(places, counts, notices)


def _one_each(found: Extract, owners: Places, persons: int, mapping: Mapping) -> Places:
    """Each person's row, or _ABSENT. Of several, the earliest death, and then the first in the order of their texts."""
    rows = np.flatnonzero(owners != _ABSENT)
    if np.bincount(owners[rows]).max(initial=0) > 1:
        columns = [found.columns[name] for name in sorted(found.columns, reverse=True)]
        keys: list[NDArray[np.generic]] = [as_numpy(pc.rank(cells.texts), np.uint64)[cells.index] for cells in columns]
        if deaths := found.columns.get("death_date"):
            keys.append(_in_time(deaths.texts, mapping)[deaths.index])
        rows = rows[np.lexsort([key[rows] for key in keys])]
        rows = rows[np.unique(owners[rows], return_index=True)[1]]
    places = np.full(persons, _ABSENT, np.intp)
    places[owners[rows]] = rows
    return places


def _in_time(dates: pa.Array, mapping: Mapping) -> NDArray[np.float64]:
    """Numbers in the dates' order. What is no date comes after them, and a blank or a stand-in last."""
    import pandas as pd

    texts = pd.Series(pc.replace_substring_regex(dates, r"[ T]\d+:\d\d.*", "").to_pylist(), dtype=object)
    form = mapping.date_format if mapping.date_format not in DAY_NUMBERS else None
    is_day_first = bool(matches(dates, r"(?s) *(?:1[3-9]|[23]\d)[-/.].*").any())
    days = pd.to_datetime(texts, format=form or "ISO8601", errors="coerce")
    days = days.fillna(pd.to_datetime(texts, format="ISO8601", errors="coerce"))
    days = days.fillna(pd.to_datetime(texts, format="mixed", dayfirst=is_day_first, errors="coerce"))
    times = (days - pd.Timestamp(0)).dt.days.astype(float)
    if mapping.date_format in DAY_NUMBERS:
        times = pd.to_numeric(texts, errors="coerce").fillna(times)
    return np.where(texts.str.strip().isin(["", *mapping.missing]), np.inf, times.fillna(np.finfo(float).max))


def _column(schema: Schema, found: Extract, column: Offered, mixed_units: list[str]) -> Cells:
    """By row of its own table, and then one more row for whoever has none there."""
    field, events = column.field, EVENTS.get(column.table)
    if field == "died":
        return Cells(as_arrow(["yes", "no"]), np.append(np.zeros(found.size, np.int32), np.int32(1)))
    if field == "birth_date":
        cells = _birth_dates(found)
    elif field == "gender":
        cells = found.columns["gender_concept_id"]
        cells = cells.respelled(as_arrow([_GENDERS.get(text, text) for text in cells.texts.to_pylist()]))
    elif events and field == events.code:
        own = _without_zero(found.columns[events.concept])
        concepts = schema.rows_among(CONCEPT, "concept_id", own.texts.to_pylist(), "concept_code")
        ids = concepts.columns["concept_id"]
        rows = np.append(_one_each(concepts, ids.index.astype(np.intp), len(ids.texts), Mapping()), _ABSENT)
        cells = _with_blank(concepts.columns["concept_code"]).at(rows[_look_up(own, ids.texts)])
    else:
        cells = _without_zero(found.columns[field]) if field.endswith("concept_id") else found.columns[field]
    if field == "value_as_number" and (operators := found.columns.get("operator_concept_id")):
        cells = _with_operators(cells, operators)
    if events and column.concepts:
        concepts_meant = schema.drugs_beneath(column.concepts) if column.table == names.DRUGS else column.concepts
        is_wanted = _look_up(found.columns[events.concept], as_arrow(sorted(concepts_meant))) != _ABSENT
        cells = _with_blank(cells).at(np.where(is_wanted, np.arange(found.size), _ABSENT))
    if field == "value_as_number" and (units := found.columns.get("unit_concept_id")):
        mixed_units += _several_units(found, column, units.at(np.flatnonzero(~matches(cells.texts, " *")[cells.index])))
    return _with_blank(cells)


def _without_zero(concepts: Cells) -> Cells:
    """Concept 0 says that none is known."""
    return concepts.respelled(pc.replace_substring_regex(concepts.texts, "^0$", ""))


def _with_operators(values: Cells, operators: Cells) -> Cells:
    """Such as "> 60", which is no number."""
    signs = as_arrow([OPERATORS.get(text, "") for text in operators.texts.to_pylist()]).take(operators.index)
    texts = values.texts.take(values.index)
    joined = pc.utf8_trim_whitespace(pc.binary_join_element_wise(signs, texts, " "))
    return Cells.of([pc.if_else(pc.equal(texts, ""), texts, joined).dictionary_encode()])


def _several_units(found: Extract, column: Offered, units: Cells) -> list[str]:
    held = sorted(set(units.texts.to_pylist()) - {"", "0"})
    if len(held) < 2:
        return []
    return [
        f"{found.name}: the values of {', '.join(column.concepts) or 'its concepts'} are in several units, whose "
        f"concepts are {', '.join(held[:10])}. Ask for a set of events, which has a `unit` and converts others."
    ]


def _birth_dates(found: Extract) -> Cells:
    """OMOP requires only the year. Without a day or `birth_datetime`, it is the 15th, or without a month 1 July."""
    blank = Cells(as_arrow([""]), np.zeros(found.size, np.int32))
    parts = [whole_numbers(found.columns.get(field, blank)) for field in names.BIRTH_FIELDS]
    moments = found.columns.get("birth_datetime", blank)
    parts.append(moments.respelled(pc.replace_substring_regex(moments.texts, r"(?s)^\s+|[ T]\d+:\d\d.*", "")))
    index = np.zeros(found.size, np.int64)
    for part in parts:  # numbers the distinct combinations
        index = as_numpy(pa.array(index * len(part.texts) + part.index).dictionary_encode().indices, np.int32).astype(
            np.int64
        )
    rows = np.zeros(index.max(initial=-1) + 1, np.intp)
    rows[index] = np.arange(found.size)
    distinct = np.column_stack([part.index[rows] for part in parts])
    years, stated = [_year(text) for text in parts[0].texts.to_pylist()], parts[3].texts.to_pylist()
    months, days = (
        [text if text.isdigit() and text.strip("0") else "" for text in part.texts.to_pylist()] for part in parts[1:3]
    )

    def spelled(year: str, month: str, day: str, moment: str) -> str:
        if year and month and day:
            return f"{year}-{month:0>2}-{day:0>2}"
        if re.search(year or r"\d{4}", moment):  # one in another year is a stand-in
            return moment
        return year and (f"{year}-{month:0>2}-15" if month else f"{year}-07-01")

    texts = as_arrow([spelled(years[y], months[m], days[d], stated[at]) for y, m, d, at in distinct.tolist()])
    return Cells(texts, index.astype(np.int32)).respelled(texts)


def _year(text: str) -> str:
    """A spoilt year stays, so that its date is reported. A word, 0 or a negative number says that none is known."""
    return re.sub(r"^2[.,]000$", "2000", text) if re.match(r"(?!-).*[^\D0]", text) else ""


def _event_dates(tables: dict[str, Extract], rows: _Rows) -> Cells:
    texts, index = [as_arrow([""])], np.zeros(len(rows.counts), np.int32)
    for table in sorted(tables.keys() & EVENTS.keys()):
        own, places = tables[table].columns[EVENTS[table].date], rows.places[table]
        index[places != _ABSENT] = own.index[places[places != _ABSENT]] + sum(map(len, texts))
        texts.append(own.texts)
    return Cells(joined := pa.concat_arrays(texts), index).respelled(joined)


def _look_up(cells: Cells, among: pa.Array) -> Places:
    """By row, the place of its text in `among`, or _ABSENT."""
    return as_numpy(pc.index_in(cells.texts, among).fill_null(_ABSENT), np.int32)[cells.index].astype(np.intp)


def _with_blank(cells: Cells) -> Cells:
    """With one more row, which is blank. _ABSENT is the last place, so it leads there."""
    texts = pa.concat_arrays([cells.texts, as_arrow([""])])
    return Cells(texts, np.append(cells.index, np.int32(len(cells.texts))), cells.stored).respelled(texts)
