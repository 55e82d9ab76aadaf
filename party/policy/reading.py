"""Which columns a release may read, how finely, and how it may tell persons apart."""

from collections.abc import Iterator
from typing import Literal, get_args

from pydantic import Field

from fedanon.core.outputs.base import Demands
from fedanon.core.spec.coarsening import MADE_OF, level_of
from fedanon.core.spec.column import CategorySettings, Column, DateSettings, Derivation, NumberSettings, Take
from fedanon.core.spec.domain import Unit
from fedanon.core.spec.folding import heading_key
from fedanon.core.spec.model import Strict, quoted
from fedanon.core.spec.release import Release
from fedanon.core.spec.view import exact

Role = Literal["quasi", "sensitive", "statistic", "order", "confirm", "match"]


def roles_needed(release: Release, demands: list[Demands]) -> list[tuple[str, Role]]:
    """Each column that a release reads, with each role that a policy must give it."""
    uses: list[tuple[str, Role]] = []
    uses += [(name, column.role) for column in release.columns.values() for name in column.sources]
    uses += [(name, role) for demand in demands for column, role in demand.columns for name in column.sources]
    if release.person and release.person.order_by:
        uses.append((release.person.order_by, "order"))
    if release.person and any(demand.links_persons for demand in demands):
        purpose: Role = "match" if release.match else "confirm"
        uses += [(name, purpose) for name in release.person.compared]
    return list(dict.fromkeys(uses))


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

    def lack_among_several(self, column: Column) -> str | None:
        """What it also needs beside another column from its source: steps of 5 and 6 together single out the 5."""
        settings = column.settings
        if isinstance(settings, NumberSettings) and self.step and exact(settings.step or 1) % exact(self.step):
            return f"a whole multiple of step = {self.step:g}"
        if isinstance(settings, DateSettings) and self.unit and self.unit not in MADE_OF[settings.unit]:
            return f"a unit that is made of whole {self.unit}s"
        return None


class ReadingPolicy(Strict):
    """Columns go by the name that is read, whatever the release calls the result."""

    columns: dict[str, list[Role]] = Field(default={})
    finest: dict[str, Finest] = Field(default={})
    takes: list[Take] = Field(default=[])
    derived: list[Derivation] = Field(default=[])
    cohort: list[str] = Field(default=[])
    person: str | None = None
    scopes: list[Literal["federation", "site", "matched"]] = Field(default=["federation"])

    def to_columns(self, release: Release, demands: list[Demands]) -> Iterator[str]:
        """Objections to the columns that are read."""
        for name, role in roles_needed(release, demands):
            if role not in self.columns.get(name, ()):
                yield f'{name} may not have the role "{role}"'
        for column in release.columns.values():
            if column.settings.take and column.settings.take not in self.takes:
                yield f'{column.name} has take = "{column.settings.take}", which the policy\'s `takes` lacks'
            if column.derivation and column.derivation not in self.derived:
                yield f'{column.name} is derived by "{column.derivation}", which the policy\'s `derived` lacks'
        yield from self._to_detail(release)
        for name in dict.fromkeys(name for condition in release.cohort for name in condition.column.sources):
            if name not in self.cohort:
                yield f"{name} may not decide a cohort, since the policy's `cohort` lacks it"

    def _to_detail(self, release: Release) -> Iterator[str]:
        """Names match as loosely as headings do, or another spelling would reach a column and miss its limit."""
        for name, finest in self.finest.items():
            key = heading_key(name)
            if key not in map(heading_key, self.columns):  # a slip would leave the column that was meant unlimited
                yield f"the policy's finest names {quoted(name)} and its columns do not, which the site must correct"
            readers = [column for column in release.columns.values() if key in map(heading_key, column.sources)]
            for column in readers:
                if lack := finest.lack(column):
                    yield f"{column.name} needs {lack}"
                elif len(readers) > 1 and (lack := finest.lack_among_several(column)):
                    yield f"{column.name} needs {lack}, since another column reads {name} too"

    def to_person(self, release: Release) -> Iterator[str]:
        """Objections to `[person]`, or to its absence."""
        person = release.person
        if (person and person.id) != self.person:
            yield f'it must have [person] with id = "{self.person}"' if self.person else "[person] is not allowed"
        elif person and person.scope not in self.scopes:
            yield f'scope = "{person.scope}" is not allowed'
