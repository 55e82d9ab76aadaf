"""Signs that a column was read without a fault, and still not as its steward meant, such as an age of 999.

They are only pointed out, and quote no cell. What is missing is for the release or the site's mapping to say.
"""

from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fedanon.core.spec.domain import CategoryDomain
from fedanon.party.sources.cells import Extract, as_numpy, matches, take
from fedanon.party.tables import dates, encode, numbers
from fedanon.party.tables.encode import Encoded, Encoder

_ONLY_ICD9 = r"(?i) *(?:\d{3}(?:\.?\d\d?)?|E[89]\d\d\.\d) *"
_ICD9_OR_10 = r"(?i) *(?:V\d\d(?:\.?\d\d?)?|E[89]\d\d\d?)? *"
_NINES = [10**digits - less for digits in range(3, 10) for less in (1, 2, 3)]
_HIGH = [99, 99.9, 99.99, 777, 888, 999.9, 999.99, 7777, 8888, 9999.9, *_NINES]
_LOW = [-1, -2, -7, -8, -9, -77, -88, -99, *(-number for number in _NINES)]
_ZEROS = (date(1901, 1, 1), date(1904, 1, 1))  # where some programs begin to count days
YEAR_ENDS = ((1, 1), (12, 30), (12, 31))
_EARLIEST, _LATEST = date(1900, 1, 1), date(2099, 1, 1)


def remarks_on(found: Extract, heading: str, encoder: Encoder, encoded: Encoded) -> list[str]:
    """Notices for the site's operator about one column."""
    remarks = []
    has_no_zone = encoder.dated and encoder.mapping.timezone is None
    if has_no_zone and matches(dates.with_usual_clock(found.columns[heading].texts), dates.ZONED).any():
        remarks.append("times count by their date in UTC. Set `timezone` in the site's mapping to your own.")
    if isinstance(encoder.domain, CategoryDomain) and encoder.lookup.is_icd10 and _looks_like_icd9(encoded):
        remarks.append(
            "this looks like ICD-9, and the release declares ICD-10. A code such as V27.0 is in both, with different "
            "meanings. Convert the codes, or leave out the rows that have ICD-9."
        )
    if encoder.mapping.retired_codes and isinstance(encoder.domain, CategoryDomain):
        lifted = np.array([text.strip() in encoder.lifted for text in encoded.cells.texts.to_pylist()], np.bool_)
        if rows := found.rows(lifted[encoded.cells.index]):
            remarks.append(f"cells with an undeclared code that was read as its nearest ancestor: {rows:,}.")
    return [f"{found.name}, {heading}: {remark}" for remark in remarks]


def stand_ins_in(found: Extract, heading: str, encoder: Encoder, encoded: Encoded) -> list[str]:
    """A notice that counts values such as an age of 999, if there are any."""
    rows = found.rows((stand_ins(encoder, encoded) & (encoded.faults == 0))[encoded.cells.index])
    advice = "List them under `missing` if they are. `fedanon check` shows them."
    return [f"{found.name}, {heading}: cells that look like stand-ins for no value: {rows:,}. {advice}"] if rows else []


def _looks_like_icd9(encoded: Encoded) -> bool:
    """Some code can only be ICD-9, or every code could be."""
    texts, is_value = encoded.cells.texts, ~matches(encoded.cells.texts, " *")
    only = matches(texts, _ONLY_ICD9) & (encoded.faults != 0)
    return bool(only.any() or (matches(texts, _ICD9_OR_10).all() and is_value.any()))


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
