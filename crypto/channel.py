"""A channel between two members that whoever carries it can neither read nor change.

Each run has fresh X25519 keys. A pair's secret is mixed with the transcript of the handshake, and each direction gets
its own AES-GCM key. The nonce is a counter that never travels, so a chunk that is changed, replayed, reordered,
reflected or follows a dropped one does not open.
"""

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from fedanon.crypto.prg import derive


class BrokenSeal(Exception):
    """A chunk is not the next one that the peer sealed."""


class Ephemeral:
    """One member's key for one run."""

    def __init__(self) -> None:
        self._key = X25519PrivateKey.generate()
        self.public = self._key.public_key().public_bytes_raw()

    def channel(self, theirs: bytes, transcript: bytes) -> "Channel":
        """Raises ValueError if `theirs` is not a usable key. The caller has checked who signed it."""
        if theirs == self.public:
            raise ValueError("a reflected key")
        secret = derive(transcript, self._key.exchange(X25519PublicKey.from_public_bytes(theirs)))
        return Channel(secret, self.public, theirs)


class Channel:
    """One member's end. Each direction has its own key, and numbers its chunks."""

    def __init__(self, secret: bytes, mine: bytes, theirs: bytes) -> None:
        self.session_key = derive(secret, "session")
        self._out, self._in = AESGCM(derive(secret, b"from " + mine)), AESGCM(derive(secret, b"from " + theirs))
        self._sealed = self._opened = 0

    def seal(self, chunk: bytes, last: bool) -> bytes:
        """Encrypt the next chunk. `last` marks the end of a message, and is authenticated with it."""
        self._sealed += 1
        return self._out.encrypt(_nonce(self._sealed, last), chunk, None)

    def open(self, sealed: bytes, last: bool) -> bytes:
        """Decrypt the next chunk. One that was changed, repeated or moved raises `BrokenSeal`."""
        self._opened += 1
        try:
            return self._in.decrypt(_nonce(self._opened, last), sealed, None)
        except InvalidTag:
            raise BrokenSeal from None


def _nonce(counter: int, last: bool) -> bytes:
    # With the flag in the nonce, nobody can move the boundary between two messages.
    return (2 * counter + last).to_bytes(12, "big")
