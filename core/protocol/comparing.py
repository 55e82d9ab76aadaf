"""Before any data is read, the sites compare their books, so that one which was restored from a backup is noticed.

Each site tells each other one of what the two did together, and the sizes of all its views of the data set. A site
that is *behind* is handed what it lacks, and every run is refused until its officer has caught up. No row and no id is
part of that.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

from fedanon.core.errors import RefusedError
from fedanon.core.protocol.context import Context

_LONGEST_SUMMARY, _LARGEST_ITEM = 2**24, 2**32
_BEHIND = b"behind"


class SiteHistory(Protocol):
    """A site's side of the comparison, for one run. `fedanon.party.node.history.Comparison` provides it."""

    def summaries(self) -> Mapping[str, bytes]:
        """For each other site, a list of their common views and charges."""

    def is_behind(self, summaries: Mapping[str, bytes]) -> bool:
        """Given the other sites' lists."""

    def wanted_from(self, teller: str) -> Sequence[int]:
        """The places in that site's list of the items that are still lacking."""

    def item_for(self, other: str, place: int) -> bytes:
        """One item in full, with the signed release if there is one."""

    def hear(self, teller: str, place: int, item: bytes) -> None: ...

    def keep_missed(self) -> None:
        """All has been heard, and now waits for the officer."""

    def begin(self) -> None:
        """Nobody is behind, so note that this run begins."""

    def finish(self, copy: Path) -> None:
        """The site has kept its copy of the signed release."""


async def compare_books(ctx: Context, history: SiteHistory | None) -> None:
    """Awaited by every member. All go on, or all raise the same refusal."""
    others = [site for site in ctx.seating.sites if site != ctx.me]
    is_behind = False
    if history is not None:
        for other, summary in history.summaries().items():
            await ctx.send_bytes(other, summary)
        is_behind = history.is_behind({other: await ctx.receive_bytes(other, _LONGEST_SUMMARY) for other in others})
    said = await ctx.step("verdict").exchange(_BEHIND * is_behind, ctx.seating.members, len(_BEHIND))
    if not (behind := [site for site in ctx.seating.sites if said[site]]):
        if history is not None:
            history.begin()
        return
    for site in behind if history is not None else ():
        assert history is not None
        await _hand_over(ctx.step(f"for {site}"), history, site)
    # The first member to leave ends the run for all.
    await ctx.step("heard").exchange(b"", ctx.seating.members, 0)
    raise RefusedError(
        f"The books at {', '.join(behind)} are behind: they lack views or charges of which the other sites know, as "
        "after a restore from a backup. Nothing was read, and no override can help. The officer there must catch up, "
        "in the console or with `fedanon ledger DIR --catch-up`. Then launch the release again."
    )


async def _hand_over(ctx: Context, history: SiteHistory, behind: str) -> None:
    """The site that is behind asks the others in turn, so that it is sent a large release only once."""
    if ctx.me != behind:
        wanted = await ctx.receive_bytes(behind, _LONGEST_SUMMARY)
        for place in dict.fromkeys(int.from_bytes(wanted[at : at + 4]) for at in range(0, len(wanted), 4)):
            await ctx.send_bytes(behind, history.item_for(behind, place))
        return
    for teller in (site for site in ctx.seating.sites if site != ctx.me):
        places = history.wanted_from(teller)
        await ctx.send_bytes(teller, b"".join(place.to_bytes(4) for place in places))
        for place in places:
            history.hear(teller, place, await ctx.receive_bytes(teller, _LARGEST_ITEM))
    history.keep_missed()
