"""A count: the smallest release, made from a few conditions on the dictionary's columns, and its answer."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

from fedanon.core.errors import InputError, RefusedError
from fedanon.core.outputs.statistics.files import STATISTICS, notes_in_words
from fedanon.core.page.wording import shortened
from fedanon.core.release.load import parse_release
from fedanon.core.spec.column import Column
from fedanon.core.spec.dictionary import Dictionary, defined_by
from fedanon.core.spec.domain import CategoryDomain, DateDomain, NumberDomain
from fedanon.core.spec.fields import as_day
from fedanon.core.spec.limits import MAX_NAME
from fedanon.core.spec.model import quoted, suggestion
from fedanon.core.spec.release import Release
from fedanon.core.text import printable

USUAL_EPSILON = 0.1
_CONDITION = re.compile(r"\s*(?P<name>.+?)\s*(?P<sign>[<>!=]=|[<>=≤≥≠])\s*(?P<value>.*?)\s*", re.DOTALL)
_SIGNS = {"==": "=", "≤": "<=", "≥": ">=", "≠": "!="}


class Cell(NamedTuple):
    """One group's noisy count, with its 95% interval. Without groups, the label is empty."""

    label: str
    value: int
    low: int
    high: int


@dataclass(frozen=True)
class Counted:
    """`unit` is "persons" where each counts once, and else "rows". `fetch` gives the signed files of the `request`."""

    cells: list[Cell]
    unit: str
    epsilon: float
    request: bytes
    warnings: list[str]


def count_release(
    dictionary: Dictionary, where: Sequence[str], by: str | None, epsilon: float, sites_per_person: int
) -> Release:
    """For those who meet every condition, such as `age>=80` or `ward=medical,surgical`."""
    cohort: dict[str, dict[str, Any]] = {}
    for text in where:
        if not (found := _CONDITION.fullmatch(text)) or not found["value"]:
            raise InputError(f'{quoted(text)} is no condition. Write one such as "age>=80" or "sex=F", in quotes.')
        column, sign = _column(dictionary, found["name"]), _SIGNS.get(found["sign"], found["sign"])
        own = cohort.setdefault(column.name, {})
        if own.keys() & (keys := _keys(column, sign, found["value"])).keys():
            raise InputError(f"{quoted(text)} limits {column.name} a second time in the same way. Keep one.")
        own |= keys
    groups = [_column(dictionary, by).name] if by else []
    question = "count" + f" where {' and '.join(where)}" * bool(where) + f" by {by}" * bool(by)
    document = {
        "name": shortened(printable(question), MAX_NAME),
        **({"cohort": cohort} if cohort else {}),
        **count_document([*cohort, *groups], groups, epsilon, sites_per_person),
    }
    return parse_release(json.dumps(defined_by(dictionary, document)).encode())


def count_document(read: list[str], groups: list[str], epsilon: float, sites_per_person: int) -> dict[str, Any]:
    """The columns and the output of its release file. `read` are those of the conditions and the groups."""
    query = {"name": "count", "kind": "count", "by": groups}
    statistics = {"epsilon": epsilon, "sites_per_person": sites_per_person, "on_allowance": True, "query": [query]}
    return {"columns": {name: {"role": "statistic"} for name in read}, "statistics": statistics}


def counted_in(files: Mapping[str, bytes], request: bytes) -> Counted:
    """Raises RefusedError if the answer is withheld."""
    document = json.loads(files[STATISTICS])
    [query] = document["queries"]
    if "withheld" in query:
        raise RefusedError(f"The count is withheld: {query['withheld']}")
    cells = [Cell("".join(cell["key"]), cell["value"], *cell["interval"]) for cell in query["cells"]]
    warnings = [f"{text[0].upper()}{text[1:]}" for text in query.get("warnings", ())]
    notes = json.loads(files["manifest.json"])["notes"]
    return Counted(
        cells, document["counts"], document["epsilon"], request, warnings + notes_in_words(notes["statistics"])
    )


def _column(dictionary: Dictionary, name: str) -> Column:
    if name not in dictionary.columns:
        raise InputError(f"The dictionary has no column {quoted(name)}. {suggestion(name, dictionary.columns)}")
    return dictionary.columns[name]


def _keys(column: Column, sign: str, text: str) -> dict[str, Any]:
    """A condition as `[cohort]` has it, whose limits include their ends."""
    domain = column.domain
    if isinstance(domain, CategoryDomain):
        return {"in": _values(column.name, domain, sign, text)}
    if domain.stepped and not isinstance(domain, DateDomain) and sign not in ("<", ">="):
        raise InputError(
            f"{column.name} is read in bins such as {domain.label(0)}, which cannot tell a value from one just over "
            f"it. Write >= or <, as in {column.name}>={domain.edge(min(1, domain.size - 1))}."
        )
    if sign == "!=":
        raise InputError(f"{column.name} takes =, <, <=, > or >=. Ask for each side by itself.")
    limit = _limit(column.name, domain, text, nudge={"<": -1, ">": 1}.get(sign, 0))
    return {key: limit for key, signs in (("min", ">="), ("max", "<=")) if sign in signs}


def _values(name: str, domain: CategoryDomain, sign: str, text: str) -> list[str]:
    known = [value for level in domain.names[:-1] for value in level]
    listed = [text] if text in known else [value.strip() for value in text.split(",")]
    if sign not in ("=", "!="):
        raise InputError(f"{name} has no order. Use = or !=, with one value or several between commas.")
    if unknown := [value for value in listed if value not in known]:
        raise InputError(f"{quoted(unknown[0])} is no value of {name}. {suggestion(unknown[0], known)}")
    if sign == "=":
        return listed
    lines = zip(
        *([names[place] for place in own] for names, own in zip(domain.names, domain.ancestors, strict=True)),
        strict=True,
    )
    return [line[0] for line in lines if not set(line) & set(listed)]


def _limit(name: str, domain: NumberDomain, text: str, nudge: int) -> str | float:
    """The value, or with a `nudge` the next that the column can tell from it."""
    if isinstance(domain, DateDomain):
        try:
            day: date = as_day(text)
        except ValueError:
            raise InputError(f"{name} is a date. Compare it with a day such as 2024-01-31.") from None
        return (day + timedelta(nudge)).isoformat()
    if not re.fullmatch(r"-?[0-9]{1,15}(\.[0-9]{1,9})?", text):
        raise InputError(f"{name} is a number. Compare it with one such as 80 or 6.5.")
    number = Decimal(text).normalize()
    least = Decimal(1).scaleb(min(0, *(int(one.as_tuple().exponent) for one in (number, domain.minimum, domain.step))))
    return float(number + nudge * least)
