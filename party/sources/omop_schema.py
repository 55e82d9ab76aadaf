"""Where the tables of an OMOP CDM are, and how exports spell its ids and dates."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedanon.core.errors import DataError
from fedanon.core.spec.model import quoted
from fedanon.core.spec.spelling import heading_key
from fedanon.party.sources.cells import Cells, Extract, as_arrow, as_numpy, matches
from fedanon.party.sources.database import Query, is_among
from fedanon.party.sources.engines import connected, database_at, name_of, table_at, tables_in
from fedanon.party.sources.mapping import Address, Mapping, find_columns
from fedanon.party.sources.stream import unpacked

ReadTable = Callable[[str, Sequence[str], Mapping], Extract]
OPERATORS = {"4172704": ">", "4171755": ">=", "4171756": "<", "4171754": "<=", "4172703": "", "0": "", "": ""}
_VOCABULARY = ("concept", "concept_ancestor")
# Not 7.000, which may be seven or seven thousand. As it stands, it is at least nobody else's id.
_PADDED = r"^(0|\d{4,})[.,]0+$|^(\d+)[.,](?:00?|0000+)$"
_GROUPED = r"[1-9]\d{0,2}(?:[.,'’ \x{a0}\x{202f}]\d{3})+"
_TWO_WAYS = r"\d+[.,]000"
_DAY = 86_400


class Schema:
    """A folder with a file for each table, or a database's schema. `read` reads one as a source by itself."""

    def __init__(self, source: str, mapping: Mapping, read: ReadTable) -> None:
        self._database, self._read = database_at(source), read
        address = self._database or Address.of(source)
        self.name, self._within = name_of(Address(address.scheme, address.place, None)), address.part or mapping.table
        self._is_folder = not self._database or (address.scheme == "spark" and bool(address.place))
        self._own = mapping.model_copy(update={"layout": None, "table": None, "where": {}, "where_not": {}})
        if not self._database and not Path(address.place).is_dir():
            raise DataError(f"{self.name}: OMOP's tables are in a folder or a database. Name that.")
        self.vocabulary: Schema = self
        if mapping.vocabulary:
            self.vocabulary = Schema(mapping.vocabulary, self._own.model_copy(update={"vocabulary": None}), read)

    def has(self, table: str) -> bool:
        return heading_key(table) in self._home(table)._tables

    def find(self, table: str) -> tuple[str, Mapping]:
        """The table as a source of its own, and how to read it."""
        home = self._home(table)
        found = home._tables.get(heading_key(table), [])
        if not found and home._is_folder:
            raise DataError(f"{home.name}: the release needs OMOP's table {table}. Add it, as {table}.csv or the like.")
        if len(found) > 1 and home._is_folder:
            raise DataError(f"{home.name}: {found[0]} and {found[1]} are both the table {table}. Keep one.")
        if not home._is_folder:
            return f"{home.name}#{home._within}.{table}" if home._within else f"{home.name}#{table}", home._own
        place = f"{home.name.rstrip('/')}/{found[0]}"
        if table in _VOCABULARY and not home._database and _is_from_athena(Path(place)):
            return place, home._own.model_copy(update={"quoting": False, "separator": "\t"})
        return place, home._own

    def read(self, table: str, needed: Sequence[str], optional: Sequence[str] = ()) -> Extract:
        """Whole columns of a table, `as_meant`."""
        source, mapping = self.find(table)
        return _checked(self._read(source, list(dict.fromkeys([*needed, *optional])), mapping), table, needed, mapping)

    def rows_among(self, table: str, by: str, listed: Iterable[str], *fields: str) -> Extract:
        """The rows that have one of these values in a field. A vocabulary is large, so a database sends no others."""
        (source, mapping), needed, values = self.find(table), [by, *fields], sorted(set(listed) - {""})
        if address := database_at(source):
            with connected(address, mapping) as backend:
                query = Query(source, address.scheme, table_at(backend, address, mapping), mapping, alone=True)
                for at in find_columns(source, query.headings, [by]).values():
                    column = query.table[query.headings[at]]
                    typed = [int(one) for one in values if one.isdecimal()] if column.type().is_numeric() else values
                    query.table = query.table.filter(is_among(column, typed))
                return _checked(query.run(needed), table, needed, mapping)
        found = self.read(table, needed)
        cells = found.columns[by]
        return found.at(np.flatnonzero(as_numpy(pc.is_in(cells.texts, as_arrow(values)), np.bool_)[cells.index]))

    def with_descendants(self, concepts: Iterable[str]) -> set[str]:
        found = self.rows_among("concept_ancestor", "ancestor_concept_id", concepts, "descendant_concept_id")
        return {*concepts, *found.columns["descendant_concept_id"].texts.to_pylist()}

    def drugs_beneath(self, concepts: Sequence[str]) -> set[str]:
        """Whoever names an ingredient means its products, which is what most rows hold."""
        return self.with_descendants(concepts) if self.has("concept_ancestor") else set(concepts)

    def _home(self, table: str) -> "Schema":
        return self.vocabulary if table in _VOCABULARY else self

    @cached_property
    def _tables(self) -> dict[str, list[str]]:
        """By the key of a table's name, the files or tables that have it."""
        if self._is_folder:
            names = sorted(path.name for path in Path(self.name.removeprefix("spark:")).iterdir())
        else:
            assert self._database is not None
            with connected(self._database, self._own) as backend:
                names = tables_in(backend, self._within)
        tables: dict[str, list[str]] = {}
        for name in names:
            tables.setdefault(heading_key(name.partition(".")[0]), []).append(name)
        return tables


def _checked(found: Extract, table: str, needed: Sequence[str], mapping: Mapping) -> Extract:
    if lacking := [field for field in needed if field not in found.columns]:
        raise DataError(f"{found.name}: there is no column {quoted(lacking[0])}. Check that it is OMOP's {table}.")
    return as_meant(mapping, found)


def _is_from_athena(path: Path) -> bool:
    """Athena writes tabs and no quoting, so a quote in a concept's name is part of it."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = next(unpacked(str(path), file), b"")[:100]
    return re.match(rb"(\xef\xbb\xbf)?\w+\t\w+\t", start) is not None


def as_meant(mapping: Mapping, found: Extract) -> Extract:
    """One of OMOP's tables, with ids in plain digits and SQLite's seconds as dates."""
    has_seconds = found.name.startswith("sqlite:") or mapping.date_format == "unix"
    columns, notices = dict(found.columns), list(found.notices)
    for name, cells in found.columns.items():
        if name.endswith("_id") and name != "vocabulary_id":
            columns[name] = whole_numbers(cells)
        elif has_seconds and name.endswith(("_date", "_datetime")):
            columns[name] = _from_seconds(cells, mapping)
        # Such a row would pass for one of a concept that the release does not ask for.
        if name.endswith("concept_id") and not matches(columns[name].texts, r"-?\d*|\PN*").all():
            notices.append(
                f"{found.name}, {name}: some ids are rounded or no whole numbers, and match no concept. "
                "Export all digits."
            )
    return replace(found, columns=columns, notices=tuple(notices))


def whole_numbers(cells: Cells) -> Cells:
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


def _from_seconds(cells: Cells, mapping: Mapping) -> Cells:
    """OHDSI's tools store a date in SQLite as seconds since 1970. No midnight is also a day number or a YYYYMMDD."""
    is_number = matches(cells.texts, r"-?\d{1,11}(?:\.\d+)?")
    numbers = np.zeros(len(is_number))
    numbers[is_number] = as_numpy(cells.texts.filter(pa.array(is_number)).cast(pa.float64()), np.float64)
    is_midnight = (numbers % _DAY == 0) & ((numbers != 0) | (mapping.date_format in (None, "unix")))
    are_seconds = is_number & (is_midnight | (np.abs(numbers) >= 10**8))
    days = (numbers[are_seconds] // _DAY).astype("datetime64[D]").astype(str)
    return cells.respelled(pc.replace_with_mask(cells.texts, pa.array(are_seconds), as_arrow(days.tolist())))
