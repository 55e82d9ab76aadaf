"""The place of the greatest secret in each of many runs, by a tournament that trades bytes for rounds."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedanon.crypto.circuits import all_of, greater
from fedanon.crypto.engine import Engine
from fedanon.crypto.shares import Bits, from_planes, to_planes, unpack

# A heat compares all its pairs at once. Heats are as large as this many comparisons in all allow.
_PAIRS, _RESULTS_PER_PAIR = 500_000, 16


async def argmax(engine: Engine, scores: Bits, lengths: NDArray[Any]) -> Bits:
    """For consecutive non-empty runs of lanes, the place in its run of the first greatest score."""
    bits, place_bits = len(scores), max(int(lengths.max()) - 1, 1).bit_length()
    if lengths.max() > 1 and _pairs(lengths, int(lengths.max())) <= _PAIRS:
        # In a single heat the places are public, so picking the winner's takes no round.
        won = await _winners(engine, from_planes(scores.parts.swapaxes(0, 1), scores.lanes), bits, lengths)
        picked = np.bitwise_xor.reduceat(unpack(won.parts, won.lanes) * _places(lengths), _starts(lengths), axis=1)
        return Bits(engine.seat, to_planes(picked, place_bits).swapaxes(0, 1), len(lengths))
    places = engine.constant(to_planes(_places(lengths), place_bits), scores.lanes)
    entries = Bits.join([scores, places])
    while (longest := int(lengths.max())) > 1:
        size = next(size for size in (longest, 16, 8, 4, 2) if size == 2 or _pairs(lengths, size) <= _PAIRS)
        lengths, heats = -(-lengths // size), np.diff(np.flatnonzero(np.append(_places(lengths) % size == 0, True)))
        values = from_planes(entries.parts.swapaxes(0, 1), entries.lanes)
        won = await _winners(engine, values, bits, heats)
        terms = engine.product(-unpack(won.parts, won.lanes).astype(values.dtype), values)
        terms = np.bitwise_xor.reduceat(terms, _starts(heats), axis=1)
        entries = await engine.reshare(to_planes(terms, len(entries)).swapaxes(0, 1), len(heats))
    return entries[bits:]


def _starts(lengths: NDArray[Any]) -> NDArray[Any]:
    starts: NDArray[Any] = np.cumsum(lengths) - lengths
    return starts


def _places(lengths: NDArray[Any]) -> NDArray[Any]:
    places: NDArray[Any] = np.arange(lengths.sum()) - np.repeat(_starts(lengths), lengths)
    return places


def _pairs(lengths: NDArray[Any], size: int) -> int:
    """The comparisons in heats of this size. One long heat among many short ones costs memory instead."""
    rivals = np.minimum(lengths, size) - 1
    return max(int(lengths @ rivals) // 2, int(lengths.sum()) * int(rivals.max()) // _RESULTS_PER_PAIR)


async def _winners(engine: Engine, values: NDArray[Any], bits: int, heats: NDArray[Any]) -> Bits:
    """A flag on the one entry of each heat that beats all the others."""
    place = _places(heats)
    later = np.repeat(np.arange(len(place)), place)
    rival = _places(place)
    earlier = later - place[later] + rival
    x, y = (to_planes(values.take(side, axis=1), bits).swapaxes(0, 1) for side in (later, earlier))
    upset = await greater(engine, Bits(engine.seat, x, len(later)), Bits(engine.seat, y, len(later)))
    # Each entry's result against each rival, and a win for every rival that a short heat lacks.
    results = np.full((int(heats.max()) - 1, len(place)), 2 * len(later), np.int32)
    results[rival, later] = np.arange(len(later))
    results[place[later] - 1, earlier] = len(later) + np.arange(len(later))
    return await all_of(engine, Bits.chain([upset, ~upset, engine.public(np.ones(1, bool))]).take(results))
