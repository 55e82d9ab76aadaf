"""`[events.NAME]` and `[index]`: which dated events a study is about, and each person's day zero."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, model_validator

from fedanon.core.spec.fields import Bound, DayOrColumn, Name, Text
from fedanon.core.spec.keys import WORDS, Table, defined
from fedanon.core.spec.limits import MAX_COLUMNS, MAX_DAYS, MAX_LISTED
from fedanon.core.spec.model import quoted
from fedanon.core.spec.spelling import code_key, fold, text_key

Kind = Literal["conditions", "drugs", "measurements", "observations", "procedures", "visits", "deaths"]
INDEX = "index"  # in a release that has one, the name of each person's day zero
OMOP = "omop"  # the coding system of OMOP's concept ids
WITH_VALUES = ("measurements", "observations")
_PUNCTUATED = ("icd", "ops", "ndc")  # how the systems begin whose codes are written with dots or hyphens, or without


def _window(ends: object) -> tuple[float, float]:
    """JSON has no infinity, so an open end travels as text."""
    if isinstance(ends, list) and len(ends) == 2:
        days = [end for end in ends if type(end) is int and abs(end) <= MAX_DAYS]
        first, last = (-math.inf if ends[0] == "-inf" else ends[0]), (math.inf if ends[1] == "inf" else ends[1])
        if len(days) + (ends[0] == "-inf") + (ends[1] == "inf") == 2 and first <= last:
            return first, last
    raise ValueError(
        f"must be a first and a last day from the index, as in [-365, -1] or [1, inf], within {MAX_DAYS:,} days"
    )


def _code(code: str) -> str:
    if not code_key(code.removesuffix("*")) or "*" in code[:-1]:
        raise ValueError(f"{quoted(code)} is no code. A * may only end one, as in E11*")
    if re.fullmatch(r"\d[.,]\d+[eE]\+\d+", code):
        raise ValueError(f"{quoted(code)} was rounded by a spreadsheet. Save the codes as text")
    return code


def unit_key(unit: str) -> str:
    """Laboratories write mg/dL as mg/dl, and umol as µmol."""
    return fold(unit).replace(" ", "").replace("μ", "u")


def as_list(one: object) -> object:
    """A list of one needs no brackets."""
    return one if isinstance(one, list) else [one]


Window = Annotated[tuple[float, float], PlainValidator(_window)]
ALWAYS: tuple[float, float] = (-math.inf, math.inf)
_Codes = Annotated[list[Annotated[Text, AfterValidator(_code)]], Field(min_length=1, max_length=MAX_LISTED)]
_Factor = Annotated[list[Bound], BeforeValidator(as_list), Field(min_length=1, max_length=2)]


class EventSet(Table):
    table: Annotated[Kind, defined("columns")]
    codes: Annotated[dict[Name, _Codes], defined()] = Field(default_factory=dict, max_length=20)  # by coding system
    descendants: Annotated[bool, defined()] = False
    unit: Annotated[Text | None, defined()] = None
    # By another unit, what to multiply by, and then perhaps what to add.
    factors: Annotated[dict[Text, _Factor], defined()] = Field(default_factory=dict, max_length=50)
    outside: Annotated[Literal["refuse", "missing"], defined()] = "refuse"  # for an event without a readable date
    label: Annotated[Name | None, WORDS] = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.table == "deaths" and self.codes:
            raise ValueError("deaths have no codes. Remove them")
        if not self.codes and self.table not in ("visits", "deaths"):
            raise ValueError('needs its codes in each coding system, as in codes = { icd10 = ["N18*"] }')
        if any(name != name.lower() for name in self.codes):
            raise ValueError("write each coding system in lower case, as in icd10 or snomed")
        if not all(re.fullmatch(r"[1-9]\d{0,14}", code, re.ASCII) for code in self.codes.get(OMOP, ())):
            raise ValueError("omop takes whole concept ids. For those beneath one, set descendants = true")
        if self.unit is not None and self.table not in WITH_VALUES:
            raise ValueError("only measurements and observations have a unit. Remove it")
        if self.factors and (self.unit is None or len(self.conversions) <= len(self.factors)):
            raise ValueError("factors convert other units into `unit`. Give that, and list each other unit once")
        if any(factor[0] <= 0 for factor in self.factors.values()):
            raise ValueError("a factor must be above 0")
        return self

    @property
    def conversions(self) -> dict[str, tuple[float, float]]:
        """By the `unit_key` of each unit that can be read, what to multiply by and what to add."""
        others = {unit_key(unit): (factor[0], sum(factor[1:])) for unit, factor in self.factors.items()}
        return others | {unit_key(self.unit or ""): (1, 0)}

    def lists(self, system: str) -> Callable[[str], bool]:
        """The test of whether a code of that system is in the set, apart from descendants."""
        key, stem = (code_key, code_key) if system.startswith(_PUNCTUATED) else (text_key, fold)
        whole = {key(code) for code in self.codes[system] if not code.endswith("*")}
        prefixes = {stem(code[:-1]) for code in self.codes[system] if code.endswith("*")}
        lengths = set(map(len, prefixes))

        def is_listed(code: str) -> bool:
            code = code.rstrip("\0")  # which pads a fixed-width export
            start = stem(code) if lengths else ""
            return key(code) in whole or any(start[:length] in prefixes for length in lengths)

        return is_listed

    @property
    def meaning(self) -> dict[str, Any]:
        """The same for two sets that differ only in their labels, or in the order of their codes."""
        keys = self.model_dump(include={"table", "descendants", "unit", "outside"})
        codes = {system: sorted(set(listed)) for system, listed in self.codes.items()}
        return keys | {"codes": codes, "factors": {unit: list(one) for unit, one in self.conversions.items()}}


class Index(Table):
    """An index that is not the dictionary's waits for the officer, as a cohort does."""

    events: Annotated[list[Name], BeforeValidator(as_list), defined("cohort")] = Field(
        default=[], max_length=MAX_COLUMNS
    )
    date: Annotated[DayOrColumn | None, defined("cohort")] = None
    observed_before: Annotated[int, defined("cohort")] = Field(default=0, ge=0, le=MAX_DAYS)

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if bool(self.events) == (self.date is not None):
            raise ValueError('needs either events = "NAME", or date = a column or a day. Give one of them')
        return self

    @property
    def is_fixed(self) -> bool:
        """Whether it is the same day for everyone."""
        return isinstance(self.date, date)

    @property
    def sources(self) -> tuple[str, ...]:
        """The names under which a policy allows it."""
        return tuple(sorted(set(self.events))) or (self.date if isinstance(self.date, str) else INDEX,)


@dataclass(frozen=True)
class Timeline:
    """A file's sets of events and its index."""

    sets: dict[str, EventSet] = field(default_factory=dict, repr=False)
    index: Index | None = None

    @property
    def meaning_of_index(self) -> dict[str, Any] | None:
        """With the sets that it names."""
        if self.index is None:
            return None
        sets = {name: self.sets[name].meaning for name in self.index.events}
        return {"events": sets, "date": self.index.date, "observed_before": self.index.observed_before}
