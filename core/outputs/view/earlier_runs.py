"""A view that was run before: one that stopped is finished from the stored rows, and a finished one is handed over."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from pydantic import Field

from fedanon.core.errors import MemberError, RefusedError
from fedanon.core.outputs.base import SEATS
from fedanon.core.outputs.view.admission import DIGEST_BYTES, joint_digest
from fedanon.core.outputs.view.files.read import VIEW_FILES
from fedanon.core.outputs.view.ids import LOCAL_IDS
from fedanon.core.outputs.view.log.record import MOST_SEATS, ViewRecord
from fedanon.core.outputs.view.log.view_log import REPEAT_WITHOUT_FACTS, names_questions, view_lines
from fedanon.core.protocol.context import OPENED, Context
from fedanon.core.protocol.roll_call import Answer, roll_call

_LARGEST_FILE = 2**32
_PARTS = (*VIEW_FILES, OPENED, LOCAL_IDS)
_NOTHING_LEFT = (
    "The ledger of views has this view, but neither do two members have its log nor two sites their signed copies. "
    "Making it again could give other classes. If it was finished, put the copies back in the sites' releases folders. "
    "If it had stopped, restore state/views, or abandon it with `fedanon ledger DIR --abandon VIEW`."
)


class RunBefore(Protocol):
    """What a later run of a view asks of a site."""

    def stopped_view(self, sites: tuple[str, ...]) -> str | None:
        """The id of the oldest view of this release among these sites that was begun and not delivered."""

    def use_stored(self, view: str) -> bytes:
        """Go on with the rows stored for that view, if there are any.

        Returns zeros if the export still gives those rows, and else random bytes.
        """

    @property
    def runs_entered(self) -> int:
        """0 unless the admitted view is in the ledger already. Then, how many views its release has there."""

    def signed_copies(self) -> Iterator[tuple[Mapping[str, bytes], Mapping[str, Any]]]:
        """The files and notes of each of its own copies of the admitted release, with SEATS among the notes."""


async def take_up_stopped(ctx: Context, site: RunBefore | None) -> bool:
    """Awaited by every member. Returns whether a stopped view is taken up though an export has changed since.

    One site's word is enough, since a run can stop after some sites have seen it end, or before all have entered it.
    Admission then compares the joint digest of the rows, so other rows do not pass as that view's. Against a site that
    forges its part of it, each also compares its own with the one that it gave then.
    """
    sites, members = ctx.seating.sites, ctx.seating.members
    own = site.stopped_view(sites) if site else None
    said = await ctx.exchange(bytes.fromhex(own or ""), members, DIGEST_BYTES)
    stopped = next((said[name] for name in sites if said[name]), None)
    if stopped is None:
        return False
    if site is None:
        answer = await ctx.receive_bytes(sites[0], 1)
        if answer not in (b"\0", b"\1"):
            raise MemberError(f"{sites[0]} sent an answer that cannot be read. Check that all run the same version.")
    else:
        # The joint digest hides which site's bytes were not zeros.
        answer = bytes([int(await joint_digest(ctx, site.use_stored(stopped.hex())), 16) != 0])
        for member in members if ctx.me == sites[0] else ():
            if member not in sites:
                await ctx.send_bytes(member, answer)
    await ctx.confirm({sites[0]: answer}, members)
    return answer == b"\1"


@dataclass(frozen=True)
class Made:
    """All that making a view gives: its files, its lines of the log, and whether the ids looked local."""

    parts: Mapping[str, bytes]
    seats: int = MOST_SEATS  # of a signed copy: those whose guarantee it has

    @classmethod
    def of(cls, files: Mapping[str, bytes], log: bytes, ids_look_local: bool) -> "Made":
        own = {name: data for name, data in files.items() if name in VIEW_FILES}
        return cls(own | {OPENED: log, LOCAL_IDS: b"!" * ids_look_local})

    @classmethod
    def in_copy(cls, files: Mapping[str, bytes], notes: Mapping[str, Any]) -> "Made":
        lines = view_lines(files[OPENED])
        log = b"".join(lines) if names_questions(lines) else REPEAT_WITHOUT_FACTS
        return cls(cls.of(files, log, bool(notes.get(LOCAL_IDS))).parts, notes[SEATS])

    @property
    def files(self) -> dict[str, bytes]:
        return {name: self.parts[name] for name in VIEW_FILES if self.parts.get(name)}

    @property
    def digest(self) -> str:
        digests = (hashlib.sha256(self.parts.get(name, b"")).digest() for name in _PARTS)
        return hashlib.sha256(b"".join(digests)).hexdigest()


class _Has(Answer):
    is_entered: bool = False
    log: bool = False
    drawn_in: str = Field(default="", max_length=64)
    files: str = Field(default="", max_length=64)
    copy_of_files: bool = False
    seats: int = Field(default=MOST_SEATS, ge=3, le=MOST_SEATS)  # the fewest on which it was worked on


@dataclass(frozen=True)
class Earlier:
    """What is left of a view's earlier runs. With a `holder`, the view is finished, and that site hands it over."""

    seats: int  # the fewest on which any part of it is made, this run's too
    has_seeds: bool = False  # every trustee has those of one draw, for these very seats
    holder: str | None = None
    lacking: tuple[str, ...] = ()
    digest: str = ""
    own_copy: Made | None = None

    async def handed_over(self, ctx: Context) -> Made:
        """Awaited by every member. Nothing is computed or opened."""
        assert self.holder is not None
        if ctx.me not in self.lacking:
            assert self.own_copy is not None
            for member in self.lacking if ctx.me == self.holder else ():
                for name in _PARTS:
                    await ctx.send_bytes(member, self.own_copy.parts.get(name, b""))
            return self.own_copy
        made = Made({name: await ctx.receive_bytes(self.holder, _LARGEST_FILE) for name in _PARTS})
        if made.digest != self.digest:
            raise ctx.failed_check(f"{self.holder} sent other files than the sites had signed", [self.holder])
        return made


async def find_earlier(ctx: Context, site: RunBefore | None, record: ViewRecord) -> Earlier:
    """Awaited by every member. One member's word never decides: it could make files up, or deny a log."""
    kept, sites = record.read(), ctx.seating.sites
    copy = _own_copy(site, kept.files) if site and site.runs_entered else None
    own = _Has(
        is_entered=bool(site and site.runs_entered),
        log=record.exists,
        drawn_in=kept.drawn_in if kept.seeds and tuple(kept.seats) == ctx.trustees else "",
        files=copy.digest if copy else kept.files,
        copy_of_files=copy is not None,
        seats=min(kept.fewest_seats, copy.seats if copy else MOST_SEATS),
    )
    has = await roll_call(ctx, _Has, lambda: own)
    seats = min(len(ctx.trustees), *(theirs.seats for theirs in has.values()))
    [(digest, naming)] = Counter(has[name].files for name in sites if has[name].files).most_common(1) or [("", 0)]
    holders = [name for name in sites if has[name].copy_of_files and has[name].files == digest]
    if naming >= 2 and holders:
        lacking = tuple(member for member in has if member not in holders)
        return Earlier(seats, holder=holders[0], lacking=lacking, digest=digest, own_copy=copy)
    if any(has[name].is_entered for name in sites) and sum(theirs.log for theirs in has.values()) < 2:
        raise RefusedError(_NOTHING_LEFT)
    draws = {has[trustee].drawn_in for trustee in ctx.trustees}
    return Earlier(seats, has_seeds=len(draws) == 1 and "" not in draws)


def _own_copy(site: RunBefore, digest: str) -> Made | None:
    """Without a record of the files, only the copy of a release that made one view is known to be this view's."""
    copies = (Made.in_copy(*copy) for copy in site.signed_copies()) if digest or site.runs_entered == 1 else ()
    return next((copy for copy in copies if not digest or copy.digest == digest), None)
