"""A site and a whole release: what its books will say to it, and its side of each output in a run."""

import pkgutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from fedanon.core.errors import DataError, RefusedError
from fedanon.core.outputs import KINDS
from fedanon.core.page.wording import counted
from fedanon.core.release.load import parse_signed_release
from fedanon.core.release.make import SiteSides
from fedanon.core.spec.release import Release
from fedanon.party.books.budget import Budget, Cost
from fedanon.party.books.history import History
from fedanon.party.books.ledger import Ledger
from fedanon.party.books.losses import require_whole
from fedanon.party.outputs.base import AtSite, Forecast
from fedanon.party.outputs.deniable import require_deniable
from fedanon.party.tables.table import SiteData
from fedanon.party.tables.withdrawn import Withdrawn

Keys = Mapping[str, Any] | None  # of the site's policy
_BEHIND = (
    "This site's books are behind those of the others, as after a restore from a backup. Every release is refused "
    "until its officer has caught up, and no override can help."
)


def at_site(release: Release, policy: Keys = None) -> list[AtSite]:
    """The counterpart of each of the release's outputs."""
    return [pkgutil.resolve_name(kind.at_site)(kind.of(release), policy) for kind in KINDS if kind.is_in(release)]


def require_consent(release: Release, ledger: Ledger, heading: Callable[[str], str]) -> None:
    """Refuse what can be refused before any data is read. `heading` gives the site's own name for a source."""
    require_deniable(release, ledger, heading)
    for own in at_site(release):
        own.require_consent(ledger)


def sides_of(
    release: Release,
    data: SiteData,
    ledger: Ledger,
    budget: Budget,
    withdrawn: Withdrawn | None = None,
    policy: Keys = None,
) -> SiteSides:
    """The ledger and the budget must be new for this run, since they remember what it asks of them."""
    require_whole(ledger.path.parent)
    budget.keep_for(_owed_by_stopped_views(ledger, release))
    return {
        own.output.table: own.side(data.tables[own.output.table], ledger, budget, withdrawn)
        for own in at_site(release, policy)
    }


def sides_without_export(
    release: Release, fault: DataError, ledger: Ledger, withdrawn: Withdrawn | None, policy: Keys = None
) -> SiteSides:
    """Raises the export's fault, unless every output can go on from stored rows."""
    sides = {own.output.table: own.side_without_export(fault, ledger, withdrawn) for own in at_site(release, policy)}
    require_whole(ledger.path.parent)
    return sides


def forecast(
    release: Release, sites: Sequence[str], ledger: Ledger, budget: Budget, policy: Keys = None
) -> list[Forecast]:
    """As far as the site knows without its rows. `sites` are sorted by name. Nothing is entered or charged."""
    try:
        require_whole(ledger.path.parent)
    except RefusedError as loss:
        return [Forecast(True, str(loss))]
    if History(ledger.path.parent).is_behind():
        return [Forecast(True, _BEHIND)]
    try:
        require_deniable(release, ledger)
    except RefusedError as refusal:
        return [Forecast(True, f"This site's ledger of views will refuse it: {refusal}")]
    budget.keep_for(_owed_by_stopped_views(ledger, release))
    of_outputs = [one for own in at_site(release, policy) for one in own.forecast(sites, ledger)]
    return [*of_outputs, *_of_budget(release, ledger, budget)]


def _owed_by_stopped_views(ledger: Ledger, asked: Release) -> list[Cost]:
    """A view is finished only with its release's other outputs. Under new keys they pay even if they have before."""
    stopped = {entry.proposal.release for entry in ledger.entries() if entry.state == "started"}
    if asked.digest.hex() in stopped:
        return []
    releases = filter(None, map(History(ledger.path.parent).release, sorted(stopped)))
    costs = [cost for canonical in releases for cost in costs_of(parse_signed_release(canonical))]
    return [replace(cost, run=b"owed") for cost in costs if not cost.is_for_draws]


def _of_budget(release: Release, ledger: Ledger, budget: Budget) -> Iterator[Forecast]:
    costs = costs_of(release)
    if any(cost.is_for_draws for cost in costs) and release.digest.hex() in ledger.overrides():
        anew = [replace(cost, run=b"") for cost in costs]
        outcome = f"which the budget will refuse: {refusal}" if (refusal := _refusal(budget, anew)) else "in full."
        yield Forecast(False, f"If the override is used, the randomised values are charged again, {outcome}")
    if not (costs := budget.unpaid(costs)):
        return
    # Whether a run is a retry also depends on the other members, so one that stopped under this name may be free.
    stopped = {charge.kind for charge in budget.unfinished() if charge.release == release.name}
    if refusal := _refusal(budget, [cost for cost in costs if cost.kind not in stopped]):
        yield Forecast(True, f"This site's budget will refuse it: {refusal}")
    elif refusal := _refusal(budget, costs):
        yield Forecast(False, f"Unless it finishes a run that was paid for, the budget will refuse it: {refusal}")


def room_after(release: Release, budget: Budget) -> list[str]:
    """For an officer: what the release leaves of the budget, if it draws on it and fits."""
    if not (costs := budget.unpaid(costs_of(release))) or not (room := budget.room_for(*costs)):
        return []
    takes = f"It takes ε = {float(budget.price_of(*costs).epsilon):.3g} of this site's budget"
    return [f"{takes}, which then has room for {counted(room - 1, 'more release')} like it."]


def costs_of(release: Release) -> list[Cost]:
    """What a new run of it would ask of the budget."""
    return [cost for own in at_site(release) for cost in own.costs()]


def _refusal(budget: Budget, costs: Sequence[Cost]) -> str:
    try:
        budget.check(*costs)
    except RefusedError as refusal:
        return str(refusal)
    return ""
