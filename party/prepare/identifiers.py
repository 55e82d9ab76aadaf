"""Which columns look like ids, by their heading, by their values, or by how other columns follow them."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fedanon.party.prepare.headings import Heading
from fedanon.party.sources.cells import Cells, Extract, as_numpy, matches, take
from fedanon.party.sources.mapping import Mapping
from fedanon.party.tables.persons import Ids, read_ids

MOST_SEEN, MOST_COMPARED = 2000, 50_000  # texts of a column; rows
TOKEN = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|\{[-0-9a-f]{36}\}|[0-9a-f]{16,}"
TOKEN += r"|\d{3}-\d\d-\d{4}|[^@\s]{1,64}@[^@\s]+\.\w+"
_NUMBERED = r"\pL{1,12}[-_/# ]?\d{4,}[-/\d]*\pL?|\pL{2,12}[-_/#]?\d{3}|-?\d{6,}|\d{3,}-\d{4,}"
_DATE = r"(?:19|20)\d\d[01]\d[0-3]\d.*|\d{1,4}[-/. ]+\w+[-/. ]+\d{2,4}(?:\D.*)?"
_FRACTION = r"-?\d*[.,]\d+"
_NAME = r"\pL[\pL.'-]*(?:,? \pL[\pL.'-]*)+"


@dataclass(frozen=True)
class Repeat:
    """An id-like column that the release does not use, and in which several of its persons share a value."""

    heading: str
    values: int  # different ones
    persons: int  # as the release counts them, who have a value there


def id_like(found: Extract, mapping: Mapping) -> dict[str, Ids]:
    """The columns that may say whose a row is, by their heading."""
    sample = found if found.size <= MOST_COMPARED else found.at(np.arange(MOST_COMPARED))
    return {
        heading: read_ids(found.columns[heading], mapping)
        for heading in found.columns
        if _is_id_like(heading, sample, mapping)
    }


def repeats(found: Extract, mapping: Mapping, used: list[str], person: str | None) -> list[Repeat]:
    """Among the columns that are not `used`. `person` is the heading of the release's id, if it has one."""
    owners = read_ids(found.columns[person], mapping) if person else None
    listed = []
    for heading, ids in id_like(found, mapping).items():
        if heading not in used:
            values, persons = shared_by(ids, owners, found)
            if persons > values and (owners is None or spans(ids, owners)):
                listed.append(Repeat(heading, values, persons))
    return listed


def shared_by(ids: Ids, owners: Ids | None, found: Extract) -> tuple[int, int]:
    """How many usable values a column has, and how many owners (None: rows) have one."""
    rows = ~ids.unusable[ids.cells.index]
    values = len(np.unique(ids.cells.index[rows]))
    if owners is None:
        return values, found.rows(rows)
    return values, _pairs(ids.cells, owners.cells, rows & ~owners.unusable[owners.cells.index])


def spans(wide: Ids, narrow: Ids) -> bool:
    """Whether some value of `wide` stands beside several of `narrow`, as a patient's does beside their visits'."""
    rows = ~wide.unusable[wide.cells.index] & ~narrow.unusable[narrow.cells.index]
    return _pairs(wide.cells, narrow.cells, rows) > len(np.unique(wide.cells.index[rows]))


def holds_names(ids: Ids) -> bool:
    """Whether the values are words, which two persons can share."""
    return _mostly(ids.cells, _NAME + r"|\pL+")


def _pairs(one: Cells, other: Cells, rows: NDArray[np.bool_]) -> int:
    return len(np.unique(one.index[rows].astype(np.int64) * len(other.texts) + other.index[rows]))


def _mostly(cells: Cells, pattern: str) -> bool:
    texts = take(cells.texts, np.arange(0, len(cells.texts), len(cells.texts) // MOST_SEEN + 1))
    return 2 * int(matches(texts, f"(?i) *(?:{pattern}) *").sum()) > int((~matches(texts, " *")).sum())


def _is_id_like(name: str, sample: Extract, mapping: Mapping) -> bool:
    common = next((common for common, own in mapping.columns.items() if own == name), name)
    heading, cells = Heading(common), sample.columns[name]
    distinct = len(np.unique(cells.index))
    if matches(cells.texts, " *").all():
        return False
    if heading.is_person or _mostly(cells, TOKEN):
        return True
    if heading.is_id:  # `race_id` is a code
        return heading.role is None or 2 * distinct > sample.rows()
    if heading.role or "concept" in heading.words or _mostly(cells, f"{_DATE}|{_FRACTION}"):
        return False
    if distinct == sample.rows() and _counts_up(cells):
        return True
    return (distinct > 2 and _mostly(cells, _NUMBERED)) or _is_followed(name, sample, distinct)


def _counts_up(cells: Cells) -> bool:
    """Whether different whole numbers lie too close together to be measures, of which some would be equal."""
    if len(cells.texts) < 20 or not matches(cells.texts, r"\d{1,15}(\.0)?").all():
        return False
    numbers = as_numpy(cells.texts.cast(pa.float64()), np.float64)
    return bool(np.ptp(numbers) < len(numbers) ** 2 / 10)


def _is_followed(name: str, sample: Extract, distinct: int) -> bool:
    """Whether its rows repeat, and other columns stay the same along them, as a patient's sex and birth date do.

    This needs no heading and no scheme of ids.
    """
    if distinct < 3 or sample.size - distinct < max(5, sample.size // 10):
        return False
    cells, followers = sample.columns[name], 0
    for other, theirs in sample.columns.items():
        if other != name and len(theirs.texts) > 1:
            beside = np.zeros(len(cells.texts), np.int32)
            beside[cells.index] = theirs.index
            if (beside[cells.index] == theirs.index).all():
                followers += 2 if Heading(other).role == "quasi" else 1
    return followers >= 2
