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
from numpy.typing import NDArray

from fedanon.core.errors import DataError
from fedanon.core.text import excerpt
from fedanon.party.sources.cells import MAX_ROWS, Cells, Extract, as_arrow, typed_as_text
from fedanon.party.sources.mapping import Mapping, find_columns

# How each kind of file begins, by the name of pyreadstat's reader.
_STARTS = {
    "sas7bdat": rb"\0{12}\xc2\xea\x81\x60",
    "xport": rb"HEADER RECORD\*{7}LIB",
    "sav": rb"\$FL[23]@\(#\)",
    "dta": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01\0",
}
_PROGRAMS = {"sas7bdat": "SAS", "xport": "SAS", "sav": "SPSS", "dta": "Stata"}
_SAS_SECONDS = r"DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC)|NLDATM[A-Z]*|EURDFDT|(E|B|IS)8601D[TNZX]"
_SAS_DAYS = (
    r"DATE|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|(E|B|IS)8601DA|(WEEK|WORD)DAT[EX]|MONYY|YYMON|YEAR|JULIAN"
    r"|NLDATE[A-Z]*|EURDF(DD|DE|MY|WDX|WKX)|MINGUO|NENGO"
)
# The program, its formats, the first moment, and the unit in numpy's codes.
_COUNTS = (
    ("SAS", rf"({_SAS_SECONDS})[\d.]*", "1960-01-01", "s"),
    ("SAS", rf"({_SAS_DAYS})[\d.]*", "1960-01-01", "D"),
    ("SPSS", r"([AEJS]?DATE|DATETIME|YMDHMS|QYR|MOYR|WKYR)[\d.]*", "1582-10-14", "s"),
    ("Stata", r"%-?tc.*", "1960-01-01", "ms"),
    ("Stata", r"%-?t?d.*", "1960-01-01", "D"),
    ("Stata", r"%-?tm.*", "1960-01", "M"),
)
_STATA_PERIODS = {"q": ("Q", 4), "h": ("H", 2), "w": ("w of Stata ", 52)}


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


def as_dates(numbers: NDArray[np.float64], program: str, shown: str) -> pa.Array | None:
    """The numbers as ISO texts, with nulls for NaN. None unless `shown`, the display format, is one for dates."""
    counts = np.floor(np.nan_to_num(numbers).clip(-1e15, 1e15)).astype(np.int64)
    distinct, index = np.unique(counts, return_inverse=True)
    texts = _texts(distinct, program, shown)
    return None if texts is None else pa.array(texts, pa.string()).take(pa.array(index, mask=np.isnan(numbers)))


def _texts(counts: NDArray[np.int64], program: str, shown: str) -> list[str] | None:
    for own, formats, start, unit in _COUNTS:
        if own == program and re.fullmatch(formats, shown, re.IGNORECASE):
            return list((np.datetime64(start) + counts.astype(f"timedelta64[{unit}]")).astype(str).tolist())
    if program == "Stata" and (found := re.match(r"%-?t([qhw])", shown)):
        # Stata's halves and weeks are no periods of ours, so they get a spelling that is reported and not misread.
        mark, yearly = _STATA_PERIODS[found[1]]
        return [f"{1960 + count // yearly}-{mark}{count % yearly + 1}" for count in counts.tolist()]
    return None
