"""From the text of `covariates` to terms. It is parsed, and never evaluated."""

import itertools
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from fedanon.core.errors import InputError
from fedanon.core.outputs.models.settings import MOST_TERMS
from fedanon.core.spec.column import Column
from fedanon.core.spec.domain import CategoryDomain, DateDomain, NumberDomain
from fedanon.core.spec.model import quoted, suggestion
from fedanon.core.spec.shadows import values_of

SPLINE_TERMS = 3
_CALL = re.compile(r"(\w+)\s*\((.+)\)")
Form = Literal["", "log", "log1p"]


@dataclass(frozen=True)
class Number:
    """A column's values, or their logarithms."""

    column: Column
    form: Form = ""

    @property
    def name(self) -> str:
        return f"{self.form}({self.column.name})" if self.form else self.column.name

    @property
    def span(self) -> tuple[float, float]:
        """The least and the most that it can be. Logarithms are rounded, since platforms differ in their last digit."""
        values = values_of(self.column)
        low, high = float(values.minimum), float(values.lower(values.size - 1))
        if self.form:
            low, high = (float(f"{math.log(end + (self.form == 'log1p')):.7g}") for end in (low, high))
        return low, high


@dataclass(frozen=True)
class Level:
    """1 for a person who has this value of a column, and else 0."""

    column: Column
    code: int

    @property
    def name(self) -> str:
        return f"{self.column.name}={self.column.domain.label(self.code)}"


@dataclass(frozen=True)
class Piece:
    """One term of a number's restricted cubic spline. Piece 0 is the number itself."""

    number: Number
    index: int

    @property
    def column(self) -> Column:
        return self.number.column

    @property
    def name(self) -> str:
        return f"spline({self.number.name})[{self.index + 1}]"


Factor = Number | Level | Piece


@dataclass(frozen=True)
class Term:
    """One factor, or the product of two."""

    factors: tuple[Factor, ...]

    @property
    def name(self) -> str:
        return ":".join(factor.name for factor in self.factors)

    @property
    def levels(self) -> tuple[Level, ...]:
        return tuple(factor for factor in self.factors if isinstance(factor, Level))

    @property
    def numbers(self) -> list[Number]:
        return [one.number if isinstance(one, Piece) else one for one in self.factors if not isinstance(one, Level)]

    @property
    def columns(self) -> list[Column]:
        return [factor.column for factor in self.factors]


def terms_of(place: str, covariates: list[str], columns: Mapping[str, Column]) -> tuple[Term, ...]:
    """In the order of the file."""
    terms: list[Term] = []
    for text in covariates:
        parts = [_factors(place, part, columns) for part in _split(text.strip(), columns)]
        if len(terms) + math.prod(map(len, parts)) > MOST_TERMS:
            raise InputError(
                f"{place}: with {quoted(text)} the model has over {MOST_TERMS} terms, which is the limit. Each value "
                "of a category but its first is a term. Leave a covariate out, or read a category at a coarser level."
            )
        if len(parts) > 2 or (len(parts) == 2 and any(isinstance(part[0], Piece) for part in parts)):
            raise InputError(f"{place}: {quoted(text)} is no term. An interaction joins two columns, and no spline.")
        if len({part[0].column for part in parts}) < len(parts):
            raise InputError(f"{place}: {quoted(text)} joins a column with itself. For a curve, write spline(NAME).")
        terms += map(Term, itertools.product(*parts))
    seen: set[frozenset[Factor]] = set()
    for term in terms:
        same = frozenset(one.number if isinstance(one, Piece) and not one.index else one for one in term.factors)
        if same in seen:
            raise InputError(f"{place}: {term.name} is in the model twice, as itself or within a spline. Name it once.")
        seen.add(same)
    return tuple(terms)


def column_of(place: str, name: str, columns: Mapping[str, Column]) -> Column:
    if name not in columns:
        raise InputError(f"{place}: {quoted(name)} is not declared under [columns]. {suggestion(name, columns)}")
    return columns[name]


def number_of(place: str, text: str, columns: Mapping[str, Column]) -> Number:
    """NAME, log(NAME) or log1p(NAME)."""
    call = None if text in columns else _CALL.fullmatch(text)
    if call and call[1] not in ("log", "log1p"):
        raise InputError(f"{place}: {quoted(text)} is unknown. A number can have log(), log1p() or spline().")
    column = column_of(place, call[2].strip() if call else text, columns)
    domain = column.domain
    if isinstance(domain, DateDomain):
        raise InputError(f"{place}: {column.name} is a date. Declare a number of days, with days = [FROM, TO].")
    if not isinstance(domain, NumberDomain):
        raise InputError(f"{place}: {column.name} is a category, and this needs a number. Name a number.")
    if not call:
        return Number(column)
    if domain.minimum < 0 or (call[1] == "log" and not domain.minimum):
        advice = f"Write log1p({column.name}), or raise its min." if not domain.minimum else "Raise its min."
        raise InputError(f"{place}: {quoted(text)} has no value at {column.name}'s min. {advice}")
    return Number(column, "log" if call[1] == "log" else "log1p")


def _split(text: str, columns: Mapping[str, Column]) -> list[str]:
    """At each colon that is no part of a column's name."""
    for end in range(len(text), 0, -1) if ":" in text else ():
        first, rest = text[:end].strip(), text[end:]
        if rest[:1] in ("", ":") and (":" not in first or _innermost(first, columns) in columns):
            return [first, *(_split(rest[1:].strip(), columns) if rest else [])]
    return [text]


def _innermost(text: str, columns: Mapping[str, Column]) -> str:
    while text not in columns and (call := _CALL.fullmatch(text)):
        text = call[2].strip()
    return text


def _factors(place: str, text: str, columns: Mapping[str, Column]) -> list[Factor]:
    if (column := columns.get(text)) and isinstance(column.domain, CategoryDomain):
        if column.domain.size < 2:
            raise InputError(f"{place}: {text} has only one value, so nothing can be compared. Leave it out.")
        return [Level(column, code) for code in range(1, min(column.domain.size, MOST_TERMS + 2))]
    if not column and (call := _CALL.fullmatch(text)) and call[1] == "spline":
        number = number_of(place, call[2].strip(), columns)
        return [Piece(number, index) for index in range(SPLINE_TERMS)]
    return [number_of(place, text, columns)]
