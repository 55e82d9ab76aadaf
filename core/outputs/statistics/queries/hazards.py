"""Hazard ratios from a piecewise-exponential model: a hazard λⱼ for each bin of time, times r = exp(x·β).

Whoever leaves during a bin is at risk for half of it. With that exposure E and the events D, the best λⱼ is
Dⱼ / Σ E·r, which leaves U = Σ D (x − x̄ⱼ), where x̄ⱼ is the mean of x under the weights E·r.
"""

from dataclasses import dataclass

import numpy as np

from fedanon.core.arrays import Floats
from fedanon.core.outputs.portable import exp, gram, total
from fedanon.core.outputs.statistics.queries.events import clear_of_noise, from_here_on
from fedanon.core.outputs.statistics.queries.regression import Model, Regression


class Hazards(Regression):
    keys = ("time", "event", "event_is", "covariates")

    def evidence(self, table: Floats) -> list[tuple[Floats, int]]:
        return [(total(table[:, : self.closed_bins, 1], axis=1), self.closed_bins)]

    def model(self, table: Floats, design: Floats, variance: float) -> Model | None:
        leaving = total(table, axis=2)
        exposure = from_here_on(leaving) - leaving / 2
        # Follow-up ends where those at risk could be noise alone.
        counters = 2 * len(table) * np.arange(self.closed_bins + 1, 0, -1.0)
        is_clear = np.logical_and.accumulate(clear_of_noise(total(exposure), counters, variance))
        if not (bins := min(int(is_clear.sum()), self.closed_bins)):
            return None
        return _Hazards(design, table[:, :bins, 1], exposure[:, :bins], self.closed_bins + 1 - bins)


@dataclass(frozen=True)
class _Hazards:
    design: Floats  # (patterns, terms)
    events: Floats  # (patterns, bins)
    exposure: Floats  # (patterns, bins), in bins
    later_bins: int  # their persons are at risk throughout

    @property
    def size(self) -> int:
        return int(self.design.shape[1])

    def slope(self, coefficients: Floats) -> tuple[Floats, Floats] | None:
        if (fitted := self._fitted(coefficients)) is None:
            return None
        rates, centred = fitted
        vectors = centred.reshape(-1, self.size)
        return total(vectors * self.events.reshape(-1, 1)), gram(vectors, (self.exposure * rates).ravel())

    def noise_effect(self, coefficients: Floats) -> Floats:
        """One more person who leaves in a bin lowers U by their expected events up to then, each times x − x̄."""
        fitted = self._fitted(coefficients)
        assert fitted is not None, "slope() has passed"
        rates, centred = fitted
        in_whole_bin = rates[..., None] * centred
        through_bin = np.cumsum(in_whole_bin, axis=1)
        by_censored = in_whole_bin / 2 - through_bin
        changes = np.concatenate([by_censored, by_censored + centred]).reshape(-1, self.size)
        by_later = gram(through_bin[:, -1], np.full(len(self.design), 2.0 * self.later_bins))
        return gram(changes, np.ones(len(changes))) + by_later

    def _fitted(self, coefficients: Floats) -> tuple[Floats, Floats] | None:
        """The hazard λ·r as (patterns, bins), and x − x̄ as (patterns, bins, terms)."""
        ratios = exp(total(self.design * coefficients, axis=1))[:, None]
        weights = self.exposure * ratios
        at_risk = total(weights)
        if not (at_risk > 0).all():
            return None
        means = total(weights[..., None] * self.design[:, None]) / at_risk[:, None]
        return ratios * total(self.events) / at_risk, self.design[:, None] - means
