"""One `[columns.NAME]` table: its keys, and the column that they declare."""

import itertools
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from typing import Annotated, Any, Literal

from pydantic import Field, PlainValidator

from fedanon.core.errors import InputError
from fedanon.core.spec.domain import (
    MISSING_LABEL,
    ROOT,
    CategoryDomain,
    DateDomain,
    Domain,
    NumberDomain,
    Unit,
    period,
    plain,
)
from fedanon.core.spec.events import ALWAYS, INDEX, Timeline, Window
from fedanon.core.spec.fields import Bound, Day, DayOrColumn
from fedanon.core.spec.fields import Name as Name
from fedanon.core.spec.fields import Text as Text
from fedanon.core.spec.hierarchy import Lines, category_domain, coarsened
from fedanon.core.spec.keys import WORDS, Ask, Key, defined
from fedanon.core.spec.limits import MAX_BINS, MAX_DIGITS, MAX_LEVELS, MAX_LISTED, MAX_VALUES
from fedanon.core.spec.model import keys_of, quoted, suggestion, validate
from fedanon.core.spec.spelling import Spelling, check_spellings, code_key
from fedanon.core.spec.view import Parameter, Rules

Role = Literal["quasi", "sensitive", "statistic"]
Take = Literal["min", "max", "count", "first", "last", "mean"]
Derivation = Literal["flag", "days", "age_on"]
Reduction = Literal["flag", "count", "value", "date", "until", "since"]

MAX_STRATA = 64  # every class that spans several strata is offered a cut for each
ONLY_BY_CUTS = "only a quasi-identifier of a view made by cuts has them. Remove it."
_FROM_DATES = defined("derived", "columns")
_AMONG_CUTS = Key(harmless="it chooses among cuts, each of which meets every rule")
_RANDOMIZE = Key("largest_randomize", ask=Ask("Swap its values at random, in place of ℓ", "ε, optional"))
Randomize = Annotated[Annotated[Parameter, Field(ge=0.01, le=10)] | None, _RANDOMIZE]


def _lines(lines: object) -> Lines:
    """Checked in place, as pydantic would copy each of 100,000 lines."""
    listed = isinstance(lines, list) and set(map(type, lines)) <= {list}
    if not isinstance(lines, list) or not listed or not set(map(type, itertools.chain.from_iterable(lines))) <= {str}:
        raise ValueError('must be lines of text, as in [["value", "parent", "*"]]. Only a release file can name a file')
    return lines


class ColumnSettings(Rules):
    role: Annotated[Role, Key("columns")]
    type: Annotated[Literal["number", "category", "date", "flag"], defined("finest")]
    label: Annotated[Name | None, WORDS] = None
    read_from: Annotated[Name | None, defined("columns")] = Field(default=None, alias="from")
    reading_of: Annotated[Name | None, defined()] = None  # the column of which this is a later reading
    take: Annotated[Take | None, defined("takes")] = None
    events: Annotated[Name | None, defined("columns")] = None
    window: Annotated[Window | None, defined("finest")] = None
    aliases: Annotated[dict[Text, Text], defined()] = Field(default_factory=dict, max_length=MAX_LISTED)
    missing: Annotated[list[Text], defined()] = Field(default_factory=list, max_length=MAX_LISTED)
    outside: Annotated[Literal["refuse", "missing"], defined()] = "refuse"
    weight: Annotated[Parameter, Field(ge=0.01, le=100), _AMONG_CUTS] = 1


class NumberSettings(ColumnSettings):
    min: Annotated[Bound, defined()]
    max: Annotated[Bound, defined()]
    step: Annotated[Annotated[Bound, Field(gt=0)] | None, defined("finest")] = None
    top_coded: Annotated[bool, defined()] = False
    scale: Annotated[Literal["linear", "log"], _AMONG_CUTS] = "linear"
    strata: Annotated[list[Bound], defined("strata")] = Field(default_factory=list)
    birth_date: Annotated[Name | None, defined("columns")] = None
    age_on: Annotated[DayOrColumn | None, _FROM_DATES] = None
    days: Annotated[Annotated[list[Name], Field(min_length=2, max_length=2)] | None, _FROM_DATES] = None
    until: Annotated[Name | None, _FROM_DATES] = None
    since: Annotated[Name | None, _FROM_DATES] = None


class DateSettings(ColumnSettings):
    min: Annotated[Day, defined()]
    max: Annotated[Day, defined()]
    unit: Annotated[Unit, defined("finest")] = "day"
    strata: Annotated[list[Day], defined("strata")] = Field(default_factory=list)


class CategorySettings(ColumnSettings):
    values: Annotated[Annotated[list[Text], Field(max_length=MAX_VALUES, fail_fast=True)] | None, defined()] = None
    hierarchy: Annotated[Annotated[Lines, PlainValidator(_lines)] | None, defined()] = None
    finest: Annotated[int, defined("finest")] = Field(default=0, ge=0, lt=MAX_LEVELS)
    spelling: Annotated[Spelling | None, defined()] = None
    strata: Annotated[bool, defined("strata")] = False
    randomize: Randomize = None


class FlagSettings(ColumnSettings):
    starts_with: Annotated[list[Text], defined("derived")] = Field(default_factory=list, max_length=MAX_LISTED)
    equals: Annotated[list[Text], defined("derived")] = Field(default_factory=list, max_length=MAX_LISTED)
    strata: Annotated[bool, defined("strata")] = False
    randomize: Randomize = None


SETTINGS: dict[str, type[NumberSettings | DateSettings | CategorySettings | FlagSettings]] = {
    "number": NumberSettings,
    "category": CategorySettings,
    "date": DateSettings,
    "flag": FlagSettings,
}


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    role: Role
    domain: Domain
    weight: float
    rules: Rules  # of a sensitive column: the view's, with its own overrides
    settings: ColumnSettings = field(repr=False)
    strata: tuple[int, ...] = ()  # where each stratum but the first starts
    timeline: Timeline | None = field(default=None, repr=False)  # if it uses events or the index
    is_censored: bool = False  # of a flag over events: it ends with follow-up, as an `until` column beside it does
    is_reduced: bool = False  # a site has worked its cells out from events, so no mapping applies to them
    shadow_of: "Column | None" = field(default=None, repr=False)  # see shadows.py

    @property
    def randomize(self) -> float | None:
        """The ε of its randomised response, if it has one."""
        return self.settings.randomize if isinstance(self.settings, CategorySettings | FlagSettings) else None

    @property
    def source(self) -> str:
        """The first of `sources`."""
        return self.sources[0]

    @property
    def sources(self) -> tuple[str, ...]:
        """What it is read from: a column of a site's data, an earlier and a later date, or a set of events."""
        if not (self.timeline and self.timeline.index):
            return self.names
        return tuple(own for name in self.names for own in (self.timeline.index.sources if name == INDEX else [name]))

    @property
    def names(self) -> tuple[str, ...]:
        """As `sources`, but the index is just that, and not what it comes from."""
        settings = self.settings
        if self.shadow_of:
            return self.shadow_of.names
        if isinstance(settings, NumberSettings) and settings.days:
            return tuple(settings.days)
        if isinstance(settings, NumberSettings) and settings.birth_date:
            on = settings.age_on
            return (settings.birth_date, on) if isinstance(on, str) else (settings.birth_date,)
        return (self.events or settings.read_from or self.name,)

    @property
    def own_sources(self) -> tuple[str, ...]:
        """Those of `sources` that are columns of the persons' table."""
        return () if self.events else tuple(name for name in self.names if not (self.timeline and name == INDEX))

    @property
    def events(self) -> str | None:
        """The set of events that it reduces."""
        settings = self.settings
        return settings.events or (settings.until or settings.since if isinstance(settings, NumberSettings) else None)

    @property
    def window(self) -> tuple[float, float]:
        """The first and last day from the index on which its events count."""
        return self.settings.window or ALWAYS

    @property
    def counts_from_index(self) -> bool:
        return self.window != ALWAYS or (self.timeline is not None and INDEX in self.names)

    @property
    def reduction(self) -> Reduction | None:
        """What it makes of its events."""
        settings = self.settings
        if not self.events:
            return None
        if not isinstance(settings, NumberSettings):
            return "date" if settings.type == "date" else "flag"
        if settings.until or settings.since:
            return "until" if settings.until else "since"
        return "count" if settings.take == "count" else "value"

    @property
    def derivation(self) -> Derivation | None:
        """How its value is worked out, unless it is one cell's."""
        if self.reduction in ("until", "since"):
            return "days"
        if isinstance(self.settings, NumberSettings) and len(self.names) > 1:
            return "days" if self.settings.days else "age_on"
        return "flag" if self.settings.type == "flag" else None

    @property
    def over_all_rows(self) -> bool:
        """Whether a person's value comes from all of their rows at a site, and not from the one that is kept."""
        return self.settings.take is not None or self.settings.type == "flag"

    @property
    def context(self) -> dict[str, Any]:
        """What decides its values beside its own keys: its set of events, and the index."""
        if self.timeline is None:
            return {}
        index = self.timeline.meaning_of_index if self.counts_from_index else None
        events = self.timeline.sets[self.events].meaning if self.events else None
        return {"set": events, "index": index, "censored": self.is_censored}


def make_column(name: str, table: dict[str, Any], view: Rules | None, in_dictionary: bool = False) -> Column:
    """`view` has the rules for a sensitive column that sets none. It is None unless the release has a view."""
    place = f"columns.{name}"
    settings = _settings(place, table)
    own = {key: table[key] for key in Rules.model_fields if key in table}
    if own and (settings.role != "sensitive" or view is None):
        raise InputError(f"{place}.{next(iter(own))}: only a sensitive column of a view takes this rule. Remove it.")
    if "weight" in table and settings.role != "quasi":
        raise InputError(f"{place}.weight: only a quasi-identifier has a weight. Remove it.")
    if "randomize" in table and (settings.role != "sensitive" or view is None):
        raise InputError(f"{place}.randomize: only a sensitive column of a view is randomised. Remove it.")
    if "randomize" in table and own:
        raise InputError(
            f"{place}.{next(iter(own))}: does not go with randomize, since a rule on randomised values promises "
            "nothing of the true ones. Remove one of them."
        )
    _check_source(place, settings)
    rules = view.rules_for(settings) if view and settings.role == "sensitive" and "randomize" not in table else Rules()
    domain = _DOMAINS[settings.type](place, settings)
    strata = _strata_starts(place, settings.strata, domain)
    if strata and not in_dictionary and (settings.role != "quasi" or view is None):
        raise InputError(f"{place}.strata: {ONLY_BY_CUTS}")
    column = Column(name, settings.role, domain, settings.weight, rules, settings, strata)
    if isinstance(settings, CategorySettings) and isinstance(domain, CategoryDomain):
        check_spellings(place, domain, settings.spelling, settings.aliases, settings.missing)
    return column


def _check_source(place: str, settings: ColumnSettings) -> None:
    is_age = isinstance(settings, NumberSettings) and settings.birth_date is not None
    if is_age and settings.read_from is not None:
        raise InputError(f"{place}.from: an age is read from its birth_date. Remove from.")
    if isinstance(settings, NumberSettings) and settings.days:
        if is_age or settings.read_from is not None or settings.take == "count":
            raise InputError(f'{place}.days: does not go with from, birth_date or take = "count". Remove one of them.')
        if settings.days[0] == settings.days[1]:
            raise InputError(f"{place}.days: names one column twice. Give the earlier date, and then the later.")
    if settings.window and not (settings.events or settings.model_fields_set & {"until", "since"}):
        raise InputError(f'{place}.window: needs a set of events, as in events = "stroke". Add one, or remove it.')
    if settings.take == "mean" and not settings.events:
        raise InputError(f'{place}.take: only the values of a set of events have a "mean". Use another take.')
    if settings.take == "count" and (settings.type != "number" or is_age):
        raise InputError(f'{place}.take: a count is a plain number. Use type = "number", without birth_date.')
    if settings.take in ("min", "max") and settings.type == "category":
        raise InputError(f'{place}.take: a category has no smallest or largest value. Use "first" or "last".')


def _settings(place: str, table: dict[str, Any]) -> NumberSettings | DateSettings | CategorySettings | FlagSettings:
    kind = table.get("type")
    known = {key: name for name, model in SETTINGS.items() for key in keys_of(model)}
    if not isinstance(kind, str) or kind not in SETTINGS:
        for key in sorted(table.keys() - known.keys()):
            raise InputError(f"{place}: unknown key {quoted(key)}. {suggestion(key, known)}")
        raise InputError(f'{place}.type: must be "number", "category", "date" or "flag".')
    for key in sorted(table.keys() & known.keys() - set(keys_of(SETTINGS[kind]))):
        raise InputError(f"{place}.{key}: a {kind} has no such key. Remove it, or change the column's type.")
    return validate(SETTINGS[kind], table, place)


def _number(place: str, settings: NumberSettings) -> NumberDomain:
    low, high, step = (Decimal(str(number)).normalize() for number in (settings.min, settings.max, settings.step or 1))
    if low > high:
        raise InputError(f"{place}: min is above max. Swap them.")
    if settings.step is None and (low % 1 or high % 1):
        raise InputError(f"{place}: without step, values are whole numbers. Add step, or make min and max whole.")
    if (settings.birth_date is None) != (settings.age_on is None):
        raise InputError(f"{place}: an age needs both birth_date (a column) and age_on. Add the other.")
    decimals = max(0, *(-int(number.as_tuple().exponent) for number in (low, high, step)))
    if decimals > 9 or (max(-low, high) + step).scaleb(decimals) >= 10**MAX_DIGITS:
        raise InputError(f"{place}: min, max and step need over {MAX_DIGITS} digits or 9 decimals. Round them.")
    size = int((high - low) // step) + 1
    if size > MAX_BINS:
        raise InputError(f"{place}: has {size:,} bins, and the limit is {MAX_BINS:,}. Use a larger step.")
    if settings.scale == "log" and low < 0:
        raise InputError(f'{place}: scale = "log" needs a min of 0 or more. Raise min, or remove scale.')
    for alias, value in settings.aliases.items() if settings.birth_date is None and not settings.days else ():
        if value not in ("", MISSING_LABEL, *settings.missing) and not re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", value):
            raise InputError(f'{place}.aliases: {quoted(alias)} leads to {quoted(value)}. Give a plain number, or "?".')
    return NumberDomain(low, step, size, settings.step is not None, settings.top_coded, settings.scale == "log")


def _date(place: str, settings: DateSettings) -> DateDomain:
    if settings.min > settings.max:
        raise InputError(f"{place}: min is after max. Swap them.")
    first, last = period(settings.min, settings.unit), period(settings.max, settings.unit)
    return DateDomain(Decimal(first), Decimal(1), last - first + 1, unit=settings.unit)


def _flag(place: str, settings: FlagSettings) -> CategoryDomain:
    for key in sorted(
        settings.model_fields_set & {"take", "aliases", "outside"} - ({"outside"} if settings.events else set())
    ):
        raise InputError(f"{place}.{key}: a flag has no such key. Remove it, or change the column's type.")
    if not (settings.starts_with or settings.equals or settings.events):
        raise InputError(f'{place}: a flag needs prefixes or whole values. Add starts_with = ["E11"], or equals.')
    for key, texts in (("starts_with", settings.starts_with), ("equals", settings.equals)):
        if not all(map(code_key, texts)):
            raise InputError(f"{place}.{key}: has an entry that is blank, or only punctuation. Remove it.")
    return category_domain([["no", ROOT], ["yes", ROOT]], place)


def _category(place: str, settings: CategorySettings) -> CategoryDomain:
    if (settings.values is None) == (settings.hierarchy is None):
        raise InputError(f'{place}: a category needs either values = [...] or hierarchy = "FILE". Give one of them.')
    if settings.values is not None:
        lines = [[value, ROOT] for value in settings.values]
        domain = category_domain(lines, f"{place}.values", lambda index: f"entry {index + 1}")
    else:
        domain = category_domain(settings.hierarchy or [], f"{place}.hierarchy")
    if settings.finest > len(domain.names) - 2:
        raise InputError(f"{place}.finest: the levels under the root are 0 to {len(domain.names) - 2}. Choose one.")
    return coarsened(domain, settings.finest) if settings.finest else domain


_DOMAINS: dict[str, Callable[[str, Any], Domain]] = {
    "number": _number,
    "date": _date,
    "flag": _flag,
    "category": _category,
}


def _strata_starts(place: str, declared: bool | list[float] | list[date], domain: Domain) -> tuple[int, ...]:
    """Where each stratum but the first starts, in order. In a category, each value is a stratum."""
    starts: set[int] = set()
    if isinstance(domain, NumberDomain) and isinstance(declared, list):
        starts = {_stratum_start(place, limit, domain) for limit in declared}
    elif declared:
        starts = set(range(1, domain.size))
    if len(starts) >= MAX_STRATA:
        raise InputError(
            f"{place}.strata: makes {len(starts) + 1:,} strata, and the limit is {MAX_STRATA}. "
            "Give fewer limits or values, or a higher finest."
        )
    return tuple(sorted(starts))


def _stratum_start(place: str, limit: float | date, domain: NumberDomain) -> int:
    spelled = limit.isoformat() if isinstance(limit, date) else limit
    try:
        if 0 < (code := domain.code_at(spelled)) < domain.size:
            return code
    except ValueError:
        pass
    shown = spelled if isinstance(spelled, str) else plain(Decimal(str(spelled)))
    choice = f"Choose one from {domain.edge(1)} to {domain.edge(domain.size - 1)}" if domain.size > 1 else "Remove it"
    raise InputError(f"{place}.strata: {shown} is not where one bin ends and the next starts. {choice}.")
