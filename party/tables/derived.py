"""Values that are worked out from a row's cells: flags, days between two dates, and ages on a column's date.

Each rests on its own row alone, so it is as private as a cell that held it would be.
"""

from datetime import date
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedanon.core.spec.column import Column, FlagSettings, NumberSettings, make_column
from fedanon.core.spec.spelling import code_key, text_key
from fedanon.party.sources.cells import MAX_CELL, Cells
from fedanon.party.sources.mapping import Mapping

_FIRST_DAY = date(1000, 1, 1)


def flagged(cells: Cells, column: Column, mapping: Mapping) -> NDArray[np.bool_]:
    """By row, whether the cell raises the flag. Under a value label, the stored code is what is tested."""
    settings, cells = column.settings, cells.unlabelled()
    assert isinstance(settings, FlagSettings)
    prefixes, whole = set(map(code_key, settings.starts_with)), set(map(text_key, settings.equals))
    # Looked up by length, so that a long list of prefixes does not make a match quicker than a miss.
    lengths = set(map(len, prefixes))
    own_codes = {text_key(code): value for code, value in mapping.codes_of(column.source).items()}
    absent = set(map(text_key, ["", *settings.missing, *mapping.missing]))

    def raises(text: str) -> bool:
        text = own_codes.get(text_key(text), text)
        key, code = text_key(text), code_key(text)
        return (key not in absent) & ((key in whole) | bool(prefixes & {code[:length] for length in lengths}))

    return np.array([raises(text[:MAX_CELL]) for text in cells.texts.to_pylist()], np.bool_)[cells.index]


def day_column(source: str, column: Column, mapping: Mapping) -> Column:
    """One of the two dates of a derived number, as a column of days. It has the number's aliases and `missing`."""
    # The end decides the century of a year of two digits.
    last = "2068-12-31" if _has_short_years(mapping) else "2999-12-31"
    own = column.settings.model_dump(include={"aliases", "missing", "outside"})
    return make_column(source, own | {"role": "statistic", "type": "date", "min": str(_FIRST_DAY), "max": last}, None)


def elapsed(column: Column, start: NDArray[np.int32], end: NDArray[np.int32], mapping: Mapping) -> NDArray[np.int64]:
    """By row, the days or the completed years between two codes of a `day_column`."""
    assert isinstance(column.settings, NumberSettings)
    if column.settings.days:
        return end.astype(np.int64) - start
    # As YYYYMMDD, so that someone born on 29 February gains a year on 1 March.
    years = (_as_digits(end) - _as_digits(start)) // 10_000
    return years % 100 if _has_short_years(mapping) else years


def _has_short_years(mapping: Mapping) -> bool:
    return "%y" in (mapping.date_format or "")


def _as_digits(codes: NDArray[np.int32]) -> NDArray[np.int64]:
    days: NDArray[Any] = np.datetime64(_FIRST_DAY) + codes.astype("timedelta64[D]")
    months = days.astype("datetime64[M]")
    year, month = np.divmod(months.astype(np.int64), 12)
    digits: NDArray[np.int64] = year * 10_000 + month * 100 + (days - months).astype(np.int64)
    return digits
