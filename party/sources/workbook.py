"""A program that prints one sheet of a workbook as CSV, under a cap on memory.

A workbook of a few kilobytes can describe a sheet of billions of cells, and the library that reads it ends the whole
process when memory runs out. So it runs apart from the node. Its request is JSON on standard input.
"""

import contextlib
import csv
import itertools
import json
import re
import sys
import zipfile
from collections.abc import Iterator
from typing import Any

from fedanon.core.spec.spelling import fold, heading_key

_DIGITS = re.compile(r"0[0-]*0")  # such as 00000000, or 000-00-0000
MAX_MEMORY = 2**31
EXPLAINED = 2  # the exit code when standard error holds a message for the user


def has_padding(path: str) -> bool:
    """Whether an .xlsx workbook has a format that shows numbers with leading zeros. The quick reader sees none."""
    with contextlib.suppress(zipfile.BadZipFile, KeyError), zipfile.ZipFile(path) as archive:
        return re.search(rb"""formatCode=["']0[0\\-]*0["';]""", archive.read("xl/styles.xml")) is not None
    return False


def padded(path: str, sheet: str, rows: Iterator[list[Any]], first_column: int) -> Iterator[list[Any]]:
    """A sheet's rows from the first, with padded numbers as shown. The rows start at `first_column`, from 0."""
    import openpyxl

    with open(path, "rb") as file:
        styled = openpyxl.load_workbook(file, read_only=True, data_only=True)[sheet]
        styled.reset_dimensions()  # some programs state a wrong size
        styled_rows = styled.iter_rows(min_row=1, min_col=1)
        for row in rows:
            for place, cell in enumerate(next(styled_rows, ())[first_column : first_column + len(row)]):
                row[place] = _shown(row[place], cell.number_format or "")
            yield row


def _shown(value: object, form: str) -> object:
    form = form.partition(";")[0].replace("\\", "")
    if not (isinstance(value, float | int) and _DIGITS.fullmatch(form)) or isinstance(value, bool):
        return value
    if not 0 <= value < 1e15 or value % 1:
        return value
    places = form.count("0")
    digits = str(int(value)).zfill(places)
    surplus = len(digits) - places
    return digits[:surplus] + form.replace("0", "{}").format(*digits[surplus:])


class Unreadable(Exception):
    """Holds a message for the user."""


def _choose(book: Any, sheet: str | None, wanted: list[str]) -> str:
    names: list[str] = book.sheet_names
    if sheet is not None:
        for name in [name for name in names if name == sheet] or [name for name in names if fold(name) == fold(sheet)]:
            return name
        raise Unreadable(f'has no sheet "{sheet}". Choose from: {", ".join(names)}.')
    if len(names) == 1:
        return names[0]
    keys, scores = set(map(heading_key, wanted)), dict[str, int]()
    for name in names:
        for row in itertools.islice(_rows(book, name), 50):
            if cells := {heading_key(str(cell)) for cell in row if cell != ""}:
                scores[name] = max(scores.get(name, 0), len(keys & cells))
    best = [name for name, score in scores.items() if score == max(scores.values())] or names[:1]
    if len(best) > 1:
        raise Unreadable(
            f"the table could be on any of the sheets {', '.join(best)}. "
            "Add #SHEET to the file's name, or set `sheet` in the site's mapping."
        )
    return best[0]


def _rows(book: Any, name: str) -> Iterator[list[Any]]:
    sheet = book.get_sheet_by_name(name)
    return iter(sheet.iter_rows() if sheet.height else ())


def _text(cell: object, mark: str) -> str:
    if isinstance(cell, float):
        # A spreadsheet shows 15 digits, and what lies beyond them is left over from its arithmetic.
        return f"{cell:.15g}".replace(".", mark)
    return str(cell)


def main() -> None:
    """Answer the request on standard input."""
    from python_calamine import CalamineError, CalamineWorkbook

    request = json.load(sys.stdin)
    with contextlib.suppress(ImportError, ValueError, OSError):
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core file would hold rows
        resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY, MAX_MEMORY))
    try:
        with open(request["path"], "rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        with open(sys.stdout.fileno(), "w", encoding="utf-8", errors="replace", newline="", closefd=False) as out:
            name = _choose(book, request["sheet"], request["wanted"])
            rows = _rows(book, name)
            if has_padding(request["path"]) and (start := book.get_sheet_by_name(name).start):
                rows = padded(request["path"], name, rows, first_column=start[1])
            csv.writer(out).writerows([_text(cell, request["mark"]) for cell in row] for row in rows)
    except (Unreadable, CalamineError) as error:
        damaged = f"cannot be read as a workbook ({error}). Remove any password, or save it as CSV."
        sys.stderr.buffer.write((str(error) if isinstance(error, Unreadable) else damaged)[:1000].encode())
        sys.exit(EXPLAINED)


if __name__ == "__main__":
    main()
