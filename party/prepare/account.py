"""Where every row of a source went: rows read are the persons offered plus the rows dropped, each for one cause."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from fedanon.core.spec.domain import MISSING_LABEL
from fedanon.party.sources.cells import Cells, Extract
from fedanon.party.sources.extract import extract
from fedanon.party.sources.mapping import Mapping
from fedanon.party.sources.selection import filters, passing
from fedanon.party.tables.problems import ROWS_LISTED, VALUES_SHOWN
from fedanon.party.tables.read import Steps

Cause = Literal["where", "where_not", "notes", "withdrawn", "no id", "further rows", "cohort", "other"]


@dataclass(frozen=True)
class Dropped:
    """The rows that one filter or rule dropped, of those that the earlier ones left."""

    cause: Cause
    rows: int
    heading: str = ""  # the column that decided
    values: tuple[tuple[str, int], ...] = field(default=(), repr=False)  # its commonest there, each with its rows
    numbers: tuple[int, ...] = field(default=(), repr=False)  # of the first ROWS_LISTED. A database has none


@dataclass(frozen=True)
class Account:
    """`read` leaves out empty rows, titles and repeated headings, which are no rows of the table."""

    read: int
    dropped: tuple[Dropped, ...]
    persons: int


def filtered(source: str, wanted: list[str], mapping: Mapping, alone: bool) -> tuple[int, list[Dropped]]:
    """The source's rows before the site's filters, and what each filter drops. It reads the source again."""
    filtered = [*mapping.where, *mapping.where_not]
    headings = list(dict.fromkeys([*wanted, *filtered]))
    # A filter that lists nothing drops nothing, and still has its column read with the missing codes.
    unfiltered = mapping.model_copy(update={"where": {}, "where_not": {name: [] for name in filtered}})
    found = extract(source, headings, unfiltered, alone=alone)
    left, dropped = np.ones(found.size, np.bool_), []
    for rule, heading in filters(found.name, list(found.columns), mapping):
        passed, _ = passing(found, rule, heading, alone)
        cells = found.unblanked.get(heading, found.columns[heading])
        dropped.append(_dropped(rule.key, found, left & ~passed, heading, cells))
        left &= passed
    return found.rows(), dropped


def account(steps: Steps, persons: int, before: tuple[int, list[Dropped]] | None) -> Account:
    """For one output. `before` is what `filtered` gave, if the site has a filter."""
    whole, found = steps.whole, steps.found
    read, dropped = (before[0], list(before[1])) if before else (whole.rows(), [])
    with_withdrawn = steps.withdrawn[0] if steps.withdrawn else found
    if with_withdrawn.size < whole.size and whole.numbers is not None and whole.notes is not None:
        dropped.append(_dropped("notes", whole, whole.numbers >= whole.notes))
    if steps.withdrawn:
        dropped.append(_dropped("withdrawn", *steps.withdrawn))
    if steps.rows and steps.kept is not None:
        ids, heading = steps.rows.ids, steps.rows.person.id
        without_id = ids.unusable[ids.cells.index]
        if without_id.any():
            dropped.append(_dropped("no id", found, without_id, heading, ids.cells))
        further = ~without_id
        further[steps.kept] = False
        rows = found.rows(~without_id) - len(steps.kept)  # a database's kept row may stand for several
        dropped.append(Dropped("further rows", rows, heading, numbers=_numbers(found, further)))
    for unmet in steps.unmet:
        lacking = ((MISSING_LABEL, unmet.missing),) if unmet.missing else ()
        dropped.append(Dropped("cohort", unmet.persons, unmet.column, lacking))
    if rest := read - persons - sum(one.rows for one in dropped):
        dropped.append(Dropped("other", rest))
    return Account(read, tuple(dropped), persons)


def _dropped(
    cause: Cause, found: Extract, marked: NDArray[np.bool_], heading: str = "", cells: Cells | None = None
) -> Dropped:
    values: list[tuple[str, int]] = []
    if cells is not None:
        counts = np.bincount(cells.index[marked], None if found.counts is None else found.counts[marked])
        commonest = np.argsort(-counts, kind="stable")[: min(VALUES_SHOWN, np.count_nonzero(counts))]
        values = [(cells.texts[place].as_py(), int(counts[place])) for place in commonest.tolist()]
    return Dropped(cause, found.rows(marked), heading, tuple(values), _numbers(found, marked))


def _numbers(found: Extract, marked: NDArray[np.bool_]) -> tuple[int, ...]:
    return () if found.numbers is None else tuple(found.numbers[marked][:ROWS_LISTED].tolist())
