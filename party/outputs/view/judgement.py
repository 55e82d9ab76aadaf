"""What a site's ledger says to a view. The rules that need no rows are functions, which the forecast shares."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedanon.core.outputs.view.admission import Objection, Proposal, Verdict
from fedanon.core.outputs.view.settings import settings_of
from fedanon.core.spec.match import KEYS_VERSION
from fedanon.core.spec.release import Release
from fedanon.party.books.ledger import Entry, Ledger
from fedanon.party.outputs.view.held import NOBODY, HeldRows
from fedanon.party.outputs.view.key_tokens import NO_HASHES, Hashes, known
from fedanon.party.tables.table import FINGERPRINT
from fedanon.party.upgrades.respelled import require_same_spelling

_TAG = np.uint64(int.from_bytes(b"matchkey", "little"))


class Judgement:
    """For one run. The ledger is read here, so that a damaged one stops the site before it says that it is ready."""

    def __init__(self, release: Release, ledger: Ledger) -> None:
        self._release, self._ledger = release, ledger
        self._seen, self._source = ledger.all_entries(), ledger.source()
        counted = [entry for entry in self._seen if entry.state != "refused"]
        self.own = [entry for entry in counted if entry.dataset == ledger.dataset]
        self._elsewhere = [entry for entry in counted if entry.dataset != ledger.dataset]
        self._only_new = settings_of(release).only_new
        self._admitted: Entry | None = None
        self.is_repeat = False

    @property
    def entry(self) -> Entry:
        if self._admitted is None:
            raise RuntimeError("this view was not admitted")
        return self._admitted

    def require_same_spelling(self, ids: NDArray[Any]) -> None:
        """A view of all persons is judged by its digest against this data set's earlier ones, and not by its ids."""
        entries = [*self.own, *self._elsewhere] if self._only_new else self._elsewhere
        # No entry says which version made it, but 0.1 stored no rows.
        early = [self.persons_in([entry]) for entry in entries if not self._ledger.has_rows(entry)]
        require_same_spelling(ids, self.persons_in(entries), early, self._ledger.place)

    def stopped_view(self, sites: Sequence[str]) -> str | None:
        runs = runs_of(self._release, sites, self.own)
        return next((entry.proposal.id for entry in runs if entry.state == "started"), None)

    def history_with(self, proposal: Proposal, other: str) -> bytes:
        common = [entry.proposal.id for entry in self.earlier(proposal) if other in entry.proposal.sites]
        return hashlib.sha256(" ".join(sorted(common)).encode()).digest()

    def judge(self, proposal: Proposal, histories_agree: bool, held: HeldRows) -> Verdict:
        if stopped_by_earlier_version(self.own):
            return Verdict(Objection.EARLIER_VERSION)
        same, earlier = self._same(proposal), self.earlier(proposal)
        if same and same.state != "abandoned":
            self._admitted, self.is_repeat = same, True
            return Verdict(override=same.override)
        objection = Objection.ABANDONED if same else self._to_another(proposal, earlier, histories_agree, held)
        override = self._ledger.overrides().get(proposal.release, "") if objection else ""
        if objection and not override:
            return Verdict(objection)
        before, release = tuple(entry.proposal.id for entry in earlier), self._release
        self._admitted = Entry(
            proposal, before, self._ledger.dataset, self._source, release.name, linked_by(release), override
        )
        return Verdict(override=override)

    def record(self, held: HeldRows) -> None:
        """Those outside the cohort are not entered, and so stay new."""
        if not self.is_repeat:
            is_in = held.rows.table.counts > 0
            persons = held.persons[is_in] if self._release.linked else NOBODY
            self._ledger.record(self.entry, as_entered(persons, held.keys[is_in]), self._seen)

    def earlier(self, proposal: Proposal) -> list[Entry]:
        """The views that count against this one. A repeat sees those that its first run saw, to get the same files."""
        same = self._same(proposal)
        return [entry for entry in self.own if same is None or entry.proposal.id in same.earlier]

    def left_out(self) -> list[Entry]:
        """The views whose persons the admitted one leaves out."""
        return self.earlier(self.entry.proposal) if self._only_new else []

    def persons_in(self, entries: Sequence[Entry]) -> NDArray[np.bytes_]:
        persons = NOBODY
        for entry in entries:
            persons = np.union1d(persons, entered_ids(self._ledger.persons(entry)))
        return persons

    def keys_in(self, entries: Sequence[Entry]) -> Hashes:
        return known(np.concatenate([NO_HASHES, *(entered_keys(self._ledger.persons(entry)) for entry in entries)]))

    def _same(self, proposal: Proposal) -> Entry | None:
        return next((entry for entry in reversed(self.own) if entry.proposal == proposal), None)

    def _to_another(
        self, proposal: Proposal, earlier: Sequence[Entry], histories_agree: bool, held: HeldRows
    ) -> Objection:
        """What stands against a view that is not in the ledger yet."""
        if self._only_new:
            objection = to_new_persons(self._release, proposal.sites, earlier)
            objection = objection or (Objection.NONE if histories_agree else Objection.HISTORY)
        else:
            objection = to_all_persons(proposal, earlier)
        objection = objection or to_same_source(self._release, self._source, self._elsewhere)
        if objection or not self._elsewhere or not len(held.persons):
            return objection
        has_a_key_there = np.isin(held.keys, self.keys_in(self._elsewhere)).any(axis=1)
        shared = held.persons[np.isin(held.persons, self.persons_in(self._elsewhere)) | has_a_key_there]
        return Objection.NONE if np.isin(shared, self.persons_in(earlier)).all() else Objection.OTHER_DATA


def linked_by(release: Release) -> str:
    """The id column, if persons are linked across sites. Under `match`, a second line says by which keys."""
    if release.person and release.match:
        return f"{release.person.id}\n{json.dumps([KEYS_VERSION, release.match.columns])}"
    return release.person.id if release.person and release.linked else ""


def runs_of(release: Release, sites: Sequence[str], entries: Sequence[Entry]) -> list[Entry]:
    """The views that this release made, or began, among exactly these sites."""
    asked = release.digest.hex(), tuple(sites)
    return [entry for entry in entries if (entry.proposal.release, entry.proposal.sites) == asked]


def stopped_by_earlier_version(entries: Sequence[Entry]) -> bool:
    """Such a view has no log to go on from. No override lifts this, and nothing of it may be changed."""
    return any(entry.state == "started" and entry.proposal.older_id for entry in entries)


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
    return Objection.ROWS


def to_same_source(release: Release, source: str, elsewhere: Sequence[Entry]) -> Objection:
    """A second name for a data set is no fresh start. Where no linked ids can settle it, the source does."""
    for entry in elsewhere:
        comparable = release.linked and entry.linked_by == linked_by(release)
        if source and entry.source == source and not comparable:
            return Objection.OTHER_DATA
    return Objection.NONE


def as_entered(persons: NDArray[np.bytes_], hashes: Hashes) -> bytes:
    """A view's persons as its ledger entry keeps them: the ids' fingerprints, and then each key behind a tag."""
    keys = known(hashes)
    return persons.tobytes() + np.column_stack([np.full(len(keys), _TAG), keys]).astype("<u8").tobytes()


def entered_ids(entered: bytes) -> NDArray[np.bytes_]:
    """The fingerprints in what `as_entered` gave."""
    return np.compress(np.frombuffer(entered, "<u8")[::2] != _TAG, np.frombuffer(entered, FINGERPRINT))


def entered_keys(entered: bytes) -> Hashes:
    """The keys in what `as_entered` gave."""
    tags, keys = np.frombuffer(entered, "<u8").reshape(-1, 2).T
    return np.asarray(keys[tags == _TAG], np.uint64)
