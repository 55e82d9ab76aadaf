"""Days and measured values from text, by the same rules as any other cell. Each result is by distinct text."""

from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fedanon.core.spec.column import make_column
from fedanon.core.spec.spelling import text_key
from fedanon.party.sources.cells import MAX_CELL, Cells, Extract, as_arrow, as_numpy, matches, take
from fedanon.party.sources.mapping import Mapping
from fedanon.party.sources.omop_schema import OPERATORS
from fedanon.party.tables import encode, numbers
from fedanon.party.tables.values import day_column

EPOCH = date(1970, 1, 1)  # days are counted from here
# A date that cannot be read is the first day, and one past the calendar, as 9999-12-31 is, the last.
UNREADABLE, NEVER = (date(1000, 1, 1) - EPOCH).days, (date(2999, 12, 31) - EPOCH).days
SIGNS = ("", ">", ">=", "<", "<=")  # what may stand before a value
LARGEST = 1e100  # of a value, so that no sum overflows
NO_NUMBER = len(SIGNS)  # in place of a sign
_SPELLINGS = {"=": "", "==": "", "≥": ">=", "=>": ">=", "≤": "<=", "=<": "<="} | OPERATORS
_SIGN = r"(?s)^\s*([<>=≤≥]*)\s*(.*?)\s*$"


def days_in(cells: Cells, mapping: Mapping, alone: bool) -> pa.Array:
    """By row, its day. A blank is null."""
    keys = {"role": "statistic", "type": "number", "min": 0, "max": 0}
    column = day_column("day", make_column("day", keys, None), mapping)
    encoded = encode.Encoder(column, mapping.model_copy(update={"codes": {}}), True, False, alone).encode(cells)
    is_late = (encoded.faults == encode.FAULTS.index(encode.OUTSIDE)) & (encoded.codes > 0)
    days = np.where(encoded.faults == 0, encoded.codes + UNREADABLE, np.where(is_late, NEVER, UNREADABLE))
    is_blank = (encoded.faults == 0) & (encoded.codes == column.domain.size)
    return take(pa.array(days.astype(np.int32), mask=is_blank), encoded.cells.index)


def missing_days(mapping: Mapping) -> list[int]:
    """The days that the site lists as standing for none."""
    listed = Cells(as_arrow(mapping.missing), np.arange(len(mapping.missing), dtype=np.int32))
    days = (
        days_in(listed, mapping.model_copy(update={"missing": []}), alone=True).to_pylist() if mapping.missing else []
    )
    return [day for day in days if day not in (None, UNREADABLE)]


def sign_of(text: str) -> int:
    """The place in SIGNS of an operator, as a sign or as OMOP's concept."""
    sign = _SPELLINGS.get(key := text_key(text), key)
    return SIGNS.index(sign) if sign in SIGNS else NO_NUMBER


def values_in(found: Extract, cells: Cells, mapping: Mapping, alone: bool) -> tuple[pa.Array, pa.Array]:
    """By row, its number and its sign, as in "> 60". A blank has no number, and the sign 0."""
    cells = cells.unlabelled()
    written, texts = (pc.replace_substring_regex(cells.texts, _SIGN, group) for group in (r"\1", r"\2"))
    each = Cells(cells.texts, np.arange(len(texts), dtype=np.int32)).respelled(written)
    signs = np.array([sign_of(text) for text in each.texts.to_pylist()], np.int32)[each.index]
    is_plain = matches(texts, numbers.PLAIN) & ~matches(texts, numbers.TWO_WAYS) & (mapping.decimal != ",")
    values = np.full(len(texts), np.nan)
    values[is_plain] = as_numpy(take(texts, np.flatnonzero(is_plain)).cast(pa.float64()), np.float64)
    rest, has_point = np.flatnonzero(~is_plain), bool((is_plain & matches(texts, r".*\..*")).any())
    others = take(texts, rest).to_pylist()
    values[rest] = _spelled(others, found, mapping, {"."} if has_point else set(), alone)
    blanks = {"", "?", *map(text_key, mapping.missing)}
    is_blank = np.array([text_key(text[:MAX_CELL]) in blanks for text in take(cells.texts, rest).to_pylist()], np.bool_)
    signs[rest] = np.where(is_blank, 0, np.where(np.isnan(values[rest]), NO_NUMBER, signs[rest]))
    values[rest[is_blank]] = np.nan
    values = values.clip(-LARGEST, LARGEST)
    return take(pa.array(values, mask=np.isnan(values)), cells.index), take(pa.array(signs), cells.index)


def _spelled(texts: list[str], found: Extract, mapping: Mapping, marks: set[str], alone: bool) -> NDArray[np.float64]:
    """NaN for what is no number, or may be either of two. With `alone`, other cells do not settle that."""
    options = [numbers.readings(text) if len(text) <= MAX_CELL else {} for text in texts]
    marks = set() if alone else marks | {mark for one in options if len(one) == 1 for mark in one}
    values = []
    for text, one in zip(texts, options, strict=True):
        possible: set[str]
        if mapping.decimal:
            possible = {mapping.decimal}
        elif len(one) > 1 and "." in text and (found.mixed or (found.point and not marks)):
            possible = {"."}
        else:
            possible = marks if len(one) > 1 and marks else set(one)
        meant = {number for mark, number in one.items() if mark in possible}
        values.append(float(meant.pop()) if len(meant) == 1 else np.nan)
    return np.array(values, np.float64)
