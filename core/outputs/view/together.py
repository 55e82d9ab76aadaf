"""Which sensitive columns are published as linked rows, and which only as each class's counts."""

from collections.abc import Iterable

from fedanon.core.errors import InputError
from fedanon.core.spec.column import Column
from fedanon.core.spec.model import quoted, suggestion
from fedanon.core.spec.release import Release

Group = tuple[Column, ...]


def names_of(columns: Iterable[Column]) -> str:
    return ", ".join(column.name for column in columns)


def sensitive_groups(release: Release) -> list[Group]:
    """Every sensitive column in one group, whose values stay with each other. All is in the order of the columns."""
    group_of = {name: group[0] for group in release.view.together or () for name in group}
    groups: dict[str, list[Column]] = {}
    for column in release.sensitive:
        groups.setdefault(group_of.get(column.name, column.name), []).append(column)
    return [tuple(group) for group in groups.values()]


def linked_groups(release: Release) -> list[Group]:
    """The groups of two or more columns."""
    return [group for group in sensitive_groups(release) if len(group) > 1]


def check_together(release: Release) -> None:
    """Refuse a `together` that names anything but sensitive columns, each at most once."""
    sensitive, seen = [column.name for column in release.sensitive], set[str]()
    for group in release.view.together or ():
        if not group:
            raise InputError("view.together: a group is empty. To link no columns, write together = [].")
        for name in group:
            if name not in sensitive:
                advice = suggestion(name, sensitive) if sensitive and name not in release.columns else "Remove it."
                raise InputError(f'view.together: {quoted(name)} is no column with role = "sensitive". {advice}')
            if name in seen:
                raise InputError(
                    f"view.together: {quoted(name)} is named twice. Groups that share a column can be joined on it, "
                    "so make them one group, or keep it in only one."
                )
            seen.add(name)


def describe_groups(release: Release) -> list[str]:
    """What the plan and the report say of several sensitive columns."""
    sentences = [
        f"{names_of(group)} are published together, as each person's exact combination. "
        "Rules hold for each column alone, so a combination may be unique: whoever knows one of a person's values "
        "may find their row, and read the others."
        for group in linked_groups(release)
    ]
    groups = sensitive_groups(release)
    if len(groups) > 1:
        names = "; ".join(" with ".join(column.name for column in group) for group in groups)
        sentences.append(
            f"These are counted apart, and each is shuffled within the class: {names}. "
            "They share a row only by chance, so the view does not show how they go together inside a class."
        )
    return sentences
