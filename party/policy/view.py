"""How much a view may show."""

from collections.abc import Iterator
from typing import Literal

from pydantic import Field, field_validator

from fedanon.core.outputs.follow_up.columns import fresh_readings
from fedanon.core.outputs.view.settings import may_have_layer
from fedanon.core.spec.model import Strict
from fedanon.core.spec.release import Release
from fedanon.core.spec.view import ViewSettings


class ViewPolicy(Strict):
    least_k: int = Field(default=10, ge=2)
    forms: list[str] = Field(default=["generalized"])
    labels: list[Literal["hierarchy", "sets"]] = Field(default=["hierarchy"])
    bounds: list[Literal["tight", "cuts"]] = Field(default=["tight", "cuts"])
    persons: list[Literal["all", "new"]] = Field(default=["all", "new"])
    algorithms: list[int] = Field(default=[], exclude=True)  # an older node file may have it. It bounds nothing
    allow_means: bool = True
    allow_follow_ups: bool = False
    fresh_readings: list[str] = Field(default=[])  # by the name that is read
    allow_layer: bool = True
    allow_linked_layer: bool = False
    strata: list[str] = Field(default=[])  # by the name that is read
    # None stands for the randomness that a release has by default.
    least_randomness: float | None = Field(default=None, ge=0, le=1)

    @field_validator("forms")
    @classmethod
    def _known_forms(cls, forms: list[str]) -> list[str]:
        for form in forms:
            try:
                ViewSettings.model_validate({"k": 2, "form": form})
            except ValueError:
                raise ValueError(f"{form!r} is not a form of view") from None
        return forms

    def to_view(self, release: Release, view: ViewSettings) -> Iterator[str]:
        """Objections to a view of either kind."""
        if view.form not in self.forms:
            yield f'form = "{view.form}" is not allowed'
        if view.k < self.least_k:
            yield f"k is {view.k}, and the least allowed is {self.least_k}"
        if not view.private:
            yield from self._to_cuts(release, view)

    def _to_follow_up(self, release: Release) -> Iterator[str]:
        if not self.allow_follow_ups:
            yield "a follow-up is not allowed"
        for column in fresh_readings(release):
            if not set(column.sources) <= set(self.fresh_readings):
                yield f"{column.name} may not be a fresh reading of {' and '.join(column.sources)}"

    def _to_cuts(self, release: Release, view: ViewSettings) -> Iterator[str]:
        if view.labels not in self.labels:
            yield f'labels = "{view.labels}" is not allowed'
        if view.bounds not in self.bounds:
            yield f'bounds = "{view.bounds}" is not allowed'
        if view.persons not in self.persons:
            yield f'persons = "{view.persons}" is not allowed'
        if may_have_layer(release) and not self.allow_layer:
            yield "a large site's layer is not allowed, so the release needs layer = false"
        elif may_have_layer(release) and release.linked and not self.allow_linked_layer:
            yield "a layer with linking is not allowed (allow_linked_layer), so the release needs layer = false"
        if view.means and not self.allow_means:
            yield "means = true is not allowed"
        for column in release.quasi:
            unlisted = [name for name in column.sources if name not in self.strata]
            if column.strata and unlisted:
                yield f"{column.name} may not have strata, since the policy's `strata` lacks {' and '.join(unlisted)}"
        if view.follows:
            yield from self._to_follow_up(release)
        usual = 1 if any(column.rules.asked for column in release.sensitive) else 0.125
        least = usual if self.least_randomness is None else self.least_randomness
        if view.randomness < least:
            yield f"randomness is {view.randomness:g}, and the least allowed is {least:g}"
