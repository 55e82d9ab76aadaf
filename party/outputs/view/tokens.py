"""From ids to the tokens that the linker compares."""

from hashlib import sha256
from typing import Any

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray

from fedanon.core.protocol.linking.matching import TOKEN, Tokens


def make_tokens(key: bytes, persons: NDArray[np.bytes_], released: NDArray[np.bytes_]) -> Tokens:
    """A site does not offer those whom it released itself: the linker could count them by matching its two lists."""
    rows = np.flatnonzero(~np.isin(persons, released)) if len(released) else np.arange(len(persons))
    return Tokens(rows, keyed(key, persons[rows]), keyed(key, released))


def confirming_tokens(key: bytes, persons: NDArray[np.bytes_], marks: NDArray[np.uint64]) -> NDArray[Any]:
    """As (persons, 4): the id's token, then a token of the id and its mark. Persons without a mark are left out."""
    known = marks != 0
    # CBC-MAC of two blocks, under a key of its own: the first block's output is never shown.
    second_key = sha256(b"confirm" + key).digest()
    chained = keyed(second_key, persons[known]).copy()
    chained[:, 0] ^= marks[known]
    return np.hstack([keyed(key, persons[known]), keyed(second_key, chained)])


def keyed(key: bytes, persons: NDArray[Any]) -> NDArray[Any]:
    """A token for each 16 bytes, as (tokens, 2)."""
    # AES on one hashed block is a pseudorandom function of the id, and takes a whole list in one call.
    blocks = Cipher(algorithms.AES(key), modes.ECB()).encryptor().update(persons.tobytes())
    return np.frombuffer(blocks, TOKEN).reshape(-1, 2)
