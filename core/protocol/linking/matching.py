"""Matching persons across sites: they send keyed tokens, which the coordinator, as linker, turns into weights."""

import hashlib
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedanon.core.arrays import Ints, Mask
from fedanon.core.errors import MemberError
from fedanon.core.protocol.context import Context, Seating
from fedanon.crypto.permutation import random_permutation
from fedanon.crypto.prg import KEY_BYTES, Prg

MIN_PADDED = 1024
MAX_PADDED = 2**28
TOKEN = np.dtype("<u8")  # a token is two of these


@dataclass(frozen=True)
class Tokens:
    """A site's persons under one run's key, as (persons, 2). A `Linker` may ask for wider `offered` rows."""

    rows: NDArray[np.int64] = field(repr=False)  # the rows of its table that the site offers
    offered: NDArray[Any] = field(repr=False)  # their tokens
    released: NDArray[Any] = field(repr=False)  # persons of earlier views, who must be left out everywhere


@dataclass(frozen=True)
class Matching:
    """What one member keeps of the matching."""

    sizes: dict[str, int]  # padded: a site knows its own and that of the site it helps, the linker all
    rows: NDArray[np.int64] | None = field(default=None, repr=False)  # at a site: the rows offered,
    slots: NDArray[np.int64] | None = field(default=None, repr=False)  # and where their tokens stand in its list
    weights: dict[str, Mask] = field(default_factory=dict, repr=False)  # at the linker: see `weigh_persons`


class Linker:
    """Tells from the sites' tokens who is one person. With a shared id, a person has one token."""

    width = 2  # the words of an offered row
    # Whether two rows of one site can prove to be one person, so that even the first site's weights are secret.
    joins_own_rows = False

    def persons(self, offered: Sequence[NDArray[Any]], others: Sequence[NDArray[Any]]) -> tuple[list[Ints], list[Mask]]:
        """For each list of rows, each row's person. For each flat list of `others`, by person, whether it has them."""
        ends = np.cumsum([len(tokens) for tokens in (*offered, *others)])
        found: list[Ints] = list(np.split(number_tokens(np.concatenate([*offered, *others])), ends[:-1]))
        return found[: len(offered)], [np.bincount(own, minlength=ends[-1]) > 0 for own in found[len(offered) :]]

    def one_row_each(self, weights: Mask, persons: Ints, rows: NDArray[Any]) -> Mask:
        """One site's weights, less those of a person's further rows there."""
        return weights

    def weigh(self, offered: Sequence[NDArray[Any]], released: Sequence[NDArray[Any]], insiders: int) -> list[Mask]:
        """Each site's weights, as `weigh_persons` gives them. A released person has none."""
        by_site, [is_released] = self.persons(offered, [np.concatenate([np.empty((0, 2), TOKEN), *released])])
        return list(map(self.one_row_each, weigh_persons(by_site, is_released, insiders), by_site, offered))


BY_ID = Linker()


def helper_of(seating: Seating, site: str) -> str:
    """The site that helps to count this site's persons: the next one, and after the last the first."""
    return seating.sites[(seating.sites.index(site) + 1) % len(seating.sites)]


def padded_size(persons: int) -> int:
    """The next of 1024, 1536, 2048, 3072, ... It is not random, since retries would average random padding away."""
    power = max(MIN_PADDED, 1 << (persons - 1).bit_length())
    return 3 * power // 4 if MIN_PADDED < persons <= 3 * power // 4 else power


async def match(
    ctx: Context, tokens: Callable[[bytes], Tokens] | None, insiders: int, only_new: bool, how: Linker = BY_ID
) -> Matching:
    """Awaited by every member. A site passes the function that gives its tokens under a key."""
    if tokens is None:
        return await _link(ctx, insiders, only_new, how) if ctx.me == ctx.seating.coordinator else Matching({})
    own = tokens(await token_key(ctx))
    return await offer_tokens(ctx, own.rows, [own.offered], [own.released] if only_new else [])


async def offer_tokens(
    ctx: Context, rows: NDArray[np.int64], offered: Sequence[NDArray[Any]], others: Sequence[NDArray[Any]]
) -> Matching:
    """Awaited by every site: send the linker each list. The `offered` ones, end to end, are the tokens of the rows."""
    sites, linker = ctx.seating.sites, ctx.seating.coordinator
    slots, size = [], 0
    for tokens in offered:
        slots.append(size + await send_padded(ctx, linker, tokens))
        size += padded_size(len(tokens))
    for tokens in others:
        await send_padded(ctx, linker, tokens)
    for tokens in offered:
        await ctx.send(helper_of(ctx.seating, ctx.me), np.array([padded_size(len(tokens))], np.uint32))
    helped = sites[sites.index(ctx.me) - 1]
    helped_size = sum([await _receive_size(ctx, helped) for _ in offered])
    return Matching({ctx.me: size, helped: helped_size}, rows, np.concatenate(slots))


async def token_key(ctx: Context) -> bytes:
    """Awaited by every site: a fresh key to which each adds a part, and which the linker never sees."""
    parts = await ctx.exchange(secrets.token_bytes(KEY_BYTES), ctx.seating.sites, KEY_BYTES)
    return hashlib.sha256(b"".join(parts.values())).digest()


async def _link(ctx: Context, insiders: int, only_new: bool, how: Linker) -> Matching:
    offered, released = {}, []
    for site in ctx.seating.sites:
        offered[site] = await receive_padded(ctx, site, how.width)
        if only_new:
            released.append(await receive_padded(ctx, site, 2))
    weights = how.weigh(list(offered.values()), released, insiders)
    return Matching({site: len(own) for site, own in offered.items()}, weights=dict(zip(offered, weights, strict=True)))


def weigh_persons(by_site: Sequence[Ints], is_released: Mask, insiders: int) -> list[Mask]:
    """Each site's weights, as (vectors, rows), from each row's person. `is_released` is by person.

    Vector 0 marks the persons whose row the site supplies: no earlier site holds them, and no earlier view. With an
    insider, one more vector for each *later* site marks those of them whom that site does not hold.
    """
    is_taken = is_released.copy()
    weights: list[list[Mask]] = []
    for persons in by_site:
        if insiders:
            is_held_here = np.zeros_like(is_taken)
            is_held_here[persons] = True
            # So far only the earlier sites have weights.
            for vectors, their_persons in zip(weights, by_site, strict=False):
                vectors.append(vectors[0] & ~is_held_here[their_persons])
        weights.append([~is_taken[persons]])
        is_taken[persons] = True
    return [np.array(vectors) for vectors in weights]


def number_tokens(tokens: NDArray[Any]) -> NDArray[np.int64]:
    """Equal tokens get equal numbers."""
    order = np.lexsort(tokens.T)
    ranked = tokens[order]
    numbers = np.zeros(len(tokens), np.int64)
    numbers[order[1:]] = np.cumsum((ranked[1:] != ranked[:-1]).any(axis=1))
    return numbers


async def send_padded(ctx: Context, to: str, tokens: NDArray[Any]) -> NDArray[np.int64]:
    """Hide the tokens among random dummies, which match nothing. Returns where each went."""
    stream, size = Prg.fresh(), padded_size(len(tokens))
    slots = random_permutation(stream, size)[: len(tokens)]
    padded = stream.array((size, tokens.shape[1]), TOKEN).copy()
    padded[slots] = tokens
    await ctx.send(to, np.array([size], np.uint32))
    await ctx.send(to, padded)
    return slots


async def receive_padded(ctx: Context, site: str, width: int) -> NDArray[Any]:
    return await ctx.receive(site, TOKEN, (await _receive_size(ctx, site), width))


async def _receive_size(ctx: Context, site: str) -> int:
    size = int((await ctx.receive(site, np.uint32, (1,)))[0])
    if size > MAX_PADDED or size != padded_size(size):
        raise MemberError(
            f"{site} announced a list of tokens of a size that linking does not allow. Check its version."
        )
    return size
