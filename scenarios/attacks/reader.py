"""A view as an attacker reads it: from the published files, for persons whose quasi-identifiers are known."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedanon.core.arrays import Ints, Mask
from fedanon.core.outputs.ragged import unroll
from fedanon.core.outputs.view.files.read import View, intervals, read_view
from fedanon.core.outputs.view.state.classes import MARK
from fedanon.core.spec.release import Release

Codes = Mapping[str, NDArray[Any]]


class Reader:
    """The attacks aim at the first sensitive column. A missing value is a value here, but never a finding."""

    def __init__(self, release: Release, files: dict[str, bytes], marked: Mask | bool = False) -> None:
        """With a layer the attacker is granted who is `marked` for it. Then only those persons can be looked up."""
        self.release, self.files, self._marked = release, files, marked
        view, column = read_view(release, files), release.sensitive[0]
        self.published, self.persons, self.sizes, self.loss = view, view.persons, view.sizes, view.loss
        self.missing = column.domain.size
        # After a refinement the values stay with groups of classes, and those are all that a reader can go by.
        self._group_of = view.groups.get(column.name, np.arange(view.classes))
        classes, values = np.repeat(self._group_of, view.sizes), view.codes[column.name]
        # A cell is one value in one class.
        self._cells, self.counts = np.unique(classes * (self.missing + 1) + values, return_counts=True)
        self.cell_class, self.cell_value = np.divmod(self._cells, self.missing + 1)

    def positions(self, codes: Codes) -> Codes:
        """All that the cuts ask of these persons."""
        found = {axis.name: axis.positions(codes[axis.name]) for axis in self.published.axes}
        return found | {MARK: np.broadcast_to(self._marked, len(codes[self.published.axes[0].name]))}

    def classes(self, codes: Codes) -> NDArray[np.int64]:
        return self._group_of[follow_cuts(self.published, self.positions(codes))].astype(np.int64)

    def cells(self, classes: NDArray[Any], values: NDArray[Any]) -> NDArray[np.int64]:
        """The cell of each (class, value), or -1 where the class does not hold the value."""
        wanted = classes * (self.missing + 1) + values
        found = np.searchsorted(self._cells, wanted).clip(max=len(self._cells) - 1)
        return np.where(self._cells[found] == wanted, found, -1)

    def options(self, classes: NDArray[Any]) -> tuple[Ints, Ints]:
        """For persons in these classes, every (place in `classes`, value) that the view leaves possible."""
        starts = np.searchsorted(self.cell_class, classes)
        lengths = np.searchsorted(self.cell_class, classes, side="right") - starts
        places, within = unroll(lengths)
        return places, self.cell_value[starts[places] + within]


def walk(view: View, positions: Codes) -> Iterator[tuple[int, NDArray[np.int64]]]:
    """Each node of the tree, with the persons who reach it."""
    axes = {axis.name: axis for axis in view.axes}
    pending = [(0, np.arange(len(positions[view.axes[0].name])))]
    while pending:
        index, persons = pending.pop()
        yield index, persons
        if "class" not in (node := view.nodes[index]):
            if "layer" in node:
                yes = positions[MARK][persons]
            else:
                spans, at = intervals(axes[node["column"]], node), positions[node["column"]][persons]
                yes = (spans[0][0] <= at) & (at < spans[-1][1])
            pending += [(node["yes"], persons[yes]), (node["no"], persons[~yes])]


def follow_cuts(view: View, positions: Codes) -> NDArray[np.int64]:
    """Each person's class."""
    found = np.empty(len(positions[view.axes[0].name]), np.int64)
    for index, persons in walk(view, positions):
        if "class" in view.nodes[index]:
            found[persons] = view.nodes[index]["class"]
    return found
