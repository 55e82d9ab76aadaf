"""A view or a charge that a site has lost, in the form in which another site hands it over."""

from functools import cached_property
from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from fedanon.core.members.roster import Name
from fedanon.core.release import manifest
from fedanon.core.release.load import parse_signed_release
from fedanon.core.spec.model import Strict
from fedanon.core.spec.release import Release
from fedanon.party.books.budget import Cost
from fedanon.party.books.ledger import Entry

Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
Mark = Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]
# Before the id of a charge that was caught up on. The site has lost what it sent then, so that is no run to retry.
LOST_RUN = b"lost "


class MissedItem(Strict):
    """It has an `entry` or a `charge`. All of it was known to every site of its run."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    format: Literal[1] = 1
    dataset: Name
    digest: Digest  # of the release
    marks: dict[Name, Mark]
    entry: Entry | None = None
    charge: Cost | None = None
    time: str = Field(pattern=r"^[0-9T:+-]{1,40}$")
    canonical: bytes = b""  # the release, if it has a view and the teller has it
    files: dict[Annotated[str, Field(pattern=manifest.FILE_NAME)], bytes] = Field(default={})  # the signed copy
    # The receiver sets these two.
    teller: str = ""
    is_signed: bool = False  # the copy bears a signature that the teller could not have made

    @cached_property
    def release(self) -> Release | None:
        return parse_signed_release(self.canonical) if self.canonical else None

    @property
    def name(self) -> str:
        return self.entry.name if self.entry else self.charge.release if self.charge else ""
