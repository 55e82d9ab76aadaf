"""A site subtracts its own patients from each class, and studies who is left."""

import numpy as np

from fedanon.scenarios.attacks.stage import REFUSED, Cell, Result, Share, Stage


def attack(stage: Stage) -> Result:
    return Result(
        f"Each site in turn takes the rows of its own patients out of every class. Counted are the persons, of "
        f"{len(stage.truth.supplier):,}, whom some site that does not hold them is then left to see in too small a "
        f"group, or among too few values of {stage.secret}.",
        (f"among under {stage.k}", f"under {stage.ell} values left", "value found", "loss"),
        {f"insiders = {insiders}": _subtract(stage, insiders) for insiders in (0, 1)},
        "The attacker is granted the published rows of all its patients, even those that another site supplied.",
    )


def _subtract(stage: Stage, insiders: int) -> tuple[Cell, ...]:
    view = stage.with_view(insiders=insiders).joint()
    if view is None:
        return REFUSED
    truth = stage.truth
    classes, values = view.classes(truth.codes), truth.codes[stage.secret]
    cells, known = view.cells(classes, values), values != view.missing
    few, narrowed, found = np.zeros((3, len(classes)), bool)
    for own in truth.held_by:
        left = view.counts - np.bincount(cells[own], minlength=len(view.counts))
        distinct = np.bincount(view.cell_class, (left > 0) & (view.cell_value != view.missing))[classes]
        few |= ~own & (np.bincount(view.cell_class, left)[classes] < stage.k)
        narrowed |= ~own & known & (distinct < stage.ell)
        found |= ~own & known & (distinct == 1)
    return *map(Share.where, (few, narrowed, found)), view.loss
