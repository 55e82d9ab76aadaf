"""Odds ratios by logistic regression. With y events among n persons of a pattern x, U = Σ x (y − n·p)."""

from dataclasses import dataclass

import numpy as np

from fedanon.core.arrays import Floats
from fedanon.core.outputs.portable import exp, gram, total
from fedanon.core.outputs.statistics.queries.regression import Model, Regression


class Logistic(Regression):
    keys = ("event", "event_is", "covariates")

    def evidence(self, table: Floats) -> list[tuple[Floats, int]]:
        return [(table[:, 0], 1), (table[:, 1], 1)]

    def model(self, table: Floats, design: Floats, variance: float) -> Model:
        with_intercept = np.hstack([np.ones((len(design), 1)), design])
        return _Odds(with_intercept, table[:, 1], table[:, 0] + table[:, 1])


@dataclass(frozen=True)
class _Odds:
    design: Floats  # (patterns, 1 + terms)
    events: Floats
    persons: Floats

    @property
    def size(self) -> int:
        return int(self.design.shape[1])

    def slope(self, coefficients: Floats) -> tuple[Floats, Floats]:
        chance = self._chance(coefficients)
        score = total(self.design * (self.events - self.persons * chance)[:, None])
        return score, gram(self.design, self.persons * chance * (1 - chance))

    def noise_effect(self, coefficients: Floats) -> Floats:
        """One more event moves U by x·(1 − p), and one more person without it by −x·p."""
        chance = self._chance(coefficients)
        return gram(self.design, (1 - chance) * (1 - chance) + chance * chance)

    def _chance(self, coefficients: Floats) -> Floats:
        return 1 / (1 + exp(-total(self.design * coefficients, axis=1)))
