"""Finding rows' classes where the ledger cannot give them person by person. Both ways need unchanged rows."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fedanon.core.arrays import Ints
from fedanon.core.outputs.view.files.forest import Tree
from fedanon.core.outputs.view.files.read import intervals
from fedanon.core.outputs.view.state.axis import axis_of
from fedanon.core.spec.release import Release
from fedanon.party.tables.table import Table, grouped


def classes_by_cuts(release: Release, tree: Tree, table: Table) -> NDArray[np.int64] | None:
    """By row, the class to which the published cuts lead it. None if a cut is not on a quasi-identifier."""
    axes = {column.name: axis_of(column) for column in release.quasi}
    column_of, start, stop = np.zeros((3, len(tree.nodes)), np.int64)
    for place, node in enumerate(tree.nodes):
        if "class" not in node:
            if node.get("column") not in axes:
                return None
            spans = intervals(axes[node["column"]], node)
            column_of[place], start[place], stop[place] = list(axes).index(node["column"]), spans[0][0], spans[-1][1]
    positions = np.stack([axis.positions(table.codes[name]) for name, axis in axes.items()])
    at = np.zeros(len(table), np.int64)
    while len(rows := np.flatnonzero(tree.children[at, 0] >= 0)):
        nodes = at[rows]
        position = positions[column_of[nodes], rows]
        answers_no = (position < start[nodes]) | (position >= stop[nodes])
        at[rows] = tree.children[nodes, answers_no.astype(np.int64)]
    return tree.first_class[at].astype(np.int64)


def on_columns(table: Table, names: Sequence[str]) -> Table:
    """The table that a release of only these columns, and with no [person], reads from the same rows."""
    return grouped({name: table.codes[name] for name in names}, len(table), table.counts)


def classes_by_values(stored: Table, classes: Ints, export: Table, names: Sequence[str]) -> Ints | None:
    """By row of the export, the class of a stored row that has its values in the named columns.

    None unless both tables have the same rows in those columns, which must include the tree's quasi-identifiers.
    """
    both = np.vstack([np.column_stack([table.codes[name] for name in names]) for table in (stored, export)])
    different, combination = np.unique(both, axis=0, return_inverse=True)
    then, now = np.split(combination, [len(stored)])
    if (np.bincount(then, stored.counts, len(different)) != np.bincount(now, export.counts, len(different))).any():
        return None
    class_of = np.zeros(len(different), np.int64)
    class_of[then] = classes
    return class_of[now]
