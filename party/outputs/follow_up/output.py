"""A follow-up, at a site."""

from collections.abc import Iterator, Sequence

from fedanon.core.errors import RefusedError
from fedanon.core.outputs.view.ids import WHY_HELD_BACK
from fedanon.party.books.ledger import Entry, Ledger
from fedanon.party.books.losses import require_whole
from fedanon.party.outputs.base import Forecast
from fedanon.party.outputs.follow_up.consent import consent_to, require_earlier_sites
from fedanon.party.outputs.follow_up.judgement import SeriesJudgement
from fedanon.party.outputs.follow_up.site import SiteFollowUp
from fedanon.party.outputs.view.output import ViewAtSite
from fedanon.party.tables.table import Table
from fedanon.party.tables.withdrawn import Withdrawn


class FollowUpAtSite(ViewAtSite):
    judged_by = SeriesJudgement

    def require_consent(self, ledger: Ledger) -> None:
        require_whole(ledger.path.parent)
        consent_to(self.release, ledger)

    def side_of(self, export: Table | Exception, ledger: Ledger, withdrawn: Withdrawn | None) -> SiteFollowUp:
        return SiteFollowUp(self.release, export, ledger, withdrawn, consent_to(self.release, ledger))

    def _forecast_anew(self, sites: Sequence[str], ledger: Ledger, runs: Sequence[Entry]) -> Iterator[Forecast]:
        try:
            require_earlier_sites(self.release, sites, ledger)
            consent_to(self.release, ledger)
        except RefusedError as refusal:
            yield Forecast(True, f"This site will refuse it, and no override can help: {refusal}")
            return
        if runs:
            yield Forecast(False, "This follow-up was made before. It is refused unless all rows are unchanged.")
            return
        yield from super()._forecast_anew(sites, ledger, runs)
        judgement = SeriesJudgement(self.release, ledger)
        if judgement.gains_by_override(judgement.own) and self.release.digest.hex() not in ledger.overrides():
            yield Forecast(False, f"This follow-up will take no new persons. {WHY_HELD_BACK}", override_helps=True)
