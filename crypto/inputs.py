"""How a member gives four seats a secret of its own, so that the holders of each share are sure to agree.

A secret travels as one *piece* for each share, and a seat gets all pieces but its own. Most pieces are seeds. An owner
with a seat leaves out the share that it would not hold, since it knows the secret anyway.
"""

import hashlib
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fedanon.crypto.four_seats import SEATS, Group, others
from fedanon.crypto.peers import Peers
from fedanon.crypto.prg import KEY_BYTES, Prg

Array = NDArray[Any]
# By the number of their share.
Pieces = Mapping[int, bytes]

_HASH_BYTES = hashlib.sha256().digest_size


def shares_used_by(peers: Peers, owner: str) -> list[int]:
    """The numbers of the shares that an owner fills in. The last is sent in full, and the others as seeds."""
    return [seat for seat in SEATS if peers.trustees[seat] != owner]


@dataclass(frozen=True)
class Sharing:
    """The public form of one owner's array."""

    used: list[int]
    shape: tuple[int, ...]
    dtype: DTypeLike

    @property
    def sizes(self) -> dict[int, int]:
        """The bytes of each piece."""
        whole = int(np.prod(self.shape)) * np.dtype(self.dtype).itemsize
        return dict.fromkeys(self.used, KEY_BYTES) | {self.used[-1]: whole}

    def split(self, values: Array, group: Group) -> Pieces:
        """The owner's side."""
        pieces = {share: secrets.token_bytes(KEY_BYTES) for share in self.used[:-1]}
        rest = values.astype(self.dtype)
        for seed in pieces.values():
            group.minus(rest, Prg(seed).array(self.shape, self.dtype), out=rest)
        return pieces | {self.used[-1]: rest.tobytes()}

    def expand(self, seat: int, pieces: Pieces) -> list[Array]:
        """A seat's three shares. They are read-only."""
        return [self._share(share, pieces) for share in others(seat)]

    def _share(self, share: int, pieces: Pieces) -> Array:
        if share == self.used[-1]:
            return np.frombuffer(pieces[share], self.dtype).reshape(self.shape)
        if share in self.used:
            return Prg(pieces[share]).array(self.shape, self.dtype)
        return np.zeros(self.shape, self.dtype)


async def deal(peers: Peers, own: Pieces | None, sizes: Mapping[str, Mapping[int, int]]) -> dict[str, Pieces]:
    """Awaited by the seats and the owners, in two rounds. At a seat, returns its pieces by owner, once checked.

    `sizes` gives the bytes of each owner's pieces. Only seats need it.
    """
    for seat, trustee in enumerate(peers.trustees):
        if own is not None and trustee != peers.me:
            message = b"".join(own[share] for share in others(seat) if share in own)
            await peers.send(trustee, np.frombuffer(message, np.uint8))
    if peers.me not in peers.trustees:
        return {}
    held: dict[str, Pieces] = {}
    for owner, their_sizes in sizes.items():
        held[owner] = own if own is not None and owner == peers.me else await _receive(peers, owner, their_sizes)
    await compare_pieces(peers, held)
    return held


async def _receive(peers: Peers, owner: str, sizes: Mapping[int, int]) -> Pieces:
    wanted = [share for share in others(peers.trustees.index(peers.me)) if share in sizes]
    data = await peers.receive(owner, np.uint8, (sum(sizes[share] for share in wanted),))
    pieces = np.split(data, np.cumsum([sizes[share] for share in wanted])[:-1])
    return {share: piece.tobytes() for share, piece in zip(wanted, pieces, strict=True)}


async def compare_pieces(peers: Peers, held: Mapping[str, Pieces]) -> None:
    """Any two seats have two shares in common. For each owner, they tell each other one hash of those pieces."""
    me = peers.trustees.index(peers.me)
    hashes = [{share: _hash(pieces.get(share, b"")) for share in others(me)} for pieces in held.values()]
    common = {}
    for seat in others(me):
        by_owner = b"".join(_hash(b"".join(own[share] for share in others(me, seat))) for own in hashes)
        common[peers.trustees[seat]] = np.frombuffer(by_owner, np.uint8).reshape(len(held), _HASH_BYTES)
    for trustee, mine in common.items():
        await peers.send(trustee, mine)
    for trustee, mine in common.items():
        differs = (await peers.receive(trustee, np.uint8, mine.shape) != mine).any(axis=1)
        if differs.any():
            owner = list(held)[int(differs.argmax())]
            what = f"{trustee} and {peers.me} hold different shares of what {owner} put in"
            raise peers.failed_check(what, [owner, trustee, peers.me])


def _hash(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()
