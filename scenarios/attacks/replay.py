"""What any reader can do: grow a published view again with today's algorithm, and see each question that it asked.

The files are turned into stand-in rows that have just the published closures and counts, and those answer.
"""

import numpy as np

from fedanon.core.arrays import Ints
from fedanon.core.outputs.ragged import starts, unroll
from fedanon.core.outputs.view.files.forest import Tree
from fedanon.core.outputs.view.files.read import View
from fedanon.core.outputs.view.files.rebuild import questions_of
from fedanon.core.outputs.view.opening.grids import locate
from fedanon.core.outputs.view.opening.opener import NO_CUT, Opener, Questions
from fedanon.core.outputs.view.opening.rounding import Rounding
from fedanon.core.outputs.view.opening.validity import Judge
from fedanon.core.outputs.view.state.axis import Axis, NumberAxis
from fedanon.core.outputs.view.state.classes import Classes, Cuts, Splits, ViewLayout
from fedanon.core.outputs.view.state.partition import Partition
from fedanon.core.outputs.view.state.region import Region
from fedanon.core.outputs.view.tree.grow import Growth
from fedanon.core.protocol.tally import Grid, count_rows


class Replay(Opener):
    """Answers from the published files. It has nothing else to answer from."""

    def __init__(self, view: View, sites: int) -> None:
        self.sites, self._layout, self._tree = sites, ViewLayout.of(view.release), Tree(view.nodes, 0)
        self._means, self._cuts = view.steps, questions_of(self._layout, self._tree)
        # It takes three rows to stand for missing values and both ends of a widened label. A third is not counted.
        class_of, place = unroll(np.maximum(view.sizes, 3 * (self._layout.settings.bounds == "rounded")))
        self._counts = (place < view.sizes[class_of]).astype(np.int64)
        self._codes = {name: codes[self._counts.cumsum() - 1] for name, codes in view.codes.items()}
        for axis, closure in zip(view.axes, view.closures, strict=True):
            if axis.name not in self._codes:
                moments = [leaf["state"].get("moments", {}).get(axis.name) for leaf in self._tree.leaves]
                self._codes[axis.name] = axis.codes(_stand_ins(axis, closure, moments, class_of, place))
        # By row: its class, and the node of the growing tree at which it stands.
        self._class_of, self._at = class_of, np.zeros(len(class_of), np.int64)
        # By node of the growing tree, the same node in partition.json.
        self._published = np.zeros(len(view.nodes), np.int64)

    def grown(self) -> Partition:
        # Nothing here waits, so no event loop is needed, and a notebook's running one is no obstacle.
        try:
            Growth(self._layout, self).grow().send(None)
        except StopIteration as done:
            partition: Partition = done.value
            return partition
        raise RuntimeError("a replay cannot wait")

    async def feasible(self, step: str, judge: Judge, root: Classes) -> bool:
        return True

    async def has_layer(self, step: str, judge: Judge, root: Classes) -> bool:
        return "layer" in self._tree.nodes[0]

    async def winners(self, step: str, judge: Judge, classes: Classes, cuts: Cuts) -> Ints:
        published = self._cuts.take(self._published[classes.nodes][cuts.class_of])
        made = np.flatnonzero(cuts.fingerprints == published.fingerprints)
        class_of, winners = cuts.class_of[made], np.full(len(classes), NO_CUT, np.int64)
        winners[class_of] = made - cuts.first_of_class(len(classes))[class_of] + 1
        return winners

    async def answer(self, step: str, questions: Questions) -> Ints:
        counted, tested = (
            questions.forms(count_rows(questions.grid, self._at, self._codes, counts))
            for counts in (self._counts, np.ones_like(self._at))
        )
        return np.append(counted[: questions.counted], tested[questions.counted :] == 0)

    async def rounded(self, step: str, rounding: Rounding) -> Ints:
        return rounding.opened_for(self._means)

    async def agrees(self, step: str, grid: Grid, counts: Ints) -> bool:
        return True

    def mark(self, persons: int) -> None:
        """A row's class says which layer it is in."""

    def follow(self, splits: Splits) -> None:
        yes, no = self._tree.children[self._published[splits.nodes]].T
        self._published[splits.yes], self._published[splits.no] = yes, no
        rows, cut = locate(splits.nodes, self._at)
        answers_yes = self._class_of[rows] < self._tree.first_class[no[cut]]
        self._at[rows] = np.where(answers_yes, splits.yes[cut], splits.no[cut])

    def progress(self, text: str) -> None:
        """Nobody watches."""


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
