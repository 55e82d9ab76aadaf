"""A release's columns and cohort in words: in short, and in full for an officer who has no dictionary to rely on."""

import json
from collections.abc import Iterator
from typing import Any

from fedanon.core.outputs import outputs_of
from fedanon.core.release import timeline_words
from fedanon.core.spec.coarsening import OWN_KEYS
from fedanon.core.spec.cohort import Condition
from fedanon.core.spec.column import Column, FlagSettings, NumberSettings
from fedanon.core.spec.domain import DateDomain, NumberDomain
from fedanon.core.spec.release import Release

MOST_LISTED = 300
COHORT_HEADING = "Who is included"
COLUMNS_HEADING = "What the columns mean"


def values_of(column: Column) -> str:
    """How many values a column has, and for a number or date their range."""
    domain = column.domain
    if not isinstance(domain, NumberDomain):
        return f"{domain.size:,} categories"
    noun = f"{domain.unit}s" if isinstance(domain, DateDomain) else "bins" if domain.stepped else "whole numbers"
    last = f"{domain.edge(domain.size - 1)} or more" if domain.top_coded else domain.label(domain.size - 1)
    return f"{domain.size:,} {noun}, from {domain.label(0)} to {last}"


def in_full(release: Release) -> list[str]:
    """Every key of every definition, so that no two releases whose definitions differ read alike."""
    items = [f"[person]: {_keys(release.document['person'])}."] if release.person else []
    items += [f"[index]: {_keys(release.document['index'])}."] if release.timeline.index else []
    for name, table in release.document.get("events", {}).items():
        items.append(f"[events.{name}]: {_keys({key: value for key, value in table.items() if key != 'codes'})}.")
        items += [f"In {system}, {name} has {_listed('codes', one)}." for system, one in table.get("codes", {}).items()]
    for name, table in release.document.get("columns", {}).items():
        items += _column(name, {key: value for key, value in table.items() if key not in OWN_KEYS - {"scale"}})
    return items


def _column(name: str, table: dict[str, Any]) -> Iterator[str]:
    aliases, missing = table.pop("aliases", {}), table.pop("missing", [])
    lists = {key: table.pop(key) for key in ("values", "hierarchy") if key in table}
    yield f"{name}: {_keys(table)}."
    for key, entries in lists.items():
        yield f"{name} has {_listed(key, entries)}."
    for cell, value in aliases.items():
        yield f"In {name}, a cell that says {literal(cell)} is read as {literal(value)}."
    if missing:
        yield f"In {name}, these are read as missing: {', '.join(map(literal, missing))}."


def _listed(key: str, entries: list[Any]) -> str:
    from fedanon.core.spec.dictionary import fingerprint_of

    if len(entries) > MOST_LISTED:
        return f"{len(entries):,} values, too many to show. The fingerprint of its {key} is {fingerprint_of(entries)}"
    if key != "hierarchy":
        return f"the {key} {', '.join(map(literal, entries))}"
    return "these values and groups: " + "; ".join(" in ".join(map(literal, line[:-1])) for line in entries)


def _keys(table: dict[str, Any]) -> str:
    return ", ".join(f"{key} = {literal(value)}" for key, value in table.items())


def literal(value: Any) -> str:
    """In quotes, and with whatever does not show spelled out. A space can fall at the end of a line, and vanish."""
    text = json.dumps(value, ensure_ascii=False).replace("  ", " \\u0020")
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def titled(column: Column) -> str:
    """The name always stands beside the label, which is the launcher's own text."""
    label = column.settings.label
    return f"{column.name}, labelled {json.dumps(label, ensure_ascii=False)}" if label else column.name


def derivation(column: Column) -> str | None:
    """How a derived column's value comes about, as a phrase."""
    settings = column.settings
    if column.events:
        return timeline_words.reduced(column)
    if column.timeline and len(column.names) == 1:
        return f"the day of {timeline_words.date_named(column, column.names[0])}"
    if isinstance(settings, FlagSettings):
        tests = {"starts with": settings.starts_with, "is": settings.equals}
        asked = ", or ".join(f"{verb} {_either(texts)}" for verb, texts in tests.items() if texts)
        return f'"yes" if on any of a person\'s rows at one site {column.source} {asked}, and otherwise "no"'
    if column.derivation is None or not isinstance(settings, NumberSettings):
        return None
    first, second = (timeline_words.date_named(column, name) for name in column.names)
    return f"the {'days' if settings.days else 'whole years'} from {first} to {second}"


def column_meanings(release: Release) -> list[str]:
    """A sentence for each column that has a label or is derived."""
    items = timeline_words.sets_read(release)
    for column in release.columns.values():
        if how := derivation(column):
            take = None if column.events else column.settings.take
            items.append(f"{titled(column)}: {how}{f', with take = {literal(take)}' if take else ''}.")
        elif column.settings.label:
            items.append(f"{titled(column)}.")
    return items


def who_is_included(release: Release) -> list[str]:
    """The cohort's conditions, and what being in it tells. Empty without a cohort."""
    if not release.cohort:
        return []
    items = [timeline_words.having_one(release.timeline.index)] if release.timeline.index else []
    if conditions := "; and ".join(condition_in_words(one, one.column.name) for one in release.conditions):
        items.append(f"Only persons for whom {conditions}. A person who has no value there is left out.")
    items.append("Each site decides this from its own rows alone.")
    return [*items, *dict.fromkeys(item for output in outputs_of(release) for item in output.of_cohort())]


def condition_in_words(condition: Condition, name: str) -> str:
    settings, domain = condition.settings, condition.column.domain
    if not isinstance(domain, NumberDomain):
        return f"{name} is {_either(settings.among or [])}"
    start, stop = condition.meaning
    if isinstance(domain, DateDomain):
        low, high = f"{start} or later", f"{settings.max} or earlier"
    else:
        low, high = f"at least {start}", f"under {stop}" if domain.stepped or not stop else f"at most {int(stop) - 1}"
    return f"{name} is {' and '.join([low] * bool(start) + [high] * bool(stop))}"


def _either(texts: list[str]) -> str:
    return " or ".join(map(literal, texts))
