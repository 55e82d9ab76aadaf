"""What the plan, and so the report, says of a follow-up and of the series that it ends."""

from collections.abc import Iterable

from fedanon.core.outputs.follow_up.columns import added_columns, followed_by
from fedanon.core.outputs.view.settings import settings_of
from fedanon.core.page.wording import counted
from fedanon.core.spec.release import Release


def describe_series(release: Release) -> dict[str, list[str]]:
    """Items by heading."""
    return {"The series promises": _promises(release), "The series reveals": _reveals(release)}


def what_is_added(release: Release) -> str:
    """A follow-up in one item."""
    followed, added = followed_by(release), added_columns(release)
    copied = [one.name for one in (*release.quasi, *release.sensitive) if one not in added]
    view, fate = settings_of(release), "keep their persons"
    if view.refine:
        fate = f"had k = {followed.settings.get('k')}, and are cut further, down to k = {view.k}"
        copied = [one.name for one in release.sensitive if one not in added]
    return (
        f"This is view {followed.views + 1} of a series, and follows {followed.name}, whose manifest's hash begins "
        f"{followed.manifest[:16]}. Its {counted(sum(followed.classes), 'class', 'classes')} {fate}. "
        f"Copied as published: {_listed(copied)}. Added: {_listed(column.name for column in added)}."
    )


def _promises(release: Release) -> list[str]:
    view = settings_of(release)
    items = [
        what_is_added(release),
        "An added column is shown for a class only where it meets k and its own rules, and otherwise for a larger "
        "group of classes. For such a column, read 'group of classes' for 'class' elsewhere in this text. If it fails "
        "even for all the persons who entered the series together, it is withheld for them.",
        "Whoever intersects or subtracts the views of this series is left with groups that meet k and the rules of "
        "the column that they count, within the limits below.",
        "Nothing new is read of a person who has withdrawn from, or left, the site that supplied their row. They "
        "are missing in an added column, and do not count toward its k.",
    ]
    if view.refine:
        items.append(
            "Each new class lies within an earlier one. It meets the earlier sensitive columns' rules on the values "
            "that were read then. A class that holds someone who has withdrawn from, or left, the site that supplied "
            "their row is not cut."
        )
    if view.refine or followed_by(release).refined_in:
        items.append(
            "A sensitive column from before a refinement is counted and shuffled over its earlier groups, which "
            "NAME_group numbers. It shows nothing of how its values fall among their new classes, but that each meets "
            "its rules."
        )
    if view.insiders and release.linked:
        items.append("A site counts as an insider for the persons whom it holds today, or held at an earlier view.")
    if release.person is None:
        items.append(
            "Without [person], each earlier site's rows must be unchanged, and only a site that joins adds any."
        )
    else:
        items.append("New persons get classes of their own. If they are too few, they wait for a later view.")
    if not release.linked:
        items.append(
            "Warning: persons are not linked across sites, so someone who is new to one site, but was published "
            "through another, is published again in a second class."
        )
    return items


def _reveals(release: Release) -> list[str]:
    followed, added = followed_by(release), added_columns(release)
    items = [
        "What earlier views published stays published, also of persons who have since withdrawn. A site that has "
        "gained patients of an earlier class can subtract more from that class's earlier columns than was allowed for.",
    ]
    if left_out := [column.name for column in followed.columns if column.name not in release.columns]:
        items.append(f"Left out here, but known for the same persons from earlier views: {_listed(left_out)}.")
    if added:
        items.append(
            "Columns that go together, such as a diagnosis and its treatment, can be matched within a class though "
            "they are shuffled apart. An added column's missing values can show how many have left. If it largely "
            "repeats an earlier column, their difference can show the values of those who changed or left."
        )
    if ruled := [column.name for column in added if column.role == "sensitive" and column.rules.asked]:
        items.append(
            f"Where a column with rules ({_listed(ruled)}) stands at a larger group, a part of that group has probably "
            "failed them, which hints at its values. Secret coins leave groups whole too, so that is never certain."
            if settings_of(release).randomness
            else f"Warning: with randomness = 0, a group that is left whole has failed the rules of {_listed(ruled)}. "
            "That can give away the values of a class, as when only one class could be all alike."
        )
    if settings_of(release).refine:
        items.append(
            "Narrower labels for persons who were published before, beside their earlier ones. A class that is cut "
            "holds nobody who has left their supplier. A large one that stays whole hints at such a person, or at "
            "values that break a rule, and each refinement that leaves it whole strengthens the hint."
        )
    elif quasi := [column.name for column in added if column.role == "quasi"]:
        items.append(
            f"No cut is made on {_listed(quasi)} for earlier persons. Labels are wide, so an "
            "analysis can adjust for an added quasi-identifier only in part."
        )
    if release.linked:
        items.append(
            "To the coordinator, for each earlier tree: the padded numbers of each site's persons who stayed, left, "
            "were published before, were gained, and came and went, and how many such lists of different sites have "
            "in common. With three seats, each site learns the first two for one other site."
        )
    items.append("To the coordinator and to a site that joins: the files of the view that is followed.")
    return items


def _listed(names: Iterable[str]) -> str:
    return ", ".join(names) or "none"
