"""The whole course of a release's models, as public work that learns only from blurred totals.

In a run the sites answer its questions. In `verify` the published totals do, and must give the published figures.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fedanon.core.outputs.models import newton
from fedanon.core.outputs.models.first_table import Described, describe
from fedanon.core.outputs.models.persons import inflation
from fedanon.core.outputs.models.protection import Protection
from fedanon.core.outputs.models.questions import Persons, Step, together
from fedanon.core.outputs.models.regressions import Fit, fit_all, not_made
from fedanon.core.outputs.models.study import FirstTable, Study

# The persons, the counts, four for the numbers' spreads, and Newton's.
MOST_ROUNDS = 6 + newton.ROUNDS
MOST_PERSONS = 2**32
MOST_MISFITS = 0.05
MISFITS = "over a twentieth of the persons have a cell that does not fit its column: have each site run `fedanon check`"


@dataclass(frozen=True)
class Results:
    """Counts are blurred, and of rows: a person at two sites is two."""

    complete: float
    left_out: float
    clamped: float  # those with a number outside its bounds
    persons: float | None  # how many the complete rows are, if they were linked
    models: list[Fit | Described]  # in the release's order


class Course:
    """`questions` are those of the next round. When there are none left, there are `results`."""

    def __init__(self, study: Study, protection: Protection, persons: int | None = None) -> None:
        """`persons` is the blurred count of linked persons, in units."""
        self.protection, self.persons, self.rounds = protection, persons, list[list[int]]()
        self._steps = _steps(study, protection, None if persons is None else max(persons, 0) / protection.units)
        self._rows = float(MOST_PERSONS)
        self.questions = next(self._steps)
        self.results: Results

    @property
    def sums(self) -> int:
        """How many the next round opens."""
        return sum(question.sums for question in self.questions)

    @property
    def largest(self) -> int:
        """No honest total of the next round is larger, in units. It sets how tightly the sums are packed."""
        return int(4 * self._rows + 200 * (self.protection.noise + 1)) * self.protection.units

    def take(self, totals: list[int]) -> None:
        """The totals of this round, in units."""
        in_bounds = np.array(totals, np.float64) / self.protection.units
        if not self.rounds:
            self._rows = float(np.clip(in_bounds[:2], 0, MOST_PERSONS).sum())
        self.rounds.append(totals)
        ends = np.cumsum([question.sums for question in self.questions])
        try:
            self.questions = self._steps.send(np.split(in_bounds, ends[:-1]))
        except StopIteration as end:
            self.questions, self.results = [], end.value


def _steps(study: Study, protection: Protection, persons: float | None) -> Step[Results]:
    [counts] = yield [Persons()]
    complete, left_out, misfits, clamped = np.clip(counts, 0, MOST_PERSONS).tolist()
    cohort, tables = float(max(counts[0] + counts[1], 0)), [m for m in study.models if isinstance(m, FirstTable)]
    if misfits > MOST_MISFITS * cohort + 4 * protection.noise:
        made: list[Any] = [[not_made(model, MISFITS) for model in study.regressions]]
        made += [Described(table, [], [], MISFITS) for table in tables]
    else:
        steps: list[Step[Any]] = [describe(table, cohort, protection) for table in tables]
        made = yield from together(
            [fit_all(study.regressions, complete, inflation(complete, persons), protection), *steps]
        )
    by_model = {result.model: result for result in (*made[0], *made[1:])}
    return Results(complete, left_out, clamped, persons, [by_model[model] for model in study.models])
