"""Secret jitter for the gains, which blunts reasoning backwards from the cuts that were chosen.

It is the XOR of pseudorandom functions of (release, class, cut), one for each share, under the lasting key of that
share's holders. No trustee knows it, and a retry draws the same: fresh jitter would open a second, crossing tree.
"""

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from fedanon.core.arrays import Ints
from fedanon.crypto.prg import derive
from fedanon.crypto.shares import Bits, to_planes


def jitter(seat: int, keys: list[bytes], release: bytes, paths: Ints, cuts: Ints, bits: int, width: int) -> Bits:
    """By cut, a uniform integer of `bits` bits, padded to `width`.

    `keys` are the model's `lasting_keys`, `paths` tells the cuts' classes apart, and `cuts` holds their fingerprints.
    """
    inputs = np.column_stack([paths, cuts]).astype("<u8").tobytes()
    parts = []
    for lasting in keys:
        key = derive(lasting, b"jitter " + release)
        # One block for each input: AES as a pseudorandom function, not as a cipher.
        blocks = np.frombuffer(Cipher(algorithms.AES(key), modes.ECB()).encryptor().update(inputs), "<u2")
        parts.append(to_planes(blocks[::8] & np.uint16(2**bits - 1), width))
    return Bits(seat, np.stack(parts), len(cuts))
