"""From the sites' ciphertexts to their decrypted sum. Trustees decrypt only the whole sum, and only one for a run."""

import asyncio
import hashlib
import json
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain

from fedanon.core.errors import RefusedError
from fedanon.core.outputs.statistics.key import Key, TrusteeStore
from fedanon.core.protocol.context import Context
from fedanon.core.protocol.roll_call import Answer, roll_call
from fedanon.crypto.packing import Packing
from fedanon.crypto.paillier import KeyShare
from fedanon.crypto.ring import ProtocolFault, Ring, from_bytes, to_bytes, width_below

_SIGNATURE_LIMIT = 512
_BATCH = 16
START_AFRESH = "Restore the site's state, or give the release a new name, which draws new noise and is charged again."


@dataclass(frozen=True)
class Signed:
    ciphertext: bytes
    signature: bytes


@dataclass(frozen=True)
class Total:
    """One member's side of adding and decrypting the sites' packed counters."""

    run: bytes  # names the release, the sites, their data sets, the keys and the round
    key: Key
    packing: Packing
    store: TrusteeStore

    async def open(self, ctx: Context, ciphertext: bytes | None) -> list[int]:
        """Awaited by every member, with its ciphertext if it is a site. Returns the counters' totals, and logs them."""
        return await ctx.open(self._reveal(ctx, ciphertext))

    async def _reveal(self, ctx: Context, ciphertext: bytes | None) -> list[int]:
        held = await self._gather(ctx.step("gather"), ciphertext)

        def approve() -> Answer:
            if held is not None:
                self._approve(ctx, *held)
            return Answer()

        # Any trustee could finish a decryption with one other's part, so none starts before all three approve.
        await roll_call(ctx.step("approve"), Answer, approve)
        return await self._decrypt(ctx.step("decrypt"), None if held is None else held[1])

    def statement(self, ctx: Context, site: str, ciphertext: bytes) -> bytes:
        """What a site signs."""
        facts = [ctx.run.id.hex(), self.run.hex(), ctx.seating.sites, site, hashlib.sha256(ciphertext).hexdigest()]
        return b"fedanon statistics ciphertext 1\0" + json.dumps(facts).encode()

    async def _gather(self, ctx: Context, ciphertext: bytes | None) -> tuple[list[Signed], bytes] | None:
        """The coordinator adds. A trustee ends with every signed ciphertext, and the sum that it is asked to open."""
        coordinator = ctx.seating.coordinator
        if ciphertext is not None:
            await ctx.send_bytes(coordinator, ciphertext)
            await ctx.send_bytes(coordinator, ctx.run.keys.sign(self.statement(ctx, ctx.me, ciphertext)))
        if ctx.me == coordinator:
            signed = [await self._receive_signed(ctx, site) for site in ctx.seating.sites]
            total = await asyncio.to_thread(self._add, signed)
            for trustee in ctx.key_holders:
                if trustee != ctx.me:
                    for item in signed:
                        await ctx.send_bytes(trustee, item.ciphertext)
                        await ctx.send_bytes(trustee, item.signature)
                    await ctx.send_bytes(trustee, total)
            return (signed, total) if ctx.me in ctx.key_holders else None
        if ctx.me in ctx.key_holders:
            signed = [await self._receive_signed(ctx, coordinator) for _ in ctx.seating.sites]
            return signed, await self._receive(ctx, coordinator)
        return None

    def _approve(self, ctx: Context, signed: list[Signed], total: bytes) -> None:
        for site, item in zip(ctx.seating.sites, signed, strict=True):
            if not ctx.run.keys.signed_by(site, self.statement(ctx, site, item.ciphertext), item.signature):
                raise ProtocolFault(f"a ciphertext that {site} did not sign for this run")
        if self._add(signed) != total:
            raise ProtocolFault("a request to decrypt something other than the sum of all sites")
        if not self.store.bind(self.run, hashlib.sha256(total).digest()):
            raise RefusedError(f"this release was already decrypted from other ciphertexts. {START_AFRESH}")

    async def _decrypt(self, ctx: Context, total: bytes | None) -> list[int]:
        """Each trustee tests the plaintexts, so the other members need only hear the same from all three."""
        public, share = self.key.public, self.key.share
        if share is not None and total is not None:
            plaintexts = await self._among_holders(ctx, share, self._numbers(total))
            for member in ctx.seating.members:
                if member not in ctx.key_holders:
                    await ctx.send_bytes(member, to_bytes(plaintexts, public.modulus))
        else:
            said, *others = {await self._receive(ctx, holder) for holder in ctx.key_holders}
            if others:
                raise ProtocolFault("another plaintext than the other trustees'")
            plaintexts = from_bytes(said, len(self.packing), public.modulus)
        return self.packing.unpack(list(map(public.signed, plaintexts)))

    async def _among_holders(self, ctx: Context, share: KeyShare, ciphertexts: list[int]) -> list[int]:
        """Each finds its part of every root, and then a third of the plaintexts."""
        public, places = share.public, range(len(ciphertexts))
        ring = Ring(ctx, public.modulus)
        parts = await ring.exchange(
            await work(ctx, "decrypting", lambda c: share.decrypt_part(c, share.seat), ciphertexts)
        )
        roots = [public.root(dict(enumerate(three))) for three in zip(*parts, strict=True)]
        own = await work(
            ctx, "decoding", lambda at: public.plaintext(ciphertexts[at], roots[at]), places[share.seat :: 3]
        )
        thirds = await ring.exchange(own, [len(places[seat::3]) for seat in range(3)])
        plaintexts = [thirds[at % 3][at // 3] for at in places]
        await asyncio.to_thread(public.require, ciphertexts, roots, plaintexts)
        return plaintexts

    def _add(self, signed: list[Signed]) -> bytes:
        columns = zip(*(self._numbers(item.ciphertext) for item in signed), strict=True)
        return to_bytes([self.key.public.add(column) for column in columns], self.key.public.square)

    def _numbers(self, data: bytes) -> list[int]:
        return from_bytes(data, len(self.packing), self.key.public.square)

    async def _receive(self, ctx: Context, sender: str) -> bytes:
        return await ctx.receive_bytes(sender, len(self.packing) * width_below(self.key.public.square))

    async def _receive_signed(self, ctx: Context, sender: str) -> Signed:
        return Signed(await self._receive(ctx, sender), await ctx.receive_bytes(sender, _SIGNATURE_LIMIT))


async def work(ctx: Context, doing: str, operation: Callable[[int], int], numbers: Sequence[int]) -> list[int]:
    """Map a slow operation in small batches on every core, so that links stay alive and a run can stop."""
    results: list[int] = []
    shown = time.monotonic()
    threads = os.cpu_count() or 1
    for start in range(0, len(numbers), _BATCH * threads):
        firsts = range(start, min(start + _BATCH * threads, len(numbers)), _BATCH)
        batches = (asyncio.to_thread(list, map(operation, numbers[first : first + _BATCH])) for first in firsts)
        results += chain(*await asyncio.gather(*batches))
        if ctx.me == ctx.key_holders[0] and time.monotonic() > shown + 2:
            ctx.progress(f"statistics: {doing}, {len(results) / len(numbers):.0%}")
            shown = time.monotonic()
    return results
