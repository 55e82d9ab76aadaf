"""Proving that someone is a patient, from a register of residents and the ends of labels.

If a label's end is someone's value, and only one resident has that value and fits the class's other labels, then that
resident is in the view. Rounding leaves only a stretch at each end, in which there are mostly several residents.
"""

import numpy as np

from fedanon.core.arrays import Ints, Mask
from fedanon.core.errors import InputError
from fedanon.core.outputs.view.files.forest import Tree
from fedanon.core.outputs.view.files.rebuild import rebuilt
from fedanon.core.outputs.view.state.axis import NumberAxis
from fedanon.core.outputs.view.state.classes import MARK, ViewLayout
from fedanon.core.outputs.view.state.ends import Limits
from fedanon.core.spec.domain import NumberDomain
from fedanon.scenarios.attacks.reader import Codes, Reader, follow_cuts
from fedanon.scenarios.attacks.stage import REFUSED, Cell, Result, Stage

ONE_IN = 10  # of the residents is a patient


def attack(stage: Stage) -> Result:
    if not any(isinstance(column.domain, NumberDomain) for column in stage.release.quasi):
        raise InputError("This scenario reads the ends of ranges. Declare a number or a date as a quasi-identifier.")
    is_patient = np.random.default_rng(0).permutation(len(stage.truth.supplier)) % ONE_IN == 0
    patients = stage.among(is_patient)
    return Result(
        f"The attacker has the quasi-identifiers of {len(is_patient):,} residents, of whom {is_patient.sum():,} are "
        "in the view. It names a resident who fits all labels of a class, and is the only such one at an end of a "
        f"range. By chance it would be right once in {ONE_IN} times.",
        ("named at an end", "rightly", "alone in an end's stretch", "loss"),
        {
            f'bounds = "{bounds}"': _score(patients.with_view(bounds=bounds).joint(), stage.truth.codes, is_patient)
            for bounds in ("tight", "rounded")
        },
        "An attacker who knows how ends are rounded names only a resident who is alone in the stretch where the true "
        "end lies, and is then always right. That is left where residents are sparse, or a label has under 16 bins.",
    )


def _score(view: Reader | None, residents: Codes, is_patient: Mask) -> tuple[Cell, ...]:
    if view is None:
        return REFUSED
    layout, published = ViewLayout.of(view.release), view.published
    limits = rebuilt(layout, published, Tree(published.nodes, 0)).classes.limits
    positions = {axis.name: axis.positions(residents[axis.name]) for axis in published.axes}
    at_end, in_stretch = np.zeros((2, len(is_patient)), bool)
    for marked in {False, bool(published.in_layer.any())}:
        classes = follow_cuts(published, positions | {MARK: np.full(len(is_patient), marked)})
        fits = _fit_their_labels(view, positions, classes)
        for index, axis in enumerate(published.axes):
            if isinstance(axis, NumberAxis):
                values, label = positions[axis.name], published.closures[index].hull_of(classes)
                rounding = layout.rounding_of(index, limits[classes])
                stretch = values, values
                if isinstance(rounding, Limits):
                    grain = rounding.grain(*label, published.closures[index].missing[classes])
                    stretch = rounding.outward(values, values, grain)
                for end, rounded in zip(label, stretch, strict=True):
                    at_end |= _alone(classes, fits & (values < axis.size) & (values == end))
                    in_stretch |= _alone(classes, fits & (values < axis.size) & (rounded == end))
    return int(at_end.sum()), int((at_end & is_patient).sum()), int(in_stretch.sum()), view.loss


def _fit_their_labels(view: Reader, positions: Codes, classes: Ints) -> Mask:
    fits = np.ones(len(classes), bool)
    for axis, label in zip(view.published.axes, view.published.closures, strict=True):
        at = positions[axis.name]
        fits &= np.where(at == axis.size, label.missing[classes], label.rank(classes, at + 1) > label.rank(classes, at))
    return fits


def _alone(classes: Ints, chosen: Mask) -> Mask:
    """The chosen persons who have no other in their class."""
    alone: Mask = chosen & (np.bincount(classes, chosen)[classes] == 1)
    return alone
