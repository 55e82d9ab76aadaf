"""The life-table curve, from the noisy counts of events d and of censored persons c in each bin of time.

    nⱼ = Σ (dᵢ + cᵢ) over i ≥ j, less h·cⱼ        S(t) = Π (1 − dⱼ/nⱼ) over j ≤ t

Whoever is censored during a bin was at risk for half of it, so h = 1/2. Where times are whole numbers without a step,
h = 0, and the curve is Kaplan and Meier's.

The variance of log S is Greenwood's Gₜ = Σ gⱼ, with gⱼ = 1/(nⱼ − dⱼ) − 1/nⱼ, plus the noise's by the delta method.
One more person in bin i moves log S by G at min(i, t). If i ≤ t, it is less by h·gᵢ for cᵢ, and by 1/(nᵢ − dᵢ) for dᵢ.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fedanon.core.arrays import Floats, Mask
from fedanon.core.outputs.statistics.estimates import DECIMALS, Estimates, determined
from fedanon.core.outputs.statistics.queries.events import (
    NORMAL_QUANTILE,
    EventKind,
    clear_of_noise,
    from_here_on,
    noise_variance,
)
from fedanon.core.outputs.statistics.queries.log_rank import log_rank
from fedanon.crypto.noise import Noise

# Noise lifts a curve a little over 1. Only counters that a member or a file made up can lift it this far.
_RUNAWAY = 1e12


class Survival(EventKind):
    keys = ("time", "event", "event_is")
    drawing = "curves"

    @property
    def absence(self) -> float:
        """h: for what part of their last bin the censored were not at risk."""
        return 0.5 * self.times.stepped

    def tests(self, counters: list[int], noises: Sequence[Noise]) -> dict[str, Any]:
        """Among the groups that have a value in every column of `by`."""
        if not self.query.by:
            return {}
        groups = [self.domains[name].size for name in self.query.by]
        table = np.array(counters, np.float64).reshape(*(size + 1 for size in groups), *self.shape)
        known = table[tuple(map(slice, groups))].reshape(-1, *self.shape)
        return {"log_rank": log_rank(known, self.absence, noise_variance(noises[0]))}

    def reach(self, noises: Sequence[Noise], persons: float) -> float:
        """Where the curve is at one half, and nobody was censored before."""
        return NORMAL_QUANTILE * math.sqrt(0.25 / persons * (1 + self.persons_needed(noises[0]) / persons))

    def cells(self) -> int:
        return self.closed_bins

    def details(self) -> list[dict[str, Any]]:
        """A bin of whole numbers ends at its own value."""
        return [{"time": self.times.edge(code + self.times.stepped)} for code in range(self.closed_bins)]

    def estimate(self, counters: list[int], noises: Sequence[Noise]) -> Estimates:
        # Every array is (groups, bins). Negative counts stay as they are, since clipping them would bias the curve.
        censored, events = np.moveaxis(np.array(counters, np.float64).reshape(-1, *self.shape), -1, 0)
        variance, bins_left = noise_variance(noises[0]), np.arange(self.closed_bins + 1, 0, -1.0)
        at_risk = from_here_on(censored + events) - self.absence * censored
        # The curve ends where those at risk could be noise alone.
        defined = np.logical_and.accumulate(clear_of_noise(at_risk, 2 * bins_left, variance), axis=1)
        defined &= _stays_in_range(np.where(defined, at_risk, 1.0), events)
        at_risk, events = np.where(defined, at_risk, 1.0), np.where(defined, events, 0.0)
        survivors = np.maximum(at_risk - events, 0)
        curve = np.cumprod(survivors / at_risk, axis=1, dtype=np.float64)

        reach = NORMAL_QUANTILE * curve * np.sqrt(_log_variance(at_risk, survivors, bins_left, variance, self.absence))
        low, high = curve - reach, curve + reach
        # With next to nobody left the delta method fails, and all that is known is that the curve has not risen.
        has_ended = ~clear_of_noise(survivors, 2 * bins_left - 1, variance)
        high_before = np.hstack([np.ones((len(high), 1)), high[:, :-1]])
        low, high = np.where(has_ended, 0, low), np.where(has_ended, np.maximum(high, high_before), high)

        curve = _falling(curve)
        low, high = np.clip(low, 0, curve), np.clip(high, curve, 1)
        shown = (values[:, : self.closed_bins].ravel() for values in (curve, low, high))
        return determined(*shown, defined=defined[:, : self.closed_bins].ravel(), decimals=DECIMALS)


def _stays_in_range(at_risk: Floats, events: Floats) -> Mask:
    """The bins before negative counts drive the product towards overflow."""
    with np.errstate(over="ignore", invalid="ignore"):
        curve = np.cumprod(np.maximum(at_risk - events, 0) / at_risk, axis=1)
    return np.logical_and.accumulate(curve < _RUNAWAY, axis=1)


def _log_variance(at_risk: Floats, survivors: Floats, bins_left: Floats, variance: float, absence: float) -> Floats:
    per_survivor = 1 / np.maximum(survivors, 0.5)
    greenwood = np.cumsum(per_survivor - 1 / at_risk, axis=1)
    by_censored, by_event = greenwood - absence * (per_survivor - 1 / at_risk), greenwood - per_survivor
    from_passed_bins = np.cumsum(by_censored * by_censored + by_event * by_event, axis=1)
    from_later_bins = 2 * (bins_left - 1) * greenwood * greenwood
    return np.maximum(greenwood, 0) + variance * (from_passed_bins + from_later_bins)


def _falling(curve: Floats) -> Floats:
    """Noise can make a curve rise. This one lies halfway between the falling curves just under and just over it."""
    under = np.minimum.accumulate(curve, axis=1)
    over = np.maximum.accumulate(curve[:, ::-1], axis=1)[:, ::-1]
    falling: Floats = np.clip((under + over) / 2, 0, 1)
    return falling
