"""What a column of real data seems to be, as a start for its table in a release file."""

import math
import re
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal

import numpy as np

from fedanon.core.spec.domain import plain
from fedanon.core.spec.folding import fold
from fedanon.core.spec.limits import MAX_NAME
from fedanon.core.spec.model import UNPRINTABLE
from fedanon.core.spec.spelling import spelling_of, text_key
from fedanon.party.sources.cells import MAX_CELL, Cells, Extract, as_arrow, take
from fedanon.party.sources.mapping import Mapping
from fedanon.party.tables import dates, numbers

MAX_VALUES, RARE, MAX_SEEN = 60, 5, 50_000
_NOTHING = {"na", "n/a", "#n/a", "nan", "null", "unk", "unknown", "missing", "-", ".", "\\n", "*"}
_IDENTIFIER = re.compile(
    r"\b(id|ids|mrn|ssn|nhs|npi|uuid|guid|name|phone|tel|mobile|fax|e ?mail|address|street|url|ip|iban|passport|serial"
    r"|licen[cs]e|account|initials|notes?|comments?|photo|lat|lon|latitude|longitude)\b|(sur|first|last|full)name"
    r"|(patient|person|subject|member|record|stay|visit|encounter|hospital|insurance|security)"
    r" ?(id|no|nr|num|number)\b|pid\b"
)
_IDENTIFYING = re.compile(
    r"[^@\s]{1,64}@[^@\s]+\.\w+|\d{3}-\d\d-\d{4}|(\+\d+ ?)?\(?\d{3}\)?[-. ]\d{3}[-. ]\d{4}|\d{9,}"
)
_DATE_LIKE = re.compile(r"\d\d?([-/. ]+\w+[-/. ]+|[A-Za-z]{3})\d{2,4}\b.*")
_BIRTH_DATE = re.compile(r"\bdob\b|birth ?da(te|y)|date of birth")
_PERSON = re.compile(r"\b(mrn|ssn|nhs)\b|(patient|person|subject|member) ?(id|no|nr|num|number)\b|pid\b|^id$")
_QUASI = re.compile(
    r"\b(age|sex|dob|born|race|zip|city|town|state)\b|birth|gender|ethnic|zipcode|post(al)? ?code|county|country|region"
    r"|marital|education|language|height"
)
_SENSITIVE = re.compile(r"diagnos|\bicd|dx\b|disease|condition|procedure|medication|drug|outcome|status|income|salary")

Keys = dict[str, object]


@dataclass
class Guess:
    heading: str
    keys: Keys = field(default_factory=dict)  # empty if the column is not offered
    notes: list[str] = field(default_factory=list)
    role: str | None = None
    identifier: bool = False
    person: bool = False


def guess(heading: str, cells: Cells, found: Extract, mapping: Mapping) -> Guess:
    words = re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading)).lower().strip()
    counts = np.bincount(cells.index, found.counts, len(cells.texts))
    seen: dict[str, int] = {}
    places = np.arange(0, len(counts), len(counts) // MAX_SEEN + 1)
    own = dict.fromkeys(mapping.missing, "") | mapping.codes_of(heading)
    codes = {text_key(old): new for old, new in own.items()}
    for text, count in zip(take(cells.texts, places).to_pylist(), counts[places].tolist(), strict=True):
        text = text.strip()[:MAX_CELL]
        if count and (text := codes.get(text_key(text), text) if codes else text) not in ("", "?"):
            seen[text] = seen.get(text, 0) + int(count)
    markers = sorted(text for text in seen if fold(text) in _NOTHING)
    values = {text: count for text, count in seen.items() if text not in markers}
    result = Guess(heading, role="quasi" if _QUASI.search(words) else "sensitive" if _SENSITIVE.search(words) else None)
    zip_code = bool(re.search(r"\bzip|postal", words))
    if _IDENTIFIER.search(words) or (not zip_code and _most(values, _IDENTIFYING)):
        return Guess(heading, identifier=True, person=bool(_PERSON.search(words)))
    if not values:
        result.notes.append("It has no values here.")
    elif zip_code and _most(values, re.compile(r"\d{4,5}(\.0|-?\d{4})?")):
        result.keys = {"type": "category", "hierarchy": "builtin:us-zip-v1", "finest": 2}
        result.notes.append('finest = 2 publishes three digits at most. See also preset = "safe-harbor-v1".')
    elif len(values) > 1 and spelling_of(values) == "code":
        result.keys = {"type": "category", "hierarchy": "builtin:icd10cm-2026"}
        result.notes.append("These look like ICD-10-CM codes. For the WHO's edition, use builtin:icd10-2019.")
    elif not (_number(result, words, values, mapping) or _date(result, words, values, mapping)):
        if _most(values, _DATE_LIKE) or _BIRTH_DATE.search(words):  # as a category it would list real dates
            result.notes.append("It seems to hold dates. Set date_format in a mapping file, and draft from that.")
        else:
            _category(result, values)
    if result.keys and markers:
        result.keys["missing"] = markers
    return result


def _most(values: dict[str, int], pattern: re.Pattern[str]) -> bool:
    return 2 * sum(map(bool, map(pattern.fullmatch, values))) > len(values)


def _unreadable(result: Guess, count: int) -> None:
    if count:
        result.notes.append(f"{count} other spellings do not fit. `fedanon check` lists them, for aliases or missing.")


def _number(result: Guess, words: str, values: dict[str, int], mapping: Mapping) -> bool:
    read = {text: options for text in values if (options := numbers.readings(text))}
    coded = any(re.match(r"0\d", text) for text in read) or all(re.fullmatch(r"(19|20)\d{6}", text) for text in read)
    dated = _BIRTH_DATE.search(words)  # a spreadsheet's day numbers
    if coded or dated or sum(values[text] for text in read) < 0.8 * sum(values.values()):
        return False
    mark = mapping.decimal or ("," if any("." not in options for options in read.values()) else ".")
    found = [options.get(mark, next(iter(options.values()))) for options in read.values()]
    low, high, whole = min(found), max(found), all(map(numbers.is_whole, found))
    if max(-low, high) > 10**12:
        return False
    if "age" in words.split() and low >= 0 and high < 130:
        result.keys = {"type": "number", "min": 0, "max": 90, "top_coded": True} | ({} if whole else {"step": 1})
        if tops := [text for text in values if re.fullmatch(r"> ?89|>= ?90|90 ?\+", text)]:
            result.keys["aliases"] = dict.fromkeys(sorted(tops), "90")
        _unreadable(result, len(values) - len(read) - len(tops))
        return True
    # Both bounds move outward even from a round value, so that neither is somebody's own.
    unit = Decimal(10) ** max(math.floor(math.log10(high - low or 1)), 1 if whole else -3)
    bottom, top = (math.ceil(low / unit) - 1) * unit, (math.floor(high / unit) + 1) * unit
    result.keys = {"type": "number", "min": max(bottom, Decimal(0)) if low >= 0 else bottom, "max": top}
    if not whole or unit > 1000:
        result.keys["step"] = Decimal(plain(unit / 100))
    _unreadable(result, len(values) - len(read))
    return True


def _date(result: Guess, words: str, values: dict[str, int], mapping: Mapping) -> bool:
    today = date.today()
    days = dates.without_clock(as_arrow(list(values))).to_pylist()
    read = {text: dates.readings(day, mapping.date_format, today) for text, day in zip(values, days, strict=True)}
    years = [span[0].year for options in read.values() for span in options.values() if 1800 < span[0].year < 2900]
    if not years or sum(values[text] for text in values if read[text]) < 0.8 * sum(values.values()):
        return False
    if re.search(r"birth|\bdob\b|\bborn\b", words):
        result.keys = {"type": "number", "birth_date": result.heading, "age_on": date(today.year, 12, 31)}
        result.keys |= {"min": 0, "max": 90, "top_coded": True}
        result.notes.append("A date of birth, published as the age on the day below.")
    else:
        first, last = (min(years) - 1) // 5 * 5, max(years) // 5 * 5 + 4
        result.keys = {"type": "date", "min": date(first, 1, 1), "max": date(last, 12, 31), "unit": "year"}
        result.role = result.role or "quasi"
    _unreadable(result, sum(not options for options in read.values()))
    return True


def _category(result: Guess, values: dict[str, int]) -> None:
    if len(values) > 0.5 * sum(values.values()) and (len(values) > 10 or (len(values) > 2 and not result.role)):
        result.identifier = True
        return
    if len(values) > MAX_VALUES:
        result.notes.append(f"It has over {MAX_VALUES} values. Declare it with a hierarchy file made from a code list.")
        return
    names: dict[str, str] = {}
    for text in sorted(values, key=lambda text: (-values[text], text)):
        if "|" not in text and len(text) <= MAX_NAME and not UNPRINTABLE.search(text):
            names.setdefault(text_key(text), text)
    if names:
        result.keys = {"type": "category", "values": sorted(names.values())}
    if rare := sum(values[text] < RARE for text in names.values()):
        result.notes.append(f"REVIEW: {rare} of these values are in fewer than {RARE} rows, and may point to a person.")
