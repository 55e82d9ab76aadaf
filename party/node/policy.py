"""What a site lets a release do with one of its data sets. Whatever is not allowed is refused."""

from collections.abc import Iterator
from typing import Literal, Self

from pydantic import Field, model_validator

from fedanon.core.outputs import outputs_of
from fedanon.core.outputs.base import Demands
from fedanon.core.spec.release import Release
from fedanon.party.policy.budget import BudgetPolicy
from fedanon.party.policy.reading import ReadingPolicy
from fedanon.party.policy.sensitive import SensitivePolicy
from fedanon.party.policy.view import ViewPolicy

THREE_SEATS = (
    "the roster has three seats, and require_four_seats asks for four. "
    "Have a fourth added with `fedanon roster amend --checked`, or with `--add` and the card of a trustee without data"
)


class Policy(ReadingPolicy, ViewPolicy, SensitivePolicy, BudgetPolicy):
    """Who may ask, and for which kinds of output. The keys on each further subject are in party/policy/."""

    launchers: list[str] = Field(default=[])
    approve: Literal["manual", "automatic"] = "manual"
    approvers: int = Field(default=1, ge=1, le=2)
    fewest_sites: int = Field(default=3, ge=2)
    require_four_seats: bool = False
    allow_no_insiders: bool = False
    allow_private_view: bool = False
    allow_synthetic: bool = False

    @model_validator(mode="after")
    def _officers_approve(self) -> Self:
        if self.approvers > 1 and self.approve == "automatic":
            raise ValueError('approvers = 2 needs approve = "manual". Change one of them')
        return self

    def objections(self, release: Release, launcher: str, sites: int, checked: bool = False) -> Iterator[str]:
        """Every way in which the release is outside the policy. None depends on the data. `checked` is four seats."""
        if launcher not in self.launchers:
            yield f"{launcher} may not launch releases"
        if sites < self.fewest_sites:
            yield f"it has {sites} sites, and the fewest allowed is {self.fewest_sites}"
        demands = [part.demands for part in outputs_of(release)]
        yield from self._to_kinds(demands)
        yield from self.to_columns(release, demands)
        yield from self.to_person(release)
        if release.view:
            yield from self.to_view(release, release.view)
        if release.view and not release.view.private:
            yield from self.to_sensitive(release)
        yield from self.to_epsilon(release, demands)
        if not self.allow_no_insiders and not all(demand.insiders for demand in demands):
            yield "insiders = 0 is not allowed"
        if self.require_four_seats and not checked:
            yield THREE_SEATS

    def _to_kinds(self, demands: list[Demands]) -> Iterator[str]:
        for kind in (demand.kind for demand in demands):
            if kind not in ("view", "private view", "statistics", "synthetic"):
                yield f'it knows no output of the kind "{kind}"'
            # Such a view can have no l, so the site must have chosen the limits on ε in its place.
            elif kind == "private view" and not self.allow_private_view:
                yield "a differentially private view is not allowed"
            elif kind == "synthetic" and not self.allow_synthetic:
                yield "synthetic data is not allowed"
