"""A site's rows of one tree of a series: how they are stored, and how they gain a follow-up's columns."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fedanon.core.arrays import Ints, Mask
from fedanon.core.outputs.follow_up.columns import added_columns
from fedanon.core.outputs.follow_up.descent import CLASS, READ
from fedanon.core.outputs.follow_up.relink import Lists
from fedanon.core.outputs.view.settings import settings_of
from fedanon.core.spec.release import Release
from fedanon.party.books.view_rows import CLASSES, ViewRows, pack, unpack
from fedanon.party.outputs.view.key_tokens import NO_HASHES, Hashes, Offer, flat_tokens, known
from fedanon.party.outputs.view.rows import SiteRows
from fedanon.party.outputs.view.tokens import keyed
from fedanon.party.tables.table import FINGERPRINT, Table
from fedanon.party.upgrades.blanked_keys import as_sent_then

Persons = NDArray[np.bytes_]
NOBODY: Persons = np.empty(0, FINGERPRINT)


@dataclass(frozen=True, repr=False)
class StoredTree:
    """Patient data: the rows that the site offered when the tree was grown, with every column read for them since."""

    table: Table
    persons: Persons  # by row, or empty without [person]
    classes: Ints  # by row, counting from the tree's first
    # These two are fingerprints of ids or, under `match`, hashes of keys.
    released: NDArray[Any] = field(default_factory=NOBODY.copy)  # whom the site knew to be in earlier views
    met: NDArray[Any] = field(default_factory=NOBODY.copy)  # whom it has held at any follow-up since
    order: Hashes | None = None  # under `match`, by row: see `Offer`. The table's marks are then the keys
    has_older_keys: bool = False  # see `as_sent_then`

    @classmethod
    def of(cls, rows: ViewRows, classes: Ints, released: Persons) -> Self:
        """From all the rows that a site held, and their classes."""
        if not len(rows.persons):
            return cls(rows.table, NOBODY, classes, released)
        offered = ~np.isin(rows.persons, released)
        return cls(take(rows.table, offered), rows.persons[offered], classes[offered], released)

    @classmethod
    def of_offer(cls, rows: ViewRows, classes: Ints, offer: Offer, is_older: bool) -> Self:
        """Likewise under `match`."""
        table, persons = take(rows.table, offer.rows), rows.persons[offer.rows]
        return cls(table, persons, classes[offer.rows], offer.released, NO_HASHES, offer.order, is_older)

    def packed(self, number: int) -> dict[str, bytes]:
        """Its arrays, by their names in the ledger."""
        arrays = ViewRows("", self.table, self.persons).packed()
        arrays |= {CLASSES: pack(self.classes), "released": pack(self.released), "met": pack(self.met)}
        arrays |= {} if self.order is None else {"order" if self.has_older_keys else "ranks": pack(self.order)}
        return {_prefix(number) + name: data for name, data in arrays.items()}

    @classmethod
    def unpacked(cls, stored: Mapping[str, bytes], number: int) -> Self:
        """The inverse of `packed`, from all the arrays of a view."""
        prefix = _prefix(number)
        own = {name.removeprefix(prefix): data for name, data in stored.items() if name.startswith(prefix)}
        rows = ViewRows.unpacked(own)
        assert rows.classes is not None
        released, met = (unpack(own[name]) for name in ("released", "met"))
        order = next((unpack(own[name]) for name in ("ranks", "order") if name in own), None)  # older trees' name last
        return cls(rows.table, rows.persons, rows.classes, released, met, order, "order" in own)


def trees_in(arrays: Mapping[str, bytes]) -> int:
    """How many trees a view's arrays have: none, unless it is a follow-up and its classes are known."""
    return next(number for number in itertools.count() if _prefix(number) + CLASSES not in arrays)


def _prefix(number: int) -> str:
    return f"tree {number + 1}: "


def take(table: Table, rows: Mask | Ints) -> Table:
    """Some rows' codes, counts and marks."""
    marks = None if table.marks is None else table.marks[rows]
    return Table({name: codes[rows] for name, codes in table.codes.items()}, table.counts[rows], marks=marks)


class TreeToday:
    """A stored tree with the added columns read into it. The class, the supplier and earlier values stay as stored."""

    def __init__(self, release: Release, stored: StoredTree, export: ViewRows, has_classes: bool = True) -> None:
        """Without [person], `stored` must have the added columns already. Otherwise a leaver is missing in them.

        Unless it `has_classes`, the stored ones are those from before a refinement, and no row is counted.
        """
        self._release, self._has_classes = release, has_classes
        self._stored, self._keys = stored, len(release.match.keys) if release.match else 0
        self._today: NDArray[Any] = export.persons
        if release.match and export.table.marks is not None:
            self._today = known(export.table.marks)
        self._classes = stored.classes.astype(np.int32)
        self._stayed = np.isin(stored.persons, export.persons)
        self._read = {
            column.name: stored.table.codes.get(
                column.name, np.full(len(stored.table), column.domain.size, np.int32)
            ).copy()
            for column in added_columns(release)
        }
        order = np.argsort(export.persons)
        in_export = order[np.searchsorted(export.persons, stored.persons[self._stayed], sorter=order)]
        for name, codes in self._read.items() if len(in_export) else ():
            codes[self._stayed] = export.table.codes[name][in_export]

    @cached_property
    def rows(self) -> SiteRows:
        stored = self._stored
        is_read = self._stayed if len(stored.persons) else np.ones(len(stored.table), bool)
        own = {CLASS: self._classes, READ: is_read.astype(np.int32)}
        earlier = stored.table.codes if settings_of(self._release).refine else {}
        return SiteRows(Table(earlier | self._read | own, stored.table.counts * self._has_classes))

    def reclassify(self) -> None:
        """In place, since the tallies hold these rows."""
        self._classes[:] = self.rows.classes()

    def listing(self, key: bytes) -> tuple[Lists, Ints]:
        stored, keys = self._stored, self._stored.table.marks
        then = stored.persons if stored.order is None or keys is None else known(keys)
        gained = np.setdiff1d(self._today, np.concatenate([then, stored.released]))
        passed_through = np.setdiff1d(stored.met, np.concatenate([then, stored.released, self._today]))
        if stored.order is None or keys is None:
            offered, *others = (keyed(key, own) for own in (then, stored.released, gained, passed_through))
        else:
            sent = as_sent_then(keys, self._keys) if stored.has_older_keys else keys
            offer = Offer(np.arange(len(keys)), sent, stored.order, NO_HASHES)
            offered = offer.tokens(key).offered
            others = [flat_tokens(key, own) for own in (stored.released, gained, passed_through)]
        stayed, left = np.flatnonzero(self._stayed), np.flatnonzero(~self._stayed)
        return Lists(offered[stayed], offered[left], *others), np.concatenate([stayed, left])

    def to_store(self) -> StoredTree:
        table = replace(self._stored.table, codes=self._stored.table.codes | self._read)
        met = np.union1d(self._stored.met, self._today)
        return replace(self._stored, table=table, classes=self._classes.astype(np.int64), met=met)
