"""Each person's values in the `confirm` columns, as one number that is the same at every site that means the same."""

from collections.abc import Sequence
from hashlib import sha256

import numpy as np
from numpy.typing import NDArray

from fedanon.core.spec.column import Column
from fedanon.core.spec.domain import CategoryDomain
from fedanon.party.sources.cells import Cells
from fedanon.party.tables import persons
from fedanon.party.tables.choice import Rows

_UNKNOWN = np.iinfo(np.uint64).max


def read_marks(rows: Rows, declared: Sequence[Column]) -> NDArray[np.uint64]:
    """A mark for each person, in the order of their ids. It is 0 for one who lacks a value, and so is not compared.

    A value may stand on any of a person's rows. Of several that differ, every site takes the one with the least hash.
    """
    found, findings, names = rows.usable, rows.values.findings, rows.person.confirm
    owner, count = rows.owners.of_row, rows.owners.persons
    marks, lacks = np.zeros(count, np.uint64), np.zeros(count, np.bool_)
    for name in names:
        if (heading := rows.values.mapping.heading(name)) not in found.columns:
            return marks  # which is already an error
        cells, meanings = _meanings(rows, name, found.columns[heading], declared)
        hashes = np.array([_hash(name, meaning) for meaning in meanings], np.uint64)
        least = np.full(count, _UNKNOWN, np.uint64)
        np.minimum.at(least, owner, hashes[cells.index])
        lacks |= least == _UNKNOWN
        marks += least
    lacking = f"{found.name}: {lacks.sum():,} of {count:,} persons have no readable value in {' or '.join(names)}"
    if 2 * lacks.sum() > count:
        findings.errors.append(
            f"{lacking}, so `confirm` cannot test the ids. Fill them in, set date_format in the site's mapping if day "
            "and month cannot be told apart, or ask for other columns under [person]."
        )
    elif lacks.any():
        findings.remarks.append(f"{lacking}. They are linked by id, and left out of the test that `confirm` makes.")
    marks[lacks] = 0
    return marks


def _meanings(rows: Rows, name: str, cells: Cells, declared: Sequence[Column]) -> tuple[Cells, list[str | None]]:
    """The cells, and what each distinct text stands for. A category of the view is read as the view reads it."""
    for column in declared:
        if column.name == column.source == name and isinstance(column.domain, CategoryDomain):
            encoded = rows.values.encoder(rows.found, column).encode(cells)
            return encoded.cells, [None if code == column.domain.size else str(code) for code in encoded.codes.tolist()]
    mapping = rows.values.mapping
    cells = cells.recoded(mapping.codes_of(name))
    return cells, persons.meanings(cells.texts, mapping)


def _hash(name: str, meaning: str | None) -> int:
    if meaning is None:
        return _UNKNOWN
    return int.from_bytes(sha256(f"{name}\n{meaning}".encode(errors="surrogatepass")).digest()[:8])
