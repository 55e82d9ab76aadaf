"""The kinds of output that a release can have. Each is a folder here, and one entry of `KINDS`."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fedanon.core.outputs.base import Output
from fedanon.core.spec.release import Release


@dataclass(frozen=True)
class Kind:
    """`part` names a `Output` as "module:Class", so that a release imports only the parts that it has.

    A release has the part if its file has the `table` or, where two kinds share a table, if `asked` says so.
    """

    table: str
    part: str
    asked: Callable[[Release], bool] | None = None

    def is_in(self, release: Release) -> bool:
        return self.asked(release) if self.asked else self.table in release.document


# In the order in which they are published, which the log of openings keeps.
KINDS = [
    Kind(
        "view",
        "fedanon.core.outputs.view.output:ViewOutput",
        lambda one: bool(one.view and not one.view.private and not one.view.follows),
    ),
    Kind(
        "view", "fedanon.core.outputs.follow_up.output:FollowUpOutput", lambda one: bool(one.view and one.view.follows)
    ),
    Kind(
        "view",
        "fedanon.core.outputs.private_view.output:PrivateViewOutput",
        lambda one: bool(one.view and one.view.private),
    ),
    Kind(
        "statistics", "fedanon.core.outputs.statistics.output:StatisticsOutput", lambda one: one.statistics is not None
    ),
    Kind("synthetic", "fedanon.core.outputs.synthetic.output:SyntheticOutput", lambda one: one.synthetic is not None),
]


def outputs_of(release: Release) -> list[Output[Any, Any]]:
    """The release's parts, in the order in which they are published."""
    return [pkgutil.resolve_name(kind.part)(release) for kind in KINDS if kind.is_in(release)]
