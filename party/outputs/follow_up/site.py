"""A site's side of one follow-up. For its new persons, it is that of a view with `persons = "new"`."""

import hashlib
import logging
import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from fedanon.core.arrays import Ints, Mask
from fedanon.core.errors import RefusedError
from fedanon.core.outputs.follow_up.columns import followed_by
from fedanon.core.outputs.follow_up.run import Standing, retrace_follow_up
from fedanon.core.outputs.view.admission import DIGEST_BYTES
from fedanon.core.outputs.view.files.forest import read_trees
from fedanon.core.spec.release import Release
from fedanon.party.books.ledger import Entry, Ledger
from fedanon.party.books.view_rows import ViewRows
from fedanon.party.outputs.follow_up.consent import (
    NEW_CUTS,
    followed_entry,
    parent_of,
    require_earlier_sites,
    series_in,
)
from fedanon.party.outputs.follow_up.judgement import SeriesJudgement, sources_added
from fedanon.party.outputs.follow_up.recovery import classes_by_cuts, classes_by_values, on_columns
from fedanon.party.outputs.follow_up.tree_rows import NOBODY, Persons, StoredTree, TreeToday, take, trees_in
from fedanon.party.outputs.view.judgement import published_as
from fedanon.party.outputs.view.key_tokens import NO_HASHES
from fedanon.party.outputs.view.rows import SiteRows
from fedanon.party.outputs.view.site import SiteView
from fedanon.party.outputs.view.withdrawals import note_earlier
from fedanon.party.tables.table import Table
from fedanon.party.tables.withdrawn import Withdrawn

log = logging.getLogger("fedanon")

_WAITING = -1  # in place of a class


class SiteFollowUp(SiteView):
    """`earlier_files` is the site's own copy of the view that is followed, or None if it joins."""

    judged_by = SeriesJudgement

    def __init__(
        self,
        release: Release,
        export: Table | Exception,
        ledger: Ledger,
        withdrawn: Withdrawn | None,
        earlier_files: Mapping[str, bytes] | None,
    ) -> None:
        super().__init__(release, export, ledger, withdrawn)
        self.earlier_files, self._followed = earlier_files, followed_by(release)
        self._before: Entry | None = None
        self._stored: list[StoredTree] = []
        self.trees: list[TreeToday] = []
        self._listener: Callable[[Ints], None] | None = None

    @property
    def followed_view(self) -> str:
        return self._before.proposal.id if self._before else ""

    def require_followable(self, me: str, sites: Sequence[str]) -> None:
        require_earlier_sites(self._release, sites, self._ledger)
        self._before = followed_entry(self._release, me, self._ledger)

    def require_one_run(self) -> None:
        runs = [
            entry for entry in self._judgement.own if entry.proposal.release == self._judgement.entry.proposal.release
        ]
        if runs and not self._judgement.is_repeat:
            raise RefusedError(
                "it was already run, and the sites or their rows have changed since, or it was abandoned. "
                "A second run would read the added columns twice. To go on, follow the view that it made or, if it "
                "was abandoned, give the follow-up a new name."
            )

    def standing(self) -> Standing:
        judgement, entry = self._judgement, self._judgement.entry
        lacks_weights = self._before is not None and self._before.was_missed
        if judgement.is_repeat:
            return Standing(holds_back=entry.holds_back, incomplete=list(entry.incomplete), lacks_weights=lacks_weights)
        is_at_risk = judgement.gains_by_override(judgement.earlier(entry.proposal))
        incomplete = list[int]()
        if before := self._before:
            is_without_a_site = not set(before.proposal.sites) <= set(entry.proposal.sites)
            whole = 0 if is_without_a_site else self._followed.trees - sum(one.size != 0 for one in self._lost())
            incomplete = sorted(
                {*before.incomplete, *range(self._without_classes()), *range(max(whole, 0), self._followed.trees)}
            )
        return Standing(
            holds_back=is_at_risk and not entry.override, incomplete=incomplete, lacks_weights=lacks_weights
        )

    def agree(self, standing: Standing) -> None:
        added = tuple(sorted(sources_added(self._release)))
        self._judgement.amend(
            follows=self.followed_view,
            added=added,
            holds_back=standing.holds_back,
            incomplete=tuple(standing.incomplete),
        )

    def _take_up(self, me: str, sites: Sequence[str]) -> None:
        self._before = followed_entry(self._release, me, self._ledger)
        self.difference(me)
        if len(self.trees) != self._followed.trees:
            raise RefusedError("the rows of the view that it follows are not stored here.")

    def _retrace(self, files: Mapping[str, bytes], is_first: bool) -> None:
        retrace_follow_up(self._release, self, files, is_first)

    def rows_digest(self) -> bytes:
        """Even a site's own ids decide a follow-up, since they say who has stayed."""
        return hashlib.sha256(super().rows_digest() + self.held.persons.tobytes()).digest()

    def store(self) -> None:
        super().store()
        if self._release.person and not self._judgement.is_repeat:
            note_earlier(self._ledger, self.view, self._persons_in_trees(), self.held.persons)

    def difference(self, me: str) -> bytes:
        """Find the site's rows of each earlier tree. A first view's digests must add up to the one in the ledgers."""
        difference, lost, stored = 0, self._lost(), list[StoredTree]()
        kept = self._parent(lost[-1]) if lost else self._before
        if kept and self._followed.views - len(lost) > 1:
            arrays = self._ledger.rows(kept.proposal.id)
            stored = [StoredTree.unpacked(arrays, number) for number in range(trees_in(arrays))]
        elif kept:
            # With all sites' digests, rows that are not stored can be told from the export.
            is_tested = not lost and 0 not in self._judgement.entry.incomplete
            rows = self._rows_of_first_view(kept) if is_tested else self._stored_rows(kept)
            if rows is None or rows.classes is None:
                return secrets.token_bytes(DIGEST_BYTES)
            if is_tested:
                difference = int.from_bytes(self._digest_of_first_view(rows))
                difference ^= int(kept.proposal.rows, 16) * (me == self._followed.sites[0])
            stored = [self._as_offered(rows, rows.classes, kept, self._left_out_of_first_view(kept))]
        stored += [self._no_rows(self._judgement.earlier(lost[-1].proposal) if lost else [])] * (
            self._followed.trees - len(stored)
        )
        found = [tree if self._release.person else self._recognised(tree) for tree in stored]
        self._stored = [tree for tree in found if tree is not None]
        if len(self._stored) < len(stored):
            return secrets.token_bytes(DIGEST_BYTES)
        first = self._without_classes()
        self.trees = [TreeToday(self._release, one, self.held, n >= first) for n, one in enumerate(self._stored)]
        self._notice_if_most_are_gone()
        # Without linking, only the site itself can leave its earlier persons out of the new tree.
        counts = self.held.table.counts if self._release.linked else self.held.table.counts * ~self._is_in_a_tree()
        counts = counts * (not self._judgement.entry.holds_back)
        self._listener = self._rows.on_finish if self._rows else None
        self._rows = SiteRows(replace(self.held.table, counts=counts))
        return difference.to_bytes(DIGEST_BYTES)

    def store_classes(self, files: Mapping[str, bytes]) -> None:
        """Keep each tree's rows for the next follow-up. New persons stay new unless their tree has grown."""
        view, published, trees = self.view, read_trees(files), [own.to_store() for own in self.trees]
        self._ledger.amend(view, **published_as(files, is_follow_up=True))
        if len(published) > len(trees):
            trees.append(self._new_tree())
        else:
            self._ledger.forget_persons(view)
        if view in self._ledger.with_rows():
            arrays = {name: data for number, tree in enumerate(trees) for name, data in tree.packed(number).items()}
            self._ledger.store_rows(view, arrays)
        if self._listener is not None:
            self._listener(self._classes_in_output(trees, [len(tree.sizes) for tree in published]))

    def _lost(self) -> list[Entry]:
        """The last views of the series, latest first, for as long as the site has lost its rows of them."""
        lost, entry = list[Entry](), self._before
        while entry and entry.is_lost and len(lost) < self._followed.views:
            lost.append(entry)
            entry = self._parent(entry)
        return lost

    def _without_classes(self) -> int:
        """How many of the first trees were cut by a refinement whose rows the site has lost."""
        trees = self._followed.trees
        for entry in series_in(self._followed, self._judgement.own, self._ledger):
            if entry.is_lost and NEW_CUTS in entry.added:
                return trees
            trees -= entry.size != 0
        return 0

    def _parent(self, entry: Entry) -> Entry | None:
        return parent_of(entry, self._judgement.own, self._ledger)

    def _no_rows(self, released: Sequence[Entry]) -> StoredTree:
        """A tree in which the site has none. It still keeps the persons of these views from counting there."""
        nobody = take(self.held.table, np.zeros(len(self.held.table), bool))
        empty = StoredTree(nobody, NOBODY, np.zeros(0, np.int64))
        if self._release.match:
            return replace(empty, released=self._judgement.keys_in(released), met=NO_HASHES, order=NO_HASHES)
        return replace(empty, released=self._judgement.persons_in(released)) if self._release.linked else empty

    def _left_out_of_first_view(self, entry: Entry) -> list[Entry]:
        """A view that an override let through left nobody out."""
        only_new = entry.only_new or (entry.follows is None and not entry.override)  # an earlier version noted neither
        only_new = self._followed.only_new if entry == self._before else only_new
        return self._judgement.earlier(entry.proposal) if only_new else []

    def _stored_rows(self, entry: Entry) -> ViewRows | None:
        return ViewRows.unpacked(arrays) if (arrays := self._ledger.rows(entry.proposal.id)) else None

    def _notice_if_most_are_gone(self) -> None:
        earlier = self._persons_in_trees() if self._release.person else NOBODY
        if 2 * np.isin(earlier, self.held.persons).sum() < len(earlier):
            log.warning(
                "over half of this site's persons of the earlier view are not in its export. If their ids have "
                "changed, they are published again as new persons.",
                extra={"private": True},
            )

    def _rows_of_first_view(self, entry: Entry) -> ViewRows:
        """As they were stored or, failing that, as the export gives them today. The digest will test them."""
        if (stored := self._stored_rows(entry)) and stored.classes is not None:
            return stored
        table, persons = self.held.table, self.held.persons
        names = [column.name for column in self._followed.columns]
        if self._release.person is None:
            table = on_columns(table, names)
        else:
            table = replace(table, codes={name: table.codes[name] for name in names})
        if self._release.linked:  # the ledger knows who was held, so later persons do no harm
            was_held = np.isin(persons, self._judgement.persons_in([entry]))
            table, persons = replace(take(table, was_held), counts=np.ones(was_held.sum(), np.int64)), persons[was_held]
        elif self._release.person:  # a first view that is not linked keeps nobody outside its cohort
            table, persons = take(table, table.counts > 0), persons[table.counts > 0]
        assert self.earlier_files is not None
        classes = classes_by_cuts(self._release, read_trees(self.earlier_files)[0], table)
        return ViewRows(entry.proposal.release, table, persons, classes=classes)

    def _digest_of_first_view(self, rows: ViewRows) -> bytes:
        names = [column.name for column in self._followed.columns]
        return self._held.digest_of(bytes.fromhex(self._followed.release), names, rows)

    def _as_offered(self, rows: ViewRows, classes: Ints, view: Entry, left_out: Sequence[Entry]) -> StoredTree:
        """The rows that the site offered for a view's tree, which was grown without the persons of `left_out`."""
        if self._release.match:
            offer = self._offer(rows, view.proposal.id, left_out)
            return StoredTree.of_offer(rows, classes, offer, is_older=bool(view.proposal.older_id))
        return StoredTree.of(rows, classes, self._judgement.persons_in(left_out))

    def _recognised(self, tree: StoredTree) -> StoredTree | None:
        """Without [person], a site's rows are all in one tree or all new. None if they have changed."""
        if not len(tree.table):
            return replace(tree, table=take(self.held.table, np.zeros(len(self.held.table), bool)))
        names = [column.name for column in self._followed.columns if column.name in self.held.table.codes]
        classes = classes_by_values(tree.table, tree.classes, self.held.table, names)
        return None if classes is None else StoredTree(self.held.table, NOBODY, classes)

    def _is_in_a_tree(self) -> Mask:
        """By row, without linking. Where the site has lost a view, whether the person may be in it."""
        if self._release.person is None:
            is_in = any(len(tree.table) for tree in self._stored) or bool(self._ever_lost())
            return np.full(len(self.held.table), is_in)
        return np.isin(self.held.persons, self._earlier_persons())

    def _earlier_persons(self) -> Persons:
        return np.concatenate([self._persons_in_trees(), self._judgement.persons_in(self._ever_lost())])

    def _ever_lost(self) -> list[Entry]:
        return [one for one in self._judgement.earlier(self._judgement.entry.proposal) if one.is_lost and one.size != 0]

    def _persons_in_trees(self) -> Persons:
        return np.concatenate([tree.persons[tree.table.counts > 0] for tree in self._stored])

    def _new_tree(self) -> StoredTree:
        classes = self.rows.classes()
        if self._release.person is None:
            is_new = ~self._is_in_a_tree()
            return StoredTree(take(self.held.table, is_new), NOBODY, classes[is_new])
        if not self._release.linked:
            return StoredTree.of(self.held, classes, self._earlier_persons())
        return self._as_offered(
            self.held, classes, self._judgement.entry, self._judgement.earlier(self._judgement.entry.proposal)
        )

    def _classes_in_output(self, trees: Sequence[StoredTree], lengths: Sequence[int]) -> Ints:
        """By row of the export's table, for a simulation."""
        classes, order = np.full(len(self.held.table), _WAITING), np.argsort(self.held.persons)
        for tree, first in zip(trees, np.cumsum([0, *lengths]), strict=False):
            if self._release.person is None:
                classes = first + tree.classes if len(tree.table) else classes
                continue
            stayed = np.isin(tree.persons, self.held.persons) & (tree.table.counts > 0)
            rows = order[np.searchsorted(self.held.persons, tree.persons[stayed], sorter=order)]
            classes[rows] = first + tree.classes[stayed]
        return classes
