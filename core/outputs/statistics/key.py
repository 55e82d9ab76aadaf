"""The federation's Paillier key: finding or making it, and what a trustee keeps of it and of its use."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from fedanon.core.errors import InputError, MemberError
from fedanon.core.protocol.context import Context
from fedanon.core.protocol.roll_call import Answer, roll_call
from fedanon.core.storage.database import Schema, transaction
from fedanon.crypto.keygen import MAX_BITS, MIN_BITS, generate_key
from fedanon.crypto.paillier import KeyShare, PublicKey
from fedanon.crypto.prg import derive

# One file, so that a key is never found without the record of what it has decrypted.
_FORMAT_1 = (
    "CREATE TABLE shares (trustees BLOB PRIMARY KEY, seat INTEGER NOT NULL, numbers TEXT NOT NULL)",
    "CREATE TABLE decryptions (run BLOB PRIMARY KEY, ciphertexts BLOB NOT NULL)",
)
_SCHEMA = Schema(migrations=[_FORMAT_1])
Hex = Annotated[str, Field(pattern="^[0-9a-f]+$", max_length=MAX_BITS // 4)]


class Bindings:
    """A table that ties each run, for good, to what it was opened from."""

    def __init__(self, path: Path, schema: Schema, table: str) -> None:
        self._path, self._schema, self._table = path, schema, table

    def has(self, run: bytes) -> bool:
        with transaction(self._path, self._schema) as database:
            return database.execute(f"SELECT 1 FROM {self._table} WHERE run = ?", (run,)).fetchone() is not None

    def bind(self, run: bytes, to: bytes) -> bool:
        """False if the run is already tied to something else."""
        with transaction(self._path, self._schema) as database:
            database.execute(f"INSERT OR IGNORE INTO {self._table} VALUES (?, ?)", (run, to))
            _, bound = database.execute(f"SELECT * FROM {self._table} WHERE run = ?", (run,)).fetchone()
        return bool(bound == to)


class TrusteeStore(Bindings):
    """A trustee's share of the key, and the digest of the ciphertexts that it decrypted in each run."""

    def __init__(self, state: Path) -> None:
        super().__init__(Path(state) / "trustee.sqlite", _SCHEMA, "decryptions")

    def share(self, trustees: bytes) -> KeyShare | None:
        with transaction(self._path, _SCHEMA) as database:
            row = database.execute("SELECT seat, numbers FROM shares WHERE trustees = ?", (trustees,)).fetchone()
        if row is None:
            return None
        modulus, theta, own, following = (int(number, 16) for number in json.loads(row[1]))
        return KeyShare(PublicKey(modulus, theta), row[0], own, following)

    def keep(self, trustees: bytes, share: KeyShare) -> None:
        """Erase every earlier share: with one stolen from a past trustee, it would open what was sent."""
        numbers = [f"{n:x}" for n in (share.public.modulus, share.public.theta, share.own, share.following)]
        with transaction(self._path, _SCHEMA) as database:
            database.execute("DELETE FROM shares")
            database.execute("INSERT INTO shares VALUES (?, ?, ?)", (trustees, share.seat, json.dumps(numbers)))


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
