"""What a site lets a release do with one of its data sets. Whatever is not allowed is refused.

The keys here hold for every output. Each output's settings.py declares the keys that bound it alone. A field's
`description` and `examples` are for a new node file.
"""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, get_args

from pydantic import Field, create_model, model_validator

from fedanon.core.outputs import KINDS, is_count, outputs_of, seated
from fedanon.core.outputs.base import Demands
from fedanon.core.spec.coarsening import MADE_OF, level_of
from fedanon.core.spec.column import CategorySettings, Column, DateSettings, Derivation, NumberSettings, Take
from fedanon.core.spec.domain import Unit
from fedanon.core.spec.keys import Limit, keys_in, values_in
from fedanon.core.spec.model import Strict, quoted
from fedanon.core.spec.release import Release, Scope
from fedanon.core.spec.spelling import heading_key
from fedanon.core.spec.view import exact
from fedanon.party.books.budget import Accounting, Budget

THREE_SEATS = (
    "the roster has three seats, where one trustee with altered software could read every row. Either have a fourth "
    "added with `fedanon roster amend --checked`, or with `--add` and the card of a trustee without data, "
    "or accept three with the line require_four_seats = false"
)
NO_PERSON = (
    'it does not say who counts as one patient. The site must add the line person = "COLUMN", with the column of the '
    "patient's id, or one_row_per_person = true if each row is a different patient"
)
UNLINKED = (
    "persons are not linked, so a patient of two sites would count twice. Link them with scope = "
    '"federation" or "matched" under [person]. Or the site adds the line shares_patients = false if none of its '
    'patients is at another site, or allows this with "site" in its scopes'
)

Role = Literal["quasi", "sensitive", "statistic", "order", "confirm", "match"]


def roles_needed(release: Release) -> list[tuple[str, Role]]:
    """Each column that a release reads, with each role that a policy must give it."""
    demands = [output.demands for output in outputs_of(release)]
    uses: list[tuple[str, Role]] = [(name, one.role) for one in release.columns.values() for name in one.sources]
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
        if column.reduction == "flag" and self.unit is not None:  # its window is all that it shows of a date
            return None
        return f'a type other than "{settings.type}"'

    def lack_among_several(self, column: Column) -> str | None:
        """What it also needs beside another column from its source: steps of 5 and 6 together single out the 5."""
        settings = column.settings
        if isinstance(settings, NumberSettings) and self.step and exact(settings.step or 1) % exact(self.step):
            return f"a whole multiple of step = {self.step:g}"
        if isinstance(settings, DateSettings) and self.unit and self.unit not in MADE_OF[settings.unit]:
            return f"a unit that is made of whole {self.unit}s"
        return None


class _Reading(Strict):
    """Columns go by the name that is read, whatever the release calls the result."""

    columns: dict[str, list[Role]] = Field(default={})
    person: str | None = Field(
        default=None,
        description="the column of the patient's id, which every release must name in [person]",
        examples=['"patient_id"'],
    )
    one_row_per_person: bool = Field(
        default=False, description="in place of person, if each row is a different patient", examples=["true"]
    )
    shares_patients: bool = Field(default=True, description="false says that no patient of this site is at another")
    scopes: list[Scope] = Field(
        default=["federation"], description='add "matched" for local ids. With "site", shared patients count twice'
    )
    takes: list[Take] = Field(
        default=[],
        description='of "min", "max", "count", "first", "last" and "mean": over all of a patient\'s rows',
    )
    derived: list[Derivation] = Field(
        default=[], description='of "flag", "days" and "age_on": columns worked out from others'
    )
    cohort: list[str] = Field(default=[], description="the columns that may decide who is in a study")
    finest: dict[str, Finest] = Field(
        default={}, examples=['{ age = { step = 5 }, admitted = { unit = "month" }, zip = { level = 2 } }']
    )

    @model_validator(mode="after")
    def _counts_persons_one_way(self) -> Self:
        if self.person and self.one_row_per_person:
            raise ValueError("has both person and one_row_per_person. Remove one_row_per_person")
        return self

    def to_columns(self, release: Release) -> Iterator[str]:
        """Objections to the columns that are read."""
        for name, role in roles_needed(release):
            if role not in self.columns.get(name, ()):
                yield f'{name} may not have the role "{role}"'
        for column in release.columns.values():
            if column.settings.take and column.settings.take not in self.takes:
                yield f'{column.name} has take = "{column.settings.take}", which the policy\'s `takes` lacks'
            if column.derivation and column.derivation not in self.derived:
                yield f'{column.name} is derived by "{column.derivation}", which the policy\'s `derived` lacks'
        yield from self._to_detail(release)

    def to_cohort(self, release: Release, on_allowance: bool) -> Iterator[str]:
        """A count on the allowance may be aimed by any column that statistics may read, under its noise."""
        for name in dict.fromkeys(name for condition in release.cohort for name in condition.column.sources):
            if name not in self.cohort and not (on_allowance and "statistic" in self.columns.get(name, ())):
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

    def to_person(self, release: Release, demands: list[Demands]) -> Iterator[str]:
        """Objections to how persons are told apart, within the site and between sites. Else k and ε count visits."""
        person = release.person
        if not (self.person or self.one_row_per_person):
            yield NO_PERSON
        elif (person and person.id) != self.person:
            yield f'it must have [person] with id = "{self.person}"' if self.person else "[person] is not allowed"
        elif (scope := person.scope if person else "site") not in self.scopes:
            if scope != "site":
                yield f'scope = "{scope}" is not allowed'
            elif self.shares_patients and (person or any(demand.in_ledger for demand in demands)):
                yield UNLINKED


class _Budget(Strict):
    """What differentially private outputs may cost."""

    largest_epsilon: float = Field(default=1.0, ge=0, description="of one release")
    least_sites_per_person: int = Field(default=1, ge=1)
    # What is left of these is in the site's books, so a run checks them when it is admitted.
    budget_epsilon: float = Field(default=0.0, ge=0, description="of all releases together; 0 allows no statistics")
    budget_delta: float = Field(default=0.0, ge=0, lt=1)
    accounting: Accounting = Field(default="rho", description='or "sums": each release costs its own ε and δ')
    count_allowance: float = Field(default=0.0, ge=0, description="of budget_epsilon, for counts that need no officer")
    counts_beside_views: bool = Field(default=False, description="true also after a view, which weakens their ε")

    @model_validator(mode="after")
    def _sets_aside_what_it_has(self) -> Self:
        if self.count_allowance > self.budget_epsilon:
            raise ValueError("count_allowance is a part of budget_epsilon, and is larger. Change one of them")
        return self

    def budget(self, state: Path, dataset: str) -> Budget:
        return Budget(state, dataset, self.budget_epsilon, self.budget_delta, self.accounting, self.count_allowance)

    def to_epsilon(self, demands: list[Demands], shared_among: int) -> Iterator[str]:
        """Objections to the outputs that draw on the budget. A patient may be at `shared_among` sites."""
        private = [demand for demand in demands if demand.is_private]
        if (epsilon := sum(exact(demand.epsilon) for demand in private)) > exact(self.largest_epsilon):
            yield f"ε is {float(epsilon):g}, and the largest allowed is {self.largest_epsilon:g}"
        if shared_among > 1 and any(demand.local_epsilon and not demand.links_persons for demand in demands):
            yield (
                "a randomised value would be drawn at each of a patient's sites, so persons must be linked. Or the "
                "site adds the line shares_patients = false if none of its patients is at another site"
            )
        limits = [demand.sites_per_person or 1 for demand in private if not demand.links_persons]
        if min(limits, default=math.inf) < self.least_sites_per_person:
            yield f"sites_per_person must be {self.least_sites_per_person} or more"
        elif min(limits, default=math.inf) < shared_among:
            yield (
                f"sites_per_person must be {shared_among}, the number of sites, since nothing else limits where a "
                "patient may be. Or link persons by id, on four seats. Or the site adds the line shares_patients = "
                "false if none of its patients is at another site"
            )


class _Asking(Strict):
    """Who may ask, who approves, and among whom a release is made."""

    launchers: list[str] = Field(default=[], description="the members who may ask for a release")
    approve: Literal["manual", "automatic"] = Field(
        default="manual", description='or "automatic", which needs a dictionary'
    )
    approvers: int = Field(default=1, ge=1, le=2, description="or 2 officers, who must both approve")
    fewest_sites: int = Field(default=3, ge=2)
    require_four_seats: bool = Field(
        default=True, description="false accepts a roster of three, where one altered trustee could read the rows"
    )
    allow_no_insiders: bool = Field(default=False, description="whether insiders = 0 is acceptable")

    @model_validator(mode="after")
    def _officers_approve(self) -> Self:
        if self.approvers > 1 and self.approve == "automatic":
            raise ValueError('approvers = 2 needs approve = "manual". Change one of them')
        return self


def _declared_limits() -> list[Limit]:
    """Those of every output, each once."""
    found: dict[str, Limit] = {}
    for kind in KINDS:
        for limit in (*(limit for key in keys_in(kind.keys.table) for limit in key.limits), *kind.keys.limits):
            is_shared = any(limit.name in subject.model_fields for subject in (_Asking, _Reading, _Budget))
            if is_shared or found.setdefault(limit.name, limit) is not limit:
                raise TypeError(f"The policy's key {limit.name} is declared twice.")
    return list(found.values())


def _field(limit: Limit) -> Any:
    examples = [limit.example] if limit.example else None
    return Annotated[limit.type, Field(description=limit.note, examples=examples)], limit.default


LIMITS = _declared_limits()
if TYPE_CHECKING:
    _Outputs = Strict
else:
    _Outputs = create_model("Outputs", __base__=Strict, **{limit.name: _field(limit) for limit in LIMITS})
SUBJECTS = (_Asking, _Reading, _Outputs, _Budget)


class Policy(_Asking, _Reading, _Budget, _Outputs):
    @model_validator(mode="before")
    @classmethod
    def _without_retired_key(cls, table: Any) -> Any:
        """An older node file may have these, which bound nothing."""
        retired = ("algorithms", "fresh_readings")
        return {key: table[key] for key in table if key not in retired} if isinstance(table, dict) else table

    def objections(self, release: Release, launcher: str, sites: int, four_seats: bool = False) -> Iterator[str]:
        """Every way in which the release is outside the policy. None depends on the data."""
        release = seated(release, sites, four_seats)
        if launcher not in self.launchers:
            yield f"{launcher} may not launch releases"
        if sites < self.fewest_sites:
            yield f"it has {sites} sites, and the fewest allowed is {self.fewest_sites}"
        yield from self.to_outputs(release)
        demands = [output.demands for output in outputs_of(release)]
        yield from self.to_columns(release)
        yield from self.to_cohort(release, on_allowance=bool(self.count_allowance) and is_count(release))
        yield from self.to_person(release, demands)
        yield from self.to_epsilon(demands, sites if self.shares_patients else 1)
        if not self.allow_no_insiders and not all(demand.insiders for demand in demands):
            yield "insiders = 0 is not allowed"
        if self.require_four_seats and not four_seats:
            yield THREE_SEATS

    def to_outputs(self, release: Release) -> Iterator[str]:
        """Objections by the keys that the outputs declare."""
        for limit, allowed, value in self.limits_on(release):
            yield from limit.objections(allowed, value, release)

    def limits_on(self, release: Release) -> Iterator[tuple[Limit, Any, Any]]:
        """Each limit of the release's outputs, with this site's value for it and the value that it bounds."""
        for kind in (kind for kind in KINDS if kind.is_in(release)):
            table = release.tables[kind.table]
            bounded = [(limit, value) for key, value in values_in(table) for limit in key.limits]
            bounded += [(limit, table) for limit in kind.keys.limits]
            yield from ((limit, getattr(self, limit.name, limit.default), value) for limit, value in bounded)
