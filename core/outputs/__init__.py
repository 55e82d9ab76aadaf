"""The kinds of output that a release can have. Each is a folder here, and one entry of `KINDS`."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from fedanon.core.outputs.base import Output
from fedanon.core.spec.keys import OutputKeys
from fedanon.core.spec.release import Release

Wanted = TypeVar("Wanted", bound=Output[Any, Any])


@dataclass(frozen=True)
class Kind:
    """Classes are named as "module:Class", so that a release imports only the outputs that it has.

    A release has the output if its file has the `table` or, where kinds share a table, if `asked` says so.
    """

    table: str
    output: str  # its `Output`
    at_site: str = "fedanon.party.outputs.base:AtSite"  # its `AtSite`. This one gives it rows and the budget
    asked: Callable[[Release], bool] | None = None

    @property
    def keys(self) -> OutputKeys:
        """`KEYS` of the settings.py beside its `Output`."""
        keys: OutputKeys = pkgutil.resolve_name(f"{self.output.rpartition('.')[0]}.settings:KEYS")
        return keys

    def is_in(self, release: Release) -> bool:
        return self.asked(release) if self.asked else self.table in release.document

    def of(self, release: Release) -> Output[Any, Any]:
        output: Output[Any, Any] = pkgutil.resolve_name(self.output)(release)
        return output


# In the order in which they are published, which the log of openings keeps.
KINDS = [
    Kind(
        "view",
        "fedanon.core.outputs.view.output:ViewOutput",
        "fedanon.party.outputs.view.output:ViewAtSite",
        lambda one: bool(one.view and not one.view.private and not one.view.follows),
    ),
    Kind(
        "view",
        "fedanon.core.outputs.follow_up.output:FollowUpOutput",
        "fedanon.party.outputs.follow_up.output:FollowUpAtSite",
        lambda one: bool(one.view and one.view.follows),
    ),
    Kind(
        "view",
        "fedanon.core.outputs.private_view.output:PrivateViewOutput",
        "fedanon.party.outputs.private_view:PrivateViewAtSite",
        lambda one: bool(one.view and one.view.private),
    ),
    Kind(
        "statistics",
        "fedanon.core.outputs.statistics.output:StatisticsOutput",
        "fedanon.party.outputs.statistics:StatisticsAtSite",
    ),
    Kind(
        "synthetic",
        "fedanon.core.outputs.synthetic.output:SyntheticOutput",
        "fedanon.party.outputs.statistics:LinkableAtSite",
    ),
    Kind("model", "fedanon.core.outputs.models.output:ModelOutput", "fedanon.party.outputs.models.output:ModelsAtSite"),
]


def outputs_of(release: Release) -> list[Output[Any, Any]]:
    """The release's outputs, in the order in which they are published."""
    return [kind.of(release) for kind in KINDS if kind.is_in(release)]


def seated(release: Release, sites: int, four_seats: bool) -> Release:
    """The release as it is made among so many sites and seats. Raises InputError if it cannot be. Its digest stays."""
    for kind in (kind for kind in KINDS if kind.is_in(release)):
        before, release = release.tables[kind.table], kind.of(release).seated(sites, four_seats)
        if release.tables[kind.table] != before:
            kind.of(release).check()
    return release


def output_of(release: Release, wanted: type[Wanted]) -> Wanted | None:
    """For code that is by its nature about one output: the release's, if it has it."""
    return next((output for output in outputs_of(release) if isinstance(output, wanted)), None)


def enters_ledger(release: Release) -> bool:
    """Whether one of its outputs is entered in the ledger of views."""
    return any(output.demands.in_ledger for output in outputs_of(release))


def has_fits(release: Release) -> bool:
    """Whether it counts against the sites' number of fits."""
    return any(output.demands.fits for output in outputs_of(release))


def is_count(release: Release) -> bool:
    """Whether it asks to draw on the sites' allowances. No cell can stop it, so its failure holds nothing up."""
    return all(output.demands.on_allowance for output in outputs_of(release))
