"""A hierarchy file in ARX's layout, as a spreadsheet or an editor leaves it."""

import csv
import io
import re
from collections import Counter
from pathlib import Path

from fedanon.core.errors import InputError
from fedanon.core.spec.domain import MISSING_LABEL, ROOT
from fedanon.core.spec.folding import fold
from fedanon.core.spec.hierarchy import Lines, category_domain
from fedanon.core.spec.limits import MAX_RELEASE_BYTES
from fedanon.core.spec.text_file import read_text


def read_hierarchy(path: Path) -> Lines:
    """Checked here, so that a fault names the file's own lines."""
    text = read_text(path, MAX_RELEASE_BYTES)
    before_root = Counter(re.findall(r"""([;,\t|]) *"?\*+"? *[;,\t| ]*$""", text[:200_000], re.MULTILINE))
    # Not csv.Sniffer: it fails on a title above lines of uneven depth, and prefers a comma inside the names.
    rows = _rows(path, text, before_root.most_common(1)[0][0]) if before_root else _under_named_root(path, text)
    # A cell that holds ? is missing in every column, so it needs no line.
    rows = {number: cells for number, cells in rows.items() if cells[0] != MISSING_LABEL}
    # Titles and a row of headings are the lines at the top that do not end at the root.
    start = next((number for number, cells in rows.items() if len(cells) > 1 and _is_root(cells[-1])), None)
    if start is None:
        raise InputError(f"{path}: no line ends with the root. Write each as value;parent;...;*")
    above = [number for number in rows if number < start]
    names = {name for number, cells in rows.items() if number >= start for name in cells[1:]}
    for number in above:
        if names.intersection(rows[number][1:]) or len(above) > 10:
            raise InputError(f"{path} line {number}: must end with the root. Add * as its last level.")
    first_lines: dict[tuple[str, ...], int] = {}
    for number, cells in rows.items():
        if number >= start and (_is_root(cells[-1]) or not cells[0].startswith("#")):
            first_lines.setdefault(_padded(cells), number)
    lines, numbers = [list(cells) for cells in first_lines], list(first_lines.values())
    category_domain(lines, str(path), lambda index: f"line {numbers[index]}")
    return lines


def _under_named_root(path: Path, text: str) -> dict[int, list[str]]:
    """The rows with * in place of the one name that all lines end with, but for titles and headings, if any."""
    for separator in ";\t|,":
        rows = _rows(path, text, separator)
        lines = [cells for cells in rows.values() if len(cells) > 1]
        # A first line that ends otherwise is a row of headings only if two more agree on the root.
        ends = {fold(cells[-1]) for cells in lines[len(lines) > 2 :]}
        if len(ends) == 1:
            return {at: [*cells[:-1], ROOT] if fold(cells[-1]) in ends else cells for at, cells in rows.items()}
    return _rows(path, text, ";")


def _rows(path: Path, text: str, separator: str) -> dict[int, list[str]]:
    """The cells of each line that has any, by line number."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows = {}
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                rows[reader.line_num] = cells
    except csv.Error as error:
        raise InputError(f"{path} line {reader.line_num}: {error}. Check its quotes.") from None
    while rows and not any(cells[0] for cells in rows.values()):  # a table that starts in column B
        rows = {number: cells[1:] for number, cells in rows.items()}
    return rows


def _is_root(cell: str) -> bool:
    return bool(cell) and not cell.strip(ROOT)


def _padded(cells: list[str]) -> tuple[str, ...]:
    """A branch that reaches * early keeps its last name until the real root, since the label * means any value."""
    if _is_root(cells[-1]):
        cells[-1] = ROOT
        level = len(cells) - 1
        while level > 1 and _is_root(cells[level - 1]):
            level -= 1
        cells[level:-1] = [cells[level - 1]] * (len(cells) - 1 - level)
    return tuple(cells)
