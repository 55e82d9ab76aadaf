"""From the composer's form to a release file's text. The ordinary loader then reads it, and holds every rule.

A key that is declared with an `Ask` gets its field by itself. Only what is chosen for each column or query is here.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, get_args

import tomlkit
from werkzeug.datastructures import MultiDict

from fedanon.core import outputs
from fedanon.core.errors import InputError
from fedanon.core.outputs.statistics.queries import KINDS
from fedanon.core.spec.dictionary import Dictionary
from fedanon.core.spec.keys import Ask
from fedanon.core.spec.model import quoted
from fedanon.core.spec.view import Rules

Form = MultiDict[str, str]
Table = dict[str, Any]

TABLES = ("view", "statistics", "synthetic")
MOST_QUERIES = 50
KIND_WORDS = {
    "count": "Count of persons",
    "sum": "Sum",
    "mean": "Mean",
    "variance": "Variance",
    "quantile": "Quantiles",
    "ranges": "Counts in any range",
    "survival": "Survival curve",
    "hazards": "Hazard ratios",
    "logistic": "Odds ratios",
}
_QUERY_COLUMNS, _QUERY_LISTS = ("column", "time", "event"), ("by", "covariates")


@dataclass(frozen=True)
class Asked:
    """A key of an output's table, as a field of the form."""

    key: str
    name: str
    ask: Ask
    type: Any
    is_required: bool

    @property
    def is_box(self) -> bool:
        return self.type is bool or bool(self.ask.ticked)

    @property
    def choices(self) -> list[tuple[str, str]]:
        return [(value, value) for value in get_args(self.type) if isinstance(value, str)]

    def value(self, form: Form) -> object:
        """None or "" leaves the key out."""
        text = _text(form, self.name)
        if self.is_box:
            return (text and self.ask.ticked) if self.ask.ticked else bool(text)
        if self.is_required and not text:
            raise InputError(f'Fill in "{self.ask.label}".')
        return text if self.choices else number(text, self.ask.label)


def asked_of(table: str) -> list[Asked]:
    """The fields for the keys of an output's table."""
    model = next(kind.keys.table for kind in outputs.KINDS if kind.table == table)
    return [
        Asked(name, key.ask.name or f"{table}.{name}", key.ask, field.annotation, field.is_required())
        for name, key in model.declared().items()
        if key.ask and (field := model.model_fields[name])
    ]


def first_draft(sites: tuple[str, ...], dataset: str) -> Form:
    """The form before anything is typed. A person may be at every site, so that is the safe start."""
    start = {"dataset": dataset, "persons": "10000", "view": "on", "query": "0"}
    start |= {one.name: one.ask.start.format(sites=len(sites)) for table in TABLES for one in asked_of(table)}
    return MultiDict([*start.items(), *(("site", site) for site in sites)])


def release_text(form: Form, dictionary: Dictionary, dictionary_name: str) -> str:
    """A release file that takes its definitions from the dictionary of this name."""
    if not (name := _text(form, "name")):
        raise InputError("Give the release a name.")
    if not any(form.get(output) for output in TABLES):
        raise InputError("Choose what to publish: a table, statistics or synthetic data.")
    cohort = _filled({column: _condition(form, column, dictionary) for column in dictionary.columns})
    statistics = _statistics(form) if form.get("statistics") else {}
    synthetic = _synthetic(form) if form.get("synthetic") else {}
    columns = _view_columns(form, dictionary) if form.get("view") else {}
    for column in (*cohort, *_columns_read(statistics), *synthetic.get("columns", [])):
        columns.setdefault(column, {"role": "statistic"})
    document = {
        "format": 2,
        "name": name,
        "purpose": _text(form, "purpose").replace("\r\n", "\n"),
        "dictionary": dictionary_name,
        "study": _filled({key: _text(form, key) for key in ("investigator", "ethics", "recipient", "date")}),
        "cohort": cohort,
        "columns": columns,
        "view": _view(form, columns) if form.get("view") else {},
        "statistics": statistics,
        "synthetic": synthetic,
    }
    return tomlkit.dumps(_filled(document))


def number(text: str, what: str) -> int | float | None:
    """None for an empty field. A comma is refused, since it can stand for thousands or for decimals."""
    if not (text := text.strip()):
        return None
    if re.fullmatch(r"-?[0-9]{1,15}", text):
        return int(text)
    if re.fullmatch(r"-?([0-9]{1,15}(\.[0-9]*)?|\.[0-9]+)([eE]-?[0-9]{1,2})?", text):
        return float(text)
    raise InputError(f"{what}: {quoted(text)} is not a number. Write it as in 1500 or 0.5.")


def _view_columns(form: Form, dictionary: Dictionary) -> dict[str, Table]:
    columns: dict[str, Table] = {}
    for name in dictionary.columns:
        if role := _text(form, f"role.{name}"):
            columns[name] = {"role": role}
        if role == "quasi" and (strata := _text(form, f"strata.{name}")):
            is_category = dictionary.columns[name].settings.type == "category"
            columns[name]["strata"] = is_category or [_limit(one, name, dictionary) for one in _items(strata)]
    if not any(table["role"] == "quasi" for table in columns.values()):
        raise InputError('For the table, mark at least one column as "could identify".')
    return columns


def _view(form: Form, columns: dict[str, Table]) -> Table:
    sensitive = [name for name, table in columns.items() if table["role"] == "sensitive"]
    follows = _text(form, "follows")  # which brings the other settings of its series
    left_out = [*(() if sensitive else Rules.model_fields), *(("means", "persons") if follows else ())]
    view = _keys(form, "view", *left_out) | {"follows": follows}
    linked = [name for name in sensitive if form.get(f"together.{name}")]
    return _filled(view) | ({"together": [linked] if len(linked) > 1 else []} if len(sensitive) > 1 else {})


def _condition(form: Form, name: str, dictionary: Dictionary) -> Table:
    limits = {end: _limit(_text(form, f"{end}.{name}"), name, dictionary) for end in ("min", "max")}
    typed = [value.strip() for text in form.getlist(f"in.{name}") for value in text.splitlines()]
    return _filled(limits | {"in": [value for value in typed if value]})


def _statistics(form: Form) -> Table:
    rows = form.getlist("query")[:MOST_QUERIES]
    queries = [_query(form, row, place) for place, row in enumerate(rows, 1) if _text(form, f"kind.{row}")]
    if not queries:
        raise InputError("For the statistics, choose the kind of at least one question.")
    return _keys(form, "statistics") | {"query": queries}


def _synthetic(form: Form) -> Table:
    if not (columns := form.getlist("synthetic.columns")):
        raise InputError("For the synthetic data, choose its columns.")
    return _keys(form, "synthetic") | {"columns": columns}


def _keys(form: Form, table: str, *left_out: str) -> Table:
    return _filled({one.key: one.value(form) for one in asked_of(table) if one.key not in left_out})


def _query(form: Form, row: str, place: int) -> Table:
    """Only the keys that its kind takes, since the fields of other kinds keep what was typed there."""
    kind = _text(form, f"kind.{row}")
    keys = ("by", *(KINDS[kind].keys if kind in KINDS else ()))
    query: Table = {"name": _text(form, f"title.{row}") or f"{kind}_{place}", "kind": kind}
    query |= {key: _text(form, f"{key}.{row}") for key in _QUERY_COLUMNS if key in keys}
    query |= {key: form.getlist(f"{key}.{row}") for key in _QUERY_LISTS if key in keys}
    if "event_is" in keys:
        query["event_is"] = _text(form, f"event_is.{row}")
    if "q" in keys:
        query["q"] = [number(one, "Quantiles") for one in _items(_text(form, f"q.{row}"))]
    return _filled(query)


def _columns_read(statistics: Table) -> Iterator[str]:
    for query in statistics.get("query", []):
        yield from (query[key] for key in _QUERY_COLUMNS if key in query)
        yield from (name for key in _QUERY_LISTS for name in query.get(key, []))


def _limit(text: str, name: str, dictionary: Dictionary) -> str | int | float | None:
    return text if dictionary.columns[name].settings.type == "date" else number(text, name)


def _items(text: str) -> list[str]:
    """A comma parts them only before a space, so that 0,5 is refused and not read as two."""
    return [item for item in re.split(r"[,;]?\s+|;", text) if item]


def _text(form: Form, key: str) -> str:
    return form.get(key, "").strip()


def _filled(table: Table) -> Table:
    return {key: value for key, value in table.items() if value not in (None, "", [], {})}
