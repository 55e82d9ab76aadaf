"""Testing that an id means the same person at every site, before any view is entered or anything is opened.

For each person, a site sends the linker two tokens under a key of this step alone: one of the id, and one of the id
together with the `confirm` columns. Where first tokens match and second ones differ, one id has two sets of values.
Since the second covers the id, two persons with the same birth date have unrelated tokens.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedanon.core.protocol.context import Context
from fedanon.core.protocol.linking.matching import TOKEN, number_tokens, receive_size, send_padded, token_key

# Ids are not shared if at least FEWEST of the matched ones disagree, and over one in SHARE.
FEWEST, SHARE = 5, 5


async def ids_disagree(ctx: Context, tokens: Callable[[bytes], NDArray[Any]] | None) -> bool:
    """Awaited by every member. A site passes the function that gives its pairs of tokens, as (persons, 4)."""
    if tokens is not None:
        await send_padded(ctx, ctx.seating.coordinator, tokens(await token_key(ctx)))
    if ctx.me != ctx.seating.coordinator:
        return await linkers_answer(ctx, None)
    lists = [await ctx.receive(site, TOKEN, (await receive_size(ctx, site), 4)) for site in ctx.seating.sites]
    return await linkers_answer(ctx, too_many_disagree(lists))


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


async def linkers_answer(ctx: Context, answer: bool | None) -> bool:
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
