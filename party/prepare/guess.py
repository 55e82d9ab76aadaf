"""What each column of real data seems to be, and which says whose a row is, as a start for a release file."""

import math
import re
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from typing import cast

import numpy as np

from fedanon.core.spec.domain import plain
from fedanon.core.spec.limits import MAX_NAME
from fedanon.core.spec.model import UNPRINTABLE
from fedanon.core.spec.spelling import spelling_of, text_key
from fedanon.party.prepare.headings import Heading
from fedanon.party.prepare.identifiers import TOKEN, holds_names, shared_by, spans
from fedanon.party.prepare.survey import Seen, Source
from fedanon.party.tables import numbers, remarks

MAX_VALUES, RARE, MOST = 60, 5, 0.8
CODED_APART = (
    "Two sources have no value in common. If they spell the same things differently, each spelling counts as a value "
    "of its own, and shows a person's site. Then set `codes` in a site's mapping, and draft again."
)
_IDENTIFYING = re.compile(rf"(?i){TOKEN}|(\+\d+ ?)?\(?\d{{3}}\)?[-. ]\d{{3}}[-. ]\d{{4}}")
_DATE_LIKE = re.compile(r"\d\d?([-/. ]+\w+[-/. ]+|[A-Za-z]{3})\d{2,4}\b.*|\d{4}[-/.年]\d\d?[-/.月]\d.*")
_TOP_AGE = re.compile(r"> ?89|>= ?90|90 ?\+")

Keys = dict[str, object]


@dataclass
class Guess:
    """Without a role, a column is written as a comment. Without keys, it is only named."""

    heading: str
    keys: Keys = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    role: str | None = None
    identifier: bool = False
    is_time: bool = False  # a date or a year
    is_coded_apart: bool = False  # a category in which two sources share no value
    others: list[Keys] = field(default_factory=list)  # to try in turn, if `keys` do not fit the data

    def leave_out(self, note: str) -> None:
        """Offer nothing for this column."""
        self.keys, self.role, self.notes = {}, None, [note]


def guess(seen: Seen, role: str | None) -> Guess:
    """`role` is the user's word, which outweighs the heading's but makes no identifier publishable."""
    heading, values = Heading(seen.name), seen.values
    result = Guess(seen.name, role=role or heading.role)
    if _is_identifier(seen, heading) or (seen.is_id_like and (not role or heading.is_id)):
        return Guess(seen.name, identifier=True)
    if not seen.everywhere:
        result.leave_out("Not every source has it. A site's mapping can give it this name.")
    elif not values:
        result.leave_out("It has no values here.")
    elif heading.is_postcode:
        _postcode(result, heading, seen)
    elif len(values) > 1 and spelling_of(values) == "code":
        editions = ("builtin:icd10cm-2026", "builtin:icd10-2019")
        result.keys = {"type": "category", "hierarchy": editions[0]}
        result.others = [{"type": "category", "hierarchy": editions[1]}]
        result.notes.append(f"These look like ICD-10 codes. Check the edition: the WHO's is {editions[1]}.")
    elif not (_date(result, heading, seen) or _number(result, heading, seen)):
        if heading.is_birth or any(map(_DATE_LIKE.fullmatch, values)):  # as a category it would list real dates
            result.leave_out("It seems to hold dates. Set date_format in a mapping file, and draft from that.")
        else:
            _category(result, seen)
    if result.is_time:  # an exact date beside the coarsened ones would undo them
        result.role = role or "quasi"
    if heading.is_part_of_date and (heading.is_birth or result.role == "sensitive") and not role and result.keys:
        result.leave_out("It is part of a date.")
    if result.role == "sensitive" and len(values) == 1 and not role:
        result.leave_out("It has one value here, so no class could be diverse in it.")
    for keys in filter(None, [result.keys, *result.others]):
        if missing := [*seen.markers, *cast(list[str], keys.get("missing", []))]:
            keys["missing"] = missing
    return result


def _is_identifier(seen: Seen, heading: Heading) -> bool:
    """One e-mail address or UUID among the values is enough, since a list of values would quote it."""
    if heading.is_personal or any(map(_IDENTIFYING.fullmatch, seen.values)):
        return True
    return not heading.is_postcode and _most(seen, r"(?!(19|20)\d\d[01]\d[0-3]\d)\d{9,}")


def _most(seen: Seen, pattern: str) -> bool:
    return 2 * sum(map(bool, map(re.compile(pattern).fullmatch, seen.values))) > len(seen.values)


def _postcode(result: Guess, heading: Heading, seen: Seen) -> None:
    digits = "{4,5}" if "zip" in heading.words else "{5}"  # elsewhere, four digits are all that there are
    if _most(seen, rf"\d{digits}(\.0|-?\d{{4}})?"):
        result.keys = {"type": "category", "hierarchy": "builtin:us-zip-v1", "finest": 2}
        result.notes.append("finest = 2 publishes three digits at most. See also the Safe Harbor preset.")
    else:
        _category(result, seen)


def _number(result: Guess, heading: Heading, seen: Seen) -> bool:
    texts = {text for text, _ in seen.numbers}
    tops = sorted(filter(_TOP_AGE.fullmatch, seen.values)) if heading.is_age else []
    if not texts or seen.share({*texts, *tops}) < MOST or any(re.match(r"0\d", text) for text in texts):
        return False
    found = [number for _, number in seen.numbers]
    whole = all(map(numbers.is_whole, found))
    is_year = whole and all(1850 <= number <= 2100 for number in found) and (heading.is_year or heading.is_birth)
    is_flag = set(found) <= {0, 1} and not heading.is_age
    if not is_year and not heading.is_part_of_date and (heading.is_coded or heading.is_birth or is_flag):
        return False
    suspect = remarks.among_numbers(np.array(found, np.float64), 130 if heading.is_age else np.inf)
    missing = sorted({plain(number) for number, is_one in zip(found, suspect, strict=True) if is_one})
    found = [number for number, is_one in zip(found, suspect, strict=True) if not is_one]
    if not found or max(map(abs, found)) > 10**12:
        return False
    result.is_time = is_year
    if heading.is_age and min(found) >= 0 and max(found) < 130:
        result.keys = {"type": "number", "min": 0, "max": 90, "top_coded": True} | ({} if whole else {"step": 1})
        result.keys |= {"aliases": dict.fromkeys(tops, "90")} if tops else {}
    else:
        result.keys = _bounds(min(found), max(found), whole)
    _set_missing(result, missing)
    return True


def _bounds(low: Decimal, high: Decimal, whole: bool) -> Keys:
    """Both move outward even from a round value, so that neither is somebody's own."""
    unit = Decimal(10) ** max(math.floor(math.log10(high - low or 1)), 1 if whole else -3)
    bottom, top = (math.ceil(low / unit) - 1) * unit, (math.floor(high / unit) + 1) * unit
    keys: Keys = {"type": "number", "min": max(bottom, Decimal(0)) if low >= 0 else bottom, "max": top}
    return keys | ({"step": Decimal(plain(unit / 100))} if not whole or unit > 1000 else {})


def _set_missing(result: Guess, missing: list[str]) -> None:
    if missing:
        result.keys["missing"] = missing
        result.notes.append("REVIEW: what `missing` lists looks like a stand-in for no value.")


def _date(result: Guess, heading: Heading, seen: Seen) -> bool:
    if _most(seen, r"\d{4}(\.0)?"):  # a code, a measure or a year: in any case no date
        return False
    days = [day for _, day in seen.days if not remarks.is_stand_in(day)]
    if not days or seen.share({text for text, _ in seen.days}) < MOST:
        return False
    if _most(seen, r"[\d.,]{1,6}") and not heading.is_birth and not heading.is_date:  # it may as well be a measure
        return False
    if heading.is_birth:
        age_on = date(max(date.today(), *days).year, 12, 31)
        result.keys = {"type": "number", "birth_date": result.heading, "age_on": age_on}
        result.keys |= {"min": 0, "max": 90, "top_coded": True}
        result.notes.append("A date of birth, published as the age on the day below.")
    else:
        first, last = (min(days).year - 1) // 5 * 5, max(days).year // 5 * 5 + 4
        result.keys = {"type": "date", "min": date(first, 1, 1), "max": date(last, 12, 31), "unit": "year"}
    # Only the well-known ones, since any other may be somebody's mistyped date.
    ends = {day for _, day in seen.days if remarks.is_stand_in(day) and (day.month, day.day) in remarks.YEAR_ENDS}
    _set_missing(result, sorted(day.isoformat() for day in ends))
    result.is_time = True
    return True


def _category(result: Guess, seen: Seen) -> None:
    values = seen.values
    if len(values) > 0.5 * values.total() and (len(values) > 10 or (len(values) > 2 and not result.role)):
        result.identifier, result.role = True, None
    elif len(values) > MAX_VALUES:
        result.leave_out(f"It has over {MAX_VALUES} values. Declare it with a hierarchy file made from a code list.")
    else:
        names: dict[str, str] = {}
        for text in sorted(values, key=lambda text: (-values[text], text)):
            if "|" not in text and len(text) <= MAX_NAME and not UNPRINTABLE.search(text):
                names.setdefault(text_key(text), text)
        result.keys = {"type": "category", "values": sorted(names.values())}
        if not names:
            result.leave_out("None of its values can be a label. Give them codes in the site's mapping.")
        elif result.role and (rare := sum(values[text] < RARE for text in names.values())):
            result.notes.append(f"REVIEW: {rare} of these values are in under {RARE} rows, and may point to a person.")
        if names and result.role and seen.is_coded_apart:
            result.is_coded_apart = True
            result.notes.append(f"REVIEW: {CODED_APART}")


@dataclass
class PersonGuess:
    """A wrong guess voids k, so in doubt there is none. Columns are named as in the release."""

    id: str | None
    candidates: dict[str, bool]  # every column that may be the id, and whether its values repeat
    order_by: str | None = None
    note: str = ""
    scope: str = "site"
    confirm: list[str] = field(default_factory=list)
    match: dict[str, str] = field(default_factory=dict)


def guess_person(sources: list[Source]) -> PersonGuess:
    """The id must have a heading that names a person, and no other id may group its values into fewer persons."""
    names = sources[0].names
    keys = [
        key
        for key in names
        if all(key in source.ids for source in sources)
        if not (heading := Heading(names[key])).is_personal or heading.is_person
        if not heading.is_of_others or heading.is_person
    ]
    repeats = {key: any(_repeats(source, key) for source in sources) for key in keys}
    keys.sort(key=lambda key: (not Heading(names[key]).is_person, not repeats[key]))
    numbered = [key for key in keys if not any(holds_names(source.ids[key]) for source in sources)]
    safe = [
        key
        for key in numbered
        if Heading(names[key]).is_person
        if not any(_has_rival(source, key, numbered) for source in sources)
    ]
    safe.sort(key=lambda key: any(source.ids[key].unusable.any() for source in sources))
    return PersonGuess(names[safe[0]] if safe else None, {names[key]: repeats[key] for key in keys})


def _repeats(source: Source, key: str) -> bool:
    values, rows = shared_by(source.ids[key], None, source.found)
    return rows > values


def _has_rival(source: Source, key: str, others: list[str]) -> bool:
    """Whether another column makes one person of several values of this one."""
    own = source.ids[key]
    for other in others:
        theirs = source.ids[other]
        if other == key or not spans(theirs, own):
            continue
        is_constant = shared_by(theirs, None, source.found)[0] == 1
        heading = Heading(source.names[other])
        if heading.is_person or not (is_constant or heading.is_visit or spans(own, theirs)):
            return True
    return False
