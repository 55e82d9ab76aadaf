"""Statistics from end to end: admit, add noise, encrypt, charge, add, decrypt."""

import asyncio
import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

from fedanon.core.errors import MemberError, RefusedError
from fedanon.core.parts.base import Published
from fedanon.core.parts.statistics.calibration import Calibration, calibrate
from fedanon.core.parts.statistics.counters import settings_of
from fedanon.core.parts.statistics.files import write_statistics
from fedanon.core.parts.statistics.key import Key, find_key, make_key
from fedanon.core.parts.statistics.store import TrusteeStore
from fedanon.core.parts.statistics.total import START_AFRESH, Total, work
from fedanon.core.protocol.context import Context
from fedanon.core.protocol.roll_call import Answer, datasets_of, roll_call
from fedanon.core.spec.release import Release
from fedanon.crypto.ring import ProtocolFault, to_bytes


class StatisticsSite(Protocol):
    """A site's data and budget. The party layer holds them."""

    @property
    def dataset(self) -> str: ...

    def check(self, run: bytes) -> None:
        """Raise RefusedError unless the run is paid for or fits the budget."""

    def stored(self, run: bytes) -> bytes | None: ...

    def noisy_counters(self, calibration: Calibration) -> list[int]: ...

    def charge(self, run: bytes, ciphertext: bytes) -> bytes:
        """Pay for the run and keep its ciphertext. Returns the first one kept."""

    def balance(self) -> dict[str, float]: ...


@dataclass(frozen=True)
class Admitted:
    run: bytes
    calibration: Calibration
    key: Key
    store: TrusteeStore


class _Ready(Answer):
    calibration: str = ""
    stored: bool = False
    decrypted: bool = False


class _Charged(Answer):
    balance: dict[Literal["epsilon_spent", "epsilon", "delta_spent", "delta"], float] | None = None


async def admit_statistics(
    ctx: Context, release: Release, site: StatisticsSite | None, state: Path, key_bits: int
) -> Admitted:
    """Every site's budget agrees, and the key is made if there is none. Nothing is charged."""
    calibration, store = calibrate(release, len(ctx.seating.sites)), TrusteeStore(state)
    key, bits = await find_key(ctx.step("find key"), state, key_bits)
    datasets = await datasets_of(ctx.step("data sets"), None if site is None else site.dataset)
    asked = [release.digest.hex(), ctx.seating.sites, datasets, calibration.digest.hex()]
    run = _run_id(asked, key)

    def ready() -> _Ready:
        if site is not None:
            site.check(run)
        return _Ready(
            calibration=calibration.digest.hex(),
            stored=site is not None and site.stored(run) is not None,
            decrypted=ctx.me in ctx.trustees and store.has_decrypted(run),
        )

    answers = await roll_call(ctx.step("budget"), _Ready, ready)
    if len({answer.calibration for answer in answers.values()}) > 1:
        raise MemberError("the members size the noise differently. Install the same fedanon and OpenDP at all of them.")
    # Until a sum is decrypted, a site that has no ciphertext yet may draw one. Afterwards, the difference of the two
    # totals would show the change in that site's data under only its own share of the noise.
    lost = [name for name in ctx.seating.sites if not answers[name].stored]
    if lost and any(answer.decrypted for answer in answers.values()):
        raise RefusedError(f"this release was made before, and {lost[0]} no longer has its part of it. {START_AFRESH}")
    if key is None:
        with _faults():
            key = await make_key(ctx.step("make key"), state, bits)
    return Admitted(_run_id(asked, key), calibration, key, store)


async def publish_statistics(
    ctx: Context, release: Release, site: StatisticsSite | None, admitted: Admitted
) -> Published:
    calibration, public, run = admitted.calibration, admitted.key.public, admitted.run
    packing = calibration.packing(public.modulus.bit_length())
    if ctx.me == ctx.trustees[0]:
        ctx.progress("statistics: adding noise")
    ciphertext = None if site is None else site.stored(run)
    if site is not None and ciphertext is None:
        plaintexts = await asyncio.to_thread(lambda: packing.pack(site.noisy_counters(calibration)))
        ciphertext = to_bytes(await work(ctx, "encrypting", public.encrypt, plaintexts), public.square)

    def charge() -> _Charged:
        nonlocal ciphertext
        if site is None or ciphertext is None:
            return _Charged()
        ciphertext = site.charge(run, ciphertext)
        return _Charged.model_validate({"balance": site.balance()})

    answers = await roll_call(ctx.step("charge"), _Charged, charge)
    with _faults():
        counters = await Total(run, admitted.key, packing, admitted.store).open(ctx, ciphertext)

    settings = settings_of(release)
    notes = {
        "epsilon": settings.epsilon,
        "delta": settings.delta or 0,
        "key_bits": public.modulus.bit_length(),
        "key": hashlib.sha256(f"{public.modulus:x}".encode()).hexdigest(),
        "budgets": {name: answers[name].balance for name in ctx.seating.sites},
    }
    return Published(await asyncio.to_thread(write_statistics, release, calibration, counters), {"statistics": notes})


def _run_id(asked: Sequence[object], key: Key | None) -> bytes:
    """Attempts with the same id are one run, with one draw of noise and one charge. Without a key, none was before."""
    facts = ["statistics 1", *asked, f"{key.public.modulus:x}" if key else None]
    return hashlib.sha256(json.dumps(facts).encode()).digest()


@contextmanager
def _faults() -> Iterator[None]:
    try:
        yield
    except ProtocolFault as fault:
        raise MemberError(
            f"statistics: a member sent {fault}. Check that all members run the same version, then retry."
        ) from None
