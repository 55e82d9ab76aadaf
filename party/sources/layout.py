"""Where the table is in a text file: its separator, its row of headings, and any notes beneath it."""

import contextlib
import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from fedanon.core.errors import DataError
from fedanon.core.spec.spelling import heading_key
from fedanon.party.sources.cells import MAX_FILE_COLUMNS, MAX_LINE
from fedanon.party.sources.mapping import Mapping

SEPARATORS = ",;\t|"
NO_SEPARATOR = "\x1f"  # for a file of one column
SAMPLE_ROWS = 50
_TOTAL = re.compile(
    r"((grand )?total[es]?|totaal|sum(m[ae])?|somme|gesamt(summe|ergebnis)?|insgesamt):?", re.IGNORECASE
)
_ROW_COUNT = re.compile(r"\(?\d+ (rows?|records?)( affected| selected)?[).]?|#.*", re.IGNORECASE)

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))


@dataclass(frozen=True)
class CsvLayout:
    """How a text file's rows are split, and where they start."""

    separator: str
    headings: list[str]
    row: int  # of the headings, from 1
    start: int  # the first byte after them
    quoting: bool | None  # as the mapping states it


def records(text: str, separator: str, quoting: bool | None) -> Iterator[tuple[list[str], int]]:
    """Each row's cells, and where in the text it ends."""
    stream = io.StringIO(text, newline="")
    quotes: Literal[0, 3] = csv.QUOTE_NONE if quoting is False else csv.QUOTE_MINIMAL
    for cells in csv.reader(stream, delimiter=separator, skipinitialspace=separator != " ", quoting=quotes):
        yield cells, stream.tell()


def filled(cells: Sequence[str]) -> list[str]:
    """The cells that are not blank, without the spaces around them."""
    return [text for cell in cells if (text := cell.strip())]


def too_long(name: str, row: int) -> DataError:
    """The error for a row past the limit of length."""
    return DataError(
        f"{name} row {row}: is longer than the limit of {MAX_LINE // 2**20} MiB, or opens a quote that never closes. "
        "Correct it, or export without the column that holds long text."
    )


def stated_layout(head: bytes, wanted: Sequence[str], mapping: Mapping) -> CsvLayout | None:
    """The first row that has all the wanted names, split where it gives most. No cell beneath it has a say."""
    text, keys = head[: 2 * MAX_LINE].decode(errors="ignore"), set(map(heading_key, wanted))
    separator, row, quoting, found = mapping.separator, mapping.header_row, mapping.quoting, []
    for mark in separator or SEPARATORS:
        with contextlib.suppress(csv.Error):
            sample = itertools.islice(records(text, mark, quoting), row or SAMPLE_ROWS)
            for number, (cells, end) in enumerate(sample, 1):
                if row in (None, number) and filled(cells) and keys <= set(map(heading_key, filled(cells))):
                    found.append(CsvLayout(mark, cells, number, len(text[:end].encode()), quoting))
                    break
    best = min(found, key=lambda layout: (layout.start, -len(layout.headings)), default=None)
    if best is None or best.start > MAX_LINE or len(best.headings) > MAX_FILE_COLUMNS:
        return None
    if len(best.headings) == 1 and not separator:
        return replace(best, separator=NO_SEPARATOR)
    # R's row numbers are in quotes, and make every row one cell longer than the headings, whatever the cells hold.
    rows = head[best.start : best.start + MAX_LINE].decode(errors="ignore")
    if re.match(r'"\d+"', rows) and len(next(records(rows, best.separator, quoting))[0]) == len(best.headings) + 1:
        return replace(best, headings=["", *best.headings])
    return best


def find_layout(name: str, head: bytes, wanted: Sequence[str], mapping: Mapping) -> CsvLayout:
    """The headings are the row that has most of the wanted names or, failing that, the first full one."""
    text, keys = head[: 2 * MAX_LINE].decode(errors="ignore"), set(map(heading_key, wanted))
    separator, row, quoting = mapping.separator, mapping.header_row, mapping.quoting
    if not text.strip():
        raise DataError(f"{name}: is empty. A site with no rows still needs the row of headings.")
    if re.match(r'\s*(<[?!a-zA-Z][^\n]*>|%PDF|\{\\rtf|[\[{]\s*(\{|"[^"\n]*"\s*:))', text[:2000]):
        raise DataError(f"{name}: is JSON, XML or a document, not a table. Save it as CSV, Excel or Parquet.")
    # Not csv.Sniffer: it fails on a file of one column or with a title, and cannot use the wanted names.
    best: tuple[tuple[int, int], CsvLayout] | None = None
    for mark in separator or SEPARATORS:
        sample: list[tuple[list[str], int]] = []
        with contextlib.suppress(csv.Error):  # a cell over the limit is reported with its row, later
            sample.extend(itertools.islice(records(text, mark, quoting), (row or 0) + SAMPLE_ROWS))
        widths = Counter(len(cells) for cells, _ in sample if filled(cells))
        usual = max(widths, key=lambda width: (widths[width], -width), default=0)
        for number, (cells, end) in enumerate(sample, 1):
            if row in (None, number) and (names := filled(cells[: MAX_FILE_COLUMNS + 1])):
                found = len(keys.intersection(map(heading_key, names)))
                full = len(cells) >= usual - 1 and 2 * len(names) > usual
                score = found, full * usual
                if best is None or score > best[0]:
                    headings = _with_row_names(cells, [cells for cells, _ in sample[number:] if cells])
                    best = score, CsvLayout(mark, headings, number, len(text[:end].encode()), quoting)
    is_binary = sum(byte < 9 or 13 < byte < 26 for byte in head[:4096]) > 2 + min(len(head), 4096) // 100
    if is_binary and (best is None or not best[0][0]):  # under the wanted headings, such bytes are somebody's cell
        raise DataError(f"{name}: is not a table. Give a CSV, Excel or Parquet file, or a database.")
    if best is None and (row or len(text) < MAX_LINE):
        raise DataError(f"{name}: has no row of headings{f' at row {row}' if row else ''}. Check `header_row`.")
    if best is None or best[1].start > MAX_LINE:
        raise too_long(name, best[1].row if best else 1)
    if len(best[1].headings) > MAX_FILE_COLUMNS:
        raise DataError(f"{name}: has over {MAX_FILE_COLUMNS:,} columns, which is the limit. Export fewer.")
    return best[1]


def _with_row_names(headings: list[str], rows: list[list[str]]) -> list[str]:
    """R numbers its rows in a first column that has no heading at all."""
    numbered = all(len(cells) == len(headings) + 1 and cells[0] == str(at) for at, cells in enumerate(rows, 1))
    return ["", *headings] if numbered and any(cells[-1].strip() for cells in rows) else headings


def footer(block: bytes, layout: CsvLayout) -> int:
    """Where totals and notes begin at the end of the file. They would otherwise be read as persons."""
    lines = block[-8192:].splitlines(keepends=True)[len(block) > 8192 :][-12:]
    end = start = len(block)
    for line in reversed(lines if len(layout.headings) > 2 else []):
        if layout.quoting is not False and line.count(b'"') % 2:
            break
        cells = next(records(line.decode(), layout.separator, layout.quoting))[0]
        texts, start = filled(cells), start - len(line)
        worded = [text for text in texts if any(map(str.isalpha, text))]
        if (
            not texts
            or (len(worded) == 1 and _TOTAL.fullmatch(texts[0]))
            or (_ROW_COUNT.fullmatch(" ".join(cells)[:200]) and len(texts) == 1)
        ):
            end = start
        elif not (len(texts) == 1 and worded and " " in texts[0] and cells[0].strip()):
            break  # a lone sentence is a note only if an empty row or a total stands above it
    return end
