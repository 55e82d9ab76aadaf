"""Testing a follow-up's files against k and each column's rules. Members do so before they sign, as `verify` does."""

from dataclasses import replace

import numpy as np

from fedanon.core.arrays import Ints
from fedanon.core.outputs.follow_up.descent import by_class_number
from fedanon.core.outputs.follow_up.forest import Tree
from fedanon.core.outputs.view.files.read import View
from fedanon.core.outputs.view.finished import first_fault
from fedanon.core.outputs.view.settings import settings_of
from fedanon.core.outputs.view.state.classes import Classes
from fedanon.core.outputs.view.state.partition import Combinations, Contents, Partition
from fedanon.core.outputs.view.state.tree import CutTree
from fedanon.core.spec.column import Column


def first_fault_in_series(view: View, trees: list[Tree]) -> str | None:
    """The first promise that the view breaks, if any. Each tree is its own reference for t and β."""
    k, start = settings_of(view.release).k, 0
    if len(small := np.flatnonzero(view.sizes < k)):
        return f"class {small[0]} has fewer than k = {k} persons"
    for number, tree in enumerate(trees, 1):
        stop = start + int(tree.sizes.sum())
        for column in view.release.sensitive:
            if fault := _fault_of(view, tree, column, view.codes[column.name][start:stop]):
                return f"in tree {number}, counting its groups of classes as classes, {fault}"
        start = stop
    return None


def _fault_of(view: View, tree: Tree, column: Column, codes: Ints) -> str | None:
    groups = tree.groups(column.name)
    if groups is None:
        return f"{column.name} is withheld, yet has values" if (codes < column.domain.size).any() else None
    layout, group_of = by_class_number(view.release, len(tree.sizes), [column]), np.repeat(groups, tree.sizes)
    rows = Combinations(group_of, {column.name: codes}, np.ones_like(group_of))
    classes = replace(Classes.root(layout), sizes=np.bincount(group_of))
    return first_fault(layout, Partition(CutTree(), classes, Contents([rows], {}, {})))
