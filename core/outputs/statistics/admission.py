"""Before any noisy sum: which run this is, under which key, and whether every budget agrees. Nothing is charged."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Protocol

from pydantic import Field

from fedanon.core.errors import MemberError, RefusedError
from fedanon.core.outputs.statistics.key import Bindings, Key, TrusteeStore, find_key, make_key
from fedanon.core.protocol.context import Context
from fedanon.core.protocol.roll_call import Answer, datasets_of, roll_call
from fedanon.core.protocol.tally import Rows
from fedanon.crypto.prg import derive
from fedanon.crypto.ring import ProtocolFault


class Payer(Protocol):
    """A site's book, which charges a run and keeps what it sends. The party layer holds it."""

    def stored(self, run: bytes) -> bytes | None: ...

    def pay(self, run: bytes, payload: bytes) -> bytes:
        """Pay for the run and keep what it sends. Returns the first one kept."""

    def keep(self, run: bytes, payload: bytes) -> bytes:
        """As `pay`, at no cost: for a later round of a run that is paid for."""

    def balance(self) -> dict[str, float]: ...


class Account(Payer, Protocol):
    """A site's rows and its budget."""

    @property
    def dataset(self) -> str: ...

    @property
    def rows(self) -> Rows: ...

    def latest(self, subject: bytes, request: bytes) -> tuple[bytes, bool]:
        """The subject's latest run, and whether this request may finish it."""

    def begin(self, subject: bytes, run: bytes, request: bytes) -> None:
        """Note the run as the subject's latest, and as unfinished."""

    def conclude(self) -> None:
        """Note that the run is over. An output calls this once its site has kept the signed release."""

    def check(self, run: bytes) -> None:
        """Raise RefusedError unless the run is paid for or fits the budget."""

    def stored_on(self, run: bytes) -> str: ...


@dataclass(frozen=True)
class Launch:
    """An admitted run of one or more rounds. Attempts with the same ids have one draw of noise and one charge."""

    rounds: tuple[bytes, ...]  # each round's id. The first is the run's own, under which it is charged
    stored_on: str = field(default="", kw_only=True)  # if it finishes what sites stored on an earlier day: that day

    @property
    def notes(self) -> dict[str, str]:
        """For the manifest."""
        return {"stored_on": self.stored_on} if self.stored_on else {}


@dataclass(frozen=True)
class AdmittedTotals(Launch):
    """A launch whose sums are added under the federation's key."""

    key: Key
    store: TrusteeStore


class _Latest(Answer):
    run: str = Field(default="", pattern="^([0-9a-f]{64})?$")
    is_unfinished: bool = False


class _Ready(Answer):
    calibration: str = ""
    stored: list[bool] = Field(default_factory=list)  # by round
    opened: list[bool] = Field(default_factory=list)  # by round
    stored_on: str = Field(default="", pattern=r"^([0-9]{4}-[0-9]{2}-[0-9]{2})?$")


async def admit_sums(
    ctx: Context, release: bytes, calibration: bytes, site: Account | None, state: Path, key_bits: int, rounds: int = 1
) -> AdmittedTotals:
    """Every site's budget agrees, and the key is made if there is none.

    `release` and `calibration` are digests. Together they must fix all that a site will count and how it sizes its
    noise, given the totals of earlier rounds.
    """
    store = TrusteeStore(state)
    key, bits = await find_key(ctx.step("find key"), state, key_bits)
    if key is None:
        # Making a key takes a while, so whatever would be refused is refused first.
        await _agree(ctx.step("budget for a key"), [b"new"], calibration, site, None, "statistics")
        with member_faults():
            key = await make_key(ctx.step("make key"), state, bits)
    keys = [f"{key.public.modulus:x}", *await _sites_keys(ctx.step("sites' keys"))]
    opened = store if ctx.me in ctx.key_holders else None
    launch = await admit_launch(ctx, ["sums", release.hex(), *keys], calibration, site, opened, rounds)
    return AdmittedTotals(launch.rounds, key, store, stored_on=launch.stored_on)


async def admit_launch(
    ctx: Context,
    asked: Sequence[str],
    calibration: bytes,
    site: Account | None,
    opened: Bindings | None,
    rounds: int = 1,
    part: str = "statistics",
) -> Launch:
    """Every launch is a run of its own, which is answered afresh and pays, unless it finishes one that stopped.

    `asked` names all that must be the same for that, beside the sites and their data sets.
    """
    datasets = await datasets_of(ctx.step("data sets"), None if site is None else site.dataset)
    subject = _digest([*asked, ctx.seating.sites, datasets, calibration.hex(), rounds])
    run = await _stopped_run(ctx.step("latest run"), subject, site, part) or _digest([subject.hex(), ctx.run.id.hex()])
    # Earlier totals are no part of an id, or a member that spoiled them would get fresh noise at no charge.
    ids = (run, *(_digest([run.hex(), number]) for number in range(1, rounds)))
    if site is not None:
        site.begin(subject, run, ctx.run.id)
    return Launch(ids, stored_on=await _agree(ctx.step("budget"), ids, calibration, site, opened, part))


async def _stopped_run(ctx: Context, subject: bytes, site: Account | None, part: str) -> bytes | None:
    """A launcher gets a release only once every site has ended it. All must name the run, so none can revive one."""

    def latest() -> _Latest:
        run, is_unfinished = (b"", False) if site is None else site.latest(subject, ctx.run.id)
        return _Latest(run=run.hex(), is_unfinished=is_unfinished)

    answers = await roll_call(ctx, _Latest, latest, part)
    run, *others = {answers[name].run for name in ctx.seating.sites}
    return bytes.fromhex(run) if not others and any(answers[name].is_unfinished for name in ctx.seating.sites) else None


async def _sites_keys(ctx: Context) -> list[str]:
    """For each site, a fingerprint of the keys behind its masks. Under other keys, stored masks would not cancel."""
    sites = ctx.seating.sites
    peers = [peer for peer in sites if peer != ctx.me] if ctx.me in sites else []
    own = _digest([derive(ctx.run.keys.lasting(peer), "fingerprint for sums").hex() for peer in peers])
    said = await ctx.exchange(own, ctx.seating.members, len(own))
    return [said[site].hex() for site in sites]


async def _agree(
    ctx: Context, rounds: Sequence[bytes], calibration: bytes, site: Account | None, opened: Bindings | None, part: str
) -> str:
    """Every site's budget agrees, and no site has lost what it sent in a round that was opened.

    Returns the first day on which a site stored its part, if that was before today.
    """

    def ready() -> _Ready:
        if site is not None:
            site.check(rounds[0])
        stored_on = "" if site is None else site.stored_on(rounds[0])
        return _Ready(
            stored_on=stored_on if stored_on < datetime.now(UTC).date().isoformat() else "",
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
            if site is not None:
                site.conclude()
            raise RefusedError(
                f"this release was made before, and {lost[0]} no longer has its part of it. Launch it again, which "
                "draws new noise and is charged again."
            )
    return min(filter(None, (answers[name].stored_on for name in ctx.seating.sites)), default="")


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
