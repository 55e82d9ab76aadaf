"""The coordinator's overview as plain data, in which every text is safe to show."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice

from fedanon.core.members.roster import Roster
from fedanon.core.net import limits
from fedanon.core.net.outcome import DONE, REFUSED
from fedanon.core.net.version import UPGRADE, in_words, mismatch
from fedanon.core.text import printable
from fedanon.protos.relay_pb2 import Overview, State

# Seconds. Requests bear a day's difference, but logs that are to be compared do not.
CLOCK_TOLERANCE = 300
_LAST_SECOND = 2**34

# Nodes tell the coordinator which dictionaries they hold. No run relies on this.
_DICTIONARIES_KEY = "fedanon-dictionaries"
MOST_DATASETS = 32  # gRPC limits the size of a call's metadata
_ENTRY = re.compile(r"([\w.-]{1,100})=([0-9a-f]{40})?", re.ASCII)


@dataclass(frozen=True)
class MemberStatus:
    name: str
    connected: bool
    software: str  # its version and protocol, if it is connected or was turned away for them


@dataclass(frozen=True)
class RequestStatus:
    id: str
    name: str
    launcher: str
    text: str  # what it waits for, its progress, or how it ended
    running: bool
    exit_code: int | None
    ended: datetime | None


@dataclass(frozen=True)
class Status:
    members: list[MemberStatus]
    warnings: list[str]
    pending: list[RequestStatus]
    recent: list[RequestStatus]  # newest first, and only those that the asker launched or takes part in
    dictionaries: list[str]  # for each data set, whether the connected sites hold the same one


def status_of(roster: Roster, overview: Overview) -> Status:
    names = (*roster.nodes, roster.coordinator)
    known = {name: overview.members[name] for name in names if name in overview.members}
    members = [
        MemberStatus(
            name,
            name == roster.coordinator or name in overview.connected,
            in_words(known[name]) if name in known else "",
        )
        for name in names
    ]
    warnings = [
        f"{name}'s clock was {clock_gap(presence.clock_ahead)} {roster.coordinator}'s when it connected. "
        "Set the one that is wrong."
        for name, presence in known.items()
        if abs(presence.clock_ahead) > CLOCK_TOLERANCE
    ]
    if fault := mismatch(known):
        warnings.append(f"{fault}. {UPGRADE}")
    held = _dictionaries_compared({name: presence.dictionaries for name, presence in known.items()})
    pending, recent = list(map(request_status, overview.pending)), list(map(request_status, overview.recent))
    return Status(members, warnings, pending, recent, list(map(printable, held)))


def clock_gap(ahead: float) -> str:
    """Such as "2 days behind"."""
    units = (("days", 86400), ("hours", 3600), ("minutes", 60))
    unit, length = next((pair for pair in units if abs(ahead) >= 1.5 * pair[1]), units[-1])
    return f"{abs(ahead) / length:,.0f} {unit} {'ahead of' if ahead > 0 else 'behind'}"


def request_status(state: State) -> RequestStatus:
    """One request's state, as it is shown."""
    code, text = state.outcome.code if state.HasField("outcome") else None, state.text
    if code is not None:
        text = "done" if code == DONE else f"{'refused' if code == REFUSED else 'failed'}. {state.outcome.reason}"
    ended = datetime.fromtimestamp(state.ended, UTC) if 0 < state.ended < _LAST_SECOND else None
    name, launcher, text = (printable(words[: limits.TEXT]) for words in (state.name, state.launcher, text))
    return RequestStatus(state.id.hex(), name, launcher, text, state.running, code, ended)


def dictionaries_told(fingerprints: Mapping[str, str]) -> tuple[str, str]:
    """A node's metadata, from each data set's fingerprint, which is "" where it has no dictionary."""
    return _DICTIONARIES_KEY, ",".join(f"{name}={fingerprints[name]}" for name in islice(fingerprints, MOST_DATASETS))


def dictionaries_heard(metadata: Mapping[str, str]) -> dict[str, str]:
    """The inverse of `dictionaries_told`. An entry of any other shape is left out."""
    entries = map(_ENTRY.fullmatch, metadata.get(_DICTIONARIES_KEY, "").split(",")[:MOST_DATASETS])
    return {entry[1]: entry[2] or "" for entry in entries if entry}


def _dictionaries_compared(sites: Mapping[str, Mapping[str, str]]) -> list[str]:
    """A sentence for each data set, from what each connected site told."""
    sentences = []
    for dataset in sorted({name for own in sites.values() for name in own}):
        holders: dict[str, list[str]] = {}
        for site, own in sites.items():
            if dataset in own:
                holders.setdefault(own[dataset], []).append(site)
        held = "; ".join(f"{fingerprint or 'none'} at {', '.join(names)}" for fingerprint, names in holders.items())
        verdict = "they differ: " if len(holders) > 1 else "" if "" in holders else "the same, "
        sentences.append(f"Dictionary of {dataset}: {verdict}{held}.")
    return sentences
