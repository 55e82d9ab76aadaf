"""Checking a view's log against its published files. This knows no candidates and no gains.

So it shows that every fact follows from the files, and not which cuts were offered, or that the best one won.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from fedanon.core.arrays import Ints, Mask
from fedanon.core.errors import VerificationError
from fedanon.core.outputs.ragged import items, unroll
from fedanon.core.outputs.view.log import facts
from fedanon.core.outputs.view.log.facts import Asked, Fact
from fedanon.core.outputs.view.settings import may_have_layer
from fedanon.core.outputs.view.state.classes import LAYER, Classes, Held, Splits, ViewLayout
from fedanon.core.outputs.view.state.ends import Limits
from fedanon.core.outputs.view.state.partition import Combinations, Partition
from fedanon.core.spec.column import Column


class LogCheck:
    """Reads a view's lines of opened.jsonl, tree after tree."""

    def __init__(self, lines: Sequence[bytes]) -> None:
        self._lines, self._number = deque(lines), 1

    def refused(self, step: str, root: int = 0) -> None:
        """The log of a tree whose root did not meet the requirements."""
        if not self._lines or self._lines[0] != facts.verdict(Asked.FEASIBLE, False).line(step, np.array([root])):
            raise self._fault("is not the refusal that the published files show")
        self._advance()

    def grown(
        self, step: str, layout: ViewLayout, partition: Partition, numbers: Ints, start: Classes | None = None
    ) -> None:
        """The log of a published tree. `numbers` gives each of the partition's nodes its number in the files.

        `start` are the leaves of an earlier view from which it grew, if not from the root.
        """
        tree, by_number = _Tree(layout, partition), np.argsort(numbers)
        if start is not None:
            tree.begin_at(start)
        while self._lines:
            its_step, fact = self._next_fact()
            if its_step != step:
                break
            nodes = by_number.take(np.searchsorted(numbers[by_number], fact.nodes), mode="clip")
            if not len(nodes) or (numbers[nodes] != fact.nodes).any():
                raise self._fault("is about something that is no node of the published tree")
            if fault := tree.objection_to(fact, nodes):
                raise self._fault(fault)
            if tree.answer(fact, nodes).line(step, fact.nodes) != self._lines[0]:
                raise self._fault("has an answer that does not follow from the published files")
            self._advance()
        if unasked := tree.unasked():
            raise self._fault(f'comes before the question "{unasked}" was asked of every node that it must be')

    def end(self) -> None:
        if self._lines:
            raise self._fault("is about no tree of the published files")

    def _next_fact(self) -> tuple[str, Fact]:
        try:
            return Fact.read(self._lines[0])
        except ValueError:
            raise self._fault("is no question that this fedanon knows") from None

    def _advance(self) -> None:
        self._lines.popleft()
        self._number += 1

    def _fault(self, what: str) -> VerificationError:
        return VerificationError(
            f"opened.jsonl line {self._number} {what}, so the trustees may have opened more than the release. "
            "Do not publish it, and tell every site."
        )


@dataclass
class _Question:
    """By node: whether it `may` and `must` be asked, whether its turn has come, and whether it was asked."""

    answer: Callable[[Ints], Fact]
    may: Mask
    must: Mask
    after: Mask
    asked: Mask = field(init=False)

    def __post_init__(self) -> None:
        self.asked = np.zeros_like(self.may)


class _Tree:
    """A published tree, and which questions its log has asked so far."""

    def __init__(self, layout: ViewLayout, partition: Partition) -> None:
        self._layout, self._partition, nodes = layout, partition, partition.tree.size
        self._splits = Splits.join(partition.tree.splits) if partition.tree.splits else None
        classes = np.arange(len(partition.classes))
        # By node, the classes beneath it are those from `first` to `last`.
        self._first, self._last = self._up(classes, np.minimum), self._up(classes, np.maximum)
        self._is_made, self._is_sized, self._is_cut, self._is_closed = np.zeros((4, nodes), bool)
        self._tries = np.zeros(nodes, np.int64)
        self._questions = {
            (question, columns): asked for question, columns, asked in (*self._of_nodes(), *self._of_classes())
        }

    def begin_at(self, start: Classes) -> None:
        """Of the earlier view's nodes, nothing may be asked but whether an open leaf is cut, and how."""
        is_new = np.arange(len(self._is_sized)) > start.nodes.max()
        self._is_sized[start.nodes[~start.is_closed]] = True
        for (name, _), own in self._questions.items():
            is_about_a_cut = name in (Asked.CUT, Asked.NO_CUT, Asked.CLOSED)
            own.may = own.may & (is_new | self._is_sized & is_about_a_cut)
            own.must = own.must & (own.may if name == Asked.CUT else is_new)

    def objection_to(self, fact: Fact, nodes: Ints) -> str | None:
        """Why the question may not be asked of these nodes now."""
        question = self._questions.get((fact.question, fact.columns))
        if question is None:
            return "is a question that this release does not ask"
        if not question.may[nodes].all():
            is_cut = fact.question == Asked.CUT
            return "is about a cut that was not taken" if is_cut else "is about a node of which that is not published"
        if question.asked[nodes].any() or len(np.unique(nodes)) < len(nodes):
            return "asks a question twice"
        is_late = self._is_cut | self._is_closed if fact.question == Asked.NO_CUT else self._is_cut
        return "is out of the tree's order" if not question.after[nodes].all() or is_late[nodes].any() else None

    def answer(self, fact: Fact, nodes: Ints) -> Fact:
        """The same question with the files' answer. It then counts as asked."""
        question = self._questions[fact.question, fact.columns]
        expected = question.answer(nodes)
        question.asked[nodes] = fact.question != Asked.NO_CUT
        match fact.question:
            case Asked.FEASIBLE:
                self._is_made[nodes] = True
            case Asked.SIZE:
                self._is_sized[nodes] = True
            case Asked.NO_CUT:
                self._tries[nodes] += 1
            case Asked.CLOSED:
                self._is_closed[nodes] = True
            case Asked.CUT:
                splits = self._splits_of(nodes)
                self._is_cut[nodes] = self._is_made[splits.yes] = self._is_made[splits.no] = True
        return expected

    def unasked(self) -> Asked | None:
        return next((name for (name, _), own in self._questions.items() if (own.must & ~own.asked).any()), None)

    def _of_nodes(self) -> Iterator[tuple[Asked, tuple[str, ...], _Question]]:
        layout, classes, is_sized = self._layout, self._partition.classes, self._is_sized
        every, is_root, is_class = np.ones_like(is_sized), np.arange(len(is_sized)) == 0, self._first == self._last
        sizes, names = self._up(classes.sizes, np.add), tuple(axis.name for axis in layout.axes)
        yield Asked.FEASIBLE, (), _Question(lambda _: facts.verdict(Asked.FEASIBLE, True), is_root, is_root, every)
        yield Asked.SIZE, (), _Question(lambda nodes: facts.size(nodes, sizes[nodes]), every, every, self._is_made)
        yield Asked.CUT, names, _Question(self._cut, ~is_class, ~is_class, is_sized)
        yield (
            Asked.NO_CUT,
            (),
            _Question(lambda nodes: facts.no_cut(nodes, self._tries[nodes]), every, ~every, is_sized),
        )
        closed = _Question(lambda nodes: facts.closed(nodes, self._tries[nodes]), is_class, is_class, is_sized)
        yield Asked.CLOSED, (), closed
        if may_have_layer(layout.release):
            has_layer = self._splits is not None and LAYER in self._splits.column
            yield (
                Asked.LAYER,
                (),
                _Question(lambda _: facts.verdict(Asked.LAYER, has_layer), is_root, is_root, is_sized),
            )
        for column in layout.ruled:
            yield Asked.COUNTS, (column.name,), _Question(partial(self._counts, column), every, every, is_sized)
        for index in layout.searched:
            answer = self._ends(index)
            yield Asked.ENDS, (names[index],), _Question(answer, every, is_class, is_sized)

    def _of_classes(self) -> Iterator[tuple[Asked, tuple[str, ...], _Question]]:
        contents, is_class, number = self._partition.contents, self._first == self._last, self._first

        def of_each(answer: Callable[[Ints], Fact]) -> _Question:
            return _Question(answer, is_class, is_class, self._is_closed)

        def combinations(question: Asked, found: Combinations, nodes: Ints) -> Fact:
            return facts.combinations(question, nodes, _of_classes(found, len(self._partition.classes), number[nodes]))

        def moments(name: str, nodes: Ints) -> Fact:
            return facts.moments(nodes, name, *contents.moments[name][:, number[nodes]])

        def means(name: str, steps: Ints, nodes: Ints) -> Fact:
            return facts.means(nodes, name, steps[number[nodes]])

        for question, groups in ((Asked.ROWS, contents.columns), (Asked.PRESENT, contents.sets.values())):
            for found in groups:
                yield question, tuple(found.codes), of_each(partial(combinations, question, found))
        for name in contents.moments:
            yield Asked.MOMENTS, (name,), of_each(partial(moments, name))
        for name, steps in (self._partition.means or {}).items():
            yield Asked.MEANS, (name,), of_each(partial(means, name, steps))

    def _up(self, by_class: Ints | Mask, combine: np.ufunc) -> Ints:
        """By node, the combination of the values of the classes beneath it."""
        values = np.zeros(self._partition.tree.size, np.int64)
        values[self._partition.classes.nodes] = by_class
        for splits in reversed(self._partition.tree.splits):
            values[splits.nodes] = combine(values[splits.yes], values[splits.no])
        return values

    def _splits_of(self, nodes: Ints) -> Splits:
        assert self._splits is not None
        place = np.zeros(len(self._first), np.int64)
        place[self._splits.nodes] = np.arange(len(self._splits))
        return self._splits.take(place[nodes])

    def _cut(self, nodes: Ints) -> Fact:
        return facts.cut(nodes, self._tries[nodes], self._layout.axes, self._splits_of(nodes))

    def _ends(self, index: int) -> Callable[[Ints], Fact]:
        axis, classes = self._layout.axes[index], self._partition.classes
        region = classes.regions[index]
        first = self._up(np.where(region.pieces > 0, region.hull[0], axis.size), np.minimum)
        last, missing = self._up(region.hull[1], np.maximum), self._up(region.missing, np.maximum) > 0
        is_known = first < axis.size
        if own := self._layout.rounding_of(index, classes.limits):
            if isinstance(own, Limits):
                own = replace(own, start=self._up(own.start, np.minimum), stop=self._up(own.stop, np.maximum))
            first, last = own.rounded(first * is_known, last, missing)
        return lambda nodes: facts.ends(nodes, axis, first[nodes], last[nodes], is_known[nodes], missing[nodes])

    def _counts(self, column: Column, nodes: Ints) -> Fact:
        rows = next(found for found in self._partition.contents.columns if column.name in found.codes)
        start, stop = np.searchsorted(rows.class_of, [self._first[nodes], self._last[nodes] + 1])
        node_of, place = unroll(stop - start)
        beneath = start[node_of] + place
        codes, counts = rows.codes[column.name][beneath], rows.counts[beneath]
        return facts.counts(nodes, column.name, Held.of(len(nodes), column.domain.size, node_of, codes, counts))


def _of_classes(found: Combinations, classes: int, chosen: Ints) -> Combinations:
    lengths = np.bincount(found.class_of, minlength=classes)
    kept = items(lengths, chosen)
    return Combinations(
        unroll(lengths[chosen])[0], {name: codes[kept] for name, codes in found.codes.items()}, found.counts[kept]
    )
