"""The terms on a common scale, on which a row's bound is 1 in each. A fit works there, and reports in the terms' units.

All of it is worked out from blurred sums, with only such arithmetic as every platform rounds alike.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fedanon.core.arrays import Floats
from fedanon.core.outputs.models.algebra import product
from fedanon.core.outputs.models.terms import SPLINE_TERMS, Level, Number, Piece, Term

# The cells in which a spline's number is counted, from one end of its reach to the other.
CELL_EDGES = np.arange(-24, 25) / 24
KNOT_SHARES = (0.05, 0.35, 0.65, 0.95)
# Two levels' product is centred only if each of their four combinations has this share. Else it gains little.
_WELL_FILLED = 0.05


@dataclass(frozen=True, eq=False)
class Spread:
    """A number's blurred mean and standard deviation. A spline's also has its cells' edges, and their shares."""

    centre: float
    scale: float
    tail: float  # how many persons are far from the centre
    edges: Floats | None = None
    shares: Floats | None = None

    @property
    def knots(self) -> list[float]:
        """Quantiles, with each cell's persons spread evenly over it. They are rounded, for a paper to give."""
        assert self.edges is not None and self.shares is not None
        below, knots = np.append(0, np.cumsum(self.shares)), []
        for share in KNOT_SHARES:
            cell = int(np.searchsorted(below, share)) - 1
            start, stop = self.edges[cell : cell + 2].tolist()
            knots.append(start + (stop - start) * float((share - below[cell]) / self.shares[cell]))
        digits = 1 - int(f"{min(np.diff(knots)):e}".partition("e")[2])
        return [round(knot, digits) for knot in knots]


@dataclass(frozen=True, eq=False)
class Basis:
    """A row on the common scale is `mixing` · its terms − `middle`."""

    terms: tuple[Term, ...]
    mixing: Floats
    middle: Floats
    deviation: Floats  # about the standard deviation of each, on the common scale
    unit: Floats  # there, the step from 0 to 1, or one standard deviation of a number
    knots: dict[Number, list[float]]


def basis_of(
    terms: Sequence[Term], spreads: Mapping[Number, Spread], shares: Mapping[tuple[Level, ...], float], reach: float
) -> Basis:
    """`shares` are of the persons who have a term's levels, and `reach` is a number's bound in standard deviations."""
    size, alone = len(terms), {term.factors[0]: place for place, term in enumerate(terms) if len(term.factors) == 1}
    alone |= {one.number: place for one, place in alone.items() if isinstance(one, Piece) and not one.index}
    mixing, middle, deviation, knots = np.eye(size), np.zeros(size), np.full(size, 1 / reach), {}
    unit = np.array([1 / reach if term.numbers else 1 for term in terms], np.float64)
    for place, term in enumerate(terms):
        first = term.factors[0]
        if len(term.levels) == 2 and (corners := _corners(term, shares)).min() >= _WELL_FILLED:
            # As for numbers, below. It is then stretched to a span of 1 again, which gives it most against the blur.
            a, b = term.levels
            of_a, of_b = shares[a,] * (b in alone), shares[b,] * (a in alone)
            values = np.array([0, -of_a, -of_b, 1 - of_a - of_b])
            for level, centre in ((a, of_b), (b, of_a)):
                if level in alone:
                    mixing[place, alone[level]] -= centre
            unit[place] = 1 / (values.max() - values.min())
            values, mixing[place] = values * unit[place], mixing[place] * unit[place]
            middle[place] = mean = float(product(values, corners))
            deviation[place] = math.sqrt(product((values - mean) * (values - mean), corners))
        elif not term.numbers:
            middle[place] = share = shares[term.levels]
            deviation[place] = math.sqrt(share * (1 - share))
        elif isinstance(first, Piece):
            if not first.index:
                block, knots[first.number] = slice(place, place + SPLINE_TERMS), spreads[first.number].knots
                rows, shifts = _orthonormal(spreads[first.number])
                mixing[block, block], middle[block] = rows / reach, shifts / reach
        elif len(term.factors) == 1:
            spread = spreads[term.numbers[0]]
            mixing[place], middle[place] = mixing[place] / (reach * spread.scale), spread.centre / reach / spread.scale
        else:
            # A product is nearly collinear with its factors unless they are centred. That leaves the model as it is
            # only where the other factor is a term too: (a − c) · b = a · b − c · b.
            means, left, scales = [], [], []
            for factor, other in (term.factors, term.factors[::-1]):
                if isinstance(factor, Number):
                    spread = spreads[factor]
                    if other in alone:
                        mixing[place, alone[other]] -= spread.centre
                    means.append(spread.centre)
                    left.append(0 if other in alone else spread.centre)
                    scales.append(spread.scale)
            if term.levels:
                share, scale = shares[term.levels], math.sqrt(scales[0] * scales[0] + left[0] * left[0])
                mean, deviation[place] = share * left[0], math.sqrt(share) / reach
            else:
                parts = (scales[0] * scales[1], left[0] * scales[1], left[1] * scales[0])
                scale = math.sqrt(sum(part * part for part in parts))
                mean = left[0] * left[1] - (means[0] - left[0]) * (means[1] - left[1])
            mixing[place], middle[place] = mixing[place] / (reach * scale), mean / (reach * scale)
    return Basis(tuple(terms), mixing, middle, deviation, unit, knots)


def _corners(term: Term, shares: Mapping[tuple[Level, ...], float]) -> Floats:
    """The shares who have neither of its two levels, only the second, only the first, and both."""
    both, (first, second) = shares[term.levels], (shares[level,] for level in term.levels)
    return np.array([1 - first - second + both, second - both, first - both, both])


def spline_piece(values: Floats, knots: Sequence[float], index: int) -> Floats:
    """Harrell, Regression Modeling Strategies, equation 2.25, over the squared distance between the outer knots."""

    def cube(knot: float) -> Floats:
        beyond = np.maximum(values - knot, 0)
        cubed: Floats = beyond * beyond * beyond
        return cubed

    if not index:
        return values
    own, before, last, width = knots[index - 1], knots[-2], knots[-1], knots[-1] - knots[0]
    tail = (cube(before) * (last - own) - cube(last) * (before - own)) / (last - before)
    piece: Floats = (cube(own) - tail) / (width * width)
    return piece


def _orthonormal(spread: Spread) -> tuple[Floats, Floats]:
    """Mixtures of a spline's terms that are uncorrelated and of variance 1 over its cells, and their means.

    The terms themselves are so alike that the blur would drown what tells them apart.
    """
    assert spread.edges is not None and spread.shares is not None
    knots, within = spread.knots, np.arange(1, 16, 2) / 16
    points = (spread.edges[:-1, None] + np.diff(spread.edges)[:, None] * within).ravel()
    weights = np.repeat(spread.shares, len(within)) / len(within)
    pieces = np.array([spline_piece(points, knots, index) for index in range(SPLINE_TERMS)])
    means = product(pieces, weights)
    values, rows = pieces - means[:, None], np.eye(SPLINE_TERMS)
    for index in range(SPLINE_TERMS):
        for earlier in range(index):
            overlap = (values[index] * values[earlier] * weights).sum()
            values[index] -= overlap * values[earlier]
            rows[index] -= overlap * rows[earlier]
        length = math.sqrt((values[index] * values[index] * weights).sum()) or 1
        values[index] /= length
        rows[index] /= length
    return rows, product(rows, means)
