"""A view, a charge or a fit that a site has lost, in the form in which another site hands it over."""

from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from fedanon.core.members.roster import Name
from fedanon.core.release import manifest
from fedanon.core.release.load import parse_signed_release
from fedanon.core.spec.model import Strict
from fedanon.core.spec.release import Release
from fedanon.party.books import budget, fits
from fedanon.party.books.budget import Cost
from fedanon.party.books.ledger import Entry
from fedanon.party.books.receipts import Seen

Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
Mark = Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]
# Before the id of a charge that was caught up on. The site has lost what it sent then, so that is no run to retry.
LOST_RUN = b"lost "


class MissedItem(Strict):
    """It has an `entry`, a `charge` or a `fit`. All of it was known to every site of its run."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    format: Literal[1] = 1
    dataset: Name
    digest: Digest  # of the release
    marks: dict[Name, Mark]
    entry: Entry | None = None
    charge: Cost | None = None
    fit: fits.Entry | None = None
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
        paid = self.charge or self.fit
        return self.entry.name if self.entry else paid.release if paid else ""


def charges_and_fits(state: Path) -> list[Seen]:
    """Those of every data set. Unlike a view, they do not say with which sites they were made."""
    return [*budget.release_names(state), *fits.release_names(state)]
