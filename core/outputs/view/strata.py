"""Strata: cuts that a study needs. They face the same test as any cut, and a valid one beats every ordinary one."""

import numpy as np

from fedanon.core.arrays import Ints, Mask
from fedanon.core.outputs.view.files.read import View
from fedanon.core.outputs.view.state.axis import Axis, NumberAxis
from fedanon.core.outputs.view.state.classes import Classes, Cuts, ViewLayout
from fedanon.core.outputs.view.state.region import SHIFT, Region
from fedanon.core.spec.column import Column
from fedanon.core.spec.domain import NumberDomain
from fedanon.core.spec.release import Release


def stratified(release: Release) -> list[Column]:
    """The columns that have strata."""
    return [column for column in release.quasi if column.strata]


def with_strata(layout: ViewLayout, classes: Classes, ordinary: Cuts) -> Cuts:
    """The ordinary candidates with the strata's among them, by class. No question is asked twice."""
    if not stratified(layout.release):
        return ordinary
    found = [ordinary.take(~_is_stratum(layout, ordinary))]
    for index, column in enumerate(layout.release.quasi):
        if column.strata:
            found.append(_cuts_on(index, column, layout.axes[index], classes))
    cuts = Cuts.join(found)
    return cuts.take(np.argsort(cuts.class_of, kind="stable"))


def comes_first(layout: ViewLayout, cuts: Cuts) -> Mask:
    """By cut, whether it separates strata, or missing values from known ones.

    A missing value answers no to every other cut, so it would gather in the classes of the highest values.
    """
    first: Mask = (cuts.start == np.array([axis.size for axis in layout.axes])[cuts.column]) | _is_stratum(layout, cuts)
    return first


def _is_stratum(layout: ViewLayout, cuts: Cuts) -> Mask:
    """By cut, whether it separates strata."""
    found = np.zeros(len(cuts), bool)
    for index, column in enumerate(layout.release.quasi):
        if column.strata:
            start, stop = _questions(column, layout.axes[index])
            found |= (cuts.column == index) & np.isin(cuts.start << SHIFT | cuts.stop, start << SHIFT | stop)
    return found


def exact_shares(view: View) -> dict[str, float]:
    """By column with strata, the share of persons whose class lies in one stratum. Missing counts as one."""
    return {
        column.name: int(view.sizes @ _is_exact(column, closure)) / view.persons
        for column, closure in zip(view.release.quasi, view.closures, strict=True)
        if column.strata
    }


def describe_strata(column: Column) -> str:
    """A column's strata in words, as in "age at 50, 65"."""
    if isinstance(domain := column.domain, NumberDomain):
        return f"{column.name} at {', '.join(str(domain.edge(start)) for start in column.strata)}"
    return f"{column.name} by each value"


def _is_exact(column: Column, closure: Region) -> Mask:
    first, last = (np.searchsorted(column.strata, end, "right") for end in closure.hull)
    exact: Mask = (closure.pieces == 0) | ((first == last) & ~closure.missing)
    return exact


def _questions(column: Column, axis: Axis) -> tuple[Ints, Ints]:
    """The interval of each cut: all below a limit, or one value of a category. The last is the missing value."""
    if isinstance(axis, NumberAxis):
        return np.append(np.zeros(len(column.strata), np.int64), axis.size), np.append(column.strata, axis.size + 1)
    return np.arange(axis.size + 1), np.arange(axis.size + 1) + 1


def _cuts_on(index: int, column: Column, axis: Axis, classes: Classes) -> Cuts:
    """Those cuts that may have persons on both sides. A class that has answered "none" has tried them all."""
    region, (start, stop) = classes.regions[index], _questions(column, axis)
    fresh = np.flatnonzero(classes.attempts == 0)
    class_of, start, stop = np.repeat(fresh, len(start)), np.tile(start, len(fresh)), np.tile(stop, len(fresh))
    known = region.rank(class_of, stop) - region.rank(class_of, start)
    inside = np.where(start == axis.size, region.missing[class_of], known)
    divides = (inside > 0) & (inside < (region.count + region.missing)[class_of])
    # With equal drops the most uneven cut gains most. So a rare stratum is set apart while it is still whole.
    drop = np.full(len(class_of), axis.weight)
    return Cuts(class_of, np.full_like(class_of, index), np.zeros_like(class_of), start, stop, drop, drop).take(divides)
