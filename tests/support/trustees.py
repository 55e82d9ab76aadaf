"""Runs a circuit at three or four trustees, from plain inputs to plain results."""

import numpy as np

from fedanon.core.protocol.model import model_of
from fedanon.crypto.shares import Bits, Sums, to_planes
from tests.support.world import World


def sums(values, dtype=np.uint64):
    """By number of seats, each seat's shares."""
    values = np.asarray(values).astype(dtype)
    masks = np.random.default_rng(1).integers(0, np.iinfo(dtype).max, (3, *values.shape), dtype, endpoint=True)
    four = [*masks, values - masks.sum(axis=0, dtype=dtype)]
    return {
        3: [Sums(0, masks[0]), Sums(1, values - masks[0]), Sums(2, np.zeros_like(values))],
        4: [Sums(seat, *four[:seat], *four[seat + 1 :]) for seat in range(4)],
    }


def bits(values, width):
    """By number of seats, each seat's Boolean shares of integers."""
    values = np.asarray(values).astype(np.uint64)
    planes, lanes = to_planes(values, width), values.shape[-1]
    a, b, c = np.random.default_rng(2).integers(0, 2**64, (3, *planes.shape), np.uint64)
    three, four = [a, b, planes ^ a ^ b], [a, b, c, planes ^ a ^ b ^ c]
    return {
        3: [Bits(seat, np.stack([three[seat], three[(seat + 1) % 3]]), lanes) for seat in range(3)],
        4: [Bits(seat, np.stack(four[:seat] + four[seat + 1 :]), lanes) for seat in range(4)],
    }


def compute(circuit, *secrets, world=None):
    """Open what `circuit(engine, *shares)` returns: Sums, integers as Bits, or one row of flags.

    Without a world, it runs on both engines.
    """
    if world is None:
        three, four = (compute(circuit, *secrets, world=World(3, checked=checked)) for checked in (False, True))
        assert np.array_equal(three, four), "the two engines differ"
        return three
    seats = len(world.seating.trustees)

    async def opened(engine):
        result = await circuit(engine, *(shares[seats][engine.seat] for shares in secrets))
        if isinstance(result, Sums):
            return await engine.open_sums(result)
        return await engine.open_bits(result if len(result.shape) > 1 else result[None])

    async def trustee(ctx):
        engine = await model_of(ctx).engine(ctx)
        return await engine.run(opened(engine))

    first, *others = world.run(trustee, world.seating.trustees).values()
    assert all(np.array_equal(first, other) for other in others)
    return first
