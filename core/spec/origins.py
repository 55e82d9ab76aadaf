"""Whether two columns read the same thing, whatever they and their sets of events are called."""

from collections.abc import Callable, Iterable

from fedanon.core.spec.column import Column
from fedanon.core.spec.events import EventSet
from fedanon.core.spec.limits import MAX_NAME
from fedanon.core.spec.spelling import code_key, heading_key

_EVENTS = "[events] "


def origins_of(column: Column) -> tuple[str, ...]:
    """Its sources, and each code of those that are sets of events. Ledgers and manifests keep these."""
    sets = column.timeline.sets if column.timeline else {}
    codes = {code for name in column.sources if name in sets for code in _codes(sets[name])}
    return (*column.sources, *sorted(codes))


def _codes(events: EventSet) -> list[str]:
    """As table/system/code. A final * stands for all that start so."""
    codes = [f"{system}/{code_key(code)}" for system, listed in events.codes.items() for code in listed]
    whole = (f"{_EVENTS}{events.table}/{code}" for code in codes or ["*"])
    return [one if len(one) <= MAX_NAME else f"{one[: MAX_NAME - 1]}*" for one in whole]


def overlap(one: Iterable[str], other: Iterable[str], heading: Callable[[str], str] = str) -> bool:
    """Whether they share a source or a code. `heading` gives a site's own name for a source."""
    first, second = set(one), set(other)
    if {heading_key(heading(name)) for name in first} & {heading_key(heading(name)) for name in second}:
        return True
    return _covers(first, second) or _covers(second, first)


def _covers(prefixes: set[str], codes: set[str]) -> bool:
    stems = {one[:-1] for one in prefixes if one.startswith(_EVENTS) and one.endswith("*")}
    return any(code[:length] in stems for length in set(map(len, stems)) for code in codes)
