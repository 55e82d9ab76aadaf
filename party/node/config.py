"""A site's node file: where the coordinator is, and each data set with its policy."""

from pathlib import Path

from pydantic import Field

from fedanon.core.members.home import Home
from fedanon.core.members.roster import Name
from fedanon.core.net.settings import Settings
from fedanon.core.spec.dictionary import Dictionary, load_dictionary
from fedanon.core.spec.model import Strict
from fedanon.party.books.patients import Patients
from fedanon.party.node.dataset import DEFAULT_STEP, Dataset
from fedanon.party.node.mail import Mail
from fedanon.party.node.policy import Policy
from fedanon.party.sources.mapping import Mapping, locate


class DatasetSettings(Strict):
    source: str = Field(min_length=1, repr=False)
    policy: Policy
    dictionary: str | None = Field(default=None, min_length=1)
    mapping: Mapping | None = None


class SiteSettings(Settings):
    datasets: dict[Name, DatasetSettings] = Field(min_length=1)
    ready_every: float | None = Field(default=None, ge=0.1, le=3600)
    mail: Mail | None = None

    def served(self, folder: Path) -> dict[str, Dataset]:
        """Paths are relative to the node file's folder."""
        return {name: self.dataset(name, folder) for name in self.datasets}

    def dataset(self, name: str, folder: Path, dictionary: Dictionary | None = None) -> Dataset:
        """One data set with its dictionary, which is read unless it is given. Its source is not opened."""
        own = self.datasets[name]
        if own.dictionary and not dictionary:
            dictionary = load_dictionary(folder / own.dictionary.replace("\\", "/"))
        # A federation with a short time-out must not take the wait for a hang.
        step = self.ready_every or min(DEFAULT_STEP, self.timeout / 2)
        return Dataset(
            name,
            locate(own.source, folder),
            own.policy,
            (own.mapping or Mapping()).located(folder).remembering(Patients(Home(folder).state, name).remember),
            ready_every=step,
            dictionary=dictionary,
            mail=self.mail,
        )

    def warnings(self) -> list[str]:
        """What the node file lacks, a line each, for the node's start."""
        bare = ", ".join(name for name, own in self.datasets.items() if not own.dictionary)
        return [f"No dictionary is set for {bare}, so every release of it waits for an officer."] if bare else []
