"""The price of an override: how many of a site's patients a further view could expose, from its own rows alone."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fedanon.core.outputs.view.together import sensitive_groups
from fedanon.core.spec.release import Release
from fedanon.party.books.ledger import Entry, Ledger
from fedanon.party.books.view_rows import ViewRows
from fedanon.party.outputs.view.judgement import entered_ids
from fedanon.party.tables.table import FINGERPRINT, Table, fingerprints

INSTEAD = (
    "To publish new columns or new persons without this risk, ask for a follow-up: `follows` under [view], with the "
    "earlier view's folder. It keeps the earlier classes, and needs no override."
)
_UNKNOWABLE = (
    "How many really are exposed depends on the cuts, which nobody knows beforehand. This site cannot count patients "
    "whom only other sites published."
)


@dataclass(frozen=True)
class Price:
    """Counts of this site's patients, for its officer only. None stands for what cannot be known."""

    earlier_views: int
    published: int | None  # at most, in the earlier views
    in_both: int | None = None  # at most, in one of those and in the further view too
    joinable: int | None = None  # of those, with sensitive values that both views show and nobody else here has
    unread: str = ""  # why today's rows were not read

    def sentences(self) -> list[str]:
        """The same in words."""
        if not self.earlier_views:
            return ["This data set is in no earlier view at this site.", _UNKNOWABLE]
        if self.in_both is not None:
            many = f"Up to {self.in_both:,} of this site's patients would be in this view and in an earlier one."
        elif self.published is not None:
            many = f"Up to {self.published:,} of this site's patients are in an earlier view, and may be in this one."
        else:
            many = "All of this site's patients may be in an earlier view, and in this one too."
        items = [f"{many} For each, a reader can intersect the two classes, and k then no longer holds."]
        if self.joinable is not None:
            items.append(
                f"{self.joinable:,} of them have sensitive values that both views show and that nobody else at this "
                "site has. Those values could join their two rows exactly."
            )
        if self.unread:
            items.append(f"Today's rows were not compared, since {self.unread}")
        return [*items, _UNKNOWABLE, INSTEAD]


def price_of(ledger: Ledger, today: tuple[Release, Table] | str) -> Price:
    """`today` is the further release with this site's table for it, or else the reason why there is none."""
    earlier = [entry for entry in ledger.entries() if entry.state != "refused"]
    stored = [ViewRows.unpacked(arrays) if (arrays := ledger.rows(entry.proposal.id)) else None for entry in earlier]
    held = [_held(ledger, entry, rows) for entry, rows in zip(earlier, stored, strict=True)]
    id_columns = {id_column for id_column, _ in held}
    persons = np.unique(np.concatenate([np.empty(0, FINGERPRINT), *(ids for _, ids in held)]))
    if "" not in id_columns:
        published: int | None = len(persons)
    else:
        published = sum(int(rows.table.counts.sum()) for rows in stored if rows) if all(stored) else None
    if isinstance(today, str):
        return Price(len(earlier), published, unread=today)

    release, table = today
    if release.person and table.ids is not None and id_columns == {release.person.id}:
        # With persons = "new", a site leaves out those whom it entered as linked persons.
        again = np.isin(fingerprints(table.ids), persons)
        if release.view and release.view.persons == "new":
            entered = b"".join(ledger.persons(entry) for entry in earlier)
            again &= ~np.isin(fingerprints(table.ids), entered_ids(entered))
    else:
        again = np.ones(len(table), np.bool_)
    most = int(table.counts[again].sum())
    most = most if published is None else min(most, published)
    joinable = min(most, int((again & _stands_out(release, table, stored)).sum()))
    return Price(len(earlier), published, most, joinable)


def _held(ledger: Ledger, entry: Entry, rows: ViewRows | None) -> tuple[str, NDArray[np.bytes_]]:
    """The id column of a view, or nothing if its persons cannot be recognised, and their fingerprints."""
    if rows and rows.id_column:
        return rows.id_column, rows.persons[rows.table.counts > 0]
    return entry.linked_by.partition("\n")[0], entered_ids(ledger.persons(entry))


def _stands_out(release: Release, table: Table, stored: Sequence[ViewRows | None]) -> NDArray[np.bool_]:
    """By row, whether it is alone with its values in a group of columns. A view without stored rows may have any."""
    shown = {name for rows in stored for name in (rows.table.codes if rows else release.columns)}
    is_alone = np.zeros(len(table), np.bool_)
    for group in sensitive_groups(release):
        if codes := [table.codes[column.name] for column in group if column.name in shown]:
            kinds = np.unique(np.stack(codes, axis=1), axis=0, return_inverse=True)[1].ravel()
            is_alone |= np.bincount(kinds, table.counts)[kinds] == 1
    return is_alone
