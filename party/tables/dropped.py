"""What stood on the rows that were dropped to keep one for each person."""

from dataclasses import dataclass, replace

import numpy as np

from fedanon.core.spec.column import Column
from fedanon.core.spec.domain import CategoryDomain
from fedanon.party.tables.choice import Codes, Rows
from fedanon.party.tables.problems import Findings

VALUES_SHOWN = 3


@dataclass(frozen=True)
class Held:
    """One column, counted in persons."""

    column: str
    lost: int  # who have no value on their kept row, and one on another
    differing: int  # who have a value on their kept row, and a different one on another
    # For a category, the values that fall most: each with its persons on kept rows, and on any row.
    values: tuple[tuple[str, int, int], ...] = ()

    def notice(self, source: str) -> str:
        """Without the values, since a notice is written to the node's log."""
        return (
            f"{source}, {self.column}: dropped rows held values. Of the persons, {self.lost:,} have a value only "
            f"on a dropped row, and {self.differing:,} have a different one there. To read all of a person's rows, "
            "ask for `take` on this column in the release file."
        )

    def matters(self, column: Column) -> bool:
        """An age or an address is expected to change between visits. A diagnosis that is left out is a loss."""
        return bool(self.lost or (self.differing and column.role != "quasi"))


def held(rows: Rows, column: Column, kept: Codes, with_values: bool) -> Held:
    """`kept` is each person's code in the table. A cell that does not fit counts as no value, and is not reported."""
    found, missing, owners = rows.usable, column.domain.size, rows.owners
    if column.derivation:
        codes = replace(rows.values, findings=Findings(explain=False)).codes(found, column)
    else:
        encoded = rows.values.encoder(found, column).encode(found.columns[rows.values.mapping.heading(column.source)])
        codes = np.where(encoded.faults == 0, encoded.codes, missing).astype(np.int32)[encoded.cells.index]
    is_other = (codes != missing) & (codes != kept[owners.of_row])
    has_other = np.zeros(owners.persons, np.bool_)
    has_other[owners.of_row[is_other]] = True
    lost = int(np.count_nonzero(has_other & (kept == missing)))
    differing = int(np.count_nonzero(has_other)) - lost
    if not with_values or not isinstance(column.domain, CategoryDomain):
        return Held(column.name, lost, differing)
    pairs = np.unique(owners.of_row[is_other].astype(np.int64) * missing + codes[is_other])
    gained, on_kept = np.bincount(pairs % missing, minlength=missing), np.bincount(kept, minlength=missing)
    most = np.argsort(-gained, kind="stable")[: min(VALUES_SHOWN, np.count_nonzero(gained))].tolist()
    values = tuple((column.domain.label(code), int(on_kept[code]), int(on_kept[code] + gained[code])) for code in most)
    return Held(column.name, lost, differing, values)
