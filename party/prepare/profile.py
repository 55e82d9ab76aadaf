"""What each column of a site's table holds, so that a steward sees a misread at a glance."""

from dataclasses import dataclass

import numpy as np

from fedanon.core.spec.column import Column
from fedanon.core.spec.domain import NumberDomain
from fedanon.party.tables.problems import Fault, Problem, problem
from fedanon.party.tables.read import Steps
from fedanon.party.tables.stand_ins import stand_ins
from fedanon.party.tables.table import Table

STAND_IN = Fault(
    "looks like a stand-in for no value, and is read as a real one", "If it is one, list it under `missing`."
)


@dataclass(frozen=True)
class Profile:
    """One column, as it would be offered. Counts are of persons."""

    column: str
    persons: int
    values: int  # different ones
    range: tuple[str, str] | None  # the labels of the lowest and the highest, for a number or a date
    missing: int
    top_coded: int | None  # in the last bin, if that is open
    stand_ins: Problem | None


def profile(column: Column, table: Table, steps: Steps) -> Profile:
    """`table` and `steps` are those of a part that reads the column."""
    domain, codes = column.domain, table.codes[column.name]
    known = np.unique(codes[codes != domain.size]).tolist()
    missing = int(table.counts[codes == domain.size].sum())
    span, top_coded, suspects = None, None, None
    if isinstance(domain, NumberDomain):
        span = (domain.label(known[0]), domain.label(known[-1])) if known else None
        top_coded = int(table.counts[codes == domain.size - 1].sum()) if domain.top_coded else None
        suspects = _stand_ins(column, steps)
    return Profile(column.name, int(table.counts.sum()), len(known), span, missing, top_coded, suspects)


def _stand_ins(column: Column, steps: Steps) -> Problem | None:
    if column.settings.take == "count" or column.derivation:
        return None
    found, heading = steps.found, steps.values.mapping.heading(column.source)
    if steps.rows and steps.kept is not None:
        found = steps.rows.usable if column.over_all_rows else found.at(steps.kept)
    encoder = steps.values.encoder(found, column)
    encoded = encoder.encode(found.columns[heading])
    if steps.values.strict:
        encoded.codes[encoded.faults != 0] = encoder.missing
    suspects = stand_ins(encoder, encoded)
    return problem(found, heading, encoded.cells, suspects, STAND_IN) if suspects[encoded.cells.index].any() else None
