"""Finding where a number's values lie, by blurred sums.

A declared range may be a hundred times wider than the values, and its blur would then drown their squares. So three
rounds close in: the mean over the whole range, the mean distance from that, and then moments within a few distances.
"""

import math

import numpy as np

from fedanon.core.outputs.models.basis import CELL_EDGES, Spread
from fedanon.core.outputs.models.protection import Protection
from fedanon.core.outputs.models.questions import COMPLETE, Among, Moment, Question, Step
from fedanon.core.outputs.models.terms import Number

# How many mean distances the last round reaches, at the least. For a normal curve that is four standard deviations.
LEAST_DISTANCES = 5
# Where a tail starts: three standard deviations of a normal curve.
TAIL_DISTANCES = 3.75


def close_in(
    among: Among, number: Number, persons: float, groups: int, protection: Protection
) -> Step[tuple[float, float, float]]:
    """A centre, the mean distance from it, and a reach that holds nearly all values. It widens with the groups."""
    low, high = number.span
    # The reach is the whole range, so that changing a value moves the sum no more than adding a person can.
    centre, reach = (low + high) / 2, high - low or 1
    [[total]] = yield [Moment(among, number, "mean", centre, reach)]
    centre = min(max(centre + reach * total / persons, low), high)
    reach = max(centre - low, high - centre) or 1
    [[total]] = yield [Moment(among, number, "distance", centre, reach)]
    distance = reach * (max(total, 0) + protection.noise + 1 / protection.units) / persons
    distances = max(LEAST_DISTANCES, 1.5 * math.sqrt(math.sqrt(persons / groups)))
    return float(centre), float(distance), float(min(reach, distances * distance))


def spread_of(number: Number, persons: float, has_spline: bool, protection: Protection) -> Step[Spread]:
    """Over the complete cases. The scale errs on the wide side, since a narrow one would scale many rows down."""
    centre, distance, reach = yield from close_in(COMPLETE, number, persons, 1, protection)
    asked: list[Question] = [
        Moment(COMPLETE, number, "mean", centre, 2 * reach),
        Moment(COMPLETE, number, "square", centre, reach),
        Moment(COMPLETE, number, "clamped", centre, TAIL_DISTANCES * distance),
    ]
    [total], [squares], [tail] = yield asked
    shift = 2 * min(max(total / persons, -0.5), 0.5)
    variance = max(squares / persons - shift * shift, 0) + (protection.noise + 1 / protection.units) / persons
    centre, scale = float(centre + reach * shift), reach * math.sqrt(variance)
    if not has_spline:
        return Spread(centre, scale, float(tail))
    low, high = number.span
    low, high = max(low, centre - 3 * scale), min(high, centre + 3 * scale)
    middle, reach = (low + high) / 2, max((high - low) / 2, scale)
    [counts] = yield [Moment(COMPLETE, number, "cells", middle, reach)]
    counts = np.maximum(counts, 0.1)
    return Spread(centre, scale, float(tail), middle + reach * CELL_EDGES, counts / counts.sum())
