"""Whose each row is, and one value for each person: from the row that stands for them, or from all their rows.

A person's result rests on their own rows alone and is one code, however many rows they have. So under differential
privacy a person still moves each counter as one row does.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fedanon.core.spec.column import Column
from fedanon.core.spec.release import Person
from fedanon.party.sources.cells import Extract
from fedanon.party.tables import encode, persons
from fedanon.party.tables.problems import problem
from fedanon.party.tables.values import Values

Codes = NDArray[np.int32]


@dataclass(frozen=True)
class Owners:
    """Whose each row is. Persons are numbered from 0, in the order of their ids."""

    of_row: NDArray[np.int32] = field(repr=False)
    persons: int
    counts: NDArray[np.int64] | None = field(repr=False)  # from a database: how many rows each one stands for
    ranks: Callable[[bool], Codes | None] = field(repr=False)  # by row, lowest for the first or (True) the last
    in_file_order: bool

    def count(self, marked: NDArray[np.bool_]) -> NDArray[np.int64]:
        """For each person, how many of their rows are marked."""
        weights = None if self.counts is None else self.counts[marked]
        return np.bincount(self.of_row[marked], weights, self.persons).astype(np.int64)

    def take(self, how: str, codes: Codes, missing: int) -> Codes:
        """For each person the "min", "max", "first" or "last" of their rows' known codes, or `missing` if none is."""
        rows = np.flatnonzero(codes != missing)
        if how in ("min", "max"):
            rows = _lowest(rows, codes[rows] if how == "min" else -codes[rows], self.of_row)
        else:
            last = how == "last"
            if (ranks := self.ranks(last)) is not None:
                rows = _lowest(rows, ranks[rows], self.of_row)
            ties = rows if self.in_file_order else codes[rows]
            rows = _lowest(rows, -ties if last else ties, self.of_row)
        taken = np.full(self.persons, missing, np.int32)
        taken[self.of_row[rows]] = codes[rows]
        return taken


def _lowest(rows: NDArray[np.intp], keys: Codes | NDArray[np.intp], of_row: Codes) -> NDArray[np.intp]:
    """Those of `rows` that have their person's lowest key."""
    owners = of_row[rows]
    lowest = np.full(int(owners.max(initial=0)) + 1, np.iinfo(keys.dtype).max, keys.dtype)
    np.minimum.at(lowest, owners, keys)
    chosen: NDArray[np.intp] = rows[keys == lowest[owners]]
    return chosen


class Rows:
    """A site's rows under `[person]`, for one output. `person` names the site's own headings."""

    def __init__(self, found: Extract, person: Person, ids: persons.Ids, values: Values) -> None:
        self.found, self.person, self.ids, self.values = found, person, ids, values
        self.last = person.keep == "last"
        if ids.unusable.any():
            outcome = None if values.strict else f"left out of the {values.output}, with the whole row"
            without_id = problem(found, person.id, ids.cells, ids.unusable, persons.NO_ID)
            values.findings.record(without_id, None if values.is_many(without_id, found) else outcome)
        self.ranks = self._ranks(self.last, record=True)

    @cached_property
    def with_id(self) -> NDArray[np.intp]:
        """The places in `found` of the rows that have a usable id."""
        return np.flatnonzero(~self.ids.unusable[self.ids.cells.index])

    @cached_property
    def usable(self) -> Extract:
        """Those rows. `owners` says whose each is."""
        return self.found if len(self.with_id) == self.found.size else self.found.at(self.with_id)

    @cached_property
    def owners(self) -> Owners:
        """The persons of the `usable` rows, in the order in which `choose` gives them."""
        ids = self.ids.cells.at(self.with_id)

        def ranks(last: bool) -> Codes | None:
            found = self.ranks if last == self.last else self._ranks(last, record=False)
            return None if found is None else found[self.with_id]

        return Owners(ids.index, len(ids.texts), self.usable.counts, ranks, self.found.numbers is not None)

    def choose(self, columns: list[Column]) -> tuple[NDArray[np.intp], dict[str, Codes]]:
        """Each person's row in `found`, in the order of their ids, and that row's code in each column."""
        owner, sign = self.ids.cells.index, -1 if self.last else 1
        rows = self.with_id if self.ranks is None else _lowest(self.with_id, self.ranks[self.with_id], owner)
        if self.found.numbers is not None:
            rows = _lowest(rows, sign * rows, owner)
        chosen = self.found.at(rows)
        codes = {column.name: self.values.codes(chosen, column) for column in columns}
        left, owner = np.arange(len(rows)), owner[rows]
        for ties in codes.values() if self.found.numbers is None else ():  # a database's rows have no order
            left = _lowest(left, sign * ties[left], owner)
        by_person = np.full(len(self.ids.unusable), -1)
        by_person[owner[left]] = left
        kept = by_person[by_person >= 0]
        return rows[kept], {name: column[kept] for name, column in codes.items()}

    def _ranks(self, last: bool, record: bool) -> Codes | None:
        heading, values = self.person.order_by, self.values
        if heading is None or heading not in self.found.columns:
            return None
        cells = self.found.columns[heading]
        order = persons.read_order(cells, values.mapping, last, alone=not values.strict)
        for faulty, fault, outcome in (
            (order.unsure, encode.WHICH_ORDER, None if values.strict else f"taken as blank for the {values.output}"),
            (order.textual, persons.AS_TEXT, f"sorted as text to choose a person's row for the {values.output}"),
        ):
            if record and faulty.any():
                values.findings.record(problem(self.found, heading, cells, faulty, fault), outcome)
        return order.ranks
