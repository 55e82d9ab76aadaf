"""The view made by cuts, at a site."""

from collections.abc import Iterator, Sequence

from fedanon.core.errors import DataError
from fedanon.core.outputs.view.admission import Objection, explain
from fedanon.core.outputs.view.log.record import ViewRecord
from fedanon.core.outputs.view.settings import settings_of
from fedanon.core.protocol.context import Seating
from fedanon.core.spec.release import Release
from fedanon.party.books.budget import Budget
from fedanon.party.books.ledger import Entry, Ledger
from fedanon.party.outputs.base import AtSite, Forecast
from fedanon.party.outputs.view.judgement import runs_of, stopped_by_earlier_version, to_new_persons, to_same_source
from fedanon.party.outputs.view.site import SiteView
from fedanon.party.outputs.view.turnover import require_same_ids
from fedanon.party.tables.table import Table
from fedanon.party.tables.withdrawn import Withdrawn


class ViewAtSite(AtSite):
    def side(self, table: Table, ledger: Ledger, budget: Budget, withdrawn: Withdrawn | None) -> SiteView:
        return self._site(table, ledger, withdrawn)

    def require_same_ids(self, table: Table, ledger: Ledger, holds_only_new: bool) -> None:
        if settings_of(self.release).only_new:
            require_same_ids(table, ledger, holds_only_new)

    def side_without_export(self, fault: DataError, ledger: Ledger, withdrawn: Withdrawn | None) -> SiteView:
        """A view that stopped is finished even if the export has become unreadable."""
        stored, digest = ledger.with_rows(), self.release.digest.hex()
        stopped = [entry.proposal for entry in ledger.entries() if entry.state == "started"]
        if not any(proposal.release == digest and proposal.id in stored for proposal in stopped):
            raise fault
        return self._site(fault, ledger, withdrawn)

    def _site(self, export: Table | Exception, ledger: Ledger, withdrawn: Withdrawn | None) -> SiteView:
        # A layer would put a patient whom the site shares into two classes, whose values a reader can intersect.
        is_allowed = settings_of(self.release).layer is True and self.policy.get("allow_linked_layer", False)
        takes_layer = is_allowed or not self.policy.get("shares_patients", True)
        return SiteView(self.release, export, ledger, withdrawn, takes_layer)

    def needs_officer(self, seating: Seating, ledger: Ledger) -> bool:
        """A stopped view whose seats have moved draws new jitter, which a coordinator must not get by asking."""
        stopped = [
            entry for entry in runs_of(self.release, seating.sites, ledger.entries()) if entry.state == "started"
        ]
        seats = (ViewRecord(ledger.path.parent, entry.proposal.id).read().seats for entry in stopped)
        return any(earlier and tuple(earlier) != seating.trustees for earlier in seats)

    def forecast(self, sites: Sequence[str], ledger: Ledger) -> Iterator[Forecast]:
        counted = [entry for entry in ledger.entries() if entry.state not in ("refused", "abandoned")]
        runs = runs_of(self.release, sites, counted)
        if stopped_by_earlier_version(counted):
            yield Forecast(True, f"This site's ledger of views will refuse it: {explain(Objection.EARLIER_VERSION)}")
        elif stopped := next((entry for entry in runs if entry.state == "started"), None):
            if stopped.proposal.id in ledger.with_rows():
                how = "It finishes that view from the rows stored then, even of persons who have since left the export."
            else:
                how = "Its rows are not stored here, so it finishes only if this site's export is unchanged."
            yield Forecast(False, f"This release was begun on {stopped.time[:10]}, and has not finished. {how}")
        else:
            yield from self._forecast_anew(sites, ledger, runs)

    def _forecast_anew(self, sites: Sequence[str], ledger: Ledger, runs: Sequence[Entry]) -> Iterator[Forecast]:
        """For a release of which no run is stopped. `runs` are its finished ones among these sites."""
        release, counted = self.release, [entry for entry in ledger.all_entries() if entry.state != "refused"]
        own = [entry for entry in counted if entry.dataset == ledger.dataset]
        elsewhere = [entry for entry in counted if entry.dataset != ledger.dataset]
        to_own = to_new_persons if settings_of(release).only_new else _to_all_persons
        objection = to_own(release, sites, own) or to_same_source(release, ledger.source(), elsewhere)
        if not objection:
            return
        if reason := ledger.overrides().get(release.digest.hex()):
            yield Forecast(False, f"An override lets this view past the ledger of views, with the reason: {reason}")
        elif runs:
            made = f"This release was made on {runs[-1].time[:10]}."
            unless = "unless every site's rows are unchanged. Then the sites hand over the same view"
            yield Forecast(False, f"{made} The ledger of views will refuse it {unless}.")
        else:
            yield Forecast(True, f"This site's ledger of views will refuse it: {explain(objection)}")


def _to_all_persons(release: Release, sites: Sequence[str], earlier: Sequence[Entry]) -> Objection:
    """As `to_all_persons`, before there is a proposal."""
    if runs := runs_of(release, sites, earlier):
        return Objection.ABANDONED if runs[-1].state == "abandoned" else Objection.ROWS
    if any(entry.proposal.release == release.digest.hex() for entry in earlier):
        return Objection.SITES
    return Objection.RELEASE if earlier else Objection.NONE
