"""A site's side of one view: what its ledger allows, and what it hands to the protocol."""

import hashlib
import hmac
import logging
import secrets
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedanon.core.outputs.view.admission import DIGEST_BYTES, Objection, Proposal, Verdict
from fedanon.core.protocol.linking.matching import Tokens
from fedanon.core.spec.release import Release
from fedanon.crypto.prg import derive
from fedanon.party.books.ledger import Entry, Ledger
from fedanon.party.books.view_rows import CLASSES, ViewRows, pack
from fedanon.party.outputs import view_rules
from fedanon.party.outputs.key_tokens import NO_HASHES, Hashes, Offer, as_entered, entered_ids, entered_keys, known
from fedanon.party.outputs.numbering import counting_origin
from fedanon.party.outputs.respelled import require_same_spelling
from fedanon.party.outputs.rows import SiteRows
from fedanon.party.outputs.tokens import FINGERPRINT, confirming_tokens, fingerprints, make_tokens
from fedanon.party.outputs.withdrawals import ask_officer, withdrawn_in
from fedanon.party.tables.cohort import with_others
from fedanon.party.tables.table import Table
from fedanon.party.tables.withdrawn import Withdrawn

log = logging.getLogger("fedanon")

_NOBODY = np.empty(0, FINGERPRINT)


class SiteView:
    """Serves one run. The ledger is read here, so that a damaged one stops the site before it says that it is ready.

    `export` is the table that the source gives now, or the error that it gives, which only a retry can get past.
    """

    def __init__(
        self, release: Release, export: Table | Exception, ledger: Ledger, withdrawn: Withdrawn | None = None
    ) -> None:
        if isinstance(export, Table):
            export = with_others(export, [*release.quasi, *release.sensitive])
        self._release, self._export, self._ledger = release, export, ledger
        self._seen, self._source = ledger.all_entries(), ledger.source()
        counted = [entry for entry in self._seen if entry.state != "refused"]
        self._own = [entry for entry in counted if entry.dataset == ledger.dataset]
        self._elsewhere = [entry for entry in counted if entry.dataset != ledger.dataset]
        self._only_new = release.view is not None and release.view.only_new
        self._held = _rows_of(release, export) if isinstance(export, Table) else None
        self._rows: SiteRows | None = None
        self._admitted: Entry | None = None
        self._is_repeat = False
        self._withdrawn, self._waits_for_officer = withdrawn, False
        if release.linked and isinstance(export, Table) and export.ids is not None:
            # A view of all persons is judged by its digest against this data set's earlier ones.
            self._require_same_spelling(export.ids, counted if self._only_new else self._elsewhere)

    def _require_same_spelling(self, ids: NDArray[Any], entries: Sequence[Entry]) -> None:
        # No entry says which version made it, but 0.1 stored no rows.
        early = [self._persons_in([entry]) for entry in entries if not self._ledger.has_rows(entry)]
        require_same_spelling(ids, self._persons_in(entries), early, self._ledger.place)

    @property
    def held(self) -> ViewRows:
        """The rows that this view is made from: the export's, unless `use_stored` has replaced them."""
        if self._held is None:
            assert isinstance(self._export, Exception)
            raise self._export
        return self._held

    @property
    def rows(self) -> SiteRows:
        if self._rows is None:
            # The digest of the rows is under the ledger's key too, so a retry is admitted only with the same marks.
            self._rows = SiteRows(self.held.table, derive(self._ledger.key(), b"layer " + self._release.digest))
        return self._rows

    @property
    def numbering(self) -> str:
        return self.held.numbering

    @property
    def followed_view(self) -> str:
        return ""

    def stopped_view(self, sites: tuple[str, ...]) -> str | None:
        runs = view_rules.runs_of(self._release, sites, self._own)
        return next((entry.proposal.id for entry in runs if entry.state == "started"), None)

    def use_stored(self, view: str) -> bytes:
        stored = ViewRows.unpacked(arrays) if (arrays := self._ledger.rows(view)) else None
        # Another site names the view, so it must not be able to have another release's rows read under this one.
        if stored is None or stored.release != self._release.digest.hex():
            return bytes(DIGEST_BYTES)
        exported = self.rows_digest() if self._held else b""
        self._held = stored
        if exported == self.rows_digest():
            return bytes(DIGEST_BYTES)
        self._rows = None
        if self._withdrawn and withdrawn_in(self._ledger, view, self._withdrawn).undecided:
            self._waits_for_officer = True
            ask_officer(self._ledger, view, self._withdrawn)
            log.warning("view %s may hold a person who has since withdrawn", view[:12], extra={"private": True})
        return secrets.token_bytes(DIGEST_BYTES)

    def rows_digest(self) -> bytes:
        names = [column.name for column in (*self._release.quasi, *self._release.sensitive)]
        return self._digest_of(self._release.digest, names, self.held)

    def _digest_of(self, release: bytes, names: Sequence[str], rows: ViewRows) -> bytes:
        digest, table = hmac.new(self._ledger.key(), release, hashlib.sha256), rows.table
        for name in names:
            digest.update(table.codes[name].astype("<i4").tobytes())
        digest.update(table.counts.astype("<i8").tobytes())
        if self._release.linked:
            digest.update(rows.persons.tobytes())
        if self._release.match and table.marks is not None:
            digest.update(table.marks.astype("<u8").tobytes())
        return digest.digest()

    def history_with(self, proposal: Proposal, other: str) -> bytes:
        common = [entry.proposal.id for entry in self._earlier(proposal) if other in entry.proposal.sites]
        return hashlib.sha256(" ".join(sorted(common)).encode()).digest()

    def judge(self, proposal: Proposal, histories_agree: bool) -> Verdict:
        if self._waits_for_officer:
            return Verdict(Objection.WITHDRAWN)
        same, earlier = self._same(proposal), self._earlier(proposal)
        if same and same.state != "abandoned":
            self._admitted, self._is_repeat = same, True
            return Verdict(override=same.override)
        objection = Objection.ABANDONED if same else self._to_another(proposal, earlier, histories_agree)
        override = self._ledger.overrides().get(proposal.release, "") if objection else ""
        if objection and not override:
            return Verdict(objection)
        before, linked_by = tuple(entry.proposal.id for entry in earlier), view_rules.linked_by(self._release)
        self._admitted = Entry(
            proposal, before, self._ledger.dataset, self._source, self._release.name, linked_by, override
        )
        return Verdict(override=override)

    def store(self) -> None:
        """A repeat stores nothing, so that rows which the officer has dropped stay dropped."""
        if not self._is_repeat:
            self._ledger.store_rows(self._entry.proposal.id, self.held.packed())

    def record(self) -> None:
        """Those outside the cohort are not entered, and so stay new."""
        if not self._is_repeat:
            persons = self._persons[self.held.table.counts > 0] if self._release.linked else _NOBODY
            self._ledger.record(self._entry, as_entered(persons, self._keys[self.held.table.counts > 0]), self._seen)

    def store_classes(self) -> None:
        if len(self.rows.elsewhere()[0]):
            return  # a row that stands for persons of two layers has no one class
        if (view := self._entry.proposal.id) in self._ledger.with_rows():
            self._ledger.store_rows(view, {CLASSES: pack(self.rows.classes())})

    def settle(self, refused: bool) -> None:
        self._ledger.settle(self._entry.proposal.id, "refused" if refused else "finished")

    def forget_refused(self) -> None:
        view = self._entry.proposal.id
        if any(entry.proposal.id == view and entry.state == "refused" for entry in self._ledger.entries()):
            self._ledger.drop_rows(view)

    def tokens(self, key: bytes) -> Tokens:
        earlier = self._earlier(self._entry.proposal) if self._only_new else []
        if self._release.match:
            return self._offer(self.held, self._entry.proposal.id, earlier).tokens(key)
        return make_tokens(key, self._persons, self._persons_in(earlier))

    def confirming_tokens(self, key: bytes) -> NDArray[Any]:
        assert self.held.table.marks is not None
        return confirming_tokens(key, self._persons, self.held.table.marks)

    @property
    def _entry(self) -> Entry:
        if self._admitted is None:
            raise RuntimeError("this view was not admitted")
        return self._admitted

    @property
    def _persons(self) -> NDArray[np.bytes_]:
        """Local record numbers are left out: they decide nothing in a view, and recognise nobody elsewhere."""
        return self.held.persons if self._release.linked else _NOBODY

    @property
    def _keys(self) -> Hashes:
        """The match keys, as (rows, keys). Without `match` there are none."""
        table = self.held.table
        return table.marks if self._release.match and table.marks is not None else np.empty((len(table), 0), np.uint64)

    def _offer(self, rows: ViewRows, view: str, earlier: Sequence[Entry]) -> Offer:
        """Under `match`, what is offered for a view that leaves out the persons of `earlier`. It is always the same."""
        assert rows.table.marks is not None
        is_new = ~np.isin(rows.persons, self._persons_in(earlier))
        return Offer.of(rows.table.marks, is_new, self._keys_in(earlier), derive(self._ledger.key(), view))

    def _keys_in(self, entries: Sequence[Entry]) -> Hashes:
        return known(np.concatenate([NO_HASHES, *(entered_keys(self._ledger.persons(entry)) for entry in entries)]))

    def _persons_in(self, entries: Sequence[Entry]) -> NDArray[np.bytes_]:
        persons = _NOBODY
        for entry in entries:
            persons = np.union1d(persons, entered_ids(self._ledger.persons(entry)))
        return persons

    def _same(self, proposal: Proposal) -> Entry | None:
        return next((entry for entry in self._own if entry.proposal == proposal), None)

    def _earlier(self, proposal: Proposal) -> list[Entry]:
        """The views that count against this one. A repeat sees those that its first run saw, to get the same files."""
        same = self._same(proposal)
        return [entry for entry in self._own if same is None or entry.proposal.id in same.earlier]

    def _to_another(self, proposal: Proposal, earlier: Sequence[Entry], histories_agree: bool) -> Objection:
        """What stands against a view that is not in the ledger yet."""
        if self._only_new:
            objection = view_rules.to_new_persons(self._release, proposal.sites, earlier)
            objection = objection or (Objection.NONE if histories_agree else Objection.HISTORY)
        else:
            objection = view_rules.to_all_persons(proposal, earlier)
        objection = objection or view_rules.to_same_source(self._release, self._source, self._elsewhere)
        if objection or not self._elsewhere or not len(self._persons):
            return objection
        has_a_key_there = np.isin(self._keys, self._keys_in(self._elsewhere)).any(axis=1)
        shared = self._persons[np.isin(self._persons, self._persons_in(self._elsewhere)) | has_a_key_there]
        return Objection.NONE if np.isin(shared, self._persons_in(earlier)).all() else Objection.OTHER_DATA


def _in_order(table: Table) -> NDArray[Any]:
    """The ids, in an order that does not depend on who is in the cohort."""
    assert table.ids is not None
    return table.ids if table.counts.all() else np.sort(table.ids)


def _rows_of(release: Release, table: Table) -> ViewRows:
    if release.person is None or table.ids is None:
        return ViewRows(release.digest.hex(), table, _NOBODY)
    numbering = counting_origin(_in_order(table)) if release.linked and not release.person.compared else ""
    persons = fingerprints(table.ids)
    return ViewRows(release.digest.hex(), replace(table, ids=None), persons, numbering, id_column=release.person.id)
