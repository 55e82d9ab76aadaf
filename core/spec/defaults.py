"""The defaults that `format = 2` changes in a release file.

They are written into the release when its file is read. So what the sites approve and sign holds each value, and
in the travelling form a key that is absent always means what it does in format 1. A later change to this table
therefore changes no manifest, and no request that is under way.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fedanon.core.errors import InputError
from fedanon.core.spec.release import Release


@dataclass(frozen=True)
class Default:
    """`value` gets the release as its file states it. It returns None where the key does not apply.

    It raises InputError where the file must choose.
    """

    table: str
    key: str
    value: Callable[[Release], Any]


def _by_cuts(release: Release) -> bool:
    return release.view is not None and release.view.private is None


def _randomness(release: Release) -> float | None:
    """Under a rule on sensitive values, a cut that was not taken hints at those values, so more jitter is worth it."""
    if not _by_cuts(release):
        return None
    return 1 if any(column.rules.asked for column in release.sensitive) else 0.125


def _means(release: Release) -> bool | None:
    view = release.view
    return view.form == "generalized" and view.bounds == "tight" if view and _by_cuts(release) else None


def _together(release: Release) -> None:
    """Neither choice is safe to assume: one discloses more, and the other silently breaks an analysis."""
    if _by_cuts(release) and len(names := [column.name for column in release.sensitive]) > 1:
        raise InputError(
            f"view.together: with several sensitive columns ({', '.join(names)}), say which are published as linked "
            "rows. Write together = [] to publish each column's counts apart, which is safer. Or name the groups that "
            f"an analysis needs side by side, as in together = {json.dumps([names[:2]], ensure_ascii=False)}: whoever "
            "knows one of a person's values in a group may then find their row, and read the others."
        )


FORMAT_2 = [
    Default("view", "algorithm", lambda release: 2 if _by_cuts(release) else None),
    Default("view", "randomness", _randomness),
    Default("view", "means", _means),
    Default("view", "together", _together),
]


def with_defaults(release: Release) -> dict[str, Any]:
    """The release's document, with format 2's default for each key that it leaves out."""
    document = dict(release.document)
    for default in FORMAT_2:
        table = document.get(default.table)
        if table is not None and default.key not in table and (value := default.value(release)) is not None:
            document[default.table] = table | {default.key: value}
    return document
