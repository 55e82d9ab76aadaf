"""The start of a plan, for a reader who knows no term of art: who asks, what is read, and what is published."""

from fedanon.core.outputs import outputs_of
from fedanon.core.release.definitions import derivation, titled, values_of
from fedanon.core.release.timeline_words import sets_read
from fedanon.core.spec.column import Column
from fedanon.core.spec.keys import sentences
from fedanon.core.spec.release import Release

_USES = {"quasi": "could help to identify a person", "sensitive": "sensitive", "statistic": "only in statistics"}
_TAKEN = {
    "min": "the smallest value",
    "max": "the largest value",
    "count": "the number of values",
    "first": "the first known value",
    "last": "the last known value",
}


def purpose_of(release: Release) -> list[str]:
    """What the launcher says of the study."""
    facts = {"Purpose": release.purpose or "not stated."} | release.study.facts
    return [f"{name}: {text}" for name, text in facts.items()]


def outline(release: Release, source: list[str]) -> dict[str, list[str]]:
    """`source` says where it is read, if that is known."""
    return {"What is read": [*source, *what_is_read(release)], "What is published": what_is_published(release)}


def what_is_read(release: Release) -> list[str]:
    """The persons, and then each column."""
    if release.person is None:
        persons = (
            "There is no [person], so each row is taken as a different person. Someone with several rows is "
            "protected less than this plan says."
        )
    else:
        persons = f"Each site keeps one row for each {release.person.id}. The ids are never published."
        if release.person.order_by:
            persons += f" It reads {release.person.order_by} to choose that row."
        if release.person.compared and any(output.demands.links_persons for output in outputs_of(release)):
            persons += (
                f" To {'find patients whom several sites hold' if release.match else 'test that the ids are shared'}, "
                f"it also reads {', '.join(release.person.compared)}, and sends only scrambled codes of them."
            )
    columns = [
        f"{titled(one)} ({_use(release, one)}): {values_of(one)}{_origin(one)}" for one in release.columns.values()
    ]
    return [persons, *sets_read(release), *columns]


def what_is_published(release: Release) -> list[str]:
    items = []
    for output in outputs_of(release):
        items += [*output.outline(), *sentences(release.tables[output.table], release)]
    return [*items, "Every member that takes part gets these, and so does whoever asked."]


def _use(release: Release, column: Column) -> str:
    if column.role == "statistic" and any(condition.column is column for condition in release.cohort):
        is_counted = any(own.name == column.name for output in outputs_of(release) for own in output.columns)
        return "decides who is included" + ", and in statistics" * is_counted
    return _USES[column.role]


def _origin(column: Column) -> str:
    take = None if column.events else column.settings.take
    if how := derivation(column):
        return f". It is {_TAKEN[take]} of {how}, over all of a person's rows at one site" if take else f". It is {how}"
    if take is None:
        return f", read from {column.source}" if column.settings.read_from else ""
    return f". It is {_TAKEN[take]} of {column.source} over all of a person's rows at one site"
