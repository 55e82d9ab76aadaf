"""A site's side of one view: what its ledger allows, and what it hands to the protocol."""

import hashlib
import hmac
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fedanon.core.parts.view.admission import Objection, Proposal, Verdict
from fedanon.core.protocol.linking.matching import Tokens
from fedanon.core.spec.release import Release
from fedanon.party.books.ledger import Entry, Ledger
from fedanon.party.parts.rows import SiteRows
from fedanon.party.parts.tokens import FINGERPRINT, fingerprints, make_tokens
from fedanon.party.tables.table import Table


class SiteView:
    """Serves one run. The ledger is read here, so that a damaged one stops the site before it says that it is ready."""

    def __init__(self, release: Release, table: Table, ledger: Ledger) -> None:
        self.rows = SiteRows(table)
        self._release, self._table, self._ledger = release, table, ledger
        self._seen, self._source = ledger.all_entries(), ledger.source()
        counted = [entry for entry in self._seen if entry.state != "refused"]
        self._own = [entry for entry in counted if entry.dataset == ledger.dataset]
        self._elsewhere = [entry for entry in counted if entry.dataset != ledger.dataset]
        self._only_new = release.view is not None and release.view.persons == "new"
        self._linked_by = release.person.id if release.person and release.linked else ""
        self._admitted: Entry | None = None

    @cached_property
    def _persons(self) -> NDArray[np.bytes_]:
        """Local record numbers are left out: they decide nothing in a view, and no later view can use them."""
        if not self._linked_by:
            return np.empty(0, FINGERPRINT)
        assert self._table.ids is not None
        return fingerprints(self._table.ids)

    def rows_digest(self) -> bytes:
        digest = hmac.new(self._ledger.key(), self._release.digest, hashlib.sha256)
        for column in (*self._release.quasi, *self._release.sensitive):
            digest.update(self._table.codes[column.name].astype("<i4").tobytes())
        digest.update(self._table.counts.astype("<i8").tobytes())
        digest.update(self._persons.tobytes())
        return digest.digest()

    def history_with(self, proposal: Proposal, other: str) -> bytes:
        common = [entry.proposal.id for entry in self._earlier(proposal) if other in entry.proposal.sites]
        return hashlib.sha256(" ".join(sorted(common)).encode()).digest()

    def judge(self, proposal: Proposal, histories_agree: bool) -> Verdict:
        if same := self._same(proposal):
            self._admitted = same
            return Verdict(override=same.override)
        earlier = self._earlier(proposal)
        objection = self._to_new(proposal, earlier, histories_agree) if self._only_new else _to_all(proposal, earlier)
        objection = objection or self._to_other_data(earlier)
        override = self._ledger.overrides().get(proposal.release, "") if objection else ""
        if objection and not override:
            return Verdict(objection)
        before = tuple(entry.proposal.id for entry in earlier)
        details = (self._ledger.dataset, self._source, self._release.name, self._linked_by, override)
        self._admitted = Entry(proposal, before, *details)
        return Verdict(override=override)

    def record(self, proposal: Proposal) -> None:
        if self._admitted is None or self._admitted.proposal != proposal:
            raise RuntimeError("this view was not admitted")
        if not self._same(proposal):
            self._ledger.record(self._admitted, self._persons.tobytes(), self._seen)

    def settle(self, proposal: Proposal, refused: bool) -> None:
        self._ledger.settle(proposal.id, "refused" if refused else "finished")

    def tokens(self, key: bytes) -> Tokens:
        assert self._admitted is not None
        earlier = self._earlier(self._admitted.proposal) if self._only_new else []
        return make_tokens(key, self._persons, self._persons_in(earlier))

    def _persons_in(self, entries: Sequence[Entry]) -> NDArray[np.bytes_]:
        persons = np.empty(0, FINGERPRINT)
        for entry in entries:
            persons = np.union1d(persons, np.frombuffer(self._ledger.persons(entry), FINGERPRINT))
        return persons

    def _same(self, proposal: Proposal) -> Entry | None:
        return next((entry for entry in self._own if entry.proposal == proposal), None)

    def _earlier(self, proposal: Proposal) -> list[Entry]:
        """The views that count against this one. A repeat sees those that its first run saw, to get the same files."""
        same = self._same(proposal)
        return [entry for entry in self._own if same is None or entry.proposal.id in same.earlier]

    def _to_new(self, proposal: Proposal, earlier: Sequence[Entry], histories_agree: bool) -> Objection:
        if any(entry.linked_by != self._linked_by for entry in earlier):
            return Objection.UNLINKED
        if any(set(entry.proposal.sites) - set(proposal.sites) for entry in earlier):
            return Objection.ABSENT
        return Objection.NONE if histories_agree else Objection.HISTORY

    def _to_other_data(self, earlier: Sequence[Entry]) -> Objection:
        """A second name for a data set is no fresh start. Linked ids settle it; without them, the source does."""
        for entry in self._elsewhere:
            comparable = self._linked_by and entry.linked_by == self._linked_by
            if self._source and entry.source == self._source and not comparable:
                return Objection.OTHER_DATA
        if not self._elsewhere or not len(self._persons):
            return Objection.NONE
        shared = self._persons[np.isin(self._persons, self._persons_in(self._elsewhere))]
        return Objection.NONE if np.isin(shared, self._persons_in(earlier)).all() else Objection.OTHER_DATA


def _to_all(proposal: Proposal, earlier: Sequence[Entry]) -> Objection:
    """Any earlier view is an objection. Name what sets the proposal apart from the latest run of its release."""
    runs = [entry.proposal for entry in earlier if entry.proposal.release == proposal.release]
    if not runs:
        return Objection.RELEASE if earlier else Objection.NONE
    if runs[-1].sites != proposal.sites:
        return Objection.SITES
    if runs[-1].rows != proposal.rows:
        return Objection.ROWS
    return Objection.ALGORITHM if runs[-1].algorithm != proposal.algorithm else Objection.KEYS
