"""Sets of events, the index and windows, in sentences for an officer."""

import json
import math

from fedanon.core.spec.column import Column
from fedanon.core.spec.events import ALWAYS, INDEX, EventSet, Index
from fedanon.core.spec.release import Release

MOST_CODES = 12  # of one coding system in a sentence
_VALUES = {"first": "first", "last": "last", "min": "least", "max": "greatest", "mean": "mean"}


def day_zero(index: Index) -> str:
    """The index as a noun."""
    return f"the first {' or '.join(index.events)}" if index.events else str(index.date)


def having_one(index: Index) -> str:
    """Whom the index lets into the cohort."""
    on = f"Only persons who are observed by the site on {'the day of ' * bool(index.events)}{day_zero(index)}"
    return f"{on}, and were for the {index.observed_before:,} days before it." if index.observed_before else f"{on}."


def sets_read(release: Release) -> list[str]:
    """A sentence for each set of events, and one on whose events count."""
    items = [_set(name, events) for name, events in release.timeline.sets.items()]
    limits = "Each site sees only its own events, and only those from while it observed the person. Death ends that."
    return [*items, limits] if items else []


def date_named(column: Column, name: str) -> str:
    """One of the two dates of an age, or of the days between them."""
    index = column.timeline and column.timeline.index
    return day_zero(index) if index and name == INDEX else name


def reduced(column: Column) -> str:
    """What a column makes of its events, as a phrase."""
    index = column.timeline.index if column.timeline else None
    zero = day_zero(index) if index else "the index"
    events, take, when = column.events, column.settings.take, _when(column.window, zero)
    match column.reduction:
        case "flag" if column.is_censored:
            return f'"yes" for {events} {when}, before follow-up ends, and otherwise "no"'
        case "flag":
            unsure = ", or missing for someone who was not observed throughout" * (column.window != ALWAYS)
            return f'"yes" for {events} {when}, and otherwise "no"{unsure}'
        case "count":
            return f"the number of {events} events {when}"
        case "date":
            return f"the date of the {take} {events} {when}"
        case "until":
            return f"the days until the first {events} {when}, or until death or the end of observation or of that time"
        case "since":
            return f"the days since the {take or 'last'} {events} {when}"
    return f"the {_VALUES[take or 'last']} value of {events} {when}"


def _when(window: tuple[float, float], zero: str) -> str:
    first, last = window
    if window == ALWAYS:
        return "at any time"
    if first == last:
        return f"on {_day(first, zero)}"
    if last in (-1, 0) or first in (0, 1):
        side, days, has_zero = ("before", -first, last == 0) if last <= 0 else ("after", last, first == 0)
        span = "at any time" if days == math.inf else f"in the {_days(days)}"
        return f"{span} {side} {zero}{' or on that day' * has_zero}"
    if first == -math.inf:
        return f"at any time up to {_day(last, zero)}"
    return f"from {_day(first, zero)} {'on' if last == math.inf else f'to {_day(last, zero)}'}"


def _days(number: float) -> str:
    return "day" if number == 1 else f"{number:,.0f} days"


def _day(day: float, zero: str) -> str:
    if not day:
        return f"the day of {zero}"
    return f"{'the ' * (abs(day) == 1)}{_days(abs(day))} {'before' if day < 0 else 'after'} {zero}"


def _set(name: str, events: EventSet) -> str:
    label = f", labelled {_quoted(events.label)}," if events.label else ""
    lists = [f"{_codes(codes)} in {system}" for system, codes in events.codes.items()]
    text = f"{name}{label} stands for " + (
        f"{events.table} coded {'; or '.join(lists)}" if lists else f"all {events.table}"
    )
    text += ", and for all that OMOP's vocabulary puts beneath these" * events.descendants
    if events.unit is not None:
        text += f". Values are in {_quoted(events.unit)}"
    for unit, (factor, *offset) in events.factors.items():
        text += f", and one in {_quoted(unit)} is multiplied by {factor:g}" + "".join(
            f", plus {one:g}" for one in offset
        )
    return f"{text}."


def _codes(codes: list[str]) -> str:
    more = len(codes) - MOST_CODES
    return ", ".join(map(_quoted, codes[:MOST_CODES])) + f" or {more:,} more" * (more > 0)


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
