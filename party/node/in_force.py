"""The one policy in force at a site: what its running node has read, or else what the node will read when it starts."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from fedanon.core.members.home import Home
from fedanon.core.spec.dictionary import dictionary_of
from fedanon.core.spec.model import Strict
from fedanon.core.storage.files import load_file, validated
from fedanon.party.node.config import SiteSettings
from fedanon.party.node.dataset import Dataset
from fedanon.party.node.presence import FOLDER, presence


class Record(Strict):
    """What a node has read. `is_outdated` says that the files have since been saved with a fault."""

    format: Literal[1] = 1
    settings: dict[str, Any] = Field(repr=False)
    dictionaries: dict[str, dict[str, Any]] = Field(repr=False)  # by data set
    is_outdated: bool = False

    @classmethod
    def of(cls, settings: SiteSettings, datasets: dict[str, Dataset]) -> "Record":
        return cls(
            settings=settings.model_dump(mode="json", by_alias=True, exclude_unset=True),
            dictionaries={name: own.dictionary.document for name, own in datasets.items() if own.dictionary},
        )


def record_path(home: Home) -> Path:
    return home.state / FOLDER / "in-force.json"


@dataclass(frozen=True)
class InForce:
    folder: Path
    settings: SiteSettings
    record: Record | None  # if they come from the running node

    def dataset(self, name: str) -> Dataset:
        held = self.record.dictionaries.get(name) if self.record else None
        return self.settings.dataset(name, self.folder, None if held is None else dictionary_of(held, self.folder))


def in_force(home: Home) -> InForce:
    if presence(home.state) and (path := record_path(home)).exists():
        record = Record.model_validate_json(path.read_bytes())
        return InForce(home.path, validated(SiteSettings, record.settings, str(path)), record)
    return InForce(home.path, load_file(SiteSettings, home.node_file), None)
