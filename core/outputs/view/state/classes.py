"""The public state of a view in the making. All of it follows from the published files."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from fedanon.core.arrays import Floats, Ints, Mask
from fedanon.core.errors import InputError
from fedanon.core.outputs.ragged import Records, items, starts
from fedanon.core.outputs.view.requirements import Requirement, requirements_of
from fedanon.core.outputs.view.settings import ViewSettings
from fedanon.core.outputs.view.state.axis import Axis, NumberAxis, axis_of
from fedanon.core.outputs.view.state.ends import Limits, Widening, WideNodes
from fedanon.core.outputs.view.state.region import Region
from fedanon.core.spec.column import Column
from fedanon.core.spec.release import Release

# The bound on the root's size, before it is opened.
MOST_PERSONS = 2**32
# The cut that sets a large site's layer apart asks about a mark, and no quasi-identifier. It has this for its `column`.
LAYER = -1
# The marks stand among a site's codes under a name that no column can have: 1 in the large site's own layer, else 0.
MARK = ""


@dataclass(frozen=True)
class ViewLayout:
    """A release as the protocol reads it. `ruled` are the sensitive columns that have requirements.

    `searched` numbers the axes on which the ends of classes are opened.
    """

    release: Release
    settings: ViewSettings
    axes: tuple[Axis, ...]
    ruled: tuple[Column, ...]
    requirements: tuple[tuple[Requirement, ...], ...]
    searched: tuple[int, ...]

    @classmethod
    def of(cls, release: Release) -> Self:
        """The layout of a release that has a view made by cuts."""
        if release.view is None:
            raise ValueError("the release has no view")
        if release.view.private:
            raise InputError("view.private: this command works on a view made by cuts. Remove [view.private].")
        ruled = tuple(column for column in release.sensitive if column.rules.asked)
        axes = tuple(map(axis_of, release.quasi))
        searched = () if release.view.bounds == "cuts" else tuple(range(len(axes)))
        return cls(release, release.view, axes, ruled, tuple(map(requirements_of, ruled)), searched)

    def rounding_of(self, index: int, limits: Ints) -> Widening | None:
        """How the ends on one axis are rounded for classes with these `limits`. None if they are exact."""
        if self.settings.bounds != "rounded":
            return None
        if isinstance(axis := self.axes[index], NumberAxis):
            start, stop = limits[:, index].T.astype(np.int64)
            return Limits(start, stop, axis.size)
        return WideNodes(axis) if self.settings.labels == "hierarchy" else None


@dataclass(frozen=True, eq=False)
class Held(Records):
    """For each class, the known values of one sensitive column that it holds, in order, and their counts."""

    lengths: Ints  # by class
    codes: Ints  # by value held, class after class
    counts: Ints  # likewise

    @classmethod
    def of(cls, classes: int, size: int, class_of: Ints, codes: Ints, counts: Ints) -> Self:
        """From entries in any order, some of which may be alike or missing. The column has `size` values."""
        is_known = codes < size
        cells, cell_of = np.unique((class_of * size + codes)[is_known], return_inverse=True)
        totals = np.bincount(cell_of, counts[is_known]).astype(np.int64)
        return cls(np.bincount(cells // size, minlength=classes), cells % size, totals)

    def take(self, index: Ints | Mask) -> Self:
        kept = items(self.lengths, index)
        return type(self)(self.lengths[index], self.codes[kept], self.counts[kept])

    @cached_property
    def region(self) -> Region:
        """The values held, each as a piece of its own, so that `rank` finds a value's place in `codes`."""
        return Region(self.lengths, np.ones(len(self), bool), self.codes, self.codes + 1)

    def recounted(self, counts: Ints) -> Self:
        """With a new count for each entry of `codes`, and without the values that nobody has."""
        kept = counts > 0
        lengths = np.bincount(self.region.class_of[kept], minlength=len(self))
        return type(self)(lengths, self.codes[kept], counts[kept])


@dataclass(frozen=True, eq=False)
class Classes(Records):
    """What is public about some classes. Every array is by class."""

    nodes: Ints  # each one's node in the tree
    paths: Ints  # a hash of the cuts that lead to each class
    sizes: Ints
    attempts: Ints  # how often each has answered "none"
    levels: Ints  # how often each, or a node above it, was offered cuts
    is_tight: Mask  # whether its own ends were opened
    is_closed: Mask  # whether it is final
    limits: Ints  # as (classes, quasi-identifiers, 2): of a number, the start and stop that the cuts alone leave
    regions: tuple[Region, ...]  # by quasi-identifier
    held: tuple[Held, ...]  # by ruled column

    @classmethod
    def root(cls, layout: ViewLayout) -> Self:
        """Everyone, with nothing yet known of them: sizes and counts are upper bounds."""
        sizes = [column.domain.size for column in layout.ruled]
        held = tuple(Held(np.array([size]), np.arange(size), np.full(size, MOST_PERSONS)) for size in sizes)
        regions = tuple(Region.whole(axis.size) for axis in layout.axes)
        zero, no = np.zeros(1, np.int64), np.zeros(1, bool)
        limits = np.array([[(0, axis.size) for axis in layout.axes]], np.int32)
        return cls(zero, np.zeros(1, np.uint64), zero + MOST_PERSONS, zero, zero, no, no, limits, regions, held)


@dataclass(frozen=True, eq=False)
class Cuts(Records):
    """Candidates. Each asks of one class: is the position on `column` in [start, stop)? Every array is by cut."""

    class_of: Ints
    column: Ints  # the number of a quasi-identifier
    level: Ints  # the level of the hierarchy whose nodes name the interval, or 0
    start: Ints
    stop: Ints
    yes_drop: Floats  # how much narrower the label gets for those who answer yes, times the column's weight
    no_drop: Floats

    @classmethod
    def asking(cls, column: Ints, level: Ints, start: Ints, stop: Ints) -> Self:
        """One cut for each class, which has no rival and so needs no drops."""
        return cls(np.arange(len(column)), column, level, start, stop, *np.zeros((2, len(column))))

    @property
    def fingerprints(self) -> Ints:
        """By cut, a number that tells its question from any other."""
        return np.asarray(self.column << 54 | self.start << 27 | self.stop, np.uint64)

    def first_of_class(self, classes: int) -> Ints:
        """By class, where its cuts begin. The cuts must be in the order of their classes."""
        return starts(np.bincount(self.class_of, minlength=classes))


@dataclass(frozen=True, eq=False)
class Splits(Records):
    """Cuts that were made. By cut: the node that it splits, its question as in `Cuts`, and the two new nodes."""

    nodes: Ints
    column: Ints
    level: Ints
    start: Ints
    stop: Ints
    yes: Ints
    no: Ints
