"""Which of a site's persons are in the cohort. It is decided for each from their own codes, once rows are persons."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from fedanon.core.spec.cohort import Cohort, Condition
from fedanon.core.spec.column import Column
from fedanon.core.spec.domain import NumberDomain
from fedanon.core.spec.shadows import is_unfit, unfit_name
from fedanon.party.tables.table import Table, grouped


@dataclass(frozen=True)
class Unmet:
    """The persons whom one condition leaves out, of those whom the earlier ones let through."""

    column: str
    persons: int
    missing: int  # how many of them have no value


class Selection:
    """One output's use of a cohort: read `columns`, and then call `members`.

    An output that `clamps` would read a child of 5 as 18 in a column that starts there, and so let them into a cohort
    of adults. Where a limit is at the end of its column, that column is therefore read with one more bin beyond it.
    """

    def __init__(self, cohort: Cohort, columns: list[Column], clamps: bool) -> None:
        self._own = {column.name: column.domain.size for column in columns}
        self._allows: dict[str, NDArray[np.bool_]] = {}
        self._bins_below: dict[str, int] = {}
        read = {column.name: column for column in columns}
        for condition in cohort:
            column, allows = condition.column, condition.allows
            below, above = _at_the_ends(condition) if clamps else (0, 0)
            if isinstance(domain := column.domain, NumberDomain) and below + above:
                wider = replace(domain, minimum=domain.lower(-below), size=domain.size + below + above)
                column, allows = replace(column, domain=wider), np.pad(allows, (below, above))
            read[column.name], self._allows[column.name], self._bins_below[column.name] = column, allows, below
        self._read, self.columns = read, list(read.values())

    def settled(self, table: Table) -> Table:
        """Once each person has their codes: a cell does not fit if it held something, and they have no value."""
        codes = dict(table.codes)
        for column in self.columns:
            if (name := unfit_name(column)) in codes:
                codes[name] = ((codes[name] == 1) & (codes[column.name] == column.domain.size)).astype(np.int32)
        return replace(table, codes=codes)

    def meets(self, table: Table) -> tuple[NDArray[np.bool_], tuple[Unmet, ...]]:
        """By row of a table of `columns`, whether it meets every condition, and whom each one leaves out."""
        left, found = np.ones(len(table), np.bool_), []
        for name, allows in self._allows.items():
            codes = table.codes[name]
            # An output that reads a condition's `unfit` gets those whom it cannot decide, to count them as lost.
            passes = allows[codes] | is_unfit(self._read[name], table.codes)
            dropped, is_missing = table.counts * (left & ~passes), codes == len(allows) - 1
            found.append(Unmet(name, int(dropped.sum()), int(dropped[is_missing].sum())))
            left &= passes
        return left, tuple(found)

    def members(self, table: Table, links_persons: bool, reads_others: bool = False) -> Table:
        """The output's own columns of those who are in the cohort. With linking, the others' ids are kept beside them.

        With `reads_others`, so are their values.
        """
        if not self._allows:
            return table if table.ids is not None else grouped(table.codes, len(table), table.counts)
        meets, _ = self.meets(table)
        codes = {
            name: np.minimum(table.codes[name][meets] - self._bins_below.get(name, 0), missing)
            for name, missing in self._own.items()
        }
        if table.ids is None:
            return grouped(codes, int(meets.sum()), table.counts[meets])
        theirs = {name: table.codes[name][~meets] for name in self._own if reads_others}
        others = replace(_persons(table, ~meets), codes=theirs)
        return replace(_persons(table, meets), codes=codes, others=others if links_persons or reads_others else None)


def with_others(table: Table, columns: list[Column]) -> Table:
    """Everyone whom a site links: the cohort, and then the others, who count as 0. Values not kept are missing."""
    others = table.others
    if others is None or table.ids is None or others.ids is None:
        return table
    theirs = {column.name: np.full(len(others), column.domain.size, np.int32) for column in columns} | others.codes
    codes = {name: np.concatenate([table.codes[name], own]) for name, own in theirs.items()}
    marks = None if table.marks is None or others.marks is None else np.concatenate([table.marks, others.marks])
    return Table(codes, np.pad(table.counts, (0, len(others))), np.concatenate([table.ids, others.ids]), marks)


def as_supplied(tables: dict[str, Table], columns: list[Column]) -> dict[str, Table]:
    """For whoever holds all sites' tables, in the order of supply: each cohort less those whom no view would count.

    Their supplier holds them outside the cohort. They join `others`, so a view of the result is the same.
    """
    held, left_out, supplied = set[str](), set[str](), dict(tables)
    for site, table in tables.items():
        everyone = with_others(table, columns)
        if table.marks is not None and table.marks.ndim > 1:  # match keys: only the linker knows who supplies
            continue
        if table.others is None or table.others.ids is None or everyone.ids is None:
            continue
        ids = everyone.ids.tolist()
        counts = (everyone.counts > 0) & ~np.fromiter(map(left_out.__contains__, ids), np.bool_, len(ids))
        codes = {name: column[counts] for name, column in everyone.codes.items()}
        supplied[site] = replace(_persons(everyone, counts), codes=codes, others=_persons(everyone, ~counts))
        left_out |= set(table.others.ids.tolist()) - held
        held.update(ids)
    return supplied


def _persons(table: Table, rows: NDArray[np.bool_]) -> Table:
    """Some of a table's persons, without their values."""
    assert table.ids is not None
    return Table({}, table.counts[rows], table.ids[rows], None if table.marks is None else table.marks[rows])


def _at_the_ends(condition: Condition) -> tuple[int, int]:
    """Whether the cohort's min is in the column's first bin, and whether its max is in the last."""
    settings, allows = condition.settings, condition.allows
    return int(settings.min is not None and allows[0]), int(settings.max is not None and allows[-2])
