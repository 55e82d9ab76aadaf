"""All that a fit can ask of the sites, and how its steps take turns. Every member works out the same questions.

A step is a generator: it yields the questions of a round, and is sent their blurred totals, in bounds.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

from fedanon.core.arrays import Floats
from fedanon.core.outputs.models.basis import CELL_EDGES, Basis
from fedanon.core.outputs.models.study import FirstTable, Regression
from fedanon.core.outputs.models.terms import Level, Number

T = TypeVar("T")


class Question(ABC):
    @property
    @abstractmethod
    def label(self) -> str:
        """Questions with one label share their lasting draw."""

    @property
    @abstractmethod
    def sums(self) -> int: ...

    @property
    def widening(self) -> float:
        """By how much its least blur exceeds the fit's."""
        return 1


Step = Generator[list[Question], list[Floats], T]


@dataclass(frozen=True)
class Among:
    """Whom sums are over: the regressions' complete cases, or some groups of a table, apart or as one."""

    table: FirstTable | None = None
    groups: tuple[int, ...] = (0,)
    is_pooled: bool = False

    @property
    def label(self) -> str:
        return repr((self.table and self.table.name, self.groups, len(self)))

    def __len__(self) -> int:
        return 1 if self.is_pooled else len(self.groups)


COMPLETE = Among()
# The one cell that has no levels.
EVERYONE = ((),)


@dataclass(frozen=True)
class Persons(Question):
    """The complete cases, the others, those with a cell that does not fit, and those with a number out of bounds."""

    label = "persons"
    sums = 4


@dataclass(frozen=True)
class Counts(Question):
    """For each cell and group, the persons who have all of the cell's levels."""

    among: Among
    cells: tuple[tuple[Level, ...], ...]

    @property
    def label(self) -> str:
        return repr((self.among.label, [[(one.column.name, one.code) for one in cell] for cell in self.cells]))

    @property
    def sums(self) -> int:
        return len(self.cells) * len(self.among)

    @property
    def widening(self) -> float:
        return self.among.table.widening if self.among.table and self.cells != EVERYONE else 1


@dataclass(frozen=True)
class Moment(Question):
    """For each group, the sum of one figure of u = (value − centre) / reach, which is clamped to ±1.

    `clamped` counts those beyond that, and `cells` counts in each cell of CELL_EDGES.
    """

    among: Among
    number: Number
    figure: Literal["mean", "distance", "square", "clamped", "cells"]
    centre: float
    reach: float

    @property
    def label(self) -> str:
        return repr((self.among.label, self.number.column.name, self.number.form, self.figure))

    @property
    def sums(self) -> int:
        return len(CELL_EDGES) - 1 if self.figure == "cells" else len(self.among)

    @property
    def widening(self) -> float:
        return self.among.table.widening if self.among.table else 1


@dataclass(frozen=True, eq=False)
class Score(Question):
    """One of Newton's rounds: the score, the upper triangle of the information, and the three sums of `EXTRAS`.

    A row's terms are within ±1. `residual` bounds what multiplies them in the score, and `weight` in the information.
    """

    model: Regression
    basis: Basis
    coefficients: Floats
    residual: float
    weight: float
    sizes: Floats  # of each sum's draws. They are public, since the intervals count them

    # Squared residuals of a linear model, residuals at their bound, and rows that were scaled down.
    EXTRAS = 3

    @property
    def label(self) -> str:
        return repr(("score", self.model.name))

    @property
    def sums(self) -> int:
        terms = len(self.coefficients)
        return terms + math.comb(terms + 1, 2) + self.EXTRAS


def together(steps: Sequence[Step[T]]) -> Step[list[T]]:
    """Steps that share their rounds. It ends when the last of them does."""
    results: dict[int, T] = {}
    asked: dict[int, list[Question]] = {}

    def advance(place: int, totals: list[Floats] | None) -> None:
        try:
            asked[place] = next(steps[place]) if totals is None else steps[place].send(totals)
        except StopIteration as end:
            results[place] = end.value
            asked.pop(place, None)

    for place in range(len(steps)):
        advance(place, None)
    while asked:
        totals = iter((yield [question for own in asked.values() for question in own]))
        for place, own in list(asked.items()):
            advance(place, [next(totals) for _ in own])
    return [results[place] for place in range(len(steps))]
