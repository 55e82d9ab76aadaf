"""A file of codes: one on each line, or a table with a column of them, as OpenCodelists exports."""

import csv
import io
from pathlib import Path

from fedanon.core.errors import InputError
from fedanon.core.spec.events import OMOP
from fedanon.core.spec.limits import MAX_RELEASE_BYTES
from fedanon.core.spec.spelling import heading_key
from fedanon.core.spec.text_file import read_text


def read_codes(path: Path, system: str) -> list[str]:
    """The codes of one coding system, each once."""
    text = read_text(path, MAX_RELEASE_BYTES)
    headings = ["conceptid", "id", OMOP, "code"] if system == OMOP else [heading_key(system), "code", "conceptcode"]
    tables = [_rows(path, text, separator) for separator in ",;\t|"]
    for rows in sorted(tables, key=lambda rows: -sum(map(len, rows))):
        for number, cells in enumerate(rows[:10]):
            keys = list(map(heading_key, cells))
            if (at := next((keys.index(name) for name in headings if name in keys), None)) is not None:
                codes = [row[at] for row in rows[number + 1 :] if len(row) > at and row[at] not in ("", cells[at])]
                return list(dict.fromkeys(codes))
    if any(sum(map(bool, row)) > 1 for rows in tables for row in rows):
        raise InputError(f'{path}: has several columns, and none is headed "code". Add that heading.')
    return list(dict.fromkeys(line.strip(' \t,;|"') for line in text.split("\n") if line.strip(' \t,;|"')))


def _rows(path: Path, text: str, separator: str) -> list[list[str]]:
    """Strictly, since an open quote would swallow the codes after it."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        return [[cell.strip() for cell in row] for row in reader if row and not row[0].startswith("#")]
    except csv.Error:
        return []
