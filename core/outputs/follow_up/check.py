"""Refusing a follow-up that could not keep the promise of a series. Nothing here needs a file or a row."""

import json
from collections.abc import Callable

from fedanon.core.errors import DataError, InputError
from fedanon.core.outputs.follow_up.columns import (
    added_columns,
    definition_of,
    followed_by,
    has_groups,
    rules_of,
)
from fedanon.core.outputs.follow_up.summary import SHARED_SETTINGS, person_of
from fedanon.core.outputs.view.settings import settings_of
from fedanon.core.outputs.view.together import Group, names_of, sensitive_groups
from fedanon.core.spec.column import Column
from fedanon.core.spec.followed import EarlierColumn, group_heading
from fedanon.core.spec.origins import origins_of, overlap
from fedanon.core.spec.release import Release
from fedanon.core.spec.spelling import heading_key


def check_follow_up(release: Release) -> None:
    """Raise InputError with the first cause."""
    _check_settings(release)
    _check_person(release)
    followed, added = followed_by(release), added_columns(release)
    for earlier in followed.columns:
        if column := release.columns.get(earlier.name):
            _check_copied(column, earlier)
    for column in added:
        _check_added(release, column)
    _check_groups(release)
    if settings_of(release).refine:
        _check_refinement(release)
    headings = {heading_key(name): name for name in release.columns}
    for column in release.sensitive:
        if has_groups(release, column) and (name := headings.get(heading_key(group_heading(column.name)))):
            raise InputError(f"columns.{name}: a follow-up writes this name beside {column.name}. Rename a new column.")


def refuse_second_readings(release: Release) -> None:
    """Raise InputError if an added column reads again what the series has published.

    A sound test would have to cover those who changed and those who did not, against every earlier reading.
    """
    for column in added_columns(release):
        for earlier in followed_by(release).columns:
            same_source = overlap(origins_of(column), earlier.sources)
            if same_source or (column.settings.reading_of or column.name) == (earlier.reading_of or earlier.name):
                raise InputError(
                    f"columns.{column.name}: reads again what was published as {earlier.name}. The difference would "
                    "show the values of those who changed or left. Remove it, and ask for later outcomes as a model "
                    "or as statistics."
                )


def require_unpublished(release: Release, heading: Callable[[str], str]) -> None:
    """Raise DataError if an added column is a published one under another name, and so escapes that one's rules."""
    for column in added_columns(release):
        for earlier in followed_by(release).columns:
            if overlap(origins_of(column), earlier.sources, heading):
                raise DataError(
                    f"{column.name} would be read from the column from which {earlier.name} was published, and a "
                    "series reads nothing twice. Ask for it to be removed, or correct `columns` in the site's mapping."
                )


def _check_settings(release: Release) -> None:
    view, followed = settings_of(release), followed_by(release)
    if view.private:
        raise InputError("view.follows: a differentially private view follows no other. Remove one of them.")
    for key in SHARED_SETTINGS:
        own, earlier = getattr(view, key), followed.settings.get(key)
        # Earlier labels are copied, so new ones may be rounded where those were not.
        may_differ = (key == "means" and not own) or (key == "bounds" and "cuts" not in (own, earlier))
        if key == "k" and isinstance(earlier, int) and own < earlier:
            if view.refine:
                continue
            raise InputError(
                f"view.k: is {own}, but the view that this one follows has {earlier}. Give it the same, or add "
                "refine = true to cut that view's classes further."
            )
        if own != earlier and not may_differ:
            raise InputError(
                f"view.{key}: is {json.dumps(own)}, but the view that this one follows has {json.dumps(earlier)}. "
                "A follow-up keeps that view's classes, labels and suppliers, so give it the same."
            )


def _check_person(release: Release) -> None:
    followed = followed_by(release)
    if person_of(release) != followed.person:
        had = " and ".join(f"{key} {value}" for key, value in followed.person.items()) or "no [person]"
        raise InputError(
            f"person: the view that this one follows has {had}. Its persons can only be recognised in the same way, "
            "so give the same."
        )
    if release.person is None and followed.has_layer:
        raise InputError(
            "view.follows: that view has a large site's layer and no [person], so rows that are alike may be in two "
            "classes, and nothing says which is whose. A view that may be followed needs [person], or layer = false."
        )
    for earlier in followed.columns if release.person is None else ():
        if earlier.role == "quasi" and earlier.name not in release.columns:
            raise InputError(
                f"columns.{earlier.name}: without [person], a row's class is found from its quasi-identifiers, so a "
                "follow-up can leave none out. Declare it as the earlier release did."
            )


def _check_copied(column: Column, earlier: EarlierColumn) -> None:
    place = f"columns.{column.name}"
    if column.role == "statistic" and definition_of(column) == earlier.definition:
        return  # left out of the view, and read for statistics or a cohort
    if not earlier.present:
        raise InputError(f"{place}: an earlier follow-up left this column out, so it cannot be copied. Remove it.")
    if definition_of(column) != earlier.definition:
        raise InputError(
            f"{place}: is defined differently in the view that this one follows. An earlier column is copied as it "
            "was published, so declare it as it was, or leave it out."
        )
    if column.role != earlier.role:
        raise InputError(f'{place}.role: {earlier.name} was published with role = "{earlier.role}". Give it the same.')
    if rules_of(column) != earlier.rules:
        had = ", ".join(f"{key} = {value}".removesuffix(".0") for key, value in earlier.rules.items()) or "no rule"
        raise InputError(
            f"{place}: {earlier.name} was published with other rules ({had}), and a series keeps them. Give it the "
            "same. A new column's rules go in that column's own table, and not under [view]."
        )


def _check_added(release: Release, column: Column) -> None:
    place = f"columns.{column.name}"
    if column.role == "quasi" and not _has_usual_labels(release):
        raise InputError(
            f'{place}: a follow-up can add a quasi-identifier only with form = "generalized", labels = "hierarchy" '
            'and no bounds = "cuts". No cut is made on it, and the other forms show a class\'s own values.'
        )


def _check_refinement(release: Release) -> None:
    if not _has_usual_labels(release):
        raise InputError(
            'view.refine: only a view with form = "generalized", labels = "hierarchy" and no bounds = "cuts" can be '
            "cut further. Remove refine."
        )
    declared = {column.name for column in release.sensitive}
    for earlier in followed_by(release).columns:
        if earlier.rules and earlier.role == "sensitive" and earlier.name not in declared:
            advice = "Declare it as it was published" if earlier.present else "It was left out for good"
            raise InputError(
                f"view.refine: every new cut must meet the rules of {earlier.name}, which is no sensitive column "
                f"here. {advice}, {'or' if earlier.present else 'so'} remove refine."
            )


def _has_usual_labels(release: Release) -> bool:
    view = settings_of(release)
    return (view.form, view.labels) == ("generalized", "hierarchy") and view.bounds != "cuts"


def _check_groups(release: Release) -> None:
    earlier = {column.name: column for column in followed_by(release).columns}
    seen: dict[str, Group] = {}
    for group in sensitive_groups(release):
        were_in = {earlier[column.name].group if column.name in earlier else None for column in group}
        if len(were_in) > 1:
            raise InputError(
                f"view.together: {names_of(group)} cannot be linked. An earlier column is copied as it was published, "
                "so new columns can be linked only with each other."
            )
        if (was_in := were_in.pop()) and (other := seen.setdefault(was_in, group)) is not group:
            raise InputError(
                f"view.together: {names_of(other + group)} were published together, and are copied so. Make them one "
                "group."
            )
