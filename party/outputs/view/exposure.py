"""The price of an override: how many of a site's patients a further view could expose.

It rests on the site's own rows and ledger, and on what the other sites have told of their views.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from numpy.typing import NDArray

from fedanon.core.outputs.view.admission import Objection
from fedanon.core.outputs.view.settings import settings_of
from fedanon.core.outputs.view.together import sensitive_groups
from fedanon.core.page.wording import counted
from fedanon.core.spec.release import Release
from fedanon.party.books.history import History
from fedanon.party.books.ledger import Entry, Ledger
from fedanon.party.books.view_rows import ViewRows
from fedanon.party.outputs.sides import at_site
from fedanon.party.outputs.view.draws import randomized
from fedanon.party.outputs.view.held import HeldRows
from fedanon.party.outputs.view.judgement import HALF_SEAL, Judgement, entered_ids, linked_by
from fedanon.party.outputs.view.output import ViewAtSite
from fedanon.party.tables.cohort import with_others
from fedanon.party.tables.table import FINGERPRINT, Table, fingerprints

INSTEAD = (
    "To publish new columns or new persons without this risk, ask for a follow-up of the earlier view. "
    "It keeps the earlier classes, and needs no override."
)
_UNKNOWABLE = "How many really are exposed depends on the cuts, which nobody knows beforehand."
_TWO_SERIES = (
    "Both studies can still be followed. The columns that either adds later are exposed in the same way. A later "
    "patient goes to the study that is followed first or, unless both link persons alike, to neither."
)
_BEHIND = (
    "This site's books are behind those of the others, so the price cannot be counted, and no override can help. "
    "Catch up first."
)
_LEAVES_OUT = "This view leaves out everyone who is in an earlier one, so an override publishes nobody twice."
_READ_BEFORE = (
    "But an abandoned follow-up may have shown the members counts of an added column. They could subtract those from "
    "the new ones, and so learn the values of patients who have changed or left."
)


@dataclass(frozen=True)
class Price:
    """Counts of this site's patients, for its officer only. None stands for what cannot be known."""

    earlier_views: int  # at any site, whose persons the further view does not leave out
    published: int | None  # at most, in this site's earlier views
    in_both: int | None = None  # at most, in one of those and in the further view too
    joinable: int | None = None  # of those, with sensitive values that both views show and nobody else here has
    unread: str = ""  # why today's rows were not read
    through_others: int = 0  # at most, beyond `in_both`: in the further view, and published by another site alone
    everywhere: int | None = None  # at most, the persons of all sites in the earlier views
    only_new: bool = False
    remarks: tuple[str, ...] = ()  # they come first

    def sentences(self) -> list[str]:
        """The same in words."""
        if not self.earlier_views:
            return list(self.remarks) or ["This data set is in no earlier view that this site has heard of."]
        if self.in_both is not None:
            many = f"Up to {self.in_both:,} of this site's patients would be in this view and in an earlier one"
        elif self.published is not None:
            many = f"Up to {self.published:,} of this site's patients are in an earlier view, and may be in this one"
        else:
            many = "All of this site's patients may be in an earlier view, and in this one too"
        persons = "" if self.everywhere is None else f" of up to {counted(self.everywhere, 'person')}"
        others = f"The federation has made {counted(self.earlier_views, 'such view')}{persons}."
        if self.in_both is None:
            others += " Any other patient of this site may be in one through another site."
        elif self.through_others:
            others += f" Up to {self.through_others:,} more of this site's patients may be in one through another site."
        items = [f"{many}, by this site's own ledger. {others}"]
        items.append("For each, a reader can intersect the two classes, and k then no longer holds.")
        if self.joinable is not None:
            items.append(
                f"{self.joinable:,} of them have sensitive values that both views show and that nobody else at this "
                "site has. Those values could join their two rows exactly."
            )
        if self.unread:
            items.append(f"Today's rows were not compared, since {self.unread}")
        return [*self.remarks, *items, _UNKNOWABLE, *(() if self.only_new else (_TWO_SERIES, INSTEAD))]


def price_of(ledger: Ledger, today: tuple[Release, Table] | str, sites: Sequence[str] | None = None) -> Price:
    """`today` is the further release with this site's table for it, or else the reason why there is none.

    `sites` are those of the further view, if a request for it waits.
    """
    history = History(ledger.path.parent)
    if history.is_behind():
        return Price(0, None, remarks=(_BEHIND,))
    own = [entry for entry in ledger.all_entries() if entry.state != "refused"]
    earlier = [entry for entry in own if entry.dataset == ledger.dataset]
    sizes = history.views_heard_of(ledger.dataset)
    sizes |= {one.proposal.id: sizes.get(one.proposal.id) if one.size is None else one.size for one in earlier}
    if isinstance(today, str):
        return replace(_of_views(ledger, earlier, list(sizes.values()))[0], unread=today)

    release, table = today
    judged_by = next(cast(ViewAtSite, one) for one in at_site(release) if one.output.demands.in_ledger).judged_by
    judgement, is_counted = judged_by(release, ledger), table.counts > 0
    remarks, only_new = _if_a_repeat(judgement, release, table, ledger), settings_of(release).only_new
    if only_new:
        sites = sites or sorted({site for entry in earlier for site in entry.proposal.sites})
        at_risk = [one for one in earlier if one in judgement.unrecognised(earlier) or one.absent_from(sites)]
        recognised = [entry for entry in earlier if entry not in judgement.unrecognised(earlier)]
        is_counted &= ~_is_left_out(release, table, ledger, recognised)
        sizes = {entry.proposal.id: sizes[entry.proposal.id] for entry in at_risk}
        # A site leaves out its own persons even of a view from which another site is absent.
        earlier = judgement.unrecognised(earlier)
        is_read_before = judgement.foreseen(sites).objection == Objection.READ_BEFORE
        remarks += (_LEAVES_OUT,) * (not at_risk and len(own) == len(judgement.own)) + (_READ_BEFORE,) * is_read_before
    elsewhere = [entry for entry in own if entry.dataset != ledger.dataset and _may_overlap(entry, release, ledger)]
    earlier += elsewhere
    price, persons, stored = _of_views(ledger, earlier, [*sizes.values(), *(entry.size for entry in elsewhere)])
    again = is_counted.copy()
    if release.person and table.ids is not None and persons.keys() <= {release.person.id}:
        again &= np.isin(fingerprints(table.ids), persons.get(release.person.id, np.empty(0, FINGERPRINT)))
    most = int(table.counts[again].sum())
    most = most if price.published is None else min(most, price.published)
    joinable = min(most, int((again & _stands_out(release, randomized(release, table, ledger.key()), stored)).sum()))
    rest = int(table.counts[is_counted].sum()) - most
    rest = rest if price.everywhere is None else min(rest, price.everywhere)
    return replace(price, in_both=most, joinable=joinable, through_others=rest, only_new=only_new, remarks=remarks)


def _of_views(
    ledger: Ledger, earlier: Sequence[Entry], sizes: Sequence[int | None]
) -> tuple[Price, dict[str, NDArray[np.bytes_]], list[ViewRows | None]]:
    """What is known without today's rows, the site's persons in those views by id column, and their stored rows."""
    stored, persons = [_stored(ledger, entry) for entry in earlier], dict[str, NDArray[np.bytes_]]()
    for entry, rows in zip(earlier, stored, strict=True):
        id_column, ids = _held(ledger, entry, rows)
        persons[id_column] = np.union1d(persons.get(id_column, ids), ids)
    if "" not in persons:
        published: int | None = sum(map(len, persons.values()))
    else:
        published = sum(int(rows.table.counts.sum()) for rows in stored if rows) if all(stored) else None
    everywhere = None if None in sizes else sum(filter(None, sizes))
    return Price(len(sizes), published, everywhere=everywhere), persons, stored


def _stored(ledger: Ledger, entry: Entry) -> ViewRows | None:
    arrays = Ledger(ledger.path.parent, entry.dataset).rows(entry.proposal.id)
    return ViewRows.unpacked(arrays) if arrays else None


def _may_overlap(entry: Entry, release: Release, ledger: Ledger) -> bool:
    """Whether a view of another of the site's data sets can stand against this release."""
    return (release.linked and entry.linked_by == linked_by(release)) or entry.source == (ledger.source() or None)


def _is_left_out(release: Release, table: Table, ledger: Ledger, views: Sequence[Entry]) -> NDArray[np.bool_]:
    """By row, whether the site knows the person from one of these views. Without ids, it knows none."""
    if table.ids is None:
        return np.zeros(len(table), np.bool_)
    known = [
        entered_ids(ledger.persons(entry)) if release.linked else _held(ledger, entry, _stored(ledger, entry))[1]
        for entry in views
    ]
    return np.isin(fingerprints(table.ids), np.concatenate([np.empty(0, FINGERPRINT), *known]))


def _if_a_repeat(judgement: Judgement, release: Release, table: Table, ledger: Ledger) -> tuple[str, ...]:
    """A remark, if the release was made before from the rows that this site has today."""
    held = HeldRows(release, with_others(table, [*release.quasi, *release.sensitive]), ledger)
    for entry in judgement.own:
        if entry.proposal.release == release.digest.hex() and entry.state != "abandoned":
            seal = judgement.seal(entry.proposal, held)[:HALF_SEAL].hex()
            if any(own.startswith(seal) for own in entry.seals.values()):
                return (
                    f"This release was made on {entry.time[:10]} from the rows that this site has today. Among the "
                    "same sites and rows it is a repeat, which needs no override and exposes nobody. An override is "
                    "used only if another site's rows have changed, or the sites have.",
                )
    return ()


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
