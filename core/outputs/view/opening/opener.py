"""The only door between the rows and the public state.

Growing a view is public work that asks an `Opener` for values, and logs each as a fact about a node. `verify` answers
every logged question from the published files. If the answers agree, the log shows nothing that the release does not.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from fedanon.core.arrays import Ints, Mask
from fedanon.core.outputs.view.opening.grids import Histogram, Slab
from fedanon.core.outputs.view.opening.rounding import Rounding
from fedanon.core.outputs.view.opening.validity import Judge
from fedanon.core.outputs.view.state.classes import Classes, Cuts, Splits, ViewLayout
from fedanon.core.protocol.tally import Grid, Rows

T = TypeVar("T")

# The winner of a class that has no valid cut.
NO_CUT = 0


@dataclass(frozen=True)
class Question:
    """`length` linear forms of some slabs of a histogram, none above `bound` in magnitude.

    The answer is their values or, with `only_zero`, no more than whether each is zero.
    """

    slabs: Sequence[Slab]
    forms: Callable[..., Ints]
    length: int
    bound: int
    only_zero: bool = False
    # If its one slab has further cells: each is its total here less the cell in the same place that is opened.
    totals: Ints | None = None


# Yields questions, is sent their answers, and returns what it learned.
# An answer is `Ints`, or for `only_zero` a `Mask`.
Inquiry = Generator[Question, NDArray[Any], T]


class Questions:
    """Questions that share one histogram."""

    def __init__(self, nodes: Ints, questions: Sequence[Question], siblings: int = 0) -> None:
        self._nodes, self._questions, self._siblings = nodes, questions, siblings
        self.grid = Histogram(nodes, [slab for question in questions for slab in question.slabs])
        self.bound = max(question.bound for question in questions)
        self.counted = siblings + sum(question.length for question in questions if not question.only_zero)
        self.tested = sum(question.length for question in questions if question.only_zero)

    def forms(self, histogram: Ints) -> Ints:
        """All forms: those to be counted, then those to be tested."""
        slabs = iter(self.grid.split(histogram))
        counted, siblings, tested = list[Ints](), list[Ints](), list[Ints]()
        for question in self._questions:
            own_slabs = [next(slabs) for _ in question.slabs]
            (tested if question.only_zero else counted).append(question.forms(*own_slabs))
            if self._siblings and question.totals is not None:
                siblings.append(own_slabs[0][question.length :])
        return np.concatenate([*counted, *siblings, *tested])

    def with_siblings(self) -> tuple["Questions", Ints, Ints]:
        """These questions with the siblings counted last. By sibling, also the place of its twin, and their total."""
        first, twins, totals = 0, [np.zeros(0, np.int64)], list[Ints]([np.zeros(0, np.int64)])
        for question in self._questions:
            if question.totals is not None:
                twins.append(first + np.arange(len(question.totals)))
                totals.append(question.totals)
            first += 0 if question.only_zero else question.length
        siblings = Questions(self._nodes, self._questions, sum(map(len, totals)))
        return siblings, np.concatenate(twins), np.concatenate(totals)

    def deal(self, values: Ints) -> list[Ints | Mask]:
        """Each question's answer, from the opened values in the order of `forms`."""
        counted, tested = values[: self.counted].astype(np.int64), values[self.counted :].astype(bool)
        answers: list[Ints | Mask] = []
        for question in self._questions:
            if question.only_zero:
                answers.append(tested[: question.length])
                tested = tested[question.length :]
            else:
                answers.append(counted[: question.length])
                counted = counted[question.length :]
        return answers


class TreeRows(Rows, Protocol):
    """A site's rows, each at a node of the tree. The party layer provides them."""

    takes_layer: bool  # whether the site lets a new view give it one

    def start(self, most: int) -> None:
        """Put all rows at the root. More than `most` persons are an error."""

    def mark(self, persons: int | None) -> None:
        """Give every row a code under `MARK`. `persons` is the root's size, or None if this site may mark nobody."""

    def follow(self, layout: ViewLayout, splits: Splits) -> None:
        """Move the rows down the cuts."""

    def finish(self, leaves: Ints) -> None:
        """The tree is whole. `leaves` gives each class's node."""


class Opener(ABC):
    """Answers the questions of a growing view, each under the name of a step."""

    sites: int

    @abstractmethod
    async def feasible(self, step: str, judge: Judge, root: Classes) -> bool:
        """Do all persons together meet the requirements?"""

    @abstractmethod
    async def has_layer(self, step: str, judge: Judge, root: Classes) -> bool:
        """Is the cut between the marked rows and the rest valid?"""

    @abstractmethod
    async def winners(self, step: str, judge: Judge, classes: Classes, cuts: Cuts) -> Ints:
        """By class, `NO_CUT` or the place of its best valid cut, counting from 1."""

    @abstractmethod
    async def answer(self, step: str, questions: Questions) -> Ints:
        """The values of the forms to be counted, then 1 for each form to be tested that is zero, or else 0."""

    @abstractmethod
    async def rounded(self, step: str, rounding: Rounding) -> Ints:
        """By fraction, its number of steps, rounded at random."""

    @abstractmethod
    async def agrees(self, step: str, grid: Grid, counts: Ints) -> bool:
        """Do the rows still give these counts, which are public already? No run goes on after a no."""

    @abstractmethod
    def mark(self, persons: int) -> None:
        """Have a large site mark the rows of its own layer. `persons` is the root's size."""

    def offer_layer(self, persons: int) -> None:
        """As `mark`, while the view has no layer yet. Only then can a site decline one."""
        self.mark(persons)

    @abstractmethod
    def follow(self, splits: Splits) -> None:
        """Move the rows down the cuts."""

    @abstractmethod
    def progress(self, text: str) -> None:
        """Say how far the view has come."""

    async def inquire(self, step: str, nodes: Ints, inquiries: Sequence[Inquiry[T]]) -> list[T]:
        """Run inquiries about the same classes side by side, and return what each learned."""
        results: dict[int, T] = {}
        answers: dict[int, Any] = dict.fromkeys(range(len(inquiries)))
        turn = 0
        while True:
            asked = {}
            for index, answer in answers.items():
                try:
                    asked[index] = inquiries[index].send(answer)
                except StopIteration as done:
                    results[index] = done.value
            if not asked:
                return [results[index] for index in range(len(inquiries))]
            questions, turn = Questions(nodes, list(asked.values())), turn + 1
            answers = dict(zip(asked, questions.deal(await self.answer(f"{step} {turn}", questions)), strict=True))
