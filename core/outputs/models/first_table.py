"""A paper's first table, over the whole cohort: for each group, blurred counts, means and standard deviations."""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from fedanon.core.arrays import Floats
from fedanon.core.outputs.models.protection import FEWEST_PERSONS, Protection
from fedanon.core.outputs.models.questions import EVERYONE, Among, Counts, Moment, Step, together
from fedanon.core.outputs.models.spreads import close_in
from fedanon.core.outputs.models.study import FirstTable
from fedanon.core.outputs.models.terms import Level, Number
from fedanon.core.spec.column import Column

MOST_WIDENINGS = 6
# A sum stands out from the blur at so many of its standard deviations.
_CLEAR = 3
LOST = "lost in the blur"
TOO_FAR_OUT = "a few values are too far out to be described: lower its max"


class Figure(NamedTuple):
    value: float
    blur: float  # the most that the blur moves it, 19 times in 20


@dataclass(frozen=True)
class Summary:
    """One column in one group."""

    missing: float
    counts: list[float] = field(default_factory=list)  # of a category's values
    mean: Figure | None = None
    sd: Figure | None = None
    limits: tuple[float, float] | None = None  # if narrower than the column's: a value beyond counts as the nearer
    cause: str = ""  # why a number lacks a figure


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
    few = f"under {protection.least_k} have a value"
    summaries = {group: Summary(count, cause=few) for group, count in missing.items()}
    known = {group: float(persons[group]) - max(count, 0) for group, count in missing.items()}
    if not (known := {group: count for group, count in known.items() if count >= protection.least_k}):
        return summaries
    # The groups that are too small are in no sum, or the whole less the others would be theirs.
    groups, pooled = Among(shown.table, tuple(known)), Among(shown.table, tuple(known), is_pooled=True)
    centre, _, reach = yield from close_in(pooled, number, math.fsum(known.values()), len(known), protection)
    if (wide := (yield from _widened(pooled, number, centre, reach, protection))) is None:
        return summaries | {group: Summary(missing[group], cause=TOO_FAR_OUT) for group in known}
    sums, squares = yield [Moment(groups, number, figure, centre, wide) for figure in ("mean", "square")]
    low, high = number.span
    limits = (max(centre - wide, low), min(centre + wide, high))
    for (group, count), total, square in zip(known.items(), sums.tolist(), squares.tolist(), strict=True):
        mean, sd = _figures(count, total, square, wide, protection)
        mean = Figure(min(max(centre + mean.value, low), high), mean.blur)
        summaries[group] = Summary(missing[group], [], mean, sd, None if limits == (low, high) else limits, LOST)
    return summaries


def _widened(among: Among, number: Number, centre: float, reach: float, protection: Protection) -> Step[float | None]:
    """The reach, widened until the persons beyond it are lost in the blur. None if that takes too long."""
    low, high = number.span
    whole = max(centre - low, high - centre)
    for _ in range(MOST_WIDENINGS + 1):
        if reach >= whole:
            return reach
        [[beyond]] = yield [Moment(among, number, "clamped", centre, reach)]
        if beyond <= _CLEAR * protection.noise:
            return reach
        reach = min(1.5 * reach, whole)
    return reach if reach >= whole else None


def _figures(
    count: float, total: float, squares: float, reach: float, protection: Protection
) -> tuple[Figure, Figure | None]:
    """The mean's distance from the centre, and the standard deviation."""
    shift, about_mean = total / count, squares - total * total / count
    # The sum of squares bounds the sampling variance of both sums. The count is the difference of two blurred ones.
    share = protection.of_sampling_error
    noise = math.sqrt(protection.noise * protection.noise + 2 * share * share * max(squares, 0))
    mean = Figure(reach * shift, 1.96 * reach * noise * math.sqrt(1 + 2 * shift * shift) / count)
    if about_mean <= _CLEAR * protection.noise:
        return mean, None
    least = math.sqrt(max(about_mean - 1.96 * noise * math.sqrt(1 + 6 * shift * shift), 0) / (count - 1))
    sd = math.sqrt(about_mean / (count - 1))
    return mean, Figure(reach * sd, reach * (sd - least))
