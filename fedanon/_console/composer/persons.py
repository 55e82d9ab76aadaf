"""The part of the form that says who is included, from which day their time counts, and in how much detail."""

from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any, get_args

from fedanon._console.fields import Choices, Lines, Parsed, Sheet, boxes, choice, columns, day, filled, lines, number
from fedanon.core.errors import InputError
from fedanon.core.release.timeline_words import day_zero
from fedanon.core.spec.coarsening import differences, level_of
from fedanon.core.spec.column import CategorySettings, Column, make_column
from fedanon.core.spec.dictionary import Dictionary
from fedanon.core.spec.domain import CategoryDomain, DateDomain, NumberDomain, Unit, plain

MOST_BOXES = 100  # a category with more values and groups gets a field to type them in
_ROUND = (2, 5, 7, 10, 20, 25, 30, 50, 100, 365, 1000)


def names_in(domain: CategoryDomain) -> list[str]:
    """What a condition can list: the groups, widest first, and then the values."""
    return list(dict.fromkeys(name for level in domain.names[-2::-1] for name in level))


class Persons:
    def __init__(self, dictionary: Dictionary) -> None:
        self._dictionary = dictionary

    def fields(self) -> dict[str, Any]:
        dictionary, fields = self._dictionary, {}
        if dictionary.cohorts:
            agreed = [(name, name) for name in dictionary.cohorts]
            fields["cohort"] = choice("An agreed cohort", "None", agreed, "in place of the conditions below")
        if sets := dictionary.timeline.sets:
            index = dictionary.timeline.index
            usual = f" Unless you choose, columns count from {day_zero(index)}." if index else ""
            firsts = [(name, events.label or name) for name, events in sets.items()]
            hint = f"Whoever has none is left out.{usual}"
            fields["index.events"] = boxes("Day zero is each person's first of", firsts, hint)
            dates = [(one.source, one.settings.label or name) for name, one in _dates(dictionary)]
            fields |= {"index.column": choice("Or their own date", "None", dates)} if dates else {}
            fields["index.date"] = day("Or one day for everyone")
            fields["index.observed_before"] = Parsed("Days observed before it", number, description="at least")
        for name, label in columns(dictionary):
            fields |= _condition_fields(name, label, dictionary.columns[name])
        return fields

    def document(self, sheet: Sheet) -> dict[str, Any]:
        """The cohort and the index."""
        conditions = filled(
            (name, filled((key, sheet[f"{key}.{name}"]) for key in ("min", "max", "in")))
            for name in self._dictionary.columns
        )
        if sheet["cohort"] and conditions:
            raise InputError("Choose either an agreed cohort, or conditions of your own.")
        return filled([("index", self._index(sheet)), ("cohort", sheet["cohort"] or conditions)])

    def _index(self, sheet: Sheet) -> dict[str, Any]:
        chosen = filled((key, sheet[f"index.{key}"]) for key in ("events", "column", "date"))
        if len(chosen) > 1:
            raise InputError("Choose day zero in one way only: by events, or by a date.")
        origin = {key.replace("column", "date"): value for key, value in chosen.items()}
        if (before := sheet["index.observed_before"]) is None:
            return origin
        if not (origin := origin or self._dictionary.document.get("index", {})):
            raise InputError("Days observed before it: choose day zero too.")
        return origin | {"observed_before": before}

    def columns_in(self, cohort: str | dict[str, Any] | None) -> list[str]:
        """Those that a release must declare for this cohort."""
        return list(self._dictionary.document["cohorts"].get(cohort, ()) if isinstance(cohort, str) else cohort or ())


def _dates(dictionary: Dictionary) -> Iterator[tuple[str, Column]]:
    """The columns that are a date in the persons' own table."""
    for name, column in dictionary.columns.items():
        if column.settings.type == "date" and column.own_sources and not column.over_all_rows:
            yield name, column


def _condition_fields(name: str, label: str, column: Column) -> dict[str, Any]:
    if isinstance(domain := column.domain, CategoryDomain):
        if sum(map(len, domain.names[:-1])) <= MOST_BOXES:
            return {f"in.{name}": boxes(f"{label} is one of", [(one, one) for one in names_in(domain)])}
        return {f"in.{name}": Lines(f"{label} is one of", lines, description="a value or group on each line")}
    ends = {f"min.{name}": f"{label} from", f"max.{name}": f"{label} up to"}
    return {key: day(text) if isinstance(domain, DateDomain) else Parsed(text, number) for key, text in ends.items()}


def detail_fields(dictionary: Dictionary) -> dict[str, Any]:
    """For each column, the coarser readings that the sites accept."""
    coarser = ((name, label, list(_coarser(name, dictionary))) for name, label in columns(dictionary))
    return {f"detail.{name}": choice(label, "As agreed", own) for name, label, own in coarser if own}


def in_detail(sheet: Sheet, name: str) -> dict[str, Any]:
    """The key that the chosen reading sets in the column's table."""
    return _key(chosen) if (chosen := sheet[f"detail.{name}"]) else {}


def _key(chosen: str) -> dict[str, Any]:
    key, _, value = chosen.partition(" ")
    return {key: value if key == "unit" else number(value)}


def _coarser(name: str, dictionary: Dictionary) -> Iterator[tuple[str, str]]:
    agreed = dictionary.columns[name]
    if isinstance(domain := agreed.domain, NumberDomain):
        for chosen, words in _wider_bins(domain):
            with suppress(InputError):
                table = dictionary.tables[name] | {"role": "statistic", "strata": []} | _key(chosen)
                if not any(differences(make_column(name, table, None, in_dictionary=True), agreed)):
                    yield chosen, words
    elif isinstance(agreed.settings, CategorySettings):
        for up, names in enumerate(domain.names[1:-1], 1):
            yield f"finest {level_of(agreed.settings) + up}", f"In {len(names):,} groups, such as {names[0]}"


def _wider_bins(domain: NumberDomain) -> Choices:
    if isinstance(domain, DateDomain):
        return [(f"unit {unit}", f"By {unit}") for unit in get_args(Unit) if unit != domain.unit]
    even = [domain.size // bins for bins in range(2, 21) if domain.size % bins == 0]
    steps = [plain(domain.step * Decimal(times)) for times in sorted({*_ROUND, *even}) if 1 < times < domain.size]
    return [(f"step {step}", f"In steps of {step}") for step in steps]
