"""A release's models from end to end: agree on the fit and its blur, store the rows, and open the rounds' sums."""

import asyncio
import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol

from pydantic import Field

from fedanon.core.errors import RefusedError
from fedanon.core.members.roster import Roster
from fedanon.core.outputs.base import Published
from fedanon.core.outputs.models.course import MOST_ROUNDS, Course
from fedanon.core.outputs.models.files import write_models
from fedanon.core.outputs.models.persons import STEP, UsedPersons
from fedanon.core.outputs.models.protection import Protection
from fedanon.core.outputs.models.questions import Question
from fedanon.core.outputs.models.settings import FEWEST_SITES, MOST_BLUR
from fedanon.core.outputs.models.study import counts_persons, study_of
from fedanon.core.outputs.statistics.admission import AdmittedTotals, Launch, member_faults
from fedanon.core.outputs.statistics.key import TrusteeStore, find_key, make_key
from fedanon.core.outputs.statistics.linked import KeptTotals, Linked, LinkedPayer
from fedanon.core.outputs.statistics.rounds import Round, noisy_sums
from fedanon.core.outputs.view.ids import not_shared
from fedanon.core.protocol.context import Context
from fedanon.core.protocol.linking.confirm import ids_disagree
from fedanon.core.protocol.roll_call import Answer, roll_call
from fedanon.core.spec.release import Release
from fedanon.crypto.packing import Packing

PART = "models"
TOO_FEW_SITES = f"a model needs at least {FEWEST_SITES} sites. Of two, each could read the other's sums. Add a site."


@dataclass(frozen=True)
class Attempt:
    """Attempts with one `fit` use the same rows and the same noise, and are counted once."""

    fit: str
    subject: str  # all that must be the same for a stopped fit to go on
    request: str
    sites: tuple[str, ...]


class Wishes(Answer):
    """What a site's policy asks of a fit."""

    dataset: str = ""
    blur: float = Field(default=1, ge=1, le=MOST_BLUR)
    least_k: int = Field(default=2, ge=2, lt=2**63)


class ModelSite(LinkedPayer, Protocol):
    """A site's rows and its book of fits. The party layer holds them."""

    @property
    def wishes(self) -> Wishes: ...

    def stopped(self, subject: str) -> str:
        """The fit on this subject that could go on here, or ""."""

    def check(self, attempt: Attempt) -> None:
        """Raise RefusedError unless the fit can go on, or can begin. Nothing is counted."""

    def begin(self, attempt: Attempt, protection: Protection) -> None:
        """Count the fit and store its rows and noise, as one act, unless that was done before."""

    def blurred(self, round_number: int, questions: list[Question]) -> list[int]:
        """The sums of the stored rows, with this site's share of the blur."""

    def conclude(self) -> None:
        """Erase the stored rows and the noise. The fit is over."""


@dataclass(frozen=True)
class Admitted:
    attempt: Attempt
    protection: Protection
    sums: AdmittedTotals
    linked: Linked | None


class _Stopped(Answer):
    fit: str = Field(default="", pattern="^([0-9a-f]{64})?$")


async def admit_models(ctx: Context, release: Release, site: ModelSite | None, roster: Roster, state: Path) -> Admitted:
    """The strictest policy sets the blur. A fit goes on if every site has it stopped, and else is the request's own."""
    sites = ctx.seating.sites
    if len(sites) < FEWEST_SITES:
        raise RefusedError(TOO_FEW_SITES)
    said = await roll_call(ctx.step("wishes"), Wishes, lambda: site.wishes if site else Wishes(), PART)
    wishes = [said[name] for name in sites]
    protection = Protection(len(sites), float(max(one.blur for one in wishes)), max(one.least_k for one in wishes))
    key, bits = await find_key(ctx.step("find key"), state, roster.key_bits)
    if key is None:
        with member_faults():
            key = await make_key(ctx.step("make key"), state, bits)
    # Stored ciphertexts are of use only under the same key, and their masks cancel only under the same members' keys.
    facts = [release.digest.hex(), sites, [one.dataset for one in wishes], repr(protection), roster.fingerprint]
    subject, request = _digest("models 1", *facts, f"{key.public.modulus:x}"), ctx.run.id.hex()
    stopped = await roll_call(
        ctx.step("stopped"), _Stopped, lambda: _Stopped(fit=site.stopped(subject) if site else "")
    )
    fit, *others = {stopped[name].fit for name in sites}
    attempt = Attempt(fit if fit and not others else _digest(subject, request), subject, request, sites)
    await _all_agree(ctx.step("books"), site, lambda own: own.check(attempt))
    rounds = tuple(bytes.fromhex(_digest(attempt.fit, number)) for number in range(MOST_ROUNDS))
    linked = None
    if (person := release.person) and counts_persons(release):
        if person.confirm and await ids_disagree(ctx.step("confirm"), site.confirming_tokens if site else None):
            raise not_shared(person)
        launch = Launch((bytes.fromhex(_digest(attempt.fit, STEP)),))
        linked = Linked(launch, release, site, KeptTotals(state), PART)
    return Admitted(attempt, protection, AdmittedTotals(rounds, key, TrusteeStore(state)), linked)


async def publish_models(ctx: Context, release: Release, site: ModelSite | None, admitted: Admitted) -> Published:
    protection, key_bits = admitted.protection, admitted.sums.key.public.modulus.bit_length()
    await _all_agree(ctx.step("begin"), site, lambda own: own.begin(admitted.attempt, protection))
    persons, notes = None, dict[str, object](key_bits=key_bits)
    if linked := admitted.linked:
        [persons] = (await linked.noisy_sums(ctx.step(STEP), [UsedPersons(protection)])).totals
        notes |= linked.notes
    course, earlier = Course(study_of(release), protection, persons), list[Round]()
    while course.questions:
        ctx.progress(f"models: round {len(earlier) + 1} of at most {MOST_ROUNDS}")
        # A site that understates the first totals makes `largest` too small for the others' sums.
        packing = Packing([(course.sums, course.largest)], key_bits, may_spill=True)
        step = ctx.step(step_of(len(earlier)))
        earlier.append(await noisy_sums(step, admitted.sums, packing, site, partial(_blurred, course), earlier))
        await asyncio.to_thread(course.take, earlier[-1].totals)
    return Published(await asyncio.to_thread(write_models, course), {"model": notes})


def step_of(round_number: int) -> str:
    return f"round {round_number + 1}"


def _blurred(course: Course, site: ModelSite) -> list[int]:
    return site.blurred(len(course.rounds), course.questions)


async def _all_agree(ctx: Context, site: ModelSite | None, act: Callable[[ModelSite], None]) -> None:
    """Every site acts. If one raises RefusedError, every member does."""

    def answer() -> Answer:
        if site:
            act(site)
        return Answer()

    await roll_call(ctx, Answer, answer, PART)


def _digest(*facts: object) -> str:
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()
