"""A finished view, as it is handed to the files."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fedanon.core.arrays import Ints
from fedanon.core.outputs.view.state.axis import NumberAxis
from fedanon.core.outputs.view.state.classes import Classes, ViewLayout
from fedanon.core.outputs.view.state.means import Means
from fedanon.core.outputs.view.state.tree import CutTree
from fedanon.core.outputs.view.together import sensitive_groups


@dataclass(frozen=True)
class Combinations:
    """The combinations of some columns' codes that occur. Every array is by combination, class after class.

    Counts are 1 where only presence is opened.
    """

    class_of: Ints
    codes: dict[str, Ints]
    counts: Ints


@dataclass(frozen=True)
class Shown:
    """The columns of which a view's form publishes more than labels."""

    rows: list[tuple[str, ...]]  # each group whose combinations are counted
    present: list[str]  # the categories whose values are listed
    moments: list[str]  # the numbers that have exact means

    @classmethod
    def of(cls, layout: ViewLayout) -> Self:
        settings, names = layout.settings, [axis.name for axis in layout.axes]
        numbers = [axis.name for axis in layout.axes if isinstance(axis, NumberAxis)]
        groups = [tuple(column.name for column in group) for group in sensitive_groups(layout.release)]
        is_listed = settings.labels == "sets" and settings.bounds != "cuts"
        return cls(
            [*zip(names), *groups] if settings.form == "permuted" else groups,
            [name for name in names if is_listed and name not in numbers],
            numbers if settings.form == "centroid" else [],
        )


@dataclass(frozen=True)
class Contents:
    """What is `Shown` of the classes."""

    columns: list[Combinations]
    sets: dict[str, Combinations]  # the values present, by category
    moments: dict[str, Ints]  # by number: the count of known values and the sum of their bins, as (2, classes)


@dataclass(frozen=True)
class Partition:
    """A finished view: the tree, and its leaves from left to right."""

    tree: CutTree
    classes: Classes
    contents: Contents
    means: Means | None = None


def overall_counts(layout: ViewLayout, classes: Classes) -> list[Ints]:
    """By ruled column, how many persons of these classes have each value."""
    columns = zip(layout.ruled, classes.held, strict=True)
    return [np.bincount(held.codes, held.counts, column.domain.size).astype(np.int64) for column, held in columns]
