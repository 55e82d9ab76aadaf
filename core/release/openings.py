"""opened.jsonl: every value that the trustees opened, one step a line."""

import json
from collections.abc import Iterable

import numpy as np

from fedanon.core.protocol.context import OPENED as OPENED
from fedanon.core.protocol.context import Opening

# Values are turned into text a piece at a time, since a list of millions takes many times its text's memory.
_PIECE = 2**18


def dump(openings: Iterable[Opening]) -> bytes:
    text = bytearray()
    for opening in openings:
        text += f'{{"step":{json.dumps(opening.step)},"values":['.encode()
        for first in range(0, len(opening.values), _PIECE):
            piece = opening.values[first : first + _PIECE]
            values = piece.astype(np.int64).tolist() if isinstance(piece, np.ndarray) else list(map(int, piece))
            text += b"," * (first > 0) + json.dumps(values, separators=(",", ":"))[1:-1].encode()
        text += b"]}\n"
    return bytes(text)
