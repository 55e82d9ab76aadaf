"""A follow-up from start to end: the series' own consent, the descent of each earlier tree, and the new persons."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Protocol

import numpy as np

from fedanon.core.arrays import Ints
from fedanon.core.errors import MemberError, RefusedError
from fedanon.core.outputs.base import Published
from fedanon.core.outputs.follow_up.columns import followed_by
from fedanon.core.outputs.follow_up.descent import CLASS, Placements, add_columns
from fedanon.core.outputs.follow_up.finished import first_fault_in_series
from fedanon.core.outputs.follow_up.forest import Tree, read_trees
from fedanon.core.outputs.follow_up.relink import FollowUpGroups, Lists, link_again
from fedanon.core.outputs.follow_up.write import Files, write_follow_up
from fedanon.core.outputs.view.admission import joint_digest
from fedanon.core.outputs.view.algorithm import RootRefusal, TreeRows
from fedanon.core.outputs.view.files.read import read_view
from fedanon.core.outputs.view.opening.grids import Histogram, Slab
from fedanon.core.outputs.view.opening.opener import Opener
from fedanon.core.outputs.view.run import Admitted, ViewSite, admit_view, make_view, publish_view
from fedanon.core.outputs.view.settings import settings_of
from fedanon.core.outputs.view.state.classes import MOST_PERSONS, ViewLayout
from fedanon.core.outputs.view.v1.trustees import Trustees
from fedanon.core.protocol.context import Context
from fedanon.core.protocol.linking.stored_weights import StoredWeights
from fedanon.core.protocol.model import model_of
from fedanon.core.protocol.opening import Secret, open_secrets
from fedanon.core.protocol.roll_call import Answer, roll_call
from fedanon.core.protocol.tally import Tally
from fedanon.core.spec.column import Column
from fedanon.core.spec.release import Release
from fedanon.crypto.circuits import all_of, is_zero
from fedanon.crypto.engine import Engine

RECOUNT = "recount"
_LARGEST_FILE = 2**32


class EarlierRows(Protocol):
    """A site's rows of one earlier tree, each with its class and its values in the added columns."""

    @property
    def rows(self) -> TreeRows: ...

    def listing(self, key: bytes) -> tuple[Lists, Ints]: ...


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

    def difference(self, me: str) -> bytes:
        """Bytes that cancel over all sites if each still has the earlier rows, and else random ones."""

    def finish(self, added: Sequence[Placements], has_grown: bool) -> None:
        """Keep each tree's rows for the next follow-up. New persons stay new unless their tree has grown."""


def step_of(tree: int, name: str) -> str:
    """The name of a step in an earlier tree, which is numbered from 0 here and from 1 in the log."""
    return f"tree {tree + 1} {name}"


def for_new_persons(release: Release) -> Release:
    """The release as its algorithm sees it, to which a follow-up's new persons are a view like any other."""
    return replace(release, view=settings_of(release).model_copy(update={"follows": None, "persons": "new"}))


async def admit_follow_up(
    ctx: Context, release: Release, site: FollowUpSite | None, state: Path | None = None
) -> Admitted:
    """Every member agrees, or all raise the same refusal. No override lifts those that are raised here."""

    def consent() -> Answer:
        if site is not None:
            site.require_followable(ctx.me, ctx.seating.sites)
        return Answer()

    def one_run() -> Answer:
        if site is not None:
            site.require_one_run()
        return Answer()

    await roll_call(ctx.step("series"), Answer, consent, "The follow-up is")
    admitted = await admit_view(ctx, release, site, state)
    await roll_call(ctx.step("one run"), Answer, one_run, "The follow-up is")
    # The joint digest hides whose rows have changed.
    has_changed = site is not None and int(await joint_digest(ctx.step("earlier rows"), site.difference(ctx.me)), 16)
    if any((await ctx.step("changed").exchange(b"!" if has_changed else b"", ctx.seating.members, 1)).values()):
        raise RefusedError(_rows_have_changed(release))
    return admitted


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
    keeping = admitted.keeping
    # The new persons' tree comes after the earlier ones, and follows none.
    admitted = replace(admitted, keeping=keeping and replace(keeping, followed="", tree=followed_by(release).trees))
    return await publish_view(ctx, release, site, admitted, partial(_make, site, keeping))


async def _make(
    site: FollowUpSite | None,
    keeping: StoredWeights | None,
    ctx: Context,
    release: Release,
    new_tally: Tally,
    new_rows: TreeRows | None,
) -> dict[str, bytes]:
    earlier = await _earlier_files(ctx.step("earlier files"), release, site)
    trees, tallies = read_trees(earlier), []
    own: Sequence[EarlierRows | None] = site.trees if site else [None] * len(trees)
    for number, (tree, rows) in enumerate(zip(trees, own, strict=True)):
        step = ctx.step(step_of(number, "link"))
        tallies.append(await _tally(step, release, rows, keeping and replace(keeping, tree=number)))
        await _recount(ctx.step(step_of(number, RECOUNT)), tree, tallies[-1])
    added = [
        await add_columns(release, tree, partial(_opener, ctx, number, tally, rows))
        for number, (tree, tally, rows) in enumerate(zip(trees, tallies, own, strict=True))
    ]
    try:
        new = await make_view(ctx, for_new_persons(release), new_tally, new_rows)
    except RootRefusal:
        new = None
    files = write_follow_up(release, earlier, added, new)
    if fault := first_fault_in_series(read_view(release, files), read_trees(files)):
        raise MemberError(f"{ctx.me} will not sign the follow-up: {fault}. Tell every site's officer.")
    if site is not None:
        site.finish(added, has_grown=new is not None)
    return files


async def _earlier_files(ctx: Context, release: Release, site: FollowUpSite | None) -> Files:
    """The first earlier site hands the published files to the coordinator and to the sites that join."""
    followed = followed_by(release)
    sender, newcomers = followed.sites[0], [name for name in ctx.seating.members if name not in followed.sites]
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


async def _tally(ctx: Context, release: Release, own: EarlierRows | None, keeping: StoredWeights | None) -> Tally:
    sites, insiders, rows = len(ctx.seating.sites), settings_of(release).insiders, own.rows if own else None
    if not release.linked:
        return model_of(ctx).row_tally(ctx, insiders, rows)
    keys = len(release.match.keys) if release.match else None
    matching = await link_again(ctx, own.listing if own else None, insiders, keys)
    return await model_of(ctx).linked_tally(
        ctx.step("weights"), matching, FollowUpGroups(sites, insiders), rows, keeping
    )


async def _recount(ctx: Context, tree: Tree, tally: Tally) -> None:
    """Open one bit: whether the sites' rows still give every class its published size.

    Were they the rows of another tree, the counts of an added column would be a second view of their persons.
    """
    grid = Histogram(np.zeros(1, np.int64), [Slab(len(tree.sizes), lambda class_of, codes: codes[CLASS])])
    counts = None if ctx.is_logged else await tally.gather(ctx.step("tally"), grid, np.uint64, False)

    async def circuit(engine: Engine) -> list[Secret]:
        assert counts is not None
        agrees = await is_zero(engine, counts.map(np.transpose) - tree.sizes[:, None], MOST_PERSONS)
        return [(await all_of(engine, agrees))[None]]

    if not (await open_secrets(ctx, circuit, np.uint8, 1))[0]:
        raise RootRefusal(
            "the rows in the sites' ledgers do not give the classes of the view that is followed, and nothing else "
            "was opened. Give follows the folder of the latest view."
        )


def _opener(
    ctx: Context,
    number: int,
    tally: Tally,
    own: EarlierRows | None,
    step: str,
    layout: ViewLayout,
    columns: Sequence[Column],
) -> Opener:
    if own is not None:
        own.rows.start(MOST_PERSONS)
    return Trustees(ctx.step(step_of(number, step)), layout, tally, own.rows if own else None)
