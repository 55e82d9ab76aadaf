"""The ledger's rules that need neither rows nor other sites. A run and an officer's forecast share them."""

import json
from collections.abc import Sequence

from fedanon.core.outputs.view.admission import Objection, Proposal
from fedanon.core.spec.match import KEYS_VERSION
from fedanon.core.spec.release import Release
from fedanon.party.books.ledger import Entry


def linked_by(release: Release) -> str:
    """The id column, if persons are linked across sites. Under `match`, a second line says by which keys."""
    if release.person and release.match:
        return f"{release.person.id}\n{json.dumps([KEYS_VERSION, release.match.columns])}"
    return release.person.id if release.person and release.linked else ""


def runs_of(release: Release, sites: Sequence[str], entries: Sequence[Entry]) -> list[Entry]:
    """The views that this release made, or began, among exactly these sites."""
    asked = release.digest.hex(), tuple(sites)
    return [entry for entry in entries if (entry.proposal.release, entry.proposal.sites) == asked]


def to_new_persons(release: Release, sites: Sequence[str], earlier: Sequence[Entry]) -> Objection:
    """What stands against a further view with `persons = "new"`."""
    if any(entry.linked_by != linked_by(release) for entry in earlier):
        return Objection.UNLINKED
    if any(set(entry.proposal.sites) - set(sites) for entry in earlier):
        return Objection.ABSENT
    # A stopped view's persons would be left out as published, though nobody has received them.
    return Objection.STOPPED if any(entry.state == "started" for entry in earlier) else Objection.NONE


def to_all_persons(proposal: Proposal, earlier: Sequence[Entry]) -> Objection:
    """Any earlier view is an objection. Name what sets the proposal apart from the latest run of its release."""
    runs = [entry.proposal for entry in earlier if entry.proposal.release == proposal.release]
    if not runs:
        return Objection.RELEASE if earlier else Objection.NONE
    if runs[-1].sites != proposal.sites:
        return Objection.SITES
    if runs[-1].rows != proposal.rows:
        return Objection.ROWS
    return Objection.ALGORITHM if runs[-1].algorithm != proposal.algorithm else Objection.KEYS


def to_same_source(release: Release, source: str, elsewhere: Sequence[Entry]) -> Objection:
    """A second name for a data set is no fresh start. Where no linked ids can settle it, the source does."""
    for entry in elsewhere:
        comparable = release.linked and entry.linked_by == linked_by(release)
        if source and entry.source == source and not comparable:
            return Objection.OTHER_DATA
    return Objection.NONE
