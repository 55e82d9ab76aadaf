"""Numbers that an .xlsx workbook shows with leading zeros, as it does ids. The quick reader sees no formats."""

import contextlib
import re
import zipfile
from collections.abc import Iterator
from typing import Any

_DIGITS = re.compile(r"0[0-]*0")  # such as 00000000, or 000-00-0000


def has_padding(path: str) -> bool:
    """Whether the workbook defines such a format."""
    with contextlib.suppress(zipfile.BadZipFile, KeyError), zipfile.ZipFile(path) as archive:
        return re.search(rb"""formatCode=["']0[0\\-]*0["';]""", archive.read("xl/styles.xml")) is not None
    return False


def padded(path: str, sheet: str, rows: Iterator[list[Any]], first_column: int) -> Iterator[list[Any]]:
    """A sheet's rows from the first, with those numbers as they are shown. The rows start at `first_column`, from 0."""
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
