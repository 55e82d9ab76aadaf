"""CSV and its relatives. Arrow reads each block of whole rows, and Python reads a block that is untidy.

One call of Arrow or pandas will not do. Both let a stray quote silently swallow the rows up to the next quote, so that
one person's row would remove others'. Here that is an error which names the row.
"""

import csv
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from fedanon.core.errors import DataError
from fedanon.party.sources.cells import MAX_LINE, MAX_ROWS, TEXT, Cells, Extract, as_arrow, as_numpy, matches, take
from fedanon.party.sources.layout import (
    NO_SEPARATOR,
    CsvLayout,
    filled,
    find_layout,
    footer,
    records,
    stated_layout,
    too_long,
)
from fedanon.party.sources.mapping import Mapping, find_columns

# The chunks of each wanted column, which rows they are, and how many rows the block had.
Block = tuple[list[list[pa.Array]], NDArray[np.intp], int]
_NO_QUOTING = "If quotes are ordinary characters in this file, set quoting = false in the site's mapping."


def read_delimited(
    name: str, chunks: Iterator[bytes], wanted: Sequence[str] | None, mapping: Mapping, alone: bool = False
) -> Extract:
    """The wanted columns of a text that comes as chunks of UTF-8. Empty rows and repeated headings are skipped."""
    pending = next(chunks, b"")
    hints = wanted or (), mapping
    # Without all the wanted names the release stops anyway, and the search only words the message.
    layout = (stated_layout(pending, *hints) if alone else None) or find_layout(name, pending, *hints)
    places = find_columns(name, layout.headings, wanted)
    if wanted and not places:
        return Extract(name, layout.headings, {}, 0, np.zeros(0, np.int32))
    reader = _Reader(name, layout, list(places.values()))
    pending = pending[layout.start :]
    for chunk in filter(None, _read_ahead(chunks)):
        # The last rows wait, since they may turn out to be notes.
        end = reader.whole_rows(pending, pending.rfind(b"\n", 0, -8192) + 1 or pending.rfind(b"\r", 0, -8192) + 1)
        reader.add(pending, end)
        if len(pending) - end > MAX_LINE + 8192:
            raise reader.broken(pending[end:])
        pending = pending[end:] + chunk
    pending = pending.rstrip(b"\x1a") + b"\n"
    table_end = footer(pending, layout)
    end = reader.whole_rows(pending, table_end)
    reader.add(pending, end)
    if end < table_end:
        raise reader.broken(pending[end:])
    notes = fault = None
    if pending[end:].strip(b' \r\n\t"' + layout.separator.encode()):
        notes = reader.row
        try:
            reader.add(pending[end:], len(pending) - end)
        except DataError as error:
            fault = str(error)
    with ThreadPoolExecutor(2) as threads:
        joining = {heading: threads.submit(Cells.of, reader.chunks.pop(0)) for heading in places}
    columns = {heading: column.result() for heading, column in joining.items()}
    numbers = np.concatenate(reader.numbers)
    point = {",": True, NO_SEPARATOR: True, ";": False}.get(layout.separator)  # every locale writes tabs and bars
    return Extract(name, layout.headings, columns, len(numbers), numbers, point=point, notes=notes, notes_fault=fault)


def _read_ahead(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Each chunk is read and decoded while the one before is parsed."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, chunks, None)
        while (chunk := coming.result()) is not None:
            coming = thread.submit(next, chunks, None)
            yield chunk


def _matches(data: bytes, end: int, pattern: str) -> bool:
    """Whether all of data[:end] matches an RE2 pattern."""
    offsets = pa.py_buffer(np.array([0, end], np.int32))
    return bool(matches(pa.Array.from_buffers(pa.binary(), 1, [None, offsets, pa.py_buffer(data)]), pattern)[0])


class _Reader:
    def __init__(self, name: str, layout: CsvLayout, places: list[int]) -> None:
        self.name, self.layout, self.places = name, layout, places
        self.row = layout.row + 1
        self.chunks: list[list[pa.Array]] = [[] for _ in places]
        self.numbers = [np.zeros(0, np.int32)]
        mark, pad = f"\\x{ord(layout.separator):02x}", "" if layout.separator == " " else " *"
        cell = rf'{pad}(?:"[^"]*(?:""[^"]*)*"{pad}|[^" {mark}\r\n][^{mark}\r\n]*|)'
        self.mark = mark
        self.padded_quote = re.compile(rf'(?:^|[{mark}\r\n]) +"'.encode())
        self.record = rf"{cell}(?:{mark}{cell})*(?:\r\n|\n|\r)"

    def whole_rows(self, data: bytes, end: int) -> int:
        """How much of data[:end] is whole rows. Arrow would let a stray quote swallow the rows after it."""
        if not self._has_quotes(data, end) or _matches(data, end, f"(?:{self.record})*"):
            return end
        start, record = 0, re.compile(self.record.encode())
        while found := record.match(data, start, min(end, start + MAX_LINE)):
            start = found.end()
        return start

    def _has_quotes(self, data: bytes, end: int) -> bool:
        return self.layout.quoting is not False and data.find(b'"', 0, end) >= 0

    def broken(self, rest: bytes) -> DataError:
        line = rest[: MAX_LINE + 1].splitlines()[0]
        if not self._has_quotes(line, len(line)) or len(line) > MAX_LINE:
            return too_long(self.name, self.row)
        return DataError(
            f"{self.name} row {self.row}: a quoted cell does not close where it should. "
            f'Close it, and write a quote inside a cell as "". {_NO_QUOTING}'
        )

    def add(self, data: bytes, end: int) -> None:
        if not end:
            return
        chunks, kept, count = self._by_arrow(data, end) or self._by_python(data[:end].decode())
        for column, more in zip(self.chunks, chunks, strict=True):
            column.extend(more)
        self.numbers.append((kept + self.row).astype(np.int32))
        self.row += count
        if self.row > MAX_ROWS:
            raise DataError(f"{self.name}: has over {MAX_ROWS:,} rows, the limit for a file. Read it from a database.")

    def _parse(self, data: bytes, end: int, places: Sequence[int]) -> list[pa.ChunkedArray]:
        names = [str(place) for place in range(len(self.layout.headings))]
        table = pyarrow.csv.read_csv(
            pa.BufferReader(pa.py_buffer(data)[:end]),
            pyarrow.csv.ReadOptions(column_names=names, block_size=2 * MAX_LINE),
            pyarrow.csv.ParseOptions(
                delimiter=self.layout.separator,
                quote_char=self.layout.quoting is not False and '"',
                newlines_in_values=self._has_quotes(data, end),
                ignore_empty_lines=False,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, TEXT),
                include_columns=[names[place] for place in dict.fromkeys(places)],
                check_utf8=False,
            ),
        )
        return [table.column(names[place]) for place in places]

    def _by_arrow(self, data: bytes, end: int) -> Block | None:
        half = MAX_LINE // 2
        if any(data.find(b"\n", at, at + half) < 0 > data.find(b"\r", at, at + half) for at in range(0, end, half)):
            return None  # a line may be over the limit
        if self._has_quotes(data, end) and b' "' in data and self.padded_quote.search(data):
            return None  # Arrow would keep the quotes of a cell that starts with a space
        try:
            columns = self._parse(data, end, self.places or [0])
            count = len(columns[0])
            if self.layout.quoting is None and self._has_quotes(data, end) and self._may_swallow(data, end, count):
                return None
            skipped = self._no_rows(columns, self.places or [0])
            if skipped.any():
                everything = range(len(self.layout.headings))
                skipped = self._no_rows(self._parse(data, end, everything), everything)
        except pa.ArrowInvalid:
            return None
        kept = np.flatnonzero(~skipped) if skipped.any() else np.arange(count)
        columns = columns[: len(self.places)]
        if len(kept) < count:
            cells = [Cells.of(column.chunks).at(kept) for column in columns]
            return [[take(one.texts, one.index).dictionary_encode()] for one in cells], kept, count
        return [column.chunks for column in columns], kept, count

    def _may_swallow(self, data: bytes, end: int, rows: int) -> bool:
        """Whether a cell runs over several lines, and one in quotes holds a row's worth of separators."""
        mark, many = self.mark, min(len(self.layout.headings) - 1, 20)
        cell = rf'(?s)(?:.*[{mark}\r\n])?"(?:(?:[^"{mark}]|"")*{mark}){{{many}}}.*'
        return data.count(b"\n", 0, end) != rows and _matches(data, end, cell)

    def _require_one_row(self, record: str, row: int) -> None:
        """An inch mark may close a quote that another row's text opened, and hide the rows between them."""
        separators = len(self.layout.headings) - 1
        lines = list(filter(None, re.split(r"[\r\n]", record)))
        # In a narrow file with commas, a note of two lines looks the same.
        if len(lines) < 2 or separators < 1 + (self.layout.separator in ",; "):
            return
        if all(line.count(self.layout.separator) == separators for line in lines):
            raise DataError(
                f"{self.name} row {row}: a quoted cell runs over {len(lines):,} lines that each look like a row. "
                f"{_NO_QUOTING} If it is one cell, set quoting = true."
            )

    def _no_rows(self, columns: list[pa.ChunkedArray], places: Sequence[int]) -> NDArray[np.bool_]:
        """Which rows are empty in these columns, or repeat their headings as joined exports do."""
        empty, repeated = np.ones((2, len(columns[0])), np.bool_)
        for column, place in zip(columns, places, strict=True):
            heading = self.layout.headings[place].strip()
            for mask, text in ((empty, ""), (repeated, heading)):
                found, start = as_arrow([text]), 0
                for chunk in column.chunks:
                    texts = pc.utf8_trim(pc.utf8_trim_whitespace(chunk.dictionary), "\ufeff")
                    hits = as_numpy(pc.equal(texts, found[0]), np.bool_)
                    mask[start : start + len(chunk)] &= hits.any() and hits[as_numpy(chunk.indices, np.int32)]
                    start += len(chunk)
            if not (empty.any() or repeated.any()):
                break
        return empty | (repeated & (len(self.layout.headings) > 1))

    def _by_python(self, text: str) -> Block:
        headings = self.layout.headings
        width = max(place + 1 for place, heading in enumerate(headings) if heading.strip())
        rows, kept, count, start, names = [], [], 0, 0, filled(headings)
        try:
            for cells, end in records(text, self.layout.separator, self.layout.quoting):
                if end - start > MAX_LINE:
                    raise too_long(self.name, self.row + count)
                if self.layout.quoting is None:
                    self._require_one_row(text[start:end], self.row + count)
                if (texts := filled(cells)) and (texts != names or len(headings) == 1):
                    if len(cells) < width or filled(cells[len(headings) :]):
                        raise DataError(
                            f"{self.name} row {self.row + count}: has {len(cells)} cells, but there are "
                            f"{len(headings)} headings. Put quotes around a cell that holds the separator, remove "
                            "a row that is no data, or set `separator` or `header_row` in the site's mapping."
                        )
                    rows.append([cells[place] for place in self.places])
                    kept.append(count)
                count, start = count + 1, end
        except csv.Error:
            raise too_long(self.name, self.row + count) from None
        columns = [as_arrow([row[at] for row in rows]).dictionary_encode() for at in range(len(self.places))]
        return [[column] for column in columns], np.array(kept, np.intp), count
