"""A fit as a paper gives it: each term's value, interval and p-value, and each column's joint test. All are Wald's."""

import math
from typing import NamedTuple

import numpy as np

from fedanon.core.arrays import Floats
from fedanon.core.outputs.models.regressions import Fit
from fedanon.core.outputs.models.terms import Term

NORMAL_QUANTILE = 1.959963984540054
_LARGEST_LOG = 700


class Estimate(NamedTuple):
    """A ratio, or a linear model's coefficient, with its 95% interval."""

    value: float
    low: float
    high: float
    p: float


class JointTest(NamedTuple):
    """That all of so many terms have no effect."""

    terms: int
    chi2: float
    p: float


def estimates(fit: Fit) -> dict[Term, Estimate]:
    """Of the determined terms."""
    found, errors = {}, np.sqrt(np.diag(fit.covariance)).tolist()
    for term, value, error in zip(fit.determined, fit.coefficients.tolist(), errors, strict=True):
        ends = [value, value - NORMAL_QUANTILE * error, value + NORMAL_QUANTILE * error]
        if fit.model.kind != "linear":
            ends = [math.exp(min(max(end, -_LARGEST_LOG), _LARGEST_LOG)) for end in ends]
        found[term] = Estimate(ends[0], ends[1], ends[2], math.erfc(abs(value) / error / math.sqrt(2)))
    return found


def joint_tests(fit: Fit) -> dict[str, JointTest | None]:
    """For each column, of all terms that it is in; and for each interaction. None if one of them is undetermined."""
    tested: dict[str, list[Term]] = {}
    for term in fit.model.terms:
        names = [column.name for column in term.columns]
        for name in dict.fromkeys([*names, ":".join(names)]):
            tested.setdefault(name, []).extend([term] * (term not in fit.left_out))
    tests: dict[str, JointTest | None] = dict.fromkeys(tested)
    for name, terms in tested.items():
        if terms and not any(term in fit.causes for term in terms):
            places = [fit.determined.index(term) for term in terms]
            chi2 = _wald(fit.coefficients[places], fit.covariance[np.ix_(places, places)])
            tests[name] = JointTest(len(terms), chi2, _beyond(chi2, len(terms)))
    return tests


def _wald(values: Floats, covariance: Floats) -> float:
    """valuesᵀ · covariance⁻¹ · values, by elimination."""
    total = 0.0
    for place in range(len(values)):
        if (pivot := covariance[place, place]) > 0:
            total += float(values[place] * values[place] / pivot)
            share = covariance[place] / pivot
            values, covariance = values - share * values[place], covariance - share[:, None] * covariance[place]
    return total


def _beyond(chi2: float, freedom: int) -> float:
    """The upper tail of χ², which for whole degrees of freedom is a finite sum: Abramowitz and Stegun, 26.4.4 and 5."""
    half, powers = max(chi2 / 2, 1e-300), [freedom / 2 - step for step in range(1, freedom // 2 + 1)]
    series = math.fsum(math.exp(power * math.log(half) - half - math.lgamma(power + 1)) for power in powers)
    return min(series + freedom % 2 * math.erfc(math.sqrt(half)), 1)
