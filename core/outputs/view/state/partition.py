"""A finished view, as every algorithm hands it to the files."""

from dataclasses import dataclass

import numpy as np

from fedanon.core.arrays import Ints
from fedanon.core.outputs.view.state.classes import Classes, ViewLayout
from fedanon.core.outputs.view.state.means import Means
from fedanon.core.outputs.view.state.tree import CutTree


@dataclass(frozen=True)
class Combinations:
    """The combinations of some columns' codes that occur. Every array is by combination, class after class.

    Counts are 1 where only presence is opened.
    """

    class_of: Ints
    codes: dict[str, Ints]
    counts: Ints


@dataclass(frozen=True)
class Contents:
    """`columns` has an entry for each group of sensitive columns and, if permuted, for each quasi-identifier."""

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
