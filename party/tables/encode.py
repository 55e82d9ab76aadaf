"""From a column's distinct texts to codes.

A view may let the rest of a column settle what 03/04/2015 or 1,234 means. Statistics read each cell alone, because
their noise allows for one person changing one row, not for one person changing how every row is read.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from functools import cache, cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fedanon.core.spec.column import CategorySettings, Column, NumberSettings
from fedanon.core.spec.domain import MISSING_LABEL, CategoryDomain, DateDomain, NumberDomain
from fedanon.core.spec.model import nearest
from fedanon.core.spec.spelling import Lookup, text_key
from fedanon.party.sources.cells import MAX_CELL, Cells, as_arrow, matches, take
from fedanon.party.sources.mapping import Mapping
from fedanon.party.tables import dates, numbers
from fedanon.party.tables.problems import TOO_LONG, Fault

_LIST_IT = "Fix it, or list it under `missing` or `codes` in the site's mapping."
UNKNOWN = Fault(
    "is not a declared value", f"{_LIST_IT} If it is a valid one, ask for it under `values` in the release file."
)
DOUBTFUL = Fault(
    "is not a declared value, and could stand for more than one",
    "Export it as text with all its digits, five for a ZIP code, or list it under `codes` in the site's mapping.",
)
RETIRED = Fault(
    "is not a declared value, though a shorter code is",
    'If it has been retired, set retired_codes = "ancestor" in the site\'s mapping. Or list it under `codes` there.',
)
NOT_A_NUMBER = Fault("is not a number", _LIST_IT)
NOT_WHOLE = Fault("is not a whole number", "Fix it, or ask for a `step` in the release file.")
OUTSIDE = Fault("is outside min and max", 'Fix it, or ask for wider bounds or outside = "missing" in the release file.')
NOT_A_DATE = Fault(
    "is not a date in a known spelling",
    'Fix it, or set date_format = "%d/%m/%y" or the like in the site\'s mapping. For day numbers, set it to the '
    'program that wrote them: "excel" counts from 1900, "sas" and "stata" from 1960, and "unix" from 1970.',
)
VAGUE = Fault("is not precise enough for this column", _LIST_IT)
WHICH_MARK = Fault(
    "may have a decimal mark or a thousands separator", 'Set decimal = "." or decimal = "," in the site\'s mapping.'
)
WHICH_ORDER = Fault(
    "may have the day or the month first", 'Set date_format = "%d/%m/%Y" or "%m/%d/%Y" in the site\'s mapping.'
)
TWO_MEANINGS = (WHICH_MARK, WHICH_ORDER)
# These say that the file is not understood, so outside = "missing" does not excuse them.
ALWAYS_REFUSED = (*TWO_MEANINGS, TOO_LONG)
UNREADABLE = (NOT_A_NUMBER, NOT_A_DATE)
FAULTS = (None, OUTSIDE, UNKNOWN, DOUBTFUL, RETIRED, NOT_WHOLE, VAGUE, *UNREADABLE, *ALWAYS_REFUSED)

Outcome = tuple[int, Fault | None]  # the code is the nearest bin for OUTSIDE, and missing for any other fault


@dataclass(frozen=True)
class Encoded:
    """One column: row i has the code `codes[cells.index[i]]`, and the fault `faults[cells.index[i]]`."""

    cells: Cells
    codes: NDArray[np.int32]  # by distinct text
    faults: NDArray[np.int8]  # places in FAULTS


class Encoder:
    """Reads one column. `point` and `mixed` are the `Extract`'s. With `alone`, no cell bears on another."""

    def __init__(self, column: Column, mapping: Mapping, point: bool | None, mixed: bool, alone: bool) -> None:
        self.column, self.mapping, self.point, self.mixed, self.alone = column, mapping, point, mixed, alone
        self.settings, self.domain, self.missing = column.settings, column.domain, column.domain.size
        self.latest: date | None = getattr(self.settings, "max" if self.settings.type == "date" else "age_on", None)
        self.dated, self._days = self.latest is not None, cache(self._date_readings)
        own_codes = mapping.codes_of(column.source) | mapping.codes_of(column.name)
        self.own_codes = _Renaming(self._as_cells(own_codes), own_codes.values(), self._key)
        self.aliases = _Renaming(self._as_cells(self.settings.aliases), self.settings.aliases.values(), self._key)
        self.lifted: set[str] = set()  # the retired codes that were read as an ancestor
        self.absent = {"", MISSING_LABEL, *self.settings.missing}
        self.absent_keys = set(map(self._key, self._as_cells([*self.absent, *mapping.missing])))
        if isinstance(self.domain, CategoryDomain):
            self.lookup.prepare()

    @cached_property
    def lookup(self) -> Lookup:
        """Finds a category's values by their spellings."""
        assert isinstance(self.domain, CategoryDomain) and isinstance(self.settings, CategorySettings)
        return Lookup(self.domain, self.settings.spelling)

    def near(self, text: str) -> str | None:
        """The declared value that a text may be a slip for."""
        if not isinstance(self.domain, CategoryDomain) or self.lookup.doubtful(text.strip()):
            return None
        if self.lookup.spelling != "text":  # a code that looks alike is another disease, drug or place
            return None
        return nearest(text, self.lookup.exact)

    def _as_cells(self, texts: Iterable[str]) -> list[str]:
        """Dates lose their time of day before they are looked up, so what they are compared with must too."""
        return dates.without_clock(as_arrow(list(texts))).to_pylist() if self.dated else list(texts)

    def _date_readings(self, text: str) -> dict[str, dates.Span]:
        assert self.latest is not None
        return dates.readings(text, self.mapping.date_format, self.latest)

    def _key(self, text: str) -> object:
        """Here -1 equals -1.0, and 1900-01-01 equals 1.1.1900, so that no marker for missing is taken for a value."""
        if self.dated and len(spans := set(self._days(text).values())) == 1:
            return spans.pop()
        if isinstance(self.settings, NumberSettings) and len(values := set(numbers.readings(text).values())) == 1:
            return values.pop()
        return text_key(text)

    def encode(self, cells: Cells) -> Encoded:
        """A code and a fault for each of the column's distinct texts."""
        if cells.stored:
            cells = cells.respelled(as_arrow([self._label_or_code(text, cells) for text in cells.texts.to_pylist()]))
        if self.dated:
            cells = cells.respelled(dates.local_days(cells.texts, self.mapping.timezone or "UTC", self._day_to_move))
        codes, faults = np.full(len(cells.texts), self.missing, np.int32), np.zeros(len(cells.texts), np.int8)
        todo, marks = np.ones(len(codes), np.bool_), set[str]()
        if isinstance(self.domain, NumberDomain) and not self.dated and self.mapping.decimal != ",":
            marks = self._plain_numbers(cells.texts, self.domain, codes, faults, todo)
        places = np.flatnonzero(todo)
        texts = [self._meant(text) for text in take(cells.texts, places).to_pylist()]
        known = [text for text in texts if text is not None and len(text) <= MAX_CELL]
        if isinstance(self.domain, CategoryDomain):
            outcomes = {text: self._category(text) for text in known}
        else:
            outcomes = dict(zip(known, self._dates(known) if self.dated else self._numbers(known, marks), strict=True))
        results = [(self.missing, None) if t is None else outcomes.get(t, (self.missing, TOO_LONG)) for t in texts]
        codes[places] = [code for code, _ in results]
        faults[places] = [FAULTS.index(fault) for _, fault in results]
        return Encoded(cells, codes, faults)

    def _label_or_code(self, text: str, cells: Cells) -> str:
        """A value label counts if the release or the mapping knows it. Otherwise the code beneath it does."""
        code = cells.stored.get(text)
        if code is None or code in self.own_codes.exact or (meant := self._meant(code)) is None:
            return code or text
        label = self._meant(text)
        if label is None or label != text.strip():
            return text
        if isinstance(self.domain, CategoryDomain):
            return text if self._declared(label) or not self._declared(meant) else code
        return code

    def _day_to_move(self, text: str) -> date | None:
        """The one day that a text names. A marker for missing stays as it is, in every zone."""
        spans = set(self._days(text[:MAX_CELL]).values())
        return spans.pop()[0] if len(spans) == 1 and self._meant(text) == text.strip() else None

    def _meant(self, text: str) -> str | None:
        """The text after the site's codes and the release's aliases, or None if it is missing."""
        if len(text) > MAX_CELL:
            return text
        text = written = text.strip()
        text = self.own_codes.apply(text, loosely=not self._declared(text))
        listed = text in self.aliases.exact or text in self.absent or text in self.mapping.missing
        if not listed and isinstance(self.domain, CategoryDomain):
            text = self.lookup.spelled(text) or text  # so that an alias or `missing` covers every spelling of a value
        text = self.aliases.apply(text, loosely=not self._declared(text))
        if text in self.absent or (not self._declared(text) and self._key(text) in self.absent_keys):
            return None
        if text != written and not self.dated and isinstance(self.domain, NumberDomain):
            return numbers.without_mark(text)  # an alias has a decimal point, which says nothing about the site's mark
        return text

    def _declared(self, text: str) -> bool:
        return isinstance(self.domain, CategoryDomain) and text in self.lookup.exact

    def _category(self, text: str) -> Outcome:
        if (code := self.lookup.find(text)) is not None:
            return code, None
        if self.lookup.doubtful(text):
            return self.missing, DOUBTFUL
        if (ancestor := self.lookup.ancestor(text)) is None:
            return self.missing, UNKNOWN
        if not self.mapping.retired_codes:
            return self.missing, RETIRED
        self.lifted.add(text)
        return self.lookup.exact[ancestor], None

    def _binned(self, code: int) -> Outcome:
        assert isinstance(self.domain, NumberDomain)
        inside = code >= 0 and (code < self.missing or self.domain.top_coded)
        return min(max(code, 0), self.missing - 1), None if inside else OUTSIDE

    def _number(self, value: Decimal) -> Outcome:
        assert isinstance(self.domain, NumberDomain)
        value = numbers.without_noise(value, self.domain)
        code, fault = self._binned(self.domain.bin(value))
        return (code, fault) if fault or self.domain.stepped or numbers.is_whole(value) else (self.missing, NOT_WHOLE)

    def _plain_numbers(
        self,
        texts: pa.Array,
        domain: NumberDomain,
        codes: NDArray[np.int32],
        faults: NDArray[np.int8],
        todo: NDArray[np.bool_],
    ) -> set[str]:
        """Settle the ordinary numbers at once, as there may be millions. Returns the decimal marks that they show."""
        places = np.flatnonzero(matches(texts, numbers.PLAIN) & ~matches(texts, numbers.TWO_WAYS))
        plain = take(texts, places)
        values, bins, certain = numbers.plain_bins(plain, domain)
        special = (*self.absent_keys, *self.own_codes.loose, *self.aliases.loose)
        certain &= ~np.isin(values, [float(key) for key in special if isinstance(key, Decimal)])
        places, bins = places[certain], bins[certain]
        codes[places], todo[places] = bins.clip(0, domain.size - 1), False
        faults[places] = ((bins < 0) | ((bins >= domain.size) & (not domain.top_coded))) * FAULTS.index(OUTSIDE)
        return {"."} if (matches(plain, r".*\..*") & certain).any() else set()

    def _numbers(self, texts: list[str], marks: set[str]) -> list[Outcome]:
        options = [self._number_readings(text) for text in texts]
        marks = set() if self.alone else marks | {mark for one in options if len(one) == 1 for mark in one}
        outcomes: list[Outcome] = []
        for text, one in zip(texts, options, strict=True):
            usual = marks or ({"."} if len(one) > 1 and "." in text and self._is_point(one[","]) else one.keys())
            if self.mixed and "." in text:  # it may be a stored number, whatever mark the texts beside it have
                usual = {".", *usual}
            results = {self._number(one[mark]) for mark in (usual if len(one) > 1 else one)}
            outcomes.append(results.pop() if len(results) == 1 else (self.missing, WHICH_MARK if one else NOT_A_NUMBER))
        return outcomes

    def _is_point(self, otherwise: Decimal) -> bool:
        """Whether 1.234 is a little over one, when no other cell says. `otherwise` is the 1234 that it could be."""
        assert isinstance(self.domain, NumberDomain)
        return not 0 <= self.domain.bin(otherwise) < self.missing if self.point is None else self.point

    def _number_readings(self, text: str) -> dict[str, Decimal]:
        assert isinstance(self.domain, NumberDomain)
        options = numbers.readings(text)
        if self.mapping.decimal:
            return {mark: value for mark, value in options.items() if mark == self.mapping.decimal}
        if len(options) > 1 and not self.domain.stepped and ("," in text or not self.point):
            whole = {mark: value for mark, value in options.items() if numbers.is_whole(value)}
            if len(whole) == 1 and all(0 <= self.domain.bin(value) < self.missing for value in whole.values()):
                return whole
        return options

    def _dates(self, texts: list[str]) -> list[Outcome]:
        options = [self._days(text) for text in texts]
        orders = set() if self.alone else {order for one in options if len(one) == 1 for order in one} - {""}
        outcomes: list[Outcome] = []
        for one in options:
            results = {self._span(one[order]) for order in (orders if orders and len(one) > 1 else one)}
            outcomes.append(results.pop() if len(results) == 1 else (self.missing, WHICH_ORDER if one else NOT_A_DATE))
        return outcomes

    def _span(self, span: dates.Span) -> Outcome:
        assert self.latest is not None
        if isinstance(self.domain, DateDomain):
            first, last = (self._binned(self.domain.bin_of_day(day)) for day in span)
        else:
            first, last = (self._number(Decimal(dates.age(day, self.latest))) for day in span)
        return first if first == last else (self.missing, VAGUE)


class _Renaming:
    def __init__(self, olds: list[str], news: Iterable[str], key: Callable[[str], object]) -> None:
        self.exact, self.key = dict(zip(olds, news, strict=True)), key
        self.loose: dict[object, str | None] = {}
        for old, new in self.exact.items():
            if self.loose.setdefault(key(old), new) != new:
                self.loose[key(old)] = None

    def apply(self, text: str, loosely: bool) -> str:
        if text in self.exact or not (loosely and self.loose):
            return self.exact.get(text, text)
        return text if (new := self.loose.get(self.key(text))) is None else new
