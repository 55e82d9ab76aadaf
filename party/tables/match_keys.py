"""Each person's match keys, as hashes that are the same at every site that means the same."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import sha256

import numpy as np
from numpy.typing import NDArray

from fedanon.core.spec.match import Key, Match, MatchField, Part, key_name
from fedanon.party.sources.cells import Cells
from fedanon.party.tables.choice import Rows
from fedanon.party.tables.match_fields import part_of, spelled

# A site's tokens travel in one message.
MOST_PERSONS = 2_000_000
Hashes = NDArray[np.uint64]


@dataclass(frozen=True)
class Usable:
    """How well a site's persons can be matched, counted in persons."""

    persons: int
    with_a_key: int
    by_field: dict[str, int] = field(repr=False)  # by column, those with a readable value on some row
    by_key: dict[str, int] = field(repr=False)


def read_keys(rows: Rows, match: Match) -> tuple[Hashes, Usable | None]:
    """As (persons, keys), in the order of their ids. A hash is 0 where a person lacks one of the key's fields."""
    found, mapping, findings, owners = rows.usable, rows.values.mapping, rows.values.findings, rows.owners
    if owners.persons > MOST_PERSONS:
        findings.errors.append(f'{found.name}: scope = "matched" takes at most {MOST_PERSONS:,} persons from a site.')
    if owners.persons > MOST_PERSONS or any(
        mapping.heading(name) not in found.columns for name in match.columns.values()
    ):
        return np.zeros((owners.persons, len(match.keys)), np.uint64), None  # either is an error already
    fields = {
        kind: spelled(kind, found.columns[mapping.heading(name)], mapping, mapping.codes_of(name))
        for kind, name in match.columns.items()
    }
    hashes = hashes_of(fields, match.keys, owners.of_row, owners.persons)
    usable = Usable(
        owners.persons,
        int(hashes.any(axis=1).sum()),
        {f"{name} ({kind})": _with_value(fields[kind], owners.of_row) for kind, name in match.columns.items()},
        {key_name(key): int(np.count_nonzero(own)) for key, own in zip(match.keys, hashes.T, strict=True)},
    )
    _note_gaps(rows, usable)
    return hashes, usable


def hashes_of(
    fields: Mapping[MatchField, Cells], keys: Sequence[Key], owner: NDArray[np.int32], persons: int
) -> Hashes:
    """A key's hash is the sum of its parts' hashes, all from one row. `owner` gives each row's person.

    Where a person's rows differ in a key, every site takes the least hash.
    """
    parts = {part: _hashed(part, fields) for part in {part for key in keys for part in key}}
    one, hashes = np.uint64(1), np.zeros((persons, len(keys)), np.uint64)
    for place, key in enumerate(keys):
        by_row = _sum([parts[part] for part in key])
        # Less one, a missing key's 0 wraps round to the greatest number.
        least = np.zeros(persons, np.uint64) - one
        np.minimum.at(least, owner, by_row - one)
        hashes[:, place] = least + one
    return hashes


def _hashed(part: Part, fields: Mapping[MatchField, Cells]) -> Hashes:
    """By row. Both names are hashed under one label, so swapping them leaves their sum as it is."""

    def of_text(text: str) -> int:
        return int.from_bytes(sha256(f"{part.name}\n{part_of(part, text)}".encode()).digest()[:8]) if text else 0

    columns = [fields[kind] for kind in part.fields]
    return _sum([np.array(list(map(of_text, cells.texts.to_pylist())), np.uint64)[cells.index] for cells in columns])


def _sum(terms: Sequence[Hashes]) -> Hashes:
    """0 where a term is."""
    stacked = np.stack(terms)
    return np.asarray(stacked.sum(axis=0, dtype=np.uint64) * stacked.all(axis=0))


def _with_value(cells: Cells, owner: NDArray[np.int32]) -> int:
    is_readable = np.array([bool(text) for text in cells.texts.to_pylist()], np.bool_)
    return int(np.count_nonzero(np.bincount(owner[is_readable[cells.index]])))


def _note_gaps(rows: Rows, usable: Usable) -> None:
    findings, name, everyone = rows.values.findings, rows.found.name, usable.persons
    advice = "Check `columns`, `codes` and `date_format` in the site's mapping."
    for column, count in usable.by_field.items():
        if 2 * count < everyone:
            findings.remarks.append(
                f"{name}: only {count:,} of {everyone:,} persons have a readable {column}. {advice}"
            )
    lacking = f"{name}: {everyone - usable.with_a_key:,} of {everyone:,} persons have no usable match key"
    if 2 * usable.with_a_key < everyone:
        findings.errors.append(f'{lacking}, so scope = "matched" would link too few. {advice}')
    elif usable.with_a_key < everyone:
        findings.remarks.append(f"{lacking}. Those who are also at another site will count twice.")
