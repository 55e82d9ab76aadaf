"""A draft that was kept before the form's fields took their names from the release file's keys."""

import re

_RENAMED = {
    **{key: f"view.{key}" for key in ("k", "l", "means", "follows")},
    **{key: f"statistics.{key}" for key in ("epsilon", "delta", "sites_per_person")},
    "new_persons": "view.persons",
}
_OF_A_QUERY = re.compile(r"(kind|title|column|time|event|event_is|q|by|covariates)\.([0-9]+)")


def with_todays_names(fields: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """Only such a draft numbers its questions under `query`."""
    if not (queries := sum(key == "query" for key, _ in fields)):
        return fields
    kind = "follow-up" if dict(fields).get("follows") else "first"
    renamed = [(_renamed(key), value) for key, value in fields if key != "query"]
    # A category that was typed in may now have boxes.
    lines = [(key, one) for key, text in renamed for one in (text.splitlines() if key.startswith("in.") else [text])]
    return [*lines, ("statistics.entries", str(queries)), ("view.kind", kind)]


def _renamed(key: str) -> str:
    if found := _OF_A_QUERY.fullmatch(key):
        return f"statistics.{found[2]}.{'name' if found[1] == 'title' else found[1]}"
    return _RENAMED.get(key, key)
