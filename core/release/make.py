"""One whole release, as every member runs it."""

import hashlib
from collections.abc import Mapping
from datetime import UTC, date, datetime
from pathlib import Path
from statistics import median_low
from typing import Any

from fedanon.core.errors import MemberError
from fedanon.core.members.roster import Roster
from fedanon.core.outputs import outputs_of
from fedanon.core.outputs.base import Published
from fedanon.core.protocol.context import Context
from fedanon.core.protocol.resuming import resume
from fedanon.core.release import manifest, openings
from fedanon.core.release.report import REPORT, render
from fedanon.core.spec.release import Release
from fedanon.core.tuning import give_back_memory

SIGNATURE_BYTES = 64

# A site's side of each output, by the output's table. The coordinator has none.
SiteSides = Mapping[str, Any]


async def make_release(
    ctx: Context, release: Release, roster: Roster, sides: SiteSides, state: Path
) -> dict[str, bytes]:
    """The files of the release, signed by every site. `state` is this member's own folder."""
    # The first sealed message proves the keys, and nobody goes on until every site has read its data.
    day = await _today(ctx.step("ready"))
    give_back_memory()
    outputs = await _publish(ctx, release, roster, sides, state)
    ctx.progress("signing")
    give_back_memory()
    files = {name: data for output in outputs for name, data in output.files.items()}
    lines = [*(output.own_lines for output in outputs), openings.dump(ctx.run.openings)]
    files[openings.OPENED] = b"".join(filter(None, lines))  # which does not copy a single part
    notes = {key: note for output in outputs for key, note in output.notes.items()}
    unsigned = manifest.draft(release, roster, ctx.seating.sites, notes, day)
    files[REPORT] = render(release, unsigned, files)
    unsigned["files"] = manifest.hashes(files)
    signatures = await _sign(ctx, manifest.statement(unsigned))
    return files | {manifest.NAME: manifest.dump(unsigned, signatures)}


def conclude_release(release: Release, sides: SiteSides) -> None:
    """Call this once the member has kept its copy. Until then, a retry must make the same release again."""
    for output in outputs_of(release):
        output.conclude(sides.get(output.table))


async def _today(ctx: Context) -> date:
    """In UTC, by the middle one of the members' clocks, so that one wrong clock dates nothing."""
    said = await ctx.exchange(datetime.now(UTC).toordinal().to_bytes(3), ctx.seating.members, 3)
    return date.fromordinal(min(max(median_low(map(int.from_bytes, said.values())), 1), date.max.toordinal()))


async def _publish(ctx: Context, release: Release, roster: Roster, sides: SiteSides, state: Path) -> list[Published]:
    """All outputs are admitted before any is made, so that a refusal of one costs nothing of another."""
    outputs, admitted = outputs_of(release), {}
    for output in sorted(outputs, key=lambda output: output.admitted_last):
        admitted[output.table] = await output.admit(
            ctx.step(f"admit {output.table}"), sides.get(output.table), roster, state
        )
    await resume(ctx.step("resume"), b" ".join(output.basis(admitted[output.table]) for output in outputs))
    return [
        await output.publish(ctx.step(output.table), sides.get(output.table), admitted[output.table])
        for output in outputs
    ]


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
