"""Ties a file's columns to its sets of events and its index, and refuses what would have no clear meaning."""

from collections.abc import Mapping
from dataclasses import replace

from fedanon.core.errors import InputError
from fedanon.core.spec.cohort import Condition, ConditionSettings, make_cohort
from fedanon.core.spec.column import Column, NumberSettings, make_column
from fedanon.core.spec.events import INDEX, WITH_VALUES, EventSet, Timeline
from fedanon.core.spec.model import quoted, suggestion
from fedanon.core.spec.spelling import heading_key


def on_timeline(columns: Mapping[str, Column], timeline: Timeline, in_dictionary: bool = False) -> dict[str, Column]:
    """The same columns, of which those that use events or the index know them. A dictionary may lack the index."""
    if INDEX in timeline.sets:
        raise InputError(f"events.{INDEX}: this name stands for each person's day zero. Rename the set.")
    for name in timeline.index.events if timeline.index else ():
        _named("index.events", name, timeline)
    followed = {(one.events, one.window) for one in columns.values() if one.reduction == "until"}
    placed = dict(columns)
    for name, column in columns.items():
        if timeline.index and heading_key(name) == INDEX:
            raise InputError(f"columns.{name}: this name stands for each person's day zero. Rename the column.")
        if column.events:
            _check(f"columns.{name}", column, _named(f"columns.{name}", column.events, timeline))
            if column.counts_from_index and not timeline.index and not in_dictionary:
                raise InputError(f'columns.{name}: counts days from an index. Add [index] with events = "NAME".')
        if column.events or (timeline.index and INDEX in column.sources):
            is_censored = column.reduction == "flag" and (column.events, column.window) in followed
            placed[name] = replace(column, timeline=timeline, is_censored=is_censored)
    return placed


def having_an_index(timeline: Timeline) -> Condition:
    """The first condition of the cohort. It is missing without an index, and "no" for one that came too early."""
    flag = make_column(INDEX, {"role": "statistic", "type": "category", "values": ["no", "yes"]}, None)
    yes = ConditionSettings.model_validate({"in": ["yes"]})
    return make_cohort(INDEX, {INDEX: yes}, {INDEX: replace(flag, timeline=timeline)})[0]


def _named(place: str, name: str, timeline: Timeline) -> EventSet:
    if name not in timeline.sets:
        advice = suggestion(name, timeline.sets) if timeline.sets else "Declare it under [events]."
        raise InputError(f"{place}: there is no set of events {quoted(name)}. {advice}")
    return timeline.sets[name]


def _check(place: str, column: Column, events: EventSet) -> None:
    settings, how, (first, last) = column.settings, column.reduction, column.window
    stated = settings.model_dump(by_alias=True, exclude_defaults=True)
    own = min(stated.keys() & {"events", "until", "since"})
    others = {"events", "until", "since", "from", "aliases", "birth_date", "days", "starts_with", "equals"} - {own}
    for key in sorted(stated.keys() & (others | ({"missing"} if how != "value" else set()))):
        raise InputError(f"{place}.{key}: does not go with `{own}` here. Remove one of them.")
    if settings.type == "category":
        raise InputError(f'{place}: events give a flag, a number or a date. Use type = "flag", one for each set.')
    if how == "until" and (settings.take or first < 0):
        raise InputError(
            f"{place}: until needs a window that starts on day 0 or later, as [1, 1825] does, and no take."
        )
    if how == "since" and (settings.take not in (None, "first", "last") or last > 0):
        raise InputError(
            f"{place}: since needs a window that ends by day 0, as [-inf, 0] does, and take is first or last."
        )
    if how == "date" and settings.take not in ("first", "last"):
        raise InputError(f'{place}.take: say whose date it is, with take = "first" or "last".')
    if how != "value":
        return
    assert isinstance(settings, NumberSettings)
    if settings.take is None or events.table not in WITH_VALUES:
        raise InputError(
            f'{place}.take: a number of events is take = "count". Of measurements and observations it can also be the '
            '"first", "last", "min", "max" or "mean" value.'
        )
    if events.unit is None:
        raise InputError(
            f"events.{column.events}.unit: sites measure in different units, so {column.name} needs one, as in unit = "
            '"mg/dL". Write unit = "" for values that have none.'
        )
    if settings.step is None and (settings.take == "mean" or events.factors):
        raise InputError(f"{place}: a mean or a converted value is seldom a whole number. Add step.")
