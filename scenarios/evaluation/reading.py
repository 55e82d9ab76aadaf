"""A view as an analyst or an attacker reads it: each class spread evenly over all that its labels stand for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Self

import numpy as np

from fedanon.core.arrays import Floats, Ints
from fedanon.core.outputs.private_view.files import SampledView
from fedanon.core.outputs.ragged import unroll
from fedanon.core.outputs.view.files.read import View
from fedanon.core.outputs.view.state.axis import Axis, axis_of
from fedanon.core.outputs.view.state.region import Region
from fedanon.core.spec.column import Column
from fedanon.core.spec.response import Response
from fedanon.scenarios.attacks.reader import follow_cuts

ROUNDS, IMAGINED = 200, 2


@dataclass(frozen=True)
class Spread:
    """Pieces of one column's axis, each with its class and the share of that class at each of its positions."""

    classes: int
    class_of: Ints
    start: Ints
    stop: Ints
    density: Floats

    @classmethod
    def of_labels(cls, axis: Axis, closure: Region) -> Self:
        """Missing counts as one more value of a label that allows it."""
        blank = np.flatnonzero(closure.missing)
        class_of, at = np.append(closure.class_of, blank), np.full(len(blank), axis.size)
        density = 1 / (closure.count + closure.missing)[class_of]
        return cls(len(closure), class_of, np.append(closure.start, at), np.append(closure.stop, at + 1), density)

    @classmethod
    def of_values(cls, axis: Axis, sizes: Ints, codes: Ints) -> Self:
        keys = np.repeat(np.arange(len(sizes)), sizes) * (axis.size + 1) + axis.positions(codes)
        cells, counts = np.unique(keys, return_counts=True)
        class_of, start = np.divmod(cells, axis.size + 1)
        return cls(len(sizes), class_of, start, start + 1, counts / sizes[class_of])

    def share(self, start: int, stop: int) -> Floats:
        """Of each class, between two positions."""
        overlap = (np.minimum(self.stop, stop) - np.maximum(self.start, start)).clip(0)
        return np.bincount(self.class_of, self.density * overlap, self.classes).astype(np.float64, copy=False)


@dataclass(frozen=True)
class Reading:
    """`sizes` estimate each class's persons. `classes_of` gives persons' classes from their positions, or -1."""

    axes: Sequence[Axis]
    sizes: Ints | Floats
    spreads: dict[str, Spread]
    classes_of: Callable[[dict[str, Ints]], Ints]
    responses: dict[str, Response] = field(default_factory=dict)  # of the randomised columns

    @classmethod
    def of_view(cls, view: View) -> Self:
        spreads = {
            axis.name: Spread.of_labels(axis, closure) for axis, closure in zip(view.axes, view.closures, strict=True)
        }
        for name, codes in view.codes.items():
            spreads[name] = Spread.of_values(axis_of(view.release.columns[name]), view.sizes, codes)
        responses = {column.name: Response.of(column) for column in view.release.randomized}
        return cls(view.axes, view.sizes, spreads, partial(follow_cuts, view), responses)

    @classmethod
    def of_sample(cls, view: SampledView, rate: float) -> Self:
        spreads, quasi, share = {}, [], view.counts / view.sizes[view.owners]
        for recoding, groups in zip(view.cells.recodings, view.cells.split(view.kept), strict=True):
            axis = axis_of(recoding.column)
            by_position = recoding.groups(axis.codes(np.arange(axis.size + 1)))
            _, first, width = np.unique(by_position, return_index=True, return_counts=True)
            start, stop = first[groups], (first + width)[groups]
            spreads[axis.name] = Spread(view.classes, view.owners, start, stop, share / (stop - start))
            if recoding.column.role == "quasi":
                quasi.append((axis, by_position))
        published = np.unique(view.kept // view.cells.per_class)

        def classes_of(positions: dict[str, Ints]) -> Ints:
            labels = [by_position[positions[axis.name]] for axis, by_position in quasi]
            wanted = np.ravel_multi_index(labels, view.cells.shape[: len(quasi)])
            return np.where(np.isin(wanted, published), np.searchsorted(published, wanted), -1)

        return cls([axis for axis, _ in quasi], view.sizes / rate, spreads, classes_of)

    def count(self, conditions: dict[str, tuple[int, int]]) -> float:
        """The expected number of persons, taking columns as independent within a class."""
        shares = [self._share(name, *span) for name, span in conditions.items()]
        return float(self.sizes @ np.prod(shares, axis=0))

    def _share(self, name: str, start: int, stop: int) -> Floats:
        """By class. That of a randomised column is corrected."""
        share = self.spreads[name].share(start, stop)
        if (response := self.responses.get(name)) is None:
            return share
        return (share - (stop - start) * response.other) / (response.kept - response.other)

    def _believed(self, name: str) -> Floats:
        """As (classes, positions): how many persons truly have each value, by expectation and maximisation.

        A few imagined persons with the whole view's shares steady a small class, and a large one outweighs them.
        """
        response = self.responses[name]
        positions, other, gap = range(response.values), response.other, response.kept - response.other
        seen = np.column_stack([self.spreads[name].share(at, at + 1) * self.sizes for at in positions])
        overall = np.array([max(self.count({name: (at, at + 1)}), 1) for at in positions])
        believed = np.zeros_like(seen)
        for _ in range(ROUNDS):
            shares = (believed + IMAGINED * overall / overall.sum()) / (believed.sum(axis=1, keepdims=True) + IMAGINED)
            surprise = seen / (other + gap * shares)
            believed = shares * (other * surprise.sum(axis=1, keepdims=True) + gap * surprise)
        return believed

    def cells(self, column: Column) -> tuple[Ints, Ints, Floats]:
        """The known values in each class, as (class, position, persons), sorted by class."""
        if column.name in self.responses:
            believed = self._believed(column.name)[:, :-1]
            class_of, position = np.nonzero(believed)
            return class_of, position, believed[class_of, position]
        own = self.spreads[column.name]
        piece, place = unroll(np.minimum(own.stop, column.domain.size) - own.start)
        return own.class_of[piece], own.start[piece] + place, (own.density * self.sizes[own.class_of])[piece]
