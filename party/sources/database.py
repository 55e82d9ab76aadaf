"""Databases and Spark, through Ibis. The engine filters, keeps each person's best rows, and groups.

A release's names only choose among the columns that the engine reports, so none of its text reaches SQL.
"""

import operator
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedanon.core.errors import DataError
from fedanon.core.spec.model import quoted
from fedanon.core.spec.release import Person
from fedanon.party.sources import spark
from fedanon.party.sources.cells import Cells, Extract, as_numpy, typed_as_text
from fedanon.party.sources.engines import connected, name_of, table_at
from fedanon.party.sources.mapping import Address, Mapping, find_columns
from fedanon.party.sources.selection import filters, select

SAMPLE_ROWS = 100_000  # when every column is wanted, as for a draft
MAX_FILTER_VALUES = 10_000
_MOST_IN_A_LIST = 1000  # Oracle's limit


def is_among(column: Any, values: Sequence[Any]) -> Any:
    """Whether a column has one of these values, of which None is the empty cell."""
    import ibis

    known = [value for value in values if value is not None]
    most = _MOST_IN_A_LIST if ibis.get_backend(column).name == "oracle" else max(len(known), 1)
    tests = [column.isin(known[at : at + most]) for at in range(0, len(known), most)]
    tests += [column.isnull()] * (len(known) < len(values))
    return reduce(operator.or_, tests) if tests else column.isnull() & column.notnull()


def read_database(
    address: Address, wanted: Sequence[str] | None, mapping: Mapping, person: Person | None, alone: bool
) -> Extract:
    """The distinct rows of the wanted columns, each with its count. With `wanted` None, of a sample."""
    name = name_of(address)
    if person and not person.order_by:
        raise DataError(
            f"{name}: a database's rows have no order, so `keep` means nothing yet. "
            'Ask for order_by = "COLUMN" under [person] in the release file.'
        )
    with connected(address, mapping) as backend:
        query = Query(name, address.scheme, table_at(backend, address, mapping), mapping, alone)
        return query.run(wanted, person)


class Query:
    """One table of an engine. `table` has only the rows that pass the site's filter."""

    def __init__(self, name: str, engine: str, table: Any, mapping: Mapping, alone: bool) -> None:
        self.name, self.engine, self.mapping = name, engine, mapping
        self.headings, self.notices = list(table.columns), list[str]()
        self.table = self._filtered(table, alone)

    def run(self, wanted: Sequence[str] | None, person: Person | None = None) -> Extract:
        import ibis

        table, total = self.table, None
        if self.engine == "spark":
            table = spark.with_zones(ibis.get_backend(table), table)
        found = {name: self.headings[at] for name, at in find_columns(self.name, self.headings, wanted).items()}
        for name in [name for name, heading in found.items() if table[heading].type().is_nested()]:
            if wanted is not None:
                raise DataError(f"{self.name}: column {quoted(name)} holds lists or records. Give one value a row.")
            del found[name]
        if not found:
            counts = np.array([count] if (count := int(table.count().execute())) else [], np.int64)
            return Extract(self.name, self.headings, {}, len(counts), None, counts)
        values = {f"c{at}": self._value(table[heading]) for at, heading in enumerate(found.values())}
        rank = self._rank(table, found, person) if person else None
        if rank is None:
            rows = table.select(**values)
        else:
            total = int(table.count().execute())
            rows = table.select(**values, place=rank).filter(ibis._.place == 0)
        rows = rows.limit(SAMPLE_ROWS) if wanted is None else rows
        result = rows.group_by(list(values)).aggregate(n=ibis._.count()).to_pyarrow()
        columns = {
            name: self._cells(result[key], table[found[name]].type().is_numeric())
            for name, key in zip(found, values, strict=True)
        }
        counts = as_numpy(result["n"].combine_chunks().cast(pa.int64()), np.int64)
        more: dict[str, Any] = {"mixed": self.engine == "sqlite", "notices": tuple(self.notices), "total": total}
        return Extract(self.name, self.headings, columns, len(counts), None, counts, **more)

    def text(self, column: Any) -> Any:
        """A column as text that is compared letter by letter, as far as the engine allows."""
        import ibis.expr.operations as operations

        if self.engine == "mysql":  # a cast gives the session's collation, and Ibis would leave it out for a text
            return operations.Cast(column, "string").to_expr()
        # SQLite's cells can be of any type, whatever the column says.
        return column.cast("string").concat("") if self.engine == "sqlite" else column.cast("string")

    def _value(self, column: Any) -> Any:
        """Text, but for floats, which each engine spells its own way, and times that SQL Server spells in words."""
        is_typed = column.type().is_floating() or (self.engine == "mssql" and column.type().is_temporal())
        return column if is_typed and self.engine != "sqlite" else self.text(column)

    def _cells(self, column: pa.ChunkedArray, numeric: bool) -> Cells:
        cells = Cells.of(typed_as_text(chunk, None) for chunk in column.chunks)
        commas = numeric and self.mapping.decimal == ","
        return cells.respelled(pc.replace_substring(cells.texts, ".", ",")) if commas else cells

    def _filtered(self, table: Any, alone: bool) -> Any:
        tests = []
        for rule, heading in filters(self.name, self.headings, self.mapping):
            text = self.text(table[heading])
            values = table.select(value=text).distinct().limit(MAX_FILTER_VALUES + 1)
            texts = values.to_pyarrow()["value"].to_pylist()
            if len(texts) > MAX_FILTER_VALUES:
                raise DataError(
                    f"{self.name}: the row filter's column {quoted(heading)} has over {MAX_FILTER_VALUES:,} values. "
                    "Filter in a database view instead."
                )
            passes, notices = select(self.name, rule, [one or "" for one in texts], {}, alone)
            self.notices += notices
            tests.append(is_among(text, [one for one, ok in zip(texts, passes, strict=True) if ok]))
        return table.filter(*tests) if tests else table

    def _rank(self, table: Any, found: dict[str, str], person: Person) -> Any:
        """Zero for the rows that may be a person's row. The site settles ties, and ids that differ only in spelling.

        An engine would sort text by its own collation and put 10 before 9, so text is left to the site to order.
        """
        import ibis

        if person.id not in found or person.order_by not in found:
            return None
        order = table[found[person.order_by]]
        if not (order.type().is_numeric() or order.type().is_temporal()):
            return None
        if self.engine == "sqlite" and not order.type().is_numeric():
            return None
        # Whatever the site may take for blank is ranked apart, so that it cannot displace a real value.
        text = order.cast("string").fill_null("")
        apart = text.isin(["", "nan", "NaN", *self.mapping.missing])
        if self.engine == "sqlite":
            apart |= ~text.re_search(r"^-?\d+(\.\d+)?$")
        groups = [self.text(table[found[person.id]]), apart.ifelse(text, "0")]
        return ibis.rank().over(group_by=groups, order_by=order.desc() if person.keep == "last" else order.asc())
