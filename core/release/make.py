"""One whole release, as every member runs it."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from fedanon.core.errors import MemberError
from fedanon.core.members.roster import Roster
from fedanon.core.parts.base import Published
from fedanon.core.parts.view.run import admit_view, publish_view
from fedanon.core.parts.view.v1.run import ALGORITHM
from fedanon.core.protocol.context import Context
from fedanon.core.release import manifest, openings
from fedanon.core.release.report import REPORT, render
from fedanon.core.spec.release import Release

if TYPE_CHECKING:
    from fedanon.core.parts.private_view.run import SampleSite
    from fedanon.core.parts.statistics.run import StatisticsSite
    from fedanon.core.parts.view.run import ViewSite

SIGNATURE_BYTES = 64


@dataclass(frozen=True)
class Holdings:
    """What a site brings to each part of a release. The coordinator brings nothing."""

    view: ViewSite | None = None
    statistics: StatisticsSite | None = None
    sample: SampleSite | None = None


async def make_release(
    ctx: Context, release: Release, roster: Roster, holdings: Holdings, state: Path
) -> dict[str, bytes]:
    """The files of the release, signed by every site. `state` is this member's own folder."""
    # The first sealed message proves the keys, and nobody goes on until every site has read its data.
    await ctx.step("ready").exchange(b"", ctx.seating.members, 0)
    parts = await _publish(ctx, release, holdings, state, roster.key_bits)
    ctx.progress("signing")
    files = {name: data for part in parts for name, data in part.files.items()}
    files["opened.jsonl"] = openings.dump(ctx.run.openings)
    notes = {key: note for part in parts for key, note in part.notes.items()}
    unsigned = manifest.draft(release, roster, ctx.seating.sites, ALGORITHM, notes)
    files[REPORT] = render(release, unsigned, files)
    unsigned["files"] = manifest.hashes(files)
    signatures = await _sign(ctx, manifest.statement(unsigned))
    return files | {manifest.NAME: manifest.dump(unsigned, signatures)}


async def _publish(ctx: Context, release: Release, holdings: Holdings, state: Path, key_bits: int) -> list[Published]:
    """Both parts are admitted before either is made, so that a refusal of one costs nothing of the other."""
    parts = []
    if release.view and not release.view.private:
        view = await admit_view(ctx.step("admit view"), release, holdings.view)
    if release.statistics:
        # A release without statistics does not pay for importing Paillier.
        from fedanon.core.parts.statistics.run import admit_statistics, publish_statistics

        statistics = await admit_statistics(ctx.step("admit statistics"), release, holdings.statistics, state, key_bits)
    if release.view and release.view.private:
        from fedanon.core.parts.private_view.run import admit_sampled, publish_sampled

        beside = statistics.run if release.statistics else None
        sampled = await admit_sampled(ctx.step("admit view"), release, holdings.sample, state, beside)
        parts.append(await publish_sampled(ctx.step("view"), release, holdings.sample, sampled))
    elif release.view:
        parts.append(await publish_view(ctx.step("view"), release, holdings.view, view))
    if release.statistics:
        parts.append(await publish_statistics(ctx.step("statistics"), release, holdings.statistics, statistics))
    return parts


async def _sign(ctx: Context, statement: bytes) -> dict[str, bytes]:
    """The statement covers the log of openings, so a site signs only if all members saw the same ones."""
    digest = hashlib.sha256(statement).digest()
    digests = await ctx.step("agree").exchange(digest, ctx.seating.members, len(digest))
    if others := [member for member, theirs in digests.items() if theirs != digest]:
        raise MemberError(
            f"{others[0]} and {ctx.me} arrived at different files, so nothing was signed. "
            "Check that all members run the same version, then run it again."
        )
    own = ctx.run.keys.sign(statement) if ctx.me in ctx.seating.sites else b""
    signatures = await ctx.step("sign").exchange(own, ctx.seating.members, SIGNATURE_BYTES)
    for site in ctx.seating.sites:
        if not ctx.run.keys.signed_by(site, statement, signatures[site]):
            raise MemberError(f"{site}'s signature of the release is not valid. Check its keys, then run it again.")
    return {site: signatures[site] for site in ctx.seating.sites}
