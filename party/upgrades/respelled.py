"""Ids that the ledger knows in another spelling.

Version 0.1 read an Excel id that is shown as 00000123 as 123. It also took for ids what is now refused: -1.23457E+18,
1.2345678E7, and the 123456792 that a float32 makes of 123456789. The ledger holds only fingerprints, so it would take
those persons for new ones.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fedanon.core.errors import DataError
from fedanon.party.sources.cells import as_arrow, as_numpy, matches, take
from fedanon.party.sources.mapping import Address, resolve
from fedanon.party.sources.workbook import has_padding
from fedanon.party.tables.table import fingerprints

Persons = NDArray[np.bytes_]

_PADDED = r"0\d+|\d+(?:-+\d+)+"
_LONG = r"-?[1-9]\d{7,29}"  # no program rounds a shorter number, or writes it with a fraction and an exponent
_ONCE_ACCEPTED = r"-.*|.*[.,].*e\d+"  # of the spellings with an exponent
_AS_THEN = "Give the ids as they were then. In Excel, set their format to General."


def require_same_spelling(ids: NDArray[Any], released: Persons, early: Sequence[Persons], source: str) -> None:
    """Refuse if a person who was `released` may pass for new, because their id is now spelled otherwise.

    `early` has the persons of each view that version 0.1 may have made. `source` is where `ids` were read from.
    """
    if not len(released):
        return
    texts, all_early = as_arrow(ids.tolist()), np.concatenate([released[:0], *early])
    padded = take(texts, np.flatnonzero(matches(texts, _PADDED)))
    bare = _without_padding(_not_among(padded, released))
    # A site may have both 123 and 0123. But 0.1 read them as one person, if they stood in a workbook.
    is_anothers = as_numpy(pc.is_in(bare, texts), np.bool_)
    if _among(bare, released)[~is_anothers].any() or _among(bare, all_early).any():
        raise DataError(
            "some ids have leading zeros or hyphens that they lacked in an earlier view, so persons who were "
            f"released would pass for new. {_AS_THEN}"
        )
    if not early:
        return
    today, numbers = _fingerprints(texts), take(texts, np.flatnonzero(matches(texts, _LONG)))
    new_numbers, absent = _not_among(numbers, released), np.setdiff1d(all_early, today)
    if any(_were_float32(numbers, new_numbers, persons) for persons in early) or _had_exponents(new_numbers, absent):
        raise DataError(
            "an earlier view had ids that were rounded or written with an exponent, so persons who were released "
            "would pass for new. Ask for a view of all persons, which needs the officers' override."
        )
    # Those who have left this export can come back at another site, with the zeros that this workbook shows.
    if len(absent) and len(padded) and not _among(padded, all_early).any() and _is_padding_workbook(source):
        raise DataError(
            "this workbook shows ids with leading zeros or hyphens, which version 0.1 left out, so persons who were "
            f"released could pass for new at another site. {_AS_THEN} If they are stored as text, export a CSV file."
        )


def _fingerprints(texts: pa.Array) -> Persons:
    return fingerprints(np.array(texts.to_pylist(), object))


def _among(texts: pa.Array, persons: Persons) -> NDArray[np.bool_]:
    return np.isin(_fingerprints(texts), persons)


def _not_among(texts: pa.Array, persons: Persons) -> pa.Array:
    return take(texts, np.flatnonzero(~_among(texts, persons)))


def _without_padding(texts: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(pc.replace_substring(texts, "-", ""), r"^0*(\d+)$", r"\1")


def _is_padding_workbook(source: str) -> bool:
    place = Address.of(resolve(source, None)[0]).place
    return Path(place).is_file() and has_padding(place)


def _were_float32(numbers: pa.Array, new_numbers: pa.Array, persons: Persons) -> bool:
    """Whether a new id rounds to one of a view's, and nothing shows that this view had its ids in full."""
    rounded = np.unique(_changed_by_float32(new_numbers)[1])
    rounded = rounded[_among(_in_digits(rounded), persons)]
    if not len(rounded):
        return False
    # Where ids count up, a new one rounds to a released one as a rule. Its odd neighbour, which no float32 can hold,
    # was then released too. That shows it even if the export has none of the view's persons.
    neighbours = _in_digits(np.concatenate([rounded - 1, rounded + 1]))
    in_full, _ = _changed_by_float32(pa.concat_arrays([neighbours, numbers]))
    return not _among(in_full, persons).any()


def _changed_by_float32(numbers: pa.Array) -> tuple[pa.Array, NDArray[np.int64]]:
    """The ids that a float32 cannot hold, and what it makes of each. From 2^53 on, that had an exponent."""
    values = as_numpy(numbers.cast(pa.float64()), np.float64)
    rounded = values.astype(np.float32)
    changed = np.flatnonzero((rounded != values) & (np.abs(rounded) < 2**53))
    return take(numbers, changed), rounded[changed].astype(np.int64)


def _in_digits(numbers: NDArray[np.int64]) -> pa.Array:
    return pa.Array.from_buffers(pa.int64(), len(numbers), [None, pa.py_buffer(numbers)]).cast(pa.string())


def _had_exponents(numbers: pa.Array, persons: Persons) -> bool:
    """Whether a view has one of these ids with 3, 6 or 15 digits, or with all that a float32 or a double holds."""
    if not len(persons):
        return False
    values = as_numpy(numbers.cast(pa.float64()), np.float64)
    shown = {f"{value:.{decimals}e}" for value in values.tolist() for decimals in (2, 5, 14)}
    shown |= {np.format_float_scientific(one, trim="0") for kind in ("f4", "f8") for one in values.astype(kind)}
    texts = as_arrow(list(shown))
    # Programs differ in the zeros that end the fraction, in the exponent's sign, and in the decimal mark.
    for old, new in ((r"\.?0+e", "e"), (r"e\+0?", "e"), (r"\.", ",")):
        texts = pc.unique(pa.concat_arrays([texts, pc.replace_substring_regex(texts, old, new)]))
    return bool(_among(take(texts, np.flatnonzero(matches(texts, _ONCE_ACCEPTED))), persons).any())
