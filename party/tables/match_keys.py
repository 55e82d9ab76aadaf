"""Each person's match keys, as hashes that are the same at every site that means the same."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from hashlib import sha256

import numpy as np
from jellyfish import soundex
from numpy.typing import NDArray

from fedanon.core.spec.match import Form, Key, Match, MatchField, Part, key_name
from fedanon.party.sources.cells import matches
from fedanon.party.tables.choice import Rows
from fedanon.party.tables.households import Hashes, kept_apart
from fedanon.party.tables.match_fields import Fields, blanked, main_words, spelled
from fedanon.party.tables.problems import Fault, problem
from fedanon.party.tables.stand_ins import stand_ins

MOST_PERSONS = 2_000_000  # a site's tokens travel in one message
STAND_IN = Fault(
    "looks like a stand-in, or is far too common here", "If it is real, list it under `genuine` in the site's mapping."
)


def _sound(text: str) -> str:
    """Soundex knows only the Latin alphabet, so other names stay whole."""
    return soundex(text) if text.isascii() else text


def _whole(text: str) -> str:
    return text.replace(" ", "")


_FORMS: dict[Form, Callable[[MatchField, str], str]] = {
    "whole": lambda _, text: _whole(text),
    "sound": lambda _, text: _sound(_whole(text)),
    "two letters": lambda _, text: _whole(text)[:2],
    "six letters": lambda _, text: text[:6],
    "any order": lambda _, text: "".join(sorted(text)),
    "last three": lambda _, text: _whole(text)[-3:],
    "either first": lambda _, text: text[:-4] + "".join(sorted([text[-4:-2], text[-2:]])),
    "first word": lambda kind, text: _sound(main_words(kind, text)[0]),
    "last word": lambda kind, text: _sound(main_words(kind, text)[-1 if kind == "family" else 0]),
}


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
    headings = {kind: mapping.heading(name) for kind, name in match.columns.items()}
    written = {kind: found.columns[heading] for kind, heading in headings.items()}
    fields = spelled(
        {kind: one.recoded(mapping.codes_of(match.columns[kind])) for kind, one in written.items()}, mapping
    )
    for kind, marked in stand_ins(fields, owners.of_row, mapping).items():
        if marked.any():
            fields[kind], held = blanked(fields[kind], marked), found.at(np.flatnonzero(marked))
            cells = held.columns[headings[kind]]
            listed = problem(held, headings[kind], cells, np.ones(len(cells.texts), np.bool_), STAND_IN)
            findings.record(listed, "counted as missing in matching")
    hashes = hashes_of(fields, match.keys, owners.of_row, owners.persons)
    readable = {kind: owners.count(~matches(cells.texts, "")[cells.index]) for kind, cells in fields.items()}
    usable = Usable(
        owners.persons,
        int(hashes.any(axis=1).sum()),
        {f"{name} ({kind})": int(np.count_nonzero(readable[kind])) for kind, name in match.columns.items()},
        {key_name(key): int(np.count_nonzero(own)) for key, own in zip(match.keys, hashes.T, strict=True)},
    )
    _note_gaps(rows, usable)
    return as_sent(hashes, fields, owners.of_row), usable


def hashes_of(fields: Fields, keys: Sequence[Key], owner: NDArray[np.int32], persons: int) -> Hashes:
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


def as_sent(hashes: Hashes, fields: Fields, owner: NDArray[np.int32]) -> Hashes:
    """Without the keys that join a household, and with each key once: a short name's first word is its last too."""
    hashes = hashes.copy()
    for place in range(1, hashes.shape[1]):
        hashes[hashes[:, place] == hashes[:, place - 1], place] = 0
    return kept_apart(hashes, fields, owner)


def _hashed(part: Part, fields: Fields) -> Hashes:
    """By row. Both names are hashed under one label, so swapping them leaves their sum as it is."""

    def of_text(kind: MatchField, text: str) -> int:
        labelled = f"{part.label or part.name}\n{_FORMS[part.form](kind, text)}"
        return int.from_bytes(sha256(labelled.encode()).digest()[:8])

    def of_field(kind: MatchField) -> Hashes:
        texts = fields[kind].texts.to_pylist()
        return np.array([of_text(kind, text) if text else 0 for text in texts], np.uint64)[fields[kind].index]

    return _sum(list(map(of_field, part.fields)))


def _sum(terms: Sequence[Hashes]) -> Hashes:
    """0 where a term is."""
    stacked = np.stack(terms)
    return np.asarray(stacked.sum(axis=0, dtype=np.uint64) * stacked.all(axis=0))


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
