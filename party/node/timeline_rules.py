"""What a site's policy must say of sets of events and windows, beyond what it says of any column."""

from collections.abc import Iterator

from fedanon.core.release.definitions import literal
from fedanon.core.spec.column import Column, NumberSettings
from fedanon.core.spec.dictionary import Dictionary
from fedanon.core.spec.release import Release
from fedanon.core.spec.spelling import heading_key
from fedanon.party.node.policy import Finest, Policy, roles_needed

_DAYS = {"day": 1, "week": 7, "month": 30, "quarter": 90, "year": 365}


def to_events(release: Release, policy: Policy, dictionary: Dictionary | None) -> Iterator[str]:
    """Objections to a release's timeline. None depends on the data."""
    timeline, agreed = release.timeline, dictionary.timeline.sets if dictionary else {}
    # Outside the dictionary a set's name is the launcher's choice, and could stand for any codes.
    tables = {name: events.table for name, events in timeline.sets.items() if name not in agreed}
    for name, role in roles_needed(release):
        if name in tables and role not in policy.columns.get(tables[name], ()):
            yield f'{name} is no set of the dictionary, and {tables[name]} may not have the role "{role}"'
    for name in timeline.index.events if timeline.index else ():
        if name in tables and tables[name] not in policy.cohort:
            yield f"{name} is no set of the dictionary, and the policy's `cohort` lacks {tables[name]}"
    limits = {heading_key(name): finest for name, finest in policy.finest.items()}
    for column in release.columns.values():
        # A window and a number of days tie an event's date to the index's, so the limits of both hold.
        origins = timeline.index.sources if timeline.index and column.counts_from_index else ()
        for name in dict.fromkeys([column.events, *origins]) if column.events else ():
            if finest := limits.get(heading_key(str(name))):
                yield from (f"{column.name} needs {lack}" for lack in _dates_shown(column, finest))


def names_taken_over(policy: Policy, old: Dictionary | None, new: Dictionary | None) -> list[str]:
    """For an officer. A new set of events with a name that the policy lists is allowed though no rule changes."""
    had = old.timeline.sets if old else {}
    return [
        f"Take care: what the policy already allows for {literal(name)} would now hold for a new set of events of that "
        f"name, from this site's table of {events.table}."
        for name, events in (new.timeline.sets.items() if new else ())
        if name not in had and name in (*policy.columns, *policy.cohort)
    ]


def _dates_shown(column: Column, finest: Finest) -> Iterator[str]:
    """Days from a known day are a date, and so is a short window. The index may be known, even if it is not fixed."""
    settings, (first, last) = column.settings, column.window
    is_days = column.derivation == "days"
    if finest.unit is None:
        if is_days and column.timeline and column.timeline.index and column.timeline.index.is_fixed:
            yield "an index that is not a fixed day, since the policy's `finest` allows no date of its events"
        return
    days = _DAYS[finest.unit]
    if last - first + 1 < days:
        yield f"a window of {days} days or more"
    if is_days and isinstance(settings, NumberSettings) and (settings.step or 1) < days:
        yield f"step = {days} or more"
