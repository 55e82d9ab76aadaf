"""Values that registries write where there is none, such as an age of 999 or a birth on 1900-01-01.

They are only pointed out. What is missing is for the release or the site's mapping to say.
"""

from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fedanon.party.sources.cells import as_numpy, matches, take
from fedanon.party.tables import dates, encode, numbers

_NINES = [10**digits - less for digits in range(3, 10) for less in (1, 2, 3)]
_HIGH = [99, 99.9, 99.99, 777, 888, 999.9, 999.99, 7777, 8888, 9999.9, *_NINES]
_LOW = [-1, -2, -7, -8, -9, -77, -88, -99, *(-number for number in _NINES)]
_ZEROS = (date(1901, 1, 1), date(1904, 1, 1))  # where some programs begin to count days
YEAR_ENDS = ((1, 1), (12, 30), (12, 31))
_EARLIEST, _LATEST = date(1900, 1, 1), date(2099, 1, 1)


def among_numbers(values: NDArray[np.float64], top: float = np.inf) -> NDArray[np.bool_]:
    """For each of a column's distinct numbers, whether it is a usual stand-in and lies far from all the others."""
    is_high, is_low = np.isin(values, _HIGH), np.isin(values, _LOW)
    others = values[~is_high & ~is_low]
    is_past_top = (values > top) & (values > 100)
    if not len(others):
        return is_high & is_past_top
    is_far_above = (values > 2 * others.max()) & ((values > 100) | (others.max() < 30))
    found: NDArray[np.bool_] = (is_high & (is_far_above | is_past_top)) | (is_low & (others.min() >= 0))
    return found


def is_stand_in(day: date) -> bool:
    """Whether the day is where a program begins or ends its calendar, or beyond."""
    return day <= _EARLIEST or day >= _LATEST or day in _ZEROS


def stand_ins(encoder: encode.Encoder, encoded: encode.Encoded) -> NDArray[np.bool_]:
    """For each of a column's distinct texts, whether it looks like a stand-in and was read as a value all the same."""
    texts, found = pc.utf8_trim_whitespace(encoded.cells.texts), np.zeros(len(encoded.codes), np.bool_)
    is_value = encoded.codes != encoder.missing
    if encoder.latest is not None:
        places = np.flatnonzero(is_value)
        for place, text in zip(places, take(texts, places).to_pylist(), strict=True):
            spans = dates.readings(text, encoder.mapping.date_format, encoder.latest).values()
            found[place] = any(first == last and is_stand_in(first) for first, last in spans)
    elif encoder.settings.type == "number":
        texts = pc.replace_substring_regex(texts, r"^(-?\d+),(\d\d?)$", r"\1.\2")
        places = np.flatnonzero(is_value & matches(texts, numbers.PLAIN))
        values = as_numpy(take(texts, places).cast(pa.float64()), np.float64)
        found[places] = among_numbers(values, getattr(encoder.settings, "max", np.inf))
    return found
