"""The start of a plan, for a reader who knows no term of art: who asks, what is read, and what is published."""

from fedanon.core.outputs import outputs_of
from fedanon.core.outputs.view.together import linked_groups
from fedanon.core.release.cohort import derivation, titled
from fedanon.core.release.definitions import values_of
from fedanon.core.spec.column import Column
from fedanon.core.spec.release import Release
from fedanon.core.spec.statistics import StatisticsSettings
from fedanon.core.spec.view import ViewSettings

MOST_QUERIES = 10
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


def what_is_read(release: Release) -> list[str]:
    """The persons, and then each column."""
    if release.person is None:
        persons = (
            "There is no [person], so each row is taken as a different person. Someone with several rows is "
            "protected less than this plan says."
        )
    else:
        persons = f"Each site keeps one row for each {release.person.id}. The ids are never published."
        if release.match and any(part.demands.links_persons for part in outputs_of(release)):
            persons += (
                f" To find patients whom several sites hold, it also reads {', '.join(release.person.compared)}, "
                "and sends only scrambled codes of them."
            )
    columns = release.columns.values()
    return [persons, *(f"{titled(one)} ({_use(release, one)}): {values_of(one)}{_origin(one)}" for one in columns)]


def what_is_published(release: Release) -> list[str]:
    """Each output. One that has no words here is still named."""
    items = []
    for kind in (part.demands.kind for part in outputs_of(release)):
        if kind == "view" and release.view:
            items += _view(release, release.view)
            if followed := release.view.follows:
                items.append(
                    f"It follows {followed.name}: those persons stay in their groups, and what was published of them "
                    "does not change. Only new columns and new persons are added."
                )
        elif kind == "private view" and release.view:
            items.append(
                "A table with one row for each person of a secret random sample, showing "
                f"{_names([*release.quasi, *release.sensitive])} in fixed ranges or groups. A row that occurs fewer "
                f"than {release.view.k} times is left out."
            )
        elif kind == "statistics" and release.statistics:
            items.append(_statistics(release.statistics))
        elif kind == "synthetic":
            items.append(
                "Counts of each column and of pairs, with random noise added, from which made-up rows are drawn."
            )
        else:
            items.append(f"An output of the kind {kind}, which is described further down.")
    return [*items, "Every member that takes part gets these, and so does whoever asked."]


def _view(release: Release, view: ViewSettings) -> list[str]:
    quasi, sensitive = _names(list(release.quasi)), _names(list(release.sensitive))
    shown = {
        "generalized": f"For {quasi}, a row shows the range or set of values of its whole group.",
        "centroid": f"A row shows its group's range and average for {quasi}.",
        "permuted": f"Every exact value of {quasi} is shown, shuffled within the group.",
    }
    items = [f"A table with one row for each person, in groups of at least {view.k}. {shown[view.form]}"]
    if view.labels == "sets" and view.bounds == "tight":
        items.append("Each group lists the exact categories that its persons have.")
    if view.means:
        items.append(
            "Each group also gets rounded averages and shares, which show where in its range most persons lie."
        )
    if strata := [column for column in release.quasi if column.strata]:
        items.append(f"Groups are first divided by {_names(strata)} as the study asks, wherever the rules allow.")
    if sensitive:
        items.append(f"Within each group, the values of {sensitive} are shown as they are read, with nothing added.")
    if len(release.sensitive) > 1:
        groups = linked_groups(release)
        items += [f"One person's values of {_names(list(group))} are shown side by side." for group in groups]
        if not groups:
            items.append("Each of those columns is shuffled by itself, so a row does not show one person's values.")
    return items


def _statistics(settings: StatisticsSettings) -> str:
    subjects = [query.subject for query in settings.query[:MOST_QUERIES]]
    more = f"; and {len(settings.query) - MOST_QUERIES} more" if len(settings.query) > MOST_QUERIES else ""
    return f"Figures over all sites together, with random noise added: {'; '.join(subjects)}{more}."


def _names(columns: list[Column]) -> str:
    return ", ".join(column.name for column in columns)


def _use(release: Release, column: Column) -> str:
    in_queries = release.statistics is not None and column.name in release.statistics.column_names
    if column.role == "statistic" and any(condition.column is column for condition in release.cohort):
        return "decides who is included" + ", and in statistics" * in_queries
    return _USES[column.role]


def _origin(column: Column) -> str:
    take = column.settings.take
    if how := derivation(column):
        return f". It is {_TAKEN[take]} of {how}, over all of a person's rows at one site" if take else f". It is {how}"
    if take is None:
        return f", read from {column.source}" if column.settings.read_from else ""
    return f". It is {_TAKEN[take]} of {column.source} over all of a person's rows at one site"
