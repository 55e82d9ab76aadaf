"""Entering a view that the site took part in and then lost: exactly, if it has that day's rows, and else cautiously."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from enum import Enum

import numpy as np

from fedanon.core.errors import DataError, RefusedError
from fedanon.core.outputs.view.settings import settings_of
from fedanon.core.spec.release import Release
from fedanon.party.books.ledger import Entry, Ledger
from fedanon.party.books.view_rows import CLASSES
from fedanon.party.outputs.view.held import NOBODY, HeldRows
from fedanon.party.outputs.view.judgement import HALF_SEAL, as_entered, published_as
from fedanon.party.outputs.view.key_tokens import NO_HASHES
from fedanon.party.outputs.view.output import ViewAtSite
from fedanon.party.outputs.view.withdrawals import listed_in
from fedanon.party.tables.cohort import with_others
from fedanon.party.tables.table import Table, fingerprints
from fedanon.party.tables.withdrawn import Withdrawn


class Regained(Enum):
    ROWS = "Its rows are stored again, as they were."
    PERSONS = "Exactly its persons count as published. Its rows are lost."
    NOTHING = "Everyone whom the site holds today counts as published. Its rows are lost."


class MissedView:
    """`told` is another site's entry for it, and `files` are its own, or none. A signature may have `proved` them."""

    def __init__(
        self, own: ViewAtSite, told: Entry, files: Mapping[str, bytes], proved: bool, ledger: Ledger, me: str
    ) -> None:
        self._own, self._told, self._files, self._ledger, self._me = own, told, files, ledger, me
        self._release, self._view = own.release, told.proposal.id
        self._seal = told.seals.get(me, "")
        self._published = published_as(files, settings_of(own.release).follows is not None) if files else {}
        if not proved:  # on one site's word that it had no persons, they would all stay new
            self._published.pop("size", None)

    def was_read_from(self, export: Table) -> bool:
        return self._sealed(self._held(export))[: 2 * HALF_SEAL] == self._seal[: 2 * HALF_SEAL]

    def regain(self, exports: Iterable[Table]) -> Regained | None:
        """From the stored rows, or else from one of these. None if none has the view's rows, and nothing is changed."""
        ledger, entry = self._ledger, self._entry()
        no_export = DataError("the view's rows are not stored")
        export = no_export if self._view in ledger.with_rows() else next(filter(self.was_read_from, exports), None)
        if export is None:
            return self._without_rows() if entry else None
        held = self._held(export)
        # A stopped view goes on only if the site leaves out the same persons as then.
        is_as_then = entry is not None or self._sealed(held) == self._seal
        if is_as_then and (self._files or self._told.state == "started") and self._stored_again(export):
            ledger.amend(self._view, state=self._told.state, was_missed=True)
            return Regained.ROWS
        if entry:
            return self._without_rows()
        is_in = held.rows.table.counts > 0
        self._enter_lost(as_entered(held.rows.persons[is_in] if self._release.person else NOBODY, held.keys[is_in]))
        return Regained.PERSONS

    def assume_all(self, everyone: Sequence[Table], withdrawn: Withdrawn | None) -> Regained:
        """Enter all whom the site may have supplied. The tables have ids and match keys alone."""
        release, ids = self._release, [NOBODY, *(fingerprints(one.ids) for one in everyone if one.ids is not None)]
        if withdrawn and release.person and withdrawn.names_the_id(release.person.id):
            ids.append(listed_in(withdrawn))
        keys = [one.marks.ravel() for one in everyone if release.match and one.marks is not None]
        self._enter_lost(as_entered(np.unique(np.concatenate(ids)), np.concatenate([NO_HASHES, *keys])))
        return Regained.NOTHING if self.has_persons else Regained.PERSONS

    @property
    def has_persons(self) -> bool:
        """A follow-up may have added only columns."""
        return self._published.get("size") != 0

    def _entry(self) -> Entry | None:
        """The site's own, if it was restored to a time when the view was under way, or has abandoned it."""
        counted = (entry for entry in self._ledger.entries() if entry.state != "refused")
        return next((entry for entry in counted if entry.proposal.id == self._view), None)

    def _held(self, export: Table | DataError) -> HeldRows:
        release = self._release
        if isinstance(export, Table):
            return HeldRows(release, with_others(export, [*release.quasi, *release.sensitive]), self._ledger)
        held = HeldRows(release, export, self._ledger)
        held.use_stored(self._view)
        return held

    def _sealed(self, held: HeldRows) -> str:
        return self._own.judged_by(self._release, self._ledger).seal(self._told.proposal, held).hex()

    def _stored_again(self, export: Table | DataError) -> bool:
        try:
            site = self._own.side_of(export, self._ledger, None)
            site.use_stored(self._view)
            site.regain(self._told, self._me, self._files)
        except (DataError, RefusedError):  # such as a follow-up of a view whose copy is gone
            return False
        return True

    def _without_rows(self) -> Regained:
        """The site has entered the view's persons already."""
        is_lost = not any(name.endswith(CLASSES) for name in self._ledger.rows(self._view))
        self._ledger.amend(self._view, state=self._told.state, was_missed=True, is_lost=is_lost, **self._published)
        return Regained.PERSONS if is_lost else Regained.ROWS

    def _enter_lost(self, persons: bytes) -> None:
        """Without its rows a stopped view cannot be finished."""
        entry = self._own.judged_by(self._release, self._ledger).admit_missed(self._told)
        lost = replace(
            entry, **self._published, is_lost=True, state="finished" if self._told.state == "finished" else "abandoned"
        )
        self._ledger.adopt(lost, persons if self.has_persons else b"")
        self._ledger.drop_rows(self._view)


def ids_alone(release: Release) -> Release:
    """A release by which a site reads all its persons' ids and match keys, and no cell that could stop it."""
    person = release.person and release.person.model_copy(update={"confirm": [], "order_by": None})
    view = {"view": release.tables["view"].model_copy(update={"follows": None})}
    return replace(release, person=person, columns={}, cohort=(), tables=view, document={"view": {}})
