"""Runs the reduction, and turns its row for each person into cells that stand beside that person's own."""

import contextlib
import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fedanon.core.outputs import outputs_of
from fedanon.core.spec.column import Column
from fedanon.core.spec.events import INDEX
from fedanon.core.spec.release import Release
from fedanon.party.sources.cells import Cells, Extract, as_arrow, as_numpy
from fedanon.party.sources.engines import failing_as
from fedanon.party.sources.mapping import Mapping
from fedanon.party.tables.persons import Ids
from fedanon.party.tables.problems import Findings
from fedanon.party.tables.timelines import faults
from fedanon.party.tables.timelines.cells import EPOCH, NEVER, UNREADABLE
from fedanon.party.tables.timelines.columns import DAY_ZERO, heading_of
from fedanon.party.tables.timelines.faults import Misfits, ids_in, text_cells
from fedanon.party.tables.timelines.frames import Engine, Frame
from fedanon.party.tables.timelines.layouts import tables_of
from fedanon.party.tables.timelines.reduction import Reduction, Sources, beside
from fedanon.party.tables.timelines.wanted import Study, Tables
from fedanon.party.tables.values import Values

# Under differential privacy nothing stops a release, so such a cell has to count among those that do not fit.
UNSURE = "unknown, as an event does not fit"
_DECIMALS = 9  # as many as a bin's edge can have. Engines add floats in different orders

Numbers = NDArray[np.float64]  # by row of the result. NaN is missing


@dataclass
class Events:
    """What a site's events came to."""

    ids: pa.Array = field(repr=False)  # by row of the result
    cells: dict[str, Cells] = field(repr=False)  # likewise, by heading
    misfits: list[Misfits] = field(repr=False)
    unread: list[str] = field(repr=False)
    matched: dict[str, tuple[int, int]] = field(repr=False)  # to explain: by set, its events and their persons
    marks_unsure: bool

    def added_to(self, found: Extract, ids: Ids) -> Extract:
        """With each person's cells on all of their rows."""
        places = as_numpy(pc.index_in(ids.cells.texts, self.ids).fill_null(len(self.ids)), np.int32)
        columns = {}
        for heading, cells in self.cells.items():
            texts = pa.concat_arrays([cells.texts, as_arrow(["", UNSURE])])
            index = np.append(cells.index, np.int32(len(cells.texts)))[places]
            for one in self.misfits if self.marks_unsure else ():
                if (
                    len(one.rows)
                    and not one.is_excused
                    and heading in map(heading_of, one.columns)
                    and one.fault in faults.OF_DATES
                ):
                    index[as_numpy(pc.is_in(ids.cells.texts, ids_in(one.rows)), np.bool_)] = len(texts) - 1
            columns[heading] = Cells(texts, index).respelled(texts).at(ids.cells.index.astype(np.intp))
        return replace(found, columns=found.columns | columns, unread=(*found.unread, *self.unread))

    def record(self, columns: list[Column], ids: Ids, values: Values) -> None:
        """What becomes of the events that do not fit, in one output."""
        for one in self.misfits:
            if one.columns & {column.name for column in columns} and (found := one.among(ids.cells.texts)):
                is_refused = values.strict and not one.is_excused
                values.findings.record(found, None if is_refused else f"not counted in the {values.output}")


def read_events(release: Release, columns: list[Column], source: str, mapping: Mapping, findings: Findings) -> Events:
    """`columns` are those that are read, as the release declares them."""
    assert release.person is not None
    reduced, index = list({one.name: one for one in columns if one.events}.values()), release.timeline.index
    names = [*(index.events if index else ()), *(str(column.events) for column in reduced)]
    study = Study(
        mapping.heading(release.person.id), {name: release.timeline.sets[name] for name in names}, index, reduced
    )
    are_alone = [output.demands.reads_alone for output in outputs_of(release)]
    # Others can see how long a node takes, so a private run asks its engine nothing more because of what it found.
    in_detail = findings.explain or not all(are_alone)
    words = [text for column in reduced for text in column.settings.missing if not any(map(str.isdigit, text))]
    mapping = mapping.model_copy(update={"missing": [*mapping.missing, *words]})
    tables = tables_of(study, source, mapping, any(are_alone))
    with contextlib.ExitStack() as stack:
        engine = Engine(stack, any(are_alone))
        frames = engine.open(tables.all)
        with failing_as(frames[tables.persons].name):
            sources = _sources(tables, dict(frames), engine.units, mapping)
            reduction = Reduction(study, sources)
            rows = reduction.rows.to_pyarrow()
            # Whole numbers cannot be spelled in two ways, so they are either the persons' own or others altogether.
            thoroughly = findings.explain or not engine.has_whole_ids
            has_no_events = any(column.null_count == len(rows) for column in rows.columns)
            for wanted in tables.all[1:] if in_detail else ():
                if thoroughly or has_no_events or wanted is tables.deaths:
                    errors, notices = faults.strangers(frames[wanted], frames[tables.persons], thoroughly)
                    findings.errors += errors
                    findings.remarks += notices
            misfits = [
                *faults.undated(study, sources, in_detail),
                *faults.unfit(study, sources, reduction, rows, in_detail),
            ]
            matched = _matched(study, sources) if findings.explain else {}
    findings.remarks += [*tables.notices, *engine.notices, *_endless(source, study, rows)]
    cells = _cells(study, rows, any(are_alone))
    return Events(ids_in(rows), cells, misfits, engine.unread, matched, any(are_alone))


def _sources(tables: Tables, frames: dict[Any, Frame], units: list[str], mapping: Mapping) -> Sources:
    """A person who has several records under one id of the release has the events of them all."""
    persons = frames[tables.persons].table
    if tables.persons.owner:
        owners = persons.select("key", "owner").distinct()

        def owned(table: Any) -> Any:
            table = table if "owner" in table.columns else beside(table, owners)
            return table.mutate(key=table.owner).drop("owner")

        for wanted, frame in frames.items():
            undated = None if frame.undated is None else owned(frame.undated)
            frames[wanted] = replace(frame, table=owned(frame.table), undated=undated)
    events = {kind: [frames[part] for part in parts] for kind, parts in tables.events.items()}
    last_day = (mapping.observed_until - EPOCH).days if mapping.observed_until else NEVER
    periods, deaths = frames.get(tables.periods), frames.get(tables.deaths)
    return Sources(frames[tables.persons], periods, deaths, events, tables.spans, units, last_day)


def _matched(study: Study, sources: Sources) -> dict[str, tuple[int, int]]:
    """In the whole of the site's tables, whenever they happened."""
    matched = {}
    for name, events in study.sets.items():
        if events.table == "deaths" and sources.deaths:
            table = sources.deaths.table
            parts = [table.filter(table.death > UNREADABLE, table.death < NEVER).select("key")]
        else:
            frames = [frame for frame in sources.events[events.table] if name in frame.sets]
            parts = [frame.table.filter(frame.table[frame.sets[name]] == 1).select("key") for frame in frames]
        own = parts[0].union(*parts[1:]) if parts[1:] else parts[0]
        [counts] = own.aggregate(events=own.count(), persons=own.key.nunique()).to_pyarrow().to_pylist()
        matched[name] = counts["events"], counts["persons"]
    return matched


def _endless(source: str, study: Study, rows: pa.Table) -> list[str]:
    looks_ahead = study.index and any(one.window[1] > 0 and one.counts_from_index for one in study.columns)
    if not looks_ahead or not (persons := np.count_nonzero(_numbers(rows, "ends") >= NEVER)):
        return []
    return [
        f"{source}: {persons:,} persons have no end of observation, so they seem to be free of events for all of a "
        "window. Set `observed_until` in the site's mapping to the last day that the export covers."
    ]


def _numbers(rows: pa.Table, name: str) -> Numbers:
    return np.array(rows[name].cast(pa.float64()).to_numpy(), np.float64)


def _cells(study: Study, rows: pa.Table, marks_unsure: bool) -> dict[str, Cells]:
    """Someone who was not observed for long enough before the index has no other value."""
    zero = _numbers(rows, "zero")
    is_in = zero - _numbers(rows, "begins") >= (study.index.observed_before if study.index else 0)
    cells = {}
    if study.index:
        cells = {
            heading_of(INDEX): _yes_or_no(is_in.astype(np.float64)),
            DAY_ZERO: _dates(np.where(is_in, zero, np.nan)),
        }
    for at, column in enumerate(study.columns):
        values, is_unknown = _values(rows, at, column)
        values = np.where(is_in & ~is_unknown, values, np.nan)
        spell = _yes_or_no if column.reduction == "flag" else _dates if column.reduction == "date" else _decimals
        own = spell(values)
        if marks_unsure:
            own = Cells(
                pa.concat_arrays([own.texts, as_arrow([UNSURE])]), np.where(is_unknown, len(own.texts), own.index)
            )
        cells[heading_of(column.name)] = own
    return cells


def _values(rows: pa.Table, at: int, column: Column) -> tuple[Numbers, NDArray[np.bool_]]:
    """A column's numbers, and whose is unknown because the value to take, or one that it might be, does not fit."""
    nobody = np.zeros(len(rows), np.bool_)
    match column.reduction:
        case "count":
            return np.nan_to_num(_numbers(rows, f"count{at}")), nobody
        case "flag":
            is_sure = (_numbers(rows, f"through{at}") == 1) | column.is_censored
            return np.where(_numbers(rows, f"count{at}") > 0, 1, np.where(is_sure, 0, np.nan)), nobody
        case "date":
            return _numbers(rows, "zero") + _numbers(rows, f"at{at}"), nobody
        case "since":
            return 0 - _numbers(rows, f"at{at}"), nobody
        case "until":
            ends = _numbers(rows, "ends")
            observed = np.where(ends >= NEVER, math.inf, ends - _numbers(rows, "zero"))
            days = np.fmin(_numbers(rows, f"at{at}"), np.minimum(observed, column.window[1]))
            return np.where(np.isfinite(days), days, np.nan), nobody
    values = _numbers(rows, f"value{at}")
    if column.settings.take in ("first", "last"):
        return values, np.isnan(values) & ~np.isnan(_numbers(rows, f"at{at}"))
    return values, _numbers(rows, f"unknown{at}") > 0


def _yes_or_no(values: Numbers) -> Cells:
    return Cells(as_arrow(["no", "yes", ""]), np.nan_to_num(values, nan=2).astype(np.int32))


def _dates(days: Numbers) -> Cells:
    return text_cells([pa.array(np.nan_to_num(days).astype(np.int32), pa.date32(), mask=np.isnan(days))])


def _decimals(values: Numbers) -> Cells:
    """A float32 that was stored more widely, as 36.599998474121094, is the 36.6 that was meant."""
    singles = values.clip(-(2**24), 2**24).astype(np.float32)
    is_widened = np.isclose(singles, values, rtol=1e-13, atol=0) & (values != values.round(6))
    meant = values.copy()
    meant[is_widened] = pa.array(singles[is_widened]).cast(pa.string()).cast(pa.float64()).to_numpy()
    return text_cells([pa.array(meant.round(_DECIMALS) + 0.0)])
