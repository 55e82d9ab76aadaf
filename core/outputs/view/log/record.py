"""What a member keeps of one view, in state/views/: its log, a trustee's seeds, and a digest of its files.

None of it depends on the members' keys or on the algorithm, so a stopped view goes on when those have changed.
"""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import Field

from fedanon.core.errors import MemberError
from fedanon.core.outputs.view.log.facts import Asked, Fact
from fedanon.core.outputs.view.log.view_log import ViewLog
from fedanon.core.protocol.checkpoint import LogFile, make_folder
from fedanon.core.protocol.context import Context
from fedanon.core.protocol.resuming import agree_on_log
from fedanon.core.spec.model import Strict
from fedanon.core.storage.files import load_file, save_file

MOST_SEATS = 4


class Kept(Strict):
    """Its format is that of the whole folder. Bytes are in hexadecimal."""

    format: Literal[1] = 1
    own_rows: str = ""  # at a site, a keyed digest of the rows that it gave
    seats: list[str] = Field(default=[])  # the trustees under whom the view was last run
    fewest_seats: int = MOST_SEATS  # in any run that worked on it
    drawn_in: str = ""  # the run in which the seeds were drawn
    seeds: list[str] = Field(default=[], repr=False)  # a trustee's
    files: str = ""  # a digest of the view's files, once the tree is whole


@dataclass(frozen=True)
class ViewRecord:
    state: Path
    view: str  # its id in the ledgers

    @property
    def exists(self) -> bool:
        return self._kept.exists()

    def read(self) -> Kept:
        return load_file(Kept, self._kept) if self.exists else Kept()

    def change(self, **changes: object) -> None:
        """On disk when this returns."""
        make_folder(self._folder)
        save_file(self._kept, self.read().model_copy(update=changes))

    async def take_up_log(self, ctx: Context) -> ViewLog:
        """Awaited by every member: the log as far as two of them share it. What is added goes to disk."""
        file = LogFile(self._folder / "log")
        own = file.read()
        agreed = await agree_on_log(ctx, own, self.view.encode(), is_agreed=True)
        shared = sum(one == other for one, other in zip(own.chain[1:], agreed.chain[1:], strict=False))
        asked = [Fact.read(line)[1].question for record in own.records[shared:] for line in record.splitlines()]
        if Asked.CUT in asked and Asked.SIZE in asked[asked.index(Asked.CUT) :]:
            raise MemberError(
                f"Only {ctx.me} still has some of this view's cuts whose sides were counted, and cutting those classes "
                "again could cross them. Restore state/views at another member, or have the officers abandon the view."
            )
        file.replace(agreed)

        def keep(record: bytes, is_urgent: bool) -> None:
            file.append(record, is_urgent)
            if ctx.run.checkpoint:
                ctx.run.checkpoint.note_progress()

        return ViewLog(agreed.records, keep)

    def discard(self) -> None:
        """For a view that was refused at its root, and so does not count."""
        shutil.rmtree(self._folder, ignore_errors=True)

    @property
    def _folder(self) -> Path:
        return self.state / "views" / self.view

    @property
    def _kept(self) -> Path:
        return self._folder / "view.json"
