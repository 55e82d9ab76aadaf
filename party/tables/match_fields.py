"""One spelling for each match field, however a site writes it. The empty text stands for missing or unreadable.

Every site must arrive at the same text, and ledgers keep hashes of it: tests/test_vectors.py holds these rules.
"""

import re
import unicodedata
from collections.abc import Callable
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jellyfish import soundex

from fedanon.core.spec.match import MatchField, Part
from fedanon.core.spec.spelling import text_key
from fedanon.party.sources.cells import Cells, as_arrow, take
from fedanon.party.sources.mapping import Mapping
from fedanon.party.tables import dates, persons

ID_END = 4  # characters
# Letters that Unicode does not take apart into a plain one and an accent.
_PLAIN = str.maketrans({"æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "ð": "d", "þ": "th", "ı": "i"})
_SEXES = dict.fromkeys(("m", "male", "man", "mannlich", "masculin", "masculino"), "m")
_SEXES |= dict.fromkeys(("f", "w", "female", "woman", "weiblich", "feminin", "feminino", "femenino"), "f")


def spelled(field: MatchField, cells: Cells, mapping: Mapping, own_codes: dict[str, str]) -> Cells:
    """The same rows, with each text in the field's one spelling."""
    if own_codes:
        codes = {text_key(code): value for code, value in own_codes.items()}
        cells = cells.respelled(as_arrow([codes.get(text_key(text), text) for text in cells.texts.to_pylist()]))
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
