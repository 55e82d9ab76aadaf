"""Two views of the same persons are joined by their sensitive values.

A row whose value fits only one row of the other view is the same person's. That person is in both rows' classes, and
the two have fewer persons in common than either holds.
"""

import shutil
import tempfile
from pathlib import Path

import numpy as np

from fedanon.core.errors import RefusedError
from fedanon.scenarios.attacks.elimination import Sighting, eliminate, exposure, intersect
from fedanon.scenarios.attacks.reader import Reader
from fedanon.scenarios.attacks.stage import REFUSED, Cell, Result, Share, Stage


def attack(stage: Stage) -> Result:
    stage.require_ids()
    added, earlier = stage.without_a_quasi_identifier()
    with tempfile.TemporaryDirectory(prefix="fedanon-") as folder:
        state, copy = Path(folder, "state"), Path(folder, "copy")
        first = earlier.joint(state)
        if first is None:
            raise RefusedError("These persons cannot meet the requirements. Lower k or l.")
        refined = _score(stage, first, _refined(stage, first, shutil.copytree(state, copy)))
        # The follow-up goes first, as the ledgers let only the latest view be followed.
        followed = _score(stage, first, stage.following(first).joint(state, first))
        for site in stage.tables:
            stage.ledger(state, site).override(stage.release.digest, "a scenario")
        overridden = _score(stage, first, stage.joint(state))
    return Result(
        f"A view of {first.persons:,} persons is published without {added}, and then one with it. The attacker knows "
        f"everyone's quasi-identifiers, and looks for rows whose {stage.secret} fits only one row of the other view.",
        ("rows joined", f"rows among under {stage.k}", f"under {stage.ell} values left", "value found", "loss"),
        {"override": overridden, "follows": followed, "refine": refined},
        "A joined row belongs to a person who is in both of its classes. A follow-up keeps the classes, so its rows "
        f"can be joined too, but that narrows nobody down. The price is its loss: no class was cut by {added}. "
        "A refinement cuts within the classes, and leaves the earlier values with them.",
    )


def _refined(stage: Stage, first: Reader, state: Path) -> Reader | None:
    """Down to half the k, since few classes have room for two of the same."""
    return stage.following(first, refine=True, k=max(stage.k // 2, 2)).joint(state, first)


def _score(stage: Stage, first: Reader, second: Reader | None) -> tuple[Cell, ...]:
    if second is None:
        return REFUSED
    both = Sighting.of(first, stage), Sighting.of(second, stage)
    persons, values = options = eliminate(both, intersect(both))
    before, after = (sighting.view.cells(sighting.classes[persons], values) for sighting in both)
    # By cell of the first view: the persons, and the rows of the second view, that could be its rows'.
    owners = np.bincount(before, minlength=len(first.counts))
    before, after = np.unique([before, after], axis=1)
    partners = np.bincount(before, second.counts[after], minlength=len(first.counts))
    known = first.cell_value != first.missing
    joined = known & (partners == 1)
    few = known & (owners < stage.k)
    shares = (Share(int(first.counts[cells].sum()), first.persons) for cells in (joined, few))
    return *shares, *exposure(stage, options), second.loss
