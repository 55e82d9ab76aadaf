"""What an analyst needs of a randomised column: its corrected shares, and the matrix of its chances."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fedanon.core.outputs.view.files.read import View
from fedanon.core.spec.column import Column
from fedanon.core.spec.response import Response


class Share(NamedTuple):
    """`low` and `high` bound the true share among the view's persons, at 95%."""

    column: str
    value: str
    published: int
    share: float
    low: float
    high: float


class Cell(NamedTuple):
    """`chance` is that of the published value, given the true one. `correction` is the cell of the inverse matrix."""

    column: str
    true: str
    published: str
    chance: float
    correction: float


def labels_of(column: Column) -> list[str]:
    """By code, with missing last."""
    return [column.domain.label(code) for code in range(column.domain.size + 1)]


def shares_of(view: View, column: Column) -> Iterator[Share]:
    response, persons = Response.of(column), view.persons
    counts = np.bincount(view.codes[column.name], minlength=response.values).tolist()
    for label, count in zip(labels_of(column), counts, strict=True):
        yield Share(column.name, label, count, response.corrected(count / persons), *response.interval(count, persons))


def matrix_of(column: Column) -> Iterator[Cell]:
    response, labels = Response.of(column), labels_of(column)
    for true in labels:
        for published in labels:
            chance = response.kept if true == published else response.other
            yield Cell(column.name, true, published, chance, response.corrected(true == published))
