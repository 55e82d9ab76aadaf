"""A quasi-identifier as a line of positions, on which every cut and every closure is an interval.

A number's positions are its bins. A category's are its values in depth-first order, so that each node of the
hierarchy is an interval. Missing comes one past the last position.
"""

from __future__ import annotations

from functools import cached_property
from itertools import pairwise

import numpy as np

from fedanon.core.arrays import Floats, Ints
from fedanon.core.outputs.portable import exp2, log2
from fedanon.core.spec.column import Column
from fedanon.core.spec.domain import CategoryDomain, NumberDomain


class NumberAxis:
    """A number or a date. Its positions are its codes."""

    def __init__(self, column: Column, domain: NumberDomain) -> None:
        self.name, self.weight, self.domain, self.size = column.name, float(column.weight), domain, domain.size
        # A log scale counts in steps from zero, or from one step below a minimum that is less than a step.
        self._origin = max(float(domain.minimum / domain.step), 1.0) if domain.log else None
        self._whole = float(np.diff(self._scale(np.array([0, max(self.size - 1, 1)])))[0]) or 1.0

    def positions(self, codes: Ints) -> Ints:
        """Each code's position."""
        return codes

    def codes(self, positions: Ints) -> Ints:
        """Each position's code."""
        return positions

    def width(self, first: Ints, last: Ints) -> Floats:
        """The share of the domain that a label spans, on the column's scale."""
        share: Floats = (self._scale(last) - self._scale(first)) / self._whole
        return share

    def between(self, start: Ints, stop: Ints, part: Ints, parts: Ints) -> Ints:
        """The position that is so many parts of the way from start to stop, on the column's scale."""
        if self._origin is None:
            offset: Ints = np.floor_divide((stop - start) * part, parts)
            return start + offset
        low, high = self._scale(start), self._scale(stop)
        return (exp2(low + (high - low) * part / parts) - self._origin).astype(np.int64)

    def along(self, first: Ints, last: Ints, share: Floats) -> Floats:
        """The point that is this share of the way from one position to another, on the column's scale."""
        low, high = self._scale(first), self._scale(last)
        scaled: Floats = low + (high - low) * share
        point = scaled if self._origin is None else exp2(scaled) - self._origin
        return np.where(first == last, first, np.clip(point, first, last))

    def _scale(self, positions: Ints) -> Ints | Floats:
        return positions if self._origin is None else log2(positions.astype(np.float64) + self._origin)


class CategoryAxis:
    """`node[level, position]` numbers the hierarchy's nodes, which cover the positions from `start` to `stop`."""

    def __init__(self, column: Column, domain: CategoryDomain) -> None:
        self.name, self.weight, self.domain, self.size = column.name, float(column.weight), domain, domain.size
        order = np.lexsort(domain.ancestors)
        self._codes = np.append(order, domain.size)
        self._positions = np.argsort(self._codes)
        self._ancestors = domain.ancestors[:, order]
        opens = np.diff(self._ancestors, axis=1, prepend=-1) != 0
        self.node = np.cumsum(opens).reshape(opens.shape) - 1
        self.level, self.start = np.nonzero(opens)
        self.stop = self.start + np.bincount(self.node.ravel())

    def positions(self, codes: Ints) -> Ints:
        """Each code's position."""
        return self._positions[codes]

    def codes(self, positions: Ints) -> Ints:
        """Each position's code."""
        return self._codes[positions]

    def ancestor(self, first: Ints, last: Ints) -> Ints:
        """The lowest node above both positions."""
        node: Ints = self.node[-1].take(first)
        for level in self.node[-2::-1]:
            node = np.where((own := level.take(first)) == level.take(last), own, node)
        return node

    def width(self, first: Ints, last: Ints) -> Floats:
        """The share of the domain that the lowest node above both positions spans."""
        node = self.ancestor(first, last)
        share: Floats = (self.stop[node] - self.start[node] - 1) / max(self.size - 1, 1)
        return share

    def breadth(self, first: Ints, last: Ints) -> Ints:
        """How many children of their ancestor lie between two positions, both included."""
        below = self.level[self.ancestor(first, last)] - 1
        return np.where(below < 0, 0, self.node[below, last] - self.node[below, first] + 1)

    @cached_property
    def widest_below(self) -> Ints:
        """By node, the most children that any node beneath it has."""
        widest, children = np.zeros((2, len(self.level)), np.int64)
        for lower, upper in pairwise(self.node):
            below = np.arange(lower[0], lower[-1] + 1)
            np.add.at(children, upper[self.start[below]], 1)
            np.maximum.at(widest, upper[self.start[below]], np.maximum(widest, children)[below])
        found: Ints = widest
        return found

    def name_of(self, node: int) -> str:
        """The node's name in the hierarchy."""
        level = self.level[node]
        return str(self.domain.names[level][self._ancestors[level, self.start[node]]])

    @cached_property
    def intervals(self) -> dict[tuple[int, str], tuple[int, int]]:
        """The positions of each node, by its level and name."""
        nodes = zip(self.level.tolist(), self.start.tolist(), self.stop.tolist(), strict=True)
        return {(level, self.name_of(node)): (start, stop) for node, (level, start, stop) in enumerate(nodes)}

    def names(self, level: int, start: int, stop: int) -> list[str]:
        """The nodes of one level that cover an interval."""
        return [self.name_of(node) for node in range(self.node[level, start], self.node[level, stop - 1] + 1)]


Axis = NumberAxis | CategoryAxis


def axis_of(column: Column) -> Axis:
    """The axis for the column's kind of domain."""
    domain = column.domain
    return NumberAxis(column, domain) if isinstance(domain, NumberDomain) else CategoryAxis(column, domain)
