"""Whether a column is an agreed definition, or a coarsening of it: one whose bins are unions of the agreed bins."""

import json
from collections.abc import Iterator
from typing import Any

from fedanon.core.spec.builtin import zip_lines
from fedanon.core.spec.column import CategorySettings, Column, DateSettings, FlagSettings, NumberSettings
from fedanon.core.spec.domain import MISSING_LABEL, ROOT, CategoryDomain, DateDomain, NumberDomain, plain
from fedanon.core.spec.model import quoted
from fedanon.core.spec.spelling import Lookup, code_key, text_key
from fedanon.core.spec.view import Rules
from fedanon.core.text import excerpt

# What a release says of its own use of a column. None of these changes the bin that a cell falls in.
OWN_KEYS = frozenset({"role", "weight", "scale", "label", "randomize", *Rules.model_fields})
# These are compared by their meaning. Every other key, one that is added later too, must be equal.
_BY_MEANING = frozenset(
    {"aliases", "missing", "min", "max", "step", "unit", "values", "hierarchy", "finest", "spelling", "strata"}
)
_ALWAYS_MISSING = frozenset({"", MISSING_LABEL})
MADE_OF = {
    "day": ("day",),
    "week": ("day", "week"),
    "month": ("day", "month"),
    "quarter": ("day", "month", "quarter"),
    "year": ("day", "month", "quarter", "year"),
}
_ZIP_LEVELS = {10 ** (5 - level): level for level in range(5)}


def differences(asked: Column, agreed: Column) -> Iterator[str]:
    """Each way in which `asked` is neither `agreed` nor a coarsening of it."""
    one, other = asked.settings, agreed.settings
    if one.type != other.type:
        yield unequal("type", one.type, other.type)
        return
    plain_one, plain_other = _plain_keys(asked), _plain_keys(agreed)
    yield from (unequal(key, value, plain_other[key]) for key, value in plain_one.items() if value != plain_other[key])
    yield from _in_aliases(one.aliases, other.aliases)
    yield from _in_missing(set(one.missing), set(other.missing))
    if isinstance(one, NumberSettings):
        yield from _in_numbers(asked, agreed)
    elif isinstance(one, DateSettings):
        yield from _in_dates(asked, agreed)
    elif isinstance(one, CategorySettings):
        yield from _in_categories(asked, agreed)


def meaning(column: Column) -> dict[str, Any]:
    """A definition without its spelling: two that are each other's coarsening have the same meaning."""
    settings, domain = column.settings, column.domain
    found = settings.model_dump(by_alias=True, exclude_defaults=True, exclude={*OWN_KEYS, *_BY_MEANING})
    found |= {"from": settings.read_from or column.name, "aliases": settings.aliases}
    found["missing"] = sorted(set(settings.missing) - _ALWAYS_MISSING)
    if isinstance(settings, FlagSettings):
        return found | _tests(settings)
    if isinstance(settings, CategorySettings):
        lines = "ZIP" if _zip_level(settings) is not None else sorted(_lines(settings))
        return found | {"lines": lines, "level": level_of(settings), "spelling": _spelling(column)}
    assert isinstance(domain, NumberDomain)
    found["bins"] = [plain(domain.minimum), plain(domain.step), domain.size, domain.stepped]
    return found | ({"unit": settings.unit, "year": settings.max.year} if isinstance(settings, DateSettings) else {})


def has_own_strata(asked: Column, agreed: Column | None) -> bool:
    """Whether a column has strata that were not agreed. They move no value, so an officer may still allow them."""
    own, standing = (getattr(column and column.settings, "strata", None) for column in (asked, agreed))
    if isinstance(own, list) and isinstance(standing, list):
        return not set(own) <= set(standing)
    return bool(own) and own != standing


def unequal(key: str, asked: Any, agreed: Any) -> str:
    """A difference in one key, in words."""
    return f"{key} is {_shown(asked)}, and in the dictionary {_shown(agreed)}"


def level_of(settings: CategorySettings) -> int:
    """The level at which a category is published. The built-in ZIP codes travel without the levels under theirs."""
    return settings.finest + (_zip_level(settings) or 0)


def _shown(value: Any) -> str:
    return "not set" if value is None else excerpt(json.dumps(value, ensure_ascii=False, default=str))


def _plain_keys(column: Column) -> dict[str, Any]:
    keys = column.settings.model_dump(by_alias=True, exclude={*OWN_KEYS, *_BY_MEANING})
    tests = _tests(column.settings) if isinstance(column.settings, FlagSettings) else {}
    return keys | {"from": keys["from"] or column.name} | tests


def _tests(flag: FlagSettings) -> dict[str, list[str]]:
    return {
        "starts_with": sorted(set(map(code_key, flag.starts_with))),
        "equals": sorted(set(map(text_key, flag.equals))),
    }


def _in_aliases(asked: dict[str, str], agreed: dict[str, str]) -> Iterator[str]:
    changed = sorted(alias for alias in asked.keys() | agreed.keys() if asked.get(alias) != agreed.get(alias))
    for alias in changed[:1]:
        yield unequal(f"aliases.{quoted(alias)}", asked.get(alias), agreed.get(alias))


def _in_missing(asked: set[str], agreed: set[str]) -> Iterator[str]:
    if added := asked - agreed - _ALWAYS_MISSING:
        yield f"missing lists {quoted(min(added))}, and the dictionary's does not"
    elif dropped := agreed - asked - _ALWAYS_MISSING:
        yield f"missing lacks the dictionary's {quoted(min(dropped))}"


def _in_numbers(asked: Column, agreed: Column) -> Iterator[str]:
    one, other = asked.domain, agreed.domain
    assert isinstance(one, NumberDomain) and isinstance(other, NumberDomain)
    if one.minimum != other.minimum:
        yield f"min is {plain(one.minimum)}, and in the dictionary {plain(other.minimum)}"
    elif one.step % other.step:
        yield f"step is {plain(one.step)}, which is no whole multiple of the dictionary's {plain(other.step)}"
    elif other.stepped and not one.stepped:
        # Whole numbers would be told apart from the fractions that share their bin.
        yield f"step is not set, and in the dictionary {plain(other.step)}"
    elif not _ends_alike(one, other):
        yield (
            f"min, max and step make the last bin {one.label(one.size - 1)}, "
            f"and the dictionary's is {other.label(other.size - 1)}"
        )


def _ends_alike(asked: NumberDomain, agreed: NumberDomain) -> bool:
    if agreed.top_coded:
        return asked.bin(agreed.lower(agreed.size - 1)) == asked.size - 1
    return asked.lower(asked.size) == agreed.lower(agreed.size)


def _in_dates(asked: Column, agreed: Column) -> Iterator[str]:
    one, other = asked.domain, agreed.domain
    assert isinstance(one, DateDomain) and isinstance(other, DateDomain)
    assert isinstance(asked.settings, DateSettings) and isinstance(agreed.settings, DateSettings)
    if other.unit not in MADE_OF[one.unit]:
        yield f'unit is "{one.unit}", which is not made of the dictionary\'s whole {other.unit}s'
    elif one.first_day(0) != other.first_day(0):
        yield f"min and unit make it start on {one.first_day(0)}, and the dictionary's on {other.first_day(0)}"
    elif one.first_day(one.size) != other.first_day(other.size):
        yield (
            f"max and unit make it end before {one.first_day(one.size)}, "
            f"and the dictionary's before {other.first_day(other.size)}"
        )
    elif asked.settings.max.year != agreed.settings.max.year:  # it decides the century of a year of two digits
        yield unequal("max", asked.settings.max, agreed.settings.max)


def _in_categories(asked: Column, agreed: Column) -> Iterator[str]:
    one, other = asked.settings, agreed.settings
    assert isinstance(one, CategorySettings) and isinstance(other, CategorySettings)
    if _zip_level(one) is None or _zip_level(other) is None:
        lines, agreed_lines = _lines(one), _lines(other)
        key = "values" if one.values is not None else "hierarchy"
        if added := lines - agreed_lines:
            yield f"{key} has {_line(min(added))}, and the dictionary has not"
        elif dropped := agreed_lines - lines:
            yield f"{key} lacks the dictionary's {_line(min(dropped))}"
    if (level := level_of(one)) < (agreed_level := level_of(other)):
        yield unequal("finest", level, agreed_level)
    if (spelling := _spelling(asked)) != (agreed_spelling := _spelling(agreed)):
        yield unequal("spelling", spelling, agreed_spelling)


def _lines(settings: CategorySettings) -> set[tuple[str, ...]]:
    """In no order, since a value's place in the list changes neither its name nor its parents."""
    if settings.values is not None:
        return {(value, ROOT) for value in settings.values}
    return set(map(tuple, settings.hierarchy or []))


def _line(line: tuple[str, ...]) -> str:
    return quoted(";".join(line[:-1]))


def _spelling(column: Column) -> str:
    assert isinstance(column.domain, CategoryDomain) and isinstance(column.settings, CategorySettings)
    return column.settings.spelling or Lookup(column.domain, None).spelling


def _zip_level(settings: CategorySettings) -> int | None:
    """The level at which the lines start, if they are the built-in ZIP codes."""
    level = _ZIP_LEVELS.get(len(settings.hierarchy or [])) if settings.spelling == "zip" else None
    return level if level is not None and settings.hierarchy == zip_lines(level) else None
