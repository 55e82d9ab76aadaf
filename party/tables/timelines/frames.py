"""Opens a study's tables in one engine, with the same columns whatever they were.

Where all are in one database and its dates and values are typed, they stay there. Otherwise the engine is DuckDB: it
reads Parquet itself, and is given the rows of any other source that are in some set of events.

Codes are tested here, on a column's distinct values, and the engine is asked only for those of its own that passed. So
every engine matches alike, and no code of a release becomes SQL.
"""

import contextlib
import glob
import operator
import os
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property, reduce
from pathlib import Path
from typing import Any

import ibis
import numpy as np
import pyarrow as pa

from fedanon.core.errors import DataError
from fedanon.core.spec.model import quoted, suggestion
from fedanon.party.sources.cells import Cells, Extract, as_arrow, matches
from fedanon.party.sources.database import Query, is_among
from fedanon.party.sources.engines import connected, database_at, failing_as, name_of, require_extra, table_at
from fedanon.party.sources.extract import one_of_several
from fedanon.party.sources.parquet import parquet_files
from fedanon.party.tables.dates import ZONED
from fedanon.party.tables.persons import read_ids
from fedanon.party.tables.timelines import cells, typed
from fedanon.party.tables.timelines.cells import NEVER, UNREADABLE
from fedanon.party.tables.timelines.wanted import Wanted

_FILES = "parquet"  # in place of an engine's name, for DuckDB over files
_IN_UTC = "times count by their date in UTC. Set `timezone` in the site's mapping to your own."


@dataclass(frozen=True)
class Frame:
    """One table in the engine.

    It has `key`, `row` (0 where rows have no number) and a day for each role. Events have a 0 or 1 for each set in
    `sets`, and perhaps `value`, `sign` and `unit`. For messages, `written_ROLE` is the cell as text.
    """

    name: str
    wanted: Wanted
    table: Any = field(repr=False)
    sets: dict[str, str]  # the column of each set
    undated: Any = field(default=None, repr=False)  # of events: the rows of `table` that have no real day


class Engine:
    """Holds the connections until `stack` ends."""

    def __init__(self, stack: contextlib.ExitStack, alone: bool) -> None:
        self._stack, self._alone = stack, alone
        self._backends: dict[tuple[str, str], Any] = {}
        self._names = 0
        self.units = [""]  # by the number in a frame's `unit`
        self.notices: list[str] = []
        self.unread: list[str] = []  # rows that could not be read at all

    def open(self, tables: Sequence[Wanted]) -> dict[Wanted, Frame]:
        queries = {wanted: self._query(wanted) for wanted in tables}
        in_place = {wanted: query for wanted, query in queries.items() if query and typed.is_typed(wanted, query)}
        if len(in_place) < len(tables) or len({id(ibis.get_backend(query.table)) for query in in_place.values()}) > 1:
            in_place = {wanted: query for wanted, query in in_place.items() if query.engine == _FILES}
        ids = [
            typed.columns_of(wanted, query)[wanted.id].type()
            for wanted, query in in_place.items()
            if query.engine != "sqlite"
        ]
        self.has_whole_ids = len(ids) == len(tables) and all(kind.is_numeric() for kind in ids)
        frames = {}
        for wanted, query in queries.items():
            with failing_as(query.name if query else wanted.source):
                frames[wanted] = (
                    self._in_place(wanted, in_place[wanted]) if wanted in in_place else self._moved(wanted, query)
                )
        return frames

    @cached_property
    def _duckdb(self) -> Any:
        """What does not fit in memory goes to a folder that only the node's user can read."""
        require_extra("duckdb", "Reading events from files, or from several sources,")
        folder = self._stack.enter_context(tempfile.TemporaryDirectory(prefix="fedanon-"))
        memory = f"{max(1024, 256 * (os.cpu_count() or 1))}MB"
        backend = ibis.duckdb.connect(
            temp_directory=folder,
            memory_limit=memory,
            preserve_insertion_order=False,
            autoinstall_known_extensions=False,
        )
        self._stack.callback(backend.disconnect)
        backend.raw_sql("SET enable_progress_bar = false")
        return backend

    def _query(self, wanted: Wanted) -> Query | None:
        """None for a file that only the node's own readers understand."""
        mapping = wanted.mapping
        if wanted.found is not None:
            return None
        if address := database_at(wanted.source):
            home = address.scheme, "" if address.scheme == "spark" else address.place
            if home not in self._backends:
                self._backends[home] = self._stack.enter_context(connected(address, mapping))
            name, engine, backend = name_of(address), address.scheme, self._backends[home]
        elif files := parquet_files(Path(wanted.source)):
            name, engine, backend = wanted.source, _FILES, self._duckdb
        else:
            return None
        with failing_as(name):
            if address:
                table = table_at(backend, address, mapping)
            else:
                paths, has_parts = list(map(_literally, files)), Path(name).is_dir()
                table = backend.read_parquet(paths, hive_partitioning=has_parts, hive_types_autocast=False)
            query = Query(name, engine, table, mapping, self._alone)
        self.notices += query.notices
        _require_columns(wanted, name, query.headings, typed.columns_of(wanted, query))
        return query

    def _in_place(self, wanted: Wanted, query: Query) -> Frame:
        if wanted.mapping.timezone and query.engine in ("postgres", "duckdb"):
            ibis.get_backend(query.table).raw_sql(f"SET TimeZone = '{wanted.mapping.timezone}'")  # a known name
        table, members = self._matched(wanted, query)
        own = {name: table[column.get_name()] for name, column in typed.columns_of(wanted, query).items()}
        zoned = [heading for heading in wanted.days.values() if getattr(own[heading].type(), "timezone", None)]
        self.notices += [f"{query.name}, {heading}: {_IN_UTC}" for heading in zoned if not wanted.mapping.timezone]
        columns = {"row": ibis.literal(0, "int32")} | members(table)
        if query.engine == "sqlite":
            columns |= self._looked_up(wanted, query, table, own)
        else:
            columns["key"] = own[wanted.id].cast("int64") if self.has_whole_ids else typed.id_of(own[wanted.id])
            columns |= {"owner": typed.id_of(own[wanted.owner])} if wanted.owner else {}
            columns |= {role: typed.day_of(own[heading], query) for role, heading in wanted.days.items()}
            columns |= (
                {"value": typed.number_of(own[wanted.value]), "sign": ibis.literal(0, "int32")} if wanted.value else {}
            )
        return self._frame(wanted, query.name, table, columns, own, query)

    def _matched(self, wanted: Wanted, query: Query) -> tuple[Any, Callable[[Any], dict[str, Any]]]:
        """The rows that are in some set, and how to tell in which."""
        own = typed.columns_of(wanted, query)
        headings = {heading for tests in wanted.sets.values() for heading in tests} & own.keys()
        held = {heading: typed.distinct(query.table, {heading: own[heading]})[heading] for heading in headings}
        listed = {
            name: {
                own[heading].get_name(): values
                for heading in tests.keys() & headings
                if (values := [value for value, text in held[heading].items() if text and tests[heading](text)])
            }
            for name, tests in wanted.sets.items()
        }

        self._note_empty(query.name, [name for name, tests in wanted.sets.items() if tests and not listed[name]])

        def is_in(table: Any, name: str) -> Any:
            tests = [is_among(table[heading], values) for heading, values in listed[name].items()]
            return reduce(operator.or_, tests) if tests else ibis.literal(int(not wanted.sets[name])) == ibis.literal(1)

        def members(table: Any) -> dict[str, Any]:
            return {f"set{at}": is_in(table, name).ifelse(1, 0) for at, name in enumerate(wanted.sets)}

        if not wanted.sets or not all(wanted.sets.values()):
            return query.table, members
        return query.table.filter(reduce(operator.or_, [is_in(query.table, name) for name in wanted.sets])), members

    def _looked_up(self, wanted: Wanted, query: Query, table: Any, own: dict[str, Any]) -> dict[str, Any]:
        """SQLite has no types, and runs in this process. So the node reads each distinct text, and SQLite asks it."""
        columns = {}
        for heading in dict.fromkeys(filter(None, [wanted.id, wanted.owner, *wanted.days.values(), wanted.value])):
            text = query.text(own[heading])
            texts = list(typed.distinct(table, {heading: text})[heading])
            one = Cells(as_arrow([text or "" for text in texts]), np.arange(len(texts), dtype=np.int32))
            found = wanted.tidy(Extract(query.name, [], {heading: one}, len(texts), mixed=True))
            for role, array in self._read(wanted, found).items():
                name = self._new_name()
                ibis.get_backend(table).con.create_function(
                    name, 1, dict(zip(texts, array.to_pylist(), strict=True)).get
                )
                columns[role] = ibis.udf.scalar.builtin(_asked, name=name, signature=(["string"], array.type))(text)
        return columns

    def _moved(self, wanted: Wanted, query: Query | None) -> Frame:
        """Read at the node, and handed to DuckDB."""
        if query and query.engine != _FILES:
            query.table = self._matched(wanted, query)[0]
            found = query.run(wanted.headings)
            self.notices.append(
                f"{query.name}: the node fetched the rows that it needs, as the study's tables are not all in one "
                "database with typed dates and numbers."
            )
        else:
            found = wanted.found or one_of_several(wanted.source, wanted.headings, wanted.mapping, self._alone)
        _require_columns(wanted, found.name, found.headings, found.columns)
        found = wanted.tidy(found)
        self.notices += found.notices
        self.unread += found.unread
        members = {f"set{at}": _members(found, tests) for at, tests in enumerate(wanted.sets.values())}
        self._note_empty(
            found.name, [name for name, one in zip(wanted.sets, members.values(), strict=True) if not one.any()]
        )
        rows = np.flatnonzero(np.any(list(members.values()), axis=0)) if members else np.arange(found.size)
        rows = rows if found.counts is None else np.repeat(rows, found.counts[rows])
        found = found.at(rows)
        arrays = {name: pa.array(member[rows].astype(np.int8)) for name, member in members.items()}
        arrays["row"] = pa.array(np.zeros(found.size, np.int32) if found.numbers is None else found.numbers)
        arrays |= self._read(wanted, found)
        texts = {
            f"text{at}": pa.DictionaryArray.from_arrays(one.index, one.texts)
            for at, one in enumerate(found.columns.values())
        }
        self._duckdb.con.register(name := self._new_name(), pa.table(arrays | texts))
        table = self._duckdb.table(name)
        own = {heading: table[text] for heading, text in zip(found.columns, texts, strict=True)}
        return self._frame(wanted, found.name, table, {name: table[name] for name in arrays}, own, None)

    def _read(self, wanted: Wanted, found: Extract) -> dict[str, pa.Array]:
        """By role, what the extract's cells stand for."""
        mapping, columns, arrays = wanted.mapping, found.columns, {}
        for role, heading in (("key", wanted.id), ("owner", wanted.owner)):
            if heading in columns:
                ids = read_ids(columns[str(heading)], mapping)
                arrays[role] = ids.cells.texts.take(pa.array(ids.cells.index, mask=ids.unusable[ids.cells.index]))
        for role, heading in wanted.days.items():
            if heading in columns:
                arrays[role] = cells.days_in(columns[heading], mapping, self._alone)
                if not mapping.timezone and matches(columns[heading].texts, ZONED).any():
                    self.notices.append(f"{found.name}, {heading}: {_IN_UTC}")
        if wanted.value in columns:
            arrays["value"], arrays["sign"] = cells.values_in(found, columns[str(wanted.value)], mapping, self._alone)
        return arrays

    def _frame(
        self, wanted: Wanted, name: str, table: Any, columns: dict[str, Any], own: dict[str, Any], query: Query | None
    ) -> Frame:
        """`own` has the table's columns by the headings that were wanted. Without `query` they are text."""
        text = query.text if query else lambda column: column
        held = typed.distinct(table, {one: own[one] for one in own.keys() & {wanted.operator, *dict(wanted.units)}})
        columns |= {f"written_{role}": text(own[heading]) for role, heading in wanted.days.items()}
        if wanted.value:
            columns["written_value"] = text(own[wanted.value])
            if wanted.operator in own:
                stated = typed.recoded(
                    own[str(wanted.operator)], held[str(wanted.operator)], lambda cell: cells.sign_of(cell) or None
                )
                columns["sign"] = ibis.coalesce(stated, columns["sign"])
            units = [
                typed.recoded(own[heading], held[heading], lambda cell, meant=meant: self._unit(meant(cell)))  # type: ignore[misc]
                for heading, meant in wanted.units
                if heading in own
            ]
            columns["unit"] = ibis.coalesce(*units, ibis.literal(0, "int32"))
        sets = {name: f"set{at}" for at, name in enumerate(wanted.sets)}
        if "day" not in columns:
            return Frame(name, wanted, table.select(**columns), sets)
        day, has_type = columns["day"], query and query.engine != "sqlite" and not cells.missing_days(wanted.mapping)
        is_undated = day.isnull() | (day == UNREADABLE) | (day == NEVER)
        if has_type:  # asked of the column itself, an engine answers from its statistics
            when = own[wanted.days["day"]]
            when = when.date() if when.type().is_timestamp() else when  # SQL Server's datetime begins in 1753
            is_undated = when.isnull() | (when < typed.FIRST + timedelta(1)) | (when >= typed.LAST)
        return Frame(name, wanted, table.select(**columns), sets, table.filter(is_undated).select(**columns))

    def _note_empty(self, name: str, sets: list[str]) -> None:
        self.notices += [f"{name}: no row is in the set {one}." for one in sets]

    def _unit(self, name: str | None) -> int | None:
        if name is not None and name not in self.units:
            self.units.append(name)
        return None if name is None else self.units.index(name)

    def _new_name(self) -> str:
        self._names += 1
        return f"fedanon_{self._names}"


def _asked(text: str) -> Any:
    """Stands for a function that SQLite is given."""


def _literally(path: Path) -> str:
    """DuckDB takes a path for a pattern."""
    return glob.escape(str(path.absolute()))


def _require_columns(wanted: Wanted, name: str, headings: Sequence[str], found: dict[str, Any]) -> None:
    for heading in wanted.headings:
        if heading not in found and heading not in wanted.optional:
            advice = suggestion(heading, filter(None, headings)) if found else "Check that this is the right table."
            raise DataError(f"{name}: there is no column {quoted(heading)}. {advice}")


def _members(found: Extract, tests: dict[str, Callable[[str], bool]]) -> Any:
    """By row, whether it is in the set."""
    members = np.full(found.size, not tests)
    for heading in tests.keys() & found.columns.keys():
        codes = found.columns[heading].unlabelled()
        members |= np.array([bool(text) and tests[heading](text) for text in codes.texts.to_pylist()], np.bool_)[
            codes.index
        ]
    return members
