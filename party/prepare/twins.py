"""Columns that tell the same date. A view that held both could coarsen one and show the other."""

import numpy as np

from fedanon.core.spec.folding import heading_key
from fedanon.core.spec.model import quoted
from fedanon.party.prepare.guess import Guess
from fedanon.party.prepare.headings import Heading
from fedanon.party.prepare.survey import Source, days_of
from fedanon.party.sources.cells import take

ROWS_COMPARED, ALIKE = 2000, 0.8
Times = list[set[str]]  # by row: the days that its cell may mean, in ISO form, or its year


def part_twins(guesses: list[Guess], sources: list[Source]) -> None:
    """Of each set of twins, the first keeps its role. An age is the twin of a date of birth."""
    ages = [one for one in guesses if one.role and Heading(one.heading).is_age]
    first_of_birth = next(iter(ages), None)
    offered: list[tuple[Guess, Times]] = []
    for one in guesses:
        may_be_years = one.keys.get("type") == "number" and 1800 <= float(str(one.keys["min"])) <= 2100
        if not one.role or one in ages or not (one.is_time or may_be_years):
            continue
        times = [time for source in sources for time in _times(source, heading_key(one.heading))]
        twin = next((other for other, theirs in offered if _alike(times, theirs)), None)
        if is_birth := Heading(one.heading).is_birth:
            twin, first_of_birth = twin or first_of_birth, first_of_birth or one
        if twin:
            one.leave_out(f"It tells the same date as {quoted(twin.heading)}. Never publish both.")
        if is_birth or not twin:  # a copy of a date of birth is the age's twin too
            offered.append((twin or one, times))


def _times(source: Source, key: str) -> Times:
    cells = source.cells(key)
    texts = take(cells.texts, cells.index[np.arange(0, len(cells.index), len(cells.index) // ROWS_COMPARED + 1)])
    years = [text.strip().removesuffix(".0") for text in texts.to_pylist()]
    return [
        {year} if len(year) == 4 and year.isdigit() else {day.isoformat() for day in days}
        for year, days in zip(years, days_of(texts, source.mapping), strict=True)
    ]


def _alike(ours: Times, theirs: Times) -> bool:
    agree = [
        any(_same(one, other) for one in some for other in others)
        for some, others in zip(ours, theirs, strict=True)
        if some and others
    ]
    return bool(agree) and sum(agree) >= ALIKE * len(agree)


def _same(one: str, other: str) -> bool:
    """A month such as 2015-03 comes as its first day."""
    one, other = one.removesuffix("-01"), other.removesuffix("-01")
    return one.startswith(other) or other.startswith(one)
