"""Which spellings of a category mean the same value. Every site applies the same rules."""

import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from functools import cached_property
from typing import Literal

from fedanon.core.errors import InputError
from fedanon.core.spec.domain import MISSING_LABEL, CategoryDomain
from fedanon.core.spec.model import quoted, suggestion

_QUOTES = str.maketrans("‘’“”–—−", "''\"\"---", "\u200b\ufeff")

# True and false, as databases, statistics programs and spreadsheets in several languages write them.
_TRUE = "true t 1 yes y on wahr ja vrai oui verdadero verdadeiro vero waar sí sì si sim"
_FALSE = "false f 0 no n off falsch nein faux non falso onwaar nee não"
TRUTH = dict.fromkeys(_TRUE.split(), True) | dict.fromkeys(_FALSE.split(), False)  # by `text_key`


def fold(text: str) -> str:
    """Ignores case, spacing, curly quotes, and how an accent is stored."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_QUOTES)
    return " ".join(text.casefold().split())


def heading_key(name: str) -> str:
    """What is left of a heading without case, spaces and the marks that stand in for them."""
    return re.sub(r"[\s_.\-]+", "", fold(name)) or name


Spelling = Literal["text", "code", "zip"]
_ICD = re.compile(r"(?:[A-Za-z]\d[0-9ABab]|[Qq][Aa]\d)(\.?[0-9A-Za-z]{1,4})?")  # ICD-10-CM has C4A and QA0
_ZIP = re.compile(r"\d[\d*]{4}")
_ZIP_CELL = re.compile(r"(\d{3,5})(?:[.,]0+|[- ]\d{4})?|(\d{5})\d{4}", re.ASCII)
_WHOLE = re.compile(r"0*(\d{1,18})(?:[.,]0+)?", re.ASCII)
_NUMERIC = re.compile(r"\d{1,18}(\.\d{1,18})?", re.ASCII)
_THOUSANDS = re.compile(r"([1-9]\d{0,2})[.,]000", re.ASCII)
_PUNCTUATION = str.maketrans("", "", ".- †")


def text_key(text: str) -> str:
    """As `fold`, and a whole number also loses the zeros that spreadsheets drop or add."""
    whole = _WHOLE.fullmatch(folded := fold(text))
    return whole[1] if whole else folded


def code_key(text: str) -> str:
    return fold(text).translate(_PUNCTUATION)


def _is_dot_misplaced(text: str, name: str) -> bool:
    """E880.9 is a fall in ICD-9, and E88.09 a disorder of plasma proteins in ICD-10-CM."""
    written, declared = ([len(code_key(part)) for part in fold(one).rstrip(".").split(".")] for one in (text, name))
    is_category = len(name) == 3 and name[0].isalpha()
    return len(written) > 1 and (len(declared) > 1 or is_category) and written != declared


def spelling_of(values: Iterable[str]) -> Spelling:
    """The spelling that a column gets when it states none."""
    names = list(values)
    return "zip" if all(map(_ZIP.fullmatch, names)) else "code" if all(map(_ICD.fullmatch, names)) else "text"


class Lookup:
    """Finds a category's code. An exact match wins, and a looser one counts only if it fits a single value."""

    def __init__(self, domain: CategoryDomain, spelling: Spelling | None) -> None:
        self.exact = dict(zip(domain.values, range(domain.size), strict=True)) | domain.finer
        self.domain, self._stated = domain, spelling

    @cached_property
    def spelling(self) -> Spelling:
        return self._stated or spelling_of(list(self.domain.finer or self.domain.values)[-1000:])

    @cached_property
    def _loose(self) -> dict[str, str | None]:
        key = code_key if self.spelling == "code" else text_key
        found: dict[str, str | None] = {}
        for name, code in self.exact.items():
            first = found.setdefault(loose := key(name), name)
            if first is not None and self.exact[first] != code:
                found[loose] = None
        return found

    def prepare(self) -> None:
        """Build now what the first inexact text would, so that the time taken does not show whether one came."""
        _ = self._loose, self._by_number, self.is_icd10

    @cached_property
    def is_icd10(self) -> bool:
        """Whether the values have the shape of ICD-10 codes."""
        names = list(self.domain.finer or self.domain.values)[-1000:]
        return self.spelling == "code" and spelling_of(names) == "code" and any(name[0] not in "EV" for name in names)

    def ancestor(self, text: str) -> str | None:
        """For an ICD-10 code that is not declared, the longest start of it that is."""
        if not self.is_icd10 or not _ICD.fullmatch(text):
            return None
        key = code_key(text)
        return next(filter(None, (self._loose.get(key[:length]) for length in range(len(key) - 1, 2, -1))), None)

    def find(self, text: str) -> int | None:
        return None if (name := self.spelled(text)) is None else self.exact[name]

    def doubtful(self, text: str) -> bool:
        """For a text that was not found: whether that is because it could stand for several values."""
        if self.spelling == "zip":
            return bool(re.fullmatch(r"\d{3}", text))
        key = (code_key if self.spelling == "code" else text_key)(text)
        is_misplaced = self.spelling == "code" and _is_dot_misplaced(text, self._loose.get(key) or text)
        return key in self._loose and not is_misplaced

    def spelled(self, text: str) -> str | None:
        """The declared name that a text is a spelling of."""
        if text in self.exact:
            return text
        if self.spelling == "zip":
            return self._zip(text)
        if self.spelling == "code":
            return self._code(text)
        if (found := _THOUSANDS.fullmatch(text)) and f"{found[1]}000" in self._loose:
            return None if found[1] in self._loose else self._loose[f"{found[1]}000"]
        return self._loose.get(key := text_key(text)) or self._truth(key)

    def _truth(self, key: str) -> str | None:
        """A source's booleans come as true and false, or as whatever an export makes of them."""
        if key not in TRUTH or len(self.exact) > 3:
            return None
        alike = [name for name in self.exact if TRUTH.get(text_key(name)) == TRUTH[key]]
        is_pair = len(alike) == 1 and any(TRUTH.get(text_key(name)) == (not TRUTH[key]) for name in self.exact)
        return alike[0] if is_pair and {key, text_key(alike[0])} & {"true", "false"} else None

    @cached_property
    def _by_number(self) -> dict[Decimal, list[str]]:
        found: dict[Decimal, list[str]] = {}
        for name in filter(_NUMERIC.fullmatch, self.exact):
            found.setdefault(Decimal(name), []).append(name)
        return found

    def _code(self, text: str) -> str | None:
        """A code of digits may have been saved as a number, so 38.9 can be 038.9 as well as 389, and 470.0 be 470."""
        name = self._loose.get(code_key(text))
        if name is not None and _is_dot_misplaced(text, name):
            return None
        alike = self._by_number.get(Decimal(text), []) if _NUMERIC.fullmatch(text) else []
        if name is None:
            return alike[0] if len(alike) == 1 and "." not in alike[0] else None
        return name if all(self.exact[other] == self.exact[name] for other in alike) else None

    def _zip(self, text: str) -> str | None:
        if not (found := _ZIP_CELL.fullmatch(fold(text))):
            return None
        digits = found[1] or found[2]
        # 601 could be an area, or 00601 without its zeros. Only a list of codes that are in use can tell.
        if len(digits) == 3 and (digits[0] == "0" or self.domain.size == 10**5):
            return None
        shown = (5,) if len(digits) == 3 else (5, 4, 3, 2, 1)
        forms = (digits.zfill(5)[:count].ljust(5, "*") for count in shown)
        return next((form for form in forms if form in self.exact), None)


def check_spellings(
    place: str, domain: CategoryDomain, spelling: Spelling | None, aliases: dict[str, str], missing: list[str]
) -> None:
    """Refuse a category that counts one code twice, or whose aliases lead nowhere."""
    lookup = Lookup(domain, spelling)
    if lookup.spelling == "code":
        seen: dict[str, str] = {}
        for value in domain.values:
            if (first := seen.setdefault(code_key(value), value)) != value:
                raise InputError(
                    f"{place}: {quoted(first)} and {quoted(value)} spell one code, which would count twice "
                    'toward diversity. Keep one, or set spelling = "text" if they do differ.'
                )
    absent = {"", MISSING_LABEL, *missing}
    for alias, value in aliases.items():
        if value not in absent and lookup.find(value) is None:
            raise InputError(
                f"{place}.aliases: {quoted(alias)} leads to {quoted(value)}, which is not declared. "
                + suggestion(value, lookup.exact)
            )
