"""A Cox model's risk sets at one site, with Efron's ties, in which no person can outweigh the others.

With m a person's expected events, Cox's score is Σ z · (event − m). Unbounded, one person with a large enough
coefficient would take every risk set that they are in, and so move the score by as many events as the site has. A site
that lies about its sums can bring any coefficient about. So m is cut off softly at the person's cap c, as K(m), in the
risk sets too. Their event counts as the slope k(m) = K′(m), which leaves k · event − K with a mean of 0:

    K(m) = m  up to c − 1,  and then  c − exp(c − 1 − m).

Where no cap is reached, this is the usual score. A person is at risk from their entry to their time, both included.
"""

import numpy as np
from numpy.typing import NDArray

from fedanon.core.arrays import Floats, Mask
from fedanon.party.outputs.models.solving import falling_root, pieces

_PASSES = 8
# Sums over risk sets are differences of running totals, whose rounding must stay far below the smallest risk.
_WIDEST_LOG = 9


class RiskSets:
    def __init__(self, time: Floats, entry: Floats | None, is_event: Mask, caps: Floats) -> None:
        times = np.unique(time[is_event])
        self._times, self._caps = len(times), caps
        # Each person is at risk at the times of events from `_first` up to, and without, `_stop`.
        self._first = np.zeros(len(time), np.intp) if entry is None else np.searchsorted(times, entry)
        self._stop = np.searchsorted(times, time, "right")
        self._events = np.flatnonzero(is_event)[np.argsort(time[is_event], kind="stable")]
        self._at = self._stop[self._events] - 1
        self._tied = np.bincount(self._at, minlength=len(times))[self._at]
        # Efron: at the l-th of d tied events, l/d of those who have them are gone.
        self._gone = (np.arange(len(self._at)) - np.searchsorted(self._at, self._at)) / self._tied

    def parts(self, predictor: Floats, terms: NDArray[np.float32]) -> tuple[Floats, Floats, Floats]:
        """Each person's residual and weight, and what the risk sets' means explain of the information."""
        if not self._times:
            return np.zeros(len(predictor)), np.zeros(len(predictor)), np.zeros((len(terms), len(terms)))
        risk, events = np.exp(np.clip(predictor, -_WIDEST_LOG, _WIDEST_LOG)), self._events
        # The passes start from a hazard that no person's risk has shaped, so that none can dominate the first either.
        exposure = self._exposure(np.ones(len(risk)), np.ones(len(events)))
        for done in range(_PASSES):
            expected, slope = self._balanced(risk * exposure)
            bounded = np.divide(expected, exposure, out=np.zeros(len(risk)), where=exposure > 0)
            exposure = self._exposure(bounded, slope[events])
            if done and slope.min() == 1:
                break
        expected, slope = self._balanced(risk * exposure)
        residual = -expected
        residual[events] += slope[events]
        bounded = np.divide(expected, exposure, out=np.zeros(len(risk)), where=exposure > 0)
        return residual, expected, self._explained(bounded, slope[events], terms)

    def _balanced(self, expected: Floats) -> tuple[Floats, Floats]:
        """K and k of the expected events, times the one factor at which the residuals add up to 0."""
        found: list[Floats] = []

        def parts(log_factor: float) -> tuple[Floats, Floats]:
            own = expected * np.exp(log_factor)
            slope = np.exp(np.minimum(self._caps - 1 - own, 0))
            found[:] = np.minimum(own, self._caps - 1) + 1 - slope, slope
            residual, falls = -found[0], own * slope
            residual[self._events] += slope[self._events]
            falls[self._events] *= 1 + (slope[self._events] < 1)
            return residual, falls

        falling_root(parts, -60, 60, np.log(len(self._events) / expected.sum()))
        return found[0], found[1]

    def _at_each_event(self, values: Floats) -> Floats:
        """The sum over those who are at risk."""
        entering, leaving = (np.bincount(ends, values, self._times + 1) for ends in (self._first, self._stop))
        # From the end, since the late risk sets are the small ones.
        at_risk = np.cumsum((leaving - entering)[:0:-1])[::-1]
        of_events = np.bincount(self._at, values[self._events], self._times)
        sums: Floats = at_risk[self._at] - self._gone * of_events[self._at]
        return sums

    def _counted(self, weights: Floats) -> Floats:
        """Each event's weight, shared evenly among tied ones."""
        return np.bincount(self._at, weights, self._times)[self._at] / self._tied

    def _total_risk(self, risk: Floats) -> Floats:
        total: Floats = np.maximum(self._at_each_event(risk), risk.sum() * 1e-14)
        return total

    def _exposure(self, risk: Floats, weights: Floats) -> Floats:
        """The baseline hazard over each person's follow-up."""
        steps = self._counted(weights) / self._total_risk(risk)
        hazard = np.append(0, np.cumsum(np.bincount(self._at, steps, self._times)))
        exposure: Floats = hazard[self._stop] - hazard[self._first]
        exposure[self._events] -= np.bincount(self._at, steps * self._gone, self._times)[self._at]
        return np.maximum(exposure, 0)

    def _explained(self, risk: Floats, weights: Floats, terms: NDArray[np.float32]) -> Floats:
        total, root = self._total_risk(risk), np.sqrt(self._counted(weights))
        means = np.empty((len(terms), len(self._events)), np.float32)
        for place, term in enumerate(terms):
            means[place] = np.clip(self._at_each_event(risk * term) / total, -1, 1) * root
        return sum((piece @ piece.T for _, piece in pieces(means)), np.zeros((len(terms), len(terms))))
