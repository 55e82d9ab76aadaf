"""What a site's ledger and budget will say to a release, as far as the site knows without its rows or the others."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from fedanon.core.errors import RefusedError
from fedanon.core.outputs import outputs_of
from fedanon.core.outputs.view.admission import Objection, explain
from fedanon.core.spec.release import Release
from fedanon.party.books.budget import Budget, Cost
from fedanon.party.books.ledger import Ledger
from fedanon.party.books.losses import require_whole
from fedanon.party.outputs.follow_up.consent import consent_to, require_earlier_sites
from fedanon.party.outputs.view_rules import runs_of, to_new_persons, to_same_source


@dataclass(frozen=True)
class Forecast:
    """One thing that an officer should know before deciding. If it `refuses`, approving alone cannot help."""

    refuses: bool
    text: str


def forecast(release: Release, sites: Sequence[str], ledger: Ledger, budget: Budget) -> list[Forecast]:
    """`sites` are sorted by name. No view is entered and nothing is charged."""
    try:
        require_whole(ledger.path.parent)
    except RefusedError as loss:
        return [Forecast(True, str(loss))]
    has_view = any(part.demands.kind == "view" for part in outputs_of(release))
    return [*(_of_ledger(release, sites, ledger) if has_view else ()), *_of_budget(release, budget)]


def _of_ledger(release: Release, sites: Sequence[str], ledger: Ledger) -> Iterator[Forecast]:
    assert release.view is not None
    counted = [entry for entry in ledger.all_entries() if entry.state != "refused"]
    own = [entry for entry in counted if entry.dataset == ledger.dataset]
    runs = [entry for entry in runs_of(release, sites, own) if entry.state != "abandoned"]
    if stopped := next((entry for entry in runs if entry.state == "started"), None):
        if stopped.proposal.id in ledger.with_rows():
            how = "It finishes that view from the rows stored then, even of persons who have since left the export."
        else:
            how = "Its rows are not stored here, so it finishes only if this site's export is unchanged."
        yield Forecast(False, f"This release was begun on {stopped.time[:10]}, and has not finished. {how}")
        return
    if release.view.follows:
        try:
            require_earlier_sites(release, sites)
            consent_to(release, ledger)
        except RefusedError as refusal:
            yield Forecast(True, f"This site will refuse it, and no override can help: {refusal}")
            return
        if runs:
            yield Forecast(False, "This follow-up was made before. It is refused unless all rows are unchanged.")
            return
    if release.view.only_new:
        objection = to_new_persons(release, sites, own)
    else:
        objection = _to_all_persons(release, sites, ledger) if own else Objection.NONE
    elsewhere = [entry for entry in counted if entry.dataset != ledger.dataset]
    objection = objection or to_same_source(release, ledger.source(), elsewhere)
    if not objection:
        return
    if reason := ledger.overrides().get(release.digest.hex()):
        yield Forecast(False, f"An override lets this view past the ledger of views, with the reason: {reason}")
    elif runs:
        made = f"This release was made on {runs[-1].time[:10]}."
        unless = "unless every site's rows are unchanged, and so are the trustees and their keys"
        yield Forecast(False, f"{made} The ledger of views will refuse it {unless}.")
    else:
        yield Forecast(True, f"This site's ledger of views will refuse it: {explain(objection)}")


def _to_all_persons(release: Release, sites: Sequence[str], ledger: Ledger) -> Objection:
    counted = [entry for entry in ledger.entries() if entry.state != "refused"]
    if runs := runs_of(release, sites, counted):
        return Objection.ABANDONED if runs[-1].state == "abandoned" else Objection.ROWS
    is_known = any(entry.proposal.release == release.digest.hex() for entry in counted)
    return Objection.SITES if is_known else Objection.RELEASE


def _of_budget(release: Release, budget: Budget) -> Iterator[Forecast]:
    private = [part for part in outputs_of(release) if part.demands.is_private]
    costs = [Cost(b"", release.name, part.table, part.demands.epsilon, part.demands.delta) for part in private]
    if not costs:
        return
    # Whether a run is a retry also depends on the other members, so a part charged under this name may be free.
    charged = {charge.kind for charge in budget.charges() if charge.release == release.name}
    if refusal := _refusal(budget, [cost for cost in costs if cost.kind not in charged]):
        yield Forecast(True, f"This site's budget will refuse it: {refusal}")
    elif refusal := _refusal(budget, costs):
        yield Forecast(False, f"Unless it repeats a run that was paid for, the budget will refuse it: {refusal}")


def _refusal(budget: Budget, costs: Sequence[Cost]) -> str:
    try:
        budget.check(*costs)
    except RefusedError as refusal:
        return str(refusal)
    return ""
