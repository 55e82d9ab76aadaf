"""Databases and Spark, through Ibis. The engine filters, keeps each person's best rows, and groups.

A release's names only choose among the columns that the engine reports, so none of its text reaches SQL.
"""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedanon.core.errors import DataError
from fedanon.core.spec.model import quoted
from fedanon.core.spec.release import Person
from fedanon.core.text import excerpt
from fedanon.party.sources.cells import Cells, Extract, as_numpy, typed_as_text
from fedanon.party.sources.engines import engine_of, open_table
from fedanon.party.sources.mapping import Address, Mapping, find_columns
from fedanon.party.sources.selection import filters, select

SAMPLE_ROWS = 100_000  # when every column is wanted, as for a draft
MAX_FILTER_VALUES = 10_000


def read_database(
    address: Address, wanted: Sequence[str] | None, mapping: Mapping, person: Person | None, alone: bool
) -> Extract:
    """The distinct rows of the wanted columns, each with its count. With `wanted` None, of a sample."""
    engine = engine_of(address)
    name = f"{engine}:{'//' * (engine == 'postgres')}{address.place}{'#' + address.part if address.part else ''}"
    if person and not person.order_by:
        raise DataError(
            f"{name}: a database's rows have no order, so `keep` means nothing yet. "
            'Ask for order_by = "COLUMN" under [person] in the release file.'
        )
    try:
        with warnings.catch_warnings(action="ignore"), open_table(engine, name, address, mapping) as table:
            query = _Query(name, engine, table, mapping, alone)
            return replace(query.run(wanted, person), mixed=engine == "sqlite", notices=tuple(query.notices))
    except DataError:
        raise
    except Exception as error:  # each driver has its own classes
        cause = excerpt(" ".join(str(error).split()), 300) or type(error).__name__
        raise DataError(f"{name}: cannot be read ({cause}). Check the source and the credentials.") from None


class _Query:
    def __init__(self, name: str, engine: str, table: Any, mapping: Mapping, alone: bool) -> None:
        self.name, self.engine, self.table, self.mapping = name, engine, table, mapping
        self.alone = alone
        self.headings, self.notices = list(table.columns), list[str]()

    def run(self, wanted: Sequence[str] | None, person: Person | None) -> Extract:
        import ibis

        table, total = self._filtered(), None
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
        return Extract(self.name, self.headings, columns, len(counts), None, counts, total=total)

    def _value(self, column: Any) -> Any:
        """Text, but for floats, which each engine spells its own way."""
        if self.engine == "sqlite":  # whose cells can be of any type, whatever the column says
            return column.cast("string").concat("")
        return column if column.type().is_floating() else column.cast("string")

    def _cells(self, column: pa.ChunkedArray, numeric: bool) -> Cells:
        cells = Cells.of(typed_as_text(chunk, None) for chunk in column.chunks)
        commas = numeric and self.mapping.decimal == ","
        return cells.respelled(pc.replace_substring(cells.texts, ".", ",")) if commas else cells

    def _filtered(self) -> Any:
        import ibis

        table = self.table
        for rule, heading in filters(self.name, self.headings, self.mapping):
            text = ibis._[heading].cast("string").concat("").fill_null("")
            values = self.table.select(value=text).distinct().limit(MAX_FILTER_VALUES + 1)
            texts = values.to_pyarrow()["value"].to_pylist()
            if len(texts) > MAX_FILTER_VALUES:
                raise DataError(
                    f"{self.name}: the row filter's column {quoted(heading)} has over {MAX_FILTER_VALUES:,} values. "
                    "Filter in a database view instead."
                )
            passes, notices = select(self.name, rule, texts, {}, self.alone)
            self.notices += notices
            kept = [one for one, ok in zip(texts, passes, strict=True) if ok]
            table = table.filter(text.isin(kept)) if kept else table.limit(0)
        return table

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
        groups = [table[found[person.id]].cast("string").concat(""), apart.ifelse(text, "0")]
        return ibis.rank().over(group_by=groups, order_by=order.desc() if person.keep == "last" else order.asc())
