"""Signs that a column was read without a fault, and still not as its steward meant. They quote no cell."""

import numpy as np
from numpy.typing import NDArray

from fedanon.core.spec.domain import CategoryDomain
from fedanon.party.sources.cells import Extract, matches
from fedanon.party.tables import dates, zones
from fedanon.party.tables.encode import Encoded, Encoder
from fedanon.party.tables.stand_ins import stand_ins

_ONLY_ICD9 = r"(?i) *(?:\d{3}(?:\.?\d\d?)?|E[89]\d\d\.\d) *"
_ICD9_OR_10 = r"(?i) *(?:V\d\d(?:\.?\d\d?)?|E[89]\d\d\d?)? *"


def remarks_on(found: Extract, heading: str, encoder: Encoder, encoded: Encoded) -> list[str]:
    """Notices for the site's operator about one column."""
    remarks = []
    has_no_zone = encoder.dated and encoder.mapping.timezone is None
    if has_no_zone and matches(dates.with_usual_clock(found.columns[heading].texts), zones.ZONED).any():
        remarks.append("times count by their date in UTC. Set `timezone` in the site's mapping to your own.")
    if isinstance(encoder.domain, CategoryDomain) and encoder.lookup.is_icd10 and _looks_like_icd9(encoded):
        remarks.append(
            "this looks like ICD-9, and the release declares ICD-10. A code such as V27.0 is in both, with different "
            "meanings. Convert the codes, or leave out the rows that have ICD-9."
        )
    if encoder.mapping.retired_codes and isinstance(encoder.domain, CategoryDomain):
        lifted = np.array([text.strip() in encoder.lifted for text in encoded.cells.texts.to_pylist()], np.bool_)
        if rows := _rows(found, encoded, lifted):
            remarks.append(f"cells with an undeclared code that was read as its nearest ancestor: {rows:,}.")
    return [f"{found.name}, {heading}: {remark}" for remark in remarks]


def stand_ins_in(found: Extract, heading: str, encoder: Encoder, encoded: Encoded) -> list[str]:
    """A notice that counts values such as an age of 999, if there are any."""
    rows = _rows(found, encoded, stand_ins(encoder, encoded) & (encoded.faults == 0))
    advice = "List them under `missing` if they are. `fedanon check` shows them."
    return [f"{found.name}, {heading}: cells that look like stand-ins for no value: {rows:,}. {advice}"] if rows else []


def _looks_like_icd9(encoded: Encoded) -> bool:
    """Some code can only be ICD-9, or every code could be."""
    texts, is_value = encoded.cells.texts, ~matches(encoded.cells.texts, " *")
    only = matches(texts, _ONLY_ICD9) & (encoded.faults != 0)
    return bool(only.any() or (matches(texts, _ICD9_OR_10).all() and is_value.any()))


def _rows(found: Extract, encoded: Encoded, marked: NDArray[np.bool_]) -> int:
    rows = marked.take(encoded.cells.index)
    return int(np.count_nonzero(rows) if found.counts is None else found.counts[rows].sum())
