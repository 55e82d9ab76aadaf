"""Read a site's source into the tables that a release needs. Every check on data happens here, before any sharing."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fedanon.core.errors import DataError
from fedanon.core.parts import parts_of
from fedanon.core.spec.column import Column
from fedanon.core.spec.model import quoted, suggestion
from fedanon.core.spec.release import Person, Release
from fedanon.party.sources.cells import Extract
from fedanon.party.sources.extract import extract
from fedanon.party.sources.mapping import Mapping, resolve
from fedanon.party.tables import encode, persons
from fedanon.party.tables.problems import Problem, problem
from fedanon.party.tables.table import SiteData, Table, grouped


@dataclass
class Reading:
    """All that was found. The tables mean nothing while there are errors."""

    rows: int = 0
    tables: dict[str, Table] = field(default_factory=dict)  # by each part's table in the release file
    errors: list[str] = field(default_factory=list, repr=False)
    tolerated: list[tuple[Problem, str]] = field(default_factory=list, repr=False)  # and what became of the cells
    remarks: list[str] = field(default_factory=list, repr=False)


def read_site(release: Release, source: str | Path, mapping: Mapping | None = None) -> SiteData:
    reading = inspect_site(release, source, mapping)
    if reading.errors:
        raise DataError("\n".join(reading.errors))
    notices = [*reading.remarks, *(found.notice(outcome) for found, outcome in reading.tolerated)]
    return SiteData(reading.tables, tuple(dict.fromkeys(notices)))


def inspect_site(release: Release, source: str | Path, mapping: Mapping | None = None) -> Reading:
    """Like `read_site`, but faults in columns and cells are returned. A source that is no table still raises."""
    source, mapping = resolve(source, mapping)
    parts = parts_of(release)
    site = _Site(release.person, [column for part in parts for column in part.columns], source, mapping)
    for part in parts:
        site.reading.tables[part.table] = site.table(part.columns, part.table, strict=not part.demands.is_private)
    return site.reading


def read_visits(release: Release, source: str | Path, mapping: Mapping | None = None) -> Table:
    """The view's codes for every row, each with its id and in no set order, before one row is kept per person."""
    assert release.person is not None
    source, mapping = resolve(source, mapping)
    columns = [*release.quasi, *release.sensitive]
    site = _Site(release.person, columns, source, mapping, every_row=True)
    table = site.visits(columns)
    if site.reading.errors:
        raise DataError("\n".join(site.reading.errors))
    return table


def _no_columns(found: Extract, lacking: list[str], none: bool) -> list[str]:
    if none:  # what was taken for the headings may then be somebody's row, so it is not quoted
        return [
            f"{found.name}: there is no column {' or '.join(map(quoted, lacking))}. Check that this is the right table "
            "and that it has headings, or set `columns`, `separator` or `header_row` in the site's mapping."
        ]
    return [
        f"{found.name}: there is no column {quoted(name)}. {suggestion(name, filter(None, found.headings))} "
        "If the site calls it something else, say so under `columns` in the site's mapping."
        for name in lacking
    ]


class _Site:
    def __init__(
        self, person: Person | None, columns: list[Column], source: str, mapping: Mapping, every_row: bool = False
    ) -> None:
        self.mapping, self.part = mapping, "view"
        wanted = [mapping.heading(column.source) for column in columns]
        if person:
            own = {"id": mapping.heading(person.id), "order_by": person.order_by and mapping.heading(person.order_by)}
            person = person.model_copy(update=own)
            wanted += filter(None, own.values())
        wanted = list(dict.fromkeys(wanted))
        self.whole = found = extract(source, wanted, mapping, None if every_row else person)
        self.reading = Reading(remarks=list(found.notices))
        lacking = [name for name in wanted if name not in found.columns]
        self.reading.errors += _no_columns(found, lacking, none=1 < len(lacking) == len(wanted))
        self.person = person if person and person.id not in lacking else None
        self._use(found.without_notes())

    def _use(self, found: Extract) -> None:
        self.found = found
        self.ids = self.person and persons.read_ids(found.columns[self.person.id], self.mapping)
        self.reading.rows = found.total or (found.size if found.counts is None else int(found.counts.sum()))

    def _notes(self, strict: bool) -> None:
        """Whether a row is a note depends on its neighbours, which is more than differential privacy allows for."""
        outcome = "are left out of the view." if strict else f"count as rows in the {self.part}. Remove them."
        self.reading.remarks.append(f"{self.whole.name}: the totals or notes from row {self.whole.notes} on {outcome}")
        if not strict:
            self.reading.errors += filter(None, [self.whole.notes_fault])
            self._use(self.whole)

    def table(self, columns: list[Column], part: str, strict: bool) -> Table:
        """Unless `strict`, no cell fails: under differential privacy a refusal would be an exact answer."""
        self.part = part
        if self.whole.notes is not None:
            self._notes(strict)
        if not self.person or not self.ids:
            return grouped(self._codes(self.found, columns, strict), self.found.size, self.found.counts)
        last, rows = self.person.keep == "last", self._candidates(self.person, self.ids, strict)
        if self.found.numbers is not None:
            rows = rows[persons.one_each(self.ids.cells.index[rows], [], last)]
        codes = self._codes(self.found.at(rows), columns, strict)
        if self.found.numbers is None:  # a database's rows have no order of their own
            kept = persons.one_each(self.ids.cells.index[rows], list(codes.values()), last)
            rows, codes = rows[kept], {name: column[kept] for name, column in codes.items()}
        return Table(codes, np.ones(len(rows), np.int64), self.ids.of(rows))

    def visits(self, columns: list[Column]) -> Table:
        found, ids = self.found, None
        if self.person and self.ids:
            self._candidates(self.person, self.ids, strict=True)
            ids = self.ids.of(np.arange(found.size))
        counts = np.ones(found.size, np.int64) if found.counts is None else found.counts
        return Table(self._codes(found, columns, strict=True), counts, ids)

    def _candidates(self, person: Person, ids: persons.Ids, strict: bool) -> NDArray[np.intp]:
        ranks = None
        if ids.unusable.any():
            found = problem(self.found, person.id, ids.cells, ids.unusable, persons.NO_ID)
            self._record(found, None if strict else f"left out of the {self.part}, with the whole row")
        if person.order_by and (cells := self.found.columns.get(person.order_by)):
            order = persons.read_order(cells, self.mapping, person.keep == "last", alone=not strict)
            ranks = order.ranks
            for faulty, fault, outcome in (
                (order.unsure, encode.WHICH_ORDER, None if strict else f"taken as blank for the {self.part}"),
                (order.textual, persons.AS_TEXT, f"sorted as text to choose a person's row for the {self.part}"),
            ):
                if faulty.any():
                    self._record(problem(self.found, person.order_by, cells, faulty, fault), outcome)
        return persons.best_rows(ids, ranks)

    def _record(self, found: Problem, outcome: str | None) -> None:
        if outcome is None:
            self.reading.errors.append(str(found))
        else:
            self.reading.tolerated.append((found, outcome))

    def _codes(self, found: Extract, columns: list[Column], strict: bool) -> dict[str, NDArray[np.int32]]:
        return {column.name: self._column(found, column, strict) for column in columns}

    def _column(self, found: Extract, column: Column, strict: bool) -> NDArray[np.int32]:
        heading, missing = self.mapping.heading(column.source), column.domain.size
        if heading not in found.columns:
            return np.full(found.size, missing, np.int32)
        encoder = encode.Encoder(column, self.mapping, found.point, found.mixed, alone=not strict)
        encoded = encoder.encode(found.columns[heading])
        for number, fault in enumerate(encode.FAULTS):
            if fault is None or not (faulty := encoded.faults == number).any():
                continue
            faults = problem(found, heading, encoded.cells, faulty, fault, encoder.near)
            outcome: str | None
            if strict:
                excused = column.settings.outside == "missing" and fault not in encode.ALWAYS_REFUSED
                if fault in encode.UNREADABLE and faults.rows >= 10 and not (encoded.codes < missing).any():
                    excused = False  # not one cell could be read, so the column is misunderstood
                outcome, encoded.codes[faulty] = "counted as missing in the view" if excused else None, missing
            else:
                outcome = f"{'clamped' if fault is encode.OUTSIDE else 'counted as missing'} in the {self.part}"
            if faults.rows:
                self._record(faults, outcome)
        if found.size and not encoded.faults.any() and (encoded.codes == missing).all():
            self.reading.remarks.append(f"{found.name}, {heading}: every value is missing.")
        return encoded.codes[encoded.cells.index]
