"""A release's columns in words: in short, and in full for an officer who has no dictionary to rely on."""

import json
from collections.abc import Iterator
from typing import Any

from fedanon.core.spec.coarsening import OWN_KEYS
from fedanon.core.spec.column import Column
from fedanon.core.spec.domain import DateDomain, NumberDomain
from fedanon.core.spec.release import Release

MOST_LISTED = 300


def values_of(column: Column) -> str:
    """How many values a column has, and for a number or date their range."""
    domain = column.domain
    if not isinstance(domain, NumberDomain):
        return f"{domain.size:,} categories"
    noun = f"{domain.unit}s" if isinstance(domain, DateDomain) else "bins" if domain.stepped else "whole numbers"
    return f"{domain.size:,} {noun}, from {domain.label(0)} to {domain.label(domain.size - 1)}"


def in_full(release: Release) -> list[str]:
    """Every key of every definition, so that no two releases whose definitions differ read alike."""
    items = [f"[person]: {_keys(release.document['person'])}."] if release.person else []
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
        yield f"In {name}, a cell that says {_literal(cell)} is read as {_literal(value)}."
    if missing:
        yield f"In {name}, these are read as missing: {', '.join(map(_literal, missing))}."


def _listed(key: str, entries: list[Any]) -> str:
    from fedanon.core.spec.dictionary import fingerprint_of

    if len(entries) > MOST_LISTED:
        return f"{len(entries):,} values, too many to show. The fingerprint of its {key} is {fingerprint_of(entries)}"
    if key == "values":
        return f"the values {', '.join(map(_literal, entries))}"
    return "these values and groups: " + "; ".join(" in ".join(map(_literal, line[:-1])) for line in entries)


def _keys(table: dict[str, Any]) -> str:
    return ", ".join(f"{key} = {_literal(value)}" for key, value in table.items())


def _literal(value: Any) -> str:
    """In quotes, and with whatever does not show spelled out. A space can fall at the end of a line, and vanish."""
    text = json.dumps(value, ensure_ascii=False).replace("  ", " \\u0020")
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)
