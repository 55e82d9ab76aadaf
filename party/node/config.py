"""A site's node file: where the coordinator is, and each data set with its policy."""

from pathlib import Path

from pydantic import Field

from fedanon.core.members.roster import Name
from fedanon.core.net.settings import Settings
from fedanon.core.spec.model import Strict
from fedanon.party.node.dataset import Dataset
from fedanon.party.node.policy import Policy
from fedanon.party.sources.address import locate
from fedanon.party.sources.mapping import Mapping


class DatasetSettings(Strict):
    source: str = Field(min_length=1, repr=False)
    policy: Policy
    mapping: Mapping | None = None


class SiteSettings(Settings):
    datasets: dict[Name, DatasetSettings] = Field(min_length=1)

    def served(self, folder: Path) -> dict[str, Dataset]:
        """Paths are relative to the node file's folder."""
        return {
            name: Dataset(name, locate(dataset.source, folder), dataset.policy, dataset.mapping)
            for name, dataset in self.datasets.items()
        }
