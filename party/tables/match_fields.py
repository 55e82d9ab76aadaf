"""The fields of `person.match`, each in one spelling however a site writes it. The empty text stands for missing.

Ledgers keep hashes of these spellings, so tests/test_vectors.py holds them.
"""

import re
import unicodedata
from collections.abc import Callable
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fedanon.core.spec.match import MatchField
from fedanon.party.sources.cells import Cells, as_arrow, matches, take
from fedanon.party.sources.mapping import Mapping
from fedanon.party.tables import dates, persons

Fields = dict[MatchField, Cells]

ID_END = 4  # characters
# Letters that Unicode does not take apart into a plain one and an accent.
_PLAIN = str.maketrans({"æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "ð": "d", "þ": "th", "ı": "i"})
_SEXES = dict.fromkeys(("m", "male", "man", "mannlich", "masculin", "masculino"), "m")
_SEXES |= dict.fromkeys(("f", "w", "female", "woman", "weiblich", "feminin", "feminino", "femenino"), "f")
_TITLES = (
    "dr dra drs prof professor doctor dott dipl ing med rer nat phil mr mrs ms miss mx sir rev herr frau mme mlle "
    "sra srta jr jnr sr snr ii iii iv md phd esq filho neto geb nee"
)
_PARTICLES = (
    "van von vom vd der den de del dela della degli di da do dos das du des la le lo los las el al ul bin bint binti "
    "ibn ben ter ten te op het zu zur zum und af av"
)
_NO_PART = {"given": set(_TITLES.split()), "family": {*_TITLES.split(), *_PARTICLES.split(), "junior", "senior"}}
_ALSO_NAMES = "null|na|nan"  # what exports write for no value, and what some persons are called
_SHORT_YEARS = range(1927, 2027)  # ledgers hold these without their century


def spelled(columns: Fields, mapping: Mapping) -> Fields:
    """The same rows. `columns` has the site's own codes replaced already."""
    fields = {field: _spelled(field, cells, mapping) for field, cells in columns.items()}
    for field in filter(_NO_PART.__contains__, columns):
        beside = columns.get("family" if field == "given" else "given")
        fields[field] = blanked(fields[field], _is_no_name(columns[field], beside))
    return fields


def blanked(cells: Cells, rows: NDArray[np.bool_]) -> Cells:
    """With the marked rows missing."""
    if not rows.any():
        return cells
    texts = pa.concat_arrays([cells.texts, as_arrow([""])])
    return Cells(texts, np.where(rows, np.int32(len(cells.texts)), cells.index)).respelled(texts)


def main_words(field: MatchField, name: str) -> list[str]:
    """A name without its titles, initials and particles, unless nothing else is there."""
    words = name.split()
    return [word for word in words if word not in _NO_PART[field] and (len(word) > 1 or not word.isascii())] or words


def _spelled(field: MatchField, cells: Cells, mapping: Mapping) -> Cells:
    if field == "birth_date":
        days = cells.respelled(dates.without_clock(pc.utf8_trim_whitespace(cells.texts)))
        return days.respelled(as_arrow([_day(meaning) for meaning in persons.meanings(days.texts, mapping)]))
    # Ids' rules suit every other field too: blanks and their stand-ins, case, and 17.0 for 17.
    read = persons.read_ids(cells, mapping)
    texts, unusable = read.cells.texts, read.unusable
    if field in _NO_PART:
        listed = {text.strip().casefold() for text in mapping.missing}
        unusable = unusable & ~matches(texts, "|".join(set(_ALSO_NAMES.split("|")) - listed) or "a^")
    if field == "id_end":  # these differ for everyone, so they are cut short in one call
        texts = pc.utf8_slice_codeunits(pc.replace_substring_regex(texts, "[^0-9a-z]", ""), -ID_END)
    or_blank = np.where(unusable, len(texts), np.arange(len(texts)))
    cells = read.cells.respelled(take(pa.concat_arrays([texts, as_arrow([""])]), or_blank))
    return cells.respelled(as_arrow([_SPELLINGS[field](text) for text in cells.texts.to_pylist()]))


def _is_no_name(name: Cells, beside: Cells | None) -> NDArray[np.bool_]:
    """By row. Carl Null and CARL NULL have a family name, and Carl NULL and NULL NULL have none."""

    def has(cells: Cells, pattern: str) -> NDArray[np.bool_]:
        return matches(cells.texts, rf"\s*(?:{pattern})\s*")[cells.index]

    is_doubtful, is_name = has(name, f"(?i:{_ALSO_NAMES})"), has(name, _ALSO_NAMES.title())
    if beside is not None:
        is_name |= has(name, _ALSO_NAMES.upper()) & has(beside, r"\p{Lu}\P{Ll}+")
        is_name |= has(name, _ALSO_NAMES) & has(beside, r"\p{Ll}\P{Lu}+")
        is_name &= ~has(beside, f"(?i:{_ALSO_NAMES})")
    return is_doubtful & ~is_name


def _letters(text: str) -> str:
    return "".join(filter(str.isalpha, unicodedata.normalize("NFKD", text).translate(_PLAIN)))


def _words(text: str) -> str:
    return " ".join(filter(None, map(_letters, re.split(r"[\s.,;/()_\-‐–]", text))))


def _day(meaning: str | None) -> str:
    """Nobody is born in the future, so such a year had two digits, here or in an earlier system."""
    kind, _, number = (meaning or "").partition(" ")
    if kind != "day":
        return ""
    day = date.fromordinal(max(1, int(float(number))))
    year = day.year - 100 * (date.today() < day < date(2099, 1, 1))
    return f"{year % 100:02}{day:%m%d}" if year in _SHORT_YEARS else f"{year:04}{day:%m%d}"


def _postcode(text: str) -> str:
    """A ZIP code loses its last four digits, and any code the zeros that a spreadsheet would drop."""
    return "".join(filter(str.isalnum, re.sub(r"^(\d{5})-?\d{4}$", r"\1", text))).lstrip("0")


def _house(text: str) -> str:
    return found[0] if (found := re.search("[1-9][0-9]*", text)) else ""


def _id_end(text: str) -> str:
    """An end without a digit, or of only zeros or nines, stands in for an id that nobody knew."""
    text = text.zfill(ID_END)
    return "" if text.isalpha() or text in ("0" * ID_END, "9" * ID_END) else text


_SPELLINGS: dict[MatchField, Callable[[str], str]] = {
    "given": _words,
    "family": _words,
    "sex": lambda text: _SEXES.get(_letters(text), ""),
    "postcode": _postcode,
    "town": _letters,
    "street": _letters,
    "house": _house,
    "id_end": _id_end,
}
