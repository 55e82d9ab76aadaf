"""SAS, SPSS and Stata files, through pyreadstat. A code reads as its label, and a missing code as an empty cell."""

import importlib.util
import re
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from fedanon.core.errors import DataError
from fedanon.core.text import excerpt
from fedanon.party.sources.cells import MAX_ROWS, Cells, Extract, as_arrow, typed_as_text
from fedanon.party.sources.epochs import as_dates
from fedanon.party.sources.headings import find_columns
from fedanon.party.sources.mapping import Mapping

# How each kind of file begins, by the name of pyreadstat's reader.
_STARTS = {
    "sas7bdat": rb"\0{12}\xc2\xea\x81\x60",
    "xport": rb"HEADER RECORD\*{7}LIB",
    "sav": rb"\$FL[23]@\(#\)",
    "dta": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01\0",
}
_PROGRAMS = {"sas7bdat": "SAS", "xport": "SAS", "sav": "SPSS", "dta": "Stata"}


def kind_of(start: bytes) -> str | None:
    """Which of these files begins with these bytes, if any."""
    return next((kind for kind, pattern in _STARTS.items() if re.match(pattern, start)), None)


def read_labelled(path: Path, kind: str, wanted: Sequence[str] | None, mapping: Mapping) -> Extract:
    """The wanted columns as text, with rows numbered from 1."""
    program = _PROGRAMS[kind]
    if not importlib.util.find_spec("pyreadstat"):
        raise DataError(f'{path}: reading {program} files needs an extra. Run: pip install "fedanon[readstat]"')
    import pyreadstat

    def read(**options: Any) -> Any:
        # Its own conversion misses many date formats, and fails on a single day out of range.
        options |= {"encoding": mapping.encoding, "output_format": "dict", "disable_datetime_conversion": True}
        return getattr(pyreadstat, f"read_{kind}")(str(path), **options)

    try:
        with warnings.catch_warnings(action="ignore"):
            _, about = read(metadataonly=True)
            if (about.number_rows or 0) > MAX_ROWS:
                raise DataError(f"{path}: has over {MAX_ROWS:,} rows, the limit for a file. Read it from a database.")
            headings = list(about.column_names)
            found = {name: headings[at] for name, at in find_columns(str(path), headings, wanted).items()}
            data, _ = read(usecols=list(set(found.values())) or headings[:1])
            labels = _sas_labels(path, about, mapping) if program == "SAS" else about.variable_value_labels
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, MemoryError) as error:
        raise DataError(
            f"{path}: cannot be read as a file of {program} ({excerpt(str(error), 200)}). "
            "Export it again, or set `encoding` in the site's mapping."
        ) from None
    columns = {}
    for name, heading in found.items():
        stored, shown = about.readstat_variable_types[heading], about.original_variable_types.get(heading) or ""
        cells = _cells(data[heading], stored, program, shown, mapping)
        columns[name] = _with_labels(cells, labels.get(heading, {}), stored, mapping)
    size = len(next(iter(data.values()), ()))
    return Extract(str(path), headings, columns, size, np.arange(1, size + 1, dtype=np.int32))


def _sas_labels(path: Path, about: Any, mapping: Mapping) -> dict[str, dict[Any, str]]:
    """SAS keeps value labels in a catalog: the one with the table's name, or else the folder's."""
    import pyreadstat

    for catalog in filter(Path.is_file, (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat"))):
        _, own = pyreadstat.read_sas7bcat(str(catalog), encoding=mapping.encoding, output_format="dict")
        formats = {_format_name(name): labels for name, labels in own.value_labels.items()}
        shown = {heading: form or "" for heading, form in about.original_variable_types.items()}
        return {heading: formats.get(_format_name(form), {}) for heading, form in shown.items()}
    return {}


def _format_name(form: str) -> str:
    """Without a width, and without the point that only some versions of pyreadstat put after the name."""
    return form.upper().rstrip("0123456789.")


def _cells(values: Sequence[Any], stored: str, program: str, shown: str, mapping: Mapping) -> Cells:
    """`stored` is ReadStat's name for the column's type, and `shown` is the program's display format."""
    if stored == "string":
        return Cells.of([typed_as_text(pa.array(values, pa.string(), from_pandas=True), None)])
    numbers = np.array(values, np.float64)
    numbers[np.abs(numbers) < 1e-70] = 0  # a SAS transport file's zero can come back as 5.4e-79
    dates = as_dates(numbers, program, shown)
    typed = pa.array(numbers.astype(np.float32) if stored == "float" else numbers) if dates is None else dates
    return Cells.of([typed_as_text(typed, mapping.decimal)])


def _with_labels(cells: Cells, labels: dict[Any, str], stored: str, mapping: Mapping) -> Cells:
    labels = {code: text for code, text in labels.items() if isinstance(code, str) == (stored == "string")}
    if not labels:
        return cells
    codes, texts = _cells(list(labels), stored, "", "", mapping), cells.texts.to_pylist()
    taken, label_of = set(texts), {}
    for code, label in zip(codes.texts.take(codes.index).to_pylist(), labels.values(), strict=True):
        if code and label.strip():
            while label in taken:  # two codes can share a label, and a space keeps them apart until they are read
                label += " "
            taken.add(label)
            label_of[code] = label
    labelled = cells.respelled(as_arrow([label_of.get(text, text) for text in texts]))
    return replace(labelled, stored={label: code for code, label in label_of.items()})
