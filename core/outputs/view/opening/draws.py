"""A view's secret random numbers. No trustee knows one, and a retry draws the same."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from fedanon.core.arrays import Ints
from fedanon.crypto.prg import derive
from fedanon.crypto.shares import Bits, to_planes

MOST_BITS = 32


@dataclass(frozen=True)
class Draws:
    """A draw is the XOR of pseudorandom functions, one for each share, under the view's seed for that share."""

    seeds: Sequence[bytes] = field(default=(), repr=False)  # a trustee's, in the order of its shares

    def of(self, purpose: str) -> "Draws":
        """Others, which tell nothing of these or of any other purpose's."""
        return Draws([derive(seed, purpose) for seed in self.seeds])

    def shares(self, paths: Ints, tags: Ints) -> Ints:
        """As (shares, draws), of `MOST_BITS` each. `paths` tells the classes apart, and `tags` the draws of one."""
        inputs = np.column_stack([paths, tags.astype(np.uint64)]).astype("<u8").tobytes()
        # One block for each input: AES as a pseudorandom function, not as a cipher.
        blocks = (Cipher(algorithms.AES(seed), modes.ECB()).encryptor().update(inputs) for seed in self.seeds)
        return np.stack([np.frombuffer(own, "<u4")[::4] for own in blocks])

    def secret(self, seat: int, paths: Ints, tags: Ints, bits: int) -> Bits:
        """Uniform integers of so many bits."""
        return Bits(seat, to_planes(self.shares(paths, tags), bits).swapaxes(0, 1), len(paths))
