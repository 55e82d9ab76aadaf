"""A site's node file: where the coordinator is, and each data set with its policy."""

from pathlib import Path
from typing import Any

from pydantic import Field, model_validator

from fedanon.core.members.roster import Name
from fedanon.core.net.settings import Settings
from fedanon.core.spec.model import Strict
from fedanon.party.node.clock import DEFAULT_STEP
from fedanon.party.node.dataset import Dataset
from fedanon.party.node.policy import Policy
from fedanon.party.sources.address import locate
from fedanon.party.sources.mapping import Mapping

# The keys of a policy whose default in `format = 2` is not `Policy`'s own, which are those of format 1.
FORMAT_2_POLICY: dict[str, Any] = {}


class DatasetSettings(Strict):
    source: str = Field(min_length=1, repr=False)
    policy: Policy
    mapping: Mapping | None = None


class SiteSettings(Settings):
    datasets: dict[Name, DatasetSettings] = Field(min_length=1)
    ready_every: float | None = Field(default=None, ge=0.1, le=3600)

    @model_validator(mode="before")
    @classmethod
    def _with_defaults(cls, document: Any) -> Any:
        match document:
            case {"format": 2, "datasets": dict(datasets)}:
                return document | {"datasets": {name: _in_format_2(table) for name, table in datasets.items()}}
        return document

    def served(self, folder: Path) -> dict[str, Dataset]:
        """Paths are relative to the node file's folder."""
        # A federation with a short time-out must not take the wait for a hang.
        step = self.ready_every or min(DEFAULT_STEP, self.timeout / 2)
        return {
            name: Dataset(name, locate(dataset.source, folder), dataset.policy, dataset.mapping, ready_every=step)
            for name, dataset in self.datasets.items()
        }


def _in_format_2(dataset: Any) -> Any:
    """A data set's table with format 2's defaults. One of the wrong shape is left for validation to explain."""
    match dataset:
        case {"policy": dict(policy)}:
            return dataset | {"policy": FORMAT_2_POLICY | policy}
    return dataset
