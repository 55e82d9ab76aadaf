"""A site's dry run: what its data looks like to a release, as data. Nothing is sent, and all of it stays here."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from fedanon.core.errors import DataError
from fedanon.core.outputs import output_of, outputs_of
from fedanon.core.spec.column import Column
from fedanon.core.spec.domain import NumberDomain
from fedanon.core.spec.model import quoted
from fedanon.core.spec.release import Release
from fedanon.core.spec.spelling import heading_key
from fedanon.party.prepare.account import Account, account, filtered
from fedanon.party.prepare.identifiers import Repeat, repeats
from fedanon.party.sources.extract import extract
from fedanon.party.sources.mapping import Mapping, resolve
from fedanon.party.tables.dropped import Held
from fedanon.party.tables.match_keys import Usable
from fedanon.party.tables.problems import Fault, Problem, problem
from fedanon.party.tables.read import Reading, Steps, columns_read, inspect_site, reads_alone, wanted_headings
from fedanon.party.tables.remarks import stand_ins
from fedanon.party.tables.table import SiteData, Table

STAND_IN = Fault(
    "looks like a stand-in for no value, and is read as a real one", "If it is one, list it under `missing`."
)


@dataclass(frozen=True)
class Profile:
    """One column, as it would be offered. Counts are of persons."""

    column: str
    persons: int
    values: int  # different ones
    range: tuple[str, str] | None  # the labels of the lowest and the highest, for a number or a date
    missing: int
    top_coded: int | None  # in the last bin, if that is open
    stand_ins: Problem | None
    raised: int | None  # for a flag, who have it


def profile(column: Column, table: Table, steps: Steps) -> Profile:
    """`table` and `steps` are those of an output that reads the column."""
    domain, codes = column.domain, table.codes[column.name]
    known = np.unique(codes[codes != domain.size]).tolist()
    missing = int(table.counts[codes == domain.size].sum())
    span, top_coded, suspects = None, None, None
    if isinstance(domain, NumberDomain):
        span = (domain.label(known[0]), domain.label(known[-1])) if known else None
        top_coded = int(table.counts[codes == domain.size - 1].sum()) if domain.top_coded else None
        suspects = _stand_ins(column, steps)
    raised = int(table.counts[codes == 1].sum()) if column.derivation == "flag" else None
    return Profile(column.name, int(table.counts.sum()), len(known), span, missing, top_coded, suspects, raised)


def _stand_ins(column: Column, steps: Steps) -> Problem | None:
    if column.settings.take == "count" or column.derivation or column.timeline:
        return None
    found, heading = steps.found, steps.values.mapping.heading(column.source)
    if steps.rows and steps.kept is not None:
        found = steps.rows.usable if column.over_all_rows else found.at(steps.kept)
    encoder = steps.values.encoder(found, column)
    encoded = encoder.encode(found.columns[heading])
    if steps.values.strict:
        encoded.codes[encoded.faults != 0] = encoder.missing
    suspects = stand_ins(encoder, encoded)
    return problem(found, heading, encoded.cells, suspects, STAND_IN) if suspects[encoded.cells.index].any() else None


@dataclass
class DryRun:
    """All that `check` finds. While there are `errors`, there are no `columns` and no `data`."""

    source: str
    errors: list[str] = field(repr=False)  # each would stop the release
    refused: list[Problem] = field(repr=False)  # those of them that are about cells, with the rows at fault
    tolerated: list[tuple[Problem, str]] = field(repr=False)  # cells that do not fit, and what becomes of them
    notes: list[str] = field(repr=False)
    accounts: dict[str, Account] = field(repr=False)  # by each output's table in the release file
    held: list[Held] = field(repr=False)  # by column, what the further rows of persons held
    lacking: list[str] = field(default_factory=list)  # the columns that the source does not have
    repeats: list[Repeat] = field(default_factory=list, repr=False)
    columns: list[Profile] = field(default_factory=list, repr=False)
    data: SiteData | None = field(default=None, repr=False)
    usable: Usable | None = field(default=None, repr=False)  # with `match`, who can be matched
    matched: dict[str, tuple[int, int]] = field(default_factory=dict, repr=False)  # by set, its events and persons


def dry_run(release: Release, source: str | Path, mapping: Mapping | None = None) -> DryRun:
    """Read the source as a run would. Only a source that is no table raises DataError."""
    source, mapping = resolve(source, mapping)
    reading = inspect_site(release, source, mapping)
    wanted = wanted_headings(release.person, columns_read(release), mapping)
    before = filtered(source, wanted, mapping, reads_alone(release)) if mapping.where or mapping.where_not else None
    accounts = {
        output: account(steps, int(reading.tables[output].counts.sum()), before)
        for output, steps in reading.steps.items()
    }
    first = next(iter(reading.steps.values()))
    notes = list(dict.fromkeys([*_unused(release, mapping), *reading.remarks]))
    notes += [
        f"{column.name} is randomised in a run, and charged to the budget. The figures here are of its true values."
        for column in release.randomized
    ]
    held = list(reading.held.values())
    run = DryRun(first.found.name, reading.errors, reading.refused, reading.tolerated, notes, accounts, held)
    run.usable, run.lacking, run.matched = reading.usable, reading.lacking, reading.matched
    for output in () if reading.errors else outputs_of(release):
        table = reading.tables[output.table]
        reading.errors += [f"{run.source}: {fault}" for fault in output.faults_in(table.codes, table.counts)]
    if not reading.errors:
        run.columns, run.data = _profiles(release, reading), SiteData(reading.tables)
        try:
            run.repeats = _repeats(source, mapping, wanted, first)
        except DataError as error:
            run.notes.append(f"the other columns were not searched for ids that repeat. {error}")
    return run


def has_preview(release: Release) -> bool:
    """Whether it has a view that one site's rows can give an idea of."""
    from fedanon.core.outputs.view.output import ViewOutput

    view = output_of(release, ViewOutput)
    return view is not None and view.has_preview


def _unused(release: Release, mapping: Mapping) -> Iterator[str]:
    """One mapping serves many releases, so this is no error. But codes under a misspelt name are not applied."""
    columns = list(release.columns.values())
    names = [*release.columns, *wanted_headings(release.person, columns, Mapping())]
    used = set(map(heading_key, names))
    for key, table in (("columns", mapping.columns), ("codes", mapping.codes)):
        if unused := [quoted(name) for name in table if heading_key(name) not in used]:
            yield f"the mapping's `{key}` names {', '.join(unused)}, which this release does not have."


def _profiles(release: Release, reading: Reading) -> list[Profile]:
    """Each column as the first output that reads it does."""
    profiles: dict[str, Profile] = {}
    for output, table in reading.tables.items():
        for name in table.codes:
            if name in release.columns and name not in profiles:
                profiles[name] = profile(release.columns[name], table, reading.steps[output])
    return list(profiles.values())


def _repeats(source: str, mapping: Mapping, wanted: list[str], steps: Steps) -> list[Repeat]:
    """Reads the source again, with all its columns. A database gives a sample."""
    times = Counter(map(heading_key, steps.found.headings))
    used = set(map(heading_key, wanted))
    others = [one for one in steps.found.headings if one and times[heading_key(one)] == 1]
    if not (others := [one for one in others if heading_key(one) not in used]):
        return []
    headings = None if steps.found.numbers is None else [*wanted, *others]
    found = extract(source, headings, mapping, alone=not steps.values.strict).without_notes()
    names = {heading_key(name): name for name in found.columns}
    person = names[heading_key(steps.rows.person.id)] if steps.rows else None
    return repeats(found, mapping, [names[key] for key in used], person)
