"""A release's cohort, labels and derived columns in plain words, for the plan and the report."""

import json

from fedanon.core.outputs import outputs_of
from fedanon.core.spec.cohort import Condition
from fedanon.core.spec.column import Column, FlagSettings, NumberSettings
from fedanon.core.spec.domain import DateDomain, NumberDomain
from fedanon.core.spec.release import Release

COHORT_HEADING = "Who is included"
COLUMNS_HEADING = "What the columns mean"


def titled(column: Column) -> str:
    """The name always stands beside the label, which is the launcher's own text."""
    return f"{column.name}, labelled {_literal(column.settings.label)}" if column.settings.label else column.name


def derivation(column: Column) -> str | None:
    """How a derived column's value comes about, as a phrase."""
    settings = column.settings
    if isinstance(settings, FlagSettings):
        tests = {"starts with": settings.starts_with, "is": settings.equals}
        asked = ", or ".join(f"{verb} {_either(texts)}" for verb, texts in tests.items() if texts)
        return f'"yes" if on any of a person\'s rows at one site {column.source} {asked}, and otherwise "no"'
    if column.derivation is None or not isinstance(settings, NumberSettings):
        return None
    first, second = column.sources
    return f"the {'days' if settings.days else 'whole years'} from {first} to {second}"


def column_meanings(release: Release) -> list[str]:
    """A sentence for each column that has a label or is derived."""
    items = []
    for column in release.columns.values():
        if how := derivation(column):
            take = column.settings.take
            items.append(f"{titled(column)}: {how}{f', with take = {_literal(take)}' if take else ''}.")
        elif column.settings.label:
            items.append(f"{titled(column)}.")
    return items


def who_is_included(release: Release) -> list[str]:
    """The cohort's conditions, and what being in it tells. Empty without a cohort."""
    if not release.cohort:
        return []
    conditions = "; and ".join(map(_condition, release.cohort))
    items = [
        f"Only persons for whom {conditions}. A person who has no value there is left out.",
        "Each site decides this from its own rows alone.",
    ]
    return [*items, *dict.fromkeys(item for output in outputs_of(release) for item in output.of_cohort())]


def _condition(condition: Condition) -> str:
    name, settings, domain = condition.column.name, condition.settings, condition.column.domain
    if not isinstance(domain, NumberDomain):
        return f"{name} is {_either(settings.among or [])}"
    start, stop = condition.meaning
    if isinstance(domain, DateDomain):
        low, high = f"{start} or later", f"{settings.max} or earlier"
    else:
        low, high = f"at least {start}", f"under {stop}" if domain.stepped or not stop else f"at most {int(stop) - 1}"
    return f"{name} is {' and '.join([low] * bool(start) + [high] * bool(stop))}"


def _either(texts: list[str]) -> str:
    return " or ".join(map(_literal, texts))


def _literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
