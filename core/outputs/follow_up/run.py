"""A follow-up from start to end: the series' own consent, the descent of each earlier tree, and the new persons."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Protocol

import numpy as np
from pydantic import Field

from fedanon.core.arrays import Ints
from fedanon.core.errors import MemberError, RefusedError
from fedanon.core.outputs.base import Published
from fedanon.core.outputs.follow_up.columns import followed_by, for_new_persons
from fedanon.core.outputs.follow_up.descent import CLASS, Descent, Placements, PublishedCuts, descents, step_of
from fedanon.core.outputs.follow_up.refined_files import refined_in_files, write_refined
from fedanon.core.outputs.follow_up.refinement import refine
from fedanon.core.outputs.follow_up.relink import FollowUpGroups, Lists, link_again
from fedanon.core.outputs.follow_up.stages import Start, after_cuts, before_cuts
from fedanon.core.outputs.follow_up.stayers import OfIncompleteTree, OfStayers
from fedanon.core.outputs.follow_up.verify import first_fault_in_series
from fedanon.core.outputs.follow_up.write import new_files, write_follow_up
from fedanon.core.outputs.view.admission import joint_digest
from fedanon.core.outputs.view.files.forest import Tree, read_trees
from fedanon.core.outputs.view.files.read import COARSE, Files, read_view
from fedanon.core.outputs.view.ids import HELD_BACK, INCOMPLETE
from fedanon.core.outputs.view.log.view_log import ViewLog
from fedanon.core.outputs.view.opening.draws import Draws
from fedanon.core.outputs.view.opening.grids import Histogram, Slab
from fedanon.core.outputs.view.opening.opener import TreeRows
from fedanon.core.outputs.view.run import Admitted, Maker, ViewSite, admit_view, publish_view
from fedanon.core.outputs.view.settings import settings_of
from fedanon.core.outputs.view.state.classes import MOST_PERSONS, ViewLayout
from fedanon.core.outputs.view.tree.grow import Growth, RootRefusal, RowsDiffer
from fedanon.core.outputs.view.tree.trustees import Trustees
from fedanon.core.protocol.context import Context
from fedanon.core.protocol.linking.stored_weights import StoredWeights
from fedanon.core.protocol.model import model_of
from fedanon.core.protocol.roll_call import Answer, roll_call
from fedanon.core.protocol.tally import Tally
from fedanon.core.spec.followed import MOST_VIEWS
from fedanon.core.spec.release import Release

_LARGEST_FILE = 2**32


class Standing(Answer):
    """What one site's books mean for a follow-up at all sites."""

    # The data is also in a view whose persons cannot be recognised, so nobody is known to be new.
    holds_back: bool = False
    # The trees, from 0, of which some site's rows are not there: it was retired, or has lost them.
    incomplete: list[int] = Field(default=[], max_length=MOST_VIEWS)
    # A site has caught up on the view that is followed, so too few seats may have the weights that it counted with.
    lacks_weights: bool = False


class EarlierRows(Protocol):
    """A site's rows of one earlier tree, each with its class and its values in the added columns."""

    @property
    def rows(self) -> TreeRows: ...

    def listing(self, key: bytes) -> tuple[Lists, Ints]: ...

    def reclassify(self) -> None:
        """The tree was refined. Each row's class is now the one in which `rows` has finished."""


class FollowUpSite(ViewSite, Protocol):
    """A site's side of a follow-up. `fedanon.party.outputs.follow_up.site.SiteFollowUp` provides it."""

    @property
    def earlier_files(self) -> Files | None:
        """Its own copy of the view that is followed, unless it joins."""

    @property
    def trees(self) -> Sequence[EarlierRows]: ...

    def require_followable(self, me: str, sites: Sequence[str]) -> None:
        """Raise RefusedError unless its ledger has that view as the latest, or it joins."""

    def require_one_run(self) -> None:
        """Raise RefusedError if the admitted follow-up was run before, and this is no retry or repeat of that."""

    def standing(self) -> Standing:
        """Of the admitted follow-up, at this site."""

    def agree(self, standing: Standing) -> None:
        """Go on as all sites together stand."""

    def difference(self, me: str) -> bytes:
        """Bytes that cancel over all sites if each still has the earlier rows, and else random ones."""


async def admit_follow_up(ctx: Context, release: Release, site: FollowUpSite | None, state: Path) -> Admitted:
    """Every member agrees, or all raise the same refusal. No override lifts those that are raised here."""

    def consent() -> Answer:
        if site is not None:
            site.require_followable(ctx.me, ctx.seating.sites)
        return Answer()

    def one_run() -> Standing:
        if site is None:
            return Standing()
        site.require_one_run()
        return site.standing()

    await roll_call(ctx.step("series"), Answer, consent, "The follow-up is")
    admitted = await admit_view(ctx, release, site, state)
    said = await roll_call(ctx.step("one run"), Standing, one_run, "The follow-up is")
    own = [said[name] for name in ctx.seating.sites]
    incomplete = [tree for tree in range(followed_by(release).trees) if any(tree in one.incomplete for one in own)]
    standing = Standing(holds_back=any(one.holds_back for one in own), incomplete=incomplete)
    if site is not None:
        site.agree(standing)
    # The joint digest hides whose rows have changed.
    has_changed = site is not None and int(await joint_digest(ctx.step("earlier rows"), site.difference(ctx.me)), 16)
    if any((await ctx.step("changed").exchange(b"!" if has_changed else b"", ctx.seating.members, 1)).values()):
        raise RefusedError(_rows_have_changed(release))
    if admitted.stored_weights and any(one.lacks_weights for one in own):
        admitted = replace(admitted, stored_weights=replace(admitted.stored_weights, followed=""))
    notes = {HELD_BACK: standing.holds_back, INCOMPLETE: [tree + 1 for tree in incomplete]}
    return replace(admitted, of_ledgers=admitted.of_ledgers | notes)


def _rows_have_changed(release: Release) -> str:
    if release.person is None:
        return (
            "The follow-up is refused: a site's rows differ from those of the view that it follows. Without [person], "
            "an earlier row is known only by its values. Restore the exports that the view read, with the new columns."
        )
    return (
        "The follow-up is refused: a site has not stored its rows of the view that it follows, since version 0.1.0 "
        "made that view or an officer dropped them, and its export no longer gives the same rows. A person has left, "
        "withdrawn or changed, or keep or order_by differs. Restore the export that the view read, with the new "
        'columns. Later persons can still be published with persons = "new", if they are linked.'
    )


async def publish_follow_up(ctx: Context, release: Release, site: FollowUpSite | None, admitted: Admitted) -> Published:
    """Awaited by every member. The ledgers treat a follow-up as they treat any view."""
    stored = admitted.stored_weights
    # The new persons' tree comes after the earlier ones, and follows none.
    of_new_tree = stored and replace(stored, followed="", tree=followed_by(release).trees)
    maker = _FollowUpMaker(release, site, stored, [tree - 1 for tree in admitted.of_ledgers[INCOMPLETE]])
    return await publish_view(ctx, release, site, replace(admitted, stored_weights=of_new_tree), maker)


def retrace_follow_up(release: Release, site: FollowUpSite, files: Files, is_first: bool) -> None:
    """Move a site's rows down the cuts of a follow-up that was made before."""
    if settings_of(release).refine:
        for own, refined in zip(site.trees, refined_in_files(release, files), strict=True):
            refined.start.place(own.rows)
            for splits in refined.start.new_splits:
                own.rows.follow(refined.start.layout, splits)
            own.rows.finish(refined.partition.classes.nodes)
            own.reclassify()
    if new := new_files(files):
        Maker(for_new_persons(release), site).retrace(new, is_first)


class _FollowUpMaker(Maker):
    def __init__(
        self,
        release: Release,
        site: FollowUpSite | None,
        stored_weights: StoredWeights | None,
        incomplete: Sequence[int],
    ) -> None:
        super().__init__(for_new_persons(release), site)
        self._whole, self._site, self._stored_weights = release, site, stored_weights
        self._incomplete = incomplete

    async def make(self, ctx: Context, tally: Tally, view_log: ViewLog, seeds: Sequence[bytes]) -> Files:
        release, site = self._whole, self._site
        earlier = await _earlier_files(ctx.step("earlier files"), release, site)
        trees = read_trees(earlier)
        own: Sequence[EarlierRows | None] = site.trees if site else [None] * len(trees)
        tallies = [await self._recounted(ctx, number, tree, own[number], view_log) for number, tree in enumerate(trees)]
        rows = [one.rows if one else None for one in own]

        async def placed(stage: Release, files: Files) -> list[Placements]:
            """By tree of the files, where the columns stand that this stage adds."""
            added: list[Placements] = [{} for _ in trees]
            for number, tree in enumerate(read_trees(files)):
                for descent in descents(stage, number, tree):
                    added[number] |= await _descend(
                        ctx, descent, tallies[number], rows[number], view_log, seeds, number in self._incomplete
                    )
            return added

        coarse: Files = {}
        if settings_of(release).refine:
            stage = before_cuts(release)
            coarse = write_follow_up(stage, earlier, await placed(stage, earlier), None, with_added_means=True)
            starts = Start.all(stage, coarse, self._incomplete)
            refined = await refine(ctx, starts, tallies, rows, view_log, seeds)
            for one in filter(None, own):
                one.reclassify()
            earlier, release = write_refined(stage, coarse, refined), after_cuts(release, refined)
        added = await placed(release, earlier)
        try:
            new = await super().make(ctx, tally, view_log, seeds)
        except RootRefusal:
            new = None
        files = write_follow_up(release, earlier, added, new, with_added_means=True)
        if fault := first_fault_in_series(read_view(release, files), read_trees(files)):
            raise MemberError(f"{ctx.me} will not sign the follow-up: {fault}. Tell every site's officer.")
        return files | {COARSE + name: data for name, data in coarse.items()}

    def retrace(self, files: Files, is_first: bool) -> None:
        if self._site is not None:
            retrace_follow_up(self._whole, self._site, files, is_first)

    async def _recounted(self, ctx: Context, number: int, tree: Tree, own: EarlierRows | None, log: ViewLog) -> Tally:
        """The tally of an earlier tree, if the sites' rows still give every class its published size.

        Were they the rows of another tree, the counts of an added column would be a second view of their persons.
        """
        stored = self._stored_weights and replace(self._stored_weights, tree=number)
        if number in self._incomplete:  # other rows count than then, so each group is held to its size instead
            return await _tally(
                ctx.step(step_of(number, "link")), self._whole, own, stored and replace(stored, followed="")
            )
        tally = await _tally(ctx.step(step_of(number, "link")), self._whole, own, stored)
        grid = Histogram(np.zeros(1, np.int64), [Slab(len(tree.sizes), lambda class_of, codes: codes[CLASS])])
        trustees = Trustees(ctx, ViewLayout.of(self._whole), tally, None)
        if await trustees.agrees(step_of(number, "recount"), grid, tree.sizes):
            return tally
        if log.has_counts:
            raise RowsDiffer
        raise RootRefusal(
            "the rows in the sites' ledgers do not give the classes of the view that is followed, and nothing else "
            "was opened. Give follows the folder of the latest view."
        )


async def _descend(
    ctx: Context,
    descent: Descent,
    tally: Tally,
    rows: TreeRows | None,
    log: ViewLog,
    seeds: Sequence[bytes],
    is_incomplete: bool,
) -> Placements:
    """Where the columns stand. Nowhere, if they fail even at the root."""
    if rows is not None:
        rows.start(MOST_PERSONS)
    kind = OfIncompleteTree if is_incomplete else OfStayers
    trustees = kind(ctx.step(descent.name), descent, tally, rows, Draws(seeds).of(descent.name).seeds)
    growth = Growth(descent.layout, trustees, log, PublishedCuts(descent, trustees.sites), descent.step_in_log)
    try:
        placements = descent.placements(await growth.grow())
    except RootRefusal:
        placements = {}
    log.publish_as(descent.step_in_log, descent.tree.numbers_of(growth.tree))
    return placements


async def _earlier_files(ctx: Context, release: Release, site: FollowUpSite | None) -> Files:
    """The first earlier site that is there hands the published files to the coordinator and to the sites that join."""
    followed = followed_by(release)
    sender = next(name for name in followed.sites if name in ctx.seating.sites)
    newcomers = [name for name in ctx.seating.members if name not in followed.sites]
    if ctx.me not in newcomers:
        assert site is not None and site.earlier_files is not None
        for member in newcomers if ctx.me == sender else ():
            for name in followed.files:
                await ctx.send_bytes(member, site.earlier_files[name])
        return site.earlier_files
    files = {name: await ctx.receive_bytes(sender, _LARGEST_FILE) for name in followed.files}
    if {name: hashlib.sha256(data).hexdigest() for name, data in files.items()} != followed.files:
        raise MemberError(f"{sender} sent other files than those of the view that is followed. Tell its officer.")
    return files


async def _tally(ctx: Context, release: Release, own: EarlierRows | None, stored: StoredWeights | None) -> Tally:
    sites, insiders, rows = len(ctx.seating.sites), settings_of(release).insiders, own.rows if own else None
    if not release.linked:
        return model_of(ctx).row_tally(ctx, insiders, rows)
    keys = len(release.match.keys) if release.match else None
    matching = await link_again(ctx, own.listing if own else None, insiders, keys)
    return await model_of(ctx).linked_tally(
        ctx.step("weights"), matching, FollowUpGroups(sites, insiders), rows, stored
    )
