"""Put millions of short texts, such as ids, in order.

Arrow hashes them and then compares them, and waits on memory at every step. Here each text becomes a whole number that
sorts as its bytes do, and numpy sorts the numbers in a fraction of that time.
"""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

MAX_WIDTH = 32  # bytes. Every text is padded to the longest


@dataclass(frozen=True)
class Ranking:
    """Equal texts share a rank, and the ranks count from 0 in the order of the texts' bytes."""

    ranks: NDArray[np.int32] = field(repr=False)  # by text
    examples: NDArray[np.int64] = field(repr=False)  # by rank, the place of a text that has it


def ranked(texts: pa.ChunkedArray) -> Ranking | None:
    """For texts without nulls. None if 63 bits cannot tell them apart, as with UUIDs or names."""
    if (pairs := _byte_pairs(texts)) is None or (keys := _keys(pairs)) is None:
        return None
    del pairs
    order, keys = _sorted(keys)
    is_new = np.append(True, keys[1:] != keys[:-1])
    del keys
    ranks = np.empty(len(order), np.int32)
    ranks[order] = np.cumsum(is_new, dtype=np.int32) - 1
    return Ranking(ranks, order[is_new])


def _byte_pairs(texts: pa.ChunkedArray) -> NDArray[np.uint16] | None:
    """As (places, texts). A shorter text is filled up with zeros, so that it comes before those that it begins."""
    longest = pc.max(pc.binary_length(texts)).as_py() or 0
    width = longest + longest % 2
    if not 0 < width <= MAX_WIDTH or width * len(texts) >= 2**31:  # which one Arrow array cannot hold
        return None
    pairs, start = np.empty((width // 2, len(texts)), np.uint16), 0
    for chunk in filter(len, texts.chunks):
        padded = np.frombuffer(pc.ascii_rpad(chunk, width, "\0").buffers()[2], np.uint8, width * len(chunk))
        if np.count_nonzero(padded) < pc.sum(pc.binary_length(chunk)).as_py():
            return None  # a text's own zero would pass for filling
        pairs[:, start : start + len(chunk)] = padded.view(">u2").reshape(len(chunk), -1).T
        start += len(chunk)
    return pairs


def _keys(pairs: NDArray[np.uint16]) -> NDArray[np.int64] | None:
    """Each place gives one digit: the rank of the text's pair among those that occur there."""
    keys, span = np.zeros(pairs.shape[1], np.int64), 1
    for place in pairs:
        occurs = np.zeros(2**16, np.bool_)
        occurs[place] = True
        base = int(np.count_nonzero(occurs))
        span *= base
        if span >= 2**63:
            return None
        keys *= base
        keys += (np.cumsum(occurs) - 1).astype(np.uint16)[place]
    return keys


def _sorted(keys: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The order of the keys, and the keys in that order. Overwrites `keys`."""
    bits = len(keys).bit_length()
    if int(keys.max()).bit_length() + bits > 63:
        order = np.argsort(keys)
        return order, keys[order]
    # Sorting is several times quicker than finding an order, so each key carries its place in its lowest bits.
    keys <<= bits
    keys |= np.arange(len(keys), dtype=np.uint32)
    keys.sort()
    order = keys & (2**bits - 1)
    keys >>= bits
    return order, keys
