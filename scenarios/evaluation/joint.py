"""Each regression of `[[model]]` against its pooled fit."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from fedanon.core.errors import InputError
from fedanon.core.outputs.models.files import table_names
from fedanon.core.outputs.models.protection import Protection
from fedanon.core.outputs.models.regressions import Fit
from fedanon.core.outputs.models.settings import FEWEST_SITES
from fedanon.core.outputs.models.study import Study, study_of
from fedanon.core.outputs.models.terms import Piece
from fedanon.core.spec.release import Release
from fedanon.party.outputs.models.rows import arrays_of
from fedanon.party.tables.table import Table
from fedanon.scenarios.evaluation.comparison import Comparison
from fedanon.scenarios.fitting import joint_fit, sites_of, unprotected

DRAWS = 7


def compare_models(
    release: Release, tables: Mapping[str, Table], progress: Callable[[str], None]
) -> dict[str, Comparison]:
    """Each regression under a default policy against its pooled fit, by the name of its file."""
    if len(tables) < FEWEST_SITES:
        raise InputError(f"[[model]] needs at least {FEWEST_SITES} sites. Give --site NAME=SOURCE for each.")
    study, rows = Study(tuple(study_of(release).regressions)), list(map(arrays_of, tables.values()))
    usual, draws = Protection(len(rows)), list[list[Fit]]()
    for protection in [unprotected(len(rows)), *[usual] * DRAWS] if study.models else ():
        progress(f"the joint models, fit {len(draws) + 1} of {DRAWS + 1}")
        results = joint_fit(study, sites_of(study, rows, protection), protection).results
        draws.append([fit for fit in results.models if isinstance(fit, Fit)])
    comparisons = {}
    for pooled, *fits in zip(*draws, strict=True):
        comparison = Comparison(pooled.model.kind, _frame(pooled), pooled.model.name)
        comparison.add("joint model", list(map(_frame, fits)))
        for term in pooled.model.terms:
            if causes := [fit.causes[term] for fit in fits if term in fit.causes]:
                comparison.notes.append(
                    f"{term.name} was undetermined in {len(causes)} of {DRAWS} draws ({causes[0]})."
                )
        comparisons[table_names(pooled.model)[0]] = comparison
    return comparisons


def _frame(fit: Fit) -> pd.DataFrame:
    """Without a spline's terms, whose knots differ from draw to draw."""
    figures = {"coefficient": fit.coefficients, "se": np.sqrt(np.diag(fit.covariance))}
    frame = pd.DataFrame(figures, [term.name for term in fit.determined])
    return frame[np.array([not isinstance(term.factors[0], Piece) for term in fit.determined], np.bool_)]
