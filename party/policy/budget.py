"""What differentially private outputs may cost."""

from collections.abc import Iterator
from typing import Literal

from pydantic import Field

from fedanon.core.outputs.base import Demands
from fedanon.core.spec.model import Strict
from fedanon.core.spec.release import Release
from fedanon.core.spec.view import exact


class BudgetPolicy(Strict):
    largest_epsilon: float = Field(default=1, ge=0)
    least_sites_per_person: int = Field(default=1, ge=1)
    neighbours: list[Literal["add-remove", "replace"]] = Field(default=["add-remove", "replace"])
    # What is left of these is in the site's books, so a run checks them when it is admitted.
    budget_epsilon: float = Field(default=0, ge=0)
    budget_delta: float = Field(default=0, ge=0, lt=1)

    def to_epsilon(self, release: Release, demands: list[Demands]) -> Iterator[str]:
        """Objections to the parts that draw on the budget."""
        private = [demand for demand in demands if demand.is_private]
        if (epsilon := sum(exact(demand.epsilon) for demand in private)) > exact(self.largest_epsilon):
            yield f"ε is {float(epsilon):g}, and the largest allowed is {self.largest_epsilon:g}"
        if any((demand.sites_per_person or 1) < self.least_sites_per_person for demand in private):
            yield f"sites_per_person must be {self.least_sites_per_person} or more"
        if release.statistics and release.statistics.neighbours not in self.neighbours:
            yield f'neighbours = "{release.statistics.neighbours}" is not allowed'
