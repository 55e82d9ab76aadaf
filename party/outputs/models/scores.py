"""One site as one stratum of a regression: its bounded score and information.

A row's linear predictor uses its terms as they are, on the common scale. In the sums, they are taken less the site's
own means as x, and scaled down to z = x / max(1, largest |x|), which depends on no outcome and so biases nothing:

    score = Σ z · r        information = Σ v · (z − z̄)(z − z̄)ᵀ

The residual r and the weight v are within the question's bounds, whatever the coefficients. The site's intercept makes
the residuals add up to 0, and never leaves it. Each residual falls as the intercept rises, so what one row's residual
adds, all the others' together give back, and no more.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from fedanon.core.arrays import Floats
from fedanon.core.outputs.models.basis import Basis
from fedanon.core.outputs.models.protection import Protection
from fedanon.core.outputs.models.questions import Score
from fedanon.core.outputs.models.study import Regression
from fedanon.party.outputs.models.hazards import RiskSets
from fedanon.party.outputs.models.rows import Rows
from fedanon.party.outputs.models.solving import falling_root, pieces

# A row counts toward the site's means with at most so many bounds.
_CENTRING_REACH = 2
# A count must not jump when the intercept moves a little. So a row counts in part from this share of its bound on.
_NEAR = 0.8
_LARGEST_LOG = 50
_FINEST = 1e9


class Stratum:
    def __init__(self, rows: Rows, model: Regression, basis: Basis, protection: Protection) -> None:
        self.basis, self._kind = basis, model.kind
        self._unbounded = _on_common_scale(rows, basis)
        self.terms = _scaled_down(self._unbounded)
        # Counted around the common centre, so that no row bears on whether another counts.
        self._scaled = np.count_nonzero(_largest(self._unbounded) > 1)
        explained = model.outcome or model.event
        assert explained is not None
        self._outcome = rows.factor(explained, basis)
        if model.outcome and model.kind == "linear":
            self._outcome -= model.outcome.span[0]
        self._offset = np.log(rows.values(model.time)) if model.time and model.kind == "poisson" else 0
        if model.time and model.kind == "cox":
            entry = rows.values(model.entry) if model.entry else None
            is_event = (self._outcome > 0) & ~rows.is_above(model.time.column)
            # A row whose terms are all within half their bound may have twice the expected events.
            caps = protection.expected / np.maximum(_largest(self.terms), 0.5)
            self._risk_sets = RiskSets(rows.values(model.time), entry, is_event, caps.astype(np.float64))

    def sums(self, question: Score) -> Floats:
        """In the order and the bounds of the question."""
        if not len(self._outcome):
            return np.zeros(question.sums)
        predictor = np.concatenate([question.coefficients @ piece for _, piece in pieces(self._unbounded)])
        if self._kind == "cox":
            residual, weight, explained = self._risk_sets.parts(predictor, self.terms)
        else:
            residual, weight = self._residuals(predictor + self._offset, question)
            totals = self._weighted(weight)
            explained = np.outer(totals, totals) / max(weight.sum(), 1e-300)
        information = sum((piece * weight[rows]) @ piece.T for rows, piece in pieces(self.terms)) - explained
        residual /= question.residual
        squares = residual @ residual if self._kind == "linear" else 0
        capped = np.clip((np.abs(residual) - _NEAR) / (1 - _NEAR), 0, 1).sum() * (self._kind in ("linear", "poisson"))
        triangle = information[np.triu_indices(len(information))] / question.weight
        return np.concatenate([self._weighted(residual), triangle, [squares, capped, self._scaled]])

    def _weighted(self, weights: Floats) -> Floats:
        return sum((piece @ weights[rows] for rows, piece in pieces(self.terms)), np.zeros(len(self.terms)))

    def _residuals(self, predictor: Floats, question: Score) -> tuple[Floats, Floats]:
        """Each row's residual and weight, at the site's own intercept."""
        outcome, bound = self._outcome, question.residual
        # However large a lying site has made the coefficients, an intercept must be able to tell rows apart.
        unexplained = np.clip(outcome - predictor, -_FINEST * bound, _FINEST * bound)
        predictor = np.clip(predictor, -_FINEST, _FINEST)

        def linear(intercept: float) -> tuple[Floats, Floats]:
            residual = unexplained - intercept
            return np.clip(residual, -bound, bound), (np.abs(residual) < bound).astype(np.float64)

        def logistic(intercept: float) -> tuple[Floats, Floats]:
            chance = (1 + np.tanh((predictor + intercept) / 2)) / 2
            return outcome - chance, chance * (1 - chance)

        def poisson(intercept: float) -> tuple[Floats, Floats]:
            mean = np.exp(np.minimum(predictor + intercept, _LARGEST_LOG))
            return np.clip(outcome - mean, -bound, bound), mean * (np.abs(outcome - mean) < bound)

        if self._kind == "linear":
            residual, _ = falling_root(linear, unexplained.min(), unexplained.max(), unexplained.mean())
            return residual, np.ones(len(residual))
        parts: Callable[[float], tuple[Floats, Floats]] = logistic if self._kind == "logistic" else poisson
        low, high = -predictor.max() - _LARGEST_LOG, -predictor.min() + _LARGEST_LOG
        residual, slope = falling_root(parts, low, high, math.log(outcome.mean() + 1e-9) - predictor.mean())
        # A Poisson weight is the mean that the bounded residual implies, so that it moves no further than that does.
        return residual, slope if self._kind == "logistic" else np.clip(outcome - residual, 0, question.weight)


def _on_common_scale(rows: Rows, basis: Basis) -> NDArray[np.float32]:
    """As (terms, rows)."""
    terms = np.empty((len(basis.terms), len(rows)), np.float32)
    for place, mixing in enumerate(basis.mixing):
        values = np.full(len(rows), -basis.middle[place])
        for other in np.flatnonzero(mixing).tolist():
            values += mixing[other] * math.prod(rows.factor(one, basis) for one in basis.terms[other].factors)
        terms[place] = np.clip(values, -1e30, 1e30)
    return terms


def _scaled_down(unbounded: NDArray[np.float32]) -> NDArray[np.float32]:
    terms = np.clip(unbounded, -_CENTRING_REACH, _CENTRING_REACH)
    means = terms.sum(axis=1, dtype=np.float64, keepdims=True) / max(terms.shape[1], 1)
    np.subtract(unbounded, means.astype(np.float32), out=terms)
    terms /= np.maximum(_largest(terms), 1)
    return terms


def _largest(terms: NDArray[np.float32]) -> NDArray[np.float32]:
    """By row, the magnitude of its largest term."""
    largest: NDArray[np.float32] = np.maximum(terms.max(axis=0), -terms.min(axis=0))
    return largest
