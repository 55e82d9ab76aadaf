"""Pseudorandom arrays from a key, by AES in counter mode."""

import hashlib
import hmac
import math
import secrets
from typing import Any

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import DTypeLike, NDArray

KEY_BYTES = 32


def derive(key: bytes, label: str | bytes) -> bytes:
    """A key for one purpose, independent of the key for any other label."""
    return hmac.digest(key, label.encode() if isinstance(label, str) else label, hashlib.sha256)


class Prg:
    """A stream that holders of the same key read in the same order."""

    def __init__(self, key: bytes) -> None:
        self._stream = Cipher(algorithms.AES(key), modes.CTR(bytes(16))).encryptor()

    @classmethod
    def fresh(cls) -> "Prg":
        """A stream that nobody else has, keyed by the operating system's CSPRNG."""
        return cls(secrets.token_bytes(KEY_BYTES))

    def read(self, count: int) -> bytes:
        """The stream's next so many bytes."""
        return self._stream.update(bytes(count))

    def array(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        """Uniform integers. The array is read-only."""
        kind = np.dtype(dtype)
        count = math.prod(shape) if isinstance(shape, tuple) else shape
        return np.frombuffer(self.read(int(count) * kind.itemsize), kind).reshape(shape)

    def below(self, bound: int) -> int:
        """A uniform integer in [0, bound), by rejection."""
        bits = (bound - 1).bit_length()
        while (value := int.from_bytes(self.read((bits + 7) // 8), "big") >> (-bits % 8)) >= bound:
            pass
        return value
