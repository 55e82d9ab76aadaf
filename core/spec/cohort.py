"""`[cohort]`: the conditions that a person must all meet to be in a release."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date, timedelta
from decimal import Decimal
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PlainValidator

from fedanon.core.errors import InputError
from fedanon.core.spec.column import Column
from fedanon.core.spec.domain import CategoryDomain, DateDomain, NumberDomain, plain
from fedanon.core.spec.fields import Text, as_day
from fedanon.core.spec.keys import Table, defined
from fedanon.core.spec.limits import MAX_DIGITS
from fedanon.core.spec.model import quoted, suggestion
from fedanon.core.text import excerpt

MOST_VALUES = 1000


def _limit(value: object) -> Decimal | date:
    if isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 10**MAX_DIGITS:
        return Decimal(str(value)).normalize()
    if isinstance(value, str) and "-" in value[1:]:
        return as_day(value)
    raise ValueError("must be a number without quotes, or a day such as 2024-01-31")


Limit = Annotated[Decimal | date, PlainValidator(_limit)]


class ConditionSettings(Table):
    """A cohort that is not the dictionary's also waits for the officer."""

    min: Annotated[Limit | None, defined("cohort")] = None
    max: Annotated[Limit | None, defined("cohort")] = None
    among: Annotated[list[Text] | None, defined("cohort")] = Field(default=None, alias="in", max_length=MOST_VALUES)


@dataclass(frozen=True, eq=False)
class Condition:
    """One column's part in a cohort. A person whose value is missing never meets it."""

    column: Column
    settings: ConditionSettings
    allows: NDArray[np.bool_] = field(repr=False)  # by code, with missing last
    meaning: tuple[str, ...]  # the listed names in order, or where the range starts and before what it ends


Cohort = tuple[Condition, ...]


def make_cohort(place: str, table: Mapping[str, ConditionSettings], columns: Mapping[str, Column]) -> Cohort:
    """`place` is the table's name in its file."""
    if not table:
        raise InputError(f"{place}: has no condition. Add one, such as age = {{ min = 18 }}, or remove the table.")
    for name in sorted(table.keys() - columns.keys()):
        advice = suggestion(name, columns) if columns else ""
        raise InputError(f"{place}.{excerpt(name)}: there is no such column. Declare it under [columns]. {advice}")
    return tuple(_condition(f"{place}.{name}", columns[name], table[name]) for name in sorted(table))


def meaning_of(cohort: Cohort) -> dict[str, tuple[str, ...]]:
    """The same for two cohorts that differ only in order, or in how a limit is written."""
    return {condition.column.name: condition.meaning for condition in cohort}


def _condition(place: str, column: Column, settings: ConditionSettings) -> Condition:
    domain, has_limit = column.domain, settings.min is not None or settings.max is not None
    allows = np.zeros(domain.size + 1, np.bool_)
    if isinstance(domain, CategoryDomain):
        if has_limit or not settings.among:
            raise InputError(f'{place}: a category or flag takes a list, as in {{ in = ["yes"] }}, and no min or max.')
        allows[:-1] = _listed(f"{place}.in", domain, settings.among)
        return Condition(column, settings, allows, tuple(sorted(set(settings.among))))
    if settings.among is not None or not has_limit:
        raise InputError(f"{place}: a number or date takes min, max or both, and no list.")
    for key, limit in (("min", settings.min), ("max", settings.max)):
        if limit is not None and isinstance(limit, date) != isinstance(domain, DateDomain):
            raise InputError(
                f"{place}.{key}: must be a {'number' if isinstance(limit, date) else 'day'}, as the column is."
            )
    if settings.min is not None and settings.max is not None and settings.min > settings.max:  # type: ignore[operator]
        raise InputError(f"{place}: min is above max, so the range is empty. Swap them.")
    start = 0 if settings.min is None else _start(f"{place}.min", domain, settings.min)
    stop = domain.size if settings.max is None else _stop(f"{place}.max", domain, settings.max)
    allows[start:stop] = True
    ends = ((settings.min, start), (settings.max, stop))
    return Condition(column, settings, allows, tuple("" if at is None else str(domain.edge(code)) for at, code in ends))


def _listed(place: str, domain: CategoryDomain, listed: list[str]) -> NDArray[np.bool_]:
    """By value, whether it or a group that holds it is listed."""
    known = [name for level in domain.names[:-1] for name in level]
    for name in sorted(set(listed) - set(known)):
        raise InputError(f"{place}: {quoted(name)} is no value or group of the column. {suggestion(name, known)}")
    wanted, allows = set(listed), np.zeros(domain.size, np.bool_)
    for names, ancestors in zip(domain.names[:-1], domain.ancestors, strict=False):
        allows |= np.array([name in wanted for name in names])[ancestors]
    return allows


def _start(place: str, domain: NumberDomain, limit: Decimal | date) -> int:
    code = _bin(place, domain, limit)
    if limit != _lower(domain, code):
        raise _inside_a_bin(place, domain, code, "starts", _lower(domain, code))
    return code


def _stop(place: str, domain: NumberDomain, limit: Decimal | date) -> int:
    """A site compares bins, so `max` must be its bin's last value: 64 for [60, 65), and 6.9 for [6.5, 7)."""
    code = _bin(place, domain, limit)
    if domain.top_coded and code == domain.size - 1:
        raise InputError(f"{place}: the column's last bin {domain.label(code)} has no end. Lower max, or remove it.")
    last = following = _lower(domain, code + 1)
    if isinstance(following, date):
        last = following - timedelta(1)
    elif isinstance(limit, Decimal):
        exponents = [int(number.as_tuple().exponent) for number in (limit, domain.minimum, domain.step)]
        last = following - (Decimal(1).scaleb(min(0, *exponents)) if domain.stepped else 1)
    if limit != last:
        raise _inside_a_bin(place, domain, code, "ends", last)
    return code + 1


def _bin(place: str, domain: NumberDomain, limit: Decimal | date) -> int:
    code = domain.bin_of_day(limit) if isinstance(domain, DateDomain) else domain.bin(limit)  # type: ignore[arg-type]
    if not 0 <= code < domain.size:
        span = f"{domain.label(0)} to {domain.label(domain.size - 1)}"
        raise InputError(f"{place}: is outside the column, which goes from {span}. Change one of them.")
    return code


def _lower(domain: NumberDomain, code: int) -> Decimal | date:
    return domain.first_day(code) if isinstance(domain, DateDomain) else domain.lower(code)


def _inside_a_bin(place: str, domain: NumberDomain, code: int, verb: str, fitting: Decimal | date) -> InputError:
    shown = fitting if isinstance(fitting, date) else plain(fitting)
    return InputError(
        f"{place}: would split the column's bin {domain.label(code)}. Use {shown}, where that bin {verb}, "
        "or give the column smaller bins."
    )
