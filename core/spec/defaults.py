"""The defaults of a release, and the choices that it must make.

They are written into the release whenever it is read, from a file or as it travels. So what the sites approve and sign
holds each value, and a later change to this table changes the meaning of no manifest.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fedanon.core.errors import InputError
from fedanon.core.spec.release import Release

FORMAT = 2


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


def _confirm(release: Release) -> None:
    if release.linked and not release.match:
        raise InputError(
            'person.confirm: with scope = "federation", name columns that a person has at every site, as in '
            'confirm = ["dob", "sex"]. They test that the ids are shared. confirm = [] waives the test.'
        )


DEFAULTS = [
    Default("person", "confirm", _confirm),
    # It chooses nothing. Ledgers know a release by its digest, which has this key in it.
    Default("view", "algorithm", lambda release: 2 if _by_cuts(release) else None),
    Default("view", "randomness", _randomness),
    Default("view", "means", _means),
    Default("view", "together", _together),
]


def with_defaults(release: Release) -> dict[str, Any]:
    """The release's document, with the default for each key that it leaves out. Its `format` changes none."""
    if release.view and release.view.algorithm != 2:
        raise InputError("view.algorithm: there is only one algorithm now. Delete this line.")
    document: dict[str, Any] = release.document | {"format": FORMAT}
    for default in DEFAULTS:
        table = document.get(default.table)
        if table is not None and default.key not in table and (value := default.value(release)) is not None:
            document[default.table] = table | {default.key: value}
    return document
