"""A ledger knows its persons only by their ids. If an export's ids change, every patient would pass for new."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fedanon.core.errors import DataError
from fedanon.party.books.ledger import Entry, Ledger
from fedanon.party.books.patients import Patients, Turnover
from fedanon.party.books.view_rows import ViewRows
from fedanon.party.outputs.view.held import NOBODY
from fedanon.party.outputs.view.judgement import entered_ids, entered_keys
from fedanon.party.tables.table import Table, fingerprints

MOST_GONE = 1 / 4
_MOST_TRIED, _MOST_ZEROS = 20_000, 12


def require_same_ids(table: Table, ledger: Ledger, holds_only_new: bool) -> None:
    """For a view that leaves out earlier persons. Raises DataError until the ids are mended or the officer accepts."""
    entries = [entry for entry in ledger.entries() if entry.state != "refused"]
    if table.ids is None or not entries or entries[-1].state == "started":  # which goes on from its stored rows
        return
    patients = Patients(ledger.path.parent, ledger.dataset)
    today, noted = _turnover(table, entries, ledger), patients.turnover()
    accepted = noted if noted and noted.is_accepted and noted.view == today.view else Turnover("", 0, 0, 0, 0)
    # A patient under a new id is both gone and arrived.
    at_risk = 0 if holds_only_new else min(today.gone - accepted.gone, today.arrived)
    if at_risk > MOST_GONE * today.earlier or today.respelled > accepted.respelled:
        patients.note_turnover(today)
        raise DataError(
            f"{today} Give the ids as they were then. If these are other patients, the officer says so on the "
            "console's page of the ledger, or with `fedanon ledger DIR --accept-turnover`."
        )
    if noted and noted is not accepted:
        patients.note_turnover(None)


def _turnover(table: Table, entries: Sequence[Entry], ledger: Ledger) -> Turnover:
    assert table.ids is not None
    held = {entry.proposal.id: _persons(entry, ledger) for entry in entries}
    view = next((view for view in reversed(held) if len(held[view])), "")
    ever, today = np.concatenate(list(held.values())), fingerprints(table.ids)
    is_new = ~np.isin(today, ever)
    if table.marks is not None and table.marks.ndim > 1:  # match keys know a patient under any record number
        keys = np.concatenate([entered_keys(ledger.persons(entry)) for entry in entries])
        is_new &= ~np.isin(table.marks, keys).any(axis=1)
    if table.others is not None and table.others.ids is not None:
        today = np.concatenate([today, fingerprints(table.others.ids)])
    earlier, absent = held.get(view, NOBODY), np.setdiff1d(ever, today)
    respelled = _lost_zeros(table.ids[is_new].tolist(), absent)
    return Turnover(view, len(earlier), int(np.isin(earlier, absent).sum()), int(is_new.sum()), respelled)


def _persons(entry: Entry, ledger: Ledger) -> NDArray[np.bytes_]:
    """A site's own record numbers are only among the view's stored rows."""
    if entry.linked_by:
        return entered_ids(ledger.persons(entry))
    rows = ViewRows.unpacked(arrays) if (arrays := ledger.rows(entry.proposal.id)) else None
    return rows.persons[rows.table.counts > 0] if rows and len(rows.persons) else NOBODY


def _lost_zeros(new_ids: list[str], absent: NDArray[np.bytes_]) -> int:
    """The ledger has only hashes, so the shortest new ids are tried with zeros before them."""
    tried = sorted(filter(str.isdigit, new_ids), key=len)[:_MOST_TRIED] if len(absent) else []
    padded = np.array(["0" * zeros + one for one in tried for zeros in range(1, _MOST_ZEROS + 1)], object)
    return int(np.isin(fingerprints(padded), absent).reshape(-1, _MOST_ZEROS).any(axis=1).sum())
