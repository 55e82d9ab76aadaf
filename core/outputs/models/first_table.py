"""A paper's first table, over the whole cohort: for each group, blurred counts, means and standard deviations."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from fedanon.core.arrays import Floats
from fedanon.core.outputs.models.protection import FEWEST_PERSONS, Protection
from fedanon.core.outputs.models.questions import EVERYONE, Among, Counts, Moment, Question, Step, together
from fedanon.core.outputs.models.spreads import close_in
from fedanon.core.outputs.models.study import FirstTable
from fedanon.core.outputs.models.terms import Level, Number
from fedanon.core.spec.column import Column


@dataclass(frozen=True)
class Summary:
    """One column in one group. A figure is None where too few persons have a value, or the blur drowns it."""

    missing: float
    counts: list[float] = field(default_factory=list)  # of a category's values
    mean: float | None = None
    sd: float | None = None
    clamped: float = 0  # persons whose values were counted as the nearer of `limits`
    limits: tuple[float, float] = (0, 0)


@dataclass(frozen=True)
class Described:
    """`persons` has every group. `summaries` has, for each column, only the groups that are large enough."""

    model: FirstTable
    persons: list[float]
    summaries: list[dict[int, Summary]]
    cause: str = ""  # why it was not made


def describe(table: FirstTable, cohort: float, protection: Protection) -> Step[Described]:
    if cohort < FEWEST_PERSONS:
        return Described(table, [], [], f"too few persons: a table needs {FEWEST_PERSONS}")
    persons = np.array([cohort])
    if table.by:
        [persons] = yield [Counts(Among(table, tuple(range(math.prod(table.shape)))), EVERYONE)]
    shown = Among(table, tuple(np.flatnonzero(persons >= protection.least_k).tolist()))
    protection = replace(protection, blur=protection.blur * table.widening)
    steps = [
        _number(one, shown, persons, protection) if isinstance(one, Number) else _category(one, shown)
        for one in table.described
    ]
    summaries = (yield from together(steps)) if len(shown) else [{} for _ in steps]
    return Described(table, persons.tolist(), summaries)


def _category(column: Column, shown: Among) -> Step[dict[int, Summary]]:
    [counts] = yield [Counts(shown, tuple((Level(column, code),) for code in range(column.domain.size + 1)))]
    by_group = counts.reshape(-1, len(shown)).T.tolist()
    return {group: Summary(own[-1], own[:-1]) for group, own in zip(shown.groups, by_group, strict=True)}


def _number(number: Number, shown: Among, persons: Floats, protection: Protection) -> Step[dict[int, Summary]]:
    [counts] = yield [Counts(shown, ((Level(number.column, number.column.domain.size),),))]
    missing = dict(zip(shown.groups, counts.tolist(), strict=True))
    summaries = {group: Summary(count) for group, count in missing.items()}
    known = {group: float(persons[group]) - max(count, 0) for group, count in missing.items()}
    if not (known := {group: count for group, count in known.items() if count >= protection.least_k}):
        return summaries
    # The groups that are too small are in no sum, or the whole less the others would be theirs.
    groups, pooled = Among(shown.table, tuple(known)), Among(shown.table, tuple(known), is_pooled=True)
    centre, _, reach = yield from close_in(pooled, number, math.fsum(known.values()), len(known), protection)
    asked: list[Question] = [Moment(groups, number, figure, centre, reach) for figure in ("mean", "square", "clamped")]
    totals = np.array((yield asked)).T.tolist()
    low, high = number.span
    for (group, count), (total, squares, clamped) in zip(known.items(), totals, strict=True):
        about_mean = squares - total * total / count
        sd = reach * math.sqrt(about_mean / (count - 1)) if about_mean > 2 * protection.noise else None
        mean = min(max(centre + reach * total / count, low), high)
        limits = (max(centre - reach, low), min(centre + reach, high))
        summaries[group] = Summary(missing[group], [], mean, sd, clamped, limits)
    return summaries
