"""The statistics' part of the report: each query's answers with their intervals, or a choice of them."""

import csv
import heapq
import io
from collections.abc import Iterator, Mapping
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Decimal
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fedanon.core.members.roster import KEY_BITS
from fedanon.core.outputs.statistics.counters import QueryLayout, group_name, layouts_of, settings_of
from fedanon.core.outputs.statistics.files import headings_in, notes_in_words
from fedanon.core.outputs.statistics.persons import LINKER_LEARNS
from fedanon.core.outputs.statistics.queries.base import ChartStyle
from fedanon.core.page.chapter import Books, Chapter, Knowledge, Members
from fedanon.core.page.charts import Scale
from fedanon.core.page.templates import fragment, template
from fedanon.core.page.wording import counted
from fedanon.core.spec.domain import plain
from fedanon.core.spec.release import Release

MOST_QUERIES = 12
MOST_CELLS = 24
MOST_TICK_CHARACTERS = 30
_TEMPLATE = template(Path(__file__).with_name("report.jinja"))


class _Cell(NamedTuple):
    number: int
    row: list[str]  # of the query's CSV, which ends in value, low, high


class _Interval(NamedTuple):
    """A cell's places on the axis, and its value, low and high as they are printed."""

    label: str
    value: float | None
    low: float
    high: float
    shown: list[str]


class _Chart(NamedTuple):
    """One query. `left_out` says which cells were chosen, if not all fit."""

    name: str
    what: str
    intervals: list[_Interval]
    scale: Scale
    named_ticks: list[tuple[float, str]]
    left_out: str | None


def statistics_chapter(release: Release, files: Mapping[str, bytes]) -> Chapter:
    """The chapter on the statistics, from their published tables."""
    settings, layouts = settings_of(release), layouts_of(release)
    charts, studies, headings = [], [], headings_in(files)
    for layout, heading in zip(layouts[:MOST_QUERIES], headings, strict=False):
        if "withheld" in heading:
            continue
        if layout.kind.drawing == "intervals":
            charts.append(_query(layout, heading["file"], files[heading["file"]]))
        else:
            from fedanon.core.outputs.statistics.studies import DRAWINGS

            studies.append(DRAWINGS[layout.kind.drawing](layout, heading, files[heading["file"]]))
    caption = f"for {counted(len(layouts), 'query', 'queries')}" + f", δ = {settings.delta:.15g}" * bool(settings.delta)
    return Chapter(
        {caption: f"ε = {settings.epsilon:.15g}"},
        warnings=warnings_on(headings),
        sections=[fragment(_TEMPLATE, charts=charts, studies=studies, queries=len(layouts))],
        subject="statistics",
        # The charts show the actual intervals, for every query that the page has room for.
        supersedes=["Expected error"],
        members=summing_members(settings.counts_once),
        books=lambda notes: books_under("statistics", notes),
    )


def warnings_on(headings: list[dict[str, Any]]) -> list[str]:
    """What the noisy counts say of those who were left out or clamped. Withheld results come first."""
    said = [f"The query {one['name']} is withheld: {one['withheld']}" for one in headings if "withheld" in one]
    said += [f"The query {one['name']}: {text}" for one in headings for text in one.get("warnings", ())]
    more = f"statistics.json has {len(said) - MOST_QUERIES:,} more such warnings."
    return [*said[:MOST_QUERIES], *[more] * (len(said) > MOST_QUERIES)]


def summing_members(counts_once: bool) -> Members:
    """What each role holds while noisy counters are added."""
    if counts_once:
        shares = Knowledge(held=["secret shares of counts"])
        return Members(Knowledge(held=["its own share of the noise"]), shares, Knowledge(learned=[LINKER_LEARNS]))
    return Members(
        site=Knowledge(held=["its own share of the noise"]),
        trustee=Knowledge(held=["a part of the decryption key"]),
        coordinator=Knowledge(held=["encrypted noisy counters"]),
    )


def books_under(key: str, notes: Mapping[str, Any]) -> Books:
    """The budgets in one output's notes."""
    own = notes.get(key, {})
    books = Books(budgets=own.get("budgets", {}))
    if (bits := own.get("key_bits", min(KEY_BITS))) < min(KEY_BITS):
        books.warnings.append(f"The counters were encrypted under a key of {bits} bits, which is for tests only.")
    books.warnings += notes_in_words(own)
    return books


def _query(layout: QueryLayout, file: str, data: bytes) -> _Chart:
    query, style = layout.query, layout.kind.chart()
    rank = style.rank
    cells = heapq.nsmallest(MOST_CELLS + 1, _cells(data), key=lambda cell: rank(cell.row))
    if len(cells) > MOST_CELLS:
        beyond = rank(cells.pop().row)
        if style.whole_ranks:
            cells = [cell for cell in cells if rank(cell.row) < beyond] or cells
    cells.sort()
    intervals = [_interval(layout, cell, style) for cell in cells]
    low, high = min(interval.low for interval in intervals), max(interval.high for interval in intervals)
    if style.dates is not None:
        scale = Scale(low, high, {end: style.dates.edge(int(end)) for end in (low, high)})
    elif not style.from_zero:
        scale = Scale.around(low, high)
    else:
        scale = Scale.around(min(low, 0), max(high, 0))
    left_out = None
    if layout.cells > MOST_CELLS:
        left_out = f"{len(cells)} of {layout.cells:,} cells: {style.chosen}. {file} has all."
    return _Chart(query.name, layout.kind.subject, intervals, scale, _named_ticks(scale), left_out)


def _named_ticks(scale: Scale) -> list[tuple[float, str]]:
    """Only the ends, where all the names would run into each other."""
    ticks = list(scale.ticks.items())
    return [ticks[0], ticks[-1]] if sum(len(name) for _, name in ticks) > MOST_TICK_CHARACTERS else ticks


def _cells(data: bytes) -> Iterator[_Cell]:
    rows = csv.reader(io.TextIOWrapper(io.BytesIO(data), "utf-8", newline=""))
    next(rows)
    return map(_Cell._make, enumerate(rows))


def _interval(layout: QueryLayout, cell: _Cell, style: ChartStyle) -> _Interval:
    *details, value, low, high = cell.row[len(layout.by) :]
    # Labels come from the release, since those in the CSV carry a guard for spreadsheets.
    codes = np.unravel_index(cell.number // (layout.cells // layout.groups), layout.shape) if layout.by else ()
    labels = [domain.label(int(code)) for domain, code in zip(layout.by, codes, strict=True)]
    if details:
        labels.append(style.label(details))
    shown = _printed(value, low, high, style.rounded) if style.dates is None else [value, low, high]
    place = float if style.dates is None else style.dates.code_at
    return _Interval(group_name(labels), place(value) if value else None, place(low), place(high), shown)


def _printed(value: str, low: str, high: str, rounded: bool) -> list[str]:
    """Estimates keep the decimals that two digits of their interval's width need, and the interval only widens."""
    places = max(1 - (Decimal(high) - Decimal(low)).adjusted(), 0)
    shown = []
    for text, rounding in ((value, ROUND_HALF_EVEN), (low, ROUND_FLOOR), (high, ROUND_CEILING)):
        number = Decimal(text or 0)
        if rounded and low != high:
            number = number.scaleb(places).to_integral_value(rounding).scaleb(-places)
        shown.append(text and f"{Decimal(plain(number)):,f}")
    return shown
