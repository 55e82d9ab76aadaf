"""Noticing, where nothing confirms the ids, that sites seem to number their patients each on its own.

Each site sends the linker one token: of the round number at which its ids start counting, or a random one if they are
no counter. The linker learns which sites start at the same number, and neither that number nor anything of a person.
"""

import hmac
import secrets

from fedanon.core.protocol.context import Context
from fedanon.core.protocol.linking.confirm import FEWEST, linkers_answer
from fedanon.core.protocol.linking.matching import Matching, token_key

_TOKEN_BYTES = 32


async def looks_local(ctx: Context, origin: str | None, matching: Matching) -> bool:
    """Awaited by every member, with its ids' origin if it is a site.

    True if a site counts from where an earlier one does, and at least FEWEST of its rows are left out as duplicates.
    """
    if origin is not None:
        key = await token_key(ctx)
        token = hmac.digest(key, origin.encode(), "sha256") if origin else secrets.token_bytes(_TOKEN_BYTES)
        await ctx.send_bytes(ctx.seating.coordinator, token)
    if ctx.me != ctx.seating.coordinator:
        return await linkers_answer(ctx, None)
    tokens = [await ctx.receive_bytes(site, _TOKEN_BYTES) for site in ctx.seating.sites]
    left_out = [int((~matching.weights[site][0]).sum()) for site in ctx.seating.sites]
    found = any(token in tokens[:place] and left_out[place] >= FEWEST for place, token in enumerate(tokens))
    return await linkers_answer(ctx, found)
