"""Finishing a view that was begun: the sites agree to read the rows that they stored, and not their exports."""

from typing import Protocol

from fedanon.core.errors import MemberError
from fedanon.core.outputs.view.admission import DIGEST_BYTES, joint_digest
from fedanon.core.protocol.context import Context


class Retrying(Protocol):
    """What a retry asks of a site."""

    def stopped_view(self, sites: tuple[str, ...]) -> str | None:
        """The id of the oldest view of this release among these sites that was begun and not delivered."""

    def use_stored(self, view: str) -> bytes:
        """Go on with the rows stored for that view, if there are any.

        Returns zeros if the export still gives those rows, and else random bytes.
        """


async def take_up_stopped(ctx: Context, site: Retrying | None) -> bool:
    """Awaited by every member. Returns whether a stopped view is taken up though an export has changed since.

    One site's word is enough, since a run can stop after some sites have seen it end, or before all have entered it.
    Admission then compares the joint digest of the rows, so other rows do not pass as that view's. Against a site that
    forges its part of it, under four seats each also compares its own with the one that it gave then.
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
