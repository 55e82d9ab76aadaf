"""Ids that the ledger knows in another spelling.

Version 0.1 read an Excel id that is shown as 00000123 as 123, and took a rounded -1.23457E+18 for an id. The ledger
holds only fingerprints, so it would take those persons for new ones.
"""

import re
from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from fedanon.core.errors import DataError
from fedanon.party.parts.tokens import fingerprints
from fedanon.party.sources.cells import as_arrow, matches, take


def require_same_spelling(ids: NDArray[Any], released: NDArray[np.bytes_]) -> None:
    """Refuse if one of `ids` is not among the fingerprints `released`, but is in its former spelling."""
    if not len(released):
        return
    texts = as_arrow(ids.tolist())
    if np.isin(fingerprints(_rounded(ids[matches(texts, r"-\d{12,30}")])), released).any():
        raise DataError(
            "an earlier view had ids that a spreadsheet had rounded, so persons who were released would pass for new. "
            "Ask for a view of all persons, which needs the officers' override."
        )
    padded = np.flatnonzero(matches(texts, r"0\d+|\d+(?:-+\d+)+"))
    if not len(padded):
        return
    digits = pc.replace_substring(take(texts, padded), "-", "")
    bare = pc.replace_substring_regex(digits, r"^0*(\d+)$", r"\1")
    is_anothers = np.array(pc.is_in(bare, texts).to_pylist(), np.bool_)
    was_released = np.isin(fingerprints(np.array(bare.to_pylist(), object)), released)
    if (was_released & ~is_anothers & ~np.isin(fingerprints(ids[padded]), released)).any():
        raise DataError(
            "some ids have leading zeros or hyphens that they lacked in an earlier view, so persons who were "
            "released would pass for new. Give the ids as they were then. In Excel, set their format to General."
        )


def _rounded(ids: NDArray[Any]) -> NDArray[Any]:
    """What a spreadsheet makes of long whole numbers: 3, 6 or 15 digits, with either decimal mark."""
    shown = {f"{float(text):.{decimals}e}" for text in ids.tolist() for decimals in (2, 5, 14)}
    shown |= {re.sub(r"\.?0+e", "e", text) for text in shown}
    return np.array([*shown, *(text.replace(".", ",") for text in shown)], object)
