"""Each person's match keys, as hashes that are the same at every site that means the same.

Each field has one spelling, however a site writes it, and the empty text stands for missing or unreadable. Ledgers
keep hashes of it, so tests/test_vectors.py holds these rules.
"""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import date
from hashlib import sha256

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jellyfish import soundex
from numpy.typing import NDArray

from fedanon.core.spec.match import Key, Match, MatchField, Part, key_name
from fedanon.party.sources.cells import Cells, as_arrow, matches, take
from fedanon.party.sources.mapping import Mapping
from fedanon.party.tables import dates, persons
from fedanon.party.tables.choice import Rows

ID_END = 4  # characters
# Letters that Unicode does not take apart into a plain one and an accent.
_PLAIN = str.maketrans({"æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "ð": "d", "þ": "th", "ı": "i"})
_SEXES = dict.fromkeys(("m", "male", "man", "mannlich", "masculin", "masculino"), "m")
# A site's tokens travel in one message.
MOST_PERSONS = 2_000_000
Hashes = NDArray[np.uint64]
_SEXES |= dict.fromkeys(("f", "w", "female", "woman", "weiblich", "feminin", "feminino", "femenino"), "f")


def spelled(field: MatchField, cells: Cells, mapping: Mapping, own_codes: dict[str, str]) -> Cells:
    """The same rows, with each text in the field's one spelling."""
    cells = cells.recoded(own_codes)
    if field == "birth_date":
        days = cells.respelled(dates.without_clock(pc.utf8_trim_whitespace(cells.texts)))
        return days.respelled(as_arrow([_day(meaning) for meaning in persons.meanings(days.texts, mapping)]))
    # Ids' rules suit every other field too: blanks and their stand-ins, case, and 17.0 for 17.
    read = persons.read_ids(cells, mapping)
    texts = read.cells.texts
    if field == "id_end":  # these differ for everyone, so they are cut short in one call
        texts = _last_characters(texts)
    or_blank = np.where(read.unusable, len(texts), np.arange(len(texts)))
    cells = read.cells.respelled(take(pa.concat_arrays([texts, as_arrow([""])]), or_blank))
    return cells.respelled(as_arrow([_SPELLINGS[field](text) for text in cells.texts.to_pylist()]))


def part_of(part: Part, text: str) -> str:
    """What a key uses of a field's spelling. Soundex knows only the Latin alphabet, so other names stay whole."""
    return soundex(text) if part.by_sound and text.isascii() and text else text[: part.letters]


def _letters(text: str) -> str:
    return "".join(filter(str.isalpha, unicodedata.normalize("NFKD", text).translate(_PLAIN)))


def _day(meaning: str | None) -> str:
    """Without the century, which an export with two-digit years does not have."""
    kind, _, number = (meaning or "").partition(" ")
    return date.fromordinal(max(1, int(float(number)))).strftime("%y%m%d") if kind == "day" else ""


def _postcode(text: str) -> str:
    """A ZIP code loses its last four digits, and any code the zeros that a spreadsheet would drop."""
    return "".join(filter(str.isalnum, re.sub(r"^(\d{5})-?\d{4}$", r"\1", text))).lstrip("0")


def _house(text: str) -> str:
    return found[0] if (found := re.search("[1-9][0-9]*", text)) else ""


def _last_characters(ids: pa.Array) -> pa.Array:
    return pc.utf8_slice_codeunits(pc.replace_substring_regex(ids, "[^0-9a-z]", ""), -ID_END)


def _id_end(text: str) -> str:
    """An end without a digit, or of only zeros or nines, stands in for an id that nobody knew."""
    text = text.zfill(ID_END)
    return "" if text.isalpha() or text in ("0" * ID_END, "9" * ID_END) else text


_SPELLINGS: dict[MatchField, Callable[[str], str]] = {
    "given": _letters,
    "family": _letters,
    "sex": lambda text: _SEXES.get(_letters(text), ""),
    "postcode": _postcode,
    "town": _letters,
    "street": _letters,
    "house": _house,
    "id_end": _id_end,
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
    fields = {
        kind: spelled(kind, found.columns[mapping.heading(name)], mapping, mapping.codes_of(name))
        for kind, name in match.columns.items()
    }
    hashes = hashes_of(fields, match.keys, owners.of_row, owners.persons)
    readable = {kind: owners.count(~matches(cells.texts, "")[cells.index]) for kind, cells in fields.items()}
    usable = Usable(
        owners.persons,
        int(hashes.any(axis=1).sum()),
        {f"{name} ({kind})": int(np.count_nonzero(readable[kind])) for kind, name in match.columns.items()},
        {key_name(key): int(np.count_nonzero(own)) for key, own in zip(match.keys, hashes.T, strict=True)},
    )
    _note_gaps(rows, usable)
    return hashes, usable


def hashes_of(fields: dict[MatchField, Cells], keys: Sequence[Key], owner: NDArray[np.int32], persons: int) -> Hashes:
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


def _hashed(part: Part, fields: dict[MatchField, Cells]) -> Hashes:
    """By row. Both names are hashed under one label, so swapping them leaves their sum as it is."""

    def of_text(text: str) -> int:
        return int.from_bytes(sha256(f"{part.name}\n{part_of(part, text)}".encode()).digest()[:8]) if text else 0

    columns = [fields[kind] for kind in part.fields]
    return _sum([np.array(list(map(of_text, cells.texts.to_pylist())), np.uint64)[cells.index] for cells in columns])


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
