"""One row per person at one site."""

import re
import unicodedata
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fedanon.core.spec.spelling import fold
from fedanon.party.sources.cells import MAX_CELL, Cells, as_arrow, as_numpy, matches, take
from fedanon.party.sources.mapping import Mapping
from fedanon.party.tables import dates, numbers
from fedanon.party.tables.problems import Fault

NO_ID = Fault(
    "is blank or no usable id",
    "Give every row its person's id, as text that no spreadsheet has rounded, or drop such rows with `where_not`.",
)
AS_TEXT = Fault("is no number or date", "If it is a date, set date_format in the site's mapping.")
_NOTHING = (
    *("", "?", ".", "-", "--", "\\n", "na", "n/a", "<na>", "nan", "nat", "none", "unknown", "missing"),
    *("null", "(null)", "[null]", "<null>", "#n/a", "#nv", "#null!", "#ref!", "#value!"),
)
_ROUNDED = r"[-+−]?\d(?:(?:[.,]\d+)?e\+\d+|[.,]\d+e\d+)"  # what a spreadsheet makes of a long number
_PADDED = r"(\d+)[.,]00?"  # what pandas and a decimal column make of a whole one
_NUMBER, _DATE, _TEXT, _BLANK = range(4)


@dataclass(frozen=True)
class Ids:
    """The column of ids. Row i belongs to person `cells.index[i]`."""

    cells: Cells  # normalised, with the texts in sorted order
    unusable: NDArray[np.bool_]  # by text

    def of(self, rows: NDArray[np.intp]) -> NDArray[Any]:
        """The ids of the rows at these positions, as Python strings."""
        return np.array(take(self.cells.texts, self.cells.index[rows]).to_pylist(), object)


def read_ids(cells: Cells, mapping: Mapping) -> Ids:
    """Ids that differ only in case, in outer spaces or in how an export wrote a whole number are one."""
    if matches(cells.texts, "[ -~]*").all():
        texts = pc.ascii_lower(pc.ascii_trim_whitespace(cells.texts))
    else:
        texts = as_arrow([unicodedata.normalize("NFC", text.strip().casefold()) for text in cells.texts.to_pylist()])
    if matches(texts, rf"{_PADDED}|\de\+0\d").any():
        texts = pc.replace_substring_regex(texts, f"^{_PADDED}$", r"\1")
        for zeros in range(5, 10):  # R writes 100000 as 1e+05
            texts = pc.replace_substring_regex(texts, rf"^(\d)e\+0{zeros}$", r"\1" + "0" * zeros)
    cells = cells.in_order(texts)
    nothing = as_arrow([*_NOTHING, *(text.strip().casefold() for text in mapping.missing)])
    unusable = as_numpy(pc.is_in(cells.texts, nothing), np.bool_) | matches(cells.texts, _ROUNDED)
    return Ids(cells, unusable | (as_numpy(pc.utf8_length(cells.texts), np.int32) > MAX_CELL))


@dataclass(frozen=True)
class Order:
    """The `order_by` column, as ranks."""

    ranks: NDArray[np.int32]  # by row, lowest for the row to keep
    unsure: NDArray[np.bool_]  # by text: its day and month could not be told apart
    textual: NDArray[np.bool_]  # by text


def read_order(cells: Cells, mapping: Mapping, last: bool, alone: bool) -> Order:
    """Numbers come before dates, and dates before other text. A row with no value loses to any other."""
    cells = cells.unlabelled()
    texts = pc.utf8_trim_whitespace(cells.texts)
    kinds, values = np.full(len(texts), _TEXT, np.int8), np.zeros(len(texts))
    plain = matches(texts, r"-?\d{1,30}(?:\.\d{1,30})?")
    if re.fullmatch("(%.)+", mapping.date_format or ""):  # 31012024 is then a date
        plain &= ~matches(texts, r"\d{6,8}")
    if mapping.decimal == ",":
        plain &= ~matches(texts, numbers.TWO_WAYS)
    kinds[plain], values[plain] = _NUMBER, as_numpy(take(texts, np.flatnonzero(plain)).cast(pa.float64()), np.float64)
    rest = np.flatnonzero(~plain)
    unsure = np.zeros(len(texts), np.bool_)
    kinds[rest], values[rest], unsure[rest] = _moments(take(texts, rest), mapping, alone)
    # Text, and numbers too long for a float, are told apart by their spelling.
    spelled, ranks = np.flatnonzero((kinds == _TEXT) | (np.abs(values) >= 2**53)), np.zeros(len(texts))
    ranks[spelled] = as_numpy(pc.rank(take(texts, spelled), tiebreaker="dense"), np.uint64)
    keys = np.stack([ranks, values, kinds]) * (-1 if last else 1)
    keys[2, kinds == _BLANK] = _BLANK
    order = np.lexsort(keys)
    dense = np.zeros(len(texts), np.int32)
    dense[order[1:]] = np.cumsum((keys[:, order[1:]] != keys[:, order[:-1]]).any(axis=0))
    return Order(dense[cells.index], unsure, kinds == _TEXT)


def meanings(texts: pa.Array, mapping: Mapping) -> list[str | None]:
    """One spelling for each day, number or word, however a site writes it. None for a blank or an unclear day."""
    texts = pc.utf8_trim_whitespace(texts)
    kinds, values, _ = _moments(texts, mapping, alone=False)
    # A long number keeps its digits, which a float would round.
    is_word = (kinds == _TEXT) | ((kinds == _NUMBER) & (np.abs(values) >= 2**53))
    values = np.where(kinds == _DATE, values // 86400, values)
    return [
        None if kind == _BLANK else f"word {fold(text)}" if word else f"{'day' if kind == _DATE else 'number'} {value}"
        for text, kind, value, word in zip(texts.to_pylist(), kinds, values.tolist(), is_word, strict=True)
    ]


def _moments(texts: pa.Array, mapping: Mapping, alone: bool) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    texts = dates.with_usual_clock(texts)
    everyone = Cells(texts, np.arange(len(texts), dtype=np.int32))
    days = everyone.respelled(dates.without_clock(texts))
    clocks = everyone.respelled(pc.replace_substring_regex(texts, f"(?s)^.*?({dates.CLOCK})|^.*$", r"\1"))
    names = [fold(text[:MAX_CELL]) for text in days.texts.to_pylist()]
    options = [dates.readings(name, mapping.date_format, date(2068, 1, 1)) for name in names]
    orders = set() if alone else {order for one in options if len(one) == 1 for order in one} - {""}
    blanks, found = {*_NOTHING, *map(fold, mapping.missing)}, []
    for name, one in zip(names, options, strict=True):
        meant = {one[order][0] for order in (orders if orders and len(one) > 1 else one)}
        spelled = numbers.readings(name)
        value = spelled.get(mapping.decimal) if mapping.decimal else next(iter(spelled.values()), None)
        if name in blanks or len(meant) > 1 or (not meant and re.fullmatch(r"\d\d?[-/.]\w+[-/.]\d\d", name)):
            found.append((_BLANK, 0.0, name not in blanks))
        elif meant:
            found.append((_DATE, meant.pop().toordinal() * 86400.0, False))
        else:
            found.append((_TEXT, 0.0, False) if value is None else (_NUMBER, float(value), False))
    kinds, values, unsure = np.array(found, np.float64).reshape(-1, 3)[days.index].T
    times = np.array([dates.seconds(clock) for clock in clocks.texts.to_pylist()], np.float64)[clocks.index]
    return kinds, values + times * (kinds == _DATE), unsure.astype(np.bool_)
