"""A view from start to end: the ledgers' consent, the entry in each ledger, linking, and then the tree."""

from collections.abc import Callable
from typing import Protocol

from fedanon.core.errors import MemberError
from fedanon.core.parts.base import Published
from fedanon.core.parts.view.admission import Admitted, Ledgered, Proposal, admit
from fedanon.core.parts.view.algorithm import RootRefusal, TreeRows
from fedanon.core.parts.view.algorithms import algorithm_of
from fedanon.core.parts.view.files.write import write_view
from fedanon.core.parts.view.finished import first_fault
from fedanon.core.parts.view.settings import settings_of
from fedanon.core.parts.view.state.classes import MOST_PERSONS, ViewLayout
from fedanon.core.protocol.context import Context
from fedanon.core.protocol.linking.matching import Tokens, match
from fedanon.core.protocol.linking.tally import LinkedTally
from fedanon.core.protocol.tally import RowTally, Tally
from fedanon.core.spec.release import Release

__all__ = ["Admitted", "ViewSite", "admit_view", "make_view", "publish_view", "tally_for"]


class ViewSite(Ledgered, Protocol):
    """A site's side of one view. `fedanon.party.parts.view.SiteView` provides it."""

    @property
    def rows(self) -> TreeRows: ...

    def tokens(self, key: bytes) -> Tokens: ...

    def record(self, proposal: Proposal) -> None:
        """Write the view in the ledger, durably."""

    def settle(self, proposal: Proposal, refused: bool) -> None:
        """Note that the view was opened whole, or refused at the root."""


async def admit_view(ctx: Context, release: Release, site: ViewSite | None) -> Admitted:
    """Ask every ledger. No view is recorded yet, so a refusal here or elsewhere costs nothing."""
    return await admit(ctx.step("ledgers"), release.digest, settings_of(release).algorithm, site)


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
    ctx: Context, release: Release, rows: TreeRows | None, tokens: Callable[[bytes], Tokens] | None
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


async def make_view(ctx: Context, release: Release, tally: Tally, rows: TreeRows | None) -> dict[str, bytes]:
    """The view's files. Every member awaits this, and gets the same bytes."""
    layout = ViewLayout.of(release)
    if rows is not None:
        rows.start(MOST_PERSONS // len(ctx.seating.sites))
    partition = await algorithm_of(release).grow(ctx, layout, tally, rows)
    if fault := first_fault(layout, partition):
        raise MemberError(
            f"{ctx.me} will not sign the view: {fault}. Members that follow the protocol cannot arrive at that, and "
            "all members have seen these counts. Tell every site's officer, and find the member at fault before any "
            "other run."
        )
    if rows is not None:
        rows.finish(partition.classes.nodes)
    return write_view(layout, partition)
