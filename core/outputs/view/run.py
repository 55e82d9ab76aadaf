"""A view from start to end: the ledgers' consent, the entry in each ledger, linking, and then the tree."""

import logging
from collections.abc import Awaitable, Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

from numpy.typing import NDArray

from fedanon.core.errors import MemberError
from fedanon.core.outputs.base import Published
from fedanon.core.outputs.view.admission import Admitted, Ledgered, admit
from fedanon.core.outputs.view.algorithm import RootRefusal, TreeRows
from fedanon.core.outputs.view.algorithms import algorithm_of
from fedanon.core.outputs.view.files.write import write_view
from fedanon.core.outputs.view.finished import first_fault
from fedanon.core.outputs.view.ids import LOCAL_IDS, STORED_ROWS, not_shared, warnings_from
from fedanon.core.outputs.view.retry import Retrying, take_up_stopped
from fedanon.core.outputs.view.settings import settings_of
from fedanon.core.outputs.view.state.classes import MOST_PERSONS, ViewLayout
from fedanon.core.outputs.view.supply import supply_order
from fedanon.core.protocol.context import Context
from fedanon.core.protocol.history import History
from fedanon.core.protocol.linking.confirm import ids_disagree, looks_local
from fedanon.core.protocol.linking.keys import ByKeys
from fedanon.core.protocol.linking.matching import BY_ID, Linker, Tokens, match
from fedanon.core.protocol.linking.stored_weights import StoredWeights
from fedanon.core.protocol.linking.tally import Groups, LinkedTally
from fedanon.core.protocol.model import model_of
from fedanon.core.protocol.tally import Tally
from fedanon.core.spec.release import Release

log = logging.getLogger("fedanon")

__all__ = ["Admitted", "ViewSite", "admit_view", "conclude_view", "make_view", "publish_view", "tally_for"]

Maker = Callable[[Context, Release, Tally, TreeRows | None], Awaitable[dict[str, bytes]]]


class ViewSite(Ledgered, Retrying, Protocol):
    """A site's side of one view. `fedanon.party.outputs.view.site.SiteView` provides it."""

    @property
    def rows(self) -> TreeRows: ...

    @property
    def numbering(self) -> str:
        """Where the site's ids start counting, or empty if they are no counter."""

    @property
    def followed_view(self) -> str:
        """The ledger's id of the view that this one follows. It is empty for a first view, and at a site that joins."""

    def tokens(self, key: bytes) -> Tokens: ...

    def confirming_tokens(self, key: bytes) -> NDArray[Any]: ...

    def store(self) -> None:
        """Keep the admitted view's rows, durably."""

    def record(self) -> None:
        """Write the admitted view in the ledger, durably."""

    def store_classes(self) -> None:
        """Keep each row's class beside it, once the tree is whole."""

    def settle(self, refused: bool) -> None:
        """Note that the view was delivered, or refused at the root."""

    def forget_refused(self) -> None:
        """Erase the rows of a view that no longer counts."""


async def admit_view(ctx: Context, release: Release, site: ViewSite | None, state: Path | None = None) -> Admitted:
    """Ask every ledger, and test the ids. No view is recorded yet, so a refusal here or elsewhere costs nothing.

    `state` is the member's own folder, in which a run of four seats keeps what later runs are held to.
    """
    supply_order(release, ctx.seating.sites)  # refuses a name that is no site's
    from_stored_rows = await take_up_stopped(ctx.step("stopped"), site)
    admitted = await admit(ctx.step("ledgers"), release.digest, settings_of(release).algorithm, site)
    person, tokens = release.person, site.confirming_tokens if site else None
    if person and person.confirm and await ids_disagree(ctx.step("confirm"), tokens):
        raise not_shared(person)
    view, followed = admitted.proposal.id if admitted.proposal else "", site.followed_view if site else ""
    if stored := await model_of(ctx).stored_weights(ctx, state, view, followed):
        admitted = _with_memory(ctx, release, site, admitted, stored)
    return replace(admitted, from_stored_rows=from_stored_rows)


def _with_memory(
    ctx: Context, release: Release, site: ViewSite | None, admitted: Admitted, stored: StoredWeights
) -> Admitted:
    """Find what this member has kept of the view's earlier runs, to which this one is held."""
    history = History(stored.state, stored.view)
    # A site that answers last can choose the joint digest of the rows, and so pass today's off as an earlier view's.
    if site is not None and not history.bind("own rows", site.rows_digest()):
        raise ctx.failed_check("a site gave a false digest, to pass this view off as an earlier one", ctx.seating.sites)
    return replace(admitted, history=history, keeping=stored if release.linked else None)


async def publish_view(
    ctx: Context, release: Release, site: ViewSite | None, admitted: Admitted, make: Maker | None = None
) -> Published:
    """The view stays "started" in the ledgers, since the run may yet stop before it is signed.

    A follow-up gives its own `make`, in place of `make_view`.
    """
    ctx = ctx.with_sites(supply_order(release, ctx.seating.sites)).with_history(admitted.history)
    rows = site.rows if site else None
    if site is not None:
        site.store()
        # So if any site has entered the view, every site has the rows to finish it.
        await ctx.step("stored").exchange(b"", ctx.seating.sites, 0)
        site.record()
    try:
        tally = await tally_for(ctx, release, rows, site.tokens if site else None, admitted.keeping)
        ids_look_local = await _ids_look_local(ctx.step("numbering"), release, site, tally)
        files = await (make or make_view)(ctx, release, tally, rows)
    except RootRefusal as refusal:
        await _leave_refused(ctx, site, admitted)
        raise _explained(refusal, release, admitted) from None
    if site is not None:
        site.store_classes()
    overrides = [{"site": name, "reason": reason} for name, reason in admitted.overrides.items()]
    notes = {"overrides": overrides, LOCAL_IDS: ids_look_local, STORED_ROWS: admitted.from_stored_rows}
    notes = {key: note for key, note in notes.items() if note}
    for warning in warnings_from(release.person, notes) if site else ():
        log.warning("%s", warning, extra={"private": True})
    return Published(files, notes)


def conclude_view(site: ViewSite | None) -> None:
    """The release is delivered, so the same release may now go on to later persons."""
    if site is not None:
        site.settle(refused=False)


async def _ids_look_local(ctx: Context, release: Release, site: ViewSite | None, tally: Tally) -> bool:
    if not isinstance(tally, LinkedTally) or (release.person and release.person.compared):
        return False
    return await looks_local(ctx, site.numbering if site else None, tally.matching)


async def _leave_refused(ctx: Context, site: ViewSite | None, admitted: Admitted) -> None:
    # Had this view's root ever passed, its history would have stopped the run before this refusal.
    if admitted.history:
        admitted.history.forget()
    if admitted.keeping and ctx.me in ctx.trustees:
        admitted.keeping.forget()
    if site is not None:
        site.settle(refused=True)
    # The first member to leave ends the run for all, and a site that missed the refusal would count the view.
    await ctx.step("ledger").exchange(b"", ctx.seating.members, 0)
    if site is not None:
        site.forget_refused()


def _explained(refusal: RootRefusal, release: Release, admitted: Admitted) -> RootRefusal:
    text = str(refusal)
    if settings_of(release).follows:
        return refusal
    if release.cohort:
        text = f"the cohort may be too narrow. Counting only those in it, {text}"
    if settings_of(release).persons == "new":
        text = (
            'too few persons may be new, or none: persons = "new" leaves out everyone who is in an earlier view. '
            f"Those who are new stay so, and can come in a later run. Counting only them, {text}"
        )
    if admitted.from_stored_rows:
        text += " These were the stored rows of a run that had stopped, and an export has changed since. Run it again."
    return RootRefusal(text)


async def tally_for(
    ctx: Context,
    release: Release,
    rows: TreeRows | None,
    tokens: Callable[[bytes], Tokens] | None,
    keeping: StoredWeights | None = None,
) -> Tally:
    """Link persons if the release asks for it, and return the way to count them."""
    assert release.view is not None
    sites, insiders = len(ctx.seating.sites), release.view.insiders
    if not release.linked:
        return model_of(ctx).row_tally(ctx, insiders, rows)
    ctx.progress("Linking persons across sites")
    only_new = release.view.only_new
    how: Linker = ByKeys(len(release.match.keys)) if release.match else BY_ID
    matching = await match(ctx.step("link"), tokens, insiders, only_new, how)
    groups = Groups(sites, insiders, selective=only_new or how.joins_own_rows)
    return await model_of(ctx).linked_tally(ctx.step("weights"), matching, groups, rows, keeping)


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
