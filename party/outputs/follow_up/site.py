"""A site's side of one follow-up. For its new persons, it is that of a view with `persons = "new"`."""

import hashlib
import logging
import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from fedanon.core.arrays import Ints, Mask
from fedanon.core.errors import RefusedError
from fedanon.core.outputs.follow_up.columns import followed_by
from fedanon.core.outputs.view.admission import DIGEST_BYTES
from fedanon.core.outputs.view.files.forest import Tree, read_trees
from fedanon.core.outputs.view.files.read import intervals
from fedanon.core.outputs.view.state.axis import axis_of
from fedanon.core.spec.release import Release
from fedanon.party.books.ledger import Entry, Ledger
from fedanon.party.books.view_rows import ViewRows
from fedanon.party.outputs.follow_up.consent import followed_entry, require_earlier_sites
from fedanon.party.outputs.follow_up.tree_rows import NOBODY, Persons, StoredTree, TreeToday, take
from fedanon.party.outputs.view.key_tokens import NO_HASHES
from fedanon.party.outputs.view.rows import SiteRows
from fedanon.party.outputs.view.site import SiteView
from fedanon.party.outputs.view.withdrawals import note_earlier
from fedanon.party.tables.table import Table, grouped
from fedanon.party.tables.withdrawn import Withdrawn


def classes_by_cuts(release: Release, tree: Tree, table: Table) -> NDArray[np.int64] | None:
    """By row, the class to which the published cuts lead it. None if a cut is not on a quasi-identifier."""
    axes = {column.name: axis_of(column) for column in release.quasi}
    column_of, start, stop = np.zeros((3, len(tree.nodes)), np.int64)
    for place, node in enumerate(tree.nodes):
        if "class" not in node:
            if node.get("column") not in axes:
                return None
            spans = intervals(axes[node["column"]], node)
            column_of[place], start[place], stop[place] = list(axes).index(node["column"]), spans[0][0], spans[-1][1]
    positions = np.stack([axis.positions(table.codes[name]) for name, axis in axes.items()])
    at = np.zeros(len(table), np.int64)
    while len(rows := np.flatnonzero(tree.children[at, 0] >= 0)):
        nodes = at[rows]
        position = positions[column_of[nodes], rows]
        answers_no = (position < start[nodes]) | (position >= stop[nodes])
        at[rows] = tree.children[nodes, answers_no.astype(np.int64)]
    return tree.first_class[at].astype(np.int64)


def on_columns(table: Table, names: Sequence[str]) -> Table:
    """The table that a release of only these columns, and with no [person], reads from the same rows."""
    return grouped({name: table.codes[name] for name in names}, len(table), table.counts)


def classes_by_values(stored: Table, classes: Ints, export: Table, names: Sequence[str]) -> Ints | None:
    """By row of the export, the class of a stored row that has its values in the named columns.

    None unless both tables have the same rows in those columns, which must include the tree's quasi-identifiers.
    """
    both = np.vstack([np.column_stack([table.codes[name] for name in names]) for table in (stored, export)])
    different, combination = np.unique(both, axis=0, return_inverse=True)
    then, now = np.split(combination, [len(stored)])
    if (np.bincount(then, stored.counts, len(different)) != np.bincount(now, export.counts, len(different))).any():
        return None
    class_of = np.zeros(len(different), np.int64)
    class_of[then] = classes
    return class_of[now]


log = logging.getLogger("fedanon")

_WAITING = -1  # in place of a class


class SiteFollowUp(SiteView):
    """`earlier_files` is the site's own copy of the view that is followed, or None if it joins."""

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
        require_earlier_sites(self._release, sites)
        self._before = followed_entry(self._release, me, self._ledger)

    def require_one_run(self) -> None:
        runs = [
            entry for entry in self._judgement.own if entry.proposal.release == self._judgement.entry.proposal.release
        ]
        if runs and not self._judgement.is_repeat:
            raise RefusedError(
                "it was already run, and the sites or their rows have changed since, or it was abandoned. "
                "A second run would read the added columns twice. To go on, follow the view that it made."
            )

    def rows_digest(self) -> bytes:
        """Even a site's own ids decide a follow-up, since they say who has stayed."""
        return hashlib.sha256(super().rows_digest() + self.held.persons.tobytes()).digest()

    def store(self) -> None:
        super().store()
        if self._release.person and not self._judgement.is_repeat:
            note_earlier(self._ledger, self.view, self._persons_in_trees(), self.held.persons)

    def difference(self, me: str) -> bytes:
        """Find the site's rows of each earlier tree. A first view's digests must add up to the one in the ledgers."""
        difference = 0
        if self._before is None:
            nobody = take(self.held.table, np.zeros(len(self.held.table), bool))
            empty = StoredTree(nobody, NOBODY, np.zeros(0, np.int64))
            if self._release.match:
                empty = replace(empty, released=NO_HASHES, met=NO_HASHES, order=NO_HASHES)
            stored = [empty] * self._followed.trees
        elif self._followed.views > 1:
            arrays = self._ledger.rows(self._before.proposal.id)
            stored = [StoredTree.unpacked(arrays, number) for number in range(self._followed.trees)]
        else:
            rows = self._rows_of_first_view(self._before)
            if rows.classes is None:
                return secrets.token_bytes(DIGEST_BYTES)
            difference = int.from_bytes(self._digest_of_first_view(rows))
            if me == self._followed.sites[0]:
                difference ^= int(self._before.proposal.rows, 16)
            # A view that an override let through left nobody out.
            left_out = self._judgement.earlier(self._before.proposal) if self._followed.only_new else []
            stored = [self._as_offered(rows, rows.classes, self._before, left_out)]
        found = [tree if self._release.person else self._recognised(tree) for tree in stored]
        self._stored = [tree for tree in found if tree is not None]
        if len(self._stored) < len(stored):
            return secrets.token_bytes(DIGEST_BYTES)
        self.trees = [TreeToday(self._release, tree, self.held) for tree in self._stored]
        self._notice_if_most_are_gone()
        # Without linking, only the site itself can leave its earlier persons out of the new tree.
        counts = self.held.table.counts if self._release.linked else self.held.table.counts * ~self._is_in_a_tree()
        self._listener = self._rows.on_finish if self._rows else None
        self._rows = SiteRows(replace(self.held.table, counts=counts))
        return difference.to_bytes(DIGEST_BYTES)

    def store_classes(self, files: Mapping[str, bytes]) -> None:
        """Keep each tree's rows for the next follow-up. New persons stay new unless their tree has grown."""
        view, published, trees = self.view, read_trees(files), [own.to_store() for own in self.trees]
        if len(published) > len(trees):
            trees.append(self._new_tree())
        else:
            self._ledger.forget_persons(view)
        if view in self._ledger.with_rows():
            arrays = {name: data for number, tree in enumerate(trees) for name, data in tree.packed(number).items()}
            self._ledger.store_rows(view, arrays)
        if self._listener is not None:
            self._listener(self._classes_in_output(trees))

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
        arrays = self._ledger.rows(entry.proposal.id)
        if arrays and (stored := ViewRows.unpacked(arrays)).classes is not None:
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
        if self._release.person is None:
            return np.full(len(self.held.table), any(len(tree.table) for tree in self._stored))
        return np.isin(self.held.persons, self._persons_in_trees())

    def _persons_in_trees(self) -> Persons:
        return np.concatenate([tree.persons[tree.table.counts > 0] for tree in self._stored])

    def _new_tree(self) -> StoredTree:
        classes = self.rows.classes()
        if self._release.person is None:
            is_new = ~self._is_in_a_tree()
            return StoredTree(take(self.held.table, is_new), NOBODY, classes[is_new])
        if not self._release.linked:
            return StoredTree.of(self.held, classes, self._persons_in_trees())
        return self._as_offered(
            self.held, classes, self._judgement.entry, self._judgement.earlier(self._judgement.entry.proposal)
        )

    def _classes_in_output(self, trees: Sequence[StoredTree]) -> Ints:
        """By row of the export's table, for a simulation."""
        classes, order = np.full(len(self.held.table), _WAITING), np.argsort(self.held.persons)
        for tree, first in zip(trees, np.cumsum([0, *self._followed.classes]), strict=False):
            if self._release.person is None:
                classes = first + tree.classes if len(tree.table) else classes
                continue
            stayed = np.isin(tree.persons, self.held.persons) & (tree.table.counts > 0)
            rows = order[np.searchsorted(self.held.persons, tree.persons[stayed], sorter=order)]
            classes[rows] = first + tree.classes[stayed]
        return classes
