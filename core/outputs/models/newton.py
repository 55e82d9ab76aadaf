"""Newton's rounds for one regression, and its coefficients with their covariance.

Each round opens the score U and the information I at the coefficients β, and moves to β + I⁻¹U. The last rounds'
landing points are averaged. With φ the dispersion and N the variance of the noise in the averaged score,

    covariance = φ · I⁻¹ + I⁻¹ N I⁻¹.
"""

import math
from dataclasses import dataclass

import numpy as np

from fedanon.core.arrays import Floats, Mask
from fedanon.core.outputs.models.algebra import Inverse, inverted, product, sandwich
from fedanon.core.outputs.models.basis import Basis, Spread
from fedanon.core.outputs.models.protection import Protection
from fedanon.core.outputs.models.questions import Score, Step
from fedanon.core.outputs.models.study import Regression

ROUNDS = 9
AVERAGED = 4
_FIRST_ROUNDS = 3
LONGEST_STEP = 2  # of a log ratio, for a 0/1 term or a standard deviation
# What is left of a normal residual's variance when it is cut off at 2.5 standard deviations.
_KEPT_VARIANCE = 0.9776
# Twice the share of a normal curve that is in its tails.
_SOME_TAIL = 0.005


@dataclass(frozen=True, eq=False)
class Solution:
    """On the common scale. `capped` and `scaled` are shares of the rows, whose residuals or terms met their bound."""

    coefficients: Floats
    covariance: Floats
    is_weak: Mask
    is_collinear: Mask
    is_settled: bool
    capped: float
    scaled: float


@dataclass(frozen=True)
class Bounds:
    """What may multiply a row's terms in the score and in the information, and the usual variance of a residual."""

    residual: float
    weight: float
    variance: float
    cut_off: float = 0  # the bound of a linear or Poisson model's residual, in standard deviations


def first_bounds(
    model: Regression, persons: float, events: float, outcome: Spread | None, protection: Protection
) -> Bounds:
    """`events` is the share of persons who have one."""
    if model.kind == "logistic":
        return Bounds(1, 1 / 4, events * (1 - events))
    if model.kind == "cox":
        return Bounds(protection.expected, protection.expected, events)
    assert outcome is not None
    cut_off = _cut_off(persons, outcome, protection)
    if model.kind == "linear":
        return _linear_bounds(outcome.scale, cut_off)
    residual, mean = cut_off * max(outcome.scale, 0.8), max(outcome.centre, 0)
    return Bounds(residual, mean + residual, mean, cut_off)


def _cut_off(persons: float, outcome: Spread, protection: Protection) -> float:
    """It widens with the persons, and twice as fast for an outcome with a tail. The blur widens with it.

    A fixed one would move a skewed outcome's slopes by the same amount at any size, while their errors shrink.
    """
    root = math.sqrt(persons)
    widest = min(root / 10, math.sqrt(root))
    return max(protection.residual, widest if outcome.tail > _SOME_TAIL * persons else widest / 2)


def reach_of(bounds: Bounds, persons: float, protection: Protection) -> float:
    """A number's bound, in standard deviations.

    With little information, less blur is worth scaling more rows down. With much, it widens as the cut-off does.
    """
    share = math.sqrt(persons * bounds.variance) / bounds.residual / 15
    # A wider cut-off is paid for half in reach and half in blur.
    share *= math.sqrt(max(bounds.cut_off / protection.residual, 1))
    return protection.reach * max(min(share, math.sqrt(share)), 2 / 3)


def _linear_bounds(deviation: float, cut_off: float) -> Bounds:
    return Bounds(cut_off * deviation, 1, deviation * deviation, cut_off)


def solve(
    model: Regression, basis: Basis, persons: float, bounds: Bounds, known: Floats, protection: Protection
) -> Step[Solution]:
    """`known` is as for `inverted`."""
    size, is_linear = len(basis.terms), model.kind == "linear"
    upper, sizes = np.triu_indices(size), _sizes(basis, persons, bounds, is_linear, protection)
    freedom = max(persons - size - protection.sites, persons / 2)

    def square(triangle: Floats) -> Floats:
        matrix = np.zeros((size, size))
        matrix[upper] = matrix[upper[::-1]] = triangle
        return matrix

    def inverse_of(rounds: list[Floats], is_damped: bool = False) -> Inverse:
        """Of these rounds' mean information."""
        triangle, blur = np.mean(rounds, axis=0)[size : -Score.EXTRAS], sizes * sizes * protection.surplus
        # A linear model has no separation, and its coefficients no scale on which a quarter would be much.
        of_score = blur[:size] * (not is_linear) * (1 + 1 / AVERAGED) * bounds.residual * bounds.residual
        of_information = square(blur[size : -Score.EXTRAS]) * (1 + 1 / len(rounds)) * bounds.weight * bounds.weight
        # A step overshoots where the blur has lowered the information. Adding the blur's size only slows it.
        ridge = np.diag(np.sqrt(of_information.sum(axis=1))) * is_damped
        return inverted(square(triangle) * bounds.weight + ridge, of_information, of_score, basis.unit, known)

    coefficients, landings, opened, residuals = np.zeros(size), [], [], []
    for _ in range(ROUNDS):
        [totals] = yield [Score(model, basis, coefficients, bounds.residual, bounds.weight, sizes)]
        opened.append(totals)
        # After the first rounds the information hardly changes, and its mean is less blurred.
        inverse = inverse_of(opened[_FIRST_ROUNDS:][-AVERAGED:] or [totals], is_damped=True)
        step = product(inverse.matrix, totals[:size] * bounds.residual)
        if not is_linear:
            step /= max(1, np.abs(step * basis.unit).max() / LONGEST_STEP)
        coefficients = coefficients + step
        landings.append(coefficients)
        residuals.append(bounds.residual)
        if is_linear:
            squares = max(totals[-3], 2 * protection.noise, 1 / protection.units)
            bounds = _linear_bounds(bounds.residual * math.sqrt(squares / freedom / _KEPT_VARIANCE), bounds.cut_off)

    last, ends, residual = np.array(opened[-AVERAGED:]), np.array(landings[-AVERAGED:]), np.array(residuals[-AVERAGED:])
    capped, scaled = np.clip(last[:, -2:].mean(axis=0) / persons, 0, 1).tolist()
    inverse, dispersion = inverse_of(opened[-AVERAGED:]), 1.0
    if is_linear:
        # Huber's variance: a residual at its bound no longer answers to the coefficients.
        squares = max((last[:, -3] * residual * residual).mean(), bounds.variance * freedom / 4)
        dispersion = squares / freedom / max(1 - capped, 0.5) / max(1 - capped, 0.5)
    one_draw = sizes[:size] * residual.mean()
    of_one_draw = sandwich(inverse.matrix, np.diag(one_draw * one_draw * protection.surplus))
    covariance = dispersion * inverse.matrix + (1 + 1 / AVERAGED) * of_one_draw
    mean = ends.mean(axis=0)
    # Once a fit has settled, its landing points differ only by the fresh draws.
    leeway = np.sqrt(np.diag(covariance)) / 4 + 5 * np.sqrt(np.diag(of_one_draw))
    is_moving = (np.abs(ends - mean) > leeway).any(axis=0) & ~inverse.is_weak
    # A number that separates the outcome loses the information that it began with, and leaves only the persons at its
    # edge to tell of the other terms.
    has_lost = inverse.is_weak & ~inverse_of(opened[:1]).is_weak & (basis.unit < 1) & (not is_linear)
    is_moving |= has_lost & (np.abs(mean * basis.unit) > LONGEST_STEP)
    is_settled = not is_moving.any() and residual.max() < 2 * residual.min()
    return Solution(mean, covariance, inverse.is_weak, inverse.is_collinear, is_settled, capped, scaled)


def _sizes(basis: Basis, persons: float, bounds: Bounds, is_linear: bool, protection: Protection) -> Floats:
    """Of each sum's draws: the blur, or a share of about what its sampling error will be."""
    # A residual varies by no more than its bound, even where a Poisson mean says more. So the noise fits its slot.
    of_score = min(math.sqrt(persons * bounds.variance) / bounds.residual, math.sqrt(persons)) * basis.deviation
    weight = 1 if is_linear else bounds.variance / bounds.weight
    pairs = (basis.deviation[:, None] * basis.deviation)[np.triu_indices(len(basis.terms))]
    errors = np.concatenate([of_score, math.sqrt(persons) * weight * pairs, [math.sqrt(persons) / 5] * Score.EXTRAS])
    sizes: Floats = np.maximum(protection.blur, protection.of_sampling_error * errors)
    return sizes
