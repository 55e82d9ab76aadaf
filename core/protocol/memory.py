"""Every member in one process, for the rows of someone who holds them all: previews, attacks and evaluation."""

import asyncio
import hmac
import secrets
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from fedanon.core.protocol.context import Context, Run, Seating
from fedanon.core.protocol.seats import model_for
from fedanon.crypto.prg import KEY_BYTES, derive

T = TypeVar("T")


async def run_in_memory(seating: Seating, protocol: Callable[[Context], Awaitable[T]]) -> dict[str, T]:
    """Await the protocol at every member of a new federation, and return the results by name."""
    secret, queues = secrets.token_bytes(KEY_BYTES), defaultdict[tuple[str, str], asyncio.Queue[bytes]](asyncio.Queue)
    members = [_Member(name, secret, queues) for name in seating.members]
    runs = [
        Run(derive(secret, "run")[:16], member.name, seating, model_for(seating), member, member) for member in members
    ]
    tasks = [asyncio.ensure_future(protocol(Context(run))) for run in runs]
    try:
        return dict(zip(seating.members, await asyncio.gather(*tasks), strict=True))
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def run_among(sites: Sequence[str], protocol: Callable[[Context], Awaitable[T]], four_seats: bool = False) -> T:
    """The first site's result, in a federation of these sites and a coordinator."""
    coordinator = f"{max(sites, key=len)}-coordinator"
    trustees = (*sites[:3], coordinator, f"{coordinator}-trustee")[: 4 if four_seats else 3]
    return asyncio.run(run_in_memory(Seating(tuple(sites), trustees, coordinator), protocol))[sites[0]]


class _Member:
    def __init__(self, name: str, secret: bytes, queues: dict[tuple[str, str], asyncio.Queue[bytes]]) -> None:
        self.name, self._secret, self._queues = name, secret, queues

    async def send(self, to: str, payload: bytes) -> None:
        self._queues[self.name, to].put_nowait(payload)

    async def receive(self, sender: str) -> bytes:
        return await self._queues[sender, self.name].get()

    def session(self, peer: str) -> bytes:
        return derive(self._secret, repr(("session", *sorted((self.name, peer)))))

    def lasting(self, peer: str) -> bytes:
        return derive(self._secret, repr(("lasting", *sorted((self.name, peer)))))

    def sign(self, data: bytes) -> bytes:
        return derive(derive(self._secret, f"signer {self.name}"), data)

    def signed_by(self, member: str, data: bytes, signature: bytes) -> bool:
        return hmac.compare_digest(derive(derive(self._secret, f"signer {member}"), data), signature)
