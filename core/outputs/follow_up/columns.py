"""How a follow-up's columns stand to those of the series: copied or added."""

import hashlib
import json

from fedanon.core.outputs.view.settings import settings_of
from fedanon.core.outputs.view.together import Group, sensitive_groups
from fedanon.core.spec.column import Column
from fedanon.core.spec.followed import Followed
from fedanon.core.spec.release import Release
from fedanon.core.spec.spelling import heading_key
from fedanon.core.spec.view import Rules

# These say how cells are spelled, how cuts are chosen or how a column is used, and not what a code stands for.
_NO_PART_OF_MEANING = {"role", "label", "read_from", "outside", "spelling", "weight", "strata", "reading_of"}


def followed_by(release: Release) -> Followed:
    """What a follow-up knows of the series."""
    followed = settings_of(release).follows
    assert followed is not None, "the release is no follow-up"
    return followed


def for_new_persons(release: Release) -> Release:
    """The release by which a follow-up's new persons are a view like any other."""
    return release.with_keys("view", follows=None, refine=False, persons="new")


def definition_of(column: Column) -> str:
    """A digest that two columns share if they make the same codes of the same sources, whatever their names."""
    meaning = column.settings.model_dump(exclude={*_NO_PART_OF_MEANING, *Rules.model_fields}, exclude_defaults=True)
    meaning |= column.context
    sources = list(map(heading_key, column.sources))
    return hashlib.sha256(json.dumps([sources, meaning], sort_keys=True, default=str).encode()).hexdigest()


def rules_of(column: Column) -> dict[str, float | str]:
    """The rules that a column asks for, by key."""
    return column.rules.model_dump(exclude_defaults=True)


def added_columns(release: Release) -> list[Column]:
    """The columns that no earlier view has."""
    earlier = {column.name for column in followed_by(release).columns}
    return [column for column in (*release.quasi, *release.sensitive) if column.name not in earlier]


def read_of_published(release: Release) -> list[Column]:
    """The columns that a view reads of persons who may be in an earlier one, unless a ledger is overridden."""
    view = settings_of(release)
    if view.follows:
        return added_columns(release)
    return [] if view.only_new else [*release.quasi, *release.sensitive]


def has_groups(release: Release, column: Column) -> bool:
    """Whether a column may stand at groups of classes: a follow-up added it, or its classes have been cut since."""
    followed = followed_by(release)
    is_refined = settings_of(release).refine or followed.refined_in > 0
    return followed.added_in(column.name) > 1 or (is_refined and column.role == "sensitive")


def added_groups(release: Release) -> list[Group]:
    """The added sensitive columns, in the groups that are published as linked rows."""
    added = added_columns(release)
    return [group for group in sensitive_groups(release) if group[0] in added]
