"""From the hashes of match keys to the rows of tokens that the linker compares."""

import hashlib
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fedanon.core.arrays import Mask
from fedanon.core.protocol.linking.matching import TOKEN, Tokens
from fedanon.crypto.prg import Prg
from fedanon.party.outputs.view.tokens import keyed

Hashes = NDArray[np.uint64]
NO_HASHES: Hashes = np.empty(0, np.uint64)


@dataclass(frozen=True, repr=False)
class Offer:
    """What a site offers for one view, before any run's key. It is as confidential as the fields themselves."""

    rows: NDArray[np.int64]  # of its table
    hashes: Hashes  # as (rows, keys). 0 where a random token goes
    order: Hashes  # by row. Of two rows that prove to be one person's, the lower supplies
    released: Hashes  # every key of the persons of earlier views, once each

    @classmethod
    def of(cls, hashes: Hashes, is_new: Mask, released: Hashes, secret: bytes) -> Self:
        """`hashes` and `is_new` are by row of the table. `secret` is the site's own, and new for each view.

        Those who are not new add today's keys to `released`, since they may have moved or married.
        """
        rows = np.flatnonzero(is_new)
        rows = rows[is_first_alike(hashes[rows])]
        released = known(np.concatenate([released, hashes[~is_new].ravel()]))
        order = Prg(hashlib.sha256(b"order of rows" + secret).digest()).array((len(rows),), np.uint64)
        return cls(rows, hashes[rows], order, released)

    def tokens(self, key: bytes) -> Tokens:
        """Under one run's key. Each row's tokens are shuffled, so that the linker cannot tell which key agrees."""
        stream, (size, keys) = Prg.fresh(), self.hashes.shape
        hashes = shuffled_within_rows(self.hashes, stream)
        tokens = flat_tokens(key, hashes.ravel()).copy()
        lacking = np.flatnonzero(hashes.ravel() == 0)
        tokens[lacking] = stream.array((len(lacking), 2), TOKEN)
        ranks = np.empty(size, TOKEN)
        ranks[np.argsort(self.order, kind="stable")] = np.sort(stream.array((size,), TOKEN))
        rows = np.column_stack([tokens.reshape(size, 2 * keys), ranks])
        return Tokens(self.rows, rows, flat_tokens(key, self.released))


def shuffled_within_rows(hashes: Hashes, stream: Prg) -> Hashes:
    return np.take_along_axis(hashes, np.argsort(stream.array(hashes.shape, np.uint64), axis=1), axis=1)


def flat_tokens(key: bytes, hashes: Hashes) -> NDArray[Any]:
    """As (hashes, 2)."""
    blocks = np.zeros((len(hashes), 2), TOKEN)
    blocks[:, 0] = hashes
    return keyed(key, blocks)


def known(hashes: Hashes) -> Hashes:
    """Each different hash once, without the 0 of a missing key."""
    ranked = np.sort(hashes, axis=None)
    return np.compress(np.diff(ranked, prepend=np.uint64(0)) != 0, ranked)


def is_first_alike(hashes: Hashes) -> Mask:
    """By row, whether no earlier row agrees with it on every key. A row without any key agrees with none."""
    whole = np.ascontiguousarray(hashes).view(f"V{8 * hashes.shape[1]}").ravel()
    is_first: Mask = np.asarray(~hashes.any(axis=1))
    is_first[np.unique(whole, return_index=True)[1]] = True
    return is_first
