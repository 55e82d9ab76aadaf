"""Put millions of texts, such as ids, in order.

Arrow hashes them and then compares them, and waits on memory at every step. Here each text becomes a whole number that
sorts as its bytes do, and numpy sorts the numbers in a fraction of that time.
"""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

MAX_WIDTH = 32  # bytes that are looked at, from the start of each text


@dataclass(frozen=True)
class Ranking:
    """Text i is `distinct[ranks[i]]`, and `distinct` is in the order of its bytes."""

    distinct: pa.Array = field(repr=False)
    ranks: NDArray[np.int32] = field(repr=False)


def ranked(texts: pa.ChunkedArray) -> Ranking | None:
    """For texts without nulls. None if two of them differ only beyond what a number can hold."""
    if not len(texts) or max(texts.nbytes, MAX_WIDTH * max(map(len, texts.chunks))) >= 2**31:
        return None  # more than one Arrow array can hold
    keys, is_whole = _keys(texts)
    order, keys = _sorted(keys)
    is_new = np.append(True, keys[1:] != keys[:-1])
    del keys
    ranks = np.empty(len(order), np.int32)
    ranks[order] = np.cumsum(is_new, dtype=np.int32) - 1
    found = Ranking(_take(pa.concat_arrays(texts.chunks), order[is_new]), ranks)
    # The start of a random id, such as a UUID, is nearly always enough. This makes sure.
    return found if is_whole or _gives_back(found, texts) else None


def _keys(texts: pa.ChunkedArray) -> tuple[NDArray[np.int64], bool]:
    """A number for each text, and whether it stands for the whole text and not only for its start.

    Each two bytes give one digit: their rank among the pairs that occur at that place.
    """
    pairs, is_whole = _byte_pairs(texts)
    keys, span = np.zeros(len(texts), np.int64), 1
    for place in pairs:
        occurs = np.zeros(2**16, np.bool_)
        occurs[place] = True
        base = int(np.count_nonzero(occurs))
        span *= base
        if span >= 2**63:
            return keys, False
        keys *= base
        keys += (np.cumsum(occurs) - 1).astype(np.uint16)[place]
    return keys, is_whole


def _byte_pairs(texts: pa.ChunkedArray) -> tuple[NDArray[np.uint16], bool]:
    """As (places, texts), and whether nothing was lost. Zeros fill a short text, so it comes before those it begins."""
    lengths = pc.binary_length(texts)
    width = 2 * min(MAX_WIDTH // 2, max(1, (pc.max(lengths).as_py() + 1) // 2))
    pairs, start, held = np.empty((width // 2, len(texts)), np.uint16), 0, 0
    for chunk in filter(len, texts.chunks):
        cut = pc.binary_slice(chunk.view(pa.binary()), 0, width).view(pa.string())
        padded = np.frombuffer(pc.ascii_rpad(cut, width, "\0").buffers()[2], np.uint8, width * len(chunk))
        pairs[:, start : start + len(chunk)] = padded.view(">u2").reshape(len(chunk), -1).T
        start, held = start + len(chunk), held + int(np.count_nonzero(padded))
    return pairs, held == pc.sum(lengths).as_py()  # a text's own zero passes for filling, and so is lost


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


def _gives_back(found: Ranking, texts: pa.ChunkedArray) -> bool:
    ranks = np.split(found.ranks, np.cumsum([len(chunk) for chunk in texts.chunks[:-1]], dtype=np.intp))
    return all(_take(found.distinct, own).equals(chunk) for own, chunk in zip(ranks, texts.chunks, strict=True))


def _take(texts: pa.Array, places: NDArray[np.integer]) -> pa.Array:
    """Through a buffer, since pyarrow would import pandas to convert the places."""
    buffer = pa.py_buffer(np.ascontiguousarray(places, np.int64))
    return texts.take(pa.Array.from_buffers(pa.int64(), len(places), [None, buffer]))
