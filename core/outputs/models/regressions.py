"""A release's regressions, from the count of their persons to their coefficients. Only blurred sums decide anything."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fedanon.core.arrays import Floats
from fedanon.core.outputs.models.algebra import CLEAR_OF_SCORE, product, sandwich
from fedanon.core.outputs.models.basis import Spread, basis_of
from fedanon.core.outputs.models.newton import Solution, first_bounds, reach_of, solve
from fedanon.core.outputs.models.protection import FEWEST_PERSONS, PERSONS_PER_TERM, Protection
from fedanon.core.outputs.models.questions import COMPLETE, Counts, Step, together
from fedanon.core.outputs.models.spreads import spread_of
from fedanon.core.outputs.models.study import Regression
from fedanon.core.outputs.models.terms import Level, Number, Piece, Term

# If the residuals at their bound make up more of the variance, a model describes the bulk and not the mean.
MOST_CAPPED = 0.35

COLLINEAR = "collinear, or too few persons: it cannot be told apart from other terms"
SEPARATED = "separation, or too few events: its value all but decides the outcome, or hardly varies within the sites"
CONSTANT = "it hardly varies within the sites"
UNSETTLED = "the fit does not settle: a term may separate the outcome, or need a logarithm"
SKEWED = "the outcome is too skewed for this kind of model: model its logarithm, or a yes or no if most are 0"

Cell = tuple[Level, ...]


@dataclass(frozen=True, eq=False)
class Fit:
    """One regression's result. `causes` says why a term is undetermined, and the arrays hold the others, in order."""

    model: Regression
    causes: dict[Term, str]
    coefficients: Floats = field(default_factory=lambda: np.zeros(0))
    covariance: Floats = field(default_factory=lambda: np.zeros((0, 0)))
    events: float | None = None
    left_out: tuple[Term, ...] = ()  # too rare, so the others are not adjusted for them
    knots: dict[Number, list[float]] = field(default_factory=dict)
    tails: dict[Number, float] = field(default_factory=dict)  # of the numbers among its covariates, but for splines
    reach: float = 0
    cut_off: float = 0
    capped: float = 0
    scaled: float = 0

    @property
    def determined(self) -> list[Term]:
        return [term for term in self.model.terms if term not in self.causes]


def not_made(model: Regression, cause: str) -> Fit:
    return Fit(model, dict.fromkeys(model.terms, cause))


def fit_all(models: list[Regression], persons: float, inflation: float, protection: Protection) -> Step[list[Fit]]:
    """All share one set of complete cases, and what two of them need to know of it is asked once.

    `persons` counts rows, and `inflation` multiplies each covariance for those that are one person's.
    """
    fits = {model: not_made(model, cause) for model in models if (cause := _too_few(model, persons))}
    made = [model for model in models if model not in fits]
    if not made:
        return list(fits.values())
    counts: dict[Cell, float] = {}
    yield from _count(counts, [cell for model in made for cell in _alone(model)])
    numbers = list(dict.fromkeys(number for model in made for number in model.numbers))
    curved = {one.number for model in made for term in model.terms for one in term.factors if isinstance(one, Piece)}
    steps: list[Step[Any]] = [spread_of(number, persons, number in curved, protection) for number in numbers]
    _, *found = yield from together([_count_within(counts, made, persons, protection.least_k), *steps])
    spreads = dict(zip(numbers, found, strict=True))
    fitted = yield from together([_fit(model, persons, counts, spreads, protection) for model in made])
    fits |= {fit.model: replace(fit, covariance=fit.covariance * inflation) for fit in fitted}
    return [fits[model] for model in models]


def _too_few(model: Regression, persons: float) -> str:
    least = max(FEWEST_PERSONS, PERSONS_PER_TERM * len(model.terms))
    return f"too few persons: this model needs {least} with all its columns" if persons < least else ""


def _alone(model: Regression) -> list[Cell]:
    """What is counted first: the event, and each value by itself."""
    levels = [*filter(None, [model.event]), *(level for term in model.terms for level in term.levels)]
    return [*((level,) for level in levels), *_firsts(model)]


def _firsts(model: Regression) -> list[Cell]:
    """The first value of each category, unless it is just the lack of the second."""
    return [(Level(one.column, 0),) for term in model.terms for one in term.levels if one.column.domain.size > 2]


def _count(counts: dict[Cell, float], cells: list[Cell]) -> Step[None]:
    """Adds those that are not there yet."""
    if new := tuple(cell for cell in dict.fromkeys(cells) if cell not in counts):
        [totals] = yield [Counts(COMPLETE, new)]
        counts.update(zip(new, totals.tolist(), strict=True))


def _count_within(counts: dict[Cell, float], models: list[Regression], persons: float, least: int) -> Step[None]:
    """Interactions, and then events, but only within common values. Each would tell again of a rare value's few."""

    def is_common(cell: Cell) -> bool:
        return _is_common(cell, counts, persons, least)

    cells = [term.levels for model in models for term in model.terms if term.levels]
    yield from _count(counts, [cell for cell in cells if all(is_common((level,)) for level in cell)])
    # A Cox model's information is too blurred to tell a value with few events from one with none.
    with_events = [
        (*cell, model.event)
        for model in models
        if model.kind == "cox" and model.event
        for cell in (*(term.levels for term in model.terms if not term.numbers), *_firsts(model))
        if is_common(cell)
    ]
    yield from _count(counts, with_events)


def _is_common(cell: Cell, counts: dict[Cell, float], persons: float, least: int) -> bool:
    """One that was not counted is not."""
    return cell in counts and least <= counts[cell] <= persons - least


def _fit(
    model: Regression, persons: float, counts: dict[Cell, float], spreads: dict[Number, Spread], protection: Protection
) -> Step[Fit]:
    least = protection.least_k
    events = counts[model.event,] if model.event else None
    if events is not None and (events < least or (model.kind == "logistic" and persons - events < least)):
        return not_made(model, f"under {least} persons have the event, or lack it")
    rare = [term for term in model.terms if term.levels and not _is_common(term.levels, counts, persons, least)]
    causes = dict.fromkeys(rare, f"under {least} persons have it, or lack it")
    if not (terms := [term for term in model.terms if term not in rare]):
        return Fit(model, causes, events=events)
    shares = {cell: min(max(count / persons, 0), 1) for cell, count in counts.items()}
    outcome = spreads[model.outcome] if model.outcome else None
    bounds = first_bounds(model, persons, shares[model.event,] if model.event else 0, outcome, protection)
    basis = basis_of(terms, spreads, shares, reach := reach_of(bounds, persons, protection))
    known = _known_information(model, terms, counts, protection)
    causes |= {term: SEPARATED for term, own in known.items() if not own}
    solution = yield from solve(model, basis, persons, bounds, np.array([known.get(t, 0) for t in terms]), protection)

    surely_capped = solution.capped - 2 * protection.noise / persons
    is_skewed = surely_capped * bounds.cut_off * bounds.cut_off > MOST_CAPPED
    for place, cause in _doubts(model, solution, is_skewed).items():
        # On the common scale a term is mixed from several, and leaves all of them in doubt.
        causes |= {terms[other]: cause for other in np.flatnonzero(basis.mixing[place]).tolist()}
    for term in terms:
        if any(counts.get((Level(level.column, 0),), least) < least for level in term.levels):
            causes[term] = f"under {least} persons have the first value, which it is compared with"
    back = basis.mixing.T[[term not in causes for term in terms]]
    fit = Fit(model, causes, product(back, solution.coefficients), sandwich(back, solution.covariance), events)
    tails = {one: spreads[one].tail for term in terms for one in term.factors if isinstance(one, Number)}
    fit = replace(fit, left_out=tuple(rare), knots=basis.knots, tails=tails, reach=reach)
    return replace(fit, cut_off=bounds.cut_off, capped=solution.capped, scaled=solution.scaled)


def _known_information(
    model: Regression, terms: list[Term], counts: dict[Cell, float], protection: Protection
) -> dict[Term, float]:
    """About how much a Cox model's 0/1 terms have, by their counts of events. 0 if a side may have none."""
    if model.kind != "cox" or model.event is None:
        return {}
    known, events, clear = {}, counts[model.event,], CLEAR_OF_SCORE * protection.noise
    for term in (term for term in terms if not term.numbers):
        own = counts[*term.levels, model.event]
        firsts = [counts.get((Level(level.column, 0), model.event), clear) for level in term.levels]
        known[term] = own * (events - own) / events if min(own, events - own, *firsts) >= clear else 0
    return known


def _doubts(model: Regression, solution: Solution, is_skewed: bool) -> dict[int, str]:
    """By place on the common scale, why a coefficient must not be shown."""
    if is_skewed or not solution.is_settled:
        return dict.fromkeys(range(len(solution.coefficients)), SKEWED if is_skewed else UNSETTLED)
    alone = CONSTANT if model.kind == "linear" else SEPARATED
    weak = np.flatnonzero(solution.is_weak).tolist()
    return {place: COLLINEAR if solution.is_collinear[place] else alone for place in weak}
