"""SAS, SPSS and Stata files, through pyreadstat. A code reads as its label, and a missing code as an empty cell."""

import importlib.util
import re
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fedanon.core.errors import DataError
from fedanon.core.text import excerpt
from fedanon.party.sources.cells import MAX_ROWS, Cells, Extract, as_arrow, matches, take, typed_as_text
from fedanon.party.sources.mapping import Mapping, find_columns
from fedanon.party.sources.stream import decoded
from fedanon.party.sources.transport import Member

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


def read_labelled(path: Path, kind: str, table: str | None, wanted: Sequence[str] | None, mapping: Mapping) -> Extract:
    """The wanted columns as text, with rows numbered from 1. `table` chooses among those of a SAS transport file."""
    program = _PROGRAMS[kind]
    if not importlib.util.find_spec("pyreadstat"):
        raise DataError(f'{path}: reading {program} files needs an extra. Run: pip install "fedanon[readstat]"')
    import pyreadstat

    if kind == "sas7bdat" and tuple(map(int, re.findall(r"\d+", pyreadstat.__version__))) < (1, 3, 6):
        raise DataError(f'{path}: this pyreadstat would read deleted rows. Run: pip install -U "fedanon[readstat]"')
    try:
        with warnings.catch_warnings(action="ignore"):
            return _File(path, kind, table, mapping).extract(wanted)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, MemoryError) as error:
        raise DataError(
            f"{path}: cannot be read as a file of {program} ({excerpt(str(error), 200)}). "
            "Export it again, or set `encoding` in the site's mapping."
        ) from None


class _File:
    def __init__(self, path: Path, kind: str, table: str | None, mapping: Mapping) -> None:
        self.path, self.kind, self.program, self.mapping = path, kind, _PROGRAMS[kind], mapping
        self.member = Member(path, table) if kind == "xport" else None
        # ReadStat knows encodings by other names than Python, and a transport file states none. Latin-1 gives bytes.
        self.encoding = "ISO-8859-1" if mapping.encoding or self.member else None
        _, self.about = self._read(metadataonly=True)
        if (self.about.number_rows or 0) > MAX_ROWS:
            raise DataError(f"{path}: has over {MAX_ROWS:,} rows, the limit for a file. Read it from a database.")
        self.labels = self._sas_labels() if self.program == "SAS" else self.about.variable_value_labels

    def extract(self, wanted: Sequence[str] | None) -> Extract:
        name, variables = str(self.path), list(self.about.column_names)
        headings = list(map(self._decoded, variables))
        found = {heading: variables[at] for heading, at in find_columns(name, headings, wanted).items()}
        data, _ = self._read(usecols=list(set(found.values())) or variables[:1])
        columns = {heading: self._column(variable, data[variable]) for heading, variable in found.items()}
        size = len(next(iter(data.values()), ()))
        filtered = find_columns(name, list(found), [*self.mapping.where, *self.mapping.where_not]).values()
        variables = [list(found.values())[at] for at in filtered]
        coded = self._with_missing_codes(variables, data) if variables else {}
        unblanked = {heading: self._column(one, coded[one]) for heading, one in found.items() if one in coded}
        return Extract(name, headings, columns, size, np.arange(1, size + 1, dtype=np.int32), unblanked=unblanked)

    def _read(self, **options: Any) -> Any:
        import pyreadstat

        # Its own conversion misses many date formats, and fails on a single day out of range.
        options |= {"encoding": self.encoding, "output_format": "dict", "disable_datetime_conversion": True}
        file = self.member.file() if self.member else str(self.path)
        return getattr(pyreadstat, f"read_{self.kind}")(file, **options)

    def _with_missing_codes(self, variables: list[str], data: dict[str, Any]) -> dict[str, Any]:
        if not self.member:
            return dict(self._read(usecols=list(set(variables)), user_missing=True)[0])
        numeric = [one for one in variables if self.about.readstat_variable_types[one] != "string"]
        widths = self.about.variable_storage_width
        return {one: self.member.with_missing_codes(data[one], one, widths) for one in numeric}

    def _decoded(self, text: str) -> str:
        return decoded(text.encode("latin-1"), self.mapping.encoding) if self.encoding else text

    def _sas_labels(self) -> dict[str, dict[Any, str]]:
        """SAS keeps value labels in a catalog: the one with the table's name, or else the folder's."""
        import pyreadstat

        catalogs = self.path.with_suffix(".sas7bcat"), self.path.with_name("formats.sas7bcat")
        for catalog in filter(Path.is_file, catalogs):
            _, own = pyreadstat.read_sas7bcat(str(catalog), encoding=self.encoding, output_format="dict")
            formats = {_format_name(name): labels for name, labels in own.value_labels.items()}
            shown = self.about.original_variable_types
            return {variable: formats.get(_format_name(form or ""), {}) for variable, form in shown.items()}
        return {}

    def _column(self, variable: str, values: Sequence[Any]) -> Cells:
        stored, shown = self.about.readstat_variable_types[variable], self.about.original_variable_types.get(variable)
        cells, labels = self._cells(values, stored, shown or ""), self.labels.get(variable, {})
        labels = {code: text for code, text in labels.items() if isinstance(code, str) or stored != "string"}
        if not labels:
            return cells
        codes = self._cells(list(labels), stored, "")
        return _labelled(cells, codes.texts.take(codes.index).to_pylist(), map(self._decoded, labels.values()))

    def _cells(self, values: Sequence[Any], stored: str, shown: str) -> Cells:
        """`stored` is ReadStat's name for the column's type, and `shown` is the program's display format."""
        if stored == "string":
            cells = Cells.of([typed_as_text(pa.array(values, pa.string(), from_pandas=True), None)])
            is_plain = not self.encoding or matches(cells.texts, "[ -~]*").all()
            return cells if is_plain else cells.respelled(as_arrow(list(map(self._decoded, cells.texts.to_pylist()))))
        if str in set(map(type, values)):  # among numbers, "a" is the missing code .a
            plain = self._cells([None if type(one) is str else one for one in values], stored, shown)
            codes = pa.array([f".{one}" if type(one) is str else None for one in values], pa.string())
            return Cells.of([pc.coalesce(codes, take(plain.texts, plain.index)).dictionary_encode()])
        numbers = np.array(values, np.float64)
        numbers[np.abs(numbers) < 1e-70] = 0  # a SAS transport file's zero can come back as 5.4e-79
        dates = as_dates(numbers, self.program, shown)
        typed = pa.array(numbers.astype(np.float32) if stored == "float" else numbers) if dates is None else dates
        return Cells.of([typed_as_text(typed, self.mapping.decimal)])


def _format_name(form: str) -> str:
    """Without a width, and without the point that only some versions of pyreadstat put after the name."""
    return form.upper().rstrip("0123456789.")


def _labelled(cells: Cells, codes: list[str], labels: Iterable[str]) -> Cells:
    texts = cells.texts.to_pylist()
    taken, label_of = set(texts), {}
    for code, label in zip(codes, labels, strict=True):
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
            moments = np.datetime64(start) + counts.astype(f"timedelta64[{unit}]")
            return list((from_sas_calendar(moments) if own == "SAS" else moments).astype(str).tolist())
    if program == "Stata" and (found := re.match(r"%-?t([qhw])", shown)):
        # Stata's halves and weeks are no periods of ours, so they get a spelling that is reported and not misread.
        mark, yearly = _STATA_PERIODS[found[1]]
        return [f"{1960 + count // yearly}-{mark}{count % yearly + 1}" for count in counts.tolist()]
    return None


def from_sas_calendar(moments: NDArray[np.datetime64]) -> NDArray[np.datetime64]:
    """SAS has no 29 February in 4000 or 8000. Other programs that write its files do, and end the calendar alike."""
    day, end = np.timedelta64(1, "D"), np.datetime64("10000-01-01")
    moved = moments
    for year in (4000, 8000):
        moved = moved + day * (moved >= np.datetime64(f"{year}-02-29"))
    return np.where((moved >= end) & (moments < end), moments, moved)
