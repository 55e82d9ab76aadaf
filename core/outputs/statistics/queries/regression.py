"""Adjusted ratios from one noisy table. Each value of a covariate is compared with its first.

The score equations U(β) = 0 are solved on the counts as they are, since clipping negative ones would bias the ratios.
With the information H, and the change J of U for a unit of each count, the covariance is H⁻¹ + H⁻¹ (σ² Σ J·Jᵀ) H⁻¹:
that of sampling, plus that of the noise.
"""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from fedanon.core.arrays import Floats, Ints, Mask
from fedanon.core.errors import InputError
from fedanon.core.outputs.portable import exp, inverse, product, total
from fedanon.core.outputs.statistics.estimates import DECIMALS, Estimates, determined
from fedanon.core.outputs.statistics.queries.events import NORMAL_QUANTILE, EventKind, clear_of_noise, noise_variance
from fedanon.crypto.noise import Noise

MAX_TERMS = 30
# An interval that reaches this far on the log scale spans a factor of over 100 each way, and tells nothing.
WIDEST = 4.6
# With fewer events than this, in standard deviations of their noise, a ratio's interval is about that wide.
_TRACE = 0.5
_STEPS, _SETTLED, _RUNAWAY = 30, 1e-10, 12.0


class Model(Protocol):
    """A likelihood over *patterns*, the combinations of the covariates' values."""

    @property
    def size(self) -> int:
        """How many coefficients it has. Those of the terms come last."""

    def slope(self, coefficients: Floats) -> tuple[Floats, Floats] | None:
        """The score U and the information H, or None where the noisy counts give no likelihood."""

    def noise_effect(self, coefficients: Floats) -> Floats:
        """Σ J·Jᵀ over all counts."""


class Regression(EventKind):
    drawing = "forest"
    measure = " in the ratio's logarithm"

    @abstractmethod
    def evidence(self, table: Floats) -> list[tuple[Floats, int]]:
        """Counts by pattern that a value needs for its ratio to exist, each with the number of counters in it."""

    @abstractmethod
    def model(self, table: Floats, design: Floats, variance: float) -> Model | None:
        """For a table whose first axis is the patterns, and the terms of each as (patterns, terms) of 0 and 1."""

    @property
    def levels(self) -> tuple[int, ...]:
        return self.shape[: len(self.query.covariates)]

    def check(self) -> None:
        place = self.query.place
        if self.query.by:
            raise InputError(f"{place}: a model takes no by. Make those columns covariates, or use a cohort.")
        super().check()
        if 1 in self.levels:
            single = self.query.covariates[self.levels.index(1)]
            raise InputError(f"{place}: the covariate {single} has only one value. Remove it.")
        if self.cells() > MAX_TERMS:
            raise InputError(
                f"{place}: it has {self.cells():,} terms, and the limit is {MAX_TERMS}. Each value or bin of a "
                "covariate is a term, so give numbers a wider step."
            )

    def reach(self, noises: Sequence[Noise], persons: float) -> float:
        """For the covariate with the most values, if half of all persons have the event."""
        sampling = (4 if self.query.time else 8) * max(self.levels) / persons
        return NORMAL_QUANTILE * math.sqrt(sampling * (1 + self.persons_needed(noises[0]) / persons))

    def cells(self) -> int:
        return sum(size - 1 for size in self.levels)

    def details(self) -> list[dict[str, Any]]:
        return [
            {"term": f"{name}={self.domains[name].label(code)}", "event": self.event_name}
            for name in self.query.covariates
            for code in range(1, self.domains[name].size)
        ]

    def estimate(self, counters: list[int], noises: Sequence[Noise]) -> Estimates:
        table = np.array(counters, np.float64).reshape(math.prod(self.levels), *self.shape[len(self.levels) :])
        variance, values = noise_variance(noises[0]), np.indices(self.levels).reshape(len(self.levels), -1)
        usable = [self._usable(table, own, size, variance) for own, size in zip(values, self.levels, strict=True)]
        # A value with no events is left out with its persons. That is the limit which the fit would run towards.
        kept = np.all([flags[own] for flags, own in zip(usable, values, strict=True)], axis=0)
        # If a covariate's first value is left out, its first usable one stands in, and none of its ratios is shown.
        fitted = np.concatenate([(flags & (np.cumsum(flags) > 1))[1:] for flags in usable])
        shown = fitted & np.concatenate([np.full(len(flags) - 1, flags[0]) for flags in usable])
        design = np.hstack([own[:, None] == np.arange(1, size) for own, size in zip(values, self.levels, strict=True)])

        logs, reach = np.zeros(self.cells()), np.full(self.cells(), WIDEST)
        if kept.any() and fitted.any():
            model = self.model(table[kept], design[kept][:, fitted].astype(np.float64), variance)
            if model is not None and (fit := _fit(model, variance)) is not None:
                logs[fitted], reach[fitted] = (array[-int(fitted.sum()) :] for array in fit)
        defined, reach = shown & (reach < WIDEST), np.minimum(reach, WIDEST)
        return determined(exp(logs), exp(logs - reach), exp(logs + reach), defined=defined, decimals=DECIMALS)

    def _usable(self, table: Floats, value_of: Ints, size: int, variance: float) -> Mask:
        """Which of one covariate's values have persons who are clear of the noise, and at least a trace of evidence."""

        def stands_out(counts: Floats, counters: int, by: float) -> Mask:
            by_value = np.bincount(value_of, counts, size).astype(np.float64)
            return clear_of_noise(by_value, counters * len(value_of) // size, variance, by)

        usable = stands_out(total(table.reshape(len(table), -1), axis=1), table[0].size, NORMAL_QUANTILE)
        for counts, counters in self.evidence(table):
            usable &= stands_out(counts, counters, _TRACE)
        return usable


def _fit(model: Model, variance: float) -> tuple[Floats, Floats] | None:
    """The coefficients by Newton's method, and the half-widths of their intervals. None if they do not settle."""
    coefficients = np.zeros(model.size)
    for _ in range(_STEPS):
        slope = model.slope(coefficients)
        if slope is None or (sampling := inverse(slope[1])) is None:
            return None
        step = total(sampling * slope[0], axis=1)
        if (length := np.abs(step).max()) < _SETTLED:
            noise = product(product(sampling, model.noise_effect(coefficients)), sampling)
            return coefficients, NORMAL_QUANTILE * np.sqrt(np.diag(sampling) + variance * np.abs(np.diag(noise)))
        coefficients = coefficients + step / max(length, 1)
        if np.abs(coefficients).max() > _RUNAWAY:
            return None
    return None
