"""What a site's ledger says to a view. The rules that need no rows are functions, which the forecast shares."""

import hashlib
import hmac
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedanon.core.outputs.view.admission import MAX_REASON, Objection, Proposal, Verdict
from fedanon.core.outputs.view.files.read import NEW, PARTITION, VIEW
from fedanon.core.outputs.view.settings import settings_of
from fedanon.core.release.manifest import hashes
from fedanon.core.spec.match import KEYS_VERSION
from fedanon.core.spec.origins import origins_of
from fedanon.core.spec.release import Release
from fedanon.core.text import printable
from fedanon.party.books.history import History
from fedanon.party.books.ledger import VIEW_DIGITS, Entry, Ledger
from fedanon.party.outputs.view.held import NOBODY, HeldRows
from fedanon.party.outputs.view.key_tokens import NO_HASHES, Hashes, known
from fedanon.party.tables.table import FINGERPRINT
from fedanon.party.upgrades.respelled import require_same_spelling

HALF_SEAL = 16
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

    def seal(self, proposal: Proposal, held: HeldRows) -> bytes:
        """Its first half stands for the site's rows, and its second for what the ledger left out of them."""
        key, view = self._ledger.key(), proposal.id.encode()
        rows = hmac.digest(key, b"seal of rows " + view + held.digest() + held.rows.persons.tobytes(), hashlib.sha256)
        left_out = hmac.new(key, b"seal of earlier views " + view, hashlib.sha256)
        for entry in self.earlier(proposal) if self._only_new else ():
            left_out.update(bytes([entry.is_lost]) + hashlib.sha256(self._ledger.persons(entry)).digest())
        return rows[:HALF_SEAL] + left_out.digest()[:HALF_SEAL]

    def judge(self, proposal: Proposal, seals: Mapping[str, bytes], held: HeldRows) -> Verdict:
        if stopped_by_earlier_version(self.own):
            return Verdict(Objection.EARLIER_VERSION)
        same, earlier = self._same(proposal), self.earlier(proposal)
        gone = {site for entry in earlier for site in entry.retired if site not in proposal.sites}
        retired = tuple(sorted(gone)) if self._only_new else ()
        if same and same.state != "abandoned":
            self._admitted, self.is_repeat = same, True
            return Verdict(override=same.override, retired=retired)
        verdict = Verdict(Objection.ABANDONED) if same else self._to_another(proposal, earlier, held)
        is_needed = verdict.objection or self.gains_by_override(earlier)
        override = self._ledger.overrides().get(proposal.release, "") if is_needed else ""
        if verdict.objection and not override:
            History(self._ledger.path.parent).note_objection(self._ledger.dataset, proposal.release)
            return verdict
        self._admit(proposal, override=override, seals={site: seal.hex() for site, seal in seals.items()})
        return Verdict(override=override, retired=retired)

    def amend(self, **changes: Any) -> None:
        """Change the admitted entry before it is recorded."""
        self._admitted = replace(self.entry, **changes)

    def admit_missed(self, told: Entry) -> Entry:
        """Admit a view that this site took part in and then lost, from another site's entry for it."""
        self._admit(told.proposal, seals=told.seals, time=told.time, holds_back=told.holds_back)
        self.amend(was_missed=True, follows=told.follows, added=told.added, incomplete=told.incomplete)
        return self.entry

    def _admit(self, proposal: Proposal, **details: Any) -> None:
        before, release = tuple(entry.proposal.id for entry in self.earlier(proposal)), self._release
        own = self._ledger.dataset, self._source, release.name, linked_by(release)
        drawn = tuple(source for column in release.randomized for source in origins_of(column))
        self._admitted = Entry(proposal, before, *own, only_new=self._only_new, follows="", randomized=drawn, **details)

    def record(self, held: HeldRows) -> None:
        if not self.is_repeat:
            self._ledger.record(self.entry, self.entered(held), self._seen)

    def entered(self, held: HeldRows) -> bytes:
        """The persons whom the ledger keeps for a view. Those outside the cohort are not among them, and stay new."""
        is_in = held.rows.table.counts > 0
        return as_entered(held.persons[is_in] if self._release.linked else NOBODY, held.keys[is_in])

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

    def _to_another(self, proposal: Proposal, earlier: Sequence[Entry], held: HeldRows) -> Verdict:
        """What stands against a view that is not in the ledger yet."""
        if (verdict := self.to_own_views(proposal.sites, earlier)).objection:
            return verdict
        objection = to_same_source(self._release, self._source, self._elsewhere)
        if objection or not self._elsewhere or not len(held.persons):
            return Verdict(objection)
        has_a_key_there = np.isin(held.keys, self.keys_in(self._elsewhere)).any(axis=1)
        shared = held.persons[np.isin(held.persons, self.persons_in(self._elsewhere)) | has_a_key_there]
        return Verdict() if np.isin(shared, self.persons_in(earlier)).all() else Verdict(Objection.OTHER_DATA)

    def foreseen(self, sites: Sequence[str]) -> Verdict:
        """What stands against a further view of the release among these sites, as far as is known without rows."""
        verdict = self.to_own_views(sites, self.own)
        return verdict if verdict.objection else Verdict(to_same_source(self._release, self._source, self._elsewhere))

    def to_own_views(self, sites: Sequence[str], earlier: Sequence[Entry]) -> Verdict:
        """What this data set's earlier views have against a further one."""
        if not self._only_new:
            return Verdict(to_all_persons(self._release, sites, earlier))
        return Verdict(Objection.UNLINKED) if self.unrecognised(earlier) else to_new_persons(sites, earlier)

    def unrecognised(self, earlier: Sequence[Entry]) -> list[Entry]:
        """The views whose persons this release cannot leave out."""
        return [entry for entry in earlier if entry.linked_by != linked_by(self._release) and entry.size != 0]

    def gains_by_override(self, earlier: Sequence[Entry]) -> bool:
        """Whether an override changes a view that the ledger admits anyway."""
        return False


def linked_by(release: Release) -> str:
    """The id column, if persons are linked across sites. Under `match`, a second line says by which keys."""
    if release.person and release.match:
        return f"{release.person.id}\n{json.dumps([KEYS_VERSION, release.match.columns])}"
    return release.person.id if release.person and release.linked else ""


def digest_of(hashes: Mapping[str, str]) -> str:
    """What tells one view of a release from another, given its files' hashes by name."""
    return hashlib.sha256(f"{hashes.get(PARTITION)} {hashes.get(VIEW)}".encode()).hexdigest()


def published_as(files: Mapping[str, bytes], is_follow_up: bool) -> dict[str, Any]:
    """What a view's entry keeps of its files. A line break in a label only makes `size` too high."""
    rows = files.get(NEW + VIEW if is_follow_up else VIEW, b"\n")
    return {
        "size": rows.count(b"\n") - 1,
        "files": digest_of(hashes({name: files[name] for name in (PARTITION, VIEW)})),
    }


def runs_of(release: Release, sites: Sequence[str], entries: Sequence[Entry]) -> list[Entry]:
    """The views that this release made, or began, among exactly these sites."""
    asked = release.digest.hex(), tuple(sites)
    return [entry for entry in entries if (entry.proposal.release, entry.proposal.sites) == asked]


def stopped_by_earlier_version(entries: Sequence[Entry]) -> bool:
    """Such a view has no log to go on from. No override lifts this, and nothing of it may be changed."""
    return any(entry.state == "started" and entry.proposal.older_id for entry in entries)


def to_new_persons(sites: Sequence[str], earlier: Sequence[Entry]) -> Verdict:
    """What stands against leaving the persons of these views out."""
    if absent := sorted({site for entry in earlier for site in entry.absent_from(sites)}):
        return Verdict(Objection.ABSENT, about=", ".join(absent)[:MAX_REASON])
    # A stopped view's persons would be left out as published, though nobody has received them.
    if stopped := [entry for entry in earlier if entry.state == "started"]:
        return Verdict(Objection.STOPPED, about=named(stopped[0]))
    return Verdict()


def named(entry: Entry) -> str:
    """As a refusal names a view."""
    return f"{printable(entry.name)[: MAX_REASON // 2]}, view {entry.proposal.id[:VIEW_DIGITS]}"


def to_all_persons(release: Release, sites: Sequence[str], earlier: Sequence[Entry]) -> Objection:
    """Any earlier view is an objection. Name what sets a further one apart from the runs of its release."""
    if runs := runs_of(release, sites, earlier):
        return Objection.ABANDONED if runs[-1].state == "abandoned" else Objection.ROWS
    if any(entry.proposal.release == release.digest.hex() for entry in earlier):
        return Objection.SITES
    return Objection.RELEASE if earlier else Objection.NONE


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
