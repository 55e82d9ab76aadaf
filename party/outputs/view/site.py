"""A site's side of one view in a run: it puts its rows, its ledger's judgement and its tokens before the protocol."""

import logging
import secrets
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedanon.core.errors import RefusedError
from fedanon.core.members.home import Home
from fedanon.core.outputs.base import SEATS
from fedanon.core.outputs.view.admission import DIGEST_BYTES, Objection, Proposal, Verdict
from fedanon.core.outputs.view.ids import supply_order
from fedanon.core.outputs.view.run import Maker
from fedanon.core.outputs.view.settings import settings_of
from fedanon.core.protocol.linking.matching import Tokens
from fedanon.core.release.verify import copies_of
from fedanon.core.spec.release import Release
from fedanon.crypto.prg import derive
from fedanon.party.books.budget import Budget, Cost
from fedanon.party.books.ledger import VIEW_DIGITS, Entry, Ledger
from fedanon.party.books.view_rows import CLASSES, ViewRows, pack
from fedanon.party.outputs.view.draws import costs_of_draws
from fedanon.party.outputs.view.held import HeldRows
from fedanon.party.outputs.view.judgement import Judgement, published_as, runs_of, stopped_by_earlier_version
from fedanon.party.outputs.view.key_tokens import Offer
from fedanon.party.outputs.view.rows import SiteRows
from fedanon.party.outputs.view.tokens import confirming_tokens, make_tokens
from fedanon.party.outputs.view.withdrawals import ask_officer, withdrawn_in
from fedanon.party.tables.cohort import with_others
from fedanon.party.tables.table import Table
from fedanon.party.tables.withdrawn import Withdrawn

log = logging.getLogger("fedanon")


class SiteView:
    """Serves one run. `export` is the table that the source gives now, or the error that it gives.

    If it is large, the site gets a layer if it `takes_layer`, and by default only if the release asks for one.
    """

    judged_by = Judgement
    budget: Budget | None = None  # it pays for randomised values

    def __init__(
        self,
        release: Release,
        export: Table | Exception,
        ledger: Ledger,
        withdrawn: Withdrawn | None = None,
        takes_layer: bool | None = None,
    ) -> None:
        if isinstance(export, Table):
            export = with_others(export, [*release.quasi, *release.sensitive])
        self._release, self._ledger = release, ledger
        self._judgement, self._held = self.judged_by(release, ledger), HeldRows(release, export, ledger)
        self._rows: SiteRows | None = None
        self._takes_layer = settings_of(release).layer is True if takes_layer is None else takes_layer
        self._withdrawn, self._waits_for_officer = withdrawn, ""
        self._draws: list[Cost] = []
        if release.linked and isinstance(export, Table) and export.ids is not None:
            self._judgement.require_same_spelling(export.ids)

    @property
    def held(self) -> ViewRows:
        return self._held.rows

    @property
    def rows(self) -> SiteRows:
        if self._rows is None:
            # The digest of the rows is under the ledger's key too, so a retry is admitted only with the same marks.
            key = derive(self._ledger.key(), b"layer " + self._release.digest)
            self._rows = SiteRows(self.held.table, key, self._takes_layer)
        return self._rows

    @property
    def numbering(self) -> str:
        return self.held.numbering

    @property
    def followed_view(self) -> str:
        return ""

    def stopped_view(self, sites: tuple[str, ...]) -> str | None:
        return self._judgement.stopped_view(sites)

    @property
    def runs_entered(self) -> int:
        judgement = self._judgement
        return len(runs_of(self._release, judgement.entry.proposal.sites, judgement.own)) * judgement.is_repeat

    def signed_copies(self) -> Iterator[tuple[Mapping[str, bytes], Mapping[str, Any]]]:
        for manifest, files in copies_of(self._release, Home(self._ledger.path.parent.parent).releases):
            if manifest.sites == self._judgement.entry.proposal.sites:
                yield files, manifest.notes | {SEATS: manifest.seats}

    def use_stored(self, view: str) -> bytes:
        exported = self.rows_digest() if self._held.is_readable else b""
        if not self._held.use_stored(view) or exported == self.rows_digest():
            return bytes(DIGEST_BYTES)
        self._rows = None
        if stopped_by_earlier_version(self._judgement.own):
            return secrets.token_bytes(DIGEST_BYTES)
        if self._withdrawn and withdrawn_in(self._ledger, view, self._withdrawn).undecided:
            self._waits_for_officer = view
            ask_officer(self._ledger, view, self._withdrawn)
            log.warning("view %s may hold a person who has since withdrawn", view[:12], extra={"private": True})
        return secrets.token_bytes(DIGEST_BYTES)

    def rows_digest(self) -> bytes:
        return self._held.digest()

    def seal(self, proposal: Proposal) -> bytes:
        return self._judgement.seal(proposal, self._held)

    def judge(self, proposal: Proposal, seals: Mapping[str, bytes]) -> Verdict:
        if self._waits_for_officer:
            return Verdict(Objection.WITHDRAWN, about=f"view {self._waits_for_officer[:VIEW_DIGITS]}")
        return self._judgement.judge(proposal, seals, self._held)

    def reserve_draws(self, is_overridden: bool) -> None:
        """A view is paid for before it is entered, so a repeat or a retry is free."""
        self._draws = [] if self._judgement.is_repeat else costs_of_draws(self._release, self.view * is_overridden)
        for cost in self._draws:
            if self.budget is None:
                raise RefusedError("the site has not read its export, and can only finish the view that stopped.")
            self.budget.reserve(cost)

    def pay_for_draws(self) -> dict[str, float] | None:
        if self.budget is None:
            return None
        for cost in self._draws:
            self.budget.charge(cost, b"")
        return self.budget.balance()

    def store(self) -> None:
        """A repeat stores nothing, so that rows which the officer has dropped stay dropped."""
        if not self._judgement.is_repeat:
            self._ledger.store_rows(self.view, self.held.packed())

    def record(self) -> None:
        self._judgement.record(self._held)

    def regain(self, told: Entry, me: str, files: Mapping[str, bytes]) -> None:
        """Store what a run of a view would have, from the rows that it read. `files` are its own, if it has finished.

        The site is catching up, and `told` is another site's entry for the view.
        """
        is_entered = any(entry.proposal == told.proposal for entry in self._judgement.own)
        entry = self._judgement.admit_missed(told)
        self._take_up(me, told.proposal.sites)
        self.store()
        if not is_entered:
            self._ledger.adopt(entry, self._judgement.entered(self._held))
        if files:
            self._retrace(files, is_first=me == supply_order(self._release, told.proposal.sites)[0])
            self.store_classes(files)

    def _take_up(self, me: str, sites: Sequence[str]) -> None:
        """What admission would have done at this site, beyond judging."""

    def _retrace(self, files: Mapping[str, bytes], is_first: bool) -> None:
        Maker(self._release, self).retrace(files, is_first)

    def store_classes(self, files: Mapping[str, bytes]) -> None:
        self._ledger.amend(self.view, **published_as(files, is_follow_up=False))
        if len(self.rows.elsewhere()[0]):
            return  # a row that stands for persons of two layers has no one class
        if self.view in self._ledger.with_rows():
            self._ledger.store_rows(self.view, {CLASSES: pack(self.rows.classes())})

    def settle(self, refused: bool) -> None:
        self._ledger.settle(self.view, "refused" if refused else "finished")

    def forget_refused(self) -> None:
        if any(entry.proposal.id == self.view and entry.state == "refused" for entry in self._ledger.entries()):
            self._ledger.drop_rows(self.view)

    def tokens(self, key: bytes) -> Tokens:
        earlier = self._judgement.left_out()
        if self._release.match:
            return self._offer(self.held, self.view, earlier).tokens(key)
        return make_tokens(key, self._held.persons, self._judgement.persons_in(earlier))

    def confirming_tokens(self, key: bytes) -> NDArray[Any]:
        assert self.held.table.marks is not None
        return confirming_tokens(key, self._held.persons, self.held.table.marks)

    @property
    def view(self) -> str:
        """The admitted view's id."""
        return self._judgement.entry.proposal.id

    def _offer(self, rows: ViewRows, view: str, earlier: Sequence[Entry]) -> Offer:
        """Under `match`, what is offered for a view that leaves out the persons of `earlier`. It is always the same."""
        assert rows.table.marks is not None
        is_new = ~np.isin(rows.persons, self._judgement.persons_in(earlier))
        return Offer.of(rows.table.marks, is_new, self._judgement.keys_in(earlier), derive(self._ledger.key(), view))
