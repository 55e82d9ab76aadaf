"""Testing a finished view against k and its rules. Members do so before they sign, and `verify` does afterwards."""

import numpy as np

from fedanon.core.outputs.ragged import batches
from fedanon.core.outputs.view.opening.slots import Slots
from fedanon.core.outputs.view.requirements import Counts, Requirement
from fedanon.core.outputs.view.state.classes import Held, ViewLayout
from fedanon.core.outputs.view.state.partition import Partition
from fedanon.core.spec.column import Column
from fedanon.core.spec.domain import CategoryDomain

# The counts that are tested at once, which bounds the memory.
_COUNTS = 2**22


def first_fault(layout: ViewLayout, partition: Partition) -> str | None:
    """The first promise that the view breaks, if any. It depends on public values alone, so it may be told to all.

    Rules are tested on the counts from which the rows are written, not on those that were opened as the tree grew.
    """
    sizes, k = partition.classes.sizes, layout.settings.k
    if len(small := np.flatnonzero(sizes < k)):
        return f"class {small[0]} has fewer than k = {k} persons"
    for rows in partition.contents.columns:
        if len(uneven := np.flatnonzero(np.bincount(rows.class_of, rows.counts, len(sizes)) != sizes)):
            return f"class {uneven[0]} has counts of {', '.join(rows.codes)} that do not add up to its size"
    for name, means in (partition.means or {}).items():
        is_category = isinstance(layout.release.columns[name].domain, CategoryDomain)
        if is_category and len(negative := np.nonzero(means < 0)[0]):
            return f"class {negative[0]} has a negative share of {name}"
    rows_with = {name: rows for rows in partition.contents.columns for name in rows.codes}
    for column, requirements in zip(layout.ruled, layout.requirements, strict=True):
        rows = rows_with[column.name]
        held = Held.of(len(sizes), column.domain.size, rows.class_of, rows.codes[column.name], rows.counts)
        if fault := _broken_rule(column, requirements, held, int(sizes.max())):
            return fault
    return None


def _broken_rule(column: Column, requirements: tuple[Requirement, ...], held: Held, bound: int) -> str | None:
    if len(empty := np.flatnonzero(held.lengths == 0)):
        return f"class {empty[0]} has no known value of {column.name}"
    overall = np.bincount(held.codes, held.counts, column.domain.size).astype(np.int64)
    for part in batches(np.full(len(held), held.lengths.max()), _COUNTS):
        slots = Slots(column, held.take(np.arange(part.start, part.stop)), None)
        counts = Counts(slots.known[:, None], bound, slots.codes, overall)
        for rule in requirements:
            if len(broken := np.flatnonzero(~rule.shown(counts))):
                return f"class {part.start + broken[0]} breaks {rule.name} on {column.name}"
    return None
