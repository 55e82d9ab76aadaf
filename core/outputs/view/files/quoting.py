"""Labels as CSV, which no spreadsheet will run as a formula."""

import csv
from collections.abc import Callable, Iterable
from types import SimpleNamespace

from fedanon.core.text import as_text


def csv_lines(rows: Iterable[Iterable[str]], spell: Callable[[str], str] = as_text) -> list[str]:
    """By row of labels, its line with the line feed. A view repeats its lines, so each is written only once."""
    lines: list[str] = []
    csv.writer(SimpleNamespace(write=lines.append), lineterminator="\n").writerows(map(spell, row) for row in rows)
    return lines


def csv_cells(labels: Iterable[str], spell: Callable[[str], str] = as_text) -> list[str]:
    """By label, what it adds to a line that has begun: a comma and its cell."""
    return [line.removesuffix("\n") for line in csv_lines((("", label) for label in labels), spell)]
