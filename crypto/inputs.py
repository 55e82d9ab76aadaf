"""How a member gives four seats a secret of its own, so that the holders of each share are sure to agree.

A secret travels as one *piece* for each share, and a seat gets all pieces but its own. Most pieces are seeds. An owner
with a seat leaves out the share that it would not hold, since it knows the secret anyway.
"""

import hashlib
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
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
    """The numbers of the shares that an owner fills in. The first is sent in full, and the others as seeds."""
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
        return dict.fromkeys(self.used, KEY_BYTES) | {self.used[0]: whole}

    def split(self, values: Array, group: Group) -> Pieces:
        """The owner's side."""
        pieces = {share: secrets.token_bytes(KEY_BYTES) for share in self.used[1:]}
        rest = values.astype(self.dtype)
        for seed in pieces.values():
            group.minus(rest, Prg(seed).array(self.shape, self.dtype), out=rest)
        return pieces | {self.used[0]: rest.tobytes()}

    def parcel(self, owner: str, values: Array | None, group: Group) -> "Parcel":
        """Only the owner passes values."""
        return Parcel(owner, self.sizes, None if values is None else self.split(values, group))

    def expand(self, seat: int, pieces: Pieces) -> list[Array]:
        """A seat's three shares. They are read-only."""
        return [self._share(share, pieces) for share in others(seat)]

    def _share(self, share: int, pieces: Pieces) -> Array:
        if share == self.used[0]:
            return np.frombuffer(pieces[share], self.dtype).reshape(self.shape)
        if share in self.used:
            return Prg(pieces[share]).array(self.shape, self.dtype)
        return np.zeros(self.shape, self.dtype)


@dataclass(frozen=True)
class Parcel:
    """Pieces that one owner deals, with the bytes of each. Only the owner has the `own` ones."""

    owner: str
    sizes: Mapping[int, int]
    own: Pieces | None = field(repr=False)
    without: int | None = None  # a seat that gets none of them

    def held_by(self, *seats: int) -> list[int]:
        """The pieces that all these seats get."""
        return [] if self.without in seats else [share for share in others(*seats) if share in self.sizes]


async def deal(peers: Peers, parcels: Sequence[Parcel]) -> list[Pieces]:
    """Awaited by the seats and the owners, in two rounds. A seat gets its pieces of each parcel, once checked."""
    for seat, trustee in enumerate(peers.trustees):
        own = [parcel.own[share] for parcel in parcels if parcel.own for share in parcel.held_by(seat)]
        if own and trustee != peers.me:
            await peers.send(trustee, np.frombuffer(b"".join(own), np.uint8))
    if peers.me not in peers.trustees:
        return []
    me, held = peers.trustees.index(peers.me), [dict(parcel.own or {}) for parcel in parcels]
    for owner in dict.fromkeys(parcel.owner for parcel in parcels if parcel.owner != peers.me):
        wanted = [(at, share) for at, one in enumerate(parcels) if one.owner == owner for share in one.held_by(me)]
        if sizes := [parcels[at].sizes[share] for at, share in wanted]:
            data = await peers.receive(owner, np.uint8, (sum(sizes),))
            for (at, share), piece in zip(wanted, cut(data, sizes), strict=True):
                held[at][share] = piece
    await _compare_pieces(peers, parcels, held)
    return list(held)


def cut(data: bytes | Array, sizes: Sequence[int]) -> list[bytes]:
    ends = np.cumsum(sizes).tolist()
    return [bytes(data[start:end]) for start, end in zip([0, *ends], ends, strict=False)]


async def _compare_pieces(peers: Peers, parcels: Sequence[Parcel], held: Sequence[Pieces]) -> None:
    """For each parcel, any two seats tell each other one hash of the pieces that both hold."""
    me = peers.trustees.index(peers.me)
    hashes = [{share: _hash(own[share]) for share in one.held_by(me)} for one, own in zip(parcels, held, strict=True)]
    common = {}
    for seat in others(me):
        of_both = (
            b"".join(map(own.__getitem__, one.held_by(me, seat))) for one, own in zip(parcels, hashes, strict=True)
        )
        common[peers.trustees[seat]] = np.frombuffer(b"".join(map(_hash, of_both)), np.uint8).reshape(-1, _HASH_BYTES)
    for trustee, mine in common.items():
        await peers.send(trustee, mine)
    for trustee, mine in common.items():
        differs = (await peers.receive(trustee, np.uint8, mine.shape) != mine).any(axis=1)
        if differs.any():
            owner = parcels[int(differs.argmax())].owner
            what = f"{trustee} and {peers.me} hold different shares of what {owner} put in"
            raise peers.failed_check(what, [owner, trustee, peers.me])


def _hash(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()
