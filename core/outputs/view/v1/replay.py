"""Checking a view from its files alone.

The files are turned into stand-in rows that have just the published closures and counts, and the view is grown
again from those, in the clear. That must give the same files, and it gives the log that the trustees' must equal.
"""

from collections.abc import Coroutine, Mapping, Sequence
from typing import Any

import numpy as np

from fedanon.core.arrays import Ints
from fedanon.core.errors import RefusedError, VerificationError
from fedanon.core.outputs.ragged import starts, unroll
from fedanon.core.outputs.view.files.means import MEANS
from fedanon.core.outputs.view.files.read import PARTITION, VIEW, View, intervals, read_view
from fedanon.core.outputs.view.files.write import write_view
from fedanon.core.outputs.view.finished import first_fault
from fedanon.core.outputs.view.opening.grids import locate
from fedanon.core.outputs.view.opening.opener import NO_CUT, Opener, Questions
from fedanon.core.outputs.view.opening.rounding import Rounding
from fedanon.core.outputs.view.opening.validity import Judge
from fedanon.core.outputs.view.state.axis import Axis, NumberAxis
from fedanon.core.outputs.view.state.classes import Classes, Cuts, Splits, ViewLayout
from fedanon.core.outputs.view.state.partition import Partition
from fedanon.core.outputs.view.state.region import Region
from fedanon.core.outputs.view.v1.grow import grow
from fedanon.core.protocol.context import Opening
from fedanon.core.protocol.tally import count_rows
from fedanon.core.spec.release import Release


def check_view(
    release: Release, sites: Sequence[str], files: Mapping[str, bytes], kind: "type[Replay] | None" = None
) -> list[Opening]:
    """The openings that the files imply. A later algorithm gives its own `kind` of replay."""
    layout = ViewLayout.of(release)
    try:
        replay = (kind or Replay)(layout, read_view(release, files), len(sites))
        partition = replay.grown()
        again = write_view(layout, partition)
    except (ArithmeticError, AttributeError, LookupError, RecursionError, RefusedError, TypeError, ValueError):
        names = f"{VIEW}, {MEANS}" if layout.settings.means else VIEW
        raise VerificationError(f"{names} and {PARTITION} cannot be read as a view of this release.") from None
    for name in (PARTITION, VIEW, MEANS):
        if name in again and again[name] != files[name]:
            raise VerificationError(f"{name} is not what the release's rules give for the published cuts and counts.")
    if fault := first_fault(layout, partition):
        raise VerificationError(f"{VIEW}: {fault}.")
    return replay.openings


class Replay(Opener):
    """Answers from the published files. It has nothing else to answer from."""

    def __init__(self, layout: ViewLayout, view: View, sites: int) -> None:
        self.sites, self.openings = sites, list[Opening]()
        self._layout, self._codes = layout, dict(view.codes)
        self._means = view.steps
        class_of, place = unroll(view.sizes)
        leaves = np.array([index for index, node in enumerate(view.nodes) if "class" in node])
        for axis, closure in zip(layout.axes, view.closures, strict=True):
            if axis.name not in self._codes:
                moments = [view.nodes[leaf]["state"].get("moments", {}).get(axis.name) for leaf in leaves.tolist()]
                self._codes[axis.name] = axis.codes(_stand_ins(axis, closure, moments, class_of, place))
        # By row: its class's node in partition.json, and the node of the growing tree at which it stands.
        self._leaf, self._at = leaves[class_of], np.zeros(len(class_of), np.int64)
        # By node of partition.json: its cut's column, start and stop, and its children.
        self._cuts = np.full((len(view.nodes), 5), -1)
        columns = {axis.name: column for column, axis in enumerate(layout.axes)}
        for index, node in enumerate(view.nodes):
            if "column" in node:
                spans = intervals(layout.axes[columns[node["column"]]], node)
                self._cuts[index] = columns[node["column"]], spans[0][0], spans[-1][1], node["yes"], node["no"]
        # By node of the growing tree, the same node in partition.json.
        self._published = np.zeros(len(view.nodes), np.int64)

    def grown(self) -> Partition:
        # Nothing here waits, so no event loop is needed, and a notebook's running one is no obstacle.
        try:
            self._growing().send(None)
        except StopIteration as done:
            partition: Partition = done.value
            return partition
        raise RuntimeError("a replay cannot wait")

    def _growing(self) -> Coroutine[Any, Any, Partition]:
        return grow(self._layout, self)

    async def feasible(self, step: str, judge: Judge, root: Classes) -> bool:
        return bool(self._log(step, np.ones(1, bool))[0])

    async def winners(self, step: str, judge: Judge, classes: Classes, cuts: Cuts) -> Ints:
        published = self._cuts[self._published[classes.nodes]]
        column, start, stop = published[cuts.class_of, :3].T
        made = np.flatnonzero((cuts.column == column) & (cuts.start == start) & (cuts.stop == stop))
        class_of = cuts.class_of[made]
        winners = np.full(len(classes), NO_CUT, np.int64)
        winners[class_of] = made - cuts.first_of_class(len(classes))[class_of] + 1
        return self._log(step, winners)

    async def answer(self, step: str, questions: Questions) -> Ints:
        values = questions.forms(count_rows(questions.grid, self._at, self._codes, np.ones_like(self._at)))
        values[questions.counted :] = values[questions.counted :] == 0
        return self._log(step, values)

    async def rounded(self, step: str, rounding: Rounding) -> Ints:
        return self._log(step, rounding.opened_for(self._means))

    def follow(self, splits: Splits) -> None:
        yes, no = self._cuts[self._published[splits.nodes], 3:].T
        self._published[splits.yes], self._published[splits.no] = yes, no
        rows, cut = locate(splits.nodes, self._at)
        # In preorder, all that lies under yes comes before the node for no.
        self._at[rows] = np.where(self._leaf[rows] < no[cut], splits.yes[cut], splits.no[cut])

    def progress(self, text: str) -> None:
        pass

    def _log(self, step: str, values: Ints) -> Ints:
        self.openings.append(Opening(f"view/{step}", values.astype(np.min_scalar_type(values.max()))))
        return values


def _stand_ins(axis: Axis, closure: Region, moments: list[list[int] | None], class_of: Ints, place: Ints) -> Ints:
    """Positions for each class's rows that span its closure exactly, and have its published count and sum, if any."""
    first, last = closure.hull_of(class_of)
    if isinstance(axis, NumberAxis) and moments[0] is not None:
        known, total = np.array(moments, np.int64)[class_of].T
        # Two rows stand at the ends. The other known ones share the rest of the sum evenly, and any more are missing.
        rest, others = total - first - last, np.maximum(known - 2, 1)
        takes_one_more = place - 2 < rest % others
        inner = np.clip(rest // others + takes_one_more, first, last)
        return np.select([place >= known, place == 0, place == 1], [axis.size, first, last], inner)
    # A missing value if there is one, then one value of each piece, and the very last for all further rows.
    piece, pieces = place - closure.missing[class_of], closure.pieces[class_of]
    is_missing = (piece < 0) | (pieces == 0)
    piece_start = np.append(closure.start, 0).take(starts(closure.pieces)[class_of] + piece, mode="clip")
    return np.select([is_missing, piece < pieces], [axis.size, piece_start], last)
