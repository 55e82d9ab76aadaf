"""The sites agree on which view is proposed, and each asks its ledger whether it may take part."""

import hashlib
import json
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Protocol

from fedanon.core.errors import MemberError, RefusedError
from fedanon.core.protocol.context import Context

DIGEST_BYTES = 32
MAX_REASON = 500  # characters in an officer's reason for an override


@dataclass(frozen=True)
class Proposal:
    """What makes two runs one view. Digests are in hexadecimal."""

    release: str
    sites: tuple[str, ...]
    rows: str  # changes when any site's rows do, without showing whose
    # The id of an entry in the ledger's first form, which covered keys and an algorithm too. Its view has no log.
    older_id: str = field(default="", compare=False)

    @property
    def id(self) -> str:
        return self.older_id or hashlib.sha256(json.dumps([self.release, self.sites, self.rows]).encode()).hexdigest()


class Objection(IntEnum):
    """Why a ledger refuses. Only this number leaves the site."""

    NONE = 0
    RELEASE = 1
    SITES = 2
    ROWS = 3
    EARLIER_VERSION = 4
    UNLINKED = 6
    ABSENT = 7
    HISTORY = 8
    OTHER_DATA = 9
    STOPPED = 10
    ABANDONED = 11
    WITHDRAWN = 12


_ONWARD = (
    "add to the latest view, with follows under [view]; if it linked persons across sites, "
    'publish only new ones, with persons = "new" under [view]'
)
_AGAIN = f"run the earlier release again unchanged; {_ONWARD}"
_AFTER_WITHDRAWAL = (
    "this view had stopped, and may hold a person who has since withdrawn. Dropping their row would publish it by "
    "subtraction. The officer there either lets it finish unchanged, with `fedanon ledger DIR --finish VIEW`, or has "
    "all sites abandon it, with `fedanon ledger DIR --abandon VIEW`."
)
_OF_EARLIER_VERSION = (
    "a view was stopped under version 0.2.0 or earlier, which kept no log of its cuts. Nothing was changed. Finish it "
    "with that version, or have all sites abandon it with `fedanon ledger DIR --abandon VIEW`."
)
_EXPLANATIONS = {
    Objection.RELEASE: ("this data is in an earlier view, made under another release file", _AGAIN),
    Objection.SITES: ("this release was already run with other sites", _AGAIN),
    Objection.ROWS: (
        "this release was already run, and a site's rows have changed since, or its ledger is new",
        _AGAIN,
    ),
    Objection.UNLINKED: (
        'persons = "new" cannot tell who was in an earlier view that did not link persons in the same way',
        "run the earlier release again unchanged",
    ),
    Objection.ABSENT: (
        'persons = "new" needs every site of the earlier views, since only they know whom they released',
        "include those sites, even with no rows",
    ),
    Objection.HISTORY: (
        'persons = "new" needs the ledgers to agree on the earlier views, and they do not',
        "finish the run that was stopped; restore the ledger that was lost",
    ),
    Objection.OTHER_DATA: (
        "this data, or some of its persons, are in an earlier view under another data set's name",
        "use the data set of that view",
    ),
    Objection.STOPPED: (
        "an earlier view stopped before it was delivered, and its persons would be left out as published",
        "run that release again with the same sites, which finishes it from the stored rows; where those are gone, "
        "restore the export that it read; have the officers abandon it with `fedanon ledger DIR --abandon VIEW`",
    ),
    Objection.ABANDONED: (
        "the officer has abandoned this view, which still counts as published",
        'have the other sites\' officers abandon it too, then publish later persons with persons = "new" under [view]',
    ),
}


@dataclass(frozen=True)
class Verdict:
    objection: Objection = Objection.NONE
    override: str = ""  # the officer's reason, where that alone lets the view through

    def encoded(self) -> bytes:
        return bytes([self.objection]) + self.override.encode()


class Ledgered(Protocol):
    """What admission asks of a site."""

    def rows_digest(self) -> bytes:
        """A digest of the release and the site's rows, under a key that only the site has."""

    def history_with(self, proposal: Proposal, other: str) -> bytes:
        """A digest of the earlier views in which both sites took part."""

    def judge(self, proposal: Proposal, histories_agree: bool) -> Verdict: ...


async def admit(ctx: Context, release: bytes, site: Ledgered | None) -> dict[str, str]:
    """Awaited by every member. All return the reasons of the overrides by site, or all raise the same refusal."""
    sites = ctx.seating.sites
    verdicts = {}
    if site is not None:
        proposal = Proposal(release.hex(), sites, await joint_digest(ctx, site.rows_digest()))
        histories = {other: site.history_with(proposal, other) for other in sites if other != ctx.me}
        for other, history in histories.items():
            await ctx.send_bytes(other, history)
        theirs = {other: await ctx.receive_bytes(other, DIGEST_BYTES) for other in histories}
        verdict = verdicts[ctx.me] = site.judge(proposal, theirs == histories)
        for member in ctx.seating.members:
            if member != ctx.me:
                await ctx.send_bytes(member, verdict.encoded())
    verdicts = {name: verdicts[name] if name == ctx.me else await _receive_verdict(ctx, name) for name in sites}
    await ctx.confirm({name: verdict.encoded() for name, verdict in verdicts.items()}, ctx.seating.members)
    if objections := {name: verdict.objection for name, verdict in verdicts.items() if verdict.objection}:
        raise RefusedError(_refusal(objections))
    return {name: verdict.override for name, verdict in verdicts.items() if verdict.override}


async def joint_digest(ctx: Context, own: bytes) -> str:
    """The XOR of the sites' digests. Pairwise masks cancel in it, so nobody sees which other site's rows changed."""
    masked = int.from_bytes(own)
    for site in ctx.seating.sites:
        if site != ctx.me:
            masked ^= int.from_bytes(ctx.shared(site).read(DIGEST_BYTES))
    joint = 0
    for part in (await ctx.exchange(masked.to_bytes(DIGEST_BYTES), ctx.seating.sites, DIGEST_BYTES)).values():
        joint ^= int.from_bytes(part)
    return joint.to_bytes(DIGEST_BYTES).hex()


async def _receive_verdict(ctx: Context, site: str) -> Verdict:
    data = await ctx.receive_bytes(site, 1 + 4 * MAX_REASON)
    try:
        verdict = Verdict(Objection(data[0]), data[1:].decode())
        if verdict.override.isprintable():
            return verdict
    except (IndexError, ValueError):
        pass
    raise MemberError(f"{site} sent a ledger's answer that cannot be read. Check that all run the same version.")


def explain(objection: Objection) -> str:
    """The cause and the ways forward, to follow a colon."""
    if objection == Objection.WITHDRAWN:
        return _AFTER_WITHDRAWAL
    if objection == Objection.EARLIER_VERSION:
        return _OF_EARLIER_VERSION
    cause, ways = _EXPLANATIONS[objection]
    return (
        f"{cause}. Two views of one person can be intersected. Ways forward: {ways}; "
        "or have the officer at each site that refuses record an override with `fedanon ledger`."
    )


def _refusal(objections: dict[str, Objection]) -> str:
    lines = []
    for objection in sorted(set(objections.values())):
        names = ", ".join(name for name, own in objections.items() if own == objection)
        lines.append(f"The ledger of views at {names} refuses: {explain(objection)}")
    return "\n".join(lines)
