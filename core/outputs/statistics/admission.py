"""Before any noisy sum: which run this is, under which key, and whether every budget agrees. Nothing is charged."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from pydantic import Field

from fedanon.core.errors import MemberError, RefusedError
from fedanon.core.outputs.statistics.key import Bindings, Key, TrusteeStore, find_key, make_key
from fedanon.core.outputs.statistics.total import START_AFRESH
from fedanon.core.protocol.context import Context
from fedanon.core.protocol.roll_call import Answer, datasets_of, roll_call
from fedanon.core.protocol.tally import Rows
from fedanon.crypto.prg import derive
from fedanon.crypto.ring import ProtocolFault


class Account(Protocol):
    """A site's rows and its budget, which also keeps what a run sends. The party layer holds it."""

    @property
    def dataset(self) -> str: ...

    @property
    def rows(self) -> Rows: ...

    def check(self, run: bytes) -> None:
        """Raise RefusedError unless the run is paid for or fits the budget."""

    def stored(self, run: bytes) -> bytes | None: ...

    def pay(self, run: bytes, payload: bytes) -> bytes:
        """Pay for the run and keep what it sends. Returns the first one kept."""

    def keep(self, run: bytes, payload: bytes) -> bytes:
        """As `pay`, at no cost: for a later round of a run that is paid for."""

    def balance(self) -> dict[str, float]: ...


@dataclass(frozen=True)
class AdmittedTotals:
    """An admitted run of one or more rounds of noisy sums."""

    rounds: tuple[bytes, ...]  # each round's id. The first is the run's own, under which it is charged
    key: Key
    store: TrusteeStore


class _Ready(Answer):
    calibration: str = ""
    stored: list[bool] = Field(default_factory=list)  # by round
    opened: list[bool] = Field(default_factory=list)  # by round


async def admit_sums(
    ctx: Context, release: bytes, calibration: bytes, site: Account | None, state: Path, key_bits: int, rounds: int = 1
) -> AdmittedTotals:
    """Every site's budget agrees, and the key is made if there is none.

    `release` and `calibration` are digests. Together they must fix all that a site will count and how it sizes its
    noise, given the totals of earlier rounds.
    """
    store = TrusteeStore(state)
    key, bits = await find_key(ctx.step("find key"), state, key_bits)
    datasets = await datasets_of(ctx.step("data sets"), None if site is None else site.dataset)
    asked = [release.hex(), ctx.seating.sites, datasets, calibration.hex(), await _sites_keys(ctx.step("sites' keys"))]
    opened = store if ctx.me in ctx.key_holders else None
    await agree(ctx.step("budget"), _round_ids(asked, key, rounds), calibration, site, opened, "statistics")
    if key is None:
        with member_faults():
            key = await make_key(ctx.step("make key"), state, bits)
    return AdmittedTotals(_round_ids(asked, key, rounds), key, store)


async def _sites_keys(ctx: Context) -> list[str]:
    """For each site, a fingerprint of the keys behind its masks. Under other keys, stored masks would not cancel."""
    sites = ctx.seating.sites
    peers = [peer for peer in sites if peer != ctx.me] if ctx.me in sites else []
    own = _digest([derive(ctx.run.keys.lasting(peer), "fingerprint for sums").hex() for peer in peers])
    said = await ctx.exchange(own, ctx.seating.members, len(own))
    return [said[site].hex() for site in sites]


async def agree(
    ctx: Context, rounds: Sequence[bytes], calibration: bytes, site: Account | None, opened: Bindings | None, part: str
) -> None:
    """Every site's budget agrees, and no site has lost what it sent in a round that was opened."""

    def ready() -> _Ready:
        if site is not None:
            site.check(rounds[0])
        return _Ready(
            calibration=calibration.hex(),
            stored=[site is not None and site.stored(one) is not None for one in rounds],
            opened=[opened is not None and opened.has(one) for one in rounds],
        )

    answers = await roll_call(ctx, _Ready, ready, part)
    said = {(answer.calibration, len(answer.stored), len(answer.opened)) for answer in answers.values()}
    if len(said) > 1:
        raise MemberError("the members size the noise differently. Install the same fedanon and OpenDP at all of them.")
    # Until a sum is opened, a site that has stored nothing yet may draw. Afterwards, the difference of the two
    # totals would show the change in that site's data under only its own share of the noise.
    for number in range(len(rounds)):
        lost = [name for name in ctx.seating.sites if not answers[name].stored[number]]
        if lost and any(answer.opened[number] for answer in answers.values()):
            raise RefusedError(
                f"this release was made before, and {lost[0]} no longer has its part of it. {START_AFRESH}"
            )


def _round_ids(asked: Sequence[object], key: Key | None, rounds: int) -> tuple[bytes, ...]:
    """Attempts with the same ids are one run, with one draw of noise and one charge. Without a key, none was before.

    Earlier totals are no part of an id, or a member that spoiled them would get fresh noise at no charge.
    """
    modulus = f"{key.public.modulus:x}" if key else None
    return tuple(_digest(["statistics 2", *asked, modulus, number, rounds]) for number in range(rounds))


def _digest(facts: object) -> bytes:
    return hashlib.sha256(json.dumps(facts).encode()).digest()


@contextmanager
def member_faults() -> Iterator[None]:
    """Turn a primitive's complaint about a message into an error for the operator."""
    try:
        yield
    except ProtocolFault as fault:
        raise MemberError(
            f"statistics: a member sent {fault}. Check that all members run the same version, then retry."
        ) from None
