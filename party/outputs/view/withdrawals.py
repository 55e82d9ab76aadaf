"""Withdrawals against the ledger: which stored views hold a listed person, and whether the officer lets one finish.

Both a refused run and the officer's decision are kept among the view's arrays, as the fingerprints listed at the time.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fedanon.party.books.ledger import Ledger
from fedanon.party.books.view_rows import ViewRows, pack, unpack
from fedanon.party.tables.table import FINGERPRINT, fingerprints
from fedanon.party.tables.withdrawn import Withdrawn

_ASKED, _DECIDED = "refused for ", "finished despite "
_READ, _COPIED = "earlier and read ", "earlier and copied "


@dataclass(frozen=True)
class WithdrawnInView:
    """One stored view against the list."""

    persons: int | None  # how many listed persons it holds. None if its rows are not kept under the list's ids
    undecided: bool  # it holds, or may hold, one whom no decision of the officer covers


def withdrawn_in(ledger: Ledger, view: str, withdrawn: Withdrawn) -> WithdrawnInView:
    """For a view whose rows are stored."""
    arrays, listed = ledger.rows(view), listed_in(withdrawn)
    rows, is_open = ViewRows.unpacked(arrays), ~np.isin(listed, _noted(arrays, _DECIDED))
    if not withdrawn.names_the_id(rows.id_column or None):
        return WithdrawnInView(None, bool(is_open.any()))
    is_read = np.isin(listed, rows.persons[rows.table.counts > 0]) | np.isin(listed, _noted(arrays, _READ))
    is_held = is_read | np.isin(listed, _noted(arrays, _COPIED))
    return WithdrawnInView(int(is_held.sum()), bool((is_read & is_open).any()))


def note_earlier(ledger: Ledger, view: str, earlier: NDArray[np.bytes_], exported: NDArray[np.bytes_]) -> None:
    """A follow-up holds all its earlier persons, and reads those who are in the export, whatever its cohort."""
    is_read = np.isin(earlier, exported)
    _note(ledger, view, _READ, earlier[is_read])
    _note(ledger, view, _COPIED, earlier[~is_read])


def ask_officer(ledger: Ledger, view: str, withdrawn: Withdrawn) -> None:
    """Note that a run of the view was refused for this list."""
    _note(ledger, view, _ASKED, listed_in(withdrawn))


def was_refused(ledger: Ledger, view: str) -> bool:
    """Whether a run of the view was refused for a withdrawal that the officer has not decided on since."""
    arrays = ledger.rows(view)
    return not np.isin(_noted(arrays, _ASKED), _noted(arrays, _DECIDED)).all()


def let_finish(ledger: Ledger, view: str, withdrawn: Withdrawn | None) -> None:
    """Let the view finish with those who are listed now, or were at a refusal. A later one needs a new decision."""
    listed = _noted(ledger.rows(view), _ASKED)
    _note(ledger, view, _DECIDED, np.union1d(listed, listed_in(withdrawn)) if withdrawn else listed)


def _note(ledger: Ledger, view: str, kind: str, listed: NDArray[np.bytes_]) -> None:
    ledger.store_rows(view, {kind + hashlib.sha256(listed.tobytes()).hexdigest(): pack(listed)})


def _noted(arrays: Mapping[str, bytes], kind: str) -> NDArray[np.bytes_]:
    lists = [unpack(data) for name, data in arrays.items() if name.startswith(kind)]
    return np.concatenate([np.empty(0, FINGERPRINT), *lists])


def listed_in(withdrawn: Withdrawn) -> NDArray[np.bytes_]:
    return fingerprints(np.array(withdrawn.ids.cells.texts.to_pylist(), object))
