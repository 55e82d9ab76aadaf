"""Finding the federation's Paillier key, or making one.

A key exists only when all three trustees hold shares of the same modulus, and nothing is encrypted under it before all
three have said so. A set-up that stops at any point therefore leaves either a whole key or one that was never used.
"""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from fedanon.core.errors import InputError, MemberError
from fedanon.core.outputs.statistics.store import TrusteeStore
from fedanon.core.protocol.context import Context
from fedanon.core.protocol.roll_call import Answer, roll_call
from fedanon.crypto.keygen import MAX_BITS, MIN_BITS, generate_key
from fedanon.crypto.paillier import KeyShare, PublicKey
from fedanon.crypto.prg import derive

Hex = Annotated[str, Field(pattern="^[0-9a-f]+$", max_length=MAX_BITS // 4)]


class _Holding(Answer):
    bits: int = Field(default=MIN_BITS, ge=MIN_BITS, le=MAX_BITS, multiple_of=2)
    modulus: Hex = "0"
    theta: Hex = "0"


@dataclass(frozen=True)
class Key:
    public: PublicKey
    share: KeyShare | None  # at a trustee


async def find_key(ctx: Context, state: Path, bits: int) -> tuple[Key | None, int]:
    """The whole key, if there is one as long as every member asks for; and that length."""
    if not MIN_BITS <= bits <= MAX_BITS or bits % 2:
        raise InputError(f"the key's length must be an even number of bits up to {MAX_BITS}, such as 2048 or 3072.")
    share = TrusteeStore(state).share(_trustees_id(ctx)) if ctx.me in ctx.key_holders else None
    own = _Holding(bits=bits)
    if share is not None:
        own = _Holding(bits=bits, modulus=f"{share.public.modulus:x}", theta=f"{share.public.theta:x}")
    answers = await roll_call(ctx, _Holding, lambda: own)
    bits = max(answer.bits for answer in answers.values())
    public, *others = {PublicKey(int(answers[t].modulus, 16), int(answers[t].theta, 16)) for t in ctx.key_holders}
    whole = not others and public.modulus.bit_length() >= bits and math.gcd(public.theta, public.modulus) == 1
    return Key(public, share) if whole else None, bits


async def make_key(ctx: Context, state: Path, bits: int) -> Key:
    if ctx.me in ctx.key_holders:
        log: list[dict[str, Any]] = [{"format": 1, "trustees": ctx.key_holders, "bits": bits, "run": ctx.run.id.hex()}]
        share = await generate_key(ctx.step("generate"), bits, log.append)
        TrusteeStore(state).keep(_trustees_id(ctx), share)
        with (Path(state) / "keygen.jsonl").open("a", encoding="utf-8") as file:
            file.write("".join(json.dumps(entry) + "\n" for entry in log))
    key, _ = await find_key(ctx.step("announce"), state, bits)
    if key is None:
        raise MemberError("the trustees hold different keys, as when two runs make one at once. Retry.")
    return key


def _trustees_id(ctx: Context) -> bytes:
    """It changes when any trustee gets a new identity, so a share that may have been stolen goes out of use."""
    # Never the label "paillier": a key stored under that once encrypted without masks, and must open nothing more.
    label = json.dumps(["paillier under masks", *ctx.key_holders])
    return b"".join(derive(ctx.run.keys.lasting(peer), label) for peer in ctx.key_holders if peer != ctx.me)
