"""What a view says of one quasi-identifier in each class, as numbers: from its means, or else from its label."""

from dataclasses import dataclass

import numpy as np

from fedanon.core.arrays import Floats, Ints
from fedanon.core.outputs.ragged import unroll
from fedanon.core.outputs.view.files.read import WITHHELD, View
from fedanon.core.outputs.view.settings import settings_of
from fedanon.core.outputs.view.state.axis import Axis, CategoryAxis, NumberAxis
from fedanon.core.outputs.view.state.means import has_means
from fedanon.core.outputs.view.state.region import Region


@dataclass(frozen=True)
class Span:
    """By class, a number's `centre`, and the `first` and `last` bin of its label. All count bins from 0.

    The centre is that of the known values, or NaN if there are none. `missing` is the share of the other persons, or
    NaN where the view says only that there are some.
    """

    centre: Floats
    first: Ints
    last: Ints
    missing: Floats


# A category's shares are (classes, values + 1): its values in declared order, and then missing.
Figures = Span | Floats


def figures_of_labels(axis: Axis, label: Region) -> Figures:
    """A number lies at the middle of its label, on its scale. A category is spread evenly over it, missing included."""
    if isinstance(axis, NumberAxis):
        return _span(axis, label, np.full(len(label), 0.5), np.nan)
    piece, place = unroll(label.stop - label.start)
    is_possible = np.zeros((len(label), axis.size + 1))
    is_possible[label.class_of[piece], axis.codes(label.start[piece] + place)] = 1
    is_possible[:, -1] = label.missing
    shares: Floats = is_possible / is_possible.sum(axis=1, keepdims=True)
    return shares


def figures_of_view(view: View) -> dict[str, Figures]:
    """By quasi-identifier, but for a category with too many values to have shares."""
    closures = zip(view.axes, view.closures, strict=True)
    figures = {axis.name: _figures(view, axis, closure) for axis, closure in closures if has_means(axis)}
    for name in figures.keys() & view.groups.keys():
        own = figures[name]
        (own.centre if isinstance(own, Span) else own)[view.groups[name] == WITHHELD] = np.nan
    return figures


def _figures(view: View, axis: Axis, closure: Region) -> Figures:
    settings = settings_of(view.release)
    if settings.form == "permuted":
        return _of_values(axis, closure, view.sizes, view.codes[axis.name])
    if settings.form == "centroid" and isinstance(axis, NumberAxis):
        moments = [node["state"]["moments"][axis.name] for node in view.nodes if "class" in node]
        known, total = np.array(moments, float).T
        return Span(total / np.where(known > 0, known, np.nan), *closure.hull, 1 - known / view.sizes)
    if settings.bounds == "cuts":
        # Here "|?" says only that no cut has ruled a missing value out, which is so even where none is missing.
        closure = Region(closure.pieces, closure.pieces == 0, closure.start, closure.stop)
    if axis.name not in view.steps:
        return figures_of_labels(axis, closure)
    steps, means = view.steps_in(axis.name), view.steps[axis.name]
    if isinstance(axis, NumberAxis):
        along, missing = means.T / np.maximum(steps, 1)
        return _span(axis, closure, np.where(steps > 0, along, 0.5), np.where(missing < 0, np.nan, missing))
    of_labels = figures_of_labels(axis, closure)
    assert not isinstance(of_labels, Span)
    return np.where(steps[:, None] > 0, view.means[axis.name], of_labels)


def _of_values(axis: Axis, closure: Region, sizes: Ints, codes: Ints) -> Figures:
    """A shuffled value is some other person's, and would pull a coefficient towards 0. Its class's mean does not."""
    class_of, _ = unroll(sizes)
    if isinstance(axis, CategoryAxis):
        counts = np.bincount(class_of * (axis.size + 1) + codes, minlength=len(sizes) * (axis.size + 1))
        shares: Floats = counts.reshape(len(sizes), -1) / sizes[:, None]
        return shares
    is_known = codes < axis.size
    class_of, codes = class_of[is_known], codes[is_known]
    total = np.bincount(class_of, axis.width(closure.hull[0][class_of], codes), len(sizes))
    known = np.bincount(class_of, minlength=len(sizes))
    most = known * axis.width(*closure.hull)
    return _span(axis, closure, total / np.where(most > 0, most, 1), 1 - known / sizes)


def _span(axis: NumberAxis, label: Region, share: Floats, missing: Floats | float) -> Span:
    """With each centre that share of the way along its label. `missing` counts only where the label leaves it open."""
    centre = np.where(label.pieces > 0, axis.along(*label.hull, share), np.nan)
    return Span(centre, *label.hull, np.where(label.pieces > 0, np.where(label.missing, missing, 0), 1))
