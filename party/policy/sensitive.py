"""The least that must protect a view's sensitive columns."""

from collections.abc import Iterator
from typing import Literal

from pydantic import Field

from fedanon.core.outputs.view.together import linked_groups
from fedanon.core.spec.column import Column
from fedanon.core.spec.model import Strict
from fedanon.core.spec.release import Release


class SensitivePolicy(Strict):
    least_l: float = Field(default=2, ge=1)
    diversities: list[Literal["distinct", "frequency", "entropy", "recursive"]] = Field(
        default=["distinct", "frequency", "entropy", "recursive"]
    )
    largest_c: float | None = Field(default=None, gt=0)
    largest_alpha: float | None = Field(default=None, gt=0, le=1)
    largest_t: float | None = Field(default=None, ge=0, le=1)
    largest_beta: float | None = Field(default=None, ge=0)
    # The groups of columns that may be published as linked rows.
    together: list[list[str]] = Field(default=[])

    def to_sensitive(self, release: Release) -> Iterator[str]:
        """Objections to the sensitive columns of a view that is not differentially private."""
        for column in release.sensitive:
            yield from (f"{column.name} needs {lack}" for lack in self._lacks(column))
        for group in linked_groups(release):
            if not self._may_link(group):
                names = ", ".join(column.name for column in group)
                sources = " and ".join(dict.fromkeys(name for column in group for name in column.sources))
                yield f"{names} may not be published together, since the policy's `together` has no group of {sources}"

    def _lacks(self, column: Column) -> Iterator[str]:
        rules = column.rules
        if (rules.l or 1) < self.least_l:
            yield f"l = {self.least_l:g} or more"
        if rules.l and rules.diversity not in self.diversities:
            yield f'a diversity other than "{rules.diversity}"'
        if rules.c is not None and self.largest_c is not None and rules.c > self.largest_c:
            yield f"c = {self.largest_c:g} or less"
        for key, value, largest in (
            ("alpha", rules.alpha, self.largest_alpha),
            ("t", rules.t, self.largest_t),
            ("beta", rules.beta, self.largest_beta),
        ):
            if largest is not None and (value is None or value > largest):
                yield f"{key} = {largest:g} or less"

    def _may_link(self, group: tuple[Column, ...]) -> bool:
        sources = {name for column in group for name in column.sources}
        return any(sources <= set(allowed) for allowed in self.together)
