"""The sites agree on which view is proposed, and each asks its ledger whether it may take part."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import astuple, dataclass, field
from enum import IntEnum
from typing import Any, Protocol

from fedanon.core.errors import MemberError, RefusedError
from fedanon.core.outputs.view.ids import OVERRIDES, RETIRED
from fedanon.core.protocol.context import Context

DIGEST_BYTES = 32
MAX_REASON = 500  # characters in an officer's reason for an override
_LONGEST_VERDICT = 2**15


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
    """Why a ledger refuses. Only this number, and the names of the views or sites in question, leave the site."""

    NONE = 0
    RELEASE = 1
    SITES = 2
    ROWS = 3
    EARLIER_VERSION = 4
    UNLINKED = 6
    ABSENT = 7
    OTHER_DATA = 9
    STOPPED = 10
    ABANDONED = 11
    WITHDRAWN = 12
    READ_BEFORE = 13

    @property
    def yields_to_override(self) -> bool:
        return self not in (Objection.NONE, Objection.EARLIER_VERSION, Objection.WITHDRAWN)


_ONWARD = (
    "add to the latest view, with follows under [view]; if it linked persons across sites, "
    'publish only new ones, with persons = "new" under [view]'
)
_AGAIN = f"run the earlier release again unchanged; {_ONWARD}"
_AFTER_WITHDRAWAL = (
    "this view{} had stopped, and may hold a person who has since withdrawn. Dropping their row would publish it by "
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
        "this release was already run, and a site's rows have changed since, or it has lost them",
        _AGAIN,
    ),
    Objection.UNLINKED: (
        'persons = "new" cannot tell who was in an earlier view that did not link persons in the same way',
        "run the earlier release again unchanged",
    ),
    Objection.ABSENT: (
        "a site of an earlier view is absent, and only it knows whom it released",
        "include it, even with no rows; if it has left for good, have the officer at each site that refuses retire "
        "it, once, with `fedanon ledger DIR --retire SITE --reason TEXT`",
    ),
    Objection.READ_BEFORE: (
        "a follow-up that was abandoned may have opened counts of a column that this one adds, or was a refinement too",
        "leave that column out, or remove refine",
    ),
    Objection.OTHER_DATA: (
        "this data, or some of its persons, are in an earlier view under another data set's name",
        "use the data set of that view",
    ),
    Objection.STOPPED: (
        "an earlier view stopped before it was delivered, and its persons would be left out as published",
        "run that release again with the same sites, which finishes it from the stored rows; where those are gone, "
        "restore the export that it read; have the officer at each site that refuses abandon it with "
        "`fedanon ledger DIR --abandon VIEW`",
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
    about: str = ""  # the views or sites that an objection is about
    retired: tuple[str, ...] = ()  # the sites of earlier views that it goes on without

    def encoded(self) -> bytes:
        return json.dumps(astuple(self)).encode()


class Ledgered(Protocol):
    """What admission asks of a site."""

    def rows_digest(self) -> bytes:
        """A digest of the release and the site's rows, under a key that only the site has."""

    def seal(self, proposal: Proposal) -> bytes:
        """Another such digest, for this view alone. The others keep it, in case the site loses its ledger's entry."""

    def judge(self, proposal: Proposal, seals: Mapping[str, bytes]) -> Verdict: ...


async def admit(ctx: Context, release: bytes, site: Ledgered | None) -> dict[str, Any]:
    """Awaited by every member. All return the manifest's notes on the ledgers, or all raise the same refusal."""
    sites = ctx.seating.sites
    verdicts = {}
    if site is not None:
        proposal = Proposal(release.hex(), sites, await joint_digest(ctx, site.rows_digest()))
        seals = await ctx.tell_all(site.seal(proposal), sites, DIGEST_BYTES)
        verdict = verdicts[ctx.me] = site.judge(proposal, seals)
        for member in ctx.seating.members:
            if member != ctx.me:
                await ctx.send_bytes(member, verdict.encoded())
    verdicts = {name: verdicts[name] if name == ctx.me else await _receive_verdict(ctx, name) for name in sites}
    await ctx.confirm({name: verdict.encoded() for name, verdict in verdicts.items()}, ctx.seating.members)
    if objections := {name: verdict for name, verdict in verdicts.items() if verdict.objection}:
        raise RefusedError(_refusal(objections))
    return {
        OVERRIDES: [{"site": name, "reason": own.override} for name, own in verdicts.items() if own.override],
        RETIRED: sorted({name for verdict in verdicts.values() for name in verdict.retired}),
    }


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
    data = await ctx.receive_bytes(site, _LONGEST_VERDICT)
    try:
        objection, override, about, retired = json.loads(data)
        verdict = Verdict(Objection(objection), override, about, tuple(retired))
        texts = (override, about, *retired)
        if verdict.encoded() == data and all(len(text) <= MAX_REASON and text.isprintable() for text in texts):
            return verdict
    except (AttributeError, RecursionError, TypeError, ValueError):
        pass
    raise MemberError(f"{site} sent a ledger's answer that cannot be read. Check that all run the same version.")


def explain(verdict: Verdict) -> str:
    """The cause and the ways forward, to follow a colon."""
    about = f" ({verdict.about})" if verdict.about else ""
    if verdict.objection == Objection.WITHDRAWN:
        return _AFTER_WITHDRAWAL.format(about)
    if verdict.objection == Objection.EARLIER_VERSION:
        return _OF_EARLIER_VERSION
    cause, ways = _EXPLANATIONS[verdict.objection]
    return (
        f"{cause}{about}. Two views of one person can be intersected. Ways forward: {ways}; "
        "or have the officer at each site that refuses record an override with `fedanon ledger DIR --override`."
    )


def _refusal(objections: dict[str, Verdict]) -> str:
    lines = []
    for verdict in sorted(set(objections.values()), key=astuple):
        names = ", ".join(name for name, own in objections.items() if own == verdict)
        lines.append(f"The ledger of views at {names} refuses: {explain(verdict)}")
    return "\n".join(lines)
