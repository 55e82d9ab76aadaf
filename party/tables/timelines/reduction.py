"""The query, written once for every engine: from periods, deaths and events to one row for each person.

1. Join each person's periods of observation where they touch, and end them at death (`_observed`).
2. Find the index: the first of its events that was observed, or a day on which the person was (`_zeros`).
3. Place each observed event by its days from the index, and reduce those in each column's window (`_reduced`).

Everything is joined and grouped by person, so no row bears on another person's result. No step parses text or divides,
so no cell can make it fail. Truth is 0 or 1, since SQL Server and Oracle have no columns of booleans.
"""

import itertools
import math
import operator
from dataclasses import dataclass
from functools import reduce
from typing import Any

import ibis

from fedanon.core.spec.column import Column
from fedanon.core.spec.domain import NumberDomain
from fedanon.core.spec.events import Kind, unit_key
from fedanon.party.tables import numbers
from fedanon.party.tables.timelines.cells import EPOCH, NEVER, NO_NUMBER, SIGNS, UNREADABLE
from fedanon.party.tables.timelines.frames import Frame
from fedanon.party.tables.timelines.wanted import Study

# What an event is to a column of values. After one of the last two, the true value is there but unknown.
NO_VALUE, FITS, OUTSIDE, NOT_A_NUMBER, OTHER_UNIT, ONLY_A_BOUND = range(6)
_STEPS = itertools.count()
_NOISE = 1e-9  # of a converted float, beside an edge


@dataclass(frozen=True)
class Sources:
    """The frames, in the parts that `Tables` gives them."""

    persons: Frame
    periods: Frame | None
    deaths: Frame | None
    events: dict[Kind, list[Frame]]
    spans: bool
    units: list[str]
    last_day: int  # of the site's records


def beside(left: Any, right: Any, how: str = "inner") -> Any:
    """Joined by person. Each side is a named step, since SQLite cannot parse queries that are nested deeply."""
    left, right = (side.alias(f"step_{next(_STEPS)}") for side in (left, right.rename(whose="key")))
    return left.join(right, left.key == right.whose, how=how).drop("whose")


class Reduction:
    """`rows` has `key`, `zero`, `begins` and `ends`: the index, and the period that holds it.

    Column i adds some of `count{i}`, `through{i}`, `at{i}`, `value{i}`, `misfits{i}` and `unknown{i}`.
    """

    def __init__(self, study: Study, sources: Sources) -> None:
        self._study, self._sources = study, sources
        self._deaths: Any = sources.deaths and _earliest(sources.deaths.table, "death")
        periods, has_gaps = self._observed()
        stays = beside(periods, self._zeros(periods))
        holds = stays.zero.between(stays.start, stays.stop)
        flags = {at: column for at, column in enumerate(study.columns) if column.reduction == "flag"}
        through = {f"through{at}": _is_through(stays, column) for at, column in flags.items()}
        if has_gaps:
            own = {
                "zero": stays.zero.max(),
                "begins": stays.start.max(where=holds),
                "ends": stays.stop.max(where=holds),
            }
            cohort = stays.group_by("key").aggregate(**own, **{name: one.max() for name, one in through.items()})
            self.rows = cohort.filter(cohort.begins.notnull())
        else:
            self.rows = stays.filter(holds).select("key", "zero", begins="start", ends="stop", **through)
        cohort = self.rows.filter(
            self.rows.zero - self.rows.begins >= (study.index.observed_before if study.index else 0)
        )
        # Each period of everyone who is in the cohort.
        if has_gaps:
            self._reach = beside(periods, cohort.select("key", "zero", "ends"))
        else:
            self._reach = cohort.select("key", "zero", "ends", start="begins", stop="ends")
        for kind in dict.fromkeys(study.sets[str(column.events)].table for column in study.columns):
            for part in self._reduced(kind):
                self.rows = beside(self.rows, part, "left")

    def misfits(self, frame: Frame, column: Column) -> Any:
        """The events of one frame whose values do not fit a column."""
        events = self._placed(frame.table.mutate(member=frame.table[frame.sets[str(column.events)]]))
        events = events.mutate(state=self._measured(events, column, _is_inside(events, events.member, column))[0])
        return events.filter(events.state > FITS).select("key", "row", "state", "sign", "unit", "written_value")

    def _observed(self) -> tuple[Any, bool]:
        """`key`, `start` and `stop`, and whether anyone may have several periods. They neither overlap nor touch."""
        sources, has_gaps = self._sources, False
        if sources.periods is None:
            periods = sources.persons.table.select("key").distinct().mutate(start=UNREADABLE + 1, stop=NEVER)
        else:
            own = sources.periods.table.select("key", "start", stop=ibis._.stop.fill_null(NEVER))
            periods = own.filter(own.start > UNREADABLE, own.start <= own.stop)
            if sources.spans:
                periods = periods.group_by("key").aggregate(start=periods.start.min(), stop=periods.stop.max())
            elif periods.aggregate(more=periods.count() - periods.key.nunique()).to_pyarrow()["more"][0].as_py():
                periods, has_gaps = _joined(periods), True
        if self._deaths is not None:
            periods = beside(periods, self._deaths, "left")
            is_end = periods.death.notnull() if sources.spans else periods.death < periods.stop
            periods = periods.select("key", "start", stop=is_end.ifelse(periods.death, periods.stop))
        periods = periods.mutate(stop=(periods.stop > sources.last_day).ifelse(sources.last_day, periods.stop))
        return periods.filter(periods.start <= periods.stop), has_gaps

    def _zeros(self, periods: Any) -> Any:
        """`key` and `zero`. Without an index any observed day will do, as no window counts from it."""
        index = self._study.index
        if index is None or index.is_fixed:
            zeros = periods.group_by("key").aggregate(zero=periods.start.min())
            return zeros.mutate(zero=(index.date - EPOCH).days) if index else zeros  # type: ignore[operator]
        if not index.events:
            return _earliest(self._sources.persons.table, "index").rename(zero="index")
        each = [self._events(self._study.sets[name].table, [name], False) for name in dict.fromkeys(index.events)]
        events = beside(_union([one.filter(one.member0 == 1).select("key", "day") for one in each]), periods)
        events = events.filter(events.day.between(events.start, events.stop), events.day < NEVER)
        return events.group_by("key").aggregate(zero=events.day.min())

    def _events(self, kind: Kind, sets: list[str], with_values: bool) -> Any:
        """All of a kind, with `member{j}` for each of these sets."""
        if kind == "deaths":
            return self._deaths.select(
                "key", day="death", **{f"member{at}": ibis.literal(1) for at in range(len(sets))}
            )
        kinds = {"day": "int64"} | ({"value": "float64", "sign": "int64", "unit": "int64"} if with_values else {})
        parts = []
        for frame in (frame for frame in self._sources.events[kind] if frame.sets.keys() & set(sets)):
            table = frame.table
            own = {
                name: table[name].cast(kind) if name in table.columns else ibis.null(kind)
                for name, kind in kinds.items()
            }
            members = [table[frame.sets[name]] if name in frame.sets else ibis.literal(0) for name in sets]
            parts.append(
                table.select("key", **own, **{f"member{at}": one.cast("int64") for at, one in enumerate(members)})
            )
        return _union(parts)

    def _placed(self, events: Any) -> Any:
        """Those that were observed in someone of the cohort, with `at` as their days from the index."""
        events = beside(events, self._reach)
        events = events.filter(events.day.between(events.start, events.stop), events.day < NEVER)
        return events.mutate(at=events.day - events.zero)

    def _reduced(self, kind: Kind) -> list[Any]:
        """One or two tables with a row for each person who has such events."""
        columns = {at: one for at, one in enumerate(self._study.columns) if one.events in self._study.of_kind(kind)}
        sets = [str(column.events) for column in columns.values()]
        events = self._placed(self._events(kind, sets, self._study.takes_values(kind)))
        tests = {at: _is_inside(events, events[f"member{own}"], columns[at]) for own, at in enumerate(columns)}
        marks = {}
        for at, column in columns.items():
            if column.reduction == "value":
                marks[f"state{at}"], marks[f"number{at}"] = self._measured(events, column, tests[at])
            else:
                marks[f"state{at}"] = tests[at].ifelse(FITS, NO_VALUE)
        events = events.filter(reduce(operator.or_, tests.values())).select("key", "at", **marks)
        sums = {name: one for at, column in columns.items() for name, one in _sums(events, at, column).items()}
        reduced = events.group_by("key").aggregate(**sums)
        by_day = [
            at for at, one in columns.items() if one.reduction == "value" and one.settings.take in ("first", "last")
        ]
        if not by_day:
            return [reduced]
        events = beside(events, reduced.select("key", *(f"at{at}" for at in by_day)))
        values = {f"value{at}": _on_its_day(events, at, columns[at]) for at in by_day}
        return [reduced, events.group_by("key").aggregate(**values)]

    def _measured(self, events: Any, column: Column, is_inside: Any) -> tuple[Any, Any]:
        """What each event is to the column, and its number in the set's unit."""
        domain, conversions = column.domain, self._study.sets[str(column.events)].conversions
        assert isinstance(domain, NumberDomain)
        known = {
            at: conversions[key]
            for at, unit in enumerate(self._sources.units)
            if (key := unit_key(unit)) in conversions
        }
        each = [(events.unit == at, events.value * float(times) + float(plus)) for at, (times, plus) in known.items()]
        number = ibis.cases(*each) if each else ibis.null("float64")
        low, top, end = (float(domain.lower(code)) for code in (0, domain.size - 1, domain.size))
        is_outside = number < low - _NOISE
        if not domain.top_coded:
            is_outside |= number >= end - _NOISE
        is_listed = events.value.isin(listed) if (listed := self._stand_ins(column)) else events.sign < 0
        in_one_bin = _in_one_bin(events.sign, number, domain)
        bounded = [(events.sign >= SIGNS.index("<"), low), ((events.sign > 0) & (number < top), top)]
        if column.settings.take == "mean":  # which no bound can enter, and which a wild value enters clamped
            in_one_bin, bounded = events.sign < 0, [(number < low, low), (is_outside, top)]
        states = [
            (is_inside.ifelse(1, 0) == 0, NO_VALUE),
            (events.sign == NO_NUMBER, NOT_A_NUMBER),
            (events.value.isnull() | is_listed, NO_VALUE),
            (number.isnull(), OTHER_UNIT),
            (in_one_bin, FITS),
            (events.sign != 0, ONLY_A_BOUND),
            (is_outside, OUTSIDE),
        ]
        return ibis.cases(*states, else_=FITS), ibis.cases(*bounded, else_=number)

    def _stand_ins(self, column: Column) -> list[float]:
        """The numbers that the release or the site lists as standing for none."""
        frames = self._sources.events[self._study.sets[str(column.events)].table]
        texts = [*column.settings.missing, *(text for frame in frames for text in frame.wanted.mapping.missing)]
        return sorted({float(read["."]) for text in texts if "." in (read := numbers.readings(text))})


def _earliest(table: Any, role: str) -> Any:
    """Each person's first day in a column, of those that are real."""
    dated = table.filter(table[role] > UNREADABLE, table[role] < NEVER)
    return dated.group_by("key").aggregate(**{role: dated[role].min()})


def _union(parts: list[Any]) -> Any:
    return ibis.union(*parts, distinct=False) if len(parts) > 1 else parts[0]


def _joined(periods: Any) -> Any:
    """A period begins anew if it starts more than a day after every earlier one has ended."""
    periods = periods.group_by("key", "start").aggregate(stop=periods.stop.max())
    so_far = periods.stop.max().over(ibis.window(group_by="key", order_by="start", rows=(None, -1)))
    periods = periods.mutate(is_new=(periods.start > so_far + 1).ifelse(1, 0))
    periods = periods.mutate(
        run=periods.is_new.sum().over(ibis.window(group_by="key", order_by="start", rows=(None, 0)))
    )
    return periods.group_by("key", "run").aggregate(start=periods.start.min(), stop=periods.stop.max()).drop("run")


def _is_through(stays: Any, column: Column) -> Any:
    """Whether one period holds the window's ends. An open end asks for nothing."""
    tests = [(stays.zero + int(end)).between(stays.start, stays.stop) for end in column.window if math.isfinite(end)]
    return reduce(operator.and_, tests, stays.start <= stays.stop).ifelse(1, 0)


def _is_inside(events: Any, member: Any, column: Column) -> Any:
    """Whether an event is of the column's set, and in its window. Follow-up ends at the first gap in observation."""
    first, last = column.window
    tests = [member == 1]
    tests += [events.at >= int(first)] if math.isfinite(first) else []
    tests += [events.at <= int(last)] if math.isfinite(last) else []
    tests += [events.day <= events.ends] if column.is_censored or column.reduction == "until" else []
    return reduce(operator.and_, tests)


def _in_one_bin(sign: Any, number: Any, domain: NumberDomain) -> Any:
    """Whether all that a bound allows lies in an open last bin, or in a first one that starts at 0."""
    above, at_least, below, at_most = (sign == SIGNS.index(one) for one in (">", ">=", "<", "<="))
    top, second = float(domain.lower(domain.size - 1)), float(domain.lower(1))
    fits = sign < 0
    if domain.top_coded:  # among whole numbers, above 89 is at least 90
        fits |= (at_least & (number >= top - _NOISE)) | (above & (number >= top - (not domain.stepped) - _NOISE))
    if domain.minimum == 0:
        fits |= (number >= 0) & ((below & (number <= second + _NOISE)) | (at_most & (number < second - _NOISE)))
    return fits


def _is_taken(state: Any, column: Column) -> Any:
    """A value outside the bounds goes on to stop a view or be clamped, unless the column makes it missing."""
    return state == FITS if column.settings.outside == "missing" else state.isin([FITS, OUTSIDE])


def _sums(events: Any, at: int, column: Column) -> dict[str, Any]:
    state, take = events[f"state{at}"], column.settings.take
    if column.reduction in ("flag", "count"):
        return {f"count{at}": (state == FITS).ifelse(1, 0).sum()}
    is_early = take == "first" or column.reduction == "until"
    end = events.at.min if is_early else events.at.max
    if column.reduction != "value":
        return {f"at{at}": end(where=state == FITS)}
    is_unknown = state >= (OTHER_UNIT if column.settings.outside == "missing" else NOT_A_NUMBER)
    sums = {f"misfits{at}": (state > FITS).ifelse(1, 0).sum(), f"unknown{at}": is_unknown.ifelse(1, 0).sum()}
    if take in ("first", "last"):
        return sums | {f"at{at}": end(where=_is_taken(state, column) | is_unknown)}
    return sums | {f"value{at}": getattr(events[f"number{at}"], str(take))(where=_is_taken(state, column))}


def _on_its_day(events: Any, at: int, column: Column) -> Any:
    """Within a day nothing has an order, so the first value is the lowest and the last the highest."""
    number = events[f"number{at}"]
    is_there = (events.at == events[f"at{at}"]) & _is_taken(events[f"state{at}"], column)
    return number.min(where=is_there) if column.settings.take == "first" else number.max(where=is_there)
