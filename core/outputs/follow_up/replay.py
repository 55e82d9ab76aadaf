"""Checking a follow-up from its files: the descent is made again in the clear, from the published rows."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from fedanon.core.arrays import Ints
from fedanon.core.errors import VerificationError
from fedanon.core.outputs.follow_up.columns import followed_by
from fedanon.core.outputs.follow_up.descent import CLASS, Placements, add_columns
from fedanon.core.outputs.follow_up.finished import first_fault_in_series
from fedanon.core.outputs.follow_up.forest import Tree, read_cells, read_trees
from fedanon.core.outputs.follow_up.run import RECOUNT, for_new_persons, step_of
from fedanon.core.outputs.follow_up.write import NEW, Files, write_follow_up
from fedanon.core.outputs.ragged import unroll
from fedanon.core.outputs.view.algorithms import algorithm_of
from fedanon.core.outputs.view.files.means import MEANS
from fedanon.core.outputs.view.files.read import PARTITION, VIEW, View, read_view
from fedanon.core.outputs.view.opening.grids import locate
from fedanon.core.outputs.view.opening.opener import Opener, Questions
from fedanon.core.outputs.view.opening.rounding import Rounding
from fedanon.core.outputs.view.opening.validity import Judge
from fedanon.core.outputs.view.settings import settings_of
from fedanon.core.outputs.view.state.classes import Classes, Cuts, Splits, ViewLayout
from fedanon.core.protocol.context import Opening
from fedanon.core.protocol.tally import count_rows
from fedanon.core.spec.column import Column
from fedanon.core.spec.release import Release
from fedanon.core.text import as_text


def check_follow_up_files(release: Release, sites: Sequence[str], files: Files, earlier: Files | None) -> list[Opening]:
    """The openings that the files imply. Without the `earlier` view's files, what was copied is taken as it stands."""
    new = {name.removeprefix(NEW): data for name, data in files.items() if name.startswith(NEW)}
    too_few = [Opening("view/root", np.zeros(1, np.uint8))]
    of_new_tree = algorithm_of(release).replay(for_new_persons(release), sites, new) if new else too_few
    try:
        view, trees = read_view(release, files), read_trees(files)
        kept = trees[: followed_by(release).trees]
        if [len(tree.leaves) for tree in kept] != followed_by(release).classes:
            raise VerificationError(f"{PARTITION} does not have the classes of the view that it follows.")
        openings = [Opening(f"view/{step_of(number, RECOUNT)}", np.ones(1, np.uint8)) for number in range(len(kept))]
        added = _descents(view, kept, len(sites), openings)
        again = write_follow_up(release, earlier or files, added, new or None)
        fault = first_fault_in_series(view, trees) or _uneven_label(view, files)
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError):
        raise VerificationError(f"{VIEW} and {PARTITION} cannot be read as a follow-up of this release.") from None
    for name in (PARTITION, VIEW, MEANS):
        if name in again and again[name] != files[name]:
            basis = "the view that it follows" if earlier else "the published groups and counts"
            raise VerificationError(f"{name} is not what the release's rules give for {basis}.")
    if fault:
        raise VerificationError(f"{VIEW}: {fault}.")
    return openings + of_new_tree


def _uneven_label(view: View, files: Files) -> str | None:
    """Copied labels are not worked out again, so see that the rows of a class share theirs."""
    cells, is_first = read_cells(files), unroll(view.sizes)[1] == 0
    for column in view.release.quasi if settings_of(view.release).form != "permuted" else ():
        own = cells[as_text(column.name)]
        if (own != np.repeat(own[is_first], view.sizes)).any():
            return f"the rows of a class differ in {column.name}"
    return None


def _descents(view: View, trees: list[Tree], sites: int, log: list[Opening]) -> list[Placements]:
    codes, added, start = _stand_ins(view) | view.codes, [], 0
    for number, tree in enumerate(trees):
        class_of = unroll(tree.sizes)[0]
        own = {name: column[start : start + len(class_of)] for name, column in codes.items()} | {CLASS: class_of}
        start += len(class_of)
        # Nothing here waits, so no event loop is needed.
        try:
            add_columns(view.release, tree, partial(_Replay, log, sites, number, tree, own)).send(None)
        except StopIteration as done:
            added.append(done.value)
    return added


def _stand_ins(view: View) -> dict[str, Ints]:
    """By quasi-identifier, codes that span each class's closure: its first, its last, and missing if it may be.

    Classes that share a label take these in turn, so that every group of three rows or more has them all.
    """
    class_of, codes = unroll(view.sizes)[0], {}
    for axis, closure in zip(view.axes, view.closures, strict=True):
        first, last = closure.hull_of(class_of)
        is_missing = closure.missing[class_of]
        turn = np.arange(len(class_of)) % (1 + (first < last) + is_missing)
        is_missing = (is_missing & (turn == 1 + (first < last))) | (closure.pieces[class_of] == 0)
        codes[axis.name] = axis.codes(np.select([is_missing, turn == 0], [axis.size, first], last))
    return codes


class _Replay(Opener):
    """Answers one descent from the published rows and groups."""

    def __init__(
        self,
        log: list[Opening],
        sites: int,
        number: int,
        tree: Tree,
        codes: Mapping[str, Ints],
        step: str,
        layout: ViewLayout,
        columns: Sequence[Column],
    ) -> None:
        self.sites, self._openings, self._step = sites, log, step_of(number, step)
        self._codes, self._groups = codes, tree.groups(columns[0].name)
        self._at = np.zeros_like(codes[CLASS])

    async def feasible(self, step: str, judge: Judge, root: Classes) -> bool:
        return bool(self._log(step, np.array([self._groups is not None], np.int64))[0])

    async def winners(self, step: str, judge: Judge, classes: Classes, cuts: Cuts) -> Ints:
        assert self._groups is not None
        return self._log(step, (self._groups[cuts.stop - 1] != self._groups[cuts.stop]).astype(np.int64))

    async def answer(self, step: str, questions: Questions) -> Ints:
        values = questions.forms(count_rows(questions.grid, self._at, self._codes, np.ones_like(self._at)))
        values[questions.counted :] = values[questions.counted :] == 0
        return self._log(step, values)

    async def rounded(self, step: str, rounding: Rounding) -> Ints:
        raise RuntimeError("an added column has no means")

    def follow(self, splits: Splits) -> None:
        rows, cut = locate(splits.nodes, self._at)
        self._at[rows] = np.where(self._codes[CLASS][rows] < splits.stop[cut], splits.yes[cut], splits.no[cut])

    def progress(self, text: str) -> None:
        pass

    def _log(self, step: str, values: Ints) -> Ints:
        self._openings.append(Opening(f"view/{self._step}/{step}", values))
        return values
