"""Secret jitter for the gains, which blunts reasoning backwards from the cuts that were chosen.

It is the XOR of pseudorandom functions of (release, class, cut), one for each share, under the lasting key of that
share's holders. No trustee knows it, and a retry draws the same: fresh jitter would open a second, crossing tree.
"""

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from fedanon.core.arrays import Ints
from fedanon.core.protocol.context import Context
from fedanon.crypto.four_seats import others
from fedanon.crypto.prg import derive
from fedanon.crypto.shares import Bits, to_planes


def jitter(ctx: Context, release: bytes, paths: Ints, cuts: Ints, bits: int, width: int) -> Bits:
    """By cut, a uniform integer of `bits` bits, padded to `width`.

    `paths` tells the cuts' classes apart, and `cuts` holds their fingerprints.
    """
    seat, inputs = ctx.trustees.index(ctx.me), np.column_stack([paths, cuts]).astype("<u8").tobytes()
    parts = []
    for lasting in _lasting_keys(ctx, seat):
        key = derive(lasting, b"jitter " + release)
        # One block for each input: AES as a pseudorandom function, not as a cipher.
        blocks = np.frombuffer(Cipher(algorithms.AES(key), modes.ECB()).encryptor().update(inputs), "<u2")
        parts.append(to_planes(blocks[::8] & np.uint16(2**bits - 1), width))
    return Bits(seat, np.stack(parts), len(cuts))


def _lasting_keys(ctx: Context, seat: int) -> list[bytes]:
    """One for each share that this seat holds."""
    if ctx.is_checked:
        return [ctx.run.seat_keys[share].lasting for share in others(seat)]
    return [ctx.run.keys.lasting(ctx.trustees[peer % 3]) for peer in (seat - 1, seat + 1)]
