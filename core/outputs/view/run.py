"""A view from start to end: the ledgers' consent, the entry in each ledger, linking, and then the tree."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from numpy.typing import NDArray

from fedanon.core.errors import MemberError
from fedanon.core.outputs.base import SEATS, Published
from fedanon.core.outputs.view.admission import Ledgered, admit
from fedanon.core.outputs.view.draws import PaysForDraws, admit_draws, pay_for_draws
from fedanon.core.outputs.view.earlier_runs import Earlier, Made, RunBefore, find_earlier, take_up_stopped
from fedanon.core.outputs.view.files.forest import read_trees
from fedanon.core.outputs.view.files.read import Files
from fedanon.core.outputs.view.files.rebuild import questions_of, walked
from fedanon.core.outputs.view.files.write import write_view
from fedanon.core.outputs.view.finished import first_fault
from fedanon.core.outputs.view.ids import LOCAL_IDS, OVERRIDES, STORED_ROWS, not_shared, supply_order, warnings_from
from fedanon.core.outputs.view.log.record import ViewRecord
from fedanon.core.outputs.view.log.view_log import GROWN, ViewLog
from fedanon.core.outputs.view.opening.opener import TreeRows
from fedanon.core.outputs.view.settings import settings_of
from fedanon.core.outputs.view.state.classes import MOST_PERSONS, ViewLayout
from fedanon.core.outputs.view.tree.grow import Growth, RootRefusal
from fedanon.core.outputs.view.tree.trustees import Trustees, draw_seeds
from fedanon.core.protocol.context import OPENED, Context
from fedanon.core.protocol.linking.confirm import ids_disagree, looks_local
from fedanon.core.protocol.linking.keys import ByKeys
from fedanon.core.protocol.linking.matching import BY_ID, Linker, Tokens, match
from fedanon.core.protocol.linking.stored_weights import StoredWeights
from fedanon.core.protocol.linking.tally import Groups, LinkedTally
from fedanon.core.protocol.model import model_of
from fedanon.core.protocol.roll_call import name_for_all
from fedanon.core.protocol.tally import Tally
from fedanon.core.spec.release import Release
from fedanon.core.tuning import give_back_memory

log = logging.getLogger("fedanon")


class ViewSite(Ledgered, RunBefore, PaysForDraws, Protocol):
    """A site's side of one view. `fedanon.party.outputs.view.site.SiteView` provides it."""

    @property
    def rows(self) -> TreeRows: ...

    @property
    def view(self) -> str:
        """The ledger's id of the view that was admitted."""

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

    def store_classes(self, files: Files) -> None:
        """Keep each row's class beside it, once the rows stand in the classes of these files."""

    def settle(self, refused: bool) -> None:
        """Note that the view was delivered, or refused at the root."""

    def forget_refused(self) -> None:
        """Erase the rows of a view that no longer counts."""


@dataclass(frozen=True)
class Admitted:
    record: ViewRecord
    earlier: Earlier
    of_ledgers: dict[str, Any]  # the manifest's notes on overrides and retired sites
    from_stored_rows: bool  # a stopped view is finished, and an export has changed since it began
    stored_weights: StoredWeights | None


class Maker:
    """Makes the files of a first view. A follow-up adds its earlier trees to this."""

    def __init__(self, release: Release, site: ViewSite | None) -> None:
        self.release, self.rows = release, site.rows if site else None

    async def make(self, ctx: Context, tally: Tally, view_log: ViewLog, seeds: Sequence[bytes]) -> Files:
        return await make_view(ctx, self.release, tally, self.rows, view_log, seeds)

    def retrace(self, files: Files, is_first: bool) -> None:
        """Move a site's rows down a tree that was made before. `is_first` is said of the order of supply."""
        if self.rows is None:
            return
        layout, (published,) = ViewLayout.of(self.release), read_trees(files)
        tree, classes = walked(layout, published, questions_of(layout, published).take, published.children[:, 0] >= 0)
        self.rows.start(MOST_PERSONS)
        if "layer" in published.nodes[0]:
            may_mark = not self.release.linked or is_first
            self.rows.mark(int(published.sizes.sum()) if may_mark else None)
        for splits in tree.splits:
            self.rows.follow(layout, splits)
        self.rows.finish(classes.nodes)


async def admit_view(ctx: Context, release: Release, site: ViewSite | None, state: Path) -> Admitted:
    """Ask every ledger, and test the ids. No view is recorded yet, so a refusal here or elsewhere costs nothing.

    `state` is the member's own folder.
    """
    supply_order(release, ctx.seating.sites)  # refuses a name that is no site's
    from_stored_rows = await take_up_stopped(ctx.step("stopped"), site)
    of_ledgers = await admit(ctx.step("ledgers"), release.digest, site)
    record = ViewRecord(state, await name_for_all(ctx.step("view"), site.view if site else ""))
    # A site that answers last can choose the joint digest of the rows, and so pass today's off as an earlier view's.
    if site is not None and record.read().own_rows not in ("", site.rows_digest().hex()):
        raise ctx.failed_check("a site gave a false digest, to pass this view off as an earlier one", ctx.seating.sites)
    if release.randomized:
        await admit_draws(ctx.step("budget"), site, is_overridden=bool(of_ledgers[OVERRIDES]))
    earlier = await find_earlier(ctx.step("earlier runs"), site, record)
    person, tokens = release.person, site.confirming_tokens if site else None
    if person and person.confirm and not earlier.holder and await ids_disagree(ctx.step("confirm"), tokens):
        raise not_shared(person)
    followed = site.followed_view if site else ""
    stored = await model_of(ctx).stored_weights(ctx, state, record.view, followed) if release.linked else None
    return Admitted(record, earlier, of_ledgers, from_stored_rows, stored)


async def publish_view(
    ctx: Context, release: Release, site: ViewSite | None, admitted: Admitted, maker: Maker | None = None
) -> Published:
    """The view stays "started" in the ledgers, since the run may yet stop before it is signed."""
    ctx, maker = ctx.with_sites(supply_order(release, ctx.seating.sites)), maker or Maker(release, site)
    paid = await pay_for_draws(ctx.step("charge"), site) if release.randomized else {}
    if admitted.earlier.holder:
        made = await admitted.earlier.handed_over(ctx.step("stored view"))
        await _enter(ctx, site)
        maker.retrace(made.files, is_first=ctx.me == ctx.seating.sites[0])
    else:
        made = await _make(ctx, release, site, admitted, maker)
    if site is not None:
        site.store_classes(made.files)
    notes = admitted.of_ledgers | {LOCAL_IDS: bool(made.parts[LOCAL_IDS]), STORED_ROWS: admitted.from_stored_rows}
    notes = {key: note for key, note in (notes | paid).items() if note}
    if admitted.earlier.seats < len(ctx.trustees):
        notes[SEATS] = admitted.earlier.seats
    for warning in warnings_from(release.person, notes) if site else ():
        log.warning("%s", warning, extra={"private": True})
    return Published(made.files, notes, own_lines=made.parts[OPENED])


def conclude_view(site: ViewSite | None) -> None:
    """The release is delivered, so the same release may now go on to later persons."""
    if site is not None:
        site.settle(refused=False)


async def _make(ctx: Context, release: Release, site: ViewSite | None, admitted: Admitted, maker: Maker) -> Made:
    record = admitted.record
    if admitted.earlier.has_seeds:
        seeds, draw = list(map(bytes.fromhex, record.read().seeds)), {}
    else:
        seeds = await draw_seeds(ctx, release, record.view if settings_of(release).only_new else "")
        draw = {"seeds": [seed.hex() for seed in seeds], "drawn_in": ctx.run.id.hex()}
    own_rows = site.rows_digest().hex() if site else ""
    record.change(own_rows=own_rows, seats=list(ctx.trustees), fewest_seats=admitted.earlier.seats, **draw)
    view_log = await record.take_up_log(ctx.step("log"))
    await _enter(ctx, site)
    try:
        tally = await tally_for(ctx, release, maker.rows, site.tokens if site else None, admitted.stored_weights)
        ids_look_local = await _ids_look_local(ctx.step("numbering"), release, site, tally)
        files = await maker.make(ctx, tally, view_log, seeds)
    except RootRefusal as refusal:
        await _leave_refused(ctx, site, admitted)
        raise _explained(refusal, release, admitted) from None
    give_back_memory()
    made = Made.of(files, view_log.lines(), ids_look_local)
    record.change(files=made.digest)
    return made


async def _enter(ctx: Context, site: ViewSite | None) -> None:
    if site is not None:
        site.store()
        # So if any site has entered the view, every site has the rows and the record to finish it.
        await ctx.step("stored").exchange(b"", ctx.seating.sites, 0)
        site.record()


async def _ids_look_local(ctx: Context, release: Release, site: ViewSite | None, tally: Tally) -> bool:
    if not isinstance(tally, LinkedTally) or (release.person and release.person.compared):
        return False
    return await looks_local(ctx, site.numbering if site else None, tally.matching)


async def _leave_refused(ctx: Context, site: ViewSite | None, admitted: Admitted) -> None:
    """Once a count of a view is in its log, no run of it ends here."""
    if admitted.stored_weights and ctx.me in ctx.trustees:
        admitted.stored_weights.forget()
    if site is not None:
        site.settle(refused=True)
    # The first member to leave ends the run for all, and a site that missed the refusal would count the view.
    await ctx.step("ledger").exchange(b"", ctx.seating.members, 0)
    admitted.record.discard()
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
    stored_weights: StoredWeights | None = None,
) -> Tally:
    """Link persons if the release asks for it, and return the way to count them."""
    view = settings_of(release)
    if not release.linked:
        return model_of(ctx).row_tally(ctx, view.insiders, rows)
    ctx.progress("Linking persons across sites")
    how: Linker = ByKeys(len(release.match.keys)) if release.match else BY_ID
    matching = await match(ctx.step("link"), tokens, view.insiders, view.only_new, how)
    groups = Groups(len(ctx.seating.sites), view.insiders, selective=view.only_new or how.joins_own_rows)
    return await model_of(ctx).linked_tally(ctx.step("weights"), matching, groups, rows, stored_weights)


async def make_view(
    ctx: Context,
    release: Release,
    tally: Tally,
    rows: TreeRows | None,
    view_log: ViewLog | None = None,
    seeds: Sequence[bytes] | None = None,
) -> dict[str, bytes]:
    """The view's files. Every member awaits this, and gets the same bytes. Without a log and seeds, both are new."""
    layout, view_log = ViewLayout.of(release), view_log or ViewLog()
    if rows is not None:
        rows.start(MOST_PERSONS // len(ctx.seating.sites))
    trustees = Trustees(ctx, layout, tally, rows, await draw_seeds(ctx, release) if seeds is None else seeds)
    partition = await Growth(layout, trustees, view_log).grow()
    if fault := first_fault(layout, partition):
        raise MemberError(
            f"{ctx.me} will not sign the view: {fault}. Members that follow the protocol cannot arrive at that, and "
            "all members have seen these counts. Tell every site's officer, and find the member at fault before any "
            "other run."
        )
    view_log.publish_as(GROWN, partition.tree.preorder())
    if rows is not None:
        rows.finish(partition.classes.nodes)
    return write_view(layout, partition)
