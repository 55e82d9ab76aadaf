"""A view from start to end: the ledgers' consent, the entry in each ledger, linking, and then the tree."""

from collections.abc import Callable
from typing import Protocol

from fedanon.core.parts.base import Published
from fedanon.core.parts.view.admission import Admitted, Ledgered, Proposal, admit
from fedanon.core.parts.view.v1.run import ALGORITHM, RootRefusal, SiteRows, make_view
from fedanon.core.protocol.context import Context
from fedanon.core.protocol.linking.matching import Tokens, match
from fedanon.core.protocol.linking.tally import LinkedTally
from fedanon.core.protocol.tally import RowTally, Tally
from fedanon.core.spec.release import Release

__all__ = ["Admitted", "admit_view", "publish_view"]


class ViewSite(Ledgered, Protocol):
    """A site's side of one view. `fedanon.party.parts.view.SiteView` provides it."""

    @property
    def rows(self) -> SiteRows: ...

    def tokens(self, key: bytes) -> Tokens: ...

    def record(self, proposal: Proposal) -> None:
        """Write the view in the ledger, durably."""

    def settle(self, proposal: Proposal, refused: bool) -> None:
        """Note that the view was opened whole, or refused at the root."""


async def admit_view(ctx: Context, release: Release, site: ViewSite | None) -> Admitted:
    """Ask every ledger. No view is recorded yet, so a refusal here or elsewhere costs nothing."""
    return await admit(ctx.step("ledgers"), release.digest, ALGORITHM, site)


async def publish_view(ctx: Context, release: Release, site: ViewSite | None, admitted: Admitted) -> Published:
    proposal, rows = admitted.proposal, site.rows if site else None
    if site is not None and proposal is not None:
        site.record(proposal)
    try:
        tally = await tally_for(ctx, release, rows, site.tokens if site else None)
        files = await make_view(ctx, release, tally, rows)
    except RootRefusal:
        if site is not None and proposal is not None:
            site.settle(proposal, refused=True)
        # The first member to leave ends the run for all, and a site that missed the refusal would count the view.
        await ctx.step("ledger").exchange(b"", ctx.seating.members, 0)
        raise
    if site is not None and proposal is not None:
        site.settle(proposal, refused=False)
    overrides = [{"site": name, "reason": reason} for name, reason in admitted.overrides.items()]
    return Published(files, {"overrides": overrides} if overrides else {})


async def tally_for(
    ctx: Context, release: Release, rows: SiteRows | None, tokens: Callable[[bytes], Tokens] | None
) -> Tally:
    """Link persons if the release asks for it, and return the way to count them."""
    assert release.view is not None
    sites, insiders = len(ctx.seating.sites), release.view.insiders
    if not release.linked:
        return RowTally(sites, insiders, rows)
    ctx.progress("Linking persons across sites")
    only_new = release.view.persons == "new"
    matching = await match(ctx.step("link"), tokens, insiders, only_new)
    return LinkedTally(sites, insiders, only_new, matching, rows)
