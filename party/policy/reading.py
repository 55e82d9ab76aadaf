"""Which columns a release may read, how finely, and how it may tell persons apart."""

from collections.abc import Iterator
from typing import Literal, get_args

from pydantic import Field

from fedanon.core.parts.base import Demands
from fedanon.core.spec.coarsening import level_of
from fedanon.core.spec.column import CategorySettings, Column, DateSettings, Derivation, NumberSettings, Take
from fedanon.core.spec.domain import Unit
from fedanon.core.spec.model import Strict
from fedanon.core.spec.release import Release

Role = Literal["quasi", "sensitive", "statistic", "order", "confirm"]


class Finest(Strict):
    """The most detail in which a column may be read, as a number, a date or a category. Other types are refused."""

    step: float | None = Field(default=None, gt=0)
    unit: Unit | None = None
    level: int | None = Field(default=None, ge=0)

    def lack(self, column: Column) -> str | None:
        """What the column needs and does not have."""
        settings, units = column.settings, get_args(Unit)
        if isinstance(settings, NumberSettings) and self.step is not None:
            return f"step = {self.step:g} or more" if (settings.step or 1) < self.step else None
        if isinstance(settings, DateSettings) and self.unit is not None:
            return f'unit = "{self.unit}" or longer' if units.index(settings.unit) < units.index(self.unit) else None
        if isinstance(settings, CategorySettings) and self.level is not None:
            return f"finest = {self.level} or more" if level_of(settings) < self.level else None
        return f'a type other than "{settings.type}"'


class ReadingPolicy(Strict):
    """Columns go by the name that is read, whatever the release calls the result."""

    columns: dict[str, list[Role]] = Field(default={})
    finest: dict[str, Finest] = Field(default={})
    takes: list[Take] = Field(default=[])
    derived: list[Derivation] = Field(default=[])
    cohort: list[str] = Field(default=[])
    person: str | None = None
    scopes: list[Literal["federation", "site"]] = Field(default=["federation"])

    def to_columns(self, release: Release, demands: list[Demands]) -> Iterator[str]:
        """Objections to the columns that are read."""
        uses = [(name, column.role) for column in release.columns.values() for name in column.sources]
        uses += [(name, role) for demand in demands for column, role in demand.columns for name in column.sources]
        order = release.person and release.person.order_by
        for name, role in dict.fromkeys([*uses, (order, "order")] if order else uses):
            if role not in self.columns.get(name, ()):
                yield f'{name} may not have the role "{role}"'
        if release.person and any(demand.links_persons for demand in demands):
            for name in release.person.confirm:
                if "confirm" not in self.columns.get(name, ()):
                    yield f'{name} may not have the role "confirm"'
        for column in release.columns.values():
            if column.settings.take and column.settings.take not in self.takes:
                yield f'{column.name} has take = "{column.settings.take}", which is not allowed'
            if column.derivation and column.derivation not in self.derived:
                yield f'{column.name} is derived by "{column.derivation}", which is not allowed'
            for name in column.sources:
                if (finest := self.finest.get(name)) and (lack := finest.lack(column)):
                    yield f"{column.name} needs {lack}"
        for name in dict.fromkeys(name for condition in release.cohort for name in condition.column.sources):
            if name not in self.cohort:
                yield f"{name} may not decide a cohort"

    def to_person(self, release: Release) -> Iterator[str]:
        """Objections to `[person]`, or to its absence."""
        person = release.person
        if (person and person.id) != self.person:
            yield f'it must have [person] with id = "{self.person}"' if self.person else "[person] is not allowed"
        elif person and person.scope not in self.scopes:
            yield f'scope = "{person.scope}" is not allowed'
