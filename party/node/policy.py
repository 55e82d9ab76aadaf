"""What a site lets a release do with one of its data sets. Whatever is not allowed is refused."""

from collections.abc import Iterator
from typing import Literal

from pydantic import Field, field_validator

from fedanon.core.parts import parts_of
from fedanon.core.parts.base import Demands
from fedanon.core.spec.column import Take
from fedanon.core.spec.model import Strict
from fedanon.core.spec.release import Release
from fedanon.core.spec.view import ViewSettings, exact

Role = Literal["quasi", "sensitive", "statistic", "order"]


class Policy(Strict):
    launchers: list[str] = Field(default=[])
    approve: Literal["manual", "automatic"] = "manual"
    fewest_sites: int = Field(default=3, ge=2)
    columns: dict[str, list[Role]] = Field(default={})
    takes: list[Take] = Field(default=[])
    person: str | None = None
    scopes: list[Literal["federation", "site"]] = Field(default=["federation"])
    allow_no_insiders: bool = False

    least_k: int = Field(default=10, ge=2)
    least_l: float = Field(default=2, ge=1)
    forms: list[str] = Field(default=["generalized"])
    allow_private_view: bool = False

    largest_epsilon: float = Field(default=1, ge=0)
    least_sites_per_person: int = Field(default=1, ge=1)
    budget_epsilon: float = Field(default=0, ge=0)
    budget_delta: float = Field(default=0, ge=0, lt=1)

    @field_validator("forms")
    @classmethod
    def _known_forms(cls, forms: list[str]) -> list[str]:
        for form in forms:
            try:
                ViewSettings.model_validate({"k": 2, "form": form})
            except ValueError:
                raise ValueError(f"{form!r} is not a form of view") from None
        return forms

    def objections(self, release: Release, launcher: str, sites: int) -> Iterator[str]:
        """Every way in which the release is outside the policy. None of them depends on the data."""
        if launcher not in self.launchers:
            yield f"{launcher} may not launch releases"
        if sites < self.fewest_sites:
            yield f"it has {sites} sites, and the fewest allowed is {self.fewest_sites}"
        demands = [part.demands for part in parts_of(release)]
        yield from self._to_kinds(demands)
        yield from self._to_columns(release, demands)
        yield from self._to_person(release)
        yield from self._to_view(release)
        yield from self._to_epsilon([demand for demand in demands if demand.is_private])
        if not self.allow_no_insiders and not all(demand.insiders for demand in demands):
            yield "insiders = 0 is not allowed"

    def _to_kinds(self, demands: list[Demands]) -> Iterator[str]:
        for kind in (demand.kind for demand in demands):
            if kind not in ("view", "private view", "statistics"):
                yield f'it knows no output of the kind "{kind}"'
            # Such a view can have no l, so the site must have chosen the limits on ε in its place.
            elif kind == "private view" and not self.allow_private_view:
                yield "a differentially private view is not allowed"

    def _to_columns(self, release: Release, demands: list[Demands]) -> Iterator[str]:
        # What counts is the column that is read, whatever the release calls the result.
        uses = [(column.source, column.role) for column in release.columns.values()]
        uses += [(column.source, role) for demand in demands for column, role in demand.columns]
        order = release.person and release.person.order_by
        for name, role in dict.fromkeys([*uses, (order, "order")] if order else uses):
            if role not in self.columns.get(name, ()):
                yield f'{name} may not have the role "{role}"'
        for column in release.columns.values():
            if column.settings.take and column.settings.take not in self.takes:
                yield f'{column.name} has take = "{column.settings.take}", which is not allowed'

    def _to_person(self, release: Release) -> Iterator[str]:
        person = release.person
        if (person and person.id) != self.person:
            yield f'it must have [person] with id = "{self.person}"' if self.person else "[person] is not allowed"
        elif person and person.scope not in self.scopes:
            yield f'scope = "{person.scope}" is not allowed'

    def _to_view(self, release: Release) -> Iterator[str]:
        if not (view := release.view):
            return
        if view.form not in self.forms:
            yield f'form = "{view.form}" is not allowed'
        if view.k < self.least_k:
            yield f"k is {view.k}, and the least allowed is {self.least_k}"
        for column in () if view.private else release.sensitive:
            if (column.rules.l or 1) < self.least_l:
                yield f"{column.name} needs l = {self.least_l:g} or more"

    def _to_epsilon(self, demands: list[Demands]) -> Iterator[str]:
        if (epsilon := sum(exact(demand.epsilon) for demand in demands)) > exact(self.largest_epsilon):
            yield f"ε is {float(epsilon):g}, and the largest allowed is {self.largest_epsilon:g}"
        if any((demand.sites_per_person or 1) < self.least_sites_per_person for demand in demands):
            yield f"sites_per_person must be {self.least_sites_per_person} or more"
