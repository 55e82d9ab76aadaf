"""What a release promises, costs and reveals, in plain words and without any data."""

import textwrap

from fedanon.core.errors import InputError
from fedanon.core.parts import parts_of
from fedanon.core.spec.column import Column
from fedanon.core.spec.domain import DateDomain, NumberDomain
from fedanon.core.spec.release import Release
from fedanon.core.text import printable

ASSUMED_SITES = 3
ASSUMPTIONS_HEADING = "All of this assumes"
ASSUMPTION = "Every member follows the protocol, no two operators pool what they see, and no site lies about its data."
_WIDTH = 100
_ROLES = {"quasi": "quasi-identifier", "sensitive": "sensitive", "statistic": "only in statistics"}
_TAKEN = {
    "min": "the smallest value",
    "max": "the largest value",
    "count": "the number of values",
    "first": "the first known value",
    "last": "the last known value",
}


def describe(release: Release, sites: int | None = None) -> str:
    if sites is not None and sites < 2:
        raise InputError("a release takes at least two sites.")
    count = sites or ASSUMED_SITES
    sections = {f"Release {release.name}": _overview(release, sites)}
    for part in parts_of(release):
        sections |= part.plan(count)
    sections[ASSUMPTIONS_HEADING] = [ASSUMPTION]
    return "\n\n".join("\n".join([printable(title), *map(_item, items)]) for title, items in sections.items()) + "\n"


def _overview(release: Release, sites: int | None) -> list[str]:
    items = [f"Purpose: {release.purpose}"] if release.purpose else []
    items.append(
        f"Sites: {sites}." if sites else f"Sites: figures are for {ASSUMED_SITES}. Use --sites for another number."
    )
    if release.person is None:
        items.append(
            "There is no [person], so each row is taken as a different person. Someone with several rows is "
            "protected less than this plan says."
        )
    else:
        items.append(f"Each site keeps one row for each {release.person.id}. The ids are never published.")
    columns = release.columns.values()
    return [
        *items,
        *(f"{column.name} ({_ROLES[column.role]}): {_values(column)}{_origin(column)}" for column in columns),
    ]


def _origin(column: Column) -> str:
    take = column.settings.take
    if take is None:
        return f", read from {column.source}" if column.settings.read_from else ""
    return f". It is {_TAKEN[take]} of {column.source} over all of a person's rows at one site"


def _values(column: Column) -> str:
    domain = column.domain
    if not isinstance(domain, NumberDomain):
        return f"{domain.size:,} categories"
    noun = f"{domain.unit}s" if isinstance(domain, DateDomain) else "bins" if domain.stepped else "whole numbers"
    return f"{domain.size:,} {noun}, from {domain.label(0)} to {domain.label(domain.size - 1)}"


def _item(text: str) -> str:
    return textwrap.fill(
        printable(text), _WIDTH, initial_indent="  - ", subsequent_indent="    ", break_on_hyphens=False
    )
