"""A site's side of each part of a release."""

from typing import Any

from fedanon.core.errors import DataError
from fedanon.core.outputs import outputs_of
from fedanon.core.outputs.base import Output
from fedanon.core.release.make import SiteSides
from fedanon.core.spec.release import Release
from fedanon.party.books.budget import Budget
from fedanon.party.books.ledger import Ledger
from fedanon.party.books.losses import require_whole
from fedanon.party.outputs.budgeted import BudgetedSite
from fedanon.party.outputs.view import SiteView
from fedanon.party.tables.table import SiteData, Table
from fedanon.party.tables.withdrawn import Withdrawn


def sides_of(
    release: Release, data: SiteData, ledger: Ledger, budget: Budget, withdrawn: Withdrawn | None = None
) -> SiteSides:
    """The ledger and the budget must be new for this run, since they remember what it asks of them."""
    require_whole(ledger.path.parent)
    return {
        part.table: _site_for(part, data.tables[part.table], ledger, budget, withdrawn) for part in outputs_of(release)
    }


def sides_without_export(release: Release, fault: DataError, ledger: Ledger, withdrawn: Withdrawn | None) -> SiteSides:
    """A view that stopped is finished even if the export has become unreadable. Anything else raises the fault."""
    stored, digest = ledger.with_rows(), release.digest.hex()
    stopped = [one.proposal for one in ledger.entries() if one.state == "started" and one.proposal.release == digest]
    if len(outputs_of(release)) > 1 or not any(proposal.id in stored for proposal in stopped):
        raise fault
    require_whole(ledger.path.parent)
    return {"view": _site_of_view(release, fault, ledger, withdrawn)}


def require_consent(release: Release, ledger: Ledger) -> None:
    """Refuse a follow-up of a view that may not be followed, before any data is read."""
    if release.view and release.view.follows:
        from fedanon.party.outputs.follow_up.consent import consent_to

        require_whole(ledger.path.parent)
        consent_to(release, ledger)


def _site_of_view(release: Release, export: Table | Exception, ledger: Ledger, withdrawn: Withdrawn | None) -> SiteView:
    if not (release.view and release.view.follows):
        return SiteView(release, export, ledger, withdrawn)
    from fedanon.party.outputs.follow_up.consent import consent_to
    from fedanon.party.outputs.follow_up.site import SiteFollowUp

    return SiteFollowUp(release, export, ledger, withdrawn, consent_to(release, ledger))


def _site_for(
    part: Output[Any, Any], table: Table, ledger: Ledger, budget: Budget, withdrawn: Withdrawn | None
) -> object:
    """A part that needs only its rows and the budget needs no entry here."""
    match part.demands.kind:
        case "view":
            return _site_of_view(part.release, table, ledger, withdrawn)
        case "statistics":
            from fedanon.party.outputs.statistics import SiteStatistics

            return SiteStatistics(part.release, table, budget)
        case "private view":
            from fedanon.party.outputs.private_view import SiteSample

            return SiteSample(part.release, table, budget)
    return BudgetedSite(part, table, budget)
