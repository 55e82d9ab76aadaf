"""Two tests that an id means the same person at every site. The linker answers each with one bit."""

import hmac
import secrets
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedanon.core.protocol.context import Context
from fedanon.core.protocol.linking.matching import (
    TOKEN,
    Matching,
    number_tokens,
    receive_padded,
    send_padded,
    token_key,
)

# Ids are not shared if at least FEWEST of the matched ones disagree, and over one in SHARE.
FEWEST, SHARE = 5, 5
_TOKEN_BYTES = 32


async def ids_disagree(ctx: Context, tokens: Callable[[bytes], NDArray[Any]] | None) -> bool:
    """Awaited by every member. A site passes the function that gives its pairs of tokens, as (persons, 4).

    For each person, a site sends the linker two tokens under a key of this step alone: one of the id, and one of the id
    together with the `confirm` columns. Where first tokens match and second ones differ, one id has two sets of values.
    Since the second covers the id, two persons with the same birth date have unrelated tokens.
    """
    if tokens is not None:
        await send_padded(ctx, ctx.seating.coordinator, tokens(await token_key(ctx)))
    if ctx.me != ctx.seating.coordinator:
        return await _linkers_answer(ctx, None)
    lists = [await receive_padded(ctx, site, 4) for site in ctx.seating.sites]
    return await _linkers_answer(ctx, too_many_disagree(lists))


def too_many_disagree(lists: Sequence[NDArray[Any]]) -> bool:
    """Among all matched ids, or among one site's: else two sites that share many would hide a third that does not."""
    pairs = np.concatenate(lists)
    ids, marks = number_tokens(pairs[:, :2]), pairs[:, 2:]
    is_matched = np.bincount(ids) > 1
    one_of_each = np.zeros((len(is_matched), 2), TOKEN)
    one_of_each[ids] = marks
    disagrees = np.zeros_like(is_matched)
    disagrees[ids[(marks != one_of_each[ids]).any(axis=1)]] = True
    by_site = np.split(ids, np.cumsum([len(own) for own in lists])[:-1])
    counts = [(disagrees.sum(), is_matched.sum()), *((disagrees[own].sum(), is_matched[own].sum()) for own in by_site)]
    return any(wrong >= FEWEST and SHARE * wrong > matched for wrong, matched in counts)


async def looks_local(ctx: Context, origin: str | None, matching: Matching) -> bool:
    """Whether sites seem to number their patients each on its own. Awaited by every member, a site with its `origin`.

    Each site sends the linker one token: of the round number at which its ids start counting, or a random one if they
    are no counter. The linker learns which sites start at the same number, and neither that number nor anything of a
    person.

    True if a site counts from where an earlier one does, and at least FEWEST of its rows are left out as duplicates.
    """
    if origin is not None:
        key = await token_key(ctx)
        token = hmac.digest(key, origin.encode(), "sha256") if origin else secrets.token_bytes(_TOKEN_BYTES)
        await ctx.send_bytes(ctx.seating.coordinator, token)
    if ctx.me != ctx.seating.coordinator:
        return await _linkers_answer(ctx, None)
    tokens = [await ctx.receive_bytes(site, _TOKEN_BYTES) for site in ctx.seating.sites]
    left_out = [int((~matching.weights[site][0]).sum()) for site in ctx.seating.sites]
    found = any(token in tokens[:place] and left_out[place] >= FEWEST for place, token in enumerate(tokens))
    return await _linkers_answer(ctx, found)


async def _linkers_answer(ctx: Context, answer: bool | None) -> bool:
    """The one bit that the other members learn. The linker gives it, and they pass None."""
    linker, members = ctx.seating.coordinator, ctx.seating.members
    if answer is None:
        answer = bool((await ctx.receive(linker, np.uint8, (1,)))[0])
    else:
        for member in members:
            if member != linker:
                await ctx.send(member, np.array([answer], np.uint8))
    await ctx.confirm({linker: bytes([answer])}, members)
    return answer
