"""Trying the user's model on all that a release could publish."""

from collections.abc import Callable, Mapping, Sequence

from fedanon.core.errors import InputError
from fedanon.core.outputs.private_view.files import SampledView
from fedanon.core.outputs.statistics.counters import settings_of
from fedanon.core.outputs.view.files.read import View
from fedanon.core.outputs.view.state.axis import axis_of
from fedanon.core.outputs.view.together import sensitive_groups
from fedanon.core.spec.release import Release
from fedanon.party.tables.table import Table
from fedanon.scenarios.attacks.reader import follow_cuts
from fedanon.scenarios.attacks.stage import Stage
from fedanon.scenarios.evaluation import settings
from fedanon.scenarios.evaluation.model import Model, table_of_codes
from fedanon.scenarios.evaluation.model_sources import add_statistics, add_synthetic, add_view, advice_on, query_for
from fedanon.scenarios.evaluation.outcome import Comparison, Outcome

Tables = dict[str, Table]


class ModelTrial:
    """Fits the raw rows at once, so that a model that cannot be fitted is refused before any view is made."""

    def __init__(
        self, model: Model, release: Release, for_view: Tables, for_statistics: Tables, for_synthetic: Tables
    ) -> None:
        self._release, self._for_statistics, self._for_synthetic = release, for_statistics, for_synthetic
        names = {column.name for column in model.columns}
        self._in_view = bool(for_view) and names <= {column.name for column in (*release.quasi, *release.sensitive)}
        self._query = query_for(model, release)
        in_query = self._query is not None and names <= set(self._query.column_names)
        self._in_synthetic = any(names <= table.codes.keys() for table in for_synthetic.values())
        if not (self._in_view or in_query or self._in_synthetic):
            raise InputError(
                "--model: the release publishes nothing that this model can be fitted on. Name only columns of its "
                "view or its synthetic data, or just those of one hazards or logistic query."
            )
        raw = for_view if self._in_view else for_statistics if in_query else for_synthetic
        self._codes = Stage(release, raw, {}).truth.codes
        self.comparison = Comparison(model, table_of_codes(model.columns, self._codes))
        self._views: dict[Outcome, View] = {}

    def add_view(self, setting: Outcome, release: Release, view: View | SampledView) -> None:
        """One candidate view, which was made under `release`."""
        if self._in_view:
            add_view(self.comparison, _name(setting), release, view)
            if isinstance(view, View):
                self._views[setting] = view

    def finish(self, epsilons: Sequence[float], progress: Callable[[str], None]) -> Comparison:
        """Add the statistics, the synthetic rows and the advice, once every view is in."""
        comparison, release = self.comparison, self._release
        if query := self._query:
            for epsilon in settings.chosen(epsilons, settings.USUAL_EPSILON, settings_of(release).epsilon):
                progress(f"the model from the statistics at epsilon = {epsilon:g}")
                variant = settings.with_epsilon(release, epsilon)
                add_statistics(comparison, f"statistics at ε = {epsilon:g}", variant, query, self._for_statistics)
        if self._in_synthetic:
            progress("the model on synthetic rows")
            add_synthetic(comparison, release, self._for_synthetic)
        if self._views:
            progress("the model with each column exact in turn")
            comparison.notes += self._advice(self._views)
        comparison.notes += self._gaps()
        return comparison

    def _advice(self, views: Mapping[Outcome, View]) -> list[str]:
        """On the view whose k is nearest to the release's own."""
        assert self._release.view is not None
        own_k = self._release.view.k
        setting = min(views, key=lambda setting: abs((setting.k or 0) - own_k))
        positions = {column.name: axis_of(column).positions(self._codes[column.name]) for column in self._release.quasi}
        return advice_on(self.comparison, _name(setting), views[setting], follow_cuts(views[setting], positions))

    def _gaps(self) -> list[str]:
        release, model, gaps = self._release, self.comparison.model, []
        if release.view and not self._in_view:
            gaps.append("The view lacks a column of the model, so it is not compared.")
        elif self._views:
            groups = [group for group in sensitive_groups(release) if set(group) & set(model.columns)]
            if len(groups) > 1:
                gaps.append("The model's sensitive columns share a row only by chance. Put them in one view.together.")
        if self._query and any(covariate.form != "values" for covariate in model.covariates):
            gaps.append(f"The query {self._query.name} puts numbers in bins, so it gives only the other terms.")
        elif release.statistics and not self._query:
            gaps.append("No query of the statistics has this model's kind and columns, so none is compared.")
        if release.synthetic and not self._in_synthetic:
            gaps.append("The synthetic data lacks a column of the model, so it is not compared.")
        return gaps


def _name(setting: Outcome) -> str:
    return f"view at k = {setting.k}" + (f", ℓ = {setting.l:g}" if setting.l else "")
