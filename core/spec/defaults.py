"""The defaults that `format = 2` changes in a release file.

They are written into the release when its file is read. So what the sites approve and sign holds each value, and
in the travelling form a key that is absent always means what it does in format 1. A later change to this table
therefore changes no manifest, and no request that is under way.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fedanon.core.spec.release import Release


@dataclass(frozen=True)
class Default:
    """`value` gets the release as its file states it. It returns None where the key does not apply."""

    table: str
    key: str
    value: Callable[[Release], Any]


def _by_cuts(release: Release) -> bool:
    return release.view is not None and release.view.private is None


FORMAT_2 = [
    Default("view", "algorithm", lambda release: 1 if _by_cuts(release) else None),
]


def with_defaults(release: Release) -> dict[str, Any]:
    """The release's document, with format 2's default for each key that it leaves out."""
    document = dict(release.document)
    for default in FORMAT_2:
        table = document.get(default.table)
        if table is not None and default.key not in table and (value := default.value(release)) is not None:
            document[default.table] = table | {default.key: value}
    return document
