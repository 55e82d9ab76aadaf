"""Under four seats the linker gives its weights once, as shared bits, and has no further say in any histogram.

Otherwise it could give a person the weight 20, or pass a test of validity and then leave one weight in a class.
Being bits, the weights are 0 or 1. The seats check that a remainder's weight never exceeds the view's, and that the
weights are those of the view's earlier attempts and of the view that it follows.
"""

import json
import secrets
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fedanon.core.arrays import Ints
from fedanon.core.protocol.context import Context
from fedanon.core.protocol.four_seats.keys import four_seats_at
from fedanon.core.protocol.linking.matching import MAX_PADDED, Matching
from fedanon.core.protocol.linking.stored_weights import StoredWeights
from fedanon.core.protocol.linking.tally import COIN_BITS, Groups
from fedanon.core.protocol.opening import failures
from fedanon.crypto.circuits import all_lanes, greater
from fedanon.crypto.engine import together
from fedanon.crypto.four_seats import BITS, SEATS, FourSeats, others, route
from fedanon.crypto.inputs import Sharing, deal, shares_used_by
from fedanon.crypto.rearrange import Order, Parted, Rearrangement, part, rearrange
from fedanon.crypto.shares import Bits, Sums, Words, pack, to_planes, unpack

# By site, as (vectors, slots).
Weights = dict[str, Bits]
Shapes = Mapping[str, tuple[int, int]]

_SIZE_BYTES = 4
_WORD = np.dtype("<u8")
_LONGEST_HEADING = 2**16
_NONCE_BYTES = 16


async def fix_weights(
    ctx: Context, matching: Matching, groups: Groups, stored: StoredWeights
) -> tuple[Matching, dict[str, Parted]]:
    """Awaited by every member. Returns the matching, and its side of each site's weights.

    In both, a site's slots are now its offered rows in order, and then its dummies.
    """
    sizes = await _sizes(ctx.step("sizes"), matching)
    shapes = {site: (groups.vectors(index), size) for index, (site, size) in enumerate(sizes.items())}
    given = await _from_linker(ctx.step("given"), matching, shapes)
    step, positions = ctx.step("by row"), []
    engine = await four_seats_at(step) if ctx.me in ctx.trustees else None
    if engine is not None:
        await engine.run(together(*(_require_nested(step, engine, weights) for weights in given.values())))
    if matching.rows is not None and matching.slots is not None:
        by_row = np.argsort(matching.rows)
        dummies = np.setdiff1d(np.arange(sizes[ctx.me]), matching.slots, assume_unique=True)
        positions = [np.concatenate([matching.slots[by_row], dummies])]
        matching = replace(matching, rows=matching.rows[by_row], slots=np.arange(len(by_row)))
    weights, lifted = await _by_row(step, engine, given, shapes, positions), []
    if engine is not None:
        await _require_as_before(ctx.step("kept"), weights, stored)
        if groups.sampled:
            thinned = await engine.run(together(*(_thinned(engine, own, groups.sampled) for own in weights.values())))
            weights = dict(zip(weights, thinned, strict=True))
        lifted = await engine.run(together(*(engine.lift(own, _WORD) for own in weights.values())))
    return replace(matching, sizes=sizes), await _parted(step, dict(zip(weights, lifted, strict=True)), shapes, _WORD)


async def _sizes(ctx: Context, matching: Matching) -> dict[str, int]:
    """Each site's padded number of tokens, which every seat needs."""
    own = matching.sizes[ctx.me] if ctx.me in ctx.seating.sites else 0
    said = await ctx.exchange(own.to_bytes(_SIZE_BYTES), ctx.seating.members, _SIZE_BYTES)
    sizes = {site: int.from_bytes(said[site]) for site in ctx.seating.sites}
    for site, size in sizes.items():
        # A follow-up's list is two padded ones.
        if not 0 < size <= 2 * MAX_PADDED or size % 64 or size != matching.sizes.get(site, size):
            raise ctx.failed_check(f"{site} gave a wrong size for its list of tokens", [site])
    return sizes


async def _from_linker(ctx: Context, matching: Matching, shapes: Shapes) -> Weights:
    """At a seat, each site's weights as (vectors, slots)."""
    linker = ctx.seating.coordinator
    words = sum(vectors * size for vectors, size in shapes.values()) // 64
    sharing, own = Sharing(shares_used_by(ctx, linker), (words,), np.uint64), None
    if ctx.me == linker:
        own = np.concatenate([pack(matching.weights[site]).ravel() for site in shapes])
    if not (held := await deal(ctx, [sharing.parcel(linker, own, BITS)])):
        return {}
    seat = ctx.trustees.index(ctx.me)
    return _by_site(seat, np.stack(sharing.expand(seat, held[0])), shapes)


async def _require_nested(ctx: Context, engine: FourSeats, weights: Bits) -> None:
    """Whoever counts in a remainder must count in the view, or a site could subtract down to fewer than k."""
    if len(weights) > 1 and (await failures(engine, ~await engine.both(weights[1:], ~weights[:1]))).any():
        linker = ctx.seating.coordinator
        raise ctx.failed_check(f"{linker}, as linker, counts a person in a remainder but not in the view", [linker])


async def _thinned(engine: FourSeats, weights: Bits, chance: int) -> Bits:
    """Each stays if a random number is under `chance`. Every seat lacks the stream of one share, so none knows it."""
    shape = (COIN_BITS, *weights.parts.shape[1:])
    coins = weights.like(np.stack([engine.stream(share).array(shape, _WORD) for share in engine.held]))
    limit = engine.constant(to_planes(np.full(weights.shape, chance), COIN_BITS), weights.lanes)
    return await engine.both(weights, await greater(engine, limit, coins))


async def _by_row(
    ctx: Context, engine: FourSeats | None, weights: Weights, shapes: Shapes, positions: Sequence[Ints]
) -> Weights:
    """The lowest bit of a sum is the XOR of the lowest bits, so shared bits can be rearranged as integers."""
    byte = np.dtype(np.uint8)
    entries = {site: Sums(own.seat, *unpack(own.parts, own.lanes)) for site, own in weights.items()}
    parted = await _parted(ctx, entries, shapes, byte)
    work = [Rearrangement(site, parted[site], [Order(size, size)], rows, byte) for site, (rows, size) in shapes.items()]
    moved = zip(weights.items(), await rearrange(ctx, engine, work, positions), strict=True)
    return {site: own.like(pack(np.stack(sums.shares) & 1)) for (site, own), sums in moved}


async def _parted(ctx: Context, held: Mapping[str, Sums], shapes: Shapes, dtype: np.dtype[Any]) -> dict[str, Parted]:
    return {site: await part(ctx, site, held.get(site), shape, dtype) for site, shape in shapes.items()}


async def _require_as_before(ctx: Context, weights: Weights, stored: StoredWeights) -> None:
    """The weights are kept before anything is counted with them."""
    engine = await four_seats_at(ctx)
    attempted = await _recall(ctx.step("this view"), stored, stored.view)
    followed = await _recall(ctx.step("followed view"), stored, stored.followed)
    # A follow-up has remainders of its own, but keeps the rows that count.
    earlier = [*attempted.items(), *((site, own[:1]) for site, own in followed.items())]
    if differences := [_difference(weights[site], own) for site, own in earlier if site in weights]:
        words = np.concatenate(differences, axis=1)
        same = await engine.run(all_lanes(engine, ~Bits(engine.seat, words[:, None], 64 * words.shape[1])))
        if (await engine.run(failures(engine, same))).any():
            linker = ctx.seating.coordinator
            what = f"other rows count than before, so {linker} gave other weights or a site gave other tokens"
            raise ctx.failed_check(what, [linker, *ctx.seating.sites])
    if not attempted:
        await _store(ctx.step("keep"), stored, weights)
    await ctx.step("all kept").exchange(b"", ctx.trustees, 0)
    stored.mark_used()


def _difference(now: Bits, earlier: Bits) -> Words:
    """Its shares, as (3, words). Either may have more dummies than the other."""
    vectors, words = min(len(now), len(earlier)), min(now.lanes, earlier.lanes) // 64
    parts = now.parts[:, :vectors, :words] ^ earlier.parts[:, :vectors, :words]
    return parts.reshape(len(parts), -1)


async def _store(ctx: Context, stored: StoredWeights, weights: Weights) -> None:
    """Awaited by every seat. The heading tells this attempt's shares from another's."""
    nonces = await ctx.exchange(secrets.token_bytes(_NONCE_BYTES), ctx.trustees, _NONCE_BYTES)
    heading = json.dumps([b"".join(nonces.values()).hex(), {site: own.shape for site, own in weights.items()}])
    parts = np.hstack([own.parts.reshape(3, -1) for own in weights.values()])
    stored.write(stored.view, heading, parts.astype(_WORD).tobytes())


async def _recall(ctx: Context, stored: StoredWeights, view: str) -> Weights:
    """Awaited by every seat: the weights that three or more of them have kept, or none.

    Nothing is counted until all four have kept the weights. So one seat cannot deny them, or make any up.
    A seat that lacks its shares gets them from the others. If two do, one may lie, and the run stops.
    """
    own, data, is_used = stored.read(view)
    said = await ctx.exchange(own.encode(), ctx.trustees, _LONGEST_HEADING)
    [(heading, holders)] = Counter(said.values()).most_common(1)
    if is_used and (holders < 3 or own.encode() != heading):
        absent = [seat for seat, theirs in said.items() if theirs != own.encode()]
        raise ctx.failed_check(
            "two seats lack the view's weights. If they have lost them, restore weights.sqlite", absent
        )
    if not heading or holders < 3:
        return {}
    shapes: dict[str, tuple[int, int]] = json.loads(heading)[1]
    words = sum(vectors * size for vectors, size in shapes.values()) // 64
    engine, is_held = await four_seats_at(ctx), own.encode() == heading
    parts = np.frombuffer(data, _WORD).reshape(3, words) if is_held else np.zeros((3, words), _WORD)
    for lacking in (seat for seat in SEATS if said[ctx.trustees[seat]] != heading):
        routes = {share: route(lacking, share) for share in others(lacking)}
        known = {routes[share]: own for share, own in zip(engine.held, parts, strict=True) if share in routes}
        received = await engine.run(engine.deliver(list(routes.values()), known, _WORD, (words,)))
        if not is_held:
            parts = np.stack(received)
            stored.write(view, heading.decode(), parts.astype(_WORD).tobytes())
    return _by_site(engine.seat, parts, shapes)


def _by_site(seat: int, parts: Words, shapes: Shapes) -> Weights:
    """From a seat's shares of all sites' weights end to end, as (3, words)."""
    weights = {}
    for site, (vectors, size) in shapes.items():
        own, parts = np.split(parts, [vectors * size // 64], axis=1)
        weights[site] = Bits(seat, own.reshape(3, vectors, -1), size)
    return weights
