"""Matching persons across sites: they send keyed tokens, which the coordinator, as linker, turns into weights."""

import hashlib
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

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
    weights: dict[str, Mask] = field(default_factory=dict, repr=False)  # at the linker: see `weigh`


class Linker(Protocol):
    """One way to tell from the sites' tokens who is one person."""

    @property
    def width(self) -> int:
        """How many words an offered row has."""

    @property
    def joins_own_rows(self) -> bool:
        """Whether two rows of one site can prove to be one person, so that even the first site's weights are secret."""

    def weigh(self, offered: Sequence[NDArray[Any]], released: Sequence[NDArray[Any]], insiders: int) -> list[Mask]:
        """Each site's weights, as `weigh_persons` gives them."""


class ById:
    """The `Linker` for a shared id: a person has one token."""

    width, joins_own_rows = 2, False

    def weigh(self, offered: Sequence[NDArray[Any]], released: Sequence[NDArray[Any]], insiders: int) -> list[Mask]:
        return weigh(offered, released, insiders)


BY_ID = ById()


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
    sites, linker = ctx.seating.sites, ctx.seating.coordinator
    own = tokens(await token_key(ctx))
    slots = await send_padded(ctx, linker, own.offered)
    if only_new:
        await send_padded(ctx, linker, own.released)
    size, helped = padded_size(len(slots)), sites[sites.index(ctx.me) - 1]
    await ctx.send(helper_of(ctx.seating, ctx.me), np.array([size], np.uint32))
    return Matching({ctx.me: size, helped: await receive_size(ctx, helped)}, own.rows, slots)


async def token_key(ctx: Context) -> bytes:
    """Awaited by every site: a fresh key to which each adds a part, and which the linker never sees."""
    parts = await ctx.exchange(secrets.token_bytes(KEY_BYTES), ctx.seating.sites, KEY_BYTES)
    return hashlib.sha256(b"".join(parts.values())).digest()


async def _link(ctx: Context, insiders: int, only_new: bool, how: Linker) -> Matching:
    offered, released = {}, []
    for site in ctx.seating.sites:
        offered[site] = await ctx.receive(site, TOKEN, (await receive_size(ctx, site), how.width))
        if only_new:
            released.append(await ctx.receive(site, TOKEN, (await receive_size(ctx, site), 2)))
    weights = how.weigh(list(offered.values()), released, insiders)
    return Matching({site: len(own) for site, own in offered.items()}, weights=dict(zip(offered, weights, strict=True)))


def weigh(offered: Sequence[NDArray[Any]], released: Sequence[NDArray[Any]], insiders: int) -> list[Mask]:
    """Each site's weights, where equal tokens are one person."""
    lists = [*offered, *released]
    ends = np.cumsum([len(tokens) for tokens in lists])
    persons_by_list = np.split(number_tokens(np.concatenate(lists)), ends[:-1])
    by_site, in_earlier_views = persons_by_list[: len(offered)], persons_by_list[len(offered) :]
    is_released = np.zeros(ends[-1], bool)
    for persons in in_earlier_views:
        is_released[persons] = True
    return weigh_persons(by_site, is_released, insiders)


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


async def receive_size(ctx: Context, site: str) -> int:
    """The padded length of the list that a site is about to send."""
    size = int((await ctx.receive(site, np.uint32, (1,)))[0])
    if size > MAX_PADDED or size != padded_size(size):
        raise MemberError(
            f"{site} announced a list of tokens of a size that linking does not allow. Check its version."
        )
    return size
