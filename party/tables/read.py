"""Read a site's source into the tables that a release needs. Every check on data happens here, before any sharing.

1. Extract the wanted columns of the rows that pass the site's filter, less withdrawn persons' (`_Site`). What a
   person's events come to is put beside their own cells (`timelines`).
2. Find whose each row is, and choose the row that stands for each person (`Rows`).
3. Encode each row's value as a code (`Values`).
4. Reduce to persons: a column comes from the chosen row or, with `take`, from all of a person's rows (`Owners`).
5. Keep those who are in the cohort (`Selection`).
"""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fedanon.core.errors import DataError
from fedanon.core.outputs import outputs_of
from fedanon.core.spec.column import Column
from fedanon.core.spec.model import quoted, suggestion
from fedanon.core.spec.release import Person, Release
from fedanon.party.sources.cells import Extract
from fedanon.party.sources.engines import database_at, require_extra
from fedanon.party.sources.extract import extract
from fedanon.party.sources.mapping import Mapping, resolve
from fedanon.party.sources.omop_names import EVENT_DATE, check_omop
from fedanon.party.tables import persons
from fedanon.party.tables.choice import Rows
from fedanon.party.tables.cohort import Selection, Unmet
from fedanon.party.tables.dropped import Held, held
from fedanon.party.tables.marks import read_marks
from fedanon.party.tables.match_keys import Usable, read_keys
from fedanon.party.tables.problems import Findings
from fedanon.party.tables.table import SiteData, Table
from fedanon.party.tables.timelines.columns import as_reduced, with_drugs_beneath
from fedanon.party.tables.values import Values
from fedanon.party.tables.withdrawn import read_withdrawn


@dataclass(frozen=True)
class Steps:
    """How one output's table came about, for `check` to account for."""

    values: Values
    whole: Extract  # the rows that passed the filter
    found: Extract  # those that are not left out as totals or notes, or as withdrawn
    rows: Rows | None  # with [person]
    kept: NDArray[np.intp] | None  # with [person]: each person's row in `found`, in the order of their ids
    meets: NDArray[np.bool_] | None = None  # with a cohort: who is in it, by entry of `kept` or else by row of `found`
    unmet: tuple[Unmet, ...] = ()
    withdrawn: tuple[Extract, NDArray[np.bool_]] | None = None  # `found` with those rows still in, and which they are


@dataclass
class Reading(Findings):
    """All that was found. The tables mean nothing while there are errors."""

    tables: dict[str, Table] = field(default_factory=dict)  # by each output's table in the release file
    steps: dict[str, Steps] = field(default_factory=dict, repr=False)  # likewise
    held: dict[str, Held] = field(default_factory=dict, repr=False)  # by column, what dropped rows held
    usable: Usable | None = field(default=None, repr=False)  # with `match`, who can be matched
    matched: dict[str, tuple[int, int]] = field(default_factory=dict, repr=False)  # by set, its events and persons


def read_site(release: Release, source: str | Path, mapping: Mapping | None = None) -> SiteData:
    """The site's tables for a run, and the notices for its operator. Raises DataError with every problem."""
    reading = inspect_site(release, source, mapping, explain=False)
    if reading.errors:
        raise DataError("\n".join(reading.errors))
    notices = [*reading.remarks, *(found.notice(outcome) for found, outcome in reading.tolerated)]
    return SiteData(reading.tables, tuple(dict.fromkeys(notices)))


def inspect_site(release: Release, source: str | Path, mapping: Mapping | None = None, explain: bool = True) -> Reading:
    """Like `read_site`, but faults in columns and cells are returned. A source that is no table still raises.

    To `explain`, a database also hands over the rows that a run would leave in the engine.
    """
    source, mapping = resolve(source, mapping)
    outputs, reading = outputs_of(release), Reading(explain)
    for output in outputs:
        output.check_headings(mapping.heading)
    site = _Site(release, _person_read(release), columns_read(release), source, mapping, reading, every_row=explain)
    reading.matched = site.events.matched if site.events else {}
    release = with_drugs_beneath(as_reduced(release), source, mapping, reading)
    for output in outputs_of(release):
        values = Values(mapping, reading, output.table, strict=not output.demands.reads_alone)
        selection = Selection(release.cohort, [*output.columns, *output.demands.shadows], clamps=not values.strict)
        everyone, steps = site.table(selection.columns, values)
        everyone = selection.settled(everyone)
        _note_dropped(reading, [column for column in selection.columns if not column.shadow_of], everyone, steps)
        if output.demands.links_persons and steps.rows and steps.rows.person.confirm:
            everyone = replace(everyone, marks=read_marks(steps.rows, output.columns))
        if output.demands.links_persons and steps.rows and release.match:
            hashes, reading.usable = read_keys(steps.rows, release.match)
            everyone = replace(everyone, marks=hashes)
        if release.cohort:
            meets, unmet = selection.meets(everyone)
            steps = replace(steps, meets=meets, unmet=unmet)
        reading.tables[output.table] = selection.members(
            everyone, output.demands.links_persons, output.demands.reads_outside_cohort
        )
        reading.steps[output.table] = replace(steps, withdrawn=site.withdrawn)
    return reading


def read_visits(release: Release, source: str | Path, mapping: Mapping | None = None) -> Table:
    """The view's codes for every row, each with its id and in no set order, before one row is kept per person."""
    assert release.person is not None
    source, mapping = resolve(source, mapping)
    columns, findings = [*release.quasi, *release.sensitive], Findings()
    site = _Site(release, release.person, columns, source, mapping, findings, every_row=True)
    columns = [as_reduced(release).columns[column.name] for column in columns]
    table = site.visits(columns, Values(mapping, findings, "view", strict=True))
    if findings.errors:
        raise DataError("\n".join(findings.errors))
    return table


def reads_alone(release: Release) -> bool:
    """Whether an output bounds each row's part, so that no row may bear on how the source is split and filtered."""
    return any(output.demands.reads_alone for output in outputs_of(release))


def columns_read(release: Release) -> list[Column]:
    """Those of every output, and of the cohort."""
    of_outputs = [column for output in outputs_of(release) for column in output.columns]
    return [*of_outputs, *(condition.column for condition in release.cohort)]


def wanted_headings(person: Person | None, columns: list[Column], mapping: Mapping) -> list[str]:
    """The site's own names for all that is read."""
    headings = [mapping.heading(name) for column in columns for name in column.own_sources]
    if person:
        own = _as_headed(person, mapping)
        headings += filter(None, (own.id, own.order_by, *map(mapping.heading, person.compared)))
    if mapping.withdrawn and mapping.withdrawn_by:
        headings.append(mapping.withdrawn_by)
    return list(dict.fromkeys(headings))


def _as_headed(person: Person, mapping: Mapping) -> Person:
    """With the site's own names for the id and the order."""
    order = EVENT_DATE if mapping.layout == "omop" else person.order_by and mapping.heading(person.order_by)
    return person.model_copy(update={"id": mapping.heading(person.id), "order_by": order})


def _person_read(release: Release) -> Person | None:
    """Only a view that links persons compares them, so no other release reads the columns of `confirm` or `match`."""
    if release.person is None or any(output.demands.links_persons for output in outputs_of(release)):
        return release.person
    return release.person.model_copy(update={"confirm": [], "match": None})


def _note_dropped(reading: Reading, columns: list[Column], table: Table, steps: Steps) -> None:
    """Say what is lost by keeping one row for each person."""
    columns = [column for column in columns if not column.over_all_rows and column.name not in reading.held]
    if steps.rows is None or reading.errors or not columns:
        return
    name, total = steps.found.name, steps.found.total
    if total is not None:  # the engine kept the other rows
        if total > len(table):
            reading.remarks.append(
                f"{name}: {len(table):,} of {total:,} rows stand for a person. `fedanon check` says what the others "
                "held, and `take` in the release file reads them."
            )
        return
    for column in columns if len(steps.rows.with_id) > len(table) else ():
        kept = table.codes[column.name]
        can_matter = column.role != "quasi" or not steps.values.strict or (kept == column.domain.size).any()
        if reading.explain or can_matter:
            reading.held[column.name] = found = held(steps.rows, column, kept, with_values=reading.explain)
            reading.remarks += [found.notice(name)] if found.matters(column) else []


def no_rows(found: Extract, mapping: Mapping) -> str:
    """An export that failed often leaves its headings, and the release would then be made without this site."""
    passed = " that pass the filter in the site's mapping" * bool(mapping.where or mapping.where_not)
    return (
        f"{found.name}: has no rows{passed}. Check the export. If this site takes part without any, set "
        "allow_empty = true in the site's mapping."
    )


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
    """One source, extracted once for all the outputs of a release."""

    def __init__(
        self,
        release: Release,
        person: Person | None,
        columns: list[Column],
        source: str,
        mapping: Mapping,
        findings: Findings,
        every_row: bool,
    ) -> None:
        self.mapping, self.findings, alone = mapping, findings, reads_alone(release)
        if mapping.layout == "omop":
            check_omop(person, columns, mapping)
        wanted = wanted_headings(person, columns, mapping)
        self._listed = read_withdrawn(mapping)
        if mapping.withdrawn and not self._listed:
            findings.remarks.append(f"{mapping.withdrawn}: is empty, so nobody is dropped as withdrawn.")
        # The row that shows a person to be listed need not be the one that stands for them.
        every_row = every_row or bool(self._listed and not self._listed.names_the_id(person.id if person else None))
        person = person and _as_headed(person, mapping)
        self._id = person.id if person else None
        own = [column for column in columns if column.own_sources]
        # Given the person, a database keeps only the rows that may stand for one.
        every_row = every_row or any(column.over_all_rows for column in own) or bool(person and person.match)
        ranked = person if person and person.order_by and not every_row else None
        self.whole = found = extract(source, wanted, mapping, ranked, alone)
        # Beside tables of events, the persons' table is taken to have a row for each.
        needs_order = found.numbers is None and not mapping.tables and any(map(_needs_order, own))
        if person and not person.order_by and needs_order:
            raise DataError(
                f"{found.name}: a database's rows have no order, so no row is a person's first or last yet. "
                'Ask for order_by = "COLUMN" under [person] in the release file.'
            )
        findings.remarks += found.notices
        lacking = findings.lacking = [name for name in wanted if name not in found.columns]
        findings.errors += _no_columns(found, lacking, none=1 < len(lacking) == len(wanted))
        if not lacking and not mapping.allow_empty and not found.without_notes().size:
            findings.errors.append(no_rows(found, mapping))
        self.person = person if person and person.id not in lacking else None
        self.events = None
        if self.person and any(column.timeline for column in columns):
            require_extra(database.scheme if (database := database_at(source)) else "duckdb", "Reading events")
            from fedanon.party.tables.timelines.read import read_events

            self.events = read_events(release, columns, source, mapping, findings)
            self.whole = found = self.events.added_to(found, persons.read_ids(found.columns[self.person.id], mapping))
        self._use(found.without_notes())

    def _use(self, found: Extract) -> None:
        self.withdrawn = None
        if self._listed:
            is_withdrawn = self._listed.rows_in(found, self._id, self.findings)
            self.withdrawn, found = (found, is_withdrawn), found.at(np.flatnonzero(~is_withdrawn))
        self.found = found
        self.ids = self.person and persons.read_ids(found.columns[self.person.id], self.mapping)

    def _notes(self, values: Values) -> None:
        """Whether a row is a note depends on its neighbours, which is more than differential privacy allows for."""
        outcome = (
            "are left out of the view." if values.strict else f"count as rows in the {values.output}. Remove them."
        )
        self.findings.remarks.append(f"{self.whole.name}: the totals or notes from row {self.whole.notes} on {outcome}")
        if not values.strict:
            self.findings.errors += filter(None, [self.whole.notes_fault])
            self._use(self.whole)

    def table(self, columns: list[Column], values: Values) -> tuple[Table, Steps]:
        """A row for each person, or without [person] for each row found."""
        if self.whole.notes is not None:
            self._notes(values)
        found = self.found
        if values.strict or self.findings.explain:
            self.findings.errors += [fault for fault in found.unread if fault not in self.findings.errors]
        else:
            self.findings.remarks += found.unread
        if self.events and self.ids:
            self.events.record(columns, self.ids, values)
        if not self.person or not self.ids:
            codes = {column.name: values.codes(found, column) for column in columns}
            counts = np.broadcast_to(np.int64(1), found.size) if found.counts is None else found.counts
            return Table(codes, counts), Steps(values, self.whole, found, None, None)
        rows = Rows(found, self.person, self.ids, values)
        kept, codes = rows.choose([column for column in columns if not column.over_all_rows])
        codes |= {column.name: _over_all_rows(rows, column, values) for column in columns if column.over_all_rows}
        codes = {column.name: codes[column.name] for column in columns}
        table = Table(codes, np.ones(len(kept), np.int64), self.ids.of(kept))
        return table, Steps(values, self.whole, found, rows, kept)

    def visits(self, columns: list[Column], values: Values) -> Table:
        """A row for each row. A column over all of a person's rows has that person's value on each."""
        found, codes = self.found, {}
        rows = Rows(found, self.person, self.ids, values) if self.person and self.ids else None
        for column in columns:
            if rows and column.over_all_rows:
                codes[column.name] = _over_all_rows(rows, column, values)[rows.owners.of_row]
            else:
                codes[column.name] = values.codes(found, column)
        counts = np.ones(found.size, np.int64) if found.counts is None else found.counts
        return Table(codes, counts, rows.ids.of(np.arange(found.size)) if rows else None)


def _needs_order(column: Column) -> bool:
    return not column.over_all_rows or column.settings.take in ("first", "last")


def _over_all_rows(rows: Rows, column: Column, values: Values) -> NDArray[np.int32]:
    """A code for each person, in the order of their ids."""
    how = column.settings.take or "max"  # a flag's "yes" is above its "no"
    if how == "count":
        counts = rows.owners.count(values.known(rows.usable, column))
        return values.of_whole_numbers(Extract(rows.found.name, [], {}, len(counts)), column, counts)
    codes, missing = values.codes(rows.usable, column), column.domain.size
    taken = rows.owners.take(how, codes, missing)
    if column.derivation == "flag" and not column.shadow_of:  # a cell that could not be read may have been the "yes"
        taken[(taken == 0) & (rows.owners.count(codes == missing) > 0)] = missing
    return taken
