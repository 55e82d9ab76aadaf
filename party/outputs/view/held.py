"""The rows from which a site makes a view, and the digest by which a later run knows them again."""

import hashlib
import hmac
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedanon.core.spec.release import Release
from fedanon.party.books.ledger import Ledger
from fedanon.party.books.view_rows import ViewRows
from fedanon.party.outputs.view.draws import randomized
from fedanon.party.outputs.view.key_tokens import Hashes
from fedanon.party.tables.table import FINGERPRINT, Table, fingerprints

NOBODY = np.empty(0, FINGERPRINT)
_FEWEST, _SAMPLE = 5, 2000
_LEAST_DENSITY = 2 / 3
_COUNTER = re.compile(r"(.*?)(\d{1,18})(\D*)", re.DOTALL)


class HeldRows:
    """`export` is the table that the source gives now, or the error that it gives, which only a retry can get past.

    Values are randomised here, so nothing that is digested, stored or shared later has the true ones.
    """

    def __init__(self, release: Release, export: Table | Exception, ledger: Ledger) -> None:
        self._release, self._ledger = release, ledger
        if release.randomized and isinstance(export, Table):
            export = randomized(release, export, ledger.key())
        self._rows = _rows_of(release, export) if isinstance(export, Table) else export

    @property
    def rows(self) -> ViewRows:
        """The export's, unless `use_stored` has replaced them."""
        if isinstance(self._rows, Exception):
            raise self._rows
        return self._rows

    @property
    def is_readable(self) -> bool:
        return isinstance(self._rows, ViewRows)

    @property
    def persons(self) -> NDArray[np.bytes_]:
        """Local record numbers are left out: they decide nothing in a view, and recognise nobody elsewhere."""
        return self.rows.persons if self._release.linked else NOBODY

    @property
    def keys(self) -> Hashes:
        """The match keys, as (rows, keys). Without `match` there are none."""
        table = self.rows.table
        return table.marks if self._release.match and table.marks is not None else np.empty((len(table), 0), np.uint64)

    def use_stored(self, view: str) -> bool:
        """Take the rows that were stored for a view of this release. Returns whether there are any."""
        stored = ViewRows.unpacked(arrays) if (arrays := self._ledger.rows(view)) else None
        # Another site names the view, so it must not be able to have another release's rows read under this one.
        if stored is None or stored.release != self._release.digest.hex():
            return False
        self._rows = stored
        return True

    def digest(self) -> bytes:
        names = [column.name for column in (*self._release.quasi, *self._release.sensitive)]
        return self.digest_of(self._release.digest, names, self.rows)

    def digest_of(self, release: bytes, names: Sequence[str], rows: ViewRows) -> bytes:
        digest, table = hmac.new(self._ledger.key(), release, hashlib.sha256), rows.table
        for name in names:
            digest.update(table.codes[name].astype("<i4").tobytes())
        digest.update(table.counts.astype("<i8").tobytes())
        if self._release.linked:
            digest.update(rows.persons.tobytes())
        if self._release.match and table.marks is not None:
            digest.update(table.marks.astype("<u8").tobytes())
        return digest.digest()


def _in_order(table: Table) -> NDArray[Any]:
    """The ids, in an order that does not depend on who is in the cohort."""
    assert table.ids is not None
    return table.ids if table.counts.all() else np.sort(table.ids)


def _rows_of(release: Release, table: Table) -> ViewRows:
    if release.person is None or table.ids is None:
        return ViewRows(release.digest.hex(), table, NOBODY)
    numbering = counting_origin(_in_order(table)) if release.linked and not release.person.compared else ""
    persons = fingerprints(table.ids)
    return ViewRows(release.digest.hex(), replace(table, ids=None), persons, numbering, id_column=release.person.id)


def counting_origin(ids: NDArray[Any]) -> str:
    """The round number at which these distinct ids start, with the text around it. Empty unless they are a counter.

    They are one if most differ only in their last number, and those take over two thirds of the numbers that they span.
    The origin is rounded down to a power of ten of at most half their count, so that a few missing ids do not move it.
    """
    step = max(1, len(ids) // _SAMPLE)
    found = [match.groups() for text in ids[::step].tolist() if (match := _COUNTER.fullmatch(text))]
    if len(found) < _FEWEST:
        return ""
    [(pattern, count)] = Counter((before, after) for before, _, after in found).most_common(1)
    if 2 * count * step <= len(ids):
        return ""
    numbers = np.sort([int(number) for before, number, after in found if (before, after) == pattern])
    # The middle alone is measured, since a few test patients often have numbers far from the rest.
    margin = count // 10
    low, high = int(numbers[margin]), int(numbers[-1 - margin])
    if (count - 2 * margin) * step <= _LEAST_DENSITY * (high - low + 1):
        return ""
    first = int(numbers[numbers >= low - (high - low) // 2][0])
    unit = 10 ** (len(str(max(1, count * step // 2))) - 1)
    # Counting from 0 and from 1 are the same, however few the ids.
    return repr((*pattern, first // max(unit, 10) * max(unit, 10)))
