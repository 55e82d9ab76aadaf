"""The public state of a view in the making. All of it follows from the published files."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from fedanon.core.errors import InputError
from fedanon.core.parts.ragged import Ints, Records, items
from fedanon.core.parts.view.requirements import Requirement, requirements_of
from fedanon.core.parts.view.state.axis import Axis, axis_of
from fedanon.core.parts.view.state.region import Region
from fedanon.core.spec.column import Column
from fedanon.core.spec.release import Release
from fedanon.core.spec.view import ViewSettings

# The bound on the root's size, before it is opened.
MOST_PERSONS = 2**32


@dataclass(frozen=True)
class ViewLayout:
    """A release as the protocol reads it. `ruled` are the sensitive columns that have requirements."""

    release: Release
    settings: ViewSettings
    axes: tuple[Axis, ...]
    ruled: tuple[Column, ...]
    requirements: tuple[tuple[Requirement, ...], ...]

    @classmethod
    def of(cls, release: Release) -> Self:
        if release.view is None:
            raise ValueError("the release has no view")
        if release.view.private:
            raise InputError("view.private: this command works on a view made by cuts. Remove [view.private].")
        ruled = tuple(column for column in release.sensitive if column.rules.asked)
        axes = tuple(map(axis_of, release.quasi))
        return cls(release, release.view, axes, ruled, tuple(map(requirements_of, ruled)))


@dataclass(frozen=True, eq=False)
class Held(Records):
    """For each class, the known values of one sensitive column that it holds, in order, and their counts."""

    lengths: Ints
    codes: Ints
    counts: Ints

    def take(self, index: Ints) -> Self:
        kept = items(self.lengths, index)
        return type(self)(self.lengths[index], self.codes[kept], self.counts[kept])

    @cached_property
    def region(self) -> Region:
        return Region(self.lengths, np.ones(len(self), bool), self.codes, self.codes + 1)

    def recounted(self, counts: Ints) -> Self:
        kept = counts > 0
        return type(self)(np.bincount(self.region.owner[kept], minlength=len(self)), self.codes[kept], counts[kept])


@dataclass(frozen=True, eq=False)
class Classes(Records):
    nodes: Ints
    paths: Ints  # a hash of the cuts that lead to each class
    sizes: Ints
    attempts: Ints  # how often each has answered "none"
    regions: tuple[Region, ...]  # by quasi-identifier
    held: tuple[Held, ...]  # by ruled column

    @classmethod
    def root(cls, layout: ViewLayout) -> Self:
        """Everyone, with nothing yet known of them: sizes and counts are upper bounds."""
        sizes = [column.domain.size for column in layout.ruled]
        held = tuple(Held(np.array([size]), np.arange(size), np.full(size, MOST_PERSONS)) for size in sizes)
        regions = tuple(Region.whole(axis.size) for axis in layout.axes)
        zero = np.zeros(1, np.int64)
        return cls(zero, np.zeros(1, np.uint64), zero + MOST_PERSONS, zero, regions, held)


@dataclass(frozen=True, eq=False)
class Cuts(Records):
    """Each asks of class `who`: is the position on `column` in [start, stop)? Drops are of the label's width."""

    who: Ints
    column: Ints
    level: Ints
    start: Ints
    stop: Ints
    yes_drop: Ints
    no_drop: Ints

    @property
    def names(self) -> Ints:
        """A number that tells a cut from any other."""
        return np.asarray(self.column << 54 | self.start << 27 | self.stop, np.uint64)


@dataclass(frozen=True, eq=False)
class Splits(Records):
    """Cuts that were made, by the nodes of the tree."""

    nodes: Ints
    column: Ints
    level: Ints
    start: Ints
    stop: Ints
    yes: Ints
    no: Ints
