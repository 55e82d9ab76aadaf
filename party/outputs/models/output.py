"""A site's counterpart of the models: what its officer is told, and its side of a run."""

from collections.abc import Iterator, Sequence

from fedanon.core.outputs.models.protection import Protection
from fedanon.core.outputs.models.run import TOO_FEW_SITES, Wishes
from fedanon.core.outputs.models.settings import FEWEST_SITES, USUAL_FITS
from fedanon.core.outputs.models.study import study_of
from fedanon.core.page.wording import counted, listed
from fedanon.core.protocol.context import Seating
from fedanon.core.spec.spelling import heading_key
from fedanon.party.books.budget import Budget
from fedanon.party.books.fits import Asked, Entry, Fits, used
from fedanon.party.books.ledger import Ledger
from fedanon.party.outputs.base import AtSite, Forecast
from fedanon.party.outputs.models.rows import in_bins
from fedanon.party.outputs.models.site import SiteModels, asked_in
from fedanon.party.tables.table import Table
from fedanon.party.tables.withdrawn import Withdrawn


class ModelsAtSite(AtSite):
    @property
    def _most(self) -> int:
        return int(self.policy.get("most_fits", USUAL_FITS))

    def needs_officer(self, seating: Seating, ledger: Ledger) -> bool:
        """No rule can tell a study from an attack on one person, so an officer looks at every fit."""
        return True

    def forecast(self, sites: Sequence[str], ledger: Ledger) -> Iterator[Forecast]:
        if len(sites) < FEWEST_SITES:
            yield Forecast(True, f"It will be refused: {TOO_FEW_SITES}")
        entries, asked = _fits_of(ledger).entries(), asked_in(self.release)
        if used(entries) + len(asked) > self._most:
            may_go_on = any(one.state == "begun" and one.release == self.release.name for one in entries)
            unless = "Unless it finishes the run that stopped, it" if may_go_on else "It"
            left = f"{used(entries)} of the {self._most} that this site allows are used"
            yield Forecast(not may_go_on, f"{unless} will be refused: it has {counted(len(asked), 'fit')}, and {left}.")
        earlier, others = list[str](), list[str]()
        for entry in entries:
            for model in entry.models:
                is_alike = any(_bears_on(model, own) or _bears_on(own, model) for own in asked)
                (earlier if is_alike else others).append(_recalled(entry, model, asked[0]))
        if earlier:
            yield Forecast(
                False,
                f"{counted(len(earlier), 'earlier fit')} had the same outcome as this release, or read it. If the "
                "persons differ by only a few, the difference hints at those few. The same fit again wears its blur "
                f"down. This site has used {used(entries)} of its {self._most} fits.",
                f"The exact terms list {counted(len(earlier), 'earlier analysis', 'earlier analyses')} of the same "
                "facts. Compare who was included.",
            )
            yield from (Forecast(False, text) for text in earlier)
        if others:
            yield Forecast(
                False,
                f"This site's ledger lists {counted(len(others), 'earlier fit')} of other outcomes, of the "
                f"{self._most} that it allows. One outcome can tell of another, as a cause of death does of death.",
            )
            yield from (Forecast(False, text) for text in others)

    def side(self, table: Table, ledger: Ledger, budget: Budget, withdrawn: Withdrawn | None) -> object:
        blur, least_k = self.policy.get("blur", Protection.blur), self.policy.get("least_k", Protection.least_k)
        wishes = Wishes(dataset=budget.dataset, blur=blur, least_k=least_k)
        limited = set(map(heading_key, self.policy.get("finest", ())))
        numbers = study_of(self.release).numbers
        table = in_bins(table, [one for one in numbers if not limited.isdisjoint(map(heading_key, one.sources))])
        return SiteModels(self.release, table, _fits_of(ledger), wishes, self._most, withdrawn)


def _fits_of(ledger: Ledger) -> Fits:
    return Fits(ledger.path.parent, ledger.dataset)


def _recalled(entry: Entry, model: Asked, now: Asked) -> str:
    verb = "had" if entry.state == "done" else "began"
    changed = [name for name, own in model.definitions.items() if now.definitions.get(name, own) != own]
    redefined = f" It defined {listed(changed)} otherwise, which can leave other persons out." if changed else ""
    return f"On {entry.time[:10]}, {entry.release} {verb} {model.words}. {entry.cohort}{redefined}"


def _bears_on(one: Asked, other: Asked) -> bool:
    """Names match as loosely as headings do, or another spelling would hide an earlier fit."""
    return not set(map(heading_key, one.explains)).isdisjoint(map(heading_key, other.reads))
