"""The seam between the layouts and the reduction: which tables to read, and what their columns stand for."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from fedanon.core.errors import DataError
from fedanon.core.spec.column import Column
from fedanon.core.spec.events import EventSet, Index, Kind
from fedanon.party.sources.cells import Extract
from fedanon.party.sources.mapping import Mapping

Test = Callable[[str], bool]


@dataclass(frozen=True)
class Study:
    """What a release needs of a site's events."""

    id: str  # the site's heading of the release's id
    sets: dict[str, EventSet]  # those in use
    index: Index | None
    columns: list[Column]  # those that reduce a set

    def of_kind(self, kind: str) -> dict[str, EventSet]:
        return {name: events for name, events in self.sets.items() if events.table == kind}

    @property
    def kinds(self) -> list[Kind]:
        """The tables of events that are read. Deaths are always there."""
        return sorted({events.table for events in self.sets.values() if events.table != "deaths"})

    def takes_values(self, kind: str) -> bool:
        return any(one.reduction == "value" and one.events in self.of_kind(kind) for one in self.columns)


@dataclass(frozen=True, eq=False)
class Wanted:
    """One table. All names of columns are the site's own."""

    source: str
    mapping: Mapping
    id: str
    days: dict[str, str] = field(default_factory=dict)  # by role: day, start, stop, death or index
    owner: str | None = None  # of the persons' table: the release's id, if events go by another
    # By set of events, a test for each column in which its codes may stand. Without any, every row is in the set.
    sets: dict[str, dict[str, Test]] = field(default_factory=dict)
    value: str | None = None
    operator: str | None = None
    # Columns that may name a value's unit, each with the unit that a cell means. The first that means one counts.
    units: tuple[tuple[str, Callable[[str], str | None]], ...] = ()
    optional: frozenset[str] = frozenset()  # columns that the table may lack
    found: Extract | None = None  # if the layout has read it already
    tidy: Callable[[Extract], Extract] = lambda found: found  # undoes what is peculiar to the layout's exports

    @property
    def headings(self) -> list[str]:
        codes = [heading for tests in self.sets.values() for heading in tests]
        own = [self.id, *self.days.values(), self.owner, *codes, self.value, self.operator, *dict(self.units)]
        return list(dict.fromkeys(filter(None, own)))


@dataclass(frozen=True)
class Tables:
    """All that a layout offers for a study. One table may play several parts."""

    persons: Wanted
    periods: Wanted | None  # with start and stop. Without it, everyone is always observed
    deaths: Wanted | None
    events: dict[Kind, list[Wanted]]
    spans: bool = False  # a person is observed from their first period to their last, or to their death
    notices: list[str] = field(default_factory=list)

    @property
    def all(self) -> list[Wanted]:
        events = [part for parts in self.events.values() for part in parts]
        return list(dict.fromkeys(filter(None, [self.persons, self.periods, self.deaths, *events])))


def own_systems(source: str, name: str, events: EventSet, systems: Iterable[str]) -> list[str]:
    """Those of a set's coding systems that the site uses. With none, nobody here could ever be in it."""
    held = sorted(set(systems))
    shared = [system for system in events.codes if system in held]
    if events.codes and not shared:
        raise DataError(
            f"{source}: events.{name} has codes in {', '.join(events.codes)}, and this site's {events.table} are in "
            f"{', '.join(held[:12])}. Ask for codes in one of those, or name the systems in the site's mapping."
        )
    return shared


def index_column(study: Study, mapping: Mapping) -> dict[str, str]:
    """The role of the persons' column that holds the index, if one does."""
    column = study.index and study.index.date
    return {"index": mapping.heading(column)} if isinstance(column, str) else {}
