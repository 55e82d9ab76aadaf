"""Runs a circuit at three trustees, from plain inputs to plain results."""

import numpy as np

from fedanon.crypto.engine import Engine
from fedanon.crypto.shares import Bits, Sums, to_planes
from tests.support.world import World


def sums(values, dtype=np.uint64):
    """Each seat's additive share."""
    values = np.asarray(values).astype(dtype)
    mask = np.random.default_rng(1).integers(0, np.iinfo(dtype).max, values.shape, dtype, endpoint=True)
    return [Sums(0, mask), Sums(1, values - mask), Sums(2, np.zeros_like(mask))]


def bits(values, width):
    """Each seat's Boolean share of integers."""
    values = np.asarray(values).astype(np.uint64)
    planes = to_planes(values, width)
    first, second = np.random.default_rng(2).integers(0, 2**64, (2, *planes.shape), np.uint64)
    thirds = [first, second, planes ^ first ^ second]
    return [Bits(seat, np.stack([thirds[seat], thirds[(seat + 1) % 3]]), values.shape[-1]) for seat in range(3)]


def compute(circuit, *secrets, world=None):
    """Open what `circuit(engine, *shares)` returns: Sums, integers as Bits, or one row of flags."""
    world = world or World(3)

    async def opened(engine):
        result = await circuit(engine, *(shares[engine.seat] for shares in secrets))
        if isinstance(result, Sums):
            return await engine.open_sums(result)
        return await engine.open_bits(result if len(result.shape) > 1 else result[None])

    async def trustee(ctx):
        engine = Engine(ctx)
        return await engine.run(opened(engine))

    first, *others = world.run(trustee, world.seating.trustees).values()
    assert all(np.array_equal(first, other) for other in others)
    return first
