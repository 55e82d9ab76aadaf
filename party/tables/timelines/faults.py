"""Events that do not fit, and ids that belong to nobody. They follow the rules for any cell that does not fit."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import ibis
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedanon.core.spec.events import INDEX, EventSet
from fedanon.core.spec.model import quoted
from fedanon.party.sources.cells import Cells, Extract, as_arrow, as_numpy, typed_as_text
from fedanon.party.sources.mapping import Mapping
from fedanon.party.tables import encode
from fedanon.party.tables.persons import read_ids
from fedanon.party.tables.problems import Fault, Problem, problem
from fedanon.party.tables.timelines.cells import NEVER, NO_NUMBER, SIGNS, UNREADABLE
from fedanon.party.tables.timelines.frames import Frame
from fedanon.party.tables.timelines.reduction import NOT_A_NUMBER, ONLY_A_BOUND, OTHER_UNIT, OUTSIDE, Reduction, Sources
from fedanon.party.tables.timelines.wanted import Study

_DATES = "Fix it, or set date_format in the site's mapping"
NO_DAY = Fault("is no single readable day", f'{_DATES}. Or ask for outside = "missing" on its set of events.')
NO_LIMIT = Fault("is no single readable day", f"{_DATES}, or list it under `missing` there.")
NO_START = Fault("is a blank start, so its period does not count as observed", "Fill it in.")
BACKWARDS = Fault("ends before it starts, so its period does not count as observed", "Fix it.")
SOME_VALUE = Fault("is in another unit, only a bound, no number or outside min and max", "Run `fedanon check`.")
_BOUND = Fault(
    "is only a bound, and what it allows is not all in one bin",
    'Ask for top_coded = true with that max, or for outside = "missing", in the release file.',
)
_MOST_IDS = 1000
_FEW = 10  # so many faults and nothing right are a table that is misunderstood
_TWO_DAYS, _TWO_NUMBERS = r"^\s*\d\d?[-/. ]+\d\d?[-/. ]+\d\d", r"^[<>=≤≥\s]*-?\d{1,3}[.,]\d{3}\s*$"
OF_DATES = (NO_DAY, NO_LIMIT, encode.WHICH_ORDER)


@dataclass(frozen=True)
class Misfits:
    """Rows of one table with one fault. `rows` has `key`, `row`, `text` and `count`."""

    source: str
    heading: str
    fault: Fault
    rows: pa.Table = field(repr=False)
    columns: frozenset[str]  # the release's, on which they bear
    is_excused: bool

    def apart(self, pattern: str, fault: Fault) -> list["Misfits"]:
        """Cells with two meanings say that the file is not understood, so nothing excuses them."""
        is_doubtful = pc.match_substring_regex(self.rows["text"].cast(pa.string()), pattern).fill_null(False)
        doubtful = replace(self, fault=fault, rows=self.rows.filter(is_doubtful), is_excused=False)
        return [replace(self, rows=self.rows.filter(pc.invert(is_doubtful))), doubtful]

    def among(self, ids: pa.Array) -> Problem | None:
        """Those of these persons, since nobody's cell matters who has withdrawn or was filtered out."""
        if not len(self.rows):
            return None
        own = ids_in(self.rows)  # which are few, and so quick to look among
        rows = self.rows.filter(pc.is_in(own, ids.filter(pc.is_in(ids, own))))
        if not len(rows):
            return None
        numbers, counts = (rows[name].to_numpy().astype(np.int64) for name in ("row", "count"))
        found = Extract(self.source, [], {}, len(rows), numbers.astype(np.int32) if numbers.all() else None, counts)
        cells = text_cells(rows["text"])
        return problem(found, self.heading, cells, np.ones(len(cells.texts), np.bool_), self.fault)


def text_cells(column: Any) -> Cells:
    """An Arrow column as the texts that an export would hold."""
    return Cells.of(typed_as_text(chunk, None) for chunk in pa.chunked_array(column).chunks)


def ids_in(rows: pa.Table) -> pa.Array:
    """By row, its `key` as the node spells an id."""
    if pa.types.is_integer(rows["key"].type):  # which has one spelling
        return rows["key"].combine_chunks().cast(pa.string()).fill_null("")
    ids = read_ids(text_cells(rows["key"]), Mapping()).cells
    return ids.texts.take(pa.array(ids.index))


def fetched(table: Any, text: str, *more: str) -> pa.Table:
    """The rows as `Misfits` holds them."""
    rows = table.select("key", "row", *more, text=text)
    return rows.group_by(list(rows.columns)).aggregate(count=ibis._.count()).to_pyarrow()


def undated(study: Study, sources: Sources, in_detail: bool) -> Iterator[Misfits]:
    """Events, periods and deaths without a day."""
    everything = frozenset([INDEX, *(column.name for column in study.columns)])
    limits = [
        (sources.periods, "start"),
        (sources.periods, "stop"),
        (sources.deaths, "death"),
        (sources.persons, "index"),
    ]
    for frame, role in limits:
        if frame and role in frame.wanted.days:
            table, heading = frame.table, frame.wanted.days[role]
            tests = {NO_LIMIT: table[role] == UNREADABLE}
            if role == "start":
                tests[NO_START] = table.start.isnull()
            elif role == "stop":
                tests[BACKWARDS] = (table.stop < table.start) & (table.stop > UNREADABLE)
            for fault, test in tests.items():
                rows = fetched(table.filter(test), f"written_{role}")
                yield Misfits(frame.name, heading, fault, rows, everything, fault is not NO_LIMIT)
    for frame in (frame for parts in sources.events.values() for frame in parts):
        rows = fetched(frame.undated, "written_day", *frame.sets.values())
        dated = frame.table.filter(frame.table.day > UNREADABLE, frame.table.day < NEVER).select("key")
        is_misunderstood = in_detail and len(rows) >= _FEW and not len(dated.limit(1).to_pyarrow())
        for name, member in frame.sets.items():
            own, is_excused = rows.filter(pc.equal(rows[member], 1)), study.sets[name].outside == "missing"
            users = {one.name: one.settings.outside == "missing" for one in study.columns if one.events == name}
            users |= {INDEX: False} if study.index and name in study.index.events else {}
            for user, excuses in users.items():
                is_skipped = (is_excused or excuses) and not is_misunderstood
                found = Misfits(frame.name, frame.wanted.days["day"], NO_DAY, own, frozenset([user]), is_skipped)
                yield from found.apart(_TWO_DAYS, encode.WHICH_ORDER)


def unfit(study: Study, sources: Sources, reduction: Reduction, rows: pa.Table, in_detail: bool) -> Iterator[Misfits]:
    """Values that do not fit. `rows` are the reduction's, which only count them."""
    for at, column in enumerate(study.columns):
        if column.reduction != "value" or not (counts := rows[f"misfits{at}"].fill_null(0).to_numpy()).any():
            continue
        events, bearing = study.sets[str(column.events)], frozenset([column.name])
        frames = [frame for frame in sources.events[events.table] if column.events in frame.sets]
        is_excused = column.settings.outside == "missing"
        if not in_detail:
            own = pa.table({"key": rows["key"], "row": np.zeros(len(rows)), "text": counts * 0, "count": counts})
            yield Misfits(frames[0].name, column.name, SOME_VALUE, own.filter(counts > 0), bearing, is_excused)
        for frame in frames if in_detail else ():
            found = fetched(reduction.misfits(frame, column), "written_value", "state", "sign", "unit")
            for heading, fault, own in _of_values(found, frame, events, sources.units):
                one = Misfits(frame.name, heading, fault, own, bearing, is_excused)
                yield from one.apart(_TWO_NUMBERS, encode.WHICH_MARK) if fault is encode.NOT_A_NUMBER else [one]


def _of_values(
    rows: pa.Table, frame: Frame, events: EventSet, units: list[str]
) -> Iterator[tuple[str, Fault, pa.Table]]:
    """`rows` are fetched from `Reduction.misfits`. By fault, they and their column's heading."""
    other_unit = Fault(
        f"is not the unit {quoted(events.unit or '')}, and the release has no factor for it",
        'Ask for one under `factors` of the set of events, or for outside = "missing" on the column.',
    )
    faults = {OUTSIDE: encode.OUTSIDE, NOT_A_NUMBER: encode.NOT_A_NUMBER}
    for state, fault in (faults | {OTHER_UNIT: other_unit, ONLY_A_BOUND: _BOUND}).items():
        own, heading = rows.filter(pc.equal(rows["state"], state)), str(frame.wanted.value)
        texts = own["text"].combine_chunks().cast(pa.string())
        if fault is other_unit:
            texts, heading = as_arrow(units).take(own["unit"]), f"the unit of {heading}"
        elif fault is _BOUND:
            signs = as_arrow([*SIGNS, "?"][: NO_NUMBER + 1]).take(own["sign"].combine_chunks())
            texts = pc.binary_join_element_wise(signs, pc.utf8_ltrim(texts, "<>=≤≥ "), " ")
        yield heading, fault, own.set_column(own.column_names.index("text"), "text", texts)


def strangers(frame: Frame, persons: Frame, thoroughly: bool) -> tuple[list[str], list[str]]:
    """Errors and notices about a table's ids. If they are not the persons' own, nobody would have an event."""
    table, known = frame.table.select("key"), persons.table.select(whose="key").view()
    place = f"{frame.name}, {frame.wanted.id}"
    has_some = bool(len(table.semi_join(known, table.key == known.whose).limit(1).to_pyarrow()))
    if has_some and not thoroughly:
        return [], []
    unknown = table.anti_join(known, table.key == known.whose)
    some = text_cells(unknown.distinct().limit(_MOST_IDS).to_pyarrow()["key"]).texts
    if not len(some):
        return [], []
    if not has_some and len(some) >= _FEW:
        return [f"{place}: no id is one of {persons.name}. Check `id` and `events_by` in the site's mapping."], []
    if table.key.type().is_string():
        held = text_cells(known.to_pyarrow()["whose"]).texts
        if as_numpy(pc.is_in(_bare(some), _bare(held)), np.bool_).any():
            return [
                f"{place}: some ids differ from those of {persons.name} only in leading zeros or punctuation, so their "
                "rows would be lost. Export both as text."
            ], []
    return [], [f"{place}: {int(unknown.count().execute()):,} rows are of nobody in {persons.name}, and are left out."]


def _bare(ids: pa.Array) -> pa.Array:
    bare = pc.utf8_ltrim(pc.replace_substring_regex(ids, r"[^\pL\pN]", ""), "0")
    return bare.filter(pc.not_equal(bare, ""))
