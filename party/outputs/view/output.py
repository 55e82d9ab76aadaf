"""The view made by cuts, at a site."""

from collections.abc import Iterator, Sequence

from fedanon.core.errors import DataError
from fedanon.core.outputs.view.admission import Objection, Verdict, explain
from fedanon.core.outputs.view.log.record import ViewRecord
from fedanon.core.outputs.view.settings import settings_of
from fedanon.core.protocol.context import Seating
from fedanon.party.books.budget import Budget, Cost
from fedanon.party.books.history import History
from fedanon.party.books.ledger import Entry, Ledger
from fedanon.party.outputs.base import AtSite, Forecast
from fedanon.party.outputs.view.draws import costs_of_draws
from fedanon.party.outputs.view.judgement import Judgement, runs_of, stopped_by_earlier_version
from fedanon.party.outputs.view.site import SiteView
from fedanon.party.outputs.view.turnover import require_same_ids
from fedanon.party.tables.table import Table
from fedanon.party.tables.withdrawn import Withdrawn


class ViewAtSite(AtSite):
    judged_by = Judgement

    def side(self, table: Table, ledger: Ledger, budget: Budget, withdrawn: Withdrawn | None) -> SiteView:
        side = self.side_of(table, ledger, withdrawn)
        side.budget = budget
        return side

    def costs(self) -> list[Cost]:
        return costs_of_draws(self.release)

    def require_same_ids(self, table: Table, ledger: Ledger, holds_only_new: bool) -> None:
        if settings_of(self.release).only_new:
            require_same_ids(table, ledger, holds_only_new)

    def side_without_export(self, fault: DataError, ledger: Ledger, withdrawn: Withdrawn | None) -> SiteView:
        """A view that stopped is finished even if the export has become unreadable."""
        stored, digest = ledger.with_rows(), self.release.digest.hex()
        stopped = [entry.proposal for entry in ledger.entries() if entry.state == "started"]
        if not any(proposal.release == digest and proposal.id in stored for proposal in stopped):
            raise fault
        return self.side_of(fault, ledger, withdrawn)

    def side_of(self, export: Table | Exception, ledger: Ledger, withdrawn: Withdrawn | None) -> SiteView:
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
            yield Forecast(
                True, f"This site's ledger of views will refuse it: {explain(Verdict(Objection.EARLIER_VERSION))}"
            )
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
        release, digest = self.release, self.release.digest.hex()
        if not (verdict := self.judged_by(release, ledger).foreseen(sites)).objection:
            # Some objections show only in the rows.
            if History(ledger.path.parent).has_objected(ledger.dataset, digest) and digest not in ledger.overrides():
                yield Forecast(False, "This site's ledger of views refused its last run.", override_helps=True)
        elif reason := ledger.overrides().get(digest):
            yield Forecast(False, f"An override lets this view past the ledger of views, with the reason: {reason}")
        elif runs:
            made = f"This release was made on {runs[-1].time[:10]}."
            unless = "unless every site's rows are unchanged. Then the sites hand over the same view"
            was_refused = History(ledger.path.parent).has_objected(ledger.dataset, digest)
            yield Forecast(False, f"{made} The ledger of views will refuse it {unless}.", override_helps=was_refused)
        else:
            yield Forecast(True, f"This site's ledger of views will refuse it: {explain(verdict)}", override_helps=True)
