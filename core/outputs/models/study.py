"""A release's models and first tables, with their columns looked up. Bad input is refused here."""

import math
import re
from dataclasses import dataclass
from functools import lru_cache

from fedanon.core.errors import InputError
from fedanon.core.outputs.models.settings import KINDS, Kind, ModelSettings, OnThreeSeats, settings_of
from fedanon.core.outputs.models.terms import Level, Number, Term, column_of, number_of, terms_of
from fedanon.core.outputs.statistics.persons import can_count_once
from fedanon.core.spec.column import Column
from fedanon.core.spec.domain import CategoryDomain
from fedanon.core.spec.event import event_code
from fedanon.core.spec.model import quoted
from fedanon.core.spec.release import Release

MOST_GROUPS = 36
MOST_CELLS = 4000


@dataclass(frozen=True, eq=False)
class Regression:
    """A linear or Poisson model has an `outcome`, and the others an `event`."""

    name: str
    kind: Kind
    terms: tuple[Term, ...]
    covariates: tuple[str, ...]  # as the file spells them
    outcome: Number | None
    event: Level | None
    time: Number | None
    entry: Number | None

    @property
    def explains(self) -> Column:
        """The column of its outcome or event."""
        explained = self.outcome or self.event
        assert explained is not None
        return explained.column

    @property
    def numbers(self) -> list[Number]:
        """Those whose centre and scale must be found."""
        return [*(number for term in self.terms for number in term.numbers), *filter(None, [self.outcome])]

    @property
    def columns(self) -> list[Column]:
        times = [number.column for number in (self.time, self.entry) if number]
        return list(dict.fromkeys([self.explains, *times, *(one for term in self.terms for one in term.columns)]))


@dataclass(frozen=True, eq=False)
class FirstTable:
    name: str
    described: tuple[Number | Column, ...]  # numbers and categories
    by: tuple[Column, ...]
    kind: Kind = "table"

    @property
    def widening(self) -> float:
        """Its columns' blur is so many times the usual, or each further column would tell again of the same row."""
        return math.sqrt(max(len(self.described) / 4, 1))

    @property
    def shape(self) -> tuple[int, ...]:
        """Of its groups. Missing is each column's last value."""
        return tuple(column.domain.size + 1 for column in self.by)

    @property
    def columns(self) -> list[Column]:
        return [*self.by, *(one.column if isinstance(one, Number) else one for one in self.described)]


Model = Regression | FirstTable


@dataclass(frozen=True, eq=False)
class Study:
    models: tuple[Model, ...]

    @property
    def regressions(self) -> list[Regression]:
        return [model for model in self.models if isinstance(model, Regression)]

    @property
    def columns(self) -> list[Column]:
        return list(dict.fromkeys(column for model in self.models for column in model.columns))

    @property
    def numbers(self) -> list[Column]:
        """The columns whose values are used as they are read, and not by their bins."""
        used = [one for model in self.regressions for one in (*model.numbers, model.time, model.entry)]
        described = [one for model in self.models if isinstance(model, FirstTable) for one in model.described]
        return list(dict.fromkeys(one.column for one in (*used, *described) if isinstance(one, Number)))


@lru_cache(maxsize=4)
def study_of(release: Release) -> Study:
    models, stems = list[Model](), dict[str, str]()
    for settings in settings_of(release):
        place = f"model {quoted(settings.name)}"
        if (stem := stem_of(settings.name).lower()) in stems:
            raise InputError(f"{place}: its file would be that of {quoted(stems[stem])}. Give it another name.")
        stems[stem] = settings.name
        _check_keys(place, settings)
        models.append((_table if settings.kind == "table" else _regression)(place, settings, release))
    return Study(tuple(models))


def counts_persons(release: Release) -> bool:
    """Whether it links persons, to count how many the regressions' rows are."""
    is_seated = not isinstance(settings_of(release), OnThreeSeats)
    return is_seated and can_count_once(release) and bool(study_of(release).regressions)


def stem_of(name: str) -> str:
    """A model's name as it stands in the names of its files."""
    return re.sub(r"[^A-Za-z0-9_-]+", "-", name).strip("-")[:100] or "model"


def _check_keys(place: str, settings: ModelSettings) -> None:
    kind = KINDS[settings.kind]
    takes = f"A {kind.title} needs {' and '.join(kind.needs)}"
    for key in sorted(settings.model_fields_set - {"name", "kind", *kind.needs, *kind.may_have}):
        raise InputError(f"{place}: {key} does not go with this kind. Remove it. {takes}.")
    for key in kind.needs:
        if not getattr(settings, key):
            raise InputError(f"{place}: {key} is missing. {takes}.")


def _regression(place: str, settings: ModelSettings, release: Release) -> Regression:
    def number(key: str) -> Number | None:
        if (text := getattr(settings, key)) is None:
            return None
        found = number_of(f"{place}, {key}", text, release.columns)
        if found.form and settings.kind != "linear":
            raise InputError(f"{place}, {key}: only a linear model's outcome has a logarithm. Name the column alone.")
        if settings.kind == "poisson" and found.span[0] < 0:
            raise InputError(f"{place}, {key}: {text} can be negative. Give it a min of 0 or more.")
        return found

    event = None
    if settings.event:
        column = column_of(f"{place}, event", settings.event, release.columns)
        event = Level(column, event_code(column, settings.event_is, place))
    terms = terms_of(f"{place}, covariates", settings.covariates, release.columns)
    outcome, time, entry = number("outcome"), number("time"), number("entry")
    model = Regression(settings.name, settings.kind, terms, tuple(settings.covariates), outcome, event, time, entry)
    if len({model.explains, *(one.column for one in (time, entry) if one)}) < 1 + bool(time) + bool(entry):
        raise InputError(f"{place}: one column is named for two of outcome, event, time and entry. Give each its own.")
    for column in (model.explains, *([time.column] if time and settings.kind == "cox" else [])):
        if any(column in term.columns for term in terms):
            raise InputError(f"{place}, covariates: {column.name} is the model's outcome. Leave it out of them.")
    return model


def _table(place: str, settings: ModelSettings, release: Release) -> FirstTable:
    names = [*settings.by, *settings.columns]
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"{place}: {quoted(name)} is named twice in columns and by. Name it once.")
    if clash := {"column", "statistic", "value", "blur", "note"} & set(settings.by):
        raise InputError(f"{place}, by: the table's file uses the name {min(clash)} itself. Rename the column.")
    columns = [column_of(f"{place}, columns", name, release.columns) for name in settings.columns]
    described = tuple(
        one if isinstance(one.domain, CategoryDomain) else number_of(f"{place}, columns", one.name, release.columns)
        for one in columns
    )
    by = tuple(column_of(f"{place}, by", name, release.columns) for name in settings.by)
    if (groups := math.prod(column.domain.size for column in by)) > MOST_GROUPS:
        raise InputError(f"{place}, by: makes {groups:,} groups, and the limit is {MOST_GROUPS}. Use coarser columns.")
    if (cells := groups * sum(4 if isinstance(one, Number) else one.domain.size + 1 for one in described)) > MOST_CELLS:
        raise InputError(f"{place}: has {cells:,} cells, and the limit is {MOST_CELLS:,}. Use coarser columns.")
    return FirstTable(settings.name, described, by)
