"""An OMOP CDM folder or schema as one table: a row for each person, and one for each of their events.

A person's own columns stand on all of their rows, and an event's columns are blank on the rows of other tables. So a
row rests on one person's records alone. Each table goes through the reader that it would have as a source by itself.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fedanon.core.errors import DataError
from fedanon.core.spec.model import quoted
from fedanon.party.sources import omop_names as names
from fedanon.party.sources.cells import Cells, Extract, as_arrow, as_numpy, matches
from fedanon.party.sources.engines import engine_of
from fedanon.party.sources.mapping import Address, Mapping
from fedanon.party.sources.omop_names import CONCEPT, DEATH, EVENT_DATE, EVENTS, PERSON, PERSON_ID, Offered

Places = NDArray[np.intp]
ReadTable = Callable[[str, Sequence[str], Mapping], Extract]
_ABSENT = -1
_GENDERS = {"8507": "male", "8532": "female", "0": ""}
# Not 7.000, which may be seven or seven thousand. As it stands, it is at least nobody else's id.
_PADDED = r"^(0|\d{4,})[.,]0+$|^(\d+)[.,](?:00?|0000+)$"
_GROUPED = r"[1-9]\d{0,2}(?:[.,'’ \x{a0}\x{202f}]\d{3})+"
_TWO_WAYS = r"\d+[.,]000"


def read_omop(address: Address, wanted: Sequence[str] | None, mapping: Mapping, read: ReadTable) -> Extract:
    """Every row, before the site's filter. With `wanted` None, the columns of the person table."""
    source = _Source(address, mapping, read)
    wanted = names.OF_PERSON if wanted is None else wanted
    columns = {name: names.offered(source.name, name) for name in wanted if name != EVENT_DATE}
    for name in (*mapping.where, *mapping.where_not):
        if names.offered(source.name, name).is_event:
            raise DataError(
                f"{source.name}: a row filter leaves out whole persons here, and cannot use {quoted(name)}."
            )
    used = dict.fromkeys([PERSON, *sorted(column.table for column in columns.values())])
    tables = {table: source.table(table, *_fields(table, columns, EVENT_DATE in wanted)) for table in used}
    rows = _join(tables)
    cells = {name: _column(source, tables[one.table], one).at(rows.places[one.table]) for name, one in columns.items()}
    if EVENT_DATE in wanted:
        cells[EVENT_DATE] = _event_dates(tables, rows)
    notices = [notice for table in tables.values() for notice in table.notices] + rows.notices
    notices += [notice for table in tables.values() for notice in _spoilt_concepts(table)]
    point = tables.get("measurement", tables[PERSON]).point
    mixed = any(table.mixed for table in tables.values())
    return Extract(source.name, list(columns), cells, len(rows.counts), None, rows.counts, point, mixed, tuple(notices))


class _Source:
    """Finds and reads the tables."""

    def __init__(self, address: Address, mapping: Mapping, read: ReadTable) -> None:
        if address.scheme:
            engine_of(address)  # which refuses a password, before any message can quote it
        self._address, self._read = address, read
        self._schema = address.part or mapping.table
        self._mapping = mapping.model_copy(update={"layout": None, "table": None, "where": {}, "where_not": {}})
        self.name = f"{address.scheme}{':' * bool(address.scheme)}{'//' * address.scheme.startswith('postgres')}"
        self.name += address.place
        if not address.scheme and not Path(address.place).is_dir():
            raise DataError(f'{self.name}: with layout = "omop", the source is a folder of tables or a database.')

    def table(self, table: str, needed: Sequence[str], optional: Sequence[str] = ()) -> Extract:
        found = self._read(self._place(table), list(dict.fromkeys([*needed, *optional])), self._mapping)
        if lacking := [field for field in needed if field not in found.columns]:
            raise DataError(f"{found.name}: there is no column {quoted(lacking[0])}. Check that it is OMOP's {table}.")
        return found

    def _place(self, table: str) -> str:
        if self._address.scheme:
            return f"{self.name}#{self._schema}.{table}" if self._schema else f"{self.name}#{table}"
        files = sorted(path for path in Path(self.name).iterdir() if path.name.partition(".")[0].lower() == table)
        if not files:
            raise DataError(f"{self.name}: the release needs OMOP's table {table}. Add it, as {table}.csv or the like.")
        if len(files) > 1:
            raise DataError(f"{self.name}: {files[0].name} and {files[1].name} are both the table {table}. Keep one.")
        return str(files[0])


def _fields(table: str, columns: dict[str, Offered], dated: bool) -> tuple[list[str], Sequence[str]]:
    """The fields that a table must have, and those that are read if it has them."""
    own = [column for column in columns.values() if column.table == table]
    needed = [PERSON_ID, *(field for column in own for field in column.needs)]
    needed += [EVENTS[table].date] if dated and table in EVENTS else ["death_date"] * (table == DEATH)
    return needed, names.BIRTH_FIELDS if any(column.field == "birth_date" for column in own) else ()


@dataclass(frozen=True)
class _Rows:
    """The rows of the one table."""

    places: dict[str, Places]  # by table: the place there of each row's values, or _ABSENT
    counts: NDArray[np.int64]
    notices: list[str]


def _join(tables: dict[str, Extract]) -> _Rows:
    ids = _numbers(tables[PERSON].columns[PERSON_ID])
    owners = {table: _look_up(_numbers(found.columns[PERSON_ID]), ids.texts) for table, found in tables.items()}
    notices = [
        f"{tables[table].name}: rows whose person_id is not in the table person are left out."
        for table, own in owners.items()
        if (own == _ABSENT).any()
    ]
    persons = np.unique(ids.index).astype(np.intp)
    events = {table: np.flatnonzero(owners[table] != _ABSENT) for table in tables if table in EVENTS}
    owner = np.concatenate([persons, *(owners[table][rows] for table, rows in events.items())])
    places = {
        table: _one_each(found, owners[table], len(ids.texts))[owner]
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


def _one_each(found: Extract, owners: Places, persons: int) -> Places:
    """Each person's row, or _ABSENT. Of several, the first in the order of their texts, by `death_date` before all."""
    columns = [found.columns[name] for name in sorted(found.columns, key=lambda name: (name != "death_date", name))]
    ranks = [as_numpy(pc.rank(cells.texts), np.uint64)[cells.index] for cells in columns]
    order = np.lexsort(ranks[::-1])
    order = order[owners[order] != _ABSENT]
    held, first = np.unique(owners[order], return_index=True)
    places = np.full(persons, _ABSENT, np.intp)
    places[held] = order[first]
    return places


def _column(source: _Source, found: Extract, column: Offered) -> Cells:
    """By row of its own table, and then one more row for whoever has none there."""
    field, events = column.field, EVENTS.get(column.table)
    if field == "died":
        return Cells(as_arrow(["yes", "no"]), np.append(np.zeros(found.size, np.int32), np.int32(1)))
    if field == "birth_date":
        cells = _birth_dates(found)
    elif field == "gender":
        cells = _numbers(found.columns["gender_concept_id"])
        cells = cells.respelled(as_arrow([_GENDERS.get(text, text) for text in cells.texts.to_pylist()]))
    elif events and field == events.code:
        concepts = source.table(CONCEPT, ["concept_id", "concept_code"])
        ids = _numbers(concepts.columns["concept_id"])
        rows = np.append(_one_each(concepts, ids.index.astype(np.intp), len(ids.texts)), _ABSENT)
        places = rows[_look_up(_numbers(found.columns[events.concept]), ids.texts)]
        cells = _with_blank(concepts.columns["concept_code"]).at(places)
    else:
        cells = _numbers(found.columns[field]) if field.endswith("_id") else found.columns[field]
    if events and column.concepts:
        is_wanted = _look_up(_numbers(found.columns[events.concept]), as_arrow(column.concepts)) != _ABSENT
        cells = _with_blank(cells).at(np.where(is_wanted, np.arange(found.size), _ABSENT))
    return _with_blank(cells)


def _birth_dates(found: Extract) -> Cells:
    """OMOP requires only the year. A missing month is taken as 1 July, and a missing day as the 15th."""
    blank = Cells(as_arrow([""]), np.zeros(found.size, np.int32))
    parts = [_numbers(found.columns.get(field, blank)) for field in names.BIRTH_FIELDS]
    distinct, index = np.unique(np.column_stack([part.index for part in parts]), axis=0, return_inverse=True)
    years = [_year(text) for text in parts[0].texts.to_pylist()]
    months, days = (
        [text if text.isdigit() and text.strip("0") else "" for text in part.texts.to_pylist()] for part in parts[1:]
    )
    texts = [
        years[year] and (f"{years[year]}-{months[month]}-{days[day] or 15}" if months[month] else f"{years[year]}-7-1")
        for year, month, day in distinct.tolist()
    ]
    return Cells(as_arrow(texts), index.astype(np.int32)).respelled(as_arrow(texts))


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


def _numbers(cells: Cells) -> Cells:
    """Whole numbers in plain digits, though an export may have written 7.0, 1,503,297, 1.971E+03 or 1e+05."""
    cells = cells.unlabelled()
    if matches(cells.texts, r"\d*").all():
        return cells
    texts = pc.replace_substring_regex(pc.utf8_trim_whitespace(cells.texts), _PADDED, r"\1\2")
    is_grouped = pc.and_not(*(pc.match_substring_regex(texts, f"^{form}$") for form in (_GROUPED, _TWO_WAYS)))
    texts = pc.if_else(is_grouped, pc.replace_substring_regex(texts, r"\D", ""), texts)
    if matches(texts, r"[\d.,]+[eE]\+?\d+").any():
        for places in range(1, 10):  # only where no digit was rounded away. R writes 100000 as 1e+05
            texts = pc.replace_substring_regex(texts, rf"^(\d)[.,](\d{{{places}}})[eE]\+?0?{places}$", r"\1\2")
            texts = pc.replace_substring_regex(texts, rf"^(\d)e\+0{places}$", r"\1" + "0" * places)
    return cells.respelled(texts)


def _spoilt_concepts(found: Extract) -> list[str]:
    """Such a row would pass for one of a concept that the release does not ask for."""
    concepts = {field: _numbers(cells).texts for field, cells in found.columns.items() if field.endswith("concept_id")}
    return [
        f"{found.name}, {field}: some ids are rounded or no whole numbers, and match no concept. Export all digits."
        for field, texts in concepts.items()
        if not matches(texts, r"-?\d*|\PN*").all()
    ]


def _look_up(cells: Cells, among: pa.Array) -> Places:
    """By row, the place of its text in `among`, or _ABSENT."""
    return as_numpy(pc.index_in(cells.texts, among).fill_null(_ABSENT), np.int32)[cells.index].astype(np.intp)


def _with_blank(cells: Cells) -> Cells:
    """With one more row, which is blank. _ABSENT is the last place, so it leads there."""
    texts = pa.concat_arrays([cells.texts, as_arrow([""])])
    return Cells(texts, np.append(cells.index, np.int32(len(cells.texts))), cells.stored).respelled(texts)
